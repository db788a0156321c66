//! `ctxdive report`: saved and imported results, with those of one kind drawn together.

use std::collections::HashSet;

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::Value;

use super::data::Data;
use super::details::{self, Details};
use super::document::{Paper, Section};
use super::figures::{self, Named};
use super::output::Deliverable;
use super::page::Page;
use super::privacy::Privacy;
use super::result::Report;
use super::{imported, sweep};
use crate::import::{Content, Imported, Input, Shape};
use crate::judge::Judged;
use crate::judge::cache::CacheResult;
use crate::judge::findings::Written;
use crate::judge::run::RunResult;
use crate::judge::sweep::{Ranking, Set};
use crate::measure::curve::Curve;
use crate::record::Shard;

/// The inputs, sorted by what can be drawn together.
#[derive(Default)]
struct Kinds<'a> {
    depths: Members,
    runs: Vec<(Named<'a>, &'a RunResult)>,
    curves: Vec<Curve>,
    caches: Members,
    cache_tests: Vec<(Named<'a>, &'a CacheResult)>,
    sweeps: Members,
    sets: Vec<Set>,
    shards: Vec<Shard>,
    alone: Vec<Section>,
    rows: Vec<Value>,
}

/// What each member of a group brings to its section.
#[derive(Default)]
struct Members {
    names: Vec<String>,
    subjects: Vec<String>,
    /// Each after the name of what it is about.
    findings: Vec<(String, Written)>,
    details: Vec<Details>,
}

/// `labelled` says that the names are the user's own.
pub fn of(mut inputs: Vec<Input>, labelled: bool) -> Result<Deliverable> {
    let facts = inputs.iter().flat_map(|input| match &input.content {
        Content::File(file) => file.facts.as_slice(),
        Content::Result(_) => &[],
    });
    let models: Vec<_> =
        facts.filter(|(fact, _)| *fact == "Model").map(|(_, model)| model.as_str()).collect();
    let privacy = Privacy::of(inputs.iter().filter_map(Input::record), &models);
    hide_in_names(&mut inputs, &privacy);
    if let [Input { name, content: Content::Result(record) }] = inputs.as_slice() {
        let mut output = Deliverable::of_result(&Report::of(record))?;
        output.document.sections[0].page.subjects.splice(0..0, labelled.then(|| name.clone()));
        return Ok(output);
    }
    let reports: Vec<_> = inputs.iter().map(|input| input.record().map(Report::of)).collect();
    let mut kinds = Kinds::default();
    for (Input { name, content }, report) in inputs.iter().zip(&reports) {
        if let Some(report) = report {
            kinds.add_result(name, report)?;
        } else if let Content::File(file) = content {
            kinds.add_file(name, file)?;
        }
    }
    let in_lines = kinds.sets.len() == inputs.len();
    let data = Data { value: std::mem::take(&mut kinds.rows).into(), in_lines };
    Ok(Deliverable {
        document: Paper { sections: kinds.sections(), privacy },
        data,
        own_file: None,
    })
}

fn missing(shards: &[Shard]) -> Option<String> {
    let count = shards.first().map(|shard| shard.in_use.unwrap_or(shard.count))?;
    let lacking =
        (1..=count).filter(|&number| shards.iter().all(|shard| shard.number != number)).count();
    (lacking > 0).then(|| {
        format!(" {lacking} of the {count} shards are missing, and the winner may be among them.")
    })
}

/// Tables clip long names, after which a host or a home folder in one would go unnoticed.
fn hide_in_names(inputs: &mut [Input], privacy: &Privacy) {
    let mut taken = HashSet::new();
    for (input, number) in inputs.iter_mut().zip(1..) {
        input.name = privacy.clean(&input.name);
        if !taken.insert(input.name.clone()) {
            input.name += &format!(" ({number})");
        }
        if let Content::File(file) = &mut input.content {
            file.series.iter_mut().for_each(|series| series.name = privacy.clean(&series.name));
        }
    }
}

impl<'a> Kinds<'a> {
    fn add_result(&mut self, name: &'a str, report: &'a Report) -> Result<()> {
        let record = report.record;
        let named = Named { name, record };
        match &report.judged {
            Judged::Run(run) => {
                self.add_curve(run.curve.clone().named(name))?;
                self.depths.add_result(named, report.page());
                self.runs.push((named, run));
            }
            Judged::Cache(result) => {
                self.add_rows(name, report.data()?.value);
                self.caches.add_result(named, report.page());
                self.cache_tests.push((named, result));
            }
            Judged::Sweep(result) => {
                self.add_rows(name, report.data()?.value);
                self.sets.push(Set { label: name.to_owned(), rows: result.rows.clone() });
                self.shards.extend(record.run.plan.sweep.as_ref().and_then(|sweep| sweep.shard));
                let unfinished =
                    (!result.has_ended).then(|| Written::caution("The sweep is not finished."));
                self.sweeps.findings.extend(unfinished.map(|said| (name.to_owned(), said)));
                self.sweeps.add_details(name, details::of(record));
            }
            Judged::Compare(_) | Judged::Stress(_) => {
                let mut data = report.data()?.value;
                self.add_rows(name, data.get_mut("changes").map(Value::take).unwrap_or(data));
                let mut section = report.section();
                section.page.subjects.insert(0, name.to_owned());
                self.alone.push(section);
            }
        }
        Ok(())
    }

    fn add_file(&mut self, name: &str, file: &Imported) -> Result<()> {
        let details = vec![Details { facts: file.facts.clone(), ..Details::default() }];
        let section = match &file.shape {
            Shape::Depths => {
                for series in &file.series {
                    self.add_curve(Curve::of(series))?;
                    self.depths.findings.extend(
                        series
                            .notes
                            .iter()
                            .map(|note| (series.name.clone(), Written::caution(note))),
                    );
                }
                let known = file
                    .facts
                    .iter()
                    .filter(|(fact, _)| ["Tool", "Commit", "Model"].contains(fact));
                let known: Vec<_> = known.map(|(_, fact)| fact.trim()).collect();
                let what = if known.is_empty() { "imported".into() } else { known.join(", ") };
                self.depths.subjects.push(format!("{name}: {what}"));
                self.depths.add_details(name, details);
                return Ok(());
            }
            Shape::Sweep(rows) => {
                self.add_rows(name, serde_json::to_value(rows)?);
                self.sets.push(Set { label: name.to_owned(), rows: rows.clone() });
                self.sweeps.add_details(name, Vec::new());
                return Ok(());
            }
            Shape::Blocks(settings) => imported::blocks(name, settings),
            Shape::Fork(states) => imported::fork(name, states),
        };
        for curve in file.series.iter().map(Curve::of) {
            self.add_rows(name, serde_json::to_value(curve.rows().collect::<Vec<_>>())?);
        }
        self.alone.push(Section { details, ..section });
        Ok(())
    }

    fn add_curve(&mut self, curve: Curve) -> Result<()> {
        self.add_rows(&curve.name, serde_json::to_value(curve.rows().collect::<Vec<_>>())?);
        self.curves.push(curve);
        Ok(())
    }

    /// A row that names itself keeps its name.
    fn add_rows(&mut self, name: &str, rows: Value) {
        let Value::Array(rows) = rows else { return };
        for mut row in rows {
            if let Some(row) = row.as_object_mut().filter(|row| !row.contains_key("name")) {
                row.shift_insert(0, "name".into(), name.into());
            }
            self.rows.push(row);
        }
    }

    fn sections(self) -> Vec<Section> {
        let mut sections = Vec::new();
        if !self.depths.names.is_empty() {
            let figures = figures::of_ladders(&self.curves, &self.runs);
            sections.push(Section {
                figures,
                ..self.depths.section(imported::depths(&self.curves), self.curves.len())
            });
        }
        if let count @ 1.. = self.caches.names.len() {
            let figures = figures::of_caches(&self.cache_tests);
            let page = imported::caches(&self.cache_tests);
            sections.push(Section { figures, ..self.caches.section(page, count) });
        }
        if let count @ 1.. = self.sets.len() {
            let ranking = Ranking::of(&self.sets);
            let figures = figures::of_ranking(&ranking);
            let mut page = sweep::page(&ranking);
            page.verdict.extend(missing(&self.shards));
            sections.push(Section { figures, ..self.sweeps.section(page, count) });
        }
        sections.into_iter().chain(self.alone).collect()
    }
}

impl Members {
    fn add_result(&mut self, Named { name, record }: Named, page: Page) {
        let said: Vec<_> =
            page.subjects.iter().chain([&page.verdict]).map(String::as_str).collect();
        self.subjects.push(format!("{name}: {}", said.join(". ")));
        self.findings.extend(page.findings.into_iter().map(|finding| (name.to_owned(), finding)));
        self.add_details(name, details::of(record));
    }

    fn add_details(&mut self, name: &str, details: Vec<Details>) {
        self.names.push(name.to_owned());
        for part in details.into_iter().filter(|part| !part.facts.is_empty()) {
            let title = if part.title.is_empty() {
                name.to_owned()
            } else {
                format!("{name}: {}", part.title)
            };
            self.details.push(Details { title, ..part });
        }
    }

    /// A finding that several of the `count` members share is said once.
    fn section(self, mut page: Page, count: usize) -> Section {
        let mut named = IndexMap::<_, Vec<_>>::new();
        self.findings
            .into_iter()
            .for_each(|(name, finding)| named.entry(finding).or_default().push(name));
        named.values_mut().for_each(Vec::dedup);
        // What sets a result apart comes before what all have in common.
        named.sort_by_key(|_, names| names.len() == count);
        page.findings.extend(named.into_iter().map(|(finding, names)| {
            if names.len() == count { finding } else { finding.about(&names.join(", ")) }
        }));
        page.subjects.extend(self.subjects);
        Section { page, figures: Vec::new(), details: self.details }
    }
}
