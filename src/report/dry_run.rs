//! What a plan would send, without sending it.

use serde_json::json;

use super::output::Deliverable;
use super::page::{Page, Table};
use crate::record::{
    CachePlan, LEAST_PAIRS, Load, MOST_PAIRS, Pattern, Plan, PlannedSide, SAMPLE_TOKENS,
    StressPlan, StressTrial, Target, Trial, Variant,
};
use crate::text::{counted, grouped, shell_line, short_depth, short_target};

/// The warm-up and the recall control.
const WARM_UP_TOKENS: u64 = 1100;
const WARM_UP_INPUT_TOKENS: u64 = 3 * WARM_UP_TOKENS;
const RECALL_QUESTIONS: u64 = 3;

#[derive(Default)]
struct Spend {
    name: String,
    /// Whole prompts, cached or not, which is what an API bills. Unknown for `max` and for captured requests.
    input: Option<u64>,
    /// More of that, which is sent only to a model that recalls facts in a short prompt.
    recall_input: u64,
    prefill: Option<u64>,
    output: Option<u64>,
}

struct Costs {
    stages: Vec<Spend>,
    trials: Vec<Spend>,
    loads: Vec<Spend>,
}

impl Costs {
    fn of(plan: &Plan) -> Self {
        let trials =
            plan.cache.as_ref().map(|cache| trial_costs(cache, plan.ladder.samples as u64));
        Self {
            stages: if plan.climbs { stage_costs(plan) } else { Vec::new() },
            trials: trials.unwrap_or_default(),
            loads: plan
                .stress
                .iter()
                .flat_map(|stress| stress.loads().map(|load| load_cost(stress, load)))
                .collect(),
        }
    }

    fn total(
        &self,
        server: &Variant,
        rounds: usize,
        warm_up: u64,
        of: fn(&Spend) -> Option<u64>,
    ) -> u64 {
        let sum = |costs: &[Spend]| costs.iter().filter_map(of).sum::<u64>();
        let visit = warm_up + server.concurrency as u64 * sum(&self.stages) + sum(&self.loads);
        visit.saturating_mul(rounds as u64).saturating_add(sum(&self.trials))
    }

    fn unknown(&self) -> Option<&Spend> {
        self.stages.iter().chain(&self.trials).find(|cost| cost.input.is_none())
    }
}

/// The plan with this many samples after each climb, if its sides take turns.
fn with_pairs(plan: &Plan, pairs: usize) -> Plan {
    let mut plan = plan.clone();
    if plan.compare.as_ref().is_some_and(|compare| compare.turns.is_some()) {
        plan.ladder.samples = plan.ladder.samples.max(pairs + 1);
    }
    plan
}

/// With recall, and with every round that a comparison may add.
pub fn most_input_tokens(plan: &Plan, server: &Variant) -> Option<u64> {
    let rounds = plan.compare.as_ref().map_or(plan.rounds, |compare| compare.max_rounds);
    let (costs, all) = (Costs::of(&with_pairs(plan, MOST_PAIRS)), |cost: &Spend| {
        Some(cost.input? + cost.recall_input)
    });
    costs.unknown().is_none().then(|| costs.total(server, rounds, WARM_UP_INPUT_TOKENS, all))
}

/// `plan` must be free of secrets.
pub fn of(plan: &Plan) -> Deliverable {
    let costs = Costs::of(&with_pairs(plan, LEAST_PAIRS));
    let rounds = plan.usual_rounds();
    let total = |warm_up, of| {
        let each = plan.variants.iter().map(|server| costs.total(server, rounds, warm_up, of));
        each.fold(0, u64::saturating_add)
    };
    let (input, recall) =
        (total(WARM_UP_INPUT_TOKENS, |cost| cost.input), total(0, |cost| Some(cost.recall_input)));
    let (prefill, output) =
        (total(WARM_UP_TOKENS, |cost| cost.prefill), total(0, |cost| cost.output));
    let climbs = rounds * plan.variants.iter().map(|server| server.concurrency).sum::<usize>();
    let unknown = costs.unknown().map(|cost| format!(", and whatever `{}` takes", cost.name));
    let more = (recall > 0).then(|| {
        format!(
            " A model that recalls facts gets {} more, unless you pass --no-recall.",
            grouped(recall)
        )
    });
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
            &costs.stages,
            format!(
                "The totals count this table {}.{}",
                counted(climbs, "time"),
                if plan.ladder.budget_s.is_some() { " --budget may cut it." } else { "" }
            ),
        ),
        table("pattern", &costs.trials, "Once for each server.".into()),
        table(
            "trial",
            &costs.loads,
            "Capacity takes this much if the server holds --max-sessions, and less if it holds \
             fewer."
                .into(),
        ),
    ];
    let page = Page {
        verdict: format!(
            "Would prefill about {} tokens if the cache works, and generate {}{}. An API would \
             bill about {} input tokens, since each request sends its whole prompt.{}",
            grouped(prefill),
            grouped(output),
            unknown.unwrap_or_default(),
            grouped(input),
            more.unwrap_or_default()
        ),
        subjects: saved.chain(subjects).collect(),
        tables: tables.into_iter().flatten().collect(),
        findings: Vec::new(),
    };
    let data = json!([{
        "prefill_tokens": prefill,
        "output_tokens": output,
        "input_tokens": input,
        "recall_input_tokens": recall,
        "plan": plan,
    }]);
    Deliverable::of_page(page, data)
}

fn table(heading: &'static str, costs: &[Spend], note: String) -> Option<Table> {
    let mut table = Table { notes: vec![note], ..Table::default() };
    table.add(heading, "", costs, |cost| Some(cost.name.clone())).then_some(())?;
    table.add("input", "tokens", costs, |cost| cost.input.map(grouped));
    table.add("prefill", "tokens", costs, |cost| cost.prefill.map(grouped));
    table.add("output", "tokens", costs, |cost| cost.output.map(grouped));
    Some(table)
}

fn stage_costs(plan: &Plan) -> Vec<Spend> {
    let (ladder, mut depth) = (&plan.ladder, 0);
    let samples = ladder.samples as u64;
    let cost = |(index, &target): (usize, &Target)| {
        let next = ladder.targets.get(index + 1).and_then(|next| next.tokens()).unwrap_or(u64::MAX);
        let sample = |number: u64| {
            let tokens = target.tokens()?;
            let steps = if ladder.cold { 0 } else { number.min((next - tokens) / SAMPLE_TOKENS) };
            Some(tokens + steps * SAMPLE_TOKENS)
        };
        let (timed, top) = ((0..samples).map(sample).sum::<Option<u64>>(), sample(samples - 1));
        // A server without a tokenizer gets a part of the first deep prompt beforehand.
        let is_first_deep = depth < 4096 && top > Some(4096);
        let approach = top.filter(|_| is_first_deep).map_or(0, |top| (top / 4).max(4096));
        let new = top.map(|top| top - std::mem::replace(&mut depth, top));
        // Spread over all streams, by which the stage is multiplied.
        let most = plan.variants.iter().map(|it| it.concurrency).max().unwrap_or(1);
        let fewer = (ladder.fewer_streams.iter().sum::<usize>() * (ladder.samples - 1).max(1))
            .div_ceil(most) as u64;
        let approach = approach + fewer * top.unwrap_or(0);
        Spend {
            name: short_target(target.tokens()),
            input: timed.map(|tokens| tokens + approach),
            recall_input: top
                .filter(|&top| ladder.recall && top > 1500)
                .map_or(0, |top| RECALL_QUESTIONS * top),
            prefill: if ladder.cold { timed } else { new },
            output: Some((samples + fewer) * ladder.output_tokens),
        }
    };
    ladder.targets.iter().enumerate().map(cost).collect()
}

/// Leaves out questions and short replies, which are small beside any depth worth testing.
fn trial_costs(plan: &CachePlan, samples: u64) -> Vec<Spend> {
    let mut filled = None;
    let cost = |Trial { pattern, depth }| {
        let shares_a_context = pattern <= Pattern::Switch;
        let fill = if shares_a_context && filled.replace(depth) != Some(depth) { depth } else { 0 };
        let others = plan.conversations as u64 - 1;
        let (requests, own) = match pattern {
            Pattern::Repeat | Pattern::Regenerate => (2, 0),
            Pattern::Turn => (4, 0),
            Pattern::System => (1, 0),
            Pattern::Reasoning => (3, 0),
            Pattern::Grow => (1, SAMPLE_TOKENS),
            Pattern::Edit => (1, depth / 2),
            Pattern::Switch => (2 * others, depth * others),
            Pattern::Tools => (3, depth),
            Pattern::Fork => (
                1 + 5 * samples * plan.suffix_lengths.len() as u64,
                depth
                    + samples
                        * plan.suffix_lengths.iter().map(|suffix| depth + 3 * suffix).sum::<u64>(),
            ),
            Pattern::Restore => (4, 3 * depth),
            Pattern::Replay => return Spend { name: pattern.to_string(), ..Spend::default() },
        };
        let output = (pattern == Pattern::Regenerate).then_some(plan.regenerate_tokens);
        Spend {
            name: format!("{pattern} at {}", short_depth(depth)),
            input: Some(fill + requests * depth),
            recall_input: 0,
            prefill: Some(fill + own),
            output,
        }
    };
    plan.trials().map(cost).collect()
}

fn load_cost(plan: &StressPlan, Load { depth, trial }: Load) -> Spend {
    // The means of an agent's turn. Doubling the count gives each session about five in all.
    const TURNS: u64 = 5;
    let (new, reply) = (1300.min(depth / 10), 350);
    let sessions = plan.max_sessions as u64;
    let (requests, prefill, output) = match trial {
        StressTrial::Capacity => {
            (sessions * (4 + TURNS), sessions * (depth + TURNS * new), sessions * TURNS * reply)
        }
        StressTrial::Interference => (4, 2 * depth, depth / 16),
        StressTrial::Cancel => (3, 3 * depth / 2, 0),
    };
    Spend {
        name: format!("{trial} at {}", short_depth(depth)),
        input: Some(requests * depth),
        recall_input: 0,
        prefill: Some(prefill),
        output: Some(output),
    }
}
