//! What every trial works with: sessions at a depth, and their requests, alone or overlapping.

use std::sync::Arc;
use std::time::Duration;

use super::session::Session;
use crate::drive::driver::{Driver, Stop};
use crate::drive::executor::Executor;
use crate::drive::pauses;
use crate::drive::scheduler::Scheduler;
use crate::drive::verify::{Awaited, Outgoing};
use crate::drive::warm_up::SHORT_REPLY;
use crate::measure::stress::session_depth;
use crate::prompt::{Document, Prompt};
use crate::record::{
    Duty, Errand, Event, FailureKind, Load, Role, Sample, Size, Step, StressPlan, Visit, VisitId,
};
use crate::server::{Exchange, Line, Output, Request};

/// Why a trial ends early.
pub enum Break {
    /// The journal shows why.
    Failed,
    Stopped(Stop),
}

impl<T: Into<Stop>> From<T> for Break {
    fn from(stop: T) -> Self {
        Self::Stopped(stop.into())
    }
}

/// Requests under way, each with what its reply will be held against.
pub type Flights<Tag> = Scheduler<(Tag, Awaited)>;

pub struct Crowd<'a, 'b> {
    driver: &'b Driver<'b>,
    pub plan: &'a StressPlan,
    id: VisitId,
    executor: &'a mut Executor<'b>,
    pub load: Load,
    /// The load's, or what the window leaves of it.
    pub depth: u64,
    document: Document,
    /// The tokens of a prompt without any of the document, and the bytes to each further one.
    bare_tokens: u64,
    bytes_per_token: f64,
    sessions_opened: u32,
    paused_before: Duration,
}

fn step(conversation: u32, depth: u64, max_tokens: u64) -> Step {
    Step { role: Role::Stress, stage: None, conversation, size: Size::Depth(depth), max_tokens }
}

impl<'a, 'b> Crowd<'a, 'b> {
    pub async fn gather(
        driver: &'b Driver<'b>,
        plan: &'a StressPlan,
        id: VisitId,
        executor: &'a mut Executor<'b>,
        load: Load,
    ) -> Result<Self, Break> {
        let (depth, bare_tokens) = driver.journal.visit(id, |visit| {
            (session_depth(load, visit), visit.samples.first().map_or(0, Sample::depth))
        });
        let mut crowd = Self {
            driver,
            plan,
            id,
            executor,
            load,
            depth: depth.ok_or(Break::Failed)?,
            document: Document::new(driver.corpus, None),
            bare_tokens,
            bytes_per_token: 0.0,
            sessions_opened: 0,
            paused_before: pauses::missed_so_far(),
        };
        // Sessions differ only in their nonce, so one fit serves them all.
        let Executor { composer, server, .. } = &mut *crowd.executor;
        let prompt =
            Prompt { opening: composer.opening(load.depth), end: 0, question: composer.question() };
        match composer.fit(server, &mut crowd.document, prompt, crowd.depth).await {
            Ok(fitted) => crowd.learn(fitted.prompt.end, fitted.tokens as u64),
            Err(failure) => {
                let sample = crowd.executor.unsent(step(0, crowd.depth, 0), failure);
                crowd.keep(sample, Duty::Fill { sessions: 1 }).await?;
                return Err(Break::Failed);
            }
        }
        Ok(crowd)
    }

    fn learn(&mut self, bytes: usize, tokens: u64) {
        self.bytes_per_token = bytes as f64 / tokens.saturating_sub(self.bare_tokens).max(1) as f64;
    }

    pub fn read_visit<T>(&self, read: impl FnOnce(&Visit) -> T) -> T {
        self.driver.journal.visit(self.id, read)
    }

    pub fn note(&self, event: Event) -> Result<(), Break> {
        Ok(self.driver.journal.write(self.id, event)?)
    }

    /// A conversation that the server has not seen, whose first prompt has about this many tokens.
    pub fn open(&mut self, tokens: u64) -> Session {
        self.sessions_opened += 1;
        let (id, Load { depth, trial }) = (self.sessions_opened, self.load);
        let opening = self.executor.composer.opening(("stress", depth, trial as u8, id));
        self.session(id, opening, tokens)
    }

    /// The same conversation without its turns.
    pub fn reopen(&mut self, session: &Session, tokens: u64) -> Session {
        self.session(session.id, session.opening(), tokens)
    }

    fn session(&mut self, id: u32, opening: String, tokens: u64) -> Session {
        let end = self.document.boundary(self.bytes(tokens.saturating_sub(self.bare_tokens)));
        let composer = &mut self.executor.composer;
        // The ratio of bytes to tokens is that of the whole depth, which a part need not share.
        let doubt = composer.doubt(tokens as f64, end).max(tokens / 8);
        Session::new(id, Prompt { opening, end, question: composer.question() }, tokens, doubt)
    }

    fn bytes(&self, tokens: u64) -> usize {
        (tokens as f64 * self.bytes_per_token) as usize
    }

    /// Gives the session a next message of about this many tokens, or a bare question.
    pub fn go_on(&mut self, session: &mut Session, tokens: u64) {
        let text = tokens.saturating_sub(self.bare_tokens);
        let (bytes, question) = (self.bytes(text), self.executor.composer.question());
        session.go_on(&mut self.document, bytes, text * 3 / 4, question);
    }

    fn outgoing(&mut self, session: &Session, max_tokens: u64) -> (Step, Outgoing) {
        let settings = Request {
            max_tokens,
            force_length: true,
            temperature: self.driver.plan.requests.temperature,
            is_silent_in_prefill: true,
            ..Request::default()
        };
        let outgoing = session.outgoing(&mut self.document, settings);
        (step(session.id, outgoing.sent.tokens, max_tokens), outgoing)
    }

    /// Sends the session's last message while nothing else of ours runs. It is not journalled yet.
    pub async fn send(
        &mut self,
        session: &mut Session,
        max_tokens: u64,
    ) -> Result<(Sample, Output), Break> {
        let (step, outgoing) = self.outgoing(session, max_tokens);
        let (sample, output) = self.executor.send(&step, &[outgoing]).await?.remove(0);
        session.hear(&sample, &output);
        Ok((sample, output))
    }

    /// The same for a few tokens, journalled. A failure ends the trial.
    pub async fn ask(&mut self, session: &mut Session, duty: Duty) -> Result<Sample, Break> {
        let (sample, _) = self.send(session, SHORT_REPLY).await?;
        // An estimate gets better with the server's own count of a whole session.
        let counted = sample.accepted().and_then(|reply| reply.prompt_tokens);
        if let (Duty::Fill { .. }, Some(tokens)) = (duty, counted) {
            self.learn(sample.sent.document_bytes, tokens);
        }
        self.keep_good(sample, duty).await
    }

    /// Sends the session's last message after a pause, whatever else runs by then.
    pub fn start<Tag: Send + 'static>(
        &mut self,
        flights: &mut Flights<Tag>,
        tag: Tag,
        session: &Session,
        max_tokens: u64,
        after: Duration,
    ) -> Arc<Line> {
        let (step, outgoing) = self.outgoing(session, max_tokens);
        let ahead = self.depth * u64::from(self.sessions_opened);
        let call = self.executor.call(step.role, &outgoing.request, ahead, true).without_retries();
        flights.start((tag, self.executor.awaited(&step, &outgoing)), call, after)
    }

    pub fn judge(&mut self, awaited: Awaited, exchange: Exchange) -> (Sample, Output) {
        self.executor.judge(awaited, exchange)
    }

    /// Journals it. Only a server that has died, stalled or changed ends the trial.
    pub async fn keep(&mut self, mut sample: Sample, duty: Duty) -> Result<Sample, Break> {
        let paused = pauses::missed_so_far() - self.paused_before;
        if !paused.is_zero() {
            return Err(Stop::Paused(paused).into());
        }
        sample.errand = Some(Errand { load: self.load, duty });
        match self.executor.recorder.keep(sample.clone()).await? {
            Some(failure) if failure.kind == FailureKind::ServerChanged => Err(failure.into()),
            _ if self.executor.recorder.saw_it_fall => Err(Break::Failed),
            _ => Ok(sample),
        }
    }

    /// The same, but any failure does.
    pub async fn keep_good(&mut self, sample: Sample, duty: Duty) -> Result<Sample, Break> {
        Some(self.keep(sample, duty).await?).filter(|it| it.failure.is_none()).ok_or(Break::Failed)
    }

    pub fn has_fallen(&self) -> bool {
        self.executor.recorder.saw_it_fall
    }
}
