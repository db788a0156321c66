//! A hit must be right. One changed answer may be chance, so it is tried again on fresh codes.

use super::blame::Intent;
use super::player::{Halt, Player, Thread};
use crate::record::{AnswerFault, Purpose};
use crate::server::{Message, Seat};

const FRESH_SETS: usize = 3;

/// `switching` asks in a second turn, after another conversation, as the suspect request did.
pub async fn confirm(player: &mut Player<'_, '_>, switching: bool) -> Result<(), Halt> {
    player.end.answers = Some(AnswerFault::Changed);
    for _ in 0..FRESH_SETS {
        if !is_wrong_only_when_warm(player, switching).await? {
            return Ok(());
        }
    }
    player.end.answers = Some(AnswerFault::WrongWhenWarm);
    Ok(())
}

async fn is_wrong_only_when_warm(
    player: &mut Player<'_, '_>,
    switching: bool,
) -> Result<bool, Halt> {
    let Thread { context, last: first, right_when_cold: true } =
        player.fill(Seat::Any, Purpose::SetUp).await?
    else {
        return Ok(false);
    };
    if !switching {
        let warm = player
            .ask(Some(&context), first.request.clone(), Intent::Changes(&first), Purpose::SetUp)
            .await?;
        return Ok(warm.correct == Some(false));
    }
    player.fill(Seat::Any, Purpose::SetUp).await?;
    let mut request = first.then_ask(context.fact.question(), player.answering(context.tokens));
    let warm = player
        .ask(Some(&context), request.clone(), Intent::Continues(&first), Purpose::SetUp)
        .await?;
    if warm.correct != Some(false) {
        return Ok(false);
    }
    // The second turn may itself be what confuses the model, so it is asked from nothing too.
    let nonce = player.executor.composer.opening(("cold", context.id));
    request.messages[0] = Message::User(nonce + &player.document.text_from(0, &context.prompt));
    let cold = player
        .ask(Some(&context), request, Intent::Fresh(warm.prompt_tokens), Purpose::SetUp)
        .await?;
    Ok(cold.correct == Some(true))
}
