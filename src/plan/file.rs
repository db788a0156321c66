//! `stages.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::Deserialize;

use super::value::{Scalar, count, duration, number, share, targets};
use crate::record::{Dialect, Target};
use crate::text_file;

pub const FILE_NAME: &str = "stages.toml";
pub const DEFAULTS: &str = include_str!("../../stages.toml");
const LIMIT_MIB: u64 = 4;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub server: Option<String>,
    pub ladder: LadderTable,
    pub cache: super::cache::CacheTable,
    pub expect: ExpectTable,
    pub servers: BTreeMap<String, ServerTable>,
    pub telemetry: super::telemetry::TelemetryTable,
    pub sweep: Option<super::sweep::SweepTable>,
    /// Paths in the file start from its folder.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LadderTable {
    #[serde(deserialize_with = "targets")]
    pub targets: Option<Vec<Target>>,
    #[serde(deserialize_with = "count")]
    pub samples: Option<u64>,
    #[serde(deserialize_with = "count")]
    pub rounds: Option<u64>,
    #[serde(deserialize_with = "count")]
    pub output_tokens: Option<u64>,
    #[serde(deserialize_with = "number")]
    pub temperature: Option<f64>,
    pub corpus: Option<String>,
    pub recall: Option<bool>,
    pub cold: Option<bool>,
    #[serde(deserialize_with = "duration")]
    pub stall_timeout: Option<Duration>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ExpectTable {
    #[serde(deserialize_with = "count")]
    pub min_depth: Option<u64>,
    #[serde(deserialize_with = "share")]
    pub min_reuse: Option<f64>,
    #[serde(deserialize_with = "number")]
    pub min_decode_tps: Option<f64>,
    #[serde(deserialize_with = "share")]
    pub min_recall: Option<f64>,
    pub patterns: Vec<crate::record::Pattern>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerTable {
    pub url: Option<String>,
    pub launch: Option<String>,
    pub env: BTreeMap<String, Scalar>,
    pub stop: Option<String>,
    #[serde(deserialize_with = "duration")]
    pub ready_timeout: Option<Duration>,
    pub model: Option<String>,
    pub dialect: Option<Dialect>,
    pub api_key_env: Option<String>,
}

impl File {
    pub fn built_in() -> Self {
        toml::from_str(DEFAULTS).expect("the built-in stages.toml is valid")
    }

    /// The named file, else `./stages.toml`, else an empty one.
    pub fn find(named: Option<&Path>) -> Result<Self> {
        let Some(path) = named.or(Some(Path::new(FILE_NAME)).filter(|path| path.exists())) else {
            return Ok(Self::default());
        };
        let content = text_file::read(path, LIMIT_MIB)?;
        let file: Self =
            toml::from_str(&content).map_err(|error| explain(path, &content, &error))?;
        Ok(Self { folder: path.parent().unwrap_or(path).to_owned(), ..file })
    }
}

/// Gives the line's number but not its text, which may hold a key.
fn explain(path: &Path, content: &str, error: &toml::de::Error) -> anyhow::Error {
    let line = content[..error.span().map_or(0, |span| span.start)].matches('\n').count() + 1;
    let message = error.message();
    let mut names = message.split('`').skip(1).step_by(2);
    let problem = match names.next().filter(|_| message.starts_with("unknown field")) {
        Some(unknown) => {
            let valid: Vec<_> = names.collect();
            let hint = nearest(unknown, valid.iter().copied()).unwrap_or_default();
            format!(
                "unknown key `{unknown}`; did you mean `{hint}`? The keys here are {}",
                valid.join(", ")
            )
        }
        None if message.starts_with("invalid type: string") => {
            format!("unexpected string, {}", message.rsplit(", ").next().unwrap_or_default())
        }
        None => message.to_owned(),
    };
    anyhow!("{}, line {line}: {problem}", path.display())
}

pub fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |name: &&str| strsim::jaro_winkler(&typed.to_lowercase(), name);
    names.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
