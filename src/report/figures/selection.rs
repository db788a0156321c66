//! Which charts each kind of result gets.

use super::figure::Illustration;
use super::patterns::Build;
use super::timeline::{self, Named};
use super::{changes, depths, fidelity, front, patterns, recall, sessions};
use crate::judge::Judged;
use crate::judge::cache::CacheResult;
use crate::judge::compare::Comparison;
use crate::judge::run::RunResult;
use crate::judge::sweep::{Ranking, Set};
use crate::measure::curve::Curve;
use crate::record::Record;

pub fn of(record: &Record, judged: &Judged) -> Vec<Illustration> {
    let own = Named { name: "", record };
    let figures = match judged {
        Judged::Run(run) => return of_ladders(std::slice::from_ref(&run.curve), &[(own, run)]),
        Judged::Cache(cache) => return of_caches(&[(own, cache)]),
        Judged::Compare(comparison) => of_comparison(record, comparison),
        Judged::Stress(stress) => {
            stress.rows.iter().filter_map(|row| sessions::figure(record, row)).collect()
        }
        Judged::Sweep(sweep) => {
            let set = Set { label: String::new(), rows: sweep.rows.clone() };
            let mut scored = indexmap::IndexMap::<_, Vec<_>>::new();
            sweep
                .rows
                .iter()
                .for_each(|row| scored.entry(row.label()).or_default().extend(&row.fidelity));
            let divergence = fidelity::figure(&Vec::from_iter(scored));
            front::of_ranking(&Ranking::of(&[set])).into_iter().chain(divergence).collect()
        }
    };
    figures.into_iter().chain(timeline::figures(&[own])).collect()
}

/// `curves` are those of the `runs` and of any imported files.
pub fn of_ladders(curves: &[Curve], runs: &[(Named, &RunResult)]) -> Vec<Illustration> {
    let recall = recall::figure(runs.iter().map(|(named, run)| (named.name, run.rows.as_slice())));
    let over_time = timeline::figures(&Vec::from_iter(runs.iter().map(|it| it.0)));
    let by_streams =
        runs.iter().filter_map(|(named, run)| depths::by_streams(named.name, &run.rows));
    by_streams.chain(depths::figures(curves)).chain(recall).chain(over_time).collect()
}

pub fn of_caches(results: &[(Named, &CacheResult)]) -> Vec<Illustration> {
    let builds: Vec<_> =
        results.iter().map(|(named, result)| Build::of(named.name, result)).collect();
    let own = patterns::grid(&builds).into_iter().chain(patterns::missed_tokens(&builds));
    own.chain(timeline::figures(&Vec::from_iter(results.iter().map(|it| it.0)))).collect()
}

fn of_comparison(record: &Record, comparison: &Comparison) -> Vec<Illustration> {
    let sides = || comparison.sides.iter();
    let builds: Vec<_> = sides()
        .map(|it| Build { name: &it.series.name, counts: it.patterns.clone(), is_watched: false })
        .collect();
    let curves: Vec<_> = sides().map(|side| Curve::of(&side.series)).collect();
    let live = record.run.plan.variants.iter().zip(&comparison.ladders);
    let mut figures = changes::figures(comparison);
    let scored = |name: &String| {
        let own = comparison.changes.iter().filter(|row| row.side == *name);
        (name.clone(), own.flat_map(|row| &row.fidelity).collect())
    };
    // It leads where the headline speaks of it.
    let place = if comparison.headline.departures.is_empty() { figures.len() } else { 0 };
    figures.splice(
        place..place,
        fidelity::figure(&Vec::from_iter(sides().map(|it| scored(&it.series.name)))),
    );
    figures.extend(patterns::grid(&builds));
    figures.extend(depths::of_comparison(&curves, comparison));
    figures
        .extend(recall::figure(live.map(|(server, rows)| (server.name.as_str(), rows.as_slice()))));
    figures
}
