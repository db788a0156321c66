//! What to know before trusting a ranking. A sweep has hundreds of rows, so each thing is said once.

use std::collections::{BTreeMap, BTreeSet};

use super::ranking::job;
use crate::judge::findings::Written;
use crate::judge::sweep::{Ranking, Set, SweepRow};
use crate::judge::{Kind, Level};
use crate::text::{counted, excerpt, sentence};

/// The logs of further failures are left to `sweep.jsonl`.
const MOST_LOGS: usize = 3;
const MOST_NAMES: usize = 4;
/// As many as a table has rows.
const MOST_LEFT: usize = 20;

impl Ranking<'_> {
    /// The gravest first.
    pub fn remarks(&self) -> Vec<Written> {
        let failed = |message| Written { kind: Kind::Error, level: Level::Problem, message };
        let mut remarks: Vec<_> = self.failures().into_iter().map(failed).collect();
        remarks.extend(
            [
                self.left_out(),
                self.other_figure(),
                self.unranked(),
                self.unrelated(),
                self.idle_drafts(),
            ]
            .into_iter()
            .flatten()
            .map(Written::caution),
        );
        remarks.extend(self.findings());
        remarks.extend(self.left_early());
        remarks
    }

    /// Each with the name of its setting.
    fn rows(&self) -> impl Iterator<Item = (String, &SweepRow)> {
        let sets = self.sets.iter();
        sets.flat_map(|set: &Set| set.rows.iter().map(|row| (self.name_of(set, row), row)))
    }

    fn failures(&self) -> Vec<String> {
        let mut settings = BTreeMap::<_, Vec<_>>::new();
        for (name, row) in self.rows().filter(|(_, row)| !row.is_left_out()) {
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
            let error = &error_of(first).unwrap_or_default();
            let error = if remarks.len() < MOST_LOGS { error } else { &excerpt(error, 70) };
            remarks.push(format!("{name} failed {extent}. {}", sentence(error)));
        }
        remarks
    }

    fn left_out(&self) -> Option<String> {
        let errors: Vec<_> = self
            .rows()
            .filter(|(_, row)| row.is_left_out())
            .filter_map(|(_, row)| error_of(row))
            .collect();
        Some(format!(
            "Left out for an error beside the figures: {}. The first says: {}",
            counted(errors.len(), "row"),
            excerpt(errors.first()?, 70)
        ))
    }

    fn other_figure(&self) -> Option<String> {
        let wanted = self.rows().find_map(|(_, row)| row.rank_by)?;
        let groups = self.groups.iter().filter(|group| group.by != wanted);
        let jobs: BTreeSet<_> = groups.map(|group| group.job()).collect();
        let label = wanted.definition().label;
        (!jobs.is_empty()).then(|| {
            format!(
                "Not every setting has a {label} above 0, so decode is ranked at {}.",
                listed(jobs)
            )
        })
    }

    fn left_early(&self) -> Vec<Written> {
        let mut by_round = BTreeMap::<_, BTreeSet<_>>::new();
        for (name, row) in self.rows() {
            if let Some(round) = row.left_after_round {
                by_round.entry(round).or_default().insert(name);
            }
        }
        let say = |(round, names)| Written {
            kind: Kind::LeftOut,
            level: Level::Caution,
            message: format!(
                "Clearly behind after round {round}, and not launched again: {}.",
                listed_up_to(MOST_LEFT, names)
            ),
        };
        by_round.into_iter().map(say).collect()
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
        let mut idle = BTreeMap::new();
        for (name, row) in self.rows().filter(|(_, row)| row.error.is_none()) {
            *idle.entry(name).or_insert(true) &= row.has_an_idle_draft_model();
        }
        idle.retain(|_, always| *always);
        (!idle.is_empty()).then(|| {
            format!(
                "{}: The draft model gained no token. Check --spec-type, and try a lower \
                 --spec-draft-p-min.",
                listed(idle.into_keys().collect())
            )
        })
    }

    fn findings(&self) -> Vec<Written> {
        let mut kinds = BTreeMap::<_, Vec<(String, &SweepRow, Written)>>::new();
        for (name, row) in self.rows() {
            let error = error_of(row).filter(|_| row.has_failed());
            for said in row
                .findings
                .iter()
                .map(Written::of)
                .filter(|said| Some(&said.message) != error.as_ref())
            {
                // What a setting really ran with is its own matter.
                let own = (said.kind == Kind::Fallback).then(|| said.message.clone());
                kinds.entry((said.level, said.kind, own)).or_default().push((
                    name.clone(),
                    row,
                    said,
                ));
            }
        }
        let measured: BTreeSet<_> =
            self.rows().filter(|(_, row)| row.error.is_none()).map(|(name, _)| name).collect();
        let remark = |seen: Vec<(String, &SweepRow, Written)>| {
            let (name, row, finding) = &seen[0];
            let mut names: BTreeSet<_> = seen.iter().map(|(name, ..)| name.clone()).collect();
            let message = &finding.message;
            if seen.iter().all(|(.., other)| other == finding) {
                return match names.is_superset(&measured) {
                    true => finding.clone(),
                    false => finding.clone().about(&listed(names)),
                };
            }
            names.remove(name);
            let others = (!names.is_empty()).then(|| format!(" Likewise for {}.", listed(names)));
            let job = job(row.depth, row.streams());
            let message = format!("{name} at {job}: {message}{}", others.unwrap_or_default());
            Written { message, ..finding.clone() }
        };
        kinds.into_values().map(remark).collect()
    }
}

fn error_of(row: &SweepRow) -> Option<String> {
    row.error.as_ref().map(|trouble| Written::of(&trouble.0).message)
}

fn listed(names: BTreeSet<String>) -> String {
    listed_up_to(MOST_NAMES, names)
}

fn listed_up_to(most: usize, names: BTreeSet<String>) -> String {
    let rest = names.len().saturating_sub(most);
    let more = (rest > 0).then(|| format!("and {rest} more"));
    names.into_iter().take(most).chain(more).collect::<Vec<_>>().join("; ")
}
