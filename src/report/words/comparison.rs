//! The sentences that lead a comparison, and its findings.

use super::changes::{say, share, unlike, unmet, waver};
use super::fidelity::{departure, inapplicable};
use crate::judge::Kind;
use crate::judge::compare::{Change, Headline, Lead};
use crate::judge::findings::{Remark, Versus};
use crate::record::{Aspect, Source, Subject};
use crate::text::{grouped, list, short_depth, word};

pub fn aspect(aspect: Aspect) -> String {
    if aspect == Aspect::Api { "API".into() } else { word(aspect) }
}

fn listed(names: &[String]) -> String {
    list(names.iter().cloned()).unwrap_or_default()
}

pub fn comparison_headline(headline: &Headline) -> String {
    let unlike = list(headline.unlike_in.iter().copied().map(aspect))
        .map(|names| format!(" The sides were not measured alike: they differ in {names}."));
    let remark = match headline.fault {
        _ if headline.needs_confirming => {
            " Among so many speeds one can be this far off by chance, so confirm it alone, with \
             --gate."
        }
        Some(Kind::Crash) => " A server crashed on the way.",
        Some(Kind::Stall) => " A server stalled on the way.",
        Some(Kind::WrongHit) => " A cache gave a wrong answer.",
        Some(_) => " A request failed on the way.",
        None => "",
    };
    let label = if headline.lead.is_a_verdict() {
        format!("{:?}", headline.lead.verdict())
    } else {
        "No verdict".into()
    };
    let mut departures = headline.departures.iter().map(|it| departure(&headline.names[0], it));
    let first = match &headline.lead {
        Lead::Worse(row) if row.fidelity.is_some() => departures.next(),
        _ => None,
    };
    let others: String = departures.map(|clause| format!(" {clause}.")).collect();
    let first = first.unwrap_or_else(|| lead(headline));
    format!("{label}: {first}.{others}{}{remark}", unlike.unwrap_or_default())
}

fn lead(Headline { lead, names, tolerance, .. }: &Headline) -> String {
    let (baseline, others) = (&names[0], &names[1..]);
    match lead {
        Lead::Worse(row) | Lead::Better(row) => say(baseline, row),
        Lead::Same(subjects) => {
            let name = |&subject| match subject {
                Subject::Speed => format!("speed (within {})", share(*tolerance)),
                other => word(other),
            };
            let verb = if others.len() > 1 { "match" } else { "matches" };
            format!(
                "{} {verb} {baseline} in {}",
                listed(others),
                list(subjects.iter().map(name)).unwrap_or_default()
            )
        }
        Lead::Wavers(row) => waver(baseline, row),
        Lead::OneVisit(Some(row)) => {
            format!("{}, but one round cannot show the noise", say(baseline, row))
        }
        Lead::OneVisit(None) => {
            format!("no change against {baseline} stands out, but one round cannot show the noise")
        }
        // Rounding must not claim more than the interval does.
        Lead::RulesOut(row, widest) => format!(
            "no change against {baseline} is confirmed, and a change for the worse of over {} is \
             ruled out (least sure: {})",
            share(((widest * 100.0 - 1e-9).ceil() / 100.0).max(*tolerance)),
            row.label()
        ),
        Lead::Misused => "a server needs to be told which model to use".into(),
        Lead::Unfinished => "the comparison is not finished".into(),
        Lead::Abandoned(side) => format!("{side} could not be measured"),
        Lead::Broken(side, pattern) => {
            format!("{side} fails in `{pattern}`, which {baseline} gets through")
        }
        Lead::Excused(side) => format!(
            "{side} is slower than {baseline}, but what other clients left in its slots may be \
             the cause"
        ),
        Lead::Unconfirmed(row) => unconfirmed(baseline, row),
        Lead::Suspect(row) if row.interval.is_some() => unconfirmed(baseline, row),
        Lead::Suspect(row) => {
            format!("{}, but one round cannot tell that from noise", say(baseline, row))
        }
        Lead::Unmet(side, gate) => unmet(baseline, side, gate),
        Lead::NothingInCommon => "the sides have nothing in common to compare".into(),
    }
}

fn unconfirmed(baseline: &str, row: &Change) -> String {
    format!(
        "{}, but among so many speeds that may be chance; judge it alone, with --gate",
        say(baseline, row)
    )
}

pub fn versus(versus: &Versus) -> String {
    let depths =
        |targets: &[u64]| targets.iter().copied().map(short_depth).collect::<Vec<_>>().join(", ");
    match versus {
        Versus::Rows { baseline, gravest, more, remark } => {
            let more = match more {
                0 => String::new(),
                1 => " One more row is like it.".into(),
                count => format!(" {count} more rows are like it."),
            };
            format!("{}.{more}", of_row(baseline, gravest, *remark))
        }
        Versus::UnmetGate { baseline, side, gate } => {
            format!("The gate on {}.", unmet(baseline, side, gate))
        }
        Versus::DepthsDiffer { target, sides: [(baseline, ours), (side, theirs)] } => format!(
            "The rows for {} are not compared: {baseline} was at {} tokens and {side} at {}.",
            short_depth(*target),
            grouped(*ours),
            grouped(*theirs)
        ),
        Versus::LacksDepths { lacks, has, targets } => {
            format!("{lacks} has nothing at {} to set beside {has}.", depths(targets))
        }
        Versus::LacksFigure { side, metric, targets, lost_its_prefix } => format!(
            "{side} has no {} figure at {}{}.",
            metric.definition().label,
            depths(targets),
            if *lost_its_prefix {
                ": it lost its cache, so its time is for far more tokens"
            } else {
                ""
            }
        ),
        Versus::LacksPatterns { lacks, has, patterns } => format!(
            "{lacks} lacks counts that {has} has for these cache patterns: {}.",
            patterns.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
        ),
        Versus::NoFidelity { baseline, side, why } => inapplicable(baseline, side, why),
        Versus::SingleVisits(names) => format!(
            "A speed from one round has no interval, so only a change of over a third can be \
             confirmed ({}). `ctxdive run --rounds 3` saves a baseline that has one.",
            listed(names)
        ),
        Versus::UnknownMethod(names) => format!(
            "The machine and the settings behind {} are not known, so check that they match.",
            listed(names)
        ),
    }
}

fn of_row(baseline: &str, row: &Change, remark: Remark) -> String {
    let origin = |source| match source {
        Source::Server => "by the server's clock",
        Source::Client => "by the client's clock",
        Source::Inferred => "inferred",
        Source::Reported => "another tool's own figure",
    };
    match remark {
        Remark::Worse | Remark::Better => say(baseline, row),
        Remark::Wavers => waver(baseline, row),
        Remark::SmallMiss => format!(
            "{}, which is under the limit: a block size or a checkpoint spacing may have changed",
            say(baseline, row)
        ),
        Remark::Unlike => format!(
            "The row for {} is not compared: {}",
            row.label(),
            row.not_comparable.as_ref().map(unlike).unwrap_or_default()
        ),
        Remark::OtherClock => format!(
            "The {} is {} for {baseline}, but {} for {}",
            row.label(),
            origin(row.baseline.source),
            origin(row.candidate.source),
            row.side
        ),
    }
}
