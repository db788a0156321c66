//! Time per token should grow smoothly with depth. A stage that breaks from the trend is measured
//! again, and then a shallow control, before it is called a cliff.

use std::cell::LazyCell;

use super::bounds::Bounds;
use super::rates::{self, median};
use super::reuse::StageReuse;
use crate::record::{Role, Sample, Visit};

/// How many times the trend's time per token counts as a break from it.
const BREAK: f64 = 2.5;
/// The noise allowed for in each point that the trend is drawn through.
const NOISE: f64 = 0.1;
/// A control this much slower than before shows that everything has slowed.
const DRIFT: f64 = 1.5;

#[derive(Clone, Copy, Debug)]
pub enum Phase {
    Decode,
    Prefill,
}

pub enum Cliff {
    ToRecheck,
    ToControl {
        depth: u64,
    },
    /// It was back on the trend when measured again.
    Passing(Phase),
    Drift {
        phase: Phase,
        control_slowdown: f64,
    },
    Confirmed {
        phase: Phase,
        from: u64,
        to: u64,
        slowdown: f64,
    },
}

struct Point {
    depth: f64,
    seconds_per_token: f64,
}

pub fn judge(bounds: &Bounds, visit: &Visit, stage: usize) -> Option<Cliff> {
    // Streams slow each other by chance, which no trend can follow.
    visit.stage(stage).find(|sample| sample.step.role == Role::Climb && sample.peers.is_empty())?;

    [Phase::Decode, Phase::Prefill]
        .into_iter()
        .find_map(|phase| judge_phase(bounds, visit, stage, phase))
}

fn judge_phase(bounds: &Bounds, visit: &Visit, stage: usize, phase: Phase) -> Option<Cliff> {
    let timed = |stage| {
        let samples = visit
            .stage(stage)
            .filter(|sample| sample.step.role == Role::Sample && bounds.trusts(sample));
        samples.chain(bounds.landing(visit, stage))
    };
    let points = |stage, phase| points(visit, stage, phase, timed(stage));
    let typical = |stage, phase| {
        let points = points(stage, phase);
        let middle = |of: fn(&Point) -> f64| median(points.iter().map(of));
        Some((
            stage,
            Point {
                depth: middle(|point| point.depth)?,
                seconds_per_token: middle(|point| point.seconds_per_token)?,
            },
        ))
    };
    let mut earlier = (0..stage).rev().filter_map(|earlier| typical(earlier, phase));
    let ((last_stage, last), before) = (earlier.next()?, earlier.next().map(|(_, point)| point));
    let slowdown =
        |point: &Point| point.seconds_per_token / trend(before.as_ref(), &last, point.depth);
    // Noise only ever slows a sample, so the fastest one decides.
    let first = points(stage, phase)
        .iter()
        .map(slowdown)
        .reduce(f64::min)
        .filter(|&slowdown| slowdown > BREAK)?;
    let with_role = |role| visit.stage(stage).find(|sample| sample.step.role == role);
    let Some(recheck) = with_role(Role::Recheck) else { return Some(Cliff::ToRecheck) };
    let again = slowdown(self::points(visit, stage, phase, [recheck].into_iter()).first()?);
    if again <= BREAK {
        return Some(Cliff::Passing(phase));
    }
    let (_, shallowest) = (0..stage).find_map(|earlier| typical(earlier, Phase::Decode))?;
    let Some(control) = with_role(Role::Control) else {
        return Some(Cliff::ToControl { depth: shallowest.depth as u64 });
    };
    let control_slowdown =
        1.0 / rates::decode_rate(control.accepted()?)?.value / shallowest.seconds_per_token;
    if control_slowdown > DRIFT && again / control_slowdown <= BREAK {
        return Some(Cliff::Drift { phase, control_slowdown });
    }
    let depth = |stage| bounds.landing(visit, stage).map(Sample::depth);
    Some(Cliff::Confirmed {
        phase,
        from: depth(last_stage)?,
        to: depth(stage)?,
        slowdown: first.min(again),
    })
}

fn points<'a>(
    visit: &Visit,
    stage: usize,
    phase: Phase,
    samples: impl Iterator<Item = &'a Sample>,
) -> Vec<Point> {
    let reuse = LazyCell::new(|| StageReuse::of(visit, stage));
    let rate = |sample: &Sample| match phase {
        Phase::Decode => rates::decode_rate(sample.accepted()?),
        Phase::Prefill => rates::prefill_rate(
            sample.accepted()?,
            reuse.computed_at_depth(sample).filter(|_| sample.step.role != Role::Climb)?,
        ),
    };
    samples
        .filter_map(|sample| {
            Some(Point {
                depth: sample.depth() as f64,
                seconds_per_token: 1.0 / rate(sample)?.value,
            })
        })
        .collect()
}

/// The most that a smooth slowdown could cost at `depth`. Attention's cost is linear in depth, so
/// time per token grows along a line, and never faster than depth itself.
fn trend(before: Option<&Point>, last: &Point, depth: f64) -> f64 {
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
