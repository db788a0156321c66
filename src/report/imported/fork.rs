//! A prefix forked into suffixes that are computed in several ways.

use crate::import::fork::{self, ForkState, TimedWay};
use crate::report::document::Section;
use crate::report::figures::{Chart, Illustration, Plot, Point, Trace, axis};
use crate::report::page::{Page, Table};
use crate::text::{figure, grouped};

pub fn section(name: &str, states: &[ForkState]) -> Section {
    let rows: Vec<_> = states
        .iter()
        .flat_map(|state| state.ways().into_iter().map(move |way| (state, way)))
        .collect();
    let longest = fork::longest_phase(states).unwrap_or_default();
    let mut sentences: Vec<_> = (fork::shares(states, longest).into_iter())
        .map(|((way, baseline), [least, most])| {
            let (least, most) = (format!("{least:.2}"), format!("{most:.2}"));
            let share = if least == most { least } else { format!("{least} to {most}") };
            format!("{way} takes {share} of the {longest} time of {baseline}.")
        })
        .collect();
    if sentences.is_empty() {
        sentences.push("The file times only one way to compute the suffixes.".into());
    }
    sentences.push(agreement(states));

    let ms = |seconds: f64| figure(seconds * 1e3);
    let mut table = Table::default();
    table.add_names("state", 20, &rows, |(state, _)| state.state.clone());
    table.add_names("way", 20, &rows, |(_, way)| Some(way.name.into()));
    table.add("prefix", "tokens", &rows, |(state, _)| Some(grouped(state.prefix_tokens.0)));
    table.add("suffixes", "", &rows, |(state, _)| Some(state.suffix_lengths.len().to_string()));
    table.add("main phase", "ms", &rows, |(_, way)| way.phase(longest).map(|it| ms(it.median)));
    table.add("all phases", "ms", &rows, |(_, way)| way.total().map(|it| ms(it.median)));
    table.add("samples", "", &rows, |(_, way)| way.total().map(|it| it.n.to_string()));
    table
        .notes
        .push(format!("Times are medians, from the cached prefix. The main phase is {longest}."));
    let subjects = vec![format!("{name}: a cached prefix forked into suffixes")];
    let page =
        Page { verdict: sentences.join(" "), subjects, tables: vec![table], findings: Vec::new() };
    Section { page, figures: Vec::from_iter(chart(&rows)), details: Vec::new() }
}

fn agreement(states: &[ForkState]) -> String {
    let winners = match states.iter().map(|state| state.winners_match).collect::<Vec<_>>() {
        all if all.contains(&Some(false)) => "Different tokens win",
        all if all.contains(&None) => "It is not known whether the same tokens win",
        _ => "The same tokens win",
    };
    let deltas: Option<Vec<_>> =
        states.iter().map(|state| Some(state.max_probability_delta?.0)).collect();
    match deltas.into_iter().flatten().reduce(f64::max) {
        Some(delta @ 0.001..) => {
            format!("{winners}, and probabilities differ by at most {delta:.4}.")
        }
        Some(delta) => format!("{winners}, and probabilities differ by at most {delta:.1e}."),
        None => format!("{winners}."),
    }
}

fn chart(rows: &[(&ForkState, TimedWay)]) -> Option<Illustration> {
    let phases: indexmap::IndexSet<_> = rows.iter().flat_map(|(_, way)| way.phases()).collect();
    let traces = phases.into_iter().map(|phase| {
        let point = |(row, (_, way)): (usize, &(_, TimedWay))| {
            Some(Point::at(row as f64, way.phase(phase)?.median * 1e3))
        };
        Trace::new(phase, rows.iter().enumerate().filter_map(point).collect())
    });
    let chart = Chart::new(Plot::Bars, axis("way", ""), axis("time", "ms"), traces)?;
    let name = |(state, way): &(&ForkState, TimedWay)| {
        format!("{}, {}", state.state.clone().unwrap_or(grouped(state.prefix_tokens.0)), way.name)
    };
    let rows = rows.iter().map(name).collect();
    Some(Illustration::chart("Time by phase", "The median of each phase.", Chart { rows, ..chart }))
}
