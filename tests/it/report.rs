//! Reports of real results: what they hold, what they keep out, and how they are rebuilt.

mod benchmark_action;
mod browser;
mod imports;
mod pasted;
mod tables;

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::rig::*;

const SHORT: &str = "--targets 0,2k --output-tokens 16 --no-recall";

fn read(folder: &Path, name: &str) -> String {
    fs::read_to_string(folder.join(name)).unwrap()
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn assert_valid(schema: &str, values: &[Value]) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("schemas");
    let schema = serde_json::from_str(&read(&folder, &format!("{schema}.schema.json"))).unwrap();
    let validator = jsonschema::validator_for(&schema).unwrap();
    assert!(!values.is_empty() && !validator.is_valid(&json!([{}])));
    for value in values {
        let errors: Vec<_> = validator
            .iter_errors(value)
            .map(|it| format!("{}: {it}", it.instance_path()))
            .collect();
        assert!(errors.is_empty(), "{errors:#?}");
    }
}

#[test]
fn a_stress_test_draws_its_sessions() {
    let case = Case::launching(&llama(9222, Model::Dense, "-c 8192 -np 2"));
    let ran = case.run("stress --targets 2k --think 0 --max-sessions 2 --min-decode 0").exits(0);
    check_result(&case, &ran, "stress.json", &["Capacity at 2k", "Interference at 2k"]);
}

/// What every command promises of its result.
fn check_result(case: &Case, ran: &Ran, own_file: &str, titles: &[&str]) {
    let folder = &ran.folder;
    assert_valid("run", &[ran.json("run.json")]);
    assert_valid("journal", &lines(&read(folder, "journal.jsonl")));
    match own_file.split_once('.').unwrap() {
        (schema, "jsonl") => assert_valid(schema, &lines(&read(folder, own_file))),
        (schema, _) => assert_valid(schema, &[ran.json(own_file)]),
    }

    let derived = [own_file, "report.md", "report.html"];
    let before = derived.map(|name| read(folder, name));
    derived.iter().for_each(|name| fs::remove_file(folder.join(name)).unwrap());
    let rebuilt = case.plain(&format!("report {}", quoted(folder)), "").exits(0);
    assert_eq!(rebuilt.stdout, ran.stdout);
    assert!(derived.map(|name| read(folder, name)) == before);

    let [_, markdown, html] = before;
    pasted::assert_reproduces(&markdown);
    assert!(markdown.contains("- Model: dense.gguf") && markdown.contains(" -t 1 -c 8192 "));
    assert!(titles.iter().all(|title| html.contains(&format!("<h2>{title}"))), "{titles:?}");
    browser::assert_draws(&folder.join("report.html"));
}

#[test]
fn a_real_run_is_reported_rebuilt_and_merged_with_its_own_bare_file() {
    let case = Case::launching(&llama(9222, Model::Dense, "-c 8192"));
    let ran = case.run(&format!("run {SHORT}")).exits(0);
    check_result(&case, &ran, "stages.json", &["Decode", "Prefill at depth", "Tokens per stage"]);
    let markdown = read(&ran.folder, "report.md");
    assert!(markdown.starts_with("**Reached 2,048 tokens"));
    assert!(markdown.split("<details>").next().unwrap().lines().count() <= 30);

    let both = "report out0 out0/stages.json --label folder --label file --format json";
    let merged = case.plain(&format!("{both} --out both"), "both").exits(0);
    let rows: Value = serde_json::from_str(&merged.stdout).unwrap();
    assert_valid("report", std::slice::from_ref(&rows));
    let decode = |name: &str| {
        let wanted = |row: &&Value| {
            row["name"] == name && row["metric"] == "decode_tps" && row["depth"] == 2048
        };
        let row = rows.as_array().unwrap().iter().find(wanted).unwrap();
        ["median", "min", "max", "n"].map(|key| row[key].clone())
    };
    let own = ["median", "min", "max", "n"].map(|key| ran.stages()[1]["decode_tps"][key].clone());
    assert_eq!([decode("folder"), decode("file")], [own.clone(), own]);
    assert!(read(&merged.folder, "report.md").contains("tok/s for folder and"));

    case.plain(&format!("{both} --out out0"), "").exits(2).says("out0 holds a result");
    assert_eq!(read(&ran.folder, "report.md"), markdown);
    case.plain("report out0/journal.jsonl", "").exits(2).says("name the folder that holds it");
}

#[test]
fn real_cache_tests_are_reported_alone_and_by_build() {
    let case = Case::launching(&llama(9222, Model::Dense, "-c 8192"));
    let ran = case.run("cache --targets 5k --patterns repeat,grow").exits(0);
    check_result(&case, &ran, "cache.json", &["Cache patterns", "Tokens per pattern"]);
    case.run(r#"cache --targets 5k --patterns grow --extra-body '{"cache_prompt":false}'"#)
        .exits(1);
    let merged = case.plain("report out0 out1 --label on --label off --out both", "both").exits(0);
    let merged = merged.says("The cache test fails for off. They differ in grow.");
    assert!(read(&merged.folder, "report.html").contains(">lost: "));
}

#[test]
fn a_real_comparison_is_reported() {
    let line = llama(9222, Model::Dense, "-c 8192");
    let case = Case::with_config(&format!(
        "[servers.a]\nlaunch = {line:?}\n[servers.b]\nlaunch = {line:?}\n"
    ));
    let ran = case.run(&format!("compare a b {SHORT} --gate speed --rounds 2 --max-rounds 2"));
    check_result(&case, &ran, "compare.json", &["Changes in speed", "Decode"]);
}

#[test]
fn the_shards_of_a_real_sweep_are_reported_alone_and_together() {
    let [line, baseline] = ["-c 8192 -ub {ub}", "-c 8192"].map(|it| llama(9222, Model::Dense, it));
    let case = Case::with_config(&format!(
        "[sweep]\nlaunch = {line:?}\nbaseline = {baseline:?}\nrepeats = 1\ngrid = {{ ub = [64, \
         128] }}\n"
    ));
    let sweep = |shard| {
        case.run(&format!("sweep --targets 0 --samples 1 --output-tokens 16 --shard {shard}/3"))
    };
    let (first, _second) = (sweep(1).exits(0), sweep(2).exits(0));
    check_result(&case, &first, "sweep.jsonl", &["At depth"]);
    // The third shard is empty, so it is not missed.
    let both = case.plain("report out0 out1 --out both", "").exits(0);
    assert!(!both.says("ub=64").says("ub=128").says("own baseline").stdout.contains("missing"));
}

#[test]
fn hosts_homes_secrets_and_markup_from_a_server_reach_neither_report() {
    const HOSTILE: &str = "[a](http://db7.corp.example/x) @kim | \u{1b}[2J in /home/kim/models on \
                           rack-9:8000 with sk-live-0123456789";
    let server = Scripted::openai(|seen, completion| match seen.tokens().len() {
        ..1800 => completion.send(),
        _ => Answer::status(500, json!({"error": {"message": HOSTILE}})),
    });
    let case = Case::new();
    let key = [("CTXDIVE_API_KEY", "sk-live-0123456789")];
    let ran = case.start(&format!("run {} {SHORT}", server.url), &key).wait().exits(1);
    assert!(!ran.stdout.contains('\u{1b}'));
    // The same result, as if its server had been on another machine.
    let moved = read(&ran.folder, "run.json").replace("127.0.0.1", "gpu-box.corp.example");
    case.write("out0/run.json", moved);
    let renamed = read(&ran.folder, "journal.jsonl").replace("scripted", "<img src=x>");
    case.write("out0/journal.jsonl", renamed);
    let printed = case.plain("report out0 --format md", "").exits(0).stdout;
    let [markdown, html] = ["report.md", "report.html"].map(|name| read(&ran.folder, name));
    assert_eq!(printed, markdown);
    for text in [&markdown, &html] {
        assert!(text.contains("http://host1:") && text.contains("/models on host:8000"));
        for private in ["corp.example", "gpu-box", "rack-9", "/home/kim", "sk-live", "\u{1b}"] {
            assert!(!text.contains(private), "{private}");
        }
    }
    assert!(markdown.contains(r"\[a\](http\://host/x) @&#8203;kim \|"));
    assert!(markdown.contains(r"Model: \<img src=x\>"));
    assert!(html.contains("&lt;img src=x&gt;") && !html.contains("<img"));
}

#[test]
fn a_very_long_run_with_gpu_readings_stays_small_and_keeps_its_peak() {
    let server = Scripted::openai(|_, completion| completion.claiming(50.0, 10.0).send());
    let case = Case::new();
    let ran = case.run(&format!("run {} {SHORT}", server.url)).exits(0);
    let mut run = ran.json("run.json");
    let start: chrono::DateTime<chrono::Utc> = run["started_at"].as_str().unwrap().parse().unwrap();
    let readings = (0..20_000).map(|second| {
        let power = if second == 12_345 { 837 } else { 300 + second % 50 };
        let gpu = json!({"index": 0, "memory_mib": 9000, "power_w": power, "clock_mhz": 1700});
        json!({"at": start + chrono::Duration::seconds(second), "gpus": [gpu]})
    });
    let telemetry = json!({
        "at": start, "variant": 0, "round": 0, "event": "telemetry", "gpu": readings.collect::<Value>(),
        "devices": {"source": "NVML", "driver": "999.1", "gpus": [{"index": 0, "name": "Test GPU"}]},
    });
    let once = read(&ran.folder, "journal.jsonl");
    case.write("out0/journal.jsonl", format!("{once}{telemetry}\n"));
    case.plain("report out0", "").exits(0);
    let html = read(&ran.folder, "report.html");
    assert!(html.len() < 500_000 && html.contains("<td>837</td>") && html.contains(r#","2k"]]"#));
    assert!(read(&ran.folder, "report.md").contains("- GPU: Test GPU\n- Driver: 999.1"));
    browser::assert_draws(&ran.folder.join("report.html"));

    run["plan"]["rounds"] = json!(1000);
    case.write("out0/run.json", run.to_string());
    let rounds =
        (0..1000).map(|round| once.replace(r#""round":0"#, &format!(r#""round":{round}"#)));
    case.write("out0/journal.jsonl", rounds.collect::<String>());
    case.plain("report out0 --format md", "").exits(0);
    let [markdown, html] = ["report.md", "report.html"].map(|name| read(&ran.folder, name));
    assert!(markdown.len() < 65_536 && html.len() < 500_000 && html.contains("2k #1000"));
}
