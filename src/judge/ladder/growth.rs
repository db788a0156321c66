//! Memory that keeps growing while the work stays the same.

use crate::judge::findings::{Hardware, Memory};
use crate::measure::statistics::median;
use crate::measure::usage::{Meters, timed};
use crate::record::{GpuReading, Ladder, RequestTimes, Sample, Span, Visit};

/// The first requests at a depth allocate its buffers.
const WARMING: usize = 2;
const LEAST_PER_THIRD: usize = 2;
/// Allocators wander by less than this.
const LEAST_STEP_MIB: f64 = 16.0;
/// llama.cpp keeps earlier prompts in host memory up to `--cache-ram`, which is this by default.
const PROMPT_CACHE_MIB: f64 = 8192.0;

/// `visits` are all of the visits to one server so far. Only the deepest stage is looked at, since
/// memory grows with depth on a healthy server.
pub fn findings(ladder: &Ladder, visits: &[&Visit]) -> Vec<Hardware> {
    let reached = |&stage: &usize| visits.iter().any(|visit| timed(visit, stage).next().is_some());
    let Some(stage) = (0..ladder.targets.len()).rfind(reached) else { return Vec::new() };
    let (mut on_gpu, mut on_host) = (Vec::new(), Vec::new());
    for visit in visits {
        let Meters { gpu, host, .. } = Meters::of(visit);
        // Unless they are cold, each sample is deeper than the last, so only climbs are alike.
        for sample in timed(visit, stage).take(if ladder.cold { usize::MAX } else { 1 }) {
            on_gpu.extend(gpu.peak(&span(sample), GpuReading::memory_mib));
            on_host.extend(host.peak(&span(sample), |reading| reading.server_rss_mib));
        }
    }
    let mut servers = visits.iter().filter_map(|visit| visit.identity.as_ref());
    let keeps_prompts = servers.any(|it| it.dialect.is_llama_cpp());
    let finding = |(memory, peaks): (Memory, Vec<f64>)| {
        let (from_mib, to_mib) = growth(&peaks)?;
        let is_its_cache =
            memory == Memory::Host && keeps_prompts && to_mib - from_mib <= PROMPT_CACHE_MIB;
        let memory = if is_its_cache { Memory::PromptCache } else { memory };
        Some(Hardware::Growth { memory, from_mib, to_mib, requests: peaks.len() - WARMING })
    };
    [(Memory::Gpu, on_gpu), (Memory::Host, on_host)].into_iter().filter_map(finding).collect()
}

fn span(sample: &Sample) -> [Span; 1] {
    let RequestTimes { start, end, .. } = RequestTimes::of(sample);
    [Span { from: start, to: end }]
}

/// From what and to what it grew. A cache that fills up levels off, and one large
/// allocation is one step, but a leak rises from each third of the requests to the next.
fn growth(peaks_mib: &[f64]) -> Option<(f64, f64)> {
    let peaks = peaks_mib.get(WARMING..).filter(|peaks| peaks.len() >= 3 * LEAST_PER_THIRD)?;
    let third = peaks.len() / 3;
    let (early, middle, late) =
        (&peaks[..third], &peaks[third..peaks.len() - third], &peaks[peaks.len() - third..]);
    let level = |part: &[f64]| median(part.iter().copied());
    let (first_step, second_step) = (level(middle)? - level(early)?, level(late)? - level(middle)?);
    let (first, last) = (*peaks.first()?, *peaks.last()?);
    let is_steady =
        first_step.min(second_step) >= LEAST_STEP_MIB && second_step >= first_step / 2.0;
    (is_steady && last > *late.first()? && last > first).then_some((first, last))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grown(peak_of_request: impl Fn(f64) -> f64) -> Option<f64> {
        let peaks: Vec<_> = (0..14).map(|request| peak_of_request(request.into())).collect();
        growth(&peaks).map(|(from, to)| to - from)
    }

    #[test]
    fn only_growth_that_goes_on_is_a_leak() {
        assert_eq!(grown(|request| 4000.0 + 10.0 * request), Some(110.0));
        assert_eq!(grown(|request| 4000.0 + request), None, "an allocator's drift");
        assert_eq!(grown(|request| 4000.0 + 500.0 * request.min(10.0)), None, "a full cache");
        assert_eq!(grown(|request| if request < 8.0 { 4000.0 } else { 6000.0 }), None, "one step");
        assert_eq!(grown(|request| 4000.0 + 500.0 * (request % 3.0)), None, "restarts");
    }
}
