//! Speeds and token counts against depth. Each kind of prefill has a chart of its own.

use super::{Axis, BLUE, Chart, Figure, GREY, Kind, Point, RED, Trace, axis};
use crate::analysis::curve::Curve;
use crate::analysis::rates::Spread;
use crate::record::{Metric, Source};
use crate::text::short_depth;

const DEPTH: Axis = axis("depth", "tokens");

pub fn figures(curves: &[Curve]) -> Vec<Figure> {
    let speed = |metric, title, y, caption: &str| {
        let traces = curves
            .iter()
            .enumerate()
            .map(|(at, curve)| Trace::new(&curve.name, at, points(curve, metric)));
        let chart = Chart::new(Kind::Lines, DEPTH, axis(y, "tok/s"), traces)?;
        let has_range =
            chart.traces.iter().flat_map(|trace| &trace.points).any(|point| point.range.is_some());
        let whiskers = if has_range { " Median and range." } else { "" };
        Some(Figure::chart(title, &format!("{caption}{whiskers}"), chart))
    };
    let figures = [
        speed(Metric::DecodeTps, "Decode", "decode", "Generating a reply."),
        speed(Metric::PrefillTps, "Prefill at depth", "prefill", "New text on a cached prefix."),
        speed(
            Metric::ColdPrefillTps,
            "Cold prefill",
            "cold prefill",
            "The whole prompt from nothing.",
        ),
        progress(curves).or_else(|| {
            speed(
                Metric::ClimbTps,
                "Prefill on the climb",
                "climb",
                "From the stage before, up to this depth.",
            )
        }),
        tokens(curves),
    ];
    figures.into_iter().flatten().collect()
}

fn points(curve: &Curve, metric: Metric) -> Vec<Point> {
    let point = |(target, spread): (u64, Spread)| {
        let depth = curve.get(target, Metric::Depth).map_or(target as f64, |depth| depth.median);
        let label = match spread.source {
            Source::Inferred => "inferred",
            Source::Reported => "as the tool reported it",
            _ => "",
        };
        let range = (spread.n > 1).then_some([spread.min, spread.max]);
        Point { range, label: label.into(), ..Point::at(depth, spread.median) }
    };
    curve.values(metric).map(point).collect()
}

/// Only if every climb can be drawn this way, since a stage's average is a different figure.
fn progress(curves: &[Curve]) -> Option<Figure> {
    if curves.iter().any(|curve| curve.progress.len() < curve.values(Metric::ClimbTps).count()) {
        return None;
    }
    let traces = curves.iter().enumerate().map(|(at, curve)| {
        let points = curve.progress.iter().map(|&(depth, speed)| Point::at(depth as f64, speed));
        Trace::new(&curve.name, at, points.collect())
    });
    let chart = Chart::new(Kind::Lines, DEPTH, axis("prefill", "tok/s"), traces)?;
    Some(Figure::chart(
        "Prefill on the climb",
        "Batch by batch, from the server's progress events.",
        chart,
    ))
}

fn tokens(curves: &[Curve]) -> Option<Figure> {
    let mut stages: Vec<_> = curves
        .iter()
        .flat_map(|curve| {
            curve
                .values(Metric::ReusedTokens)
                .map(move |(target, reused)| (target, curve, reused.median))
        })
        .filter_map(|(target, curve, reused)| {
            Some((target, curve, reused, curve.get(target, Metric::Depth)?.median))
        })
        .collect();
    stages.sort_by_key(|(target, ..)| *target);
    let parts = [("reused", BLUE), ("missed", RED), ("new", GREY)];
    let mut traces = parts.map(|(name, colour)| Trace::new(name, colour, Vec::new()));
    for (row, &(target, curve, reused, depth)) in stages.iter().enumerate() {
        let missed = curve.get(target, Metric::MissedTokens).map(|missed| missed.median);
        let new = (depth - reused - missed.unwrap_or(0.0)).max(0.0);
        for (trace, tokens) in traces.iter_mut().zip([Some(reused), missed, Some(new)]) {
            trace.points.extend(tokens.map(|tokens| Point::at(row as f64, tokens)));
        }
    }
    let name = |(target, curve, ..): &(u64, &Curve, f64, f64)| match curves {
        [_] => short_depth(*target),
        _ => format!("{} {}", curve.name, short_depth(*target)),
    };
    let chart = Chart::new(Kind::Bars, axis("stage", ""), axis("prompt", "tokens"), traces)?;
    let caption = "Missed tokens were sent before, yet computed again.";
    Some(Figure::chart(
        "Tokens per stage",
        caption,
        Chart { rows: stages.iter().map(name).collect(), ..chart },
    ))
}
