//! Results as github-action-benchmark's `customBiggerIsBetter` and `customSmallerIsBetter` read them.

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::import::{Content, Input};
use crate::judge::compare::sides_of;
use crate::measure::Spread;
use crate::measure::bounds::is_well_short;
use crate::measure::curve::Curve;
use crate::record::{Metric, PatternCount, Series, Source};
use crate::text::{counted, in_unit, short_depth, word};

/// The action joins one night's value to the next by its name.
#[derive(Serialize)]
struct Entry {
    name: String,
    unit: &'static str,
    value: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    range: Option<String>,
    extra: String,
}

/// One figure, and where it was measured.
type Placed = (Metric, String, Spread);

/// The action takes one direction a file. `labelled` says that the names are the user's own.
pub fn draw(inputs: &[Input], labelled: bool, higher_is_better: bool) -> Result<String> {
    let mut entries = Vec::new();
    for input in inputs {
        // A result folder's own name holds a time, so it would start a new chart each night.
        let own = (labelled || inputs.len() > 1).then_some(input.name.as_str());
        for (side, figures) in sides(input) {
            let owner: Vec<_> = match &input.content {
                Content::Result(_) => own.into_iter().chain(side.as_deref()).collect(),
                Content::File(_) => Vec::from_iter(side.as_deref().or(own)),
            };
            let wanted = figures.into_iter().filter(|(it, ..)| is_charted(*it, higher_is_better));
            entries.extend(wanted.map(|placed| Entry::new(&owner, placed)));
        }
    }
    ensure!(
        !entries.is_empty(),
        "the results hold no figure that is better when {}; try the other --format",
        if higher_is_better { "bigger" } else { "smaller" }
    );
    Ok(serde_json::to_string_pretty(&entries)? + "\n")
}

/// The rest, such as the tokens that a sample computed, describe the job and not the server.
fn is_charted(metric: Metric, higher_is_better: bool) -> bool {
    let about = metric.definition();
    about.higher_is_better == higher_is_better
        && (about.subject.is_some()
            || about.has_interval
            || about.has_limit
            || metric == Metric::TotalDecodeTps)
}

/// The figures of each server or setting, with its name if there are several.
fn sides(input: &Input) -> Vec<(Option<String>, Vec<Placed>)> {
    let of = |series: &Series, patterns: &[PatternCount]| {
        let figures = of_curve(&Curve::of(series)).into_iter();
        (series.name.clone(), figures.chain(patterns.iter().filter_map(of_pattern)).collect())
    };
    let all: Vec<_> = match &input.content {
        Content::Result(record) => {
            sides_of(record).iter().map(|side| of(&side.series, &side.patterns)).collect()
        }
        Content::File(file) => file.series.iter().map(|series| of(series, &[])).collect(),
    };
    let are_several = all.len() > 1;
    all.into_iter().map(|(name, figures)| (are_several.then_some(name), figures)).collect()
}

fn of_curve(curve: &Curve) -> Vec<Placed> {
    let mut figures = Vec::new();
    for metric in Metric::all() {
        let whole = curve.whole(metric).and_then(|visits| visits.spread(metric));
        figures.extend(whole.map(|spread| (metric, String::new(), spread)));
        figures.extend(curve.stages.values().filter_map(|stage| {
            let place = at(stage.target, stage.real_depth.map(|depth| depth as u64));
            Some((metric, place, stage.spread(metric)?))
        }));
    }
    figures
}

fn of_pattern(row: &PatternCount) -> Option<Placed> {
    let source = if row.inferred { Source::Inferred } else { Source::Server };
    let case = row.case.as_ref().map_or(String::new(), |case| format!(" ({case})"));
    let place = format!(" in {}{case}{}", row.pattern, at(row.depth, row.real_depth));
    Some((Metric::MissedTokens, place, Spread::of([source.of(row.missed_tokens? as f64)])?))
}

/// A stage that fell well short must not go on its target's chart, where it would look faster.
fn at(target: u64, reached: Option<u64>) -> String {
    let depth = reached.filter(|&depth| is_well_short(depth, target)).unwrap_or(target);
    format!(" at {}", short_depth(depth))
}

impl Entry {
    fn new(owner: &[&str], (metric, place, spread): Placed) -> Self {
        let (unit, figure_name) = (metric.definition().unit, format!("{}{place}", metric.key()));
        let Spread { median, min, max, n, source, .. } = spread;
        Self {
            name: [owner, &[figure_name.as_str()]].concat().join(": "),
            unit: unit.symbol(),
            value: median,
            range: (n > 1).then(|| format!("{} to {}", in_unit(min, unit), in_unit(max, unit))),
            extra: format!("{}, source: {}", counted(n, "value"), word(source)),
        }
    }
}
