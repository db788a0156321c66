//! Splits a byte stream into server-sent events or lines of JSON.
//!
//! SSE libraries drop two things that matter here: old llama.cpp's `error:` line, and the comments
//! in which mlx-lm reports its prefill.

use crate::record::Failure;

pub const MAX_FRAME_BYTES: usize = 16 << 20;

#[derive(Debug, PartialEq)]
pub enum Frame {
    Data(String),
    Error(String),
    Comment(String),
    /// A line of neither format, such as a proxy's HTML.
    Stray(String),
}

#[derive(Default)]
pub struct Framer {
    line: Vec<u8>,
    data: String,
    is_error: bool,
}

impl Framer {
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<Frame>, Failure> {
        let mut frames = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(piece);
            if self.line.len() + self.data.len() > MAX_FRAME_BYTES {
                return Err(Failure::other(format!(
                    "an event in the stream passed the limit of {} MiB",
                    MAX_FRAME_BYTES >> 20
                )));
            }
            if piece.ends_with(b"\n") {
                frames.extend(self.end_line());
            }
        }
        Ok(frames)
    }

    /// What is left when the stream ends without its last line break.
    pub fn finish(mut self) -> Vec<Frame> {
        [self.end_line(), self.end_line()].into_iter().flatten().collect()
    }

    fn end_line(&mut self) -> Option<Frame> {
        let bytes = std::mem::take(&mut self.line);
        let line = String::from_utf8_lossy(&bytes);
        let line = line.trim_end_matches(['\r', '\n']);
        if line.is_empty() {
            let frame = if std::mem::take(&mut self.is_error) { Frame::Error } else { Frame::Data };
            return (!self.data.is_empty()).then(|| frame(std::mem::take(&mut self.data)));
        }
        if line.starts_with('{') {
            return Some(Frame::Data(line.to_owned()));
        }
        match line
            .split_once(':')
            .map(|(field, value)| (field, value.strip_prefix(' ').unwrap_or(value)))
        {
            Some(("", comment)) => return Some(Frame::Comment(comment.to_owned())),
            Some(("error", error)) => return Some(Frame::Error(error.to_owned())),
            Some(("data", data)) => {
                self.data.extend([if self.data.is_empty() { "" } else { "\n" }, data])
            }
            Some(("event", name)) => self.is_error = name == "error",
            Some(("id" | "retry", _)) => {}
            _ => return Some(Frame::Stray(line.to_owned())),
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn written_frame() -> impl Strategy<Value = (String, Frame)> {
        ("[a-zé漢😀:{} ]{0,12}", 0..6).prop_map(|(text, kind)| {
            let json = format!("{{\"t\":\"{text}\"}}");
            match kind {
                0 => (format!("data: {json}\n\n"), Frame::Data(json)),
                1 => (format!("id: 1\ndata:{json}\ndata: more\n\n"), Frame::Data(json + "\nmore")),
                2 => (format!("{json}\n"), Frame::Data(json)),
                3 => (format!("error: {json}\n\n"), Frame::Error(json)),
                4 => (format!("event: error\ndata: {json}\n\n"), Frame::Error(json)),
                _ => (format!(": {text}\n\n"), Frame::Comment(text)),
            }
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn frames_survive_a_split_at_any_byte(
            written in prop::collection::vec(written_frame(), 0..6).prop_map(|all| all.into_iter().unzip::<_, _, String, Vec<_>>()),
            crlf: bool,
            unterminated: bool,
        ) {
            let (stream, expected) = written;
            let stream = if unterminated { stream.trim_end_matches('\n') } else { &stream };
            let stream = stream.replace('\n', if crlf { "\r\n" } else { "\n" }).into_bytes();
            let halves = (0..=stream.len()).map(|at| vec![&stream[..at], &stream[at..]]);
            for chunks in halves.chain([stream.chunks(1).collect()]) {
                let mut framer = Framer::default();
                let mut frames: Vec<_> = chunks.iter().flat_map(|chunk| framer.push(chunk).unwrap()).collect();
                frames.extend(framer.finish());
                prop_assert_eq!(&frames, &expected);
            }
        }
    }
}
