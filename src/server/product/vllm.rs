//! vLLM. TensorRT-LLM has the same `/version`.

use super::listing;
use super::meters::Names;
use crate::record::Identity;
use crate::server::endpoint::Endpoint;
use crate::server::json::string;
use crate::server::request::{Isolation, Request};
use crate::server::wire::Body;

pub const METERS: Names = Names {
    requests: "vllm:request_prefill_time_seconds_count",
    running: "vllm:num_requests_running",
    prompt_tokens: "vllm:prompt_tokens_total",
    cached_tokens: ["vllm:prompt_tokens_cached_total", "vllm:prefix_cache_hits_total"],
    prefill_seconds: "vllm:request_prefill_time_seconds_sum",
    decode_seconds: "vllm:request_decode_time_seconds_sum",
    queue_seconds: "vllm:request_queue_time_seconds_sum",
    drafted: "vllm:spec_decode_num_draft_tokens_total",
    accepted: "vllm:spec_decode_num_accepted_tokens_total",
    draft_steps: "vllm:spec_decode_num_drafts_total",
};

pub fn extend(body: &mut Body, request: &Request) {
    salt(body, request);
    body.optional.extend(request.wants_token_ids.then(|| ("return_token_ids".into(), true.into())));
}

pub fn salt(body: &mut Body, request: &Request) {
    let salt = request.isolation.as_ref().map(|isolation| match isolation {
        Isolation::Cold => rand::random::<u64>().to_string(),
        Isolation::Namespace(name) => name.clone(),
    });
    body.required.extend(salt.map(|salt| ("cache_salt".into(), salt.into())));
}

pub async fn describe(server: &Endpoint) -> Identity {
    let version = server.peek("/version").await;
    Identity { build: string(&version["version"]), ..listing::describe(server).await }
}
