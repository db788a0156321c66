//! `[expect]`, whose keys are its own and those of the metrics that take a limit.

use std::fmt;
use std::sync::LazyLock;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::value::{count, duration, number, share};
use crate::record::{Expect, Metric, Unit};

#[derive(Default)]
pub struct ExpectTable(pub Expect);

const OWN_KEYS: [&str; 4] = ["min_depth", "min_reuse", "min_recall", "patterns"];

#[derive(Deserialize)]
struct Count(#[serde(deserialize_with = "count")] Option<u64>);
#[derive(Deserialize)]
struct Share(#[serde(deserialize_with = "share")] Option<f64>);
#[derive(Deserialize)]
struct Number(#[serde(deserialize_with = "number")] Option<f64>);
#[derive(Deserialize)]
struct Time(#[serde(deserialize_with = "duration")] Option<std::time::Duration>);

/// Checked as it is read, so that an error points to its line.
struct Key(String);

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        static KEYS: LazyLock<Vec<&str>> = LazyLock::new(|| {
            let of_metrics = Metric::all().filter_map(Metric::limit_key).map(|key| &*key.leak());
            OWN_KEYS.into_iter().chain(of_metrics).collect()
        });
        let key = String::deserialize(from)?;
        if KEYS.contains(&key.as_str()) {
            Ok(Self(key))
        } else {
            Err(D::Error::unknown_field(&key, &KEYS))
        }
    }
}

impl<'de> Deserialize<'de> for ExpectTable {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for ExpectTable {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table of limits")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut table: A) -> Result<Self, A::Error> {
        let expect = &mut self.0;
        while let Some(Key(key)) = table.next_key()? {
            let metric = Metric::all().find(|metric| metric.limit_key().as_ref() == Some(&key));
            match (key.as_str(), metric.map(|metric| metric.definition().unit)) {
                ("min_depth", _) => expect.min_depth = table.next_value::<Count>()?.0,
                ("min_reuse", _) => expect.min_reuse = table.next_value::<Share>()?.0,
                ("min_recall", _) => expect.min_recall = table.next_value::<Share>()?.0,
                (_, None) => expect.patterns = table.next_value()?,
                (_, Some(unit)) => {
                    let limit = match unit {
                        Unit::Seconds => table.next_value::<Time>()?.0.map(|it| it.as_secs_f64()),
                        Unit::Share(_) => table.next_value::<Share>()?.0,
                        Unit::Tokens => table.next_value::<Count>()?.0.map(|it| it as f64),
                        _ => table.next_value::<Number>()?.0,
                    };
                    expect.of_metrics.insert(key, limit);
                }
            }
        }
        Ok(self)
    }
}
