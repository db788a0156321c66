//! The report of `ctxdive compare`.

use super::page::{Page, Table, marked};
use super::words::{aspect, comparison_headline, of_sides, signed_percent};
use crate::judge::Finding;
use crate::judge::compare::{Change, Comparison, Lead, Placed, SideValues, Word};
use crate::judge::findings::{Remark, Versus};
use crate::record::{Side, Unit};
use crate::text::{counted, excerpt, figure, in_unit, percent, short_depth};

pub fn page(result: &Comparison) -> Page {
    let mut tables = Vec::new();
    for rows in result.changes.chunk_by(|a, b| a.side == b.side) {
        let (counts, measured): (Vec<_>, Vec<_>) =
            rows.iter().partition(|row| !row.metric.definition().has_interval);
        let decides = |row: &&Change| row.gated && matches!(row.word, Word::Worse | Word::Better);
        let (changed, counts): (Vec<_>, Vec<_>) = counts.into_iter().partition(decides);
        let (speeds, costs): (Vec<_>, Vec<_>) =
            measured.into_iter().partition(|row| row.metric.is_speed());
        let heading = format!("{} against {}", rows[0].side, result.sides[0].series.name);
        // In this order, what a pasted report does not fold away is what the verdict rests on.
        let own = [
            table_of_counts("Counts that changed", &changed),
            table_of_measurements("Speed", &speeds, result),
            table_of_counts(if changed.is_empty() { "Counts" } else { "Other counts" }, &counts),
            table_of_measurements("Other", &costs, result),
        ];
        for mut table in own.into_iter().filter(|table| !table.columns.is_empty()) {
            table.title = format!("{}: {heading}", table.title);
            table.explain_marks();
            if table.has_mark('(') {
                table.notes.push("A word in brackets does not count towards the verdict.".into());
            }
            tables.push(table);
        }
    }
    // The headline has said the gravest already.
    let is_news = |placed: &&Placed| match (&placed.finding, &result.headline.lead) {
        (
            Finding::Versus(Versus::Rows {
                gravest,
                remark: Remark::Worse | Remark::Better | Remark::Wavers,
                ..
            }),
            Lead::Worse(lead) | Lead::Better(lead) | Lead::Wavers(lead),
        ) => !gravest.is_same_row(lead),
        _ => true,
    };
    Page {
        verdict: comparison_headline(&result.headline),
        subjects: result
            .sides
            .iter()
            .enumerate()
            .map(|(at, side)| subject(result, at, side))
            .collect(),
        tables,
        findings: of_sides(result.findings.0.iter().filter(is_news)),
    }
}

/// A side, by what sets it apart from the others.
fn subject(result: &Comparison, at: usize, side: &Side) -> String {
    let own = result.differences.iter().filter_map(|difference| {
        Some(format!(
            "{} {}",
            aspect(difference.aspect),
            excerpt(difference.values[at].as_ref()?, 300)
        ))
    });
    let name = format!("{}{}", side.series.name, if at == 0 { " (baseline)" } else { "" });
    match own.collect::<Vec<_>>().join("; ") {
        own if !own.is_empty() => format!("{name}: {own}"),
        _ if side.setup.is_empty() => format!("{name}: imported"),
        _ if at == 0
            || !result.differences.is_empty()
            || result.sides.iter().any(|side| side.setup.is_empty()) =>
        {
            name
        }
        _ => format!("{name}: no difference seen in build, model or settings"),
    }
}

fn table_of_counts(title: &str, rows: &[&Change]) -> Table {
    let mut table = values(rows, |values| values.summary.median);
    table.add("", "", rows, |row| Some(word(row)));
    Table { title: title.into(), ..table }
}

fn table_of_measurements(title: &str, rows: &[&Change], result: &Comparison) -> Table {
    // No disk reads on either side is the usual case, and would fill a row for every depth.
    let is_nothing =
        |row: &&Change| row.baseline.summary.max == 0.0 && row.candidate.summary.max == 0.0;
    let rows: Vec<_> = rows.iter().copied().filter(|row| !is_nothing(row)).collect();
    let mut table = values(&rows, |values| values.summary.geometric_mean());
    table.add("change", "", &rows, |row| row.change.map(signed_percent));
    table.add("95% interval", "", &rows, |row| {
        let interval = row.interval?;
        Some(format!("{} to {}", signed_percent(interval.low), signed_percent(interval.high)))
    });
    table.add("", "", &rows, |row| Some(word(row)));
    let visits = |values: fn(&Change) -> &SideValues| {
        counted(rows.iter().map(|row| values(row).summary.n).max().unwrap_or(0), "visit")
    };
    table.notes.push(format!(
        "Geometric means over up to {} to the baseline and {} to this side. Worse and better mean \
         that the whole interval lies beyond {}.",
        visits(|row| &row.baseline),
        visits(|row| &row.candidate),
        signed_percent(result.tolerance).replace('+', "±")
    ));
    Table { title: title.into(), ..table }
}

fn values(rows: &[&Change], typical: fn(&SideValues) -> f64) -> Table {
    let cell = |row: &Change, values: &SideValues| {
        let about = row.metric.definition();
        let shown = match about.unit {
            Unit::Share(_) if !about.has_interval => percent(values.summary.mean),
            Unit::Seconds => figure(typical(values)),
            unit => in_unit(typical(values), unit),
        };
        Some(marked(shown, Some(values.source)))
    };
    let mut table = Table::default();
    table.add("metric", "", rows, |row| Some(excerpt(&row.name(), 36)));
    table.add("depth", "", rows, |row| row.shown_depth().map(short_depth));
    table.add("unit", "", rows, |row| Some(row.metric.definition().unit.symbol().into()));
    table.add("baseline", "", rows, |row| cell(row, &row.baseline));
    table.add("this side", "", rows, |row| cell(row, &row.candidate));
    table
}

fn word(row: &Change) -> String {
    let word = match row.word {
        _ if row.not_comparable.is_some() => "not alike",
        Word::Worse if row.gated => "WORSE",
        Word::Worse => "worse",
        Word::Better => "better",
        Word::Same => "same",
        Word::Inconclusive => "inconclusive",
    };
    if row.gated { word.into() } else { format!("({word})") }
}
