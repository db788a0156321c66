//! What a reader should know about one stage's depth, cache and answers.

use super::timing_findings;
use crate::analysis::ceiling::StoppedBy;
use crate::analysis::reuse::{self, Reuse};
use crate::analysis::stage::{Stage, StageFailure, StageRow, Status};
use crate::analysis::{Finding, Kind, advice, bounds};
use crate::record::{FailureKind, Identity, Role, Sample};
use crate::text::{duration, grouped, list};

/// What a fresh nonce still shares with any other prompt: a template's opening and system prompt.
const TEMPLATE_OPENING: u64 = 64;

pub fn of(stage: &Stage, row: &StageRow) -> Vec<Finding> {
    let mut findings = Vec::from_iter(row.failure.as_ref().map(failure));
    if let Some(server) = &stage.visit.identity {
        findings.extend(
            [too_long(stage, row, server), cache(stage, row, server)].into_iter().flatten(),
        );
    }
    let others = [
        ceiling(row),
        missed_depth(stage),
        not_cold(stage),
        recall(stage, row),
        smaller_steps(stage),
    ];
    findings.extend(others.into_iter().flatten());
    if row.status == Status::Ok {
        findings.extend(timing_findings::of(stage, row));
    }
    if row.status == Status::Skipped && findings.is_empty() && stage.visit.abandoned.is_none() {
        let why = if stage.visit.finished {
            "an earlier stage failed"
        } else {
            "the run has not got this far"
        };
        findings.push(Kind::NotMeasured.with(format!("Not measured: {why}.")));
    }
    findings
}

fn failure(failure: &StageFailure) -> Finding {
    let depth = grouped(failure.depth_in_flight);
    let last_good = failure
        .last_good_depth
        .map_or(String::new(), |good| format!(" The last good depth was {}.", grouped(good)));
    let cause = failure.message.trim_end_matches('.');
    match failure.kind {
        FailureKind::Crashed => {
            let how = match &failure.exit {
                Some(exit) => {
                    format!(" It ended with {}, and its log ends:\n{}", exit.status, exit.log_tail)
                }
                None => " Its log will say why; running out of memory is the usual cause.".into(),
            };
            Kind::Crash.with(format!(
                "The server died with {depth} tokens in flight ({cause}).{last_good}{how}"
            ))
        }
        FailureKind::Stalled => {
            let after = match failure.recovered {
                Some(true) => " It answered a tiny request afterwards.",
                Some(false) => " It did not answer a tiny request afterwards either.",
                None => "",
            };
            Kind::Stall.with(format!(
                "A request of {depth} tokens was cancelled: {cause}.{last_good}{after}"
            ))
        }
        _ => Kind::Error.with(format!("A request of {depth} tokens failed: {cause}.{last_good}")),
    }
}

fn too_long(stage: &Stage, row: &StageRow, server: &Identity) -> Option<Finding> {
    let target = row.target_tokens?;
    let was_tried = stage.visit.finished
        || stage.visit.samples.iter().any(|sample| sample.step.stage >= Some(stage.index));
    let did_not_fit = stage.bounds.room().is_some_and(|room| room < target.max(1)) && was_tried;
    let barred = did_not_fit && bounds::is_barred(stage.ladder, stage.visit, stage.index);
    let cut = |sample: &&Sample| sample.failed_with(FailureKind::Truncated);
    if !(row.shrunk
        || (stage.climb.is_none() && did_not_fit && !barred)
        || stage.visit.stage(stage.index).any(|sample| cut(&sample)))
    {
        return None;
    }
    let previous =
        stage.index.checked_sub(1).and_then(|index| stage.ladder.targets[index].tokens());
    if row.status == Status::Skipped && previous > stage.bounds.room() {
        return Some(Kind::NotMeasured.with("Not measured: nothing deeper fits."));
    }
    let reply = stage.ladder.output_tokens;
    let result = match (row.effective_depth, row.status) {
        (Some(depth), _) if row.shrunk => format!(
            " With {} for the reply, this stage was measured at {}.",
            grouped(reply),
            grouped(depth)
        ),
        (_, Status::Skipped | Status::Truncated) => {
            " Nothing deeper than the stages before fits.".into()
        }
        (_, Status::Failed) => format!(
            " That leaves no room for a reply of {}; lower --output-tokens.",
            grouped(reply)
        ),
        _ => String::new(),
    };
    let streams =
        stage.visit.samples.iter().map(|sample| sample.streams().count()).max().unwrap_or(1);
    let remedy = advice::larger_window(
        server,
        stage.ladder.deepest().unwrap_or(target) + reply + 16,
        streams as u64,
    );
    let said = |sample: &Sample| {
        sample.failure.as_ref().map(|failure| failure.message.trim_end_matches('.').to_owned())
    };
    let refused = stage
        .visit
        .samples
        .iter()
        .find(|sample| sample.failed_with(FailureKind::Overflow))
        .and_then(said);
    Some(
        match (stage.visit.samples.iter().find(cut).and_then(said), stage.bounds.window, refused) {
            (Some(cut), ..) => Kind::Truncation.with(format!(
                "The server cuts long prompts without saying so: {cut}.{result} {remedy}"
            )),
            (_, Some(window), _) => {
                let goal = stage.ladder.targets.last().and_then(|last| last.tokens());
                let is_enough = goal.is_some_and(|goal| row.reaches(goal, reply));
                let remedy = if is_enough { String::new() } else { format!(" {remedy}") };
                match server.cuts_for_others && !is_enough {
true => Kind::Truncation.with(format!("Ollama gives its clients a window of {} tokens, and cuts their longer prompts without saying so.{result}{remedy}", grouped(window))),
false => Kind::Overflow.with(format!("The server's window is {} tokens.{result}{remedy}", grouped(window))),
}
            }
            (.., refused) => Kind::Overflow.with(format!(
                "The server refuses deeper prompts ({}).{result} {remedy}",
                refused?
            )),
        },
    )
}

fn ceiling(row: &StageRow) -> Option<Finding> {
    let ceiling = row.ceiling.as_ref()?;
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
    Some(Kind::Ceiling.with(format!(
        "The deepest prompt that works has {depth} tokens. {beyond}. It advertises {window}."
    )))
}

fn missed_depth(stage: &Stage) -> Option<Finding> {
    let climb = stage.climb.filter(|climb| bounds::missed_its_aim(climb))?;
    let (aim, depth) = (grouped(climb.aim()), grouped(climb.depth()));
    Some(Kind::DepthMissed.with(format!("A prompt built for {aim} tokens came to {depth} on the server. The row shows the server's count.")))
}

fn cache(stage: &Stage, row: &StageRow, server: &Identity) -> Option<Finding> {
    if stage.reuse.conflict {
        return Some(reuse::conflict());
    }
    let is_loss = |sample: &Sample| {
        matches!(stage.reuse.verdict(sample).0, Some(Reuse::Lost | Reuse::Partial))
    };
    let Some(&(sample, reply)) =
        stage.timed.iter().find(|(sample, _)| is_loss(sample) && sample.peers.is_empty())
    else {
        let normal = "The server went back to a block or checkpoint boundary before the end of the prefix. That is normal.";
        return (row.reuse == Some(Reuse::Rounded)).then(|| Kind::CacheRounded.with(normal));
    };
    let kind = if stage.reuse.verdict(sample).0 == Some(Reuse::Lost) {
        Kind::CacheLost
    } else {
        Kind::CachePartial
    };
    let which = if matches!(row.reuse, Some(Reuse::Lost | Reuse::Partial)) {
        "The climb"
    } else {
        "A sample after the climb"
    };
    let expected = sample.sent.expected_cache_n;
    let seen = match reply.cached_tokens {
        Some(cached) => {
            let cost = reuse::missed_seconds(reply, expected)
                .map_or(String::new(), |lost| format!(", which cost {}", duration(lost)));
            format!(
                "{which} reused {} of the {} tokens expected from the cache{cost}.",
                grouped(cached),
                grouped(expected)
            )
        }
        None => format!(
            "{which} took as long as if much of its cached prefix of {} tokens had been recomputed.",
            grouped(expected)
        ),
    };
    Some(kind.with(format!(
        "{seen} {}",
        advice::lost_cache(server.dialect, advice::has_hit(stage.visit))
    )))
}

fn not_cold(stage: &Stage) -> Option<Finding> {
    let opening = stage.visit.samples.first().map_or(0, Sample::depth).max(TEMPLATE_OPENING);
    let fresh = stage.timed.iter().filter(|(sample, _)| sample.sent.expected_cache_n == 0);
    let cached = fresh
        .filter_map(|(_, reply)| reply.cached_tokens)
        .max()
        .filter(|&cached| cached > opening)?;
    Some(Kind::NotCold.with(format!(
        "A prompt under a fresh nonce reused {} tokens, so it was not cold. The server may reuse shifted text (llama.cpp: --cache-reuse).",
        grouped(cached)
    )))
}

fn recall(stage: &Stage, row: &StageRow) -> Option<Finding> {
    let positions = row.recall?.by_position();
    let at = |answer| {
        list(
            positions
                .iter()
                .filter(|(_, given)| *given == answer)
                .map(|(name, _)| (*name).to_owned()),
        )
    };
    let wrong = at(Some(false)).map(|wrong| {
        Kind::RecallMissed.with(format!(
            "The model did not recall the fact at the {wrong}, although it passes the short control. It may be weak at this depth, or \
             something on the way may drop text."
        ))
    });
    let mut asked =
        stage.visit.stage(stage.index).filter(|sample| matches!(sample.step.role, Role::Recall(_)));
    let why = asked
        .find_map(|sample| sample.failure.as_ref())
        .map_or("no whole answer came", |failure| failure.message.trim_end_matches('.'));
    wrong.or(at(None).map(|unknown| {
        Kind::RecallUnknown.with(format!("Recall at the {unknown} is unknown: {why}."))
    }))
}

fn smaller_steps(stage: &Stage) -> Option<Finding> {
    let timed_out = |sample: &&Sample| {
        sample.failed_with(FailureKind::GatewayTimeout) && !bounds::is_fatal(stage.ladder, sample)
    };
    let sample = stage.visit.stage(stage.index).find(timed_out)?;
    let (waited, cause) = (duration(sample.wall_s), &sample.failure.as_ref()?.message);
    Some(Kind::SmallerSteps.with(format!("The climb went in smaller steps, and the row describes the last. After {waited} came {cause}.")))
}
