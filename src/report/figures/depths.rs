//! Speeds and token counts against depth. Each kind of prefill has a chart of its own.

use super::{Axis, BLUE, Chart, GREY, Illustration, Plot, Point, RED, Trace, axis};
use crate::judge::ladder::Row;
use crate::measure::Spread;
use crate::measure::curve::{self, Curve};
use crate::record::{Metric, Series, Source};
use crate::text::{counted, short_depth};

const DEPTH: Axis = axis("depth", "tokens");

pub fn figures(curves: &[Curve]) -> Vec<Illustration> {
    let against_depth = |metric: Metric| {
        let about = metric.definition();
        let [title, caption] = about.chart?;
        let traces = curves
            .iter()
            .enumerate()
            .map(|(at, curve)| Trace::new(&curve.name, at, points(curve, metric)));
        let chart = Chart::new(Plot::Lines, DEPTH, axis(about.label, about.unit.symbol()), traces)?;
        let has_range =
            chart.traces.iter().flat_map(|trace| &trace.points).any(|point| point.range.is_some());
        let whiskers = if has_range { " Median and range." } else { "" };
        Some(Illustration::chart(title, &format!("{caption}{whiskers}"), chart))
    };
    let finer = |metric| if metric == Metric::ClimbTps { progress(curves) } else { None };
    let figures =
        Metric::all().filter_map(|metric| finer(metric).or_else(|| against_depth(metric)));
    figures.chain(tokens(curves)).collect()
}

/// A line for each count of streams.
pub fn by_streams(name: &str, rows: &[Row]) -> Option<Illustration> {
    let counts = &rows.iter().find(|row| !row.by_streams.is_empty())?.by_streams;
    let trace = |(at, streams): (usize, usize)| {
        let stages = rows.iter().filter_map(|row| Some((row, row.by_streams.get(at)?)));
        let stages = stages.map(|(row, it)| {
            (row.round, row.measurements.value(Metric::Depth).map(|it| it as u64), &it.measurements)
        });
        let series = Series {
            name: String::new(),
            observations: curve::observations(stages),
            notes: Vec::new(),
        };
        Trace::new(
            &counted(streams, "stream"),
            at,
            points(&Curve::of(&series), Metric::TotalDecodeTps),
        )
    };
    let traces = counts.iter().map(|it| it.streams).enumerate().map(trace);
    let chart = Chart::new(Plot::Lines, DEPTH, axis("total decode", "tok/s"), traces)?;
    Some(Illustration::chart(
        format!("Decode by streams {name}").trim_end(),
        "Of all streams together.",
        chart,
    ))
}

fn points(curve: &Curve, metric: Metric) -> Vec<Point> {
    let point = |(target, spread): (u64, Spread)| {
        let depth = curve.get(target, Metric::Depth).map_or(target as f64, |depth| depth.value);
        let label = match spread.source {
            Source::Inferred if metric.definition().inferred_is_a_floor => "at least; inferred",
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
fn progress(curves: &[Curve]) -> Option<Illustration> {
    if curves.iter().any(|curve| curve.progress.len() < curve.values(Metric::ClimbTps).count()) {
        return None;
    }
    let traces = curves.iter().enumerate().map(|(at, curve)| {
        let points = curve.progress.iter().map(|&(depth, speed)| Point::at(depth as f64, speed));
        Trace::new(&curve.name, at, points.collect())
    });
    let chart = Chart::new(Plot::Lines, DEPTH, axis("prefill", "tok/s"), traces)?;
    Some(Illustration::chart(
        "Prefill on the climb",
        "Batch by batch, from the server's progress events.",
        chart,
    ))
}

fn tokens(curves: &[Curve]) -> Option<Illustration> {
    let mut stages: Vec<_> = curves
        .iter()
        .flat_map(|curve| {
            curve
                .values(Metric::ReusedTokens)
                .map(move |(target, reused)| (target, curve, reused.median))
        })
        .filter_map(|(target, curve, reused)| {
            Some((target, curve, reused, curve.get(target, Metric::Depth)?.value))
        })
        .collect();
    stages.sort_by_key(|(target, ..)| *target);
    let parts = [("reused", BLUE), ("missed", RED), ("new", GREY)];
    let mut traces = parts.map(|(name, colour)| Trace::new(name, colour, Vec::new()));
    for (row, &(target, curve, reused, depth)) in stages.iter().enumerate() {
        let missed = curve.get(target, Metric::MissedTokens).map(|missed| missed.value);
        let new = (depth - reused - missed.unwrap_or(0.0)).max(0.0);
        for (trace, tokens) in traces.iter_mut().zip([Some(reused), missed, Some(new)]) {
            trace.points.extend(tokens.map(|tokens| Point::at(row as f64, tokens)));
        }
    }
    let name = |(target, curve, ..): &(u64, &Curve, f64, f64)| match curves {
        [_] => short_depth(*target),
        _ => format!("{} {}", curve.name, short_depth(*target)),
    };
    let chart = Chart::new(Plot::Bars, axis("stage", ""), axis("prompt", "tokens"), traces)?;
    let caption = "Missed tokens were sent before, yet computed again.";
    Some(Illustration::chart(
        "Tokens per stage",
        caption,
        Chart { rows: stages.iter().map(name).collect(), ..chart },
    ))
}
