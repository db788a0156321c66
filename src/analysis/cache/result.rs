//! The result of `ctxdive cache`: is the cache broken?

use super::{CacheRow, CacheStatus};
use crate::analysis::reuse::Reuse;
use crate::analysis::{Kind, Outcome, gate, visit_findings};
use crate::record::{FailureKind, Layer, Pattern, Record, Visit, VisitId};
use crate::text::{grouped, list};

/// What every working cache does. The other patterns inform, unless `[expect]` names them.
const ESSENTIAL: [Pattern; 4] =
    [Pattern::Repeat, Pattern::Grow, Pattern::Turn, Pattern::Regenerate];

pub struct CacheResult {
    pub rows: Vec<CacheRow>,
    pub headline: String,
    pub outcome: Outcome,
}

impl CacheResult {
    pub fn of(record: &Record) -> Self {
        let (plan, visit) = (&record.run.plan, record.visit(VisitId { variant: 0, round: 0 }));
        let mut rows = super::rows(plan, visit);
        for row in rows.iter_mut().filter(|row| {
            visit.finished && plan.expect.patterns.contains(&row.pattern) && counts(row)
        }) {
            if !keeps_its_cache(row) {
                row.findings.push(gate::missed(
                    "patterns",
                    format!("{} is not seen to keep its cache", row.pattern),
                ));
            }
        }
        // One file may serve both a replay and the built-in patterns.
        let chosen = plan.cache.as_ref().map_or(&[][..], |cache| &cache.patterns);
        let not_run: Vec<_> = (plan.expect.patterns.iter())
            .filter(|&&pattern| {
                pattern != Pattern::Replay && !chosen.is_empty() && !chosen.contains(&pattern)
            })
            .map(|pattern| gate::missed("patterns", format!("{pattern} was not among those run")))
            .collect();
        if let Some(first) = rows.first_mut() {
            first.findings.extend(not_run.into_iter().filter(|_| visit.finished));
            first.findings.extend(
                visit_findings::abandoned(visit)
                    .into_iter()
                    .chain(visit_findings::of_server(visit)),
            );
        }
        let (headline, outcome) =
            verdict(visit, &rows, plan.cache.as_ref().is_some_and(|cache| cache.named));
        Self { rows, headline, outcome }
    }
}

fn keeps_its_cache(row: &CacheRow) -> bool {
    let is_no_fault = row.rounding.is_some() || row.blame == Some(Layer::Tokenizer);
    row.expected_cache_n == Some(0)
        || row.reuse == Some(Reuse::Full)
        || (is_no_fault && !is_loss(row))
}

/// Of `repeat`, only the last request does.
fn counts(row: &CacheRow) -> bool {
    row.pattern != Pattern::Repeat || !matches!(row.case.as_deref(), Some("first" | "second"))
}

fn is_loss(row: &CacheRow) -> bool {
    counts(row) && matches!(row.reuse, Some(Reuse::Lost | Reuse::Partial))
}

fn names<'a>(rows: impl Iterator<Item = &'a CacheRow>) -> Option<String> {
    let patterns: std::collections::BTreeSet<_> = rows.map(|row| row.pattern).collect();
    list(patterns.iter().map(ToString::to_string))
}

/// `are_named` says that the patterns were asked for by name.
fn verdict(visit: &Visit, rows: &[CacheRow], are_named: bool) -> (String, Outcome) {
    let has = |kind| rows.iter().flat_map(|row| &row.findings).any(|finding| finding.kind == kind);
    let is_broken = |row: &&CacheRow| {
        is_loss(row) && ESSENTIAL.contains(&row.pattern) && row.blame == Some(Layer::Server)
    };
    let is_judged = |row: &&CacheRow| {
        row.reuse.is_some_and(|reuse| reuse != Reuse::Unknown)
            || row.difference.is_some()
            || row.rounding.is_some()
    };
    let failed = names(rows.iter().filter(|row| row.status == CacheStatus::Failed));
    let named = rows
        .chunk_by(|a, b| (a.pattern, a.depth) == (b.pattern, b.depth))
        .filter(|trial| are_named && trial[0].pattern != Pattern::Replay);
    let verdicts = |trial: &[CacheRow]| -> Vec<_> {
        trial.iter().filter(|row| counts(row) && is_judged(row)).map(|row| row.reuse).collect()
    };
    let firsts = |applies: &dyn Fn(&[Option<Reuse>]) -> bool| {
        names(named.clone().filter(|trial| applies(&verdicts(trial))).map(|trial| &trial[0]))
    };
    let all_lost = firsts(&|all| !all.is_empty() && all.iter().all(|&it| it == Some(Reuse::Lost)));
    let unjudged = firsts(&|all| all.is_empty());
    let not_run = names(rows.iter().filter(|row| row.status == CacheStatus::Skipped));
    // At a shallow depth a hit can be seen but a loss cannot be judged.
    let shallow_loss = rows.iter().any(|row| {
        counts(row)
            && ESSENTIAL.contains(&row.pattern)
            && row.reuse.is_none()
            && row.blame == Some(Layer::Server)
            && row.rounding.is_none()
    });
    let (mut headline, outcome) = if has(Kind::WrongHit) {
        ("The cache gives wrong answers.".to_owned(), Outcome::Failed)
    } else if let Some(broken) = names(rows.iter().filter(is_broken)) {
        (
            format!("The cache is broken: the server recomputes matching tokens in {broken}."),
            Outcome::Failed,
        )
    } else if let Some(lost) = all_lost {
        (format!("The cache is lost entirely in {lost}."), Outcome::Failed)
    } else if visit.abandoned_for(FailureKind::ModelNotChosen).is_some() {
        ("Nothing was measured.".to_owned(), Outcome::Misused)
    } else if shallow_loss {
        (
            "The server recomputes matching tokens, but under 4,096 that is too shallow to judge."
                .to_owned(),
            Outcome::Unmeasured,
        )
    } else if rows.iter().any(|row| is_judged(&row)) {
        match (not_run, unjudged) {
            (Some(not_run), _) => (
                format!("No verdict: {not_run} did not run. {}", what_works(rows)),
                Outcome::Unmeasured,
            ),
            (_, Some(unjudged)) => (
                format!("No verdict: {unjudged} could not be judged. {}", what_works(rows)),
                Outcome::Unmeasured,
            ),
            _ if visit.abandoned.is_some() => (
                format!("No verdict: the run could not go on. {}", what_works(rows)),
                Outcome::Unmeasured,
            ),
            _ => (what_works(rows), Outcome::Passed),
        }
    } else if visit.probes.is_empty() {
        ("Nothing was measured.".to_owned(), Outcome::Unmeasured)
    } else {
        ("Whether the cache works is unknown.".to_owned(), Outcome::Unmeasured)
    };
    headline.extend(failed.as_ref().map(|failed| format!(" A request failed in {failed}.")));
    headline.extend(has(Kind::Expectation).then_some(" An [expect] limit is not met."));
    headline.extend((!visit.has_ended()).then_some(" The run is not finished."));
    (headline, if failed.is_some() || has(Kind::Expectation) { Outcome::Failed } else { outcome })
}

fn what_works(rows: &[CacheRow]) -> String {
    let (replayed, built_in): (Vec<_>, Vec<_>) =
        rows.iter().partition(|row| row.pattern == Pattern::Replay);
    let mut sentences = Vec::new();
    // Under 4,096 tokens a loss has no verdict, but one that a change explains is still plain to see.
    let loses = |row: &CacheRow| {
        is_loss(row)
            || (row.reuse.is_none()
                && row.difference.is_some()
                && row.cache_n.map(|cached| cached * 4) < row.expected_cache_n)
    };
    let lost_by = |pattern| built_in.iter().any(|row| row.pattern == pattern && loses(row));
    let kept = built_in.iter().copied().filter(|row| {
        matches!(row.reuse, Some(Reuse::Full | Reuse::Rounded)) && !lost_by(row.pattern)
    });
    sentences.extend(names(kept).map(|kept| format!("The cache works for {kept}.")));
    for (layer, who) in
        [(Layer::Server, "server"), (Layer::Template, "template"), (Layer::Client, "client")]
    {
        let lost =
            names(built_in.iter().copied().filter(|row| loses(row) && row.blame == Some(layer)));
        sentences.extend(lost.map(|lost| format!("The {who} loses it in {lost}.")));
        let replies = built_in.iter().copied().filter(|row| {
            row.reply_recomputed == Some(true) && !is_loss(row) && row.rounding.is_none()
        });
        let replies =
            names(replies.filter(|row| row.blame == Some(layer) && layer != Layer::Client));
        sentences.extend(
            replies.map(|patterns| {
                format!("The {who} keeps replies from being reused in {patterns}.")
            }),
        );
        let own: Vec<_> = replayed
            .iter()
            .filter(|row| {
                row.blame == Some(layer) && row.rounding.is_none() && row.reuse != Some(Reuse::Full)
            })
            .collect();
        let tokens = own
            .iter()
            .map(|row| row.missed_tokens)
            .sum::<Option<u64>>()
            .map_or(String::new(), |tokens| format!(", {} tokens in all", grouped(tokens)));
        sentences.extend((!own.is_empty()).then(|| {
            format!(
                "The {who} loses the cache in {} of {} requests{tokens}.",
                own.len(),
                replayed.len()
            )
        }));
    }
    if sentences.is_empty() {
        format!("No loss of cache was seen in {} requests.", rows.len())
    } else {
        sentences.join(" ")
    }
}
