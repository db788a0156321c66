//! A result in words and cells, which each format then draws in its own way.

use std::collections::HashSet;

use super::labels::clipped_apart;
use crate::judge::findings::Written;
use crate::measure::usage::Usage;
use crate::record::{Identity, Source};
use crate::text::grouped;

pub const UNKNOWN: &str = "-";
pub const INFERRED: &str = "~ marks what is inferred.";
/// In place of a verdict on a loss of under 4,096 tokens.
pub const NOT_JUDGED: &str = "not judged";
/// Of a terminal, in columns.
pub const WIDTH: usize = 100;

#[derive(Default)]
pub struct Page {
    pub verdict: String,
    /// What was measured, a line each.
    pub subjects: Vec<String>,
    pub tables: Vec<Table>,
    pub findings: Vec<Written>,
}

#[derive(Default)]
pub struct Table {
    /// Empty for none.
    pub title: String,
    pub columns: Vec<FilledColumn>,
    /// How to read the columns.
    pub notes: Vec<String>,
    /// Shell lines to paste, each after its caption. They are never wrapped.
    pub commands: Vec<(String, String)>,
    /// Nothing in it is news, so a terminal gives only its title and a report folds it away.
    pub is_folded: bool,
}

pub struct FilledColumn {
    pub name: String,
    pub unit: &'static str,
    pub cells: Vec<String>,
}

impl Table {
    /// A column with nothing known in it is left out.
    pub fn add<T>(
        &mut self,
        name: &str,
        unit: &'static str,
        rows: &[T],
        cell: impl Fn(&T) -> Option<String>,
    ) -> bool {
        let cells: Vec<_> = rows.iter().map(cell).collect();
        let any_known = cells.iter().any(Option::is_some);
        if any_known {
            self.columns.push(FilledColumn {
                name: name.into(),
                unit,
                cells: cells.into_iter().map(|cell| cell.unwrap_or(UNKNOWN.into())).collect(),
            });
        }
        any_known
    }

    /// A column of names of at most `most` characters, which stay apart.
    pub fn add_names<T>(
        &mut self,
        heading: &str,
        most: usize,
        rows: &[T],
        name: impl Fn(&T) -> Option<String>,
    ) {
        if self.add(heading, "", rows, name)
            && let Some(column) = self.columns.last_mut()
        {
            column.cells = clipped_apart(&column.cells, most);
        }
    }

    /// The columns after the first that a reader of a row cannot do without: those that it takes
    /// to tell the rows apart, and the verdict.
    pub fn essential_columns(&self) -> Vec<usize> {
        const MOST_NAMES: usize = 3;
        let rows: Vec<_> = self.rows().collect();
        let tells_apart = |&count: &usize| {
            rows.iter().map(|row| &row[..count]).collect::<HashSet<_>>().len() == rows.len()
        };
        // A column with a unit is a measurement, even where it happens to differ in every row.
        let may_name =
            self.columns.iter().skip(1).take_while(|column| column.unit.is_empty()).count() + 1;
        let names =
            (1..=may_name.min(MOST_NAMES).min(self.columns.len())).find(tells_apart).unwrap_or(1);
        let is_the_verdict = |&at: &usize| match self.columns[at].name.as_str() {
            "" => at + 1 == self.columns.len(),
            name => name == "verdict",
        };
        (1..names).chain((names..self.columns.len()).filter(is_the_verdict)).collect()
    }

    pub fn has_mark(&self, mark: char) -> bool {
        self.rows().flatten().any(|cell| cell.starts_with(mark))
    }

    pub fn explain_marks(&mut self) {
        let is_starred = self.rows().flatten().any(|cell| cell.ends_with('*'));
        let notes = [
            (self.has_mark('~'), INFERRED),
            (
                self.has_mark('≥'),
                "≥ marks a rate inferred from time, which is higher if the server computed any of \
                 its prefix again.",
            ),
            (is_starred, "* marks another tool's own figure, which could not be recomputed."),
        ];
        self.notes.extend(notes.into_iter().filter(|it| it.0).map(|(_, note)| note.to_owned()));
    }

    /// For each column, whether it is set flush left: the first, and any that holds no figure.
    pub fn flush_left(&self) -> Vec<bool> {
        let is_figure = |cell: &String| {
            cell.trim_start_matches(['~', '≥', '=', '+', '-'])
                .starts_with(|c: char| c.is_ascii_digit())
        };
        let columns = self.columns.iter().enumerate();
        columns.map(|(index, column)| index == 0 || !column.cells.iter().any(is_figure)).collect()
    }

    /// At most `most` rows, from both ends, since a ladder's last rows matter most.
    pub fn rows_within(&self, most: usize) -> (Vec<Vec<&str>>, Option<String>) {
        let mut rows: Vec<_> = self.rows().collect();
        let left_out = rows.len().saturating_sub(most);
        rows.drain((most / 2).min(rows.len())..(most / 2 + left_out).min(rows.len()));
        let note = format!("{} rows in the middle are left out.", grouped(left_out as u64));
        (rows, (left_out > 0).then_some(note))
    }

    /// What a terminal has left for a column that is still blank.
    pub fn room(&self) -> usize {
        let is_filled = |column: &&FilledColumn| column.cells.iter().any(|cell| !cell.is_empty());
        let widths = self.columns.iter().filter(is_filled).map(|column| {
            let texts = column.cells.iter().map(String::as_str).chain([&column.name, column.unit]);
            2 + texts.map(|text| text.chars().count()).max().unwrap_or(0)
        });
        WIDTH.saturating_sub(widths.sum())
    }

    pub fn rows(&self) -> impl Iterator<Item = Vec<&str>> {
        let count = self.columns.first().map_or(0, |column| column.cells.len());
        (0..count).map(|row| self.columns.iter().map(|column| column.cells[row].as_str()).collect())
    }
}

/// Takes the middle out, since names often differ only at their ends.
pub fn clipped(text: &str, most: usize) -> String {
    match text.chars().count() {
        count if count <= most => text.to_owned(),
        count => {
            let (start, end) = ((most - 1) / 3, most - 1 - (most - 1) / 3);
            text.chars().take(start).chain(['…']).chain(text.chars().skip(count - end)).collect()
        }
    }
}

/// No one text from a server or a file may swell a report.
pub const MOST_CHARS: usize = 4000;

pub fn shortened(text: String) -> String {
    if text.len() <= MOST_CHARS { text } else { clipped(&text, MOST_CHARS) }
}

pub fn describe(server: &Identity) -> String {
    let name = server
        .build
        .as_ref()
        .map_or(server.dialect.to_string(), |build| format!("{} {build}", server.dialect));
    let whose = if server.window_was_asked_for { " (asked for by this run)" } else { "" };
    let window = server.window.map(|window| format!("window {}{whose}", grouped(window)));
    [Some(name), server.model.clone(), window].into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub fn marked(text: String, source: Option<Source>) -> String {
    if source == Some(Source::Inferred) { format!("~{text}") } else { text }
}

/// Peaks, since a snapshot between stages misses the load.
pub fn gpu_peak(usage: &Usage) -> Option<String> {
    let memory = usage.peak_gpu_memory_mib.map(|mib| format!("{:.1} GiB", mib / 1024.0));
    let power = usage.peak_power_w.map(|watts| format!("{watts:.0} W"));
    [memory, power].into_iter().flatten().reduce(|memory, power| format!("{memory} {power}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rows_essentials_are_what_names_it_and_its_verdict() {
        let essential = |columns: &[(&str, &'static str, [&str; 2])]| {
            let mut table = Table::default();
            for (name, unit, cells) in columns {
                table.add(name, unit, cells, |cell| Some(cell.to_string()));
            }
            table.essential_columns()
        };
        let (metric, rate) = (("metric", "", ["decode"; 2]), ("new", "tok/s", ["1", "2"]));
        assert_eq!(
            essential(&[metric, ("depth", "", ["0", "8k"]), rate, ("", "", ["same"; 2])]),
            [1, 3]
        );
        assert_eq!(essential(&[metric, rate, ("verdict", "", ["full"; 2]), rate]), [2]);
    }
}
