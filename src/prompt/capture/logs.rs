//! Finds the bodies in what proxies, gateways and browsers write.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::body::{self, Fields};
use crate::record::Api;

/// Where an entry keeps its request, the most faithful first: LiteLLM's, llama-swap's, and HAR's last.
const WRAPPERS: [&str; 7] =
    ["proxy_server_request", "req_body", "request_body", "body", "request", "postData", "text"];
const PATHS: [&str; 4] = ["url", "path", "req_path", "endpoint"];

/// Those of an array, a HAR file or a page of a log, or else the value itself.
pub fn entries(value: &RawValue) -> Vec<&RawValue> {
    if let Ok(list) = serde_json::from_str(value.get()) {
        return list;
    }
    let fields: Fields = serde_json::from_str(value.get()).unwrap_or_default();
    let list = ["log", "entries", "data"].iter().find_map(|&key| fields.get(key));
    let is_a_list = |inner: &&&RawValue| {
        !fields.contains_key("messages") && inner.get().starts_with(['[', '{'])
    };
    list.filter(is_a_list).map_or(vec![value], |inner| entries(inner))
}

fn text_of(fields: &Fields, key: &str) -> Option<String> {
    serde_json::from_str(fields.get(key)?.get()).ok()
}

/// None for an entry that is no generation. `api` is what an outer layer's path has said.
pub fn request_in(entry: &str, api: Option<Api>) -> Result<Option<(Api, Cow<'_, str>)>> {
    let fields: Fields =
        serde_json::from_str(entry).ok().context("a request must be a JSON object")?;
    let path = PATHS.iter().find_map(|key| text_of(&fields, key));
    let api = path.as_deref().map_or(api, Api::at);
    let is_a_post =
        text_of(&fields, "method").is_none_or(|method| method.eq_ignore_ascii_case("post"));
    if !is_a_post || (path.is_some() && api.is_none_or(|api| api == Api::Completion)) {
        return Ok(None);
    }
    let is_filled = |inner: &&&RawValue| !["null", "{}", "\"\"", "\"{}\""].contains(&inner.get());
    let wrappers = if body::is_one(&fields, api) { &WRAPPERS[..1] } else { &WRAPPERS[..] };
    let Some(inner) = wrappers.iter().find_map(|&key| fields.get(key).filter(is_filled)) else {
        return own_body(entry, &fields, api);
    };
    let found = match serde_json::from_str::<String>(inner.get()) {
        Ok(packed) => match unpack(packed) {
            Some(text) => {
                request_in(&text, api)?.map(|(api, body)| (api, Cow::Owned(body.into_owned())))
            }
            None if api.is_some() => {
                bail!("its body is not whole JSON; have the log keep bodies in full")
            }
            None => None,
        },
        Err(_) if inner.get().starts_with('{') => request_in(inner.get(), api)?,
        Err(_) => None,
    };
    match found {
        Some((_, ref text)) => {
            body::check_nothing_beside(&fields, &serde_json::from_str(text)?).map(|()| found)
        }
        None if body::is_one(&fields, api) => own_body(entry, &fields, api),
        None => Ok(None),
    }
}

/// JSON as it stands, or in base64.
fn unpack(packed: String) -> Option<String> {
    let text = BASE64_STANDARD
        .decode(packed.trim())
        .ok()
        .and_then(|bytes| String::from_utf8(bytes).ok())
        .unwrap_or(packed);
    serde_json::from_str::<Fields>(&text).is_ok().then_some(text)
}

fn own_body<'a>(
    entry: &'a str,
    fields: &Fields,
    api: Option<Api>,
) -> Result<Option<(Api, Cow<'a, str>)>> {
    if !body::is_one(fields, api) {
        ensure!(
            api.is_none(),
            "this request has no `messages` or `input`; have the log keep its body"
        );
        return Ok(None);
    }
    ensure!(
        !entry.contains("litellm_truncated"),
        "LiteLLM has cut this request's text; raise its MAX_STRING_LENGTH_PROMPT_IN_DB"
    );
    // LiteLLM's standard payload keeps the rest of the request beside its messages.
    let Some(rest) = fields.get("model_parameters") else {
        return Ok(Some((body::checked_api(fields, api)?, Cow::Borrowed(entry))));
    };
    let mut whole: Map<String, Value> = serde_json::from_str(rest.get()).unwrap_or_default();
    whole.retain(|name, _| !["extra_body", "max_retries"].contains(&name.as_str()));
    whole.insert(
        "messages".into(),
        fields.get("messages").map_or(Ok(Value::Null), |it| serde_json::from_str(it.get()))?,
    );
    let text = Value::from(whole).to_string();
    let own: Fields = serde_json::from_str(&text)?;
    body::check_nothing_beside(fields, &own)?;
    Ok(Some((body::checked_api(&own, api)?, Cow::Owned(text))))
}
