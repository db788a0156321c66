//! The time in which all streams of one step were decoding, and what each made in it.

use crate::record::{Overlap, Sample};
use crate::server::Output;

pub fn measure(answers: &mut [(Sample, Output)]) -> Option<()> {
    let [(first, _), _, ..] = &*answers else { return None };
    let origin = first.started_at;
    let offset = |sample: &Sample| (sample.started_at - origin).as_seconds_f64();
    let (mut start, mut end) = (f64::MIN, f64::MAX);
    for (sample, _) in answers.iter() {
        let clock = &sample.accepted().filter(|reply| !reply.client.burst)?.client;
        start = start.max(offset(sample) + clock.first_token_s?);
        end = end.min(offset(sample) + clock.last_token_s?);
    }
    for (sample, output) in answers {
        let offset = offset(sample);
        let reply = sample.reply.as_mut()?;
        // From chunk to chunk, so that no part of a chunk's time is counted without its tokens.
        let (from, to) = output.chunks_within(start - offset, end - offset).unwrap_or_default();
        let made_by = |seconds| Some(output.tokens_by(seconds, reply.output_tokens?));
        reply.overlap = Some(Overlap { seconds: to - from, tokens: made_by(to)? - made_by(from)? });
    }
    Some(())
}
