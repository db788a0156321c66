//! How often whole comparisons go wrong, with the real judgement and the real rules for going on.

use std::f64::consts::TAU;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::changes::Changes;
use super::lead::Verdict;
use super::tests::{plan, side, verdict};
use crate::record::{
    ComparePlan, LEAST_PAIRS, LEAST_ROUNDS, MOST_PAIRS, Metric, Observation, Side, Source, TurnPlan,
};

const COMPARISONS: usize = 400;
const DEPTHS: [u64; 4] = [0, 32_768, 65_536, 128_000];
/// The climb is last: taking turns gives it one value.
const SPEEDS: [Metric; 4] =
    [Metric::DecodeTps, Metric::PrefillTps, Metric::TtftS, Metric::ClimbTps];

/// All on the log scale.
#[derive(Clone, Copy, Debug)]
struct Machine {
    /// Of each value by itself, which gives a false alarm the most chances.
    noise: f64,
    /// From one visit or sample to the next: a steady part, and a random one.
    drift: [f64; 2],
    /// Lasts as long as a process.
    luck: f64,
}

const QUIET: Machine = Machine { noise: 0.01, drift: [0.0, 0.002], luck: 0.007 };
const USUAL: Machine = Machine { noise: 0.03, drift: [-0.01, 0.01], luck: 0.01 };
const NOISY: Machine = Machine { noise: 0.1, drift: [-0.02, 0.02], luck: 0.02 };

struct Experiment {
    machine: Machine,
    /// A slowdown hits one figure only, which gives it the fewest chances.
    decode_at_64k: f64,
    random: ChaCha8Rng,
    drifted: f64,
    sides: [Side; 2],
}

impl Experiment {
    /// Box and Muller's transform.
    fn normal(&mut self) -> f64 {
        let [a, b]: [f64; 2] = self.random.random();
        (-2.0 * (1.0 - a).ln()).sqrt() * (TAU * b).cos()
    }

    fn drift(&mut self) {
        self.drifted += self.machine.drift[0] + self.machine.drift[1] * self.normal();
    }

    fn observe(&mut self, side: usize, luck: f64, visit: usize, depth: u64, metric: Metric) -> f64 {
        let is_hit = (side, depth, metric) == (1, 65_536, Metric::DecodeTps);
        let speed = (self.drifted + luck + self.machine.noise * self.normal()).exp()
            * if is_hit { self.decode_at_64k } else { 1.0 };
        let value = if metric == Metric::TtftS { 1e3 / speed } else { speed };
        let seen = Observation { visit, depth, metric, value, source: Source::Server };
        self.sides[side].series.observations.push(seen);
        value
    }

    /// Each visit launches a new process.
    fn by_visits(&mut self) -> Changes {
        let plan = ComparePlan { is_adaptive: true, ..plan() };
        for round in 0.. {
            for side in [round % 2, 1 - round % 2] {
                self.drift();
                let luck = self.machine.luck * self.normal();
                for (depth, metric) in DEPTHS.into_iter().flat_map(|at| SPEEDS.map(|it| (at, it))) {
                    self.observe(side, luck, round, depth, metric);
                }
            }
            let changes = (round + 1 >= LEAST_ROUNDS).then(|| Changes::of(&self.sides, &plan));
            if let Some(changes) = changes.filter(|it| !it.wants_more(&plan, round + 1)) {
                return changes;
            }
        }
        unreachable!("the rounds are capped")
    }

    fn by_turns(&mut self) -> Changes {
        let turns = Some(TurnPlan { speeds: 3 * DEPTHS.len() });
        let plan = ComparePlan { is_adaptive: true, turns, ..plan() };
        let luck = [(); 2].map(|()| self.machine.luck * self.normal());
        let mut all = Changes::default();
        for depth in DEPTHS {
            self.sides = [side("old", &[]), side("new", &[])];
            for side in [0, 1] {
                self.observe(side, luck[side], 0, depth, Metric::ClimbTps);
            }
            for pair in 0.. {
                for side in [pair % 2, 1 - pair % 2] {
                    self.drift();
                    for metric in SPEEDS.into_iter().take(3) {
                        let value = self.observe(side, luck[side], 0, depth, metric);
                        let turns = &mut self.sides[side].turns;
                        turns.entry((depth, metric)).or_default().insert(pair, value);
                    }
                }
                let taken = pair + 1;
                if taken >= LEAST_PAIRS && taken % 2 == 0 {
                    let changes = Changes::of(&self.sides, &plan);
                    if taken >= MOST_PAIRS || !changes.want_more_pairs(Some(depth), taken) {
                        all.rows.extend(changes.rows);
                        break;
                    }
                }
            }
        }
        all
    }
}

/// The shares of comparisons called a regression and the same, and of intervals that hold the truth.
fn shares(
    method: fn(&mut Experiment) -> Changes,
    machine: Machine,
    decode_at_64k: f64,
) -> [f64; 3] {
    let mut sums = [0.0; 3];
    for seed in 0..COMPARISONS as u64 {
        let (random, sides) =
            (ChaCha8Rng::seed_from_u64(seed), [side("old", &[]), side("new", &[])]);
        let changes =
            method(&mut Experiment { machine, decode_at_64k, random, drifted: 0.0, sides });
        let intervals: Vec<_> = changes.rows.iter().filter_map(|row| row.interval).collect();
        let honest = intervals.iter().filter(|it| it.low <= 0.0 && 0.0 <= it.high).count();
        sums[0] += f64::from(verdict(&changes) == Verdict::Regression);
        sums[1] += f64::from(verdict(&changes) == Verdict::Same);
        sums[2] += honest as f64 / intervals.len() as f64;
    }
    let shares = sums.map(|sum| sum / COMPARISONS as f64);
    println!("{machine:?}, decode × {decode_at_64k}: regression, same, held {shares:.3?}");
    shares
}

fn is_honest(method: fn(&mut Experiment) -> Changes) {
    for machine in [QUIET, USUAL, NOISY] {
        let [regressions, _, held] = shares(method, machine, 1.0);
        assert!(regressions <= 0.02 && held >= 0.94, "{machine:?}");
    }
}

#[test]
fn visits_to_identical_sides_are_seldom_a_regression() {
    is_honest(Experiment::by_visits);
}

#[test]
fn turns_of_identical_sides_are_seldom_a_regression() {
    is_honest(Experiment::by_turns);
}

#[test]
fn visits_catch_a_fifth_less_speed_at_one_depth() {
    assert!(shares(Experiment::by_visits, USUAL, 0.8)[0] >= 0.95);
}

#[test]
fn on_a_quiet_machine_turns_clear_identical_sides_and_catch_a_tenth() {
    assert!(shares(Experiment::by_turns, QUIET, 1.0)[1] >= 0.9);
    assert!(shares(Experiment::by_turns, QUIET, 0.9)[0] >= 0.9);
}
