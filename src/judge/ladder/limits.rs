//! `[expect]`: limits that a run must meet. An unknown value never passes.

use crate::judge::findings::{Assessed, Unmet};
use crate::measure::Figures;
use crate::measure::ladder::{self, StageRow, Status};
use crate::record::{Expect, Metric, Plan, Reuse, StressTrial};

/// Adds a finding to each row of one visit that misses a limit.
pub fn apply(plan: &Plan, rows: &mut [Assessed<StageRow>]) {
    let expect = &plan.expect;
    let on_the_whole = [
        expect.min_depth.and_then(|least| depth(least, plan.ladder.output_tokens, rows)),
        expect.min_recall.and_then(|least| recall(least, rows)),
        expect
            .min_reuse
            .filter(|_| rows.iter().all(|row| row.reuse.is_none()))
            .map(|_| Unmet::ReuseTooShallow),
    ];

    for row in rows.iter_mut().filter(|row| row.status == Status::Ok) {
        let of_metrics = of_metrics(expect, None, &row.measurements);
        let unmet: Vec<_> = expect
            .min_reuse
            .and_then(|least| reuse(least, row))
            .into_iter()
            .chain(of_metrics)
            .collect();
        row.add(unmet);
    }
    if let Some(last) = rows.last_mut() {
        last.add(on_the_whole.into_iter().flatten());
    }
}

/// The limits on the metrics of this stress trial, or else of the ladder.
pub fn of_metrics(expect: &Expect, trial: Option<StressTrial>, figures: &Figures) -> Vec<Unmet> {
    let unmet = |metric: Metric| {
        of_metric(metric, (*expect.of_metrics.get(&metric.limit_key()?)?)?, figures)
    };
    Metric::all().filter(|metric| metric.definition().trial == trial).filter_map(unmet).collect()
}

fn of_metric(metric: Metric, limit: f64, figures: &Figures) -> Option<Unmet> {
    let seen = figures.warm_or_cold(metric);
    let meets =
        |value| if metric.definition().higher_is_better { value >= limit } else { value <= limit };
    (!seen.is_some_and(meets)).then_some(Unmet::Metric { metric, limit, seen })
}

fn depth(least: u64, reply: u64, rows: &[Assessed<StageRow>]) -> Option<Unmet> {
    let deepest = ladder::deepest(rows.iter().map(|row| &row.measured));
    let seen = deepest.and_then(StageRow::working_depth);
    (!deepest.is_some_and(|row| row.reaches(least, reply))).then_some(Unmet::Depth { least, seen })
}

fn reuse(least: f64, row: &StageRow) -> Option<Unmet> {
    let counts = row.missed_tokens.zip(row.expected_cache_n);
    let seen = counts.map(|(missed, expected)| 1.0 - missed as f64 / expected as f64);
    match (row.reuse?, seen) {
        (Reuse::Full | Reuse::Rounded, _) => None,
        (Reuse::Unknown, _) => Some(Unmet::Reuse { least, seen: None }),
        (_, Some(share)) => (share < least).then_some(Unmet::Reuse { least, seen }),
        (_, None) => Some(Unmet::ReuseLostByTime),
    }
}

fn recall(least: f64, rows: &[Assessed<StageRow>]) -> Option<Unmet> {
    let (right, asked) = rows.iter().filter_map(|row| row.recall).fold((0, 0), |sum, recall| {
        (sum.0 + recall.count(Some(true)), sum.1 + recall.by_position().len())
    });
    (asked == 0 || (right as f64) < least * asked as f64).then_some(Unmet::Recall { right, asked })
}
