//! What the readings say about how far a run's numbers can be trusted.

use std::collections::{BTreeMap, BTreeSet};

use super::Usage;
use super::energy::{seconds, timed};
use super::series::Series;
use crate::analysis::{Finding, Kind};
use crate::record::{CpuLoad, GpuState, Ladder, Moments, Visit};
use crate::text::sentence;

/// A GPU that never reaches this did no work for the server.
const IDLE_PERCENT: f64 = 5.0;
/// Utilization is averaged over up to a second, so a shorter run may not show in it.
const LEAST_WORK_S: f64 = 3.0;
/// Two readings of the CPU's load.
const LEAST_LOAD_S: f64 = 0.5;
/// More than a desktop at rest takes.
const LEAST_CORES: f64 = 0.4;

pub fn stage_findings(visit: &Visit, stage: usize, usage: Option<&Usage>) -> Vec<Finding> {
    throttling(visit, stage).into_iter().chain(too_short(visit, stage, usage)).collect()
}

/// `earlier` are the visits to the same server before this one.
pub fn visit_findings(ladder: &Ladder, earlier: &[&Visit], visit: &Visit) -> Vec<Finding> {
    let growth = super::growth::findings(ladder, &[earlier, &[visit]].concat());
    [busy(visit), contended(ladder, visit), idle(visit), fault(visit)]
        .into_iter()
        .flatten()
        .chain(growth)
        .collect()
}

fn throttling(visit: &Visit, stage: usize) -> Option<Finding> {
    let (readings, spans) = (Series::gpu(visit), super::spans(visit, stage));
    let slowed = readings.during(&spans).flat_map(|reading| &reading.gpus);
    let (gpus, reasons): (BTreeSet<_>, BTreeSet<_>) =
        slowed.flat_map(|gpu| gpu.slowdowns().map(|reason| (gpu.index, reason))).unzip();
    Some(Kind::Throttled.with(format!(
        "{} throttled ({}), so these speeds may be too low. Check the cooling and the power supply.",
        named(&gpus)?,
        Vec::from_iter(reasons).join(", ")
    )))
}

fn too_short(visit: &Visit, stage: usize, usage: Option<&Usage>) -> Option<Finding> {
    let is_exporter = super::devices(visit)?.source == "DCGM";
    // An exporter may not have collected even once.
    let is_metered = is_exporter || visit.telemetry.iter().any(|batch| !batch.energy.is_empty());
    let has_failed = visit.telemetry.iter().any(|batch| batch.fault.is_some());
    let decodes = timed(visit, stage).map(|sample| Moments::of(sample).decoding);
    let decoded = decodes.collect::<Option<Vec<_>>>().is_some_and(|spans| !spans.is_empty());
    let is_known = usage.is_some_and(|usage| usage.decode.is_some());
    let advice = match is_exporter {
        true => "Raise --output-tokens, or let the exporter collect more often (its -c).",
        false => "Raise --output-tokens.",
    };
    (is_metered && !has_failed && decoded && !is_known).then(|| {
        Kind::Telemetry.with(format!(
            "Decode energy is unknown where replies were too short for the GPU's meter. {advice}"
        ))
    })
}

/// Memory in use proves nothing: it is the server's own model.
fn busy(visit: &Visit) -> Option<Finding> {
    let at_rest = visit.telemetry.iter().flat_map(|batch| &batch.at_rest);
    let busy = at_rest.filter(|gpu| gpu.is_busy()).map(|gpu| gpu.index).collect();
    Some(Kind::GpuBusy.with(format!(
        "Other work kept {} busy before the first request. It slows the server and counts in the energy; stop it, or if the server does not use that GPU, leave it out of --gpus.",
        named(&busy)?
    )))
}

/// The stage in which other programs took the most, if that left the server short of cores.
fn contended(ladder: &Ladder, visit: &Visit) -> Option<Finding> {
    let readings = Series::host(visit);
    let load = |stage| {
        let spans = Some(super::spans(visit, stage)).filter(|it| seconds(it) >= LEAST_LOAD_S)?;
        let mean = |part: fn(CpuLoad) -> f64| readings.mean(&spans, |it| it.cpu_load.map(part));
        let (cores, others) = (mean(|it| it.cores as f64)?, mean(|it| it.others)?);
        let used = (others + mean(|it| it.server)?) / cores;
        // Threads that wait for each other suffer from one lost core. Well before that, a large
        // neighbour takes memory bandwidth and the other half of each core.
        let competes =
            others >= LEAST_CORES && (used >= 0.9 || (used >= 0.6 && others >= cores / 4.0));
        competes.then_some((others, cores))
    };
    let (others, cores) =
        (0..ladder.targets.len()).filter_map(load).max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(Kind::CpuBusy.with(format!(
"Other programs kept {others:.1} of the server's {cores:.0} CPU cores busy, so these speeds may be too low. Stop them, and measure again."
)))
}

fn idle(visit: &Visit) -> Option<Finding> {
    let work_s: f64 = visit.samples.iter().map(|sample| sample.wall_s).sum();
    let readings = || visit.telemetry.iter().flat_map(|batch| &batch.gpu);
    // A slow source can miss all of the work.
    if work_s < LEAST_WORK_S || readings().count() < 10 {
        return None;
    }
    let mut is_idle = BTreeMap::new();
    for GpuState { index, utilization_percent, .. } in readings().flat_map(|one| &one.gpus) {
        *is_idle.entry(*index).or_insert(true) &=
            utilization_percent.is_some_and(|percent| percent < IDLE_PERCENT);
    }
    let idle: BTreeSet<_> = is_idle.keys().copied().filter(|index| is_idle[index]).collect();
    let advice = match idle.len() == is_idle.len() {
        true => {
            "the server seems to run on the CPU or elsewhere, and the GPU figures are not its own"
        }
        false => "it counts in memory and energy all the same; leave it out with --gpus",
    };
    Some(Kind::Telemetry.with(format!("Nothing ran on {}: {advice}.", named(&idle)?)))
}

fn fault(visit: &Visit) -> Option<Finding> {
    let fault = visit.telemetry.iter().find_map(|batch| batch.fault.as_ref())?;
    Some(Kind::Telemetry.with(sentence(&format!("GPU readings are missing: {fault}"))))
}

fn named(gpus: &BTreeSet<u32>) -> Option<String> {
    let list = gpus.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
    (!gpus.is_empty()).then(|| format!("GPU{} {list}", if gpus.len() > 1 { "s" } else { "" }))
}
