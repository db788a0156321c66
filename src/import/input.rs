//! The paths given to `ctxdive report`, read and named.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};

use super::imported::Imported;
use crate::record::{Record, read_record};

pub struct Input {
    pub name: String,
    pub content: Content,
}

pub enum Content {
    Result(Box<Record>),
    File(Imported),
}

impl Input {
    /// `labels` are for the paths in order, and may be none.
    pub fn read_all(paths: &[PathBuf], labels: &[String]) -> Result<Vec<Self>> {
        ensure!(
            labels.is_empty() || labels.len() == paths.len(),
            "there are {} paths but {} labels; give one --label for each path, in their order",
            paths.len(),
            labels.len()
        );
        ensure!(labels.iter().all(|label| !label.trim().is_empty()), "a --label is empty");
        ensure!(are_distinct(labels), "two paths have the same --label");
        let mut seen = HashSet::new();
        for path in paths {
            let is_new = path.canonicalize().map_or(true, |real| seen.insert(real));
            ensure!(is_new, "{} is given twice", path.display());
        }
        let names = if labels.is_empty() { names(paths) } else { labels.to_vec() };
        let read = |(path, name): (&PathBuf, String)| {
            let content = match path.is_dir() {
                true => Content::Result(Box::new(read_record(path)?)),
                false => Content::File(super::read(path, &name)?),
            };
            Ok(Self { name, content })
        };
        paths.iter().zip(names).map(read).collect()
    }

    pub fn record(&self) -> Option<&Record> {
        match &self.content {
            Content::Result(record) => Some(record),
            Content::File(_) => None,
        }
    }
}

fn are_distinct(names: &[String]) -> bool {
    names.iter().collect::<HashSet<_>>().len() == names.len()
}

/// The shortest names that tell the paths apart.
fn names(paths: &[PathBuf]) -> Vec<String> {
    let own = |path: &PathBuf| match path.is_dir() {
        true => last_part(path).unwrap_or("result".into()),
        false => super::name_of(path),
    };
    // The folders of a full path may name its owner.
    let with_folder = |path: &PathBuf| {
        let folder = path.parent().filter(|folder| !is_home(folder)).and_then(last_part);
        folder.map_or(own(path), |folder| format!("{folder}/{}", own(path)))
    };
    let choices: [Vec<_>; 2] =
        [paths.iter().map(own).collect(), paths.iter().map(with_folder).collect()];
    let numbered = || {
        paths.iter().zip(1..).map(|(path, number)| format!("{} ({number})", own(path))).collect()
    };
    choices.into_iter().find(|names| are_distinct(names)).unwrap_or_else(numbered)
}

fn last_part(path: &Path) -> Option<String> {
    match path.components().next_back()? {
        Component::Normal(name) => Some(name.to_string_lossy().into_owned()),
        _ => None,
    }
}

fn is_home(folder: &Path) -> bool {
    let above = folder.parent().and_then(last_part);
    std::env::home_dir().is_some_and(|home| home == folder)
        || above.is_some_and(|above| above == "home" || above == "Users")
}
