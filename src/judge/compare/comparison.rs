//! The result of `ctxdive compare`.

use schemars::JsonSchema;
use serde::Serialize;

use super::change::{Change, Word};
use super::changes::Changes;
use super::differences::{self, SetupDifference};
use super::findings::{self, SideFindings};
use super::lead::{Lead, Verdict};
use super::schedule::wants_another_round;
use super::sides::{Live, sides_among};
use super::visits;
use crate::judge::fidelity::Departure;
use crate::judge::findings::Kind;
use crate::judge::ladder::Row;
use crate::judge::outcome::Outcome;
use crate::record::{Aspect, ComparePlan, Record, Scoring, Side};

/// `compare.json`.
#[derive(Serialize, JsonSchema)]
pub struct Comparison {
    pub verdict: Verdict,
    pub headline: Headline,
    pub tolerance: f64,
    /// Those begun, which is more than planned where a change had to be confirmed.
    pub rounds: usize,
    pub differences: Vec<SetupDifference>,
    pub changes: Vec<Change>,
    pub findings: SideFindings,
    /// The first is the baseline.
    pub sides: Vec<Side>,
    /// The ladder's rows of each server that was measured now.
    #[serde(skip)]
    pub ladders: Vec<Vec<Row>>,
    #[serde(skip)]
    is_too_unsure: bool,
}

pub struct Headline {
    pub lead: Lead,
    /// The baseline's first.
    pub names: Vec<String>,
    pub tolerance: f64,
    /// How the measurement differed, rather than what was measured.
    pub unlike_in: Vec<Aspect>,
    /// A regression that so many speeds could show by chance.
    pub needs_confirming: bool,
    /// One that moved no gated figure must not hide behind a calm verdict.
    pub fault: Option<Kind>,
    /// Gated or not: a side that is fast because it says something else must not pass unremarked.
    pub departures: Vec<Departure>,
}

impl Comparison {
    pub fn of(record: &Record, plan: &ComparePlan) -> Self {
        let live = Live::all(record);
        let sides = sides_among(record, &live);
        let changes = Changes::of(&sides, plan);
        let differences = differences::between(&sides);
        let abandoned = record.visits.iter().find(|(_, visit)| visit.abandoned.is_some());
        let is_whole = record.all_finished() && !wants_another_round(record, plan, &changes);
        let lead = match (Lead::of(&changes, plan.tolerance), abandoned) {
            _ if record.lacks_a_model() => Lead::Misused,
            // Rows of two builds under one name show nothing about either.
            (worse @ Lead::Worse(_), Some(_)) if record.refusal().is_none() => worse,
            (_, Some((id, _))) => {
                Lead::Abandoned(record.run.plan.variants[id.variant].name.clone())
            }
            (lead, None) if is_whole => lead,
            _ => Lead::Unfinished,
        };
        let mut findings = findings::of(&sides, &changes);
        findings.0.extend(visits::findings(record, &live));
        let is_worse = lead.verdict() == Verdict::Regression;
        let has = |&kind: &Kind| findings.0.iter().any(|placed| placed.finding.kind() == kind);
        let fault = [Kind::Crash, Kind::Stall, Kind::Error, Kind::WrongHit].into_iter().find(has);
        Self {
            verdict: lead.verdict(),
            headline: Headline {
                lead,
                names: sides.iter().map(|side| side.series.name.clone()).collect(),
                tolerance: plan.tolerance,
                unlike_in: differences
                    .iter()
                    .filter(|it| it.is_of_method())
                    .map(|it| it.aspect)
                    .collect(),
                needs_confirming: is_worse && !changes.is_surely_worse(),
                fault: fault.filter(|_| !is_worse && is_whole),
                departures: changes.departures(),
            },
            tolerance: plan.tolerance,
            rounds: record.rounds_begun(),
            is_too_unsure: plan.strict && changes.with(Word::Inconclusive).next().is_some(),
            differences,
            changes: changes.rows,
            findings,
            // The journal has the scores, which are long.
            sides: sides
                .into_iter()
                .map(|side| Side { scoring: Scoring::default(), ..side })
                .collect(),
            ladders: live.into_iter().map(|live| live.ladder).collect(),
        }
    }

    pub fn outcome(&self) -> Outcome {
        match &self.headline.lead {
            Lead::Misused => Outcome::Misused,
            Lead::Worse(_) => Outcome::Failed,
            lead if lead.is_a_verdict() && !self.is_too_unsure => Outcome::Passed,
            _ => Outcome::Unmeasured,
        }
    }
}
