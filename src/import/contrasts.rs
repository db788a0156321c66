//! Sets settings that were timed in blocks against each other.

use std::collections::HashMap;

use super::blocks::BlockSetting;
use crate::measure::statistics::{CONFIDENCE, Interval, Ratio};
use crate::record::value_text;

/// A setting against the first that differs from it in one thing.
pub struct Contrast<'a> {
    pub setting: &'a BlockSetting,
    pub baseline: &'a BlockSetting,
    /// Such as `chunk 256 → 2048`.
    pub difference: String,
    /// Of the times, with a block as the unit: its requests share the machine's state.
    pub ratio: f64,
    pub interval: Option<Interval>,
    /// The larger mean over the smaller, less 1.
    pub gap: f64,
}

impl Contrast<'_> {
    pub fn is_clear(&self) -> bool {
        self.interval.is_some_and(|interval| interval.high < 1.0 || interval.low > 1.0)
    }
}

pub fn between(settings: &[BlockSetting]) -> Vec<Contrast<'_>> {
    let (mut firsts, mut contrasts) = (HashMap::new(), Vec::new());
    for setting in settings {
        for (key, value) in &setting.values {
            let others = setting.values.iter().filter(|(other, _)| *other != key);
            let mut others: Vec<_> =
                others.map(|(other, value)| (other, value_text(value))).collect();
            others.sort();
            let baseline = *firsts.entry((key, others, setting.zero_reuse)).or_insert(setting);
            let ratio = Ratio::of(&baseline.block_means(), &setting.block_means());
            let Some((ratio, (before, after))) = ratio.zip(baseline.mean().zip(setting.mean()))
            else {
                continue;
            };
            contrasts.extend((!std::ptr::eq(baseline, setting)).then(|| Contrast {
                setting,
                baseline,
                difference: format!(
                    "{key} {} → {}",
                    value_text(&baseline.values[key]),
                    value_text(value)
                ),
                ratio: ratio.value(),
                interval: ratio.interval(CONFIDENCE),
                gap: before.max(after) / before.min(after) - 1.0,
            }));
        }
    }
    contrasts
}
