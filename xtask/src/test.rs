//! `cargo xtask test`: every test, against real servers.

use std::process::Command;
use std::{env, thread};

use anyhow::Result;
use xtask::{Model, process};

/// The oldest and newest supported builds, and those between at which cache behaviour changed.
const LLAMA_BUILDS: [u32; 5] = [5649, 6441, 7423, 8224, xtask::NEWEST_LLAMA];
const ALL_SERVERS: &str = "--all-servers";

/// Installs what the tests need, and returns the command that runs them. Tests would install it
/// themselves, but a download would then count against their time limits.
pub fn prepare(args: &[&str]) -> Result<Command> {
    for build in LLAMA_BUILDS {
        xtask::llama_server(build)?;
    }
    xtask::ollama()?;
    xtask::reasoning_template()?;
    for model in Model::ALL {
        xtask::model(model)?;
    }
    if args.contains(&ALL_SERVERS) {
        xtask::smollm2_folder()?;
        xtask::vllm_python()?;
        xtask::mlx_server()?;
        xtask::llama_from_source()?;
        xtask::litellm()?;
    }
    let mut command = process::cargo();
    command.current_dir(process::workspace()).args(["test", "--workspace"]).args(cargo_args(args));
    // Many tests mostly wait for a scripted server, so one more than the cores keeps those busy.
    if env::var_os("RUST_TEST_THREADS").is_none() {
        command.env("RUST_TEST_THREADS", (thread::available_parallelism()?.get() + 1).to_string());
    }

    Ok(command)
}

/// Tests of the large servers are marked `#[ignore]`.
fn cargo_args<'a>(args: &[&'a str]) -> Vec<&'a str> {
    let mut out: Vec<&str> = args.iter().copied().filter(|&arg| arg != ALL_SERVERS).collect();
    // The test harness refuses `--include-ignored` next to `--ignored`.
    if args.contains(&ALL_SERVERS) && !args.contains(&"--ignored") {
        if !args.contains(&"--") {
            out.push("--");
        }
        out.push("--include-ignored");
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_servers_includes_the_ignored_tests() {
        for (given, passed) in [
            ("ladder", "ladder"),
            ("--all-servers vllm", "vllm -- --include-ignored"),
            ("--all-servers -- --nocapture", "-- --nocapture --include-ignored"),
            ("--all-servers -- --ignored", "-- --ignored"),
        ] {
            assert_eq!(cargo_args(&Vec::from_iter(given.split(' '))).join(" "), passed);
        }
    }
}
