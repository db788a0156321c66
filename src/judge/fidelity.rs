//! Whether a side would say what the baseline says.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::measure::bounds::is_well_short;
use crate::measure::choices::Agreement;
use crate::measure::statistics::{Interval, Summary};
use crate::record::{Scores, Scoring, Unscored};

/// Other batches often give the very same numbers, where other kernels would not.
pub const LEAST_FLOOR: f64 = 0.001;
/// A divergence differs from this many times the floor on.
pub const WELL_ABOVE: f64 = 3.0;
/// A smaller loss in the right token's probability is not worth the word `worse`.
const LEAST_LOSS: f64 = 0.01;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Likeness {
    Same,
    Differs,
    Worse,
}

/// A side against the baseline, at one depth.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Fidelity {
    pub target: u64,
    pub depth: u64,
    pub word: Likeness,
    /// The mean over the positions of a lower bound on the KL divergence, in nats.
    pub divergence: f64,
    /// Of that mean, at 95%.
    pub interval: Interval,
    /// The same figure for a harmless change: one server against itself, in other batches.
    pub floor: Option<f64>,
    /// The share of positions at which the likeliest token is the same.
    pub top_agrees: f64,
    /// The right token's mean probability where an early passage is repeated.
    pub baseline_right: Option<f64>,
    pub right: Option<f64>,
    pub positions: usize,
}

/// Why two sides are not compared, at some depths or at all.
#[derive(Clone, Debug, PartialEq)]
pub enum Inapplicable {
    Unscored { is_the_baseline: bool, reason: Unscored },
    OtherTokens,
    OtherText,
}

/// One side's own scores at a depth.
pub fn floor(scores: &Scores) -> Option<f64> {
    let again =
        scores.positions.iter().filter_map(|it| Agreement::of(&it.choices, it.again.as_ref()?));
    Some(Summary::of(again.map(|it| it.divergence))?.mean)
}

pub fn right(scores: &Scores) -> Option<f64> {
    Some(Summary::of(scores.positions.iter().filter_map(|it| it.right))?.mean)
}

/// Every depth that can be compared, and why any other cannot.
pub fn against(baseline: &Scoring, side: &Scoring) -> (Vec<Fidelity>, Option<Inapplicable>) {
    let pairs = baseline.depths.iter().filter_map(|ours| Some((ours, side.at(ours.target)?)));
    let (mut rows, mut why_not) = (Vec::new(), None);
    for (ours, theirs) in pairs {
        match Fidelity::of(ours, theirs) {
            Ok(row) => rows.push(row),
            Err(reason) => why_not = why_not.or(Some(reason)),
        }
    }
    let unscored = |scoring: &Scoring, is_the_baseline| {
        Some(Inapplicable::Unscored { is_the_baseline, reason: scoring.ended_by? })
    };
    (rows, unscored(baseline, true).or(unscored(side, false)).or(why_not))
}

impl Fidelity {
    fn of(ours: &Scores, theirs: &Scores) -> Result<Self, Inapplicable> {
        let pairs = || ours.positions.iter().zip(&theirs.positions);
        let counts = || pairs().filter_map(|(a, b)| a.prompt_tokens.zip(b.prompt_tokens));
        if ours.text != theirs.text {
            return Err(Inapplicable::OtherText);
        } else if ours.is_in_a_reply != theirs.is_in_a_reply || counts().any(|(a, b)| a != b) {
            return Err(Inapplicable::OtherTokens);
        }
        let agreements: Vec<_> =
            pairs().filter_map(|(a, b)| Agreement::of(&a.choices, &b.choices)).collect();
        let divergences: Vec<_> = agreements.iter().map(|it| it.divergence).collect();
        let (divergence, interval) = Summary::of(divergences.iter().copied())
            .map(|all| all.mean)
            .zip(Interval::of_mean(&divergences))
            .ok_or(Inapplicable::OtherText)?;
        let floor = floor(ours).or(floor(theirs));
        let gains: Vec<_> = pairs().filter_map(|(a, b)| Some(b.right? - a.right?)).collect();
        let (baseline_right, right) = (right(ours), right(theirs));
        let lost_the_right_tokens = Interval::of_mean(&gains).is_some_and(|it| it.high < 0.0)
            && right.map(|right| right + LEAST_LOSS) < baseline_right;
        let noise = floor.unwrap_or(0.0).max(LEAST_FLOOR);
        let word = match divergence > WELL_ABOVE * noise && interval.low > noise {
            false => Likeness::Same,
            true if lost_the_right_tokens => Likeness::Worse,
            true => Likeness::Differs,
        };
        let agreeing = agreements.iter().filter(|it| it.same_winner).count();
        Ok(Self {
            target: ours.target,
            depth: ours.depth,
            word,
            divergence,
            interval,
            floor,
            top_agrees: agreeing as f64 / agreements.len() as f64,
            baseline_right,
            right,
            positions: agreements.len(),
        })
    }

    pub fn shown_depth(&self) -> u64 {
        if is_well_short(self.depth, self.target) { self.depth } else { self.target }
    }
}

/// Where one side departs from the baseline.
#[derive(Clone, Debug)]
pub struct Departure {
    pub side: String,
    /// The one with the gravest word, and among those the deepest.
    pub gravest: Fidelity,
    pub extent: Extent,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Extent {
    Everywhere,
    From(u64),
    OnlyAt(Vec<u64>),
}

impl Departure {
    /// `rows` ascend. None if all are the same.
    pub fn of(side: &str, rows: &[&Fidelity]) -> Option<Self> {
        let first = rows.iter().position(|row| row.word != Likeness::Same)?;
        let apart: Vec<_> = rows.iter().filter(|row| row.word != Likeness::Same).collect();
        let extent = match rows.len() - first == apart.len() && rows.len() > 1 {
            true if first == 0 => Extent::Everywhere,
            true => Extent::From(rows[first].shown_depth()),
            false => Extent::OnlyAt(apart.iter().map(|row| row.shown_depth()).collect()),
        };
        let gravest = (*apart.into_iter().max_by_key(|row| row.word)?).clone();
        Some(Self { side: side.to_owned(), gravest, extent })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::ScoredPosition;

    /// The right token has this chance, and had that when it was scored again.
    fn scores(chance: f64, again: f64) -> Scores {
        let choices = |chance: f64| vec![(1, chance), (2, 1.0 - chance)];
        let position = ScoredPosition {
            prompt_tokens: Some(100),
            choices: choices(chance),
            right: Some(chance),
            again: Some(choices(again)),
        };
        Scores {
            target: 100,
            document_bytes: 400,
            text: 7,
            depth: 100,
            is_in_a_reply: false,
            wall_s: 0.0,
            computed_tokens: None,
            positions: vec![position; 32],
        }
    }

    #[test]
    fn the_word_follows_from_the_baselines_floor_and_the_right_token() {
        for (baseline, side, word) in [
            (scores(0.8, 0.8), scores(0.8, 0.8), Likeness::Same),
            (scores(0.8, 0.8), scores(0.79, 0.79), Likeness::Same),
            (scores(0.8, 0.8), scores(0.9, 0.9), Likeness::Differs),
            (scores(0.8, 0.8), scores(0.7, 0.7), Likeness::Worse),
            (scores(0.8, 0.7), scores(0.7, 0.7), Likeness::Same),
            (scores(0.8, 0.8), scores(0.7, 0.6), Likeness::Worse),
        ] {
            assert_eq!(Fidelity::of(&baseline, &side).unwrap().word, word);
        }
    }

    #[test]
    fn other_text_or_other_tokens_get_no_word() {
        let (ours, mut recounted) = (scores(0.8, 0.8), scores(0.8, 0.8));
        recounted.positions[5].prompt_tokens = Some(101);
        let why = |theirs| Fidelity::of(&ours, &theirs).unwrap_err();
        assert_eq!(why(recounted), Inapplicable::OtherTokens);
        assert_eq!(why(Scores { text: 8, ..ours.clone() }), Inapplicable::OtherText);
    }

    #[test]
    fn from_a_depth_on_is_said_only_if_every_deeper_one_differs() {
        use Likeness::*;
        let extent = |words: [Likeness; 3]| {
            let row = Fidelity::of(&scores(0.8, 0.8), &scores(0.8, 0.8)).unwrap();
            let rows: Vec<_> = (1..)
                .zip(words)
                .map(|(target, word)| Fidelity { target, word, ..row.clone() })
                .collect();
            Departure::of("B", &Vec::from_iter(&rows)).map(|it| it.extent)
        };
        assert_eq!(extent([Same, Same, Same]), None);
        assert_eq!(extent([Same, Differs, Worse]), Some(Extent::From(2)));
        assert_eq!(extent([Same, Differs, Same]), Some(Extent::OnlyAt(vec![2])));
        assert_eq!(extent([Worse, Differs, Worse]), Some(Extent::Everywhere));
    }
}
