//! Sends one step and makes a sample of what happens.

use std::time::Duration;

use anyhow::Result;
use chrono::Utc;

use super::Driver;
use super::composer::{Composed, Composer};
use super::verify::Verifier;
use crate::analysis::rates;
use crate::record::{Event, Failure, FailureKind, Note, Role, Sample, Sent, Size, Step, VisitId};
use crate::server::{Exchange, Patience, Request, Server};

/// Most servers are silent through a prefill, and may be loading a model as well.
const LEAST_PATIENCE: Patience =
    Patience { prefill: Duration::from_secs(15 * 60), decode: Duration::from_secs(120) };
/// A token at depth can cost many times what the slowest so far did.
const SLOWDOWN_ALLOWED: f64 = 10.0;
const PING_PATIENCE: Duration = Duration::from_secs(60);

pub struct Executor<'a> {
    driver: &'a Driver<'a>,
    id: VisitId,
    epoch: u32,
    server: Server,
    composer: Composer,
    verifier: Verifier,
    answered: bool,
    /// Seconds per token of prefill, at its slowest so far.
    slowest_prefill: f64,
}

impl<'a> Executor<'a> {
    pub fn new(driver: &'a Driver<'a>, id: VisitId, server: Server) -> Self {
        let epoch = driver.journal.visit(id, |visit| visit.epoch);
        let composer = Composer::new(
            driver.corpus,
            driver.plan.requests.api,
            driver.fact_seed(id),
            driver.question_seed(id, epoch),
        );
        Self {
            driver,
            id,
            epoch,
            server,
            composer,
            verifier: Verifier::default(),
            answered: false,
            slowest_prefill: 0.0,
        }
    }

    pub fn has_been_answered(&self) -> bool {
        self.answered
    }

    /// A request that fails is a sample too. An error means that the journal cannot be written.
    pub async fn run(&mut self, step: Step) -> Result<Sample> {
        let composed = match self.composer.compose(&self.server, &step).await {
            Ok(composed) => composed,
            Err(failure) => return Ok(self.unsent(step, failure)),
        };
        let journal = self.driver.journal;
        if let Some(bytes) = self.composer.document().exhausted_by(composed.sent.document_bytes) {
            journal.write(self.id, Event::Note(Note::CorpusExhausted { bytes }))?;
        }
        journal.write(
            self.id,
            Event::RequestStarted { step: step.clone(), sent: composed.sent.clone() },
        )?;
        let exchange = self.send(&step, &composed).await;
        if let (false, Ok((first, _))) = (self.answered, &exchange.result) {
            self.answered = true;
            journal.write(self.id, Event::Server(self.server.identify(first).await))?;
        }
        Ok(self.judge(step, composed, exchange))
    }

    async fn send(&mut self, step: &Step, composed: &Composed) -> Exchange {
        let is_checked = composed.fact.is_some();
        let request = Request {
            max_tokens: step.max_tokens,
            force_length: !is_checked,
            temperature: if is_checked { 0.0 } else { self.driver.plan.requests.temperature },
            // Unpinned, a tenfold jump lands in another slot and loses the prefix.
            slot: Some(0),
            ..Request::from_user(&composed.text)
        };
        let patience = self.patience(step, &composed.sent);
        loop {
            let exchange = self
                .server
                .generate(&request, patience, &|progress| {
                    self.driver.journal.observer.on_progress(progress)
                })
                .await;
            // Only the first request is ever sent again: a second try of a later one would be warm.
            match &exchange.result {
                Err(failure)
                    if !self.answered && self.server.drop_field_blamed_by(&request, failure) => {}
                _ => return exchange,
            }
        }
    }

    fn patience(&self, step: &Step, sent: &Sent) -> Patience {
        let if_nothing_is_cached =
            Duration::from_secs_f64(self.slowest_prefill * sent.tokens as f64 * SLOWDOWN_ALLOWED);
        let patience = match self.driver.plan.requests.stall_timeout_s.map(Duration::from_secs_f64)
        {
            Some(given) => Patience { prefill: given, decode: given },
            None => Patience {
                prefill: LEAST_PATIENCE.prefill.max(if_nothing_is_cached),
                ..LEAST_PATIENCE
            },
        };
        match step.role {
            Role::Ping => Patience { prefill: patience.prefill.min(PING_PATIENCE), ..patience },
            _ => patience,
        }
    }

    fn judge(&mut self, step: Step, composed: Composed, exchange: Exchange) -> Sample {
        let Exchange { started_at, wall_s, retries, result } = exchange;
        let sent = composed.sent.clone();
        let mut sample = Sample {
            step,
            epoch: self.epoch,
            sent,
            started_at,
            wall_s,
            retries,
            reply: None,
            failure: None,
            correct: None,
            peers: Vec::new(),
        };
        let (mut reply, output) = match result {
            Ok(answered) => answered,
            Err(failure) => return Sample { failure: Some(failure), ..sample },
        };
        sample.failure = self
            .verifier
            .check(&sample.step, &sample.sent, composed.prediction, &mut reply, &output)
            .err();
        if let Some(fact) = composed.fact.as_ref().filter(|_| sample.failure.is_none()) {
            let still_thinking = reply.reasoned && reply.hit_length_limit();
            sample.correct =
                Some(fact.is_in(output.answer())).filter(|&right| right || !still_thinking);
        }
        if !sample.failed_with(FailureKind::Truncated) {
            self.composer.accept(&sample.step, composed, reply.prompt_tokens);
        }
        if let Some(prefill) = rates::prefill_seconds(&reply)
            .filter(|_| sample.new_tokens() >= *rates::AT_DEPTH_TOKENS.start())
        {
            self.slowest_prefill =
                self.slowest_prefill.max(prefill.value.min(wall_s) / sample.new_tokens() as f64);
        }
        Sample { reply: Some(reply), ..sample }
    }

    /// The server failed while its tokenizer was being asked.
    fn unsent(&self, step: Step, failure: Failure) -> Sample {
        let sent = match step.size {
            Size::Depth(tokens) => Sent { tokens, ..Sent::default() },
            Size::Document(document_bytes) => {
                let tokens = self
                    .driver
                    .journal
                    .visit(self.id, |visit| visit.samples.last().map_or(0, Sample::depth));
                Sent { tokens, document_bytes, ..Sent::default() }
            }
        };
        let (epoch, failure) = (self.epoch, Some(failure));
        Sample {
            step,
            epoch,
            sent,
            started_at: Utc::now(),
            wall_s: 0.0,
            retries: Vec::new(),
            reply: None,
            failure,
            correct: None,
            peers: Vec::new(),
        }
    }
}
