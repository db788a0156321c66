//! A request and its reply.

use crate::server::{Message, Output, Rendered, Request};

/// A request and its reply.
pub struct Turn {
    pub request: Request,
    pub rendered: Option<Rendered>,
    pub prompt_tokens: u64,
    pub output: Output,
    pub output_tokens: Option<u64>,
    pub cached_tokens: Option<u64>,
    /// If it asked for the code.
    pub correct: Option<bool>,
}

impl Turn {
    /// Another client's, whose reply is not ours to send back.
    pub fn captured(request: Request, prompt_tokens: u64) -> Self {
        Self {
            request,
            rendered: None,
            prompt_tokens,
            output: Output::default(),
            output_tokens: None,
            cached_tokens: None,
            correct: None,
        }
    }

    /// The next request of the conversation, with `reply` sent back and `next` after it.
    pub fn followed_by(&self, reply: Message, next: Message, settings: Request) -> Request {
        let messages = self.request.messages.iter().cloned().chain([reply, next]).collect();
        Request { messages, tools: self.request.tools.clone(), ..settings }
    }

    pub fn then_ask(&self, question: String, settings: Request) -> Request {
        self.followed_by(self.output.as_message(), Message::User(question), settings)
    }
}
