//! What the readings say about how far a run's numbers can be trusted.

use std::collections::{BTreeMap, BTreeSet};

use crate::judge::findings::{Assessed, Hardware};
use crate::measure::ladder::StageRow;
use crate::measure::usage::{Meters, devices, seconds, timed};
use crate::record::{CpuLoad, GpuState, Metric, RequestTimes, SPILL_MIB, Span, Visit};

/// A GPU that never reaches this did no work for the server.
const IDLE_PERCENT: f64 = 5.0;
/// Utilization is averaged over up to a second, so a shorter run may not show in it.
const LEAST_WORK_S: f64 = 3.0;
/// Two readings of the CPU's load.
const LEAST_LOAD_S: f64 = 0.5;
/// More than a desktop at rest takes.
const LEAST_CORES: f64 = 0.4;

pub fn of_stage(meters: &Meters, row: &StageRow) -> Vec<Hardware> {
    throttling(meters, &meters.spans(row.stage))
        .into_iter()
        .chain(too_short(meters.visit, row))
        .collect()
}

pub fn of_visit(meters: &Meters, rows: &[Assessed<StageRow>]) -> Vec<Hardware> {
    let visit = meters.visit;
    let fault = visit.telemetry.iter().find_map(|batch| batch.fault.clone());
    let all = [
        busy(visit),
        contended(meters, rows.len()).filter(|_| !visit.takes_turns),
        idle(visit),
        spill(rows),
        fault.map(Hardware::ReadingsMissing),
        devices(visit)
            .filter(|all| all.gpus.iter().any(|gpu| gpu.is_integrated))
            .map(|_| Hardware::PowerIncludesCpu),
    ];
    all.into_iter().flatten().collect()
}

pub fn throttling(meters: &Meters, spans: &[Span]) -> Option<Hardware> {
    let slowed = meters.gpu.during(spans).flat_map(|reading| &reading.gpus);
    let (gpus, reasons): (BTreeSet<_>, _) =
        slowed.flat_map(|gpu| gpu.slowdowns().map(|reason| (gpu.index, reason))).unzip();
    (!gpus.is_empty()).then_some(Hardware::Throttled { gpus, reasons })
}

/// What a GPU that shares the host's memory holds there from the start is no spill.
fn spill(rows: &[Assessed<StageRow>]) -> Option<Hardware> {
    let mut peaks = rows.iter().filter_map(|row| row.measurements.value(Metric::PeakGpuSpilledMib));
    let (from_mib, to_mib) = (peaks.next()?, peaks.reduce(f64::max)?);
    (to_mib - from_mib >= SPILL_MIB).then_some(Hardware::Spilled { from_mib, to_mib })
}

fn too_short(visit: &Visit, row: &StageRow) -> Option<Hardware> {
    let is_exporter = devices(visit)?.source == "DCGM";
    // An exporter may not have collected even once.
    let is_metered = is_exporter || visit.telemetry.iter().any(|batch| !batch.energy.is_empty());
    let has_failed = visit.telemetry.iter().any(|batch| batch.fault.is_some());
    let decodes = timed(visit, row.stage).map(|sample| RequestTimes::of(sample).decoding);
    let decoded = decodes.collect::<Option<Vec<_>>>().is_some_and(|spans| !spans.is_empty());
    let is_known = row.usage.as_ref().is_some_and(|usage| usage.decode.is_some());
    (is_metered && !has_failed && decoded && !is_known)
        .then_some(Hardware::TooShortForMeter { is_exporter })
}

/// Memory in use proves nothing: it is the server's own model.
fn busy(visit: &Visit) -> Option<Hardware> {
    let at_rest = visit.telemetry.iter().flat_map(|batch| &batch.at_rest);
    let busy: BTreeSet<_> = at_rest.filter(|gpu| gpu.is_busy()).map(|gpu| gpu.index).collect();
    (!busy.is_empty()).then_some(Hardware::GpuBusy(busy))
}

/// The stage in which other programs took the most, if that left the server short of cores. It would
/// mistake a side that takes turns with this one for such a program.
fn contended(meters: &Meters, stages: usize) -> Option<Hardware> {
    let load = |stage| {
        let spans = Some(meters.spans(stage)).filter(|it| seconds(it) >= LEAST_LOAD_S)?;
        let mean = |part: fn(CpuLoad) -> f64| meters.host.mean(&spans, |it| it.cpu_load.map(part));
        let (cores, others) = (mean(|it| it.cores as f64)?, mean(|it| it.others)?);
        let used = (others + mean(|it| it.server)?) / cores;
        // Threads that wait for each other suffer from one lost core. Well before that, a large
        // neighbour takes memory bandwidth and the other half of each core.
        let competes =
            others >= LEAST_CORES && (used >= 0.9 || (used >= 0.6 && others >= cores / 4.0));
        competes.then_some((others, cores))
    };
    let (others, cores) = (0..stages).filter_map(load).max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(Hardware::CpuBusy { others, cores })
}

fn idle(visit: &Visit) -> Option<Hardware> {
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
    let are_all = idle.len() == is_idle.len();
    (!idle.is_empty()).then_some(Hardware::GpuIdle { gpus: idle, are_all })
}
