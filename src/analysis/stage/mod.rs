//! From a visit's samples to a row for each stage.

mod findings;
mod row;
mod timing_findings;

pub use row::{CurvePoint, StageFailure, StageRow, Status};

use crate::analysis::bounds::{self, Bounds};
use crate::analysis::ceiling::Ceiling;
use crate::analysis::concurrency::{self, Concurrent};
use crate::analysis::rates::{self, Figure, Source, Spread, median};
use crate::analysis::recall::Recall;
use crate::analysis::reuse::{self, StageReuse};
use crate::analysis::{usage, visit_findings};
use crate::record::{FailureKind, Ladder, Record, Reply, Role, Sample, Target, Visit, VisitId};

/// One stage of one visit, with what has been worked out about it.
pub struct Stage<'a> {
    pub ladder: &'a Ladder,
    pub visit: &'a Visit,
    pub bounds: &'a Bounds,
    pub index: usize,
    pub climb: Option<&'a Sample>,
    /// The climb and the samples after it.
    pub timed: Vec<(&'a Sample, &'a Reply)>,
    pub reuse: StageReuse,
}

/// A row per planned stage. Findings about the whole visit go on the first.
pub fn rows(record: &Record, id: VisitId) -> Vec<StageRow> {
    let (ladder, visit, round) = (&record.run.plan.ladder, record.visit(id), id.round);
    let bounds = Bounds::of(ladder, visit);
    let stages = (0..ladder.targets.len()).map(|index| Stage::new(ladder, visit, &bounds, index));
    let mut rows: Vec<_> = stages.map(|stage| StageRow { round, ..stage.row() }).collect();
    let stopped_at = rows
        .iter()
        .position(|row| row.status != Status::Ok)
        .unwrap_or(rows.len().saturating_sub(1));
    if let Some(row) = rows.get_mut(stopped_at) {
        row.findings.extend(visit_findings::abandoned(visit));
    }
    let about_the_visit = visit_findings::of(ladder, visit, &rows);
    if let Some(first) = rows.first_mut() {
        first.findings.extend(about_the_visit);
        // A soak's growth is reported once, on all of its data.
        let is_last = record.visit(VisitId { round: round + 1, ..id }).samples.is_empty();
        let earlier: Vec<_> = (0..if is_last { round } else { 0 })
            .map(|round| record.visit(VisitId { round, ..id }))
            .collect();
        first.findings.extend(usage::visit_findings(ladder, &earlier, visit));
    }
    rows
}

/// Of one visit's rows. A ceiling set by wrong answers overrules the stages above it.
pub fn deepest(rows: &[StageRow]) -> Option<&StageRow> {
    rows.iter().rfind(|row| row.working_depth().is_some())
}

impl<'a> Stage<'a> {
    pub fn new(ladder: &'a Ladder, visit: &'a Visit, bounds: &'a Bounds, index: usize) -> Self {
        let climb = bounds.landing(visit, index);
        let samples = visit
            .stage(index)
            .filter(|sample| sample.step.role == Role::Sample && bounds.trusts(sample));
        let timed = climb
            .into_iter()
            .chain(samples)
            .filter_map(|sample| Some((sample, sample.accepted()?)))
            .collect();
        Self { ladder, visit, bounds, index, climb, timed, reuse: StageReuse::of(visit, index) }
    }

    pub fn target(&self) -> Target {
        self.ladder.targets[self.index]
    }

    fn row(&self) -> StageRow {
        let ceiling = (self.target() == Target::MAX)
            .then(|| Ceiling::of(self.bounds, self.visit, self.index))
            .flatten();
        let failure = self.failure();
        let mut row = StageRow {
            stage: self.index,
            target_tokens: self.target().tokens(),
            gpu_before: self.visit.gpu_before.get(&self.index).cloned(),
            gpu_after: self.visit.gpu_after.get(&self.index).cloned(),
            status: self.status(failure.as_ref(), ceiling.is_some()),
            usage: usage::of_stage(self.visit, self.index),
            recall: Recall::of(self.visit, self.index),
            ceiling,
            failure,
            ..StageRow::default()
        };
        if let Some(&(climb, reply)) = self.timed.first().filter(|_| self.climb.is_some()) {
            self.add_counts(&mut row, climb, reply);
            // No speed is filed under a depth that the server did not confirm.
            if row.status == Status::Ok && row.effective_depth.is_some() {
                self.add_climb_rates(&mut row, climb, reply);
                self.add_spreads(&mut row);
            }
        }
        row.findings = findings::of(self, &row);
        row.findings.extend(usage::stage_findings(self.visit, self.index, row.usage.as_ref()));
        row.findings
            .extend(row.concurrency.iter().flat_map(|concurrent| concurrent.findings(self)));
        row
    }

    fn status(&self, failure: Option<&StageFailure>, found_ceiling: bool) -> Status {
        let any = |kind| self.visit.stage(self.index).any(|sample| sample.failed_with(kind));
        let is_first =
            (0..self.index).all(|earlier| self.bounds.landing(self.visit, earlier).is_none());
        // Failures are what a search for the ceiling looks for.
        let expected = found_ceiling && !bounds::is_barred(self.ladder, self.visit, self.index);
        match failure.filter(|_| !expected).map(|failure| failure.kind) {
            Some(FailureKind::Crashed) => Status::Crashed,
            Some(FailureKind::Stalled) => Status::Stalled,
            Some(_) => Status::Failed,
            None if self.climb.is_some() => Status::Ok,
            None if any(FailureKind::Truncated) && !found_ceiling => Status::Truncated,
            None if self.index == 0
                && self.visit.abandoned.is_some()
                && self.visit.identity.is_none() =>
            {
                Status::Failed
            }
            None if is_first
                && self.visit.finished
                && !bounds::is_barred(self.ladder, self.visit, self.index) =>
            {
                Status::Failed
            }
            None => Status::Skipped,
        }
    }

    fn failure(&self) -> Option<StageFailure> {
        let samples = &self.visit.samples;
        let at = samples.iter().rposition(|sample| {
            sample.step.stage == Some(self.index) && bounds::is_fatal(self.ladder, sample)
        })?;
        let (sample, failure) = (&samples[at], samples[at].failure.as_ref()?);
        let good = samples[..at]
            .iter()
            .filter(|earlier| earlier.step.stage.is_some() && self.bounds.trusts(earlier));
        Some(StageFailure {
            kind: failure.kind,
            message: failure.message.clone(),
            depth_in_flight: sample.sent.tokens,
            last_good_depth: good.filter_map(|earlier| earlier.accepted()?.prompt_tokens).max(),
            exit: self.visit.exits.get(&sample.epoch).cloned(),
            recovered: samples
                .get(at + 1)
                .filter(|next| next.step.role == Role::Ping)
                .map(|ping| ping.failure.is_none()),
        })
    }

    fn add_counts(&self, row: &mut StageRow, climb: &Sample, reply: &Reply) {
        let (expected, cached) = (climb.sent.expected_cache_n, reply.cached_tokens);
        row.shrunk = row.target_tokens.is_some_and(|target| climb.aim() < target);
        row.prompt_chars = Some(climb.sent.chars);
        (row.tokens_evaluated, row.effective_depth) = (reply.prompt_tokens, reply.prompt_tokens);
        row.cache_n = cached;
        row.prompt_n = reply.prompt_tokens.zip(cached).map(|(depth, cached)| depth - cached);
        row.predicted_n = reply.output_tokens;
        row.draft_n = reply.drafts.map(|drafts| drafts.proposed);
        row.draft_n_accepted = reply.drafts.map(|drafts| drafts.accepted);
        row.expected_cache_n = Some(expected);
        row.missed_tokens =
            cached.filter(|_| !self.reuse.conflict).map(|cached| expected.saturating_sub(cached));
        (row.reuse, row.sources.reuse) = self.reuse.verdict(climb);
        let counted_by = |server: bool| if server { Source::Server } else { Source::Inferred };
        row.sources.effective_depth =
            reply.prompt_tokens.map(|_| counted_by(!reply.counts_inferred));
        row.sources.expected_cache_n = Some(counted_by(climb.sent.exact));
    }

    fn add_climb_rates(&self, row: &mut StageRow, climb: &Sample, reply: &Reply) {
        let split = |figure: Option<Figure>, scale: f64| {
            figure.map(|figure| (figure.value * scale, figure.source)).unzip()
        };
        (row.prompt_ms, row.sources.prompt_ms) = split(rates::prefill_seconds(reply), 1e3);
        (row.prompt_per_second, row.sources.prompt_per_second) = split(
            self.reuse.computed(climb).and_then(|computed| rates::prefill_rate(reply, computed)),
            1.0,
        );
        (row.predicted_ms, _) = split(rates::decode_seconds(reply), 1e3);
        (row.predicted_per_second, row.sources.predicted_per_second) =
            split(rates::decode_rate(reply), 1.0);
        row.draft_accept_rate = reply
            .drafts
            .filter(|drafts| drafts.proposed > 0)
            .map(|drafts| drafts.accepted as f64 / drafts.proposed as f64);
        row.wall_s = Some(climb.wall_s);
        row.missed_seconds = row
            .missed_tokens
            .and_then(|_| reuse::missed_seconds(reply, climb.sent.expected_cache_n));
        row.prefill_curve = rates::batches(reply)
            .filter(|_| climb.peers.is_empty())
            .map(|batch| CurvePoint { depth: batch.depth, tps: batch.tps() })
            .collect();
    }

    fn add_spreads(&self, row: &mut StageRow) {
        row.concurrency = Concurrent::of(self);
        row.decode_tps = match &row.concurrency {
            Some(concurrent) => concurrent.per_stream_tps,
            None => {
                Spread::of(self.timed.iter().filter_map(|(_, reply)| rates::decode_rate(reply)))
            }
        };
        let with = |computed: &dyn Fn(&Sample) -> Option<Figure>| -> Vec<_> {
            self.timed
                .iter()
                .filter_map(|&(sample, reply)| Some((sample, reply, computed(sample)?)))
                .collect()
        };
        let mut chosen = match self.ladder.cold {
            true => with(&|sample| self.reuse.computed(sample)),
            false => with(&|sample| self.reuse.computed_at_depth(sample)),
        };
        // A short climb stands in only where no sample does, so that like is set beside like.
        if !self.ladder.cold && chosen.len() > 1 {
            chosen.retain(|(sample, ..)| sample.step.role != Role::Climb);
        }
        let tokens = median(chosen.iter().map(|(.., computed)| computed.value))
            .map(|tokens| tokens.round() as u64);
        let spread = |figure: &dyn Fn(&Sample, &Reply, Figure) -> Option<Figure>| {
            let figures = chosen
                .iter()
                .filter_map(|&(sample, reply, computed)| figure(sample, reply, computed));
            Spread::of(figures).map(|spread| Spread { tokens, ..spread })
        };
        let figures = if row.concurrency.is_some() {
            (
                spread(&|sample, _, _| concurrency::prefill_rate(self, sample)),
                spread(&|sample, _, _| concurrency::first_token_seconds(sample)),
            )
        } else {
            row.first_answer_s = spread(&|_, reply, _| {
                Some(rates::first_token_seconds(reply)?.source.of(reply.client.first_answer_s?))
            });
            (
                spread(&|_, reply, computed| rates::prefill_rate(reply, computed)),
                spread(&|_, reply, _| rates::first_token_seconds(reply)),
            )
        };
        match self.ladder.cold {
            true => (row.cold_prefill_tps, row.cold_ttft_s) = figures,
            false => (row.prefill_tps, row.ttft_s) = figures,
        }
    }
}
