//! Our own samples as observations: one for each visit, depth and metric. A rate is the median of
//! the visit's samples.

use super::rates::{Figure, Source, Spread};
use super::reuse::{self, ROUNDING, Reuse, StageReuse};
use super::stage::{self, StageRow, Status};
use super::{Kind, recall};
use crate::record::{MAX_DEPTH, Metric, Observation, Record, Role, Series, Visit};

pub fn series_of(record: &Record, variant: usize) -> Series {
    let plan = &record.run.plan;
    let climbed = record.rounds_of(variant).filter(|_| plan.climbs);
    let visits: Vec<_> = climbed.map(|(id, visit)| (id, visit, stage::rows(record, id))).collect();
    // `max` names no depth, so its rows are filed under the deepest that they reached.
    let tops = visits.iter().filter_map(|(.., rows)| rows.last().and_then(confirmed_depth));
    let top = tops.max();
    let goal = plan.ladder.targets.last().and_then(|last| last.tokens()).unwrap_or(MAX_DEPTH);
    let mut observations = Vec::new();
    for (id, visit, rows) in &visits {
        let mut add = |depth, (metric, figure): (Metric, Option<Figure>)| {
            observations.extend(figure.map(|Figure { value, source }| Observation {
                visit: id.round,
                depth,
                metric,
                value,
                source,
            }));
        };
        for row in rows.iter().filter(|row| confirmed_depth(row).is_some()) {
            let Some(depth) = row.target_tokens.or(top) else { continue };
            let figures = counts(row)
                .into_iter()
                .chain(of_samples(visit, row))
                .chain(speeds(row))
                .chain(costs(visit, row));
            figures.for_each(|figure| add(depth, figure));
        }
        add(goal, (Metric::DeepestDepth, deepest(visit, rows)));
        add(
            0,
            (
                Metric::ControlAnswers,
                share_right(recall::control(visit).map(|asked| asked.correct)),
            ),
        );
    }
    Series { name: plan.variants[variant].name.clone(), observations, notes: Vec::new() }
}

fn confirmed_depth(row: &StageRow) -> Option<u64> {
    row.effective_depth.filter(|_| row.status == Status::Ok)
}

fn figure(value: Option<f64>, source: Option<Source>) -> Option<Figure> {
    Some(source?.of(value?))
}

fn count(value: Option<u64>, source: Option<Source>) -> Option<Figure> {
    figure(value.map(|value| value as f64), source)
}

fn counts(row: &StageRow) -> [(Metric, Option<Figure>); 5] {
    let depth_source = row.sources.effective_depth;
    let expected = row.expected_cache_n.filter(|&expected| expected > 0);
    let inferred = row.reuse.zip(expected).and_then(|(reuse, all)| missed_by_time(reuse, all));
    let missed = expected.and(row.missed_tokens).or(inferred);
    let answers = row.recall.into_iter().flat_map(|recall| recall.by_position());
    [
        (Metric::Depth, count(row.effective_depth, depth_source)),
        (Metric::ReusedTokens, count(row.cache_n, depth_source)),
        (Metric::MissedTokens, count(missed, row.sources.reuse)),
        (Metric::MissedSeconds, figure(missed.and(row.missed_seconds), row.sources.prompt_ms)),
        (Metric::CorrectAnswers, share_right(answers.map(|(_, correct)| correct))),
    ]
}

/// What the row has only for its climb.
fn of_samples(visit: &Visit, row: &StageRow) -> [(Metric, Option<Figure>); 3] {
    let reuse = StageReuse::of(visit, row.stage);
    let answered = visit.stage(row.stage).filter_map(|sample| Some((sample, sample.accepted()?)));
    let samples = answered.clone().filter(|(sample, _)| sample.step.role == Role::Sample);
    let misses = samples.filter(|_| !reuse.conflict).filter_map(|(sample, reply)| {
        let expected = Some(sample.sent.expected_cache_n).filter(|&expected| expected > 0)?;
        let (verdict, source) = reuse.verdict(sample);
        let counted = reply.cached_tokens.map(|cached| expected.saturating_sub(cached));
        let missed = counted.or(missed_by_time(verdict.unwrap_or(Reuse::Unknown), expected))?;
        Some((missed, source?, reuse::missed_seconds(reply, expected)))
    });
    let least = misses.min_by_key(|(missed, ..)| *missed);
    let timed =
        answered.filter(|(sample, _)| matches!(sample.step.role, Role::Climb | Role::Sample));
    let (accepted, proposed) = (timed.filter_map(|(_, reply)| reply.drafts))
        .fold((0, 0), |sum, drafts| (sum.0 + drafts.accepted, sum.1 + drafts.proposed));
    [
        (Metric::SampleMissedTokens, least.map(|(missed, source, _)| source.of(missed as f64))),
        (
            Metric::SampleMissedSeconds,
            least.and_then(|(.., seconds)| figure(seconds, row.sources.prompt_ms)),
        ),
        (
            Metric::DraftAcceptRate,
            (proposed > 0).then(|| Source::Server.of(accepted as f64 / proposed as f64)),
        ),
    ]
}

/// Without a counter, only the two extremes show in the times, and only on a long prefix.
pub fn missed_by_time(reuse: Reuse, expected: u64) -> Option<u64> {
    match reuse {
        _ if expected < ROUNDING => None,
        Reuse::Full => Some(0),
        Reuse::Lost => Some(expected),
        _ => None,
    }
}

fn speeds(row: &StageRow) -> [(Metric, Option<Figure>); 7] {
    let median = |spread: Option<Spread>| spread.map(|spread| spread.source.of(spread.median));
    let was_cold = row.findings.iter().all(|finding| finding.kind != Kind::NotCold);
    let at_depth = row.prefill_tps.or(row.ttft_s);
    [
        (Metric::DecodeTps, median(row.decode_tps)),
        (Metric::PrefillTps, median(row.prefill_tps)),
        (Metric::ColdPrefillTps, median(row.cold_prefill_tps.filter(|_| was_cold))),
        (Metric::ClimbTps, row.climb_tps()),
        (Metric::TtftS, median(row.ttft_s)),
        (Metric::ColdTtftS, median(row.cold_ttft_s.filter(|_| was_cold))),
        (
            Metric::PrefillTokens,
            at_depth.and_then(|spread| count(spread.tokens, Some(spread.source))),
        ),
    ]
}

fn costs(visit: &Visit, row: &StageRow) -> [(Metric, Option<Figure>); 5] {
    let usage = row.usage.clone().unwrap_or_default();
    // A total means something only for a whole stage that made no extra request.
    let is_as_planned = visit.finished
        && visit.stage(row.stage).all(|sample| {
            sample.failure.is_none()
                && !matches!(sample.step.role, Role::Refill | Role::Recheck | Role::Control)
        });
    let total = |value: Option<f64>| value.filter(|_| is_as_planned);
    [
        (Metric::PeakGpuMemoryMib, usage.peak_gpu_memory_mib),
        (Metric::PeakRssMib, usage.peak_server_rss_mib),
        (Metric::EnergyJ, total(usage.energy_j)),
        (Metric::CpuSeconds, total(usage.server_cpu_seconds)),
        (Metric::DiskReadBytes, total(usage.server_disk_read_bytes.map(|bytes| bytes as f64))),
    ]
    .map(|(metric, value)| (metric, figure(value, Some(Source::Client))))
}

/// Unknown while the visit could still go deeper, or where the server confirms no depth.
fn deepest(visit: &Visit, rows: &[StageRow]) -> Option<Figure> {
    let broke = rows.iter().any(|row| row.failure.is_some());
    if !visit.finished && !broke {
        return None;
    }
    let Some(top) = rows.iter().rfind(|row| row.status == Status::Ok || row.ceiling.is_some())
    else {
        return Some(Source::Client.of(0.0));
    };
    match &top.ceiling {
        Some(ceiling) => count(Some(ceiling.depth), Some(Source::Server)),
        None => count(top.effective_depth, top.sources.effective_depth),
    }
}

fn share_right(answers: impl Iterator<Item = Option<bool>>) -> Option<Figure> {
    let known: Vec<_> = answers.flatten().collect();
    let right = known.iter().filter(|&&correct| correct).count();
    (!known.is_empty()).then(|| Source::Client.of(right as f64 / known.len() as f64))
}
