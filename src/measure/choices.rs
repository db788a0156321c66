//! How far two lists of the likeliest next tokens agree.

/// A probability that was rounded to nothing must not make a divergence endless.
const LEAST_CHANCE: f64 = 1e-7;

pub struct Agreement {
    /// A lower bound on the KL divergence from the reference, in nats.
    pub divergence: f64,
    /// The largest difference in a token's probability.
    pub widest_gap: f64,
    pub same_winner: bool,
}

impl Agreement {
    /// Each list has its likeliest token first.
    pub fn of(reference: &[(u32, f64)], other: &[(u32, f64)]) -> Option<Self> {
        Some(Self {
            same_winner: reference.first()?.0 == other.first()?.0,
            divergence: divergence(reference, other),
            widest_gap: widest_gap(reference, other).max(widest_gap(other, reference)),
        })
    }
}

fn chance_in(list: &[(u32, f64)], token: u32) -> Option<f64> {
    list.iter().find(|choice| choice.0 == token).map(|choice| choice.1)
}

/// A token that a list lacks is at most as likely there as that list's last.
fn most_for_the_unlisted(list: &[(u32, f64)]) -> f64 {
    list.last().map_or(0.0, |last| last.1)
}

fn widest_gap(one: &[(u32, f64)], other: &[(u32, f64)]) -> f64 {
    let gap = |&(token, chance): &(u32, f64)| {
        let theirs = chance_in(other, token).unwrap_or(most_for_the_unlisted(other).min(chance));
        (chance - theirs).abs()
    };
    one.iter().map(gap).fold(0.0, f64::max)
}

/// Over the shared tokens and one bucket for the rest, which can only lower it. A token that only
/// the reference lists leaves the bucket where the other side cannot have given it its share.
fn divergence(reference: &[(u32, f64)], other: &[(u32, f64)]) -> f64 {
    let mut pairs: Vec<_> =
        reference.iter().filter_map(|&(token, p)| Some((p, chance_in(other, token)?))).collect();
    let rest =
        |pairs: &[(f64, f64)]| pairs.iter().fold((1.0, 1.0), |(p, q), it| (p - it.0, q - it.1));
    let most = most_for_the_unlisted(other);
    for &(_, p) in reference.iter().filter(|it| chance_in(other, it.0).is_none()) {
        let (rest_p, rest_q) = rest(&pairs);
        pairs.extend((p * rest_q > most * rest_p).then_some((p, most)));
    }
    pairs.push(rest(&pairs));
    let term = |&(p, q): &(f64, f64)| p.max(0.0) * (p.max(LEAST_CHANCE) / q.max(LEAST_CHANCE)).ln();
    pairs.iter().map(term).sum::<f64>().max(0.0)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_divergence_is_never_above_the_true_one_and_is_that_for_whole_lists() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let top = |all: &[f64], count| {
            let mut listed: Vec<_> = (0..).zip(all.iter().copied()).collect();
            listed.sort_by(|a, b| b.1.total_cmp(&a.1));
            listed[..count].to_vec()
        };
        let shares = |logits: &[f64]| {
            let sum: f64 = logits.iter().map(|it| it.exp()).sum();
            Vec::from_iter(logits.iter().map(|it| it.exp() / sum))
        };
        for noise in [0.01, 0.3, 1.0, 3.0].repeat(50) {
            let logits: Vec<f64> = (0..60).map(|_| random.random_range(0.0..6.0)).collect();
            let moved: Vec<_> =
                logits.iter().map(|it| it + random.random_range(-noise..noise)).collect();
            let (p, q) = (shares(&logits), shares(&moved));
            let truth: f64 = p.iter().zip(&q).map(|(p, q)| p * (p / q).ln()).sum();
            assert!(divergence(&top(&p, 8), &top(&q, 8)) <= truth + 1e-9);
            assert!((divergence(&top(&p, 60), &top(&q, 60)) - truth).abs() < 1e-6);
        }
    }

    #[test]
    fn lists_with_no_token_in_common_are_far_apart() {
        let apart = Agreement::of(&[(1, 0.9), (2, 0.05)], &[(3, 0.9), (4, 0.01)]).unwrap();
        assert!(apart.divergence > 3.0 && !apart.same_winner);
    }
}
