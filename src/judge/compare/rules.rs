//! The word for one change. Measurements are judged by their interval, and counts by a rule.

use super::change::{Change, MISSED_LIMIT, Word};
use crate::measure::curve::is_same_depth;
use crate::measure::statistics::{CONFIDENCE, Interval, Ratio};
use crate::record::{ComparePlan, Source, Unit};

/// A model may miss a fact by chance, but not on this many sets of them.
pub const FACT_SETS: usize = 3;

/// Visits to one server differ by 10% to 20% on a noisy machine, and do not by this factor.
const BEYOND_NOISE: f64 = 1.5;
/// Scheduling alone moves a first token by this much, whatever its length.
const JITTER_SECONDS: f64 = 0.025;
pub const BRIEF_SECONDS: f64 = 2.0 * JITTER_SECONDS;
/// Stopping at the first clear look, of up to seven, keeps 95% only if each look has this (Pocock).
const CONFIDENCE_OF_A_LOOK: f64 = 0.987;
/// No number of turns shows how much of a gap is the luck of two processes, such as their memory's
/// layout.
const LASTING_LUCK: f64 = 0.02;
const CONFIRMED_SHARE: f64 = 0.5;

/// `rivals` is the number of speeds that could each raise an alarm.
pub fn measurement(change: &mut Change, plan: &ComparePlan, rivals: usize) {
    let (baseline, candidate) = (&change.baseline.summary, &change.candidate.summary);
    let Some(ratio) = change.by_pairs.or_else(|| Ratio::of(&baseline.values, &candidate.values))
    else {
        // Zero has no logarithm, but nothing against nothing is plain enough.
        if baseline.max == 0.0 && candidate.max == 0.0 {
            change.word = Word::Same;
        }
        return;
    };
    change.change = Some(ratio.value() - 1.0);
    let higher_is_better = change.metric.definition().higher_is_better;
    let is_paired = change.by_pairs.is_some();
    let rivals = plan.turns.filter(|_| is_paired).map_or(rivals, |turns| turns.speeds);
    let confidence = if is_paired { CONFIDENCE_OF_A_LOOK } else { CONFIDENCE };
    let at = |confidence| {
        let interval = ratio.interval(confidence)?;
        let Interval { low, high } =
            if is_paired { interval.allowing(LASTING_LUCK) } else { interval };
        Some(Interval { low: low - 1.0, high: high - 1.0 })
    };
    // The least and the most by which the side is worse.
    let losses =
        |Interval { low, high }| if higher_is_better { (-high, -low) } else { (low, high) };
    let word_for = |interval, tolerance: f64| match losses(interval) {
        (least, _) if least > tolerance => Word::Worse,
        (_, most) if most < -tolerance => Word::Better,
        (least, most) if least >= -tolerance && most <= tolerance => Word::Same,
        _ => Word::Inconclusive,
    };
    let Some(interval) = at(confidence) else { return without_interval(change, plan) };
    change.interval = Some(interval);
    change.rules_out = Some(losses(interval).1.max(0.0));
    change.word = word_for(interval, plan.tolerance);
    change.in_doubt = match change.word {
        Word::Same => false,
        Word::Inconclusive => {
            is_paired || plan.strict || (ratio.value() - 1.0).abs() > 2.0 * plan.tolerance
        }
        // Among many intervals one is often wrong, so they share the risk (Bonferroni).
        word => {
            let shared = at(1.0 - (1.0 - confidence) / rivals.max(1) as f64);
            // Pairs have paid for their looks and for luck already, so this need only show a real gap.
            let margin = if is_paired { plan.tolerance * CONFIRMED_SHARE } else { plan.tolerance };
            shared.map(|interval| word_for(interval, margin)) != Some(word)
        }
    };
    let can_be_confirmed = plan.is_adaptive && change.is_live && change.gated;
    if change.in_doubt && (can_be_confirmed || change.is_brief) {
        change.word = Word::Inconclusive;
    }
    if change.word == Word::Inconclusive && change.is_brief {
        without_interval(change, plan);
        change.in_doubt &= change.word == Word::Inconclusive;
    }
}

/// Where the noise is not known, only a change far beyond any counts.
fn without_interval(change: &mut Change, plan: &ComparePlan) {
    let (baseline, candidate) = (&change.baseline.summary, &change.candidate.summary);
    let about = change.metric.definition();
    let floor = if about.unit == Unit::Seconds { JITTER_SECONDS } else { 0.0 };
    let factor = BEYOND_NOISE / (1.0 - plan.tolerance)
        + change.climb_s.map_or(0.0, |seconds| JITTER_SECONDS / seconds);
    let is_far_above = |high: f64, low: f64| high > low * factor + floor;
    let (rose, fell) =
        (is_far_above(candidate.min, baseline.max), is_far_above(baseline.min, candidate.max));
    if change.metric.is_timed() && (rose || fell) {
        change.word = if rose == about.higher_is_better { Word::Better } else { Word::Worse };
    }
}

/// `shared` is the prefix that both sides could have reused, where that is known: a side must not
/// look worse for having had more to lose.
pub fn missed_tokens(change: &mut Change, shared: Option<f64>) {
    let capped = |missed: f64| shared.map_or(missed, |shared| missed.min(shared));
    change.extra_tokens =
        Some(capped(change.candidate.summary.median) - capped(change.baseline.summary.median));
    count(change, |missed, other| capped(missed) > capped(other) + MISSED_LIMIT);
}

pub fn deepest(change: &mut Change) {
    count(change, |depth, other| depth < other && !is_same_depth(depth, other));
}

pub fn sessions(mut change: Change) -> Change {
    // A large count is found only to 5%.
    count(&mut change, |sessions, other| sessions < 0.9 * other);
    let (ours, theirs) = (&change.baseline, &change.candidate);
    let is_by_the_clock = ours.source.max(theirs.source) == Source::Client;
    let (low, high) = (
        ours.summary.median.min(theirs.summary.median),
        ours.summary.median.max(theirs.summary.median),
    );
    // One slow turn can cost a count, so a small gap needs a second visit.
    if is_by_the_clock
        && change.word != Word::Same
        && ours.summary.n.max(theirs.summary.n) == 1
        && high <= 2.0 * low.max(1.0)
    {
        (change.word, change.in_doubt) = (Word::Inconclusive, true);
    }
    change
}

/// A side is worse if most of its visits are worse than every visit of the other.
fn count(change: &mut Change, is_worse: impl Fn(f64, f64) -> bool) {
    let (baseline, candidate) = (&change.baseline.summary.values, &change.candidate.summary.values);
    let loses = |side: &[f64], others: &[f64]| {
        let lost = side.iter().filter(|&&own| others.iter().all(|&other| is_worse(own, other)));
        lost.count() * 2 > side.len()
    };
    let ever_loses = |side: &[f64], others: &[f64]| {
        side.iter().any(|&own| others.iter().any(|&other| is_worse(own, other)))
    };
    change.word = if loses(candidate, baseline) {
        Word::Worse
    } else if loses(baseline, candidate) {
        Word::Better
    } else if ever_loses(candidate, baseline) || ever_loses(baseline, candidate) {
        Word::Inconclusive
    } else {
        Word::Same
    };
    change.in_doubt = change.word == Word::Inconclusive;
}

/// `sets` holds the share of each set of facts that the baseline and the side got right.
pub fn answers(change: &mut Change, sets: &[(f64, f64)]) {
    // A model that only half knows the answers loses the odd one by chance.
    let beats =
        |right: f64, wrong: f64| (right == 1.0 && wrong < 1.0) || (right > 0.5 && wrong == 0.0);
    let lost = sets.iter().filter(|&&(baseline, side)| beats(baseline, side)).count();
    let won = sets.iter().filter(|&&(baseline, side)| beats(side, baseline)).count();
    let decides = |count: usize| count >= FACT_SETS && count * 4 >= sets.len() * 3;
    change.word = match (lost, won) {
        (0, 0) => Word::Same,
        _ if decides(lost) => Word::Worse,
        _ if decides(won) => Word::Better,
        _ => Word::Inconclusive,
    };
    // One set may fail to tell the sides apart because the baseline slipped on it.
    let never_right = sets.iter().all(|&(_, side)| side < 1.0);
    change.in_doubt =
        change.word == Word::Inconclusive && lost > 0 && sets.len() - lost <= 1 && never_right;
}
