//! A chart as data, and the table that goes with it. `html/charts.js` draws it.

use serde::Serialize;

use super::palette::{MOST_TRACES, Palette, Tone};
use crate::record::{Metric, Unit};
use crate::report::labels::clipped_apart;
use crate::report::page::Table;
use crate::report::words::signed_percent;
use crate::text::{figure, grouped, in_unit};

const MOST_ROWS: usize = 48;
const MOST_MARKS: usize = 32;
/// A line through more points has no dots, and dashes would blur it.
const MOST_DOTS: usize = 24;
/// The lengths to which the rows' names are clipped. A page takes the first that it has room for.
const NAME_LENGTHS: [usize; 6] = [120, 48, 32, 24, 18, 12];
/// Values that span more than this factor get a log axis.
const WIDE_SPAN: f64 = 10.0;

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

#[derive(Clone, Copy, Serialize)]
pub struct Axis {
    pub name: &'static str,
    pub unit: &'static str,
    /// Of the metric that it shows, whose values it then writes as the page's tables do.
    #[serde(skip)]
    measure: Option<Unit>,
}

pub const fn axis(name: &'static str, unit: &'static str) -> Axis {
    Axis { name, unit, measure: None }
}

impl Axis {
    pub fn of(metric: Metric) -> Self {
        let about = metric.definition();
        Self { measure: Some(about.unit), ..axis(about.label, about.unit.symbol()) }
    }

    fn show(self, value: f64) -> String {
        match (self.measure, self.unit) {
            (Some(unit), _) => in_unit(value, unit),
            (_, "tokens") => grouped(value.round() as u64),
            (_, "%") => signed_percent(value / 100.0),
            _ => figure(value),
        }
    }

    /// Nothing where a value shows its own.
    fn unit_beside(self) -> &'static str {
        if self.measure == Some(Unit::Seconds) || self.unit == "%" { "" } else { self.unit }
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
    /// Whether y has a log axis. This and the next are filled in by `Chart::reduced`.
    pub log: bool,
    /// The rows' names in ever shorter forms.
    pub short_rows: Vec<Vec<String>>,
}

#[derive(Serialize)]
pub struct Trace {
    pub name: String,
    /// Without one, its name gives it a colour.
    #[serde(skip)]
    pub tone: Option<Tone>,
    /// Whether a line runs through its points.
    #[serde(skip)]
    pub joined: bool,
    pub points: Vec<Point>,
    /// Filled in by `Chart::reduced`.
    #[serde(flatten)]
    pub look: Look,
}

/// Both a trace and its key in the legend are drawn from this.
#[derive(Default, Serialize)]
pub struct Look {
    /// Its name in the style sheet.
    pub colour: String,
    /// None for no line, and empty for a solid one.
    pub dashes: Option<&'static [u8]>,
    pub dots: bool,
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
    pub fn new(name: &str, points: Vec<Point>) -> Self {
        Self { name: name.to_owned(), tone: None, joined: true, points, look: Look::default() }
    }

    /// With no points yet.
    pub fn toned(name: &str, tone: Tone) -> Self {
        Self { tone: Some(tone), ..Self::new(name, Vec::new()) }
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
            log: false,
            short_rows: Vec::new(),
        })
    }

    /// As it is shown: with about `most` points in a trace, and its text cleaned. Also says what
    /// that left out.
    pub fn reduced(
        &self,
        most: usize,
        palette: &Palette,
        clean: impl Fn(&str) -> String,
    ) -> (Self, Option<String>) {
        let fitted = |names: Vec<String>| clipped_apart(&names, NAME_LENGTHS[0]);
        let rows =
            fitted(self.rows.iter().take(most.min(MOST_ROWS)).map(|row| clean(row)).collect());
        let mut short_rows = NAME_LENGTHS.map(|length| clipped_apart(&rows, length)).to_vec();
        short_rows.dedup();
        let names =
            fitted(self.traces.iter().take(MOST_TRACES).map(|it| clean(&it.name)).collect());
        let marks = self.marks.iter().step_by(self.marks.len().div_ceil(MOST_MARKS).max(1));
        let marks = marks.map(|(x, name)| (*x, clean(name))).collect();
        let mut chart =
            Self { rows, short_rows, marks, traces: Vec::new(), log: self.spans_widely(), ..*self };
        for (trace, name) in self.traces.iter().zip(names) {
            let mut points = match self.kind {
                Plot::Lines | Plot::Points => extremes(&trace.points, most),
                _ => trace
                    .points
                    .iter()
                    .filter(|it| it.x < chart.rows.len() as f64)
                    .cloned()
                    .collect(),
            };
            let labels = fitted(points.iter().map(|point| clean(&point.label)).collect());
            for (point, label) in points.iter_mut().zip(labels) {
                point.label = label;
                point.tip = chart.tip(if self.names_traces() { &name } else { "" }, point);
            }
            let look = self.look(trace, palette);
            chart.traces.extend((!points.is_empty()).then_some(Trace {
                name,
                points,
                look,
                ..*trace
            }));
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

    fn look(&self, trace: &Trace, palette: &Palette) -> Look {
        let (colour, dashes) = palette.look(trace);
        let is_dense = self.traces.iter().any(|trace| trace.points.len() > MOST_DOTS);
        let (dashes, dots) = match self.kind {
            Plot::Bars | Plot::Spans => (None, false),
            Plot::Lines if trace.joined && is_dense => (Some(&[][..]), trace.points.len() == 1),
            Plot::Lines | Plot::Points if trace.joined => (Some(dashes), true),
            _ => (None, true),
        };
        Look { colour, dashes, dots }
    }

    /// Not of bars, whose lengths must add up, of changes, which have a sign, or of readings over
    /// time, which start from next to nothing while a server loads.
    fn spans_widely(&self) -> bool {
        let may = match self.kind {
            Plot::Lines => self.x.unit == "tokens",
            Plot::Intervals => self.y.unit != "%",
            _ => false,
        };
        let points = || self.traces.iter().take(MOST_TRACES).flat_map(|trace| &trace.points);
        let least = points().map(|point| point.y).fold(f64::INFINITY, f64::min);
        may && points().all(|point| point.y > 0.0 && point.range.is_none_or(|[low, _]| low > 0.0))
            && points().any(|point| point.y > least * WIDE_SPAN)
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
        let value = format!("{} {}", self.y.show(point.y), self.y.unit_beside());
        let value = match self.range(point) {
            Some(range) if self.kind == Plot::Spans => format!("{range} {}", self.y.unit),
            Some(range) => format!("{} ({range})", value.trim_end()),
            None => value.trim_end().to_owned(),
        };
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
        let unit = self.y.unit_beside();
        table.add(self.y.name, unit, &rows, |(_, point)| {
            (self.kind != Plot::Spans).then(|| self.y.show(point.y))
        });
        let range = match self.kind {
            Plot::Spans => self.y.name,
            _ if self.y.unit == "%" => "interval",
            _ => "range",
        };
        table.add(range, unit, &rows, |(_, point)| self.range(point));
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
    let (mut kept, mut from) = (Vec::new(), 0);
    let length = (2 * points.len()).div_ceil(most);
    for start in (0..points.len()).step_by(length) {
        let order = |&a: &usize, &b: &usize| points[a].y.total_cmp(&points[b].y);
        let stretch = start..points.len().min(start + length);
        let ends = stretch.clone().min_by(order).into_iter().chain(stretch.max_by(order));
        for index in std::collections::BTreeSet::from_iter(ends) {
            let after_gap = points[from..=index].iter().any(|point| point.after_gap);
            kept.push(Point { after_gap, ..points[index].clone() });
            from = index + 1;
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(x: Axis, y: Axis, values: &[f64]) -> Chart {
        let points = values.iter().enumerate().map(|(x, &y)| Point::at(x as f64, y)).collect();
        let chart = Chart::new(Plot::Lines, x, y, [Trace::new("", points)]).unwrap();
        chart.reduced(256, &Palette::default(), str::to_owned).0
    }

    #[test]
    fn only_positive_values_against_depth_that_span_over_ten_times_get_a_log_axis() {
        let is_log = |unit, values: &[f64]| shown(axis("", unit), axis("", ""), values).log;
        assert!(is_log("tokens", &[9000.0, 200.0, 100.0]));
        assert!(!is_log("tokens", &[1000.0, 100.0]));
        assert!(!is_log("tokens", &[9000.0, 100.0, 0.0]));
        assert!(!is_log("s", &[9000.0, 100.0]));
    }

    #[test]
    fn a_metric_is_written_as_in_the_pages_tables() {
        let chart = shown(axis("depth", "tokens"), Axis::of(Metric::GapLongestS), &[0.0123]);
        assert_eq!(chart.table().rows().collect::<Vec<_>>(), [["0", "12 ms"]]);
        assert_eq!(chart.traces[0].points[0].tip, "12 ms\n0 tokens");
    }

    #[test]
    fn thinning_keeps_a_gap_wherever_it_falls() {
        for gap in 1..90 {
            let point =
                |x: i32| Point { after_gap: x == gap, ..Point::at(x.into(), (x % 3).into()) };
            let kept = extremes(&Vec::from_iter((0..100).map(point)), 20);
            let next = kept.iter().find(|point| point.x >= f64::from(gap)).unwrap();
            assert!(next.after_gap, "{gap}");
        }
    }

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
