//! The sentences that lead a ranking.

use std::collections::HashSet;

use crate::judge::sweep::{Contender, Contest, Ranking, Set, SweepRow};
use crate::text::{figure, short_depth};

impl Ranking<'_> {
    pub fn name(&self, entry: &Contender) -> String {
        self.name_of(entry.set, entry.rows[0])
    }

    pub(super) fn name_of(&self, set: &Set, row: &SweepRow) -> String {
        match self.sets.len() {
            1 => row.label(),
            _ => format!("{} ({})", row.label(), set.label),
        }
    }

    pub fn verdict(&self) -> String {
        let Some(group) = self.leading() else { return "No setting was measured.".into() };
        let failed = self.sets.iter().flat_map(|set| {
            set.rows.iter().filter(|row| row.has_failed()).map(|row| self.name_of(set, row))
        });
        let failures = match failed.collect::<HashSet<_>>().len() {
            0 => String::new(),
            1 => " One setting had a failure.".into(),
            count => format!(" {count} settings had failures."),
        };
        format!("At {}, {}{failures}", group.job(), self.winners(group))
    }

    fn winners(&self, group: &Contest) -> String {
        let fastest = &group.entries[0];
        let total = if group.concurrency > 1 { " in all" } else { "" };
        let (name, speed) = (self.name(fastest), figure(fastest.speed.median));
        if group.entries.len() == 1 {
            return format!("only {name} was measured: {speed} tok/s{total}.");
        }
        let gain = fastest.speed_up.filter(|_| !fastest.is_baseline());
        let gain = gain.map(|change| format!(", {:.2} times the baseline", change.ratio));
        let mut text =
            format!("{name} is fastest: {speed} tok/s{total}{}.", gain.unwrap_or_default());
        text += &self.doubt(group, "speed", |entry| entry.ties_fastest);
        if let Some(index) = group.cheapest() {
            let cheapest = &group.entries[index];
            let joules = cheapest.joules.as_ref().map(|it| figure(it.median)).unwrap_or_default();
            text += &match index {
                0 => format!(" It is also cheapest: {joules} J a token."),
                _ => format!(" Cheapest is {}: {joules} J a token.", self.name(cheapest)),
            };
            text += &self.doubt(group, "energy", |entry| entry.ties_cheapest);
        }
        if fastest.speed.n == 1 {
            text += " One repeat cannot tell a gap from noise.";
        }
        text
    }

    fn doubt(
        &self,
        group: &Contest,
        measure: &str,
        ties: fn(&Contender) -> Option<bool>,
    ) -> String {
        let tied: Vec<_> = group.entries.iter().filter(|entry| ties(entry) == Some(true)).collect();
        let rivals = match tied.as_slice() {
            [] => return String::new(),
            [only] => self.name(only),
            all if all.iter().any(|entry| entry.is_baseline()) => {
                format!("{} others, the baseline among them", all.len())
            }
            all => format!("{} others", all.len()),
        };
        format!(" In {measure}, the noise does not separate it from {rivals}.")
    }
}

impl Contest<'_> {
    pub fn job(&self) -> String {
        job(self.depth, self.concurrency)
    }
}

/// `depth 32k with 4 streams`
pub fn job(depth: Option<u64>, streams: u64) -> String {
    match (depth.map(short_depth), streams) {
        (Some(depth), 1) => format!("depth {depth}"),
        (Some(depth), _) => format!("depth {depth} with {streams} streams"),
        (None, _) => format!("concurrency {streams}"),
    }
}
