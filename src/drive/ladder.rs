//! The ladder: a pure function from the history of a visit to its next step.

use super::warm_up::{self, SHORT_REPLY};
use crate::judge::ladder::cliffs::{self, Break};
use crate::measure::bounds::{self, Aim, Bounds};
use crate::measure::ladder::Ascent;
use crate::measure::recall::{self, AnswerLimit};
use crate::prompt::THREE_FACTS;
use crate::record::{
    FailureKind, Ladder, Plan, Position, Role, SAMPLE_TOKENS, Sample, Size, Step, Target, Visit,
};

/// Far more than any search needs, so that no server can keep a stage going for ever.
const MOST_EXTRA_REQUESTS: usize = 1024;
/// Tries at landing an estimate within 1%.
const LANDINGS: usize = 6;
/// Questions differ in length by up to this many tokens.
const QUESTION_SPREAD: u64 = 16;
/// A sample leaves the next climb at least this much to add.
const LEAST_CLIMB: u64 = 64;
/// What a sample on the way up adds to the depth. With its question it still fits one batch.
const WAY_UP_STEP: u64 = SAMPLE_TOKENS - 48;
/// A shorter prefix is not worth a request to keep.
const LEAST_PREFIX: u64 = 400;

pub fn next(plan: &Plan, visit: &Visit) -> Option<Step> {
    next_with(plan, visit, &|_| plan.ladder.samples)
}

/// `timed` gives the number of timed requests that a stage needs, its climb among them.
pub fn next_with(plan: &Plan, visit: &Visit, timed: &dyn Fn(usize) -> usize) -> Option<Step> {
    let (ladder, must_know_reuse) = (&plan.ladder, plan.expect.min_reuse.is_some());
    let ascent = &Ascent::of(ladder, visit);
    let climber = Climber { ladder, visit, ascent, bounds: &ascent.bounds, timed, must_know_reuse };
    let last = visit.samples.last().filter(|last| last.attempt == visit.attempt);
    if let Some(stalled) =
        last.filter(|last| last.failed_with(FailureKind::Stalled) && last.step.role != Role::Ping)
    {
        let conversation = climber.fresh_conversation();
        return Some(Step {
            role: Role::Ping,
            size: Size::Document(0),
            max_tokens: 1,
            conversation,
            ..stalled.step
        });
    }
    warm_up::next(ladder, visit).or_else(|| {
        let current = visit.samples.iter().rev().find_map(|sample| sample.step.stage).unwrap_or(0);
        (current..visit.stages_of(ladder))
            .find_map(|stage| Some(climber.lead_up_to(climber.wanted(stage)?, stage)))
    })
}

/// A step before it is known which conversation can carry it.
struct Wanted {
    role: Role,
    size: Size,
    /// Roughly, where the size is in bytes.
    depth: u64,
    max_tokens: u64,
}

impl Wanted {
    fn at(role: Role, depth: u64, max_tokens: u64) -> Self {
        Self { role, size: Size::Depth(depth), depth, max_tokens }
    }

    /// The same document with another question.
    fn like(role: Role, sample: &Sample, max_tokens: u64) -> Self {
        Self {
            role,
            size: Size::Document(sample.sent.document_bytes),
            depth: sample.depth(),
            max_tokens,
        }
    }
}

struct Climber<'a> {
    ladder: &'a Ladder,
    visit: &'a Visit,
    ascent: &'a Ascent<'a>,
    bounds: &'a Bounds<'a>,
    timed: &'a dyn Fn(usize) -> usize,
    /// A limit hangs on it, so it is worth a second climb.
    must_know_reuse: bool,
}

impl Climber<'_> {
    fn wanted(&self, stage: usize) -> Option<Wanted> {
        let taken = self.visit.stage(stage);
        if self.bounds.is_barred(stage)
            || taken.clone().count() > self.ladder.samples + MOST_EXTRA_REQUESTS
        {
            return None;
        }
        let still_climbing = taken.clone().all(|sample| !self.bounds.follows_the_climb(sample));
        if let Some(climb) = still_climbing.then(|| self.climb(stage)).flatten() {
            return Some(climb);
        }
        let climb = self.bounds.landing(stage)?;
        let samples = taken.filter(|sample| sample.step.role == Role::Sample);
        let top = samples.clone().rfind(|sample| self.bounds.trusts(sample));
        // A search that a failure on the way up began may have climbed past it.
        let top = top
            .filter(|top| !self.is_on_the_way_up(top) || top.aim() > climb.aim())
            .unwrap_or(climb);
        let (tried, good) =
            (samples.clone().count(), samples.filter(|sample| sample.failure.is_none()).count());
        let timed = (self.timed)(stage);
        if good + 1 < timed && tried < timed + 2 {
            return Some(self.sample(Role::Sample, stage, top));
        }
        // One slow request must not pass for a lost cache.
        let so_far = self.ascent.stage(stage);
        let reuse = so_far.reuse();
        if reuse.rests_on_one_request && tried < self.ladder.samples + 2 {
            return Some(self.sample(Role::Sample, stage, top));
        }
        let climbs = self
            .visit
            .stage(stage)
            .filter(|sample| sample.step.role == Role::Climb && sample.aim() == climb.aim());
        let was_climbed_again =
            climbs.clone().any(|again| again.step.conversation != climb.step.conversation);
        if self.must_know_reuse && reuse.doubts_only(climb) && !was_climbed_again {
            return Some(Wanted::at(Role::Climb, climb.aim(), self.ladder.output_tokens));
        }
        match cliffs::judge(&so_far) {
            Some(Break::ToRecheck) => Some(self.sample(Role::Recheck, stage, top)),
            Some(Break::ToControl { depth }) => {
                Some(Wanted::at(Role::Control, depth, self.ladder.output_tokens))
            }
            _ => self.recall(stage).or_else(|| self.fewer_streams(stage, top)),
        }
    }

    /// The counts take different streams where they can, so that none grows far past the stage.
    fn fewer_streams(&self, stage: usize, top: &Sample) -> Option<Wanted> {
        let (counts, each) = (&self.ladder.fewer_streams, (self.ladder.samples - 1).max(1));
        let taken =
            self.visit.stage(stage).filter(|it| matches!(it.step.role, Role::Fewer { .. })).count();
        let streams = *counts.get(taken / each)?;
        let first: usize = counts[..taken / each].iter().sum();
        let times_used = (first + streams).div_ceil(top.streams().count());
        let growth = (times_used * each) as u64 * SAMPLE_TOKENS;
        Some(self.sample_within(Role::Fewer { streams, first }, stage, top, growth))
    }

    fn climb(&self, stage: usize) -> Option<Wanted> {
        let target = self.ladder.targets[stage];
        let aim = self.bounds.aim(target);
        let summit = self.bounds.summit(stage);
        let way_up = self.foot_of_the_way_up(stage, aim);
        if let Some(summit) = summit.filter(|it| self.is_on_the_way_up(it)) {
            if summit.aim() >= aim.depth() {
                return None;
            } else if self.bounds.wall.is_none_or(|wall| wall.depth > aim.depth() + SAMPLE_TOKENS) {
                return Some(self.step_up(summit, aim));
            }
        }
        let depth = way_up.unwrap_or(aim.depth());
        match self.bounds.landing(stage) {
            Some(landed) if landed.aim() == depth => {
                let tries = self
                    .visit
                    .stage(stage)
                    .filter(|sample| sample.step.role == Role::Climb && sample.aim() == depth);
                if !bounds::missed_its_aim(landed) || landed.sent.exact || tries.count() >= LANDINGS
                {
                    return way_up.map(|_| self.step_up(landed, aim));
                }
            }
            None if matches!(aim, Aim::Deepest(_))
                && self.bounds.is_measured(stage, aim.depth(), target) =>
            {
                return None;
            }
            _ => {}
        }
        let calibration = self
            .calibration_depth(depth)
            .map(|depth| Wanted::at(Role::Approach, depth, SHORT_REPLY));
        calibration.or(Some(Wanted::at(Role::Climb, depth, self.ladder.output_tokens)))
    }

    /// Where the window leaves no room for a sample beyond the aim, the climb stops this deep, and
    /// the samples go the rest of the way.
    fn foot_of_the_way_up(&self, stage: usize, aim: Aim) -> Option<u64> {
        let depth = aim.depth();
        let is_at_a_known_limit = !matches!(aim, Aim::Probe(_))
            && self.bounds.room()? < depth + SAMPLE_TOKENS
            && self.bounds.wall.is_none_or(|wall| wall.depth > depth + SAMPLE_TOKENS);
        let before =
            self.on_the_ladder().rfind(|it| it.step.stage < Some(stage) && self.bounds.trusts(it));
        let free = depth.checked_sub(before.map_or(0, Sample::depth) + LEAST_CLIMB)?;
        let steps = ((self.timed)(stage) as u64 - 1).min(free / WAY_UP_STEP);
        let foot = depth - steps * WAY_UP_STEP;
        let is_past_it = self.bounds.landing(stage).is_some_and(|landed| landed.aim() > foot);
        (is_at_a_known_limit && !self.ladder.cold && steps > 0 && !is_past_it).then_some(foot)
    }

    fn step_up(&self, from: &Sample, aim: Aim) -> Wanted {
        let next = from.depth() + WAY_UP_STEP;
        // An estimate is off by a few tokens, which are not worth a request.
        let depth = if next + QUESTION_SPREAD >= aim.depth() { aim.depth() } else { next };
        Wanted::at(Role::Sample, depth, self.ladder.output_tokens)
    }

    fn is_on_the_way_up(&self, sample: &Sample) -> bool {
        bounds::is_on_the_way_up(self.ladder, sample)
    }

    /// An estimate lands within 1% only if the server has counted a good part of the way.
    fn calibration_depth(&self, depth: u64) -> Option<u64> {
        let needed = (depth / 4).max(4096).min(depth * 3 / 4);
        let this_epoch =
            self.visit.samples.iter().filter(|sample| sample.attempt == self.visit.attempt);
        let counted =
            this_epoch.filter(|sample| sample.failure.is_none()).map(Sample::aim).max()?;
        let is_estimate = self.visit.identity.as_ref().is_some_and(|server| !server.counts_exactly);
        (is_estimate && counted < needed * 3 / 4).then_some(needed)
    }

    /// Has 512 tokens to compute where there is room, and otherwise changes only the question.
    fn sample(&self, role: Role, stage: usize, top: &Sample) -> Wanted {
        self.sample_within(role, stage, top, SAMPLE_TOKENS)
    }

    /// `growth` is the most by which a stream will be deeper than `top` afterwards.
    fn sample_within(&self, role: Role, stage: usize, top: &Sample, growth: u64) -> Wanted {
        let output = self.ladder.output_tokens;
        let room = self.bounds.room().unwrap_or(u64::MAX);
        let next_climb = self
            .ladder
            .targets
            .get(stage + 1)
            .map(|next| next.tokens().unwrap_or(u64::MAX).min(room));
        let grown = top.depth() + growth;
        if self.ladder.cold && top.sent.exact {
            Wanted::at(role, top.aim(), output)
        } else if !self.ladder.cold
            && grown <= next_climb.map_or(room, |next| next.saturating_sub(LEAST_CLIMB))
        {
            // A few tokens more would spill into a second batch, which on a CPU costs a third of the rate.
            Wanted { size: Size::Beyond(SAMPLE_TOKENS), ..Wanted::at(role, grown, output) }
        } else {
            // A longer question must not push the reply out of the window.
            let near_the_limit = self.bounds.wall.is_some() || top.depth() + QUESTION_SPREAD > room;
            Wanted::like(
                role,
                top,
                if near_the_limit { output - QUESTION_SPREAD.min(output / 2) } else { output },
            )
        }
    }

    /// Asks for three facts on the cached prefix. At the ceiling, searches for where answers end.
    fn recall(&self, stage: usize) -> Option<Wanted> {
        let is_ladder_text =
            |sample: &&Sample| sample.step.role.is_on_the_ladder() && self.bounds.trusts(sample);
        let top = self.visit.stage(stage).rfind(is_ladder_text)?;
        let asked =
            self.visit.stage(stage).filter(|sample| matches!(sample.step.role, Role::Recall(_)));
        if !self.ladder.recall
            || !recall::is_applicable(self.visit)
            || asked.clone().any(|sample| sample.failure.is_some())
        {
            return None;
        }
        let max_tokens = |depth| recall::max_tokens(self.visit, self.bounds.answer_room(depth));
        let position = Position::ALL[asked.clone().count() % Position::ALL.len()];
        // After a refill, `top` may be shallower than the document that was being asked about.
        let ask = |about: &Sample| {
            Some(Wanted::like(Role::Recall(position), about, max_tokens(about.depth())))
        };
        match (asked.clone().next_back(), position) {
            (None, _) if top.sent.document_bytes >= THREE_FACTS => ask(top),
            (None, _) => None,
            (Some(last), Position::Middle | Position::End) => ask(last),
            (Some(_), Position::Start) => match recall::answer_limit(self.visit) {
                Some(AnswerLimit::ToProbe(depth)) if self.ladder.targets[stage] == Target::MAX => {
                    Some(Wanted::at(Role::Recall(position), depth, max_tokens(depth)))
                }
                _ => None,
            },
        }
    }

    /// Puts a refill or a smaller step first, where the wanted one could not be compared or would
    /// time out.
    fn lead_up_to(&self, wanted: Wanted, stage: usize) -> Step {
        let starts_afresh = wanted.role == Role::Control
            || (self.ladder.cold && !matches!(wanted.role, Role::Recall(_)));
        // Some models can rewind only to a checkpoint, which must not be taken for a lost cache.
        let rewinds = |warm: &Sample| {
            wanted.role == Role::Climb
                && (wanted.depth + QUESTION_SPREAD < warm.depth()
                    || (warm.step.stage == Some(stage) && warm.step.role == Role::Sample))
                && warm.step.role != Role::Refill
                && warm.sent.document_bytes > 0
        };
        let warm = self.warm_prefix().filter(|warm| !starts_afresh && !rewinds(warm));
        let is_again = wanted.role == Role::Climb
            && self.visit.stage(stage).any(|sample| sample.step.role == Role::Sample);
        let lost = self
            .on_the_ladder()
            // A climb that is made again starts from where the first did.
            .filter(|sample| {
                !is_again || sample.step.stage < Some(stage) || sample.step.role == Role::Approach
            })
            .rfind(|sample| self.bounds.trusts(sample) && sample.depth() <= wanted.depth);
        let refill = lost.filter(|lost| {
            warm.is_none()
                && !starts_afresh
                && (lost.sent.document_bytes > 0 || wanted.role != Role::Climb)
        });
        let mut wanted =
            refill.map_or(wanted, |lost| Wanted::like(Role::Refill, lost, SHORT_REPLY));
        let reach = self.bounds.stride.map(|stride| warm.map_or(0, Sample::aim) + stride);
        if let Some(reach) = reach.filter(|&reach| wanted.depth > reach && !starts_afresh) {
            wanted = Wanted::at(Role::Approach, reach, SHORT_REPLY);
        }
        if let Some(depth) = warm.and_then(|_| self.stepping_stone(wanted.depth)) {
            wanted = Wanted::at(Role::Approach, depth, SHORT_REPLY);
        }
        let conversation = warm.map_or(self.fresh_conversation(), |warm| warm.step.conversation);
        Step {
            role: wanted.role,
            stage: Some(stage),
            conversation,
            size: wanted.size,
            max_tokens: wanted.max_tokens,
        }
    }

    /// Keeps streams that name no slot from a jump that would cost them their prefixes.
    fn stepping_stone(&self, depth: u64) -> Option<u64> {
        let server = self.visit.identity.as_ref()?;
        let is_unpinned =
            |it: &&Sample| (server.cannot_pin || !it.peers.is_empty()) && it.failure.is_none();
        let (from, most) = (self.on_the_ladder().rfind(is_unpinned)?.depth(), server.largest_jump?);
        (from >= LEAST_PREFIX && depth > from * most)
            .then(|| (from * most).min(depth / most + LEAST_CLIMB))
    }

    fn on_the_ladder(&self) -> impl DoubleEndedIterator<Item = &Sample> {
        self.visit
            .samples
            .iter()
            .filter(|sample| sample.step.stage.is_some() && sample.step.role.is_on_the_ladder())
    }

    /// The last accepted prompt, if nothing since can have emptied the server's cache.
    fn warm_prefix(&self) -> Option<&Sample> {
        let left_the_cache_alone = |sample: &&Sample| {
            sample.failure.as_ref().is_some_and(|failure| match failure.kind {
                // llama.cpp clears a slot whose pool runs out halfway, and answers 500.
                FailureKind::Overflow => failure.http_status != Some(500),
                kind => kind == FailureKind::GatewayTimeout,
            })
        };
        let last = self.visit.samples.iter().rfind(|sample| !left_the_cache_alone(sample))?;
        let is_ours =
            last.step.stage.is_some() && !matches!(last.step.role, Role::Ping | Role::Control);
        (is_ours && last.failure.is_none() && last.attempt == self.visit.attempt).then_some(last)
    }

    fn fresh_conversation(&self) -> u32 {
        self.visit.samples.iter().map(|sample| sample.step.conversation + 1).max().unwrap_or(1)
    }
}
