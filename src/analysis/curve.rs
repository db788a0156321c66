//! A series summed up by depth, which is what tables and charts of several results are drawn from.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use crate::analysis::observation::series_of;
use crate::analysis::rates::Spread;
use crate::analysis::stage::StageRow;
use crate::record::{Metric, Record, Series};

pub struct Curve {
    pub name: String,
    /// By target.
    pub stages: BTreeMap<u64, BTreeMap<Metric, Spread>>,
    /// Depth and tok/s along the climbs, where the server reported its progress.
    pub progress: Vec<(u64, f64)>,
}

/// A row of `ctxdive report --format json`, for anything but a lone result or a sweep.
#[derive(Serialize, JsonSchema)]
pub struct CurveRow<'a> {
    pub name: &'a str,
    /// The target. The depth reached is a metric.
    pub depth: u64,
    pub metric: Metric,
    #[serde(flatten)]
    pub spread: Spread,
}

impl Curve {
    pub fn of(series: &Series) -> Self {
        let mut gathered = BTreeMap::<_, Vec<_>>::new();
        for it in &series.observations {
            gathered.entry((it.depth, it.metric)).or_default().push(it.source.of(it.value));
        }
        // These describe a whole visit, and would make a stage of a depth that was never reached.
        gathered.retain(|(_, metric), _| {
            !matches!(metric, Metric::DeepestDepth | Metric::ControlAnswers)
        });
        let mut stages = BTreeMap::<_, BTreeMap<_, _>>::new();
        for ((depth, metric), figures) in gathered {
            stages
                .entry(depth)
                .or_default()
                .extend(Spread::of(figures).map(|spread| (metric, spread)));
        }
        Self { name: series.name.clone(), stages, progress: Vec::new() }
    }

    /// A run's series has one median a round, so its `rows` supply the spread of the samples.
    pub fn of_run(name: &str, record: &Record, rows: &[StageRow]) -> Self {
        let mut curve = Self { name: name.to_owned(), ..Self::of(&series_of(record, 0)) };
        let top = rows
            .iter()
            .filter(|row| row.target_tokens.is_none())
            .filter_map(|row| row.effective_depth)
            .max();
        for row in rows {
            let Some(stage) =
                row.target_tokens.or(top).and_then(|depth| curve.stages.get_mut(&depth))
            else {
                continue;
            };
            for (metric, samples) in [
                (Metric::DecodeTps, row.decode_tps),
                (Metric::PrefillTps, row.prefill_tps),
                (Metric::TtftS, row.ttft_s),
                (Metric::ColdPrefillTps, row.cold_prefill_tps),
                (Metric::ColdTtftS, row.cold_ttft_s),
            ] {
                if let Some((all, samples)) = stage.get_mut(&metric).zip(samples) {
                    (all.min, all.max) = (all.min.min(samples.min), all.max.max(samples.max));
                    all.n += samples.n - 1;
                }
            }
        }
        let climbs = rows.iter().filter(|row| row.round == 0 && row.cold_prefill_tps.is_none());
        let mut reached = 0;
        for point in climbs.flat_map(|row| &row.prefill_curve) {
            // A server that lost its cache covers the same depths again.
            curve.progress.extend((point.depth > reached).then_some((point.depth, point.tps)));
            reached = reached.max(point.depth);
        }
        curve
    }

    pub fn get(&self, depth: u64, metric: Metric) -> Option<Spread> {
        self.stages.get(&depth)?.get(&metric).copied()
    }

    /// By target, for the stages that have it.
    pub fn values(&self, metric: Metric) -> impl DoubleEndedIterator<Item = (u64, Spread)> {
        self.stages.iter().filter_map(move |(&depth, stage)| Some((depth, *stage.get(&metric)?)))
    }

    pub fn rows(&self) -> impl Iterator<Item = CurveRow<'_>> {
        self.stages.iter().flat_map(move |(&depth, stage)| {
            stage.iter().map(move |(&metric, &spread)| CurveRow {
                name: &self.name,
                depth,
                metric,
                spread,
            })
        })
    }
}
