//! Measures a visit's ladder, and gives each row its findings.

use super::{growth, limits, machine, stage, timing};
use crate::judge::findings::{Answering, Assessed, Reach};
use crate::judge::visit;
use crate::measure::ladder::{self, Ascent, StageRow, Status};
use crate::measure::usage::Meters;
use crate::measure::{curve, recall};
use crate::record::{Record, Series, Visit, VisitId};

pub type Row = Assessed<StageRow>;

/// A row per planned stage. Findings about the whole visit go on the first.
pub fn rows(record: &Record, id: VisitId) -> Vec<Row> {
    let (plan, visit) = (&record.run.plan, record.visit(id));
    let (ascent, meters) = (Ascent::of(&plan.ladder, visit), Meters::of(visit));
    let cache = visit::cache_state(&plan.variants[id.variant], visit);
    let assess = |measured: StageRow| {
        let stage = ascent.stage(measured.stage);
        let mut row =
            Assessed { findings: stage::findings(&stage, &measured, cache.as_ref()), measured };
        if row.status == Status::Ok {
            row.add(timing::findings(&stage, &row));
        }
        row.add(machine::of_stage(&meters, &row));
        row
    };
    let mut rows: Vec<_> =
        ladder::rows(&ascent, &meters, id.round).into_iter().map(assess).collect();

    let stopped_at = rows.iter().position(|row| row.status != Status::Ok).unwrap_or(rows.len() - 1);
    rows[stopped_at].add(visit::abandoned(visit));
    let control = failed_control(visit).filter(|_| rows.iter().all(|row| row.recall.is_none()));
    let of_machine = machine::of_visit(&meters, &rows);
    rows[0].add(visit::of_server(visit));
    rows[0].add(control);
    rows[0].add(cut_to_the_budget(record, &ascent));
    rows[0].add(of_machine);
    // A soak's growth is reported once, on all of its data.
    if record.visit(VisitId { round: id.round + 1, ..id }).samples.is_empty() {
        let so_far: Vec<_> =
            (0..=id.round).map(|round| record.visit(VisitId { round, ..id })).collect();
        rows[0].add(growth::findings(&plan.ladder, &so_far));
    }
    if visit.finished {
        limits::apply(plan, &mut rows);
    }
    rows
}

/// The rows of all a server's visits, as comparisons and merged reports take them.
pub fn series(name: &str, rows: &[Row]) -> Series {
    let stages = rows.iter().map(|row| (row.round, row.target_tokens, &row.measurements));
    Series { name: name.to_owned(), observations: curve::observations(stages), notes: Vec::new() }
}

fn cut_to_the_budget(record: &Record, Ascent { ladder, bounds, .. }: &Ascent) -> Option<Reach> {
    let (asked, budget_s) = (&record.asked, ladder.budget_s?);
    let left_out = asked.targets.iter().filter(|target| !ladder.targets.contains(target));
    let within_the_window = |depth: u64| depth.min(bounds.room().unwrap_or(depth));
    let deepest = within_the_window(ladder.targets.last()?.tokens()?);
    let mut depths: Vec<_> = left_out
        .filter_map(|it| it.tokens().map(within_the_window))
        .filter(|&it| it > deepest)
        .collect();
    depths.dedup();
    let samples = Some((asked.samples, ladder.samples)).filter(|(asked, left)| left < asked);
    let reply =
        Some((asked.output_tokens, ladder.output_tokens)).filter(|(asked, left)| left < asked);
    let recall = asked.recall && !ladder.recall;
    (!depths.is_empty() || samples.is_some() || reply.is_some() || recall).then_some(Reach::Cut {
        budget_s,
        depths,
        samples,
        reply,
        recall,
    })
}

fn failed_control(visit: &Visit) -> Option<Answering> {
    let failed = recall::control(visit).find(|sample| sample.correct != Some(true))?;
    Some(Answering::FailsControl {
        answered: failed.correct.is_some() && !recall::is_empty(failed),
    })
}
