//! vLLM. TensorRT-LLM has the same `/version`.

use prometheus_parse::Scrape;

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
    cached_appears_late: false,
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
    Identity {
        build: string(&version["version"]),
        block: block_size(server).await,
        ..listing::describe(server).await
    }
}

/// A hybrid model's blocks can have thousands of tokens.
async fn block_size(server: &Endpoint) -> Option<u64> {
    let metrics = server.http.peek_text(server.http.url("/metrics")).await?;
    let line = metrics.lines().find(|line| line.starts_with("vllm:cache_config_info"))?;
    let labels = Scrape::parse([Ok(line.to_owned())].into_iter()).ok()?.samples.pop()?.labels;
    labels
        .get("block_size")?
        .parse()
        .ok()
        .filter(|_| labels.get("enable_prefix_caching") != Some("False"))
}
