//! Keeps a bounded number of each request's readings, however long it took.
//!
//! Readings are chosen, never merged, so that peaks stay peaks and running totals stay exact.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};

use crate::record::{EnergyReading, GpuReading, HostReading, Telemetry};

/// Evenly spaced ones between two edges, which give the timeline its shape.
const SPACED: usize = 16;

type Measure<R> = Box<dyn Fn(&R) -> Option<f64>>;

pub fn thin(batch: &mut Telemetry, edges: &[DateTime<Utc>]) {
    let mut of_gpus: Vec<Measure<GpuReading>> = vec![
        Box::new(GpuReading::memory_mib),
        Box::new(GpuReading::spilled_mib),
        Box::new(GpuReading::watts),
        Box::new(GpuReading::temperature_c),
    ];
    for place in 0..batch.gpu.first().map_or(0, |reading| reading.gpus.len()) {
        of_gpus.push(Box::new(move |one| one.gpus.get(place)?.utilization_percent));
        of_gpus.push(Box::new(move |one| Some(one.gpus.get(place)?.slowdowns().count() as f64)));
    }
    choose(&mut batch.gpu, |reading| reading.at, edges, &of_gpus);

    let of_energy: [Measure<EnergyReading>; 3] = [
        // The widest step, or a break, decides whether a window's energy can be given.
        Box::new(|reading| reading.step_s.or(Some(f64::INFINITY))),
        // The counter's readings that are nearest to each edge.
        Box::new(|reading| reading.counter_j),
        Box::new(|reading| Some(-reading.counter_j?)),
    ];
    choose(&mut batch.energy, |reading| reading.at, edges, &of_energy);

    let of_host: [Measure<HostReading>; 2] =
        [Box::new(|reading| reading.memory_mib), Box::new(|reading| reading.server_rss_mib)];
    choose(&mut batch.host, |reading| reading.at, edges, &of_host);
}

/// Between each two edges: the first, the last, the highest by each measure, and a few more.
fn choose<R>(
    readings: &mut Vec<R>,
    at: fn(&R) -> DateTime<Utc>,
    edges: &[DateTime<Utc>],
    measures: &[Measure<R>],
) {
    let edges_before = |reading: &R| edges.iter().filter(|&&edge| edge < at(reading)).count();
    let (mut kept, mut first) = (BTreeSet::new(), 0);
    for part in readings.chunk_by(|one, next| edges_before(one) == edges_before(next)) {
        let places = first..first + part.len();
        kept.extend(places.clone().step_by(part.len().div_ceil(SPACED)).chain([places.end - 1]));
        for measure in measures {
            let values = places.clone().zip(part).filter_map(|(i, one)| Some((i, measure(one)?)));
            kept.extend(values.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(place, _)| place));
        }
        first = places.end;
    }
    let mut place = 0..;
    readings.retain(|_| place.next().is_some_and(|place| kept.contains(&place)));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{GpuState, seconds_after};

    #[test]
    fn an_hour_shrinks_to_dozens_but_keeps_peaks_and_the_readings_around_an_edge() {
        let at = |tick: usize| seconds_after(DateTime::UNIX_EPOCH, tick as f64 / 8.0);
        let reading = |tick| {
            let state = GpuState {
                power_w: Some(if tick == 7001 { 830.0 } else { 400.0 }),
                throttle_reasons: Some(if tick == 9003 { 0x40 } else { 0x4 }),
                ..GpuState::default()
            };
            GpuReading { at: at(tick), gpus: vec![state] }
        };
        let mut batch = Telemetry { gpu: (0..28_800).map(reading).collect(), ..Default::default() };
        thin(&mut batch, &[seconds_after(at(28_001), 0.01)]);
        assert!(batch.gpu.len() < 40, "{}", batch.gpu.len());
        for tick in [0, 7001, 9003, 28_001, 28_002, 28_799] {
            assert!(batch.gpu.iter().any(|reading| reading.at == at(tick)), "{tick}");
        }
    }
}
