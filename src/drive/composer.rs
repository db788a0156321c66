//! Turns a step into a prompt, and keeps track of what the server holds under each nonce.

use std::collections::HashMap;
use std::hash::Hash;

use super::verify::Prediction;
use crate::prompt::{
    Calibration, Corpus, Counted, Document, Fact, Fitter, Prompt, Style, Tokenizer,
    USUAL_BYTES_PER_TOKEN, estimate_tokens, nonce_line, question,
};
use crate::record::{Api, Failure, Role, Sent, Size, Step};
use crate::server::{Request, Server};

/// What a chat template adds after the question. An estimate cannot see it, and no cache keeps it.
const TEMPLATE_CLOSING: f64 = 5.0;
/// An estimated sample stays this far under its size, so that it still fits one batch.
const ESTIMATE_ERROR: u64 = 16;

impl Tokenizer for Server {
    async fn tokens(&self, text: &str) -> Result<Vec<u32>, Failure> {
        if self.counts_exactly() {
            self.tokenize(&Request::from_user(text)).await
        } else {
            Ok(estimate_tokens(text))
        }
    }
}

pub struct Composer {
    document: Document,
    style: Style,
    api: Api,
    /// Fresh for each attempt, so that nothing an earlier run left in the cache can match.
    salt: u64,
    /// The one conversation and stream whose nonce is the other sides' too, with that opening.
    shared: Option<((u32, usize), String)>,
    latest_conversation: u32,
    question_seed: u64,
    questions_asked: u64,
    /// The first prompt that the server counted. It has no document, so any other follows from it.
    base: Option<Counted>,
    /// The last accepted prompt of each conversation and stream, with the server's count.
    accepted: HashMap<(u32, usize), Counted>,
    calibration: Calibration,
    /// The count that last taught the calibration, and what it was before.
    before_last_lesson: Option<(u64, Calibration)>,
}

pub struct Composed {
    pub text: String,
    pub sent: Sent,
    pub prediction: Prediction,
    /// What a recall step asks for.
    pub fact: Option<Fact>,
    key: (u32, usize),
    counted: Counted,
    /// The prompt whose count this one's was worked out from.
    anchor: Option<Counted>,
    /// As it was then: another stream may have changed it since.
    scale: f64,
}

impl Composer {
    pub fn new(corpus: &Corpus, api: Api, fact_seed: Option<u64>, question_seed: u64) -> Self {
        Self {
            document: Document::new(corpus, fact_seed),
            style: corpus.style,
            api,
            salt: rand::random(),
            shared: None,
            latest_conversation: 0,
            question_seed,
            questions_asked: 0,
            base: None,
            accepted: HashMap::new(),
            calibration: Calibration::new(corpus.own.is_empty()),
            before_last_lesson: None,
        }
    }

    pub fn document(&self) -> &Document {
        &self.document
    }

    /// A line that no other conversation starts with.
    pub fn opening(&self, conversation: impl Hash) -> String {
        nonce_line(super::driver::mix((self.salt, conversation)) >> 16)
    }

    /// Of a conversation and a stream.
    pub fn ladders_opening(&self, key: (u32, usize)) -> String {
        let shared = self.shared.as_ref().filter(|shared| shared.0 == key);
        shared.map_or_else(|| self.opening(key), |shared| shared.1.clone())
    }

    pub fn share(&mut self, conversation: u32, opening: String) {
        self.shared = Some(((conversation, 0), opening));
    }

    pub fn shares(&self, conversation: u32) -> bool {
        self.shared.as_ref().is_some_and(|(key, _)| key.0 == conversation)
    }

    pub fn ends_on_the_shared_text(&self) -> bool {
        self.shares(self.latest_conversation)
    }

    /// One that this server has not heard.
    pub fn question(&mut self) -> String {
        self.questions_asked += 1;
        question(self.style, self.question_seed, self.questions_asked)
    }

    /// Lands a prompt of another protocol's making on a depth, in a document of that protocol's.
    pub async fn fit(
        &self,
        server: &Server,
        document: &mut Document,
        prompt: Prompt,
        depth: u64,
    ) -> Result<Counted, Failure> {
        let mut fitter = Fitter::new(server, document, self.calibration.scale);
        let start = fitter.count(self.base.as_ref(), prompt).await?;
        fitter.land(start, depth).await
    }

    pub async fn compose(
        &mut self,
        server: &Server,
        step: &Step,
        stream: usize,
    ) -> Result<Composed, Failure> {
        let key = (step.conversation, stream);
        let last = self.accepted.get(&key).cloned();
        let opening = self.ladders_opening(key);
        self.latest_conversation = step.conversation;
        let anchor = last
            .clone()
            .or_else(|| self.nearest(step.size, &opening).filter(|_| !server.counts_exactly()))
            .or(self.base.clone());
        let end = match step.size {
            Size::Document(bytes) => self.document.boundary(bytes),
            Size::Depth(_) | Size::Beyond(_) => {
                anchor.as_ref().map_or(0, |anchor| anchor.prompt.end)
            }
        };
        let prompt = Prompt { opening, end, question: self.question() };
        let scale = self.calibration.scale;
        let mut fitter = Fitter::new(server, &mut self.document, scale);
        let mut counted = match &anchor {
            // The server's count of the first prompt is all that matters, so it need not wait for the estimator.
            None if !server.counts_exactly() => {
                std::thread::spawn(|| estimate_tokens(""));
                Counted {
                    tokens: (prompt.opening.len() + prompt.question.len()) as f64
                        / USUAL_BYTES_PER_TOKEN,
                    prompt,
                }
            }
            _ => fitter.count(anchor.as_ref(), prompt).await?,
        };
        let exact = server.counts_exactly();
        let unseen = if exact || self.api == Api::Completion { 0.0 } else { TEMPLATE_CLOSING };
        match (step.size, &last) {
            (Size::Depth(depth), _) => counted = fitter.land(counted, depth).await?,
            (Size::Beyond(new), Some(last)) => {
                let new = if exact { new } else { new.saturating_sub(ESTIMATE_ERROR) };
                // Where the prefix ends shows only once the document has grown past it.
                counted = fitter.land(counted, last.tokens as u64 + new).await?;
                let prefix = fitter.shared_prefix(last, &counted).await? - unseen;
                counted = fitter.land(counted, prefix.round() as u64 + new).await?;
            }
            _ => {}
        }
        // Which fact to ask for depends on where the document ends.
        let fact = match step.role {
            Role::Recall(position) => fitter.document().fact(position, counted.prompt.end),
            _ => None,
        };
        if let Some(fact) = &fact {
            let prompt = Prompt { question: fact.question(), ..counted.prompt.clone() };
            counted = fitter.count(Some(&counted), prompt).await?;
        }
        let expected = match &last {
            Some(last) => fitter.shared_prefix(last, &counted).await? - unseen,
            None => 0.0,
        };
        let text = self.document.text_from(0, &counted.prompt);
        let sent = Sent {
            chars: text.chars().count(),
            document_bytes: counted.prompt.end,
            tokens: counted.tokens.round() as u64,
            exact,
            expected_cache_n: expected.round() as u64,
        };
        let prediction = match &anchor {
            None => Prediction::None,
            Some(_) if exact => Prediction::Exact,
            Some(anchor) => Prediction::Within(self.doubt(
                (counted.tokens - anchor.tokens).abs(),
                counted.prompt.end.abs_diff(anchor.prompt.end),
            )),
        };
        Ok(Composed { text, sent, prediction, fact, key, counted, anchor, scale })
    }

    /// How far the server may count below an estimate of this much text, with nothing cut.
    pub fn doubt(&self, tokens: f64, bytes: usize) -> u64 {
        self.calibration.doubt(tokens, bytes) as u64
    }

    /// The confirmed prompt closest in size, under another nonce. An estimate's error grows with the
    /// distance from it, and two nonces differ by only a token or two.
    fn nearest(&self, size: Size, opening: &str) -> Option<Counted> {
        let distance = |known: &&Counted| match size {
            Size::Depth(depth) | Size::Beyond(depth) => depth.abs_diff(known.tokens as u64),
            Size::Document(bytes) => bytes.abs_diff(known.prompt.end) as u64,
        };
        let known = self.accepted.values().chain(&self.base).min_by_key(distance)?;
        Some(Counted {
            prompt: Prompt { opening: opening.to_owned(), ..known.prompt.clone() },
            tokens: known.tokens,
        })
    }

    /// A prompt was cut to this count, so an earlier one with the same count was cut as well.
    pub fn distrust(&mut self, count: u64) {
        self.accepted.retain(|_, known| known.tokens as u64 != count);
        if let Some((_, earlier)) =
            self.before_last_lesson.take_if(|(taught_by, _)| *taught_by == count)
        {
            self.calibration = earlier;
        }
    }

    /// The server took the whole prompt. `depth` is its own count, if it gave one.
    pub fn accept(&mut self, composed: Composed, depth: Option<u64>) {
        let Composed { key, counted, anchor, scale, sent, .. } = composed;
        let confirmed = Counted {
            tokens: depth.map_or(counted.tokens, |depth| depth as f64),
            prompt: counted.prompt.clone(),
        };
        if let Some(anchor) = anchor.filter(|anchor| {
            !sent.exact && depth.is_some() && anchor.prompt.end < counted.prompt.end
        }) {
            let ours = (counted.tokens - anchor.tokens) / scale;
            self.before_last_lesson = Some((confirmed.tokens as u64, self.calibration));
            self.calibration.learn(
                counted.prompt.end - anchor.prompt.end,
                ours,
                confirmed.tokens - anchor.tokens,
            );
        }
        self.base.get_or_insert_with(|| confirmed.clone());
        self.accepted.insert(key, confirmed);
    }
}
