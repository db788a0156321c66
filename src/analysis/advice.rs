//! The server setting to change, in each server's own words.

use crate::record::{Dialect, Identity, Sample, Visit};
use crate::text::grouped;

/// More cached tokens than a template alone accounts for.
const LEAST_HIT: u64 = 512;

/// How to make room for a prompt and reply of `needed` tokens on each stream.
pub fn larger_window(server: &Identity, needed: u64, streams: u64) -> String {
    let size = needed.next_multiple_of(1024);
    if let Some(trained) = server.trained_window.filter(|&trained| {
        needed > trained && server.window.is_some_and(|window| window >= trained)
    }) {
        return format!(
            "The model itself was trained for {} tokens, so use a model with a longer context.",
            grouped(trained)
        );
    }
    match server.dialect {
        Dialect::LlamaCpp | Dialect::IkLlamaCpp if streams > 1 || server.slots > Some(1) => {
            format!(
                "Start llama-server with -c {} -np {streams}: slots divide or share the window.",
                size * streams
            )
        }
        Dialect::LlamaCpp | Dialect::IkLlamaCpp => format!("Start llama-server with -c {size}."),
        Dialect::Vllm => format!("Start vLLM with --max-model-len {size}."),
        Dialect::Sglang => format!(
            "Start SGLang with --context-length {size}, and raise --mem-fraction-static if its pool is smaller."
        ),
        Dialect::Ollama if server.window_was_asked_for => {
            format!("Ask for more with --window {size}.")
        }
        Dialect::Ollama => format!(
            "Start Ollama with OLLAMA_CONTEXT_LENGTH={size}, unless the model's own num_ctx sets the window, or try it first with --window {size}."
        ),
        Dialect::LmStudio => format!("Load the model with a context length of {size}."),
        Dialect::TensorrtLlm => format!(
            "Start it with --max_seq_len {size}, and raise --max_num_tokens or enable chunked prefill."
        ),
        Dialect::MlxLm | Dialect::Openai => format!("Raise the server's context length to {size}."),
    }
}

pub fn cached_count(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Vllm => "Start vLLM with --enable-prompt-tokens-details.",
        Dialect::Sglang => "Start SGLang with --enable-cache-report.",
        Dialect::Ollama | Dialect::LmStudio => "It has no setting that turns the count on.",
        Dialect::TensorrtLlm => "TensorRT-LLM reports it from release 1.3.",
        _ => {
            "Behind a gateway, vLLM needs --enable-prompt-tokens-details and SGLang --enable-cache-report."
        }
    }
}

pub fn more_conversations(server: &Identity) -> &'static str {
    match server.dialect {
        Dialect::LlamaCpp | Dialect::IkLlamaCpp if server.slots > Some(1) => {
            "Its slots share one pool, in which conversations evict each other: raise -c to hold them all, or use -np 1 so that --cache-ram keeps the idle ones."
        }
        Dialect::LlamaCpp | Dialect::IkLlamaCpp => {
            "Give it more slots with -np, or use a build with --cache-ram and raise that."
        }
        Dialect::Ollama => "Raise OLLAMA_NUM_PARALLEL to keep more conversations.",
        _ => {
            "Its cache is too small to hold them all, or a gateway sent them to different replicas."
        }
    }
}

pub fn has_hit(visit: &Visit) -> bool {
    let mut replies = visit.samples.iter().chain(&visit.probes).filter_map(Sample::accepted);
    replies.any(|reply| reply.cached_tokens > Some(LEAST_HIT))
}

/// `is_on` says that some other request has hit the cache.
pub fn lost_cache(dialect: Dialect, is_on: bool) -> String {
    let own = match dialect {
        _ if is_on && dialect.is_llama_cpp() => {
            return "The cache is on, so this is most likely a hybrid or sliding-window model, which can rewind only to a checkpoint. Try more --ctx-checkpoints, --swa-full or a newer build.".into();
        }
        _ if is_on => {
            "The cache is on, so it may be too small, or the model may be unable to rewind."
        }
        Dialect::LlamaCpp | Dialect::IkLlamaCpp => {
            "Check that --no-cache-prompt is not set. A hybrid or sliding-window model can rewind only to a checkpoint: use a recent build with --ctx-checkpoints, or --swa-full."
        }
        Dialect::Vllm => "Check that --no-enable-prefix-caching is not set.",
        Dialect::Sglang => "Check that --disable-radix-cache is not set.",
        Dialect::TensorrtLlm => "Check kv_cache_config.enable_block_reuse.",
        Dialect::MlxLm => "Check --prompt-cache-size and --prompt-cache-bytes.",
        _ => "Check that the server's prompt cache is on.",
    };
    format!("{own} Replicas behind a gateway look just like a broken cache, so try one directly.")
}
