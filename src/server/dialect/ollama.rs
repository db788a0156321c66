//! Ollama's native API: its `/v1` can neither set the window nor refuse to cut a prompt.

use serde_json::{Value, json};

use super::{Wire, object, openai, seconds, string};
use crate::record::{Api, Identity};
use crate::server::stream::Reading;
use crate::server::{Request, Server};

pub fn wire(server: &Server, request: &Request) -> Wire {
    let mut required = openai::prompt_fields(server, request);
    required
        .get_mut("messages")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .for_each(make_native);
    let mut options = json!({
        "num_predict": request.max_tokens,
        "temperature": request.temperature,
        "seed": server.settings.seed,
    });
    // The same on every request: a change reloads the model and empties its cache.
    if let Some(window) = server.settings.window {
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

/// The native API takes text and images apart, and a tool's arguments as an object.
fn make_native(message: &mut Value) {
    if let Some(parts) = message["content"].as_array().cloned() {
        message["images"] = parts.iter().filter_map(inline_image).collect();
        message["content"] =
            parts.iter().filter_map(|part| part["text"].as_str()).collect::<String>().into();
    }
    if let Some(reasoning) = string(&message["reasoning_content"]).or(string(&message["reasoning"]))
    {
        message["thinking"] = reasoning.into();
    }
    let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
    for arguments in calls.filter_map(|call| call.pointer_mut("/function/arguments")) {
        if let Some(parsed) = arguments.as_str().and_then(|text| serde_json::from_str(text).ok()) {
            *arguments = parsed;
        }
    }
}

pub fn left_out(request: &Request) -> Option<&'static str> {
    let mut parts = request.messages.iter().filter_map(|it| it["content"].as_array()).flatten();
    let is_lost = |part: &Value| !part["text"].is_string() && inline_image(part).is_none();
    parts.any(is_lost).then_some("sound, a file or a picture's address")
}

fn inline_image(part: &Value) -> Option<&str> {
    Some(part["image_url"]["url"].as_str()?.split_once("base64,")?.1)
}

pub fn read(event: &Value, reading: &mut Reading) {
    reading.output.reasoning_key = "thinking";
    openai::read_tool_calls(&event["message"], &mut reading.output);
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
    let shown = server.http.ask("/api/show", &json!({"model": server.model})).await?;
    let info = &shown["model_info"];
    info[format!("{}.context_length", info["general.architecture"].as_str()?)].as_u64()
}

pub async fn describe(server: &Server) -> Identity {
    let peek = async |path| server.http.peek(server.http.url(path)).await;
    let (running, id) = (peek("/api/ps").await, server.model.as_deref().unwrap_or_default());
    let is_ours = |model: &&Value| model["name"] == id || model["name"] == format!("{id}:latest");
    let loaded = running["models"]
        .as_array()
        .and_then(|models| models.iter().find(is_ours))
        .unwrap_or(&Value::Null);
    let size = |name: &str| loaded[name].as_f64();
    let is_asked_for = server.settings.window.is_some()
        || server.settings.extra_body.get("options").is_some_and(|it| it["num_ctx"].is_number());
    Identity {
        window_was_asked_for: is_asked_for,
        cuts_for_others: !is_asked_for,
        build: string(&peek("/api/version").await["version"]),
        model: server.model.clone(),
        window: loaded["context_length"].as_u64(),
        trained_window: trained_window(server).await,
        gpu_share: size("size_vram")
            .zip(size("size").filter(|&all| all > 0.0))
            .map(|(on_gpu, all)| on_gpu / all),
        ..Identity::default()
    }
}
