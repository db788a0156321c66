//! Finds the earlier request that a client's goes on from, when conversations are interleaved.

use std::collections::{BTreeSet, HashMap};

use super::transcript::Transcript;
use super::turn::Turn;
use crate::drive::driver::mix;

#[derive(Default)]
pub struct Lineage {
    /// The latest request to begin with these runs of text.
    by_prefix: HashMap<u64, usize>,
    /// The latest request to hold this run anywhere.
    by_run: HashMap<u64, usize>,
    known: BTreeSet<usize>,
}

fn prefixes(runs: &[(u64, usize)]) -> impl Iterator<Item = u64> {
    runs.iter().scan(0, |chain, (run, _)| {
        *chain = mix((*chain, run));
        Some(*chain)
    })
}

impl Lineage {
    pub fn add(&mut self, index: usize, runs: &[(u64, usize)]) {
        self.by_prefix.extend(prefixes(runs).map(|prefix| (prefix, index)));
        self.by_run.extend(runs.iter().map(|&(run, _)| (run, index)));
        self.known.insert(index);
    }

    pub fn forget(&mut self, index: usize) {
        self.by_prefix.retain(|_, holder| *holder != index);
        self.by_run.retain(|_, holder| *holder != index);
        self.known.remove(&index);
    }

    /// The request with most of the later text, in case something near the top has changed, and the
    /// one with the longest prefix in common.
    pub fn candidates(&self, runs: &[(u64, usize)]) -> Vec<usize> {
        let known: Vec<_> =
            prefixes(runs).map_while(|prefix| self.by_prefix.get(&prefix).copied()).collect();
        let mut votes: HashMap<usize, usize> = HashMap::new();
        for (index, bytes) in runs[known.len()..]
            .iter()
            .filter_map(|(run, bytes)| Some((*self.by_run.get(run)?, bytes)))
        {
            *votes.entry(index).or_default() += bytes;
        }
        let voted =
            votes.into_iter().max_by_key(|&(index, bytes)| (bytes, index)).map(|(index, _)| index);
        let mut candidates: Vec<_> =
            voted.into_iter().chain(known.last().or(self.known.last()).copied()).collect();
        candidates.dedup();
        candidates
    }
}

/// The candidate of which `next` keeps the most.
pub fn closest<T>(
    mut candidates: Vec<T>,
    turn: impl Fn(&T) -> &Turn,
    next: &Transcript,
) -> Option<T> {
    if candidates.len() > 1 {
        candidates.sort_by_cached_key(|it| Transcript::of(&turn(it).request).bytes_kept_in(next));
    }
    candidates.pop()
}
