//! A tool call and its result, sent back as emitted and with the arguments in another order.

use super::blame::Intent;
use super::player::{Halt, Player, is_refusal, row};
use super::turn::Turn;
use crate::record::Purpose;
use crate::server::{Message, Request, Tool};

const ASK: &str = "Use the tool to book a large room on the north wing for the morning.";
const CALL_TOKENS: u64 = 256;
/// Tells whether tools work at all before a whole context is spent on them.
const TRIAL_DEPTH: u64 = 64;

/// The arguments are not in alphabetical order, and leave a model little room to ramble.
const BOOK_ROOM: Tool = Tool {
    name: "book_room",
    description: "Book a room.",
    arguments: &[
        ("wing", &["north", "south"]),
        ("size", &["small", "large"]),
        ("period", &["morning", "evening"]),
    ],
};

pub async fn run(player: &mut Player<'_, '_>) -> Result<(), Halt> {
    // Definitions go at the top of the prompt, so no earlier context can be shared.
    match call(player, TRIAL_DEPTH).await {
        Err(Halt::Failed(Some(failure)))
            if is_refusal(&failure, &["tool", "jinja", "template", "grammar", "pars"]) =>
        {
            return Err(Halt::NotApplicable("the server refuses tools".into()));
        }
        tried => tried?,
    };
    let (context, mut called) = call(player, player.depth()?).await?;
    let call = &mut called.output.said.tool_calls[0];
    if call.id.is_empty() {
        call.id = "call00001".into();
    }
    let result =
        Message::ToolResult { call_id: call.id.clone(), text: "Room 12 is booked.".into() };
    // Only the prompt matters here, and a reply cut short can upset a server's parser of calls.
    let one_token = Request { max_tokens: 1, ..Request::default() };
    let request = called.followed_by(called.output.as_message(), result.clone(), one_token);
    let emitted = player
        .ask(Some(&context), request.clone(), Intent::Continues(&called), row("as emitted"))
        .await?;
    let mut said = called.output.said.clone();
    let Some(reordered) = said.tool_calls[0].in_another_order() else { return Ok(()) };
    said.tool_calls[0] = reordered;
    let request = called.followed_by(Message::Assistant(said), result, request);
    player.ask(Some(&context), request, Intent::Follows(&emitted), row("re-sorted")).await.map(drop)
}

async fn call(
    player: &mut Player<'_, '_>,
    depth: u64,
) -> Result<(super::player::Context, Turn), Halt> {
    let mut context = player.context(depth).await?;
    context.prompt.question = ASK.into();

    let answering = player.answering(depth);
    let request = player.opening_request(
        &context,
        Request {
            tools: vec![BOOK_ROOM],
            must_call_a_tool: true,
            max_tokens: answering.max_tokens.max(CALL_TOKENS),
            ..answering
        },
    );
    let turn =
        player.ask(Some(&context), request, Intent::Fresh(context.tokens), Purpose::SetUp).await?;
    match turn.output.said.tool_calls.first() {
        Some(call) if call.is_whole() => Ok((context, turn)),
        _ => Err(Halt::NotApplicable("the model made no tool call".into())),
    }
}
