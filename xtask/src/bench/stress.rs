//! Whether `stress` finds known answers, how soon, and with how light a client.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use xtask::{Model, NEWEST_LLAMA};

use super::instant::{self, Script};
use super::llama::Llama;
use super::{Bench, job, number, row};

const CAPACITY: &str = "--trials capacity --think 0";

fn capacity(bench: &Bench, url: &str, flags: &str, name: &str) -> Result<(Value, super::Timed)> {
    let timed = bench.ctxdive(&format!("stress {url} {CAPACITY} {flags}"), name)?;
    Ok((bench.rows(name, "stress.json")?.remove(0), timed))
}

pub fn known_capacities(bench: &Bench) -> Result<()> {
    for (index, (build, flags, known)) in [
        (9222, "-c 65536 -np 3 --cache-ram 0", Some(3)),
        (6441, "-c 65536 -np 3", Some(3)),
        (9222, "-c 32768 --cache-ram 0", Some(4)),
        (9222, "-c 32768 -np 1 --cache-ram 3", Some(5)),
        (9222, "-c 32768", None),
        (6441, "-c 65536 -np 1", Some(1)),
    ]
    .into_iter()
    .enumerate()
    {
        let server = Llama::with_flags(build, Model::Dense, flags)?;
        let (found, _) = capacity(
            bench,
            &server.url(),
            "--targets 5000 --max-sessions 9",
            &format!("capacity-{index}"),
        )?;
        let limit = known.map_or(Value::Null, |_| "cache".into());
        row(
            &format!("Sessions of 5,000 tokens on b{build} `{flags}`"),
            &known.map_or("9 or more".into(), |count| format!("{count}, by the cache")),
            format!("{}, limit {}", found["sessions"], found["limit"]),
            found["sessions"] == known.unwrap_or(9) && found["limit"] == limit,
        );
    }
    let server = instant::start(Script { holds: 100, ..Script::default() })?;
    let (found, _) =
        capacity(bench, &format!("127.0.0.1:{}", server.port), "--max-sessions 500", "holds-100")?;
    let sessions = number(&found["sessions"]);
    row(
        "A scripted server that holds 100",
        "within 10%",
        format!("{sessions}, limit {}", found["limit"]),
        (90.0..=110.0).contains(&sessions),
    );
    Ok(())
}

pub fn against_clawperf(bench: &Bench) -> Result<()> {
    let clawperf = xtask::python_tool("clawperf", "0.6.1")?.join("clawperf");
    let tokenizer = xtask::gpt2_tokenizer()?.display().to_string();
    let start = || Llama::with_flags(NEWEST_LLAMA, Model::Dense, "-c 122880 -np 5 --cache-ram 0");
    let server = start()?;
    let (found, ours) = capacity(
        bench,
        &server.url(),
        "--targets 12000 --max-first-token 3s --max-sessions 16",
        "beside-clawperf",
    )?;
    let our_tokens = server.counter("prompt_tokens_total")?;
    drop(server);

    let server = start()?;
    let job = "--system-prefix-tokens 1 --user-prefix-tokens 12000 --input-tokens-per-turn 720 \
               --output-tokens-per-turn 222 --max-context-tokens 24000 --slo ttft.p99:3000 \
               --slo-max-users 16 --no-slo-step-reset-cache";
    let arguments = format!(
        "--mode slo --endpoint {}/v1/chat/completions --model dense --tokenizer {tokenizer} {job}",
        server.url()
    );
    let theirs = bench.time(&clawperf, &arguments)?.succeeded()?;
    let their_tokens = server.counter("prompt_tokens_total")?;
    let answer = theirs
        .stdout
        .lines()
        .rfind(|line| line.to_lowercase().contains("max "))
        .context("ClawPerf gave no answer")?;
    row(
        "Capacity at 12,000 tokens, against ClawPerf 0.6.1",
        "the same answer in half its time and a third of its tokens",
        format!(
            "{} in {:.0} s and {our_tokens:.0} tokens, against \"{}\" in {:.0} s and \
             {their_tokens:.0}",
            found["sessions"],
            ours.seconds,
            answer.trim(),
            theirs.seconds
        ),
        answer.contains(&found["sessions"].to_string())
            && 2.0 * ours.seconds <= theirs.seconds
            && 3.0 * our_tokens <= their_tokens,
    );
    Ok(())
}

pub fn grid(bench: &Bench) -> Result<()> {
    let start = || Llama::with_flags(NEWEST_LLAMA, Model::Dense, "-c 114688 -np 4 -fa on");
    let ours = {
        let server = start()?;
        let job =
            "--concurrency 1,2,4 --targets 8k,16k,24k --samples 3 --output-tokens 128 --no-recall";
        bench.ctxdive(&format!("run {} {job}", server.url()), "grid")?.seconds
    };
    let (text, server) = (job::text(bench)?, start()?);
    let theirs = job::llama_benchy_on(
        bench,
        &server.url(),
        &text,
        "--depth 7680 15872 24064 --concurrency 1 2 4",
    )?;
    let measured = format!("{:.1} × ({ours:.0} s against {theirs:.0} s)", theirs / ours);
    row(
        "8k, 16k and 24k by 1, 2 and 4 streams, against llama-benchy",
        "5 × sooner",
        measured,
        theirs >= 5.0 * ours,
    );
    Ok(())
}

pub fn crowd(bench: &Bench) -> Result<()> {
    let run = |sessions: usize| -> Result<_> {
        let script = Script {
            holds: 1000,
            per_token: Duration::from_millis(1),
            stall: Duration::from_millis(200),
            counts: false,
        };
        let (server, name) = (instant::start(script)?, format!("crowd-{sessions}"));
        let arguments = format!(
            "stress 127.0.0.1:{} --trials capacity --think 4s --max-sessions {sessions}",
            server.port
        );
        let timed = bench.ctxdive(&arguments, &name)?;
        let turns =
            bench.journal(&name)?.into_iter().filter(|it| it["errand"]["duty"]["turn"].is_object());
        let mut seen: Vec<_> =
            turns.map(|turn| number(&turn["reply"]["client"]["gaps"]["longest_s"])).collect();
        // The first is the warm-up's.
        let mut sent: Vec<_> = server.longest_gaps.lock().expect("no holder panics")[1..]
            .iter()
            .map(Duration::as_secs_f64)
            .collect();
        anyhow::ensure!(
            seen.len() == sent.len(),
            "{} turns were sent and {} seen",
            sent.len(),
            seen.len()
        );
        seen.sort_by(f64::total_cmp);
        sent.sort_by(f64::total_cmp);
        Ok((
            timed,
            seen.iter().zip(sent).map(|(seen, sent)| (seen - sent).abs()).fold(0.0, f64::max),
        ))
    };
    let ((few, _), (many, error)) = (run(50)?, run(500)?);
    let growth = many.cpu_seconds / few.cpu_seconds;
    row(
        "500 sessions at 32k on an instant server",
        "gaps within 5 ms, under 300 MiB, linear from 50",
        format!(
            "gaps within {:.1} ms, {:.0} MiB, {growth:.1} × the CPU of 50",
            error * 1e3,
            many.mib
        ),
        error <= 0.005 && many.mib < 300.0 && growth <= 12.0,
    );
    Ok(())
}
