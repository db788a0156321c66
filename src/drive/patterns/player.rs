//! What every pattern works with: fresh contexts, and requests held against the one before.

use super::blame::{self, Intent};
use super::turn::Turn;
use crate::drive::driver::{Driver, Stop, mix};
use crate::drive::executor::Executor;
use crate::drive::hashes::TextHash;
use crate::drive::pauses;
use crate::drive::verify::Outgoing;
use crate::drive::verify::{Prediction, is_right};
use crate::measure::recall;
use crate::measure::reuse::ROUNDING;
use crate::prompt::{Document, Fact, Prompt, THREE_FACTS};
use crate::record::Pattern;
use crate::record::Position;
use crate::record::{
    AnswerFault, CachePlan, Failure, Probe, Purpose, Role, Size, Step, Trial, TrialEnd, Visit,
    VisitId,
};
use crate::record::{FailureKind, Limit};
use crate::server::{Message, Request, Seat};
use crate::text::grouped;

/// Why a pattern stops early.
pub enum Halt {
    /// With this failure, or with a wrong answer. The journal has it already.
    Failed(Option<Failure>),
    NotApplicable(String),
    Stopped(Stop),
}

impl From<Stop> for Halt {
    fn from(stop: Stop) -> Self {
        Self::Stopped(stop)
    }
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Stopped(error.into())
    }
}

/// A document under a nonce of its own, with a code planted at its start.
#[derive(Clone)]
pub struct Context {
    pub id: u32,
    pub fact: Fact,
    /// Ends in the question about the code.
    pub prompt: Prompt,
    pub tokens: u64,
    /// It is the ladder's own text under the ladder's nonce, which the server may still hold.
    pub is_the_ladders: bool,
}

/// A conversation that the server should hold.
pub struct Thread {
    pub context: Context,
    pub last: Turn,
    /// It gave the right code when nothing was cached.
    pub right_when_cold: bool,
}

pub struct Player<'a, 'b> {
    pub driver: &'b Driver<'b>,
    pub plan: &'a CachePlan,
    pub executor: &'a mut Executor<'b>,
    id: VisitId,
    pub document: Document,
    ladders_document: Document,
    pub trial: Trial,
    pub end: TrialEnd,
    /// Left by one pattern for the next at the same depth, which saves a prefill.
    pub thread: Option<Thread>,
    /// The code of every context so far.
    facts: Vec<Fact>,
}

impl<'a, 'b> Player<'a, 'b> {
    pub fn new(
        driver: &'b Driver<'b>,
        plan: &'a CachePlan,
        id: VisitId,
        executor: &'a mut Executor<'b>,
    ) -> Self {
        let trial = Trial { pattern: Pattern::Repeat, depth: 0 };
        let document = Document::new(driver.corpus, None);
        Self {
            driver,
            plan,
            executor,
            id,
            document,
            ladders_document: Document::new(driver.corpus, driver.fact_seed(id)),
            trial,
            end: TrialEnd::default(),
            thread: None,
            facts: Vec::new(),
        }
    }

    pub fn begin(&mut self, trial: Trial) {
        let depth_changes = std::mem::replace(&mut self.trial, trial).depth != trial.depth;
        self.thread.take_if(|_| depth_changes);
    }

    pub fn read_visit<T>(&self, read: impl FnOnce(&Visit) -> T) -> T {
        self.driver.journal.visit(self.id, read)
    }

    pub fn window(&self) -> Option<u64> {
        self.read_visit(|visit| visit.identity.as_ref()?.window)
    }

    /// The trial's depth, or what the window leaves of it.
    pub fn depth(&self) -> Result<u64, Halt> {
        let room =
            self.window().map_or(u64::MAX, |window| window.saturating_sub(headroom(self.plan)));
        match room {
            ..256 => Err(Halt::NotApplicable(
                "the server's window leaves no room for the conversation".into(),
            )),
            _ => Ok(self.trial.depth.min(room)),
        }
    }

    pub async fn context(&mut self, depth: u64) -> Result<Context, Halt> {
        let id = self.facts.len() as u32;
        let nonce = self.executor.composer.opening(("pattern", id));
        // Every context names the same place, so that a mixed-up cache gives a code that we know.
        let candidates = (0_u32..).map(|attempt| Fact::new(mix((&nonce, attempt)), 0));
        let fact = candidates
            .into_iter()
            .find(|fact| !self.facts.contains(fact))
            .expect("there are more codes than contexts");
        self.facts.push(fact.clone());
        let prompt = Prompt {
            opening: nonce + fact.sentence().trim_start(),
            end: 0,
            question: fact.question(),
        };
        self.refit(Context { id, fact, prompt, tokens: 0, is_the_ladders: false }, depth).await
    }

    /// Only the first context can be, and only where a count will show what it found cached.
    fn ladders_context(&mut self) -> Option<Context> {
        let conversation = self.read_visit(|visit| {
            let last = visit.samples.last().filter(|last| last.attempt == visit.attempt)?;
            last.accepted()?.cached_tokens.filter(|_| last.depth() >= self.trial.depth)?;
            last.step.stage.map(|_| last.step.conversation)
        })?;
        let fact = self.ladders_document.fact(Position::Start, THREE_FACTS)?;
        if !self.facts.is_empty() || self.trial.depth < ROUNDING {
            return None;
        }
        self.facts.push(fact.clone());
        let opening = self.executor.composer.ladders_opening((conversation, 0));
        let prompt = Prompt { opening, end: 0, question: fact.question() };
        Some(Context { id: 0, fact, prompt, tokens: 0, is_the_ladders: true })
    }

    pub fn text_of(&mut self, context: &Context) -> String {
        let document =
            if context.is_the_ladders { &mut self.ladders_document } else { &mut self.document };
        document.text_from(0, &context.prompt)
    }

    /// The same context with its document ended elsewhere.
    pub async fn refit(&mut self, context: Context, depth: u64) -> Result<Context, Halt> {
        let executor = &*self.executor;
        let fitting = executor.composer.fit(
            &executor.server,
            if context.is_the_ladders { &mut self.ladders_document } else { &mut self.document },
            context.prompt.clone(),
            depth,
        );
        match pauses::during(fitting).await {
            (Err(_), Some(pause)) => Err(Stop::Paused(pause).into()),
            (Ok(fitted), _) => Ok(Context {
                prompt: fitted.prompt,
                tokens: fitted.tokens.round() as u64,
                ..context
            }),
            (Err(failure), None) => Err(self.fail(failure, depth).await),
        }
    }

    /// Journals a failure of something other than a generation.
    pub async fn fail(&mut self, failure: Failure, depth: u64) -> Halt {
        let mut sample = self.executor.unsent(step(0, depth, 0), failure);
        let (trial, purpose) = (self.trial, Purpose::SetUp);
        sample.probe = Some(Probe {
            trial,
            purpose,
            previous_tokens: 0,
            reusable_tokens: 0,
            sent_back: None,
            difference: None,
            saw_rendered: false,
        });
        self.executor.recorder.keep(sample).await.map_or_else(Halt::from, Halt::Failed)
    }

    /// Settings for new writing. Its length is not forced: a reply pushed past its end holds control
    /// tokens that no client gets to send back.
    pub fn writing(&self, max_tokens: u64) -> Request {
        let temperature = self.driver.plan.requests.temperature;
        Request { max_tokens, temperature, wants_token_ids: true, ..Request::default() }
    }

    /// Settings for an answer that is checked, after a prompt of about `depth` tokens.
    pub fn answering(&self, depth: u64) -> Request {
        let room = self.window().map(|window| window.saturating_sub(depth) / 4);
        let max_tokens = self.read_visit(|visit| recall::max_tokens(visit, room));
        Request { max_tokens, wants_token_ids: true, ..Request::default() }
    }

    /// The context as one message.
    pub fn opening_request(&mut self, context: &Context, settings: Request) -> Request {
        Request { messages: vec![Message::User(self.text_of(context))], ..settings }
    }

    /// Fills a context of its own, asking for its code.
    pub async fn fill(&mut self, seat: Seat, purpose: Purpose) -> Result<Thread, Halt> {
        let context = match self.ladders_context() {
            Some(context) => self.refit(context, self.depth()?).await?,
            None => self.context(self.depth()?).await?,
        };
        let request =
            self.opening_request(&context, Request { seat, ..self.answering(context.tokens) });
        let last =
            self.ask(Some(&context), request, Intent::Fresh(context.tokens), purpose).await?;
        // The ladder's context was never cold here, so its short control speaks for the model.
        let right_when_cold = last.correct == Some(true)
            || (context.is_the_ladders && self.read_visit(recall::is_applicable));
        Ok(Thread { right_when_cold, context, last })
    }

    /// The conversation that an earlier pattern left, or a new one.
    pub async fn thread(&mut self) -> Result<Thread, Halt> {
        match self.thread.take() {
            Some(thread) => Ok(thread),
            None => self.fill(Seat::Any, Purpose::SetUp).await,
        }
    }

    /// Sends one request and journals it with its relation to the one before.
    pub async fn ask(
        &mut self,
        context: Option<&Context>,
        request: Request,
        intent: Intent<'_>,
        mut purpose: Purpose,
    ) -> Result<Turn, Halt> {
        let rendered = self.executor.server.render(&request).await;
        let relation =
            blame::relate(&self.executor.server, &request, rendered.as_ref(), intent).await;
        let step =
            step(context.map_or(0, |context| context.id), relation.sent.tokens, request.max_tokens);
        let prediction = match (relation.prediction, intent, context) {
            (Prediction::Within(doubt), Intent::Fresh(_), Some(context)) => Prediction::Within(
                doubt.max(self.executor.composer.doubt(context.tokens as f64, context.prompt.end)),
            ),
            (prediction, ..) => prediction,
        };
        let outgoing = [Outgoing { request, sent: relation.sent.clone(), prediction }];
        let (mut sample, output) = self.executor.send(&step, &outgoing).await?.remove(0);
        let [Outgoing { request, .. }] = outgoing;

        if let Some(own) = context
            .map(|context| &context.fact)
            .filter(|own| request.temperature == 0.0 && asks_for(&request, own))
        {
            sample.correct = is_right(&sample, own.is_in(output.answer()));
            if self.facts.iter().any(|other| other != own && other.is_in(output.answer())) {
                self.end.answers = Some(AnswerFault::Foreign);
            }
        }
        if let Purpose::Fork { probabilities, .. } = &mut purpose {
            let text = request.messages.iter().map(|message| message.plain().rest);
            let hash = text.fold(TextHash::default(), |hash, text| hash.and(&text));
            *probabilities = hash.choices(&output.first_choices);
        }
        if let Some(failure) =
            sample.failure.as_mut().filter(|_| context.is_none() && !self.plan.excerpts)
        {
            drop_servers_words(failure);
        }
        let mut probe = relation.into_probe(self.trial, purpose, &mut sample);
        if let Some(difference) = &mut probe.difference {
            let keep = |text: Option<String>| {
                text.filter(|_| self.plan.excerpts)
                    .map(|text| self.driver.access.redactor.redact(&text))
            };
            (difference.was, difference.now) =
                (keep(difference.was.take()), keep(difference.now.take()));
        }
        sample.probe = Some(probe);
        let counts = sample.accepted().map(|reply| (reply.output_tokens, reply.cached_tokens));
        let (prompt_tokens, correct) = (sample.depth(), sample.correct);
        let failure = self.executor.recorder.keep(sample).await?;
        let (output_tokens, cached_tokens) = counts
            .filter(|_| self.end.answers != Some(AnswerFault::Foreign))
            .ok_or(Halt::Failed(failure))?;
        Ok(Turn { request, rendered, prompt_tokens, output, output_tokens, cached_tokens, correct })
    }
}

pub fn step(conversation: u32, depth: u64, max_tokens: u64) -> Step {
    Step { role: Role::Pattern, stage: None, conversation, size: Size::Depth(depth), max_tokens }
}

fn asks_for(request: &Request, fact: &Fact) -> bool {
    matches!(request.messages.last(), Some(Message::User(text)) if text.ends_with(&fact.question()))
}

/// llama.cpp answers 500 for what its template or parser cannot do, and for real faults too. So
/// there, one of these words must say which it is.
pub fn is_refusal(failure: &Failure, words: &[&str]) -> bool {
    let is_about_it = words.iter().any(|word| failure.message.to_lowercase().contains(word));
    failure.kind == FailureKind::Other
        && (is_about_it || matches!(failure.http_status, Some(400..=499 | 501)))
}

pub fn row(name: impl Into<String>) -> Purpose {
    Purpose::Row(Some(name.into()))
}

/// Four turns, the growth of the document, and the questions of all the patterns.
const TURNS_TOKENS: u64 = 1200;

/// The tokens by which a conversation grows past its depth.
fn headroom(plan: &CachePlan) -> u64 {
    let own = |pattern: &Pattern| match pattern {
        Pattern::Regenerate => plan.regenerate_tokens,
        Pattern::Fork => plan.suffix_lengths.iter().copied().max().unwrap_or(0),
        _ => 0,
    };
    TURNS_TOKENS + plan.patterns.iter().map(own).max().unwrap_or(0)
}

/// A quote of a word or two cannot be told from the server's own words.
pub fn drop_servers_words(failure: &mut Failure) {
    let what = match (failure.kind, failure.limit) {
        (FailureKind::Truncated | FailureKind::Stalled | FailureKind::ServerChanged, _) => return,
        (_, Some(Limit::Window(most) | Limit::Prompt(most))) => {
            format!("the request is longer than {} tokens", grouped(most))
        }
        (FailureKind::Overflow, _) => "the request is too long".into(),
        _ => "the request failed".into(),
    };
    let status = failure.http_status.map(|status| format!(" (HTTP {status})"));
    failure.message = what + &status.unwrap_or_default();
}
