//! What a reader should know about a comparison, beyond its headline.

use super::change::{Change, Word, about};
use super::clauses::{gravest, say, unmet, waver};
use super::headline::Story;
use crate::analysis::{Finding, Kind, said_once};
use crate::record::Source;
use crate::text::list;

/// Nonces split into tokens differently, which moves a count by a few.
const COUNT_NOISE: f64 = 8.0;

impl Story<'_> {
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = self.judged.gaps.clone();
        let others = self.judged.unmet_gates.iter().skip(1);
        findings.extend(others.map(|(side, gate)| {
            Kind::Inconclusive.with(format!("The gate on {}.", unmet(self.baseline(), side, gate)))
        }));
        let topic = |row: &Change| (row.side.clone(), about(row.metric).subject);
        for rows in self.judged.changes.chunk_by(|a, b| topic(a) == topic(b)) {
            findings.extend(self.of_topic(rows));
        }
        findings.extend(said_once(self.sides.iter().flat_map(|side| {
            side.series
                .notes
                .iter()
                .map(|note| (Some(side.series.name.clone()), Kind::NotComparable.with(note)))
        })));
        findings.extend(self.single_visits());
        findings.extend(self.unknown_method());
        findings
    }

    /// `rows` are one side's on one subject. The table has them all, so each word is said once.
    fn of_topic(&self, rows: &[Change]) -> Vec<Finding> {
        let once =
            |kind: Kind, applies: &dyn Fn(&Change) -> bool, say: &dyn Fn(&Change) -> String| {
                let chosen = rows.iter().filter(|row| applies(row));
                let gravest = gravest(chosen.clone())?;
                let more = match chosen.count() {
                    1 => String::new(),
                    2 => " One more row is like it.".into(),
                    count => format!(" {} more rows are like it.", count - 1),
                };
                Some(kind.with(format!("{}.{more}", say(gravest))))
            };
        let is = |row: &Change, word| row.gated && row.word == word;
        // Beside a real loss, a small one is only its shallow end.
        let all_small = !rows.iter().any(|row| matches!(row.word, Word::Worse | Word::Better));
        let is_small_miss = |row: &Change| {
            all_small
                && row.not_comparable.is_none()
                && row.extra_tokens.is_some_and(|extra| extra.abs() > COUNT_NOISE)
        };
        let small_miss = |row: &Change| {
            format!(
                "{}, which is under the limit: a block size or a checkpoint spacing may have changed",
                say(self.baseline(), row)
            )
        };
        let unlike = |row: &Change| {
            format!(
                "The row for {} is not compared: {}",
                row.label(),
                row.not_comparable.as_deref().unwrap_or_default()
            )
        };
        let mixes_clocks = |row: &Change| {
            row.gated && row.is_speed() && row.baseline.source != row.candidate.source
        };
        let clocks = |row: &Change| {
            let (ours, theirs) = (origin(row.baseline.source), origin(row.candidate.source));
            format!(
                "The {} is {ours} for {}, but {theirs} for {}",
                row.label(),
                self.baseline(),
                row.side
            )
        };
        let findings = [
            once(Kind::Regression, &|row| is(row, Word::Worse), &|row| say(self.baseline(), row)),
            once(Kind::Improvement, &|row| is(row, Word::Better), &|row| say(self.baseline(), row)),
            once(
                Kind::Inconclusive,
                &|row| is(row, Word::Inconclusive) && !row.is_speed(),
                &|row| waver(self.baseline(), row),
            ),
            once(Kind::CacheRounded, &is_small_miss, &small_miss),
            once(Kind::NotComparable, &|row| row.not_comparable.is_some(), &unlike),
            once(Kind::NotComparable, &mixes_clocks, &clocks),
        ];
        findings.into_iter().flatten().collect()
    }

    fn single_visits(&self) -> Option<Finding> {
        let speeds = self.judged.gated().filter(|row| row.is_speed());
        let is_single = |name: &&String| {
            speeds.clone().any(|row| {
                (row.side == **name && row.candidate.summary.n == 1)
                    || (self.baseline() == *name && row.baseline.summary.n == 1)
            })
        };
        let names =
            list(self.sides.iter().map(|side| &side.series.name).filter(is_single).cloned())?;
        Some(Kind::Inconclusive.with(format!(
            "A speed from one visit has no interval, so only a change of over a third can be confirmed ({names}). \
             `ctxdive run --rounds 3` saves a baseline that has one."
        )))
    }

    fn unknown_method(&self) -> Option<Finding> {
        let unknown = self.sides.iter().filter(|side| side.setup.is_empty());
        let names = list(unknown.map(|side| side.series.name.clone()))?;
        Some(Kind::NotComparable.with(format!(
            "The machine and the settings behind {names} are not known, so check that they match."
        )))
    }
}

fn origin(source: Source) -> &'static str {
    match source {
        Source::Server => "by the server's clock",
        Source::Client => "by the client's clock",
        Source::Inferred => "inferred",
        Source::Reported => "another tool's own figure",
    }
}
