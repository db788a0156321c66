//! A chart as data, and the table that goes with it. `html/charts.js` draws it.

use serde::Serialize;

use crate::report::page::Table;
use crate::text::{figure, grouped};

/// Indexes into the style sheet's colours.
pub const BLUE: usize = 0;
pub const RED: usize = 1;
pub const GREEN: usize = 2;
pub const ORANGE: usize = 4;
pub const GREY: usize = 7;
pub const MOST_TRACES: usize = 8;
const MOST_ROWS: usize = 48;
const MOST_MARKS: usize = 32;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Plot {
    Lines,
    Points,
    /// These lie on their side, and x is an index into `rows`.
    Bars,
    Intervals,
    /// Only the ranges are drawn.
    Spans,
}

impl Plot {
    pub fn name(self) -> &'static str {
        ["lines", "points", "bars", "intervals", "spans"][self as usize]
    }
}

#[derive(Clone, Copy, Serialize)]
pub struct Axis {
    pub name: &'static str,
    pub unit: &'static str,
}

pub const fn axis(name: &'static str, unit: &'static str) -> Axis {
    Axis { name, unit }
}

impl Axis {
    fn show(self, value: f64) -> String {
        match self.unit {
            "tokens" => grouped(value.round() as u64),
            "%" => format!("{value:+.1}"),
            _ => figure(value),
        }
    }
}

#[derive(Serialize)]
pub struct Chart {
    pub kind: Plot,
    pub x: Axis,
    pub y: Axis,
    pub rows: Vec<String>,
    /// Named upright lines.
    pub marks: Vec<(f64, String)>,
    pub traces: Vec<Trace>,
}

#[derive(Serialize)]
pub struct Trace {
    pub name: String,
    pub colour: usize,
    /// Whether a line runs through its points.
    pub joined: bool,
    pub points: Vec<Point>,
}

#[derive(Clone, Default, Serialize)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    /// A spread or an interval of y.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<[f64; 2]>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub label: String,
    /// Whether the label is written on the chart.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub named: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub after_gap: bool,
    /// Filled in by `Chart::reduced`.
    pub tip: String,
}

impl Point {
    pub fn at(x: f64, y: f64) -> Self {
        Self { x, y, ..Self::default() }
    }
}

impl Trace {
    pub fn new(name: &str, colour: usize, points: Vec<Point>) -> Self {
        Self { name: name.to_owned(), colour: colour % MOST_TRACES, joined: true, points }
    }
}

impl Chart {
    /// None if there is nothing to draw.
    pub fn new(
        kind: Plot,
        x: Axis,
        y: Axis,
        traces: impl IntoIterator<Item = Trace>,
    ) -> Option<Self> {
        let mut traces: Vec<_> = traces.into_iter().collect();
        for trace in &mut traces {
            trace.points.retain(|point| point.x.is_finite() && point.y.is_finite());
        }
        traces.retain(|trace| !trace.points.is_empty());
        (!traces.is_empty()).then(|| Self {
            kind,
            x,
            y,
            rows: Vec::new(),
            marks: Vec::new(),
            traces,
        })
    }

    /// As it is shown: with about `most` points in a trace, and its text cleaned. Also says what
    /// that left out.
    pub fn reduced(&self, most: usize, clean: impl Fn(&str) -> String) -> (Self, Option<String>) {
        let rows: Vec<_> =
            self.rows.iter().take(most.min(MOST_ROWS)).map(|row| clean(row)).collect();
        let marks = self.marks.iter().step_by(self.marks.len().div_ceil(MOST_MARKS).max(1));
        let marks = marks.map(|(x, name)| (*x, clean(name))).collect();
        let mut chart = Self { rows, marks, traces: Vec::new(), ..*self };
        for trace in self.traces.iter().take(MOST_TRACES) {
            let mut points = match self.kind {
                Plot::Lines | Plot::Points => extremes(&trace.points, most),
                _ => trace
                    .points
                    .iter()
                    .filter(|it| it.x < chart.rows.len() as f64)
                    .cloned()
                    .collect(),
            };
            let name = clean(&trace.name);
            for point in &mut points {
                point.label = clean(&point.label);
                point.tip = chart.tip(if self.names_traces() { &name } else { "" }, point);
            }
            chart.traces.extend((!points.is_empty()).then_some(Trace { name, points, ..*trace }));
        }
        let count =
            |chart: &Self| chart.traces.iter().map(|trace| trace.points.len()).sum::<usize>();
        let omission = if self.traces.len() > MOST_TRACES {
            Some(format!("The first {MOST_TRACES} of {} results.", self.traces.len()))
        } else if chart.rows.len() < self.rows.len() {
            Some(format!("The first {} of {} rows.", chart.rows.len(), self.rows.len()))
        } else {
            (count(&chart) < count(self))
                .then(|| format!("The highs and lows of {} values.", grouped(count(self) as u64)))
        };
        (chart, omission)
    }

    /// The lines of a lone result have no name, and need no legend.
    pub fn names_traces(&self) -> bool {
        self.traces.iter().any(|trace| !trace.name.is_empty())
    }

    fn place(&self, point: &Point) -> String {
        self.rows.get(point.x as usize).cloned().unwrap_or_else(|| self.x.show(point.x))
    }

    fn range(&self, point: &Point) -> Option<String> {
        point.range.map(|[low, high]| format!("{} to {}", self.y.show(low), self.y.show(high)))
    }

    fn tip(&self, trace: &str, point: &Point) -> String {
        let range = self.range(point).map_or(String::new(), |range| format!(" ({range})"));
        let value = format!("{} {}{range}", self.y.show(point.y), self.y.unit);
        let place = format!("{} {}", self.place(point), self.x.unit);
        let lines = [trace, &value, place.trim_end(), &point.label];
        lines.into_iter().filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
    }

    pub fn table(&self) -> Table {
        let mut rows: Vec<_> = self
            .traces
            .iter()
            .flat_map(|trace| trace.points.iter().map(move |point| (trace, point)))
            .collect();
        if self.kind != Plot::Points {
            rows.sort_by(|(_, a), (_, b)| a.x.total_cmp(&b.x));
        }
        let mut table = Table::default();
        table.add(self.x.name, self.x.unit, &rows, |(_, point)| Some(self.place(point)));
        table.add("", "", &rows, |(trace, _)| self.names_traces().then(|| trace.name.clone()));
        table.add(self.y.name, self.y.unit, &rows, |(_, point)| Some(self.y.show(point.y)));
        let range = if self.y.unit == "%" { "interval" } else { "range" };
        table.add(range, self.y.unit, &rows, |(_, point)| self.range(point));
        table
            .add("", "", &rows, |(_, point)| Some(point.label.clone()).filter(|it| !it.is_empty()));
        table
    }
}

/// The lowest and highest point of each stretch, so that no peak is lost.
fn extremes(points: &[Point], most: usize) -> Vec<Point> {
    if points.len() <= most {
        return points.to_vec();
    }
    let mut kept = Vec::new();
    for stretch in points.chunks((2 * points.len()).div_ceil(most)) {
        let order = |&a: &usize, &b: &usize| stretch[a].y.total_cmp(&stretch[b].y);
        let indexes = 0..stretch.len();
        let ends = indexes.clone().min_by(order).into_iter().chain(indexes.max_by(order));
        let mut from = 0;
        for index in std::collections::BTreeSet::from_iter(ends) {
            let after_gap = stretch[from..=index].iter().any(|point| point.after_gap);
            kept.push(Point { after_gap, ..stretch[index].clone() });
            from = index + 1;
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_a_single_spike_and_a_single_dip() {
        let value = |x| match x {
            4321 => 900.0,
            77 => 1.0,
            _ => 100.0,
        };
        let points: Vec<_> = (0..10_000).map(|x| Point::at(x.into(), value(x))).collect();
        let kept = extremes(&points, 64);
        assert!(kept.len() <= 64 && kept.is_sorted_by(|a, b| a.x < b.x));
        assert!([900.0, 1.0].iter().all(|&y| kept.iter().any(|point| point.y == y)));
    }
}
