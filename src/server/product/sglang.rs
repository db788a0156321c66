//! SGLang, through its OpenAI-compatible API so that prompts pass the chat template.

use super::listing;
use super::meters::Names;
use crate::record::Identity;
use crate::server::endpoint::Endpoint;
use crate::server::json::string;
use crate::server::request::Request;
use crate::server::wire::Body;

pub const METERS: Names = Names {
    requests: "sglang:time_to_first_token_seconds_count",
    // Its gauge is refreshed only now and then, and would take our last request for a stranger's.
    running: "",
    prompt_tokens: "sglang:prompt_tokens_total",
    cached_tokens: ["sglang:cached_tokens_total", ""],
    cached_appears_late: true,
    prefill_seconds: "",
    decode_seconds: "",
    queue_seconds: "",
    drafted: "",
    accepted: "",
    draft_steps: "",
};

pub fn extend(body: &mut Body, request: &Request) {
    super::vllm::salt(body, request);
    body.optional.insert("return_spec_tokens_details".into(), true.into());
}

pub async fn describe(server: &Endpoint) -> Identity {
    let mut info = server.peek("/server_info").await;
    if info.is_null() {
        info = server.peek("/get_server_info").await;
    }
    let listed = listing::describe(server).await;
    // The listed length ignores the cache pool, which is often smaller.
    let limits = ["max_req_len", "max_req_input_len", "max_total_num_tokens"]
        .map(|name| info[name].as_u64());
    Identity {
        build: string(&info["version"]),
        counts_cached: info["enable_cache_report"] == true,
        window: limits.into_iter().chain([listed.window]).flatten().min(),
        ..listed
    }
}
