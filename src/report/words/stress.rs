//! Each stress trial's answer in a sentence, and what to change.

use super::advice;
use crate::judge::Kind;
use crate::judge::findings::Crowding;
use crate::judge::stress::Row;
use crate::measure::bounds::is_well_short;
use crate::measure::stress::{
    Cancel, Capacity, GaveOut, Interference, Level, StressStatus, TrialFigures,
};
use crate::record::{Source, StressPlan};
use crate::text::{counted, duration, figure, grouped, percent, sentence, short_depth};

/// The target, unless the window kept the sessions well short of it.
pub fn depth_label(row: &Row) -> String {
    row.session_depth
        .filter(|&depth| is_well_short(depth, row.depth))
        .map_or(short_depth(row.depth), grouped)
}

/// Of the deepest target, in the last round that came so far.
pub fn stress_headline(plan: &StressPlan, rows: &[Row]) -> String {
    let ended = rows.iter().filter(|row| row.status != StressStatus::Skipped);
    let Some(last) = ended.clone().next_back() else { return "Nothing was measured.".into() };
    let own = ended.filter(|row| (row.round, row.depth) == (last.round, last.depth));
    let mut said: Vec<_> = own.map(|row| answer(plan, row)).collect();
    said.extend(
        rows.iter()
            .any(|row| row.has(Kind::Expectation))
            .then(|| "An [expect] limit is not met.".into()),
    );
    said.extend(
        rows.iter()
            .any(|row| row.status == StressStatus::Skipped)
            .then(|| "The run is not finished.".into()),
    );
    said.join(" ")
}

pub fn answer(plan: &StressPlan, row: &Row) -> String {
    let depth = format!("{} tokens", depth_label(row));
    sentence(&match &row.figures {
        _ if row.session_depth.is_none() => {
            format!("the server's window is too small for the {} trial", row.trial)
        }
        TrialFigures::Capacity(it) => capacity(plan, it, &depth),
        _ if row.status == StressStatus::Failed => {
            format!("a request failed in the {} trial", row.trial)
        }
        TrialFigures::Interference(it) => interference(it, &depth),
        TrialFigures::Cancel(it) => cancel(it, &depth),
    })
}

fn capacity(plan: &StressPlan, capacity: &Capacity, depth: &str) -> String {
    let failed = capacity.failed().map(|level| (level.sessions, gave_out(plan, level)));
    let holds = |least: bool, count| {
        format!(
            "the server holds {}{} of {depth}",
            if least { "at least " } else { "" },
            counted(count, "session")
        )
    };
    match (capacity.sessions, failed) {
        (None, _) => "how many sessions hold is unknown, since neither counts nor times show \
                      whether turns reuse their prefix"
            .into(),
        (Some(0), Some((_, why))) => {
            format!("the server fails with a single session of {depth}: {why}")
        }
        (Some(count), Some((at, why))) => {
            format!("{}; at {at}, {why}", holds(!capacity.is_settled, count))
        }
        (Some(count), None) if capacity.is_settled => {
            format!("{}, where --max-sessions ended the search", holds(true, count))
        }
        (Some(count), None) => format!("{}, where --max-time ended the search", holds(true, count)),
    }
}

pub fn gave_out(plan: &StressPlan, level: &Level) -> String {
    match level.limit {
        None => "every limit is met".into(),
        Some(GaveOut::Crashed) => "it crashed or stopped answering".into(),
        Some(GaveOut::Refused) => format!(
            "requests fail ({})",
            level.refusal.as_deref().unwrap_or_default().trim_end_matches('.')
        ),
        Some(GaveOut::Cache) if level.sessions == 1 => "its turns do not reuse their prefix".into(),
        Some(GaveOut::Cache) => "they evict each other from its cache".into(),
        Some(GaveOut::FirstToken) => format!(
            "a first token takes {}, and the limit is {}",
            level.first_token_s.map(duration).unwrap_or_default(),
            duration(plan.max_first_token_s)
        ),
        Some(GaveOut::Decode) => format!(
            "a reply comes at {} tok/s, and the limit is {}",
            level.decode_tps.map(figure).unwrap_or_default(),
            plan.min_decode_tps
        ),
    }
}

fn interference(Interference { beside, queues, .. }: &Interference, depth: &str) -> String {
    let waits = beside.newcomer_ttft_s.map_or("an unknown time".into(), duration);
    match (queues, beside.longest_gap_s.zip(beside.decode_kept)) {
        (Some(true), _) => format!(
            "it queues: a running reply goes on, while a cold prompt of {depth} waits for its end \
             and a newcomer waits {waits}"
        ),
        (_, Some((gap, kept))) => format!(
            "a cold prompt of {depth} stops a running reply for up to {}, leaves it {} of its \
             speed, and keeps a newcomer waiting {waits}",
            duration(gap),
            kept_share(kept)
        ),
        (_, None) => format!("a cold prompt of {depth} keeps a newcomer waiting {waits}"),
    }
}

pub fn kept_share(share: f64) -> String {
    if share < 0.0095 { format!("{:.1}%", share * 100.0) } else { percent(share) }
}

fn cancel(cancel: &Cancel, depth: &str) -> String {
    let Some(freed) = cancel.freed_s.map(duration) else {
        return format!(
            "a prefill of {depth} is too short to interrupt, so hanging up has no verdict"
        );
    };
    let least = if cancel.kept_source == Some(Source::Inferred) { "about " } else { "" };
    let kept = match cancel.kept_tokens.zip(cancel.sent_tokens) {
        Some((kept, sent)) => format!("keeps {least}{} of {} tokens", grouped(kept), grouped(sent)),
        None => format!("takes {}", cancel.retry_ttft_s.map(duration).unwrap_or_default()),
    };
    let ends = if cancel.ran_to_its_end == Some(true) {
        "finishes the prefill for nobody, and "
    } else {
        ""
    };
    format!("after a hang-up it {ends}serves others again in {freed}, and a retry {kept}")
}

pub fn crowding(crowding: &Crowding) -> String {
    match crowding {
        Crowding::Shallower { depth, larger } => {
            let room = depth.map_or("no room for a session".into(), |depth| {
                format!("room for sessions of only {} tokens", grouped(depth))
            });
            format!("The server's window leaves {room}. {}", advice::larger_window(larger))
        }
        Crowding::GaveOut { what: GaveOut::Cache, sessions: 1, cache, .. } => {
            format!(
                "Even a lone session loses its cache. {} `ctxdive cache` tells more.",
                advice::lost_cache(cache)
            )
        }
        &Crowding::GaveOut { what: GaveOut::Refused, sessions: 1, ref cache, .. } => {
            format!(
                "The session may be too long for it.{}",
                advice::any_larger_window(&cache.server)
            )
        }
        Crowding::GaveOut { sessions: 1, .. } => "A lone session is too slow at this depth. Try a \
                                                  lower --targets, or accept less with \
                                                  --max-first-token and --min-decode."
            .into(),
        &Crowding::GaveOut { what, sessions, depth, ref cache } => {
            let server = &cache.server;
            let has_slots_to_spare = server.slots.is_none_or(|slots| slots >= sessions as u64);
            let remedy = match what {
                GaveOut::FirstToken | GaveOut::Decode if has_slots_to_spare => {
                    advice::under_load(what, server)
                }
                _ => advice::more_sessions(server, sessions as u64, depth),
            };
            format!("For {sessions} sessions, {remedy}")
        }
        Crowding::Queues(server) => {
            format!("It serves one request at a time. {}", advice::more_at_once(server))
        }
        Crowding::Freezes(server) => format!(
            "Replies stand still while a long prompt is read: {}",
            advice::smaller_batches(server)
        ),
        Crowding::WarmSessionEvicted(server) => format!(
            "The warm session lost its cache to the others, so its wait is a whole prefill. {}",
            advice::more_conversations(server)
        ),
        Crowding::ReplyEndedEarly => "The running reply ended too soon, or came in one burst, so \
                                      what a long prompt does to it is unknown."
            .into(),
        Crowding::WorksForNobody => "A client that gives up does not free the server. Try a newer \
                                     build, and check that any proxy passes a closed connection \
                                     on."
        .into(),
        Crowding::OthersWereThere => "The server was busy with other requests, which slows these. \
                                      Measure when it is idle."
            .into(),
    }
}
