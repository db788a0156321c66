//! A page for a terminal of 100 columns.

use comfy_table::{CellAlignment, presets};
use textwrap::Options;

use super::labels::clipped_apart;
use super::page::{Page, Table, WIDTH};
use super::words::notes_in_brief;
use crate::judge::Level;
use crate::text::printable;

/// Taken out again where the output is not a terminal or `NO_COLOR` is set.
const BOLD: &str = "\x1b[1m";
const DIM: &str = "\x1b[2m";
const PLAIN: &str = "\x1b[0m";

/// For a side's name in a table that is too wide. No fixed heading is longer.
const SHORT_HEADING: usize = 12;

pub fn draw(page: &Page) -> String {
    let subjects: String =
        page.subjects.iter().map(|subject| format!("\n{}", wrap(subject, ""))).collect();
    let mut blocks = vec![format!("{BOLD}{}{PLAIN}{subjects}", wrap(&page.verdict, ""))];
    let (folded, shown): (Vec<_>, Vec<_>) = page.tables.iter().partition(|table| table.is_folded);
    blocks.extend(shown.into_iter().map(table));
    let titles = folded.iter().map(|table| wrap(&format!("{} (in report.md)", table.title), ""));
    blocks.extend(titles.reduce(|all, title| all + "\n" + &title));
    let open = page.findings.iter().filter(|said| said.level != Level::Note);
    let mut lines: Vec<_> = open.map(|said| wrap(&said.message, "- ")).collect();
    lines.extend(
        notes_in_brief(&page.findings).map(|line| format!("{DIM}{}{PLAIN}", wrap(&line, ""))),
    );
    blocks.extend(lines.into_iter().reduce(|all, line| all + "\n" + &line));
    blocks.join("\n\n") + "\n"
}

fn wrap(text: &str, bullet: &str) -> String {
    let indent = " ".repeat(bullet.len());
    // A flag such as `--max-model-len` must stay in one piece to be copied.
    let options = Options::new(WIDTH)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .word_separator(textwrap::WordSeparator::AsciiSpace);
    textwrap::fill(&printable(text), options.initial_indent(bullet).subsequent_indent(&indent))
}

fn one_line(cell: &str) -> String {
    printable(cell).replace('\n', " ")
}

fn table(table: &Table) -> String {
    let mut grid = comfy_table::Table::new();
    grid.load_style(presets::NOTHING);
    // Only here: a report hides a host by its whole name.
    let most = if table.room() == 0 { SHORT_HEADING } else { WIDTH };
    grid.add_row(clipped_apart(
        &Vec::from_iter(table.columns.iter().map(|it| one_line(&it.name))),
        most,
    ));
    if table.columns.iter().any(|column| !column.unit.is_empty()) {
        grid.add_row(table.columns.iter().map(|column| column.unit));
    }
    grid.add_rows(table.rows().map(|cells| cells.into_iter().map(one_line)));
    for (index, (column, left)) in grid.column_iter_mut().zip(table.flush_left()).enumerate() {
        column.set_padding((if index == 0 { 0 } else { 2 }, 0));
        column.set_cell_alignment(if left { CellAlignment::Left } else { CellAlignment::Right });
    }
    let styled =
        |style, text: &str| (!text.is_empty()).then(|| format!("{style}{}{PLAIN}", wrap(text, "")));
    let mut lines = Vec::from_iter(styled(BOLD, &table.title));
    lines.extend((!table.columns.is_empty()).then(|| grid.trim_fmt()));
    lines.extend(styled(DIM, &table.notes.join(" ")));
    for (caption, command) in &table.commands {
        lines.push(format!("{}\n  {}", wrap(caption, ""), printable(command)));
    }
    lines.join("\n")
}
