//! The journal folded into what analysis and the protocols read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use super::{
    Entry, Event, Failure, FailureKind, Identity, Ladder, Load, Note, Run, Sample, Scoring,
    ServerExit, StageEdge, Telemetry, Trial, TrialEnd, VisitId,
};

#[derive(Clone, Debug)]
pub struct Record {
    /// With its ladder as it was last fitted.
    pub run: Run,
    /// The ladder as it was planned.
    pub asked: super::Fit,
    pub visits: BTreeMap<VisitId, Visit>,
    rounds_begun: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Visit {
    /// How many times it was opened.
    pub attempt: u32,
    pub identity: Option<Identity>,
    /// The warm-ups and the ladder.
    pub samples: Vec<Sample>,
    /// The requests of the cache patterns.
    pub probes: Vec<Sample>,
    pub trials: BTreeMap<Trial, TrialEnd>,
    /// The requests of the stress trials, each as it ended.
    pub errands: BTreeMap<Load, Vec<Sample>>,
    pub ended_loads: BTreeSet<Load>,
    pub scoring: Scoring,
    pub gpu_before: BTreeMap<usize, String>,
    pub gpu_after: BTreeMap<usize, String>,
    pub telemetry: Vec<Telemetry>,
    /// The fallback with which its server was last launched.
    pub fallback: Option<usize>,
    pub notes: Vec<Note>,
    /// By the attempt that each ended.
    pub exits: BTreeMap<u32, ServerExit>,
    pub abandoned: Option<Failure>,
    pub finished: bool,
    pub takes_turns: bool,
    pub is_left_out: bool,
    /// Where it climbs fewer than the plan's.
    pub stages: Option<usize>,
}

impl Record {
    pub fn new(run: Run) -> Self {
        Self {
            asked: super::Fit::of(&run.plan.ladder),
            run,
            visits: BTreeMap::new(),
            rounds_begun: 0,
        }
    }

    pub fn apply(&mut self, entry: Entry) {
        self.rounds_begun = self.rounds_begun.max(entry.visit.round + 1);
        let visit = self.visits.entry(entry.visit).or_default();
        match entry.event {
            Event::Opened => {
                visit.attempt += 1;
                visit.abandoned = None;
                // An unfinished trial starts again, since its cache and its replies are gone.
                let ended = |sample: &Sample| {
                    sample
                        .probe
                        .as_ref()
                        .is_some_and(|probe| visit.trials.contains_key(&probe.trial))
                };
                visit.probes.retain(ended);
                visit.errands.retain(|load, _| visit.ended_loads.contains(load));
            }
            Event::Server(identity) => visit.identity = Some(identity),
            Event::TrialEnded { trial, end } => drop(visit.trials.insert(trial, end)),
            Event::Sample(sample) if sample.probe.is_some() => visit.probes.push(*sample),
            Event::Sample(sample) => match sample.errand {
                Some(errand) => visit.errands.entry(errand.load).or_default().push(*sample),
                None => visit.samples.push(*sample),
            },
            Event::LoadEnded { load } => drop(visit.ended_loads.insert(load)),
            Event::GpuSnapshot { stage, moment: StageEdge::Before, gpus } => {
                visit.gpu_before.entry(stage).or_insert(gpus);
            }
            Event::GpuSnapshot { stage, moment: StageEdge::After, gpus } => {
                visit.gpu_after.insert(stage, gpus);
            }
            Event::Note(note) if !visit.notes.contains(&note) => visit.notes.push(note),
            Event::ServerExited(exit) => {
                visit.exits.insert(visit.attempt, exit);
            }
            Event::Abandoned { failure } => visit.abandoned = Some(failure),
            Event::Discarded => {
                *visit = Visit {
                    attempt: visit.attempt,
                    identity: visit.identity.take(),
                    fallback: visit.fallback,
                    stages: visit.stages,
                    notes: visit.notes.iter().filter(|it| **it == Note::NoTurns).cloned().collect(),
                    ..Visit::default()
                }
            }
            Event::Scored(scores) => {
                let depths = &mut visit.scoring.depths;
                depths.insert(depths.partition_point(|it| it.target < scores.target), scores);
            }
            Event::NotScored { reason } => visit.scoring.ended_by = Some(reason),
            Event::Fitted(fit) => fit.apply(&mut self.run.plan.ladder),
            Event::Finished => visit.finished = true,
            Event::TakesTurns => visit.takes_turns = true,
            Event::Shortened { stages } => visit.stages = Some(stages),
            Event::LeftOut => (visit.is_left_out, visit.finished) = (true, true),
            Event::Telemetry(readings) => visit.telemetry.push(readings),
            Event::Launched { fallback, .. } => visit.fallback = fallback,
            Event::Note(_) | Event::RequestStarted { .. } | Event::CountEnded { .. } => {}
        }
    }

    /// No server was launched and none ever answered.
    pub fn is_blank(&self) -> bool {
        !self.visits.is_empty()
            && self.run.plan.variants.iter().all(|variant| variant.launch.is_none())
            && self.visits.values().all(|visit| visit.identity.is_none())
    }

    /// The requests that were answered as they should be.
    pub fn sample_count(&self) -> usize {
        let samples = self.visits.values().flat_map(Visit::requests);
        samples.filter_map(Sample::accepted).count()
    }

    /// Every planned or added visit has been made.
    pub fn all_finished(&self) -> bool {
        (0..self.run.plan.variants.len())
            .flat_map(|variant| self.rounds_of(variant))
            .all(|(_, visit)| visit.finished)
    }

    /// Why the run cannot go on with the server that it found.
    pub fn refusal(&self) -> Option<&Failure> {
        self.visits.values().find_map(|visit| visit.abandoned_for(FailureKind::ServerChanged))
    }

    /// A server has several models and none was named, which is a mistake of usage.
    pub fn lacks_a_model(&self) -> bool {
        self.visits.values().any(|visit| visit.abandoned_for(FailureKind::ModelNotChosen).is_some())
    }

    /// Whether the sides of a comparison take turns in its first round.
    pub fn takes_turns(&self) -> bool {
        let plan = &self.run.plan;
        plan.compare.as_ref().is_some_and(|compare| compare.turns.is_some())
            && plan.visits_of(0).all(|id| !self.visit(id).notes.contains(&Note::NoTurns))
    }

    pub fn rounds_begun(&self) -> usize {
        self.rounds_begun
    }

    /// Planned or added.
    pub fn rounds(&self) -> usize {
        self.rounds_begun().max(self.run.plan.rounds)
    }

    /// A visit not yet made is empty.
    pub fn visit(&self, id: VisitId) -> &Visit {
        static UNVISITED: LazyLock<Visit> = LazyLock::new(Visit::default);
        self.visits.get(&id).unwrap_or(&UNVISITED)
    }

    /// Only a first visit is scored: a server gives the same scores each time.
    pub fn scoring_of(&self, variant: usize) -> &Scoring {
        &self.visit(VisitId { variant, round: 0 }).scoring
    }

    /// Every visit to one variant, planned or added, in the order of the rounds.
    pub fn rounds_of(&self, variant: usize) -> impl Iterator<Item = (VisitId, &Visit)> {
        (0..self.rounds())
            .map(move |round| VisitId { variant, round })
            .map(|id| (id, self.visit(id)))
    }
}

impl Visit {
    /// Of every protocol.
    pub fn requests(&self) -> impl Iterator<Item = &Sample> + Clone {
        self.samples.iter().chain(&self.probes).chain(self.errands.values().flatten())
    }

    pub fn errands_of(&self, load: Load) -> &[Sample] {
        self.errands.get(&load).map_or(&[], Vec::as_slice)
    }

    pub fn abandoned_for(&self, kind: FailureKind) -> Option<&Failure> {
        self.abandoned.as_ref().filter(|failure| failure.kind == kind)
    }

    /// Its server never answered, or is no longer the one that it was.
    pub fn ends_a_comparison(&self) -> bool {
        self.identity.is_none() || self.abandoned_for(FailureKind::ServerChanged).is_some()
    }

    pub fn stages_of(&self, ladder: &Ladder) -> usize {
        self.stages.unwrap_or(usize::MAX).min(ladder.targets.len())
    }

    /// Well or badly.
    pub fn has_ended(&self) -> bool {
        self.finished || self.abandoned.is_some()
    }

    pub fn stage(&self, stage: usize) -> impl DoubleEndedIterator<Item = &Sample> + Clone {
        // Stages come in order, with only a few warm-ups among them, so they can be bisected.
        let reached = |sample: &Sample| {
            let at = self.samples.element_offset(sample).unwrap_or(0);
            self.samples[..=at].iter().rev().find_map(|earlier| earlier.step.stage)
        };
        let start = self.samples.partition_point(|sample| reached(sample) < Some(stage));
        let end = self.samples.partition_point(|sample| reached(sample) <= Some(stage));
        self.samples[start..end].iter().filter(move |sample| sample.step.stage == Some(stage))
    }
}
