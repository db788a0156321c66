//! Memory, power and clock over time, with the stages marked.

use chrono::{DateTime, Utc};

use super::chart::{Chart, MOST_TRACES, Plot, Point, Trace, axis};
use super::figure::Illustration;
use crate::measure::usage::{self, TimelinePoint};
use crate::record::Record;
use crate::text::short_target;

/// Readings this far apart are on two sides of a pause, which no line should bridge.
const PAUSE_S: f64 = 60.0;
const LONG_RUN_S: f64 = 600.0;

type Reading = fn(&TimelinePoint) -> Option<f64>;

/// A title, the axis's name and unit, and the value.
const READINGS: [(&str, &str, &str, Reading); 5] = [
    ("GPU memory", "memory", "GiB", |point| Some(point.gpu_memory_mib? / 1024.0)),
    ("GPU power", "power", "W", |point| point.power_w),
    ("GPU clock", "clock", "MHz", |point| point.clock_mhz),
    ("GPU temperature", "temperature", "°C", |point| point.temperature_c),
    ("Server memory", "resident", "GiB", |point| Some(point.server_rss_mib? / 1024.0)),
];

/// A result of ours, under the name by which a report shows it.
#[derive(Clone, Copy)]
pub struct Named<'a> {
    pub name: &'a str,
    pub record: &'a Record,
}

/// One server's visits, each with its seconds from the start of the result.
struct Line {
    name: String,
    visits: Vec<Vec<(f64, TimelinePoint)>>,
}

pub fn figures(results: &[Named]) -> Vec<Illustration> {
    let lines: Vec<_> = results.iter().flat_map(lines).collect();
    let end = lines.iter().flat_map(|line| &line.visits).filter_map(|visit| visit.last());
    let is_long = end.map(|(seconds, _)| *seconds).any(|seconds| seconds > LONG_RUN_S);
    let (unit, scale) = if is_long { ("min", 60.0) } else { ("s", 1.0) };
    let marks = match results {
        [only] if only.record.visits.len() == 1 => stages(only.record),
        _ => Vec::new(),
    };
    let caption = if marks.is_empty() {
        "Over the run."
    } else {
        "Over the run. A line marks the start of each stage."
    };
    let figure = |(title, name, y_unit, reading): (_, _, _, Reading)| {
        let traces = lines
            .iter()
            .enumerate()
            .map(|(at, line)| Trace::new(&line.name, at, line.points(reading, scale)));
        let chart = Chart::new(Plot::Lines, axis("time", unit), axis(name, y_unit), traces)?;
        let marks = marks.iter().map(|(seconds, name)| (seconds / scale, name.clone())).collect();
        let is_a_line = chart.traces.iter().any(|trace| trace.points.len() > 1);
        is_a_line.then(|| Illustration::chart(title, caption, Chart { marks, ..chart }))
    };
    READINGS.into_iter().filter_map(figure).collect()
}

fn seconds(record: &Record, time: DateTime<Utc>) -> f64 {
    (time - record.run.started_at).as_seconds_f64().max(0.0)
}

/// One for each server, or one for all where there are more servers than colours.
fn lines(result: &Named) -> Vec<Line> {
    let (record, variants) = (result.record, &result.record.run.plan.variants);
    let names: Vec<_> = match variants.len() {
        2..=MOST_TRACES => variants.iter().map(|variant| variant.name.clone()).collect(),
        _ => vec![result.name.to_owned()],
    };
    let mut lines: Vec<_> =
        names.into_iter().map(|name| Line { name, visits: Vec::new() }).collect();
    for (id, visit) in &record.visits {
        let timed =
            usage::timeline(visit).into_iter().map(|point| (seconds(record, point.time), point));
        let own = if lines.len() > 1 { id.variant } else { 0 };
        lines[own].visits.push(timed.collect());
    }
    lines
}

impl Line {
    fn points(&self, reading: Reading, scale: f64) -> Vec<Point> {
        let mut points = Vec::new();
        for visit in &self.visits {
            let mut before = f64::NEG_INFINITY;
            for (seconds, value) in
                visit.iter().filter_map(|(at, point)| Some((*at, reading(point)?)))
            {
                points.push(Point {
                    after_gap: seconds - before > PAUSE_S,
                    ..Point::at(seconds / scale, value)
                });
                before = seconds;
            }
        }
        points.sort_by(|a, b| a.x.total_cmp(&b.x));
        points
    }
}

fn stages(record: &Record) -> Vec<(f64, String)> {
    let samples = record.visits.values().flat_map(|visit| &visit.samples);
    let mut starts: Vec<_> =
        samples.filter_map(|sample| Some((sample.step.stage?, sample.started_at))).collect();
    starts.sort();
    starts.dedup_by_key(|(stage, _)| *stage);
    let mark = |(stage, time): (usize, _)| {
        let target = record.run.plan.ladder.targets.get(stage)?;
        Some((seconds(record, time), short_target(target.tokens())))
    };
    starts.into_iter().filter_map(mark).collect()
}
