//! The report of `ctxdive compare`.

use anyhow::{Context, Result};

use super::Report;
use super::page::{Page, Table, marked};
use crate::analysis::compare::{Change, Comparison, Values, Word, about, signed_percent};
use crate::record::{Metric, Record, Side};
use crate::text::{counted, excerpt, figure, grouped, percent, short_depth};

pub fn report(record: &Record) -> Result<Report> {
    let result = Comparison::of(record)
        .context("run.json is damaged: its sides are not those of its plan")?;
    Report::new(record.run.plan.command, &result, page(&result), result.outcome)
}

fn page(result: &Comparison) -> Page {
    let mut tables = Vec::new();
    for rows in result.changes.chunk_by(|a, b| a.side == b.side) {
        let (counts, measured): (Vec<_>, Vec<_>) = rows.iter().partition(|row| is_count(row));
        let decides = |row: &&Change| row.gated && matches!(row.word, Word::Worse | Word::Better);
        let (changed, counts): (Vec<_>, Vec<_>) = counts.into_iter().partition(decides);
        let (speeds, costs): (Vec<_>, Vec<_>) =
            measured.into_iter().partition(|row| row.is_speed());
        let heading = format!("{} against {}", rows[0].side, result.sides[0].series.name);
        // In this order, what a pasted report does not fold away is what the verdict rests on.
        let own = [
            table_of_counts("Counts that changed", &changed),
            table_of_measurements("Speed", &speeds, result),
            table_of_counts(if changed.is_empty() { "Counts" } else { "Other counts" }, &counts),
            table_of_measurements("Cost", &costs, result),
        ];
        for mut table in own.into_iter().filter(|table| !table.columns.is_empty()) {
            table.title = format!("{}: {heading}", table.title);
            table.explain_inferred();
            if table.has_mark('(') {
                table.notes.push("A word in brackets does not count towards the verdict.".into());
            }
            tables.push(table);
        }
    }
    // The headline has said the gravest already.
    let is_news = |message: &&String| {
        !result.headline.contains(message.split(". ").next().unwrap_or(message))
    };
    let messages = result.findings.iter().map(|finding| &finding.message);
    Page {
        verdict: result.headline.clone(),
        subjects: result
            .sides
            .iter()
            .enumerate()
            .map(|(at, side)| subject(result, at, side))
            .collect(),
        tables,
        findings: messages.filter(is_news).cloned().collect(),
    }
}

/// A side, by what sets it apart from the others.
fn subject(result: &Comparison, at: usize, side: &Side) -> String {
    let own = result.differences.iter().filter_map(|difference| {
        Some(format!("{} {}", difference.name(), excerpt(difference.values[at].as_ref()?, 300)))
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

fn is_count(row: &Change) -> bool {
    use Metric::*;
    matches!(
        row.metric,
        DeepestDepth | MissedTokens | SampleMissedTokens | CorrectAnswers | ControlAnswers
    )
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
    let visits = |values: fn(&Change) -> &Values| {
        counted(rows.iter().map(|row| values(row).summary.n).max().unwrap_or(0), "visit")
    };
    table.notes.push(format!(
        "Geometric means over up to {} to the baseline and {} to this side. Worse and better mean that the whole interval lies beyond {}.",
        visits(|row| &row.baseline),
        visits(|row| &row.candidate),
        signed_percent(result.tolerance).replace('+', "±")
    ));
    Table { title: title.into(), ..table }
}

fn values(rows: &[&Change], typical: fn(&Values) -> f64) -> Table {
    let cell = |row: &Change, values: &Values| {
        let shown = match about(row.metric).unit {
            "right" => percent(values.summary.mean),
            "taken" => percent(typical(values)),
            "tokens" | "bytes" => grouped(typical(values).round() as u64),
            _ => figure(typical(values)),
        };
        Some(marked(shown, Some(values.source)))
    };
    let mut table = Table::default();
    table.add("metric", "", rows, |row| Some(excerpt(&row.name(), 36)));
    table.add("depth", "", rows, |row| row.shown_depth().map(short_depth));
    table.add("unit", "", rows, |row| Some(about(row.metric).unit.into()));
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
