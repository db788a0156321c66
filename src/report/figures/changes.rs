//! A comparison's changes, with their intervals.

use super::{Chart, Illustration, Plot, Point, Tone, Trace, axis};
use crate::judge::compare::{Change, Comparison, Word};

const WORDS: [(Word, &str, Tone); 4] = [
    (Word::Worse, "worse", Tone::Bad),
    (Word::Better, "better", Tone::Good),
    (Word::Same, "same", Tone::Base),
    (Word::Inconclusive, "inconclusive", Tone::Neutral),
];

pub fn figures(comparison: &Comparison) -> Vec<Illustration> {
    let mut figures = Vec::new();
    for changes in comparison.changes.chunk_by(|a, b| a.side == b.side) {
        let sides = format!("{} against {}", changes[0].side, comparison.sides[0].series.name);
        let measured = changes.iter().filter(|change| change.change.is_some());
        let (speeds, costs): (Vec<_>, Vec<_>) =
            measured.partition(|change| change.metric.is_timed());
        figures.extend(figure("Changes in speed", &sides, &speeds));
        figures.extend(figure("Other changes", &sides, &costs));
    }
    figures
}

fn figure(title: &str, sides: &str, changes: &[&Change]) -> Option<Illustration> {
    let traces = WORDS.map(|(word, name, tone)| {
        let own = changes.iter().enumerate().filter(|(_, change)| change.word == word);
        let points = own.filter_map(|(row, change)| {
            let range = change.interval.map(|it| [it.low * 100.0, it.high * 100.0]);
            Some(Point { range, ..Point::at(row as f64, change.change? * 100.0) })
        });
        Trace { points: points.collect(), ..Trace::toned(name, tone) }
    });
    let chart = Chart::new(Plot::Intervals, axis("metric", ""), axis("change", "%"), traces)?;
    let reading = match changes.iter().any(|change| change.interval.is_some()) {
        true => "with 95% intervals",
        false => "with no interval, since a side was measured once",
    };
    let rows = changes.iter().map(|change| change.label()).collect();
    Some(Illustration::chart(title, &format!("{sides}, {reading}."), Chart { rows, ..chart }))
}
