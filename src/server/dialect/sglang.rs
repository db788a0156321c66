//! SGLang, through its OpenAI-compatible API so that prompts pass the chat template.

use serde_json::Value;

use super::{Wire, openai, string};
use crate::record::{Drafts, Identity};
use crate::server::meters::Names;
use crate::server::stream::Reading;
use crate::server::{Request, Server};

pub const METERS: Names = Names {
    requests: "sglang:time_to_first_token_seconds_count",
    // Its gauge is refreshed only now and then, and would take our last request for a stranger's.
    running: "",
    prompt_tokens: "sglang:prompt_tokens_total",
    cached_tokens: ["sglang:cached_tokens_total", ""],
    prefill_seconds: "",
    decode_seconds: "",
    queue_seconds: "",
    drafted: "",
    accepted: "",
    draft_steps: "",
};

pub fn extend(wire: &mut Wire, request: &Request) {
    super::vllm::salt(wire, request);
    wire.optional.insert("return_spec_tokens_details".into(), true.into());
}

pub fn read(event: &Value, reading: &mut Reading) {
    let details = &event["sglext"]["spec_tokens_details"];
    let count = |name: &str| details[name].as_u64();
    let proposed = count("spec_num_proposed_drafts").or(count("spec_draft_token_num"));
    let accepted = count("spec_num_correct_drafts").or(count("spec_accept_token_num"));
    if let Some((proposed, accepted)) = proposed.zip(accepted) {
        reading.reply.drafts = Some(Drafts { proposed, accepted, steps: count("spec_verify_ct") });
    }
}

pub async fn describe(server: &Server) -> Identity {
    let mut info = server.http.peek(server.http.url("/server_info")).await;
    if info.is_null() {
        info = server.http.peek(server.http.url("/get_server_info")).await;
    }
    let listed = openai::describe(server).await;
    // The listed length ignores the cache pool, which is often smaller.
    let limits = ["max_req_len", "max_req_input_len", "max_total_num_tokens"]
        .map(|name| info[name].as_u64());
    Identity {
        build: string(&info["version"]),
        window: limits.into_iter().chain([listed.window]).flatten().min(),
        ..listed
    }
}
