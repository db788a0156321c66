//! How long the rest of a ladder will take, by the speeds that the server has shown so far.

use super::ladder::Ascent;
use super::reuse::is_mostly_lost;
use super::statistics::median;
use super::{rates, recall};
use crate::record::{Position, Role, SAMPLE_TOKENS, Sample, Visit};

/// How far beyond the deepest prompt so far a trend is trusted, as a multiple of its depth.
pub const REACH: u64 = 4;
/// Over less, noise hides how the speeds fall with depth.
const LEAST_SPAN: f64 = 2000.0;
/// The trend goes by the latest stages, since a cache or a GPU may have filled up on the way.
const RECENT_STAGES: usize = 3;
/// A question and the end of the template, which no cache keeps.
const QUESTION_TOKENS: u64 = 24;

pub struct Forecast {
    prefill: Trend,
    decode: Trend,
    /// From the end of a request to the start of the next.
    between_s: f64,
    /// Of the tokens that a reply is allowed, the share that it has.
    reply_share: f64,
    /// Of an answer about a fact. None if none is asked for.
    answer_tokens: Option<f64>,
    keeps_its_cache: bool,
    /// The deepest prompt so far.
    pub deepest: u64,
}

/// Seconds a token, which attention makes grow along a line.
struct Trend {
    at_zero: f64,
    slope: f64,
}

/// So many tokens, around this depth, took this long.
#[derive(Clone, Copy)]
struct Work {
    depth: f64,
    tokens: f64,
    seconds: f64,
}

impl Trend {
    /// Least squares, in which each token counts once.
    fn through(all: &[Work]) -> Option<Self> {
        let sum = |of: &dyn Fn(&Work) -> f64| all.iter().map(of).sum::<f64>();
        let tokens = Some(sum(&|it| it.tokens)).filter(|&tokens| tokens > 0.0)?;
        let (depth, cost) =
            (sum(&|it| it.depth * it.tokens) / tokens, sum(&|it| it.seconds) / tokens);
        let depths = || all.iter().map(|it| it.depth);
        let slope = match depths().reduce(f64::max)? - depths().reduce(f64::min)? {
            ..LEAST_SPAN => 0.0,
            _ => {
                sum(&|it| (it.depth - depth) * (it.seconds - cost * it.tokens))
                    / sum(&|it| (it.depth - depth).powi(2) * it.tokens)
            }
        };
        // A token never gets cheaper with depth, nor dearer faster than depth itself.
        let slope = slope.min(cost / depth).max(0.0);
        Some(Self { at_zero: cost - slope * depth, slope })
    }

    fn seconds(&self, from: u64, tokens: f64) -> f64 {
        tokens * (self.at_zero + self.slope * (from as f64 + tokens / 2.0))
    }
}

impl Forecast {
    /// None until both a prefill and a decode have been timed.
    pub fn of<'a>(ascent: &'a Ascent<'a>) -> Option<Self> {
        let visit = ascent.visit;
        let current = visit.samples.iter().rev().find_map(|it| it.step.stage);
        let oldest = current.and_then(|stage| stage.checked_sub(RECENT_STAGES - 1));
        let recent =
            visit.samples.iter().filter(|it| it.step.stage >= oldest && it.failure.is_none());
        let (mut prefills, mut decodes, mut keeps_its_cache) = (Vec::new(), Vec::new(), true);
        for sample in recent.clone() {
            let stage = sample.step.stage.filter(|&stage| stage < ascent.ladder.targets.len());
            let computed = stage.and_then(|stage| ascent.stage(stage).reuse().computed(sample));
            let computed = computed.map_or(sample.new_tokens(), |it| it.value as u64);
            let (expected, from) =
                (sample.sent.expected_cache_n, sample.depth().saturating_sub(computed));
            if expected >= 2 * SAMPLE_TOKENS {
                keeps_its_cache = !is_mostly_lost(from, expected);
            }
            prefills.extend(prefill(sample, from));
            decodes.extend(decode(sample));
        }
        let gaps = visit.samples.array_windows().filter(|[a, b]| a.attempt == b.attempt);
        let made = |it: &Sample| Some(it.accepted()?.output_tokens? as f64);
        let timed = recent.filter(|it| it.step.role.is_timed());
        let answers = visit.samples.iter().filter(|it| matches!(it.step.role, Role::Recall(_)));
        Some(Self {
            prefill: Trend::through(&prefills)?,
            decode: Trend::through(&decodes)?,
            between_s: median(gaps.map(|[a, b]| seconds_between(a, b).max(0.0)))?,
            reply_share: median(timed.filter_map(|it| Some(made(it)? / it.step.max_tokens as f64)))
                .unwrap_or(1.0),
            answer_tokens: median(answers.filter_map(made))
                .filter(|_| recall::is_applicable(visit)),
            keeps_its_cache,
            deepest: visit
                .samples
                .iter()
                .filter(|it| it.failure.is_none())
                .map(Sample::depth)
                .max()?,
        })
    }

    /// For a server whose pauses are other servers' turns.
    pub fn without_pauses(self) -> Self {
        Self { between_s: 0.0, ..self }
    }

    /// Whether it is more than a lower bound for a ladder that ends at this depth.
    pub fn holds_at(&self, depth: u64) -> bool {
        let knows_the_trend = self.deepest as f64 > LEAST_SPAN + SAMPLE_TOKENS as f64;
        depth <= self.deepest * if knows_the_trend { REACH + 1 } else { 2 }
    }

    /// For what this ladder still lacks. None if it searches for a depth that nothing bounds.
    pub fn seconds_left(&self, ascent: &Ascent) -> Option<f64> {
        let Ascent { ladder, visit, bounds, .. } = ascent;
        let on_the_ladder =
            |it: &&Sample| it.step.stage.is_some() && it.step.role.is_on_the_ladder();
        let last = visit.samples.iter().filter(on_the_ladder).rfind(|it| it.failure.is_none());
        let mut held = last.filter(|it| it.attempt == visit.attempt).map_or(0, Sample::depth);
        let (current, room) = (last.and_then(|it| it.step.stage).unwrap_or(0), bounds.room());
        let mut seconds = 0.0;
        for stage in (current..visit.stages_of(ladder)).take_while(|&it| !bounds.is_barred(it)) {
            let depth = ladder.targets[stage].tokens().into_iter().chain(room).min()?;
            let done = |is: fn(Role) -> bool| {
                visit.stage(stage).filter(|it| it.failure.is_none() && is(it.step.role)).count()
            };
            let all = ladder.samples + ladder.fewer_streams.len() * (ladder.samples - 1).max(1);
            let next = ladder.targets.get(stage + 1).and_then(|next| next.tokens());
            let most = next.into_iter().chain(room).min().unwrap_or(u64::MAX);
            for request in done(Role::is_timed)..all {
                let step =
                    if request == 0 || ladder.cold { 0 } else { SAMPLE_TOKENS - QUESTION_TOKENS };
                let to = (held + step).max(depth).min(most.max(held));
                let reused = if ladder.cold { 0 } else { held };
                seconds += self.request(reused, to, ladder.output_tokens as f64 * self.reply_share);
                held = to;
            }
            if let Some(answer) =
                self.answer_tokens.filter(|_| ladder.recall && held as f64 > LEAST_SPAN)
            {
                let asked = done(|role| matches!(role, Role::Recall(_)));
                seconds += Position::ALL.len().saturating_sub(asked) as f64
                    * self.request(held, held, answer);
            }
            if Some(depth) == room {
                break;
            }
        }
        Some(seconds)
    }

    fn request(&self, held: u64, depth: u64, reply: f64) -> f64 {
        let reused = if self.keeps_its_cache { held.saturating_sub(QUESTION_TOKENS) } else { 0 };
        self.between_s
            + self.prefill.seconds(reused, depth.saturating_sub(reused) as f64)
            + self.decode.seconds(depth, (reply - 1.0).max(0.0))
    }
}

/// The depth at which a ladder ends, if that is known.
pub fn goal(ascent: &Ascent) -> Option<u64> {
    ascent.ladder.targets.last()?.tokens().into_iter().chain(ascent.bounds.room()).min()
}

/// Without the time for which a run lay interrupted.
pub fn seconds_spent(visit: &Visit) -> f64 {
    let attempts = visit.samples.chunk_by(|a, b| a.attempt == b.attempt);
    let span = |all: &[Sample]| {
        let (first, last) = (all.first()?, all.last()?);
        Some((last.started_at - first.started_at).as_seconds_f64() + last.wall_s)
    };
    attempts.filter_map(span).sum()
}

fn seconds_between(before: &Sample, next: &Sample) -> f64 {
    (next.started_at - before.started_at).as_seconds_f64()
        - slowest(before, |it| Some(it.wall_s)).unwrap_or(0.0)
}

fn slowest(sample: &Sample, seconds: fn(&Sample) -> Option<f64>) -> Option<f64> {
    sample.streams().filter_map(seconds).reduce(f64::max)
}

/// As the client waited for it, where that is known.
fn prefill_seconds(sample: &Sample) -> Option<f64> {
    let reply = sample.accepted()?;
    Some(rates::first_token_seconds(reply).or(rates::prefill_seconds(reply))?.value)
}

/// A climb's batches show the trend within it, which its mean cannot.
fn prefill(sample: &Sample, from: u64) -> Vec<Work> {
    let work =
        |end: u64, tokens: f64, seconds| Work { depth: end as f64 - tokens / 2.0, tokens, seconds };
    let batches =
        sample.accepted().filter(|_| sample.peers.is_empty()).into_iter().flat_map(rates::batches);
    let batches: Vec<_> = batches.map(|it| work(it.depth, it.tokens, it.seconds)).collect();
    if batches.len() > 1 {
        return batches;
    }
    let tokens = (sample.depth() - from) as f64;
    let whole = slowest(sample, prefill_seconds).filter(|_| rates::is_long_prefill(tokens));
    Vec::from_iter(whole.map(|seconds| work(sample.depth(), tokens, seconds)))
}

fn decode(sample: &Sample) -> Option<Work> {
    let tokens = sample.accepted()?.output_tokens?.checked_sub(1).filter(|&made| made > 0)? as f64;
    let seconds = slowest(sample, |it| Some(it.wall_s))? - slowest(sample, prefill_seconds)?;
    Some(Work { depth: sample.depth() as f64 + tokens / 2.0, tokens, seconds: seconds.max(0.0) })
}
