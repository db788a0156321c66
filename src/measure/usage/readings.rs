//! Readings in order of time, and what they say about spans of it.

use chrono::{DateTime, TimeDelta, Utc};

use crate::record::Span;

/// A reading this close to a moment still shows how things stood then.
const NEAR: TimeDelta = TimeDelta::milliseconds(250);
/// Temperatures change slowly.
const RECENT: TimeDelta = TimeDelta::seconds(2);

pub struct Readings<R>(Vec<(DateTime<Utc>, R)>);

impl<R: Copy> Readings<R> {
    pub fn new(readings: impl Iterator<Item = R>, at: fn(R) -> DateTime<Utc>) -> Self {
        let mut timed: Vec<_> = readings.map(|reading| (at(reading), reading)).collect();
        timed.sort_by_key(|(at, _)| *at);
        Self(timed)
    }

    fn count_until(&self, moment: DateTime<Utc>) -> usize {
        self.0.partition_point(|(at, _)| *at <= moment)
    }

    /// A span that is shorter than the interval has only the reading just after it.
    fn inside(&self, span: Span) -> &[(DateTime<Utc>, R)] {
        let later = &self.0[self.count_until(span.from)..];
        match later.partition_point(|(at, _)| *at <= span.to) {
            0 if later.first().is_some_and(|(at, _)| *at - span.to <= NEAR) => &later[..1],
            count => &later[..count],
        }
    }

    pub fn during(&self, spans: &[Span]) -> impl Iterator<Item = R> {
        spans.iter().flat_map(|&span| self.inside(span)).map(|&(_, reading)| reading)
    }

    pub fn before(&self, moment: DateTime<Utc>) -> Option<R> {
        let &(at, reading) = self.0[..self.count_until(moment)].last()?;
        (moment - at <= RECENT).then_some(reading)
    }

    pub fn peak(&self, spans: &[Span], field: impl Fn(R) -> Option<f64>) -> Option<f64> {
        self.during(spans).filter_map(field).reduce(f64::max)
    }

    /// Weighted by time, since thinning leaves the readings unevenly spaced.
    pub fn mean(&self, spans: &[Span], field: impl Fn(R) -> Option<f64>) -> Option<f64> {
        let (mut area, mut seconds) = (0.0, 0.0);
        for &span in spans {
            let known = self.inside(span).iter().filter_map(|&(at, one)| Some((at, field(one)?)));
            for &[(from, first), (to, last)] in known.collect::<Vec<_>>().array_windows() {
                let step = Span { from, to }.seconds();
                (area, seconds) = (area + step * first.midpoint(last), seconds + step);
            }
        }
        let mean = if seconds > 0.0 { area / seconds } else { self.peak(spans, field)? };
        Some((mean * 10.0).round() / 10.0)
    }

    /// The readings of a span with one more on either side. None unless there are such.
    pub fn around(&self, span: Span) -> Option<&[(DateTime<Utc>, R)]> {
        let first = self.count_until(span.from).checked_sub(1)?;
        self.0.get(first..=self.count_until(span.to)).filter(|around| around.len() > 1)
    }

    /// How far a running total rose, with straight lines between its readings.
    pub fn rise(&self, spans: &[Span], total: impl Fn(R) -> Option<f64>) -> Option<f64> {
        let at = |moment| {
            let &[(from, first), (to, last)] = self.around(Span { from: moment, to: moment })?
            else {
                return None;
            };
            let share = Span { from, to: moment }.seconds() / Span { from, to }.seconds();
            // A total that falls belongs to another process.
            let step = Some(total(last)? - total(first)?).filter(|&step| step >= 0.0)?;
            Some(total(first)? + share * step)
        };
        let rise = |span: &Span| Some(at(span.to)? - at(span.from)?).filter(|&rise| rise >= 0.0);
        spans.iter().map(rise).reduce(|sum, rise| Some(sum? + rise?))?
    }
}
