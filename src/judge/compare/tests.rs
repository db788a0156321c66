//! Made-up sides through the real judgement.

use std::collections::BTreeMap;

use super::changes::Changes;
use super::lead::Verdict;
use super::{Change, Headline, Lead, Word, findings};
use crate::record::{
    ComparePlan, Gate, Metric, Observation, Pattern, PatternCount, PlannedSide, Series, Side,
    Source, Subject, Trial, TrialOutcome,
};
use crate::report::words::{comparison_headline, of_sides};

const DEPTH: u64 = 32_768;

/// At the default settings, with both sides live.
pub fn plan() -> ComparePlan {
    ComparePlan {
        sides: vec![PlannedSide::Live(0), PlannedSide::Live(1)],
        gates: Vec::new(),
        tolerance: 0.05,
        strict: false,
        max_rounds: 6,
        is_adaptive: false,
        turns: None,
    }
}

/// Each metric has a value for each visit.
pub fn side(name: &str, metrics: &[(Metric, &[f64])]) -> Side {
    let observations = metrics.iter().flat_map(|&(metric, values)| {
        let seen = move |(visit, &value)| Observation {
            visit,
            depth: DEPTH,
            metric,
            value,
            source: Source::Server,
        };
        values.iter().enumerate().map(seen)
    });
    let series =
        Series { name: name.into(), observations: observations.collect(), notes: Vec::new() };
    Side {
        had_company: false,
        scoring: Default::default(),
        turns: BTreeMap::new(),
        series,
        patterns: Vec::new(),
        trials: Vec::new(),
        setup: BTreeMap::new(),
        launch: Vec::new(),
    }
}

fn judge(old: &[(Metric, &[f64])], new: &[(Metric, &[f64])]) -> Changes {
    Changes::of(&[side("old", old), side("new", new)], &plan())
}

pub fn verdict(changes: &Changes) -> Verdict {
    Lead::of(changes, plan().tolerance).verdict()
}

fn said(sides: &[Side], changes: &Changes) -> String {
    of_sides(findings::of(sides, changes).0.iter()).into_iter().map(|it| it.message).collect()
}

fn only(metric: Metric, old: &[f64], new: &[f64]) -> Change {
    judge(&[(metric, old)], &[(metric, new)]).rows.remove(0)
}

#[test]
fn a_word_needs_the_whole_interval() {
    let decode = |new: &[f64]| only(Metric::DecodeTps, &[100.0, 100.4], new).word;
    assert_eq!(decode(&[80.0, 80.3]), Word::Worse);
    assert_eq!(decode(&[120.0, 120.5]), Word::Better);
    assert_eq!(decode(&[98.0, 98.3]), Word::Same);
    assert_eq!(decode(&[94.5, 94.8]), Word::Inconclusive);
    assert_eq!(decode(&[70.0, 90.0]), Word::Inconclusive);
    assert_eq!(only(Metric::TtftS, &[1.0, 1.01], &[2.0, 2.01]).word, Word::Worse);
}

#[test]
fn drift_between_blocks_hides_a_small_change_but_not_a_large_one() {
    let old = [20.0, 15.0];
    let large = only(Metric::ColdTtftS, &old, &[4.0, 4.1]);
    let interval = large.interval.unwrap();
    // By hand: exp(ln 0.2338 ± 4.303 × 0.1444).
    assert!(
        (1.0 + interval.low - 0.1256).abs() < 1e-3 && (1.0 + interval.high - 0.4352).abs() < 1e-3
    );
    assert_eq!(large.word, Word::Better);
    let small = only(Metric::ColdTtftS, &old, &[12.5, 15.0]);
    assert_eq!(small.word, Word::Inconclusive);
    assert_eq!(small.rules_out, small.interval.map(|interval| interval.high));
}

#[test]
fn many_samples_of_one_visit_give_no_interval() {
    let mut sides = [("old", 100.0), ("new", 75.0)]
        .map(|(name, rate)| side(name, &[(Metric::DecodeTps, &[rate, rate + 0.1, rate - 0.1])]));
    sides[0].series.observations.iter_mut().for_each(|seen| seen.visit = 0);
    let judged = Changes::of(&sides, &plan());
    let row = &judged.rows[0];
    assert!((row.change.unwrap() + 0.25).abs() < 1e-3);
    assert_eq!((row.interval, verdict(&judged)), (None, Verdict::Inconclusive));
    assert!(!judged.wants_more(&plan(), 3));
}

#[test]
fn rows_at_different_real_depths_are_not_compared() {
    let at = |depth: f64, rate: f64| [(Metric::Depth, [depth; 2]), (Metric::DecodeTps, [rate; 2])];
    let [old, new] = [at(32_768.0, 50.0), at(16_000.0, 90.0)];
    let judged = judge(
        &old.each_ref().map(|(m, v)| (*m, &v[..])),
        &new.each_ref().map(|(m, v)| (*m, &v[..])),
    );
    let rows: Vec<_> = judged.rows.iter().map(|row| (row.metric, row.word)).collect();
    assert_eq!(rows, [(Metric::DeepestDepth, Word::Worse)]);
    assert!(
        said(&[side("old", &[]), side("new", &[])], &judged)
            .contains("old was at 32,768 tokens and new at 16,000")
    );
}

#[test]
fn a_new_checkpoint_spacing_is_reported_but_is_no_regression() {
    let sides = [
        side(
            "old",
            &[
                (Metric::MissedTokens, &[45.0; 2]),
                (Metric::PrefillTokens, &[557.0; 2]),
                (Metric::TtftS, &[1.0; 2]),
            ],
        ),
        side(
            "new",
            &[
                (Metric::MissedTokens, &[1069.0; 2]),
                (Metric::PrefillTokens, &[1581.0; 2]),
                (Metric::TtftS, &[2.8; 2]),
            ],
        ),
    ];
    let judged = Changes::of(&sides, &plan());
    assert_eq!(verdict(&judged), Verdict::Same);
    let said = said(&sides, &judged);
    assert!(
        said.contains("new recomputes 1,024 tokens")
            && said.contains("first token at 32k is not compared"),
        "{said}"
    );
    assert_eq!(only(Metric::MissedTokens, &[45.0], &[1070.0]).word, Word::Worse);
}

#[test]
fn a_side_is_not_blamed_for_having_had_more_to_lose() {
    let lost = |tokens: &'static [f64]| {
        [(Metric::MissedTokens, tokens), (Metric::ReusedTokens, &[0.0][..])]
    };
    assert_eq!(verdict(&judge(&lost(&[8_000.0]), &lost(&[16_000.0]))), Verdict::Same);
}

#[test]
fn a_count_that_differs_in_one_visit_of_two_asks_for_another() {
    let row = only(Metric::DeepestDepth, &[32_768.0; 2], &[32_768.0, 8_192.0]);
    assert_eq!((row.word, row.in_doubt), (Word::Inconclusive, true));
    assert_eq!(
        only(Metric::DeepestDepth, &[32_768.0; 3], &[32_768.0, 8_192.0, 8_192.0]).word,
        Word::Worse
    );
}

#[test]
fn answers_must_be_wrong_on_three_sets_that_the_baseline_gets_right() {
    const TWO: f64 = 2.0 / 3.0;
    let answers = |old: &[f64], new: &[f64]| {
        let row = only(Metric::CorrectAnswers, old, new);
        (row.word, row.in_doubt)
    };
    assert_eq!(answers(&[1.0; 2], &[TWO, 0.0]), (Word::Inconclusive, true));
    assert_eq!(answers(&[1.0; 3], &[TWO, 0.0, TWO]), (Word::Worse, false));
    assert_eq!(answers(&[1.0; 3], &[TWO, 0.0, 1.0]), (Word::Inconclusive, false));
    assert_eq!(answers(&[1.0, 0.0, 1.0], &[0.0; 3]), (Word::Inconclusive, true));
    assert_eq!(answers(&[TWO; 3], &[1.0 / 3.0; 3]), (Word::Same, false));
    assert_eq!(answers(&[0.0; 3], &[1.0; 3]), (Word::Better, false));
}

#[test]
fn a_gate_narrows_the_verdict_and_is_unmet_without_a_row() {
    let sides = [("old", 100.0), ("new", 50.0)].map(|(name, rate)| {
        side(name, &[(Metric::DecodeTps, &[9.0; 2]), (Metric::PrefillTps, &[rate; 2])])
    });
    let under = |subject, depth| {
        Changes::of(&sides, &ComparePlan { gates: vec![Gate { subject, depth }], ..plan() })
    };
    assert_eq!(verdict(&under(Subject::Decode, Some(DEPTH))), Verdict::Same);
    assert_eq!(verdict(&under(Subject::Speed, None)), Verdict::Regression);
    assert_eq!(under(Subject::Prefill, Some(2 * DEPTH)).unmet_gates.len(), 1);
}

#[test]
fn a_wrong_hit_is_a_regression_although_it_misses_less() {
    let sides = [("old", 900, false), ("new", 0, true)].map(|(name, missed_tokens, wrong_hit)| {
        let row = PatternCount {
            real_depth: None,
            pattern: Pattern::Switch,
            case: None,
            depth: DEPTH,
            expected_cache_n: DEPTH,
            missed_tokens: Some(missed_tokens),
            reuse: None,
            missed_seconds: None,
            inferred: false,
        };
        let trial = Trial { pattern: row.pattern, depth: DEPTH };
        Side {
            patterns: vec![row],
            trials: vec![TrialOutcome { trial, wrong_hit, failed: false }],
            ..side(name, &[])
        }
    });
    let gates = vec![Gate { subject: Subject::Reuse, depth: None }];
    assert_eq!(
        verdict(&Changes::of(&sides, &ComparePlan { gates, ..plan() })),
        Verdict::Regression
    );
}

#[test]
fn a_regression_that_only_just_shows_among_many_speeds_says_so() {
    let headline = |slow: &[f64]| {
        let steady: &[f64] = &[100.0, 102.0];
        let sides = [("old", steady), ("new", slow)].map(|(name, decode)| {
            side(
                name,
                &[
                    (Metric::DecodeTps, decode),
                    (Metric::PrefillTps, steady),
                    (Metric::TtftS, steady),
                ],
            )
        });
        let judged = Changes::of(&sides, &plan());
        let said = comparison_headline(&Headline {
            lead: Lead::of(&judged, 0.05),
            names: vec!["old".into(), "new".into()],
            tolerance: 0.05,
            unlike_in: Vec::new(),
            departures: Vec::new(),
            needs_confirming: !judged.is_surely_worse(),
            fault: None,
        });
        assert!(said.starts_with("Regression: new's decode at 32k"), "{said}");
        (said.contains("by chance"), judged.wants_more(&plan(), 2))
    };
    assert_eq!(headline(&[88.0, 89.5]), (true, true));
    assert_eq!(headline(&[60.0, 61.0]), (false, false));
}

#[test]
fn a_few_milliseconds_that_are_not_confirmed_are_no_regression() {
    let with_first_token = |seconds: [f64; 2]| {
        let decode: &[f64] = &[100.0, 100.4];
        let old = [(Metric::DecodeTps, decode), (Metric::TtftS, &[0.006, 0.0061])];
        verdict(&judge(&old, &[(Metric::DecodeTps, decode), (Metric::TtftS, &seconds)]))
    };
    assert_eq!(with_first_token([0.0067, 0.00681]), Verdict::Same);
    assert_eq!(with_first_token([0.012, 0.0122]), Verdict::Regression);
}

#[test]
fn a_single_climb_must_also_be_slower_by_more_than_jitter() {
    let word = |tokens: f64| {
        let reused: &[f64] = &[DEPTH as f64 - tokens];
        let changes = judge(
            &[(Metric::ClimbTps, &[7800.0]), (Metric::ReusedTokens, reused)],
            &[(Metric::ClimbTps, &[4800.0]), (Metric::ReusedTokens, reused)],
        );
        changes.rows.iter().find(|row| row.metric == Metric::ClimbTps).unwrap().word
    };
    assert_eq!([430.0, 16_000.0].map(word), [Word::Inconclusive, Word::Worse]);
}
