//! The page for `ctxdive run`.

use super::page::{self, Page, Table, marked};
use super::words::{run_headline, said_once};
use super::{columns, fidelity};
use crate::judge::findings::{Fault, Skipped, Written};
use crate::judge::ladder::Row;
use crate::judge::run::RunResult;
use crate::judge::{Finding, Kind};
use crate::measure::ladder::Status;

use crate::prompt::Style;
use crate::record::{Metric, Record, Reuse};
use crate::text::{grouped, short_target, word};

pub fn page(record: &Record, result: &RunResult) -> Page {
    let plan = &record.run.plan;
    let label = |row: &Row| {
        // A row goes by the depth that it reached, and one that reached none by its target.
        let target = short_target(row.effective_depth.filter(|_| row.shrunk).or(row.target_tokens));
        if plan.rounds > 1 { format!("{target} #{}", row.round + 1) } else { target }
    };
    let server = record.visits.values().find_map(|visit| visit.identity.as_ref());
    // Nobody asked for a default target, so one beyond the window needs no row of dashes.
    let is_beyond = |it: &Finding| {
        matches!(
            it,
            Finding::Fault(Fault::NotMeasured(
                Skipped::NothingDeeperFits | Skipped::BeyondTheModel
            ))
        )
    };
    let is_shown = |row: &&Row| {
        !(plan.ladder.adds_rungs && matches!(&row.findings[..], [only] if is_beyond(only)))
    };
    let rows: Vec<_> = result.rows.iter().filter(is_shown).collect();
    let labelled = rows.iter().flat_map(|row| {
        row.findings.iter().map(move |finding| {
            (
                (server.is_some() && finding.kind().is_about_its_row()).then(|| label(row)),
                Written::of(finding),
            )
        })
    });
    Page {
        verdict: run_headline(result.summary.as_ref()),
        subjects: Vec::from_iter(server.map(page::describe)),
        tables: server
            .map(|_| table(&rows, &label, &plan.ladder.corpus))
            .into_iter()
            .chain(by_streams(&result.rows, &label))
            .chain(fidelity::saved(record.scoring_of(0)))
            .collect(),
        findings: said_once(labelled),
    }
}

fn table(rows: &[&Row], label: &dyn Fn(&Row) -> String, corpus: &str) -> Table {
    let get = |row: &&Row, metric| row.measurements.get(metric);
    let mut table = Table::default();
    table.add("stage", "", rows, |row| Some(label(row)));
    table.add("depth", "tokens", rows, |row| depth(row));
    table.add("reused", "tokens", rows, |row| reused(row));
    columns::add(&mut table, rows, |_| true, get);
    table.add("recall", "", rows, |row| {
        let recall = row.recall.filter(|recall| recall.count(None) < 3)?;
        Some(format!("{}/{}", recall.count(Some(true)), 3 - recall.count(None)))
    });
    table.add("GPU", "peak", rows, |row| page::gpu_peak(row.usage.as_ref()?));
    if rows.iter().any(|row| get(row, Metric::DraftAcceptRate).is_some()) {
        table.notes.push(drafts_note(corpus, rows.iter().any(|row| row.has(Kind::Looping))));
    }
    columns::explain(&mut table, rows, get);
    table
}

/// Each count of streams at each depth.
fn by_streams(rows: &[Row], label: &dyn Fn(&Row) -> String) -> Option<Table> {
    let cells: Vec<_> =
        rows.iter().flat_map(|row| row.by_streams.iter().map(move |it| (row, it))).collect();
    let mut table = Table { title: "By the number of streams at once".into(), ..Table::default() };
    table.add("stage", "", &cells, |(row, _)| Some(label(row))).then_some(())?;
    table.add("streams", "", &cells, |(_, it)| Some(it.streams.to_string()));
    let is_shown = |metric| {
        [
            Metric::DecodeTps,
            Metric::TotalDecodeTps,
            Metric::PrefillTps,
            Metric::ColdPrefillTps,
            Metric::TtftS,
            Metric::ColdTtftS,
            Metric::GapLongestS,
        ]
        .contains(&metric)
    };
    columns::add(&mut table, &cells, is_shown, |(_, it), metric| it.measurements.get(metric));
    // The table above has explained the columns.
    table.notes.clear();
    table.explain_marks();
    Some(table)
}

pub fn drafts_note(corpus: &str, loops: bool) -> String {
    let text =
        Style::from_name(corpus).map_or("your own".into(), |_| format!("generated {corpus}"));
    let flattered = if loops { ", and a reply that loops flatters them" } else { "" };
    format!("Drafts depend on the text, which is {text}{flattered}.")
}

fn depth(row: &Row) -> Option<String> {
    Some(match (row.status, row.measurements.get(Metric::Depth)) {
        (_, Some(depth)) => columns::cell(Metric::Depth, depth),
        (Status::Ok, None) => "unknown".into(),
        (other, None) => word(other),
    })
}

fn reused(row: &Row) -> Option<String> {
    let in_words = || {
        row.reuse.map(|reuse| match reuse {
            Reuse::Full => "all",
            Reuse::Rounded => "most",
            Reuse::Partial => "some",
            Reuse::Lost => "none",
            Reuse::Unknown => "unknown",
        })
    };
    Some(marked(
        row.cache_n.map(grouped).or_else(|| in_words().map(str::to_owned))?,
        row.sources.reuse,
    ))
}
