//! The ladder on real llama.cpp builds.

use serde_json::json;

use crate::rig::*;

const LADDER: &str = "--targets 0,5000,10000 --output-tokens 32";
const FIRST_KEYS: &str = "stage target_tokens shrunk prompt_chars tokens_evaluated cache_n \
                          prompt_n effective_depth prompt_ms prompt_per_second predicted_n \
                          predicted_ms predicted_per_second draft_n draft_n_accepted \
                          draft_accept_rate wall_s gpu_before gpu_after";

fn climbs_exactly_and_prefills_each_token_once(build: u32, slots: &str) {
    let server =
        Running::start(&llama(build, Model::Dense, &format!("-c 16384 --metrics {slots}")), &[]);
    let case = Case::new();
    for run in 1..=2 {
        let ran = case
            .run(&format!("run {} {LADDER}", server.url))
            .exits(0)
            .says("Reached 10,000 tokens")
            .says("dense.gguf, window 16,384");
        let rows = ran.stages();
        let keys: Vec<_> = rows[0].as_object().unwrap().keys().take(19).collect();
        assert_eq!(keys, FIRST_KEYS.split_whitespace().collect::<Vec<_>>());
        assert_eq!(column(&rows[1..], "effective_depth"), json!([5000, 10000]));
        assert_eq!(column(&rows, "reuse"), json!([null, "full", "full"]));
        assert_eq!(column(&rows[1..], "cache_n"), column(&rows[1..], "expected_cache_n"));
        // The second run finds only the template's opening in the cache, as the first did.
        assert_within(&rows[0]["cache_n"], 0.0..=8.0);
        let top = &rows[2];
        assert_within(&top["expected_cache_n"], 5900.0..=5990.0);
        assert_eq!(
            (&top["decode_tps"]["n"], &top["prefill_tps"]["n"], &top["draft_n"]),
            (&json!(3), &json!(2), &json!(null))
        );
        assert_eq!(top["prefill_tps"]["tokens"], 512);
        let decode = 31.0 / top["predicted_ms"].as_f64().unwrap() * 1e3;
        assert_within(&top["predicted_per_second"], decode * 0.999..=decode * 1.001);
        assert!(ran.stdout.lines().all(|line| line.chars().count() <= 100));
        // The ladder, two samples on top, a warm-up and the questions. A noisy machine may add a
        // recheck and its control.
        let per_run = server.tokens_prefilled() / f64::from(run);
        assert!((11_000.0..14_400.0).contains(&per_run), "{per_run}");
    }
}

#[test]
fn old_build_with_default_slots() {
    climbs_exactly_and_prefills_each_token_once(5649, "");
}

#[test]
fn old_build_with_one_slot() {
    climbs_exactly_and_prefills_each_token_once(5649, "-np 1");
}

#[test]
fn new_build_with_default_slots() {
    climbs_exactly_and_prefills_each_token_once(9222, "");
}

#[test]
fn new_build_with_one_slot() {
    climbs_exactly_and_prefills_each_token_once(9222, "-np 1");
}

#[test]
fn a_tenfold_jump_keeps_its_prefix() {
    let rows = Case::launching(&llama(9222, Model::Dense, "-c 8192"))
        .run("run --targets 450,6000 --samples 1 --output-tokens 16")
        .exits(0)
        .stages();
    assert_eq!(rows[1]["missed_tokens"], 0);
    assert_within(&rows[1]["cache_n"], 410.0..=450.0);
}

#[test]
fn a_hybrid_model_on_an_old_build_loses_its_prefix() {
    let case = Case::launching(&llama(6441, Model::Hybrid, "-c 8192"));
    let rows = case
        .run("run --targets 5000,6500 --samples 2 --output-tokens 16")
        .exits(0)
        .says("The cached prefix was not reused")
        .stages();
    let top = &rows[1];
    assert_eq!(
        (&top["reuse"], &top["cache_n"], &top["missed_tokens"]),
        (&json!("lost"), &json!(0), &top["expected_cache_n"])
    );
    assert!(top["prefill_tps"].is_null(), "a refill from zero is not a prefill at depth");
    // This build's progress events carry a nonsensical time.
    assert_within(&top["missed_seconds"], 0.001..=top["prompt_ms"].as_f64().unwrap() / 1e3);
}

#[test]
fn a_hybrid_model_on_a_new_build_rewinds_to_a_checkpoint() {
    for slots in ["", "-np 1"] {
        let rows = Case::launching(&llama(9222, Model::Hybrid, &format!("-c 16384 {slots}")))
            .run(&format!("run {LADDER}"))
            .exits(0)
            .stages();
        assert_eq!(
            (&rows[2]["effective_depth"], &rows[2]["reuse"]),
            (&json!(10000), &json!("rounded"))
        );
        assert_within(&rows[2]["missed_tokens"], 460.0..=520.0);
        assert_within(&rows[2]["prefill_tps"]["tokens"], 980.0..=1020.0);
    }
}

#[test]
fn draft_counts_are_recorded() {
    let draft = quoted(xtask::model(Model::Dense).unwrap());
    let flags = format!(
        "-c 8192 -np 1 -md {draft} --spec-type draft-simple --spec-draft-n-max 4 \
         --spec-draft-p-min 0"
    );
    let ran = Case::launching(&llama(9222, Model::Dense, &flags))
        .run("run --targets 5000 --output-tokens 40 --temperature 0");
    let row = &ran.exits(0).says("drafts").stages()[0];
    assert_within(&row["draft_n"], 20.0..=160.0);
    assert_eq!(
        row["draft_accept_rate"].as_f64().unwrap(),
        row["draft_n_accepted"].as_f64().unwrap() / row["draft_n"].as_f64().unwrap()
    );
}

#[test]
fn a_target_beyond_the_window_shrinks_and_keeps_the_prefix() {
    for build in [5649, 9222] {
        let ran = Case::launching(&llama(build, Model::Dense, "-c 8192 -np 1"))
            .run("run --targets 5000,32k,128000 --output-tokens 32");
        let ran = ran.exits(0).says("Start llama-server with -c 130048");
        assert!(ran.stdout.starts_with("Reached 8k of 128k"));
        let rows = ran.stages();
        assert_eq!(column(&rows, "status"), json!(["ok", "ok", "skipped"]));
        assert_eq!(column(&rows, "shrunk"), json!([false, true, false]));
        assert_within(&rows[1]["effective_depth"], 8160.0 * 0.98..=8160.0);
        assert_eq!(
            (&rows[1]["predicted_n"], &rows[1]["reuse"], &rows[1]["decode_tps"]["n"]),
            (&json!(32), &json!("full"), &json!(3))
        );
        assert!(rows[2]["effective_depth"].is_null() && rows[2]["decode_tps"].is_null());
    }
}

/// A real server whose window ctxdive cannot see.
fn without_props(build: u32) -> (Running, Scripted) {
    let server = Running::start(&llama(build, Model::Dense, "-c 8192 -np 1"), &[]);
    let url = server.url.clone();
    (
        server,
        Scripted::start(move |seen| {
            if seen.path == "/props" {
                Answer::status(404, "")
            } else {
                Answer::forward(seen, &url)
            }
        }),
    )
}

#[test]
fn a_refusal_gives_the_window_away() {
    let (_server, proxy) = without_props(9222);
    let ran = Case::new()
        .run(&format!("run {} --targets 5000,10000 --output-tokens 32", proxy.url))
        .exits(0);
    assert_eq!(
        ran.samples().iter().filter(|sample| sample["failure"]["kind"] == "overflow").count(),
        1
    );
    assert_eq!(
        (&ran.stages()[1]["effective_depth"], &ran.stages()[1]["reuse"]),
        (&json!(8156), &json!("full"))
    );
}

#[test]
fn a_prompt_that_an_old_build_cuts_is_never_a_pass() {
    let (_server, proxy) = without_props(5649);
    let ran = Case::new()
        .run(&format!("run {} --targets 5000,9000 --output-tokens 32", proxy.url))
        .exits(1)
        .says("counted 4,904 tokens of 9,000 sent");
    let row = &ran.stages()[1];
    assert_eq!(row["shrunk"], true);
    assert_within(&row["effective_depth"], 8160.0 * 0.98..=8160.0);
    assert!(!has_finding(&ran.stages(), "cache_lost"));
}

#[test]
fn a_users_corpus_in_any_script_lands_exactly_and_says_when_it_runs_out() {
    let case = Case::launching(&llama(9222, Model::Dense, "-c 8192 -np 1"));
    case.write(
        "texts/a.txt",
        (0..60)
            .map(|line| format!("第{line}行：港口的灯塔照着海面。Маяк светит. 🌊\r\n"))
            .collect::<String>(),
    );
    case.write("texts/picture.png", [0x89, 0, 0xff, 0xfe]);
    for api in ["chat", "completion"] {
        let ran = case.run(&format!(
            "run --corpus texts --api {api} --targets 1001,1502,6000 --samples 1 --output-tokens \
             16"
        ));
        let rows = ran.exits(0).says("Your corpus ran out").stages();
        assert_eq!(column(&rows, "effective_depth"), json!([1001, 1502, 6000]));
        assert_eq!(column(&rows, "missed_tokens"), json!([0, 0, 0]));
    }
}

#[test]
fn cold_samples_reuse_nothing() {
    let ran = Case::launching(&llama(9222, Model::Dense, "-c 8192"))
        .run("run --cold --targets 2000,5000 --samples 2 --output-tokens 16")
        .exits(0);
    let rows = ran.stages();
    assert_eq!(column(&rows, "effective_depth"), json!([2000, 5000]));
    assert_eq!(
        (&rows[1]["cold_prefill_tps"]["n"], &rows[1]["prefill_tps"]),
        (&json!(2), &json!(null))
    );
    assert_within(&rows[1]["cold_prefill_tps"]["tokens"], 4980.0..=5000.0);
}

#[test]
fn gates_pass_and_fail() {
    let server = Running::start(&llama(9222, Model::Dense, "-c 8192 -np 1"), &[]);
    let run = |limits: &str| {
        Case::with_config(&format!("[expect]\n{limits}"))
            .run(&format!("run {} --targets 5000,8k --output-tokens 32", server.url))
    };
    let ran = run("min_depth = '8k'\nmin_reuse = 0.99\nmin_decode_tps = 0.1").exits(0);
    // Only the room for the reply is missing, which is no reason for a larger window.
    assert!(!ran.says("Reached 8,156 tokens, where").stdout.contains("Start llama-server"));
    run("min_depth = 9000").exits(1).says("min_depth is not met: the run reached 8,156 tokens");
    run("min_decode_tps = 1e9").exits(1).says("min_decode_tps is not met");
    run("min_recall = 0.1").exits(1).says("recall was not measured");
}
