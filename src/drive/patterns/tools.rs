//! A tool call and its result, sent back as emitted and with the arguments in another order.

use serde_json::{Map, Value, json};

use super::bench::{Bench, Halt, Turn, row};
use super::blame::Intent;

use crate::record::{Failure, FailureKind, Purpose};
use crate::server::{Output, Request};

const ASK: &str = "Use the tool to book a large room on the north wing for the morning.";
const CALL_TOKENS: u64 = 256;
/// Tells whether tools work at all before a whole context is spent on them.
const TRIAL_DEPTH: u64 = 64;

/// The properties are not in alphabetical order, and leave a model little room to ramble.
fn definition() -> Value {
    let choice = |values: [&str; 2]| json!({"type": "string", "enum": values});
    json!([{"type": "function", "function": {
        "name": "book_room",
        "description": "Book a room.",
        "parameters": {
            "type": "object",
            "properties": {"wing": choice(["north", "south"]), "size": choice(["small", "large"]), "period": choice(["morning", "evening"])},
            "required": ["wing", "size", "period"],
            "additionalProperties": false,
        },
    }}])
}

pub async fn run(bench: &mut Bench<'_, '_>) -> Result<(), Halt> {
    // Definitions go at the top of the prompt, so no earlier context can be shared.
    match call(bench, TRIAL_DEPTH).await {
        Err(Halt::Failed(Some(failure))) if is_refusal(&failure) => {
            return Err(Halt::NotApplicable("the server refuses tools".into()));
        }
        tried => tried?,
    };
    let (context, mut called) = call(bench, bench.depth()?).await?;
    called.request.fields.shift_remove("tool_choice");
    let call = &mut called.output.tool_calls[0];
    if call.id.is_empty() {
        call.id = "call00001".into();
    }
    let result = json!({"role": "tool", "tool_call_id": call.id, "content": "Room 12 is booked."});
    // Only the prompt matters here, and a reply cut short can upset a server's parser of calls.
    let one_token = Request { max_tokens: 1, ..Request::default() };
    let request = called.followed_by(called.output.as_message(), result.clone(), one_token);
    let emitted = bench
        .ask(Some(&context), request.clone(), Intent::Continues(&called), row("as emitted"))
        .await?;
    let Some(reordered) = with_other_order(&called.output) else { return Ok(()) };
    let request = called.followed_by(reordered, result, request);
    bench.ask(Some(&context), request, Intent::Follows(&emitted), row("re-sorted")).await.map(drop)
}

/// llama.cpp answers 500 when it lacks a template or a parser for tools, and for real faults too.
fn is_refusal(failure: &Failure) -> bool {
    let about_tools = ["tool", "jinja", "template", "grammar", "pars"]
        .iter()
        .any(|word| failure.message.to_lowercase().contains(word));
    failure.kind == FailureKind::Other
        && (about_tools || matches!(failure.http_status, Some(400..=499 | 501)))
}

async fn call(
    bench: &mut Bench<'_, '_>,
    depth: u64,
) -> Result<(super::bench::Context, Turn), Halt> {
    let mut context = bench.context(depth).await?;
    context.prompt.question = ASK.into();
    let fields =
        Map::from_iter([("tools".into(), definition()), ("tool_choice".into(), "required".into())]);
    let answering = bench.answering(depth);
    let request = bench.opening_request(
        &context,
        Request { fields, max_tokens: answering.max_tokens.max(CALL_TOKENS), ..answering },
    );
    let turn =
        bench.ask(Some(&context), request, Intent::Fresh(context.tokens), Purpose::SetUp).await?;
    match turn.output.tool_calls.first() {
        Some(call) if serde_json::from_str::<Map<String, Value>>(&call.arguments).is_ok() => {
            Ok((context, turn))
        }
        _ => Err(Halt::NotApplicable("the model made no tool call".into())),
    }
}

/// Sorted, as many JSON libraries write it, or reversed if it already was. None for a single argument.
fn with_other_order(output: &Output) -> Option<Value> {
    let arguments: Map<String, Value> =
        serde_json::from_str(&output.tool_calls.first()?.arguments).ok()?;
    let mut entries: Vec<_> = arguments.into_iter().collect();
    if entries.is_sorted_by_key(|(name, _)| name) {
        entries.reverse();
    } else {
        entries.sort_by(|a, b| a.0.cmp(&b.0));
    }
    let mut message = Some(output.as_message()).filter(|_| entries.len() > 1)?;
    message["tool_calls"][0]["function"]["arguments"] =
        Value::from_iter(entries).to_string().into();
    Some(message)
}
