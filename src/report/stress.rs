//! The page for `ctxdive stress`.

use super::page::{self, Page, Table, marked};
use super::words::said_once;
use super::words::stress::{answer, depth_label, kept_share, stress_headline};
use crate::judge::findings::Written;
use crate::judge::stress::{Row, StressResult};
use crate::measure::stress::{Cancel, Capacity, Interference, Service, StressStatus, TrialFigures};
use crate::record::{Record, StressPlan};
use crate::text::{duration, figure, grouped, percent, sentence, word};

pub fn page(record: &Record, result: &StressResult) -> Page {
    let Some(plan) = &record.run.plan.stress else { return Page::default() };
    let server = record.visits.values().find_map(|visit| visit.identity.as_ref());
    let is_one_of_several = plan.depths.len() * record.rounds() > 1;
    let label = |row: &Row| {
        let round =
            if record.rounds() > 1 { format!(" #{}", row.round + 1) } else { String::new() };
        format!("{} at {}{round}", row.trial, depth_label(row))
    };
    let table = |row: &Row| {
        let mut table = match &row.figures {
            TrialFigures::Capacity(it) => capacity(plan, it),
            TrialFigures::Interference(it) => interference(it),
            TrialFigures::Cancel(it) => cancel(it),
        };
        table.title = sentence(&label(row)).trim_end_matches('.').into();
        table.notes.splice(
            0..0,
            (is_one_of_several && row.status != StressStatus::Skipped).then(|| answer(plan, row)),
        );
        let gpu = row.usage.as_ref().and_then(page::gpu_peak);
        table.notes.extend(gpu.map(|peak| format!("The GPUs peaked at {peak}.")));
        Some(table).filter(|table| !table.columns.is_empty())
    };
    let labelled = result.rows.iter().flat_map(|row| {
        row.findings.iter().map(move |it| {
            (
                (is_one_of_several && it.kind().is_about_its_row()).then(|| label(row)),
                Written::of(it),
            )
        })
    });
    Page {
        verdict: stress_headline(plan, &result.rows),
        subjects: Vec::from_iter(server.map(page::describe)),
        tables: result.rows.iter().filter_map(table).collect(),
        findings: said_once(labelled),
    }
}

fn capacity(plan: &StressPlan, Capacity { levels, .. }: &Capacity) -> Table {
    let mut table = Table::default();
    table.add("sessions", "", levels, |level| Some(level.sessions.to_string()));
    table.add("verdict", "", levels, |level| {
        Some(level.limit.map_or("holds".into(), |limit| format!("fails: {}", word(limit))))
            .filter(|_| level.holds.is_some())
    });
    table.add("turns", "", levels, |level| Some(level.turns.to_string()));
    table
        .add("refused", "", levels, |level| (level.refused > 0).then(|| level.refused.to_string()));
    table.add("reused", "prefix", levels, |level| {
        Some(marked(percent(level.reused?), level.reuse_source))
    });
    table.add("first", "token", levels, |level| level.first_token_s.map(duration));
    table.add("decode", "tok/s", levels, |level| level.decode_tps.map(figure));
    table.add("longest", "gap", levels, |level| level.longest_gap_s.map(duration));
    let pauses = match plan.think_s {
        None => "as real agents do".into(),
        Some(0.0) => "not at all".into(),
        Some(seconds) => duration(seconds),
    };
    table.notes.push(format!(
        "A count holds if 95% of its turns reuse their prefix, start within {} and run at {} \
         tok/s; the table has what 95% did. Sessions pause {pauses}.",
        duration(plan.max_first_token_s),
        plan.min_decode_tps
    ));
    table.explain_marks();
    table
}

fn interference(Interference { beside, alone, .. }: &Interference) -> Table {
    type Cell = fn(&Service) -> Option<String>;
    let mut rows: Vec<(&str, Cell)> = vec![
        ("running reply: longest gap", |it| it.longest_gap_s.map(duration)),
        ("running reply: speed", |it| it.decode_kept.map(kept_share)),
        ("newcomer: first token", |it| it.newcomer_ttft_s.map(duration)),
        ("warm session: first token", |it| it.warm_ttft_s.map(duration)),
        ("long prompt: first token", |it| it.long_ttft_s.map(duration)),
    ];
    rows.retain(|(_, cell)| cell(beside).or(cell(alone)).is_some());
    let mut table = Table::default();
    table.add("", "", &rows, |(name, _)| Some((*name).into()));
    table.add("alone", "", &rows, |(_, cell)| cell(alone));
    table.add("together", "", &rows, |(_, cell)| cell(beside));
    table
}

fn cancel(cancel: &Cancel) -> Table {
    let (mut table, rows) = (Table::default(), Vec::from_iter(cancel.freed_s.map(|_| cancel)));
    table.add("hung up", "after", &rows, |it| it.hung_up_s.map(duration));
    table.add("free again", "after", &rows, |it| it.freed_s.map(duration));
    table.add("retry sent", "tokens", &rows, |it| it.sent_tokens.map(grouped));
    table.add("retry kept", "tokens", &rows, |it| {
        Some(marked(grouped(it.kept_tokens?), it.kept_source))
    });
    table.add("retry's", "first token", &rows, |it| it.retry_ttft_s.map(duration));
    table.add("cold", "first token", &rows, |it| it.cold_ttft_s.map(duration));
    table.explain_marks();
    table
}
