//! A finding in words.

use indexmap::IndexMap;

use super::{cache, comparison, ladder, server, stress};
use crate::judge::findings::Written;
use crate::judge::{Finding, Kind, Level};
use crate::text::word;

impl Written {
    pub fn of(finding: &Finding) -> Self {
        let message = match finding {
            Finding::Fault(it) => server::fault(it),
            Finding::Setup(it) => server::setup(it),
            Finding::Hardware(it) => server::hardware(it),
            Finding::Reach(it) => ladder::reach(it),
            Finding::Timing(it) => ladder::timing(it),
            Finding::Answering(it) => ladder::answering(it),
            Finding::Unmet(it) => ladder::unmet(it),
            Finding::Caching(it) => cache::caching(it),
            Finding::Versus(it) => comparison::versus(it),
            Finding::Crowding(it) => stress::crowding(it),
            Finding::Quoted(written) => written.message.clone(),
        };
        Self { kind: finding.kind(), level: finding.level(), message }
    }

    pub fn about(self, subject: &str) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

/// The gravest first. One that several rows or sides share is said once, after their labels.
pub fn said_once(labelled: impl Iterator<Item = (Option<String>, Written)>) -> Vec<Written> {
    const MOST_LABELS: usize = 6;
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for (label, said) in labelled {
        groups.entry(said).or_default().extend(label);
    }
    groups.sort_by_key(|said, _| (said.level, said.kind));
    let say = |(said, mut labels): (Written, Vec<String>)| {
        labels.dedup();
        match labels.as_slice() {
            [] => said,
            [first, second, rest @ ..] if labels.len() > MOST_LABELS => {
                said.about(&format!("{first}, {second} and {} more", rest.len()))
            }
            _ => said.about(&labels.join(", ")),
        }
    };
    groups.into_iter().map(say).collect()
}

/// The one line that stands for all notes on a terminal.
pub fn notes_in_brief(all: &[Written]) -> Option<String> {
    let brief = |kind| match kind {
        Kind::NoGpu => "no GPU readings".into(),
        Kind::CacheRounded => "rounding by the cache".into(),
        Kind::CacheUnknown => "no count of cached tokens".into(),
        Kind::NotApplicable => "patterns that do not apply".into(),
        Kind::RecallNotApplicable => "recall does not apply".into(),
        Kind::Overflow => "room left for the reply".into(),
        Kind::ClientChanged | Kind::Retokenized => "small, expected losses".into(),
        Kind::Telemetry => "no energy figure".into(),
        Kind::FieldDropped => "optional fields left out".into(),
        Kind::NoFidelity => "the outputs could not be compared".into(),
        Kind::NoTurns => "the sides could not take turns".into(),

        Kind::Looping => "a reply repeats itself".into(),
        other => word(other),
    };
    let notes = all.iter().filter(|said| said.level == Level::Note);
    let topics: indexmap::IndexSet<String> = notes.map(|said| brief(said.kind)).collect();
    (!topics.is_empty())
        .then(|| format!("Notes in report.md: {}.", Vec::from_iter(topics).join("; ")))
}
