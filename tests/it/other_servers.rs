//! The same ladder on real servers other than llama.cpp. The large ones need `--all-servers`.

use serde_json::{Value, json};

use crate::rig::*;

const OFFLINE: [(&str, &str); 3] =
    [("DO_NOT_TRACK", "1"), ("HF_HUB_DISABLE_TELEMETRY", "1"), ("HF_HUB_OFFLINE", "1")];

#[track_caller]
fn assert_lands_within_one_percent(rows: &[Value]) {
    for row in rows {
        let target = row["target_tokens"].as_f64().unwrap();
        assert_within(&row["effective_depth"], target * 0.99..=target * 1.01);
    }
}

#[test]
fn ollama_is_measured_at_its_clients_window_unless_another_is_asked_for() {
    let case = Case::new();
    let server = ollama(&case, &["dense", "other"]);
    case.run(&format!("run {}", server.url))
        .exits(2)
        .says("choose one with --model")
        .says("other:latest");
    case.run(&format!("run {} --model dens", server.url))
        .exits(125)
        .says("lists these models:")
        .says("dense:latest");
    let ladder =
        format!("run {} --model dense --targets 5000,10000 --output-tokens 32", server.url);
    case.run(&ladder)
        .exits(1)
        .says("window of 4,096 tokens, and cuts")
        .says("OLLAMA_CONTEXT_LENGTH=11264");
    let ran = case
        .run(&format!("{ladder} --window 12k"))
        .exits(0)
        .says("window 12,288 (asked for by this run)")
        .says("Ollama 0.24.0");
    let rows = ran.stages();
    assert_lands_within_one_percent(&rows);
    let top = &rows[1];
    assert!(
        top["cache_n"].is_null()
            && top["missed_tokens"].is_null()
            && has_finding(&rows, "cache_unknown")
    );
    assert_eq!(top["decode_tps"]["source"], "server");
    // On a noisy machine the times may show nothing, but they must never show a loss.
    assert!(
        top["reuse"] == "unknown"
            || (top["reuse"] != "lost" && top["sources"]["reuse"] == "inferred")
    );
    if let Some(rate) = top["prompt_per_second"].as_f64() {
        assert!(
            rate * top["prompt_ms"].as_f64().unwrap() / 1e3 < 5000.0,
            "cached tokens were counted as prefilled"
        );
    }
}

#[test]
fn the_zero_that_ollama_fills_into_responses_is_no_lost_cache() {
    let case = Case::new();
    let server = ollama(&case, &["dense"]);
    let flags = "--api responses --targets 1000,3000 --output-tokens 16";
    let rows = case.run(&format!("run {} {flags}", server.url)).stages();
    assert_eq!(column(&rows, "status"), json!(["ok", "ok"]));
    assert_eq!(column(&rows, "cache_n"), json!([null, null]));
}

#[test]
fn ollama_shrinks_an_overflow() {
    let case = Case::new();
    let server = ollama(&case, &["dense"]);
    // The window is hidden, so that the real refusal, which has no numbers, is all there is.
    let url = server.url.clone();
    let proxy = Scripted::start(move |seen| {
        if seen.path == "/api/ps" { Answer::status(404, "") } else { Answer::forward(seen, &url) }
    });
    let flags = r#"--targets 9000 --samples 1 --output-tokens 32 --extra-body '{"options": {"num_ctx": 6144}}'"#;
    for (url, refusals) in [(&proxy.url, 1..20), (&server.url, 0..1)] {
        let ran = case
            .run(&format!("run {url} {flags}"))
            .exits(0)
            .says("of 9,000 tokens: the server's window is too small");
        let row = &ran.stages()[0];
        assert_eq!((&row["shrunk"], &row["predicted_n"]), (&json!(true), &json!(32)));
        assert_within(&row["effective_depth"], 6112.0 * 0.975..=6113.0);
        assert!(refusals.contains(
            &ran.samples().iter().filter(|sample| sample["failure"]["kind"] == "overflow").count()
        ));
    }
}

#[test]
fn ollamas_openai_api_is_caught_cutting_prompts() {
    let case = Case::new();
    let server = ollama(&case, &["dense"]);
    let ran = case.run(&format!(
        "run {} --dialect openai --targets 2000,9000 --output-tokens 32",
        server.url
    ));
    let rows = ran.says("the server cuts longer prompts").says("counted 4,096 tokens").stages();
    assert_eq!(column(&rows, "shrunk"), json!([false, true]));
    assert_within(&rows[1]["effective_depth"], 4064.0 * 0.98..=4064.0);
}

#[test]
fn a_model_behind_llama_cpps_router_is_reached() {
    let case = Case::new();
    for model in [Model::Dense, Model::Swa] {
        case.write(
            &format!("models/{}.gguf", model.name()),
            std::fs::read(xtask::model(model).unwrap()).unwrap(),
        );
    }
    let line = format!(
        "{} --models-dir {} -t 1 -c 8192 --port {{port}}",
        quoted(xtask::llama_server(9222).unwrap()),
        quoted(case.path("models"))
    );
    let router = Running::start(&line, &[("LLAMA_CACHE", case.path("cache").to_str().unwrap())]);
    case.run(&format!("run {}", router.url)).exits(2).says("has 2 models");
    let ran = case
        .run(&format!("run {} --model swa --targets 5000 --output-tokens 16", router.url))
        .exits(0)
        .says("swa.gguf, window 8,192");
    assert_eq!(ran.stages()[0]["effective_depth"], 5000);
}

fn vllm(flags: &str) -> Running {
    let (python, model) =
        (quoted(xtask::vllm_python().unwrap()), quoted(xtask::smollm2_folder().unwrap()));
    let speculation = r#"--speculative-config '{"method":"ngram","num_speculative_tokens":4,"prompt_lookup_max":3}'"#;
    let line = format!(
        "{python} -P -m vllm.entrypoints.openai.api_server --model {model} --served-model-name \
         smollm2 --host 127.0.0.1 --port {{port}} --enforce-eager --max-model-len 6144 \
         {speculation} {flags}"
    );
    let own = [
        ("VLLM_NO_USAGE_STATS", "1"),
        ("VLLM_HOST_IP", "127.0.0.1"),
        ("GLOO_SOCKET_IFNAME", "lo"),
        ("VLLM_CPU_KVCACHE_SPACE", "1"),
    ];
    Running::start(&line, &[&OFFLINE[..], &own].concat())
}

#[test]
#[ignore = "needs vLLM: cargo xtask test --all-servers"]
fn vllms_replies_carry_counts_times_and_drafts_and_its_refusal_gives_the_window() {
    let server = vllm(
        "--enable-prompt-tokens-details --enable-per-request-metrics \
         --per-request-spec-decode-metrics summary",
    );
    // Without the counters and the advertised window, the replies are all that there is.
    let url = server.url.clone();
    let proxy = Scripted::start(move |seen| match seen.path.as_str() {
        "/metrics" => Answer::status(404, ""),
        "/v1/models" => {
            Answer::status(200, json!({"data": [{"id": "smollm2", "owned_by": "vllm"}]}))
        }
        _ => Answer::forward(seen, &url),
    });
    let ran =
        proxy.run("--targets 2000,8000 --samples 2 --no-recall").exits(0).says("window is 6,144");
    assert!(ran.samples().iter().any(|sample| sample["failure"]["http_status"] == 400));
    let rows = ran.stages();
    assert_eq!(column(&rows, "effective_depth"), json!([2000, 6116]));
    assert_within(&rows[1]["missed_tokens"], 0.0..=127.0);
    let top = &rows[1];
    assert_eq!([&top["sources"]["prompt_ms"], &top["decode_tps"]["source"]], ["server"; 2]);
    assert!(top["draft_n"].is_number() && !has_finding(&rows, "clock_disagreement"));
}

#[test]
#[ignore = "needs vLLM: cargo xtask test --all-servers"]
fn vllm_counts_exactly_and_its_counters_fill_the_gaps() {
    let server = vllm("");
    let ran = Case::new().run(&format!(
        "run {} --targets 2000,4500,8000 --samples 2 --output-tokens 48",
        server.url
    ));
    let rows =
        ran.exits(0).says("vLLM 0.32.0, smollm2, window 6,144").says("--max-model-len").stages();
    assert_eq!(column(&rows, "effective_depth"), json!([2000, 4500, 6092]));
    assert_eq!(column(&rows, "predicted_n"), json!([48, 48, 48]));
    assert_eq!(rows[2]["cache_n"].as_u64().unwrap() % 128, 0);
    assert_within(&rows[2]["missed_tokens"], 0.0..=127.0);
    assert_eq!(rows[1]["prefill_tps"]["source"], "server");
    assert!(
        rows.iter().any(|row| row["draft_n"].as_u64() > Some(0))
            && !has_finding(&rows, "server_busy")
    );

    let ran = Case::new().run(&format!(
        "cache {} --targets 1500 --patterns repeat,grow,turn,fork --suffix-lengths 300 --samples 1",
        server.url
    ));
    let rows = ran.exits(0).says("whole blocks of 128 tokens").cache_rows();
    assert!(rows.last().unwrap()["max_probability_delta"].is_number());
}

#[test]
#[ignore = "needs mlx-lm: cargo xtask test --all-servers"]
fn mlx_lm_is_recognised_and_timed_on_the_client() {
    let case = Case::new();
    case.write("hf/hub/.keep", "");
    let line = format!(
        "{} --model {} --host 127.0.0.1 --port {{port}}",
        quoted(xtask::mlx_server().unwrap()),
        quoted(xtask::smollm2_folder().unwrap())
    );
    let server = Running::start(
        &line,
        &[&OFFLINE[..], &[("HF_HOME", case.path("hf").to_str().unwrap())]].concat(),
    );
    let ran = case
        .run(&format!("run {} --targets 400,700 --samples 1 --output-tokens 16", server.url))
        .exits(0)
        .says("mlx-lm 0.32.2");
    let rows = ran.stages();
    assert_lands_within_one_percent(&rows);
    assert_eq!(
        (&rows[1]["reuse"], &rows[1]["sources"]["prompt_ms"]),
        (&json!("full"), &json!("client"))
    );
}

/// Runs the ladder and the patterns over each API.
fn speaks_all_three(url: &str, flags: &str, depth: u64) {
    for api in ["chat", "messages", "responses"] {
        let (case, flags) = (Case::new(), format!("{url} {flags} --api {api} --targets {depth}"));
        let rows = case
            .run(&format!("run {flags} --samples 2 --output-tokens 16 --no-recall"))
            .exits(0)
            .stages();
        assert_lands_within_one_percent(&rows);
        let rows = case.run(&format!("cache {flags} --patterns repeat,turn")).exits(0).cache_rows();
        assert!(rows.iter().all(|row| row["status"] == "ok" && row["reuse"] != "lost"));
    }
}

#[test]
#[ignore = "builds llama.cpp: cargo xtask test --all-servers"]
fn a_newer_llama_cpp_speaks_all_three_apis() {
    let (program, model) =
        (quoted(xtask::llama_from_source().unwrap()), quoted(xtask::model(Model::Dense).unwrap()));
    let server =
        Running::start(&format!("{program} -m {model} -t 1 -c 16384 --port {{port}}"), &[]);
    speaks_all_three(&server.url, "", 5000);
}

#[test]
#[ignore = "needs LiteLLM: cargo xtask test --all-servers"]
fn litellm_passes_all_three_apis_on() {
    let (case, server) =
        (Case::new(), Running::start(&llama(9222, Model::Dense, "-c 16384 -np 1"), &[]));
    let route = json!({"model": "openai/dense", "api_base": format!("{}/v1", server.url), "api_key": "none"});
    case.write(
        "gateway.yaml",
        json!({"model_list": [{"model_name": "dense", "litellm_params": route}]}).to_string(),
    );
    let line = format!(
        "{} --config {} --host 127.0.0.1 --port {{port}}",
        quoted(xtask::litellm().unwrap()),
        quoted(case.path("gateway.yaml"))
    );
    let gateway = Running::start(
        &line,
        &[&OFFLINE[..], &[("LITELLM_LOCAL_MODEL_COST_MAP", "True")]].concat(),
    );
    speaks_all_three(&gateway.url, "", 5000);
}
