//! A request's times on the clock that telemetry uses.

use chrono::{DateTime, TimeDelta, Utc};

use super::Sample;

/// The moments that divide the work of requests sent together.
#[derive(Clone, Copy, Debug)]
pub struct RequestTimes {
    pub start: DateTime<Utc>,
    /// From the last stream's first token until one of them ends. None if they never all decoded.
    pub decoding: Option<Span>,
    pub end: DateTime<Utc>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
}

impl Span {
    pub fn seconds(self) -> f64 {
        (self.to - self.from).as_seconds_f64()
    }
}

pub fn seconds_after(moment: DateTime<Utc>, seconds: f64) -> DateTime<Utc> {
    let delta = TimeDelta::microseconds((seconds * 1e6) as i64);
    moment.checked_add_signed(delta).unwrap_or(moment)
}

impl RequestTimes {
    pub fn of(sample: &Sample) -> Self {
        let decoding = |stream: &Sample| {
            let clock = Some(&stream.accepted()?.client).filter(|clock| !clock.burst)?;
            let at = |seconds| seconds_after(stream.started_at, seconds);
            Some(Span { from: at(clock.first_token_s?), to: at(clock.last_token_s?) })
        };
        let shared = |one: Option<Span>, other: Option<Span>| {
            Some(Span { from: one?.from.max(other?.from), to: one?.to.min(other?.to) })
        };
        let all_decoding = sample.streams().map(decoding).reduce(shared).flatten();
        let ends = sample.streams().map(|stream| seconds_after(stream.started_at, stream.wall_s));
        Self {
            start: sample.peers.iter().fold(sample.started_at, |at, peer| at.min(peer.started_at)),
            decoding: all_decoding.filter(|span| span.from <= span.to),
            end: ends.fold(sample.started_at, Ord::max),
        }
    }
}
