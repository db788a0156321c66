//! Environments of conda-forge packages.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::{cache, process};

/// The `bin` folder of the cached environment `name`, which holds the packages `specs`.
pub fn bin(name: &str, specs: &[&str]) -> Result<PathBuf> {
    Ok(cache::folder(name, |prefix| install(prefix, specs))?.join("bin"))
}

fn install(prefix: &Path, specs: &[&str]) -> Result<()> {
    let root = cache::root()?;
    // Environments share their downloads, and micromamba gives up if it finds those locked.
    let _lock = cache::lock(&root, "conda")?;
    let mut command;
    if on_path("micromamba") {
        command = Command::new("micromamba");
        command.args(["create", "--yes", "--override-channels", "-c", "conda-forge"]);
        command.arg("--root-prefix").arg(root.join("micromamba")).arg("--prefix");
    } else {
        eprintln!("micromamba is not on PATH, so building an installer (minutes, the first time)");
        let installer = process::workspace().join("xtask/conda-install");
        command = Command::new(process::build(&installer, &["--locked", "--example", "install"])?);
        command.arg(root.join("rattler"));
    }
    process::run(command.arg(prefix).args(specs))
}

fn on_path(program: &str) -> bool {
    env::var_os("PATH")
        .is_some_and(|path| env::split_paths(&path).any(|folder| folder.join(program).is_file()))
}
