//! The server setting to change, in each server's own words.

use crate::judge::findings::{CacheState, LargerWindow};
use crate::measure::stress::GaveOut;
use crate::record::{Dialect, Identity};
use crate::text::grouped;

pub fn larger_window(&LargerWindow { ref server, needed, streams }: &LargerWindow) -> String {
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
            "Start SGLang with --context-length {size}, and raise --mem-fraction-static if its \
             pool is smaller."
        ),
        Dialect::Ollama if server.window_was_asked_for => {
            format!("Ask for more with --window {size}.")
        }
        Dialect::Ollama => format!(
            "Start Ollama with OLLAMA_CONTEXT_LENGTH={size}, unless the model's own num_ctx sets \
             the window, or try it first with --window {size}."
        ),
        Dialect::LmStudio => format!("Load the model with a context length of {size}."),
        Dialect::TensorrtLlm => format!(
            "Start it with --max_seq_len {size}, and raise --max_num_tokens or enable chunked \
             prefill."
        ),
        Dialect::Koboldcpp => format!("Start KoboldCpp with --contextsize {size}."),
        Dialect::Tabbyapi => format!("Load the model with a max_seq_len and cache_size of {size}."),
        Dialect::MlxLm | Dialect::Openai => format!("Raise the server's context length to {size}."),
    }
}

/// Where the size that would do is not known.
pub fn any_larger_window(server: &Identity) -> &'static str {
    match server.dialect {
        Dialect::Ollama if !server.window_was_asked_for => {
            " Raise OLLAMA_CONTEXT_LENGTH, or try a larger --window first."
        }
        _ => " Give the server a larger window, or send less.",
    }
}

pub fn cached_count(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Vllm => " Start vLLM with --enable-prompt-tokens-details.",
        Dialect::Sglang => " Start SGLang with --enable-cache-report.",
        Dialect::TensorrtLlm => " TensorRT-LLM reports it from release 1.3.",
        Dialect::Openai => {
            " Behind a gateway, vLLM needs --enable-prompt-tokens-details and SGLang \
             --enable-cache-report."
        }
        _ => "",
    }
}

pub fn more_conversations(server: &Identity) -> &'static str {
    match server.dialect {
        Dialect::LlamaCpp if server.has_checkpoint_flags && server.slots > Some(1) => {
            "If its slots share one pool, conversations evict each other there: raise -c to hold \
             them all, or use -np 1 so that --cache-ram keeps the idle ones."
        }
        Dialect::LlamaCpp if server.has_checkpoint_flags => {
            "Raise --cache-ram, or give it more slots with -np and a -c that holds them all."
        }
        Dialect::LlamaCpp | Dialect::IkLlamaCpp => {
            "Give it more slots with -np and a -c that holds them all, or use a newer build, which \
             keeps idle conversations in host memory."
        }
        Dialect::Ollama => {
            "Raise OLLAMA_NUM_PARALLEL to keep more conversations. Those that begin alike still \
             share a slot."
        }
        _ => {
            "Its cache is too small to hold them all, or a gateway sent them to different replicas."
        }
    }
}

pub fn lost_cache(&CacheState { ref server, is_on, is_direct }: &CacheState) -> String {
    if server.dialect.is_llama_cpp() {
        let cause = if is_on {
            "The cache is on, so this is most likely"
        } else {
            "Unless its prompt cache is turned off, this is"
        };
        let remedy = match (server.has_checkpoint_flags, server.dialect) {
            (true, _) => "Try more --ctx-checkpoints, or for a sliding window --swa-full.",
            (_, Dialect::LlamaCpp) => "Use a newer build, or for a sliding window --swa-full.",
            _ => "Try a newer build.",
        };
        return format!(
            "{cause} a hybrid or sliding-window model, which can rewind only to a checkpoint. \
             {remedy}"
        );
    }
    let own = match server.dialect {
        _ if is_on => {
            "The cache is on, so it may be too small, or the model may be unable to rewind."
        }
        Dialect::Vllm => "Check that --no-enable-prefix-caching is not set.",
        Dialect::Sglang => "Check that --disable-radix-cache is not set.",
        Dialect::TensorrtLlm => "Check kv_cache_config.enable_block_reuse.",
        Dialect::MlxLm => "Check --prompt-cache-size and --prompt-cache-bytes.",
        // Its cache has no switch.
        Dialect::Ollama => {
            return "The model may be unable to rewind, as hybrid and sliding-window models are, \
                    or other requests may have come between."
                .into();
        }
        _ => "Check that the server's prompt cache is on.",
    };
    let gateway = " Replicas behind a gateway look just like a broken cache, so try one directly.";
    format!("{own}{}", if is_direct { "" } else { gateway })
}

/// Follows "For 4 sessions,".
pub fn more_sessions(server: &Identity, sessions: u64, depth: u64) -> String {
    // A slot's own window leaves a session fifteen sixteenths, less a reply.
    let each = ((depth + 256) * 16 / 15).next_multiple_of(1024);
    let all = grouped(each * sessions);
    match server.dialect {
        Dialect::LlamaCpp | Dialect::IkLlamaCpp => {
            let idle = if server.has_checkpoint_flags {
                ", or keep idle ones in a larger --cache-ram"
            } else {
                ""
            };
            format!("start llama-server with -np {sessions} -c {}{idle}.", each * sessions)
        }
        Dialect::Ollama => format!(
            "start Ollama with OLLAMA_NUM_PARALLEL={sessions} and OLLAMA_CONTEXT_LENGTH={each}. \
             Sessions that begin alike share a slot all the same, unless OLLAMA_MULTIUSER_CACHE=1 \
             is set, which crashes some models."
        ),
        Dialect::Vllm => format!(
            "its KV cache must hold {all} tokens: raise --gpu-memory-utilization, or use \
             --kv-cache-dtype fp8."
        ),
        Dialect::Sglang => format!(
            "its pool must hold {all} tokens: raise --mem-fraction-static, or use \
             --enable-hierarchical-cache."
        ),
        Dialect::MlxLm => format!(
            "raise --prompt-cache-size to {sessions}, and --prompt-cache-bytes to hold {all} \
             tokens."
        ),
        _ => format!(
            "it must take that many requests at once, and its cache must hold {all} tokens."
        ),
    }
}

/// The same where the sessions fit, and only wait for each other.
pub fn under_load(what: GaveOut, server: &Identity) -> String {
    match (what, server.dialect) {
        (GaveOut::Decode, _) => {
            format!("prefills must take less from the replies: {}", smaller_batches(server))
        }
        (_, Dialect::Ollama) => {
            "raise OLLAMA_NUM_PARALLEL if turns wait for each other, or else add a replica.".into()
        }
        (_, Dialect::LlamaCpp | Dialect::IkLlamaCpp) => {
            "it needs a faster prefill: try a larger -ub, or add a replica.".into()
        }
        (_, Dialect::Vllm) => "it needs a faster prefill: try a larger --max-num-batched-tokens, \
                               or add a replica."
            .into(),
        _ => "it needs a faster prefill, or a replica.".into(),
    }
}

pub fn smaller_batches(server: &Identity) -> &'static str {
    match server.dialect {
        Dialect::LlamaCpp | Dialect::IkLlamaCpp => "try a smaller -b, such as -b 256 -ub 256.",
        Dialect::Vllm => "try a smaller --max-num-batched-tokens.",
        Dialect::Sglang => "try --enable-mixed-chunk with a smaller --chunked-prefill-size.",
        Dialect::Ollama => "try a smaller num_batch.",
        _ => "have it prefill in smaller pieces, if it can.",
    }
}

pub fn more_at_once(server: &Identity) -> &'static str {
    match server.dialect {
        Dialect::LlamaCpp | Dialect::IkLlamaCpp => {
            "Give it more slots with -np, and a -c that holds them all."
        }
        Dialect::Ollama => "Raise OLLAMA_NUM_PARALLEL.",
        Dialect::Vllm => "Raise --max-num-seqs.",
        Dialect::Sglang => "Raise --max-running-requests.",
        _ => "Let it run more at once, if it can.",
    }
}
