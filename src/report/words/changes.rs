//! A change in words, for the headline and the findings to build their sentences from.

use crate::judge::compare::{Change, Unlike, Word};
use crate::record::{Gate, Metric, Pattern, Source, Subject};
use crate::text::{counted, duration, figure, grouped, short_depth, word};

impl Change {
    /// Such as `decode` or `missed: turn`.
    pub(in crate::report) fn name(&self) -> String {
        match self.pattern_name() {
            Some(pattern) if self.metric == Metric::MissedTokens => format!("missed: {pattern}"),
            Some(pattern) => format!("answers: {pattern}"),
            None => self.metric.definition().label.to_owned(),
        }
    }

    /// Such as `decode at 32k`.
    pub(in crate::report) fn label(&self) -> String {
        self.name() + &self.at()
    }

    fn at(&self) -> String {
        self.shown_depth().map_or(String::new(), |depth| format!(" at {}", short_depth(depth)))
    }

    fn pattern_name(&self) -> Option<String> {
        let pattern = self.pattern?.to_string();
        Some(self.case.as_ref().map_or(pattern.clone(), |case| format!("{pattern} ({case})")))
    }
}

pub fn unlike(unlike: &Unlike) -> String {
    match unlike {
        Unlike::Jobs([baseline, side]) => {
            format!("{baseline} and {side} computed different numbers of tokens for it")
        }
        Unlike::Clocks([baseline, side]) => {
            format!("only one of {baseline} and {side} counts and times it itself")
        }
        Unlike::Depths([(baseline, ours), (side, theirs)]) => format!(
            "{baseline} was at {} tokens and {side} at {}",
            grouped(*ours),
            grouped(*theirs)
        ),
        Unlike::Company(side) => format!("other clients' prompts may have slowed {side}"),
    }
}

pub fn unmet(baseline: &str, side: &str, gate: &Gate) -> String {
    let at = gate.depth.map_or(String::new(), |depth| format!(" at {}", short_depth(depth)));
    let subject = word(gate.subject);
    format!("{subject}{at} could not be compared between {baseline} and {side}")
}

/// What changed, as a clause that begins with a side's name.
pub fn say(baseline: &str, row: &Change) -> String {
    let (side, at) = (&row.side, row.at());
    let (ours, theirs) = (&row.baseline.summary, &row.candidate.summary);
    match row.metric {
        Metric::MissedTokens | Metric::SampleMissedTokens => say_missed(baseline, row),
        Metric::DeepestDepth => format!(
            "{side} reaches {} tokens where {baseline} reaches {}",
            grouped(theirs.median as u64),
            grouped(ours.median as u64)
        ),
        Metric::Sessions => format!(
            "{side} holds {}{at} where {baseline} holds {}",
            counted(theirs.median as usize, "session"),
            ours.median as u64
        ),
        Metric::CorrectAnswers if row.pattern.is_some() => {
            let (wrong, right) = if row.word == Word::Worse {
                (side.as_str(), baseline)
            } else {
                (baseline, side.as_str())
            };
            let pattern = row.pattern_name().unwrap_or_default();
            format!(
                "{wrong} answers wrongly from its cache in `{pattern}`{at}, and {right} does not"
            )
        }
        Metric::CorrectAnswers | Metric::ControlAnswers => format!(
            "{side} recalls {} of the planted facts{} where {baseline} recalls {} ({} sets of \
             facts)",
            share(theirs.mean),
            if at.is_empty() { " in a short prompt" } else { &at },
            share(ours.mean),
            theirs.n
        ),
        metric => {
            let about = metric.definition();
            let change = row.change.unwrap_or_default();
            let direction = match (about.higher_is_better, change > 0.0) {
                (_, true) if about.trial.is_some() => "more",
                (_, false) if about.trial.is_some() => "less",
                (true, true) => "faster",
                (true, false) => "slower",
                (false, true) => "later",
                (false, false) => "sooner",
            };
            let interval = row.interval.map_or(String::new(), |interval| {
                format!(
                    "; 95% interval {} to {}",
                    signed_percent(interval.low),
                    signed_percent(interval.high)
                )
            });
            format!(
                "{side}'s {}{at} is {} {direction} than {baseline}'s ({} against {} {}{interval})",
                about.label,
                share(change.abs()),
                figure(theirs.geometric_mean()),
                figure(ours.geometric_mean()),
                about.unit.symbol()
            )
        }
    }
}

fn say_missed(baseline: &str, row: &Change) -> String {
    let extra = row.extra_tokens.unwrap_or_default();
    let is_inferred = row.baseline.source.max(row.candidate.source) >= Source::Inferred;
    let tokens =
        format!("{}{}", if is_inferred { "about " } else { "" }, grouped(extra.abs() as u64));
    let when = match (row.pattern, row.pattern_name()) {
        (Some(Pattern::Turn), _) => "a turn".into(),
        (_, Some(pattern)) => format!("in `{pattern}`"),
        (_, None) => "of a growing prompt".into(),
    };
    // The sides' times for the same miss differ too, which says nothing about this change.
    let seconds = row.extra_seconds.filter(|seconds| seconds * extra > 0.0);
    let cost =
        format!("{}{}", seconds.map_or(String::new(), |seconds| duration(seconds.abs())), row.at());
    let (does, other) =
        if extra > 0.0 { ("recomputes", "reuses") } else { ("reuses", "recomputes") };
    format!(
        "{} {does} {tokens} tokens {when} that {} {other} ({})",
        row.side,
        baseline,
        cost.trim()
    )
}

/// For a count that is neither the same nor clearly different.
pub fn waver(baseline: &str, row: &Change) -> String {
    match row.subject() {
        Some(Subject::Answers) => format!("{}, which is too little to judge", say(baseline, row)),
        _ => {
            format!(
                "`{}` varies from round to round for {} and {}",
                row.label(),
                baseline,
                row.side
            )
        }
    }
}

pub fn share(share: f64) -> String {
    let digits = usize::from(share.abs() < 0.0995);
    format!("{:.digits$}%", share * 100.0).replace(".0%", "%")
}

pub fn signed_percent(change: f64) -> String {
    format!("{}{}", if change < 0.0 { "-" } else { "+" }, share(change.abs()))
}
