//! A, B, A: does a conversation stay warm while others run?

use super::answers;
use super::blame::Intent;
use super::player::{Halt, Player, row};
use crate::measure::reuse::is_mostly_lost;
use crate::record::Purpose;
use crate::server::Seat;

pub async fn run(player: &mut Player<'_, '_>) -> Result<(), Halt> {
    let mut threads = vec![player.thread().await?];
    for _ in 1..player.plan.conversations {
        threads.push(player.fill(Seat::Any, Purpose::SetUp).await?);
    }
    let mut changed = false;
    // The latest first: going back to an evicted one would evict those not yet tried.
    for (others, thread) in threads.iter().rev().enumerate().skip(1) {
        let request = thread
            .last
            .then_ask(thread.context.fact.question(), player.answering(thread.last.prompt_tokens));
        let purpose =
            if threads.len() == 2 { Purpose::Row(None) } else { row(format!("past {others}")) };
        let back = player
            .ask(Some(&thread.context), request, Intent::Continues(&thread.last), purpose)
            .await?;
        changed |= thread.right_when_cold && back.correct == Some(false);
        if back
            .cached_tokens
            .is_some_and(|cached| is_mostly_lost(cached, thread.last.prompt_tokens))
        {
            break;
        }
    }
    if changed { answers::confirm(player, true).await } else { Ok(()) }
}
