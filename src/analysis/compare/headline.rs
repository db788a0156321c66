//! The sentence that leads a comparison.

use super::change::{Change, Word, about};
use super::clauses::{gravest, say, share, unmet, waver};
use super::visits::State;
use super::{Difference, Judged, Verdict};
use crate::analysis::{Finding, Kind};
use crate::record::{ComparePlan, Side, Subject};
use crate::text::list;

pub struct Story<'a> {
    pub plan: &'a ComparePlan,
    pub sides: &'a [Side],
    pub judged: &'a Judged,
    pub differences: &'a [Difference],
}

impl Story<'_> {
    pub fn headline(&self, verdict: Verdict, state: &State, findings: &[Finding]) -> String {
        let gravest = |word| gravest(self.judged.gated().filter(|change| change.word == word));
        let lead = match (verdict, state) {
            (Verdict::Regression, _) => {
                gravest(Word::Worse).map(|row| format!("Regression: {}", say(self.baseline(), row)))
            }
            (Verdict::Improvement, _) => gravest(Word::Better)
                .map(|row| format!("Improvement: {}", say(self.baseline(), row))),
            (_, State::Abandoned(name)) => {
                Some(format!("No verdict: {name} could not be measured"))
            }
            (_, State::Misused) => {
                Some("No verdict: a server needs to be told which model to use".into())
            }
            (_, State::Unfinished) => Some("No verdict: the comparison is not finished".into()),
            (Verdict::Same, _) => Some(format!("Same: {}", self.sameness())),
            (Verdict::Inconclusive, _) => self.doubt(),
        };
        let lead = lead.unwrap_or("No verdict: the sides have nothing in common to compare".into());
        let of_method = self.differences.iter().filter(|difference| difference.is_of_method());
        let unlike = list(of_method.map(Difference::name))
            .map(|names| format!(" The sides were not measured alike: they differ in {names}."));
        // A fault that moved no gated figure must not hide behind a calm verdict.
        let is_calm = verdict != Verdict::Regression && *state == State::Finished;
        let faults = [
            (Kind::Crash, " A server crashed on the way."),
            (Kind::Stall, " A server stalled on the way."),
            (Kind::Error, " A request failed on the way."),
            (Kind::WrongHit, " A cache gave a wrong answer."),
        ];
        let fault = faults
            .iter()
            .find(|(kind, _)| is_calm && findings.iter().any(|found| found.kind == *kind));
        let is_close = verdict == Verdict::Regression && !self.judged.is_surely_worse();
        let close = is_close.then_some(
            " Among so many speeds one can be this far off by chance, so confirm it alone, with --gate.",
        );
        let remark = close.or(fault.map(|(_, remark)| *remark));
        format!("{lead}.{}{}", unlike.unwrap_or_default(), remark.unwrap_or_default())
    }

    pub fn baseline(&self) -> &str {
        self.sides.first().map_or("", |side| &side.series.name)
    }

    fn sameness(&self) -> String {
        let judged =
            |subject| self.judged.gated().any(|row| about(row.metric).subject == Some(subject));
        let speed = format!("speed (within {})", share(self.plan.tolerance));
        let parts = [
            self.judged.gated().any(Change::is_speed).then_some(speed),
            judged(Subject::Reuse).then(|| "reuse".into()),
            judged(Subject::Depth).then(|| "depth".into()),
            judged(Subject::Answers).then(|| "answers".into()),
        ];
        let others = list(self.sides.iter().skip(1).map(|side| side.series.name.clone()));
        format!(
            "{} {} {} in {}",
            others.unwrap_or_default(),
            if self.sides.len() > 2 { "match" } else { "matches" },
            self.baseline(),
            list(parts.into_iter().flatten()).unwrap_or_default()
        )
    }

    /// The open question that could hide the most.
    fn doubt(&self) -> Option<String> {
        if let Some((side, pattern)) = &self.judged.broken {
            return Some(format!(
                "No verdict: {side} fails in `{pattern}`, which {} gets through",
                self.baseline()
            ));
        }
        if let Some(side) = &self.judged.excused {
            return Some(format!(
                "No verdict: {side} is slower than {}, but what other clients left in its slots may be the cause",
                self.baseline()
            ));
        }
        if let Some((side, gate)) = self.judged.unmet_gates.first() {
            let suspects = self.judged.gated().filter(|row| {
                row.side == *side && row.falls_under(gate) && row.is_suspect(self.plan.tolerance)
            });
            return Some(match gravest(suspects) {
                Some(row) => format!(
                    "No verdict: {}, but one visit cannot tell that from noise",
                    say(self.baseline(), row)
                ),
                None => format!("No verdict: {}", unmet(self.baseline(), side, gate)),
            });
        }
        let open = self.judged.gated().filter(|change| change.word == Word::Inconclusive);
        let size = |change: &Change| change.change.map_or(f64::MAX, |change| change.ln_1p().abs());
        let unbounded = open.clone().filter(|change| change.interval.is_none());
        let baseline = self.baseline();
        let clause = match unbounded.max_by(|a, b| size(a).total_cmp(&size(b))) {
            Some(row) if !row.is_speed() => waver(baseline, row),
            Some(row) if size(row) > self.plan.tolerance => {
                format!("{}, but one visit gives no interval", say(baseline, row))
            }
            Some(_) => {
                format!("no change against {baseline} stands out, but one visit gives no interval")
            }
            None => {
                let bounds = open.filter_map(|row| Some((row, row.rules_out?)));
                let (row, widest) = bounds.max_by(|a, b| a.1.total_cmp(&b.1))?;
                // Rounding must not claim more than the interval does.
                let widest = share(((widest * 100.0).ceil() / 100.0).max(self.plan.tolerance));
                format!(
                    "no change against {baseline} is confirmed, and a change for the worse of over {widest} is ruled out (least sure: {})",
                    row.label()
                )
            }
        };
        Some(format!("Inconclusive: {clause}"))
    }
}
