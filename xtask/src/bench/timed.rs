//! A program's wall time, CPU time and peak memory.

use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

const FIGURES: &str = "timed.json";

pub struct Timed {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub mib: f64,
    pub stdout: String,
    stderr: String,
    success: bool,
}

impl Timed {
    pub fn succeeded(self) -> Result<Self> {
        ensure!(self.success, "a benchmarked command failed:\n{}\n{}", self.stdout, self.stderr);
        Ok(self)
    }
}

/// Through a fresh copy of ourselves: a child's peak memory starts at its parent's.
pub fn run(command: &Command, folder: &Path) -> Result<Timed> {
    let mut wrapper = Command::new(env::current_exe()?);
    wrapper.arg("timed").arg(command.get_program()).args(command.get_args()).current_dir(folder);
    let output = wrapper.env("DO_NOT_TRACK", "1").env("HF_HUB_DISABLE_TELEMETRY", "1").output()?;
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let figures = fs::read(folder.join(FIGURES)).with_context(|| stderr.clone())?;
    fs::remove_file(folder.join(FIGURES))?;
    let [seconds, cpu_seconds, mib]: [f64; 3] = serde_json::from_slice(&figures)?;
    Ok(Timed { seconds, cpu_seconds, mib, stdout, stderr, success: output.status.success() })
}

/// The other end of [`run`].
pub fn wrap(program: &str, arguments: &[&str]) -> Result<ExitCode> {
    let began = Instant::now();
    let status = Command::new(program)
        .args(arguments)
        .status()
        .with_context(|| format!("could not start {program}"))?;
    let (seconds, usage) = (began.elapsed().as_secs_f64(), getrusage(UsageWho::RUSAGE_CHILDREN)?);
    let cpu_seconds = (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6;
    let mib =
        usage.max_rss() as f64 / if cfg!(target_os = "macos") { 1024.0 * 1024.0 } else { 1024.0 };
    fs::write(FIGURES, serde_json::to_vec(&[seconds, cpu_seconds, mib])?)?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
