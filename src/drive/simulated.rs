//! The real ladder against a made-up server, with no I/O, to give histories of every shape.

use std::time::Duration;

use chrono::DateTime;
use proptest::prelude::*;

use super::{fit, ladder};
use crate::record::{
    ClientClock, Entry, Event, Failure, FailureKind, Identity, Limit, Record, Reply, Role, Run,
    Sample, Sent, ServerClock, Size, Step, Target, VisitId,
};

pub const ID: VisitId = VisitId { variant: 0, round: 0 };
pub const REPLY_TOKENS: u64 = 32;
const QUESTION_TOKENS: u64 = 24;
const BYTES_PER_TOKEN: u64 = 4;

#[derive(Clone, Copy, Debug, Default)]
pub enum Keeps {
    #[default]
    Whole,
    Blocks(u64),
    AtMost(u64),
    Off,
}

/// How a server treats a prompt that is too long.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Edge {
    #[default]
    Advertises,
    Quotes,
    OnlyRefuses,
    Fails(FailureKind),
}

#[derive(Clone, Debug, Default)]
pub struct MadeUp {
    pub window: u64,
    pub edge: Edge,
    pub cache: Keeps,
    pub hides_cached_count: bool,
    pub forgets_beyond: Option<u64>,
    /// The window that it advertises, where that is not its own.
    pub claims: Option<u64>,
    pub trained: Option<u64>,
    /// The depth at which a token takes twice as long as at the start.
    pub slows_over: Option<f64>,
}

pub fn any_server() -> impl Strategy<Value = MadeUp> {
    use FailureKind::*;
    let edges = [Edge::Advertises, Edge::Quotes, Edge::OnlyRefuses];
    let edges = [&edges[..], &[Crashed, Stalled, Other].map(Edge::Fails)].concat();
    let cache = prop_oneof![
        3 => Just(Keeps::Whole),
        1 => prop::sample::select(vec![16, 528, 8192]).prop_map(Keeps::Blocks),
        1 => (2000..40_000_u64).prop_map(Keeps::AtMost),
        1 => Just(Keeps::Off),
    ];
    let forgets = prop::option::weighted(0.2, 5000..100_000_u64);
    (3000..200_000_u64, prop::sample::select(edges), cache, any::<bool>(), forgets).prop_map(
        |(window, edge, cache, hides_cached_count, forgets_beyond)| MadeUp {
            window,
            edge,
            cache,
            hides_cached_count,
            forgets_beyond,
            ..MadeUp::default()
        },
    )
}

pub fn any_targets() -> impl Strategy<Value = Vec<Target>> {
    let counts = prop::collection::btree_set((0..32_u64).prop_map(|n| n * 4096), 1..5);
    (counts, prop::bool::weighted(0.2)).prop_map(|(counts, max)| {
        counts.into_iter().map(Target::Tokens).chain(max.then_some(Target::MAX)).collect()
    })
}

/// One round of three samples a stage.
pub fn run_of(targets: &[Target]) -> Run {
    let stored = include_str!("../../tests/fixtures/format-1/run/run.json");
    let mut run: Run = serde_json::from_str(stored).unwrap();
    (run.plan.rounds, run.plan.ladder.output_tokens) = (1, REPLY_TOKENS);
    run.plan.ladder.targets = targets.to_vec();
    run
}

impl MadeUp {
    pub fn with_window(window: u64) -> Self {
        Self { window, ..Self::default() }
    }

    /// The whole visit, unless it is cut off after `most_requests`.
    pub fn visit(&self, run: Run, most_requests: usize) -> Record {
        let mut record = Record::new(run);
        let write = |record: &mut Record, event| {
            record.apply(Entry { at: DateTime::UNIX_EPOCH, visit: ID, event });
        };
        let window = Some(self.window).filter(|_| self.edge == Edge::Advertises).or(self.claims);
        write(&mut record, Event::Opened);
        let identity = Identity {
            window,
            trained_window: self.trained,
            counts_exactly: true,
            ..Identity::default()
        };
        write(&mut record, Event::Server(identity));
        let (mut held, mut now) = (None, DateTime::UNIX_EPOCH);
        for _ in 0..most_requests {
            if let Some(fit) = fit::next(&record.run.plan, record.visit(ID)) {
                write(&mut record, Event::Fitted(fit));
            }
            let Some(step) = ladder::next(&record.run.plan, record.visit(ID)) else {
                write(&mut record, Event::Finished);
                break;
            };
            let sample = Sample {
                started_at: now,
                ..self.answer(step, record.visit(ID).attempt, &mut held)
            };
            now += Duration::from_secs_f64(sample.wall_s);
            let has_crashed = sample.failed_with(FailureKind::Crashed);
            write(&mut record, Event::Sample(Box::new(sample)));
            if has_crashed {
                held = None;
                write(&mut record, Event::Opened);
            }
        }
        record
    }

    /// `held` is the conversation in the cache, and the tokens of its document.
    fn answer(&self, step: Step, attempt: u32, held: &mut Option<(u32, u64)>) -> Sample {
        let before = held.filter(|it| it.0 == step.conversation).map_or(0, |it| it.1);
        let document = match step.size {
            Size::Depth(depth) => depth.saturating_sub(QUESTION_TOKENS),
            Size::Document(bytes) => bytes as u64 / BYTES_PER_TOKEN,
            Size::Beyond(new) => before + new - QUESTION_TOKENS,
        };
        let sent = Sent {
            chars: ((document + QUESTION_TOKENS) * BYTES_PER_TOKEN) as usize,
            document_bytes: (document * BYTES_PER_TOKEN) as usize,
            tokens: document + QUESTION_TOKENS,
            exact: true,
            expected_cache_n: before.min(document),
        };
        let failure = (sent.tokens + step.max_tokens > self.window).then(|| self.refusal());
        let reply = failure.is_none().then(|| self.reply(&step, &sent));
        if reply.is_some() {
            *held = Some((step.conversation, document));
        }
        let is_asked = matches!(step.role, Role::Recall(_)) && reply.is_some();
        Sample {
            correct: is_asked.then(|| self.forgets_beyond.is_none_or(|most| sent.tokens <= most)),
            wall_s: reply.as_ref().and_then(|reply| reply.client.last_token_s).unwrap_or(0.01),
            started_at: DateTime::UNIX_EPOCH,
            step,
            attempt,
            sent,
            reply,
            failure,
            retries: Vec::new(),
            probe: None,
            errand: None,
            peers: Vec::new(),
        }
    }

    fn refusal(&self) -> Failure {
        let too_long = Failure::new(FailureKind::Overflow, "too long");
        match self.edge {
            Edge::Fails(kind) => Failure::new(kind, "it failed"),
            Edge::OnlyRefuses => too_long,
            _ => Failure { limit: Some(Limit::Window(self.window)), ..too_long },
        }
    }

    pub fn cached(&self, sent: &Sent) -> u64 {
        match self.cache {
            Keeps::Whole => sent.expected_cache_n,
            Keeps::Blocks(size) => sent.expected_cache_n / size * size,
            Keeps::AtMost(most) => sent.expected_cache_n.min(most),
            Keeps::Off => 0,
        }
    }

    /// At 1,000 tokens a second of prefill, and 50 of decode.
    fn reply(&self, step: &Step, sent: &Sent) -> Reply {
        let cached = self.cached(sent);
        let slowdown = |depth: u64| self.slows_over.map_or(1.0, |over| 1.0 + depth as f64 / over);
        let prefill_s =
            (sent.tokens - cached) as f64 / 1000.0 * slowdown(cached.midpoint(sent.tokens));
        let decode_s = (step.max_tokens - 1) as f64 / 50.0 * slowdown(sent.tokens);
        let server =
            ServerClock { prefill_s: Some(prefill_s), decode_s: Some(decode_s), waiting_s: None };
        Reply {
            prompt_tokens: Some(sent.tokens),
            cached_tokens: Some(cached).filter(|_| !self.hides_cached_count),
            output_tokens: Some(step.max_tokens),
            finish_reason: Some(if step.role.is_timed() { "length" } else { "stop" }.into()),
            server: if self.hides_cached_count { ServerClock::default() } else { server },
            client: ClientClock {
                first_token_s: Some(prefill_s + 0.005),
                last_token_s: Some(prefill_s + 0.005 + decode_s),
                timed_tokens: Some(step.max_tokens - 1),
                ..ClientClock::default()
            },
            ..Reply::default()
        }
    }
}
