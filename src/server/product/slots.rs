//! llama.cpp's slots: which to use, and clearing what ctxdive left in them, but nobody else's.
//!
//! Slots may share one pool, and attention then covers every cell up to the last one in use. What
//! earlier requests left in the other slots can make a short prefill twenty times slower.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::record::{Failure, MOST_STREAMS, Note};
use crate::server::endpoint::Endpoint;
use crate::server::json::{self, object};
use crate::server::request::Seat;

/// A prompt finds its slot only if that holds a tenth of it. This many times is safely less.
pub const LARGEST_JUMP: u64 = 7;

/// `/slots` shows the settings of each slot's last request, so this one tells ours from any run.
/// It is as good as the default of 0.1, exact as a float, and unused unless mirostat is on.
pub const MARK: (&str, f64) = ("mirostat_eta", 0.100_097_656_25);
/// Always the same, so that a run that is killed leaves one file behind and not one each time.
const FILE_NAME: &str = "ctxdive-slot.bin";
/// Without `/slots`, a busy slot shows only in that it does not answer.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub enum SlotAction {
    Save,
    Erase,
    Restore,
}

#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Nobody,
    Us,
    Another,
}

/// The slots of one visit.
#[derive(Default)]
pub struct Slots {
    total: usize,
    streams: usize,
    /// For the streams in turn.
    claimed: Vec<usize>,
    /// All that a server of ours holds is ours.
    is_launched: bool,
    has_saved: Cell<bool>,
    /// The tasks of our requests over an API that drops the mark.
    unmarked: RefCell<HashSet<u64>>,
}

impl Slots {
    pub async fn claim(server: &Endpoint, streams: usize, is_launched: bool) -> Self {
        let total = server.http.peek(server.url_with_model("/props")).await["total_slots"].as_u64();
        let total = total.unwrap_or(1).clamp(1, MOST_STREAMS) as usize;
        let mut slots = Self { total, streams, is_launched, ..Self::default() };
        let holders = slots.holders(server).await.unwrap_or_default();
        let holders = &holders;
        let held_by = |holder| (0..holders.len()).filter(move |&id| holders[id] == holder);
        let ours: Vec<_> = held_by(Holder::Us).collect();
        slots.clear(server, &ours, |_| "Hello".into()).await;
        slots.claimed = ours.into_iter().chain(held_by(Holder::Nobody)).collect();

        // Where none is free the server chooses, as for any client, and saves what it displaces.
        let wanted = streams.min(total);
        for stream in 0..wanted {
            if slots.claimed.len() >= wanted {
                break;
            }
            let answer = complete(server, json!({"prompt": bookmark(stream)})).await;
            let chosen = answer.and_then(|answer| answer["id_slot"].as_u64()).map(|id| id as usize);
            slots.claimed.extend(chosen.filter(|id| !slots.claimed.contains(id)));
        }
        slots.claimed.truncate(wanted);
        slots
    }

    /// Takes the latest task for ours. It is, right after a request that had the server to itself.
    pub async fn adopt_latest(&self, server: &Endpoint) {
        let slots = server.http.peek(server.url_with_model("/slots")).await;
        let slots = slots.as_array().map_or(&[][..], Vec::as_slice);
        let latest = slots
            .iter()
            .filter(|slot| slot["is_processing"] != true)
            .filter_map(|slot| slot["id_task"].as_u64())
            .max();
        self.unmarked.borrow_mut().extend(latest);
    }

    pub async fn clear_own(&self, server: &Endpoint) {
        let holders = self.holders(server).await.unwrap_or_default();
        let ours: Vec<_> = (0..holders.len()).filter(|&id| holders[id] == Holder::Us).collect();
        self.clear(server, &ours, |_| "Hello".into()).await;
    }

    /// None leaves the choice to the server.
    pub fn for_seat(&self, seat: Seat) -> Option<usize> {
        match seat {
            Seat::Any => None,
            Seat::First => Some(self.of_stream(0)),
            // Unpinned, a jump lands in another slot and loses the prefix. But newer builds move
            // idle streams out to host memory, and bring one back only for a request that is not pinned.
            Seat::Stream { index, keeps, tokens } => (self.streams == 1
                || keeps * (LARGEST_JUMP + 1) < tokens)
                .then(|| self.of_stream(index)),
        }
    }

    fn of_stream(&self, stream: usize) -> usize {
        self.claimed.get(stream % self.total).copied().unwrap_or(stream % self.total)
    }

    /// None if the server does not show them.
    async fn holders(&self, server: &Endpoint) -> Option<Vec<Holder>> {
        let holder = |slot: &Value| {
            let is_marked = slot.get("params").unwrap_or(slot)[MARK.0] == MARK.1;
            match slot["id_task"].as_u64() {
                _ if slot["is_processing"] == true => Holder::Another,
                None => Holder::Nobody,
                Some(task)
                    if is_marked || self.is_launched || self.unmarked.borrow().contains(&task) =>
                {
                    Holder::Us
                }
                Some(_) => Holder::Another,
            }
        };
        match server.http.peek(server.url_with_model("/slots")).await {
            Value::Array(slots) => Some(slots.iter().take(self.total).map(holder).collect()),
            _ => self.is_launched.then(|| vec![Holder::Us; self.total]),
        }
    }

    /// Whether other clients' prompts may be slowing ours.
    pub async fn company(&self, server: &Endpoint) -> Option<Note> {
        if self.is_launched || self.claimed.len().max(1) >= self.total {
            return None;
        }
        let count = |all: Vec<_>| all.into_iter().filter(|&it| it == Holder::Another).count();
        let used_by_others = self.holders(server).await.map(count);
        (used_by_others != Some(0)).then_some(Note::SharedSlots { used_by_others })
    }

    /// Erasing a slot needs --slot-save-path, so a short text for each, in turn, replaces its content.
    async fn clear(&self, server: &Endpoint, slots: &[usize], text: fn(usize) -> String) {
        let overwrite = async |(turn, id)| {
            let sent = complete(server, json!({"prompt": text(turn), "id_slot": id}));
            timeout(PATIENCE, sent).await.is_ok().then_some((turn, id))
        };
        let slots = slots.iter().copied().enumerate().filter(|_| self.total > 1);
        let emptied = join_all(slots.map(&overwrite)).await;
        // The first time, the text may land behind a slot that is still full.
        join_all(emptied.into_iter().flatten().map(&overwrite)).await;
    }

    pub async fn leave(&self, server: &Endpoint) {
        let tidy = async {
            // No call removes the file, but an empty slot saves as a few bytes.
            if self.has_saved.get() && self.act(server, SlotAction::Erase).await.is_ok() {
                let _ = self.act(server, SlotAction::Save).await;
            }
            // The next visit could not tell that these are ours.
            if self.total > 1 && self.holders(server).await.is_none() {
                self.clear(server, &self.claimed, bookmark).await;
            }
            if !self.unmarked.borrow().is_empty() {
                self.clear_own(server).await;
            }
        };
        let _ = timeout(PATIENCE, tidy).await;
    }

    /// On the first stream's slot. Gives the bytes that were written or read.
    pub async fn act(&self, server: &Endpoint, action: SlotAction) -> Result<Option<u64>, Failure> {
        let (name, bytes_key) = match action {
            SlotAction::Save => ("save", "n_written"),
            SlotAction::Erase => ("erase", ""),
            SlotAction::Restore => ("restore", "n_read"),
        };
        self.has_saved.update(|before| before || matches!(action, SlotAction::Save));
        let mut url = server.url_with_model(&format!("/slots/{}", self.of_stream(0)));
        url.query_pairs_mut().append_pair("action", name);
        let mut body = server.recipient.model_field();
        body.insert("filename".into(), FILE_NAME.into());
        let (_, answer) = server.http.fetch(url, Some(&body.into())).await?;
        Ok(json::parse(answer).and_then(|answer| answer[bytes_key].as_u64()))
    }
}

/// Like no other prompt, so the server gives it the slot where an earlier visit left it, if any.
fn bookmark(stream: usize) -> String {
    format!("{stream} ctxdive {stream} keeps {stream} this {stream} slot {stream}.").repeat(3)
}

async fn complete(server: &Endpoint, fields: Value) -> Option<Value> {
    let mut body = server.recipient.model_field();
    body.extend(object(json!({"n_predict": 1, "cache_prompt": false, MARK.0: MARK.1})));
    body.extend(object(fields));
    server.http.ask("/completion", &body.into()).await
}

pub async fn any_is_busy(server: &Endpoint) -> bool {
    let slots = server.http.peek(server.url_with_model("/slots")).await;
    slots.as_array().is_some_and(|slots| slots.iter().any(|slot| slot["is_processing"] == true))
}
