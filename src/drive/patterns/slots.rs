//! Saves, erases and restores a llama.cpp slot. The server's word for it proves nothing, so the
//! next request is judged, beside a control whose slot is only erased.

use std::time::Instant;

use super::conversation::{REPLY_TOKENS, next_turn};
use super::player::{Halt, Player};
use crate::record::{FailureKind, Purpose, SavedSlot};
use crate::server::{Request, Seat, SlotAction};

pub async fn restore(player: &mut Player<'_, '_>) -> Result<(), Halt> {
    // Tried first, so that a server without the feature costs no prefill.
    act(player, SlotAction::Erase).await?;
    for purpose in [Purpose::Row(None), Purpose::Control] {
        let thread = player.fill(Seat::First, Purpose::SetUp).await?;
        if purpose == Purpose::Control {
            act(player, SlotAction::Erase).await?;
        } else {
            let saved = save(player).await?;
            act(player, SlotAction::Erase).await?;
            let (_, restore_s) = act(player, SlotAction::Restore).await?;
            player.end.slot = Some(SavedSlot { restore_s: Some(restore_s), ..saved });
        }
        next_turn(
            player,
            &thread,
            Request { seat: Seat::First, ..player.writing(REPLY_TOKENS) },
            purpose,
        )
        .await?;
    }
    Ok(())
}

pub async fn save(player: &mut Player<'_, '_>) -> Result<SavedSlot, Halt> {
    let (bytes, save_s) = act(player, SlotAction::Save).await?;
    Ok(SavedSlot { bytes, save_s, restore_s: None })
}

/// Gives bytes and seconds.
async fn act(player: &mut Player<'_, '_>, action: SlotAction) -> Result<(Option<u64>, f64), Halt> {
    let began = Instant::now();
    match player.executor.server.act_on_slot(action).await {
        Ok(bytes) => Ok((bytes, began.elapsed().as_secs_f64())),
        Err(failure)
            if failure.kind == FailureKind::Other
                && matches!(failure.http_status, None | Some(404 | 501)) =>
        {
            Err(Halt::NotApplicable("it needs llama.cpp, started with --slot-save-path".into()))
        }
        Err(failure) => Err(player.fail(failure, player.trial.depth).await),
    }
}
