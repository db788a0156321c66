//! Finds the first layer at which a request stops extending the one before it.

use super::transcript::{self, Parting, Transcript, common_prefix};
use super::turn::Turn;
use crate::drive::verify::Prediction;
use crate::prompt::USUAL_BYTES_PER_TOKEN;
use crate::record::{Difference, Layer, Probe, Purpose, Sample, Sent, SentBack, Trial};
use crate::server::{Rendered, Request, Server};

const RENDERED: &str = "the rendered prompt";

/// A share of bytes misjudges a share of tokens by about this much.
const PROPORTION_ERROR: f64 = 0.04;

/// What a pattern means a request to have in common with an earlier one.
#[derive(Clone, Copy)]
pub enum Intent<'a> {
    /// Nothing. It has about this many tokens.
    Fresh(u64),
    /// Only what comes before a change made on purpose.
    Changes(&'a Turn),
    /// All of it, and its reply.
    Continues(&'a Turn),
    /// All of it, with a reply that is not the one it got here.
    Follows(&'a Turn),
}

pub struct Relation {
    pub sent: Sent,
    pub prediction: Prediction,
    previous_tokens: u64,
    /// Tokens past the shared ones that were in the last prompt too.
    displaced: u64,
    /// How far the shared tokens may be off, where they are an estimate.
    doubt: u64,
    sent_back: Option<SentBack>,
    difference: Option<Difference>,
    /// Another conversation, which may well start from nothing.
    starts_anew: bool,
}

pub async fn relate(
    server: &Server,
    request: &Request,
    rendered: Option<&Rendered>,
    intent: Intent<'_>,
) -> Relation {
    let now = Transcript::of(request);
    let counted = rendered.map(|rendered| rendered.tokens.len() as u64);
    let mut relation = Relation {
        sent: Sent { chars: now.bytes(), exact: counted.is_some(), ..Sent::default() },
        prediction: Prediction::Exact,
        previous_tokens: 0,
        displaced: 0,
        doubt: 0,
        sent_back: None,
        difference: None,
        starts_anew: false,
    };
    let before = match intent {
        Intent::Changes(before) | Intent::Continues(before) | Intent::Follows(before) => before,
        Intent::Fresh(about) => {
            relation.sent.tokens = counted.unwrap_or(about);
            relation.prediction =
                counted.map_or(Prediction::Within(about / 6), |_| Prediction::Exact);
            return relation;
        }
    };
    let mut was = Transcript::of(&before.request);
    let (previous, parting) = (before.prompt_tokens, was.parting(&now));
    let shared_bytes = parting.map_or(was.bytes(), |parting| was.bytes_before(parting));
    // A picture's tokens are not in the rendered text, and then its counts would be wrong.
    let both_seen =
        before.rendered.as_ref().filter(|seen| seen.tokens.len() as u64 == previous).zip(rendered);
    let shared = match both_seen {
        Some((was, now)) => {
            was.tokens.iter().zip(&now.tokens).take_while(|(a, b)| a == b).count() as u64
        }
        None => (previous as f64 * shared_bytes as f64 / was.bytes().max(1) as f64) as u64,
    };
    let estimated_rest = ((now.bytes() - shared_bytes) as f64 / USUAL_BYTES_PER_TOKEN) as u64;
    relation.previous_tokens = previous;
    relation.sent.tokens =
        counted.filter(|_| both_seen.is_some()).unwrap_or(shared + estimated_rest);
    // The last token is computed even when everything matches.
    relation.sent.expected_cache_n = shared.min(relation.sent.tokens.saturating_sub(1));
    if both_seen.is_none() {
        relation.sent.exact = false;
        relation.doubt = (shared.min(previous - shared) as f64 * PROPORTION_ERROR) as u64;
        relation.prediction = Prediction::Within(
            estimated_rest * 3 / 4 + 4 * relation.doubt + now.reasoning_bytes as u64 / 2,
        );
    }
    let by_template =
        both_seen.and_then(|(rendered, next)| changed_by_template(rendered, next, &was, parting));
    match (intent, parting, by_template) {
        (.., Some((difference, share))) => {
            relation.displaced = (previous.saturating_sub(shared + 1) as f64 * share) as u64;
            relation.difference = Some(difference);
        }
        (Intent::Changes(_), ..) | (_, None, _) => {}
        (_, Some(parting), _) => {
            relation.displaced = (previous.saturating_sub(shared) as f64
                * was.share_recurring_in(&now, parting)) as u64;
            relation.difference = Some(was.difference(&now, parting));
            // A template may put the parts of the setup in any order, so none of them is sure to be shared.
            if both_seen.is_none() && was.is_in_the_setup(parting) {
                relation.displaced += std::mem::take(&mut relation.sent.expected_cache_n);
                relation.doubt = (relation.displaced as f64 * PROPORTION_ERROR) as u64;
            }
        }
    }
    if request.captured.is_some() && was.is_left_behind_by(&now) {
        // Single questions under one long system prompt have only that to reuse, and must.
        relation.starts_anew = !was.is_a_single_question();
        if relation.starts_anew
            || !relation.difference.as_ref().is_some_and(|it| it.looks_like_a_clock)
        {
            (relation.displaced, relation.difference) = (0, None);
        }
        if !relation.sent.exact {
            relation.prediction = Prediction::None;
        }
    }
    if let (Intent::Continues(_), Some(made @ 1..)) = (intent, before.output_tokens) {
        was.push(&before.output.as_message());
        let by_client = was.parting(&now).map(|parting| was.difference(&now, parting));
        let found = match (
            relation.difference.take().filter(|_| parting.is_some()).or(by_client),
            both_seen,
        ) {
            (Some(difference), _) => Err(difference),
            (None, Some((was, now))) => check_reply(server, before, was, now).await,
            (None, None) => Ok(false),
        };
        relation.sent_back =
            Some(SentBack { tokens: made - 1, verified: matches!(found, Ok(true)) });
        relation.difference = found.err();
    }
    relation
}

/// Where the rendered prompts part although the messages still agree, and the share of what follows
/// that the messages have in common.
fn changed_by_template(
    rendered: &Rendered,
    next: &Rendered,
    was: &Transcript,
    parting: Option<Parting>,
) -> Option<(Difference, f64)> {
    let difference = in_rendered(&rendered.text, &next.text)?;
    let Some(parting) = parting else { return Some((difference, 1.0)) };
    let (same, after) = rendered.text.split_at(common_prefix(&rendered.text, &next.text));
    let last_shared = was.words_before(parting).filter(|words| !same.contains(words))?;
    let shared_after = after.find(last_shared)? + last_shared.len();
    Some((difference, shared_after as f64 / after.len() as f64))
}

fn in_rendered(was: &str, now: &str) -> Option<Difference> {
    let offset = common_prefix(was, now);
    (offset < was.len())
        .then(|| transcript::difference(Layer::Template, RENDERED, was, now, offset))
}

/// Whether the reply is in the new prompt token for token. False if its tokens cannot be seen.
async fn check_reply(
    server: &Server,
    before: &Turn,
    was: &Rendered,
    now: &Rendered,
) -> Result<bool, Difference> {
    let (output, made) = (&before.output, before.output_tokens.unwrap_or(0) as usize);
    // The last token never reached the cache, so it does not matter what became of it.
    let ids = output.token_ids.get(..made - 1).filter(|_| output.token_ids.len() == made);
    let generated = match ids {
        Some(ids) => server.detokenize(ids).await,
        None => None,
    };
    let (Some(ids), Some(generated)) = (ids, generated) else {
        in_rendered(&was.text, &now.text).map_or(Ok(()), Err)?;
        // Without the markup between them, all that can be seen is whether each part survives.
        let rest = &now.text[was.text.len()..];
        return match [&output.said.reasoning, &output.said.content]
            .into_iter()
            .find(|part| !rest.contains(part.trim()))
        {
            Some(dropped) => {
                in_rendered(&format!("{}{dropped}", was.text), &now.text).map_or(Ok(false), Err)
            }
            None => Ok(false),
        };
    };
    let expected = [was.tokens.as_slice(), ids].concat();
    let matching = expected.iter().zip(&now.tokens).take_while(|(a, b)| a == b).count();
    if matching == expected.len() {
        return Ok(true);
    }
    in_rendered(&format!("{}{generated}", was.text), &now.text).map_or(Ok(()), Err)?;
    let same = server
        .detokenize(&ids[..matching.saturating_sub(was.tokens.len())])
        .await
        .unwrap_or_default();
    let offset = now.text.floor_char_boundary(was.text.len() + same.len());
    Err(transcript::difference(Layer::Tokenizer, RENDERED, &now.text, &now.text, offset))
}

/// For a request that goes on from no other, where it has not been counted.
pub fn estimate(request: &Request) -> u64 {
    (Transcript::of(request).bytes() as f64 / USUAL_BYTES_PER_TOKEN) as u64
}

impl Relation {
    pub fn into_probe(self, trial: Trial, purpose: Purpose, sample: &mut Sample) -> Probe {
        // A count within the estimate's error is the better estimate.
        let cached = sample.accepted().and_then(|reply| reply.cached_tokens);
        let is_near = |tokens: u64| cached.filter(|cached| cached.abs_diff(tokens) <= self.doubt);
        let (shared, all) =
            (self.sent.expected_cache_n, self.sent.expected_cache_n + self.displaced);
        let (shared, reusable_tokens) = match (is_near(shared), is_near(all)) {
            _ if self.starts_anew => {
                (shared.min(cached.unwrap_or(0)), shared.min(cached.unwrap_or(0)))
            }
            (Some(cached), _) => (cached, cached + self.displaced),
            // The server has made light of the change.
            (_, Some(cached)) => (shared.min(cached), cached),
            _ => (shared, all),
        };
        sample.sent.expected_cache_n = shared;
        let Self { previous_tokens, sent_back, difference, .. } = self;
        Probe {
            trial,
            purpose,
            previous_tokens,
            reusable_tokens,
            sent_back,
            difference,
            saw_rendered: self.sent.exact,
        }
    }
}
