//! A hit must be right. One changed answer may be chance, so it is tried again on fresh codes.

use super::bench::{Bench, Halt, Thread};
use super::blame::Intent;
use crate::record::{AnswerFault, Purpose};
use crate::server::user_message;

const FRESH_SETS: usize = 3;

/// `switching` asks in a second turn, after another conversation, as the suspect request did.
pub async fn confirm(bench: &mut Bench<'_, '_>, switching: bool) -> Result<(), Halt> {
    bench.end.answers = Some(AnswerFault::Changed);
    for _ in 0..FRESH_SETS {
        if !is_wrong_only_when_warm(bench, switching).await? {
            return Ok(());
        }
    }
    bench.end.answers = Some(AnswerFault::WrongWhenWarm);
    Ok(())
}

async fn is_wrong_only_when_warm(bench: &mut Bench<'_, '_>, switching: bool) -> Result<bool, Halt> {
    let Thread { context, last: first, right_when_cold: true } =
        bench.fill(None, Purpose::SetUp).await?
    else {
        return Ok(false);
    };
    if !switching {
        let warm = bench
            .ask(Some(&context), first.request.clone(), Intent::Changes(&first), Purpose::SetUp)
            .await?;
        return Ok(warm.correct == Some(false));
    }
    bench.fill(None, Purpose::SetUp).await?;
    let mut request = first.then_ask(context.fact.question(), bench.answering(context.tokens));
    let warm = bench
        .ask(Some(&context), request.clone(), Intent::Continues(&first), Purpose::SetUp)
        .await?;
    if warm.correct != Some(false) {
        return Ok(false);
    }
    // The second turn may itself be what confuses the model, so it is asked from nothing too.
    let nonce = bench.executor.composer.opening(("cold", context.id));
    request.messages[0] = user_message(nonce + &bench.document.text_from(0, &context.prompt));
    let cold = bench
        .ask(Some(&context), request, Intent::Fresh(warm.prompt_tokens), Purpose::SetUp)
        .await?;
    Ok(cold.correct == Some(true))
}
