//! The sentences that lead a ranking.

use std::collections::HashSet;

use itertools::Itertools;

use super::fidelity::departure;
use crate::judge::sweep::{BESIDE, Contender, Contest, Ranking, Set, SweepRow};
use crate::record::{Metric, Unit};
use crate::text::{counted, duration, figure, in_unit, short_depth};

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
        let name = self.name(fastest);
        let ranked = fastest.median(|row| row.figure(group.by)).unwrap_or_default();
        let about = group.by.definition();
        let (is_best, value) = match group.by {
            Metric::DecodeTps => ("is fastest".into(), format!("{} tok/s{total}", figure(ranked))),
            Metric::TurnS => ("is fastest".into(), format!("{} a turn", duration(ranked))),
            Metric::Sessions => ("holds the most".into(), counted(ranked as usize, "session")),
            _ if about.unit == Unit::Seconds => {
                (format!("has the best {}", about.label), duration(ranked))
            }
            _ => (
                format!("has the best {}", about.label),
                format!("{} {}", in_unit(ranked, about.unit), about.unit.symbol()),
            ),
        };
        if group.entries.len() == 1 {
            let name = if fastest.rows[0].settings.is_empty() {
                String::new()
            } else {
                format!(", {name},")
            };
            return format!(
                "there is nothing to rank: the one setting that was measured{name} gave {value}."
            );
        }
        let gain = fastest.speed_up.filter(|_| !fastest.is_baseline()).map(|gain| match group.by {
            _ if about.higher_is_better => format!(", {:.2} times the baseline", gain.ratio),
            _ => format!(", {:.2} times the baseline's", gain.ratio.recip()),
        });
        let mut text = format!("{name} {is_best}: {value}{}.", gain.unwrap_or_default());
        text += &self.doubt(group, "speed", |entry| Some(entry.ties_throughout));
        let alone = if group.by == Metric::TurnS { "the time of a turn" } else { about.label };
        text += &self
            .doubt(group, alone, |entry| entry.ties_fastest.filter(|_| !entry.ties_throughout));
        for speed in BESIDE {
            text.extend(group.other_winner(speed).map(|(best, rate)| {
                let label = speed.definition().label;
                format!(" The best {label} is with {}: {} tok/s.", self.name(best), figure(rate))
            }));
        }
        if let Some(index) = group.cheapest() {
            let cheapest = &group.entries[index];
            let joules = cheapest.joules.as_ref().map(|it| figure(it.median)).unwrap_or_default();
            text += &match index {
                0 => format!(" It is also cheapest: {joules} J a token."),
                _ => format!(" Cheapest is {}: {joules} J a token.", self.name(cheapest)),
            };
            text += &self.doubt(group, "energy", |entry| entry.ties_cheapest);
        }
        let others = BESIDE.into_iter().filter_map(|speed| Some(group.other_winner(speed)?.0));
        let named = [fastest]
            .into_iter()
            .chain(others)
            .chain(group.cheapest().map(|it| &group.entries[it]));
        let departures = named.filter_map(|entry| entry.departure(&self.name(entry)));
        let has_a_baseline = fastest.set.rows.iter().any(|row| row.is_baseline);
        let first = fastest.set.rows.first().filter(|_| !has_a_baseline);
        let reference = first.map_or("the baseline".into(), SweepRow::label);
        for clause in departures.map(|it| departure(&reference, &it)).unique() {
            text += &format!(" But {clause}.");
        }
        // The first setting is only the reference, and may itself be the one that is off.
        let is_apart = |entry: &&Contender| entry.departure("").is_some();
        if first.is_some_and(|first| first.label() == fastest.label())
            && let Some(other) = group.entries.iter().find(is_apart)
        {
            text += &format!(" It predicts other text than {}.", self.name(other));
        }
        if fastest.score.n == 1 {
            text += " One round cannot tell a gap from noise.";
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
