//! What a run shows on standard error while it goes.

use std::cell::RefCell;
use std::io::Write;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::page;
use super::time_left::TimeLeft;
use super::words::stress::gave_out;
use crate::measure::bounds::Bounds;
use crate::measure::rates;
use crate::measure::stress::Search;
use crate::record::{Duty, Entry, Event, Record, Role, Sample, Step, VisitId};
use crate::server::Progress;
use crate::text::{counted, duration, figure, grouped, printable, short_target, word};
use crate::waiting::{self, Wait};

/// Off a terminal, a long prefill gets a plain line this often.
const LINE_SECONDS: f64 = 30.0;
const NOTICEABLE: Duration = Duration::from_millis(1500);
/// Progress is only glanced at, so a shorter decode does not show its speed or its count of chunks.
const LEAST_DECODE: Duration = Duration::from_secs(1);

pub struct Display {
    bar: ProgressBar,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    request: Option<InFlight>,
    /// Tokens a second, as last seen. It lets the bar move on servers that report no progress.
    pace: Option<f64>,
    /// Of the whole run, as of the last request's end.
    left: Option<(TimeLeft, Instant)>,
    /// In the last reply that showed it. Speculation puts several tokens in a chunk.
    tokens_per_chunk: Option<f64>,
    /// When the wait last named began, and when it was named.
    told_of_waiting: Option<(Instant, Instant)>,
}

struct InFlight {
    total: u64,
    /// The last figure from the server, and when it came.
    done: u64,
    since: Instant,
    reported: bool,
    max_tokens: u64,
    decode: Option<Decode>,
    last_line: Instant,
}

/// A reply's chunks, and when they were seen: at first and by now.
#[derive(Clone, Copy)]
struct Decode {
    first: (usize, Instant),
    latest: (usize, Instant),
}

impl Decode {
    fn chunks_per_second(self) -> Option<f64> {
        let span = Some(self.latest.1 - self.first.1).filter(|&span| span >= LEAST_DECODE)?;
        Some(self.latest.0.saturating_sub(self.first.0) as f64 / span.as_secs_f64())
    }
}

impl Default for Display {
    fn default() -> Self {
        let style =
            ProgressStyle::with_template("{prefix} {bar:16} {wide_msg}").expect("a valid template");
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
                let (round, left) =
                    (entry.visit.round + 1, self.update_time_left(record, entry.visit));
                let of = format!("round {round} of {}", plan.usual_rounds().max(round));
                self.line(&format!("{of:>15}  {name}{left}"));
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
                    max_tokens: step.max_tokens,
                    decode: None,
                    last_line: now,
                });
                self.bar.set_prefix(label(record, entry.visit, step));
            }
            Event::Sample(sample) => {
                let left = self.update_time_left(record, entry.visit);
                let mut state = self.state.borrow_mut();
                let decode = state.request.take().and_then(|request| request.decode);
                let decode = decode.filter(|it| it.chunks_per_second().is_some());
                let made = sample.accepted().and_then(|reply| reply.output_tokens);
                let per_chunk = made.zip(decode).map(|(made, it)| made as f64 / it.latest.0 as f64);
                // A glance may miss the last tenth of the chunks.
                let per_chunk = per_chunk.map(|it| if it < 1.25 { 1.0 } else { it });
                state.tokens_per_chunk = per_chunk.or(state.tokens_per_chunk);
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
                    _ => label(record, entry.visit, &sample.step),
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
                    self.line(&format!(
                        "{name}  {}{}{left}",
                        side.unwrap_or_default(),
                        outcome(sample)
                    ));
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

    /// Gives it as the end of a line.
    fn update_time_left(&self, record: &Record, now: VisitId) -> String {
        let left = &mut self.state.borrow_mut().left;
        *left = TimeLeft::of(record, now).map(|left| (left, Instant::now()));
        ending(*left)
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
            Progress::Decode { chunks }
                if request.decode.is_none_or(|it| it.latest.0 != chunks) =>
            {
                let latest = (chunks, Instant::now());
                request.decode =
                    Some(Decode { first: request.decode.map_or(latest, |it| it.first), latest });
            }
            _ => {}
        }
    }

    pub fn tick(&self) {
        if let Some(wait) = waiting::lasting(NOTICEABLE) {
            return self.show_wait(&wait);
        }
        let State { request: Some(request), pace, left, tokens_per_chunk, .. } =
            &mut *self.state.borrow_mut()
        else {
            return;
        };
        let (position, length, doing) = request.describe(*pace, tokens_per_chunk.unwrap_or(1.0));
        let message = doing + &ending(*left);
        if self.bar.is_hidden() && request.last_line.elapsed().as_secs_f64() >= LINE_SECONDS {
            request.last_line = Instant::now();
            self.line(&format!("{}  {message}", self.bar.prefix()));
        }
        self.bar.update(|bar| {
            bar.set_len(length);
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
        } else if told.is_none_or(|(since, at)| {
            since < wait.since || at.elapsed().as_secs_f64() >= LINE_SECONDS
        }) {
            *told = Some((wait.since, Instant::now()));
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

impl InFlight {
    /// How far it has come, of how much, and the same in words.
    fn describe(&self, pace: Option<f64>, tokens_per_chunk: f64) -> (u64, u64, String) {
        if let Some(decode) = self.decode {
            let made = ((decode.latest.0 as f64 * tokens_per_chunk) as u64).min(self.max_tokens);
            let speed = decode
                .chunks_per_second()
                .map(|it| format!(", ~{} tok/s", figure(it * tokens_per_chunk)));
            let words = format!(
                "decoding {made} of {} tokens{}",
                self.max_tokens,
                speed.unwrap_or_default()
            );
            return (made, self.max_tokens, words);
        }
        let (total, since) = (grouped(self.total), self.since.elapsed().as_secs_f64());
        if self.reported {
            return (
                self.done,
                self.total,
                format!("prefilling {} of {total} tokens", grouped(self.done)),
            );
        }
        let guessed = pace.map_or(0.0, |pace| (pace * since).min(self.total as f64 * 0.99));
        (
            guessed as u64,
            self.total,
            format!("prefilling {total} tokens, {} so far", duration(since.ceil())),
        )
    }
}

fn ending(left: Option<(TimeLeft, Instant)>) -> String {
    let left = left.and_then(|(left, since)| left.after(since.elapsed().as_secs_f64()));
    left.map_or(String::new(), |left| format!("; {left}"))
}

fn label(record: &Record, id: VisitId, step: &Step) -> String {
    let ladder = &record.run.plan.ladder;
    let target = step.stage.map(|stage| {
        let room = Bounds::of(ladder, record.visit(id)).room().unwrap_or(u64::MAX);
        short_target(ladder.targets[stage].tokens().map(|target| target.min(room)))
    });
    let role = match step.role {
        Role::WarmUp => "warm-up".into(),
        Role::Scoring => "fidelity".into(),
        Role::Recall(_) => "recall".into(),
        Role::Climb | Role::Fewer { .. } => "sample".into(),
        Role::Approach | Role::Refill => "fill".into(),
        Role::Control => "recheck".into(),
        other => word(other),
    };
    format!("{:>7} {role:>7}", target.unwrap_or_default())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_shows_its_tokens_and_its_speed() {
        let now = Instant::now();
        let decode = Some(Decode { first: (1, now), latest: (41, now + Duration::from_secs(8)) });
        let request = InFlight {
            total: 512,
            done: 0,
            since: now,
            reported: false,
            max_tokens: 256,
            decode,
            last_line: now,
        };
        assert_eq!(request.describe(None, 1.0).2, "decoding 41 of 256 tokens, ~5.00 tok/s");
        assert_eq!(request.describe(None, 3.0).2, "decoding 123 of 256 tokens, ~15.0 tok/s");
    }
}
