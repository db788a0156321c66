//! Speed against depth, for one imported ladder or for several results side by side.

use crate::measure::curve::Curve;
use crate::record::Metric;
use crate::report::columns;
use crate::report::labels::clipped_apart;
use crate::report::page::{Page, Table};
use crate::text::{figure, sentence, short_depth};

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
    let (name, (depth, last)) = (metric.definition().label, values.next_back()?);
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
    Some(sentence(&format!("{}, {} {speeds}", at(shared[0].0), metric.definition().label)))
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
    let get = |(depth, curve): &(u64, &Curve), metric| curve.get(*depth, metric);
    let count = |metric| move |row: &_| Some(columns::cell(metric, get(row, metric)?));
    table.add("depth", "tokens", &rows, count(Metric::Depth));
    if curves.len() == 1 {
        table.add("reused", "tokens", &rows, count(Metric::ReusedTokens));
    }
    columns::add(&mut table, &rows, |_| true, get);
    columns::explain(&mut table, &rows, get);
    if curves.len() > 1 {
        table.notes.push("These are medians: `ctxdive compare` judges whether they differ.".into());
        let room = table.room().max(12);
        table.columns[1].cells =
            clipped_apart(&Vec::from_iter(rows.iter().map(|(_, it)| &it.name)), room);
    }
    table
}
