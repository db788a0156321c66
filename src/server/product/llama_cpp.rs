//! llama.cpp, its router, and ik_llama.cpp.

use super::listing;
use super::slots::{LARGEST_JUMP, MARK, Slots};
use crate::record::{Api, Dialect, Identity};
use crate::server::endpoint::Endpoint;
use crate::server::json::string;
use crate::server::request::{Isolation, Request};
use crate::server::wire::Body;

pub fn extend(body: &mut Body, request: &Request, slots: Option<&Slots>) {
    body.optional.insert(MARK.0.into(), MARK.1.into());
    if !request.is_silent_in_prefill {
        body.optional.insert("return_progress".into(), true.into());
    }
    let slot = slots.and_then(|slots| slots.for_seat(request.seat));
    body.optional.extend(slot.map(|slot| ("id_slot".into(), slot.into())));
    if matches!(request.isolation, Some(Isolation::Cold)) {
        body.required.insert("cache_prompt".into(), false.into());
    }
    if request.wants_token_ids {
        // A chat stream gives ids only beside probabilities.
        body.optional.insert("n_probs".into(), 1.into());
    }
}

pub async fn describe(server: &Endpoint) -> Identity {
    let props = server.http.peek(server.url_with_model("/props")).await;
    let listed = listing::describe(server).await;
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
        // `/props` gained the alias soon after the flags came, and nothing else tells a packager's build.
        has_checkpoint_flags: server.recipient.dialect == Dialect::LlamaCpp
            && props["model_alias"].is_string(),
        largest_jump: Some(LARGEST_JUMP),
        cannot_pin: server.recipient.settings.api == Api::Messages
            && props["total_slots"].as_u64() > Some(1),
        ..listed
    }
}
