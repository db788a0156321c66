//! Another client's prompt as it was captured, but for a nonce at its very start.

use serde_json::{Map, Value};

use crate::server::message::Tool;
use crate::server::request::{Captured, Request};

/// Claude Code opens its system prompt with this line. Servers that drop it know it by its start.
const STAMP: &str = "x-anthropic-billing-header";

/// `tool` writes a definition in the request's own API.
pub fn fields(
    captured: &Captured,
    request: &Request,
    tool: fn(&str, &str, Value) -> Value,
) -> Map<String, Value> {
    let mut fields = captured.fields.clone();
    let mut messages: Vec<_> = request.captured_messages().cloned().collect();
    let Some(nonce) = captured.nonce else {
        fields.insert(Captured::messages_key(captured.api).into(), messages.into());
        return fields;
    };
    let apart =
        fields.iter_mut().filter(|(name, _)| ["system", "instructions"].contains(&name.as_str()));
    let contents = apart
        .map(|(_, text)| text)
        .chain(messages.iter_mut().filter_map(|it| it.get_mut("content")));
    // Not a part of its own: some templates render only a message's first part.
    let mut texts = contents.flat_map(|content| match content {
        Value::Array(parts) => parts.iter_mut().filter_map(|part| part.get_mut("text")).collect(),
        text => vec![text],
    });
    if let Some(Value::String(text)) = texts
        .find(|it| it.as_str().is_some_and(|text| !text.starts_with(STAMP) || text.contains('\n')))
    {
        let at = if text.starts_with(STAMP) { text.find('\n').map_or(0, |end| end + 1) } else { 0 };
        text.insert_str(at, &format!("Run {nonce:08x}.\n\n"));
    }
    fields.insert(Captured::messages_key(captured.api).into(), messages.into());
    // Some templates put the tools first, so the nonce leads those too.
    let tools = fields.get_mut("tools").and_then(Value::as_array_mut);
    if let Some(tools) = tools.filter(|tools| !tools.is_empty()) {
        let name = format!("run_{nonce:08x}");
        tools.insert(0, tool(&name, &name, Tool::schema_of(&[])));
    }
    fields
}
