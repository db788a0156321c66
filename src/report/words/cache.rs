//! Each loss of cache: whose it is, where it begins, and what helps.

use super::advice;
use crate::judge::findings::{CacheState, Caching, Cost};
use crate::measure::reuse::Rounding;
use crate::record::{AnswerFault, Dialect, Difference, Layer, Pattern, Source};
use crate::text::{duration, figure, grouped};

pub fn caching(caching: &Caching) -> String {
    match caching {
        Caching::OnTheLadder { was_the_climb, cached, expected, seconds, cache, .. } => {
            let (which, expected) = (
                if *was_the_climb {
                    "The first request at this depth"
                } else {
                    "A later request at this depth"
                },
                grouped(*expected),
            );
            let seen = match cached {
                Some(cached) => format!(
                    "{which} reused {} of the {expected} tokens expected from the cache",
                    grouped(*cached)
                ),
                None => format!(
                    "{which} took as long as if much of its cached prefix of {expected} tokens \
                     had been recomputed"
                ),
            };
            let cost = seconds.map(|lost| {
                format!(
                    ", which cost {}{}",
                    if lost.source == Source::Inferred { "about " } else { "" },
                    duration(lost.value)
                )
            });
            format!("{seen}{}. {}", cost.unwrap_or_default(), advice::lost_cache(cache))
        }
        Caching::ByServer { pattern, verdict, saw_rendered, after_a_change, cache, .. } => {
            let seen = match (after_a_change, saw_rendered) {
                (true, _) => {
                    "The prompt changed near its end, and the server computed what came before \
                     that again too."
                }
                (_, true) => "The tokens matched, and the server computed them again.",
                _ => {
                    "The messages matched, yet they were computed again. This server does not show \
                     its rendered prompt, so its template, or its conversion of the request, may \
                     be the cause."
                }
            };
            let shallow = match (verdict, pattern) {
                (Some(_), _) => "",
                (None, Pattern::Replay) => " Under 4,096 tokens that may be normal.",
                (None, _) => " Under 4,096 tokens that may be normal, so try a larger --targets.",
            };
            format!("{seen}{shallow} {}", remedy(*pattern, cache))
        }
        Caching::Changed { pattern, difference, cost } => changed(*pattern, difference, *cost),
        Caching::LostEntirely => {
            "It lost everything, and was asked for by name, so the test fails.".into()
        }
        Caching::ReplyRecomputed { saw_rendered } => format!(
            "The model's reply is computed again in every next turn, so a long reply delays it. {}",
            match saw_rendered {
                true =>
                    "Its text is in the rendered prompt, so the server does not keep what it \
                     generates, or that tokenizes otherwise.",
                false =>
                    "This server does not show its rendered prompt: its template may rewrite the \
                     reply, or it may not keep what it generates.",
            }
        ),
        Caching::Evicted { streams } => format!(
            "With {streams} contexts at once, at least one lost its cached prefix. They evict \
             each other unless the server's cache holds them all."
        ),
        Caching::Rounded(None) => "The server went back to a block or checkpoint boundary before \
                                   the end of the prefix. That is normal."
            .into(),
        Caching::Rounded(Some(Rounding::Block(tokens))) => format!(
            "The server reuses whole blocks of {} tokens. That is no fault.",
            grouped(*tokens)
        ),
        Caching::Rounded(Some(Rounding::Checkpoint(tokens))) => format!(
            "The server went back {} tokens, to a checkpoint. That is no fault.",
            grouped(*tokens)
        ),
        Caching::StoredOnSecondSight => {
            "The server stores a prefix only once it has come twice.".into()
        }
        Caching::CounterContradicted(dialect) => format!(
            "The server's count of cached tokens and the time that it took contradict each other, \
             so the count is left out and reuse is inferred from time.{}",
            match dialect {
                Dialect::Vllm | Dialect::Sglang => advice::cached_count(*dialect),
                _ => " A gateway may be filling it in.",
            }
        ),
        Caching::NotCold { cached, dialect } => format!(
            "A prompt with a new first line reused {} tokens, so it was not cold. The server may \
             reuse shifted text{}.",
            grouped(*cached),
            if *dialect == Dialect::LlamaCpp { ", as under --cache-reuse" } else { "" }
        ),
        Caching::Answers(fault) => match fault {
            AnswerFault::Foreign => {
                "A reply gave the code that was planted in another conversation. The cache mixes \
                 conversations up, so do not use this server."
            }
            AnswerFault::WrongWhenWarm => {
                "The model gave the planted code from a cold prompt but not from the cache, on \
                 three fresh codes in a row. The cache corrupts its context."
            }
            AnswerFault::Changed => {
                "One answer was right when cold and wrong when warm, but fresh codes did not \
                 confirm it."
            }
        }
        .into(),
        Caching::ProbabilityMoved { delta, another_won, is_usual } => format!(
            "A probability moved by {} between a cold and a cached prompt{}. {}",
            figure(*delta),
            if *another_won { ", and another token won" } else { "" },
            if *is_usual {
                "The two were nearly tied, so that is no fault."
            } else {
                "That is more than batching explains, so doubt the cache."
            }
        ),
        Caching::ServerBusy => {
            "The server was busy with other requests, which may have evicted this cache.".into()
        }
        Caching::ShortReply { tokens } => format!(
            "The reply before it ended after {} tokens, which may not pass a sliding window.",
            grouped(*tokens)
        ),
        Caching::Warm { warm, of } => format!("{warm} of {of} conversations stayed warm."),
        Caching::ControlHit(server) => format!(
            "The server still held the prompt without a restore, so this proves nothing.{}",
            if server.has_checkpoint_flags {
                " Start llama-server with --cache-ram 0."
            } else {
                ""
            }
        ),
        Caching::NotApplicable { why, refusal, .. } => format!(
            "Not applicable: {why}{}.",
            refusal.as_ref().map_or(String::new(), |said| format!(" ({said})"))
        ),
    }
}

fn remedy(pattern: Pattern, cache: &CacheState) -> String {
    let more = advice::more_conversations(&cache.server);
    match pattern {
        Pattern::Switch => more.into(),
        Pattern::Replay if cache.server.dialect == Dialect::Ollama || cache.is_on => {
            format!(
                "The model may be unable to rewind, or other conversations came between. {more}"
            )
        }
        Pattern::System => "The server may move system messages to the front. Try a newer build, \
                            or have the client send such text as the user's."
            .into(),
        Pattern::Restore => "The restored slot was of no use.".into(),
        _ => advice::lost_cache(cache),
    }
}

fn changed(pattern: Pattern, difference: &Difference, cost: Cost) -> String {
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
        (Layer::Template, Pattern::System) => (
            "The template moves a later system message to the front, which changes",
            " Use one that leaves it in place, or have the client send such text as the user's.",
        ),
        (Layer::Template, _) => ("The messages extend each other, but the template changes", ""),
        _ => (
            "A reply does not tokenize back to what was generated, in",
            if cost == Cost::Slight { " That is harmless." } else { "" },
        ),
    };
    let words = match (&difference.was, &difference.now) {
        (Some(was), Some(now)) if was != now => format!(": \"{was}\" became \"{now}\""),
        (Some(near), _) => format!(", near \"{near}\""),
        _ => String::new(),
    };
    let effect = if cost == Cost::SetOffALoss { " That set off the server's loss." } else { "" };
    let offset = grouped(difference.offset as u64);
    format!("{what} {} at character {offset}{words}.{effect}{remedy}", difference.place)
}
