//! The sides and gates of `ctxdive compare`.

mod flags;
mod sides;

use std::collections::HashSet;

use anyhow::{Result, ensure};

pub use flags::CompareFlags;

use super::variant::{ANY_PORT, root_url};

use super::{File, PlanFlags, cache, stress};
use crate::judge::compare::MISSED_LIMIT;
use crate::prompt::Style;
use crate::record::{
    Api, CachePlan, Command, ComparePlan, Expect, FidelityPlan, Gate, LEAST_ROUNDS, MAX_DEPTH,
    Metric, Pattern, Plan, PlannedSide, Side, StressPlan, Subject, Target, TurnPlan, Variant,
};
use crate::text::grouped;
use sides::Sides;

const MAX_ROUNDS: usize = 6;
/// Where no speed is judged, a reply only has to exist.
const UNTIMED_OUTPUT_TOKENS: u64 = 16;
/// More pairs narrow an interval sooner than longer replies do.
const TURN_OUTPUT_TOKENS: u64 = 64;
/// The cache patterns refill their context several times, so they run at one moderate depth.
const PATTERN_DEPTH: u64 = 32 * 1024;

/// Flags beat the gates, those the first saved side, and that the file.
pub fn resolve(own: &CompareFlags, flags: &PlanFlags, mut file: File) -> Result<Plan> {
    let Sides { planned, variants, saved_plan } =
        Sides::of(&own.sides, own.baseline.as_deref(), &file)?;
    let saved: Vec<_> = planned.iter().filter_map(PlannedSide::saved).collect();
    let gates = gates(own);
    let judges = |wanted: fn(Subject) -> bool| {
        gates.is_empty() || gates.iter().any(|gate| wanted(gate.subject))
    };
    let needs_repeats = judges(Subject::is_timed);

    let table = &mut file.ladder;
    if !needs_repeats {
        (table.rounds, table.output_tokens) = (Some(1), Some(UNTIMED_OUTPUT_TOKENS));
    }
    let are_rounds_named = flags.rounds.or(table.rounds.filter(|_| needs_repeats)).is_some();
    table.rounds.get_or_insert(LEAST_ROUNDS as u64);
    let is_reply_named = flags.output_tokens.or(table.output_tokens).is_some();
    if let Some(first) = saved.first().filter(|_| !variants.is_empty()) {
        follow_saved(first, saved_plan.as_ref(), flags, &mut file)?;
    }
    let gated_depths = gates.iter().map(|gate| gate.depth.map(Target::Tokens));
    if let Some(only) =
        gated_depths.clone().collect::<Option<Vec<_>>>().filter(|only| !only.is_empty())
    {
        file.ladder.targets = Some(only);
    }

    let mut plan = super::resolve(Command::Compare, variants, flags, &file)?;
    plan.ladder.targets.extend(gated_depths.flatten());
    plan.ladder.targets = super::tokens::in_climbing_order(plan.ladder.targets)?;
    // Typed targets have been checked, but a saved side's have not.
    ensure!(
        plan.ladder.targets.iter().all(|target| target.tokens() <= Some(MAX_DEPTH)),
        "a saved side has a depth above 16M tokens; name the depths with --targets"
    );
    plan.ladder.recall &= judges(|subject| subject == Subject::Answers);
    plan.expect = Expect::default();
    plan.requests.window =
        flags.window.or(saved_plan.as_ref().and_then(|saved| saved.requests.window));
    if let Some(saved) =
        saved_plan.as_ref().filter(|saved| flags.api.is_none() && !saved.variants.is_empty())
    {
        plan.requests.api = saved.api_of(0);
    }
    plan.climbs = !own.is_cache_only() && saved_plan.as_ref().is_none_or(|saved| saved.climbs);
    plan.stress = trials(own, flags, &gates, &plan, saved_plan.as_ref(), &file)?;
    plan.climbs &= gates.is_empty() || gates.iter().any(|gate| gate.subject.trial().is_none());
    if plan.climbs && !own.no_fidelity && judges(|subject| subject == Subject::Fidelity) {
        plan.fidelity = fidelity(&plan, &saved, saved_plan.as_ref());
    }
    if !gates.is_empty() && gates.iter().all(|gate| gate.subject == Subject::Fidelity) {
        plan.ladder.samples = flags.samples.unwrap_or(1) as usize;
    }
    let is_timed = plan.climbs || plan.stress.is_some();
    let is_chat = (0..plan.variants.len()).all(|variant| plan.api_of(variant) != Api::Completion);
    ensure!(is_chat || is_timed, cache::NEEDS_CONVERSATIONS);
    let follows_a_stress_test = gates.is_empty() && !plan.climbs && plan.stress.is_some();
    if judges(|subject| subject == Subject::Reuse)
        && !follows_a_stress_test
        && is_chat
        && !plan.ladder.cold
    {
        plan.cache = patterns(own, flags, &gates, &plan, &saved, &file)?;
    }
    if !is_timed {
        plan.rounds = 1;
    }
    let by_default = if are_rounds_named || !is_timed { plan.rounds } else { MAX_ROUNDS };
    let max_rounds = own.max_rounds.unwrap_or(by_default);
    plan.rounds = if are_rounds_named { plan.rounds } else { plan.rounds.min(max_rounds) };
    let is_adaptive = !are_rounds_named && max_rounds > 1;
    let turns = Some(TurnPlan { speeds: speeds(&gates, &plan) })
        .filter(|_| is_adaptive && needs_repeats && saved.is_empty() && can_take_turns(&plan));
    if turns.is_some() && !is_reply_named {
        plan.ladder.output_tokens = TURN_OUTPUT_TOKENS;
    }
    if is_adaptive {
        plan.rounds = 1;
    }
    plan.compare = Some(ComparePlan {
        is_adaptive,
        turns,
        sides: planned,
        gates,
        tolerance: own.tolerance,
        strict: own.strict,
        max_rounds,
    });
    check(&plan)?;
    Ok(plan)
}

/// On a saved side's text. None where no two sides would have scores.
fn fidelity(plan: &Plan, saved: &[&Side], saved_plan: Option<&Plan>) -> Option<FidelityPlan> {
    let has_scores = saved.iter().any(|side| !side.scoring.depths.is_empty());
    let theirs = saved_plan.and_then(|saved| saved.fidelity).filter(|_| has_scores);
    let own = (plan.variants.len() > 1).then(|| super::new_fidelity(plan));
    theirs.map(|theirs| FidelityPlan { is_reused: true, ..theirs }).or(own)
}

/// Those that the gates name, or else those of a saved stress test.
fn trials(
    own: &CompareFlags,
    flags: &PlanFlags,
    gates: &[Gate],
    plan: &Plan,
    saved: Option<&Plan>,
    file: &File,
) -> Result<Option<StressPlan>> {
    let saved = saved.and_then(|saved| saved.stress.clone()).filter(|_| !own.is_cache_only());
    let named = gates.iter().filter(|gate| gate.subject.trial().is_some());
    let trials: Vec<_> = named.clone().filter_map(|gate| gate.subject.trial()).collect();
    if trials.is_empty() {
        return Ok(saved.filter(|_| gates.is_empty()));
    } else if let Some(saved) = saved {
        return Ok(Some(StressPlan {
            trials: saved.trials.iter().copied().filter(|it| trials.contains(it)).collect(),
            ..saved
        }));
    }
    let usual = flags
        .targets
        .as_ref()
        .map_or(vec![Target::Tokens(stress::DEFAULT_DEPTH)], |_| plan.ladder.targets.clone());
    let targets = named
        .flat_map(|gate| gate.depth.map_or(usual.clone(), |depth| vec![Target::Tokens(depth)]));
    stress::of_trials(&trials, &first_filled([targets.collect()]), &own.load, file).map(Some)
}

/// Launched sides may not fit together, and two models behind one address evict each other.
fn can_take_turns(plan: &Plan) -> bool {
    let origin = |variant: &Variant| Some(root_url(&variant.url, ANY_PORT).ok()?.origin());
    let running = plan.variants.iter().filter(|it| it.launch.is_none() && it.concurrency == 1);
    running.filter_map(origin).collect::<HashSet<_>>().len() == plan.variants.len()
        && plan.stress.is_none()
        && !plan.ladder.cold
        && !plan.ladder.targets.contains(&Target::MAX)
}

/// Those that pairs of samples decide, over all depths and sides.
fn speeds(gates: &[Gate], plan: &Plan) -> usize {
    let is_gated = |subject, target: &Target| {
        let covers = |gate: &Gate| {
            [subject, Subject::Speed].contains(&gate.subject)
                && gate.depth.is_none_or(|depth| Some(depth) == target.tokens())
        };
        gates.is_empty() || gates.iter().any(covers)
    };
    let at = |subject| plan.ladder.targets.iter().filter(|it| is_gated(subject, it)).count();
    let of_one_side = [Subject::Decode, Subject::Prefill, Subject::FirstToken].map(at);
    of_one_side.iter().sum::<usize>() * plan.variants.len().saturating_sub(1)
}

fn gates(own: &CompareFlags) -> Vec<Gate> {
    match own.gates.is_empty() && own.is_cache_only() {
        true => vec![Gate { subject: Subject::Reuse, depth: None }],
        false => own.gates.clone(),
    }
}

/// Measures the live sides as the saved one was measured, so that like meets like.
fn follow_saved(
    side: &Side,
    plan: Option<&Plan>,
    flags: &PlanFlags,
    file: &mut File,
) -> Result<()> {
    let table = &mut file.ladder;
    let Some(Plan { ladder, requests, .. }) = plan else {
        let seen = &side.series.observations;
        let has = |metric| seen.iter().any(|seen| seen.metric == metric);
        let depths = seen.iter().filter(|seen| seen.metric != Metric::DeepestDepth);
        table.targets = Some(depths.map(|seen| Target::Tokens(seen.depth)).collect());
        table.cold = Some(has(Metric::ColdPrefillTps) && !has(Metric::PrefillTps));
        return Ok(());
    };
    // A result may come from anyone, and must not choose which of the user's files is sent.
    if Style::from_name(&ladder.corpus).is_some() {
        table.corpus = Some(ladder.corpus.clone());
    } else {
        ensure!(
            flags.corpus.is_some() || table.corpus.is_some(),
            "{} was measured on its own text, {}; name that text with --corpus",
            side.series.name,
            ladder.corpus
        );
    }
    table.targets = Some(ladder.targets.clone());
    table.samples = Some(ladder.samples as u64);
    table.output_tokens = Some(ladder.output_tokens);
    table.temperature = Some(requests.temperature);
    (table.cold, table.recall) = (Some(ladder.cold), Some(ladder.recall));
    Ok(())
}

/// None where no two sides would have them.
fn patterns(
    own: &CompareFlags,
    flags: &PlanFlags,
    gates: &[Gate],
    plan: &Plan,
    saved: &[&Side],
    file: &File,
) -> Result<Option<CachePlan>> {
    if own.requests.is_some() {
        return cache::of_requests(own.requests.clone(), file).map(Some);
    }
    // A replay needs its capture, which a result does not hold.
    let saved_rows = || {
        saved
            .iter()
            .flat_map(|side| &side.patterns)
            .filter(|row| row.pattern != Pattern::Replay && row.depth <= MAX_DEPTH)
    };
    if plan.variants.len() < 2 && saved_rows().next().is_none() {
        return Ok(None);
    }
    let targets = plan.ladder.targets.iter().filter_map(|target| target.tokens());
    let targets = targets.filter(|&depth| is_deep_enough(depth));
    let at_gates =
        gates.iter().filter(|gate| gate.subject == Subject::Reuse).filter_map(|gate| gate.depth);
    let moderate = targets.clone().min_by_key(|depth| depth.abs_diff(PATTERN_DEPTH));
    let depths = first_filled([
        at_gates.collect(),
        targets.filter(|_| own.patterns.is_some() && flags.targets.is_some()).collect(),
        saved_rows().map(|row| row.depth).collect(),
        Vec::from_iter(moderate),
    ]);
    let patterns = first_filled([
        own.patterns.clone().unwrap_or_default(),
        saved_rows().map(|row| row.pattern).collect(),
    ]);
    (!depths.is_empty()).then(|| cache::of_patterns(&patterns, depths, file)).transpose()
}

fn first_filled<T: Ord, const N: usize>(choices: [Vec<T>; N]) -> Vec<T> {
    let mut chosen = choices.into_iter().find(|choice| !choice.is_empty()).unwrap_or_default();
    chosen.sort();
    chosen.dedup();
    chosen
}

/// Only there can a loss pass the limit.
fn is_deep_enough(depth: u64) -> bool {
    depth as f64 > MISSED_LIMIT
}

/// Refuses a gate that could never fail, which a bisection would take for a good commit.
fn check(plan: &Plan) -> Result<()> {
    let Some(compare) = &plan.compare else { return Ok(()) };

    if !compare.sides.iter().any(|side| matches!(side, PlannedSide::Live(_))) {
        return Ok(());
    }
    for gate in &compare.gates {
        let depth = gate.depth.or(plan.ladder.targets.last().and_then(|last| last.tokens()));
        match gate.subject {
            Subject::Reuse => {
                ensure!(!plan.ladder.cold, "a cold run has no reuse to judge; drop --cold");
                ensure!(
                    depth.is_none_or(is_deep_enough),
                    "reuse can be judged only above {} tokens; name a deeper target, such as 8k",
                    grouped(MISSED_LIMIT as u64)
                );
            }
            Subject::Capacity => {}
            subject if !plan.climbs && subject.trial().is_none() => {
                anyhow::bail!("the cache patterns alone can only be judged by --gate reuse")
            }
            Subject::Answers => {
                ensure!(plan.ladder.recall, "--gate answers needs planted facts; turn recall on")
            }
            Subject::Depth => {}
            Subject::Fidelity => ensure!(
                plan.fidelity.is_some(),
                "--gate fidelity needs scores from both sides; save a baseline with `ctxdive run \
                 --fidelity`, and drop any --no-fidelity"
            ),
            _ => ensure!(
                plan.rounds > 1 || compare.is_adaptive,
                "a gate on speed needs an interval, which one round does not give; use --rounds 2 \
                 or more"
            ),
        }
    }
    Ok(())
}
