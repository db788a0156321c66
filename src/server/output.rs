//! The text of a reply, and when each piece of it came.

use std::collections::HashSet;

use super::message::{Message, Said};

use crate::record::{ClientClock, Gaps, Stretch};

/// Text that spans less than this was most likely held back and sent at once.
const BURST_SECONDS: f64 = 0.01;
/// Chunks that follow each other this closely, and far closer than the rest, were held back.
const FLUSH_GAP_SECONDS: f64 = 0.0005;
/// Of speculation or of a server's own batching of its stream.
const MOST_IN_A_CHUNK: u64 = 16;
/// A run of this many bytes does not come twice by chance.
const REPEAT_BYTES: usize = 32;
/// More than any reply has; it keeps a wild index from taking memory.
const MOST_TOOL_CALLS: usize = 64;
/// What a piece of unknown output is taken to hold, which is about a token.
const UNREAD_BYTES: usize = 4;

#[derive(Debug, Default)]
pub struct Output {
    pub said: Said,
    /// Counted among the output, whether or not their text is sent.
    pub reasoning_tokens: u64,
    /// As the reply names it.
    pub model: Option<String>,

    /// Incomplete where a server's parser holds tokens back.
    pub token_ids: Vec<u32>,
    /// The likeliest first tokens, with their probabilities.
    pub first_choices: Vec<(String, f64)>,
    unread_chunks: usize,
    pieces: Vec<Chunk>,
}

#[derive(Debug)]
struct Chunk {
    seconds: f64,
    /// Totals up to and including this piece.
    bytes: usize,
    content_bytes: usize,
}

impl Output {
    /// One event's text. An event without any, such as a role or progress, stops no clock.
    pub fn push(&mut self, seconds: f64, reasoning: &str, content: &str) {
        if !reasoning.is_empty() || !content.is_empty() {
            self.said.reasoning.push_str(reasoning);
            self.said.content.push_str(content);
            self.mark(seconds, reasoning.len() + content.len());
        }
    }

    /// A piece of the call with this index, or the start of a new one.
    pub fn push_call(
        &mut self,
        seconds: f64,
        index: Option<usize>,
        [id, name, arguments]: [&str; 3],
    ) {
        let calls = &mut self.said.tool_calls;
        let index = index.unwrap_or(calls.len()).min(MOST_TOOL_CALLS);
        calls.resize_with(calls.len().max(index + 1), Default::default);
        let call = &mut calls[index];
        for (kept, given) in [(&mut call.id, id), (&mut call.name, name)] {
            if !given.is_empty() {
                *kept = given.into();
            }
        }
        call.arguments.push_str(arguments);
        if name.len() + arguments.len() > 0 {
            self.mark(seconds, name.len() + arguments.len());
        }
    }

    /// Output of a kind that we cannot read, but can time.
    pub fn push_unread(&mut self, seconds: f64) {
        self.unread_chunks += 1;
        self.mark(seconds, UNREAD_BYTES);
    }

    fn mark(&mut self, seconds: f64, new_bytes: usize) {
        let bytes = self.pieces.last().map_or(0, |last| last.bytes) + new_bytes;
        self.pieces.push(Chunk { seconds, bytes, content_bytes: self.said.content.len() });
    }

    /// The tokens of reasoning that were counted, but not sent or sent only as a summary. The
    /// clock then starts with the answer.
    pub fn set_hidden_reasoning_aside(&mut self) -> u64 {
        let shown_bytes = self.said.reasoning.len() + self.said.content.len() - self.answer().len();
        let shown_tokens = (shown_bytes / 2 + self.unread_chunks * UNREAD_BYTES) as u64;
        let summary = self.pieces.iter().take_while(|piece| piece.content_bytes == 0).count();
        if self.reasoning_tokens <= shown_tokens.max(summary as u64 * 2)
            && (self.reasoned() || self.unread_chunks > 0)
        {
            return 0;
        }
        if self.reasoning_tokens > 0 && summary < self.pieces.len() {
            self.pieces.drain(..summary);
        }
        self.reasoning_tokens
    }

    /// The reply as a client sends it back in the next request.
    pub fn as_message(&self) -> Message {
        Message::Assistant(self.said.clone())
    }

    /// When the first and the last chunk in this span came.
    pub fn chunks_within(&self, start: f64, end: f64) -> Option<(f64, f64)> {
        let mut times = self
            .pieces
            .iter()
            .map(|piece| piece.seconds)
            .filter(|seconds| (start..=end).contains(seconds));
        times.next().zip(times.next_back())
    }

    /// What came in this span. A gap counts whole if any of it lies there.
    pub fn stretch(&self, start: f64, end: f64) -> Option<Stretch> {
        let (start, end) =
            (start.max(self.pieces.first()?.seconds), end.min(self.pieces.last()?.seconds));
        let seconds = Some(end - start).filter(|&seconds| seconds > 0.0)?;
        let [from, to] =
            [start, end].map(|at| self.pieces.partition_point(|it| it.seconds <= at) - 1);
        let around = self.pieces.get(from..self.pieces.len().min(to + 2))?;
        let gaps = around.array_windows().map(|[before, next]| next.seconds - before.seconds);
        Some(Stretch {
            seconds,
            chunks: (to - from) as u64,
            bytes: (self.pieces[to].bytes - self.pieces[from].bytes) as u64,
            longest_gap_s: gaps.reduce(f64::max)?,
        })
    }

    pub fn chunks(&self) -> usize {
        self.pieces.len()
    }

    pub fn reasoned(&self) -> bool {
        !self.said.reasoning.is_empty()
            || self.answer().len() < self.said.content.trim_start().len()
    }

    /// The content after any reasoning.
    pub fn answer(&self) -> &str {
        match self.said.content.split_once("</think>") {
            Some((_, answer)) => answer.trim_start(),
            None if self.said.content.trim_start().starts_with("<think>") => "",
            None => self.said.content.trim_start(),
        }
    }

    /// `tokens` is the server's count of what came with text.
    pub fn clock(&self, tokens: Option<u64>) -> ClientClock {
        let (Some(first), Some(last)) = (self.end_of_opening_flush(), self.pieces.last()) else {
            return ClientClock::default();
        };
        let answer_start = self.said.content.len() - self.answer().len();
        let arrivals = self.pieces.chunk_by(|a, b| a.seconds == b.seconds).count();
        let at_the_start = tokens.map(|tokens| self.tokens_by(first.seconds, tokens));
        let burst =
            tokens != Some(1) && (arrivals < 3 || last.seconds - first.seconds < BURST_SECONDS);
        ClientClock {
            overhead_s: None,
            late_start: at_the_start > Some(MOST_IN_A_CHUNK),
            first_token_s: Some(first.seconds),
            first_answer_s: self
                .pieces
                .iter()
                .find(|piece| piece.content_bytes > answer_start)
                .map(|piece| piece.seconds.max(first.seconds)),
            last_token_s: Some(last.seconds),
            timed_tokens: tokens
                .zip(at_the_start)
                .map(|(tokens, early)| tokens.saturating_sub(early)),
            burst,
            gaps: self.gaps_after(first.seconds).filter(|_| !burst),
        }
    }

    fn gaps_after(&self, start: f64) -> Option<Gaps> {
        let pairs = self.pieces.array_windows().filter(|[before, _]| before.seconds >= start);
        let mut gaps: Vec<_> = pairs
            .map(|[before, next]| (next.seconds - before.seconds, before.seconds))
            .filter(|&(gap, _)| gap > 0.0)
            .collect();
        gaps.sort_by(|a, b| a.0.total_cmp(&b.0));
        let &(longest_s, from) = gaps.last()?;
        let rank = |percent: usize| gaps[(gaps.len() * percent).div_ceil(100) - 1].0;
        Some(Gaps { median_s: rank(50), p99_s: rank(99), longest_s, longest_from_s: Some(from) })
    }

    /// The first piece, or the last of several that a gateway held back and then sent in a rush.
    fn end_of_opening_flush(&self) -> Option<&Chunk> {
        let (first, last) = (self.pieces.first()?, self.pieces.last()?);
        let tail = (self.pieces.len() / 8).max(1).min(self.pieces.len() - 1);
        let usual_gap =
            (last.seconds - self.pieces[self.pieces.len() - 1 - tail].seconds) / tail.max(1) as f64;
        let rushed_gap = FLUSH_GAP_SECONDS.min(usual_gap / 5.0);
        let rushed =
            self.pieces.iter().enumerate().rfind(|(index, piece)| {
                piece.seconds - first.seconds <= *index as f64 * rushed_gap
            });
        rushed.map(|(_, piece)| piece)
    }

    /// How many of the reply's `tokens` had come by then. No server says how many a chunk holds.
    pub fn tokens_by(&self, seconds: f64, tokens: u64) -> u64 {
        let come = &self.pieces[..self.pieces.partition_point(|piece| piece.seconds <= seconds)];
        let (Some(latest), Some(last)) = (come.last(), self.pieces.last()) else { return 0 };
        let per_chunk = tokens as f64 / self.pieces.len() as f64;
        let if_even = per_chunk * come.len() as f64;
        let by_length =
            (tokens as f64 * latest.bytes as f64 / last.bytes as f64).max(come.len() as f64);
        // Chunks are even, unless speculation sends one token first and several at a time after.
        let even = per_chunk < 1.2 || (by_length / if_even - 1.0).abs() < 0.4;
        (if even { if_even } else { by_length }).round() as u64
    }

    /// The share of the text that repeats earlier text.
    pub fn repetition(&self) -> f64 {
        let text = [self.said.reasoning.as_bytes(), self.said.content.as_bytes()].concat();
        let distinct = text.windows(REPEAT_BYTES).collect::<HashSet<_>>().len();
        (text.windows(REPEAT_BYTES).len() - distinct) as f64 / text.len().max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Words of uneven length, a token each, made at 100 a second.
    fn stream(chunk_sizes: impl Iterator<Item = usize>) -> ClientClock {
        let (mut output, mut made) = (Output::default(), 0);
        for size in chunk_sizes {
            let text: String = (made..made + size)
                .map(|token| " token-of-text"[..2 + token * 7 % 9].to_owned())
                .collect();
            made += size;
            output.push(made as f64 / 100.0, "", &text);
        }
        output.clock(Some(made as u64))
    }

    #[test]
    fn the_rate_does_not_depend_on_how_tokens_are_grouped() {
        let speculative = [1].into_iter().chain([5, 2, 4, 1, 5].into_iter().cycle().take(40));
        for clock in [stream([1; 64].into_iter()), stream([8; 8].into_iter()), stream(speculative)]
        {
            let rate = clock.timed_tokens.unwrap() as f64
                / (clock.last_token_s.unwrap() - clock.first_token_s.unwrap());
            assert!(!clock.burst && (rate - 100.0).abs() < 1.0, "{rate}");
        }
        assert!(stream([64].into_iter()).burst);
    }

    #[test]
    fn a_start_that_was_held_back_does_not_raise_the_rate() {
        let mut output = Output::default();
        for token in 0..64 {
            output.push(
                (f64::from(token) / 100.0).max(0.47 + f64::from(token) * 2e-5),
                "",
                " word",
            );
        }
        let clock = output.clock(Some(64));
        let rate = clock.timed_tokens.unwrap() as f64
            / (clock.last_token_s.unwrap() - clock.first_token_s.unwrap());
        assert!(clock.late_start && (rate - 100.0).abs() < 2.0, "{rate}");
    }

    #[test]
    fn reasoning_stops_the_first_token_clock_but_not_the_answers() {
        for pieces in [
            [("", ""), ("hm", ""), ("", "42")],
            [("", ""), ("", "<think>hm</think>\n"), ("", "42")],
        ] {
            let mut output = Output::default();
            for (second, (reasoning, content)) in pieces.into_iter().enumerate() {
                output.push(second as f64, reasoning, content);
            }
            let clock = output.clock(Some(2));
            assert_eq!((clock.first_token_s, clock.first_answer_s), (Some(1.0), Some(2.0)));
            assert!(output.reasoned() && output.answer() == "42");
        }
    }
}
