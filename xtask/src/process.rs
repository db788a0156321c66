//! Running cargo and the installers.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The top of the repository.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// Runs a command to success, and shows its output only if it fails. Installers are wordy, and
/// micromamba's own `--quiet` hides its errors too.
pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let Output { status, stdout, stderr } =
        command.output().with_context(|| format!("could not start {program}"))?;
    ensure!(
        status.success(),
        "{program} failed ({status}):\n{}",
        String::from_utf8_lossy(&[stdout, stderr].concat()).trim_end()
    );
    Ok(())
}

/// The cargo that started us.
pub fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // These describe our own package. Some build scripts watch them, and would run again whenever
    // a build through xtask and a direct one take turns.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

/// Builds the one program of the package in `folder`, and returns wherever cargo put it.
pub fn build(folder: &Path, flags: &[&str]) -> Result<PathBuf> {
    let output = cargo()
        .args(["build", "--message-format=json-render-diagnostics", "--manifest-path"])
        .arg(folder.join("Cargo.toml"))
        .args(flags)
        .stderr(Stdio::inherit())
        .output()
        .context("could not start cargo")?;
    ensure!(output.status.success(), "could not build {}", folder.display());
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo built no binary")
}
