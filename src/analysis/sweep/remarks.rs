//! What to know before trusting a ranking. A sweep has hundreds of rows, so each thing is said once.

use std::collections::{BTreeMap, BTreeSet};

use super::verdict::job;
use super::{Ranking, Set, SweepRow};
use crate::analysis::{Finding, Kind};
use crate::text::{counted, excerpt, sentence};

/// The logs of further failures are left to `sweep.jsonl`.
const MOST_LOGS: usize = 3;
const MOST_NAMES: usize = 4;
/// llama.cpp's. It loads the model and says nothing more if it never drafts.
const DRAFT_MODEL_FLAGS: [&str; 3] = ["-md", "--model-draft", "--spec-draft-model"];

impl Ranking<'_> {
    /// The gravest first.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = self.failures();
        remarks.extend(
            [self.left_out(), self.unranked(), self.unrelated(), self.idle_drafts()]
                .into_iter()
                .flatten(),
        );
        remarks.extend(self.findings());
        remarks
    }

    /// Each with the name of its setting.
    fn rows(&self) -> impl Iterator<Item = (String, &SweepRow)> {
        let sets = self.sets.iter();
        sets.flat_map(|set: &Set| set.rows.iter().map(|row| (self.name_of(set, row), row)))
    }

    fn failures(&self) -> Vec<String> {
        let mut settings = BTreeMap::<_, Vec<_>>::new();
        for (name, row) in self.rows().filter(|(_, row)| !is_left_out(row)) {
            settings.entry(name).or_default().push(row);
        }
        let mut remarks = Vec::new();
        for (name, rows) in settings {
            let failed: Vec<_> = rows.iter().filter(|row| row.has_failed()).collect();
            let Some(first) = failed.first() else { continue };
            let extent = match failed.len() == rows.len() {
                true => "every time".into(),
                false => format!(
                    "in {} of {} rows, first at {}",
                    failed.len(),
                    rows.len(),
                    job(first.depth, first.streams())
                ),
            };
            let error = first.error.as_deref().unwrap_or_default();
            let error = if remarks.len() < MOST_LOGS { error } else { &excerpt(error, 70) };
            remarks.push(format!("{name} failed {extent}. {}", sentence(error)));
        }
        remarks
    }

    fn left_out(&self) -> Option<String> {
        let errors: Vec<_> = self
            .rows()
            .filter(|(_, row)| is_left_out(row))
            .flat_map(|(_, row)| &row.error)
            .collect();
        Some(format!(
            "Left out for an error beside the figures: {}. The first says: {}",
            counted(errors.len(), "row"),
            excerpt(errors.first()?, 70)
        ))
    }

    fn unranked(&self) -> Option<String> {
        let rows = self.rows().filter(|(_, row)| row.error.is_none() && row.speed().is_none());
        let names: BTreeSet<_> = rows
            .map(|(name, row)| format!("{name} at {}", job(row.depth, row.streams())))
            .collect();
        (!names.is_empty()).then(|| format!("No decode speed to rank: {}.", listed(names)))
    }

    fn unrelated(&self) -> Option<String> {
        let has_baseline = |set: &Set| set.rows.iter().any(|row| row.is_baseline);
        let lacking = self.groups.iter().filter(|group| {
            group.entries.iter().any(|entry| entry.speed_up.is_none() && has_baseline(entry.set))
        });
        let jobs: BTreeSet<_> = lacking.map(|group| group.job()).collect();
        (!jobs.is_empty())
            .then(|| format!("The baseline has no speed to compare with at {}.", listed(jobs)))
    }

    fn idle_drafts(&self) -> Option<String> {
        let is_idle = |row: &SweepRow| {
            let mut words = row.launch.iter().flat_map(|line| line.split(' '));
            row.accept_length == Some(1.0) && words.any(|word| DRAFT_MODEL_FLAGS.contains(&word))
        };
        let mut idle = BTreeMap::new();
        for (name, row) in self.rows().filter(|(_, row)| row.error.is_none()) {
            *idle.entry(name).or_insert(true) &= is_idle(row);
        }
        idle.retain(|_, always| *always);
        (!idle.is_empty()).then(|| {
            format!(
                "{}: The draft model gained no token. Check --spec-type, and try a lower --spec-draft-p-min.",
                listed(idle.into_keys().collect())
            )
        })
    }

    fn findings(&self) -> Vec<String> {
        let mut kinds = BTreeMap::<_, Vec<(String, &SweepRow, &Finding)>>::new();
        for (name, row) in self.rows() {
            let is_news = |finding: &&Finding| {
                let is_the_error = row.has_failed() && row.error.as_ref() == Some(&finding.message);
                !is_the_error && finding.kind != Kind::CacheRounded
            };
            for finding in row.findings.iter().filter(is_news) {
                // What a setting really ran with is its own matter.
                let own = (finding.kind == Kind::Fallback).then_some(&finding.message);
                kinds.entry((finding.kind, own)).or_default().push((name.clone(), row, finding));
            }
        }
        let measured: BTreeSet<_> =
            self.rows().filter(|(_, row)| row.error.is_none()).map(|(name, _)| name).collect();
        let remark = |seen: Vec<(String, &SweepRow, &Finding)>| {
            let (name, row, finding) = &seen[0];
            let mut names: BTreeSet<_> = seen.iter().map(|(name, ..)| name.clone()).collect();
            let message = &finding.message;
            if seen.iter().all(|(.., other)| other == finding) {
                return match names.is_superset(&measured) {
                    true => message.clone(),
                    false => format!("{}: {message}", listed(names)),
                };
            }
            names.remove(name);
            let others = (!names.is_empty()).then(|| format!(" Likewise for {}.", listed(names)));
            let job = job(row.depth, row.streams());
            format!("{name} at {job}: {message}{}", others.unwrap_or_default())
        };
        kinds.into_values().map(remark).collect()
    }
}

/// Another tool's way to mark a row that is not to be ranked. Ours have no figures beside an error.
fn is_left_out(row: &SweepRow) -> bool {
    row.error.is_some() && row.speed_tok_s.is_some()
}

fn listed(names: BTreeSet<String>) -> String {
    let rest = names.len().saturating_sub(MOST_NAMES);
    let more = (rest > 0).then(|| format!("and {rest} more"));
    names.into_iter().take(MOST_NAMES).chain(more).collect::<Vec<_>>().join("; ")
}
