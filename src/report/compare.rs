//! The report of `ctxdive compare`.

use super::page::{Page, Table, marked};
use super::words::{aspect, comparison_headline, of_sides, signed_percent};
use crate::judge::Finding;
use crate::judge::compare::{Change, Comparison, Lead, NO_OWN_FLAGS, Placed, SideValues, Word};

use crate::judge::findings::{Remark, Versus};
use crate::record::{Aspect, Side, Unit};
use crate::text::{counted, excerpt, figure, in_unit, percent, short_depth};

pub fn page(result: &Comparison) -> Page {
    let of_sides_rows = result.changes.chunk_by(|a, b| a.side == b.side);
    let mut tables: Vec<_> = of_sides_rows.flat_map(|rows| tables(result, rows)).collect();
    tables.sort_by_key(|table| table.is_folded);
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

/// One side's: what changed, then what is open, and folded away what is the same.
fn tables(result: &Comparison, all: &[Change]) -> Vec<Table> {
    let names @ [baseline, side] = [result.sides[0].series.name.as_str(), &all[0].side];
    let rows = |is_chosen: &dyn Fn(&Change) -> bool| {
        let mut rows: Vec<_> =
            all.iter().filter(|row| row.fidelity.is_none() && is_chosen(row)).collect();
        rows.sort_by_key(|row| !(row.gated && has_changed(row)));
        rows
    };
    let is_count = |row: &Change| !row.metric.definition().has_interval;
    let is_same = |row: &Change| row.word == Word::Same && row.not_comparable.is_none();
    let is_cost = |row: &Change| !is_count(row) && !row.metric.is_timed();
    let counts = |rows: &[_]| table_of_counts(rows, names);
    let measurements = |rows: &[_]| table_of_measurements(rows, names, result.tolerance);
    let open =
        |topic, table| Table { title: format!("{topic}: {side} against {baseline}"), ..table };
    let folded = |noun, what: &str, table: Table| Table {
        title: format!("{what} for {side}: {}", counted(table.rows().count(), noun)),
        is_folded: true,
        ..table
    };

    let scored: Vec<_> =
        all.iter().filter_map(|row| Some((row.fidelity.as_ref()?, word(row)))).collect();
    let fidelity = super::fidelity::table(names, &scored);
    let is_news = all.iter().any(|row| row.fidelity.is_some() && (row.gated || !is_same(row)));
    let mut tables = vec![
        if is_news {
            open("Predictions", fidelity)
        } else {
            folded("depth", "The same predictions", fidelity)
        },
        open("Counts", counts(&rows(&|row| is_count(row) && !is_same(row)))),
        open("Speed", measurements(&rows(&|row| row.metric.is_timed() && !is_same(row)))),
        open("Other", measurements(&rows(&|row| is_cost(row) && has_changed(row)))),
        folded(
            "speed",
            "The same",
            measurements(&rows(&|row| row.metric.is_timed() && is_same(row))),
        ),
        folded("count", "The same", counts(&rows(&|row| is_count(row) && is_same(row)))),
        folded(
            "other figure",
            "No clear change",
            measurements(&rows(&|row| is_cost(row) && !has_changed(row))),
        ),
    ];
    tables.retain(|table| !table.columns.is_empty());
    for table in &mut tables {
        table.explain_marks();
        if table.has_mark('(') {
            table.notes.push("A word in brackets does not count towards the verdict.".into());
        }
    }
    tables
}

fn has_changed(row: &Change) -> bool {
    matches!(row.word, Word::Worse | Word::Better)
}

/// A side, by what sets it apart from the others.
fn subject(result: &Comparison, at: usize, side: &Side) -> String {
    let own = result.differences.iter().filter_map(|difference| {
        let value = excerpt(difference.values[at].as_ref()?, 300);
        Some(match difference.aspect {
            Aspect::Launch if value == NO_OWN_FLAGS => "launched with only the shared flags".into(),
            Aspect::Launch => format!("launched with {value}"),
            other => format!("{} {value}", aspect(other)),
        })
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
        _ if result.sides.iter().any(|side| side.launch.is_empty()) => {
            format!(
                "{name}: no difference seen in build or model; a running server's flags cannot be \
                 seen"
            )
        }
        _ => format!("{name}: no difference seen in build, model or settings"),
    }
}

fn table_of_counts(rows: &[&Change], names: [&str; 2]) -> Table {
    let mut table = values(rows, names, |values| values.summary.median);
    table.add("", "", rows, |row| Some(word(row)));
    table
}

fn table_of_measurements(rows: &[&Change], names: [&str; 2], tolerance: f64) -> Table {
    // No disk reads on either side is the usual case, and would fill a row for every depth.
    let is_nothing =
        |row: &&Change| row.baseline.summary.max == 0.0 && row.candidate.summary.max == 0.0;
    let rows: Vec<_> = rows.iter().copied().filter(|row| !is_nothing(row)).collect();
    let mut table = values(&rows, names, |values| values.summary.geometric_mean());
    table.add("change", "", &rows, |row| row.change.map(signed_percent));
    table.add("95% interval", "", &rows, |row| {
        let interval = row.interval?;
        Some(format!("{} to {}", signed_percent(interval.low), signed_percent(interval.high)))
    });
    table.add("", "", &rows, |row| Some(word(row)));
    let most = |count: fn(&Change) -> Option<usize>| rows.iter().filter_map(|row| count(row)).max();
    let visits = most(|row| Some(row.baseline.summary.n.max(row.candidate.summary.n))).unwrap_or(0);
    let basis = match most(|row| row.pairs) {
        Some(pairs) => {
            format!(
                "The sides took turns, for at most {} each at a depth.",
                counted(pairs, "sample")
            )
        }
        None if visits == 1 => "Each side was measured once.".into(),
        None => format!("Means over at most {visits} rounds."),
    };
    let limit = signed_percent(tolerance).replace('+', "±");
    table.notes.push(format!(
        "{basis} Worse and better mean that the whole interval lies beyond {limit}."
    ));
    table
}

fn values(rows: &[&Change], names: [&str; 2], typical: fn(&SideValues) -> f64) -> Table {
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
    let [baseline, side] = names;
    table.add(baseline, "", rows, |row| cell(row, &row.baseline));
    table.add(side, "", rows, |row| cell(row, &row.candidate));
    table
}

fn word(row: &Change) -> String {
    let word = match row.word {
        _ if row.not_comparable.is_some() => "not alike",
        Word::Worse if row.gated => "WORSE",
        Word::Worse => "worse",
        Word::Better => "better",
        Word::Differs if row.gated => "DIFFERS",
        Word::Differs => "differs",
        Word::Same => "same",
        Word::Inconclusive => "inconclusive",
    };
    if row.gated { word.into() } else { format!("({word})") }
}
