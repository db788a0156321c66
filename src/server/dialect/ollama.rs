//! Ollama's native API: its `/v1` can neither set the window nor refuse to cut a prompt.

use serde_json::{Value, json};

use super::{Facts, Wire, object, openai, seconds, string};
use crate::record::Api;
use crate::server::stream::Reading;
use crate::server::{Request, Server};

pub fn wire(server: &Server, request: &Request) -> Wire {
    let mut required = openai::prompt_fields(server, request);
    let mut options = json!({
        "num_predict": request.max_tokens,
        "temperature": request.temperature,
        "seed": server.settings.seed,
    });
    // The same on every request: a change reloads the model and empties its cache.
    if let Some(window) = server.requested_window {
        options["num_ctx"] = window.into();
    }
    required.extend(object(
        json!({"stream": true, "truncate": false, "shift": false, "options": options}),
    ));
    let path = match server.settings.api {
        Api::Chat => "/api/chat",
        Api::Completion => {
            required.insert("raw".into(), true.into());
            "/api/generate"
        }
    };
    Wire { path, required, optional: Default::default() }
}

pub fn read(event: &Value, reading: &mut Reading) {
    let text = |chat: &str, completion: &str| {
        event["message"][chat].as_str().or(event[completion].as_str()).unwrap_or_default()
    };
    reading.output.push(reading.seconds, text("thinking", "thinking"), text("content", "response"));
    if event["done"] != true {
        return;
    }
    reading.ended = true;
    let reply = &mut reading.reply;
    reply.finish_reason = string(&event["done_reason"]).or(Some("stop".into()));
    // This includes cached tokens, although its duration covers only the computed ones.
    reply.prompt_tokens = event["prompt_eval_count"].as_u64();
    reply.output_tokens = event["eval_count"].as_u64();
    let duration = |name: &str| seconds(&event[name], 1e9);
    let (prefill, decode) = (duration("prompt_eval_duration"), duration("eval_duration"));
    let waiting = duration("total_duration")
        .map(|total| total - prefill.unwrap_or(0.0) - decode.unwrap_or(0.0));
    (reply.server.prefill_s, reply.server.decode_s, reply.server.waiting_s) =
        (prefill, decode, waiting);
}

async fn trained_window(server: &Server) -> Option<u64> {
    let shown: Value = server.http.post("/api/show", &json!({"model": server.model})).await.ok()?;
    let info = &shown["model_info"];
    info[format!("{}.context_length", info["general.architecture"].as_str()?)].as_u64()
}

pub async fn window_to_request(server: &Server, needed: Option<u64>) -> Option<u64> {
    [needed, trained_window(server).await].into_iter().flatten().min()
}

pub async fn describe(server: &Server) -> Facts {
    let peek = async |path| server.http.peek(server.http.url(path)).await;
    let (running, id) = (peek("/api/ps").await, server.model.as_deref().unwrap_or_default());
    let is_ours = |model: &&Value| model["name"] == id || model["name"] == format!("{id}:latest");
    let loaded = running["models"]
        .as_array()
        .and_then(|models| models.iter().find(is_ours))
        .unwrap_or(&Value::Null);
    let size = |name: &str| loaded[name].as_f64();
    Facts {
        build: string(&peek("/api/version").await["version"]),
        model: server.model.clone(),
        window: loaded["context_length"].as_u64(),
        trained_window: trained_window(server).await,
        gpu_share: size("size_vram")
            .zip(size("size").filter(|&all| all > 0.0))
            .map(|(on_gpu, all)| on_gpu / all),
        slots: None,
    }
}
