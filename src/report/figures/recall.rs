//! Recall by position and depth.

use std::collections::BTreeMap;

use super::grid::{Cell, Grid};
use super::{Drawing, Illustration, Tone};
use crate::judge::ladder::Row;
use crate::text::short_target;

pub fn figure<'a>(
    runs: impl ExactSizeIterator<Item = (&'a str, &'a [Row])>,
) -> Option<Illustration> {
    let several = runs.len() > 1;
    let mut asked = BTreeMap::<_, Vec<_>>::new();
    for (index, (name, rows)) in runs.enumerate() {
        for (row, recall) in rows.iter().filter_map(|row| Some((row, row.recall?))) {
            let depth = row.target_tokens.filter(|_| !row.shrunk).or(row.effective_depth);
            asked.entry((depth, index, name)).or_default().push(recall.by_position());
        }
    }
    let columns = asked.values().next()?[0]
        .map(|(position, _)| (position.to_owned(), String::new()))
        .to_vec();
    let rows = asked.iter().map(|((depth, _, name), rounds)| {
        let depth = short_target(*depth);
        let cell = |position: usize| {
            let answers: Vec<_> = rounds.iter().filter_map(|round| round[position].1).collect();
            let (right, all) = (answers.iter().filter(|&&right| right).count(), answers.len());
            let (text, tone) = match right {
                _ if all == 0 => ("unknown".into(), Tone::Neutral),
                0 => ("missed".into(), Tone::Bad),
                _ if right == all => ("found".into(), Tone::Good),
                _ => (format!("{right} of {all}"), Tone::Fair),
            };
            Some(Cell { text, detail: format!("{right} of {all} answers right at {depth}"), tone })
        };
        let cells = (0..columns.len()).map(cell).collect();
        (if several { format!("{name} {depth}") } else { depth }, cells)
    });
    let grid = Grid { corner: "depth", rows: rows.collect(), columns };
    let caption = "Whether the model found a fact planted at each place in its context.".into();
    Some(Illustration { title: "Recall".into(), caption, drawing: Drawing::Grid(grid) })
}
