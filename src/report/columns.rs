//! Table columns from the metrics' definitions.

use super::page::Table;
use crate::measure::Figure;
use crate::record::{Column, Metric, Shown, Source, Unit};
use crate::text::{grouped, in_unit, list};

/// A value with the mark of where it comes from.
pub fn cell(metric: Metric, Figure { value, source }: Figure) -> String {
    let about = metric.definition();
    let shown = in_unit(value, about.unit);
    match source {
        Source::Inferred if about.inferred_is_a_floor => format!("≥{shown}"),
        Source::Inferred => format!("~{shown}"),
        Source::Reported if about.unit == Unit::TokensPerSecond => format!("{shown}*"),
        _ => shown,
    }
}

/// Adds those of the chosen metrics that are known and matter in these rows, with their notes.
pub fn add<Row>(
    table: &mut Table,
    rows: &[Row],
    is_chosen: impl Fn(Metric) -> bool,
    get: impl Fn(&Row, Metric) -> Option<Figure>,
) {
    let with_column = |metric: Metric| Some((metric, metric.definition().column?));
    let mut columns: Vec<_> =
        Metric::all().filter(|&it| is_chosen(it)).filter_map(with_column).collect();
    columns.sort_by_key(|(_, column)| column.place);
    for (metric, Column { heading: [name, unit], shown, note, .. }) in columns {
        let value = |row: &Row, metric: Metric| {
            let figure = get(row, metric).or_else(|| get(row, metric.definition().when_cold?));
            figure.map(|figure| figure.value)
        };
        let mut values = rows.iter().filter_map(|row| value(row, metric));
        let matters = match shown {
            Shown::Always => true,
            Shown::WhereAbove(high, low, times, by) => rows.iter().any(|row| {
                value(row, high)
                    .zip(value(row, low))
                    .is_some_and(|(high, low)| high > (low * times).max(low + by))
            }),
            Shown::WhereOver(least) => values.any(|value| value > least),
            Shown::WhereGrowing(by) => values
                .next()
                .is_some_and(|first| values.any(|later| later > (first * 1.25).max(first + by))),
        };
        if matters && table.add(name, unit, rows, |row| Some(cell(metric, get(row, metric)?))) {
            table.notes.extend(note.map(str::to_owned));
        }
    }
}

/// What the prefill and the first token are for, and whose clock timed the rates.
pub fn explain<Row>(table: &mut Table, rows: &[Row], get: impl Fn(&Row, Metric) -> Option<Figure>) {
    let any = |metric| rows.iter().any(|row| get(row, metric).is_some());
    let at_depth = rows
        .iter()
        .filter(|row| get(row, Metric::PrefillTps).or(get(row, Metric::TtftS)).is_some());
    let computed =
        at_depth.filter_map(|row| Some(get(row, Metric::PrefillTokens)?.value.round() as u64));
    if let Some((least, most)) = computed.clone().min().zip(computed.max()) {
        let tokens = if least == most {
            grouped(most)
        } else {
            format!("{} to {}", grouped(least), grouped(most))
        };
        let each = if any(Metric::TotalDecodeTps) { " in each stream" } else { "" };
        table.notes.push(format!(
            "Prefill and first token are for {tokens} tokens computed at the depth{each}."
        ));
    }
    let is_by_the_client = |metric: &Metric| {
        let about = metric.definition();
        about.unit == Unit::TokensPerSecond
            && about.subject.is_some()
            && rows
                .iter()
                .any(|row| get(row, *metric).is_some_and(|it| it.source == Source::Client))
    };
    let labels = Metric::all().filter(is_by_the_client).map(|it| it.definition().label.to_owned());
    table.notes.extend(list(labels).map(|rates| format!("The client's clock timed {rates}.")));
    table.explain_marks();
}
