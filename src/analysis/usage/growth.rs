//! Memory that keeps growing while the work stays the same.

use super::energy::timed;
use super::series::Series;
use crate::analysis::rates::median;
use crate::analysis::{Finding, Kind};
use crate::record::{GpuReading, Ladder, Moments, Sample, Span, Visit};
use crate::text::figure;

/// The first requests at a depth allocate its buffers.
const WARMING: usize = 2;
const LEAST_PER_THIRD: usize = 2;
/// Allocators wander by less than this.
const LEAST_STEP_MIB: f64 = 16.0;
/// llama.cpp keeps earlier prompts in host memory up to `--cache-ram`, which is this by default.
const PROMPT_CACHE_MIB: f64 = 8192.0;

/// `visits` are all of the visits to one server so far. Only the deepest stage is looked at, since
/// memory grows with depth on a healthy server.
pub fn findings(ladder: &Ladder, visits: &[&Visit]) -> Vec<Finding> {
    let reached = |&stage: &usize| visits.iter().any(|visit| timed(visit, stage).next().is_some());
    let Some(stage) = (0..ladder.targets.len()).rfind(reached) else { return Vec::new() };
    let (mut on_gpu, mut on_host) = (Vec::new(), Vec::new());
    for visit in visits {
        let (gpu, host) = (Series::gpu(visit), Series::host(visit));
        // Unless they are cold, each sample is deeper than the last, so only climbs are alike.
        for sample in timed(visit, stage).take(if ladder.cold { usize::MAX } else { 1 }) {
            on_gpu.extend(gpu.peak(&span(sample), GpuReading::memory_mib));
            on_host.extend(host.peak(&span(sample), |reading| reading.server_rss_mib));
        }
    }
    let mut servers = visits.iter().filter_map(|visit| visit.identity.as_ref());
    let keeps_prompts = servers.any(|it| it.dialect.is_llama_cpp());
    let leak = |grew| Kind::MemoryGrowth.with(format!("{grew} That looks like a leak."));
    let gpu = growth("GPU memory", &on_gpu).map(|(grew, _)| leak(grew));
    let host = growth("The server's memory", &on_host).map(|(grew, mib)| {
        match keeps_prompts && mib <= PROMPT_CACHE_MIB {
            true => Kind::Telemetry.with(format!(
                "{grew} llama.cpp's prompt cache does that, up to 8 GiB; if it still grows with --cache-ram 0, it is a leak."
            )),
            false => leak(grew),
        }
    });
    gpu.into_iter().chain(host).collect()
}

fn span(sample: &Sample) -> [Span; 1] {
    let Moments { start, end, .. } = Moments::of(sample);
    [Span { from: start, to: end }]
}

/// A sentence and the size of the growth. A cache that fills up levels off, and one large
/// allocation is one step, but a leak rises from each third of the requests to the next.
fn growth(what: &str, peaks_mib: &[f64]) -> Option<(String, f64)> {
    let peaks = peaks_mib.get(WARMING..).filter(|peaks| peaks.len() >= 3 * LEAST_PER_THIRD)?;
    let third = peaks.len() / 3;
    let (early, middle, late) =
        (&peaks[..third], &peaks[third..peaks.len() - third], &peaks[peaks.len() - third..]);
    let level = |part: &[f64]| median(part.iter().copied());
    let (first_step, second_step) = (level(middle)? - level(early)?, level(late)? - level(middle)?);
    let (first, last) = (*peaks.first()?, *peaks.last()?);
    let is_steady =
        first_step.min(second_step) >= LEAST_STEP_MIB && second_step >= first_step / 2.0;
    let sentence = format!(
        "{what} grew from {} to {} MiB over {} like requests, and was still growing.",
        figure(first),
        figure(last),
        peaks.len()
    );
    (is_steady && last > *late.first()? && last > first).then_some((sentence, last - first))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grown(peak_of_request: impl Fn(f64) -> f64) -> Option<f64> {
        let peaks: Vec<_> = (0..14).map(|request| peak_of_request(request.into())).collect();
        growth("It", &peaks).map(|(_, mib)| mib)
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
