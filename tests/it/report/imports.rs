//! Other tools' files. Every value here is made up.

use serde_json::{Value, json};

use super::{browser, read};
use crate::rig::*;

fn jsonl(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

pub fn report(content: impl AsRef<[u8]>, flags: &str) -> Ran {
    let case = Case::new();
    case.write("file.json", content);
    case.plain(&format!("report file.json --out out {flags}"), "out")
}

/// The name, depth, median, count and source of each row of one metric.
pub fn figures(content: impl AsRef<[u8]>, metric: &str) -> Value {
    let rows: Vec<Value> =
        serde_json::from_str(&report(content, "--format json").exits(0).stdout).unwrap();
    let wanted = rows.iter().filter(|row| row["metric"] == metric);
    wanted
        .map(|row| json!([row["name"], row["depth"], row["median"], row["n"], row["source"]]))
        .collect()
}

/// The script divides by n, and ends in a failure.
fn ladder(cached: u64) -> Value {
    let stage = |target: u64, cached: u64, decode_ms: u64| {
        json!({
            "target_tokens": target, "cache_n": cached, "prompt_n": target + 40 - cached,
            "effective_depth": target + 40, "prompt_ms": 4000, "predicted_n": 101,
            "predicted_ms": decode_ms, "predicted_per_second": 101e3 / decode_ms as f64,
            "draft_n": 80, "draft_n_accepted": 80, "gpu_after": {"mem": "900", "temp": "61"}, "own": 1,
        })
    };
    json!([stage(8000, 0, 2000), stage(16_000, cached, 4000), {"aborted": "out of memory"}])
}

fn bench(setting: bool, [prompt, made, depth]: [u64; 3], seconds: &[f64]) -> Value {
    json!({
        "build_commit": "abc1234", "model_filename": "/home/kim/m.gguf", "flash_attn": setting,
        "n_prompt": prompt, "n_gen": made, "n_depth": depth, "avg_ts": 1.0,
        "samples_ns": seconds.iter().map(|it| (it * 1e9) as u64).collect::<Value>(),
    })
}

#[test]
fn a_scripts_ladder_is_recomputed_and_explained() {
    let file = ladder(7840).to_string();
    let decode = json!([["file", 8000, 50.0, 1, "server"], ["file", 16_000, 25.0, 1, "server"]]);
    assert_eq!(figures(&file, "decode_tps"), decode);
    assert_eq!(figures(&file, "climb_tps")[1][2], 2050.0);
    let ran = report(&file, "")
        .exits(0)
        .says("Decode falls from 50.0 tok/s at 8,000 to 25.0 tok/s at 16,000.");
    let ran = ran.says("reuse 200 tokens fewer").says("by 40 and 40 tokens").says("flatters");
    assert!(
        read(&ran.says("aborted: out of memory").folder, "report.md").contains("mem 900, temp 61")
    );
    // A stage that reused nothing did another job.
    assert_eq!(
        figures(ladder(0).to_string(), "cold_prefill_tps"),
        json!([["file", 16_000, 4010.0, 1, "server"]])
    );
}

#[test]
fn llama_bench_is_split_by_setting_and_by_job() {
    let rows = [
        bench(true, [512, 0, 4096], &[0.5, 1.0, 2.0]),
        bench(true, [8192, 0, 0], &[4.0]),
        bench(true, [0, 64, 4096], &[2.0]),
        bench(true, [512, 64, 0], &[3.0]),
        bench(false, [0, 64, 4096], &[4.0]),
    ];
    let (on, off) = ("file flash_attn=true", "file flash_attn=false");
    for file in [jsonl(&rows), format!("{:#}", json!(rows))] {
        assert_eq!(
            figures(&file, "decode_tps"),
            json!([[on, 4096, 32.0, 1, "server"], [off, 4096, 16.0, 1, "server"]])
        );
        assert_eq!(figures(&file, "prefill_tps"), json!([[on, 4096, 512.0, 3, "server"]]));
        assert_eq!(figures(&file, "cold_prefill_tps"), json!([[on, 8192, 2048.0, 1, "server"]]));
    }
    let ran = report(jsonl(&rows), "").exits(0).says("pp512+tg64").says("unknown spread");
    let html = read(&ran.folder, "report.html");
    assert!(html.contains("<h2>Cold prefill") && html.contains("<h2>Prefill at depth"));
}

#[test]
fn llama_benchy_is_cold_unless_its_prefix_was_cached() {
    let file = |caching: bool| {
        let run = |loads: bool, prefill: f64| {
            json!({
                "concurrency": 1, "context_size": 8192, "prompt_size": 512, "response_size": 32,
                "is_context_prefill_phase": loads, "pp_throughput": {"mean": prefill, "values": [prefill]},
                "tg_throughput": null, "e2e_ttft": {"mean": 750, "values": [500, 1000]},
            })
        };
        let runs = [run(true, 900.0), run(false, 400.0)];
        let runs = &runs[usize::from(!caching)..];
        json!({"version": "0.4.0", "prefix_caching_enabled": caching, "benchmarks": runs})
            .to_string()
    };
    assert_eq!(figures(file(true), "prefill_tps"), json!([["file", 8192, 400.0, 1, "reported"]]));
    assert_eq!(figures(file(true), "cold_prefill_tps")[0][2], 900.0);
    assert_eq!(figures(file(true), "ttft_s")[0][2], 0.75);
    assert_eq!(figures(file(false), "prefill_tps"), json!([]));
    let cold = json!([["file", 8704, 400.0, 1, "reported"]]);
    assert_eq!(figures(file(false), "cold_prefill_tps"), cold);
}

#[test]
fn a_ladder_on_a_warm_server_has_no_count_of_misses() {
    assert_eq!(figures(ladder(7840).to_string(), "missed_tokens")[0][2], 200.0);
    let warm = ladder(16_030).to_string();
    assert_eq!(figures(&warm, "missed_tokens"), json!([]));
    report(warm, "").exits(0).says("At 16,000, the server already held more");
}

#[test]
fn vllm_bench_gives_only_what_its_summary_shows() {
    let run = |streams: Value, completed: u64, prompt: u64| {
        json!({
            "model_id": "m", "num_prompts": 6, "max_concurrency": streams, "request_rate": "inf",
            "completed": completed, "total_input_tokens": completed * prompt,
            "total_output_tokens": completed * 90, "output_throughput": 7.0,
            "median_ttft_ms": 2500.0, "median_tpot_ms": 40.0, "p99_itl_ms": 0.0,
        })
    };
    let alone = jsonl(&[run(json!(1), 6, 4000), run(json!(1), 5, 9000)]);
    let decode = [4000, 9000].map(|depth| json!(["file", depth, 25.0, 1, "reported"]));
    assert_eq!(figures(&alone, "decode_tps"), json!(decode));
    assert_eq!(figures(&alone, "cold_ttft_s")[1][2], 2.5);
    for unknown in ["missed_tokens", "cold_prefill_tps", "ttft_s", "gap_p99_s"] {
        assert_eq!(figures(&alone, unknown), json!([]));
    }
    report(&alone, "").exits(0).says("At 9,000, 1 of 6 requests failed.");
    let all_at_once = run(Value::Null, 6, 4000).to_string();
    assert_eq!(figures(&all_at_once, "cold_ttft_s"), json!([]));
    report(all_at_once, "").exits(0).says("up to 6 requests at once").says("time in the queue");
    report(run(json!(1), 0, 0).to_string(), "").exits(2).says("Every request of a run failed.");
}

#[test]
fn blocks_are_judged_with_the_block_as_the_unit() {
    let setting = |batch: u64, pin: &str, means: [f64; 2]| {
        let blocks = means.map(|mean| json!({"ttft_mean": mean}));
        json!({"batch": batch, "pin": pin, "n": 4, "zero_reuse": true, "blocks": blocks})
    };
    let file = json!([
        setting(1, "no", [10.0, 11.0]),
        setting(8, "no", [2.0, 2.2]),
        setting(1, "yes", [10.0, 16.0])
    ]);
    // Both differ by a factor of 1.1, so the error is ln 1.1 / √2, and t(0.975, 2) = 4.303.
    let ran = report(file.to_string(), "")
        .exits(0)
        .says("batch=8 pin=no takes 0.15 to 0.27 of the time of batch=1 pin=no.");
    ran.says("inconclusive, although the means differ by 24%").says("drifts by up to 60%");
}

#[test]
fn a_fork_pasted_between_table_bars_is_read() {
    let times = |decoder: [f64; 3]| decoder.map(|it| json!({"copy": 0.01, "decoder": it}));
    let file = json!([{
        "prefix_tokens": 70, "suffix_lengths": [9, 9], "max_probability_delta": 0.002, "winners_match": true,
        "raw_seconds": {"full": times([0.7, 0.8, 5.0]), "short": times([0.2, 0.1, 0.3])},
    }]);
    let pasted: String =
        format!("{file:#}").lines().map(|line| format!("| {} |\n", line.trim())).collect();
    let ran = report(pasted, "").exits(0).says("short takes 0.25 of the decoder time of full.");
    ran.says("The same tokens win, and probabilities differ by at most 0.0020.");
}

#[test]
fn a_sweep_is_ranked_and_drawn_and_its_text_stays_text() {
    const HOSTILE: &str = "=1+1</script><script>console.error(1)</script>";
    let row = |draft: Value, speed: f64, joules: f64| json!({"repeat": 0.0, "draft": draft, "is_baseline": draft == 0, "speed_tok_s": speed, "joules_per_token": joules});
    let file = jsonl(&[
        row(json!(0), 50.0, 2.0),
        row(json!(2), 100.0, 1.5),
        row(json!(HOSTILE), 80.0, 1.0),
    ]);
    let ran =
        report(&file, "").exits(0).says("draft=2 is fastest: 100 tok/s, 2.00 times the baseline");
    assert!(read(&ran.folder, "report.html").contains("<h2>Speed against energy"));
    browser::assert_draws(&ran.folder.join("report.html"));
    report(&file, "--format csv").exits(0).says(&format!(",'{HOSTILE},"));
}

#[test]
fn a_file_as_people_save_it_gives_the_same_result() {
    let rows = [bench(true, [0, 64, 0], &[1.0]), bench(true, [0, 64, 4096], &[2.0])];
    let expected = figures(jsonl(&rows), "decode_tps");
    assert_eq!(expected.as_array().unwrap().len(), 2);
    for plain in [jsonl(&rows), format!("{:#}\n", json!(rows))] {
        let windows = format!("\u{feff}{}", plain.replace('\n', "\r\n\r\n"));
        let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let logged =
            format!("[INFO] 1 device {{gpu}}\n{{\"level\":\"info\"}}\n{plain}\nbuild: abc1234\n");
        for saved in [windows.into_bytes(), utf16, logged.into_bytes()] {
            assert_eq!(figures(saved, "decode_tps"), expected);
        }
    }
}

#[test]
fn a_file_that_cannot_be_read_gets_its_line_and_cause() {
    let row = bench(true, [0, 64, 0], &[1.0]).to_string();
    for (content, message) in [
        (format!("{row}\n{}", &row[..60]), "ends inside the JSON that starts on line 2"),
        (format!("{row}\n\n{}\n", &row[20..]), "line 3 holds part of a row"),
        (
            format!("log\n{}", row.replace(":64", ":-64")),
            "line 2, `n_gen`: expected a number from 0 up",
        ),
        (format!("[\n{row},\n{}\n]", row.replace(":64", ":NaN")), ":NaN,"),
        (
            json!({"benchmarks": [{"metrics": {"time_to_first_token_ms": {}}}]}).to_string(),
            "this is from guidellm, which ctxdive does not read",
        ),
        (json!({"benchmarks": [{"name": "sort"}]}).to_string(), "no rows that ctxdive knows"),
        (json!({"target_tokens": 900, "loss": 2.5}).to_string(), "no rows that ctxdive knows"),
        (json!({"pl": 4, "n_kv": 2560, "speed_pp": 9}).to_string(), "llama-batched-bench sums"),
        ("==== Serving Benchmark Result ====".into(), "run it with `--save-result`"),
        (String::new(), "no rows that ctxdive knows"),
    ] {
        assert!(!report(content, "").exits(2).says(message).folder.exists());
    }
    let case = Case::new();
    std::fs::File::create(case.path("big.json")).unwrap().set_len((256 << 20) + 1).unwrap();
    case.plain("report big.json", "").exits(2).says("larger than the limit of 256 MiB");
}

#[test]
fn paths_are_told_apart_and_a_report_gets_a_new_folder() {
    let case = Case::new();
    for (folder, seconds) in [("old", 1.0), ("new", 2.0)] {
        case.write(&format!("{folder}/b.json"), bench(true, [0, 64, 0], &[seconds]).to_string());
    }
    for _ in 0..2 {
        case.plain("report old/b.json new/b.json", "")
            .exits(0)
            .says("64.0 tok/s for old/b and 32.0 tok/s for new/b");
    }
    assert_eq!(std::fs::read_dir(case.path("results")).unwrap().count(), 2);
    case.plain("report old/b.json new/b.json --label one", "")
        .exits(2)
        .says("one --label for each");
}
