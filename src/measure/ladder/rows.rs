//! Gives each planned stage its row: how it ended, its climb in detail, and its figures.

use super::ascent::{Ascent, Stage};
use super::figures;
use super::row::{Concurrent, CurvePoint, OnStreams, Spreads, StageFailure, StageRow, Status};
use crate::measure::ceiling::Ceiling;
use crate::measure::figures::Figure;
use crate::measure::rates;
use crate::measure::recall::{self, Recall};
use crate::measure::usage::Meters;
use crate::record::{FailureKind, Metric, Reply, Role, Sample, Source, Target};

/// Figures of the whole visit go on the last.
pub fn rows<'a>(ascent: &'a Ascent<'a>, meters: &Meters, round: usize) -> Vec<StageRow> {
    let stages = (0..ascent.ladder.targets.len()).map(|index| ascent.stage(index));
    let mut rows: Vec<_> = stages.map(|stage| StageRow { round, ..row(&stage, meters) }).collect();
    let reach = reach(ascent, &rows);
    if let Some(last) = rows.last_mut() {
        last.measurements.add(Metric::DeepestDepth, reach);
        let control = recall::control(ascent.visit).map(|asked| asked.correct);
        last.measurements.add(Metric::ControlAnswers, recall::share_right(control));
    }
    rows
}

/// Of one visit's rows. A ceiling set by wrong answers overrules the stages above it.
pub fn deepest<'a>(
    mut rows: impl DoubleEndedIterator<Item = &'a StageRow>,
) -> Option<&'a StageRow> {
    rows.rfind(|row| row.working_depth().is_some())
}

/// Unknown while the visit could still go deeper, or where the server confirms no depth.
fn reach(ascent: &Ascent, rows: &[StageRow]) -> Option<Figure> {
    if !ascent.visit.finished && rows.iter().all(|row| row.failure.is_none()) {
        return None;
    }
    match rows.iter().rfind(|row| row.status == Status::Ok || row.ceiling.is_some()) {
        None => Some(Source::Client.of(0.0)),
        Some(StageRow { ceiling: Some(ceiling), .. }) => {
            Some(Source::Server.of(ceiling.depth as f64))
        }
        Some(top) => top.measurements.get(Metric::Depth),
    }
}

fn row(stage: &Stage, meters: &Meters) -> StageRow {
    let (Ascent { visit, bounds, .. }, index) = (stage.ascent, stage.index);
    let ceiling =
        (stage.target() == Target::MAX).then(|| Ceiling::of(bounds, visit, index)).flatten();
    let failure = failure(stage);
    let mut row = StageRow {
        stage: index,
        target_tokens: stage.target().tokens(),
        gpu_before: visit.gpu_before.get(&index).cloned(),
        gpu_after: visit.gpu_after.get(&index).cloned(),
        status: status(stage, failure.as_ref(), ceiling.is_some()),
        usage: meters.of_stage(index, stage.reuse()),
        recall: Recall::of(visit, index),
        ceiling,
        failure,
        ..StageRow::default()
    };
    if let Some(&(climb, reply)) = stage.timed.first().filter(|_| stage.climb.is_some()) {
        add_counts(&mut row, stage, climb, reply);
        if row.status == Status::Ok && row.effective_depth.is_some() {
            add_climb_rates(&mut row, stage, climb, reply);
            row.measurements = figures::of(stage, row.usage.as_ref());
            row.concurrency = Concurrent::of(climb.streams().count(), &row.measurements);
            let fewer = &stage.ascent.ladder.fewer_streams;
            let each = fewer.iter().map(|&count| (count, figures::of_fewer_streams(stage, count)));
            let all =
                (!fewer.is_empty()).then(|| (climb.streams().count(), row.measurements.clone()));
            row.by_streams = each
                .chain(all)
                .map(|(streams, measurements)| OnStreams { streams, measurements })
                .collect();
        }
    }
    row.spreads = Spreads::of(&row.measurements);
    row
}

fn status(stage: &Stage, failure: Option<&StageFailure>, found_ceiling: bool) -> Status {
    let (Ascent { visit, bounds, .. }, index) = (stage.ascent, stage.index);
    let is_first = || (0..index).all(|earlier| bounds.landing(earlier).is_none());
    // Failures are what a search for the ceiling looks for.
    let expected = found_ceiling && !bounds.is_barred(index);
    match failure.filter(|_| !expected).map(|failure| failure.kind) {
        Some(FailureKind::Crashed) => Status::Crashed,
        Some(FailureKind::Stalled) => Status::Stalled,
        Some(_) => Status::Failed,
        None if stage.climb.is_some() => Status::Ok,
        None if stage.requests().any(|it| it.failed_with(FailureKind::Truncated))
            && !found_ceiling =>
        {
            Status::Truncated
        }
        None if index == 0 && visit.abandoned.is_some() && visit.identity.is_none() => {
            Status::Failed
        }
        None if visit.finished && !bounds.is_barred(index) && is_first() => Status::Failed,
        None => Status::Skipped,
    }
}

fn failure(stage: &Stage) -> Option<StageFailure> {
    let Ascent { visit, bounds, .. } = stage.ascent;
    let sample = stage.requests().rfind(|sample| bounds.is_fatal(sample))?;
    let (at, failure) = (visit.samples.element_offset(sample)?, sample.failure.as_ref()?);
    let good = visit.samples[..at].iter().filter(|it| it.step.stage.is_some() && bounds.trusts(it));
    let ping = visit.samples.get(at + 1).filter(|next| next.step.role == Role::Ping);
    Some(StageFailure {
        kind: failure.kind,
        message: failure.message.clone(),
        depth_in_flight: sample.sent.tokens,
        last_good_depth: good.filter_map(|earlier| earlier.accepted()?.prompt_tokens).max(),
        exit: visit.exits.get(&sample.attempt).cloned(),
        recovered: ping.map(|ping| ping.failure.is_none()),
    })
}

fn add_counts(row: &mut StageRow, stage: &Stage, climb: &Sample, reply: &Reply) {
    let reused = stage.reuse().of_request(climb);
    let summit = stage.summit.unwrap_or(climb);
    row.shrunk = row.target_tokens.is_some_and(|target| summit.aim() < target);
    row.prompt_chars = Some(climb.sent.chars);
    row.tokens_evaluated = reply.prompt_tokens;
    row.effective_depth =
        reply.prompt_tokens.and(summit.accepted().and_then(|it| it.prompt_tokens));
    (row.cache_n, row.missed_tokens) = (reused.cached, reused.counted_miss());
    row.prompt_n =
        reply.prompt_tokens.zip(reused.cached).and_then(|(all, cached)| all.checked_sub(cached));
    row.predicted_n = reply.output_tokens;
    (row.draft_n, row.draft_n_accepted) = reply.drafts.map(|it| (it.proposed, it.accepted)).unzip();
    row.expected_cache_n = Some(climb.sent.expected_cache_n);
    (row.reuse, row.sources.reuse) =
        (reused.verdict, reused.source.filter(|_| climb.sent.expected_cache_n > 0));
    let counted_by = |server: bool| if server { Source::Server } else { Source::Inferred };
    row.sources.effective_depth = reply.prompt_tokens.map(|_| counted_by(!reply.counts_inferred));
    row.sources.expected_cache_n = Some(counted_by(climb.sent.exact));
}

fn add_climb_rates(row: &mut StageRow, stage: &Stage, climb: &Sample, reply: &Reply) {
    let split = |figure: Option<Figure>, scale: f64| {
        figure.map(|figure| (figure.value * scale, figure.source)).unzip()
    };
    let rate = stage.reuse().computed(climb).and_then(|tokens| rates::prefill_rate(reply, tokens));
    (row.prompt_ms, row.sources.prompt_ms) = split(rates::prefill_seconds(reply), 1e3);
    (row.prompt_per_second, row.sources.prompt_per_second) = split(rate, 1.0);
    (row.predicted_ms, _) = split(rates::decode_seconds(reply), 1e3);
    (row.predicted_per_second, row.sources.predicted_per_second) =
        split(rates::decode_rate(reply), 1.0);
    (row.draft_accept_rate, _) = split(rates::acceptance([reply]), 1.0);
    (row.missed_seconds, _) = split(stage.reuse().of_request(climb).missed_seconds, 1.0);
    row.wall_s = Some(climb.wall_s);
    row.prefill_curve = rates::batches(reply)
        .filter(|_| climb.peers.is_empty())
        .map(|batch| CurvePoint { depth: batch.depth, tps: batch.tps() })
        .collect();
}
