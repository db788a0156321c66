//! Settings timed in mirrored blocks.

use crate::import::blocks::{self, BlockSetting};
use crate::import::contrasts::{self, Contrast};
use crate::judge::findings::Written;
use crate::report::document::Section;
use crate::report::figures::{Chart, Illustration, Plot, Point, Tone, Trace, axis};
use crate::report::labels::clipped_apart;
use crate::report::page::{Page, Table};
use crate::text::{figure, percent};

pub fn section(name: &str, settings: &[BlockSetting]) -> Section {
    let mut contrasts = contrasts::between(settings);
    let figures = Vec::from_iter(chart(&contrasts));
    let size = |contrast: &Contrast| (contrast.is_clear(), contrast.ratio.ln().abs());
    contrasts.sort_by(|a, b| size(b).0.cmp(&size(a).0).then(size(b).1.total_cmp(&size(a).1)));
    let mut findings: Vec<_> = contrasts.iter().map(describe).collect();
    let verdict = match contrasts.first() {
        Some(first) if first.is_clear() => findings.remove(0),
        Some(_) => "The blocks do not show that any setting is faster than another.".into(),
        None => "No two settings differ in just one thing, so none are compared.".into(),
    };
    findings.extend(blocks::least_steady(settings).map(|(setting, drift)| {
        format!(
            "A setting drifts by up to {} between its blocks ({}), so the machine was not steady.",
            percent(drift),
            setting.label
        )
    }));
    let subjects = vec![format!("{name}: {} settings timed in blocks", settings.len())];
    let findings = findings.into_iter().map(Written::caution).collect();
    let page = Page { verdict, subjects, tables: vec![table(settings)], findings };
    Section { page, figures, details: Vec::new() }
}

fn describe(contrast: &Contrast) -> String {
    let (own, baseline) = (&contrast.setting.label, &contrast.baseline.label);
    let gap = percent(contrast.gap);
    match contrast.interval {
        Some(it) if contrast.is_clear() && it.high < 1.0 => {
            format!("{own} takes {:.2} to {:.2} of the time of {baseline}.", it.low, it.high)
        }
        Some(it) if contrast.is_clear() => {
            format!("{own} takes {:.2} to {:.2} times as long as {baseline}.", it.low, it.high)
        }
        Some(it) => format!(
            "{own} against {baseline} is inconclusive, although the means differ by {gap}: it \
             takes {:.2} to {:.2} times as long.",
            it.low, it.high
        ),
        None => format!(
            "{own} against {baseline} is inconclusive: the means differ by {gap}, but one block \
             says nothing of the noise."
        ),
    }
}

fn table(settings: &[BlockSetting]) -> Table {
    let mean =
        |summary: Option<blocks::BlockSummary>| summary.map(|summary| figure(summary.mean.0));
    let mut table = Table::default();
    table.add("setting", "", settings, |_| Some(String::new()));
    table.add("prompts", "", settings, |it| {
        Some(if it.zero_reuse { "cold" } else { "cached" }.into())
    });
    table.add("first token", "s", settings, |it| it.mean().map(figure));
    table.add("drift", "", settings, |it| it.drift().map(percent));
    table.add("prefill", "tok/s", settings, |it| Some(mean(it.prefill_tps)? + "*"));
    table.add("answers", "right", settings, |it| {
        Some(format!("{}/{}", it.fields_all_correct?.0, it.n?.0))
    });
    table.add("CPU", "s", settings, |it| mean(it.cpu_seconds));
    table.add("disk", "MB", settings, |it| it.io_mb.map(|read| format!("{:.0}", read.mean.0)));
    let room = table.room().max(12);
    table.columns[0].cells =
        clipped_apart(&Vec::from_iter(settings.iter().map(|it| &it.label)), room);
    table.notes.push(
        "Figures are means. Drift is the slowest block over the fastest. Intervals are at 95%, by \
         a pooled t on the logs of the block means. * marks the file's own figure."
            .into(),
    );
    table
}

fn chart(contrasts: &[Contrast]) -> Option<Illustration> {
    let change = |ratio: f64| (ratio - 1.0) * 100.0;
    let words = [("faster", Tone::Good), ("slower", Tone::Bad), ("inconclusive", Tone::Neutral)];
    let mut traces = words.map(|(word, tone)| Trace::toned(word, tone));
    for (row, contrast) in contrasts.iter().enumerate() {
        let word = if contrast.is_clear() { usize::from(contrast.ratio > 1.0) } else { 2 };
        traces[word].points.push(Point {
            range: contrast.interval.map(|it| [change(it.low), change(it.high)]),
            label: format!("against {}", contrast.baseline.label),
            ..Point::at(row as f64, change(contrast.ratio))
        });
    }
    let chart =
        Chart::new(Plot::Intervals, axis("setting", ""), axis("change in time", "%"), traces)?;
    let rows = contrasts.iter().map(|contrast| contrast.difference.clone()).collect();
    let caption = "Between settings that differ in one thing, with 95% intervals.";
    Some(Illustration::chart("Time to first token", caption, Chart { rows, ..chart }))
}
