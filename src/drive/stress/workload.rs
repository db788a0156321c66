//! The sizes and pauses of an agent's turns.
//!
//! The percentiles are those of 11,164 turns in the public WEKA traces
//! (callanjfox/kv-cache-tester, Apache-2.0).

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const PERCENTILES: [f64; 5] = [10.0, 25.0, 50.0, 75.0, 90.0];
const NEW_TOKENS: [f64; 5] = [239.0, 374.0, 720.0, 1630.0, 3653.0];
const OUTPUT_TOKENS: [f64; 5] = [110.0, 143.0, 222.0, 427.0, 895.0];
const PAUSE_SECONDS: [f64; 5] = [4.0, 5.0, 9.0, 19.0, 66.0];

/// A count is tried for two mean pauses, which gives a session about two turns.
const TRIED_SECONDS: f64 = 40.0;
const EVEN_TURNS: usize = 2;
/// Sessions are well out of step after this long.
const LEAD_SECONDS: f64 = 300.0;
/// A session's turns take at most this share of its depth.
const MOST_GROWTH: f64 = 0.25;
/// A shorter reply gives no rate worth judging.
const LEAST_OUTPUT: u64 = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PlannedTurn {
    pub pause: Duration,
    pub new_tokens: u64,
    pub output_tokens: u64,
}

/// Between two percentiles along a line, and never beyond the outer ones.
fn draw(values: [f64; 5], random: &mut ChaCha8Rng) -> f64 {
    let at = random.random_range(0.0..100.0_f64).clamp(PERCENTILES[0], PERCENTILES[4]);
    let upper = PERCENTILES.partition_point(|&it| it < at).max(1);
    let share = (at - PERCENTILES[upper - 1]) / (PERCENTILES[upper] - PERCENTILES[upper - 1]);
    values[upper - 1] + share * (values[upper] - values[upper - 1])
}

/// Never none. They are the same in every run, so that two servers get the same work.
pub fn turns(session: usize, depth: u64, think_s: Option<f64>) -> Vec<PlannedTurn> {
    let mut random = ChaCha8Rng::seed_from_u64(session as u64);
    let mut pauses = ChaCha8Rng::seed_from_u64(!(session as u64));
    let pauses = match think_s {
        Some(think) => [vec![think * pauses.random::<f64>()], vec![think; EVEN_TURNS - 1]].concat(),
        None => pauses_under_way(&mut pauses),
    };
    let mut sizes = || [NEW_TOKENS, OUTPUT_TOKENS].map(|values| draw(values, &mut random));
    let sizes: Vec<_> = pauses.iter().map(|_| sizes()).collect();
    let scale = (depth as f64 * MOST_GROWTH / sizes.iter().flatten().sum::<f64>()).min(1.0);
    let turn = |(pause, [new, output]): (f64, [f64; 2])| PlannedTurn {
        pause: Duration::from_secs_f64(pause),
        new_tokens: (new * scale) as u64,
        output_tokens: ((output * scale) as u64).max(LEAST_OUTPUT),
    };
    pauses.into_iter().zip(sizes).map(turn).collect()
}

/// Of a session that began long before, so that the load is even from the first second.
fn pauses_under_way(random: &mut ChaCha8Rng) -> Vec<f64> {
    let mut at = -LEAD_SECONDS;
    while at < 0.0 {
        at += draw(PAUSE_SECONDS, random);
    }
    at %= TRIED_SECONDS;
    let mut pauses = vec![at];
    loop {
        let pause = draw(PAUSE_SECONDS, random);
        at += pause;
        if at >= TRIED_SECONDS {
            return pauses;
        }
        pauses.push(pause);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::statistics::median;

    #[test]
    fn deep_sessions_have_the_traces_medians_and_an_even_load() {
        let sessions: Vec<_> = (0..4000).map(|session| turns(session, 1 << 20, None)).collect();
        let all = || sessions.iter().flatten();
        let new = median(all().map(|turn| turn.new_tokens as f64)).unwrap();
        let output = median(all().map(|turn| turn.output_tokens as f64)).unwrap();
        assert!(
            (680.0..780.0).contains(&new) && (210.0..240.0).contains(&output),
            "{new} {output}"
        );

        let mut quarters = [0.0_f64; 4];
        for session in &sessions {
            let mut at = 0.0;
            for turn in session {
                at += turn.pause.as_secs_f64();
                quarters[(4.0 * at / TRIED_SECONDS) as usize] += 1.0;
            }
        }
        assert!(
            quarters.iter().all(|count| (count / quarters[0] - 1.0).abs() < 0.2),
            "{quarters:?}"
        );
    }

    #[test]
    fn a_shallow_session_spends_about_a_quarter_of_its_depth_at_most() {
        for session in 0..500 {
            let turns = turns(session, 4096, None);
            let spent: u64 = turns.iter().map(|turn| turn.new_tokens + turn.output_tokens).sum();
            assert!(spent <= 1024 + LEAST_OUTPUT * turns.len() as u64);
        }
    }
}
