//! What fidelity catches, what it flags wrongly, and what it costs.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;
use xtask::{Model, NEWEST_LLAMA};

use super::llama::{Llama, THREADS};
use super::{Bench, job, number, row, timed};

const OLDER_LLAMA: u32 = 8224;
/// Each depth is a try, on a passage of its own.
const TWENTY_DEPTHS: &str = "500..1640:60";
const Q8: &str = "-ctk q8_0 -ctv q8_0";
const Q4: &str = "-ctk q4_0 -ctv q4_0";
const ROPE: &str = "--rope-freq-base 30000";

/// The rows of each side after the first.
fn scored(
    bench: &Bench,
    name: &str,
    sides: &[(u32, &str)],
    targets: &str,
) -> Result<Vec<Vec<Value>>> {
    let (model, mut command) = (xtask::model(Model::SmolLm2)?, Command::new(&bench.ctxdive));
    command.args([
        "compare",
        "--gate",
        "fidelity",
        "--output-tokens",
        "2",
        "--targets",
        targets,
        "--out",
        name,
    ]);
    for (build, flags) in [(NEWEST_LLAMA, "")].iter().chain(sides) {
        let server = xtask::llama_server(*build)?;
        let usual = format!("-m {} -t {THREADS} -c 4096 -np 1 -fa on", model.display());
        command
            .arg("--launch")
            .arg(format!("{} {usual} {flags} --port {{port}}", server.display()));
    }
    timed::run(&command, &bench.folder)?;
    let result: Value =
        serde_json::from_slice(&fs::read(bench.folder.join(name).join("compare.json"))?)?;
    let changes = result["changes"].as_array().context("no changes")?;
    let rows: Vec<_> = changes.iter().filter(|it| it["metric"] == "divergence").cloned().collect();
    Ok(rows.chunk_by(|a, b| a["side"] == b["side"]).map(<[_]>::to_vec).collect())
}

pub fn flagged(bench: &Bench) -> Result<()> {
    let harmful =
        [("A q4_0 cache", (NEWEST_LLAMA, Q4)), ("A wrong RoPE base", (NEWEST_LLAMA, ROPE))];
    let harmless = [
        ("A build against itself", (NEWEST_LLAMA, "")),
        ("`-ub 64`", (NEWEST_LLAMA, "-ub 64")),
        ("Another build", (OLDER_LLAMA, "")),
    ];
    let (names, sides): (Vec<_>, Vec<_>) = harmful.into_iter().chain(harmless).unzip();
    for (at, rows) in scored(bench, "fidelity", &sides, TWENTY_DEPTHS)?.iter().enumerate() {
        let flagged = rows.iter().filter(|row| row["word"] != "same").count();
        let (target, met) = match at < harmful.len() {
            true => ("flagged in 19 of 20", flagged >= 19),
            false => ("flagged in at most 1 of 20", flagged <= 1),
        };
        row(names[at], target, format!("{flagged} of {}", rows.len()), met && rows.len() == 20);
    }
    Ok(())
}

pub fn against_llama_perplexity(bench: &Bench) -> Result<()> {
    let settings = [("q8_0", Q8), ("q4_0", Q4), ("RoPE", ROPE)];
    let sides = settings.map(|(_, flags)| (NEWEST_LLAMA, flags));
    let ours = scored(bench, "fidelity-order", &sides, "1536")?;
    let ours: Vec<_> = ours.iter().map(|rows| number(&rows[0]["fidelity"]["divergence"])).collect();

    let program = xtask::llama_server(NEWEST_LLAMA)?.with_file_name("llama-perplexity");
    fs::write(bench.folder.join("text.txt"), job::text(bench)?)?;
    let usual = format!(
        "-m {} -t {THREADS} -fa on -f text.txt -c 2048 --chunks 1 --kl-divergence-base logits.bin",
        xtask::model(Model::SmolLm2)?.display()
    );
    bench.time(&program, &usual)?.succeeded()?;
    let mean = |(_, flags): &(&str, &str)| {
        let words = format!("{usual} --kl-divergence {flags}");
        let said =
            Command::new(&program).args(words.split(' ')).current_dir(&bench.folder).output()?;
        let said = String::from_utf8_lossy(&said.stdout).into_owned();
        let line = said.lines().find(|line| line.starts_with("Mean") && line.contains("KLD"));
        Ok(line.and_then(|line| line.split_whitespace().nth(2)).context("no mean")?.parse()?)
    };
    let theirs = settings.iter().map(mean).collect::<Result<Vec<f64>>>()?;

    let order = |values: &[f64]| {
        let mut named: Vec<_> =
            settings.iter().map(|it| it.0).zip(values.iter().copied()).collect();
        named.sort_by(|a, b| a.1.total_cmp(&b.1));
        named
    };
    let (ours, theirs) = (order(&ours), order(&theirs));
    let (our_mb, their_mb) = (megabytes(bench, "fidelity-order")?, megabytes(bench, "logits.bin")?);
    row(
        "Order of three changes, against llama-perplexity",
        "the same, in a tenth of its disk",
        format!("{ours:.4?} in {our_mb:.1} MB, against {theirs:.4?} in {their_mb:.0} MB"),
        ours.iter().map(|it| it.0).eq(theirs.iter().map(|it| it.0)) && our_mb * 10.0 <= their_mb,
    );
    Ok(())
}

/// Of a file, or of those in a folder.
fn megabytes(bench: &Bench, name: &str) -> Result<f64> {
    let path = bench.folder.join(name);
    let bytes = match fs::read_dir(&path) {
        Ok(files) => files.map(|file| Ok(file?.metadata()?.len())).sum::<Result<u64>>()?,
        Err(_) => fs::metadata(&path)?.len(),
    };
    Ok(bytes as f64 / 1e6)
}

pub fn cost(bench: &Bench) -> Result<()> {
    let start = || Llama::start(Model::Dense, job::WINDOW);
    let (a, b) = (start()?, start()?);
    let compare = format!("compare {} {} --targets 32k,64k,128000", a.url(), b.url());
    let seconds = bench.time(&bench.ctxdive, &format!("{compare} --out fidelity-cost"))?.seconds;
    let journal = bench.journal("fidelity-cost")?;
    let scores = || journal.iter().filter(|entry| entry["event"] == "scored");
    let share = scores().map(|it| number(&it["wall_s"])).sum::<f64>() / seconds;
    let tokens: f64 =
        scores().filter(|it| it["variant"] == 0).map(|it| number(&it["computed_tokens"])).sum();
    let saved = megabytes(bench, "fidelity-cost")?;
    row(
        "Fidelity in a default `compare` at 32k, 64k and 128k",
        "at most 2,500 tokens a side, 20% of the time and 10 MB",
        format!(
            "{tokens:.0} tokens, {:.0}% of {seconds:.0} s, {saved:.1} MB in all",
            share * 100.0
        ),
        scores().count() == 6 && tokens <= 2500.0 && share <= 0.2 && saved <= 10.0,
    );
    Ok(())
}
