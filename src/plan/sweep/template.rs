//! A server with placeholders. Its lines are split into words before any value is put in, so a
//! value can neither split a word nor add one.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use indexmap::IndexSet;
use regex::{Captures, Regex};

use crate::plan::access::public_variant;
use crate::plan::variant::{ANY_PORT, root_url};
use crate::record::{PORT, Values, Variant, value_text};

/// JSON's braces hold quotes, so they never match. The first group catches the shell's `${name}`
/// and Jinja's `{{name}}`.
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"([${]?)\{([A-Za-z_][\w-]*)\}").expect("a valid pattern"));

pub struct Template {
    server: Variant,
    /// In the order in which they first appear.
    pub names: Vec<String>,
    /// Those that stand where a key or a password goes.
    pub secret_names: Vec<String>,
}

impl Template {
    pub fn new(server: Variant) -> Self {
        let (all, visible) = (occurrences(&server), occurrences(&public_variant(&server)));
        let count = |names: &[String], name| names.iter().filter(|other| *other == name).count();
        let names = Vec::from_iter(IndexSet::<_>::from_iter(all.iter().cloned()));
        let is_hidden = |name| count(&visible, name) < count(&all, name);
        let secret_names = names.iter().filter(|&name| is_hidden(name)).cloned().collect();
        Self { server, names, secret_names }
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name)
    }

    /// `values` must have every name.
    pub fn fill(&self, values: &Values) -> Result<Variant> {
        let mut server = self.server.clone();
        if let Some(launch) = &mut server.launch {
            // So that a flag can be switched off.
            let vanishes = |word: &String| !word.is_empty() && fill(word, values).is_empty();
            ensure!(!vanishes(&launch.words[0]), "an empty value leaves no program to start");
            launch.words.retain(|word| !vanishes(word));
        }
        texts(&mut server).for_each(|text| *text = fill(text, values));
        root_url(&server.url, ANY_PORT)?;
        Ok(server)
    }
}

pub fn names_in(text: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER.captures_iter(text).filter_map(|found| name(&found))
}

fn name<'a>(found: &Captures<'a>) -> Option<&'a str> {
    let (whole, [prefix, name]) = found.extract();
    (prefix.is_empty() && whole != PORT).then_some(name)
}

fn fill(text: &str, values: &Values) -> String {
    let replacement = |found: &Captures| match name(found) {
        Some(name) => value_text(&values[name]),
        None => found[0].to_owned(),
    };
    PLACEHOLDER.replace_all(text, replacement).into_owned()
}

fn occurrences(server: &Variant) -> Vec<String> {
    texts(&mut server.clone()).flat_map(|text| names_in(text).map(str::to_owned)).collect()
}

fn texts(server: &mut Variant) -> impl Iterator<Item = &mut String> {
    let launch = server.launch.iter_mut().flat_map(|launch| {
        launch.words.iter_mut().chain(launch.env.values_mut()).chain(&mut launch.stop)
    });
    launch.chain([&mut server.url]).chain(&mut server.model)
}
