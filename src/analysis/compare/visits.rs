//! How the visits of a comparison went, apart from their numbers.

use super::sides::cache_rows;
use crate::analysis::{Finding, Kind, said_once, stage, visit_findings};
use crate::record::{Record, Variant};
use crate::text::short_depth;

#[derive(Debug, PartialEq)]
pub enum State {
    Finished,
    Unfinished,
    /// The named side could not be started, reached or warmed up.
    Abandoned(String),
    Misused,
}

impl State {
    pub fn of(record: &Record) -> Self {
        match record.visits.iter().find(|(_, visit)| visit.abandoned.is_some()) {
            _ if record.lacks_a_model() => Self::Misused,
            Some((id, _)) => Self::Abandoned(record.run.plan.variants[id.variant].name.clone()),
            None if super::is_complete(record) => Self::Finished,
            None => Self::Unfinished,
        }
    }
}

/// What each live side's own rows warn of, with each kind of warning said once for the side.
pub fn findings(record: &Record) -> Vec<Finding> {
    let of_side = |(variant, server): (usize, &Variant)| {
        let mut own = own_findings(record, variant);
        own.retain(|(_, finding)| !is_said_by_the_changes(finding.kind));
        // The last of a kind is the deepest.
        own.reverse();
        own.sort_by_key(|(_, finding)| finding.kind);
        own.dedup_by_key(|(_, finding)| finding.kind);
        let name = server.name.clone();
        own.into_iter().map(move |(place, finding)| (Some(format!("{name}{place}")), finding))
    };
    said_once(record.run.plan.variants.iter().enumerate().flat_map(of_side))
}

/// Each after the words that say where it was found.
fn own_findings(record: &Record, variant: usize) -> Vec<(String, Finding)> {
    let mut found = Vec::new();
    // Backwards, so that the first pattern to fail is the one that is kept.
    for row in cache_rows(record, variant).into_iter().rev() {
        let place = format!(" in `{}`", row.pattern);
        found.extend(row.findings.into_iter().map(|finding| (place.clone(), finding)));
    }
    for (id, visit) in record.rounds_of(variant).filter(|(_, visit)| visit.epoch > 0) {
        found.extend(visit_findings::abandoned(visit).map(|finding| (String::new(), finding)));
        let rows = if record.run.plan.climbs { stage::rows(record, id) } else { Vec::new() };
        for row in rows {
            // The first row also carries what is said of the whole visit.
            let depth = row.target_tokens.filter(|_| row.stage > 0);
            let place = depth.map_or(String::new(), |depth| format!(" at {}", short_depth(depth)));
            found.extend(row.findings.into_iter().map(|finding| (place.clone(), finding)));
        }
    }
    found
}

fn is_said_by_the_changes(kind: Kind) -> bool {
    matches!(kind, Kind::CacheRounded | Kind::RecallMissed)
}
