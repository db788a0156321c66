//! The client alone, on inputs far beyond the usual.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::instant::{self, Script};
use super::{Bench, number, row, worst};

const COUNTS: [(bool, &str); 2] = [(true, "exact"), (false, "estimated")];
/// Ten times the size may take this many times as long, and still be called linear.
const LINEAR: f64 = 12.0;

pub fn start(bench: &Bench) -> Result<()> {
    for (counts, kind) in COUNTS {
        let mut waits = Vec::new();
        for attempt in 0..9 {
            let server = instant::start(Script { counts, ..Script::default() })?;
            let mut command = Command::new(&bench.ctxdive);
            command.args(
                format!("run 127.0.0.1:{} --targets 0 --out start-{kind}-{attempt}", server.port)
                    .split(' '),
            );
            let began = Instant::now();
            command
                .current_dir(&bench.folder)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .status()?;
            waits.push(
                *server
                    .asked_at
                    .lock()
                    .expect("no holder panics")
                    .first()
                    .context("no request came")?
                    - began,
            );
        }
        waits.sort();
        let ms = waits[waits.len() / 2].as_secs_f64() * 1e3;
        row(
            &format!("Start to the first generation, {kind} counts"),
            "under 100 ms",
            format!("{ms:.0} ms"),
            ms < 100.0,
        );
    }
    Ok(())
}

pub fn prompts(bench: &Bench) -> Result<()> {
    for (counts, kind) in COUNTS {
        let port = instant::start(Script { counts, ..Script::default() })?.port;
        let climb = |depth| {
            bench.ctxdive(
                &format!("run 127.0.0.1:{port} --targets {depth}"),
                &format!("{kind}-{depth}"),
            )
        };
        let (small, large) = (climb("1M")?, climb("10M")?);
        let measured = format!("{:.2} s, {:.0} MiB", small.seconds, small.mib);
        row(
            &format!("A 1M-token stage, {kind} counts"),
            "under 2 s and 200 MiB",
            measured,
            small.seconds < 2.0 && small.mib < 200.0,
        );
        let (time, memory) = (large.seconds / small.seconds, large.mib / small.mib);
        row(
            "The same at 10M",
            "at most 12 × that",
            format!("{time:.1} × the time, {memory:.1} × the memory"),
            time.max(memory) <= LINEAR,
        );
    }
    Ok(())
}

pub fn streams(bench: &Bench) -> Result<()> {
    let port = instant::start(Script {
        counts: true,
        per_token: Duration::from_millis(1),
        ..Script::default()
    })?
    .port;
    bench.ctxdive(
        &format!("run 127.0.0.1:{port} --targets 0 --concurrency 64 --output-tokens 2000"),
        "streams",
    )?;
    let total = &bench.stages("streams")?[0]["concurrency"]["total_tps"];
    let change = worst(["min", "max"].map(|end| number(&total[end]) / 64_000.0));
    row(
        "64 streams at 1,000 chunks a second, worst of 3 samples",
        "within 2%",
        format!("{:+.2}%", change * 100.0),
        change.abs() <= 0.02,
    );
    Ok(())
}

/// The best of three, since the disk is slow at times. A real record of one round with 50 samples, copied into as many rounds as it takes.
pub fn report(bench: &Bench) -> Result<()> {
    let port = instant::start(Script {
        counts: true,
        per_token: Duration::from_micros(500),
        ..Script::default()
    })?
    .port;
    bench.ctxdive(
        &format!("run 127.0.0.1:{port} --targets 8k..80k:8k --samples 5 --output-tokens 32"),
        "round",
    )?;
    let (journal, mut run): (_, Value) = (
        bench.journal("round")?,
        serde_json::from_slice(&fs::read(bench.folder.join("round/run.json"))?)?,
    );
    let mut seconds = |samples: usize| -> Result<f64> {
        let (name, rounds) = (format!("report-{samples}"), samples / 50);
        fs::create_dir(bench.folder.join(&name))?;
        run["plan"]["rounds"] = rounds.into();
        fs::write(bench.folder.join(&name).join("run.json"), run.to_string())?;
        let mut copy =
            BufWriter::new(File::create(bench.folder.join(&name).join("journal.jsonl"))?);
        for (round, mut entry) in
            (0..rounds).flat_map(|round| journal.iter().map(move |entry| (round, entry.clone())))
        {
            entry["round"] = round.into();
            writeln!(copy, "{entry}")?;
        }
        copy.into_inner()?.sync_all()?;
        let once = || bench.ctxdive(&format!("report {name}"), &name).map(|timed| timed.seconds);
        Ok(once()?.min(once()?).min(once()?))
    };
    linear("`report` on 10,000 samples", 1.0, seconds(10_000)?, seconds(100_000)?);
    Ok(())
}

/// Agents' conversations of 40 turns, which grow to 400 kB, under a clock that now and then moves.
pub fn replay(bench: &Bench) -> Result<()> {
    let seconds = |megabytes: usize| -> Result<f64> {
        let (name, server) = (
            format!("capture-{megabytes}"),
            instant::start(Script { counts: true, ..Script::default() })?,
        );
        let path = bench.folder.join(format!("{name}.jsonl"));
        let (mut capture, mut written, mut messages) =
            (BufWriter::new(File::create(&path)?), 0, Vec::new());
        for turn in 0.. {
            messages.truncate(if turn % 40 == 0 { 0 } else { usize::MAX });
            let output: String = (0..250)
                .map(|line| format!("Step {turn} read line {line} of the ledger.\n"))
                .collect();
            messages.extend([
                json!({"role": "assistant", "content": "Reading on."}),
                json!({"role": "user", "content": output}),
            ]);
            let system =
                json!({"role": "system", "content": format!("It is 10:{:02}.", turn / 5 % 60)});
            let all: Vec<_> = [&system].into_iter().chain(&messages).collect();
            let line = json!({"messages": all}).to_string();
            writeln!(capture, "{line}")?;
            written += line.len();
            if written >= megabytes * 1_000_000 {
                break;
            }
        }
        capture.into_inner()?.sync_all()?;
        let timed = bench
            .ctxdive(&format!("cache 127.0.0.1:{} --requests {name}.jsonl", server.port), &name)?;
        fs::remove_file(path)?;
        Ok(timed.seconds - server.busy.lock().expect("no holder panics").as_secs_f64())
    };
    linear("`cache --requests` on 100 MB, server time aside", 5.0, seconds(100)?, seconds(1000)?);
    Ok(())
}

fn linear(what: &str, limit: f64, small: f64, large: f64) {
    let measured = format!("{small:.2} s; {:.1} × that at ten times the size", large / small);
    row(
        what,
        &format!("under {limit} s, and linear"),
        measured,
        small < limit && large <= LINEAR * small,
    );
}
