//! One job for every tool: speed at 32,768, 65,536 and 128,000 tokens, three samples, 128 tokens out.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xtask::Model;

use super::llama::Llama;
use super::{Bench, http, instant, number, row, worst};

const JOB: &str = "--targets 32768,65536,128000 --samples 3 --output-tokens 128 --no-recall";
pub const WINDOW: u32 = 131_072;
/// The test model has this one's vocabulary, which the peers need to download.
const TOKENIZER: &str = "openai-community/gpt2";

/// What one tool cost, on a server of its own.
pub struct Cost {
    pub seconds: f64,
    tokens: f64,
}

pub fn run(bench: &Bench) -> Result<()> {
    let aiperf = xtask::python_tool("aiperf", "0.13.0")?.join("aiperf");
    let requests = record(bench)?;
    let ours = against_the_bare_script(bench, &requests)?;
    let cost = llama_benchy(bench, &text_of(&requests)?)?;
    sooner("llama-benchy 0.4.0", &cost, &ours, 4.0);
    let measured = format!(
        "{:.1}% ({:.0} against {:.0})",
        100.0 * ours.tokens / cost.tokens,
        ours.tokens,
        cost.tokens
    );
    row(
        "Tokens prefilled, as a share of llama-benchy's",
        "at most 20%",
        measured,
        ours.tokens * 5.0 <= cost.tokens,
    );

    let cost = on_a_fresh_server(|url| {
        let job = "--endpoint-type chat --streaming --osl 128 --extra-inputs ignore_eos:true \
                   --request-count 3 --ui-type none --no-gpu-telemetry";
        let at = |depth| {
            Ok(bench
                .time(&aiperf, &format!("profile --url {url} -m {TOKENIZER} --isl {depth} {job}"))?
                .succeeded()?
                .seconds)
        };
        [32_768, 65_536, 128_000].into_iter().map(at).sum()
    })?;
    sooner("aiperf 0.13.0", &cost, &ours, 4.0);
    Ok(())
}

/// `text` is what it takes its prompts from.
pub fn llama_benchy(bench: &Bench, text: &str) -> Result<Cost> {
    on_a_fresh_server(|url| llama_benchy_on(bench, url, text, "--depth 32256 65024 127488"))
}

/// Gives its seconds.
pub fn llama_benchy_on(bench: &Bench, url: &str, text: &str, grid: &str) -> Result<f64> {
    let benchy = xtask::python_tool("llama-benchy", "0.4.0")?.join("llama-benchy");
    let book = text.repeat(2);
    let book = http::serve(move |_, _, socket| socket.write_all(book.as_bytes()))?;
    let job = "--pp 512 --tg 128 --exact-tg --runs 3 --skip-coherence --enable-prefix-caching";
    let arguments = format!(
        "--base-url {url}/v1 --model {TOKENIZER} --book-url http://127.0.0.1:{book}/ {job} {grid}"
    );
    Ok(bench.time(&benchy, &arguments)?.succeeded()?.seconds)
}

/// As much of ctxdive's prose as the job's deepest prompt has.
pub fn text(bench: &Bench) -> Result<String> {
    let server = instant::start(instant::Script::default())?;
    let name = format!("text-{}", server.port);
    text_of(&record_on(bench, server.port, &name)?)
}

fn text_of(requests: &[Vec<u8>]) -> Result<String> {
    let last: Value = serde_json::from_slice(requests.last().context("nothing was recorded")?)?;
    Ok(last["messages"][0]["content"].as_str().unwrap_or_default().to_owned())
}

pub fn perf_sim(bench: &Bench) -> Result<()> {
    let perf_sim = xtask::python_tool("cache-pressure", "0.6.3")?.join("perf-sim");
    let ours = on_a_fresh_server(|url| {
        Ok(bench.ctxdive(&format!("run {url} {JOB}"), "job-beside-perf-sim")?.seconds)
    })?;
    // Its filler takes 1.39 tokens for each that it counts, so these four steps end at 128,000.
    let job = "--step-tokens 23000 --output-tokens 128 --max-context 95000 --runs 3";
    let cost = on_a_fresh_server(|url| {
        let timed = bench.time(&perf_sim, &format!("--base-url {url}/v1 {job}"))?.succeeded()?;
        ensure!(
            timed.stdout.contains("completed steps: 12/12") && timed.stdout.contains("128k"),
            "perf-sim did not do the job:\n{}",
            timed.stdout
        );
        Ok(timed.seconds)
    })?;
    sooner("perf-sim (cache-pressure 0.6.3)", &cost, &ours, 2.0);
    Ok(())
}

fn on_a_fresh_server(job: impl FnOnce(&str) -> Result<f64>) -> Result<Cost> {
    let server = Llama::start(Model::Dense, WINDOW)?;
    let cost =
        Cost { seconds: job(&server.url())?, tokens: server.counter("prompt_tokens_total")? };
    ensure!(
        cost.tokens >= 100_000.0,
        "a tool prefilled only {} tokens, so it did not do the job",
        cost.tokens
    );
    Ok(cost)
}

fn sooner(peer: &str, theirs: &Cost, ours: &Cost, least: f64) {
    let ratio = theirs.seconds / ours.seconds;
    let measured = format!(
        "{ratio:.1} × ({:.0} s against {:.0} s; it prefilled {:.0} tokens)",
        ours.seconds, theirs.seconds, theirs.tokens
    );
    row(
        &format!("The job, against {peer}"),
        &format!("{least} × sooner"),
        measured,
        ratio >= least,
    );
}

/// The generations that ctxdive sends for the job, seen through a proxy in a run that is not timed.
fn record(bench: &Bench) -> Result<Vec<Vec<u8>>> {
    let server = Llama::start(Model::Dense, WINDOW)?;
    record_on(bench, server.port, "recorded")
}

fn record_on(bench: &Bench, port: u16, name: &str) -> Result<Vec<Vec<u8>>> {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let kept = requests.clone();
    let proxy = http::serve(move |path, body, socket| {
        let response = http::exchange(port, path, &body)?;
        kept.lock()
            .expect("no holder panics")
            .extend(path.ends_with("/completions").then_some(body));
        let (_, content) = response.split_once("\r\n\r\n").unwrap_or_default();
        // Each event is one chunk, so dropping the lines that give a chunk's length undoes the chunking.
        content
            .split("\r\n")
            .filter(|line| u32::from_str_radix(line, 16).is_err())
            .try_for_each(|line| socket.write_all(line.as_bytes()))
    })?;
    bench.ctxdive(&format!("run 127.0.0.1:{proxy} {JOB}"), name)?;
    Ok(std::mem::take(&mut *requests.lock().expect("no holder panics")))
}

/// In the order A B B A, since the machine drifts by more than the difference.
fn against_the_bare_script(bench: &Bench, requests: &[Vec<u8>]) -> Result<Cost> {
    let bare = || {
        on_a_fresh_server(|url| {
            let (port, began) =
                (url.rsplit(':').next().unwrap_or_default().parse()?, Instant::now());
            for body in requests {
                ensure!(
                    http::exchange(port, "/v1/chat/completions", body)?.contains("[DONE]"),
                    "the bare script's request failed"
                );
            }
            Ok(began.elapsed().as_secs_f64())
        })
    };
    let (mut cpu_seconds, mut mib) = (0.0_f64, 0.0_f64);
    let mut ctxdive = |name| {
        on_a_fresh_server(|url| {
            let timed = bench.ctxdive(&format!("run {url} {JOB}"), name)?;
            (cpu_seconds, mib) = (cpu_seconds.max(timed.cpu_seconds), mib.max(timed.mib));
            Ok(timed.seconds)
        })
    };
    let [first, bare_first, bare_second, second] =
        [ctxdive("job")?, bare()?, bare()?, ctxdive("job-again")?];
    let (ours, floor) =
        (first.seconds.midpoint(second.seconds), bare_first.seconds.midpoint(bare_second.seconds));
    let measured = format!("{:.3} × ({ours:.1} s against {floor:.1} s)", ours / floor);
    row(
        "The job, against a bare script that sends the same requests",
        "at most 1.05 ×",
        measured,
        ours <= 1.05 * floor,
    );
    row(
        "Client cost for the job",
        "under 1 s of CPU and 40 MiB",
        format!("{cpu_seconds:.2} s, {mib:.0} MiB"),
        cpu_seconds < 1.0 && mib < 40.0,
    );

    let journal = bench.journal("job")?;
    let timed = journal
        .iter()
        .filter(|entry| entry["event"] == "sample" && entry["step"]["stage"].is_number());
    let change = worst(timed.map(|sample| &sample["reply"]).map(|reply| {
        let client = number(&reply["client"]["timed_tokens"])
            / (number(&reply["client"]["last_token_s"])
                - number(&reply["client"]["first_token_s"]));
        client / ((number(&reply["output_tokens"]) - 1.0) / number(&reply["server"]["decode_s"]))
    }));
    row(
        "Client's decode rate against the server's, worst of 9 samples",
        "within 1%",
        format!("{:+.2}%", change * 100.0),
        change.abs() <= 0.01,
    );
    Ok(Cost { seconds: ours, tokens: first.tokens })
}
