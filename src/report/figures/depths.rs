//! Speeds and token counts against depth. Each kind of prefill has a chart of its own.

use super::{Axis, Chart, Illustration, Plot, Point, Tone, Trace, axis};
use crate::judge::compare::Comparison;
use crate::judge::ladder::Row;
use crate::measure::Spread;
use crate::measure::curve::{self, AtDepth, Curve};
use crate::measure::statistics::Summary;
use crate::record::{Metric, Series, Source};
use crate::report::labels::depth_reached;
use crate::text::counted;

const DEPTH: Axis = axis("depth", "tokens");

pub fn figures(curves: &[Curve]) -> Vec<Illustration> {
    of_averages(curves, "Median", &|_, stage, metric| stage.median(metric))
}

/// With the means of the comparison's tables, which are what its changes are between.
pub fn of_comparison(curves: &[Curve], comparison: &Comparison) -> Vec<Illustration> {
    of_averages(curves, "Geometric mean", &|curve, stage, metric| {
        let is_baseline = curve.name == curves[0].name;
        let rows =
            comparison.changes.iter().filter(|it| it.metric == metric && it.pattern.is_none());
        let real = stage.real_depth.map(|depth| depth as u64);
        let in_a_table = rows.filter(|row| is_baseline || row.side == curve.name).find_map(|row| {
            let values = if is_baseline { &row.baseline } else { &row.candidate };
            let is_here =
                values.real_depth == real && (real.is_some() || row.depth == Some(stage.target));
            is_here.then(|| values.summary.clone())
        });
        let summary = in_a_table.or_else(|| Summary::of(stage.by_visit(metric).into_values()))?;
        Some(summary.geometric_mean())
    })
}

/// What a point stands at.
type Average<'a> = &'a dyn Fn(&Curve, &AtDepth, Metric) -> Option<f64>;

fn of_averages(curves: &[Curve], name: &str, average: Average) -> Vec<Illustration> {
    let against_depth = |metric: Metric| {
        let [title, caption] = metric.definition().chart?;
        let traces = curves.iter().map(|it| Trace::new(&it.name, points(it, metric, average)));
        let chart = Chart::new(Plot::Lines, DEPTH, Axis::of(metric), traces)?;
        let has_range =
            chart.traces.iter().flat_map(|trace| &trace.points).any(|point| point.range.is_some());
        let whiskers = if has_range { format!(" {name} and range.") } else { String::new() };
        Some(Illustration::chart(title, &format!("{caption}{whiskers}"), chart))
    };
    let finer = |metric| (metric == Metric::ClimbTps).then(|| progress(curves)).flatten();
    let figures = Metric::all().flat_map(|metric| [against_depth(metric), finer(metric)]);
    figures.flatten().chain(tokens(curves)).collect()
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
            points(&Curve::of(&series), Metric::TotalDecodeTps, &|_, stage, metric| {
                stage.median(metric)
            }),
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

fn points(curve: &Curve, metric: Metric, average: Average) -> Vec<Point> {
    let point = |(target, spread): (u64, Spread)| {
        let depth = curve.get(target, Metric::Depth).map_or(target as f64, |depth| depth.value);
        let label = match spread.source {
            Source::Inferred if metric.definition().inferred_is_a_floor => "at least; inferred",
            Source::Inferred => "inferred",
            Source::Reported => "as the tool reported it",
            _ => "",
        };
        let range = (spread.n > 1).then_some([spread.min, spread.max]);
        let value = average(curve, curve.stages.get(&target)?, metric)?;
        Some(Point { range, label: label.into(), ..Point::at(depth, value) })
    };
    curve.values(metric).filter_map(point).collect()
}

/// Only if it has more to show than the stages' averages, which are the figures in the tables.
fn progress(curves: &[Curve]) -> Option<Illustration> {
    if curves.iter().all(|curve| curve.progress.len() <= curve.values(Metric::ClimbTps).count()) {
        return None;
    }
    let traces = curves.iter().map(|curve| {
        let points = curve.progress.iter().map(|&(depth, speed)| Point::at(depth as f64, speed));
        Trace::new(&curve.name, points.collect())
    });
    let chart = Chart::new(Plot::Lines, DEPTH, axis("prefill", "tok/s"), traces)?;
    Some(Illustration::chart(
        "Prefill batch by batch",
        "From the server's progress events on the way up.",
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
    let parts = [("reused", Tone::Good), ("missed", Tone::Bad), ("new text", Tone::Neutral)];
    let mut traces = parts.map(|(name, tone)| Trace::toned(name, tone));
    for (row, &(target, curve, reused, depth)) in stages.iter().enumerate() {
        let missed = curve.get(target, Metric::MissedTokens).map(|missed| missed.value);
        let new = (depth - reused - missed.unwrap_or(0.0)).max(0.0);
        for (trace, tokens) in traces.iter_mut().zip([Some(reused), missed, Some(new)]) {
            trace.points.extend(tokens.map(|tokens| Point::at(row as f64, tokens)));
        }
    }
    let name = |&(target, curve, _, depth): &(u64, &Curve, f64, f64)| {
        let depth = depth_reached(target, Some(depth as u64));
        if curves.len() == 1 { depth } else { format!("{} {depth}", curve.name) }
    };
    let chart = Chart::new(Plot::Bars, axis("stage", ""), axis("prompt", "tokens"), traces)?;
    let caption = "Missed tokens were sent before, yet computed again.";
    Some(Illustration::chart(
        "Tokens per stage",
        caption,
        Chart { rows: stages.iter().map(name).collect(), ..chart },
    ))
}
