//! The sentences that lead a run.

use crate::judge::Kind;
use crate::judge::run::{Reached, RunSummary, Shortfall};
use crate::text::{figure, grouped, short_depth};

pub fn run_headline(summary: Option<&RunSummary>) -> String {
    let Some(summary) = summary else { return "Nothing was measured.".into() };
    let reached = match summary.reached {
        Reached::Depth(depth) => format!("Reached {} tokens", grouped(depth)),
        Reached::ShortOf { depth, goal } => format!("Reached {}", short_of(depth, goal)),
        Reached::FullLength(depth) => {
            format!("Reached {} tokens, the model's full length", grouped(depth))
        }
        Reached::Ceiling(depth) => {
            format!("The deepest prompt that works has {} tokens", grouped(depth))
        }
    };
    let mut headline = match (summary.shortfall, summary.decode_tps) {
        (Some(window @ Shortfall::SmallWindow), Some(decode)) => {
            format!("{reached}: {}. Decode runs at {} tok/s there.", why(window), figure(decode))
        }
        (Some(shortfall), _) => format!("{reached}: {}.", why(shortfall)),
        (None, Some(decode)) => {
            format!("{reached}, where decode runs at {} tok/s.", figure(decode))
        }
        (None, None) => format!("{reached}."),
    };
    headline.extend(summary.reused_its_prefix.map(|reused| match reused {
        true => " Each stage reused the cached prefix.",
        false => " The cached prefix was not reused.",
    }));
    headline.extend(summary.remarks.iter().map(|kind| match kind {
        Kind::Budget => " The run was cut to fit --budget.",
        Kind::RecallMissed => " Some planted facts were not recalled.",
        Kind::EmptyAnswer => " Some answers were empty.",
        Kind::Cliff => " Speed falls off a cliff.",
        _ => " An [expect] limit is not met.",
    }));
    headline
}

fn why(shortfall: Shortfall) -> &'static str {
    match shortfall {
        Shortfall::ServerChanged => "the server changed its model or build",
        Shortfall::Crashed => "the server crashed",
        Shortfall::Stalled => "the server stalled",
        Shortfall::RequestFailed => "a request failed",
        Shortfall::Abandoned => "the run could not go on",
        Shortfall::Unfinished => "the run is not finished",
        Shortfall::Cuts => "the server cuts longer prompts",
        Shortfall::SmallWindow => "the server's window is too small",
    }
}

/// `4k of 128k`, but every digit where rounding would hide the gap.
fn short_of(depth: u64, goal: u64) -> String {
    let name = short_depth(goal);
    match (depth + 512) / 1024 {
        thousands @ 2.. if depth * 10 < goal * 8 && name.ends_with('k') => {
            format!("{thousands}k of {name}")
        }
        _ => format!("{} of {} tokens", grouped(depth), grouped(goal)),
    }
}
