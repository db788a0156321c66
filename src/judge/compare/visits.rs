//! How the visits of a comparison went, apart from their numbers.

use super::findings::{Placed, Where};
use super::sides::Live;
use crate::judge::findings::{Finding, Kind};
use crate::judge::visit;
use crate::measure::stress::StressStatus;
use crate::record::{Record, VisitId};

/// What each live side's own rows warn of, with each kind of warning given once for the side.
pub fn findings(record: &Record, live: &[Live]) -> Vec<Placed> {
    let of_side = |(variant, live): (usize, &Live)| {
        let mut own = own_findings(record, variant, live);
        // The changes say these.
        own.retain(|(_, it)| {
            !matches!(it.kind(), Kind::CacheRounded | Kind::RecallMissed | Kind::Capacity)
        });
        // The last of a kind is the deepest.
        own.reverse();
        own.sort_by_key(|(_, finding)| (finding.kind(), finding.level()));
        own.dedup_by_key(|(_, finding)| finding.kind());
        let name = record.run.plan.variants[variant].name.clone();
        own.into_iter()
            .map(move |(place, finding)| Placed { side: Some((name.clone(), place)), finding })
    };
    live.iter().enumerate().flat_map(of_side).collect()
}

fn own_findings(record: &Record, variant: usize, live: &Live) -> Vec<(Where, Finding)> {
    // Backwards, so that the first pattern to fail is the one that is kept.
    let of_patterns =
        live.patterns.iter().rev().map(|row| (Where::Pattern(row.pattern), &row.findings));
    let begun = live
        .ladder
        .iter()
        .filter(|row| record.visit(VisitId { variant, round: row.round }).attempt > 0);
    // The first row also carries what is said of the whole visit.
    let of_stages = begun.map(|row| {
        (
            row.target_tokens.filter(|_| row.stage > 0).map_or(Where::Throughout, Where::Depth),
            &row.findings,
        )
    });
    let begun = live.stress.iter().filter(|row| row.status != StressStatus::Skipped);
    let placed = of_patterns
        .chain(of_stages)
        .chain(begun.map(|row| (Where::Depth(row.depth), &row.findings)))
        .flat_map(|(place, findings)| findings.iter().map(move |it| (place, it.clone())));
    let abandoned = record.rounds_of(variant).filter_map(|(_, it)| visit::abandoned(it));
    abandoned.map(|fault| (Where::Throughout, fault.into())).chain(placed).collect()
}
