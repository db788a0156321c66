//! `[expect]`: limits that a run must meet. An unknown value never passes.

use super::reuse::Reuse;
use super::stage::{self, StageRow, Status};
use super::{Finding, Kind};
use crate::record::Plan;
use crate::text::{figure, grouped, percent};

/// Adds a finding to each row of one visit that misses a limit.
pub fn apply(plan: &Plan, rows: &mut [StageRow]) {
    let expect = &plan.expect;
    let on_the_whole = [
        expect.min_depth.and_then(|least| depth(least, plan.ladder.output_tokens, rows)),
        expect.min_recall.and_then(|least| recall(least, rows)),
        expect
            .min_reuse
            .filter(|_| rows.iter().all(|row| row.reuse.is_none()))
            .map(|_| missed("min_reuse", "no stage was deep enough to judge")),
    ];
    for row in rows.iter_mut().filter(|row| row.status == Status::Ok) {
        let misses = [
            expect.min_reuse.and_then(|least| reuse(least, row)),
            expect.min_decode_tps.and_then(|least| decode(least, row)),
        ];
        row.findings.extend(misses.into_iter().flatten());
    }
    if let Some(last) = rows.last_mut() {
        last.findings.extend(on_the_whole.into_iter().flatten());
    }
}

pub fn missed(key: &str, seen: impl AsRef<str>) -> Finding {
    Kind::Expectation.with(format!("{key} is not met: {}.", seen.as_ref()))
}

fn depth(least: u64, reply: u64, rows: &[StageRow]) -> Option<Finding> {
    match stage::deepest(rows).and_then(|row| Some((row, row.working_depth()?))) {
        Some((row, _)) if row.reaches(least, reply) => None,
        Some((_, depth)) => Some(missed(
            "min_depth",
            format!("the run reached {} tokens, not {}", grouped(depth), grouped(least)),
        )),
        None => Some(missed("min_depth", "no depth was confirmed")),
    }
}

fn reuse(least: f64, row: &StageRow) -> Option<Finding> {
    let share = row
        .missed_tokens
        .zip(row.expected_cache_n)
        .map(|(missed, expected)| 1.0 - missed as f64 / expected as f64);
    match (row.reuse?, share) {
        (Reuse::Full | Reuse::Rounded, _) => None,
        (Reuse::Unknown, _) => Some(missed("min_reuse", "reuse is unknown")),
        (_, Some(share)) => (share < least).then(|| {
            missed("min_reuse", format!("{} was reused, not {}", percent(share), percent(least)))
        }),
        (_, None) => Some(missed("min_reuse", "the time taken shows a loss")),
    }
}

fn decode(least: f64, row: &StageRow) -> Option<Finding> {
    match row.decode_tps.map(|decode| decode.median) {
        Some(rate) if rate >= least => None,
        Some(rate) => {
            Some(missed("min_decode_tps", format!("decode is {} tok/s, not {least}", figure(rate))))
        }
        None => Some(missed("min_decode_tps", "the decode rate is unknown")),
    }
}

fn recall(least: f64, rows: &[StageRow]) -> Option<Finding> {
    let asked = rows.iter().filter_map(|row| row.recall);
    let (right, all) = asked.fold((0, 0), |(right, all), recall| {
        (right + recall.count(Some(true)), all + recall.by_position().len())
    });
    match all {
        0 => Some(missed("min_recall", "recall was not measured")),
        _ if (right as f64) < least * all as f64 => {
            Some(missed("min_recall", format!("{right} of {all} facts were recalled")))
        }
        _ => None,
    }
}
