//! What a side's output does, in words.

use crate::judge::fidelity::{Departure, Extent, Inapplicable, Likeness};
use crate::record::Unscored;
use crate::text::{list, percent, short_depth, word};

/// Divergences span several powers of ten, and two digits are all that they have.
pub fn nats(value: f64) -> String {
    match value {
        0.0 => "0".into(),
        ..0.0001 => "<0.0001".into(),
        _ => format!("{value:.*}", (1.0 - value.log10().floor()).clamp(1.0, 4.0) as usize),
    }
}

/// A clause that begins with the side's name.
pub fn departure(baseline: &str, Departure { side, gravest, extent }: &Departure) -> String {
    let place = match extent {
        Extent::Everywhere => "at every depth".into(),
        Extent::From(depth) => format!("from {} on", short_depth(*depth)),
        Extent::OnlyAt(depths) => {
            format!(
                "at depth {}",
                list(depths.iter().copied().map(short_depth)).unwrap_or_default()
            )
        }
    };
    let worse = match (gravest.word, gravest.right.zip(gravest.baseline_right)) {
        (Likeness::Worse, Some((right, before))) => format!(
            ", and is worse: at depth {} it gives the right token {} where {baseline} gives {}",
            short_depth(gravest.shown_depth()),
            percent(right),
            percent(before)
        ),
        _ => String::new(),
    };
    format!("{side} predicts other text than {baseline} {place}{worse}")
}

pub fn unscored(server: &str, reason: Unscored) -> String {
    match reason {
        Unscored::NoProbabilities => format!("{server} streams no log-probabilities"),
        Unscored::DoesNotContinue => {
            format!(
                "{server} does not go on with a reply that is begun for it; try --api completion"
            )
        }
        Unscored::NoReuse => {
            format!("{server} reuses no prefix, so each position would cost a whole prefill")
        }
        Unscored::MayBill => format!("{server} may bill the whole prompt for each position"),
        Unscored::Failed { http_status: Some(status), .. } => {
            format!("{server} answered a request for log-probabilities with HTTP {status}")
        }
        Unscored::Failed { kind, .. } => {
            format!("a request to {server} for log-probabilities failed ({})", word(kind))
        }
    }
}

pub fn inapplicable(baseline: &str, side: &str, why: &Inapplicable) -> String {
    let reason = match *why {
        Inapplicable::Unscored { is_the_baseline: true, reason } => unscored(baseline, reason),
        Inapplicable::Unscored { reason, .. } => unscored(side, reason),
        Inapplicable::OtherTokens => "they differ in vocabulary or chat template".into(),
        Inapplicable::OtherText => "they were scored on different texts; compare a saved result \
                                    with a running server, on the same corpus and depths"
            .into(),
    };
    format!("What {side} and {baseline} predict could not be compared throughout: {reason}.")
}
