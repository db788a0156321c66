//! Combinations of values become servers to launch, with their baselines and fallbacks.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::table::{Baseline, SweepTable};
use super::template::{Template, names_in};
use crate::judge::sweep::SweepRow;
use crate::plan::access::public_variant;
use crate::plan::value::nearest;
use crate::plan::variant::from_table;
use crate::record::{
    CONCURRENCY, MOST_STREAMS, Setting, Shard, Values, Variant, setting_label, value_text,
};
use crate::secrets::{REDACTED, is_secret_name};

pub struct Candidate {
    pub variant: Variant,
    pub setting: Setting,
}

/// Baselines come first, and settings that share a launch stand side by side.
pub fn of(
    table: &SweepTable,
    streams: &[usize],
    shard: Option<&mut Shard>,
) -> Result<Vec<Candidate>> {
    let line = table.launch.as_deref().context("`launch` is missing; give the server's line")?;
    let launch = Template::new(from_table("", &table.server(line))?);
    let with_streams = |values: Values| {
        let written = values.get(CONCURRENCY).cloned().unwrap_or(1.into());
        let counts =
            streams.iter().map(|&count| count.into()).chain(streams.is_empty().then_some(written));
        counts.map(move |count| {
            values.clone().into_iter().chain([(CONCURRENCY.into(), count)]).collect()
        })
    };
    let combinations: Vec<Values> =
        table.combinations(&launch.names)?.into_iter().flat_map(with_streams).collect();
    let own_line = match &table.baseline {
        Some(Baseline::Line(line)) => {
            Some(baseline_template(table, line, &combinations).context("in `baseline`")?)
        }
        _ => None,
    };
    check_names(table, &launch, own_line.as_ref())?;

    let mut maker = Maker { table, secrets: Vec::new() };
    let mut pairs = Vec::new();
    for values in &combinations {
        let baseline = match &table.baseline {
            Some(Baseline::Values(fixed)) => {
                let mut values = values.clone();
                for (name, choices) in fixed {
                    ensure!(choices.0.len() == 1, "`baseline` takes one value for `{name}`");
                    values.insert(name.clone(), choices.0[0].clone());
                }
                Some(maker.make(&launch, &values, true)?)
            }
            _ => own_line.as_ref().map(|line| maker.make(line, values, true)).transpose()?,
        };
        pairs.push((maker.make(&launch, values, false)?, baseline));
    }
    // A combination that is its own baseline is measured once, as the baseline.
    pairs.retain(|(own, baseline)| {
        baseline.as_ref().is_none_or(|it| {
            it.variant.launch != own.variant.launch || it.variant.model != own.variant.model
        })
    });
    ensure!(!pairs.is_empty(), "every combination is the baseline; add values to `grid`");
    let (settings, baselines): (Vec<_>, Vec<_>) = share(pairs, shard)?.into_iter().unzip();
    let mut seen = HashSet::new();
    let all = baselines.into_iter().flatten().chain(settings);
    let distinct = all.filter(|candidate| seen.insert(candidate.variant.name.clone()));
    Ok(by_launch(distinct, |candidate| candidate).into_iter().flatten().collect())
}

/// A variable that the sweep varies is not part of a baseline whose line does not vary with it.
fn baseline_template(table: &SweepTable, line: &str, all: &[Values]) -> Result<Template> {
    let is_swept = |name: &str| {
        name != CONCURRENCY
            && names_in(line).all(|own| own != name)
            && all.iter().any(|values| values.get(name) != all[0].get(name))
    };
    let mut server = table.server(line);
    server.env.retain(|_, value| !names_in(&value.0).any(is_swept));
    from_table("", &server).map(Template::new)
}

fn check_names(table: &SweepTable, launch: &Template, baseline: Option<&Template>) -> Result<()> {
    let given = table.names();
    for template in [launch].into_iter().chain(baseline) {
        for name in template.names.iter().filter(|&name| name != CONCURRENCY) {
            if !given.contains(name.as_str()) {
                let unused =
                    given.iter().copied().filter(|&it| it != CONCURRENCY && !launch.has(it));
                let hint = nearest(name, unused).map(|it| format!("; did you mean {{{it}}}?"));
                bail!("{{{name}}} has no values in `grid` or `points`{}", hint.unwrap_or_default());
            }
        }
    }
    for name in given.into_iter().filter(|&name| name != CONCURRENCY) {
        ensure!(name != "port", "`port` takes no values: ctxdive fills {{port}} with a free one");
        ensure!(
            !SweepRow::has_key(name),
            "`{name}` is a key of sweep.jsonl, so a setting needs another name; the number of \
             streams at once is `{CONCURRENCY}`"
        );
        ensure!(launch.has(name), "`{name}` has values, but `launch` and `env` hold no {{{name}}}");
    }
    let sets_streams =
        matches!(&table.baseline, Some(Baseline::Values(fixed)) if fixed.contains_key(CONCURRENCY));
    ensure!(
        !sets_streams && !table.fallback.contains_key(CONCURRENCY),
        "`{CONCURRENCY}` belongs in `grid` or `points`: settings are ranked within each of its \
         values"
    );
    Ok(())
}

/// Deals whole launches out in turn, so that every share gets some of each part of the grid.
fn share<T>(pairs: Vec<(Candidate, T)>, shard: Option<&mut Shard>) -> Result<Vec<(Candidate, T)>> {
    let Some(&mut Shard { number, count, ref mut in_use }) = shard else { return Ok(pairs) };
    let launches = by_launch(pairs.into_iter(), |(candidate, _)| candidate);
    ensure!(
        number <= launches.len(),
        "shard {number}/{count} is empty: there are {} launches to share, so use no more shards",
        launches.len()
    );
    *in_use = Some(count.min(launches.len()));
    Ok(launches.into_iter().skip(number - 1).step_by(count).flatten().collect())
}

fn by_launch<T>(items: impl Iterator<Item = T>, of: fn(&T) -> &Candidate) -> Vec<Vec<T>> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for item in items {
        let key = of(&item).variant.launch.clone().map(|launch| (launch.words, launch.env));
        let place = *places.entry(key).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[place].push(item);
    }
    groups
}

struct Maker<'a> {
    table: &'a SweepTable,
    /// Numbered, so that settings that differ in a secret alone keep different names.
    secrets: Vec<Value>,
}

impl Maker<'_> {
    fn make(
        &mut self,
        template: &Template,
        given: &Values,
        is_baseline: bool,
    ) -> Result<Candidate> {
        let streams = value_text(&given[CONCURRENCY]).parse().ok();
        let streams =
            streams.filter(|count| (1..=MOST_STREAMS).contains(count)).with_context(|| {
                format!("`{CONCURRENCY}` must be a whole number from 1 to {MOST_STREAMS}")
            })?;
        let first = self.attempt(template, given, 0)?;
        let mut variant = Variant { concurrency: streams as usize, ..template.fill(&first)? };
        let mut values = first.clone();
        values.retain(|name, _| name != CONCURRENCY && given.contains_key(name));
        let values = self.public(values, template, &variant)?;
        variant.name = setting_label(&values, is_baseline);
        if streams > 1 {
            variant.name += &format!(" {CONCURRENCY}={streams}");
        }

        let mut fallbacks = Vec::new();
        let longest = self.table.fallback.values().map(|choices| choices.0.len()).max();
        for number in 1..=longest.unwrap_or(0) {
            let mut changed = self.attempt(template, given, number)?;
            let server = template.fill(&changed)?;
            let is_new = |launch: &_| {
                variant.launch.iter().chain(&variant.fallbacks).all(|tried| tried != launch)
            };
            if let Some(launch) = server.launch.clone().filter(is_new) {
                changed.retain(|name, value| first[name] != *value);
                fallbacks.push(self.public(changed, template, &server)?);
                variant.fallbacks.push(launch);
            }
        }
        Ok(Candidate { variant, setting: Setting { values, is_baseline, fallbacks } })
    }

    /// Each name starts at the setting's own value, if there is one, goes through its fallbacks,
    /// and stays at the last.
    fn attempt(&self, template: &Template, given: &Values, number: usize) -> Result<Values> {
        let value = |name: &String| {
            let fallbacks = self.table.fallback.get(name).into_iter().flat_map(|list| &list.0);
            let value = given.get(name).into_iter().chain(fallbacks).take(number + 1).last();
            let missing = || format!("{{{name}}} needs a value in `grid`, or in each of `points`");
            Ok((name.clone(), value.with_context(missing)?.clone()))
        };
        template.names.iter().map(value).collect()
    }

    fn public(
        &mut self,
        mut values: Values,
        template: &Template,
        server: &Variant,
    ) -> Result<Values> {
        for (name, value) in &mut values {
            // A variant's name is cleared of whatever is secret in its launch line.
            let named = Variant { name: value_text(value), ..server.clone() };
            if template.secret_names.contains(name) || public_variant(&named).name != named.name {
                let known = self.secrets.iter().position(|secret| secret == value);
                let index = known.unwrap_or(self.secrets.len());
                self.secrets.extend(known.is_none().then(|| value.clone()));
                *value = format!("{REDACTED}#{}", index + 1).into();
                continue;
            }
            ensure!(
                !(is_secret_name(name) && value.is_string()),
                "`{name}` is named like a secret, but would be stored where it stands; put it \
                 after a flag such as --api-key or in a variable such as HF_TOKEN, or rename it"
            );
        }
        Ok(values)
    }
}
