//! Sends requests, and makes a sample of whatever happens to each.

use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use futures_util::future::join_all;

use super::composer::{Composed, Composer};
use super::verify::{Prediction, Verifier};
use super::witness::Witness;
use super::{Driver, Stop, overlap};
use crate::analysis::{rates, recall};
use crate::record::{
    Dialect, Event, Failure, FailureKind, Identity, Note, Role, Sample, Sent, Size, Step, VisitId,
};
use crate::server::{Exchange, Output, Patience, Request, Server};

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
    pub server: Server,
    pub witness: Witness<'a>,
    pub composer: Composer,
    verifier: Verifier,
    answered: bool,
    /// Seconds per token of prefill, at its slowest so far.
    slowest_prefill: f64,
}

/// A request, with what its reply will be held against.
pub struct Outgoing {
    pub request: Request,
    pub sent: Sent,
    pub prediction: Prediction,
}

impl<'a> Executor<'a> {
    pub fn new(driver: &'a Driver<'a>, id: VisitId, server: Server, witness: Witness<'a>) -> Self {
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
            witness,
            composer,
            verifier: Verifier::default(),
            answered: false,
            slowest_prefill: 0.0,
        }
    }

    pub fn ensure_standing(&self) -> Result<(), Stop> {
        if self.witness.saw_it_fall { Err(Stop::ServerDown) } else { Ok(()) }
    }

    /// Whether this failure in the warm-up leaves nothing worth trying.
    pub fn is_hopeless(&self, failure: &Failure) -> bool {
        !(self.answered && failure.kind.is_too_long())
    }

    /// Journals a step of the ladder, on every stream that takes part, and gives its failure.
    pub async fn run(&mut self, step: Step) -> Result<Option<Failure>> {
        self.witness.enter_stage(step.stage)?;
        let shared = matches!(
            step.role,
            Role::Approach | Role::Refill | Role::Climb | Role::Sample | Role::Recheck
        );
        let streams =
            if shared { self.driver.plan.variants[self.id.variant].concurrency } else { 1 };
        let mut prompts = Vec::new();
        for stream in 0..streams {
            match self.composer.compose(&self.server, &step, stream).await {
                Ok(composed) => prompts.push(composed),
                Err(failure) => return self.witness.keep(self.unsent(step, failure)).await,
            }
        }
        if let Some(bytes) = self.composer.document().exhausted_by(prompts[0].sent.document_bytes) {
            self.driver.journal.write(self.id, Event::Note(Note::CorpusExhausted { bytes }))?;
        }
        let outgoing: Vec<_> = prompts
            .iter_mut()
            .enumerate()
            .map(|(stream, composed)| self.outgoing(&step, stream, composed))
            .collect();
        let mut answers = self.send(&step, &outgoing).await?;
        overlap::measure(&mut answers);
        let mut samples = Vec::new();
        for ((mut sample, output), composed) in answers.into_iter().zip(prompts) {
            sample.correct = composed
                .fact
                .as_ref()
                .and_then(|fact| is_right(&sample, fact.is_in(output.answer())));
            match (
                sample.reply.as_ref().map(|reply| reply.prompt_tokens),
                sample.failed_with(FailureKind::Truncated),
            ) {
                (Some(Some(counted)), true) => self.composer.distrust(counted),
                (Some(counted), _) => self.composer.accept(composed, counted),
                (None, _) => {}
            }
            samples.push(sample);
        }
        // The stream that fared worst speaks for the step.
        samples.sort_by_key(|sample| {
            sample.failure.as_ref().map_or(2, |failure| u8::from(failure.kind.is_too_long()))
        });
        let peers = samples.split_off(1);
        self.witness.keep(Sample { peers, ..samples.remove(0) }).await
    }

    fn outgoing(&self, step: &Step, stream: usize, composed: &mut Composed) -> Outgoing {
        let is_checked = composed.fact.is_some();
        let slots = self
            .driver
            .journal
            .visit(self.id, |visit| visit.identity.as_ref()?.slots)
            .unwrap_or(1)
            .max(1);
        let request = Request {
            max_tokens: step.max_tokens,
            force_length: !is_checked,
            temperature: if is_checked { 0.0 } else { self.driver.plan.requests.temperature },
            // Unpinned, a tenfold jump lands in another slot and loses the prefix.
            slot: Some(stream % slots as usize),
            ..Request::from_user(std::mem::take(&mut composed.text))
        };
        Outgoing { request, sent: composed.sent.clone(), prediction: composed.prediction }
    }

    /// Sends the requests together and checks their replies. Journalling them is left to the caller.
    pub async fn send(
        &mut self,
        step: &Step,
        outgoing: &[Outgoing],
    ) -> Result<Vec<(Sample, Output)>> {
        let (journal, first) = (self.driver.journal, &outgoing[0]);
        journal.write(
            self.id,
            Event::RequestStarted { step: step.clone(), sent: first.sent.clone() },
        )?;
        let patience = self.patience(step, outgoing);
        let mut exchanges = loop {
            let watch = |progress| journal.observer.on_progress(progress);
            let exchanges = match outgoing {
                [only] => vec![self.server.generate_alone(&only.request, patience, &watch).await],
                // The last stream is served last, so its progress is the step's.
                [others @ .., last] => {
                    let others = join_all(
                        others
                            .iter()
                            .map(|other| self.server.generate(&other.request, patience, &|_| ())),
                    );
                    let (others, last) =
                        tokio::join!(others, self.server.generate(&last.request, patience, &watch));
                    others.into_iter().chain([last]).collect()
                }
                [] => Vec::new(),
            };
            // Only the first request is ever sent again: a second try of a later one would be warm.
            match &exchanges[0].result {
                Err(failure)
                    if !self.answered
                        && self.server.drop_field_blamed_by(&first.request, failure) => {}
                _ => break exchanges,
            }
        };
        if let (false, Ok((reply, _))) = (self.answered, &exchanges[0].result) {
            let identity = self.server.identify(reply).await;
            if let Some(failure) = self.change_since_before(&identity) {
                exchanges[0].result = Err(failure);
            } else {
                (self.answered, self.verifier.window) = (true, identity.window);
                journal.write(self.id, Event::Server(identity))?;
            }
        }
        Ok(outgoing
            .iter()
            .zip(exchanges)
            .map(|(outgoing, exchange)| self.judge(step, outgoing, exchange))
            .collect())
    }

    /// Rows of two builds or models must never stand under one name.
    fn change_since_before(&self, now: &Identity) -> Option<Failure> {
        let record = self.driver.journal.record();
        let launched_alike = record
            .rounds_of(self.id.variant)
            .filter(|(_, visit)| visit.fallback == record.visit(self.id).fallback);
        let before = launched_alike.into_iter().find_map(|(_, visit)| visit.identity.as_ref())?;
        // A gateway's fingerprint may differ from one replica to the next.
        let name = |server: &Identity| {
            let build = server.build.clone().filter(|_| server.dialect != Dialect::Openai);
            [Some(server.dialect.to_string()), build, server.model.clone()]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(" ")
        };
        let (was, is) = (name(before), name(now));
        let message = format!(
            "the server has changed: it was {was} and is now {is}; bring the first back, or start a new run"
        );
        (was != is).then(|| Failure::new(FailureKind::ServerChanged, message))
    }

    fn patience(&self, step: &Step, outgoing: &[Outgoing]) -> Patience {
        let tokens: u64 = outgoing.iter().map(|outgoing| outgoing.sent.tokens).sum();
        let if_nothing_is_cached =
            Duration::from_secs_f64(self.slowest_prefill * tokens as f64 * SLOWDOWN_ALLOWED);
        let prefill = LEAST_PATIENCE.prefill.max(if_nothing_is_cached);
        let patience = match self.driver.plan.requests.stall_timeout_s.map(Duration::from_secs_f64)
        {
            Some(given) => Patience { prefill: given, decode: given },
            // One stream's decode may have to wait for another's prefill.
            None if outgoing.len() > 1 => Patience { prefill, decode: prefill },
            None => Patience { prefill, ..LEAST_PATIENCE },
        };
        match step.role {
            Role::Ping => Patience { prefill: patience.prefill.min(PING_PATIENCE), ..patience },
            _ => patience,
        }
    }

    fn judge(&mut self, step: &Step, outgoing: &Outgoing, exchange: Exchange) -> (Sample, Output) {
        let Exchange { started_at, wall_s, retries, result } = exchange;
        let mut sample = Sample {
            started_at,
            wall_s,
            retries,
            ..self.blank(step.clone(), outgoing.sent.clone())
        };
        let (mut reply, output) = match result {
            Ok(answered) => answered,
            Err(failure) => {
                return (Sample { failure: Some(failure), ..sample }, Output::default());
            }
        };
        sample.failure =
            self.verifier.check(step, &sample.sent, outgoing.prediction, &mut reply, &output).err();
        if let Some(prefill) = rates::prefill_seconds(&reply)
            .filter(|_| sample.new_tokens() >= *rates::AT_DEPTH_TOKENS.start())
        {
            self.slowest_prefill =
                self.slowest_prefill.max(prefill.value.min(wall_s) / sample.new_tokens() as f64);
        }
        (Sample { reply: Some(reply), ..sample }, output)
    }

    /// The server failed while its tokenizer was being asked.
    pub fn unsent(&self, step: Step, failure: Failure) -> Sample {
        let last_depth = self
            .driver
            .journal
            .visit(self.id, |visit| visit.samples.last().map_or(0, Sample::depth));
        let sent = match step.size {
            Size::Depth(tokens) => Sent { tokens, ..Sent::default() },
            Size::Beyond(new) => Sent { tokens: last_depth + new, ..Sent::default() },
            Size::Document(document_bytes) => {
                Sent { tokens: last_depth, document_bytes, ..Sent::default() }
            }
        };
        Sample { failure: Some(failure), ..self.blank(step, sent) }
    }

    fn blank(&self, step: Step, sent: Sent) -> Sample {
        Sample {
            step,
            epoch: self.epoch,
            sent,
            started_at: Utc::now(),
            wall_s: 0.0,
            retries: Vec::new(),
            reply: None,
            failure: None,
            correct: None,
            probe: None,
            peers: Vec::new(),
        }
    }
}

/// Unknown if the request failed, or if the model ran out of room to think or to answer.
pub fn is_right(sample: &Sample, holds_the_fact: bool) -> Option<bool> {
    let reply = sample.accepted()?;
    let lacked_room = reply.reasoned || sample.step.max_tokens < recall::ANSWER_TOKENS;
    Some(holds_the_fact).filter(|&right| right || !(lacked_room && reply.hit_length_limit()))
}
