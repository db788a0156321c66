//! A hit must be right. One changed answer may be chance, so it is tried again on fresh codes.

use super::bench::{Bench, Halt};
use super::blame::Intent;
use crate::record::{AnswerFault, Purpose};

const FRESH_SETS: usize = 3;

/// Asks each fresh context for its code, cold and then warm, with another in between if `switching`.
pub async fn confirm(bench: &mut Bench<'_, '_>, switching: bool) -> Result<(), Halt> {
    bench.end.answers = Some(AnswerFault::Changed);
    for _ in 0..FRESH_SETS {
        let cold = bench.fill(None, Purpose::SetUp).await?;
        if !cold.right_when_cold {
            return Ok(());
        }
        if switching {
            bench.fill(None, Purpose::SetUp).await?;
        }
        let again = cold.last.request.clone();
        if bench
            .ask(Some(&cold.context), again, Intent::Changes(&cold.last), Purpose::SetUp)
            .await?
            .correct
            != Some(false)
        {
            return Ok(());
        }
    }
    bench.end.answers = Some(AnswerFault::WrongWhenWarm);
    Ok(())
}
