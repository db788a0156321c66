//! Reasons to doubt a stage's speeds.

use super::cliffs::{self, Break};
use crate::judge::findings::{Caching, Finding, Phase, Timing};
use crate::measure::ladder::{Stage, StageRow};
use crate::measure::rates::{self, Batch, LEAST_TIMED_TOKENS};
use crate::record::{Metric, Reply};

const DISAGREEMENT: f64 = 0.1;
/// Scheduling alone moves a time by this much, whatever its length.
const JITTER_SECONDS: f64 = 0.025;
const LOOPING_SHARE: f64 = 0.3;
/// A batch this many times slower than those beside it was held up.
const HELD_UP: f64 = 5.0;
/// A pause is told if it is this long, and this share of its climb.
const LEAST_PAUSE_SECONDS: f64 = 0.5;
const LEAST_PAUSE_SHARE: f64 = 0.1;

pub fn findings(stage: &Stage, row: &StageRow) -> Vec<Finding> {
    let replies = || stage.timed.iter().map(|(_, reply)| *reply);
    let is_short =
        |reply: &Reply| reply.output_tokens.is_some_and(|made| made < LEAST_TIMED_TOKENS);
    let untimed = || replies().filter(|reply| rates::first_token_seconds(reply).is_none());
    let is_a_burst = |it: &Reply| it.client.burst && it.output_tokens >= Some(LEAST_TIMED_TOKENS);
    let looping =
        replies().map(|it| it.repetition).reduce(f64::max).filter(|&it| it > LOOPING_SHARE);
    let has_drafts = row.measurements.get(Metric::DraftAcceptRate).is_some();
    let was_asked_for = stage.ascent.ladder.output_tokens < LEAST_TIMED_TOKENS;
    let all = [
        replies().any(|reply| reply.shared).then_some(Timing::ServerBusy),
        replies().any(is_short).then_some(Timing::ShortReply { was_asked_for }),
        untimed()
            .any(is_a_burst)
            .then_some(Timing::Burst)
            .or(untimed().any(|it| it.client.late_start).then_some(Timing::LateStart)),
        looping.map(|share| Timing::Looping { share, has_drafts }),
        retried(stage),
        match cliffs::judge(stage) {
            Some(Break::Explained(cliff)) => Some(Timing::Cliff(cliff)),
            _ => None,
        },
        pause(stage, row),
        clocks(stage),
        queued(stage, row),
    ];
    let server =
        stage.ascent.visit.identity.as_ref().filter(|_| stage.reuse().judge.distrusts_counter);
    let contradicted = server.map(|server| Caching::CounterContradicted(server.dialect).into());
    all.into_iter().flatten().map(Finding::from).chain(contradicted).collect()
}

fn retried(stage: &Stage) -> Option<Timing> {
    let retries: Vec<_> = stage.requests().flat_map(|sample| &sample.retries).collect();
    Some(Timing::Retried {
        times: retries.len(),
        first_status: retries.first()?.http_status,
        waited_s: retries.iter().map(|retry| retry.waited_s).sum(),
    })
}

fn queued(stage: &Stage, row: &StageRow) -> Option<Timing> {
    let streams = row.concurrency.as_ref().filter(|all| all.total_tps.is_none())?.streams;
    let mut each = stage.timed.iter().flat_map(|(sample, _)| sample.streams());
    let was_measured = each.any(|it| it.accepted().is_some_and(|reply| reply.overlap.is_some()));
    let slots = stage.ascent.visit.identity.as_ref().and_then(|server| server.slots);
    was_measured
        .then_some(Timing::Queued { streams, slots: slots.filter(|&it| it < streams as u64) })
}

/// A cliff stays slow, so the last batch, which nothing follows, is not judged.
fn pause(stage: &Stage, row: &StageRow) -> Option<Timing> {
    let climb = stage.climb.filter(|climb| climb.peers.is_empty())?;
    let batches: Vec<_> = rates::batches(climb.accepted()?).collect();
    let lost = |(index, [batch, next]): (usize, &[Batch; 2])| {
        let usual = batches[..index].last().map_or(next.tps(), |last| last.tps().min(next.tps()));
        (batch.tps() * HELD_UP < usual).then(|| (batch.depth, batch.seconds - batch.tokens / usual))
    };
    let pauses = batches.array_windows().enumerate().filter_map(lost);
    let (depth, seconds) = pauses.max_by(|a, b| a.1.total_cmp(&b.1))?;
    let (rate, whole) = (row.prompt_per_second?, row.prompt_ms? / 1e3);
    (seconds >= LEAST_PAUSE_SECONDS.max(LEAST_PAUSE_SHARE * whole) && seconds < whole).then(|| {
        Timing::ClimbStoodStill { seconds, depth, rate_without: rate * whole / (whole - seconds) }
    })
}

/// Only if every sample disagrees: one late wake-up of the client says nothing about the server.
fn clocks(stage: &Stage) -> Option<Timing> {
    // Streams wait for each other, and their rates are the client's anyway.
    stage.climb.filter(|climb| climb.peers.is_empty())?;
    let prefill = |reply: &Reply| {
        let overhead =
            reply.client.overhead_s.unwrap_or(0.0) + reply.server.waiting_s.unwrap_or(0.0);
        Some((rates::first_token_seconds(reply)?.value, reply.server.prefill_s?, overhead))
    };
    let decode = |reply: &Reply| {
        // The client's clock misses the first chunk's tokens, so it is scaled to the server's span.
        let whole = (reply.output_tokens?.checked_sub(1)?) as f64
            / reply.client.timed_tokens.filter(|&timed| timed > 0)? as f64;
        Some((rates::client_decode_seconds(reply)? * whole, reply.server.decode_s?, 0.0))
    };
    let differs = |&(client, server, overhead): &(f64, f64, f64)| {
        (client - overhead - server).max(server - client) > DISAGREEMENT * server + JITTER_SECONDS
    };
    let replies = || stage.timed.iter().map(|(_, reply)| *reply);
    let phases: [(_, Vec<_>); 2] = [
        (Phase::Prefill, replies().filter_map(prefill).collect()),
        (Phase::Decode, replies().filter_map(decode).collect()),
    ];
    phases.into_iter().find_map(|(phase, all)| {
        let &(client_s, server_s, _) = all.first().filter(|_| all.iter().all(differs))?;
        Some(Timing::ClocksDisagree { phase, client_s, server_s })
    })
}
