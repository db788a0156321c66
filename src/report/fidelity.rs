//! The tables of what a model predicts at depth.

use super::page::Table;
use super::words::fidelity::nats;
use crate::judge::fidelity::{self, Fidelity, LEAST_FLOOR, WELL_ABOVE};

use crate::record::Scoring;
use crate::text::{percent, short_depth};

const RIGHT: &str = "Right is the chance of the right token while an early passage is repeated.";

/// Each row comes with its word.
pub fn table([baseline, side]: [&str; 2], rows: &[(&Fidelity, String)]) -> Table {
    let mut table = Table::default();
    table.add("depth", "", rows, |(row, _)| Some(short_depth(row.shown_depth())));

    table.add("KL at least", "nats", rows, |(row, _)| Some(nats(row.divergence)));
    table.add("95% interval", "", rows, |(row, _)| {
        Some(format!("{} to {}", nats(row.interval.low), nats(row.interval.high)))
    });
    table.add("floor", "", rows, |(row, _)| row.floor.map(nats));
    table.add("same top", "token", rows, |(row, _)| Some(percent(row.top_agrees)));
    table.add(baseline, "right", rows, |(row, _)| row.baseline_right.map(percent));
    table.add(side, "right", rows, |(row, _)| row.right.map(percent));
    table.add("", "", rows, |(_, word)| Some(word.clone()));
    table.notes.push(format!(
        "KL is how far apart the two are on the next token. The floor is what other batches alone \
         do to it; to differ, it must be over {WELL_ABOVE} times that and over {}. {RIGHT}",
        WELL_ABOVE * LEAST_FLOOR
    ));
    table
}

/// A run has no other side, so it shows what it has saved for one.
pub fn saved(scoring: &Scoring) -> Option<Table> {
    let (rows, mut table) =
        (&scoring.depths, Table { title: "Fidelity scores".into(), ..Table::default() });
    table.add("depth", "tokens", rows, |row| Some(crate::text::grouped(row.depth)));
    table.add("positions", "", rows, |row| Some(row.positions.len().to_string()));
    table.add("right", "", rows, |row| fidelity::right(row).map(percent));
    table.add("floor", "nats", rows, |row| fidelity::floor(row).map(nats));
    table.notes.push(format!(
        "{RIGHT} To hold another build against these: ctxdive compare THIS_FOLDER URL --gate \
         fidelity"
    ));
    (!rows.is_empty()).then_some(table)
}
