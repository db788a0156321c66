//! Single values of `stages.toml`, as people write them.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::tokens::{parse_count, parse_targets};
use crate::record::Target;

/// A value that means the same with quotes or without.
#[derive(Clone, Debug)]
pub struct Scalar(pub String);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::try_from(toml::Value::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

impl TryFrom<toml::Value> for Scalar {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match value {
            toml::Value::String(text) => Ok(Self(text)),
            toml::Value::Array(_) | toml::Value::Table(_) => {
                Err("expected a single number or string")
            }
            other => Ok(Self(other.to_string())),
        }
    }
}

/// A bare number is seconds.
pub fn parse_duration(typed: &str) -> Result<Duration> {
    let seconds =
        typed.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    (seconds.or_else(|| humantime::parse_duration(typed).ok()))
        .filter(|duration| !duration.is_zero() && duration.as_secs() <= 365 * 24 * 3600)
        .with_context(|| {
            format!(
                "{typed:?} is not a duration above 0 and within a year; write it like 90s or 10m"
            )
        })
}

/// The same, or none at all.
pub fn parse_pause(typed: &str) -> Result<Duration> {
    let is_zero = typed.trim().trim_end_matches(['m', 's']).parse() == Ok(0.0);
    if is_zero { Ok(Duration::ZERO) } else { parse_duration(typed) }
}

fn parsed<'de, D: Deserializer<'de>, T>(
    from: D,
    parse: fn(&str) -> Result<T>,
) -> Result<Option<T>, D::Error> {
    parse(&Scalar::deserialize(from)?.0).map(Some).map_err(D::Error::custom)
}

pub fn count<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    parsed(from, parse_count)
}

pub fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    parsed(from, parse_duration)
}

pub fn pause<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    parsed(from, parse_pause)
}

pub fn number<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    parsed(from, |typed| {
        (typed.trim().parse().ok().filter(|number: &f64| number.is_finite()))
            .with_context(|| format!("{typed:?} is not a number; write it like 0.7"))
    })
}

pub fn share<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    parsed(from, |typed| {
        (typed.trim().parse().ok().filter(|share| (0.0..=1.0).contains(share)))
            .with_context(|| format!("{typed} is not a share from 0 to 1; write 95% as 0.95"))
    })
}

pub fn targets<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<Target>>, D::Error> {
    let items = match toml::Value::deserialize(from)? {
        toml::Value::Array(items) => items,
        single => vec![single],
    };
    let typed: Result<Vec<_>, _> =
        items.into_iter().map(|item| Scalar::try_from(item).map(|item| item.0)).collect();
    parse_targets(&typed.map_err(D::Error::custom)?.join(",")).map(Some).map_err(D::Error::custom)
}

pub fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |name: &&str| strsim::jaro_winkler(&typed.to_lowercase(), name);
    names.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
