//! Computes each metric of a stage.

use super::ascent::Stage;
use crate::measure::figures::{Figure, Figures};
use crate::measure::usage::Usage;
use crate::measure::{concurrency, rates, recall};
use crate::record::{Gaps, Metric, Reply, Role, Sample, Size, Source};

/// Replies to one prompt differ by less than this in the share of drafts taken.
const UNLIKE_ACCEPTANCE: f64 = 0.15;

/// No figure is filed under a depth that the server did not confirm.
pub fn of(stage: &Stage, usage: Option<&Usage>) -> Figures {
    let mut figures = Figures::default();
    let Some((climb, reply)) = stage.climb.and_then(|climb| Some((climb, climb.accepted()?)))
    else {
        return figures;
    };
    let reached = stage.summit.and_then(|summit| summit.accepted()?.prompt_tokens);
    let Some(depth) = reply.prompt_tokens.and(reached) else { return figures };
    let counted_by = if reply.counts_inferred { Source::Inferred } else { Source::Server };
    figures.add(Metric::Depth, [counted_by.of(depth as f64)]);
    add_reuse(&mut figures, stage, climb, counted_by);
    add_prefill(&mut figures, stage, climb);
    add_decode(&mut figures, stage);
    add_gaps(&mut figures, &stage.timed);
    add_turns(&mut figures, stage);
    figures.add(
        Metric::CorrectAnswers,
        recall::share_right(recall::first_answers(stage.ascent.visit, stage.index)),
    );
    add_costs(&mut figures, stage, &usage.cloned().unwrap_or_default());
    figures
}

/// What each sample after the climb gives by itself, in the order of the requests.
pub fn of_each_sample(stage: &Stage) -> Vec<Figures> {
    let of_one = |sample: &Sample| {
        let mut figures = Figures::default();
        if let Some(&one) = stage.timed.iter().find(|(it, _)| std::ptr::eq(*it, sample)) {
            add_prefill_of(&mut figures, stage, &[one]);
            figures.add(Metric::DecodeTps, decode_rate(&one));
        }
        figures
    };
    stage.requests().filter(|sample| sample.step.role == Role::Sample).map(of_one).collect()
}

/// Of the samples on this many of the streams.
pub fn of_fewer_streams(stage: &Stage, count: usize) -> Figures {
    let (requests, mut figures) = (stage.on_fewer_streams(count), Figures::default());
    add_prefill_of(&mut figures, stage, &requests);
    figures.add(Metric::DecodeTps, requests.iter().filter_map(decode_rate));
    let total = |request| decode_rate(request).map(|it| it.source.of(it.value * count as f64));
    figures.add(Metric::TotalDecodeTps, requests.iter().filter_map(total));
    add_gaps(&mut figures, &requests);
    figures
}

fn add_reuse(figures: &mut Figures, stage: &Stage, climb: &Sample, counted_by: Source) {
    let of = |sample: &Sample| {
        Some(stage.reuse().of_request(sample)).filter(|_| sample.sent.expected_cache_n > 0)
    };
    let cached = stage.reuse().of_request(climb).cached;
    figures.add(Metric::ReusedTokens, cached.map(|tokens| counted_by.of(tokens as f64)));
    let samples = stage.timed[1..].iter().filter_map(|(sample, _)| of(sample));
    let least = samples.filter_map(|it| Some((it.missed?.value as u64, it))).min_by_key(|it| it.0);
    for (tokens, seconds, reused) in [
        (Metric::MissedTokens, Metric::MissedSeconds, of(climb)),
        (Metric::SampleMissedTokens, Metric::SampleMissedSeconds, least.map(|(_, reused)| reused)),
    ] {
        figures.add(tokens, reused.and_then(|it| it.missed));
        figures.add(seconds, reused.and_then(|it| it.missed_seconds));
    }
}

fn prefill_rate(stage: &Stage, sample: &Sample) -> Option<Figure> {
    match sample.peers.is_empty() {
        true => rates::prefill_rate(sample.accepted()?, stage.reuse().computed(sample)?),
        false => concurrency::prefill_rate(stage.reuse(), sample),
    }
}

/// Of one stream.
fn decode_rate(&(sample, reply): &(&Sample, &Reply)) -> Option<Figure> {
    match sample.streams().count() {
        1 => rates::decode_rate(reply),
        streams => {
            concurrency::total_decode_rate(sample).map(|it| it.source.of(it.value / streams as f64))
        }
    }
}

fn first_token(sample: &Sample, reply: &Reply) -> Option<Figure> {
    match sample.peers.is_empty() {
        true => rates::first_token_seconds(reply),
        false => concurrency::first_token_seconds(sample),
    }
}

fn add_prefill(figures: &mut Figures, stage: &Stage, climb: &Sample) {
    let is_long = stage.reuse().computed(climb).is_some_and(|it| rates::is_long_prefill(it.value));
    let is_a_climb = is_long && !stage.ascent.ladder.cold;
    figures.add(Metric::ClimbTps, prefill_rate(stage, climb).filter(|_| is_a_climb));
    add_prefill_of(figures, stage, &stage.timed);
}

fn add_prefill_of(figures: &mut Figures, stage: &Stage, requests: &[(&Sample, &Reply)]) {
    let (reuse, is_cold) = (stage.reuse(), stage.ascent.ladder.cold);
    let computed =
        |sample| if is_cold { reuse.computed(sample) } else { reuse.computed_at_depth(sample) };
    let mut chosen: Vec<_> = requests
        .iter()
        .filter_map(|&(sample, reply)| Some((sample, reply, computed(sample)?)))
        .collect();
    if is_cold && stage.reused_when_fresh().is_some() {
        return;
    }
    // A short climb stands in only where no sample does, so that like is set beside like.
    if !is_cold && chosen.len() > 1 {
        chosen.retain(|(sample, ..)| sample.step.role != Role::Climb);
    }

    let first_answer = |sample: &Sample, reply: &Reply| {
        let source = rates::first_token_seconds(reply).filter(|_| sample.peers.is_empty())?.source;
        Some(source.of(reply.client.first_answer_s?))
    };
    let [prefill, ttft] = [Metric::PrefillTps, Metric::TtftS]
        .map(|warm| warm.definition().when_cold.filter(|_| is_cold).unwrap_or(warm));
    figures.add(prefill, chosen.iter().filter_map(|(sample, ..)| prefill_rate(stage, sample)));
    figures.add(ttft, chosen.iter().filter_map(|(sample, reply, _)| first_token(sample, reply)));
    figures.add(
        Metric::FirstAnswerS,
        chosen.iter().filter_map(|(sample, reply, _)| first_answer(sample, reply)),
    );
    figures.add(Metric::PrefillTokens, chosen.iter().map(|&(.., computed)| computed));
}

fn add_decode(figures: &mut Figures, stage: &Stage) {
    let acceptance = |requests: &[(&Sample, &Reply)]| {
        let streams = requests.iter().flat_map(|(sample, _)| sample.streams());
        rates::acceptance(streams.filter_map(Sample::accepted))
    };

    let (climb, samples) = stage.timed.split_at(1);
    let is_apart = !stage.ascent.ladder.cold
        && acceptance(climb)
            .zip(acceptance(samples))
            .is_some_and(|(cold, warm)| (cold.value - warm.value).abs() > UNLIKE_ACCEPTANCE);
    let alike = if is_apart { samples } else { &stage.timed };
    figures.add(Metric::DecodeTps, alike.iter().filter_map(decode_rate));
    let together = alike.iter().filter(|(sample, _)| !sample.peers.is_empty());
    figures.add(
        Metric::TotalDecodeTps,
        together.filter_map(|(sample, _)| concurrency::total_decode_rate(sample)),
    );
    figures.add(Metric::DraftAcceptRate, acceptance(alike));
    if is_apart {
        figures.add(Metric::ClimbDecodeTps, climb.iter().filter_map(decode_rate));
        figures.add(Metric::ClimbDraftAcceptRate, acceptance(climb));
    }
}

/// Whatever the server had to compute again counts, since a user waits for that too.
fn add_turns(figures: &mut Figures, stage: &Stage) {
    let ladder = stage.ascent.ladder;
    let turn = |timed @ &(sample, reply): &(&Sample, &Reply)| {
        let (wait, decode) = (first_token(sample, reply)?, decode_rate(timed)?);
        let seconds = wait.value + ladder.output_tokens.saturating_sub(1) as f64 / decode.value;
        let is_whole = ladder.cold || matches!(sample.step.size, Size::Beyond(_));
        is_whole.then(|| wait.source.max(decode.source).of(seconds))
    };
    figures.add(Metric::TurnS, stage.timed.iter().filter_map(turn));
}

fn add_gaps(figures: &mut Figures, requests: &[(&Sample, &Reply)]) {
    let streams = requests.iter().flat_map(|(sample, _)| sample.streams());
    let gaps = streams.filter_map(|stream| stream.accepted()?.client.gaps);
    let each = |part: fn(Gaps) -> f64| gaps.clone().map(move |gaps| Source::Client.of(part(gaps)));
    figures.add(Metric::GapMedianS, each(|gaps| gaps.median_s));
    figures.add(Metric::GapP99S, each(|gaps| gaps.p99_s));
    figures.add(Metric::GapLongestS, each(|gaps| gaps.longest_s));
}

fn add_costs(figures: &mut Figures, stage: &Stage, usage: &Usage) {
    // A total means something only for a whole stage that made no extra request.
    let is_as_planned = stage.ascent.visit.finished
        && stage.requests().all(|it| {
            it.failure.is_none()
                && !matches!(it.step.role, Role::Refill | Role::Recheck | Role::Control)
        });
    let total = |value: Option<f64>| value.filter(|_| is_as_planned);
    for (metric, value) in [
        (Metric::PeakGpuMemoryMib, usage.peak_gpu_memory_mib),
        (Metric::PeakGpuSpilledMib, usage.peak_gpu_spilled_mib),
        (Metric::PeakRssMib, usage.peak_server_rss_mib),
        (Metric::EnergyJ, total(usage.energy_j)),
        (Metric::CpuSeconds, total(usage.server_cpu_seconds)),
        (Metric::DiskReadBytes, total(usage.server_disk_read_bytes.map(|bytes| bytes as f64))),
    ] {
        figures.add(metric, value.map(|value| Source::Client.of(value)));
    }
}
