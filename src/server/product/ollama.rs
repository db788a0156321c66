//! Ollama, which loads a model only when it is first asked.

use serde_json::{Value, json};

use crate::record::Identity;
use crate::server::endpoint::Endpoint;
use crate::server::json::{object, string};
use crate::server::request::Request;
use crate::server::wire;

async fn trained_window(server: &Endpoint) -> Option<u64> {
    let shown = server.http.ask("/api/show", &json!({"model": server.recipient.model})).await?;
    let info = &shown["model_info"];
    info[format!("{}.context_length", info["general.architecture"].as_str()?)].as_u64()
}

pub async fn describe(server: &Endpoint) -> Identity {
    let peek = async |path| server.peek(path).await;
    let (running, id) =
        (peek("/api/ps").await, server.recipient.model.as_deref().unwrap_or_default());
    let is_ours = |model: &&Value| model["name"] == id || model["name"] == format!("{id}:latest");
    let loaded = running["models"]
        .as_array()
        .and_then(|models| models.iter().find(is_ours))
        .unwrap_or(&Value::Null);
    let size = |name: &str| loaded[name].as_f64();
    let settings = &server.recipient.settings;
    let has_its_own =
        settings.extra_body.get("options").is_some_and(|it| it["num_ctx"].is_number());
    // Only its native API takes a window.
    let is_asked_for = (settings.window.is_some() || has_its_own) && !settings.api.is_converted();
    Identity {
        window_was_asked_for: is_asked_for,
        cuts_for_others: !is_asked_for,
        build: string(&peek("/api/version").await["version"]),
        model: server.recipient.model.clone(),
        window: loaded["context_length"].as_u64(),
        trained_window: trained_window(server).await,
        gpu_share: size("size_vram")
            .zip(size("size").filter(|&all| all > 0.0))
            .map(|(on_gpu, all)| on_gpu / all),
        ..Identity::default()
    }
}

/// A chat as its template makes it. A version without this debugging field makes one token instead.
pub async fn templated(server: &Endpoint, request: &Request) -> Option<String> {
    let mut body = wire::write(&server.recipient, request);
    body.required.extend(object(json!({"stream": false, "_debug_render_only": true})));
    let answer = server.http.ask(&body.path.clone(), &server.recipient.seal(body)).await?;
    string(&answer["_debug_info"]["rendered_template"])
}
