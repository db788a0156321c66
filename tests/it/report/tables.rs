//! Other tools' tables, as people post them. Every value here is made up.

use serde_json::{Value, json};

use super::imports::{figures, report};
use crate::rig::*;

const BENCH: &str = "\
| model    | backend | ngl |           test |            t/s |
| -------- | ------- | --: | -------------: | -------------: |
| tiny F16 | Vulkan  |  99 |  pp512 @ d4096 | 1234.50 ± 8.00 |
| tiny F16 | Vulkan  |  99 |         pp8192 |  990.00 ± 3.00 |
| tiny F16 | Vulkan  |  99 |   tg64 @ d4096 |   33.25 ± 0.20 |
";
const BENCHY: &str = "\
| model | test | t/s | est_ppt (ms) | e2e_ttft (ms) |
|:--|--:|--:|--:|--:|
| m | ctx_pp @ d6000 | 3000.00 ± 9.00 | 2000.00 ± 6.00 | 2050.00 ± 6.00 |
| m | ctx_tg @ d6000 | 61.00 ± 1.00 | | |
| m | pp1000 @ d6000 | 2000.00 ± 9.00 | 500.00 ± 2.00 | 550.00 ± 2.00 |
| m | tg16 @ d6000 | 58.50 ± 1.00 | | |
";
const SWEEP_BENCH: &str = "\
|   PP |  TG | N_KV | T_PP s | S_PP t/s | T_TG s | S_TG t/s |
|------|-----|------|--------|----------|--------|----------|
| 1024 | 256 |    0 |  2.000 |   512.00 |  8.000 |    32.00 |
| 1024 | 256 | 1024 |  4.000 |   256.00 | 16.000 |    16.00 |
";

/// The depth and the median of each row.
#[track_caller]
fn assert_reads(content: &str, metric: &str, expected: &[(u64, f64)]) {
    let rows = figures(content, metric);
    let found: Value = rows.as_array().unwrap().iter().map(|row| json!([row[1], row[2]])).collect();
    assert_eq!(found, json!(expected), "{metric} of {content}");
}

fn without(table: &str, word: &str) -> String {
    table.lines().filter(|line| !line.contains(word)).flat_map(|line| [line, "\n"]).collect()
}

#[test]
fn llama_benchs_table_is_read_however_it_was_pasted() {
    let post = format!(
        "\u{feff}My results | at last, with:\n{{\"temp\": …}}\n```\n{BENCH}\nbuild: 1a2b3c \
         (77)\n```\n| GPU | watts |\n|---|---|\n| one | 300 |\n"
    );
    let quoted: String = BENCH.lines().map(|line| format!("> {line}\n")).collect();
    let rendered: String = (without(BENCH, "---").lines())
        .map(|line| line.trim_matches('|').replace('|', "\t") + "\n")
        .collect();
    let logged = BENCH.replace("3.00 |\n", "3.00 |\nload: AVX = 1 | FMA = 1 |\n50%\r\x1b[0m");
    let edited = BENCH.replace("1234.50", "**1,234.50**").replace('±', "┬▒");
    let offloaded = BENCH.replace("ngl", "ot").replace(" 99 |", " blk.(1|2)=CPU |");
    let csv = "build_commit,cpu_info,n_prompt,n_gen,n_depth,avg_ts\n\"a\",\"x, \
               y\",\"512\",\"0\",\"4096\",\"1234.5\"\n\"a\",\"x, \
               y\",\"8192\",\"0\",\"0\",\"990\"\n\"a\",\"x, \
               y\",\"0\",\"64\",\"4096\",\"33.25\"\nThanks, all.\n";
    for file in [&post.replace('\n', "\r\n"), &quoted, &rendered, &logged, &edited, &offloaded, csv]
    {
        assert_eq!(figures(file, "decode_tps"), json!([["file", 4096, 33.25, 1, "reported"]]));
        assert_reads(file, "prefill_tps", &[(4096, 1234.5)]);
        assert_reads(file, "cold_prefill_tps", &[(8192, 990.0)]);
    }
    report(post, "").exits(0).says("llama-bench, 1a2b3c, tiny F16");
}

#[test]
fn a_before_and_an_after_are_never_pooled() {
    let after = BENCH.replace("33.25", "11.00");
    let names = |file: String| -> Value {
        figures(file, "decode_tps").as_array().unwrap().iter().map(|row| row[0].clone()).collect()
    };
    let two_tables = format!("{BENCH}\nAfter:\n\n{after}");
    assert_eq!(names(two_tables.clone()), json!(["file table=1", "file table=2"]));
    let one_table = BENCH.to_owned() + after.lines().last().unwrap();
    assert_eq!(names(one_table), json!(["file run=1", "file run=2"]));
    let two_tools = format!("{BENCH}{BENCHY}");
    assert_eq!(names(two_tools), json!(["file llama-bench", "file llama-benchy"]));

    let case = Case::new();
    case.write("post.md", two_tables);
    case.plain("compare post.md --out out", "out").exits(1).says("decode at 4k");
}

#[test]
fn llama_benchys_table_shows_whether_its_context_was_cached() {
    let csv = "model,test_name,t_s_mean,t_s_std,est_ppt_mean,e2e_ttft_mean\nm,pp1000 @ \
               d6000,2000,9,500,550\nm,tg16 @ d6000,58.5,1,,\n";
    let trimmed = without(BENCHY, "ctx_");
    for cached in [BENCHY, &trimmed, csv] {
        assert_eq!(figures(cached, "decode_tps"), json!([["file", 6000, 58.5, 1, "reported"]]));
        assert_reads(cached, "prefill_tps", &[(6000, 2000.0)]);
        assert_reads(cached, "ttft_s", &[(6000, 0.55)]);
    }
    assert_eq!(figures(BENCHY, "cold_prefill_tps"), json!([["file", 6000, 3000.0, 1, "reported"]]));

    let cold = trimmed.replace(" 500.00", " 3500.00");
    assert_reads(&cold, "cold_prefill_tps", &[(7000, 2000.0)]);
    assert_reads(&cold, "prefill_tps", &[]);

    let unknown = trimmed.replace("500.00 ± 2.00", "");
    assert_reads(&unknown, "cold_prefill_tps", &[]);
    assert_reads(&unknown, "prefill_tps", &[]);
    report(unknown, "").exits(0).says("does not show whether the context was cached");
}

#[test]
fn llama_benchys_totals_are_not_taken_for_one_streams_speed() {
    let table = "| test | t/s (total) | t/s (req) |\n|-|-|-|\n| tg16 (c4) | 120.00 | 31.00 |\n";
    assert_reads(table, "decode_tps", &[(0, 31.0)]);
    report(table.replace("31.00", ""), "").exits(2).says("no speed or time that belongs to one");
}

#[test]
fn cold_prompts_of_two_lengths_are_not_compared() {
    let case = Case::new();
    for (prompt, ms) in [(1024, 1000), (3072, 3000)] {
        let table = format!("|test|t/s|e2e_ttft (ms)|\n|pp{prompt}|1024|{ms}|\n|tg8|40||\n");
        case.write(&format!("{prompt}.md"), table);
    }
    let ran = case.plain("compare 1024.md 3072.md --out out", "out").exits(0);
    let changes = ran.json("compare.json")["changes"].take();
    assert_eq!(column(changes.as_array().unwrap(), "metric"), json!(["decode_tps"]));
}

#[test]
fn llama_sweep_bench_gives_the_same_as_a_table_and_as_json() {
    let step = |depth: u64, speed: f64| {
        json!({
            "n_ubatch": 1024, "pp": 1024, "tg": 256, "n_kv": depth, "t_pp": 64.0 / speed,
            "speed_pp": speed * 16.0, "speed_tg": speed, "rss_hwm_mib": depth,
        })
    };
    for file in [SWEEP_BENCH, &format!("{}\n{}\n", step(0, 32.0), step(1024, 16.0))] {
        assert_eq!(figures(file, "decode_tps")[1], json!(["file", 1024, 16.0, 1, "reported"]));
        assert_reads(file, "prefill_tps", &[(0, 512.0), (1024, 256.0)]);
    }
    let long_batches = SWEEP_BENCH.replace("1024", "8192");
    assert_reads(&long_batches, "prefill_tps", &[]);
    assert_reads(&long_batches, "climb_tps", &[(8192, 512.0), (16_384, 256.0)]);
}

#[test]
fn a_table_that_could_be_misread_is_refused_with_its_line() {
    for (content, message) in [
        (BENCH[..BENCH.find("3.25").unwrap() + 1].to_owned(), "line 5 lacks its last `|`"),
        (BENCH.replace("|  99 |         pp", "| pp"), "line 4 has 4 cells"),
        (BENCH.replace("990.00", "1,990"), "the comma in"),
        (BENCH.replace("990.00", "1 990.00"), "line 4: t/s: expected a number"),
        (BENCH.replace("@ d4096", "@ 4k"), "line 3: `pp512 @ 4k` is not a test"),
        (BENCH.replace("ngl", "t/s"), "two columns called `t/s`"),
        (without(BENCH, "tiny"), "has no rows"),
        (without(BENCH, "model"), "a table with its header"),
        ("| test | t/s |\n| pp512 @ d900 | 5 |".into(), "llama-bench's or llama-benchy's"),
        (SWEEP_BENCH.replace("T_PP s", "B"), "llama-batched-bench sums"),
    ] {
        assert!(!report(content, "").exits(2).says(message).folder.exists());
    }
}
