//! Hangs up in the middle of a long prefill, twice: to see how soon others are served, and then
//! what a retry keeps. One hang-up would not do, since those others may evict what was computed.

use std::time::Duration;

use super::crowd::{Break, Crowd, Flights};
use super::session::Session;
use crate::drive::warm_up::SHORT_REPLY;
use crate::measure::stress::{
    LEAST_INTERRUPTIBLE_SECONDS, cold_seconds, is_back_to_normal, least_cold_seconds,
};
use crate::record::{Duty, FailureKind, Sample, seconds_after};
use crate::waiting;

const HANG_UP_SHARE: f64 = 0.35;
const HANG_UP_SECONDS: std::ops::RangeInclusive<f64> = 0.7..=20.0;
/// Between two knocks, as a share of the time since the hang-up, so that few are needed.
const KNOCK_SPACING: f64 = 0.05;
const MOST_KNOCKS: usize = 200;

pub async fn run(crowd: &mut Crowd<'_, '_>) -> Result<(), Break> {
    let load = crowd.load;
    let cold_s = crowd.read_visit(|visit| cold_seconds(visit, load));
    if cold_s.is_some_and(|seconds| seconds < LEAST_INTERRUPTIBLE_SECONDS) {
        return Ok(());
    }
    let expected_s =
        cold_s.unwrap_or_else(|| crowd.read_visit(|visit| least_cold_seconds(visit, crowd.depth)));
    let after =
        (expected_s * HANG_UP_SHARE).clamp(*HANG_UP_SECONDS.start(), *HANG_UP_SECONDS.end());
    let mut newcomer = crowd.open(0);
    let alone = crowd.ask(&mut newcomer, Duty::Newcomer { is_alone: true }).await?;

    let first = crowd.open(crowd.depth);
    let abandoned = abandon(crowd, &first, after).await?;
    let hung_up_at = seconds_after(abandoned.started_at, abandoned.wall_s);
    let since = || (chrono::Utc::now() - hung_up_at).to_std().unwrap_or_default();
    let mut knocks = 0;
    loop {
        let (knocker, mut flights) = (crowd.open(0), Flights::new());
        crowd.start(&mut flights, (), &knocker, SHORT_REPLY, since().mul_f64(KNOCK_SPACING));
        let (((), awaited), exchange) = flights.next().await.ok_or(Break::Failed)?;
        let (sample, _) = crowd.judge(awaited, exchange);
        knocks += 1;
        if is_back_to_normal(&crowd.keep(sample, Duty::Knock).await?, &alone) {
            break;
        } else if knocks == MOST_KNOCKS {
            return Err(Break::Failed);
        }
    }
    let freed_after = since();

    let mut second = crowd.open(crowd.depth);
    abandon(crowd, &second, after).await?;
    // Any sooner, the retry would find its own earlier self in the way.
    let wait = waiting::begin("the server to notice the hang-up");
    tokio::time::sleep(freed_after.mul_f64(1.1) + Duration::from_millis(100)).await;
    drop(wait);
    crowd.ask(&mut second, Duty::Retry).await.map(drop)
}

/// Ends the trial unless the prefill was still going on.
async fn abandon(
    crowd: &mut Crowd<'_, '_>,
    session: &Session,
    seconds: f64,
) -> Result<Sample, Break> {
    let (mut flights, _wait) = (Flights::new(), waiting::begin("the middle of a long prefill"));
    let line = crowd.start(&mut flights, (), session, SHORT_REPLY, Duration::ZERO);
    let ended = match tokio::time::timeout(Duration::from_secs_f64(seconds), flights.next()).await {
        Ok(ended) => ended,
        Err(_) => {
            line.hang_up.notify_one();
            flights.next().await
        }
    };
    let (((), awaited), exchange) = ended.ok_or(Break::Failed)?;
    let (sample, _) = crowd.judge(awaited, exchange);
    Some(crowd.keep(sample, Duty::Abandoned).await?)
        .filter(|it| it.failed_with(FailureKind::HungUp))
        .ok_or(Break::Failed)
}
