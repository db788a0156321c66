//! `stages.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde::Deserialize;

use super::expect::ExpectTable;
use super::tables::{CacheTable, LadderTable, ServerTable, StressTable, TelemetryTable};
use super::value::nearest;
use crate::text_file;

pub const FILE_NAME: &str = "stages.toml";
pub const DEFAULTS: &str = include_str!("../../stages.toml");
const LIMIT_MIB: u64 = 4;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub server: Option<String>,
    pub ladder: LadderTable,
    pub cache: CacheTable,
    pub stress: StressTable,
    pub expect: ExpectTable,
    pub servers: BTreeMap<String, ServerTable>,
    pub telemetry: TelemetryTable,
    pub sweep: Option<super::sweep::SweepTable>,
    /// Paths in the file start from its folder.
    #[serde(skip)]
    pub folder: PathBuf,
    /// The same tables, as they stand in the file.
    #[serde(skip)]
    pub written: toml::Table,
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
        let folder = path.parent().unwrap_or(path).to_owned();
        Ok(Self { folder, written: toml::from_str(&content).unwrap_or_default(), ..file })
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
