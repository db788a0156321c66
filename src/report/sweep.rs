//! The page for `ctxdive sweep`.

use std::collections::BTreeSet;

use super::labels::clipped_apart;
use super::page::{self, Page, Table, WIDTH};
use super::{columns, ladder};
use crate::judge::Kind;
use crate::judge::sweep::{Contender, Contest, Gain, Ranking, Set, SweepResult};
use crate::record::{Metric, Record, Source, Unit, value_text};
use crate::text::{counted, excerpt, figure, word};

/// Beyond these, a table keeps only baselines and the front.
const MOST_ROWS: usize = 20;

pub fn of_record(record: &Record, result: &SweepResult) -> Page {
    let mut page = page(&Ranking::of(&[Set { label: String::new(), rows: result.rows.clone() }]));
    let rows = || result.rows.iter();
    if let Some(last) =
        page.tables.last_mut().filter(|_| rows().any(|row| row.accept_length > Some(1.0)))
    {
        let loops = rows().any(|row| row.has(Kind::Looping));
        last.notes.push(ladder::drafts_note(&record.run.plan.ladder.corpus, loops));
    }
    if !result.has_ended {
        page.verdict += " The sweep is not finished.";
    }
    let servers = record.visits.values().filter_map(|visit| visit.identity.as_ref());
    page.subjects.extend(servers.map(page::describe).collect::<BTreeSet<_>>());
    let shard = record.run.plan.sweep.as_ref().and_then(|sweep| sweep.shard);
    page.subjects.extend(shard.map(|it| format!("shard {} of {}", it.number, it.count)));
    page
}

pub fn page(ranking: &Ranking) -> Page {
    let mut tables: Vec<_> = ranking.groups.iter().map(|group| table(ranking, group)).collect();
    if let Some(last) = tables.last_mut() {
        last.notes.push(legend(ranking));
    }
    let hardware = ranking.sets.iter().filter_map(|set| {
        let hardware = excerpt(set.rows.iter().find_map(|row| row.hardware.as_ref())?, WIDTH);
        Some(if ranking.sets.len() > 1 { format!("{}: {hardware}", set.label) } else { hardware })
    });
    Page {
        verdict: ranking.verdict(),
        subjects: hardware.collect(),
        tables,
        findings: ranking.remarks(),
    }
}

fn table(ranking: &Ranking, group: &Contest) -> Table {
    let is_shown = |(place, entry): &(usize, &Contender)| {
        *place < MOST_ROWS || entry.on_front || entry.is_baseline()
    };
    let shown: Vec<_> = group.entries.iter().enumerate().filter(is_shown).map(|it| it.1).collect();
    let tied = |value, tie| if tie == Some(true) { format!("={value}") } else { value };
    let times = |entry: &Contender, change: Option<Gain>| {
        let change = change.filter(|_| !entry.is_baseline())?;
        Some(format!(
            "{}{:.2}×",
            if change.is_tie() == Some(true) { "~" } else { "" },
            change.ratio
        ))
    };
    let mut table = Table { title: format!("At {}", group.job()), ..Table::default() };
    table.add("setting", "", &shown, |_| Some(String::new()));
    table.add_names("from", 12, &shown, |entry| {
        (ranking.sets.len() > 1).then(|| entry.set.label.clone())
    });
    let figure_of = |entry: &&Contender, metric| {
        let source =
            entry.rows.iter().filter_map(|row| Some(row.measurements.get(metric)?.source)).max();
        Some(source.unwrap_or(Source::Server).of(entry.median(|row| row.figure(metric))?))
    };
    let about = group.by.definition();
    let unit = if about.unit == Unit::Seconds { "" } else { about.unit.symbol() };
    table.add(about.label, unit, &shown, |entry| {
        Some(tied(columns::cell(group.by, figure_of(entry, group.by)?), entry.ties_fastest))
    });
    table.add("speed-up", "", &shown, |entry| times(entry, entry.speed_up));
    if group.by != Metric::DecodeTps {
        table.add("decode", "tok/s", &shown, |entry| Some(figure(entry.decode.median)));
    }
    table.add("each", "tok/s", &shown, |entry| {
        entry.median(|row| row.speed_tok_s).filter(|_| group.concurrency > 1).map(figure)
    });

    if shown.iter().any(|entry| entry.median(|row| row.accept_length) > Some(1.0)) {
        table.add("tokens", "a step", &shown, |entry| {
            entry.median(|row| row.accept_length).map(figure)
        });
    }
    let is_beside =
        |metric: Metric| metric.is_timed() && ![Metric::DecodeTps, group.by].contains(&metric);
    columns::add(&mut table, &shown, is_beside, figure_of);
    // The last table's legend speaks for all.
    table.notes.clear();
    table.add("joules", "a token", &shown, |entry| {
        Some(tied(figure(entry.joules.as_ref()?.median), entry.ties_cheapest))
    });
    table.add("energy", "", &shown, |entry| times(entry, entry.energy));

    table.add("front", "", &shown, |entry| entry.on_front.then(|| "yes".into()));
    table.add("predicts", "", &shown, |entry| {
        entry.rows.iter().find_map(|row| Some(word(row.fidelity.as_ref()?.word)))
    });
    name_the_rows(&mut table, &shown);
    if shown.len() < group.entries.len() {
        let hidden = group.entries.len() - shown.len();
        table.notes.push(format!("sweep.jsonl also has {}.", counted(hidden, "slower setting")));
    }
    table.commands = launch_lines(ranking, group);
    table
}

/// The first column gets the width that the figures leave.
fn name_the_rows(table: &mut Table, entries: &[&Contender]) {
    let width = |text: &str| text.chars().count();
    let room = table.room().max(16);
    let mut labels: Vec<_> = entries.iter().map(|entry| entry.label()).collect();
    if labels.iter().any(|label| width(label) > room) {
        let settings = entries.iter().map(|entry| &entry.rows[0].settings);
        let names: Vec<_> = settings
            .max_by_key(|values| values.len())
            .into_iter()
            .flatten()
            .map(|it| it.0)
            .collect();
        let values = |entry: &&Contender| {
            let own = names.iter().filter_map(|&name| entry.rows[0].settings.get(name));
            let words = entry.is_baseline().then(|| "baseline".into()).into_iter();
            words.chain(own.map(value_text)).collect::<Vec<_>>().join(" ")
        };
        labels = clipped_apart(&Vec::from_iter(entries.iter().map(values)), room);
        let names: Vec<_> = names.into_iter().map(String::as_str).collect();
        table.notes.push(format!("A setting is its {}.", names.join(", ")));
    }
    table.columns[0].cells = labels;
}

fn launch_lines(ranking: &Ranking, group: &Contest) -> Vec<(String, String)> {
    let winners = match group.cheapest() {
        None => vec![("Fastest", 0)],
        Some(0) => vec![("Fastest and cheapest", 0)],
        Some(cheapest) => vec![("Fastest", 0), ("Cheapest", cheapest)],
    };
    let line = |(title, index): (&str, usize)| {
        let entry = &group.entries[index];
        // Where some repeats needed a fallback, that is the line which is known to start.
        let row = entry.rows.iter().max_by_key(|row| row.fallback.is_some())?;
        Some((format!("{title} is {}", ranking.name(entry)), row.launch.clone()?))
    };
    winners.into_iter().filter(|_| group.entries.len() > 1).filter_map(line).collect()
}

fn legend(ranking: &Ranking) -> String {
    let entries = || ranking.groups.iter().flat_map(|group| &group.entries);
    let sentences = [
        (true, "Figures are medians over the rounds, and decode is for all streams together."),
        (
            ranking.groups.iter().any(|group| group.by == Metric::TurnS),
            "A turn is the wait for 512 new tokens at the depth, and then for the reply.",
        ),
        (
            entries().any(|entry| entry.median(|row| row.figure(Metric::ClimbTps)).is_some()),
            "Avg prefill covers all the tokens from the depth before to this one.",
        ),
        (
            ranking.groups.iter().any(|group| group.relative),
            "Settings from several places are ordered by their ratio to their own baseline.",
        ),
        (
            entries().any(|entry| [entry.ties_fastest, entry.ties_cheapest].contains(&Some(true))),
            "= marks a gap to the best that noise could explain; more --rounds may settle it.",
        ),
        (
            entries().filter(|entry| !entry.is_baseline()).any(|entry| {
                [entry.speed_up, entry.energy].iter().flatten().any(|it| it.is_tie() == Some(true))
            }),
            "~ marks a gap to the baseline that noise could explain.",
        ),
        (
            entries().flat_map(|entry| &entry.rows).any(|row| row.fidelity.is_some()),
            "Predicts holds the next token's probabilities against the baseline's, or else the \
             first setting's.",
        ),
        (
            entries().any(|entry| entry.on_front),
            "A setting is on the front if no other decodes both faster and cheaper.",
        ),
    ];
    let said: Vec<_> = sentences.iter().filter(|it| it.0).map(|it| it.1).collect();
    said.join(" ")
}
