//! Settings timed in mirrored blocks (A B C D D C B A), with a mean for each block.

use anyhow::Result;
use serde::Deserialize;

use super::number::{Amount, Count};
use super::rows::Row;
use super::settings::{self, Distinct, Settings};
use super::{Imported, Place, Shape, series};
use crate::analysis::rates::median;
use crate::analysis::statistics;
use crate::record::{Metric, Series, Source};
use crate::text::grouped;

const NOT_SETTINGS: [&str; 3] = ["n", "fields_all_correct", "zero_reuse"];

#[derive(Deserialize)]
pub struct Setting {
    #[serde(skip)]
    pub label: String,
    #[serde(skip)]
    pub(super) values: Settings,
    pub n: Option<Count>,
    pub fields_all_correct: Option<Count>,
    /// Every prompt was computed from nothing.
    pub zero_reuse: bool,
    prefill_ms: Option<Summary>,
    pub prefill_tps: Option<Summary>,
    #[serde(rename = "io_MB")]
    pub io_mb: Option<Summary>,
    pub cpu_seconds: Option<Summary>,
    blocks: Vec<Block>,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Summary {
    pub mean: Amount,
    min: Option<Amount>,
    max: Option<Amount>,
}

#[derive(Deserialize)]
struct Block {
    ttft_mean: Option<Amount>,
}

pub fn read(name: &str, rows: &[Row]) -> Result<Imported> {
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
        settings.push(Setting { values, ..row.parse()? });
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
    let facts =
        Vec::from_iter(depth.map(|depth| ("Prompt", format!("about {} tokens", grouped(depth)))));
    Ok(Imported { series, shape: Shape::Blocks(settings), facts })
}

impl Setting {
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
        let place = Place { visit: 0, depth: depth.unwrap_or(0) };
        let time = if self.zero_reuse { Metric::ColdTtftS } else { Metric::TtftS };
        for (visit, mean) in self.block_means().into_iter().enumerate() {
            Place { visit, ..place }.add(&mut series, time, Source::Reported, [mean]);
        }
        let mean = |summary: Option<Summary>| summary.map(|summary| summary.mean.0);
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
