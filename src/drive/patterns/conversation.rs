//! The patterns that go on within one conversation. Each leaves it cached for the next.

use super::answers;
use super::bench::{Bench, Halt, Thread, Turn, row};
use super::blame::Intent;
use crate::record::{Purpose, SAMPLE_TOKENS};
use crate::server::{Request, user_message};

pub const REPLY_TOKENS: u64 = 64;
const TURNS: usize = 4;
const EDIT: &str = "\nThis line was added later.\n";

/// Some servers store a prefix only once it has come twice, so the third request counts.
pub async fn repeat(bench: &mut Bench<'_, '_>) -> Result<(), Halt> {
    let mut thread = bench.fill(None, row("first")).await?;
    let mut changed = false;
    for name in ["second", "third"] {
        let again = thread.last.request.clone();
        thread.last = bench
            .ask(Some(&thread.context), again, Intent::Changes(&thread.last), row(name))
            .await?;
        changed |= thread.right_when_cold && thread.last.correct == Some(false);
    }
    if changed {
        return answers::confirm(bench, false).await;
    }
    bench.thread = Some(thread);
    Ok(())
}

pub async fn grow(bench: &mut Bench<'_, '_>) -> Result<(), Halt> {
    let mut thread = bench.thread().await?;
    thread.context.prompt.question = bench.executor.composer.question();
    thread.context =
        bench.refit(thread.context.clone(), thread.context.tokens + SAMPLE_TOKENS).await?;
    let request = bench.opening_request(&thread.context, bench.writing(REPLY_TOKENS));
    thread.last = bench
        .ask(Some(&thread.context), request, Intent::Changes(&thread.last), Purpose::Row(None))
        .await?;
    bench.thread = Some(thread);
    Ok(())
}

/// Sends the last reply back with a new question.
pub async fn next_turn(
    bench: &mut Bench<'_, '_>,
    thread: &Thread,
    settings: Request,
    purpose: Purpose,
) -> Result<Turn, Halt> {
    let request = thread.last.then_ask(bench.executor.composer.question(), settings);
    bench.ask(Some(&thread.context), request, Intent::Continues(&thread.last), purpose).await
}

pub async fn turn(bench: &mut Bench<'_, '_>) -> Result<(), Halt> {
    let mut thread = bench.thread().await?;
    for number in 1..=TURNS {
        thread.last =
            next_turn(bench, &thread, bench.writing(REPLY_TOKENS), row(number.to_string())).await?;
    }
    bench.thread = Some(thread);
    Ok(())
}

pub async fn regenerate(bench: &mut Bench<'_, '_>) -> Result<(), Halt> {
    let mut thread = bench.thread().await?;
    let long = Request {
        force_length: true,
        wants_token_ids: false,
        ..bench.writing(bench.plan.regenerate_tokens)
    };
    thread.last = next_turn(bench, &thread, long, Purpose::SetUp).await?;
    let again =
        Request { messages: thread.last.request.messages.clone(), ..bench.writing(REPLY_TOKENS) };
    thread.last = bench
        .ask(Some(&thread.context), again, Intent::Changes(&thread.last), Purpose::Row(None))
        .await?;
    bench.thread = Some(thread);
    Ok(())
}

pub async fn reasoning(bench: &mut Bench<'_, '_>) -> Result<(), Halt> {
    let mut thread = bench.thread().await?;
    if !thread.last.output.reasoned() {
        bench.thread = Some(thread);
        return Err(Halt::NotApplicable("the model's replies hold no reasoning".into()));
    }
    // Room to finish thinking, so that each reply has an answer as well.
    let settings = |bench: &Bench, thread: &Thread| bench.answering(thread.last.prompt_tokens);
    let ask_code = |thread: &Thread| user_message(thread.context.fact.question());
    for (keeps_reasoning, purpose) in
        [(true, Purpose::SetUp), (true, row("sent back")), (false, row("left out"))]
    {
        let output = &thread.last.output;
        let reply = if keeps_reasoning {
            output.as_message()
        } else {
            serde_json::json!({"role": "assistant", "content": output.answer()})
        };
        let request = thread.last.followed_by(reply, ask_code(&thread), settings(bench, &thread));
        thread.last = bench
            .ask(Some(&thread.context), request, Intent::Continues(&thread.last), purpose)
            .await?;
    }
    bench.thread = Some(thread);
    Ok(())
}

pub async fn edit(bench: &mut Bench<'_, '_>) -> Result<(), Halt> {
    let mut thread = bench.thread().await?;
    let mut text = bench.document.text_from(0, &thread.context.prompt);
    let middle = text.floor_char_boundary(text.len() / 2);
    text.insert_str(middle, EDIT);
    let request = Request { messages: vec![user_message(text)], ..bench.writing(REPLY_TOKENS) };
    thread.last = bench
        .ask(Some(&thread.context), request, Intent::Changes(&thread.last), Purpose::Row(None))
        .await?;
    bench.thread = Some(thread);
    Ok(())
}
