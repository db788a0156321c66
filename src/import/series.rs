//! Files a reader's figures as observations.

use crate::record::{Metric, Observation, Series, Source};

pub fn series(name: String) -> Series {
    Series { name, observations: Vec::new(), notes: Vec::new() }
}

/// Where a value belongs in a series.
#[derive(Clone, Copy)]
pub struct Spot {
    pub visit: usize,
    pub depth: u64,
}

impl Spot {
    pub fn add(
        self,
        series: &mut Series,
        metric: Metric,
        source: Source,
        values: impl IntoIterator<Item = f64>,
    ) {
        let Self { visit, depth } = self;
        // Tools write 0 for a speed or a time that they failed to measure.
        let zero_is_unknown = metric.is_timed();
        let known = |value: &f64| value.is_finite() && (*value > 0.0 || !zero_is_unknown);
        let values = values.into_iter().filter(known);
        series.observations.extend(values.map(|value| Observation {
            visit,
            depth,
            metric,
            value,
            source,
        }));
    }
}

pub fn note_once(series: &mut Series, note: &str) {
    if !series.notes.iter().any(|said| said == note) {
        series.notes.push(note.to_owned());
    }
}
