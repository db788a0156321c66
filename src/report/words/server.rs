//! Findings about a server and its machine.

use std::collections::BTreeSet;

use super::advice;
use super::fidelity::unscored;
use crate::judge::findings::{Fault, Hardware, Memory, Setup, Skipped};
use crate::measure::ladder::StageFailure;
use crate::record::{FailureKind, Note, ServerExit, Untrue, values_label};
use crate::text::{counted, duration, figure, grouped, percent, sentence};

pub fn fault(fault: &Fault) -> String {
    match fault {
        Fault::Stage { failure, .. } => of_stage(failure),
        Fault::Pattern { failure, .. } if failure.kind == FailureKind::Crashed => {
            format!("The server died: {}.", failure.message)
        }
        Fault::Pattern { failure, server } => {
            let remedy = server
                .as_ref()
                .filter(|_| failure.kind.is_too_long())
                .map(advice::any_larger_window);
            sentence(&failure.message) + remedy.unwrap_or_default()
        }
        Fault::Abandoned { failure, exit } => {
            sentence(&failure.message)
                + &exit.as_ref().map_or(String::new(), |it| format!("\n{}", ending(it)))
        }
        Fault::NothingAccepted => "No request was accepted.".into(),
        Fault::NotMeasured(why) => format!(
            "Not measured: {}.",
            match why {
                Skipped::AfterAFailure => "an earlier stage failed",
                Skipped::NotYet => "the run has not got this far",
                Skipped::NothingDeeperFits => "nothing deeper fits",
                Skipped::BeyondTheModel => "that is longer than the model was trained for",
                Skipped::RunEnded => "the run ended before it",
            }
        ),
    }
}

fn ending(exit: &ServerExit) -> String {
    format!("It ended with {}, and its log ends:\n{}", exit.status, exit.log_tail)
}

fn of_stage(failure: &StageFailure) -> String {
    let depth = grouped(failure.depth_in_flight);
    let last_good = failure
        .last_good_depth
        .map_or(String::new(), |good| format!(" The last good depth was {}.", grouped(good)));
    let cause = failure.message.trim_end_matches('.');
    match failure.kind {
        FailureKind::Crashed => {
            let usual = "Its log will say why; running out of memory is the usual cause.";
            let how = failure.exit.as_ref().map_or(usual.into(), ending);
            format!("The server died with {depth} tokens in flight ({cause}).{last_good} {how}")
        }
        FailureKind::Stalled => {
            let after = match failure.recovered {
                Some(true) => " It answered a tiny request afterwards.",
                Some(false) => " It did not answer a tiny request afterwards either.",
                None => "",
            };
            format!("A request of {depth} tokens was cancelled: {cause}.{last_good}{after}")
        }
        _ => format!("A request of {depth} tokens failed: {cause}.{last_good}"),
    }
}

pub fn setup(setup: &Setup) -> String {
    match setup {
        Setup::Noted(noted) => note(noted),
        Setup::Untrue(Untrue::Count { counted, allowed, chunks }) => {
            let [counted, allowed, chunks] = [*counted, *allowed, *chunks].map(grouped);
            format!(
                "The server counted {counted} tokens in a reply of {chunks} chunks that was \
                 allowed {allowed}. That cannot be true, so no rate rests on its counts. A \
                 gateway may be making them up: measure the server behind it."
            )
        }
        Setup::Untrue(Untrue::PromptCount { counted, chars }) => format!(
            "The server counted {} tokens in a prompt of {} characters. That cannot be true, so \
             no depth or rate rests on it. A gateway may be making it up: measure the server \
             behind it.",
            grouped(*counted),
            grouped(*chars)
        ),
        Setup::Untrue(Untrue::Time { claimed_s, waited_s }) => format!(
            "The server reported {} for work that the client saw take {}. That cannot be true, so \
             the client's clock is used for it.",
            duration(*claimed_s),
            duration(*waited_s)
        ),
        Setup::CountsLeaveOutCached => "The server's prompt count leaves cached tokens out. Depth \
                                        and reuse add the expected prefix to it, and are marked \
                                        as inferred."
            .into(),
        Setup::NoCounts => "The server reports no token counts, so no depth is confirmed and no \
                            rate is given. It must support stream_options.include_usage."
            .into(),
        Setup::NoCachedCount(dialect) => format!(
            "The server does not report cached tokens, so reuse is unknown except where its times \
             show it; that is marked as inferred.{}",
            advice::cached_count(*dialect)
        ),
        Setup::FieldsDropped(fields) => format!(
            "The server refused the first request, so these optional fields are left out: {}.",
            fields.join(", ")
        ),
        Setup::Unscored(reason) => {
            format!("Fidelity scores are missing: {}.", unscored("the server", *reason))
        }
        Setup::Fallback(values) => format!(
            "The server would not start as planned, so this was measured with {}.",
            values_label(values)
        ),
    }
}

fn note(note: &Note) -> String {
    match note {
        Note::NotAnalysed { requests } => format!(
            "{} passed through unread: they came too fast, or in a form that ctxdive cannot read, \
             such as a WebSocket.",
            counted(*requests, "request")
        ),
        Note::NoTurns => "It lost its cache while the sides took turns, so they were measured one \
                          after the other."
            .into(),

        Note::NoGpu { reason, .. } => format!("No GPU readings: {reason}."),
        Note::SharedSlots { used_by_others: Some(count) } => format!(
            "Other clients have used {count} of the server's slots. Where slots share one pool, \
             what they left there slows these speeds. Restart the server, or let ctxdive launch \
             it."
        ),
        Note::SharedSlots { used_by_others: None } => {
            "The server does not show its slots, and what other clients left in them may slow \
             these speeds. Start it with --slots or -np 1, or let ctxdive launch it."
                .into()
        }
        Note::Paused { seconds } => format!(
            "ctxdive itself was paused for {}, so that request was measured again.",
            duration(*seconds)
        ),
        Note::CorpusExhausted { bytes } => format!(
            "Your corpus ran out after {} bytes, and generated prose follows it.",
            grouped(*bytes as u64)
        ),
    }
}

pub fn hardware(hardware: &Hardware) -> String {
    match hardware {
        Hardware::Throttled { gpus, reasons } => format!(
            "{} throttled ({}), so these speeds may be too low. Check the cooling and the power \
             supply.",
            named(gpus),
            Vec::from_iter(reasons.iter().copied()).join(", ")
        ),
        Hardware::GpuBusy(gpus) => format!(
            "Other work kept {} busy before the first request. It slows the server and counts in \
             the energy; stop it, or if the server does not use that GPU, leave it out of --gpus.",
            named(gpus)
        ),
        Hardware::GpuIdle { gpus, are_all } => format!(
            "Nothing ran on {}: {}.",
            named(gpus),
            match are_all {
                true =>
                    "the server seems to run on the CPU or elsewhere, and the GPU figures are not \
                     its own",
                false => "it counts in memory and energy all the same; leave it out with --gpus",
            }
        ),
        Hardware::CpuBusy { others, cores } => format!(
            "Other programs kept {others:.1} of the server's {} busy, so these speeds may be too \
             low. Stop them, and measure again.",
            counted(cores.round() as usize, "CPU core")
        ),
        Hardware::OffGpu { share, window } => format!(
            "With a window of {} tokens only {} of the model is on the GPU, which slows every \
             stage. Use a smaller window to keep it all there.",
            window.map_or("that many".into(), grouped),
            percent(*share)
        ),
        Hardware::Spilled { from_mib, to_mib } => format!(
            "Memory spilled from the GPU into the host's, from {} to {} MiB, which slows the \
             deeper stages. A smaller window or cache type keeps it on the GPU.",
            figure(*from_mib),
            figure(*to_mib)
        ),
        Hardware::Growth { memory, from_mib, to_mib, requests } => {
            let whose = if *memory == Memory::Gpu { "GPU memory" } else { "The server's memory" };
            let meaning = match memory {
                Memory::PromptCache => {
                    "llama.cpp's prompt cache does that, up to 8 GiB; if it still grows with \
                     --cache-ram 0, it is a leak."
                }
                _ => "That looks like a leak.",
            };
            let (from, to) = (figure(*from_mib), figure(*to_mib));
            format!(
                "{whose} grew from {from} to {to} MiB over {requests} like requests, and was \
                 still growing. {meaning}"
            )
        }
        Hardware::TooShortForMeter { is_exporter } => format!(
            "Decode energy is unknown where replies were too short for the GPU's meter. Raise \
             --output-tokens{}.",
            if *is_exporter { ", or let the exporter collect more often (its -c)" } else { "" }
        ),
        Hardware::PowerIncludesCpu => "This GPU is part of the processor, so its power and energy \
                                       include the CPU's, and its memory the host's that it uses."
            .into(),
        Hardware::ReadingsMissing(fault) => sentence(&format!("GPU readings are missing: {fault}")),
    }
}

fn named(gpus: &BTreeSet<u32>) -> String {
    let list = gpus.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
    format!("GPU{} {list}", if gpus.len() > 1 { "s" } else { "" })
}
