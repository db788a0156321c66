//! `cargo xtask demo`: the real ladder, from a fresh clone.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, iter, thread};

use anyhow::{Context, Result};
use xtask::{Model, NEWEST_LLAMA, process};

/// The model is so small that further threads would mostly wait for each other.
const MAX_THREADS: usize = 4;

/// Installs and builds what the demo needs, and returns the command that runs it.
pub fn prepare(flags: &[&str]) -> Result<Command> {
    let server = xtask::llama_server(NEWEST_LLAMA)?;
    let cached_model = xtask::model(Model::Dense)?;
    let ctxdive = process::build(process::workspace(), &["--release"])?;

    // Results record the launch line and are meant to be shared, so it names no home folder: the
    // server is found on PATH, and the model is a copy with a relative name.
    let folder = relative(&process::workspace().join("target/demo"))?;
    fs::create_dir_all(&folder)?;
    let model = folder.join("dense.gguf");
    // A server of another demo may have the old copy mapped, so it must not be overwritten in place.
    let copy = folder.join(format!("dense.{}", std::process::id()));
    fs::copy(cached_model, &copy)?;
    fs::rename(copy, &model)?;
    let config = folder.join("stages.toml");
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    fs::write(&config, config_text(&model, threads)?)?;

    let server_folder = server.parent().context("the server has no folder")?.to_owned();
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(iter::once(server_folder).chain(env::split_paths(&path)))?;

    eprintln!(
        "This is a real llama.cpp (b{NEWEST_LLAMA}) on your CPU, with a tiny model of random \
         weights.\nThe timings are real, and the text it writes is nonsense.\n"
    );
    let mut command = Command::new(ctxdive);
    command.args(["run", "demo", "--config"]).arg(config).args(flags).env("PATH", path);
    Ok(command)
}

fn relative(path: &Path) -> Result<PathBuf> {
    Ok(path.strip_prefix(env::current_dir()?).unwrap_or(path).to_owned())
}

fn config_text(model: &Path, threads: usize) -> Result<String> {
    let model = shlex::try_quote(model.to_str().context("the model's path is not UTF-8")?)?;
    let launch = format!(
        "llama-server -m {model} -c 131072 -np 1 -t {threads} -fa on --metrics --port {{port}}"
    );
    // A JSON string is also a TOML string.
    Ok(format!("[servers.demo]\nlaunch = {}\n", serde_json::to_string(&launch)?))
}
