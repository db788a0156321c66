//! vLLM. SGLang has the same tokenizer call, and TensorRT-LLM the same `/version`.

use serde_json::Value;

use super::{Tokens, Wire, openai, seconds, string};
use crate::record::{Drafts, Failure, Identity};
use crate::server::meters::Names;
use crate::server::stream::Reading;
use crate::server::{Isolation, Request, Server};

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

pub fn extend(wire: &mut Wire, request: &Request) {
    salt(wire, request);
    wire.optional.extend(request.wants_token_ids.then(|| ("return_token_ids".into(), true.into())));
}

pub fn salt(wire: &mut Wire, request: &Request) {
    let salt = request.isolation.as_ref().map(|isolation| match isolation {
        Isolation::Cold => rand::random::<u64>().to_string(),
        Isolation::Namespace(name) => name.clone(),
    });
    wire.required.extend(salt.map(|salt| ("cache_salt".into(), salt.into())));
}

pub fn read(event: &Value, reading: &mut Reading) {
    let ids = event["choices"][0]["token_ids"].as_array().into_iter().flatten();
    reading.output.token_ids.extend(ids.filter_map(|id| id.as_u64().map(|id| id as u32)));
    let Some(metrics) = event.get("metrics").filter(|metrics| metrics.is_object()) else { return };
    let reply = &mut reading.reply;
    // Counted from scheduling, so this is the prefill and leaves the queue out.
    reply.server.prefill_s = seconds(&metrics["time_to_first_token_ms"], 1e3);
    reply.server.decode_s = seconds(&metrics["generation_time_ms"], 1e3);
    reply.server.waiting_s = seconds(&metrics["queue_time_ms"], 1e3);
    let count = |name: &str| metrics["speculative_decoding"][name].as_u64();
    let drafts = count("num_draft_tokens").zip(count("num_accepted_draft_tokens"));
    reply.drafts = drafts.map(|(proposed, accepted)| Drafts {
        proposed,
        accepted,
        steps: count("num_spec_steps"),
    });
}

pub async fn describe(server: &Server) -> Identity {
    let version = server.http.peek(server.http.url("/version")).await;
    Identity { build: string(&version["version"]), ..openai::describe(server).await }
}

pub async fn tokenize(server: &Server, request: &Request) -> Result<Vec<u32>, Failure> {
    let body = server.with_extra_body(openai::prompt_fields(server, request));
    Ok(server.http.post::<Tokens>("/tokenize", &body).await?.tokens)
}
