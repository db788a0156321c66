//! llama.cpp, its router, and ik_llama.cpp.

use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};

use super::slots::{MARK, Slots};
use super::{Tokens, Wire, object, openai, seconds, string};
use crate::record::{Api, Drafts, Failure, Identity};
use crate::server::stream::Reading;
use crate::server::{Isolation, Rendered, Request, Server};

pub fn extend(wire: &mut Wire, request: &Request, slots: Option<&Slots>) {
    wire.optional.insert(MARK.0.into(), MARK.1.into());
    wire.optional.insert("return_progress".into(), true.into());
    let slot = slots.zip(request.pinned_stream).map(|(slots, stream)| slots.of_stream(stream));
    wire.optional.extend(slot.map(|slot| ("id_slot".into(), slot.into())));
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
        reading.set_prefill(processed.saturating_sub(cached), total.saturating_sub(cached));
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
pub fn url(server: &Server, path: &str) -> Url {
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
