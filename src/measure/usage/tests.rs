//! Exact figures from made-up readings, eight to the second.

use chrono::{DateTime, Utc};

use super::*;
use crate::measure::reuse::{Baselines, StageReuse};
use crate::record::*;

fn at(second: f64) -> DateTime<Utc> {
    seconds_after(DateTime::UNIX_EPOCH, second)
}

/// Computes 1,000 tokens from `start` to `first`, and decodes 100 until `end`.
fn request(stage: usize, role: Role, [start, first, end]: [f64; 3]) -> Sample {
    let client = ClientClock {
        first_token_s: Some(first - start),
        last_token_s: Some(end - start),
        timed_tokens: Some(100),
        ..ClientClock::default()
    };
    let (prompt_tokens, cached_tokens) = (Some(1000), Some(0));
    Sample {
        step: Step {
            role,
            stage: Some(stage),
            conversation: 0,
            size: Size::Depth(1000),
            max_tokens: 101,
        },
        attempt: 1,
        sent: Sent::default(),
        started_at: at(start),
        wall_s: end - start,
        retries: Vec::new(),
        reply: Some(Reply { prompt_tokens, cached_tokens, client, ..Reply::default() }),
        failure: None,
        correct: None,
        probe: None,
        errand: None,
        peers: Vec::new(),
    }
}

/// Twenty seconds: 800 W from 2 to 4, 400 W from there to 8, and otherwise 100 W.
fn visit(samples: Vec<Sample>, source: EnergySource) -> Visit {
    let (mut batch, mut joules) = (Telemetry::default(), 0.0);
    for second in (0..=160).map(|tick| f64::from(tick) / 8.0) {
        let watts = [(2.0, 100.0), (4.0, 800.0), (8.0, 400.0), (20.0, 100.0)]
            .into_iter()
            .find_map(|(until, watts)| (second <= until).then_some(watts));
        joules += watts.unwrap() / 8.0;
        let (at, step_s) = (at(second), Some(0.125).filter(|_| second > 0.0));
        let state = GpuState { power_w: watts, memory_mib: Some(second), ..GpuState::default() };
        batch.gpu.push(GpuReading { at, gpus: vec![state] });
        batch.energy.push(EnergyReading { at, joules, step_s, source, counter_j: None });
        batch.host.push(HostReading { at, server_cpu_s: Some(2.0 * second), ..Default::default() });
    }
    Visit { samples, telemetry: vec![batch], ..Visit::default() }
}

fn of_stage(visit: &Visit, stage: usize) -> Option<Usage> {
    Meters::of(visit).of_stage(stage, &StageReuse::of(visit, &Baselines::of(visit), stage))
}

fn usage_of(sample: Sample) -> Usage {
    of_stage(&visit(vec![sample], EnergySource::Counter), 0).unwrap()
}

#[test]
fn energy_is_split_at_the_first_token() {
    let usage = usage_of(request(0, Role::Climb, [2.0, 4.0, 8.0]));
    let (prefill, decode) = (usage.prefill.unwrap(), usage.decode.unwrap());
    assert_eq!(
        (prefill.joules, prefill.watts, prefill.joules_per_token),
        (1600.0, 800.0, Some(1.6))
    );
    assert_eq!((decode.joules, decode.watts, decode.joules_per_token), (1600.0, 400.0, Some(16.0)));
    assert_eq!((usage.energy_j, usage.peak_power_w), (Some(3200.0), Some(800.0)));
    assert_eq!(usage.mean_power_w, Some(3200.0 / 6.0));
    assert_eq!((usage.server_cpu_seconds, usage.throttled), (Some(12.0), None));
}

#[test]
fn edges_between_readings_are_interpolated_and_a_short_window_is_unknown() {
    let usage = usage_of(request(0, Role::Climb, [4.0, 4.0625, 7.03125]));
    assert_eq!(usage.prefill, None);
    assert_eq!(usage.decode.unwrap().joules, 400.0 * (7.03125 - 4.0625));
}

#[test]
fn stages_add_up_to_the_run_but_for_what_was_measured_again() {
    let samples = vec![
        request(0, Role::Climb, [1.0, 2.0, 3.0]),
        request(1, Role::Climb, [3.5, 5.0, 9.0]),
        request(1, Role::Recheck, [9.5, 10.0, 12.0]),
    ];
    let visit = visit(samples, EnergySource::Counter);
    let joules = [0, 1].map(|stage| of_stage(&visit, stage).unwrap().energy_j);
    assert_eq!(joules, [Some(900.0), Some(2500.0)]);
}

#[test]
fn streams_share_the_energy_of_the_time_in_which_all_decode() {
    let stream = |times, tokens| {
        let mut sample = request(0, Role::Climb, times);
        sample.reply.as_mut().unwrap().overlap = Some(Overlap { seconds: 4.0, tokens });
        sample
    };
    let peers = vec![stream([2.0, 4.0, 9.0], 85)];
    let usage = usage_of(Sample { peers, ..stream([2.0, 3.0, 8.0], 75) });
    assert_eq!(usage.prefill.unwrap().joules_per_token, Some(1600.0 / 2000.0));
    assert_eq!(usage.decode.unwrap().joules_per_token, Some(1600.0 / 160.0));
    assert_eq!(usage.energy_j, Some(3300.0));

    let peers = vec![stream([2.0, 7.0, 9.0], 0)];
    let queued = usage_of(Sample { peers, ..stream([2.0, 3.0, 6.0], 0) });
    assert_eq!((queued.prefill, queued.decode, queued.energy_j), (None, None, Some(3300.0)));
}

#[test]
fn a_crash_keeps_its_peaks() {
    let failure = Some(Failure::new(FailureKind::Crashed, "gone"));
    let usage =
        usage_of(Sample { reply: None, failure, ..request(0, Role::Climb, [2.0, 4.0, 5.0]) });
    assert_eq!((usage.peak_gpu_memory_mib, usage.energy_j), (Some(5.0), Some(2000.0)));
    assert_eq!(usage.decode, None);
}

#[test]
fn a_gap_spoils_integrated_power_but_not_a_counter_and_a_reset_spoils_both() {
    let joules = |source, step_s| {
        let mut visit = visit(vec![request(0, Role::Climb, [2.0, 4.0, 8.0])], source);
        visit.telemetry[0].energy[48].step_s = step_s;
        of_stage(&visit, 0).unwrap().energy_j
    };
    assert_eq!(joules(EnergySource::Counter, Some(3.0)), Some(3200.0));
    assert_eq!(joules(EnergySource::IntegratedPower, Some(3.0)), None);
    assert_eq!(joules(EnergySource::Counter, None), None);
}

#[test]
fn a_window_that_outlasts_the_readings_has_no_energy() {
    assert_eq!(usage_of(request(0, Role::Climb, [15.0, 16.0, 25.0])).energy_j, None);
}

/// The power reads half of what the counter counts, which is read at these ticks.
fn with_counter_at(ticks: &[usize], times: [f64; 3]) -> Visit {
    let mut visit = visit(vec![request(0, Role::Climb, times)], EnergySource::IntegratedPower);
    for &tick in ticks {
        let reading = &mut visit.telemetry[0].energy[tick];
        reading.counter_j = Some(5000.0 + 2.0 * reading.joules);
    }
    visit
}

fn decode_energy(visit: &Visit) -> (f64, EnergySource) {
    let decode = of_stage(visit, 0).unwrap().decode.unwrap();
    (decode.joules.round(), decode.source)
}

#[test]
fn a_seldom_read_counter_gives_the_energy_and_the_power_divides_it() {
    let visit = with_counter_at(&[0, 23, 47, 90], [2.0, 4.0, 8.0]);
    assert_eq!(of_stage(&visit, 0).unwrap().prefill.unwrap().joules, 3200.0);
    assert_eq!(decode_energy(&visit), (3200.0, EnergySource::Counter));
}

#[test]
fn energy_is_called_integrated_where_no_moving_counter_backs_it() {
    let uncorrected = (1600.0, EnergySource::IntegratedPower);
    assert_eq!(decode_energy(&with_counter_at(&[0, 23], [2.0, 4.0, 8.0])), uncorrected);
    for later in [5000.0, 3.0] {
        let mut visit = with_counter_at(&[0, 90], [2.0, 4.0, 8.0]);
        visit.telemetry[0].energy[90].counter_j = Some(later);
        assert_eq!(decode_energy(&visit), uncorrected);
    }
}

#[test]
fn a_counter_that_is_read_again_before_it_has_moved_spoils_nothing() {
    let mut visit = with_counter_at(&[0, 63, 65], [2.0, 4.0, 8.0]);
    let readings = &mut visit.telemetry[0].energy;
    readings[63].counter_j = readings[65].counter_j;
    assert_eq!(decode_energy(&visit), (3200.0, EnergySource::Counter));
}
