use serde_json::{Value, json};

use super::*;
use crate::measure::Figures;
use crate::record::{Metric, Source};

/// Three repeats that differ by `noise`, in the shape of another tool's rows. Steps 0 is the baseline.
/// The speed of a stream runs against the total, which is what counts.
fn setting(batch: u64, steps: u64, speed: f64, joules: f64, noise: f64) -> Vec<Value> {
    let row = |(repeat, factor): (usize, f64)| {
        json!({
            "hardware": "card", "index": repeat, "repeat": repeat, "batch_size": batch, "steps": steps,
            "is_baseline": steps == 0, "error": null, "wall_clock_tok_s": speed * factor,
            "speed_tok_s": 50 - steps,
            "joules_per_token": joules / factor, "gpu_temp_c": 70 + repeat, "retry_mem_fraction": null,
        })
    };
    [1.0 - noise, 1.0, 1.0 + noise].into_iter().enumerate().map(row).collect()
}

fn set(label: &str, settings: &[Vec<Value>]) -> Set {
    Set { label: label.into(), rows: serde_json::from_value(json!(settings.concat())).unwrap() }
}

fn each<T>(group: &Contest, read: impl Fn(&Contender) -> T) -> Vec<T> {
    group.entries.iter().map(read).collect()
}

#[test]
fn each_batch_has_its_own_fastest_and_cheapest() {
    let sets = [set(
        "",
        &[
            setting(1, 0, 50.0, 2.0, 0.001),
            setting(1, 1, 60.0, 1.5, 0.001),
            setting(1, 3, 80.0, 1.0, 0.001),
            setting(8, 0, 40.0, 0.4, 0.001),
            setting(8, 1, 44.0, 0.2, 0.001),
            setting(8, 3, 48.0, 0.3, 0.001),
            vec![
                json!({"batch_size": 8, "steps": 5, "error": "out of memory", "speed_tok_s": null}),
                json!({"batch_size": 1, "steps": 1, "error": "another job", "speed_tok_s": 900.0}),
            ],
        ],
    )];
    let ranking = Ranking::of(&sets);
    assert_eq!(
        ranking.verdict(),
        "At concurrency 1, steps=3 is fastest: 80.0 tok/s, 1.60 times the baseline. It is also \
         cheapest: 1.00 J a token. One setting had a failure."
    );
    let batched = &ranking.groups[1];
    assert_eq!(each(batched, |entry| entry.label()), ["steps=3", "steps=1", "baseline steps=0"]);
    assert_eq!(each(batched, |entry| entry.speed_up.unwrap().ratio), [1.2, 1.1, 1.0]);
    assert_eq!(each(batched, |entry| entry.on_front), [true, true, false]);
    assert_eq!((batched.cheapest(), batched.entries[1].energy.unwrap().ratio), (Some(1), 0.5));
    assert_eq!(
        Vec::from_iter(ranking.remarks().into_iter().map(|remark| remark.message)),
        [
            "steps=5 failed every time. Out of memory.",
            "Left out for an error beside the figures: 1 row. The first says: another job"
        ]
    );
}

#[test]
fn a_gap_within_the_noise_is_a_tie() {
    let settings = [(0, 50.0), (1, 98.0), (2, 100.0)].map(|it| setting(1, it.0, it.1, 1.0, 0.03));
    let sets = [set("", &settings)];
    let ranking = Ranking::of(&sets);
    assert_eq!(each(&ranking.groups[0], |it| it.ties_fastest), [None, Some(true), Some(false)]);
    assert!(ranking.verdict().contains("In speed, the noise does not separate it from steps=1."));
}

#[test]
fn a_turn_decides_and_a_tie_needs_every_speed() {
    let setting = |name: &str, [turn, decode, prefill]: [f64; 3]| {
        let row = |factor: f64| {
            let mut measurements = Figures::default();
            measurements.add(Metric::TurnS, [Source::Server.of(turn / factor)]);
            measurements.add(Metric::PrefillTps, [Source::Server.of(prefill * factor)]);
            json!({"it": name, "speed_tok_s": decode * factor, "measurements": measurements})
        };
        Vec::from([0.98, 1.0, 1.02].map(row))
    };
    let verdict = |rival| {
        Ranking::of(&[set("", &[setting("a", [1.0, 100.0, 900.0]), setting("b", rival)])]).verdict()
    };
    let lead = "At concurrency 1, it=a is fastest: 1.00 s a turn.";
    for (rival, rest) in [
        ([1.5, 100.0, 70.0], ""),
        ([1.01, 99.0, 890.0], " In speed, the noise does not separate it from it=b."),
        ([1.01, 100.0, 450.0], " In the time of a turn, the noise does not separate it from it=b."),
        ([1.5, 130.0, 70.0], " The best decode is with it=b: 130 tok/s."),
    ] {
        assert_eq!(verdict(rival), format!("{lead}{rest}"));
    }
}

#[test]
fn shards_compete_by_the_ratio_to_their_own_baseline() {
    let shard = |label, steps, baseline, speed| {
        set(label, &[setting(1, 0, baseline, 1.0, 0.01), setting(1, steps, speed, 1.0, 0.01)])
    };
    let sets = [
        shard("quick", 1, 200.0, 240.0),
        shard("slow", 2, 20.0, 40.0),
        shard("middling", 3, 100.0, 199.0),
        set("orphan", &[setting(1, 4, 900.0, 1.0, 0.01)]),
    ];
    let ranking = Ranking::of(&sets);
    assert!(ranking.verdict().contains("steps=2 (slow) is fastest: 40.0 tok/s, 2.00 times"));
    assert_eq!(
        each(&ranking.groups[0], |it| it.ties_fastest)[..3],
        [None, Some(true), Some(false)]
    );
    assert_eq!(each(&ranking.groups[1], |entry| entry.label()), ["steps=4"]);
}

#[test]
fn a_setting_is_set_against_the_baseline_of_its_own_model_or_none() {
    let row = |model, is_baseline, speed: Option<f64>| json!({"model": model, "is_baseline": is_baseline, "speed_tok_s": speed});
    let pairs = [("a", Some(100.0), 110.0), ("b", Some(10.0), 30.0), ("c", None, 20.0)];
    let sets =
        [set("", &pairs.map(|it| vec![row(it.0, true, it.1), row(it.0, false, Some(it.2))]))];
    assert_eq!(
        each(&Ranking::of(&sets).groups[0], |entry| entry.speed_up.map(|change| change.ratio)),
        [Some(1.1), Some(1.0), Some(3.0), None, Some(1.0)]
    );
}

#[test]
fn a_row_reads_back_with_the_same_settings() {
    let row: SweepRow = serde_json::from_value(setting(1, 3, 1.0, 1.0, 0.0).remove(0)).unwrap();
    let again: SweepRow = serde_json::from_value(json!(row)).unwrap();
    assert_eq!(json!(again.settings), json!({"steps": 3}));
}
