//! A long, cold prompt arrives beside a running reply and a warm session, and then a newcomer.

use std::time::Duration;

use super::crowd::{Break, Crowd, Flights};
use crate::drive::warm_up::SHORT_REPLY;
use crate::measure::stress::waited;
use crate::record::{Duty, SAMPLE_TOKENS, Sample, Stretch};
use crate::server::{Output, Progress};
use crate::waiting;

const ALONE_TOKENS: u64 = 128;
/// The running reply should outlast the long prefill even at full speed, by this factor.
const OUTLAST: f64 = 1.25;
const MOST_RUNNING_TOKENS: u64 = 4096;
const CHUNKS_BEFORE: usize = 8;
/// The newcomer comes this long after the long prompt, or sooner if that takes under four times as long.
const NEWCOMER_SECONDS: f64 = 1.0;

pub async fn run(crowd: &mut Crowd<'_, '_>) -> Result<(), Break> {
    let mut running = crowd.open(0);
    let (sample, output) = crowd.send(&mut running, ALONE_TOKENS).await?;
    let stretch = output.stretch(0.0, f64::MAX);
    let alone = crowd.keep_good(sample, Duty::Running { is_alone: true, stretch }).await?;
    let mut newcomer = crowd.open(0);
    crowd.ask(&mut newcomer, Duty::Newcomer { is_alone: true }).await?;
    // Last, so that it is warm even where the server holds a single prompt.
    let mut warm = crowd.open(crowd.depth.saturating_sub(2 * SAMPLE_TOKENS).max(crowd.depth / 2));
    let cold_s = waited(&crowd.ask(&mut warm, Duty::Fill { sessions: 1 }).await?);
    let turn_tokens = SAMPLE_TOKENS.min(crowd.depth / 4);
    crowd.go_on(&mut warm, turn_tokens);
    crowd.ask(&mut warm, Duty::Warm { is_alone: true }).await?;

    let made = alone.accepted().and_then(|reply| reply.output_tokens).unwrap_or(ALONE_TOKENS);
    let rate = stretch.map_or(f64::MAX, |stretch| made as f64 / stretch.seconds);
    // A shared window has a sixteenth of its size left beside the long prompt.
    let most = MOST_RUNNING_TOKENS.min(crowd.depth / 16).max(ALONE_TOKENS);
    let tokens = ((rate * cold_s * OUTLAST) as u64).clamp(ALONE_TOKENS, most);
    let _wait = waiting::begin("a long prompt beside a running reply");
    let (mut reply, mut others) = (Flights::new(), Flights::new());
    let (running, long, newcomer) = (crowd.open(0), crowd.open(crowd.depth), crowd.open(0));
    let line = crowd.start(&mut reply, (), &running, tokens, Duration::ZERO);
    let mut progress = line.progress.subscribe();
    let is_under_way =
        |it: &Progress| matches!(it, Progress::Decode { chunks } if *chunks >= CHUNKS_BEFORE);
    let mut ended = tokio::select! {
        ended = reply.next() => ended,
        _ = progress.wait_for(is_under_way) => None,
    };

    let lag = Duration::from_secs_f64(NEWCOMER_SECONDS.min(cold_s / 4.0));
    crowd.go_on(&mut warm, turn_tokens);
    for (duty, session, after) in [
        (Duty::Long, &long, Duration::ZERO),
        (Duty::Newcomer { is_alone: false }, &newcomer, lag),
        (Duty::Warm { is_alone: false }, &warm, lag.mul_f64(1.25)),
    ] {
        crowd.start(&mut others, duty, session, SHORT_REPLY, after);
    }
    let mut answered = Vec::new();
    while let Some(((duty, awaited), exchange)) = others.next().await {
        answered.push((duty, crowd.judge(awaited, exchange).0));
    }
    // One more token closes the gap that the reply may still be in.
    progress.mark_unchanged();
    if ended.is_none() {
        ended = tokio::select! {
            ended = reply.next() => ended,
            _ = progress.changed() => {
                line.hang_up.notify_one();
                reply.next().await
            }
        };
    }
    let (((), awaited), exchange) = ended.ok_or(Break::Failed)?;
    let (sample, output) = crowd.judge(awaited, exchange);
    let long = answered.iter().find(|(duty, _)| *duty == Duty::Long);
    let stretch = long.and_then(|(_, long)| beside(long, &sample, &output));
    crowd.keep(sample, Duty::Running { is_alone: false, stretch }).await?;
    for (duty, sample) in answered {
        crowd.keep(sample, duty).await?;
    }
    Ok(())
}

/// What came of the running reply until the long prompt's first token.
fn beside(long: &Sample, running: &Sample, output: &Output) -> Option<Stretch> {
    let sent = (long.started_at - running.started_at).as_seconds_f64();
    output.stretch(sent, sent + waited(long))
}
