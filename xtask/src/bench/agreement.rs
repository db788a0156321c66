//! Our rates against llama-bench's, with the same build, model and depth.

use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;
use xtask::{Model, NEWEST_LLAMA};

use super::llama::{Llama, THREADS};
use super::{Bench, number, row};

pub fn run(bench: &Bench) -> Result<()> {
    for (model, window, depth) in [(Model::SmolLm2, 8192, 2048), (Model::Dense, 65_536, 32_768)] {
        let (name, server) = (model.name(), Llama::start(model, window)?);
        bench.ctxdive(
            &format!("run {} --targets {depth} --output-tokens 128 --no-recall", server.url()),
            name,
        )?;
        drop(server);
        let ours = bench.stages(name)?.remove(0);

        // About the middle of our three samples.
        let flags = format!("-t {THREADS} -fa 1 -p 512 -n 128 -r 3 -o json -d {}", depth + 512);
        let mut llama_bench =
            Command::new(xtask::llama_server(NEWEST_LLAMA)?.with_file_name("llama-bench"));
        llama_bench.arg("-m").arg(xtask::model(model)?).args(flags.split(' '));
        let theirs: Vec<Value> = serde_json::from_str(
            &super::timed::run(&llama_bench, &bench.folder)?.succeeded()?.stdout,
        )?;
        for (phase, absent) in [("decode", "n_prompt"), ("prefill", "n_gen")] {
            let theirs = number(
                &theirs
                    .iter()
                    .find(|test| test[absent] == 0)
                    .context("llama-bench left a test out")?["avg_ts"],
            );
            let ours = number(&ours[format!("{phase}_tps")]["median"]);
            let measured = format!(
                "{:+.0}% ({ours:.0} against {theirs:.0} tok/s)",
                (ours / theirs - 1.0) * 100.0
            );
            row(
                &format!("Against llama-bench: {phase} of `{name}` at {depth}"),
                "within 10%",
                measured,
                (ours / theirs - 1.0).abs() <= 0.1,
            );
        }
    }
    Ok(())
}
