//! `cargo xtask`: the demo, the tests and the benchmarks, with everything they need.

#[cfg(unix)]
mod bench;
mod bench_compare;
mod demo;
mod test;

use std::env;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use xtask::Model;

const USAGE: &str = "\
Usage: cargo xtask COMMAND

  demo [CTXDIVE FLAGS]              Run the ladder on a real llama.cpp with a tiny random model
  test [--all-servers] [CARGO ARGS] Install the servers and models that the tests need, and run \
                     them;
                                    --all-servers adds vLLM, mlx-lm, LiteLLM and a newer llama.cpp
  bench [PART...]                   Measure the tables of docs/benchmarks.md, which names the parts
  bench-compare [--self N] [--planted N] [--ctxdive PATH]
                                    Count the false alarms of `ctxdive compare` on a build against
                                    itself (20), and its catches of a planted slowdown (10)
  path NAME                         Install one thing and print where it is: a llama.cpp build such
                                    as b9222, ollama, vllm, mlx-lm, dense, swa, hybrid, smollm2,
                                    smollm2-folder, litellm, newer-llama or shellcheck

Everything is kept in $CTXDIVE_CACHE, or else in ctxdive under your cache folder.";

fn main() -> Result<ExitCode> {
    let args: Vec<String> = env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
        ["demo", flags @ ..] => return hand_over(demo::prepare(flags)?),
        ["test", args @ ..] => return hand_over(test::prepare(args)?),
        #[cfg(unix)]
        ["bench", parts @ ..] => bench::run(parts)?,
        #[cfg(unix)]
        ["timed", program, args @ ..] => return bench::timed::wrap(program, args),
        ["bench-compare", args @ ..] => bench_compare::run(args)?,
        ["path", name] => println!("{}", path(name)?.display()),
        ["help" | "--help" | "-h"] => println!("{USAGE}"),
        _ => {
            eprintln!("{USAGE}");
            return Ok(ExitCode::from(2));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn path(name: &str) -> Result<PathBuf> {
    if let Some(model) = Model::ALL.into_iter().find(|model| model.name() == name) {
        return xtask::model(model);
    }
    if let Some(build) = name.strip_prefix('b').and_then(|number| number.parse().ok()) {
        return xtask::llama_server(build);
    }
    match name {
        "ollama" => xtask::ollama(),
        "vllm" => xtask::vllm_python(),
        "mlx-lm" => xtask::mlx_server(),
        "litellm" => xtask::litellm(),
        "newer-llama" => xtask::llama_from_source(),
        "smollm2-folder" => xtask::smollm2_folder(),
        "shellcheck" => xtask::shellcheck(),
        _ => bail!("nothing is called {name:?}; `cargo xtask help` lists the names"),
    }
}

/// Becomes the command, so that Ctrl-C and the exit status are its own.
#[cfg(unix)]
fn hand_over(mut command: Command) -> Result<ExitCode> {
    let error = std::os::unix::process::CommandExt::exec(&mut command);
    Err(error).with_context(|| format!("could not start {}", command.get_program().display()))
}

#[cfg(not(unix))]
fn hand_over(_: Command) -> Result<ExitCode> {
    None.context("the servers are installed for Linux and macOS only; on Windows, use WSL")
}
