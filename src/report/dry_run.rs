//! What a plan would send, without sending it.

use serde_json::json;

use super::Output;
use super::page::{Page, Table};
use crate::record::{CachePlan, Pattern, Plan, PlannedSide, SAMPLE_TOKENS, Target, Trial};
use crate::text::{counted, grouped, shell_line, short_depth, short_target};

/// The warm-up and the recall control.
const WARM_UP_TOKENS: u64 = 1100;

struct Cost {
    name: String,
    /// Unknown for `max` and for captured requests.
    prefill: Option<u64>,
    output: Option<u64>,
}

/// `plan` must be free of secrets.
pub fn of(plan: &Plan) -> Output {
    let stages = if plan.climbs { stage_costs(plan) } else { Vec::new() };
    let trials = plan
        .cache
        .as_ref()
        .map_or(Vec::new(), |cache| trial_costs(cache, plan.ladder.samples as u64));
    let (servers, rounds) = (plan.variants.len() as u64, plan.rounds as u64);
    let climbs = rounds * plan.variants.iter().map(|server| server.concurrency as u64).sum::<u64>();
    let total = |of: fn(&Cost) -> Option<u64>| {
        climbs * stages.iter().filter_map(of).sum::<u64>()
            + servers * trials.iter().filter_map(of).sum::<u64>()
    };
    let (prefill, output) =
        (servers * rounds * WARM_UP_TOKENS + total(|cost| cost.prefill), total(|cost| cost.output));
    let unknown = stages
        .iter()
        .chain(&trials)
        .find(|cost| cost.prefill.is_none())
        .map(|cost| format!(", and whatever `{}` takes", cost.name));
    let subjects = plan.variants.iter().map(|server| match &server.launch {
        Some(launch) => format!("{}: {}", server.name, shell_line(&launch.env, &launch.words)),
        None => server.url.clone(),
    });
    let sides = plan.compare.iter().flat_map(|compare| &compare.sides);
    let saved = sides
        .filter_map(PlannedSide::saved)
        .map(|side| format!("{}: saved, so not measured again", side.series.name));
    let tables = [
        table(
            "target",
            &stages,
            format!("The ladder is climbed {}.", counted(climbs as usize, "time")),
        ),
        table("pattern", &trials, "Once for each server.".into()),
    ];
    let page = Page {
        verdict: format!(
            "Would prefill about {} tokens if the cache works, and generate {}{}.",
            grouped(prefill),
            grouped(output),
            unknown.unwrap_or_default()
        ),
        subjects: saved.chain(subjects).collect(),
        tables: tables.into_iter().flatten().collect(),
        findings: Vec::new(),
    };
    let data = json!([{"prefill_tokens": prefill, "output_tokens": output, "plan": plan}]);
    Output::of_page(page, data)
}

fn table(heading: &'static str, costs: &[Cost], note: String) -> Option<Table> {
    let mut table = Table { notes: vec![note], ..Table::default() };
    table.add(heading, "", costs, |cost| Some(cost.name.clone())).then_some(())?;
    table.add("prefill", "tokens", costs, |cost| cost.prefill.map(grouped));
    table.add("output", "tokens", costs, |cost| cost.output.map(grouped));
    Some(table)
}

fn stage_costs(plan: &Plan) -> Vec<Cost> {
    let (ladder, mut depth) = (&plan.ladder, 0);
    let samples = ladder.samples as u64;
    let cost = |(index, &target): (usize, &Target)| {
        let next = ladder.targets.get(index + 1).and_then(|next| next.tokens()).unwrap_or(u64::MAX);
        let prefill = target.tokens().map(|tokens| {
            let top = tokens + (samples - 1).min((next - tokens) / SAMPLE_TOKENS) * SAMPLE_TOKENS;
            if ladder.cold { tokens * samples } else { top - std::mem::replace(&mut depth, top) }
        });
        Cost {
            name: short_target(target.tokens()),
            prefill,
            output: Some(samples * ladder.output_tokens),
        }
    };
    ladder.targets.iter().enumerate().map(cost).collect()
}

/// Leaves out questions and short replies, which are small beside any depth worth testing.
fn trial_costs(plan: &CachePlan, samples: u64) -> Vec<Cost> {
    let mut filled = None;
    let cost = |Trial { pattern, depth }| {
        let shares_a_context = pattern <= Pattern::Switch;
        let fill = if shares_a_context && filled.replace(depth) != Some(depth) { depth } else { 0 };
        let own = match pattern {
            Pattern::Repeat | Pattern::Turn | Pattern::Regenerate | Pattern::Reasoning => 0,
            Pattern::Grow => SAMPLE_TOKENS,
            Pattern::Edit => depth / 2,
            Pattern::Switch => depth * (plan.conversations as u64 - 1),
            Pattern::Tools => depth,
            Pattern::Fork => {
                depth
                    + samples
                        * plan.suffix_lengths.iter().map(|suffix| depth + 3 * suffix).sum::<u64>()
            }
            Pattern::Restore => 3 * depth,
            Pattern::Replay => {
                return Cost { name: pattern.to_string(), prefill: None, output: None };
            }
        };
        let output = (pattern == Pattern::Regenerate).then_some(plan.regenerate_tokens);
        Cost {
            name: format!("{pattern} at {}", short_depth(depth)),
            prefill: Some(fill + own),
            output,
        }
    };
    plan.trials().map(cost).collect()
}
