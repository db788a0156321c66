//! Time per token should grow smoothly with depth. A stage that breaks from the trend is measured
//! again, and then a shallow control, before it is called a cliff.

use crate::judge::findings::{Cliff, Phase};
use crate::measure::ladder::{Ascent, Stage};
use crate::measure::rates;
use crate::measure::statistics::median;
use crate::record::{Role, Sample};

/// How many times the trend's time per token counts as a break from it.
const BREAK: f64 = 2.5;
/// The noise allowed for in each point that the trend is drawn through.
const NOISE: f64 = 0.1;
/// A control this much slower than before shows that everything has slowed.
const DRIFT: f64 = 1.5;

/// How far a break from the trend has been looked into.
pub enum Break {
    ToRecheck,
    ToControl { depth: u64 },
    Explained(Cliff),
}

struct TokenCost {
    depth: f64,
    seconds_per_token: f64,
}

pub fn judge(stage: &Stage) -> Option<Break> {
    // Streams slow each other by chance, which no trend can follow.
    stage.climb.filter(|climb| climb.peers.is_empty())?;
    [Phase::Decode, Phase::Prefill].into_iter().find_map(|phase| judge_phase(stage, phase))
}

fn judge_phase(stage: &Stage, phase: Phase) -> Option<Break> {
    let (ascent, index): (&Ascent, _) = (stage.ascent, stage.index);
    let timed = |stage: &Stage, phase| points(stage, phase, stage.timed.iter().map(|it| it.0));
    let own = Some(timed(stage, phase)).filter(|points| !points.is_empty())?;
    let typical = |stage, phase| {
        let points = timed(&ascent.stage(stage), phase);
        let middle = |of: fn(&TokenCost) -> f64| median(points.iter().map(of));
        Some((
            stage,
            TokenCost {
                depth: middle(|point| point.depth)?,
                seconds_per_token: middle(|point| point.seconds_per_token)?,
            },
        ))
    };
    let mut earlier = (0..index).rev().filter_map(|earlier| typical(earlier, phase));
    let ((last_stage, last), before) = (earlier.next()?, earlier.next().map(|(_, point)| point));
    let slowdown =
        |point: &TokenCost| point.seconds_per_token / trend(before.as_ref(), &last, point.depth);
    // Noise only ever slows a sample, so the fastest one decides.
    let first = own.iter().map(slowdown).reduce(f64::min).filter(|&slowdown| slowdown > BREAK)?;
    let with_role = |role| stage.requests().find(|sample| sample.step.role == role);
    let Some(recheck) = with_role(Role::Recheck) else { return Some(Break::ToRecheck) };
    let again = slowdown(points(stage, phase, [recheck].into_iter()).first()?);
    if again <= BREAK {
        return Some(Break::Explained(Cliff::Passing(phase)));
    }
    let (_, shallowest) = (0..index).find_map(|earlier| typical(earlier, Phase::Decode))?;
    let Some(control) = with_role(Role::Control) else {
        return Some(Break::ToControl { depth: shallowest.depth as u64 });
    };
    let control_slowdown =
        1.0 / rates::decode_rate(control.accepted()?)?.value / shallowest.seconds_per_token;
    if control_slowdown > DRIFT && again / control_slowdown <= BREAK {
        return Some(Break::Explained(Cliff::Drift { phase, control_slowdown }));
    }
    let depth = |stage| ascent.bounds.summit(stage).map(Sample::depth);
    let (from, to) = (depth(last_stage)?, depth(index)?);
    Some(Break::Explained(Cliff::Confirmed { phase, from, to, slowdown: first.min(again) }))
}

fn points<'a>(
    stage: &Stage,
    phase: Phase,
    samples: impl Iterator<Item = &'a Sample>,
) -> Vec<TokenCost> {
    let rate = |sample: &Sample| match phase {
        Phase::Decode => rates::decode_rate(sample.accepted()?),
        Phase::Prefill => rates::prefill_rate(
            sample.accepted()?,
            stage.reuse().computed_at_depth(sample).filter(|_| sample.step.role != Role::Climb)?,
        ),
    };
    samples
        .filter_map(|sample| {
            Some(TokenCost {
                depth: sample.depth() as f64,
                seconds_per_token: 1.0 / rate(sample)?.value,
            })
        })
        .collect()
}

/// The most that a smooth slowdown could cost at `depth`. Attention's cost is linear in depth, so
/// time per token grows along a line, and never faster than depth itself.
fn trend(before: Option<&TokenCost>, last: &TokenCost, depth: f64) -> f64 {
    let proportional = last.seconds_per_token * (depth / last.depth).max(1.0);
    let Some(before) = before.filter(|before| before.depth < last.depth) else {
        return proportional;
    };
    let rise = last.seconds_per_token * (1.0 + NOISE)
        - before.seconds_per_token.min(last.seconds_per_token) * (1.0 - NOISE);
    proportional.min(
        last.seconds_per_token + rise * (depth - last.depth).max(0.0) / (last.depth - before.depth),
    )
}
