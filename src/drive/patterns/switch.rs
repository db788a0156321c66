//! A, B, A: does a conversation stay warm while others run?

use super::answers;
use super::bench::{Bench, Halt, row};
use super::blame::Intent;
use crate::record::Purpose;

pub async fn run(bench: &mut Bench<'_, '_>) -> Result<(), Halt> {
    let mut threads = vec![bench.thread().await?];
    for _ in 1..bench.plan.conversations {
        threads.push(bench.fill(None, Purpose::SetUp).await?);
    }
    let mut changed = false;
    // The latest first: going back to an evicted one would evict those not yet tried.
    for (others, thread) in threads.iter().rev().enumerate().skip(1) {
        let request = thread
            .last
            .then_ask(thread.context.fact.question(), bench.answering(thread.last.prompt_tokens));
        let purpose =
            if threads.len() == 2 { Purpose::Row(None) } else { row(format!("past {others}")) };
        let back = bench
            .ask(Some(&thread.context), request, Intent::Continues(&thread.last), purpose)
            .await?;
        changed |= thread.right_when_cold && back.correct == Some(false);
        if back.cached_tokens.is_some_and(|cached| cached * 4 < thread.last.prompt_tokens) {
            break;
        }
    }
    if changed { answers::confirm(bench, true).await } else { Ok(()) }
}
