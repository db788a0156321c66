//! Servers that do not run on a CPU, scripted from their documentation.

use std::sync::Mutex;

use serde_json::{Value, json};

use crate::rig::*;

/// Answers these paths with these bodies, and generations with `script`.
fn serving(
    pages: Value,
    script: impl Fn(&Seen, Completion) -> Answer + Send + Sync + 'static,
) -> Scripted {
    let model = FakeModel::default();
    Scripted::start(move |seen| match pages.get(&seen.path) {
        Some(Value::Bool(true)) => Answer::status(200, json!({"tokens": seen.tokens()})),
        _ if seen.is_generation() => model.answer(seen, |completion| script(seen, completion)),
        page => page
            .or(pages.get("*"))
            .map_or(Answer::status(404, ""), |page| Answer::status(200, page)),
    })
}

#[test]
fn sglang_is_limited_by_its_pool_and_names_its_cache_flag() {
    let pages = json!({
        "/v1/models": {"data": [{"id": "m", "owned_by": "sglang", "max_model_len": 131072}]},
        "/server_info": {"version": "1.0.1", "max_req_len": 6000, "api_key": "never stored"},
        "/tokenize": true,
    });
    let drafts = json!({"sglext": {"spec_tokens_details": {"spec_num_proposed_drafts": 30, "spec_num_correct_drafts": 15}}});
    let server = serving(pages, move |_, completion| {
        Completion { cached_tokens: None, extra: drafts.clone(), ..completion }.send()
    });
    let rows = server
        .run("--targets 3000,8000")
        .exits(0)
        .says("SGLang 1.0.1, m, window 6,000")
        .says("--enable-cache-report")
        .stages();
    assert_eq!(column(&rows, "effective_depth"), json!([3000, 5972]));
    assert_eq!((&rows[1]["draft_accept_rate"], &rows[1]["cache_n"]), (&json!(0.5), &json!(null)));
}

#[test]
fn lm_studio_is_recognised_although_every_path_answers() {
    let pages = json!({
        "/v1/models": {"data": [{"id": "m", "owned_by": "organization_owner"}]},
        "/api/v1/models": {"models": [{"key": "m", "max_context_length": 32768, "loaded_instances": [{"id": "m", "config": {"context_length": 4096}}]}]},
        "*": {"error": "Unexpected endpoint or method."},
    });
    let rows = serving(pages, |_, completion| completion.send())
        .run("--targets 8000")
        .exits(0)
        .says("LM Studio, m, window 4,096")
        .stages();
    assert_within(&rows[0]["effective_depth"], 4072.0 * 0.98..=4072.0);
}

#[test]
fn ik_llama_cpp_gives_its_reuse_away_through_computed_tokens() {
    let pages = json!({
        "/v1/models": {"data": [{"id": "m", "owned_by": "llamacpp"}]},
        "/props": {"n_ctx": 16384, "default_generation_settings": {"n_ctx": 8192}},
    });
    let server = serving(pages, |_, completion| {
        let extra = json!({"timings": {"prompt_n": completion.prompt_tokens - completion.cached_tokens.unwrap()}});
        Completion { cached_tokens: None, extra, ..completion }.send()
    });
    let rows =
        server.run("--targets 4500,7000").exits(0).says("ik_llama.cpp, m, window 8,192").stages();
    assert_eq!(
        (&rows[1]["reuse"], &rows[1]["sources"]["reuse"]),
        (&json!("full"), &json!("server"))
    );
}

#[test]
fn a_strict_server_loses_optional_fields_in_the_warm_up_only() {
    let pages = json!({"/v1/models": {"data": [{"id": "m", "owned_by": "tensorrt_llm"}]}, "/version": {"version": "1.3"}});
    let server = serving(pages, |seen, completion| {
        match ["ignore_eos", "max_tokens", "min_tokens"].map(|field| seen.body.get(field).is_some())
        {
            [true, ..] => Answer::status(
                422,
                json!({"detail": [{"loc": ["body", "ignore_eos"], "msg": "Extra inputs are not permitted"}]}),
            ),
            [_, true, _] => Answer::status(
                400,
                json!({"error": {"message": "Use 'max_completion_tokens' instead."}}),
            ),
            [.., true] => Answer::status(400, "Bad request"),
            _ if completion.prompt_tokens > 4000 => Answer::status(500, "no `seed` today"),
            _ => completion.send(),
        }
    });
    let ran = server
        .run(r#"--targets 2000,5000 --extra-body '{"top_k": 5}'"#)
        .exits(1)
        .says("TensorRT-LLM 1.3")
        .notes("ignore_eos, max_tokens, min_tokens");
    assert_eq!(column(&ran.stages(), "status"), json!(["ok", "failed"]));
    let sent = server.generations();
    assert_eq!(sent.iter().filter(|seen| seen.tokens().len() > 4000).count(), 1);
    assert!(sent.iter().all(|seen| seen.body["top_k"] == 5 && seen.body["seed"] == 42));
}

#[test]
fn llama_swap_is_passed_through_to_the_real_server() {
    let upstream = Running::start(&llama(9222, Model::Dense, "-c 8192"), &[]);
    let url = upstream.url.clone();
    let swap = Scripted::start(move |seen| match seen.path.strip_prefix("/upstream/big") {
        Some(path) => Answer::Forward { url: format!("{url}{path}"), body: seen.body.clone() },
        None if seen.is_generation() => Answer::forward(seen, &url),
        None => Answer::status(
            200,
            json!({"data": [{"id": "big", "owned_by": "llama-swap"}, {"id": "small", "owned_by": "llama-swap"}]}),
        ),
    });
    swap.run("").exits(2).says("big small");
    assert_eq!(
        swap.run("--model big --targets 5000").exits(0).says("window 8,192").stages()[0]["effective_depth"],
        5000
    );
    // Only the ordinary route applies an alias's own settings.
    assert!(
        swap.generations()
            .iter()
            .all(|seen| seen.path == "/v1/chat/completions" && seen.body["model"] == "big")
    );
    assert!(swap.seen().iter().any(|seen| seen.path == "/upstream/big/tokenize"));
}

#[test]
fn counters_are_used_only_when_they_moved_for_our_request_alone() {
    for (strangers, cache_n) in [(0, true), (1, false)] {
        let (model, totals) = (FakeModel::default(), Mutex::new([0; 3]));
        let server = Scripted::start(move |seen| match seen.path.as_str() {
            "/v1/models" => Answer::status(200, json!({"data": [{"id": "m", "owned_by": "vllm"}]})),
            "/metrics" => {
                let names = [
                    "request_prefill_time_seconds_count",
                    "prompt_tokens_total",
                    "prompt_tokens_cached_total",
                ];
                let lines = names
                    .iter()
                    .zip(*totals.lock().unwrap())
                    .map(|(name, total)| format!("vllm:{name}{{engine=\"0\"}} {total}.0\n"));
                Answer::status(200, lines.collect::<String>())
            }
            _ if seen.is_generation() => model.answer(seen, |completion| {
                let rise = [
                    1 + strangers,
                    completion.prompt_tokens + 50 * strangers,
                    completion.cached_tokens.unwrap(),
                ];
                totals
                    .lock()
                    .unwrap()
                    .iter_mut()
                    .zip(rise)
                    .for_each(|(total, rise)| *total += rise);
                Completion { cached_tokens: None, ..completion }.send()
            }),
            _ => Answer::status(404, ""),
        });
        let rows = server.run("--targets 2000,4000").exits(0).stages();
        assert_eq!(
            (rows[1]["cache_n"].is_number(), has_finding(&rows, "server_busy")),
            (cache_n, !cache_n)
        );
    }
}

#[test]
fn vllms_own_times_and_drafts_are_read_from_its_reply() {
    let server = Scripted::openai(|_, completion| {
        let drafts =
            json!({"num_draft_tokens": 40, "num_accepted_draft_tokens": 10, "num_spec_steps": 13});
        let metrics = json!({"time_to_first_token_ms": 250.0, "generation_time_ms": 460.0, "speculative_decoding": drafts});
        Completion { extra: json!({"metrics": metrics}), ..completion.claiming(250.0, 20.0) }.send()
    });
    let rows = server.run("--targets 2000 --samples 1 --no-recall").exits(0).stages();
    let figures =
        ["prompt_ms", "predicted_per_second", "draft_accept_rate"].map(|key| &rows[0][key]);
    assert_eq!(figures, [250.0, 50.0, 0.25]);
}
