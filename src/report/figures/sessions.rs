//! A stress trial's sessions on a timeline, with their misses and stalls.

use std::collections::BTreeMap;

use super::{Chart, Illustration, Plot, Point, Tone, Trace, axis};
use crate::judge::stress::Row;
use crate::measure::stress::{TurnJudge, waited};
use crate::record::{Duty, FailureKind, Load, Record, Sample, StressTrial, VisitId};
use crate::report::words::stress::depth_label;
use crate::text::{duration, grouped, sentence};

/// A gap this long, and this many times the usual one, is drawn.
const STALL: (f64, f64) = (0.1, 10.0);

pub fn figure(record: &Record, row: &Row) -> Option<Illustration> {
    let (visit, load) = (
        record.visit(VisitId { variant: 0, round: row.round }),
        Load { depth: row.depth, trial: row.trial },
    );
    let duty = |sample: &Sample| sample.errand.map(|errand| errand.duty);
    let is_drawn = |sample: &&Sample| match duty(sample) {
        Some(
            Duty::Running { is_alone, .. } | Duty::Newcomer { is_alone } | Duty::Warm { is_alone },
        ) => !is_alone,
        Some(Duty::Fill { .. }) => row.trial == StressTrial::Capacity,
        _ => true,
    };
    let samples: Vec<_> = visit.errands_of(load).iter().filter(is_drawn).collect();
    let (origin, judge) =
        (samples.iter().map(|it| it.started_at).min()?, TurnJudge::of(visit, load));
    // The knocks share a line.
    let key = |sample: &Sample| {
        if duty(sample) == Some(Duty::Knock) { u32::MAX } else { sample.step.conversation }
    };
    let names: BTreeMap<_, _> =
        samples.iter().map(|it| (key(it), name(duty(it), it.step.conversation))).collect();
    let mut traces = [
        ("waiting", Tone::Neutral),
        ("missed or failed", Tone::Bad),
        ("reply", Tone::Good),
        ("stall", Tone::Fair),
    ]
    .map(|(name, tone)| Trace::toned(name, tone));
    for sample in samples {
        let (line, start) = (
            names.range(..key(sample)).count() as f64,
            (sample.started_at - origin).as_seconds_f64(),
        );
        let mut draw = |trace: usize, from: f64, to: f64, label: String| {
            let range = Some([start + from, start + to]);
            traces[trace].points.push(Point {
                range,
                label,
                ..Point::at(line, start + from.midpoint(to))
            });
        };
        let has_failed = sample.failure.as_ref().is_some_and(|it| it.kind != FailureKind::HungUp);
        let is_bad = has_failed
            || (!matches!(duty(sample), Some(Duty::Settle { .. }))
                && judge.is_hit(sample) == Some(false));
        draw(
            usize::from(is_bad),
            0.0,
            waited(sample),
            format!("{} tokens", grouped(sample.depth())),
        );
        let Some(clock) = sample.accepted().map(|reply| &reply.client).filter(|clock| !clock.burst)
        else {
            continue;
        };
        if let Some((first, last)) = clock.first_token_s.zip(clock.last_token_s) {
            draw(2, first, last, String::new());
        }
        let stall = clock.gaps.filter(|gaps| gaps.longest_s > STALL.0.max(STALL.1 * gaps.median_s));
        if let Some((from, seconds)) =
            stall.and_then(|gaps| Some((gaps.longest_from_s?, gaps.longest_s)))
        {
            draw(3, from, from + seconds, duration(seconds));
        }
    }
    let chart = Chart::new(Plot::Spans, axis("client", ""), axis("time", "s"), traces)?;
    let title = sentence(&format!("{} at {}", row.trial, depth_label(row)));
    let caption = "Each request's wait for its first token, and its reply with its longest stall.";
    Some(Illustration::chart(
        title.trim_end_matches('.'),
        caption,
        Chart { rows: names.into_values().collect(), ..chart },
    ))
}

fn name(duty: Option<Duty>, session: u32) -> String {
    match duty {
        Some(Duty::Running { .. }) => "running reply".into(),
        Some(Duty::Newcomer { .. }) => "newcomer".into(),
        Some(Duty::Warm { .. }) => "warm session".into(),
        Some(Duty::Long) => "long prompt".into(),
        Some(Duty::Abandoned) => "hangs up".into(),
        Some(Duty::Retry) => "hangs up, retries".into(),
        Some(Duty::Knock) => "others".into(),
        _ => format!("session {session}"),
    }
}
