//! Corrects integrated power by a counter that is read only now and then. The counter says how much
//! energy was used between two of its readings, and the power says when.

use crate::record::{EnergyReading, EnergySource, Span, Visit};

/// A counter is up to 0.1 s behind, which would swamp a correction over less time than this.
const LEAST_SECONDS: f64 = 1.0;

/// In order of time.
pub fn corrected(visit: &Visit) -> Vec<EnergyReading> {
    let mut read: Vec<_> =
        visit.telemetry.iter().flat_map(|batch| &batch.energy).copied().collect();
    read.sort_by_key(|reading| reading.at);
    let mut scales = vec![None; read.len()];
    for &[first, last] in checks(&read).array_windows() {
        scales[first + 1..=last].fill(scale(&read[first..=last]));
    }
    let (mut before, mut correction) = (0.0, 0.0);
    for (reading, scale) in read.iter_mut().zip(scales) {
        let rise = reading.joules - std::mem::replace(&mut before, reading.joules);
        if let Some(scale) = scale {
            correction += rise * (scale - 1.0);
            reading.source = EnergySource::Counter;
        }
        reading.joules += correction;
    }
    read
}

/// The places of the readings that have a counter. Of two that are close together, the later.
fn checks(read: &[EnergyReading]) -> Vec<usize> {
    let mut places: Vec<usize> = Vec::new();
    for place in (0..read.len()).filter(|&place| read[place].counter_j.is_some()) {
        if let [.., kept, last] = places[..]
            && is_short(&read[last], &read[place])
            && is_unbroken(&read[kept..=place])
        {
            places.pop();
        }
        places.push(place);
    }
    places
}

/// None if the counter stood still or went back.
fn scale(stretch: &[EnergyReading]) -> Option<f64> {
    let (first, last) = (stretch.first()?, stretch.last()?);
    let (counted, integrated) = (last.counter_j? - first.counter_j?, last.joules - first.joules);
    (!is_short(first, last) && is_unbroken(stretch) && counted > 0.0 && integrated > 0.0)
        .then(|| counted / integrated)
}

fn is_short(first: &EnergyReading, last: &EnergyReading) -> bool {
    Span { from: first.at, to: last.at }.seconds() < LEAST_SECONDS
}

fn is_unbroken(stretch: &[EnergyReading]) -> bool {
    stretch[1..].iter().all(|reading| reading.step_s.is_some())
}
