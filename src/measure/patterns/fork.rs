//! What `fork` adds to its row.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::trial::Tried;
use crate::measure::choices::Agreement;
use crate::measure::rates;
use crate::measure::statistics::median;
use crate::record::{CachePlan, Purpose, Reply, Sample, Way};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Fork {
    pub prefix_tokens: Option<u64>,
    pub suffix_lengths: Vec<u64>,
    pub tail_tokens: u64,
    pub prefill_first_seconds: Option<f64>,
    /// The size of the prefix's saved slot, where llama.cpp may save one.
    pub prefix_kv_logical_bytes: Option<u64>,
    pub median_seconds: BTreeMap<Way, Phases>,
    /// For each repeat, summed over the suffixes.
    pub raw_seconds: BTreeMap<Way, Vec<Phases>>,
    /// What each way really computed in one repeat: blocks and checkpoints add to it.
    pub computed_tokens: BTreeMap<Way, Option<u64>>,
    /// Against the cold way, among the likeliest first tokens.
    pub max_probability_delta: Option<f64>,
    pub winners_match: Option<bool>,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Phases {
    pub waiting: Option<f64>,
    pub prefill: Option<f64>,
    pub decode: Option<f64>,
}

struct Branch<'a> {
    way: Way,
    repeat: usize,
    suffix: usize,
    probabilities: &'a [(u32, f64)],
    sample: &'a Sample,
    reply: &'a Reply,
}

fn branches<'a>(tried: &Tried<'a>) -> Vec<Branch<'a>> {
    let branch = |&(sample, probe): &(&'a Sample, &'a crate::record::Probe)| match &probe.purpose {
        Purpose::Fork { way, repeat, suffix, probabilities } => Some(Branch {
            way: *way,
            repeat: *repeat,
            suffix: *suffix,
            probabilities,
            sample,
            reply: sample.accepted()?,
        }),
        _ => None,
    };
    tried.probes.iter().filter_map(branch).collect()
}

/// The request that reused the least of the prefix, which the row's counts describe.
pub(super) fn worst<'a>(tried: &Tried<'a>) -> Option<&'a Sample> {
    let from_the_prefix = branches(tried).into_iter().filter(|branch| branch.way == Way::Full);
    from_the_prefix.min_by_key(|branch| branch.reply.cached_tokens).map(|branch| branch.sample)
}

impl Fork {
    pub(super) fn of(plan: &CachePlan, tried: &Tried) -> Option<Self> {
        let branches = branches(tried);
        let repeats = branches.last()?.repeat + 1;
        let first = tried.probes.first()?.0.accepted()?;
        let of = |way, repeat| {
            branches
                .iter()
                .filter(move |branch| branch.way == way && branch.repeat == repeat)
                .map(|branch| branch.reply)
        };
        let ways = [Way::Cold, Way::Full, Way::Trimmed];
        let raw_seconds = BTreeMap::from(ways.map(|way| {
            (way, (0..repeats).map(|repeat| Phases::summed(of(way, repeat))).collect::<Vec<_>>())
        }));
        let computed = |reply: &Reply| reply.prompt_tokens?.checked_sub(reply.cached_tokens?);
        let cold_of = |warm: &Branch| {
            branches.iter().find(|cold| {
                (cold.way, cold.repeat, cold.suffix) == (Way::Cold, warm.repeat, warm.suffix)
            })
        };
        let warm = branches.iter().filter(|branch| branch.way != Way::Cold);
        let agreements: Option<Vec<_>> = warm
            .map(|warm| Agreement::of(cold_of(warm)?.probabilities, warm.probabilities))
            .collect();
        Some(Self {
            prefix_tokens: first.prompt_tokens,
            suffix_lengths: plan.suffix_lengths.clone(),
            tail_tokens: plan.tail_tokens,
            prefill_first_seconds: rates::prefill_seconds(first).map(|seconds| seconds.value),
            prefix_kv_logical_bytes: tried.end.and_then(|end| end.slot?.bytes),
            median_seconds: raw_seconds
                .iter()
                .map(|(&way, raw)| (way, Phases::median(raw)))
                .collect(),
            raw_seconds,
            computed_tokens: ways.map(|way| (way, of(way, 0).map(computed).sum())).into(),
            max_probability_delta: agreements
                .iter()
                .flatten()
                .map(|it| it.widest_gap)
                .reduce(f64::max),
            winners_match: agreements.map(|all| all.iter().all(|it| it.same_winner)),
        })
    }
}

impl Phases {
    fn summed<'a>(replies: impl Iterator<Item = &'a Reply> + Clone) -> Self {
        let waiting =
            |reply: &Reply| Some((reply.client.first_token_s? - reply.server.prefill_s?).max(0.0));
        Self {
            waiting: replies.clone().map(waiting).sum(),
            prefill: replies.clone().map(|reply| Some(rates::prefill_seconds(reply)?.value)).sum(),
            decode: replies.map(|reply| Some(rates::decode_seconds(reply)?.value)).sum(),
        }
    }

    fn median(all: &[Self]) -> Self {
        let of = |phase: fn(&Self) -> Option<f64>| median(all.iter().filter_map(phase));
        Self {
            waiting: of(|phases| phases.waiting),
            prefill: of(|phases| phases.prefill),
            decode: of(|phases| phases.decode),
        }
    }
}
