//! What a reader should know once about a whole visit.

use super::findings::{CacheState, Fault, Finding, Hardware, Setup};
use crate::measure::reuse::Counter;
use crate::record::{HUNG_UP, Identity, Pattern, Reply, Sample, Untrue, Variant, Visit};

/// More cached tokens than a template alone accounts for.
const LEAST_HIT: u64 = 512;

pub fn of_server(visit: &Visit) -> Vec<Finding> {
    let Some(server) = &visit.identity else { return Vec::new() };
    let measured = visit
        .requests()
        .filter(|it| it.step.stage.is_some() || it.probe.is_some() || it.errand.is_some());
    // KoboldCpp counts nothing in a reply with tools, whose own row then says so.
    let has_tools =
        |it: &&Sample| it.probe.as_ref().is_some_and(|probe| probe.trial.pattern == Pattern::Tools);
    let only_tools = measured.clone().all(|it| has_tools(&it));
    let mut replies: Vec<_> =
        measured.filter(|it| only_tools || !has_tools(it)).filter_map(Sample::accepted).collect();
    replies.retain(|reply| reply.finish_reason.as_deref() != Some(HUNG_UP));
    let untrue = |is_a_count| {
        let mut all = replies.iter().flat_map(|reply| &reply.untrue);
        all.find(|it| matches!(it, Untrue::Time { .. }) != is_a_count).copied().map(Setup::Untrue)
    };
    let dropped = Some(server.dropped_fields.clone()).filter(|fields| !fields.is_empty());
    let setup = [
        untrue(true).or_else(|| counts(visit, server, &replies)),
        untrue(false),
        dropped.map(Setup::FieldsDropped),
    ];
    let setup = setup.into_iter().flatten().chain(visit.notes.iter().cloned().map(Setup::Noted));
    // A share of 0 is a machine without a GPU.
    let share = server.gpu_share.filter(|&share| share > 0.0 && share < 0.995);
    let off_gpu = share.map(|share| Hardware::OffGpu { share, window: server.window }.into());
    setup.map(Finding::from).chain(off_gpu).collect()
}

pub fn abandoned(visit: &Visit) -> Option<Fault> {
    let (failure, exit) = (visit.abandoned.clone()?, visit.exits.get(&visit.attempt).cloned());
    // A failed request has told it already.
    let is_told = visit.identity.is_some()
        && visit.samples.iter().chain(&visit.probes).any(|it| {
            it.attempt == visit.attempt
                && (it.step.stage.is_some() || it.probe.is_some())
                && it.failed_with(failure.kind)
        });
    (!is_told).then_some(Fault::Abandoned { failure, exit })
}

pub fn cache_state(variant: &Variant, visit: &Visit) -> Option<CacheState> {
    let mut replies = visit.requests().filter_map(Sample::accepted);
    Some(CacheState {
        server: visit.identity.clone()?,
        is_on: replies.any(|reply| reply.cached_tokens > Some(LEAST_HIT)),
        is_direct: variant.launch.is_some(),
    })
}

fn counts(visit: &Visit, server: &Identity, replies: &[&Reply]) -> Option<Setup> {
    let counter = Counter::of(visit);
    if replies.iter().any(|reply| reply.counts_inferred) {
        Some(Setup::CountsLeaveOutCached)
    } else if replies.iter().any(|it| it.prompt_tokens.is_none() || it.output_tokens.is_none()) {
        Some(Setup::NoCounts)
    } else {
        replies
            .iter()
            .any(|it| counter.cached(it).is_none())
            .then_some(Setup::NoCachedCount(server.dialect))
    }
}
