//! llama.cpp, its router, and ik_llama.cpp.

use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{SlotAction, Tokens, Wire, object, openai, seconds, string};
use crate::record::{Api, Drafts, Failure, Identity, MOST_STREAMS};
use crate::server::stream::Reading;
use crate::server::{Isolation, Rendered, Request, Server};

/// Without `/slots`, a busy slot shows only in that it does not answer.
const SLOT_PATIENCE: Duration = Duration::from_secs(3);

pub fn extend(wire: &mut Wire, request: &Request) {
    wire.optional.insert("return_progress".into(), true.into());
    wire.optional.extend(request.slot.map(|slot| ("id_slot".into(), slot.into())));
    if matches!(request.isolation, Some(Isolation::Cold)) {
        wire.required.insert("cache_prompt".into(), false.into());
    }
    if request.wants_token_ids {
        // A chat stream gives ids only beside probabilities.
        wire.optional.insert("n_probs".into(), 1.into());
    }
}

pub fn read(event: &Value, reading: &mut Reading) {
    let progress = &event["prompt_progress"];
    let count = |name: &str| progress[name].as_u64();
    if let (Some(processed), Some(cached), Some(total)) =
        (count("processed"), count("cache"), count("total"))
    {
        reading.prefill = Some((processed.saturating_sub(cached), total.saturating_sub(cached)));
        reading.add_progress(processed, seconds(&progress["time_ms"], 1e3).unwrap_or(0.0));
    }
    let Some(timings) = event.get("timings").filter(|timings| timings.is_object()) else { return };
    let reply = &mut reading.reply;
    reading.computed_tokens = timings["prompt_n"].as_u64();
    reply.cached_tokens = timings["cache_n"].as_u64().or(reply.cached_tokens);
    reply.output_tokens = timings["predicted_n"].as_u64().or(reply.output_tokens);
    reply.server.prefill_s = seconds(&timings["prompt_ms"], 1e3);
    reply.server.decode_s = seconds(&timings["predicted_ms"], 1e3);
    let drafts = timings["draft_n"].as_u64().zip(timings["draft_n_accepted"].as_u64());
    reply.drafts = drafts.map(|(proposed, accepted)| Drafts { proposed, accepted, steps: None });
}

/// The router needs the model on every call, and a plain server ignores it.
fn url(server: &Server, path: &str) -> Url {
    let mut url = server.http.url(path);
    if let Some(model) = &server.model {
        url.query_pairs_mut().append_pair("model", model);
    }
    url
}

pub async fn describe(server: &Server) -> Identity {
    let props = server.http.peek(url(server, "/props")).await;
    let listed = openai::describe(server).await;
    // A packager's shallow clone gives a small, false build number, so only its commit is kept.
    let without_false_number = |build: String| match build.split_once('-') {
        Some((number, commit)) if number.len() < "b1000".len() => commit.to_owned(),
        _ => build,
    };
    Identity {
        build: string(&props["build_info"]).map(without_false_number),
        model: string(&props["model_path"])
            .map(|path| path.rsplit(['/', '\\']).next().unwrap_or(&path).to_owned())
            .or(listed.model),
        window: props["default_generation_settings"]["n_ctx"].as_u64().filter(|&tokens| tokens > 0),
        slots: props["total_slots"].as_u64(),
        ..listed
    }
}

pub async fn render(server: &Server, request: &Request) -> Result<Rendered, Failure> {
    #[derive(Deserialize)]
    struct Templated {
        prompt: String,
    }
    let text = match server.settings.api {
        Api::Chat => {
            let body = server.with_extra_body(openai::prompt_fields(server, request));
            server.http.post::<Templated>("/apply-template", &body).await?.prompt
        }
        Api::Completion => request.plain_text(),
    };
    let mut body = openai::model_field(server);
    body.extend(object(json!({"content": text, "add_special": true})));
    Ok(Rendered {
        tokens: server.http.post::<Tokens>("/tokenize", &body.into()).await?.tokens,
        text,
    })
}

pub async fn act_on_slot(
    server: &Server,
    slot: usize,
    action: SlotAction,
) -> Result<Option<u64>, Failure> {
    let (name, bytes_key) = match action {
        SlotAction::Save => ("save", "n_written"),
        SlotAction::Erase => ("erase", ""),
        SlotAction::Restore => ("restore", "n_read"),
    };
    let mut url = url(server, &format!("/slots/{slot}"));
    url.query_pairs_mut().append_pair("action", name);
    let mut body = openai::model_field(server);
    // Always the same name, so that runs leave one file behind and not one each.
    body.insert("filename".into(), "ctxdive-slot.bin".into());
    let (_, answer) = server.http.fetch(url, Some(&body.into())).await?;
    Ok(serde_json::from_slice::<Value>(&answer).ok().and_then(|answer| answer[bytes_key].as_u64()))
}

pub async fn is_busy(server: &Server) -> bool {
    let slots = server.http.peek(url(server, "/slots")).await;
    slots.as_array().is_some_and(|slots| slots.iter().any(|slot| slot["is_processing"] == true))
}

/// Slots may share one pool, and attention then covers every cell up to the last one in use. What
/// earlier requests left in the other slots can make a short prefill twenty times slower.
pub async fn empty_slots(server: &Server) {
    let count = server.http.peek(url(server, "/props")).await["total_slots"].as_u64().unwrap_or(1);
    if count < 2 {
        return;
    }
    let slots = server.http.peek(url(server, "/slots")).await;
    let is_idle_and_used =
        |slot: &Value| slot["is_processing"] != true && !slot["id_task"].is_null();
    let stale = (0..count.min(MOST_STREAMS) as usize)
        .filter(|&id| slots.get(id).is_none_or(is_idle_and_used));
    // Erasing a slot needs --slot-save-path, so a word replaces its content.
    let overwrite = async |id| {
        let mut body = openai::model_field(server);
        body.extend(object(
            json!({"prompt": "Hello", "n_predict": 1, "cache_prompt": false, "id_slot": id}),
        ));
        let body = body.into();
        let sent = server.http.fetch(server.http.url("/completion"), Some(&body));
        timeout(SLOT_PATIENCE, sent).await.is_ok().then_some(id)
    };
    let emptied = join_all(stale.map(&overwrite)).await;
    // The first time, the word may land behind a slot that is still full.
    join_all(emptied.into_iter().flatten().map(&overwrite)).await;
}
