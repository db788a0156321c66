//! What a plan would send, without sending it.

use serde_json::{Value, json};

use super::page::{Page, Table};
use crate::record::{Plan, SAMPLE_TOKENS, Target};
use crate::text::{grouped, short_depth};

/// The warm-up and the recall control.
const WARM_UP_TOKENS: u64 = 1100;

struct Cost {
    target: Target,
    /// Unknown for `max`.
    prefill: Option<u64>,
    output: u64,
}

/// `plan` must be free of secrets.
pub fn of(plan: &Plan) -> (Page, Value) {
    let (costs, visits) = (costs(plan), (plan.variants.len() * plan.rounds) as u64);
    let prefill =
        visits * (WARM_UP_TOKENS + costs.iter().filter_map(|cost| cost.prefill).sum::<u64>());
    let output = visits * costs.iter().map(|cost| cost.output).sum::<u64>();
    let mut table = Table::default();
    table.add("target", "", &costs, |cost| {
        Some(cost.target.tokens().map_or("max".into(), short_depth))
    });
    table.add("samples", "", &costs, |_| Some(plan.ladder.samples.to_string()));
    table.add("prefill", "tokens", &costs, |cost| cost.prefill.map(grouped));
    table.add("output", "tokens", &costs, |cost| Some(grouped(cost.output)));
    table.notes.push(format!(
        "For each of {visits} visit(s), after a warm-up, if the server's cache works."
    ));
    let unknown = if plan.ladder.deepest().is_none() { ", and whatever `max` takes" } else { "" };
    let subjects = plan.variants.iter().map(|server| match &server.launch {
        Some(launch) => format!("{}: {}", server.name, launch.words.join(" ")),
        None => server.url.clone(),
    });
    let page = Page {
        verdict: format!(
            "Would prefill about {} tokens and generate {}{unknown}.",
            grouped(prefill),
            grouped(output)
        ),
        subjects: subjects.collect(),
        tables: vec![table],
        findings: Vec::new(),
    };
    (page, json!([{"prefill_tokens": prefill, "output_tokens": output, "plan": plan}]))
}

fn costs(plan: &Plan) -> Vec<Cost> {
    let (ladder, mut depth) = (&plan.ladder, 0);
    let samples = ladder.samples as u64;
    let cost = |(index, &target): (usize, &Target)| {
        let next = ladder.targets.get(index + 1).and_then(|next| next.tokens()).unwrap_or(u64::MAX);
        let prefill = target.tokens().map(|tokens| {
            let top = tokens + (samples - 1).min((next - tokens) / SAMPLE_TOKENS) * SAMPLE_TOKENS;
            if ladder.cold { tokens * samples } else { top - std::mem::replace(&mut depth, top) }
        });
        Cost { target, prefill, output: samples * ladder.output_tokens }
    };
    ladder.targets.iter().enumerate().map(cost).collect()
}
