//! Judges sides against the first.

mod change;
mod clauses;
mod differences;
mod findings;
mod headline;
mod judge;
mod pair;
mod patterns;
mod rung;
mod sides;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod visits;

use schemars::JsonSchema;
use serde::Serialize;

pub use change::{Change, Values, Word, about, is_speed};
pub use clauses::signed_percent;
pub use differences::Difference;
pub use judge::MISSED_LIMIT;
pub use sides::sides_of;

use super::{Finding, Outcome, said_once};
use crate::record::{ComparePlan, Gate, Pattern, PlannedSide, Record, Side, Subject};
use pair::Pair;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Regression,
    Improvement,
    Same,
    Inconclusive,
}

/// `compare.json`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Comparison {
    pub verdict: Verdict,
    pub headline: String,
    pub tolerance: f64,
    /// Those begun, which is more than planned where a change had to be confirmed.
    pub rounds: usize,
    pub differences: Vec<Difference>,
    pub changes: Vec<Change>,
    pub findings: Vec<Finding>,
    /// The first is the baseline.
    pub sides: Vec<Side>,
    #[serde(skip)]
    pub outcome: Outcome,
}

impl Comparison {
    /// None for the record of another command, or a damaged one.
    pub fn of(record: &Record) -> Option<Self> {
        let plan = record.run.plan.compare.as_ref()?;
        let sides = Some(sides_of(record)).filter(|sides| sides.len() == plan.sides.len())?;
        let judged = Judged::of(&sides, plan);
        let differences = differences::between(&sides);
        let state = visits::State::of(record);
        let is_whole = state == visits::State::Finished
            && judged.unmet_gates.is_empty()
            && judged.broken.is_none()
            && judged.excused.is_none();
        let verdict = match judged.verdict() {
            Verdict::Regression
                if state != visits::State::Unfinished && record.refusal().is_none() =>
            {
                Verdict::Regression
            }
            verdict if is_whole => verdict,
            _ => Verdict::Inconclusive,
        };
        let outcome = match verdict {
            _ if state == visits::State::Misused => Outcome::Misused,
            Verdict::Regression => Outcome::Failed,
            _ if !is_whole || judged.gated().next().is_none() => Outcome::Unmeasured,
            _ if plan.strict && judged.any(Word::Inconclusive) => Outcome::Unmeasured,
            _ => Outcome::Passed,
        };
        let rounds = record.rounds_begun();
        let story =
            headline::Story { plan, sides: &sides, judged: &judged, differences: &differences };
        let mut findings = story.findings();
        findings.extend(visits::findings(record));
        // Two sides may lack the same thing.
        let findings = said_once(findings.into_iter().map(|finding| (None, finding)));
        let headline = story.headline(verdict, &state, &findings);
        let (tolerance, changes) = (plan.tolerance, judged.changes);
        Some(Self {
            verdict,
            headline,
            tolerance,
            rounds,
            differences,
            changes,
            findings,
            sides,
            outcome,
        })
    }
}

/// How many rounds the comparison needs, which is more than planned while a suspicion is open.
pub fn rounds_needed(record: &Record) -> usize {
    let begun = record.rounds();
    let wants_another = record.run.plan.compare.as_ref().is_some_and(|plan| {
        record.all_finished() && Judged::of(&sides_of(record), plan).wants_more(plan, begun)
    });
    begun + usize::from(wants_another)
}

/// Every visit is made, and no further round is needed.
pub fn is_complete(record: &Record) -> bool {
    record.all_finished() && rounds_needed(record) <= record.rounds()
}

/// Every change with its word, from the sides alone.
struct Judged {
    changes: Vec<Change>,
    /// What could not be set side by side.
    gaps: Vec<Finding>,
    /// A side's name, and a gate under which it has no row.
    unmet_gates: Vec<(String, Gate)>,
    /// A side that failed a pattern, so that its other counts cannot clear it.
    broken: Option<(String, Pattern)>,
    /// A side that is slower, for which other clients may be to blame.
    excused: Option<String>,
}

impl Judged {
    fn of(sides: &[Side], plan: &ComparePlan) -> Self {
        let everything = [Subject::Reuse, Subject::Depth, Subject::Answers, Subject::Speed]
            .map(|subject| Gate { subject, depth: None });
        let gates = if plan.gates.is_empty() { &everything[..] } else { &plan.gates };
        let is_live = |index: usize| matches!(plan.sides[index], PlannedSide::Live(_));
        let mut judged = Self {
            changes: Vec::new(),
            gaps: Vec::new(),
            unmet_gates: Vec::new(),
            broken: None,
            excused: None,
        };
        for (index, side) in sides.iter().enumerate().skip(1) {
            let pair =
                Pair { baseline: &sides[0], side, shares_facts: is_live(0) && is_live(index) };
            let (mut changes, gaps) = pair.changes();
            for change in &mut changes {
                change.gated = gates.iter().any(|gate| change.falls_under(gate));
            }
            let speeds = changes.iter().filter(|change| change.gated && change.is_speed()).count();
            for change in &mut changes {
                if pair::MEASURED.contains(&change.metric) && change.not_comparable.is_none() {
                    judge::measurement(change, plan, speeds * (sides.len() - 1));
                }
                change.is_live = is_live(index) || (is_live(0) && change.is_speed());
                let slower = match change.word {
                    Word::Worse => side,
                    Word::Better => &sides[0],
                    _ => continue,
                };
                if slower.had_company && change.is_speed() {
                    let name = &slower.series.name;
                    if change.gated && change.word == Word::Worse {
                        judged.excused = Some(name.clone());
                    }
                    change.not_comparable =
                        Some(format!("other clients' prompts may have slowed {name}"));
                    (change.word, change.gated) = (Word::Inconclusive, false);
                }
            }
            let unmet = plan.gates.iter().filter(|gate| {
                let mut rows = changes.iter().filter(|row| row.falls_under(gate));
                rows.clone().next().is_none() || rows.any(|row| row.is_suspect(plan.tolerance))
            });
            judged.unmet_gates.extend(unmet.map(|gate| (side.series.name.clone(), *gate)));
            let broken = patterns::first_broken(&sides[0], side)
                .filter(|_| gates.iter().any(|gate| gate.subject == Subject::Reuse));
            judged.broken =
                judged.broken.or(broken.map(|pattern| (side.series.name.clone(), pattern)));
            judged.changes.extend(changes);
            judged.gaps.extend(gaps);
        }
        judged
    }

    fn gated(&self) -> impl Iterator<Item = &Change> + Clone {
        self.changes.iter().filter(|change| change.gated)
    }

    fn any(&self, word: Word) -> bool {
        self.gated().any(|change| change.word == word)
    }

    fn verdict(&self) -> Verdict {
        if self.any(Word::Worse) {
            Verdict::Regression
        } else if self.any(Word::Better) {
            Verdict::Improvement
        } else if self.any(Word::Same) && !self.any(Word::Inconclusive) {
            Verdict::Same
        } else {
            Verdict::Inconclusive
        }
    }

    fn is_surely_worse(&self) -> bool {
        self.gated().any(|change| change.word == Word::Worse && !change.in_doubt)
    }

    fn wants_more(&self, plan: &ComparePlan, made: usize) -> bool {
        let limit = |change: &Change| match about(change.metric).subject {
            // Wrong answers can never count without their three sets, and one to spare.
            Some(Subject::Answers) => plan.max_rounds.max(judge::FACT_SETS + 1),
            _ => plan.max_rounds,
        };
        !self.is_surely_worse()
            && self.gated().any(|change| change.in_doubt && change.is_live && made < limit(change))
    }
}
