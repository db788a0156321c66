//! One visit's way up the ladder, with what its stages share worked out once.

use std::cell::OnceCell;

use crate::measure::bounds::Bounds;
use crate::measure::reuse::{Baselines, StageReuse};
use crate::record::{Ladder, Reply, Role, Sample, Target, Visit};

/// What a fresh nonce still shares with any other prompt: a template's opening and system prompt.
const TEMPLATE_OPENING: u64 = 64;

pub struct Ascent<'a> {
    pub ladder: &'a Ladder,
    pub visit: &'a Visit,
    pub bounds: Bounds<'a>,
    baselines: OnceCell<Baselines<'a>>,
    reuse: Vec<OnceCell<StageReuse>>,
}

pub struct Stage<'a> {
    pub ascent: &'a Ascent<'a>,
    pub index: usize,
    pub climb: Option<&'a Sample>,
    /// The climb, except at the window, where the samples lead up to the depth.
    pub summit: Option<&'a Sample>,
    /// The climb and the samples after it.
    pub timed: Vec<(&'a Sample, &'a Reply)>,
}

impl<'a> Ascent<'a> {
    pub fn of(ladder: &'a Ladder, visit: &'a Visit) -> Self {
        let reuse = ladder.targets.iter().map(|_| OnceCell::new()).collect();
        Self { ladder, visit, bounds: Bounds::of(ladder, visit), baselines: OnceCell::new(), reuse }
    }

    pub fn stage(&'a self, index: usize) -> Stage<'a> {
        let climb = self.bounds.landing(index);
        let samples = self
            .visit
            .stage(index)
            .filter(|it| it.step.role == Role::Sample && self.bounds.trusts(it));
        let timed = climb.into_iter().chain(samples).filter_map(|it| Some((it, it.accepted()?)));
        Stage {
            ascent: self,
            index,
            climb,
            summit: self.bounds.summit(index),
            timed: timed.collect(),
        }
    }
}

impl<'a> Stage<'a> {
    pub fn target(&self) -> Target {
        self.ascent.ladder.targets[self.index]
    }

    /// Every request of the stage, failed ones too.
    pub fn requests(&self) -> impl DoubleEndedIterator<Item = &'a Sample> + Clone + use<'a> {
        self.ascent.visit.stage(self.index)
    }

    pub fn on_fewer_streams(&self, count: usize) -> Vec<(&'a Sample, &'a Reply)> {
        let own = self
            .requests()
            .filter(|it| matches!(it.step.role, Role::Fewer { streams, .. } if streams == count));
        own.filter_map(|it| Some((it, it.accepted()?))).collect()
    }

    pub fn reuse(&self) -> &'a StageReuse {
        let Ascent { visit, baselines, reuse, .. } = self.ascent;
        reuse[self.index].get_or_init(|| {
            StageReuse::of(visit, baselines.get_or_init(|| Baselines::of(visit)), self.index)
        })
    }

    /// The most that a prompt under a fresh nonce reused, if that is more than a template explains.
    pub fn reused_when_fresh(&self) -> Option<u64> {
        let opening =
            self.ascent.visit.samples.first().map_or(0, Sample::depth).max(TEMPLATE_OPENING);
        let fresh = self.timed.iter().filter(|(sample, _)| sample.sent.expected_cache_n == 0);
        let counts = fresh.filter_map(|(sample, _)| self.reuse().of_request(sample).cached);
        counts.max().filter(|&cached| cached > opening)
    }
}
