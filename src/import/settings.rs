//! Tells a file's settings apart by the keys that vary, since tools' keys change between builds.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::rows::RawRow;
use crate::record::{Series, value_text};

pub type Settings = Map<String, Value>;

/// A row's keys, with `4.0` as `4`: pandas writes whole numbers so in a column that has a null.
pub fn of_row(row: &RawRow) -> anyhow::Result<Settings> {
    let mut settings: Settings = row.parse()?;
    for value in settings.values_mut().filter(|value| value.is_f64()) {
        if let Some(whole) = value.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 1e15) {
            *value = (whole as i64).into();
        }
    }
    Ok(settings)
}

/// `fa=1 ngl=99`
pub fn as_flags(settings: &Settings) -> String {
    let flags = settings.iter().map(|(key, value)| format!("{key}={}", value_text(value)));
    flags.collect::<Vec<_>>().join(" ")
}

/// The keys that `Distinct::number_of_run` adds.
const TABLE: &str = "table";
const RUN: &str = "run";

/// Numbers each distinct setting in the order of its first row.
#[derive(Default)]
pub struct Distinct {
    numbers: HashMap<String, usize>,
    pub settings: Vec<Settings>,
    /// How often each test has come up under each setting.
    runs: HashMap<(String, Vec<u64>), usize>,
}

impl Distinct {
    pub fn number(&mut self, settings: Settings) -> usize {
        let mut sorted = settings.clone();
        sorted.sort_keys();
        *self.numbers.entry(Value::Object(sorted).to_string()).or_insert_with(|| {
            self.settings.push(settings);
            self.settings.len() - 1
        })
    }

    /// For a file that leaves settings out. Another table, or the same test again, is then most
    /// likely the "after" to a "before", and must not be pooled with it.
    pub fn number_of_run(
        &mut self,
        mut settings: Settings,
        table: Option<usize>,
        test: &[u64],
    ) -> usize {
        settings.extend(table.map(|number| (TABLE.into(), number.into())));
        let run = self.runs.entry((as_flags(&settings), test.to_vec())).or_default();
        *run += 1;
        settings.insert(RUN.into(), (*run).into());
        self.number(settings)
    }

    /// What all settings have in common.
    pub fn shared(&self) -> Settings {
        let mut shared = self.settings.first().cloned().unwrap_or_default();
        shared.retain(|key, value| {
            ![TABLE, RUN].contains(&key.as_str())
                && self.settings.iter().all(|settings| settings.get(key) == Some(value))
        });
        shared
    }

    pub fn shared_text(&self, key: &str) -> Option<String> {
        Some(self.shared().get(key)?.as_str()?.to_owned())
    }

    /// Gives the series of each setting its name.
    pub fn named(&self, file: &str, all: Vec<Series>) -> Vec<Series> {
        all.into_iter().zip(self.names(file)).map(|(it, name)| Series { name, ..it }).collect()
    }

    /// The file's name for a lone setting, and else with the fewest keys that tell them apart.
    pub fn names(&self, file: &str) -> Vec<String> {
        let labels = self.labels().into_iter();
        labels.map(|label| format!("{file} {label}").trim_end().to_owned()).collect()
    }

    pub fn labels(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        let keys = self.settings.iter().flat_map(Map::keys).filter(|&key| seen.insert(key));
        let mut labels = vec![String::new(); self.settings.len()];
        let mut told_apart = 1;
        for key in keys {
            let longer: Vec<_> = (labels.iter().zip(&self.settings))
                .map(|(label, settings)| match settings.get(key) {
                    Some(value) => {
                        format!("{label} {key}={}", value_text(value)).trim_start().to_owned()
                    }
                    None => label.clone(),
                })
                .collect();
            let distinct = longer.iter().collect::<HashSet<_>>().len();
            if distinct > told_apart {
                (labels, told_apart) = (longer, distinct);
            }
        }
        labels
    }
}
