//! Memory, power and clock over time, with the stages marked.

use chrono::{DateTime, Utc};

use super::{Chart, Illustration, MOST_TRACES, Plot, Point, Tone, Trace, axis};
use crate::measure::usage::{self, TimelinePoint};
use crate::record::Record;
use crate::report::labels::depth_reached;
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
    ("Server memory", "resident", "MiB", |point| point.server_rss_mib),
];

/// A result of ours, under the name by which a report shows it.
#[derive(Clone, Copy)]
pub struct Named<'a> {
    pub name: &'a str,
    pub record: &'a Record,
}

/// One server's readings, with their seconds from the start of the result.
struct Line {
    name: String,
    tone: Option<Tone>,
    /// The server may have been stopped between two of these, so no line joins them.
    stretches: Vec<Vec<(f64, TimelinePoint)>>,
}

pub fn figures(results: &[Named]) -> Vec<Illustration> {
    let lines: Vec<_> = results.iter().flat_map(lines).collect();
    let end = lines.iter().flat_map(|line| &line.stretches).filter_map(|it| it.last());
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
        let traces = lines.iter().map(|line| Trace {
            tone: line.tone,
            ..Trace::new(&line.name, line.points(reading, scale))
        });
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
        names.into_iter().map(|name| Line { name, tone: None, stretches: Vec::new() }).collect();
    // A sweep's baselines come first, and its other charts give them this tone.
    let first = record.run.plan.sweep.as_ref().and_then(|sweep| sweep.settings.first());
    if lines.len() > 1 && first.is_some_and(|setting| setting.is_baseline) {
        lines[0].tone = Some(Tone::Base);
    }
    for (id, visit) in &record.visits {
        let own = if lines.len() > 1 { id.variant } else { 0 };
        let readings = usage::timeline(visit);
        let requests = visit.requests().map(|it| (it.started_at, it.attempt));
        let resumed = resumptions(requests.collect(), &readings);
        for stretch in readings.chunk_by(|_, next| !resumed.contains(&next.time)) {
            let timed = stretch.iter().map(|point| (seconds(record, point.time), point.clone()));
            lines[own].stretches.push(timed.collect());
        }
    }
    lines
}

/// When the readings went on after each interruption: at the end of their longest pause between
/// the last request before it and the first one after. A request is its start and its attempt.
fn resumptions(
    mut requests: Vec<(DateTime<Utc>, u32)>,
    readings: &[TimelinePoint],
) -> Vec<DateTime<Utc>> {
    requests.sort();
    let resumed = |&[(last, _), (first, _)]: &[(DateTime<Utc>, u32); 2]| {
        let pauses = readings.array_windows().filter(|[a, b]| b.time > last && a.time < first);
        pauses.max_by_key(|[a, b]| b.time - a.time).map(|[_, after]| after.time)
    };
    requests.array_windows().filter(|[a, b]| a.1 != b.1).filter_map(resumed).collect()
}

impl Line {
    fn points(&self, reading: Reading, scale: f64) -> Vec<Point> {
        let mut points = Vec::new();
        for stretch in &self.stretches {
            let mut before = f64::NEG_INFINITY;
            for (seconds, value) in
                stretch.iter().filter_map(|(at, point)| Some((*at, reading(point)?)))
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
        let requests = record.visits.values().flat_map(|visit| visit.stage(stage));
        let real = requests.filter_map(|sample| sample.accepted()?.prompt_tokens).max();

        let name = target.tokens().map_or(short_target(None), |target| depth_reached(target, real));
        Some((seconds(record, time), name))
    };
    starts.into_iter().filter_map(mark).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_breaks_where_a_run_was_resumed_and_not_where_readings_were_thinned() {
        let at = |second| DateTime::from_timestamp(second, 0).unwrap();
        let readings = [0, 20, 21, 22, 30, 31, 50]
            .map(|second| TimelinePoint { time: at(second), ..TimelinePoint::default() });
        let requests = vec![(at(1), 1), (at(21), 1), (at(31), 2), (at(40), 2)];
        assert_eq!(resumptions(requests, &readings), [at(30)]);
    }
}
