//! Saves, erases and restores a llama.cpp slot. The server's word for it proves nothing, so the
//! next request is judged, beside a control whose slot is only erased.

use std::time::Instant;

use super::bench::{Bench, Halt};
use super::conversation::{REPLY_TOKENS, next_turn};
use crate::record::{FailureKind, Purpose, SavedSlot};
use crate::server::{Request, SlotAction};

/// These calls act on the first stream's slot, so this pattern has to stay in it.
pub const PINNED: Option<usize> = Some(0);

pub async fn restore(bench: &mut Bench<'_, '_>) -> Result<(), Halt> {
    // Tried first, so that a server without the feature costs no prefill.
    act(bench, SlotAction::Erase).await?;
    for purpose in [Purpose::Row(None), Purpose::Control] {
        let thread = bench.fill(PINNED, Purpose::SetUp).await?;
        if purpose == Purpose::Control {
            act(bench, SlotAction::Erase).await?;
        } else {
            let saved = save(bench).await?;
            act(bench, SlotAction::Erase).await?;
            let (_, restore_s) = act(bench, SlotAction::Restore).await?;
            bench.end.slot = Some(SavedSlot { restore_s: Some(restore_s), ..saved });
        }
        next_turn(
            bench,
            &thread,
            Request { pinned_stream: PINNED, ..bench.writing(REPLY_TOKENS) },
            purpose,
        )
        .await?;
    }
    Ok(())
}

pub async fn save(bench: &mut Bench<'_, '_>) -> Result<SavedSlot, Halt> {
    let (bytes, save_s) = act(bench, SlotAction::Save).await?;
    Ok(SavedSlot { bytes, save_s, restore_s: None })
}

/// Gives bytes and seconds.
async fn act(bench: &mut Bench<'_, '_>, action: SlotAction) -> Result<(Option<u64>, f64), Halt> {
    let began = Instant::now();
    match bench.executor.server.act_on_slot(action).await {
        Ok(bytes) => Ok((bytes, began.elapsed().as_secs_f64())),
        Err(failure)
            if failure.kind == FailureKind::Other
                && matches!(failure.http_status, None | Some(404 | 501)) =>
        {
            Err(Halt::NotApplicable("it needs llama.cpp, started with --slot-save-path".into()))
        }
        Err(failure) => Err(bench.fail(failure, bench.trial.depth).await),
    }
}
