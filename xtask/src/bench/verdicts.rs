//! How soon, and how reliably, `compare` and `sweep` decide.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use serde_json::Value;
use xtask::{Model, NEWEST_LLAMA};

use super::llama::{Llama, THREADS};
use super::{Bench, job, row};

const TRIES: usize = 10;
/// Shallow enough for twenty comparisons in a few minutes.
const SHORT: &str = "--targets 0,16k,32k --gate speed";
/// A server that stands still for the first and runs for the second is about a tenth slower.
const STUTTER: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(10)];
const CHUNKS: &str = "--grid ub=8,16,32,64,128,512";

fn two_servers() -> Result<[Llama; 2]> {
    Ok([Llama::start(Model::Dense, job::WINDOW)?, Llama::start(Model::Dense, job::WINDOW)?])
}

fn compare([a, b]: &[Llama; 2], flags: &str) -> String {
    format!("compare {} {} {flags}", a.url(), b.url())
}

fn result(bench: &Bench, name: &str) -> Result<Value> {
    Ok(serde_json::from_slice(&fs::read(bench.folder.join(name).join("compare.json"))?)?)
}

pub fn against_llama_benchy(bench: &Bench) -> Result<()> {
    let text = job::text(bench)?;
    let first = job::llama_benchy(bench, &text)?.seconds;
    let ours = {
        let servers = two_servers()?;
        bench.ctxdive(&compare(&servers, "--gate speed"), "verdict")?.seconds
    };
    let theirs = first + job::llama_benchy(bench, &text)?.seconds;
    let (ratio, verdict) = (theirs / ours, &result(bench, "verdict")?["verdict"]);
    row(
        "`compare --gate speed` to 128k, against llama-benchy on each side",
        "3.5 × sooner",
        format!("{ratio:.1} × ({ours:.0} s against {theirs:.0} s), with the verdict {verdict}"),
        ratio >= 3.5,
    );
    Ok(())
}

pub fn tokens(bench: &Bench) -> Result<()> {
    let servers = two_servers()?;
    let seconds = bench.ctxdive(&compare(&servers, ""), "verdict-tokens")?.seconds;
    let tokens = servers.iter().map(|it| it.counter("prompt_tokens_total")).sum::<Result<f64>>()?;
    let measured = format!("{tokens:.0}, in {seconds:.0} s");
    row("Tokens prefilled by a default `compare`", "at most 400,000", measured, tokens <= 4e5);
    Ok(())
}

pub fn same(bench: &Bench) -> Result<()> {
    let verdict = |number| {
        let (servers, name) = (two_servers()?, format!("same-{number}"));
        bench.time(&bench.ctxdive, &format!("{} --out {name}", compare(&servers, SHORT)))?;
        Ok(result(bench, &name)?["verdict"].take())
    };
    let verdicts = (0..TRIES).map(verdict).collect::<Result<Vec<_>>>()?;
    let [same, alarms] =
        ["same", "regression"].map(|word| verdicts.iter().filter(|it| *it == word).count());
    row(
        "A running build against itself",
        "`same` in 9 of 10, and no regression",
        format!("`same` in {same}, a regression in {alarms}"),
        same >= 9 && alarms == 0,
    );
    Ok(())
}

pub fn slowdown(bench: &Bench) -> Result<()> {
    let (mut caught, mut change) = (0, 0.0);
    for number in 0..TRIES {
        let name = format!("slowdown-{number}");
        compare_with_a_stutter(bench, &name)?;
        let result = result(bench, &name)?;
        let mut rows = result["changes"].as_array().into_iter().flatten();
        let slowed = rows.find(|row| row["metric"] == "decode_tps" && row["depth"] == 16_384);
        change += super::number(&slowed.context("no decode at 16k")?["change"]) / TRIES as f64;
        caught += usize::from(result["verdict"] == "regression");
    }
    let measured = format!("{caught} of {TRIES}; decode changed by {:.1}%", 100.0 * change);
    row("A real slowdown of about 10% at one depth", "caught in 9 of 10", measured, caught >= 9);
    Ok(())
}

/// The second server stutters from its climb to 16k until the first has climbed on.
fn compare_with_a_stutter(bench: &Bench, name: &str) -> Result<()> {
    let servers = two_servers()?;
    let mut command = Command::new(&bench.ctxdive);
    command.args(compare(&servers, SHORT).split(' ')).args(["--out", name]);
    command.current_dir(&bench.folder).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn()?;
    let progress = BufReader::new(child.stderr.take().context("no standard error")?);
    let (stutters, is_over, slowed) =
        (AtomicBool::new(false), AtomicBool::new(false), servers[1].pid());
    scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                if stutters.load(Ordering::Relaxed) && kill(slowed, Signal::SIGSTOP).is_ok() {
                    sleep(STUTTER[0]);
                    let _ = kill(slowed, Signal::SIGCONT);
                }
                sleep(STUTTER[1]);
            }
        });
        for line in progress.lines().map_while(Result::ok) {
            stutters.store(line.trim_start().starts_with("16k"), Ordering::Relaxed);
        }
        is_over.store(true, Ordering::Relaxed);
    });
    child.wait().map(drop).context("ctxdive did not end")
}

pub fn sweep(bench: &Bench) -> Result<()> {
    sweep_of(bench, "most clearly worse", "--grid t=1,2 --grid fa=on --targets 8k")
}

pub fn close_sweep(bench: &Bench) -> Result<()> {
    sweep_of(bench, "half of them close", &format!("--grid t={THREADS} --grid fa=on,off"))
}

fn sweep_of(bench: &Bench, kind: &str, grid: &str) -> Result<()> {
    let paths = [xtask::llama_server(NEWEST_LLAMA)?, xtask::model(Model::Dense)?];
    let [server, model] = paths.map(|path| path.to_string_lossy().into_owned());
    let program = shlex::try_join([&*server, "-m", &model])?;
    let line = format!("{program} -c 20480 -np 1 -t {{t}} -ub {{ub}} -fa {{fa}} --port {{port}}");
    let run = |flags: &str, name: &str| -> Result<_> {
        let mut command = Command::new(&bench.ctxdive);
        command.args(["sweep", "--launch", &line, "--out", name]);
        command.args(format!("{CHUNKS} {grid} {flags}").split_whitespace());
        let timed = super::timed::run(&command, &bench.folder)?.succeeded()?;
        let launches = bench.journal(name)?.iter().filter(|it| it["event"] == "launched").count();
        let verdict = timed.stdout.split_once(" is fastest").context("no winner")?.0;
        Ok((verdict.rsplit(", ").next().unwrap_or_default().to_owned(), launches, timed.seconds))
    };
    let (winner, launches, seconds) = run("", kind)?;
    let (full_winner, all, full_seconds) = run("--rounds 3", &format!("{kind}, in full"))?;
    row(
        &format!("A sweep of 12 settings, {kind}"),
        "the same winner in at most 60% of the launches",
        format!(
            "{winner} in {launches} launches and {seconds:.0} s, against {full_winner} in {all} \
             and {full_seconds:.0} s"
        ),
        winner == full_winner && launches * 10 <= all * 6,
    );
    Ok(())
}
