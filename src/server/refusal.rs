//! Error bodies, in every shape that servers use, become one typed failure.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::json;
use crate::record::{Failure, FailureKind, Limit};

/// What servers say when a prompt does not fit. `{W}` limits prompt and reply together, and `{P}`
/// the prompt alone. The prompt's own length is never read: vLLM gives only a lower bound for it.
const OVERFLOWS: [&str; 18] = [
    // llama.cpp, ik_llama.cpp
    r"exceeds the available context size \({W} tokens\)",
    r"exceeds the available context size",
    r"Context size has been exceeded",
    // vLLM, SGLang, OpenAI
    r"maximum context length (?:is|of) {W} tokens",
    r"longer than the maximum model length of {W}",
    r"model's (?:maximum )?context length \({W}",
    r"cannot be greater than max_model_len=(?:max_total_tokens=)?{W}",
    r"max_(?:completion_)?tokens must be at least 1, got (?:0|-\d+)",
    r"context length is only {W} tokens",
    r"exceeds the maximum allowed length \({P} tokens\)",
    r"supports at most {W} completion tokens",
    // Ollama
    r"input length exceeds the context length|longer than the context length currently available",
    // LM Studio
    r"n_keep: \d+ ?>= ?n_ctx: {W}",
    r"context length of only {W} tokens",
    // TensorRT-LLM
    r"should not exceed max_num_tokens \({P}\)",
    r"max_seq_len \({W}\) - `splited_prompt_len`",
    // The typed codes, for a message that says none of the above.
    r"exceed_context_size_error",
    r"context_length_exceeded",
];

/// Ollama and vLLM outlive the process that runs the model, and report its death.
const DEATHS: [&str; 6] = [
    "llama-server process has terminated",
    "no longer running",
    "an error was encountered while running the model",
    "runner has unexpectedly stopped",
    "runner process has terminated",
    "EngineCore encountered an issue",
];

const FAULTS: [&str; 9] = [
    "server_error",
    "server error",
    "internal",
    "api_error",
    "overloaded",
    "memory",
    "cuda",
    "alloc",
    "compute",
];

/// `head` is the status and the path that gave it, or None for an error inside a stream. `clean`
/// makes the server's words safe to keep.
pub fn classify(head: Option<(u16, &str)>, body: &str, clean: impl Fn(&str) -> String) -> Failure {
    let status = head.map(|(status, _)| status);
    let error = innermost(json::parse(body).unwrap_or_else(|| Value::from(body)));
    let words = words_of(&error);
    let said = match (head, clean(&words)) {
        (Some((status, path)), words) if words.is_empty() => {
            format!("HTTP {status} from {}", clean(path))
        }
        (Some((status, path)), words) => format!("HTTP {status} from {}: {words}", clean(path)),
        (None, words) => format!("an error inside the stream: {words}"),
    };
    let mut limit = None;
    let (kind, advice) = match status {
        Some(401 | 403) => (FailureKind::Unauthorized, ""),
        Some(413) => (
            FailureKind::TooLarge,
            "; this limits bytes, not tokens: raise the body size that the server or its proxy \
             takes (nginx: client_max_body_size)",
        ),
        Some(408 | 504 | 524) => (
            FailureKind::GatewayTimeout,
            "; a gateway gave up waiting for the server: raise its read time-out (nginx: \
             proxy_read_timeout)",
        ),
        Some(404 | 429 | 503) => (FailureKind::Other, ""),
        _ => match overflow(&format!("{words} {} {}", error["type"], error["code"])) {
            Some(found) => {
                limit = error["n_ctx"].as_u64().map(Limit::Window).or(found);
                (FailureKind::Overflow, "")
            }
            None if DEATHS.iter().any(|death| words.contains(death)) => (FailureKind::Crashed, ""),
            None => (FailureKind::Other, ""),
        },
    };
    let message =
        if advice.is_empty() { said } else { format!("{}{advice}", said.trim_end_matches('.')) };
    // Inside a stream there is no status to tell a refusal from a fault.
    let all = format!("{words} {} {}", error["type"], error["code"]).to_lowercase();
    let is_its_own_fault =
        error["code"].as_u64() >= Some(500) || FAULTS.iter().any(|word| all.contains(word));
    let is_refusal = status.map_or(!is_its_own_fault, |status| matches!(status, 400 | 422));
    Failure { kind, message, http_status: status, limit, is_refusal }
}

/// What to do about a 401 or 403.
pub fn key_advice(was_sent: bool) -> String {
    let advice = match was_sent {
        true => {
            "a key was sent, and the server does not accept it: check CTXDIVE_API_KEY, or wherever \
             you gave it"
        }
        false => "no key was sent: put the server's key in CTXDIVE_API_KEY",
    };
    // It pays for an account elsewhere, so no server gets it unasked.
    let is_set = std::env::var_os("OPENAI_API_KEY").is_some_and(|key| !key.is_empty());
    match (is_set, was_sent) {
        (true, _) => format!(
            "{advice}. OPENAI_API_KEY is set, but is sent only with --api-key-env OPENAI_API_KEY"
        ),
        (false, true) => advice.into(),
        (false, false) => format!("{advice}, or name its variable with --api-key-env"),
    }
}

/// Unwraps `error` and `detail`, a provider's error inside a gateway's, and JSON that a wrapper
/// such as Ollama has put in a string.
fn innermost(mut value: Value) -> Value {
    loop {
        let of_provider = value.pointer("/metadata/raw").or(value.pointer("/0/error"));
        if let Some(inner) =
            of_provider.filter(|inner| inner.is_object() || json::string(inner).is_some())
        {
            value = inner.clone();
        }
        let wrapped = ["/error", "/detail", "/response/error"]
            .into_iter()
            .find_map(|key| value.pointer(key).filter(|inner| !inner.is_null()));
        let quoted = value.as_str().and_then(json::parse).filter(Value::is_object);
        match wrapped
            .filter(|inner| inner.is_object() || !value["message"].is_string())
            .cloned()
            .or(quoted)
        {
            Some(inner) => value = inner,
            None => return value,
        }
    }
}

fn words_of(error: &Value) -> String {
    static TAG: LazyLock<Regex> = LazyLock::new(|| Regex::new("<[^>]*>").expect("a valid pattern"));
    match error.get("message").unwrap_or(error) {
        Value::String(page) if page.trim_start().starts_with('<') => {
            TAG.replace_all(page, " ").into_owned()
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Some if this is an overflow, with the limit if it names one.
fn overflow(words: &str) -> Option<Option<Limit>> {
    static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
        let pattern = |template: &str| {
            template.replace("{W}", r"(?<window>\d+)").replace("{P}", r"(?<prompt>\d+)")
        };
        OVERFLOWS
            .iter()
            .map(|template| Regex::new(&pattern(template)).expect("a valid pattern"))
            .collect()
    });
    let found = PATTERNS.iter().find_map(|pattern| pattern.captures(words))?;
    let number = |name| found.name(name)?.as_str().parse().ok();
    Some(number("window").map(Limit::Window).or(number("prompt").map(Limit::Prompt)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const WINDOW: Option<Limit> = Some(Limit::Window(4096));
    const PROMPT: Option<Limit> = Some(Limit::Prompt(4096));
    const MESSAGES: [(&str, Option<Limit>); 28] = [
        (
            "request (9000 tokens) exceeds the available context size (4096 tokens), try \
             increasing it",
            WINDOW,
        ),
        ("the request exceeds the available context size. try increasing it", None),
        ("Context size has been exceeded.", None),
        (
            "maximum context length is 4096 tokens. However, your prompt contains at least 4097 \
             input tokens",
            WINDOW,
        ),
        (
            "maximum context length is 4096 tokens. However, your prompt contains 900000 \
             characters",
            WINDOW,
        ),
        ("prompt (length 9000) is longer than the maximum model length of 4096", WINDOW),
        (
            "prompt (length 4096) plus the number of requested output tokens (at least 1) is \
             longer than the maximum model length of 4096",
            WINDOW,
        ),
        ("Input length (9000) exceeds model's maximum context length (4096)", WINDOW),
        ("max_tokens=9000 cannot be greater than max_model_len=4096", WINDOW),
        ("max_tokens must be at least 1, got 0. (parameter=max_tokens, value=0)", None),
        (
            "maximum context length is 4096 tokens. However, you requested 256 output tokens and \
             your prompt contains 4000 input tokens",
            WINDOW,
        ),
        (
            "You passed 4000 input tokens and requested 256 output tokens. However, the model's \
             context length is only 4096 tokens",
            WINDOW,
        ),
        (
            "is too large: 256. This model's maximum context length is 4096 tokens and your \
             request has 4000 input tokens",
            WINDOW,
        ),
        (
            "maximum context length is 4096 tokens. However, your request has 9000 input tokens",
            WINDOW,
        ),
        (
            "maximum context length is 4096 tokens. However, you requested 9256 tokens (9000 in \
             the messages, 256 in the completion)",
            WINDOW,
        ),
        (
            "maximum context length is 4096 tokens. However, your messages resulted in 9000 tokens",
            WINDOW,
        ),
        ("Input length (9000 tokens) exceeds the maximum allowed length (4096 tokens)", PROMPT),
        (
            "maximum context length is 4096 tokens on this server. You requested a total of 9256 \
             tokens",
            WINDOW,
        ),
        (
            "max_completion_tokens is too large: 9000.This model supports at most 4096 completion \
             tokens",
            WINDOW,
        ),
        ("The input (9000 tokens) is longer than the model's context length (4096 tokens)", WINDOW),
        ("maximum context length of 4096 tokens. You requested a total of 9256 tokens", WINDOW),
        ("the input length exceeds the context length", None),
        ("the prompt is longer than the context length currently available to the model", None),
        (
            "input length (9000 tokens) exceeds the model's maximum context length (4096 tokens)",
            WINDOW,
        ),
        ("greater than the context length (n_keep: 9000>= n_ctx: 4096)", WINDOW),
        (
            "Trying to keep the first 9000 tokens, but it is loaded with context length of only \
             4096 tokens",
            WINDOW,
        ),
        (
            "prompt length (9351.0), query length (0) should not exceed max_num_tokens (4096)",
            PROMPT,
        ),
        ("= max_seq_len (4096) - `splited_prompt_len` (9000)", WINDOW),
    ];

    fn read(status: Option<u16>, body: &str) -> (FailureKind, Option<Limit>) {
        let failure = classify(status.map(|status| (status, "/path")), body, str::to_owned);
        (failure.kind, failure.limit)
    }

    #[test]
    fn every_overflow_is_read_in_every_shape() {
        for (message, limit) in MESSAGES {
            let nested = json!({"error": {"message": message, "code": 400}}).to_string();
            let shapes = [
                json!({"error": message}).to_string(),
                json!({"error": nested}).to_string(),
                json!({"object": "error", "message": message, "code": null}).to_string(),
                json!({"error": "Bad Request", "message": message}).to_string(),
                json!({"detail": [{"msg": message}]}).to_string(),
                format!("<html><body>{message}</body></html>"),
                message.to_owned(),
                nested,
            ];
            for (body, status) in shapes
                .iter()
                .flat_map(|body| [Some(400), Some(500), None].map(|status| (body, status)))
            {
                assert_eq!(read(status, body), (FailureKind::Overflow, limit), "{body}");
            }
        }
    }

    #[test]
    fn typed_fields_need_no_known_wording() {
        let llama =
            json!({"error": {"type": "exceed_context_size_error", "message": "no", "n_ctx": 4096}});
        assert_eq!(read(Some(400), &llama.to_string()), (FailureKind::Overflow, WINDOW));
        let openai = json!({"error": {"code": "context_length_exceeded", "message": "no"}});
        assert_eq!(read(Some(400), &openai.to_string()), (FailureKind::Overflow, None));
    }

    #[test]
    fn other_errors_never_shrink_a_prompt() {
        for message in ["Compute error.", "CUDA out of memory", "Failed to parse input"] {
            assert_eq!(read(Some(500), message).0, FailureKind::Other);
        }
        assert_eq!(
            read(None, "EngineCore encountered an issue. See stack trace").0,
            FailureKind::Crashed
        );
        assert_eq!(read(Some(413), MESSAGES[0].0).0, FailureKind::TooLarge);
        assert_eq!(read(Some(429), MESSAGES[0].0).0, FailureKind::Other);
    }
}
