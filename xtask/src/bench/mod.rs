//! `cargo xtask bench`: every figure of `docs/benchmarks.md`, measured in one run.

mod agreement;
mod fidelity;
mod http;
mod instant;
mod job;
mod llama;
mod relay;
mod scale;
mod stress;
pub mod timed;
mod verdicts;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;
use xtask::process;

use timed::Timed;

type Part = fn(&Bench) -> Result<()>;

const PARTS: &[(&str, Part)] = &[
    ("start", scale::start),
    ("prompts", scale::prompts),
    ("streams", scale::streams),
    ("report", scale::report),
    ("replay", scale::replay),
    ("agreement", agreement::run),
    ("job", job::run),
    ("perf-sim", job::perf_sim),
    ("verdict", verdicts::against_llama_benchy),
    ("verdict-tokens", verdicts::tokens),
    ("same", verdicts::same),
    ("slowdown", verdicts::slowdown),
    ("sweep", verdicts::sweep),
    ("close-sweep", verdicts::close_sweep),
    ("capacities", stress::known_capacities),
    ("clawperf", stress::against_clawperf),
    ("grid", stress::grid),
    ("crowd", stress::crowd),
    ("relay", relay::delay),
    ("relay-memory", relay::memory),
    ("fidelity", fidelity::flagged),
    ("fidelity-order", fidelity::against_llama_perplexity),
    ("fidelity-cost", fidelity::cost),
];

/// Runs the named parts, or all of them.
pub fn run(names: &[&str]) -> Result<()> {
    for name in names {
        ensure!(
            PARTS.iter().any(|(part, _)| part == name),
            "the parts are {}",
            Vec::from_iter(PARTS.iter().map(|(part, _)| *part)).join(", ")
        );
    }
    // An empty folder, so that no stages.toml changes the settings.
    let folder = process::workspace().join("target/bench");
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder)?;
    let bench = Bench { ctxdive: process::build(process::workspace(), &["--release"])?, folder };
    println!("| What | Target | Measured | Met |\n|:--|:--|:--|:--|");
    PARTS
        .iter()
        .filter(|(part, _)| names.is_empty() || names.contains(part))
        .try_for_each(|(_, part)| part(&bench))
}

pub struct Bench {
    ctxdive: PathBuf,
    folder: PathBuf,
}

impl Bench {
    /// `arguments` are split at spaces.
    fn time(&self, program: impl Into<PathBuf>, arguments: &str) -> Result<Timed> {
        let mut command = Command::new(program.into());
        command.args(arguments.split_whitespace());
        timed::run(&command, &self.folder)
    }

    /// Runs ctxdive into the result folder `name`, and fails unless it succeeds.
    fn ctxdive(&self, arguments: &str, name: &str) -> Result<Timed> {
        self.time(&self.ctxdive, &format!("{arguments} --out {name}"))?.succeeded()
    }

    fn stages(&self, name: &str) -> Result<Vec<Value>> {
        self.rows(name, "stages.json")
    }

    fn rows(&self, name: &str, file: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_slice(&fs::read(self.folder.join(name).join(file))?)?)
    }

    fn journal(&self, name: &str) -> Result<Vec<Value>> {
        let lines = fs::read_to_string(self.folder.join(name).join("journal.jsonl"))?;
        Ok(lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
    }
}

fn row(what: &str, target: &str, measured: String, met: bool) {
    println!("| {what} | {target} | {measured} | {} |", if met { "yes" } else { "**no**" });
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(f64::NAN)
}

/// The change from 1 that is furthest from it. An unknown ratio is the worst of all.
fn worst(ratios: impl IntoIterator<Item = f64>) -> f64 {
    ratios
        .into_iter()
        .map(|ratio| ratio - 1.0)
        .max_by(|a, b| a.abs().total_cmp(&b.abs()))
        .unwrap_or(f64::NAN)
}
