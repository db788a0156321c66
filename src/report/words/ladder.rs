//! Findings about depth, speed, answers and limits.

use super::advice;
use crate::judge::findings::{Answering, Cliff, Left, Phase, Reach, Timing, TooLong, Unmet};
use crate::measure::rates::LEAST_TIMED_TOKENS;
use crate::measure::{Ceiling, StoppedBy};
use crate::text::{counted, duration, figure, grouped, list, percent, short_depth, with_unit};

pub fn reach(reach: &Reach) -> String {
    match reach {
        Reach::TooLong { cause, left, reply, larger } => {
            let cause = match cause {
                TooLong::Cut(seen) => format!(
                    "The server cuts long prompts without saying so: {}.",
                    seen.trim_end_matches('.')
                ),
                TooLong::CutForOthers(window) => format!(
                    "Ollama gives its clients a window of {} tokens, and cuts their longer \
                     prompts without saying so.",
                    grouped(*window)
                ),
                TooLong::Window(window) => {
                    format!("The server's window is {} tokens.", grouped(*window))
                }
                TooLong::Trained(window) => {
                    format!("The model's full length is {} tokens.", grouped(*window))
                }
                TooLong::Refused(said) => {
                    format!("The server refuses deeper prompts ({}).", said.trim_end_matches('.'))
                }
            };
            let reply = grouped(*reply);
            let left = match left {
                Left::MeasuredAt(depth) => format!(
                    " With {reply} for the reply, that leaves {} for the prompt.",
                    grouped(*depth)
                ),
                Left::NothingDeeper => " Nothing deeper than the stages before fits.".into(),
                Left::NoRoomForReply => {
                    format!(" That leaves no room for a reply of {reply}; lower --output-tokens.")
                }
                Left::Unchanged => String::new(),
            };
            let remedy =
                larger.as_ref().map(|larger| format!(" {}", advice::larger_window(larger)));
            format!("{cause}{left}{}", remedy.unwrap_or_default())
        }
        Reach::Shallower { depth, larger } => format!(
            "The server's window leaves room for a context of only {} tokens, so the patterns ran \
             there. {}",
            grouped(*depth),
            advice::larger_window(larger)
        ),
        Reach::Cut { budget_s, depths, samples, reply, recall } => {
            let depths = match depths[..] {
                [first, _, _, .., last] => {
                    Some(format!("{} to {}", short_depth(first), short_depth(last)))
                }
                _ => list(depths.iter().copied().map(short_depth)),
            };
            let cuts = [
                depths.map(|depths| format!("left out depth {depths}")),
                reply.map(|(asked, left)| {
                    format!("cut replies from {asked} to as few as {left} tokens")
                }),
                samples.map(|(asked, left)| {
                    format!("took as few as {left} samples a depth instead of {asked}")
                }),
                recall.then(|| "stopped asking for planted facts".into()),
            ];
            let cuts = Vec::from_iter(cuts.into_iter().flatten()).join("; ");
            format!("To fit {}, the run {cuts}.", duration(*budget_s))
        }
        Reach::Ceiling(it) => ceiling(it),
        Reach::MissedAim { aim, depth } => format!(
            "A prompt built for {} tokens came to {} on the server. The row shows the server's \
             count.",
            grouped(*aim),
            grouped(*depth)
        ),
        Reach::SmallerSteps { waited_s, cause } => format!(
            "The prompt was filled in smaller steps, and the row describes the last. After {} \
             came {cause}.",
            duration(*waited_s)
        ),
    }
}

fn ceiling(ceiling: &Ceiling) -> String {
    let beyond = match ceiling.stopped_by {
        StoppedBy::Window => "That leaves just the room for the reply",
        StoppedBy::Refusal => "The server refuses deeper ones",
        StoppedBy::Truncation => "The server cuts deeper ones without saying so",
        StoppedBy::Crash => "The server dies on deeper ones",
        StoppedBy::Stall => "The server stalls on deeper ones",
        StoppedBy::Error => "Deeper ones fail",
        StoppedBy::WrongAnswers => "Deeper ones are accepted but answered wrongly",
        StoppedBy::Nothing => "ctxdive builds none deeper",
    };
    let window = ceiling
        .advertised_window
        .map_or("no window".into(), |window| format!("a window of {}", grouped(window)));
    let depth = grouped(ceiling.depth);
    format!("The deepest prompt that works has {depth} tokens. {beyond}. It advertises {window}.")
}

pub fn timing(timing: &Timing) -> String {
    match *timing {
        Timing::ServerBusy => "The server was busy with other requests, which slows these and may \
                               evict their cache. Measure when it is idle."
            .into(),
        Timing::ShortReply { was_asked_for } => format!(
            "A reply of under {LEAST_TIMED_TOKENS} tokens is too short to give a decode rate. {}",
            if was_asked_for {
                "Raise --output-tokens."
            } else {
                "The model ended it at once, and this server cannot be made to go on."
            }
        ),
        Timing::Burst => "A reply came in one burst, so the client's clock gives no decode rate \
                          or first-token time for it. A proxy may be buffering the stream (nginx: \
                          proxy_buffering off)."
            .into(),
        Timing::LateStart => "Many tokens were made before the first was shown, so the client's \
                              clock gives no first-token time. The server may hide its reasoning, \
                              or a proxy may hold the start back."
            .into(),
        Timing::Looping { share, has_drafts } => format!(
            "A reply loops: {} of its text repeats itself.{}",
            percent(share),
            if has_drafts {
                " That inflates the draft acceptance and the decode rate."
            } else {
                ""
            }
        ),
        Timing::Retried { times, first_status, waited_s } => format!(
            "Requests were turned away {}, first with HTTP {first_status}, and sent again after \
             {} in all. Only the last try is timed.",
            counted(times, "time"),
            duration(waited_s)
        ),
        Timing::Cliff(it) => cliff(it),
        Timing::ClimbStoodStill { seconds, depth, rate_without } => format!(
            "Prefill stood still for about {} before {} tokens, and would have run at {} tok/s \
             without that. Another program or a GPU kernel's first use may be the cause, so \
             measure again.",
            duration(seconds),
            grouped(depth),
            figure(rate_without)
        ),
        Timing::ClocksDisagree { phase, client_s, server_s } => format!(
            "The client waited {} for {}, but the server reports {}. The rates here are the \
             server's; a queue, a proxy or a slow link keeps its users from seeing them.",
            duration(client_s),
            if matches!(phase, Phase::Decode) { "the decode" } else { "the first token" },
            duration(server_s)
        ),
        Timing::Queued { streams, slots } => {
            let remedy = match slots {
                Some(slots) => format!(
                    "It has {}: start it with -np {streams}.",
                    counted(slots as usize, "slot")
                ),
                None => "Let it run more requests at once, or raise --output-tokens so that \
                         replies outlast the other prefills."
                    .into(),
            };
            format!(
                "The server queued the {streams} streams: they never all decoded at once, so \
                 there is no total rate. {remedy}"
            )
        }
    }
}

fn cliff(cliff: Cliff) -> String {
    match cliff {
        Cliff::Passing(phase) => format!(
            "{phase:?} was far slower than the trend, but not when measured again. Something \
             disturbed this stage, so doubt its speeds."
        ),
        Cliff::Drift { phase, control_slowdown } => format!(
            "{phase:?} is far slower than the trend, but a short prompt now takes {} times as \
             long too. The machine has slowed, whatever the depth.",
            figure(control_slowdown)
        ),
        Cliff::Confirmed { phase, from, to, slowdown } => format!(
            "{phase:?} falls off a cliff between {} and {} tokens: a token takes {} times what \
             the trend allows. It did so again, and a short prompt did not. Memory spilling from \
             the GPU is the usual cause.",
            grouped(from),
            grouped(to),
            figure(slowdown)
        ),
    }
}

pub fn answering(answering: &Answering) -> String {
    let at = |places: &[&str]| list(places.iter().map(|&it| it.to_owned())).unwrap_or_default();
    match answering {
        Answering::Forgot(places) => format!(
            "The model did not recall the fact at the {}, although it does in a short prompt. It \
             may be weak at this depth, or something on the way may drop text.",
            at(places)
        ),
        Answering::Empty { answers } => format!(
            "The model ended {} at once, with no text. Its users would get empty replies at this \
             depth, and its recall here is unknown.",
            counted(*answers, "answer")
        ),
        Answering::Unknown { places, failure } => format!(
            "Recall at the {} is unknown: {}.",
            at(places),
            failure.as_deref().map_or("no whole answer came", |said| said.trim_end_matches('.'))
        ),
        Answering::FailsControl { answered } => format!(
            "Recall is not applicable: the model {} even in a short prompt.",
            if *answered {
                "cannot find a planted fact"
            } else {
                "gave no whole answer about a planted fact"
            }
        ),
    }
}

pub fn unmet(unmet: &Unmet) -> String {
    let of_metric;
    let (key, seen) = match *unmet {
        Unmet::Metric { metric, limit, seen } => {
            let about = metric.definition();
            of_metric = metric.limit_key().unwrap_or_default();
            let against = |seen| {
                format!(
                    "{}, and the limit is {}",
                    with_unit(seen, about.unit),
                    with_unit(limit, about.unit)
                )
            };
            (
                of_metric.as_str(),
                format!("{} is {}", about.label, seen.map_or("unknown".into(), against)),
            )
        }
        Unmet::Depth { least, seen: Some(depth) } => (
            "min_depth",
            format!("the run reached {} tokens, not {}", grouped(depth), grouped(least)),
        ),
        Unmet::Depth { seen: None, .. } => ("min_depth", "no depth was confirmed".into()),
        Unmet::Reuse { least, seen: Some(share) } => {
            ("min_reuse", format!("{} was reused, not {}", percent(share), percent(least)))
        }
        Unmet::Reuse { seen: None, .. } => ("min_reuse", "reuse is unknown".into()),
        Unmet::ReuseLostByTime => ("min_reuse", "the time taken shows a loss".into()),
        Unmet::ReuseTooShallow => ("min_reuse", "no stage was deep enough to judge".into()),
        Unmet::Recall { asked: 0, .. } => ("min_recall", "recall was not measured".into()),
        Unmet::Recall { right, asked } => {
            ("min_recall", format!("{right} of {asked} facts were recalled"))
        }
        Unmet::PatternNotKept(pattern) => {
            ("patterns", format!("{pattern} is not seen to keep its cache"))
        }
        Unmet::PatternNotRun(pattern) => ("patterns", format!("{pattern} was not among those run")),
    };
    format!("{key} is not met: {seen}.")
}
