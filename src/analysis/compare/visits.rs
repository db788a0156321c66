//! How the visits of a comparison went, apart from their numbers.

use super::sides::cache_rows;
use crate::analysis::{Finding, Kind, stage, visit_findings};
use crate::record::{FailureKind, Record};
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
        let abandoned =
            record.visits.iter().find_map(|(id, visit)| Some((id, visit.abandoned.as_ref()?)));
        match abandoned {
            Some((_, failure)) if failure.kind == FailureKind::ModelNotChosen => Self::Misused,
            Some((id, _)) => Self::Abandoned(record.run.plan.variants[id.variant].name.clone()),
            None if all_finished(record) && super::rounds_needed(record) <= rounds(record) => {
                Self::Finished
            }
            None => Self::Unfinished,
        }
    }
}

/// Planned or added.
pub fn rounds(record: &Record) -> usize {
    rounds_begun(record).max(record.run.plan.rounds)
}

pub fn rounds_begun(record: &Record) -> usize {
    record.visits.keys().map(|id| id.round + 1).max().unwrap_or(0)
}

pub fn all_finished(record: &Record) -> bool {
    (0..record.run.plan.variants.len())
        .flat_map(|variant| record.rounds_of(variant))
        .all(|(_, visit)| visit.finished)
}

/// What each live side's own rows warn of, with each kind of warning said once for the side.
pub fn findings(record: &Record) -> Vec<Finding> {
    let mut said: Vec<(Finding, Vec<String>)> = Vec::new();
    for (variant, server) in record.run.plan.variants.iter().enumerate() {
        let mut own = own_findings(record, variant);
        own.retain(|(_, finding)| !is_said_by_the_changes(finding.kind));
        own.sort_by_key(|(depth, finding)| (finding.kind, std::cmp::Reverse(*depth)));
        own.dedup_by_key(|(_, finding)| finding.kind);
        for (depth, finding) in own {
            let at = depth.map_or(String::new(), |depth| format!(" at {}", short_depth(depth)));
            let label = format!("{}{at}", server.name);
            match said.iter_mut().find(|(seen, _)| *seen == finding) {
                Some((_, labels)) => labels.push(label),
                None => said.push((finding, vec![label])),
            }
        }
    }
    let labelled = |(finding, labels): (Finding, Vec<String>)| {
        finding.kind.with(format!("{}: {}", labels.join(", "), finding.message))
    };
    said.into_iter().map(labelled).collect()
}

/// Each with the target that it is about, unless that is 0 or the whole visit.
fn own_findings(record: &Record, variant: usize) -> Vec<(Option<u64>, Finding)> {
    let mut found = Vec::new();
    for (id, visit) in record.rounds_of(variant).filter(|(_, visit)| visit.epoch > 0) {
        found.extend(visit_findings::abandoned(visit).map(|finding| (None, finding)));
        let rows = if record.run.plan.climbs { stage::rows(record, id) } else { Vec::new() };
        for row in rows {
            // The first row also carries what is said of the whole visit.
            let depth = row.target_tokens.filter(|_| row.stage > 0);
            found.extend(row.findings.into_iter().map(|finding| (depth, finding)));
        }
    }
    for row in cache_rows(record, variant) {
        found.extend(row.findings.into_iter().map(|finding| (Some(row.depth), finding)));
    }
    found
}

fn is_said_by_the_changes(kind: Kind) -> bool {
    matches!(kind, Kind::CacheRounded | Kind::RecallMissed)
}
