//! Reasons to doubt a stage's speeds.

use crate::analysis::cliffs::{self, Cliff, Phase};
use crate::analysis::rates::{self, Batch, LEAST_TIMED_TOKENS};
use crate::analysis::stage::{Stage, StageRow};
use crate::analysis::{Finding, Kind};
use crate::record::Reply;
use crate::text::{counted, duration, figure, grouped, percent};

const DISAGREEMENT: f64 = 0.1;
/// Scheduling alone moves a time by this much, whatever its length.
const JITTER_SECONDS: f64 = 0.025;
const LOOPING_SHARE: f64 = 0.3;
/// A batch this many times slower than those beside it was held up.
const HELD_UP: f64 = 5.0;
/// A pause is told if it is this long, and this share of its climb.
const LEAST_PAUSE_SECONDS: f64 = 0.5;
const LEAST_PAUSE_SHARE: f64 = 0.1;

pub fn of(stage: &Stage, row: &StageRow) -> Vec<Finding> {
    let all = [
        busy(stage),
        short_reply(stage),
        burst(stage),
        looping(stage, row),
        retried(stage),
        cliff(stage),
        pause(stage, row),
        clocks(stage),
    ];
    all.into_iter().flatten().collect()
}

fn busy(stage: &Stage) -> Option<Finding> {
    let message = "The server was busy with other requests, which slows these and may evict their cache. Measure when it is idle.";
    stage.timed.iter().any(|(_, reply)| reply.shared).then(|| Kind::ServerBusy.with(message))
}

fn short_reply(stage: &Stage) -> Option<Finding> {
    stage
        .timed
        .iter()
        .filter_map(|(_, reply)| reply.output_tokens)
        .min()
        .filter(|&made| made < LEAST_TIMED_TOKENS)?;
    let why = match stage.ladder.output_tokens {
        ..LEAST_TIMED_TOKENS => "Raise --output-tokens.",
        _ => "The model ended it at once, and this server cannot be made to go on.",
    };
    Some(Kind::ShortReply.with(format!(
        "A reply of under {LEAST_TIMED_TOKENS} tokens is too short to give a decode rate. {why}"
    )))
}

fn burst(stage: &Stage) -> Option<Finding> {
    let long_enough =
        |reply: &Reply| reply.output_tokens.is_some_and(|made| made >= LEAST_TIMED_TOKENS);
    let held_back = |reply: &Reply| {
        long_enough(reply) && reply.client.burst && rates::first_token_seconds(reply).is_none()
    };
    let message = "A reply came in one burst, so the client's clock gives no decode rate or first-token time for it. A proxy may be \
                   buffering the stream (nginx: proxy_buffering off).";
    let late = "Many tokens were made before the first was shown, so the client's clock gives no first-token time. The server may hide \
                its reasoning, or a proxy may hold the start back.";
    let starts_late =
        |reply: &Reply| reply.client.late_start && rates::first_token_seconds(reply).is_none();
    let any = |test: &dyn Fn(&Reply) -> bool| stage.timed.iter().any(|(_, reply)| test(reply));
    any(&held_back)
        .then_some(message)
        .or(any(&starts_late).then_some(late))
        .map(|message| Kind::Burst.with(message))
}

fn looping(stage: &Stage, row: &StageRow) -> Option<Finding> {
    let share = stage
        .timed
        .iter()
        .map(|(_, reply)| reply.repetition)
        .reduce(f64::max)
        .filter(|&share| share > LOOPING_SHARE)?;
    let effect = if row.draft_n.is_some() {
        " That inflates the draft acceptance and the decode rate."
    } else {
        ""
    };
    Some(
        Kind::Looping
            .with(format!("A reply loops: {} of its text repeats itself.{effect}", percent(share))),
    )
}

fn retried(stage: &Stage) -> Option<Finding> {
    let retries: Vec<_> =
        stage.visit.stage(stage.index).flat_map(|sample| &sample.retries).collect();
    let (status, waited) =
        (retries.first()?.http_status, duration(retries.iter().map(|retry| retry.waited_s).sum()));
    let message = format!(
        "Requests were turned away {}, first with HTTP {status}, and sent again after {waited} in all.",
        counted(retries.len(), "time")
    );
    Some(Kind::Retried.with(format!("{message} Only the last try is timed.")))
}

fn cliff(stage: &Stage) -> Option<Finding> {
    let name = |phase| match phase {
        Phase::Decode => "Decode",
        Phase::Prefill => "Prefill",
    };
    Some(match cliffs::judge(stage.bounds, stage.visit, stage.index)? {
        Cliff::ToRecheck | Cliff::ToControl { .. } => return None,
        Cliff::Passing(phase) => Kind::Drift.with(format!(
            "{} was far slower than the trend, but not when measured again. Something disturbed this stage, so doubt its speeds.",
            name(phase)
        )),
        Cliff::Drift { phase, control_slowdown } => Kind::Drift.with(format!(
            "{} is far slower than the trend, but a shallow prompt now takes {} times as long too. The machine has slowed, whatever the depth.",
            name(phase),
            figure(control_slowdown)
        )),
        Cliff::Confirmed { phase, from, to, slowdown } => Kind::Cliff.with(format!(
            "{} falls off a cliff between {} and {} tokens: a token takes {} times what the trend allows. It did so again, and a shallow \
             prompt did not. Memory spilling from the GPU is the usual cause.",
            name(phase),
            grouped(from),
            grouped(to),
            figure(slowdown)
        )),
    })
}

/// A cliff stays slow, so the last batch, which nothing follows, is not judged.
fn pause(stage: &Stage, row: &StageRow) -> Option<Finding> {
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
Kind::Drift.with(format!(
"The climb stood still for about {} before {} tokens, and would have run at {} tok/s without that. Another program or a GPU kernel's first use may be the cause, so measure again.",
duration(seconds),
grouped(depth),
figure(rate * whole / (whole - seconds))
))
})
}

/// Only if every sample disagrees: one late wake-up of the client says nothing about the server.
fn clocks(stage: &Stage) -> Option<Finding> {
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
        ("the first token", replies().filter_map(prefill).collect()),
        ("the decode", replies().filter_map(decode).collect()),
    ];
    phases.into_iter().find_map(|(what, all)| {
        let &(client, server, _) = all.first().filter(|_| all.iter().all(differs))?;
        Some(Kind::ClockDisagreement.with(format!(
            "The client waited {} for {what}, but the server reports {}. The rates here are the server's; a queue, a proxy or a slow \
             link keeps its users from seeing them.",
            duration(client),
            duration(server)
        )))
    })
}
