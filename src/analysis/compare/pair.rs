//! One side beside the baseline: lines their depths up, and sets like against like.

use std::collections::BTreeMap;

use super::change::{Change, about};
use super::judge::{self, MISSED_LIMIT, is_same_depth};
use super::patterns;
use super::rung::{Rung, rungs};
use crate::analysis::{Finding, Kind};
use crate::record::{Metric, Side, Source};
use crate::text::{grouped, short_depth};

/// Judged by an interval, in the order in which they are shown.
pub const MEASURED: [Metric; 12] = [
    Metric::DecodeTps,
    Metric::PrefillTps,
    Metric::ColdPrefillTps,
    Metric::ClimbTps,
    Metric::TtftS,
    Metric::ColdTtftS,
    Metric::DraftAcceptRate,
    Metric::PeakGpuMemoryMib,
    Metric::EnergyJ,
    Metric::CpuSeconds,
    Metric::PeakRssMib,
    Metric::DiskReadBytes,
];

const MISSED: [[Metric; 2]; 2] = [
    [Metric::MissedTokens, Metric::MissedSeconds],
    [Metric::SampleMissedTokens, Metric::SampleMissedSeconds],
];

/// Requests whose computed tokens differ by more than this factor are different jobs.
const SAME_JOB: f64 = 1.25;

pub struct Pair<'a> {
    pub baseline: &'a Side,
    pub side: &'a Side,
    /// Both are measured now, so that a round gives them the same facts.
    pub shares_facts: bool,
}

impl Pair<'_> {
    /// Counts come back judged. A measurement's judgement depends on how many others there are.
    pub fn changes(&self) -> (Vec<Change>, Vec<Finding>) {
        let (ours, theirs) = (rungs(&self.baseline.series), rungs(&self.side.series));
        let (lined_up, mut findings) = self.line_up(&ours, &theirs);
        let mut changes = Vec::from_iter(self.deepest(&ours, &theirs));
        for metrics in MISSED {
            changes.extend(lined_up.iter().filter_map(|&(a, b)| self.missed(metrics, a, b)));
        }
        changes.extend(patterns::changes(self.baseline, self.side));
        findings.extend(patterns::gaps(self.baseline, self.side));
        let whole = |side| Rung::of_visits(side, Metric::ControlAnswers);
        if let Some((a, b)) = whole(&self.baseline.series).zip(whole(&self.side.series)) {
            changes.extend(self.answers(Metric::ControlAnswers, &a, &b));
        }
        changes.extend(
            lined_up.iter().filter_map(|&(a, b)| self.answers(Metric::CorrectAnswers, a, b)),
        );
        for metric in MEASURED {
            changes.extend(lined_up.iter().filter_map(|&(a, b)| self.measured(metric, a, b)));
            findings.extend(self.one_sided(metric, &lined_up));
        }
        (changes, findings)
    }

    fn names(&self) -> (&str, &str) {
        (&self.baseline.series.name, &self.side.series.name)
    }

    /// By real depth, whatever the targets were.
    fn line_up<'r>(
        &self,
        ours: &'r [Rung],
        theirs: &'r [Rung],
    ) -> (Vec<(&'r Rung, &'r Rung)>, Vec<Finding>) {
        let (baseline, side) = self.names();
        let nearest = |rung: &Rung, others: &'r [Rung]| {
            let close = others.iter().filter(|other| is_same_depth(rung.depth(), other.depth()));
            close.min_by_key(|other| {
                (other.target != rung.target, (rung.depth() - other.depth()).abs() as u64)
            })
        };
        let is_mutual =
            |(a, b): &(&Rung, &Rung)| nearest(b, ours).is_some_and(|back| back.target == a.target);
        let lined_up: Vec<_> =
            ours.iter().filter_map(|a| Some((a, nearest(a, theirs)?))).filter(is_mutual).collect();
        let left = |rungs: &'r [Rung], taken: Vec<u64>| -> BTreeMap<u64, &'r Rung> {
            let rungs = rungs.iter().filter(|rung| !taken.contains(&rung.target));
            rungs.map(|rung| (rung.target, rung)).collect()
        };
        let (taken_ours, taken_theirs) = lined_up.iter().map(|(a, b)| (a.target, b.target)).unzip();
        let (ours, theirs) = (left(ours, taken_ours), left(theirs, taken_theirs));
        let mut messages: Vec<_> = (ours.iter())
            .filter_map(|(&target, a)| {
                Some(format!(
                    "The rows for {} are not compared: {baseline} was at {} tokens and {side} at {}.",
                    short_depth(target),
                    grouped(a.depth() as u64),
                    grouped(theirs.get(&target)?.depth() as u64)
                ))
            })
            .collect();
        for (own, others, name, other) in
            [(&ours, &theirs, baseline, side), (&theirs, &ours, side, baseline)]
        {
            let alone = depths(own.keys().copied().filter(|target| !others.contains_key(target)));
            messages.extend(
                alone.map(|at| format!("{other} has nothing at {at} to set beside {name}.")),
            );
        }
        (lined_up, messages.into_iter().map(|message| Kind::NotComparable.with(message)).collect())
    }

    fn change(&self, metric: Metric, a: &Rung, b: &Rung) -> Option<Change> {
        Some(Change::new(
            self.names().1,
            Some(a.target),
            metric,
            a.values(metric)?,
            b.values(metric)?,
        ))
    }

    fn deepest(&self, ours: &[Rung], theirs: &[Rung]) -> Option<Change> {
        let reach =
            |side: &Side, rungs: &[Rung]| match Rung::of_visits(&side.series, Metric::DeepestDepth)
            {
                Some(whole) => Some((whole.target, whole.values(Metric::DeepestDepth)?)),
                // Another tool's file shows only the depths that worked.
                None => rungs.last().and_then(|top| Some((top.target, top.values(Metric::Depth)?))),
            };
        let ((our_goal, ours), (their_goal, theirs)) =
            (reach(self.baseline, ours)?, reach(self.side, theirs)?);
        let mut change = Change::new(self.names().1, None, Metric::DeepestDepth, ours, theirs);
        (change.baseline.real_depth, change.candidate.real_depth) = (None, None);
        judge::deepest(&mut change);
        // A side that was not asked to go as deep has not failed to.
        is_same_depth(our_goal as f64, their_goal as f64).then_some(change)
    }

    fn missed(&self, [tokens, seconds]: [Metric; 2], a: &Rung, b: &Rung) -> Option<Change> {
        let mut change = self.change(tokens, a, b)?;
        // Climbs may start from different depths. Samples at one depth have the same to lose.
        let expected =
            |rung: &Rung| Some(rung.median(Metric::ReusedTokens)? + rung.median(tokens)?);
        let shared = [a, b].into_iter().filter_map(expected).reduce(f64::min);
        judge::missed_tokens(&mut change, shared.filter(|_| tokens == Metric::MissedTokens));
        change.extra_seconds = b.median(seconds).zip(a.median(seconds)).map(|(b, a)| b - a);
        Some(change)
    }

    fn answers(&self, metric: Metric, a: &Rung, b: &Rung) -> Option<Change> {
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
        judge::answers(&mut change, &sets);
        (!sets.is_empty()).then_some(change)
    }

    fn measured(&self, metric: Metric, a: &Rung, b: &Rung) -> Option<Change> {
        let change = self.change(metric, a, b)?;
        let computed = |rung: &Rung| match metric {
            Metric::TtftS => rung.median(Metric::PrefillTokens),
            Metric::ClimbTps => {
                let reused = rung.median(Metric::ReusedTokens);
                Some(rung.depth() - reused.or(rung.has_lost_its_cache().then_some(0.0))?)
            }
            _ => None,
        };
        let jobs = computed(a).zip(computed(b)).filter(|(a, b)| a.max(*b) > a.min(*b) * SAME_JOB);
        let is_prefill =
            matches!(metric, Metric::PrefillTps | Metric::ColdPrefillTps | Metric::ClimbTps);
        // The client's clock also counts the upload, the template and the tokenizer.
        let mixes_clocks = matches!(
            [change.baseline.source, change.candidate.source],
            [Source::Server, Source::Client | Source::Inferred]
                | [Source::Client | Source::Inferred, Source::Server]
        );
        let (baseline, side) = self.names();
        let not_comparable = if jobs.is_some() {
            Some(format!("{baseline} and {side} computed different numbers of tokens for it"))
        } else {
            (is_prefill && mixes_clocks)
                .then(|| format!("only one of {baseline} and {side} counts and times it itself"))
        };
        Some(Change { not_comparable, ..change })
    }

    /// A speed that one side has and the other lacks.
    fn one_sided(&self, metric: Metric, lined_up: &[(&Rung, &Rung)]) -> Vec<Finding> {
        let (baseline, side) = self.names();
        let lacking = |name: &str, swap: bool| {
            let ordered = lined_up.iter().map(|&(a, b)| if swap { (b, a) } else { (a, b) });
            let lacks: Vec<_> =
                ordered.filter(|(own, other)| !own.has(metric) && other.has(metric)).collect();
            let at = depths(lacks.iter().map(|(own, _)| own.target))?;
            let lost = matches!(metric, Metric::PrefillTps | Metric::TtftS)
                && lacks
                    .iter()
                    .any(|(own, _)| own.median(Metric::SampleMissedTokens) > Some(MISSED_LIMIT));
            let why = if lost { ": it recomputed its prefix, which is another job" } else { "" };
            Some(
                Kind::NotComparable
                    .with(format!("{name} has no {} figure at {at}{why}.", about(metric).name)),
            )
        };
        let findings = [lacking(baseline, false), lacking(side, true)].into_iter().flatten();
        findings.filter(|_| about(metric).subject.is_some()).collect()
    }
}

fn depths(targets: impl Iterator<Item = u64>) -> Option<String> {
    Some(targets.map(short_depth).collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())
}
