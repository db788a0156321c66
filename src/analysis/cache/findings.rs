//! Each loss in words: whose it is, where it begins, and what helps.

use super::rounding::Rounding;
use super::{CacheRow, CacheStatus, Tried};
use crate::analysis::bounds::is_well_short;
use crate::analysis::reuse::Reuse;
use crate::analysis::{Finding, Kind, advice};
use crate::record::{
    AnswerFault, CachePlan, Dialect, Difference, Failure, FailureKind, Identity, Layer, Pattern,
    Purpose, Visit,
};
use crate::text::{figure, grouped, sentence};

/// Batching alone moves a probability by a hundredth or two.
const USUAL_DRIFT: f64 = 0.05;

pub fn failure(failure: &Failure) -> Finding {
    let hint = if failure.kind.is_too_long() {
        " Lower --targets, or give the server a larger window (Ollama: OLLAMA_CONTEXT_LENGTH)."
    } else {
        ""
    };
    Kind::from(failure.kind).with(match failure.kind {
        FailureKind::Crashed => format!("The server died: {}.", failure.message),
        _ => sentence(&failure.message) + hint,
    })
}

pub(super) fn add(plan: &CachePlan, visit: &Visit, tried: &Tried, rows: &mut [CacheRow]) {
    let Some(server) = &visit.identity else { return };
    let third_hit = tried.trial.pattern == Pattern::Repeat
        && rows
            .last()
            .is_some_and(|third| matches!(third.reuse, Some(Reuse::Full | Reuse::Rounded)));
    let unseen = tried.probes.iter().any(|(_, probe)| !probe.saw_rendered);
    let has_hit = advice::has_hit(visit);
    for row in rows.iter_mut() {
        let finding = match (row.blame, row.rounding, &row.difference) {
            (Some(Layer::Server), Some(rounding), _) => Some(rounded(rounding)),
            (Some(Layer::Server), ..) if third_hit => Some(
                Kind::CacheRounded.with("The server stores a prefix only once it has come twice."),
            ),
            (Some(Layer::Server), ..) => Some(by_server(row, server, has_hit, unseen)),
            (Some(_), _, Some(difference)) => Some(upstream(row.pattern, difference)),
            _ => None,
        };
        row.findings.extend(finding);
    }
    let Some(last) = rows.last_mut() else { return };
    let about_the_trial = [
        ending(tried, last),
        answers(tried),
        shallower(tried, server),
        short_reply(plan, tried),
        warm(plan, last),
        fork(last),
        restore(last),
    ];
    last.findings.extend(about_the_trial.into_iter().flatten());
    if tried.probes.iter().any(|(sample, _)| sample.accepted().is_some_and(|reply| reply.shared)) {
        last.findings.push(
            Kind::ServerBusy.with(
                "The server was busy with other requests, which may have evicted this cache.",
            ),
        );
    }
}

fn rounded(rounding: Rounding) -> Finding {
    Kind::CacheRounded.with(match rounding {
        Rounding::Block(tokens) => format!(
            "The server reuses whole blocks of {} tokens. That is no fault.",
            grouped(tokens)
        ),
        Rounding::Checkpoint(tokens) => format!(
            "The server went back {} tokens, to a checkpoint. That is no fault.",
            grouped(tokens)
        ),
    })
}

fn by_server(row: &CacheRow, server: &Identity, has_hit: bool, unseen: bool) -> Finding {
    let remedy = match row.pattern {
        Pattern::Switch => advice::more_conversations(server).into(),
        Pattern::Replay if server.dialect == Dialect::Ollama || has_hit => format!(
            "The model may be unable to rewind, or other conversations came between. {}",
            advice::more_conversations(server)
        ),
        Pattern::Restore => "The restored slot was of no use.".into(),
        _ => advice::lost_cache(server.dialect, has_hit),
    };
    let seen = match unseen {
        true => {
            "The messages matched, yet they were computed again. This server does not show its rendered prompt, so its template may be the cause."
        }
        false => "The tokens matched, and the server computed them again.",
    };
    let shallow =
        if row.reuse.is_none() { " Under 4,096 tokens that is too shallow to judge." } else { "" };
    let kind = if row.reuse == Some(Reuse::Lost) { Kind::CacheLost } else { Kind::CachePartial };
    kind.with(format!("{seen}{shallow} {remedy}"))
}

fn upstream(pattern: Pattern, difference: &Difference) -> Finding {
    let (what, remedy) = match (difference.layer, pattern) {
        (Layer::Client, _) if difference.looks_like_a_clock => (
            "The client changed",
            " That looks like a clock: move it to the last message, or drop it.",
        ),
        (Layer::Client, Pattern::Reasoning) => (
            "A client that leaves the reasoning out changes",
            " Send it back, if the template keeps it.",
        ),
        (Layer::Client, Pattern::Tools) => {
            ("A client that re-sorts a call's arguments changes", " Send them back as they came.")
        }
        (Layer::Client, _) => ("The client changed", " Everything after that is computed again."),
        (Layer::Template, Pattern::Reasoning) => (
            "The template drops or rewrites earlier reasoning, which changes",
            " Use one that keeps it, if the model allows.",
        ),
        (Layer::Template, _) => ("The messages extend each other, but the template changes", ""),
        _ => ("A reply does not tokenize back to what was generated, in", " That is harmless."),
    };
    let words = match (&difference.was, &difference.now) {
        (Some(was), Some(now)) if was != now => format!(": \"{was}\" became \"{now}\""),
        (Some(near), _) => format!(", near \"{near}\""),
        _ => String::new(),
    };
    let kind = match difference.layer {
        Layer::Client => Kind::ClientChanged,
        Layer::Template => Kind::TemplateChanged,
        _ => Kind::Retokenized,
    };
    kind.with(format!(
        "{what} {} at character {}{words}.{remedy}",
        difference.place,
        grouped(difference.offset as u64)
    ))
}

fn ending(tried: &Tried, last: &CacheRow) -> Option<Finding> {
    let refusal = tried
        .probes
        .iter()
        .find_map(|(sample, _)| sample.failure.as_ref())
        .map(|failure| format!(" ({})", failure.message));
    match tried.end.and_then(|end| end.not_applicable.as_ref()) {
        Some(why) => Some(
            Kind::NotApplicable
                .with(format!("Not applicable: {why}{}.", refusal.unwrap_or_default())),
        ),
        None => (last.status == CacheStatus::Skipped)
            .then(|| Kind::NotMeasured.with("Not measured: the run ended before it.")),
    }
}

fn answers(tried: &Tried) -> Option<Finding> {
    Some(match tried.end?.answers? {
        AnswerFault::Foreign => Kind::WrongHit.with(
            "A reply gave the code that was planted in another conversation. The cache mixes conversations up, so do not use this server.",
        ),
        AnswerFault::WrongWhenWarm => Kind::WrongHit.with(
            "The model gave the planted code from a cold prompt but not from the cache, on three fresh codes in a row. The cache corrupts its context.",
        ),
        AnswerFault::Changed => Kind::AnswerChanged.with("One answer was right when cold and wrong when warm, but fresh codes did not confirm it."),
    })
}

fn shallower(tried: &Tried, server: &Identity) -> Option<Finding> {
    let fills = tried
        .probes
        .iter()
        .filter(|(sample, probe)| probe.previous_tokens == 0 && sample.failure.is_none());
    let applies = tried.end.is_none_or(|end| end.not_applicable.is_none());
    let filled = fills
        .map(|(sample, _)| sample.depth())
        .max()
        .filter(|&filled| applies && is_well_short(filled, tried.trial.depth))?;
    let remedy =
        advice::larger_window(server, tried.trial.depth + server.window?.saturating_sub(filled), 1);
    Some(Kind::Overflow.with(format!("The server's window leaves room for a context of only {} tokens, so the patterns ran there. {remedy}", grouped(filled))))
}

fn short_reply(plan: &CachePlan, tried: &Tried) -> Option<Finding> {
    let (sample, _) = tried
        .probes
        .iter()
        .rfind(|(_, probe)| probe.purpose == Purpose::SetUp)
        .filter(|_| tried.trial.pattern == Pattern::Regenerate)?;
    let made = sample.accepted()?.output_tokens.filter(|&made| {
        made < plan.regenerate_tokens && sample.step.max_tokens == plan.regenerate_tokens
    })?;
    Some(Kind::ShortReply.with(format!(
        "The reply before it ended after {} tokens, which may not pass a sliding window.",
        grouped(made)
    )))
}

fn warm(plan: &CachePlan, last: &CacheRow) -> Option<Finding> {
    let warm = last.warm_conversations.filter(|_| plan.conversations > 2)?;
    Some(
        Kind::WarmConversations
            .with(format!("{warm} of {} conversations stayed warm.", plan.conversations)),
    )
}

fn fork(last: &CacheRow) -> Option<Finding> {
    let fork = last.fork.as_ref()?;
    let delta = fork
        .max_probability_delta
        .filter(|&delta| delta > USUAL_DRIFT || fork.winners_match == Some(false))?;
    let winners = if fork.winners_match == Some(false) { ", and another token won" } else { "" };
    let meaning = match delta > USUAL_DRIFT {
        true => "That is more than batching explains, so doubt the cache.",
        false => "The two were nearly tied, so that is no fault.",
    };
    Some(Kind::AnswerChanged.with(format!(
        "A probability moved by {} between a cold and a cached prompt{winners}. {meaning}",
        figure(delta)
    )))
}

fn restore(last: &CacheRow) -> Option<Finding> {
    let message = "The control hit without being restored, so this proves nothing. Start llama-server with --cache-ram 0.";
    (last.slot.is_some() && last.reuse == Some(Reuse::Unknown))
        .then(|| Kind::CacheUnknown.with(message))
}
