//! The cache patterns of one side beside the baseline's.

use super::change::{Change, SideValues, Unlike, Word};
use super::rules;
use crate::judge::findings::Versus;
use crate::measure::bounds::is_well_short;
use crate::measure::curve::is_same_depth;
use crate::measure::statistics::Summary;
use crate::record::{Metric, Pattern, PatternCount, Side, Source, TrialOutcome};

fn counted(side: &Side) -> impl Iterator<Item = &PatternCount> {
    side.patterns.iter().filter(|row| row.missed_tokens.is_some())
}

fn twin<'a>(row: &PatternCount, side: &'a Side) -> Option<&'a PatternCount> {
    counted(side).find(|other| {
        (row.pattern, &row.case) == (other.pattern, &other.case)
            && is_same_depth(row.depth as f64, other.depth as f64)
    })
}

pub fn changes(baseline: &Side, side: &Side) -> Vec<Change> {
    let pairs = counted(baseline).filter_map(|a| Some((a, twin(a, side)?)));
    let name = &side.series.name;
    let missed = pairs.filter_map(|(a, b)| {
        let missed = |row: &PatternCount| {
            Some(SideValues {
                real_depth: row.real_depth,
                ..value(row.missed_tokens? as f64, row.inferred)?
            })
        };
        let change = Change::new(name, Some(a.depth), Metric::MissedTokens, missed(a)?, missed(b)?);
        let mut change = Change { pattern: Some(a.pattern), case: a.case.clone(), ..change };
        change.extra_seconds = b.missed_seconds.zip(a.missed_seconds).map(|(b, a)| b - a);
        rules::missed_tokens(&mut change, Some(a.expected_cache_n.min(b.expected_cache_n) as f64));
        // A loss at a lesser depth is still a loss, but a hit there clears nothing.
        let loser = match change.word {
            Word::Worse => b.real_depth,
            Word::Better => a.real_depth,
            _ => None,
        };
        let depths = unlike_depths(a, b).filter(|&(ours, theirs)| loser != Some(ours.min(theirs)));
        change.not_comparable = depths.map(|(ours, theirs)| {
            Unlike::Depths([(baseline.series.name.clone(), ours), (name.clone(), theirs)])
        });
        Some(change)
    });
    // The pattern has already made sure of a wrong hit, so one is enough.
    let wrong =
        trials(baseline, side).filter(|(a, b)| a.wrong_hit != b.wrong_hit).filter_map(|(a, b)| {
            let right = |outcome: &TrialOutcome| value(f64::from(!outcome.wrong_hit), false);
            let change = Change::new(
                name,
                Some(a.trial.depth),
                Metric::CorrectAnswers,
                right(a)?,
                right(b)?,
            );
            Some(Change {
                pattern: Some(a.trial.pattern),
                word: if b.wrong_hit { Word::Worse } else { Word::Better },
                ..change
            })
        });
    missed.chain(wrong).collect()
}

/// Replies differ in length, so depths count as unlike only where a window has kept one short.
fn unlike_depths(a: &PatternCount, b: &PatternCount) -> Option<(u64, u64)> {
    let (ours, theirs) = a.real_depth.zip(b.real_depth)?;
    let lower = ours.min(theirs);
    (is_well_short(lower, a.depth) && is_well_short(lower, ours.max(theirs)))
        .then_some((ours, theirs))
}

fn value(value: f64, inferred: bool) -> Option<SideValues> {
    let source = if inferred { Source::Inferred } else { Source::Server };
    Some(SideValues { summary: Summary::of([value])?, source, real_depth: None })
}

fn trials<'a>(
    baseline: &'a Side,
    side: &'a Side,
) -> impl Iterator<Item = (&'a TrialOutcome, &'a TrialOutcome)> {
    baseline
        .trials
        .iter()
        .filter_map(|a| Some((a, side.trials.iter().find(|b| b.trial == a.trial)?)))
}

/// The first pattern that the baseline got through and the side did not.
pub fn first_broken(baseline: &Side, side: &Side) -> Option<Pattern> {
    trials(baseline, side).find(|(a, b)| b.failed && !a.failed).map(|(a, _)| a.trial.pattern)
}

/// Patterns that only one of the two has a count for.
pub fn gaps<'a>(baseline: &'a Side, side: &'a Side) -> impl Iterator<Item = Versus> {
    [(baseline, side), (side, baseline)].into_iter().filter_map(|(has, lacks)| {
        let alone = counted(has).filter(|row| twin(row, lacks).is_none());
        let mut patterns: Vec<_> = alone.map(|row| row.pattern).collect();
        patterns.dedup();
        let (has, lacks) = (has.series.name.clone(), lacks.series.name.clone());
        (!patterns.is_empty()).then_some(Versus::LacksPatterns { lacks, has, patterns })
    })
}
