//! Findings and limits for the stress trials, and the result of `ctxdive stress`.

use super::findings::{
    Assessed, CacheState, Crowding, Fault, Finding, LargerWindow, Level, Skipped,
};
use super::ladder::{limits, machine};
use super::outcome::Outcome;
use super::visit;
use crate::measure::Figures;
use crate::measure::bounds::is_well_short;
use crate::measure::stress::{GaveOut, StressRow, StressStatus, TrialFigures};
use crate::measure::usage::Meters;
use crate::record::{Load, Plan, Record, StressTrial, Visit, VisitId};

pub type Row = Assessed<StressRow>;

/// A reader notices a reply that stands still for this long.
const FREEZE_SECONDS: f64 = 1.0;

pub struct StressResult {
    pub rows: Vec<Row>,
    pub outcome: Outcome,
}

impl StressResult {
    pub fn of(record: &Record) -> Self {
        let mut all = Vec::new();
        for (id, visit) in record.rounds_of(0) {
            let mut rows = rows(record, id);
            rows[0].add(visit::abandoned(visit));
            rows[0].add(visit::of_server(visit));
            all.extend(rows);
        }
        let is_a_failure = |it: &Finding| {
            it.level() == Level::Problem && !matches!(it, Finding::Fault(Fault::Abandoned { .. }))
        };
        let any = |status| all.iter().any(|row| row.status == status);
        let are_named = record.run.plan.stress.as_ref().is_some_and(|plan| plan.named);
        let outcome = match () {
            () if record.lacks_a_model() => Outcome::Misused,
            () if all.iter().flat_map(|row| &row.findings).any(is_a_failure) => Outcome::Failed,
            () if any(StressStatus::Skipped) || !any(StressStatus::Ok) => Outcome::Unmeasured,
            // Only a server too quick to interrupt leaves no question open.
            () if all.iter().any(|row| {
                row.status == StressStatus::NoVerdict
                    && (are_named || row.trial != StressTrial::Cancel)
            }) =>
            {
                Outcome::Unmeasured
            }
            () => Outcome::Passed,
        };
        Self { rows: all, outcome }
    }
}

/// A row for each planned trial and depth.
pub fn rows(record: &Record, id: VisitId) -> Vec<Row> {
    let (plan, visit) = (&record.run.plan, record.visit(id));
    let Some(stress) = &plan.stress else { return Vec::new() };
    let (meters, cache) =
        (Meters::of(visit), visit::cache_state(&plan.variants[id.variant], visit));
    let assess = |load: Load| {
        let mut row =
            Row { measured: StressRow::of(stress, &meters, load, id.round), findings: Vec::new() };
        match cache.as_ref().filter(|_| row.status != StressStatus::Skipped) {
            Some(cache) => {
                let server = Some(cache.server.clone());
                row.add(row.failure.clone().map(|failure| Fault::Pattern { failure, server }));
                row.add(crowding(&row, cache));
            }
            None if visit.abandoned.is_none() => row.add([Fault::NotMeasured(Skipped::RunEnded)]),
            None => {}
        }
        let had_company =
            visit.errands_of(load).iter().any(|it| it.accepted().is_some_and(|reply| reply.shared));
        // After a hang-up or a count that gave out, what still runs may be our own.
        let is_clean = load.trial == StressTrial::Interference;
        row.add((had_company && is_clean).then_some(Crowding::OthersWereThere));
        row.add(row.span.and_then(|span| machine::throttling(&meters, &[span])));
        row
    };
    let mut rows: Vec<_> = stress.loads().map(assess).collect();
    apply_limits(plan, visit, &mut rows);
    rows
}

fn is_shallow(row: &StressRow) -> bool {
    row.session_depth.is_none_or(|depth| is_well_short(depth, row.depth))
}

fn crowding(row: &StressRow, cache: &CacheState) -> Vec<Crowding> {
    let server = || cache.server.clone();
    let larger = || LargerWindow {
        server: server(),
        needed: row.depth + 1024,
        streams: cache.server.slots.unwrap_or(1),
    };
    let mut found = vec![
        is_shallow(row).then(|| Crowding::Shallower { depth: row.session_depth, larger: larger() }),
    ];
    match &row.figures {
        TrialFigures::Capacity(capacity) => {
            let what = capacity.limit.filter(|&what| what != GaveOut::Crashed);
            found.push(what.zip(capacity.failed_at).zip(row.session_depth).map(
                |((what, sessions), depth)| Crowding::GaveOut {
                    what,
                    sessions,
                    depth,
                    cache: cache.clone(),
                },
            ));
        }
        TrialFigures::Interference(it) if row.status == StressStatus::Ok => found.extend([
            (it.queues == Some(true)).then(|| Crowding::Queues(server())),
            it.queues.is_none().then_some(Crowding::ReplyEndedEarly),
            (it.beside.longest_gap_s > Some(FREEZE_SECONDS)).then(|| Crowding::Freezes(server())),
            (it.beside.warm_reused == Some(false) && it.alone.warm_reused == Some(true))
                .then(|| Crowding::WarmSessionEvicted(server())),
        ]),
        TrialFigures::Cancel(cancel) => {
            found.push((cancel.ran_to_its_end == Some(true)).then_some(Crowding::WorksForNobody))
        }
        TrialFigures::Interference(_) => {}
    }
    found.into_iter().flatten().collect()
}

/// A figure from a lesser depth, or from a trial that did not run, is unknown.
fn apply_limits(plan: &Plan, visit: &Visit, rows: &mut [Row]) {
    if !visit.finished {
        return;
    }
    let nothing = Figures::default();
    for row in rows.iter_mut() {
        let figures = if is_shallow(row) { &nothing } else { &row.measurements };
        row.add(limits::of_metrics(&plan.expect, Some(row.trial), figures));
    }
    for trial in [StressTrial::Capacity, StressTrial::Interference, StressTrial::Cancel] {
        if rows.iter().all(|row| row.trial != trial) {
            rows[0].add(limits::of_metrics(&plan.expect, Some(trial), &nothing));
        }
    }
}
