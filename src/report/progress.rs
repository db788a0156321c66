//! What a run shows on standard error while it goes.

use std::cell::RefCell;
use std::io::Write;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::page;
use super::words::stress::gave_out;
use crate::measure::rates;
use crate::measure::statistics::median;
use crate::measure::stress::Search;
use crate::record::{Duty, Entry, Event, Record, Role, Sample, Step, Visit, VisitId};
use crate::server::Progress;
use crate::text::{counted, duration, figure, grouped, printable, short_target, word};
use crate::waiting::{self, Wait};

/// Off a terminal, a long prefill gets a plain line this often.
const LINE_SECONDS: f64 = 30.0;
const NOTICEABLE: Duration = Duration::from_millis(1500);
/// The time left goes by this many of the latest visits.
const RECENT_VISITS: usize = 16;

pub struct Display {
    bar: ProgressBar,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    request: Option<InFlight>,
    /// Tokens a second, as last seen. It lets the bar move on servers that report no progress.
    pace: Option<f64>,
    /// When a wait was last put on a line of its own.
    told_of_waiting: Option<Instant>,
}

struct InFlight {
    total: u64,
    /// The last figure from the server, and when it came.
    done: u64,
    since: Instant,
    reported: bool,
    decoding: bool,
    last_line: Instant,
}

impl Default for Display {
    fn default() -> Self {
        let style =
            ProgressStyle::with_template("{prefix} {bar:30} {wide_msg}").expect("a valid template");
        Self { bar: ProgressBar::new(1).with_style(style), state: RefCell::default() }
    }
}

impl Display {
    pub fn on_entry(&self, record: &Record, entry: &Entry) {
        let plan = &record.run.plan;
        match &entry.event {
            Event::Opened if record.visit(entry.visit).takes_turns => {
                let name = &plan.variants[entry.visit.variant].name;
                self.line(&format!("{:>15}  {name}, taking turns with the others", "side"));
            }
            Event::Opened if plan.variants.len() * plan.rounds > 1 => {
                let name = &plan.variants[entry.visit.variant].name;
                let (round, left) = (
                    entry.visit.round + 1,
                    time_left(record, entry.visit)
                        .map(|left| format!(", about {} left", duration(left))),
                );
                self.line(&format!(
                    "{:>15}  {name}, round {round} of {}{}",
                    "visit",
                    plan.usual_rounds().max(round),
                    left.unwrap_or_default()
                ));
            }
            Event::Launched { log, .. } => {
                self.line(&format!("{:>15}  its log is {log} in the result folder", "launching"))
            }
            Event::Server(server) => {
                self.line(&format!("{:>15}  {}", "server", page::describe(server)))
            }
            Event::RequestStarted { step, sent } => {
                let (now, total) =
                    (Instant::now(), sent.tokens.saturating_sub(sent.expected_cache_n));
                self.state.borrow_mut().request = Some(InFlight {
                    total,
                    done: 0,
                    since: now,
                    reported: false,
                    decoding: false,
                    last_line: now,
                });
                self.bar.set_prefix(label(record, step));
            }
            Event::Sample(sample) => {
                let mut state = self.state.borrow_mut();
                state.request = None;
                let seconds = sample
                    .accepted()
                    .and_then(rates::prefill_seconds)
                    .filter(|_| sample.new_tokens() >= 256);
                state.pace = seconds
                    .map(|seconds| sample.new_tokens() as f64 / seconds.value)
                    .or(state.pace);
                let name = match (&sample.probe, sample.errand) {
                    (Some(probe), _) => format!("{:>15}", probe.trial.pattern.to_string()),
                    (_, Some(errand)) => format!("{:>15}", errand.load.trial.to_string()),
                    _ => label(record, &sample.step),
                };
                let is_long = sample.errand.is_some_and(|it| {
                    matches!(
                        it.duty,
                        Duty::Fill { .. } | Duty::Long | Duty::Abandoned | Duty::Retry
                    )
                });
                if sample.step.stage.is_some() || sample.probe.is_some() || is_long {
                    let side = &plan.variants[entry.visit.variant].name;
                    let side = record.visit(entry.visit).takes_turns.then(|| format!("{side}: "));
                    self.line(&format!("{name}  {}{}", side.unwrap_or_default(), outcome(sample)));
                }
            }
            &Event::CountEnded { load, sessions } => {
                let said = plan.stress.as_ref().and_then(|stress| {
                    Some(gave_out(
                        stress,
                        Search::of(stress, record.visit(entry.visit), load).level(sessions)?,
                    ))
                });
                said.inspect(|said| {
                    self.line(&format!("{:>15}  {said}", counted(sessions, "session")))
                });
            }
            _ => {}
        }
    }

    /// Only notes the figures: drawing waits for the next tick.
    pub fn on_progress(&self, progress: Progress) {
        let State { request: Some(request), pace, .. } = &mut *self.state.borrow_mut() else {
            return;
        };
        match progress {
            Progress::Prefill { done, total } if done > request.done || !request.reported => {
                if done > request.done + 128 {
                    *pace =
                        Some((done - request.done) as f64 / request.since.elapsed().as_secs_f64());
                }
                *request =
                    InFlight { total, done, since: Instant::now(), reported: true, ..*request };
            }
            Progress::Decode { .. } => request.decoding = true,
            _ => {}
        }
    }

    pub fn tick(&self) {
        if let Some(wait) = waiting::lasting(NOTICEABLE) {
            return self.show_wait(&wait);
        }
        let State { request: Some(request), pace, .. } = &mut *self.state.borrow_mut() else {
            return;
        };
        let to_do = request.total.saturating_sub(request.done) as f64;
        let since = request.since.elapsed().as_secs_f64();
        let guessed = pace.map_or(0.0, |pace| (pace * since).min(to_do * 0.99));
        let left = match pace.map(|pace| to_do / pace - since) {
            Some(seconds) if seconds > 0.0 => format!("about {} left", duration(seconds.ceil())),
            _ => format!("waiting for {}", duration(since.ceil())),
        };
        let (position, message) = match (request.decoding, request.reported) {
            (true, _) => (request.total, "decoding".into()),
            (_, true) => (
                request.done,
                format!("{} of {} tokens, {left}", grouped(request.done), grouped(request.total)),
            ),
            _ => (guessed as u64, format!("{} tokens, {left}", grouped(request.total))),
        };
        if self.bar.is_hidden() && request.last_line.elapsed().as_secs_f64() >= LINE_SECONDS {
            request.last_line = Instant::now();
            self.line(&format!("{}  {message}", self.bar.prefix()));
        }
        self.bar.update(|bar| {
            bar.set_len(request.total);
            bar.set_pos(position);
        });
        self.bar.set_message(message);
    }

    fn show_wait(&self, wait: &Wait) {
        let message =
            format!("for {} ({} so far)", wait.what, duration(wait.since.elapsed().as_secs_f64()));
        let told = &mut self.state.borrow_mut().told_of_waiting;
        if !self.bar.is_hidden() {
            self.bar.set_message(printable(&format!("waiting {message}")));
        } else if told
            .is_none_or(|at| at < wait.since || at.elapsed().as_secs_f64() >= LINE_SECONDS)
        {
            *told = Some(Instant::now());
            self.line(&format!("{:>15}  {message}", "waiting"));
        }
    }

    /// Standard error may be closed, which is no reason to stop measuring.
    pub fn line(&self, text: &str) {
        self.bar.suspend(|| drop(writeln!(std::io::stderr(), "{}", printable(text))));
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}

/// By how long the finished visits took, from the first request of each to its last.
fn time_left(record: &Record, now: VisitId) -> Option<f64> {
    let span = |visit: &Visit| {
        let (first, last) = (visit.samples.first()?, visit.samples.last()?);
        Some((last.started_at - first.started_at).as_seconds_f64() + last.wall_s)
    };
    let plan = &record.run.plan;
    let rounds = (0..=now.round).rev().flat_map(|round| plan.visits_of(round));
    let ended = rounds.map(|id| record.visit(id)).filter(|visit| visit.has_ended());
    let to_do = plan.usual_rounds().checked_sub(now.round + 1)? * plan.variants.len()
        + plan.visits_of(now.round).skip_while(|&id| id != now).count();
    Some((median(ended.filter_map(span).take(RECENT_VISITS))? * to_do as f64).ceil())
}

fn label(record: &Record, step: &Step) -> String {
    let target =
        step.stage.map(|stage| short_target(record.run.plan.ladder.targets[stage].tokens()));
    let role = match step.role {
        Role::WarmUp => "warm-up".into(),
        Role::Scoring => "fidelity".into(),
        Role::Recall(_) => "recall".into(),
        Role::Fewer { .. } => "sample".into(),
        other => word(other),
    };
    format!("{:>6} {role:>8}", target.unwrap_or_default())
}

fn outcome(sample: &Sample) -> String {
    let mut parts = vec![format!("{} tokens", grouped(sample.depth()))];
    parts.extend(sample.failure.as_ref().map(|failure| failure.message.clone()));
    if let Some(reply) = sample.accepted() {
        parts.extend(reply.cached_tokens.map(|cached| format!("{} reused", grouped(cached))));
        parts.extend(
            rates::prefill_seconds(reply)
                .map(|seconds| format!("prefill {}", duration(seconds.value))),
        );
        parts.extend(
            rates::decode_rate(reply)
                .filter(|_| sample.step.role.is_timed())
                .map(|rate| format!("decode {} tok/s", figure(rate.value))),
        );
        parts.extend(
            sample
                .correct
                .filter(|_| sample.probe.is_none())
                .map(|right| if right { "right" } else { "wrong" }.to_owned()),
        );
    }
    let streams = sample.streams().count();
    parts.extend((streams > 1).then(|| format!("in one of {streams} streams")));
    parts.join(", ")
}
