//! Finds the tables in a file or a pasted post, among prose, code fences and log lines.

mod cells;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::cells::Layout;
use super::number::mean_of;
use super::settings::Settings;

/// A longer line is JSON or a log, and is not worth splitting.
const LONGEST_HEADER: usize = 4096;

pub struct Table<'a> {
    /// Among the file's tables of known kinds, from 1.
    pub number: usize,
    /// Of its header.
    pub line: usize,
    /// In lower case.
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
    /// The other lines, up to the next table.
    pub below: Vec<&'a str>,
    layout: Layout,
}

pub struct Row {
    pub line: usize,
    /// By column, without the empty ones.
    pub cells: Settings,
}

/// A table runs up to the next header, since tools log between their rows.
pub fn find(text: &str, is_known: impl Fn(&[String]) -> bool) -> Result<Vec<Table<'_>>> {
    let mut tables: Vec<Table> = Vec::new();
    let (mut is_open, mut follows_a_row) = (false, false);
    // Files joined with `cat` keep each one's byte-order mark.
    let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}'));
    let mut lines = lines.zip(1..).filter(|(line, _)| !line.trim().is_empty()).peekable();
    while let Some((text, line)) = lines.next() {
        if let Some((layout, columns)) = header(text, &is_known) {
            let repeated = (1..columns.len())
                .find(|&at| !columns[at].is_empty() && columns[..at].contains(&columns[at]));
            if let Some(at) = repeated {
                bail!(
                    "line {line} has two columns called `{}`; give each result a table of its own",
                    columns[at]
                );
            }
            let (number, rows, below) = (tables.len() + 1, Vec::new(), Vec::new());
            tables.push(Table { number, line, columns, rows, below, layout });
            (is_open, follows_a_row) = (true, true);
        } else if let Some(table) = tables.last_mut().filter(|_| is_open) {
            let is_above_a_rule = lines.peek().is_some_and(|(next, _)| cells::is_rule(next));
            let has_a_figure = || table.layout.split(text).iter().any(|it| mean_of(it).is_some());
            // The header of a table of something else.
            is_open = !(is_above_a_rule && text.contains('|') && !has_a_figure());
            follows_a_row = is_open && table.take(text, line, follows_a_row)?;
        }
    }
    Ok(tables)
}

fn header(line: &str, is_known: impl Fn(&[String]) -> bool) -> Option<(Layout, Vec<String>)> {
    let plausible = line.len() <= LONGEST_HEADER;
    Layout::all_of(line).filter(|_| plausible).find_map(|layout| {
        let columns: Vec<_> = layout.split(line).iter().map(|it| it.to_lowercase()).collect();
        is_known(&columns).then_some((layout, columns))
    })
}

impl<'a> Table<'a> {
    pub fn has(&self, column: &str) -> bool {
        self.columns.iter().any(|own| own == column)
    }

    /// Whether the line is part of the table.
    fn take(&mut self, text: &'a str, line: usize, follows_a_row: bool) -> Result<bool> {
        let mut cells = self.layout.split(text);
        let is_filled = |cell: &&String| cell.contains(char::is_alphanumeric);
        let (filled, width) = (cells.iter().filter(is_filled).count(), self.columns.len());
        // A rule, an empty row, or dots for rows that were left out.
        if filled == 0 {
            return Ok(follows_a_row && !text.contains("```"));
        }
        self.rejoin_pattern(&mut cells);
        let has_a_rate = cells.iter().any(|cell| cell.contains('±'));
        let is_row = match self.layout.is_fenced {
            true => {
                text.trim_start().starts_with('|')
                    && (follows_a_row || has_a_rate || cells.len() == width)
            }
            false => filled > 1 && cells.len() * 2 > width,
        };
        if !is_row {
            self.below.push(text);
            return Ok(false);
        }
        // An editor drops the tabs before empty cells at the end of a line.
        let may_be_short = self.layout.separator == b'\t' && cells.len() < width;
        ensure!(
            cells.len() == width || may_be_short,
            "line {line} has {} cells, but its header on line {} has {width}; paste the whole row",
            cells.len(),
            self.line
        );
        ensure!(
            !self.layout.is_fenced || text.trim_end().ends_with('|'),
            "line {line} lacks its last `|`; was it cut short?"
        );
        let named = self.columns.iter().zip(cells);
        let named = named.filter(|(column, cell)| !column.is_empty() && !cell.is_empty());
        let cells = named.map(|(column, cell)| (column.clone(), cell.into())).collect();
        self.rows.push(Row { line, cells });
        Ok(true)
    }

    /// llama-bench prints the regular expression of `-ot` with its bars.
    fn rejoin_pattern(&self, cells: &mut Vec<String>) {
        let extra = cells.len().saturating_sub(self.columns.len());
        if let Some(at) = self.columns.iter().position(|it| it == "ot").filter(|_| extra > 0) {
            let pattern = cells[at..=at + extra].join("|");
            cells.splice(at..=at + extra, [pattern]);
        }
    }
}

impl Row {
    pub fn text(&self, column: &str) -> Option<&str> {
        self.cells.get(column)?.as_str()
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_path_to_error::deserialize(Value::Object(self.cells.clone()))
            .with_context(|| format!("line {}", self.line))
    }
}
