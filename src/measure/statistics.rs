//! Intervals and summaries, on plain numbers.

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

pub const CONFIDENCE: f64 = 0.95;

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Summary {
    pub mean: f64,
    pub median: f64,
    pub min: f64,
    pub max: f64,
    pub n: usize,
    /// In the order given.
    pub values: Vec<f64>,
}

impl Summary {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let values: Vec<_> = values.into_iter().collect();
        Some(Self {
            mean: mean(&values),
            median: median(values.iter().copied())?,
            min: values.iter().copied().reduce(f64::min)?,
            max: values.iter().copied().reduce(f64::max)?,
            n: values.len(),
            values,
        })
    }

    /// What a `Ratio` compares. The plain mean where a value is not above 0.
    pub fn geometric_mean(&self) -> f64 {
        logs(&self.values).map_or(self.mean, |logs| mean(&logs).exp())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

/// A candidate's geometric mean over a baseline's. Noise in a speed is a factor rather than a sum,
/// so the arithmetic is done on logs.
#[derive(Clone, Copy, Debug)]
pub struct Ratio {
    log: f64,
    /// The standard error of `log`, and its degrees of freedom.
    error: Option<(f64, f64)>,
}

impl Ratio {
    /// Each value must be an independent measurement. None unless both sides have values and all
    /// are above 0.
    pub fn of(baseline: &[f64], candidate: &[f64]) -> Option<Self> {
        let (baseline, candidate) = (logs(baseline)?, logs(candidate)?);
        let counts = (baseline.len() as f64, candidate.len() as f64);
        let freedom = counts.0 + counts.1 - 2.0;
        let error = (baseline.len() > 1 && candidate.len() > 1).then(|| {
            let pooled = (squared_deviations(&baseline) + squared_deviations(&candidate)) / freedom;
            ((pooled * (1.0 / counts.0 + 1.0 / counts.1)).sqrt(), freedom)
        });
        Some(Self { log: mean(&candidate) - mean(&baseline), error })
    }

    /// Each pair was measured side by side. The highest and the lowest fifth of their ratios are
    /// trimmed (Tukey and McLaughlin), since a busy machine now and then doubles one request's time.
    /// Also gives the pairs that are kept.
    pub fn of_pairs(pairs: &[(f64, f64)]) -> Option<(Self, Vec<(f64, f64)>)> {
        let mut pairs = pairs.to_vec();
        pairs.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
        let all = logs(&Vec::from_iter(pairs.iter().map(|(baseline, own)| own / baseline)))?;
        let middle = all.len() / 5..all.len() - all.len() / 5;
        let kept = &all[middle.clone()];
        let clamped =
            Vec::from_iter(all.iter().map(|log| log.clamp(kept[0], kept[kept.len() - 1])));
        let count = kept.len() as f64;
        let error = (squared_deviations(&clamped) / (count * (count - 1.0))).sqrt();
        let ratio = Self { log: mean(kept), error: (count > 1.0).then_some((error, count - 1.0)) };
        Some((ratio, pairs[middle].to_vec()))
    }

    pub fn value(self) -> f64 {
        self.log.exp()
    }

    /// The two-sample t interval with a pooled variance. None if a side has one value, which says
    /// nothing of its noise.
    pub fn interval(self, confidence: f64) -> Option<Interval> {
        let (error, freedom) = self.error?;
        let reach =
            error * StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(confidence.midpoint(1.0));
        Some(Interval { low: (self.log - reach).exp(), high: (self.log + reach).exp() })
    }
}

impl Interval {
    /// By the bootstrap, which needs no bell curve: a few values may be far above the rest.
    pub fn of_mean(values: &[f64]) -> Option<Self> {
        const DRAWS: usize = 2000;
        let mut random = ChaCha8Rng::seed_from_u64(0);
        let redrawn = |_| values.iter().map(|_| values.choose(&mut random)).sum::<Option<f64>>();
        let mut sums: Vec<_> = (0..DRAWS).map(redrawn).collect::<Option<_>>()?;
        sums.sort_by(f64::total_cmp);
        let (tail, count) =
            ((DRAWS as f64 * (1.0 - CONFIDENCE) / 2.0) as usize, values.len() as f64);
        (count > 1.0)
            .then(|| Self { low: sums[tail] / count, high: sums[DRAWS - 1 - tail] / count })
    }

    /// Of a ratio, with room for a further, independent error of up to this share either way.
    pub fn allowing(self, error: f64) -> Self {
        let middle = (self.low * self.high).sqrt();
        let reach = (self.high / middle).ln().hypot(error.ln_1p()).exp();
        Self { low: middle / reach, high: middle * reach }
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

fn logs(values: &[f64]) -> Option<Vec<f64>> {
    let logs: Vec<_> = values.iter().map(|value| value.ln()).collect();
    (!logs.is_empty() && logs.iter().all(|log| log.is_finite())).then_some(logs)
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn squared_deviations(values: &[f64]) -> f64 {
    let mean = mean(values);
    values.iter().map(|value| (value - mean).powi(2)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_the_textbook_one_on_logs() {
        // Logs 1, 3 against 4, 5, 6: a pooled variance of 4/3, and t(0.975, 3) = 3.18245.
        let ratio = Ratio::of(&[1.0, 3.0].map(f64::exp), &[4.0, 5.0, 6.0].map(f64::exp)).unwrap();
        let reach = 3.18245 * (4.0 / 3.0 * (1.0 / 2.0 + 1.0 / 3.0_f64)).sqrt();
        let interval = ratio.interval(CONFIDENCE).unwrap();
        assert!((ratio.value().ln() - 3.0).abs() < 1e-9);
        assert!((interval.low.ln() - (3.0 - reach)).abs() < 1e-4, "{interval:?}");
        assert!((interval.high.ln() - (3.0 + reach)).abs() < 1e-4, "{interval:?}");
    }

    #[test]
    fn pairs_are_trimmed_so_that_one_wild_request_does_not_count() {
        // Kept: 1, 2, 3. Clamped: 1, 1, 2, 3, 3, so the error is √(4 / 6), and t(0.975, 2) = 4.30265.
        let pairs = [0.0, 1.0, 2.0, 3.0, 50.0_f64].map(|log| (2.0, 2.0 * log.exp()));
        let (ratio, kept) = Ratio::of_pairs(&pairs).unwrap();
        let reach = 4.30265 * (4.0 / 6.0_f64).sqrt();
        assert_eq!(kept, pairs[1..4]);
        assert!((ratio.interval(CONFIDENCE).unwrap().high.ln() - (2.0 + reach)).abs() < 1e-4);
    }

    #[test]
    fn one_value_has_no_interval_and_zero_has_no_ratio() {
        let ratio = Ratio::of(&[10.0], &[4.0, 6.25]).unwrap();
        assert!((ratio.value() - 0.5).abs() < 1e-9);
        assert_eq!(ratio.interval(CONFIDENCE), None);
        assert!(Ratio::of(&[0.0, 1.0], &[1.0, 2.0]).is_none());
        assert!(Ratio::of(&[], &[1.0]).is_none());
    }
}
