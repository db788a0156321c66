//! How deep a prompt may go, from what the server advertises and what it has done.

use crate::record::{
    Failure, FailureKind, Ladder, Limit, MAX_DEPTH, Role, Sample, Size, Target, Visit,
};

/// Servers differ by a token or two in whether the last position of the window may be used.
const EDGE: u64 = 4;
/// Steps smaller than this will not get under any gateway's time-out.
const LEAST_STRIDE: u64 = 256;
/// Where the search for an unknown ceiling starts doubling.
const FIRST_PROBE: u64 = 4096;

pub struct Bounds<'a> {
    ladder: &'a Ladder,
    visit: &'a Visit,
    /// The failures that ended a stage.
    fatal: Vec<&'a Sample>,
    /// The deepest prompt known to leave room for a whole reply.
    fits: u64,
    /// The deepest prompt that the advertised or quoted limits allow.
    limit: Option<u64>,
    /// The smallest window advertised, quoted in a refusal, or shown by cuts.
    pub window: Option<u64>,
    pub wall: Option<Wall>,
    /// The most new tokens to send at once, after a gateway timed out.
    pub stride: Option<u64>,
    /// The server's count and ours, for each prompt that was cut.
    cuts: Vec<(u64, u64)>,
}

/// The shallowest depth that failed.
#[derive(Clone, Copy)]
pub struct Wall {
    pub depth: u64,
    pub kind: FailureKind,
    confirmed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aim {
    Target(u64),
    /// A step of a search.
    Probe(u64),
    /// As deep as the server goes.
    Deepest(u64),
}

impl Aim {
    pub fn depth(self) -> u64 {
        let (Self::Target(depth) | Self::Probe(depth) | Self::Deepest(depth)) = self;
        depth
    }
}

impl<'a> Bounds<'a> {
    pub fn of(ladder: &'a Ladder, visit: &'a Visit) -> Self {
        let failed =
            || visit.samples.iter().filter_map(|sample| Some((sample, sample.failure.as_ref()?)));
        let cut = failed().filter(|(_, failure)| failure.kind == FailureKind::Truncated);
        let cuts: Vec<_> = cut
            .filter_map(|(sample, _)| {
                Some((sample.reply.as_ref()?.prompt_tokens?, sample.sent.tokens))
            })
            .collect();
        let advertised = visit.identity.as_ref().and_then(|server| server.window);
        let windows = advertised.into_iter().chain(window_shown_by(&cuts)).map(Limit::Window);
        let walls = standing_walls(ladder, visit);
        // One error, or one reply that ends a little early, may be chance. A refusal or a cut is not.
        let is_proof = |failure: &Failure, sample: &Sample| {
            failure.kind == FailureKind::Truncated
                || (failure.kind == FailureKind::Overflow
                    && (sample.reply.is_none() || advertised.is_some()))
        };
        let confirmed =
            walls.len() > 1 || walls.iter().any(|(sample, failure)| is_proof(failure, sample));
        let quoted = walls.iter().filter(|_| confirmed).filter_map(|(_, failure)| failure.limit);
        let limits: Vec<_> = quoted.chain(windows).collect();
        let exact = visit.identity.as_ref().is_some_and(|server| server.counts_exactly);
        let deepest_under = |limit: &Limit| match *limit {
            Limit::Window(window) => {
                window.saturating_sub(ladder.output_tokens + margin(window, exact))
            }
            Limit::Prompt(prompt) => prompt.saturating_sub(margin(prompt, exact)),
        };
        let timed_out = failed().filter(|(_, failure)| failure.kind == FailureKind::GatewayTimeout);

        let mut bounds = Self {
            fits: 0,
            limit: limits.iter().map(deepest_under).min(),
            window: limits
                .iter()
                .map(|&(Limit::Window(tokens) | Limit::Prompt(tokens))| tokens)
                .min(),
            wall: walls
                .iter()
                .map(|(sample, failure)| Wall {
                    depth: sample.aim(),
                    kind: failure.kind,
                    confirmed,
                })
                .min_by_key(|wall| wall.depth),
            stride: timed_out
                .map(|(sample, _)| sample.new_tokens() / 2)
                .filter(|&stride| stride >= LEAST_STRIDE)
                .min(),
            cuts,
            ladder,
            visit,
            fatal: failed().map(|(sample, _)| sample).filter(|it| is_fatal(ladder, it)).collect(),
        };
        let trusted = visit.samples.iter().filter(|sample| bounds.trusts(sample));
        let with_whole_reply = |sample: &Sample| match sample.step.role {
            role if role.is_timed() && sample.step.max_tokens >= ladder.output_tokens => {
                sample.aim()
            }
            _ => sample.aim().saturating_sub(ladder.output_tokens),
        };
        let below_the_wall = |depth: &u64| bounds.wall.is_none_or(|wall| *depth < wall.depth);
        let fits = trusted.map(with_whole_reply).filter(below_the_wall).max();
        bounds.fits = fits.unwrap_or(0);
        bounds
    }

    /// An accepted prompt with the very count of a later cut one was most likely cut as well.
    pub fn trusts(&self, sample: &Sample) -> bool {
        sample.failure.is_none()
            && (sample.sent.exact
                || self.cuts.iter().all(|&(counted, _)| counted != sample.depth()))
    }

    /// The climb that a stage's row describes.
    pub fn landing(&self, stage: usize) -> Option<&'a Sample> {
        self.visit
            .stage(stage)
            .rfind(|sample| sample.step.role == Role::Climb && self.trusts(sample))
    }

    /// The request that reached a stage's depth: its climb, or at the window the last of the
    /// samples on the way up.
    pub fn summit(&self, stage: usize) -> Option<&'a Sample> {
        let climb = self.landing(stage)?;
        let is_higher = |it: &&Sample| {
            is_on_the_way_up(self.ladder, it) && self.trusts(it) && it.aim() > climb.aim()
        };
        self.visit.stage(stage).rfind(is_higher).or(Some(climb))
    }

    /// Whether a stage has gone on from reaching its depth to measuring there.
    pub fn follows_the_climb(&self, sample: &Sample) -> bool {
        use Role::*;
        matches!(sample.step.role, Sample | Recall(_) | Recheck | Control | Fewer { .. })
            && !is_on_the_way_up(self.ladder, sample)
    }

    /// The deepest prompt worth sending without searching.
    pub fn room(&self) -> Option<u64> {
        self.limit.into_iter().chain(self.wall.map(|wall| self.found_below(wall))).min()
    }

    /// The least depth that is known not to fit, before any search for the most that does.
    pub fn too_deep(&self) -> Option<u64> {
        let refused = self.wall.filter(|wall| wall.kind.is_too_long()).map(|wall| wall.depth);
        self.limit.into_iter().chain(refused).min()
    }

    /// The window, if it is just what the model was trained for, and nothing less has failed.
    pub fn full_length(&self) -> Option<u64> {
        let trained = self.visit.identity.as_ref()?.trained_window?;
        let holds = self
            .room()
            .zip(self.limit)
            .is_some_and(|(room, limit)| is_close(room, limit, Target::Tokens(limit)));
        self.window.filter(|&window| window == trained && holds)
    }

    /// A server that cuts prompts also drops old tokens to make room for a reply, without a sign.
    fn found_below(&self, wall: Wall) -> u64 {
        let reply_unproven = wall.kind == FailureKind::Truncated
            && self.limit.is_none_or(|limit| limit >= wall.depth);
        self.fits.saturating_sub(if reply_unproven { self.ladder.output_tokens } else { 0 })
    }

    /// The tokens left for an answer after a prompt of this depth.
    pub fn answer_room(&self, depth: u64) -> Option<u64> {
        self.room().map(|room| (room + self.ladder.output_tokens).saturating_sub(depth))
    }

    /// The advertised limit comes first, then the numbers in a refusal, then bisection.
    pub fn aim(&self, target: Target) -> Aim {
        let goal = target.tokens().unwrap_or(u64::MAX);
        let allowed = goal.min(self.limit.unwrap_or(u64::MAX));
        match self.wall.filter(|wall| wall.depth <= allowed) {
            Some(wall) if !wall.confirmed => Aim::Probe(wall.depth),
            Some(wall)
                if is_close(
                    self.fits,
                    wall.depth,
                    if self.cuts.is_empty() { target } else { Target::MAX },
                ) =>
            {
                Aim::Deepest(self.found_below(wall))
            }
            Some(wall) => Aim::Probe(self.probe(wall.depth)),
            None if allowed == u64::MAX && self.fits < MAX_DEPTH => {
                Aim::Probe((self.fits * 2).clamp(FIRST_PROBE, MAX_DEPTH))
            }
            None if allowed < goal || goal > MAX_DEPTH => Aim::Deepest(allowed.min(MAX_DEPTH)),
            None => Aim::Target(goal),
        }
    }

    fn probe(&self, wall: u64) -> u64 {
        // A refusal just under a known limit means that the limit or the estimate is slightly off.
        if self.limit.is_some_and(|limit| wall >= limit - limit / 64) {
            return (wall - wall.div_ceil(110)).max(self.fits + 1);
        }
        // Most servers cut to their limit, some to half of it. A prompt just above tells which.
        match self
            .cuts
            .iter()
            .map(|&(counted, _)| counted)
            .filter(|&counted| counted >= self.fits && counted < wall)
            .max()
        {
            Some(counted) if !is_close(counted, wall, Target::MAX) => {
                (counted + counted / 4).min(counted.midpoint(wall))
            }
            Some(counted) if counted - counted / 200 > self.fits => counted - counted / 200,
            _ => self.fits.midpoint(wall),
        }
    }

    pub fn is_fatal(&self, sample: &Sample) -> bool {
        is_fatal(self.ladder, sample)
    }

    /// After a failure only the search for the ceiling goes on, below the depth that failed.
    pub fn is_barred(&self, stage: usize) -> bool {
        let bars = |sample: &Sample, own: usize| match self.ladder.targets[stage] {
            // The server is well, and the model may have something to say at the next depth.
            _ if sample.failed_with(FailureKind::EmptyReply) && own < stage => false,
            Target::Tokens(_) => true,
            Target::Max(_) => {
                has_nothing_to_do_with_depth(sample)
                    || (own == stage && self.follows_the_climb(sample))
            }
        };
        self.fatal.iter().any(|it| it.step.stage.is_some_and(|own| own <= stage && bars(it, own)))
    }

    /// Whether an earlier stage has already climbed as good as this deep.
    pub fn is_measured(&self, stage: usize, depth: u64, target: Target) -> bool {
        let earlier = (0..stage).rev().find_map(|earlier| self.summit(earlier));
        let nothing_fits = depth == 0 && self.wall.is_some();
        nothing_fits || earlier.is_some_and(|earlier| is_close(earlier.aim(), depth, target))
    }
}

/// What a shrunk prompt keeps clear of a limit, besides the reply.
pub fn margin(limit: u64, exact: bool) -> u64 {
    if exact { EDGE } else { EDGE + limit / 200 }
}

/// Within 2% for a shrunk target, and 1% for the ceiling.
pub fn is_close(lower: u64, upper: u64, target: Target) -> bool {
    upper.saturating_sub(lower) <= (upper / if target == Target::MAX { 101 } else { 51 }).max(2)
}

/// Too far below to go by the same name.
pub fn is_well_short(depth: u64, of: u64) -> bool {
    depth < of / 10 * 9
}

pub fn missed_its_aim(climb: &Sample) -> bool {
    let allowed = if climb.sent.exact { 0 } else { (climb.aim() / 100).max(2) };
    climb.sent.document_bytes > 0 && climb.depth().abs_diff(climb.aim()) > allowed
}

/// Two prompts cut to one count, one of them not much longer, show the limit itself.
fn window_shown_by(cuts: &[(u64, u64)]) -> Option<u64> {
    let repeats = |counted: u64| cuts.iter().filter(|cut| cut.0 == counted).count() > 1;
    cuts.iter()
        .filter(|&&(counted, sent)| repeats(counted) && sent < counted + counted / 3)
        .map(|cut| cut.0)
        .min()
}

/// A failure that ends its stage: neither shrinking nor smaller steps can help.
fn is_fatal(ladder: &Ladder, sample: &Sample) -> bool {
    let Some(failure) = sample.failure.as_ref().filter(|_| sample.step.role != Role::Ping) else {
        return false;
    };
    match failure.kind {
        FailureKind::Overflow | FailureKind::Truncated => false,
        FailureKind::Crashed | FailureKind::Stalled => true,
        // The stage's speeds stand, and its recall is unknown.
        _ if matches!(sample.step.role, Role::Recall(_)) => false,
        FailureKind::GatewayTimeout => ladder.cold || sample.new_tokens() / 2 < LEAST_STRIDE,
        _ => true,
    }
}

/// The failures that no later climb has got past.
fn standing_walls<'a>(ladder: &Ladder, visit: &'a Visit) -> Vec<(&'a Sample, &'a Failure)> {
    let (mut walls, mut passed) = (Vec::new(), None);
    for sample in visit.samples.iter().rev() {
        match &sample.failure {
            None if sample.step.role == Role::Climb => passed = passed.max(Some(sample.aim())),
            Some(failure)
                if is_wall(ladder, sample)
                    && (passed < Some(sample.aim()) || failure.kind == FailureKind::Truncated) =>
            {
                walls.push((sample, failure))
            }
            _ => {}
        }
    }
    walls
}

fn is_wall(ladder: &Ladder, sample: &Sample) -> bool {
    let too_long = sample.failure.as_ref().is_some_and(|failure| failure.kind.is_too_long());
    match sample.step.role {
        Role::Ping | Role::Control => false,
        // An answer's room to think may be what did not fit.
        Role::Recall(_) if too_long => false,
        _ if sample.failed_with(FailureKind::EmptyReply) => {
            sample.step.stage.and_then(|stage| ladder.targets.get(stage)) == Some(&Target::MAX)
        }
        // A warm-up that failed otherwise ended its attempt, and a resume starts clean.
        _ if sample.step.stage.is_none() => too_long,
        _ => too_long || is_fatal(ladder, sample),
    }
}

fn has_nothing_to_do_with_depth(sample: &Sample) -> bool {
    sample.failure.as_ref().is_some_and(|failure| {
        matches!(failure.http_status, Some(401 | 403 | 429 | 503))
            || failure.kind == FailureKind::ServerChanged
    })
}

/// Only these samples aim at a depth of their own.
pub fn is_on_the_way_up(ladder: &Ladder, sample: &Sample) -> bool {
    !ladder.cold && sample.step.role == Role::Sample && matches!(sample.step.size, Size::Depth(_))
}
