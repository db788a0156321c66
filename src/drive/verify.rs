//! HTTP 200 proves nothing: holds a reply against what was sent.

use crate::measure::recall;
use crate::record::{
    Dialect, Failure, FailureKind, Identity, Limit, Record, Reply, Role, Sample, Sent, Size, Step,
    VisitId,
};
use crate::server::Output;
use crate::server::Request;
use crate::text::grouped;

/// A template may hold the date, and a nonce's digits split differently from one to the next.
const EXACT_SLACK: u64 = 8;
const ESTIMATE_SLACK: u64 = 48;
/// More than two questions differ by, so a prompt this much longer has more tokens.
const GROWN_CHARS: usize = 128;

/// How far the server's count may fall short of ours with nothing cut.
#[derive(Clone, Copy)]
pub enum Prediction {
    /// The first prompt, which shows how large the template is.
    None,
    Exact,
    Within(u64),
}

/// What earlier replies of this attempt have shown about the server.
#[derive(Default)]
pub struct Verifier {
    counts_omit_cached: bool,
    /// The counts of prompts that were cut.
    cuts: Vec<u64>,
    /// The conversation, the count and the characters of the last prompt.
    last: Option<(u32, u64, usize)>,
    longest_reply: u64,
    pub window: Option<u64>,
    /// Among thousands of estimates, some count is round by chance.
    pub expects_chance: bool,
}

impl Verifier {
    /// Also completes a prompt count that leaves the cached tokens out.
    pub fn check(
        &mut self,
        step: &Step,
        sent: &Sent,
        prediction: Prediction,
        reply: &mut Reply,
        output: &Output,
    ) -> Result<(), Failure> {
        let slack = match prediction {
            Prediction::None => u64::MAX,
            Prediction::Exact => EXACT_SLACK,
            Prediction::Within(doubt) => ESTIMATE_SLACK + doubt,
        };
        self.complete_count(step, sent, slack, reply);
        self.last.take_if(|(conversation, ..)| *conversation != step.conversation);
        let cut = reply.prompt_tokens.filter(|&counted| self.is_cut(sent, slack, counted));
        self.last = reply.prompt_tokens.map(|counted| (step.conversation, counted, sent.chars));
        if let Some(counted) = cut {
            self.cuts.push(counted);
            let about = if sent.exact { "" } else { "about " };
            let message = format!(
                "HTTP 200, but the server counted {} tokens of {about}{} sent",
                grouped(counted),
                grouped(sent.tokens)
            );
            return Err(Failure::new(FailureKind::Truncated, message));
        }
        // More cached than sent cannot be true.
        reply.cached_tokens = reply
            .cached_tokens
            .filter(|&cached| reply.prompt_tokens.is_none_or(|all| cached <= all));
        self.check_length(step, sent, reply)?;
        if step.role.is_timed() && output.chunks() == 0 {
            return Err(Failure::new(
                FailureKind::EmptyReply,
                "HTTP 200, but the reply has no text",
            ));
        }
        Ok(())
    }

    fn complete_count(&mut self, step: &Step, sent: &Sent, slack: u64, reply: &mut Reply) {
        let Some(counted) = reply.prompt_tokens else { return };
        let matches = |total: u64| total.abs_diff(sent.tokens) <= slack;
        let is_short = counted.saturating_add(slack) < sent.tokens;
        // The warm-up repeats a document that has just been accepted, so nothing there is cut.
        let is_repeat = step.role == Role::WarmUp && matches!(step.size, Size::Document(1..));
        self.counts_omit_cached |= is_repeat && is_short;
        match reply.cached_tokens {
            Some(cached)
                if self.counts_omit_cached
                    || (is_short && cached > counted && matches(counted + cached)) =>
            {
                self.counts_omit_cached = true;
                reply.prompt_tokens = Some(counted + cached);
            }
            // The Messages API adds the cached count to the rest, but some servers have it in both.
            Some(cached)
                if sent.expected_cache_n > 0
                    && cached <= counted / 2
                    && !matches(counted)
                    && matches(counted - cached) =>
            {
                reply.prompt_tokens = Some(counted - cached);
            }
            None if self.counts_omit_cached && sent.expected_cache_n > 0 => {
                reply.counts_inferred = true;
                let miss = |cached: u64| (counted + cached).abs_diff(sent.tokens);
                let cached =
                    if miss(0) < miss(sent.expected_cache_n) { 0 } else { sent.expected_cache_n };
                // Anything between all and nothing reused looks just like a cut.
                reply.cached_tokens = Some(cached).filter(|&cached| matches(counted + cached));
                reply.prompt_tokens = reply.cached_tokens.map(|cached| counted + cached);
            }
            _ => {}
        }
    }

    fn is_cut(&self, sent: &Sent, slack: u64, counted: u64) -> bool {
        let missing = sent.tokens.saturating_sub(counted);
        // An estimate hides a small cut, but chance seldom lands on a round number or an earlier cut.
        let at_a_limit = self.cuts.contains(&counted)
            || (counted.is_multiple_of(1024) && missing > sent.tokens / 100);
        let did_not_grow = self.last.is_some_and(|(_, last, chars)| {
            last >= counted && sent.expected_cache_n > 0 && sent.chars > chars + GROWN_CHARS
        });
        missing > slack
            || (missing > 0 && !sent.exact && !self.expects_chance && (at_a_limit || did_not_grow))
    }

    /// Most servers answer a prompt that leaves no room for its reply with a short one.
    fn check_length(&mut self, step: &Step, sent: &Sent, reply: &Reply) -> Result<(), Failure> {
        let Some(made) = reply.output_tokens else { return Ok(()) };
        let window = reply.prompt_tokens.unwrap_or(sent.tokens) + made;
        // Otherwise it has met a cap on replies, which says nothing of the window.
        let squeezed = made < self.longest_reply
            || self.window.is_some_and(|known| window + EXACT_SLACK >= known);
        self.longest_reply = self.longest_reply.max(made);
        if !(step.role.is_timed() && reply.hit_length_limit() && made < step.max_tokens && squeezed)
        {
            return Ok(());
        }
        let message = format!(
            "the reply ended at a window of {} tokens, after {made} of {}",
            grouped(window),
            step.max_tokens
        );
        Err(Failure {
            limit: Some(Limit::Window(window)),
            ..Failure::new(FailureKind::Overflow, message)
        })
    }
}

/// Rows of two builds or models must never stand under one name.
pub fn change_since_before(record: &Record, id: VisitId, now: &Identity) -> Option<Failure> {
    let launched_alike = record
        .rounds_of(id.variant)
        .filter(|(_, visit)| visit.fallback == record.visit(id).fallback);
    let before = launched_alike.into_iter().find_map(|(_, visit)| visit.identity.as_ref())?;
    // A gateway's fingerprint may differ from one replica to the next.
    let names = |server: &Identity| {
        let build = server.build.clone().filter(|_| server.dialect != Dialect::Openai);
        [Some(server.dialect.to_string()), build, server.model.clone()]
    };
    let answers_as = |server: &Identity| [server.answers_as.clone()];
    change(&names(before), &names(now)).or_else(|| change(&answers_as(before), &answers_as(now)))
}

/// A name that is unknown at either time shows nothing.
pub fn change(before: &[Option<String>], now: &[Option<String>]) -> Option<Failure> {
    before.iter().zip(now).find(|(was, is)| was.is_some() && is.is_some() && was != is)?;
    let [was, is] =
        [before, now].map(|names| names.iter().flatten().cloned().collect::<Vec<_>>().join(" "));
    let message = format!(
        "the server has changed: it was {was} and is now {is}; bring the first back, or start a \
         new run"
    );
    Some(Failure::new(FailureKind::ServerChanged, message))
}

/// Unknown if the request failed, or if the model ran out of room to think or to answer.
pub fn is_right(sample: &Sample, holds_the_fact: bool) -> Option<bool> {
    let reply = sample.accepted()?;
    let lacked_room = reply.reasoned || sample.step.max_tokens < recall::ANSWER_TOKENS;
    Some(holds_the_fact).filter(|&right| right || !(lacked_room && reply.hit_length_limit()))
}

/// A request, with what its reply will be held against.
pub struct Outgoing {
    pub request: Request,
    pub sent: Sent,
    pub prediction: Prediction,
}

/// The same without the prompt's text, which hundreds of requests under way could not all keep.
pub struct Awaited {
    pub step: Step,
    pub sent: Sent,
    pub prediction: Prediction,
    pub allowed_tokens: u64,
    pub prompt_bytes: Option<u64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives the failure, or else the prompt's count and its cached part.
    fn check(
        verifier: &mut Verifier,
        prediction: Prediction,
        (tokens, expected_cache_n): (u64, u64),
        (counted, cached_tokens): (u64, Option<u64>),
        made: u64,
    ) -> Result<(Option<u64>, Option<u64>), FailureKind> {
        let size = Size::Depth(tokens);
        let step =
            Step { role: Role::Climb, stage: Some(0), conversation: 1, size, max_tokens: 32 };
        let exact = matches!(prediction, Prediction::Exact);
        let sent =
            Sent { tokens, exact, expected_cache_n, chars: 4 * tokens as usize, ..Sent::default() };
        let mut reply = Reply {
            prompt_tokens: Some(counted),
            cached_tokens,
            output_tokens: Some(made),
            finish_reason: Some("length".into()),
            ..Reply::default()
        };
        let mut output = Output::default();
        output.push(1.0, "", &"a".repeat(made as usize));
        verifier.check(&step, &sent, prediction, &mut reply, &output).map_err(|it| it.kind)?;
        Ok((reply.prompt_tokens, reply.cached_tokens))
    }

    #[test]
    fn a_count_is_held_against_what_was_sent() {
        let (exact, about) = (Prediction::Exact, Prediction::Within(500));
        let cut = Err(FailureKind::Truncated);
        for (prediction, counts, verdict) in [
            (exact, (8492, None), Ok((Some(8492), None))),
            (exact, (8491, None), cut),
            (about, (8100, None), Ok((Some(8100), None))),
            (about, (7900, None), cut),
            // Within the estimate, but too round to be chance.
            (about, (8192, None), cut),
            // The count leaves the cached part out.
            (exact, (500, Some(8000)), Ok((Some(8500), Some(8000)))),
            (exact, (8500, Some(9000)), Ok((Some(8500), None))),
        ] {
            let seen = check(&mut Verifier::default(), prediction, (8500, 8000), counts, 32);
            assert_eq!(seen, verdict, "{counts:?}");
        }
    }

    #[test]
    fn a_longer_prompt_with_the_same_count_was_cut() {
        let (verifier, about) = (&mut Verifier::default(), Prediction::Within(500));
        assert!(check(verifier, about, (5000, 0), (5000, None), 32).is_ok());
        assert_eq!(
            check(verifier, about, (5200, 4900), (5000, None), 32),
            Err(FailureKind::Truncated)
        );
    }

    #[test]
    fn a_short_reply_shows_the_window_only_after_a_longer_one() {
        let verifier = &mut Verifier::default();
        let mut reply_of =
            |made| check(verifier, Prediction::Exact, (900, 0), (900, None), made).err();
        assert_eq!(reply_of(0), Some(FailureKind::EmptyReply));
        assert_eq!(
            [reply_of(16), reply_of(16), reply_of(9)],
            [None, None, Some(FailureKind::Overflow)]
        );
    }
}
