//! One client's conversation. It holds places in the shared document, and not their text.

use crate::drive::verify::{Outgoing, Prediction};
use crate::prompt::{Document, Prompt};
use crate::record::{Sample, Sent};
use crate::server::{Message, Output, Request, Said};

/// For a reply that had no text yet, since some servers refuse an empty message.
const STAND_IN: &str = "Yes.";

pub struct Session {
    pub id: u32,
    /// Each user's message, as a stretch of the document that begins where the one before ended.
    asked: Vec<Prompt>,
    replies: Vec<Said>,
    /// The server's count of the last prompt that it took.
    held: u64,
    /// A low estimate of what the last message adds to that.
    added: u64,
    /// How far the server may count below the estimate.
    doubt: u64,
}

impl Session {
    pub fn new(id: u32, first: Prompt, tokens: u64, doubt: u64) -> Self {
        Self { id, asked: vec![first], replies: Vec::new(), held: 0, added: tokens, doubt }
    }

    pub fn opening(&self) -> String {
        self.asked[0].opening.clone()
    }

    /// Sends the last reply back, with `bytes` more of the document, which are about `tokens`.
    pub fn go_on(&mut self, document: &mut Document, bytes: usize, tokens: u64, question: String) {
        // A message that was refused is taken back.
        self.asked.truncate(self.replies.len().max(1));
        self.replies.resize_with(self.asked.len(), Said::default);
        let end = document.boundary(self.asked[self.asked.len() - 1].end + bytes);
        self.asked.push(Prompt { opening: String::new(), end, question });
        (self.added, self.doubt) = (tokens, tokens / 2);
    }

    pub fn outgoing(&self, document: &mut Document, settings: Request) -> Outgoing {
        let (mut messages, mut start) = (Vec::new(), 0);
        for (index, prompt) in self.asked.iter().enumerate() {
            messages.push(Message::User(document.text_from(start, prompt)));
            let reply = self.replies.get(index).filter(|_| index + 1 < self.asked.len());
            messages.extend(reply.map(|said| match said.content.trim() {
                "" => Message::Assistant(Said { content: STAND_IN.into(), ..said.clone() }),
                _ => Message::Assistant(said.clone()),
            }));
            start = prompt.end;
        }
        let request = Request { messages, ..settings };
        let sent = Sent {
            chars: request.text_bytes().unwrap_or(0) as usize,
            document_bytes: start,
            tokens: self.held + self.added,
            exact: false,
            expected_cache_n: self.held,
        };
        Outgoing { request, sent, prediction: Prediction::Within(self.doubt) }
    }

    pub fn hear(&mut self, sample: &Sample, output: &Output) {
        if sample.failure.is_none() {
            self.replies.truncate(self.asked.len() - 1);
            self.replies.push(output.said.clone());
            (self.held, self.added) = (sample.depth(), 0);
        }
    }
}
