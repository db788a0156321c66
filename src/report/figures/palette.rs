//! One meaning for each colour on a page.

use indexmap::IndexSet;

use super::{Drawing, Illustration, Trace};

/// The style sheet has as many colours for names, none of which is a tone's.
pub const MOST_TRACES: usize = 8;
/// In pixels, drawn and left out in turn.
const DASHES: [&[u8]; 3] = [&[], &[7, 4], &[2, 4]];

/// What a colour says, in every chart and grid.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    /// What the rest is measured against, or what did not move from it.
    Base,
    Good,
    /// Unknown, or neither good nor bad.
    Neutral,
    Fair,
    Bad,
}

impl Tone {
    pub fn name(self) -> &'static str {
        ["base", "good", "neutral", "fair", "bad"][self as usize]
    }
}

/// The names of a page's traces that have no tone. Each keeps its look from chart to chart.
#[derive(Default)]
pub struct Palette<'a>(IndexSet<&'a str>);

impl<'a> Palette<'a> {
    pub fn of(figures: impl Iterator<Item = &'a Illustration>) -> Self {
        let traces = figures.flat_map(|figure| match &figure.drawing {
            Drawing::Chart(chart) => chart.traces.as_slice(),
            Drawing::Grid(_) => &[],
        });
        let mut names: IndexSet<_> =
            traces.filter(|trace| trace.tone.is_none()).map(|trace| trace.name.as_str()).collect();
        // A lone result has no name, and gets the first colour.
        names.sort_by_key(|name| !name.is_empty());
        Self(names)
    }

    /// The name of its colour in the style sheet, and its dashes. Dashes go round at another pace
    /// than colours, so they tell names apart once the colours have run out.
    pub fn look(&self, trace: &Trace) -> (String, &'static [u8]) {
        let place = self.0.get_index_of(trace.name.as_str()).unwrap_or(0);
        match trace.tone {
            Some(tone) => (tone.name().into(), DASHES[0]),
            None => (format!("c{}", place % MOST_TRACES), DASHES[place % DASHES.len()]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::figures::{Chart, Plot, Point, axis};

    fn line(name: &str) -> Trace {
        Trace::new(name, vec![Point::at(0.0, 1.0)])
    }

    #[test]
    fn a_name_keeps_its_colour_whatever_its_place_in_a_chart() {
        let figure = |names: &[&str]| {
            let traces = names.iter().map(|name| line(name));
            let chart = Chart::new(Plot::Lines, axis("", ""), axis("", ""), traces);
            Illustration::chart("", "", chart.unwrap())
        };
        let figures = [figure(&["saved", "live"]), figure(&["live"]), figure(&["2 streams", ""])];
        let palette = Palette::of(figures.iter());
        let colours = ["", "saved", "live", "2 streams"].map(|name| palette.look(&line(name)).0);
        assert_eq!(colours, ["c0", "c1", "c2", "c3"]);
        assert_eq!(palette.look(&Trace::toned("live", Tone::Bad)).0, "bad");
    }
}
