//! The page for `ctxdive run`.

use super::page::{self, Page, Table, marked};
use crate::analysis::Kind;
use crate::analysis::rates::Spread;
use crate::analysis::reuse::Reuse;
use crate::analysis::run::RunResult;
use crate::analysis::stage::{StageRow, Status};
use crate::analysis::usage::Usage;
use crate::record::Record;
use crate::text::{duration, figure, grouped, percent, short_target, word};

pub fn report(record: &Record) -> anyhow::Result<super::Report> {
    let result = RunResult::of(record);
    super::Report::new(record.run.plan.command, &result.rows, page(record, &result), result.outcome)
}

fn page(record: &Record, result: &RunResult) -> Page {
    let rounds = record.run.plan.rounds;
    let label = |row: &StageRow| {
        let target = short_target(row.target_tokens);
        if rounds > 1 { format!("{target} #{}", row.round + 1) } else { target }
    };
    let server = record.visits.values().find_map(|visit| visit.identity.as_ref());
    let labelled = result.rows.iter().flat_map(|row| {
        row.findings.iter().map(move |finding| {
            ((server.is_some() && finding.kind.is_about_its_row()).then(|| label(row)), finding)
        })
    });
    Page {
        verdict: result.headline.clone(),
        subjects: Vec::from_iter(server.map(page::describe)),
        tables: Vec::from_iter(server.map(|_| table(&result.rows, &label))),
        findings: page::findings(labelled),
    }
}

fn table(rows: &[StageRow], label: &dyn Fn(&StageRow) -> String) -> Table {
    let rate = |spread: Option<Spread>| {
        spread.map(|spread| marked(figure(spread.median), Some(spread.source)))
    };
    let climb =
        |row: &StageRow| row.climb_tps().map(|rate| marked(figure(rate.value), Some(rate.source)));
    let time = |spread: Option<Spread>| spread.map(|spread| duration(spread.median));
    let mut table = Table::default();
    table.add("target", "", rows, |row| Some(label(row)));
    table.add("depth", "tokens", rows, depth);
    table.add("reused", "tokens", rows, reused);
    table.add("missed", "tokens", rows, |row| {
        row.missed_tokens.filter(|_| row.expected_cache_n > Some(0)).map(grouped)
    });
    if table.add("cold prefill", "tok/s", rows, |row| rate(row.cold_prefill_tps)) {
        table.notes.push("Prefill and first token are for the whole prompt, from nothing.".into());
    } else if table.add("climb", "tok/s", rows, climb) {
        table.notes.push("Climb is the prefill on the way up to the depth.".into());
    }
    table.add("prefill", "tok/s", rows, |row| rate(row.prefill_tps));
    table.add("decode", "tok/s", rows, |row| rate(row.decode_tps));
    table.add("total", "tok/s", rows, |row| rate(row.concurrency.as_ref()?.total_tps));
    let together = || rows.iter().filter_map(|row| row.concurrency.as_ref());
    if together().any(|all| all.total_tps.is_some() || all.climb_tps.is_some()) {
        table.notes.push("Decode is for each stream and total for all, while all of them decode. Climb and prefill are for all, until the last one's first token.".into());
    }
    table.add("first", "token", rows, |row| time(row.ttft_s.or(row.cold_ttft_s)));
    table.add("drafts", "taken", rows, drafts);
    table.add("recall", "", rows, |row| {
        row.recall
            .filter(|recall| recall.count(None) < 3)
            .map(|recall| format!("{}/{}", recall.count(Some(true)), 3 - recall.count(None)))
    });
    table.add("GPU", "peak", rows, |row| gpu(row.usage.as_ref()?));
    let computed = || rows.iter().filter_map(|row| row.prefill_tps.or(row.ttft_s)?.tokens);
    if let Some((least, most)) = computed().min().zip(computed().max()) {
        let tokens = if least == most {
            grouped(most)
        } else {
            format!("{} to {}", grouped(least), grouped(most))
        };
        let each = if together().next().is_some() { " in each stream" } else { "" };
        table.notes.push(format!(
            "Prefill and first token are for {tokens} tokens computed at the depth{each}."
        ));
    }
    table.explain_inferred();
    table
}

fn depth(row: &StageRow) -> Option<String> {
    match row.status {
        Status::Ok => {
            Some(row.effective_depth.map_or("unknown".into(), |depth| {
                marked(grouped(depth), row.sources.effective_depth)
            }))
        }
        other => Some(word(other)),
    }
}

fn reused(row: &StageRow) -> Option<String> {
    let shown = match (row.cache_n, row.reuse) {
        (_, Some(Reuse::Unknown)) => "unknown".into(),
        (Some(cached), _) => grouped(cached),
        (None, reuse) => match reuse? {
            Reuse::Full => "all",
            Reuse::Rounded => "most",
            Reuse::Partial => "some",
            _ => "none",
        }
        .into(),
    };
    Some(marked(shown, row.sources.reuse))
}

fn drafts(row: &StageRow) -> Option<String> {
    let looping = row.findings.iter().any(|finding| finding.kind == Kind::Looping);
    row.draft_accept_rate.map(|share| percent(share) + if looping { " loop" } else { "" })
}

/// Peaks, since a snapshot between stages misses the load.
fn gpu(usage: &Usage) -> Option<String> {
    let memory = usage.peak_gpu_memory_mib.map(|mib| format!("{:.1} GiB", mib / 1024.0));
    let parts: Vec<_> = [memory, usage.peak_power_w.map(|watts| format!("{watts:.0} W"))]
        .into_iter()
        .flatten()
        .collect();
    Some(parts.join(" ")).filter(|text| !text.is_empty())
}
