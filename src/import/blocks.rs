//! Settings timed in mirrored blocks (A B C D D C B A), with a mean for each block.

use anyhow::Result;
use serde::Deserialize;

use super::number::{Amount, WholeNumber};
use super::rows::RawRow;
use super::series::{Spot, series};
use super::settings::{self, Distinct, Settings};
use crate::measure::statistics::{self, median};
use crate::record::{Metric, Series, Source};
use crate::text::grouped;

const NOT_SETTINGS: [&str; 3] = ["n", "fields_all_correct", "zero_reuse"];

#[derive(Deserialize)]
pub struct BlockSetting {
    #[serde(skip)]
    pub label: String,
    #[serde(skip)]
    pub(super) values: Settings,
    pub n: Option<WholeNumber>,
    pub fields_all_correct: Option<WholeNumber>,
    /// Every prompt was computed from nothing.
    pub zero_reuse: bool,
    prefill_ms: Option<BlockSummary>,
    pub prefill_tps: Option<BlockSummary>,
    #[serde(rename = "io_MB")]
    pub io_mb: Option<BlockSummary>,
    pub cpu_seconds: Option<BlockSummary>,
    blocks: Vec<Block>,
}

#[derive(Clone, Copy, Deserialize)]
pub struct BlockSummary {
    pub mean: Amount,
    min: Option<Amount>,
    max: Option<Amount>,
}

#[derive(Deserialize)]
struct Block {
    ttft_mean: Option<Amount>,
}

/// Also gives the depth.
pub fn read(name: &str, rows: &[RawRow]) -> Result<(Vec<Series>, Vec<BlockSetting>, Option<u64>)> {
    let (mut distinct, mut settings) = (Distinct::default(), Vec::new());
    for row in rows {
        let mut values = settings::of_row(row)?;
        values.retain(|key, value| {
            !value.is_object() && !value.is_array() && !NOT_SETTINGS.contains(&key.as_str())
        });
        let is_new = distinct.number(values.clone()) == settings.len();
        anyhow::ensure!(
            is_new,
            "line {}: this row has the same setting as an earlier one",
            row.number()
        );
        settings.push(BlockSetting { values, ..row.parse()? });
    }
    // The file gives no depth, but the slowest request's rate and time multiply to its length.
    let lengths =
        settings.iter().filter_map(|it| Some(it.prefill_tps?.min?.0 * it.prefill_ms?.max?.0 / 1e3));
    let depth = median(lengths).map(|tokens| (tokens / 100.0).round() as u64 * 100);
    let series = (settings.iter().zip(distinct.names(name)))
        .map(|(setting, name)| setting.series(name, depth))
        .collect();
    for (setting, label) in settings.iter_mut().zip(distinct.labels()) {
        setting.label = if label.is_empty() { name.to_owned() } else { label };
    }
    Ok((series, settings, depth))
}

/// With its drift, unless all are steady.
pub fn least_steady(settings: &[BlockSetting]) -> Option<(&BlockSetting, f64)> {
    const STEADY: f64 = 0.1;
    let drifts = settings.iter().filter_map(|setting| Some((setting, setting.drift()?)));
    drifts.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|(_, drift)| *drift >= STEADY)
}

impl BlockSetting {
    /// The mean seconds to the first token in each block.
    pub(super) fn block_means(&self) -> Vec<f64> {
        let means = self.blocks.iter().filter_map(|block| block.ttft_mean);
        means.map(Amount::get).filter(|&seconds| seconds > 0.0).collect()
    }

    pub fn mean(&self) -> Option<f64> {
        Some(statistics::Summary::of(self.block_means())?.mean)
    }

    /// By how much its slowest block took longer than its fastest.
    pub fn drift(&self) -> Option<f64> {
        let blocks = statistics::Summary::of(self.block_means()).filter(|blocks| blocks.n > 1)?;
        Some(blocks.max / blocks.min - 1.0)
    }

    fn series(&self, name: String, depth: Option<u64>) -> Series {
        let mut series = series(name);
        series.notes.push(match depth {
            Some(depth) => {
                format!("The depth of about {} is inferred from rates and times.", grouped(depth))
            }
            None => "The file gives no depth, so its values are filed under 0.".into(),
        });
        let place = Spot { visit: 0, depth: depth.unwrap_or(0) };
        let time = if self.zero_reuse { Metric::ColdTtftS } else { Metric::TtftS };
        for (visit, mean) in self.block_means().into_iter().enumerate() {
            Spot { visit, ..place }.add(&mut series, time, Source::Reported, [mean]);
        }
        let mean = |summary: Option<BlockSummary>| summary.map(|summary| summary.mean.0);
        let correct = self.fields_all_correct.zip(self.n);
        for (metric, value) in [
            (Metric::ColdPrefillTps, mean(self.prefill_tps).filter(|_| self.zero_reuse)),
            (Metric::CorrectAnswers, correct.map(|(right, asked)| right.0 as f64 / asked.0 as f64)),
            (Metric::CpuSeconds, mean(self.cpu_seconds)),
            (Metric::DiskReadBytes, mean(self.io_mb).map(|megabytes| megabytes * 1e6)),
        ] {
            place.add(&mut series, metric, Source::Reported, value);
        }
        series
    }
}
