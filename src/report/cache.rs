//! The report of `ctxdive cache`.

use std::collections::{BTreeMap, HashSet};

use super::figures::pattern_name;
use super::page::{self, NOT_JUDGED, Page, Table, marked};
use super::words::{cache_headline, said_once, watch};
use crate::judge::cache::{CacheResult, Cause, PatternRow};
use crate::judge::findings::Caching;
use crate::judge::findings::Written;
use crate::judge::{Finding, Kind};
use crate::measure::patterns::{CacheStatus, Fork};
use crate::measure::reuse::Rounding;
use crate::record::{Pattern, Record};
use crate::text::{duration, figure, grouped, short_depth, word};

/// A long replay shows only its costliest requests. `cache.json` has them all.
const MOST_REPLAYED: usize = 24;

pub fn page(record: &Record, result: &CacheResult) -> Page {
    let server = record.visits.values().find_map(|visit| visit.identity.as_ref());
    let (rows, left_out) = shown(&result.rows);
    let several_depths = record.run.plan.cache.as_ref().is_some_and(|cache| cache.depths.len() > 1);
    let name = |row: &PatternRow| pattern_name(row.pattern, row.case.as_deref(), result.is_watched);
    let label = |row: &PatternRow| match several_depths && row.pattern != Pattern::Replay {
        true => format!("{} at {}", name(row), short_depth(row.depth)),
        false => name(row),
    };
    // The same change made at every turn is shown once, under all its rows.
    let mut first_of = BTreeMap::new();
    let labelled = rows
        .iter()
        .flat_map(|row| row.findings.iter().map(move |finding| (row, finding)))
        .map(|(row, finding)| {
            let shown = match finding {
                Finding::Caching(Caching::Changed { difference, .. }) => *first_of
                    .entry((row.pattern, finding.kind(), finding.level(), &difference.place))
                    .or_insert(finding),
                _ => finding,
            };
            // A missed limit names its pattern, which may have no row.
            let is_its_own =
                finding.kind().is_about_its_row() && finding.kind() != Kind::Expectation;
            ((server.is_some() && is_its_own).then(|| label(row)), Written::of(shown))
        });
    let forks = rows.iter().filter_map(|row| row.fork.as_ref()).map(fork_table);
    Page {
        verdict: cache_headline(result),
        subjects: Vec::from_iter(server.map(page::describe)),
        tables: causes(&result.causes)
            .into_iter()
            .chain(server.map(|_| table(&rows, left_out, &name)))
            .chain(forks)
            .collect(),
        findings: said_once(labelled),
    }
}

fn shown(rows: &[PatternRow]) -> (Vec<&PatternRow>, usize) {
    let mut replayed: Vec<_> =
        (0..rows.len()).filter(|&index| rows[index].pattern == Pattern::Replay).skip(1).collect();
    replayed.sort_by_key(|&index| {
        std::cmp::Reverse((
            rows[index].status == CacheStatus::Failed,
            rows[index].missed_tokens,
            rows[index].blame.is_some(),
        ))
    });
    let hidden: HashSet<_> = replayed.into_iter().skip(MOST_REPLAYED).collect();
    (
        rows.iter()
            .enumerate()
            .filter(|(index, _)| !hidden.contains(index))
            .map(|(_, row)| row)
            .collect(),
        hidden.len(),
    )
}

fn causes(causes: &[Cause]) -> Option<Table> {
    let mut table = Table { title: "Causes, by what they cost".into(), ..Table::default() };
    table.add("cause", "", causes, |it| Some(watch::cause(it))).then_some(())?;
    table.add("requests", "", causes, |it| Some(grouped(it.requests as u64)));
    table.add("lost", "tokens", causes, |it| it.tokens.map(grouped));
    table.add("lost", "time", causes, |it| it.seconds.map(duration));
    Some(table)
}

fn table(rows: &[&PatternRow], left_out: usize, name: &dyn Fn(&PatternRow) -> String) -> Table {
    let expects = |row: &PatternRow| row.expected_cache_n > Some(0);
    let mut table = Table::default();
    table.add("pattern", "", rows, |row| Some(name(row)));
    table.add("depth", "tokens", rows, |row| row.effective_depth.map(grouped));
    table.add("reusable", "tokens", rows, |row| {
        Some(marked(grouped(row.expected_cache_n?), row.expected_source.filter(|_| expects(row))))
    });
    table.add("reused", "tokens", rows, |row| row.cache_n.map(grouped));
    table
        .add("lost", "tokens", rows, |row| row.missed_tokens.filter(|_| expects(row)).map(grouped));
    table.add("lost", "time", rows, |row| {
        let seconds = row.missed_seconds.filter(|&seconds| seconds >= 0.0005)?;
        Some(marked(duration(seconds), row.missed.map(|missed| missed.source)))
    });
    if table.add("reply", "lost", rows, |row| {
        Some(format!("{}/{}", row.reply_missed_tokens?, row.reply_tokens?))
    }) {
        table.notes.push("Reply lost is how much of the model's last reply was not reused.".into());
    }
    table.add("verdict", "", rows, |row| match row.status {
        CacheStatus::Ok if !expects(row) => Some("cold".into()),
        CacheStatus::Ok => {
            Some(row.reuse.map_or(NOT_JUDGED.into(), |reuse| marked(word(reuse), row.reuse_source)))
        }
        CacheStatus::NotApplicable => Some("n/a".into()),
        other => Some(word(other)),
    });
    table.add("cause", "", rows, |row| match row.rounding {
        Some(Rounding::Block(_)) => Some("block".into()),
        Some(Rounding::Checkpoint(_)) => Some("checkpoint".into()),
        None => row.blame.map(word),
    });
    table.explain_marks();
    if table.rows().flatten().any(|cell| cell == NOT_JUDGED) {
        table.notes.push("A loss is judged only where 4,096 tokens or more were reusable.".into());
    }
    if left_out > 0 {
        table.notes.push(format!(
            "cache.json has {} more requests, which lost no more than these.",
            grouped(left_out as u64)
        ));
    }
    let slots = rows.iter().filter_map(|row| row.slot);
    table.notes.extend(slots.filter_map(|slot| {
        Some(format!(
            "Saving {} bytes took {}, and restoring them {}.",
            grouped(slot.bytes?),
            duration(slot.save_s),
            duration(slot.restore_s?)
        ))
    }));
    table
}

fn fork_table(fork: &Fork) -> Table {
    let ways: Vec<_> = fork.median_seconds.iter().collect();
    let mut table = Table::default();
    table.add("fork", "", &ways, |(way, _)| Some(word(way)));
    table.add("computed", "tokens", &ways, |(way, _)| fork.computed_tokens[way].map(grouped));
    table.add("waiting", "", &ways, |(_, phases)| phases.waiting.map(duration));
    table.add("prefill", "", &ways, |(_, phases)| phases.prefill.map(duration));
    table.add("decode", "", &ways, |(_, phases)| phases.decode.map(duration));
    table.notes.push(
        "Medians, summed over the suffixes: from nothing, from the cached prefix, and with only a \
         tail left."
            .into(),
    );
    table.notes.extend(fork.winners_match.zip(fork.max_probability_delta).map(|(same, delta)| {
        format!(
            "{} first tokens win, and probabilities differ by at most {}.",
            if same { "The same" } else { "Different" },
            figure(delta)
        )
    }));
    table
}
