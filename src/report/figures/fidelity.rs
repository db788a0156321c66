//! Divergence from the baseline against depth.

use super::{Chart, Illustration, Plot, Point, Tone, Trace, axis};
use crate::judge::fidelity::Fidelity;
use crate::text::word;

/// In nats, most divergences would print as 0.00.
const PER_NAT: f64 = 1000.0;

pub fn figure(sides: &[(String, Vec<&Fidelity>)]) -> Option<Illustration> {
    let point = |row: &&Fidelity| Point {
        range: Some([row.interval.low * PER_NAT, row.interval.high * PER_NAT]),
        label: word(row.word),
        ..Point::at(row.depth as f64, row.divergence * PER_NAT)
    };
    let trace =
        |(name, rows): &(String, Vec<_>)| Trace::new(name, rows.iter().map(point).collect());
    let longest = &sides.iter().max_by_key(|side| side.1.len())?.1;
    let floor =
        longest.iter().filter_map(|row| Some(Point::at(row.depth as f64, row.floor? * PER_NAT)));
    let floor = Trace { points: floor.collect(), ..Trace::toned("floor", Tone::Neutral) };
    let traces = sides.iter().map(trace).chain([floor]);
    let chart =
        Chart::new(Plot::Lines, axis("depth", "tokens"), axis("KL at least", "millinats"), traces)?;
    Some(Illustration::chart(
        "Divergence from the baseline",
        "The mean over the positions, and its 95% interval. The floor is a harmless change.",
        chart,
    ))
}
