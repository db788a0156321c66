//! The sentences that lead a cache test, or several.

use std::collections::BTreeSet;

use crate::judge::cache::{Across, CacheResult, CacheVerdict, Losses};
use crate::record::Pattern;
use crate::text::{duration, grouped, list, word};

fn names(patterns: &BTreeSet<Pattern>) -> Option<String> {
    list(patterns.iter().map(ToString::to_string))
}

pub fn cache_headline(result: &CacheResult) -> String {
    let all = |patterns| names(patterns).unwrap_or_default();
    let so_far = |why: String| format!("No verdict: {why}. {}", what_works(result));
    let mut headline = match &result.verdict {
        CacheVerdict::WrongAnswers => "The cache gives wrong answers.".into(),
        CacheVerdict::Broken(patterns, set_off_by) => format!(
            "The cache is broken: the server recomputes matching tokens in {}{}.",
            all(patterns),
            set_off_by.map_or(String::new(), |layer| format!(
                ", after the {} changed the prompt's end",
                word(layer)
            ))
        ),
        CacheVerdict::LostEntirely(patterns) => {
            format!("The cache is lost entirely in {}.", all(patterns))
        }
        CacheVerdict::NoModelChosen | CacheVerdict::NothingMeasured => {
            "Nothing was measured.".into()
        }
        CacheVerdict::LacksTheApi => "Nothing was replayed: the server does not answer the API \
                                      that these requests were written for. Replay them against a \
                                      server or gateway that does."
            .into(),
        CacheVerdict::TooShallow => "No verdict: the server recomputes matching tokens, but under \
                                     4,096 that may be normal. Try a larger --targets."
            .into(),
        CacheVerdict::Unknown => "Whether the cache works is unknown.".into(),
        CacheVerdict::NotRun(patterns) => so_far(format!("{} did not run", all(patterns))),
        CacheVerdict::NotJudged(patterns) => {
            so_far(format!("{} could not be judged", all(patterns)))
        }
        CacheVerdict::Abandoned => so_far("the run did not come to its end".into()),
        CacheVerdict::Works => what_works(result),
    };
    if let Some((cause, seconds)) = result.causes.first().and_then(|it| Some((it, it.seconds?))) {
        headline += &format!(
            " The most time, {}, went to {}.",
            duration(seconds),
            super::watch::cause(cause)
        );
    }
    let failed = names(&result.failed)
        .map(|failed| if result.is_watched { String::new() } else { format!(" in {failed}") });
    headline.extend(failed.map(|place| format!(" A request failed{place}.")));
    headline.extend(result.misses_a_limit.then_some(" An [expect] limit is not met."));
    headline.extend((!result.has_ended).then_some(" The run is not finished."));
    headline
}

fn what_works(result: &CacheResult) -> String {
    let replayed = result.rows.iter().filter(|row| row.pattern == Pattern::Replay).count();
    let of_layer = |losses: &Losses| {
        let who = word(losses.layer);
        let tokens = losses
            .tokens
            .map_or(String::new(), |tokens| format!(", {} tokens in all", grouped(tokens)));
        [
            names(&losses.prefix_in).map(|lost| format!("The {who} loses it in {lost}.")),
            names(&losses.reply_in)
                .map(|lost| format!("The {who} keeps replies from being reused in {lost}.")),
            (losses.requests > 0).then(|| {
                format!(
                    "The {who} loses the cache in {} of {} requests{tokens}.",
                    grouped(losses.requests as u64),
                    grouped(replayed as u64)
                )
            }),
        ]
    };
    let kept = names(&result.kept).map(|kept| format!("The cache works for {kept}."));
    let replies =
        names(&result.replies_lost).map(|lost| format!("Replies are computed again in {lost}."));
    let sentences =
        [kept].into_iter().chain(result.losses.iter().flat_map(of_layer)).chain([replies]);
    sentences
        .flatten()
        .reduce(|all, next| all + " " + &next)
        .unwrap_or_else(|| format!("No loss of cache was seen in {} requests.", result.rows.len()))
}

pub fn across(all: &Across) -> String {
    let lead = match (&all.failing[..], &all.losing[..]) {
        ([], []) if all.all_pass => "Every result passes the cache test.".into(),
        ([], []) => "No result fails the cache test, but not every one could be judged.".into(),
        ([], losing) => format!("The cache is lost in places for {}.", losing.join(", ")),
        (failing, _) => format!("The cache test fails for {}.", failing.join(", ")),
    };
    lead + &names(&all.differ_in).map_or(String::new(), |names| format!(" They differ in {names}."))
}
