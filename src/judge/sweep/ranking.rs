//! Orders the settings within each depth and concurrency.

use std::collections::BTreeMap;

use super::row::SweepRow;
use crate::judge::fidelity::Departure;
use crate::measure::statistics::median;
use crate::measure::statistics::{CONFIDENCE, Interval, Ratio, Summary};
use crate::record::Metric;

/// The speeds that can each have a winner of their own.
pub const BESIDE: [Metric; 3] = [Metric::DecodeTps, Metric::PrefillTps, Metric::ClimbTps];

/// A lesser lead in one speed is not worth a sentence.
const LEAST_LEAD: f64 = 1.05;

/// The rows of one machine or shard, which are ranked against their own baseline.
pub struct Set {
    /// Shown only beside other sets.
    pub label: String,
    pub rows: Vec<SweepRow>,
}

pub struct Ranking<'a> {
    pub sets: &'a [Set],
    /// By depth, then by concurrency.
    pub groups: Vec<Contest<'a>>,
}

/// The settings that did the same job.
pub struct Contest<'a> {
    pub depth: Option<u64>,
    pub concurrency: u64,
    /// The entries come from several sets, so they compete by their ratios to their baselines.
    pub relative: bool,
    /// Decode, where a setting lacks the figure that was to be ranked.
    pub by: Metric,
    /// The best first. Never empty.
    pub entries: Vec<Contender<'a>>,
}

/// One setting of one set, over its repeats.
pub struct Contender<'a> {
    pub set: &'a Set,
    /// Those that have a speed. Never empty.
    pub rows: Vec<&'a SweepRow>,
    /// The ranked figure, or its inverse where less is better.
    pub score: Summary,
    /// Of all streams together.
    pub decode: Summary,
    /// Decode over the baseline's.
    decode_gain: Option<f64>,
    pub joules: Option<Summary>,
    /// In the ranked figure.
    pub speed_up: Option<Gain>,
    /// Joules per token over the baseline's.
    pub energy: Option<Gain>,
    /// Whether noise could explain its gap to the fastest. None for the fastest itself, and where
    /// a single repeat says nothing of the noise.
    pub ties_fastest: Option<bool>,
    /// It ties with the fastest in every speed as well.
    pub ties_throughout: bool,
    pub ties_cheapest: Option<bool>,
    /// No other entry is both as fast and as cheap, and better in one of the two.
    pub on_front: bool,
}

/// Against the baseline.
#[derive(Clone, Copy, Debug)]
pub struct Gain {
    /// Of the medians.
    pub ratio: f64,
    pub interval: Option<Interval>,
}

impl Gain {
    pub(super) fn between(baseline: &Summary, own: &Summary) -> Self {
        let interval =
            Ratio::of(&baseline.values, &own.values).and_then(|it| it.interval(CONFIDENCE));
        Self { ratio: own.median / baseline.median, interval }
    }

    /// Whether noise could explain it.
    pub fn is_tie(self) -> Option<bool> {
        self.interval.map(|interval| interval.low <= 1.0 && 1.0 <= interval.high)
    }
}

impl<'a> Ranking<'a> {
    pub fn of(sets: &'a [Set]) -> Self {
        let mut ranked: Vec<_> = (sets.iter().enumerate())
            .flat_map(|(index, set)| set.rows.iter().map(move |row| (index, row)))
            .filter(|(_, row)| row.speed().is_some())
            .collect();
        ranked.sort_by_key(|(_, row)| (row.target_tokens, row.streams(), row.depth));
        // Prompts that shrank to the same window end a few tokens apart.
        let same_job = |(_, a): &(_, &SweepRow), (_, b): &(_, &SweepRow)| {
            (a.target_tokens, a.streams()) == (b.target_tokens, b.streams())
                && a.depth.map(|depth| depth.saturating_add(depth / 100)) >= b.depth
        };
        let mut groups: Vec<_> =
            ranked.chunk_by(same_job).flat_map(|rows| Contest::all_of(sets, rows)).collect();
        groups.sort_by_key(|group| (group.depth, group.concurrency));
        Self { sets, groups }
    }

    /// The deepest job, with the fewest streams at which there was a contest.
    pub fn leading(&self) -> Option<&Contest<'_>> {
        let weight = |group: &&Contest| {
            let fewest = std::cmp::Reverse(group.concurrency);
            (group.depth, group.entries.len() > 1, fewest, group.entries.len())
        };
        self.groups.iter().max_by_key(weight)
    }
}

impl<'a> Contest<'a> {
    /// One group, unless a setting has no baseline by which to set it beside another machine's.
    fn all_of(sets: &'a [Set], rows: &[(usize, &'a SweepRow)]) -> Vec<Self> {
        let mut by_set = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for &(set, row) in rows {
            by_set.entry(set).or_default().entry(row.label()).or_default().push(row);
        }
        let wanted = rows.iter().find_map(|(_, row)| row.rank_by).unwrap_or(Metric::TurnS);
        let mut settings = by_set.values().flat_map(BTreeMap::values);
        let all_have_it = settings.all(|rows| scores(rows, wanted).is_some());
        let by = if all_have_it { wanted } else { Metric::DecodeTps };
        let (related, alone): (Vec<_>, Vec<_>) = by_set
            .into_iter()
            .map(|(set, settings)| entries(&sets[set], settings.into_values(), by))
            .partition(|entries| entries.iter().all(|entry| entry.speed_up.is_some()));
        let relative = related.len() > 1;
        let merged = Self::new(related.into_iter().flatten().collect(), by, relative);
        merged
            .into_iter()
            .chain(alone.into_iter().filter_map(|own| Self::new(own, by, false)))
            .collect()
    }

    fn new(mut entries: Vec<Contender<'a>>, by: Metric, relative: bool) -> Option<Self> {
        let first = entries.first()?.rows[0];
        entries.sort_by(|a, b| b.pace(relative).total_cmp(&a.pace(relative)));
        let mut group =
            Self { depth: first.depth, concurrency: first.streams(), relative, by, entries };
        let cheapest = group.cheapest();
        let points: Vec<_> = group.entries.iter().map(|entry| group.point(entry)).collect();
        for index in 0..group.entries.len() {
            let tie = |leader: usize, figure| {
                (leader != index)
                    .then(|| group.entries[index].ties(&group.entries[leader], figure))?
            };
            let ties_fastest = tie(0, |entry| (Some(&entry.score), entry.speed_up));
            let (own, first) = (&group.entries[index], &group.entries[0]);
            let ties_throughout = ties_fastest == Some(true)
                && BESIDE.iter().all(|&metric| own.ties_in(metric, first) != Some(false));
            let ties_cheapest = cheapest
                .and_then(|leader| tie(leader, |entry| (entry.joules.as_ref(), entry.energy)));
            let on_front = points[index].is_some_and(|own| {
                let beats =
                    |other: &(f64, f64)| other.0 >= own.0 && other.1 <= own.1 && *other != own;
                !points.iter().flatten().any(beats)
            });
            let entry = &mut group.entries[index];
            entry.ties_throughout = ties_throughout;
            (entry.ties_fastest, entry.ties_cheapest, entry.on_front) =
                (ties_fastest, ties_cheapest, on_front);
        }
        Some(group)
    }

    /// Decode and its joules per token, or in a relative group their ratios to the baseline.
    pub fn point(&self, entry: &Contender) -> Option<(f64, f64)> {
        Some(match self.relative {
            true => (entry.decode_gain?, entry.energy?.ratio),
            false => (entry.decode.median, entry.joules.as_ref()?.median),
        })
    }

    /// None across machines, whose own speeds cannot be set side by side.
    pub fn best_at(&self, speed: Metric) -> Option<(&Contender<'a>, Summary)> {
        let all = self.entries.iter().filter_map(|entry| Some((entry, entry.values(speed)?)));
        all.filter(|_| !self.relative).max_by(|a, b| a.1.median.total_cmp(&b.1.median))
    }

    /// The best at a speed, if it is clearly ahead of the winner there.
    pub fn other_winner(&self, speed: Metric) -> Option<(&Contender<'a>, f64)> {
        let (best, own) = self.best_at(speed)?;
        let first = &self.entries[0];
        let is_ahead = own.median > first.values(speed)?.median * LEAST_LEAD;
        (is_ahead && best.ties_in(speed, first) != Some(true)).then_some((best, own.median))
    }

    /// An index into the entries.
    pub fn cheapest(&self) -> Option<usize> {
        let costs = (self.entries.iter().enumerate())
            .filter_map(|(index, entry)| Some((index, self.point(entry)?.1)));
        costs.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
    }
}

/// None unless every value is above 0, but a setting that holds no session comes last.
fn scores(rows: &[&SweepRow], by: Metric) -> Option<Summary> {
    let score = |value: f64| match by.definition() {
        about if about.trial.is_some() && about.higher_is_better => value.max(f64::EPSILON),
        about if about.higher_is_better => value,
        _ => value.recip(),
    };
    let all = Summary::of(rows.iter().filter_map(|row| row.figure(by)).map(score))?;
    (all.min > 0.0 && all.max.is_finite()).then_some(all)
}

fn entries<'a>(
    set: &'a Set,
    settings: impl Iterator<Item = Vec<&'a SweepRow>>,
    by: Metric,
) -> Vec<Contender<'a>> {
    let mut entries: Vec<_> = settings.filter_map(|rows| Contender::new(set, rows, by)).collect();
    let baselines: Vec<_> = set.rows.iter().filter(|row| row.is_baseline).collect();
    for index in 0..entries.len() {
        let own = &entries[index];
        // A sweep over models, say, has a baseline for each. One that failed has no stand-in.
        let likeness = |baseline: &&&SweepRow| {
            let shared = |(name, value): &(_, _)| own.rows[0].settings.get(*name) == Some(*value);
            baseline.settings.iter().filter(shared).count()
        };
        let Some(planned) = baselines.iter().max_by_key(likeness) else { break };
        let is_it =
            |entry: &&Contender| entry.is_baseline() && entry.rows[0].settings == planned.settings;
        let Some(baseline) = entries.iter().find(is_it) else { continue };
        let speed_up = Gain::between(&baseline.score, &own.score);
        let decode_gain = own.decode.median / baseline.decode.median;
        let joules = baseline.joules.as_ref().zip(own.joules.as_ref());
        let energy = joules.map(|(baseline, own)| Gain::between(baseline, own));
        (entries[index].speed_up, entries[index].energy) = (Some(speed_up), energy);
        entries[index].decode_gain = Some(decode_gain);
    }
    entries
}

/// A figure of an entry, and its change from the baseline.
type FigureOf = for<'e> fn(&'e Contender) -> (Option<&'e Summary>, Option<Gain>);

impl<'a> Contender<'a> {
    fn new(set: &'a Set, rows: Vec<&'a SweepRow>, by: Metric) -> Option<Self> {
        let joules = rows.iter().filter_map(|row| row.joules_per_token).filter(|&cost| cost > 0.0);
        Some(Self {
            set,
            score: scores(&rows, by)?,
            decode: Summary::of(rows.iter().filter_map(|row| row.speed()))?,
            decode_gain: None,
            ties_throughout: false,
            joules: Summary::of(joules),
            rows,
            speed_up: None,
            energy: None,
            ties_fastest: None,
            ties_cheapest: None,
            on_front: false,
        })
    }

    pub fn label(&self) -> String {
        self.rows[0].label()
    }

    /// At any depth of its sweep, since whoever takes the setting gets them all.
    pub fn departure(&self, name: &str) -> Option<Departure> {
        let own = self.set.rows.iter().filter(|row| row.label() == self.label());
        let mut scored: Vec<_> = own.flat_map(|row| &row.fidelity).collect();
        scored.sort_by_key(|it| it.target);
        Departure::of(name, &scored)
    }

    pub fn is_baseline(&self) -> bool {
        self.rows[0].is_baseline
    }

    /// Over the repeats that have it.
    pub fn median(&self, key: impl Fn(&SweepRow) -> Option<f64>) -> Option<f64> {
        median(self.rows.iter().filter_map(|row| key(row)))
    }

    /// A value for each repeat that has it.
    pub fn values(&self, metric: Metric) -> Option<Summary> {
        Summary::of(self.rows.iter().filter_map(|row| row.figure(metric)))
    }

    fn ties_in(&self, metric: Metric, other: &Self) -> Option<bool> {
        let others = other.values(metric).filter(|_| std::ptr::eq(self.set, other.set))?;
        Gain::between(&others, &self.values(metric)?).is_tie()
    }

    fn pace(&self, relative: bool) -> f64 {
        self.speed_up.filter(|_| relative).map_or(self.score.median, |change| change.ratio)
    }

    fn ties(&self, leader: &Self, figure: FigureOf) -> Option<bool> {
        let ((own, own_change), (best, best_change)) = (figure(self), figure(leader));
        if std::ptr::eq(self.set, leader.set) {
            return Gain::between(best?, own?).is_tie();
        }
        // Every baseline stands at 1, and the leader's own speaks for them all.
        if self.is_baseline() {
            return None;
        } else if leader.is_baseline() {
            return own_change?.is_tie();
        }
        // Across machines both baselines' noise counts too, and each interval holds its own.
        let (own, best) = (own_change?.interval?, best_change?.interval?);
        Some(own.low <= best.high && best.low <= own.high)
    }
}
