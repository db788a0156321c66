//! The flags that the measuring commands share.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::{Map, Value};

use super::tokens::parse_count;
use super::value::parse_duration;
use crate::record::{Api, Dialect, MOST_STREAMS};

#[derive(Args, Default)]
#[command(next_help_heading = "What to measure")]
pub struct PlanFlags {
    /// Prompt depths: counts (k = 1024), ranges such as 8k..128k:8k, and max [default: 0,32k,64k,128000]
    #[arg(long, value_name = "LIST")]
    pub targets: Option<String>,
    /// Timed requests at each depth [default: 3]
    #[arg(long, value_name = "N")]
    pub samples: Option<u64>,
    /// How often to measure everything, each time from an empty cache
    #[arg(long, value_name = "N")]
    pub rounds: Option<u64>,
    /// Tokens to generate per timed request [default: 256]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub output_tokens: Option<u64>,
    /// Sampling temperature for timed text [default: 0.7]
    #[arg(long, value_name = "T")]
    pub temperature: Option<f64>,
    /// prose, code, logs, or your own file or folder [default: prose]
    #[arg(long, value_name = "NAME|PATH")]
    pub corpus: Option<String>,
    /// Climb this many separate contexts at once; a list such as 1,2,4 measures each count [default: 1]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..=MOST_STREAMS as i64))]
    pub concurrency: Vec<u16>,
    /// Fill every timed request from nothing instead of reusing the cached prefix
    #[arg(long)]
    pub cold: bool,
    /// Do not plant facts or ask for them
    #[arg(long)]
    pub no_recall: bool,

    /// The model to use, where the server has several
    #[arg(long, value_name = "ID", help_heading = "Server")]
    pub model: Option<String>,
    /// Skip recognising the server
    #[arg(long, help_heading = "Server")]
    pub dialect: Option<Dialect>,
    /// Claude Code speaks messages and Codex responses; completion is plain text, for base models [default: chat]
    #[arg(long, help_heading = "Server")]
    pub api: Option<Api>,
    /// Ask Ollama for a window of this many tokens [default: the one that its clients get]
    #[arg(long, value_name = "N", value_parser = parse_count, help_heading = "Server")]
    pub window: Option<u64>,
    /// A JSON object to merge into every request
    #[arg(long, value_name = "JSON", help_heading = "Server")]
    pub extra_body: Option<String>,
    /// Also trust the certificates in this PEM file
    #[arg(long, value_name = "FILE", help_heading = "Server")]
    pub ca_cert: Option<PathBuf>,
    /// Cancel a request that shows no progress for this long [default: by the speed seen so far]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = "Server")]
    pub stall_timeout: Option<Duration>,
    #[command(flatten)]
    pub access: AccessFlags,
    #[command(flatten)]
    pub telemetry: TelemetryFlags,
}

/// What is needed again to resume, since no result folder holds secrets.
#[derive(Args, Default)]
#[command(next_help_heading = "Server")]
pub struct AccessFlags {
    /// Settings and named servers [default: ./stages.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The environment variable that holds the API key [default: CTXDIVE_API_KEY]
    #[arg(long, value_name = "NAME")]
    pub api_key_env: Option<String>,
    /// A header for every request; may be repeated
    #[arg(long = "header", value_name = "NAME: VALUE")]
    pub headers: Vec<String>,
}

impl PlanFlags {
    /// The fewest first.
    pub fn stream_counts(&self) -> Vec<usize> {
        BTreeSet::from_iter(self.concurrency.iter().map(|&count| count.into()))
            .into_iter()
            .collect()
    }

    pub fn extra_body(&self) -> Result<Map<String, Value>> {
        serde_json::from_str(self.extra_body.as_deref().unwrap_or("{}"))
            .context(r#"--extra-body is not a JSON object such as '{"top_k": 40}'"#)
    }
}

#[derive(Args, Default)]
#[command(next_help_heading = "Telemetry")]
pub struct TelemetryFlags {
    /// auto, local (the server is on this machine), nvml, amd, off, a DCGM exporter's URL, or a
    /// command such as 'ssh box nvidia-smi' [default: auto]
    #[arg(long = "telemetry", value_name = "SOURCE")]
    pub(super) telemetry_source: Option<String>,
    /// The GPUs that the server uses, as nvidia-smi numbers them [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub(super) gpus: Option<Vec<u32>>,
    /// The time between readings [default: 100ms]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub(super) telemetry_interval: Option<Duration>,
}
