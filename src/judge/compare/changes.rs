//! Every change with its word, from the sides alone.

use super::change::{Change, Unlike, Word};
use super::pair::Pair;
use super::{patterns, rules};
use crate::judge::fidelity::Departure;
use crate::judge::findings::Versus;
use crate::record::{ComparePlan, Gate, Pattern, PlannedSide, Side, Subject};

#[derive(Default)]
pub struct Changes {
    pub rows: Vec<Change>,
    /// What could not be set side by side.
    pub gaps: Vec<Versus>,
    /// A side's name, and a gate under which it cannot be judged.
    pub unmet_gates: Vec<(String, Gate)>,
    /// A side that failed a pattern, so that its other counts cannot clear it.
    pub broken: Option<(String, Pattern)>,
    /// A side that is slower, for which other clients may be to blame.
    pub excused: Option<String>,
}

impl Changes {
    pub fn of(sides: &[Side], plan: &ComparePlan) -> Self {
        let everything: Vec<_> = Subject::ALL.map(|subject| Gate { subject, depth: None }).into();
        let gates = if plan.gates.is_empty() { &everything[..] } else { &plan.gates };
        let is_live = |index: usize| matches!(plan.sides[index], PlannedSide::Live(_));
        let mut all = Self::default();
        for (index, side) in sides.iter().enumerate().skip(1) {
            let name = || side.series.name.clone();
            let pair =
                Pair { baseline: &sides[0], side, shares_facts: is_live(0) && is_live(index) };
            let (mut rows, gaps) = pair.changes();
            for row in &mut rows {
                row.gated = gates.iter().any(|gate| row.falls_under(gate));
                row.is_live = is_live(index) || (is_live(0) && row.metric.is_timed());
            }
            let speeds = rows.iter().filter(|row| row.gated && row.metric.is_timed()).count();
            for row in rows
                .iter_mut()
                .filter(|it| it.metric.definition().has_interval && it.not_comparable.is_none())
            {
                rules::measurement(row, plan, speeds * (sides.len() - 1));
                all.excuse(row, &pair);
            }
            excuse_the_undecidable(&mut rows);

            let unmet = plan.gates.iter().filter(|gate| {
                let mut under = rows.iter().filter(|row| row.falls_under(gate)).peekable();
                // Shallow depths that agree say nothing of one that could not be scored.
                let is_unscored = gate.subject == Subject::Fidelity
                    && gate.depth.is_none()
                    && gaps.iter().any(|gap| matches!(gap, Versus::NoFidelity { .. }));
                is_unscored
                    || under.peek().is_none()
                    || under.any(|row| row.is_suspect(plan.tolerance))
            });
            all.unmet_gates.extend(unmet.map(|gate| (name(), *gate)));
            let broken = patterns::first_broken(&sides[0], side)
                .filter(|_| gates.iter().any(|gate| gate.subject == Subject::Reuse));
            all.broken = all.broken.or(broken.map(|pattern| (name(), pattern)));
            all.rows.extend(rows);
            all.gaps.extend(gaps);
        }
        all
    }

    /// A build is neither blamed nor credited for what other clients left on the slower side.
    fn excuse(&mut self, row: &mut Change, pair: &Pair) {
        let slower = match row.word {
            Word::Worse => pair.side,
            Word::Better => pair.baseline,
            _ => return,
        };
        if slower.had_company && row.metric.is_timed() {
            let name = slower.series.name.clone();
            if row.gated && row.word == Word::Worse {
                self.excused = Some(name.clone());
            }
            (row.not_comparable, row.word, row.gated) =
                (Some(Unlike::Company(name)), Word::Inconclusive, false);
        }
    }

    pub fn gated(&self) -> impl Iterator<Item = &Change> + Clone {
        self.rows.iter().filter(|change| change.gated)
    }

    /// Under a gate on fidelity, to differ is to be worse.
    pub fn with(&self, word: Word) -> impl Iterator<Item = &Change> + Clone {
        self.gated()
            .filter(move |it| it.word == word || (word, it.word) == (Word::Worse, Word::Differs))
    }

    pub fn departures(&self) -> Vec<Departure> {
        let of_side = |rows: &[Change]| {
            Departure::of(&rows[0].side, &Vec::from_iter(rows.iter().flat_map(|row| &row.fidelity)))
        };
        self.rows.chunk_by(|a, b| a.side == b.side).filter_map(of_side).collect()
    }

    pub fn is_surely_worse(&self) -> bool {
        self.with(Word::Worse).any(|change| !change.in_doubt)
    }

    pub fn wants_more(&self, plan: &ComparePlan, made: usize) -> bool {
        let limit = |change: &Change| match change.subject() {
            // Wrong answers can never count without their three sets, and one to spare.
            Some(Subject::Answers) => plan.max_rounds.max(rules::FACT_SETS + 1),
            _ => plan.max_rounds,
        };
        !self.is_surely_worse() && self.open_to_visits().any(|change| made < limit(change))
    }

    /// A speed whose samples have run out of room gets no better with more.
    pub fn want_more_pairs(&self, depth: Option<u64>, taken: usize) -> bool {
        self.gated().any(|row| row.depth == depth && row.in_doubt && row.pairs >= Some(taken - 1))
    }

    /// What another round could settle.
    pub fn open_to_visits(&self) -> impl Iterator<Item = &Change> {
        self.gated().filter(|change| change.in_doubt && change.is_live && change.pairs.is_none())
    }
}

/// A single climb, or a time within a machine's jitter, must not keep the other speeds from a verdict.
fn excuse_the_undecidable(rows: &mut [Change]) {
    let took_turns = rows.iter().any(|row| row.pairs.is_some());
    let is_a_gated_speed = |row: &Change| row.gated && row.metric.is_timed();
    let is_undecidable = |row: &Change| {
        row.word == Word::Inconclusive && (row.is_brief || (took_turns && row.interval.is_none()))
    };
    if rows.iter().any(|row| is_a_gated_speed(row) && !is_undecidable(row)) {
        for row in rows.iter_mut().filter(|row| is_a_gated_speed(row) && is_undecidable(row)) {
            row.gated = false;
        }
    }
}
