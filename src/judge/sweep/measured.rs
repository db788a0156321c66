//! The rows of a sweep, from its record.

use super::row::{SweepRow, Trouble};
use crate::judge::fidelity::{self, Fidelity};
use crate::judge::findings::{Fault, Finding, Kind, Setup, Versus};
use crate::judge::ladder::{self, Row};
use crate::judge::{stress, visit};
use crate::measure::ladder::{Ascent, Stage, StageRow, Status};
use crate::measure::usage;
use crate::record::{Dialect, Launch, Metric, Record, Reply, Sample, Visit, VisitId};
use crate::text::{launch_line, word};

/// SGLang's, vLLM's and TensorRT-LLM's.
const MEMORY_FRACTION_FLAGS: [&str; 3] =
    ["--mem-fraction-static", "--gpu-memory-utilization", "--kv_cache_free_gpu_memory_fraction"];

/// A row for each setting, repeat and depth that has been measured or has failed.
pub fn rows(record: &Record) -> Vec<SweepRow> {
    let planned = (0..record.rounds_begun()).flat_map(|round| record.run.plan.visits_of(round));
    let rows = planned
        .filter(|id| record.visits.get(id).is_some_and(|visit| !visit.is_left_out))
        .flat_map(|id| of_visit(record, id));
    rows.zip(0..).map(|(row, index)| SweepRow { index: Some(index), ..row }).collect()
}

fn of_visit(record: &Record, id: VisitId) -> Vec<SweepRow> {
    let (plan, visit) = (&record.run.plan, record.visit(id));
    let mut stages = ladder::rows(record, id);
    if !visit.has_ended() {
        stages.retain(|stage| stage.status != Status::Skipped);
    }
    let (shared, ascent) = (about_the_setting(record, id), Ascent::of(&plan.ladder, visit));
    let trials = stress::rows(record, id);
    let (scored, why_not) = against_the_baseline(record, id).unwrap_or_default();
    let row = |stage: Row| {
        let mut row = shared.clone();
        row.target_tokens = stage.target_tokens;
        row.depth = stage.target_tokens.filter(|_| !stage.shrunk).or(stage.effective_depth);
        row.effective_depth = stage.effective_depth;
        if stage.status == Status::Ok {
            add_speed(&mut row, &stage, &ascent.stage(stage.stage));
            add_usage(&mut row, &stage);
        } else {
            row.error = Some(Trouble(error(&stage, visit)));
        }
        row.measurements = stage.measured.measurements;
        row.findings.extend(stage.findings);
        row.fidelity = scored.iter().find(|it| Some(it.target) == row.target_tokens).cloned();
        row.findings.extend(why_not.clone().filter(|_| row.fidelity.is_none()));
        for trial in trials.iter().filter(|trial| Some(trial.depth) == row.target_tokens) {
            row.measurements.complete_from(&trial.measurements);
            // Every setting has a limit, and the ranking is about them.
            row.findings
                .extend(trial.findings.iter().filter(|it| it.kind() != Kind::Capacity).cloned());
        }
        row
    };
    stages.into_iter().map(row).collect()
}

fn against_the_baseline(record: &Record, id: VisitId) -> Option<(Vec<Fidelity>, Option<Finding>)> {
    let settings = &record.run.plan.sweep.as_ref()?.settings;
    let own = settings.get(id.variant).filter(|own| id.round == 0 && !own.is_baseline)?;
    // Each model of a sweep may have a baseline of its own. Without any, the first setting stands in.
    let likeness = |&at: &usize| {
        let shared =
            settings[at].values.iter().filter(|&(name, value)| own.values.get(name) == Some(value));
        (settings[at].is_baseline, if settings[at].is_baseline { shared.count() } else { 0 })
    };
    let baseline = (0..settings.len()).rev().max_by_key(likeness).filter(|&at| at != id.variant)?;
    let (scored, why_not) =
        fidelity::against(record.scoring_of(baseline), record.scoring_of(id.variant));
    let finding = |why| {
        Versus::NoFidelity { baseline: "the baseline".into(), side: "this setting".into(), why }
            .into()
    };
    Some((scored, why_not.map(finding)))
}

fn about_the_setting(record: &Record, id: VisitId) -> SweepRow {
    let (plan, visit) = (&record.run.plan, record.visit(id));
    let variant = &plan.variants[id.variant];
    let setting = plan.sweep.as_ref().and_then(|sweep| sweep.settings.get(id.variant));
    let fallback = visit.fallback.and_then(|index| setting?.fallbacks.get(index));
    let launch = variant.launched(visit.fallback);
    let started_late = fallback
        .filter(|_| visit.identity.is_some())
        .map(|values| Setup::Fallback(values.clone()).into());
    let gpus = usage::devices(visit).into_iter().flat_map(|devices| &devices.gpus);
    SweepRow {
        hardware: gpus.filter_map(|gpu| gpu.name.clone()).reduce(|all, name| all + ", " + &name),
        repeat: Some(id.round as u64),
        batch_size: Some(variant.concurrency as u64),
        concurrency: Some(variant.concurrency as u64),
        settings: setting.map(|setting| setting.values.clone()).unwrap_or_default(),
        is_baseline: setting.is_some_and(|setting| setting.is_baseline),
        retry_mem_fraction: launch
            .and_then(memory_fraction)
            .filter(|&share| Some(share) != variant.launch.as_ref().and_then(memory_fraction)),
        fallback: fallback.cloned(),
        rank_by: plan.sweep.as_ref().and_then(|sweep| sweep.rank_by),
        left_after_round: plan
            .sweep
            .as_ref()
            .filter(|sweep| sweep.leaves_out)
            .and_then(|_| record.rounds_of(id.variant).position(|(_, visit)| visit.is_left_out)),
        launch: launch.map(launch_line),
        findings: Vec::from_iter(started_late),
        ..SweepRow::default()
    }
}

fn error(stage: &Row, visit: &Visit) -> Finding {
    let explains = |kind| {
        use Kind::*;
        matches!(kind, Crash | Stall | Error | Truncation | Overflow | NotMeasured)
    };
    let own = stage.findings.iter().filter(|finding| explains(finding.kind()));
    let own = own.min_by_key(|finding| finding.kind()).cloned();
    let abandoned = visit::abandoned(visit).filter(|_| stage.failure.is_none());
    abandoned.map(Finding::from).or(own).unwrap_or(Fault::NothingAccepted.into())
}

fn add_speed(row: &mut SweepRow, stage: &StageRow, Stage { timed, ascent, .. }: &Stage) {
    let (figures, visit) = (&stage.measurements, ascent.visit);
    row.speed_tok_s = figures.value(Metric::DecodeTps);
    row.speed_source = figures.get(Metric::DecodeTps).map(|figure| word(figure.source));
    row.wall_clock_tok_s = figures.value(Metric::TotalDecodeTps).or(row.speed_tok_s);
    row.prefill_tok_s = figures.warm_or_cold(Metric::PrefillTps);
    row.ttft_s = figures.warm_or_cold(Metric::TtftS);
    (row.climb_tok_s, row.turn_s) = (figures.value(Metric::ClimbTps), figures.value(Metric::TurnS));
    let replies: Vec<_> = timed
        .iter()
        .flat_map(|(sample, _)| sample.streams())
        .filter_map(Sample::accepted)
        .collect();
    row.total_output_tokens = replies.iter().map(|reply| reply.output_tokens).sum();
    row.wall_clock_s = timed.iter().map(|(sample, _)| decoding_seconds(sample)).sum();
    // Other servers may draft without saying so.
    let silence_means_none =
        visit.identity.as_ref().is_some_and(|server| server.dialect == Dialect::LlamaCpp);
    // Of the same requests as the speed, without a climb that was another job.
    let is_apart = figures.get(Metric::ClimbDraftAcceptRate).is_some();
    let alike = &replies[if is_apart { timed[0].0.streams().count() } else { 0 }..];
    row.accept_length = accept_length(alike, silence_means_none);
    row.step_time_s = row.accept_length.zip(row.speed_tok_s).map(|(length, speed)| length / speed);
}

fn decoding_seconds(sample: &Sample) -> Option<f64> {
    let clocks = sample.streams().filter_map(Sample::accepted).map(|reply| &reply.client);
    let first = clocks.clone().filter_map(|clock| clock.first_token_s).reduce(f64::min)?;
    let last = clocks.clone().filter_map(|clock| clock.last_token_s).reduce(f64::max)?;
    clocks.into_iter().all(|clock| !clock.burst).then_some(last - first)
}

/// After the first token, which is the prefill's, every pass gives one token of its own and the
/// drafts that it accepted. A server's count of steps leaves out passes that had no draft, and its
/// count of accepted drafts may run past the end of the reply, so the larger figure is the true one.
fn accept_length(replies: &[&Reply], silence_means_none: bool) -> Option<f64> {
    let (mut tokens, mut passes) = (0, 0);
    for reply in replies.iter().filter(|reply| reply.drafts.is_some() || silence_means_none) {
        let decoded = reply.output_tokens?.saturating_sub(1);
        tokens += decoded;
        passes += reply.drafts.map_or(decoded, |drafts| {
            decoded.saturating_sub(drafts.accepted).max(drafts.steps.unwrap_or(0))
        });
    }
    (passes > 0).then(|| tokens as f64 / passes as f64)
}

fn add_usage(row: &mut SweepRow, stage: &StageRow) {
    let Some(usage) = &stage.usage else { return };
    row.energy_joules = usage.decode.map(|energy| energy.joules);
    row.avg_power_watts = usage.decode.map(|energy| energy.watts);
    row.joules_per_token = usage.decode.and_then(|energy| energy.joules_per_token);
    row.gpu_temp_c_before = usage.temperature_before_c;
    row.gpu_power_w = usage.peak_power_w;
    row.gpu_util_pct = usage.mean_utilization_percent;
    row.gpu_temp_c = usage.peak_temperature_c;
    row.gpu_mem_used_mb = usage.peak_gpu_memory_mib;
    row.gpu_throttling = usage.throttled;
}

fn memory_fraction(launch: &Launch) -> Option<f64> {
    let mut parts = launch.words.iter().flat_map(|word| word.split(['=', ' ']));
    parts.find(|part| MEMORY_FRACTION_FLAGS.contains(part))?;
    parts.next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Drafts;

    #[test]
    fn accept_length_counts_every_pass_of_the_model() {
        let length = |drafts: Option<(u64, Option<u64>)>, silence_means_none| {
            let drafts = drafts.map(|(accepted, steps)| Drafts { proposed: 99, accepted, steps });
            let reply = Reply { output_tokens: Some(25), drafts, ..Reply::default() };
            accept_length(&[&reply], silence_means_none)
        };
        assert_eq!(length(Some((16, None)), true), Some(3.0));
        assert_eq!(length(Some((8, Some(2))), false), Some(1.5), "most passes had no draft");
        assert_eq!(
            length(Some((21, Some(6))), false),
            Some(4.0),
            "the last draft ran past the end"
        );
        assert_eq!((length(None, true), length(None, false)), (Some(1.0), None));
    }
}
