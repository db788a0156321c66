//! What a reader should know about a comparison, beyond its lead.

use super::change::{Change, Word, gravest};
use super::changes::Changes;
use crate::judge::findings::{Finding, Remark, Versus, Written};
use crate::record::{Pattern, Side};

/// Nonces split into tokens differently, which moves a count by a few.
const COUNT_NOISE: f64 = 8.0;

pub struct SideFindings(pub Vec<Placed>);

pub struct Placed {
    /// The side that it is about, unless it says so itself.
    pub side: Option<(String, Where)>,
    pub finding: Finding,
}

#[derive(Clone, Copy)]
pub enum Where {
    Throughout,
    Depth(u64),
    Pattern(Pattern),
}

pub fn of(sides: &[Side], changes: &Changes) -> SideFindings {
    let baseline = &sides[0].series.name;
    let mut found = changes.gaps.clone();
    found.extend(changes.unmet_gates.iter().skip(1).map(|(side, gate)| Versus::UnmetGate {
        baseline: baseline.clone(),
        side: side.clone(),
        gate: *gate,
    }));
    for rows in changes.rows.chunk_by(|a, b| (&a.side, a.subject()) == (&b.side, b.subject())) {
        found.extend(of_topic(baseline, rows));
    }
    let names = |applies: &dyn Fn(&Side) -> bool| {
        let names: Vec<_> =
            sides.iter().filter(|it| applies(it)).map(|it| it.series.name.clone()).collect();
        Some(names).filter(|names| !names.is_empty())
    };
    let is_single = |Side { series, turns, .. }: &Side| {
        turns.is_empty()
            && changes.gated().filter(|row| row.metric.is_timed()).any(|row| {
                (row.side == series.name && row.candidate.summary.n == 1)
                    || (*baseline == series.name && row.baseline.summary.n == 1)
            })
    };
    found.extend(names(&is_single).map(Versus::SingleVisits));
    found.extend(names(&|side| side.setup.is_empty()).map(Versus::UnknownMethod));
    let notes = sides.iter().flat_map(|Side { series, .. }| {
        series.notes.iter().map(|note| Placed {
            side: Some((series.name.clone(), Where::Throughout)),
            finding: Finding::Quoted(Written::caution(note)),
        })
    });
    SideFindings(
        found
            .into_iter()
            .map(|it| Placed { side: None, finding: it.into() })
            .chain(notes)
            .collect(),
    )
}

/// `rows` are one side's on one subject. The table has them all, so each remark is made once.
fn of_topic(baseline: &str, rows: &[Change]) -> Vec<Versus> {
    // Beside a real loss, a small one is only its shallow end.
    let all_small = !rows.iter().any(|row| matches!(row.word, Word::Worse | Word::Better));
    let applies = |remark, row: &Change| match remark {
        // The headline tells of every departure.
        Remark::Worse => row.gated && row.word == Word::Worse && row.fidelity.is_none(),
        Remark::Better => row.gated && row.word == Word::Better,
        Remark::Wavers => row.gated && row.word == Word::Inconclusive && !row.metric.is_timed(),
        Remark::SmallMiss => {
            all_small
                && row.not_comparable.is_none()
                && row.extra_tokens.is_some_and(|extra| extra.abs() > COUNT_NOISE)
        }
        Remark::Unlike => row.not_comparable.is_some(),
        Remark::OtherClock => {
            row.gated && row.metric.is_timed() && row.baseline.source != row.candidate.source
        }
    };
    let once = |remark| {
        let chosen = rows.iter().filter(|row| applies(remark, row));
        let gravest = Box::new(gravest(chosen.clone())?.clone());
        Some(Versus::Rows {
            baseline: baseline.to_owned(),
            gravest,
            more: chosen.count() - 1,
            remark,
        })
    };
    use Remark::*;
    [Worse, Better, Wavers, SmallMiss, Unlike, OtherClock].into_iter().filter_map(once).collect()
}
