//! A user's captured chat requests. Each is parsed again when its turn comes, so that a large
//! capture costs no more memory than its text.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::text::excerpt;
use crate::text_file;

const LIMIT_MIB: u64 = 2048;

pub struct Capture {
    text: String,
    bodies: Vec<Range<usize>>,
}

const NOT_A_BODY: &str = "a request must be a chat body with a list of `messages`";
/// What a prompt is made of, besides its messages.
const PROMPT_PARTS: [&str; 5] = ["tools", "functions", "system", "system_prompt", "instructions"];
/// A short label under one of those names, as in `"system": "billing"`, is none.
const LEAST_PROMPT_BYTES: usize = 24;
/// Fields of a chat body that may use those words for something else.
const FREE_FORM: [&str; 5] =
    ["messages", "tools", "functions", "response_format", "chat_template_kwargs"];
const ANTHROPIC_PARTS: [&str; 6] =
    ["tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"];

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

impl Capture {
    /// JSON Lines or an array.
    pub fn load(path: &Path) -> Result<Self> {
        let text = text_file::read(path, LIMIT_MIB)?;
        let bodies = bodies_in(&text).with_context(|| format!("in {}", path.display()))?;
        ensure!(!bodies.is_empty(), "{} holds no requests", path.display());
        Ok(Self { text, bodies })
    }

    pub fn count(&self) -> usize {
        self.bodies.len()
    }

    /// As it was captured.
    pub fn text(&self, index: usize) -> &str {
        &self.text[self.bodies[index].clone()]
    }

    /// With its keys in the order in which they were captured.
    pub fn body(&self, index: usize) -> Result<Map<String, Value>> {
        Ok(serde_json::from_str(self.text(index))?)
    }
}

fn bodies_in(text: &str) -> Result<Vec<Range<usize>>> {
    let not_json = "this is not JSON Lines or a JSON array";
    let items: Vec<&RawValue> = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(text).context(not_json)?,
        false => serde_json::Deserializer::from_str(text)
            .into_iter()
            .collect::<Result<_, _>>()
            .context(not_json)?,
    };
    let offset = |part: &RawValue| part.get().as_ptr() as usize - text.as_ptr() as usize;
    let body_range = |item| {
        let line = || text[..offset(item)].matches('\n').count() + 1;
        let body = chat_body(item).with_context(|| format!("line {}", line()))?;
        Ok(offset(body)..offset(body) + body.get().len())
    };
    items.into_iter().map(body_range).collect()
}

/// A chat body, or the one that a log entry or a batch line holds. It is refused where a server
/// would get only a part of the prompt, since a loss in the rest would go unseen.
fn chat_body(raw: &RawValue) -> Result<&RawValue> {
    let fields: IndexMap<String, &RawValue> =
        serde_json::from_str(raw.get()).ok().context(NOT_A_BODY)?;
    let messages = fields
        .get("messages")
        .and_then(|list| serde_json::from_str::<Vec<RawMessage>>(list.get()).ok());
    let Some(messages) = messages.filter(|messages| !messages.is_empty()) else {
        let inner = chat_body(fields.get("body").or(fields.get("request")).context(NOT_A_BODY)?)?;
        let own: IndexMap<String, &RawValue> = serde_json::from_str(inner.get())?;
        let beside = |part: &&&str| !own.contains_key(**part) && is_given(&fields, part);
        if let Some(part) = PROMPT_PARTS.iter().find(beside) {
            bail!(misplaced(part, "beside its body"));
        }
        return Ok(inner);
    };
    let value = |name: &str| serde_json::from_str::<Value>(fields.get(name)?.get()).ok();
    let parts = messages.iter().filter_map(|message| {
        serde_json::from_str::<Vec<ContentPart>>(message.content?.get()).ok()
    });
    let is_anthropic = value("system").is_some_and(|system| is_filled(&system))
        || value("tools").is_some_and(|tools| tools[0]["input_schema"].is_object())
        || parts.flatten().any(|part| ANTHROPIC_PARTS.contains(&part.kind.as_str()));
    ensure!(
        !is_anthropic,
        "this is a request to Anthropic's /v1/messages, whose system prompt and tools a chat \
         server would leave out; capture /v1/chat/completions instead"
    );
    if let Some(part) = ["system_prompt", "instructions"].iter().find(|it| is_given(&fields, it)) {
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
    Ok(raw)
}

fn misplaced(part: &str, place: &str) -> String {
    format!(
        "this log keeps the request's `{part}` {place}, where a server would not see them; give \
         the request's own body instead"
    )
}

fn is_given(fields: &IndexMap<String, &RawValue>, part: &str) -> bool {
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
