//! Joules over spans of time, and their split at the first token.

use schemars::JsonSchema;
use serde::Serialize;

use super::readings::Readings;
use crate::measure::reuse::StageReuse;
use crate::record::{EnergyReading, EnergySource, RequestTimes, Role, Sample, Span, Visit};

/// An edge is known to about half a step of the meter, so over fewer steps than this a figure
/// could be wrong by more than a quarter.
const LEAST_STEPS: f64 = 4.0;

/// Summed over a stage's timed requests.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Energy {
    pub joules: f64,
    pub seconds: f64,
    pub watts: f64,
    /// Computed prompt tokens, or generated ones, of all streams.
    pub tokens: Option<u64>,
    pub joules_per_token: Option<f64>,
    pub source: EnergySource,
}

pub struct EnergyLog(Readings<EnergyReading>);

impl EnergyLog {
    pub fn of(visit: &Visit) -> Self {
        Self(Readings::new(super::counter::corrected(visit).into_iter(), |reading| reading.at))
    }

    /// All of the spans or nothing, since a part would pass for the whole. A short span may stand
    /// beside a long one, where its error is small against the sum.
    pub fn over(&self, spans: &[Span]) -> Option<(f64, EnergySource)> {
        let (readings, mut steps_s, mut source) = (&self.0, 0.0, EnergySource::Counter);
        for &span in spans {
            let (step_s, span_source) = coarseness(readings, span)?;
            (steps_s, source) = (steps_s + step_s, source.max(span_source));
        }
        let joules = readings.rise(spans, |reading| Some(reading.joules))?;
        (seconds(spans) > LEAST_STEPS * steps_s).then_some((joules, source))
    }

    /// The prefill and the decode.
    pub fn split(
        &self,
        visit: &Visit,
        stage: usize,
        reuse: &StageReuse,
    ) -> (Option<Energy>, Option<Energy>) {
        let timed: Vec<_> = timed(visit, stage).collect();
        let phases = timed.iter().map(|sample| {
            let RequestTimes { start, decoding, .. } = RequestTimes::of(sample);
            Some((Span { from: start, to: decoding?.from }, decoding?))
        });
        let (prefill, decode): (Vec<_>, Vec<_>) = phases.collect::<Option<_>>().unwrap_or_default();

        let streams = timed.iter().flat_map(|sample| sample.streams());
        let computed = streams.map(|stream| Some(reuse.computed(stream)?.value as u64)).sum();
        let decoded = timed.iter().map(|sample| decoded(sample)).sum();
        (self.energy(&prefill, computed), self.energy(&decode, decoded))
    }

    fn energy(&self, spans: &[Span], tokens: Option<u64>) -> Option<Energy> {
        let ((joules, source), seconds) = (self.over(spans)?, seconds(spans));
        let joules_per_token = tokens.filter(|&count| count > 0).map(|count| joules / count as f64);
        Some(Energy { joules, seconds, watts: joules / seconds, tokens, joules_per_token, source })
    }
}

/// The step that limits what is known of this span. A counter goes on counting through a gap
/// in the middle, but power that was not read is lost.
fn coarseness(readings: &Readings<EnergyReading>, span: Span) -> Option<(f64, EnergySource)> {
    let readings = &readings.around(span)?[1..];
    let steps: Vec<_> = readings.iter().map(|(_, one)| one.step_s).collect::<Option<_>>()?;
    let source = readings.iter().map(|(_, reading)| reading.source).max()?;
    let step_s = match source {
        EnergySource::Counter => steps.first()?.midpoint(*steps.last()?),
        EnergySource::IntegratedPower => steps.into_iter().reduce(f64::max)?,
    };
    Some((step_s, source))
}

pub fn timed(visit: &Visit, stage: usize) -> impl DoubleEndedIterator<Item = &Sample> {
    visit.stage(stage).filter(|sample| {
        matches!(sample.step.role, Role::Climb | Role::Sample) && sample.accepted().is_some()
    })
}

/// The tokens made while all streams decoded.
fn decoded(sample: &Sample) -> Option<u64> {
    match sample.peers.is_empty() {
        true => sample.accepted()?.client.timed_tokens,
        false => sample.streams().map(|stream| Some(stream.accepted()?.overlap?.tokens)).sum(),
    }
}

pub fn seconds(spans: &[Span]) -> f64 {
    spans.iter().map(|span| span.seconds()).sum()
}
