//! How often whole comparisons go wrong, with the real judgement and the real rule for more rounds.

use std::f64::consts::TAU;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::changes::Changes;
use super::lead::Verdict;
use super::tests::{plan, side, verdict};
use crate::record::{Metric, Observation, Source};

const COMPARISONS: usize = 1000;
const ROUNDS: usize = 2;
const DEPTHS: [u64; 4] = [0, 32_768, 65_536, 128_000];
const SPEEDS: [Metric; 4] =
    [Metric::DecodeTps, Metric::PrefillTps, Metric::ClimbTps, Metric::TtftS];
const NOISE: f64 = 0.03;

/// How the machine's speed moves from one visit to the next, on the log scale.
struct Drift {
    steady: f64,
    wandering: f64,
}

const DRIFTS: [Drift; 3] = [
    Drift { steady: 0.0, wandering: 0.0 },
    Drift { steady: -0.02, wandering: 0.0 },
    Drift { steady: -0.01, wandering: 0.01 },
];

/// Box and Muller's transform.
fn normal(random: &mut ChaCha8Rng) -> f64 {
    (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt() * (TAU * random.random::<f64>()).cos()
}

/// Each figure has noise of its own, which gives a false alarm the most chances. A slowdown hits
/// one figure only, which gives it the fewest.
fn finds_regression(random: &mut ChaCha8Rng, drift: &Drift, decode_at_64k: f64) -> (bool, usize) {
    let (plan, mut sides, mut machine) = (plan(), [side("old", &[]), side("new", &[])], 0.0);
    for round in 0.. {
        for turn in [round % 2, 1 - round % 2] {
            machine += drift.steady + drift.wandering * normal(random);
            for (depth, metric) in
                DEPTHS.into_iter().flat_map(|depth| SPEEDS.map(|metric| (depth, metric)))
            {
                let is_hit = (turn, depth, metric) == (1, 65_536, Metric::DecodeTps);
                let speed = (machine + NOISE * normal(random)).exp()
                    * if is_hit { decode_at_64k } else { 1.0 };
                let value = if metric == Metric::TtftS { speed.recip() } else { speed };
                let seen =
                    Observation { visit: round, depth, metric, value, source: Source::Server };
                sides[turn].series.observations.push(seen);
            }
        }
        let made = round + 1;
        let judged = (made >= ROUNDS).then(|| Changes::of(&sides, &plan));
        if let Some(judged) = judged.filter(|judged| !judged.wants_more(&plan, made)) {
            return (verdict(&judged) == Verdict::Regression, made);
        }
    }
    unreachable!("the rounds are capped")
}

/// For each kind of drift, the share of comparisons called a regression.
fn regressions(decode_at_64k: f64) -> [f64; 3] {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    DRIFTS.map(|drift| {
        let all = (0..COMPARISONS).map(|_| finds_regression(&mut random, &drift, decode_at_64k));
        let (found, rounds) =
            all.fold((0, 0), |sum, (found, made)| (sum.0 + usize::from(found), sum.1 + made));
        let [share, rounds] = [found, rounds].map(|count| count as f64 / COMPARISONS as f64);
        println!(
            "drift {} ± {}: {share} are regressions, in {rounds} rounds",
            drift.steady, drift.wandering
        );
        share
    })
}

#[test]
fn identical_sides_are_a_regression_in_at_most_one_comparison_of_a_hundred() {
    assert!(regressions(1.0).iter().all(|&share| share <= 0.01));
}

#[test]
fn a_fifth_less_speed_at_one_depth_is_caught_in_95_of_a_hundred() {
    assert!(regressions(0.8).iter().all(|&share| share >= 0.95));
}
