//! What a reader should know once about a whole visit.

use super::stage::StageRow;
use super::{Finding, Kind, advice, recall};
use crate::record::{Identity, Ladder, Note, Untrue, Visit};
use crate::text::{duration, grouped, percent, sentence};

pub fn of_server(visit: &Visit) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(server) = &visit.identity {
        findings.extend(
            [counts(visit, server), untrue_time(visit), off_gpu(server), dropped_fields(server)]
                .into_iter()
                .flatten(),
        );
        findings.extend(visit.notes.iter().map(note));
    }
    findings
}

pub fn of(ladder: &Ladder, visit: &Visit, rows: &[StageRow]) -> Vec<Finding> {
    let mut findings = of_server(visit);
    if ladder.recall && rows.iter().all(|row| row.recall.is_none()) {
        findings.extend(failed_control(visit));
    }
    findings
}

pub fn abandoned(visit: &Visit) -> Option<Finding> {
    let failure = visit.abandoned.as_ref()?;

    let exit = visit.exits.get(&visit.epoch).map(|exit| {
        format!("\nIt ended with {}, and its log ends:\n{}", exit.status, exit.log_tail)
    });
    Some(Kind::from(failure.kind).with(sentence(&failure.message) + &exit.unwrap_or_default()))
}

fn counts(visit: &Visit, server: &Identity) -> Option<Finding> {
    let replies = || {
        visit
            .samples
            .iter()
            .filter(|sample| sample.step.stage.is_some())
            .chain(&visit.probes)
            .filter_map(|sample| sample.accepted())
    };
    let made_up = replies().flat_map(|reply| &reply.untrue).find_map(|untrue| match untrue {
        Untrue::Count { counted, allowed, chunks } => {
            Some([counted, allowed, chunks].map(|it| grouped(*it)))
        }
        Untrue::Time { .. } => None,
    });
    if let Some([counted, allowed, chunks]) = made_up {
        Some(Kind::Untrue.with(format!("The server counted {counted} tokens in a reply of {chunks} chunks that was allowed {allowed}. That cannot be true, so no rate rests on its counts. A gateway may be making them up: measure the server behind it.")))
    } else if replies().any(|reply| reply.counts_inferred) {
        Some(Kind::CountsInferred.with(
            "The server's prompt count leaves cached tokens out. Depth and reuse add the expected prefix to it, and are marked as inferred.",
        ))
    } else if replies().any(|reply| reply.prompt_tokens.is_none() || reply.output_tokens.is_none())
    {
        Some(Kind::CountsMissing.with(
            "The server reports no token counts, so no depth is confirmed and no rate is given. It must support stream_options.include_usage.",
        ))
    } else {
        let message = "The server does not report cached tokens, so reuse is unknown except where its times show it; that is marked as inferred.";
        let unreported = replies().any(|reply| reply.cached_tokens.is_none());
        unreported.then(|| {
            Kind::CacheUnknown.with(format!("{message} {}", advice::cached_count(server.dialect)))
        })
    }
}

fn untrue_time(visit: &Visit) -> Option<Finding> {
    let replies = visit
        .samples
        .iter()
        .filter(|it| it.step.stage.is_some())
        .chain(&visit.probes)
        .filter_map(|it| it.accepted());
    replies.flat_map(|reply| &reply.untrue).find_map(|untrue| match *untrue {
Untrue::Time { claimed_s, waited_s } => Some(Kind::Untrue.with(format!(
"The server reported {} for work that the client saw take {}. That cannot be true, so the client's clock is used for it.",
duration(claimed_s), duration(waited_s)))),
Untrue::Count { .. } => None,
})
}

fn off_gpu(server: &Identity) -> Option<Finding> {
    // A share of 0 is a machine without a GPU.
    let share = server.gpu_share.filter(|&share| share > 0.0 && share < 0.995)?;
    Some(Kind::OffGpu.with(format!(
        "With a window of {} tokens only {} of the model is on the GPU, which slows every stage. Use a smaller window to keep it all there.",
        server.window.map_or("that many".into(), grouped),
        percent(share)
    )))
}

fn dropped_fields(server: &Identity) -> Option<Finding> {
    let fields = Some(server.dropped_fields.join(", ")).filter(|fields| !fields.is_empty())?;
    Some(Kind::FieldDropped.with(format!(
        "The server refused the first request, so these optional fields are left out: {fields}."
    )))
}

fn note(note: &Note) -> Finding {
    match note {
        Note::NoGpu { reason } => Kind::NoGpu.with(format!("No GPU readings: {reason}.")),
        Note::SharedSlots { used_by_others: Some(count) } => Kind::SharedSlots.with(format!(
"Other clients have used {count} of the server's slots. Where slots share one pool, what they left there slows these speeds. Restart the server, or let ctxdive launch it.")),
Note::SharedSlots { used_by_others: None } => Kind::SharedSlots.with(
"The server does not show its slots, and what other clients left in them may slow these speeds. Start it with --slots or -np 1, or let ctxdive launch it."),
Note::Paused { seconds } => Kind::Paused.with(format!("ctxdive itself was paused for {}, so that request was measured again.", duration(*seconds))),
Note::CorpusExhausted { bytes } => Kind::CorpusExhausted.with(format!(
            "Your corpus ran out after {} bytes, and generated prose follows it.",
            grouped(*bytes as u64)
        )),
    }
}

fn failed_control(visit: &Visit) -> Option<Finding> {
    let why = match recall::control(visit).find(|sample| sample.correct != Some(true))?.correct {
        Some(_) => "cannot find a planted fact",
        None => "gave no whole answer about a planted fact",
    };
    Some(
        Kind::RecallNotApplicable
            .with(format!("Recall is not applicable: the model {why} even in a short prompt.")),
    )
}
