//! What the user calls a side becomes a server to measure, or the numbers of a saved result.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::flags::{TypedSide, TypedSides};
use crate::import;
use crate::judge::compare::sides_of;
use crate::plan::file::File;
use crate::plan::tables::ServerTable;
use crate::plan::variant;
use crate::record::{Folder, Plan, PlannedSide, Side, Variant, read_record};
use crate::text::numbered;

/// The files of a result folder that stand for the whole of it.
const OWN_FILES: [&str; 7] = [
    "run.json",
    "journal.jsonl",
    "stages.json",
    "cache.json",
    "stress.json",
    "compare.json",
    "sweep.jsonl",
];

#[derive(Default)]
pub struct Sides {
    pub planned: Vec<PlannedSide>,
    pub variants: Vec<Variant>,
    /// How the first saved side was measured, if ctxdive measured it.
    pub saved_plan: Option<Plan>,
}

impl Sides {
    pub fn of(typed: &TypedSides, baseline: Option<&str>, file: &File) -> Result<Self> {
        let mut sides = Self::default();
        for side in &typed.0 {
            match side {
                TypedSide::Launch(line) => {
                    let table =
                        ServerTable { launch: Some(line.clone()), ..ServerTable::default() };
                    let letter = ('A'..='Z').cycle().nth(sides.planned.len()).unwrap_or_default();
                    sides.add_live(
                        variant::from_table(&letter.to_string(), &table).context("in --launch")?,
                    );
                }
                // An entry often shares its name with the folder that holds its build.
                TypedSide::Named(name) if !file.servers.contains_key(name) && is_path(name) => {
                    sides.add_saved(Path::new(name))?;
                }
                TypedSide::Named(name) => sides.add_live(variant::named(Some(name), file)?),
            }
        }
        ensure!(
            sides.planned.len() >= 2,
            "name at least two sides, the baseline first, as in `ctxdive compare localhost:8080 \
             localhost:8081`"
        );
        if let Some(baseline) = baseline {
            let names = sides.names();
            let at = names.iter().position(|name| *name == baseline).with_context(|| {
                format!("--baseline names no side; they are: {}", names.join(", "))
            })?;
            sides.planned[..=at].rotate_right(1);
        }
        Ok(sides)
    }

    fn names(&self) -> Vec<&str> {
        let names = self.planned.iter().map(|side| match side {
            PlannedSide::Live(variant) => &*self.variants[*variant].name,
            PlannedSide::Saved(side) => &side.series.name,
        });
        names.collect()
    }

    fn add_live(&mut self, server: Variant) {
        let name = self.unique(&server.name);
        self.planned.push(PlannedSide::Live(self.variants.len()));
        self.variants.push(Variant { name, ..server });
    }

    fn add_saved(&mut self, path: &Path) -> Result<()> {
        ensure!(path.exists(), "there is no saved result at {}", path.display());
        let is_own_file = OWN_FILES.iter().any(|name| path.ends_with(name));
        let path = path
            .parent()
            .filter(|folder| is_own_file && Folder::holds_result(folder))
            .unwrap_or(path);
        let mut found = if path.is_dir() || Folder::holds_result(path) {
            let record = read_record(path)?;
            let mut found = sides_of(&record);
            // Runs of one server differ only in their folder's name. Its path may name a user.
            if let ([only], Some(folder)) = (&mut found[..], path.file_name()) {
                only.series.name = folder.to_string_lossy().into_owned();
            }
            if self.planned.iter().all(|side| side.saved().is_none()) {
                self.saved_plan = Some(record.run.plan);
            }
            found
        } else {
            let side = |series| Side {
                scoring: Default::default(),
                turns: Default::default(),
                series,
                patterns: Vec::new(),
                setup: BTreeMap::new(),
                launch: Vec::new(),
                trials: Vec::new(),
                had_company: false,
            };
            import::read_series(path)?.into_iter().map(side).collect()
        };
        found.retain(|side| !side.series.observations.is_empty() || !side.patterns.is_empty());
        ensure!(!found.is_empty(), "{} holds no measurement to compare", path.display());
        for mut side in found {
            side.series.name = self.unique(&side.series.name);
            self.planned.push(PlannedSide::Saved(Box::new(side)));
        }
        Ok(())
    }

    /// A side may be compared with itself, to see how noisy the machine is.
    fn unique(&self, name: &str) -> String {
        let taken = self.names();
        numbered(name, |name| taken.contains(&name))
    }
}

/// A mistyped path must not be taken for a host, which would be reported as a server that is down.
fn is_path(typed: &str) -> bool {
    let first = typed.split(['/', '\\']).next().unwrap_or_default();
    let is_host = first == "localhost" || (first.contains([':', '.']) && !first.starts_with('.'));
    let is_file = [".json", ".jsonl", ".csv"].iter().any(|ending| typed.ends_with(ending));
    Path::new(typed).exists() || (is_file && !typed.contains("://")) || (first != typed && !is_host)
}
