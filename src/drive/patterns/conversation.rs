//! The patterns that go on within one conversation. Each leaves it cached for the next.

use super::answers;
use super::blame::Intent;
use super::player::{Halt, Player, Thread, is_refusal, row};
use super::turn::Turn;
use crate::measure::reuse::depth_that_shows_blocks;
use crate::record::{Purpose, REPEATS, SAMPLE_TOKENS};
use crate::server::{Message, Request, Said, Seat};

pub const REPLY_TOKENS: u64 = 64;
const TURNS: usize = 4;
const REMINDER: &str = "Reminder: keep each answer short.";
const EDIT: &str = "\nThis line was added later.\n";

/// Some servers store a prefix only once it has come twice, so the third request counts.
pub async fn repeat(player: &mut Player<'_, '_>) -> Result<(), Halt> {
    let mut thread = player.fill(Seat::Any, row("first")).await?;
    let mut changed = false;
    let names: [_; REPEATS - 1] = ["second", "third"];
    for name in names {
        let again = thread.last.request.clone();
        thread.last = player
            .ask(Some(&thread.context), again, Intent::Changes(&thread.last), row(name))
            .await?;
        changed |= thread.right_when_cold && thread.last.correct == Some(false);
    }
    if changed {
        return answers::confirm(player, false).await;
    }
    player.thread = Some(thread);
    Ok(())
}

/// Costs the conversation, so it is done only where the verdict hangs on it.
pub async fn look_for_blocks(player: &mut Player<'_, '_>) -> Result<(), Halt> {
    let Some(depth) = player.read_visit(|visit| depth_that_shows_blocks(&visit.probes)) else {
        return Ok(());
    };
    let Some(Thread { context, last, .. }) = player.thread.take() else { return Ok(()) };
    let shorter = player.refit(context, depth).await?;
    let request = player.opening_request(&shorter, player.writing(1));
    player.ask(Some(&shorter), request, Intent::Changes(&last), Purpose::SetUp).await.map(drop)
}

pub async fn grow(player: &mut Player<'_, '_>) -> Result<(), Halt> {
    let mut thread = player.thread().await?;
    thread.context.prompt.question = player.executor.composer.question();
    thread.context =
        player.refit(thread.context.clone(), thread.context.tokens + SAMPLE_TOKENS).await?;
    let request = player.opening_request(&thread.context, player.writing(REPLY_TOKENS));
    thread.last = player
        .ask(Some(&thread.context), request, Intent::Changes(&thread.last), Purpose::Row(None))
        .await?;
    player.thread = Some(thread);
    Ok(())
}

/// Sends the last reply back with a new question.
pub async fn next_turn(
    player: &mut Player<'_, '_>,
    thread: &Thread,
    settings: Request,
    purpose: Purpose,
) -> Result<Turn, Halt> {
    let request = thread.last.then_ask(player.executor.composer.question(), settings);
    player.ask(Some(&thread.context), request, Intent::Continues(&thread.last), purpose).await
}

pub async fn turn(player: &mut Player<'_, '_>) -> Result<(), Halt> {
    let mut thread = player.thread().await?;
    for number in 1..=TURNS {
        thread.last =
            next_turn(player, &thread, player.writing(REPLY_TOKENS), row(number.to_string()))
                .await?;
    }
    player.thread = Some(thread);
    Ok(())
}

pub async fn regenerate(player: &mut Player<'_, '_>) -> Result<(), Halt> {
    let mut thread = player.thread().await?;
    let long = Request {
        force_length: true,
        wants_token_ids: false,
        ..player.writing(player.plan.regenerate_tokens)
    };
    thread.last = next_turn(player, &thread, long, Purpose::SetUp).await?;
    let again =
        Request { messages: thread.last.request.messages.clone(), ..player.writing(REPLY_TOKENS) };
    thread.last = player
        .ask(Some(&thread.context), again, Intent::Changes(&thread.last), Purpose::Row(None))
        .await?;
    player.thread = Some(thread);
    Ok(())
}

pub async fn reasoning(player: &mut Player<'_, '_>) -> Result<(), Halt> {
    let mut thread = player.thread().await?;
    if !thread.last.output.reasoned() {
        player.thread = Some(thread);
        return Err(Halt::NotApplicable("the model's replies hold no reasoning".into()));
    }
    // Room to finish thinking, so that each reply has an answer as well.
    let settings = |player: &Player, thread: &Thread| player.answering(thread.last.prompt_tokens);
    let ask_code = |thread: &Thread| Message::User(thread.context.fact.question());
    for (keeps_reasoning, purpose) in
        [(true, Purpose::SetUp), (true, row("sent back")), (false, row("left out"))]
    {
        let output = &thread.last.output;
        let reply = if keeps_reasoning {
            output.as_message()
        } else {
            Message::Assistant(Said { content: output.answer().into(), ..Said::default() })
        };
        let request = thread.last.followed_by(reply, ask_code(&thread), settings(player, &thread));
        thread.last = player
            .ask(Some(&thread.context), request, Intent::Continues(&thread.last), purpose)
            .await?;
    }
    player.thread = Some(thread);
    Ok(())
}

/// Agents put reminders there. A server that moves them to the front loses the whole prefix.
pub async fn system(player: &mut Player<'_, '_>) -> Result<(), Halt> {
    let mut thread = player.thread().await?;
    let mut request =
        thread.last.then_ask(player.executor.composer.question(), player.writing(REPLY_TOKENS));
    request.messages.insert(request.messages.len() - 1, Message::System(REMINDER.into()));
    let turn = player
        .ask(Some(&thread.context), request, Intent::Continues(&thread.last), Purpose::Row(None))
        .await;
    let ended = match turn {
        Ok(turn) => {
            thread.last = turn;
            Ok(())
        }
        Err(Halt::Failed(Some(failure)))
            if is_refusal(&failure, &["system", "role", "jinja", "template"]) =>
        {
            Err(Halt::NotApplicable("the server refuses a system message there".into()))
        }
        Err(halt) => return Err(halt),
    };
    player.thread = Some(thread);
    ended
}

pub async fn edit(player: &mut Player<'_, '_>) -> Result<(), Halt> {
    let mut thread = player.thread().await?;
    let mut text = player.text_of(&thread.context);
    let middle = text.floor_char_boundary(text.len() / 2);
    text.insert_str(middle, EDIT);
    let request = Request { messages: vec![Message::User(text)], ..player.writing(REPLY_TOKENS) };
    thread.last = player
        .ask(Some(&thread.context), request, Intent::Changes(&thread.last), Purpose::Row(None))
        .await?;
    player.thread = Some(thread);
    Ok(())
}
