//! Tells which API a body is for. It is refused where a server would get only a part of its
//! prompt, since a loss in the rest would go unseen.

use anyhow::{Result, bail, ensure};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::record::Api;
use crate::text::excerpt;

pub type Fields<'a> = IndexMap<String, &'a RawValue>;

/// What a prompt is made of, besides its messages.
const PROMPT_PARTS: [&str; 5] = ["tools", "functions", "system", "system_prompt", "instructions"];
/// A short label under one of those names, as in `"system": "billing"`, is none.
const LEAST_PROMPT_BYTES: usize = 24;
/// Fields of a body that may use those words for something else.
const FREE_FORM: [&str; 10] = [
    "messages",
    "input",
    "system",
    "tools",
    "tool_choice",
    "functions",
    "response_format",
    "text",
    "output_config",
    "chat_template_kwargs",
];
const ANTHROPIC_PARTS: [&str; 6] =
    ["tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"];
/// An embedding's request has an `input` too, but none of these.
const OF_RESPONSES: [&str; 6] =
    ["instructions", "tools", "max_output_tokens", "stream", "store", "reasoning"];

#[derive(Deserialize)]
struct RawMessage<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct ContentPart {
    #[serde(rename = "type")]
    kind: String,
}

fn list<'a>(fields: &Fields<'a>, key: &str) -> Option<Vec<RawMessage<'a>>> {
    serde_json::from_str::<Vec<_>>(fields.get(key)?.get()).ok().filter(|list| !list.is_empty())
}

pub fn is_one(fields: &Fields, api: Option<Api>) -> bool {
    let has_a_bare_input = fields.get("input").is_some_and(|input| input.get().starts_with('"'))
        && (api == Some(Api::Responses)
            || OF_RESPONSES.iter().any(|&key| fields.contains_key(key)));
    has_a_bare_input || list(fields, "messages").or_else(|| list(fields, "input")).is_some()
}

/// `named` is the API of the path that it was sent to.
pub fn checked_api(fields: &Fields, named: Option<Api>) -> Result<Api> {
    let value = |name: &str| serde_json::from_str::<Value>(fields.get(name)?.get()).ok();
    let api = match list(fields, "messages") {
        None => Api::Responses,
        Some(messages) => {
            let parts = messages.iter().filter_map(|message| {
                serde_json::from_str::<Vec<ContentPart>>(message.content?.get()).ok()
            });
            let looks_like_it = || {
                value("system").is_some_and(|system| is_filled(&system))
                    || value("tools").is_some_and(|tools| tools[0]["input_schema"].is_object())
                    || parts.flatten().any(|part| ANTHROPIC_PARTS.contains(&part.kind.as_str()))
            };
            if named.map_or_else(looks_like_it, |api| api == Api::Messages) {
                Api::Messages
            } else {
                Api::Chat
            }
        }
    };
    ensure!(
        value("previous_response_id").is_none_or(|id| id.is_null()),
        "this request names a previous_response_id, so most of its prompt is on the server that \
         it was sent to; have the client send whole conversations"
    );
    let own_part = [(Api::Messages, "system"), (Api::Responses, "instructions")]
        .into_iter()
        .find(|it| it.0 == api)
        .map(|it| it.1);
    if let Some(part) =
        PROMPT_PARTS[2..].iter().find(|&&it| Some(it) != own_part && is_given(fields, it))
    {
        bail!(misplaced(part, "outside its messages"));
    }
    for name in fields.keys().filter(|name| !FREE_FORM.contains(&name.as_str())) {
        let is_missing = |part: &&&str| !value(part).is_some_and(|own| is_filled(&own));
        let inside = value(name).unwrap_or_default();
        if let Some(part) = PROMPT_PARTS.iter().filter(|part| holds(&inside, part)).find(is_missing)
        {
            bail!(misplaced(part, &format!("under `{}`", excerpt(name, 40))));
        }
    }
    Ok(api)
}

pub fn check_nothing_beside(entry: &Fields, body: &Fields) -> Result<()> {
    match PROMPT_PARTS.iter().find(|&&part| !body.contains_key(part) && is_given(entry, part)) {
        Some(part) => bail!(misplaced(part, "beside its body")),
        None => Ok(()),
    }
}

fn misplaced(part: &str, place: &str) -> String {
    format!(
        "this log keeps the request's `{part}` {place}, where a server would not see them; give \
         the request's own body instead"
    )
}

fn is_given(fields: &Fields, part: &str) -> bool {
    let value = fields.get(part).and_then(|raw| serde_json::from_str(raw.get()).ok());
    value.as_ref().is_some_and(is_a_prompt)
}

fn is_a_prompt(value: &Value) -> bool {
    is_filled(value)
        && value.as_str().is_none_or(|text| text.len() >= LEAST_PROMPT_BYTES || text.contains(' '))
}

fn is_filled(value: &Value) -> bool {
    value.as_array().map(Vec::len).or(value.as_str().map(str::len)) > Some(0)
}

/// At any depth, and in JSON that is kept as a string.
fn holds(value: &Value, part: &str) -> bool {
    match value {
        Value::Object(fields) => {
            fields.get(part).is_some_and(is_a_prompt)
                || fields.values().any(|inner| holds(inner, part))
        }
        Value::String(text) => {
            serde_json::from_str::<Map<_, _>>(text).is_ok_and(|inner| holds(&inner.into(), part))
        }
        _ => false,
    }
}
