//! Several cache tests side by side.

use std::collections::{BTreeMap, BTreeSet};

use super::result::CacheResult;
use crate::judge::outcome::Outcome;
use crate::record::{Pattern, Reuse};

#[derive(Default)]
pub struct Across<'a> {
    /// The names of those that fail the test, and of those that lose their cache anywhere.
    pub failing: Vec<&'a str>,
    pub losing: Vec<&'a str>,
    pub all_pass: bool,
    pub differ_in: BTreeSet<Pattern>,
}

impl<'a> Across<'a> {
    pub fn of(results: &[(&'a str, &'a CacheResult)]) -> Self {
        let names = |applies: fn(&CacheResult) -> bool| {
            results.iter().filter(|it| applies(it.1)).map(|it| it.0).collect()
        };
        let mut seen = BTreeMap::<_, BTreeSet<_>>::new();
        for row in results.iter().flat_map(|(_, result)| &result.rows) {
            let verdict = row.reuse.filter(|&verdict| verdict != Reuse::Unknown);
            let grade = verdict.map(|verdict| (verdict.is_hit(), verdict == Reuse::Full));
            seen.entry((row.pattern, &row.case, row.depth)).or_default().extend(grade);
        }
        Self {
            failing: names(|result| result.outcome() == Outcome::Failed),
            losing: names(|result| {
                result.rows.iter().any(|row| row.reuse.is_some_and(Reuse::is_loss))
            }),
            all_pass: results.iter().all(|(_, result)| result.outcome() == Outcome::Passed),
            differ_in: seen
                .iter()
                .filter(|(_, grades)| grades.len() > 1)
                .map(|(key, _)| key.0)
                .collect(),
        }
    }
}
