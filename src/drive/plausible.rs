//! Takes counts and times that cannot be true out of a reply, before anything rests on them.

use crate::record::{Reply, Sent, Untrue};
use crate::server::Output;

/// No prompt or reply has this many tokens.
const MOST_TOKENS: u64 = 1 << 32;
/// A hundred times what the smallest model reaches.
const MOST_PREFILL_TPS: f64 = 1e7;
/// The server's clock may run a little faster than ours.
const CLOCK_SKEW: f64 = 1.05;
const JITTER_SECONDS: f64 = 0.025;
/// A stream can lag behind its server, but not by this much and as long again.
const MOST_LAG_SECONDS: f64 = 0.1;
/// Even a tokenizer that falls back on single bytes stays under this.
const MOST_TOKENS_A_BYTE: f64 = 1.5;
/// For the tools and the turns of a pattern.
const MARKUP_TOKENS: u64 = 1024;

/// What a server's parser may strip from a reply, such as the markup of a tool call.
const CALL_TOKENS: u64 = 32;

/// What the client saw for itself.
pub struct Seen {
    pub allowed_tokens: u64,
    /// None if the prompt may hold more than text.
    pub prompt_bytes: Option<u64>,
    /// The count of the attempt's first, tiny prompt: all that a template or a gateway adds.
    pub first_prompt_tokens: Option<u64>,
    pub chunks: u64,
    /// Of the reply's text and tool calls.
    pub bytes: u64,
    /// Counted as reasoning, which some servers allow on top of the limit.
    pub reasoning_tokens: u64,
    pub wall_s: f64,
}

impl Seen {
    /// With nothing known of the prompt.
    pub fn of(output: &Output, allowed_tokens: u64, wall_s: f64) -> Self {
        Self {
            allowed_tokens,
            prompt_bytes: None,
            first_prompt_tokens: None,
            chunks: output.chunks() as u64,
            bytes: output.said.bytes() as u64,
            reasoning_tokens: output.reasoning_tokens,
            wall_s,
        }
    }
}

pub fn sift(reply: &mut Reply, sent: &Sent, seen: &Seen) {
    for count in [&mut reply.prompt_tokens, &mut reply.cached_tokens] {
        count.take_if(|tokens| *tokens > MOST_TOKENS);
    }
    if let Some((counted, bytes)) = reply.prompt_tokens.zip(seen.prompt_bytes)
        && is_inflated(counted, bytes, sent, seen)
    {
        reply.untrue.push(Untrue::PromptCount { counted, chars: sent.chars as u64 });
        (reply.prompt_tokens, reply.cached_tokens) = (None, None);
    }
    reply
        .drafts
        .take_if(|drafts| drafts.accepted > drafts.proposed || drafts.proposed > MOST_TOKENS);
    if let Some(counted) = reply.output_tokens.filter(|&counted| is_made_up(counted, reply, seen)) {
        reply.untrue.push(Untrue::Count {
            counted,
            allowed: seen.allowed_tokens,
            chunks: seen.chunks,
        });
        (reply.output_tokens, reply.client.timed_tokens) = (None, None);
        // The same hand wrote the prompt's count, so that stands only where the tokenizer agrees.
        if !(sent.exact && reply.prompt_tokens == Some(sent.tokens)) {
            (reply.prompt_tokens, reply.cached_tokens) = (None, None);
        }
    }
    sift_times(reply, seen);
}

fn is_inflated(counted: u64, bytes: u64, sent: &Sent, seen: &Seen) -> bool {
    let most = (bytes as f64 * MOST_TOKENS_A_BYTE) as u64 + MARKUP_TOKENS;
    let tokenizer_agrees = sent.exact && counted <= sent.tokens + MARKUP_TOKENS;
    !tokenizer_agrees && seen.first_prompt_tokens.is_some_and(|first| counted > first + most)
}

fn is_made_up(counted: u64, reply: &Reply, seen: &Seen) -> bool {
    // An end token, the tags around reasoning, or a last step of speculation.
    let slack = 8 + seen.allowed_tokens / 32;
    // A server that ignores the limit shows that in its chunks.
    let most =
        seen.allowed_tokens.max(seen.chunks).saturating_add(seen.reasoning_tokens.min(MOST_TOKENS));
    let all_came =
        reply.hit_length_limit() && seen.chunks >= seen.allowed_tokens.saturating_sub(slack);
    // Pushed past its end, or thinking unseen, a model makes tokens that have no text.
    let all_has_text = !reply.hit_length_limit()
        && !reply.reasoned
        && seen.reasoning_tokens == 0
        && seen.bytes > 0;
    counted > most + slack
        || (all_has_text && counted > seen.bytes.max(seen.chunks) + slack + CALL_TOKENS)
        || (all_came && counted + slack < seen.allowed_tokens.min(seen.chunks))
}

fn sift_times(reply: &mut Reply, seen: &Seen) {
    let (client, server) = (&reply.client, &mut reply.server);
    let longest = seen.wall_s * CLOCK_SKEW + JITTER_SECONDS;
    let streamed = client.last_token_s.zip(client.first_token_s).map(|(last, first)| last - first);
    let least_decode = (streamed.unwrap_or(0.0) - MOST_LAG_SECONDS) / 2.0;
    let computed = reply
        .prompt_tokens
        .zip(reply.cached_tokens)
        .map(|(all, cached)| all.saturating_sub(cached));
    let least_prefill = computed.unwrap_or(1) as f64 / MOST_PREFILL_TPS;
    // The prefill is over by the time that its token comes.
    let until_first = client.first_token_s.unwrap_or(seen.wall_s);
    for (time, possible, waited_s) in [
        (
            &mut server.prefill_s,
            least_prefill..=until_first * CLOCK_SKEW + JITTER_SECONDS,
            until_first,
        ),
        (&mut server.decode_s, least_decode..=longest, streamed.unwrap_or(seen.wall_s)),
    ] {
        let claimed = time.take_if(|seconds| !possible.contains(&*seconds));
        reply.untrue.extend(claimed.map(|claimed_s| Untrue::Time { claimed_s, waited_s }));
    }
    server.waiting_s.take_if(|seconds| *seconds > longest);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{ClientClock, ServerClock};

    fn seen(chunks: u64) -> Seen {
        Seen {
            allowed_tokens: 100,
            prompt_bytes: Some(4000),
            first_prompt_tokens: Some(30),
            chunks,
            bytes: 4 * chunks,
            reasoning_tokens: 0,
            wall_s: 2.0,
        }
    }

    /// Of 100 tokens allowed, streamed from second 1 to second 2.
    fn sifted(counted: u64, chunks: u64, prefill_s: f64, decode_s: f64) -> Reply {
        let mut reply = Reply {
            prompt_tokens: Some(1000),
            cached_tokens: Some(0),
            output_tokens: Some(counted),
            finish_reason: Some("length".into()),
            server: ServerClock {
                prefill_s: Some(prefill_s),
                decode_s: Some(decode_s),
                waiting_s: None,
            },
            client: ClientClock {
                first_token_s: Some(1.0),
                last_token_s: Some(2.0),
                ..Default::default()
            },
            ..Reply::default()
        };
        sift(&mut reply, &Sent::default(), &seen(chunks));
        reply
    }

    #[test]
    fn a_count_stands_only_if_the_limit_or_the_chunks_allow_it() {
        for (counted, chunks, stands) in [
            (100, 100, true),
            (103, 25, true),
            (100, 200, true),
            (40, 40, true),
            (300, 300, true),
            (130, 100, false),
            (60, 100, false),
            (u64::MAX, 100, false),
        ] {
            let reply = sifted(counted, chunks, 1.0, 1.0);
            assert_eq!(reply.output_tokens.is_some(), stands, "{counted} in {chunks}");
            assert_eq!((reply.prompt_tokens.is_some(), reply.untrue.is_empty()), (stands, stands));
        }
    }

    #[test]
    fn a_count_cannot_outrun_the_text() {
        for (prompt_tokens, output_tokens, stand) in
            [(5000, 20, (true, true)), (10_000, 20, (false, true)), (1000, 100, (false, false))]
        {
            let mut reply = Reply {
                prompt_tokens: Some(prompt_tokens),
                output_tokens: Some(output_tokens),
                finish_reason: Some("stop".into()),
                ..Reply::default()
            };
            sift(&mut reply, &Sent::default(), &seen(10));
            assert_eq!((reply.prompt_tokens.is_some(), reply.output_tokens.is_some()), stand);
        }
    }

    #[test]
    fn a_time_stands_only_if_it_fits_what_the_client_waited() {
        for (prefill_s, decode_s, stand) in [
            (0.01, 0.8, (true, true)),
            (1.5, 1.0, (false, true)),
            (1e-9, 1.0, (false, true)),
            (1.0, 3.0, (true, false)),
            (1.0, 0.1, (true, false)),
        ] {
            let clock = sifted(100, 100, prefill_s, decode_s).server;
            assert_eq!((clock.prefill_s.is_some(), clock.decode_s.is_some()), stand);
        }
    }
}
