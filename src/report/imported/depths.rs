//! Speed against depth, for one imported ladder or for several results side by side.

use std::collections::BTreeSet;

use crate::analysis::compare::about;
use crate::analysis::curve::Curve;
use crate::analysis::rates::Spread;
use crate::record::{Metric, Source};
use crate::report::page::{INFERRED, Page, Table, clipped, marked};
use crate::text::{duration, figure, grouped, percent, sentence, short_depth};

/// The first of these that the results have leads the page.
const HEADLINES: [Metric; 4] =
    [Metric::DecodeTps, Metric::PrefillTps, Metric::ColdPrefillTps, Metric::ClimbTps];

pub fn page(curves: &[Curve]) -> Page {
    let verdict = HEADLINES.into_iter().find_map(|metric| match curves {
        [only] => alone(only, metric),
        _ => side_by_side(curves, metric),
    });
    let measured = curves.iter().filter(|curve| !curve.stages.is_empty()).count();
    let verdict = verdict.unwrap_or_else(|| match measured {
        0 => "Nothing was measured.".into(),
        1 => "No speeds can be set side by side.".into(),
        _ => "The results have no speed at a depth in common.".into(),
    });
    Page {
        verdict,
        tables: Vec::from_iter((measured > 0).then(|| table(curves))),
        ..Page::default()
    }
}

fn at(depth: u64) -> String {
    if depth == 0 { "at depth 0".into() } else { format!("at {}", short_depth(depth)) }
}

fn alone(curve: &Curve, metric: Metric) -> Option<String> {
    let mut values = curve.values(metric);
    let (name, (depth, last)) = (about(metric).name, values.next_back()?);
    let end = format!("{} tok/s {}", figure(last.median), at(depth));
    Some(sentence(&match values.next() {
        Some((start, first)) => {
            let way = if last.median < first.median { "falls" } else { "goes" };
            format!("{name} {way} from {} tok/s {} to {end}", figure(first.median), at(start))
        }
        None => format!("{name} runs at {end}"),
    }))
}

/// At the deepest target that the most results share.
fn side_by_side(curves: &[Curve], metric: Metric) -> Option<String> {
    let mut all: Vec<_> = curves
        .iter()
        .flat_map(|curve| curve.values(metric).map(|(depth, it)| (depth, it.median, &curve.name)))
        .collect();
    all.sort_by_key(|(depth, ..)| *depth);
    let shared = all.chunk_by(|a, b| a.0 == b.0).max_by_key(|shared| shared.len())?;
    let said =
        |(_, speed, name): &(u64, f64, &String)| format!("{} tok/s for {name}", figure(*speed));
    let by_speed = |a: &&(u64, f64, &String), b: &&(u64, f64, &String)| a.1.total_cmp(&b.1);
    let speeds = match shared {
        [_] => return None,
        [a, b] => format!("runs at {} and {}", said(a), said(b)),
        _ => format!(
            "ranges from {} to {}",
            said(shared.iter().min_by(by_speed)?),
            said(shared.iter().max_by(by_speed)?)
        ),
    };
    Some(sentence(&format!("{}, {} {speeds}", at(shared[0].0), about(metric).name)))
}

fn table(curves: &[Curve]) -> Table {
    let mut rows: Vec<_> = curves
        .iter()
        .flat_map(|curve| curve.stages.keys().map(move |&depth| (depth, curve)))
        .collect();
    rows.sort_by_key(|(depth, _)| *depth);
    let mut table = Table::default();
    table.add("target", "", &rows, |(depth, _)| Some(short_depth(*depth)));
    table.add("result", "", &rows, |_| (curves.len() > 1).then(String::new));
    let mut add = |name, unit, metric, show: fn(f64) -> String| {
        let cell = |spread: Spread| {
            let star = if spread.source == Source::Reported && unit == "tok/s" { "*" } else { "" };
            marked(show(spread.median), Some(spread.source)) + star
        };
        table.add(name, unit, &rows, |(depth, curve)| curve.get(*depth, metric).map(cell))
    };
    let count = |tokens: f64| grouped(tokens.round() as u64);
    add("depth", "tokens", Metric::Depth, count);
    if curves.len() == 1 {
        add("reused", "tokens", Metric::ReusedTokens, count);
    }
    add("missed", "tokens", Metric::MissedTokens, count);
    let climbs = add("climb", "tok/s", Metric::ClimbTps, figure);
    let is_cold = add("cold", "tok/s", Metric::ColdPrefillTps, figure);
    let prefills = add("prefill", "tok/s", Metric::PrefillTps, figure);
    add("decode", "tok/s", Metric::DecodeTps, figure);
    add("first", "token", Metric::TtftS, duration);
    add("cold first", "token", Metric::ColdTtftS, duration);
    add("drafts", "taken", Metric::DraftAcceptRate, percent);
    let has = |mark| table.rows().flatten().any(|cell| cell.contains(mark));
    let notes = [
        (climbs, "Climb is the prefill on the way up to the depth.".into()),
        (is_cold, "Cold is the prefill of the whole prompt from nothing.".into()),
        (prefills, format!("Prefill is for {} tokens computed at the depth.", computed(curves))),
        (has('~'), INFERRED.into()),
        (has('*'), "* marks another tool's own figure, which could not be recomputed.".into()),
        (
            curves.len() > 1,
            "These are medians: `ctxdive compare` judges whether they differ.".into(),
        ),
    ];
    table.notes = notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note).collect();
    if curves.len() > 1 {
        let room = table.room().max(12);
        table.columns[1].cells = rows.iter().map(|(_, curve)| clipped(&curve.name, room)).collect();
    }
    table
}

fn computed(curves: &[Curve]) -> String {
    let counts = curves.iter().flat_map(|curve| curve.values(Metric::PrefillTokens));
    let counts: BTreeSet<_> = counts.map(|(_, count)| count.median.round() as u64).collect();
    match counts.first().zip(counts.last()) {
        Some((least, most)) if least < most => format!("{} to {}", grouped(*least), grouped(*most)),
        Some((only, _)) => grouped(*only),
        None => "a few hundred".into(),
    }
}
