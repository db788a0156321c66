//! One side beside the baseline: lines their depths up, and sets like against like.

use std::collections::BTreeMap;

use super::change::{Change, MISSED_LIMIT, SideValues, Unlike};
use super::{patterns, rules};
use crate::judge::fidelity;
use crate::judge::findings::Versus;
use crate::measure::curve::{AtDepth, Curve, is_same_depth};
use crate::measure::statistics::{Ratio, Summary};

use crate::record::{Metric, Side, Source, Unit};

const MISSED: [[Metric; 2]; 2] = [
    [Metric::MissedTokens, Metric::MissedSeconds],
    [Metric::SampleMissedTokens, Metric::SampleMissedSeconds],
];

/// Requests whose computed tokens differ by more than this factor are different jobs.
const SAME_JOB: f64 = 1.25;
/// A rate depends less on the count than a time does, until the batches differ.
const SAME_RATE: f64 = 3.0;

pub struct Pair<'a> {
    pub baseline: &'a Side,
    pub side: &'a Side,
    /// Both are measured now, so that a round gives them the same facts.
    pub shares_facts: bool,
}

impl Pair<'_> {
    /// Counts come back judged. A measurement's judgement depends on how many others there are.
    pub fn changes(&self) -> (Vec<Change>, Vec<Versus>) {
        let (ours, theirs) = (Curve::of(&self.baseline.series), Curve::of(&self.side.series));
        let (lined_up, mut findings) = self.line_up(&ours, &theirs);
        let mut changes = Vec::from_iter(self.deepest(&ours, &theirs));
        for metrics in MISSED {
            changes.extend(lined_up.iter().filter_map(|&(a, b)| self.missed(metrics, a, b)));
        }
        changes.extend(patterns::changes(self.baseline, self.side));
        findings.extend(patterns::gaps(self.baseline, self.side));
        let control = |curve| Curve::whole(curve, Metric::ControlAnswers);
        if let Some((a, b)) = control(&ours).zip(control(&theirs)) {
            changes.extend(self.answers(Metric::ControlAnswers, a, b));
        }
        changes.extend(
            lined_up.iter().filter_map(|&(a, b)| self.answers(Metric::CorrectAnswers, a, b)),
        );
        for &(a, b) in &lined_up {
            changes.extend(self.change(Metric::Sessions, a, b).map(rules::sessions));
        }
        for metric in Metric::all().filter(|metric| metric.definition().has_interval) {
            changes.extend(lined_up.iter().filter_map(|&(a, b)| self.measured(metric, a, b)));
            findings.extend(self.one_sided(metric, &lined_up));
        }
        let (scored, why_not) = fidelity::against(&self.baseline.scoring, &self.side.scoring);
        let (baseline, side) = self.names();
        changes.extend(scored.into_iter().filter_map(|row| Change::of_fidelity(side, row)));
        findings.extend(why_not.map(|why| Versus::NoFidelity {
            baseline: baseline.into(),
            side: side.into(),
            why,
        }));
        (changes, findings)
    }

    fn names(&self) -> (&str, &str) {
        (&self.baseline.series.name, &self.side.series.name)
    }

    /// By real depth, whatever the targets were.
    fn line_up<'c>(
        &self,
        ours: &'c Curve,
        theirs: &'c Curve,
    ) -> (Vec<(&'c AtDepth, &'c AtDepth)>, Vec<Versus>) {
        let (baseline, side) = self.names();
        let nearest = |at: &AtDepth, others: &'c Curve| {
            let close =
                others.stages.values().filter(|other| is_same_depth(at.depth(), other.depth()));
            close.min_by_key(|other| {
                (other.target != at.target, (at.depth() - other.depth()).abs() as u64)
            })
        };
        let is_mutual = |(a, b): &(&AtDepth, &AtDepth)| {
            nearest(b, ours).is_some_and(|back| back.target == a.target)
        };
        let pairs = ours.stages.values().filter_map(|a| Some((a, nearest(a, theirs)?)));
        let lined_up: Vec<_> = pairs.filter(is_mutual).collect();

        let left = |curve: &Curve, taken: Vec<u64>| -> BTreeMap<u64, u64> {
            let rest = curve.stages.values().filter(|at| !taken.contains(&at.target));
            rest.map(|at| (at.target, at.depth() as u64)).collect()
        };
        let (taken_ours, taken_theirs) = lined_up.iter().map(|(a, b)| (a.target, b.target)).unzip();
        let (ours, theirs) = (left(ours, taken_ours), left(theirs, taken_theirs));
        let differ = |(&target, &depth): (&u64, &u64)| {
            let sides = [(baseline.to_owned(), depth), (side.to_owned(), *theirs.get(&target)?)];
            Some(Versus::DepthsDiffer { target, sides })
        };
        let mut gaps: Vec<_> = ours.iter().filter_map(differ).collect();
        for (own, others, has, lacks) in
            [(&ours, &theirs, baseline, side), (&theirs, &ours, side, baseline)]
        {
            let targets: Vec<_> =
                own.keys().copied().filter(|it| !others.contains_key(it)).collect();
            gaps.extend((!targets.is_empty()).then(|| Versus::LacksDepths {
                lacks: lacks.into(),
                has: has.into(),
                targets,
            }));
        }
        (lined_up, gaps)
    }

    fn change(&self, metric: Metric, a: &AtDepth, b: &AtDepth) -> Option<Change> {
        Some(Change::new(
            self.names().1,
            Some(a.target),
            metric,
            SideValues::of(a, metric)?,
            SideValues::of(b, metric)?,
        ))
    }

    fn deepest(&self, ours: &Curve, theirs: &Curve) -> Option<Change> {
        let reach = |curve: &Curve| {
            // Another tool's file shows only the depths that worked.
            let top = curve.stages.values().next_back().map(|top| (top, Metric::Depth));
            let (at, metric) =
                curve.whole(Metric::DeepestDepth).map(|it| (it, Metric::DeepestDepth)).or(top)?;
            Some((at.target, SideValues::of(at, metric)?))
        };
        let ((our_goal, ours), (their_goal, theirs)) = (reach(ours)?, reach(theirs)?);
        let mut change = Change::new(self.names().1, None, Metric::DeepestDepth, ours, theirs);
        (change.baseline.real_depth, change.candidate.real_depth) = (None, None);
        rules::deepest(&mut change);
        // A side that was not asked to go as deep has not failed to.
        is_same_depth(our_goal as f64, their_goal as f64).then_some(change)
    }

    fn missed(&self, [tokens, seconds]: [Metric; 2], a: &AtDepth, b: &AtDepth) -> Option<Change> {
        let mut change = self.change(tokens, a, b)?;
        // Climbs may start from different depths. Samples at one depth have the same to lose.
        let expected = |at: &AtDepth| Some(at.median(Metric::ReusedTokens)? + at.median(tokens)?);
        let shared = [a, b].into_iter().filter_map(expected).reduce(f64::min);
        rules::missed_tokens(&mut change, shared.filter(|_| tokens == Metric::MissedTokens));
        change.extra_seconds = b.median(seconds).zip(a.median(seconds)).map(|(b, a)| b - a);
        Some(change)
    }

    fn answers(&self, metric: Metric, a: &AtDepth, b: &AtDepth) -> Option<Change> {
        let mut change = self.change(metric, a, b)?;
        change.depth = change.depth.filter(|_| metric == Metric::CorrectAnswers);
        let (ours, theirs) = (&change.baseline.summary, &change.candidate.summary);
        // A model that is never right shows nothing about its server.
        if ours.max == 0.0 && theirs.max == 0.0 {
            return None;
        }
        let ours_by_visit = a.by_visit(metric);
        // Against other facts than its own, the baseline counts only for what it never got wrong.
        let ours_in = |visit| {
            if self.shares_facts { ours_by_visit.get(&visit).copied() } else { Some(ours.min) }
        };
        let sets: Vec<_> = b
            .by_visit(metric)
            .into_iter()
            .filter_map(|(visit, theirs)| Some((ours_in(visit)?, theirs)))
            .collect();
        rules::answers(&mut change, &sets);
        (!sets.is_empty()).then_some(change)
    }

    fn measured(&self, metric: Metric, a: &AtDepth, b: &AtDepth) -> Option<Change> {
        let change = self.change(metric, a, b)?;
        let computed = |at: &AtDepth| match metric {
            Metric::TtftS | Metric::PrefillTps => at.median(Metric::PrefillTokens),
            Metric::ClimbTps => {
                let reused = at.median(Metric::ReusedTokens);
                let lost_it = at.median(Metric::MissedTokens) > Some(MISSED_LIMIT);
                Some(at.depth() - reused.or(lost_it.then_some(0.0))?)
            }
            _ => None,
        };
        let most = if metric == Metric::PrefillTps { SAME_RATE } else { SAME_JOB };
        let jobs = computed(a).zip(computed(b)).filter(|(a, b)| a.max(*b) > a.min(*b) * most);
        let is_prefill =
            matches!(metric, Metric::PrefillTps | Metric::ColdPrefillTps | Metric::ClimbTps);
        // The client's clock also counts the upload, the template and the tokenizer.
        let mixes_clocks = matches!(
            [change.baseline.source, change.candidate.source],
            [Source::Server, Source::Client | Source::Inferred]
                | [Source::Client | Source::Inferred, Source::Server]
        );
        let names = <[_; 2]>::from(self.names()).map(str::to_owned);
        let not_comparable = match jobs {
            Some(_) => Some(Unlike::Jobs(names)),
            None => (is_prefill && mixes_clocks).then_some(Unlike::Clocks(names)),
        };
        let seconds = |at: &AtDepth| match metric {
            _ if metric.definition().unit == Unit::Seconds && metric.is_timed() => {
                at.median(metric)
            }
            Metric::PrefillTps => Some(at.median(Metric::PrefillTokens)? / at.median(metric)?),
            _ => None,
        };
        let is_brief =
            [a, b].into_iter().all(|at| seconds(at).is_some_and(|it| it < rules::BRIEF_SECONDS));
        let climbs = [a, b].into_iter().filter(|_| metric == Metric::ClimbTps);
        let climb_s = climbs.filter_map(|at| Some(computed(at)? / at.median(metric)?));
        let mut change =
            Change { not_comparable, is_brief, climb_s: climb_s.reduce(f64::min), ..change };
        self.pair_up(&mut change, a.target, b.target);
        Some(change)
    }

    /// Where the sides took turns, their pairs take the place of their visits.
    fn pair_up(&self, change: &mut Change, our_target: u64, their_target: u64) -> Option<()> {
        let ours = self.baseline.turns.get(&(our_target, change.metric))?;
        let theirs = self.side.turns.get(&(their_target, change.metric))?;
        let pairs: Vec<_> =
            ours.iter().filter_map(|(turn, &a)| Some((a, *theirs.get(turn)?))).collect();
        let (ratio, kept) = Ratio::of_pairs(&pairs)?;
        let (ours, theirs): (Vec<_>, Vec<_>) = kept.into_iter().unzip();
        (change.baseline.summary, change.candidate.summary) =
            Summary::of(ours).zip(Summary::of(theirs))?;
        (change.pairs, change.by_pairs) = (Some(pairs.len()), Some(ratio));
        Some(())
    }

    /// A speed that one side has and the other lacks.
    fn one_sided(&self, metric: Metric, lined_up: &[(&AtDepth, &AtDepth)]) -> Vec<Versus> {
        let (baseline, side) = self.names();
        let lacking = |name: &str, swap: bool| {
            let ordered = lined_up.iter().map(|&(a, b)| if swap { (b, a) } else { (a, b) });
            let lacks: Vec<_> = ordered
                .filter(|(own, other)| own.get(metric).is_none() && other.get(metric).is_some())
                .collect();
            let targets: Vec<_> = lacks.iter().map(|(own, _)| own.target).collect();
            let lost_its_prefix = matches!(metric, Metric::PrefillTps | Metric::TtftS)
                && lacks
                    .iter()
                    .any(|(own, _)| own.median(Metric::SampleMissedTokens) > Some(MISSED_LIMIT));
            (!targets.is_empty()).then(|| Versus::LacksFigure {
                side: name.into(),
                metric,
                targets,
                lost_its_prefix,
            })
        };
        let findings = [lacking(baseline, false), lacking(side, true)].into_iter().flatten();
        findings.filter(|_| metric.is_timed()).collect()
    }
}
