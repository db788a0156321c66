//! A sweep: a line for each setting and repeat.

use anyhow::Result;
use serde::Deserialize;

use super::number::{Amount, Count};
use super::rows::Row;
use super::settings::{Distinct, Settings};
use super::{Imported, Place, Shape, series};
use crate::record::{Metric, Source};

#[derive(Deserialize)]
struct Line {
    error: Option<String>,
    repeat: Option<Count>,
    depth: Option<Count>,
    speed_tok_s: Option<Amount>,
}

pub fn read(name: &str, rows: &[Row]) -> Result<Imported> {
    let (mut distinct, mut all) = (Distinct::default(), Vec::new());
    for row in rows {
        let line: Line = row.parse()?;
        if line.error.is_some() {
            continue;
        }
        let keys = row.parse::<Settings>()?.into_iter().take_while(|(key, _)| key != "error");
        let number =
            distinct.number(keys.filter(|(key, _)| key != "index" && key != "repeat").collect());
        all.resize_with(distinct.settings.len(), || series(String::new()));
        let visit = line.repeat.unwrap_or_default().0 as usize;
        let place = Place { visit, depth: line.depth.unwrap_or_default().0 };
        place.add(
            &mut all[number],
            Metric::DecodeTps,
            Source::Reported,
            line.speed_tok_s.map(Amount::get),
        );
    }
    all.iter_mut().zip(distinct.names(name)).for_each(|(series, name)| series.name = name);
    Ok(Imported { series: all, shape: Shape::Sweep, facts: Vec::new() })
}
