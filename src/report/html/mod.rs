//! One file that opens offline. maud escapes all text, and `charts.js` draws with uPlot.

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::details::Details;
use super::document::{Paper, Section};
use super::figures::{Chart, Drawing, Grid, Illustration, Look, MOST_TRACES, Palette};
use super::page::{Table, shortened};
use super::paste::pasteable;
use super::privacy::Privacy;
use crate::judge::findings::Written;
use crate::text::excerpt;

const MOST_BYTES: usize = 480_000;
/// Tables up to this long go above the charts, and findings beyond this many are folded.
const SHORT_TABLES: usize = 16;
const OPEN_FINDINGS: usize = 6;
/// A grid of more columns takes the page's whole width.
const NARROW_GRID: usize = 3;
/// Even a mistake in escaping could then load nothing.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";
const STYLE: &str = concat!(include_str!("uplot/uPlot.min.css"), include_str!("style.css"));
const SCRIPT: &str = concat!(
    "/* uPlot:\n",
    include_str!("uplot/LICENSE"),
    "*/\n",
    include_str!("uplot/uPlot.iife.min.js"),
    include_str!("charts.js"),
    include_str!("tables.js"),
);

/// Shows less of every list until the file is small enough.
pub fn draw(document: &Paper) -> Result<String> {
    let palette = &Palette::of(document.sections.iter().flat_map(|section| &section.figures));
    let mut most = 256;
    loop {
        let text =
            Html { privacy: &document.privacy, palette, most }.document(document)?.into_string();
        if text.len() <= MOST_BYTES || most == 1 {
            return Ok(text);
        }
        most /= 2;
    }
}

struct Html<'a> {
    privacy: &'a Privacy,
    palette: &'a Palette<'a>,
    /// Of the items of any one list: rows, findings, a chart's points.
    most: usize,
}

impl Html<'_> {
    fn text(&self, text: &str) -> String {
        shortened(self.privacy.clean(text))
    }

    fn left_out(&self, count: usize, what: &str) -> Markup {
        html! {
            @if count > self.most {
                p.note { (count - self.most) " more " (what) " are left out, to keep this file small." }
            }
        }
    }

    fn document(&self, document: &Paper) -> Result<Markup> {
        let verdict = document.sections.first().map_or("", |section| &section.page.verdict);
        Ok(html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    title { "ctxdive: " (excerpt(&self.text(verdict), 80)) }
                    link rel="icon" href="data:,";
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    main {
                        p.brand { "ctxdive" }
                        @for section in document.sections.iter().take(self.most) { (self.section(section)?) }
                        (self.left_out(document.sections.len(), "results"))
                    }
                    script { (PreEscaped(SCRIPT)) }
                }
            }
        })
    }

    fn section(&self, Section { page, figures, details }: &Section) -> Result<Markup> {
        let verdict = self.text(&page.verdict);
        let (lead, rest) =
            verdict.split_at(verdict.find(". ").map_or(verdict.len(), |end| end + 1));
        let is_short = page
            .tables
            .iter()
            .filter(|it| !it.is_folded)
            .flat_map(Table::rows)
            .nth(SHORT_TABLES)
            .is_none();
        let tables = html! {
            @for table in page.tables.iter().take(self.most) {
                @if table.is_folded {
                    details.more { summary { (self.text(&table.title)) } (self.table(table)) }
                } @else { (self.table(table)) }
            }
            (self.left_out(page.tables.len(), "tables"))
        };
        Ok(html! {
            article {
                header {
                    h1 { (prose(lead)) @if !rest.is_empty() { span { (prose(rest)) } } }
                    @for subject in page.subjects.iter().take(self.most) { p { (prose(&self.text(subject))) } }
                }
                @if is_short { (tables) }
                (self.findings(&page.findings))
                @if !figures.is_empty() {
                    div.figures { @for figure in figures.iter().take(self.most) { (self.figure(figure)?) } }
                    (self.left_out(figures.len(), "charts"))
                }
                @if !is_short { (tables) }
                @if details.iter().any(|details| !details.facts.is_empty()) {
                    h2 { "Setup" }
                    div.setups { @for details in details.iter().take(self.most) { (self.details(details)) } }
                }
            }
        })
    }

    fn findings(&self, findings: &[Written]) -> Markup {
        let (open, folded) = findings.split_at(findings.len().min(OPEN_FINDINGS));
        let list = |findings: &[Written]| {
            html! { ul.findings { @for finding in findings.iter().take(self.most) { li { (self.finding(&finding.message)) } } } }
        };
        html! {
            @if !open.is_empty() { (list(open)) }
            @if !folded.is_empty() {
                details.more {
                    summary { "More findings (" (folded.len()) ")" }
                    (list(folded))
                    (self.left_out(folded.len(), "findings"))
                }
            }
        }
    }

    /// Its further lines are a log or a list.
    fn finding(&self, finding: &str) -> Markup {
        let text = self.text(finding);
        let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
        html! {
            (prose(first))
            @if !rest.is_empty() { pre { (rest) } }
        }
    }

    fn table(&self, table: &Table) -> Markup {
        let (flush_left, (rows, left_out)) = (table.flush_left(), table.rows_within(self.most));
        let essential = table.essential_columns();

        let class = |index: usize| {
            let classes = [("text", flush_left[index]), ("essential", essential.contains(&index))];
            let classes: Vec<_> = classes.iter().filter(|it| it.1).map(|it| it.0).collect();
            (!classes.is_empty()).then(|| classes.join(" "))
        };
        html! {
            section.table {
                @if !table.title.is_empty() { h2 { (self.text(&table.title)) } }
                @if !table.columns.is_empty() {
                    div.scroll { table {
                        thead { tr {
                            @for (index, column) in table.columns.iter().enumerate() {
                                th class=[class(index)] { (self.text(&column.name)) " " small { (column.unit) } }
                            }
                        } }
                        tbody { @for cells in rows { tr {
                            th.text scope="row" { (self.text(cells[0])) }
                            @for (index, cell) in cells.iter().enumerate().skip(1) { td class=[class(index)] { (self.text(cell)) } }
                        } } }
                    } }
                }
                @if let Some(note) = left_out { p.note { (note) } }
                @if !table.notes.is_empty() { p.note { (prose(&self.text(&table.notes.join(" ")))) } }
                (self.commands(&table.commands))
            }
        }
    }

    fn commands(&self, commands: &[(String, String)]) -> Markup {
        html! {
            @for (caption, line) in commands.iter().take(self.most) {
                p.caption { (self.text(caption.trim_end_matches(':'))) }
                pre { @for word in pasteable(line, self.privacy).split_inclusive(' ') {
                    @if word.starts_with('-') && !word.contains('\n') { span.word { (word) } } @else { (word) }
                } }
            }
        }
    }

    fn details(&self, details: &Details) -> Markup {
        html! {
            section {
                @if !details.title.is_empty() { h3 { (self.text(&details.title)) } }
                dl { @for (name, fact) in &details.facts { dt { (name) } dd { (self.text(fact)) } } }
                (self.commands(&details.commands))
            }
        }
    }

    fn figure(&self, figure: &Illustration) -> Result<Markup> {
        let is_wide =
            matches!(&figure.drawing, Drawing::Grid(grid) if grid.columns.len() > NARROW_GRID);
        Ok(html! {
            figure.wide[is_wide] {
                figcaption { h2 { (self.text(&figure.title)) } p.note { (self.text(&figure.caption)) } }
                @match &figure.drawing {
                    Drawing::Chart(chart) => (self.chart(chart, &figure.title)?),
                    Drawing::Grid(grid) => (self.grid(grid)),
                }
            }
        })
    }

    fn chart(&self, whole: &Chart, title: &str) -> Result<Markup> {
        let (chart, omission) =
            whole.reduced(self.most, self.palette, |text| self.text(text).replace('\n', " "));
        // With no `<` in it, nothing can end the element early.
        let json = serde_json::to_string(&chart)?.replace('<', r"\u003c");
        Ok(html! {
            div.chart role="img" aria-label={ (self.text(title)) ". The table below has its values." } {
                script type="application/json" { (PreEscaped(json)) }
            }
            @if chart.names_traces() {
                ul.legend { @for trace in &chart.traces {
                    li { (key(&trace.look)) (trace.name) }
                } }
            }
            @if let Some(omission) = omission { p.note { (omission) } }
            details.values { summary { "Table" } (Self { most: self.most * MOST_TRACES, ..*self }.table(&chart.table())) }
        })
    }

    fn grid(&self, grid: &Grid) -> Markup {
        html! {
            div.scroll { table.grid {
                thead { tr {
                    th.text { (grid.corner) }
                    @for (name, under) in grid.columns.iter().take(self.most) { th { (self.text(name)) " " small { (under) } } }
                } }
                tbody { @for (name, cells) in grid.rows.iter().take(self.most) { tr {
                    th.text scope="row" { (self.text(name)) }
                    @for cell in cells.iter().take(self.most) {
                        @match cell {
                            Some(cell) => td class=(cell.tone.name()) {
                                details name="cell" { summary { (self.text(&cell.text)) } (self.text(&cell.detail)) }
                            },
                            None => td {},
                        }
                    }
                } } }
            } }
            (self.left_out(grid.rows.len(), "rows"))
            (self.left_out(grid.columns.len(), "columns"))
        }
    }
}

/// A trace in small, for the legend.
fn key(Look { colour, dashes, dots }: &Look) -> Markup {
    let lengths = |dashes: &[u8]| Vec::from_iter(dashes.iter().map(u8::to_string)).join(" ");
    let width = if dashes.is_some() { 36 } else { 12 };
    html! {
        svg width=(width) height="12" aria-hidden="true" style={ "color: var(--" (colour) ")" } {
            @if let Some(dashes) = dashes { path d="M0 6H36" stroke-dasharray=(lengths(dashes)) {} }
            @if *dots { circle cx=(width / 2) cy="6" r="4" {} }
            @if dashes.is_none() && !dots { rect width="12" height="12" rx="2" {} }
        }
    }
}

/// What stands between backticks is code, and no line breaks between the hyphens of a flag.
fn prose(text: &str) -> Markup {
    let paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @for (index, part) in text.split(|c| paired && c == '`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else {
                @for word in part.split_inclusive(' ') {
                    @if word.starts_with("--") { span.word { (word) } } @else { (word) }
                }
            }
        }
    }
}
