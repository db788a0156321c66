//! `[sweep]` as it is written, and the combinations of values that it spells.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::plan::tables::ServerTable;
use crate::plan::value::{self, Scalar};
use crate::record::{Api, CONCURRENCY, Dialect, Values, value_text};
use crate::text::grouped;

/// At a minute a launch and three repeats, this is three weeks of one machine.
const MOST_COMBINATIONS: usize = 10_000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SweepTable {
    pub launch: Option<String>,
    pub baseline: Option<Baseline>,
    pub grid: Axes,
    pub points: Vec<Axes>,
    pub skip: Vec<Axes>,
    pub fallback: Axes,
    #[serde(deserialize_with = "value::count")]
    pub repeats: Option<u64>,
    pub cool_down_celsius: Option<f64>,
    env: BTreeMap<String, Scalar>,
    stop: Option<String>,
    url: Option<String>,
    #[serde(deserialize_with = "value::duration")]
    ready_timeout: Option<Duration>,
    model: Option<String>,
    dialect: Option<Dialect>,
    api: Option<Api>,
    api_key_env: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`baseline` is a launch line, or values such as { draft = 0 }")]
pub enum Baseline {
    Line(String),
    Values(Axes),
}

pub type Axes = BTreeMap<String, Choices>;

/// One value or a list of them, never empty.
pub struct Choices(pub Vec<Value>);

impl<'de> Deserialize<'de> for Choices {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let values = match Value::deserialize(deserializer)? {
            Value::Array(values) => values,
            single => vec![single],
        };
        let is_plain = |value: &Value| value.is_number() || value.is_string() || value.is_boolean();
        match !values.is_empty() && values.iter().all(is_plain) {
            true => Ok(Self(values)),
            false => Err(D::Error::custom("expected a number or string, or a list of one or more")),
        }
    }
}

impl SweepTable {
    pub fn server(&self, line: &str) -> ServerTable {
        ServerTable {
            url: self.url.clone(),
            launch: Some(line.to_owned()),
            env: self.env.clone(),
            stop: self.stop.clone(),
            ready_timeout: self.ready_timeout,
            model: self.model.clone(),
            dialect: self.dialect,
            api: self.api,
            api_key_env: self.api_key_env.clone(),
        }
    }

    /// Every name that is given values anywhere.
    pub fn names(&self) -> BTreeSet<&str> {
        let fixed = match &self.baseline {
            Some(Baseline::Values(values)) => Some(values),
            _ => None,
        };
        let tables = self.points.iter().chain([&self.grid, &self.fallback]).chain(fixed);
        tables.flat_map(Axes::keys).map(String::as_str).collect()
    }

    /// Each point with each combination of the grid, less those to skip. Of the names in `order`,
    /// the last changes fastest.
    pub fn combinations(&self, order: &[String]) -> Result<Vec<Values>> {
        let no_points = [Axes::new()];
        let points = if self.points.is_empty() { &no_points } else { self.points.as_slice() };
        let size = |axes: &Axes| axes.values().map(|axis| axis.0.len() as f64).product::<f64>();
        let count = points.iter().map(size).sum::<f64>() * size(&self.grid);
        ensure!(
            count <= MOST_COMBINATIONS as f64,
            "there are {} combinations, and the limit is {}; use fewer values, or list the \
             `points`",
            grouped(count as u64),
            grouped(MOST_COMBINATIONS as u64)
        );
        let mut all = Vec::new();
        for point in points {
            if let Some(name) = point.keys().find(|name| self.grid.contains_key(*name)) {
                bail!("`{name}` is in both `grid` and `points`; keep it in one");
            }
            let mut combinations = vec![Values::new()];
            for name in order.iter().map(String::as_str).filter(|&name| name != CONCURRENCY) {
                extend(&mut combinations, name, point.get(name).or(self.grid.get(name)));
            }
            let streams = point.get(CONCURRENCY).or(self.grid.get(CONCURRENCY));
            extend(&mut combinations, CONCURRENCY, streams);
            all.extend(combinations);
        }
        for (index, rule) in self.skip.iter().enumerate() {
            all.iter().find(|values| fits(rule, values)).with_context(|| {
                format!(
                    "`skip` number {} fits no combination; check its names and values",
                    index + 1
                )
            })?;
        }
        all.retain(|values| !self.skip.iter().any(|rule| fits(rule, values)));
        ensure!(!all.is_empty(), "`skip` leaves no combination to run");
        Ok(all)
    }
}

fn extend(combinations: &mut Vec<Values>, name: &str, axis: Option<&Choices>) {
    let Some(Choices(choices)) = axis else { return };
    let with = |values: &Values, choice: &Value| {
        values.clone().into_iter().chain([(name.to_owned(), choice.clone())]).collect()
    };
    *combinations = combinations
        .iter()
        .flat_map(|values| choices.iter().map(move |choice| with(values, choice)))
        .collect();
}

fn fits(rule: &Axes, values: &Values) -> bool {
    rule.iter().all(|(name, Choices(choices))| {
        let own = values.get(name).map(value_text);
        choices.iter().any(|choice| Some(value_text(choice)) == own)
    })
}
