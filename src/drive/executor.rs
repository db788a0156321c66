//! Sends requests, and makes a sample of whatever happens to each.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::Result;

use super::composer::{Composed, Composer};
use super::driver::{Driver, Stop};
use super::overlap;
use super::pace::Pace;
use super::pauses;
use super::plausible;
use super::recorder::Recorder;
use super::scheduler::Scheduler;
use super::verify::{self, Verifier, is_right};
use super::verify::{Awaited, Outgoing};
use crate::measure::reuse::FULL_MISS;
use crate::record::{
    ClientClock, Event, Failure, FailureKind, Identity, Note, Reply, Role, Sample, Sent, Size,
    Step, VisitId,
};
use crate::server::{Call, Exchange, Output, Request, Seat, Server};

/// Progress is looked at, and not announced, so that a token wakes no second thread.
const GLANCE: Duration = Duration::from_millis(100);
/// Two questions may begin alike, and an estimate of the prefix may be low.
const CACHED_BY_CHANCE: u64 = 128;

pub struct Executor<'a> {
    driver: &'a Driver<'a>,
    id: VisitId,
    attempt: u32,
    pub server: Server,
    pub recorder: Recorder<'a>,
    pub composer: Composer,
    verifier: Verifier,
    /// How the attempt's first reply named its model and its build.
    first_names: Option<[Option<String>; 2]>,
    first_prompt_tokens: Option<u64>,
    pace: Pace,
    /// The longest request of the ladder that was taken, with its prompt's and its reply's tokens.
    longest_taken: Option<(Request, u64)>,
    /// A refusal in words that we do not know has been shown to be about length.
    refuses_by_length: bool,
}

impl<'a> Executor<'a> {
    pub fn new(
        driver: &'a Driver<'a>,
        id: VisitId,
        server: Server,
        recorder: Recorder<'a>,
    ) -> Self {
        let attempt = driver.journal.visit(id, |visit| visit.attempt);
        let composer = Composer::new(
            driver.corpus,
            driver.plan.api_of(id.variant),
            driver.fact_seed(id),
            driver.question_seed(id, attempt),
        );
        Self {
            driver,
            id,
            attempt,
            server,
            recorder,
            composer,
            verifier: Verifier::default(),
            first_names: None,
            first_prompt_tokens: None,
            pace: Pace::default(),
            longest_taken: None,
            refuses_by_length: false,
        }
    }

    pub fn ensure_standing(&self) -> Result<(), Stop> {
        if self.recorder.saw_it_fall { Err(Stop::ServerDown) } else { Ok(()) }
    }

    /// Whether this failure in the warm-up leaves nothing worth trying.
    pub fn is_hopeless(&self, failure: &Failure) -> bool {
        !(self.first_names.is_some() && failure.kind.is_too_long())
    }

    /// Journals a step of the ladder, on every stream that takes part, and gives its failure.
    pub async fn run(&mut self, step: Step) -> Result<Option<Failure>, Stop> {
        self.recorder.enter_stage(step.stage)?;
        let all = self.driver.plan.variants[self.id.variant].concurrency;
        let (first, count) = match step.role {
            Role::Approach | Role::Refill | Role::Climb | Role::Sample | Role::Recheck => (0, all),
            Role::Fewer { streams, first } => (first, streams),
            _ => (0, 1),
        };
        let streams = (first..first + count).map(|stream| stream % all);
        let mut prompts = Vec::new();
        for stream in streams.clone() {
            match pauses::during(self.composer.compose(&self.server, &step, stream)).await {
                (Ok(composed), _) => prompts.push(composed),
                (Err(_), Some(pause)) => return Err(Stop::Paused(pause)),
                (Err(failure), None) => {
                    return Ok(self.recorder.keep(self.unsent(step, failure)).await?);
                }
            }
        }
        if let Some(bytes) = self.composer.document().exhausted_by(prompts[0].sent.document_bytes) {
            self.driver.journal.write(self.id, Event::Note(Note::CorpusExhausted { bytes }))?;
        }
        let outgoing: Vec<_> = streams
            .zip(&mut prompts)
            .map(|(stream, composed)| self.outgoing(&step, stream, composed))
            .collect();
        let mut answers = self.send(&step, &outgoing).await?;
        if self.composer.shares(step.conversation) && self.was_warm(&answers[0].0) {
            return Err(Stop::AlreadyWarm);
        }
        overlap::measure(&mut answers);
        self.look_for_a_limit(&mut answers, outgoing).await;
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
            let failure =
                sample.failure.as_ref().map_or(2, |failure| u8::from(failure.kind.is_too_long()));
            let cached = sample.accepted().and_then(|reply| reply.cached_tokens);
            let missed = cached.map(|cached| sample.sent.expected_cache_n.saturating_sub(cached));
            (failure, Reverse(missed.filter(|&missed| missed > FULL_MISS)))
        });
        let peers = samples.split_off(1);
        Ok(self.recorder.keep(Sample { peers, ..samples.remove(0) }).await?)
    }

    /// More was cached than our own prompts and the template account for.
    fn was_warm(&self, sample: &Sample) -> bool {
        let ours = sample.sent.expected_cache_n + self.first_prompt_tokens.unwrap_or(0);
        sample.accepted().is_some_and(|reply| reply.cached_tokens > Some(ours + CACHED_BY_CHANCE))
    }

    /// A refusal that repeats, while a shorter request is still taken, is a limit whatever its words.
    async fn look_for_a_limit(
        &mut self,
        answers: &mut [(Sample, Output)],
        outgoing: Vec<Outgoing>,
    ) {
        for ((sample, _), Outgoing { request, sent, .. }) in answers.iter_mut().zip(outgoing) {
            let (tokens, longest) = (sent.tokens + request.max_tokens, self.longest_taken.as_ref());
            let is_longer = longest.is_none_or(|&(_, most)| tokens > most);
            match (&mut sample.failure, longest) {
                (None, _) if is_longer => self.longest_taken = Some((request, tokens)),
                (Some(failure), Some((shorter, _)))
                    if is_longer && failure.is_refusal && failure.kind == FailureKind::Other =>
                {
                    let shorter = Request { max_tokens: 1, ..shorter.clone() };
                    self.refuses_by_length = self.refuses_by_length
                        || (self.try_out(request).await.is_some_and(|again| again.is_refusal)
                            && self.try_out(shorter).await.is_none());
                    if self.refuses_by_length {
                        failure.kind = FailureKind::Overflow;
                    }
                }
                _ => {}
            }
        }
    }

    /// Only to see whether it fails.
    async fn try_out(&self, request: Request) -> Option<Failure> {
        let outgoing =
            [Outgoing { request, sent: Sent::default(), prediction: verify::Prediction::None }];
        self.exchange(Role::Approach, &outgoing).await.pop()?.result.err()
    }

    fn outgoing(&self, step: &Step, stream: usize, composed: &mut Composed) -> Outgoing {
        let is_checked = composed.fact.is_some();

        let Sent { expected_cache_n: keeps, tokens, .. } = composed.sent;
        let request = Request {
            max_tokens: step.max_tokens,
            force_length: !is_checked,
            temperature: if is_checked { 0.0 } else { self.driver.plan.requests.temperature },
            seat: Seat::Stream { index: stream, keeps, tokens },
            ..Request::from_user(std::mem::take(&mut composed.text))
        };
        Outgoing { request, sent: composed.sent.clone(), prediction: composed.prediction }
    }

    /// Sends the requests together and checks their replies. Journalling them is left to the caller.
    pub async fn send(
        &mut self,
        step: &Step,
        outgoing: &[Outgoing],
    ) -> Result<Vec<(Sample, Output)>, Stop> {
        let (journal, first) = (self.driver.journal, &outgoing[0]);
        journal.write(
            self.id,
            Event::RequestStarted { step: step.clone(), sent: first.sent.clone() },
        )?;
        let mut exchanges = loop {
            let sending = async {
                match outgoing {
                    [_] => self.server.alone(self.exchange(step.role, outgoing)).await,
                    _ => self.exchange(step.role, outgoing).await,
                }
            };
            let (mut exchanges, pause) = pauses::during(sending).await;
            if let Some(pause) = pause {
                if step.role.is_timed() || exchanges.iter().any(|it| it.result.is_err()) {
                    return Err(Stop::Paused(pause));
                }
                // Its counts and its text stand, and a long replay need not start again.
                for (reply, _) in exchanges.iter_mut().flat_map(|it| &mut it.result) {
                    reply.client = ClientClock::default();
                }
            }
            // Only the first request is ever sent again: a second try of a later one would be warm.
            let refusal = exchanges[0].result.as_ref().err().filter(|_| self.first_names.is_none());
            match refusal {
                Some(failure) if self.server.adapt_to(&first.request, failure).await => {}
                _ => break exchanges,
            }
        };
        if let Ok((reply, output)) = &exchanges[0].result
            && let Some(change) = self.identify(step, reply, output).await?
        {
            exchanges[0].result = Err(change);
        }
        Ok(outgoing
            .iter()
            .zip(exchanges)
            .map(|(outgoing, exchange)| self.judge(self.awaited(step, outgoing), exchange))
            .collect())
    }

    async fn exchange(&self, role: Role, outgoing: &[Outgoing]) -> Vec<Exchange> {
        let tokens = outgoing.iter().map(|it| it.sent.tokens).sum();
        // All are written before any leaves, so that they leave together.
        let calls: Vec<_> = outgoing
            .iter()
            .map(|it| self.call(role, &it.request, tokens, outgoing.len() > 1))
            .collect();
        let (mut scheduler, mut ended) = (Scheduler::new(), Vec::new());
        let lines: Vec<_> = (0..)
            .zip(calls)
            .map(|(index, call)| scheduler.start(index, call, Duration::ZERO))
            .collect();
        loop {
            match tokio::time::timeout(GLANCE, scheduler.next()).await {
                Ok(Some(next)) => ended.push(next),
                Ok(None) => break,
                // The last stream is served last, so its progress is the step's.
                Err(_) => self
                    .driver
                    .journal
                    .observer
                    .on_progress(*lines[lines.len() - 1].progress.borrow()),
            }
        }
        ended.sort_by_key(|&(index, _): &(usize, _)| index);
        ended.into_iter().map(|(_, exchange)| exchange).collect()
    }

    /// `tokens` are those of all the requests that it may have to wait for.
    pub fn call(&self, role: Role, request: &Request, tokens: u64, overlaps: bool) -> Call {
        let given_s = self.driver.plan.requests.stall_timeout_s;
        self.server.call(request, self.pace.patience(role, tokens, overlaps, given_s))
    }

    pub fn awaited(&self, step: &Step, outgoing: &Outgoing) -> Awaited {
        Awaited {
            step: step.clone(),
            sent: outgoing.sent.clone(),
            prediction: outgoing.prediction,
            allowed_tokens: self.server.allowed_tokens(&outgoing.request),
            prompt_bytes: outgoing.request.text_bytes(),
        }
    }

    /// Journals who answered the first request, and from then on gives any sign that another does.
    async fn identify(
        &mut self,
        step: &Step,
        reply: &Reply,
        output: &Output,
    ) -> Result<Option<Failure>> {
        let journal = self.driver.journal;
        let names = self.server.names_in(reply, output);
        if let Some(change) =
            self.first_names.as_ref().and_then(|first| verify::change(first, &names))
        {
            return Ok(Some(change));
        }
        // Some builds only echo the name of the model that was asked for.
        if self.first_names.is_some() && step.role != Role::Climb {
            return Ok(None);
        }
        let [answers_as, _] = names.clone();
        let identity = Identity { answers_as, ..self.server.identify(reply).await };
        let change = verify::change_since_before(&journal.record(), self.id, &identity);
        if change.is_none() && self.first_names.is_none() {
            (self.first_names, self.verifier.window) = (Some(names), identity.window);
            journal.write(self.id, Event::Server(identity))?;
        }
        Ok(change)
    }

    pub fn judge(&mut self, awaited: Awaited, exchange: Exchange) -> (Sample, Output) {
        let Awaited { step, sent, prediction, allowed_tokens, prompt_bytes } = awaited;
        let Exchange { started_at, wall_s, retries, result } = exchange;
        let mut sample = Sample { started_at, wall_s, retries, ..self.blank(step, sent) };
        let (mut reply, output) = match result {
            Ok(answered) => answered,
            Err(failure) => {
                return (Sample { failure: Some(failure), ..sample }, Output::default());
            }
        };
        let seen = plausible::Seen {
            prompt_bytes,
            first_prompt_tokens: self.first_prompt_tokens,
            ..plausible::Seen::of(&output, allowed_tokens, wall_s)
        };
        plausible::sift(&mut reply, &sample.sent, &seen);
        self.first_prompt_tokens = self.first_prompt_tokens.or(reply.prompt_tokens);
        sample.failure =
            self.verifier.check(&sample.step, &sample.sent, prediction, &mut reply, &output).err();
        self.pace.learn(&sample, &reply);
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
        Sample::blank(step, self.attempt, sent)
    }
}
