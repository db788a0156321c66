use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::exit::Exit;
use super::folder;
use super::streams::{print, tell};
use crate::import::Input;
use crate::record::Folder;
use crate::report::{Format, REPORT_FILES, merged};

/// Rebuild reports from saved results, or from other tools' files
#[derive(Args)]
#[command(after_help = "Examples:
  ctxdive report results/20300101-120000-localhost-8080
  ctxdive report results/old bench.json --label ours --label llama-bench --out both")]
pub struct ReportCommand {
    /// Result folders, or JSON from llama-bench, llama-benchy or a ladder or sweep script
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Where report.md and report.html go [default: a lone result's own folder, else
    /// results/<time>-report]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// What to call a path: one for each, in their order [default: its name]
    #[arg(long = "label", value_name = "NAME")]
    labels: Vec<String>,
    /// What standard output holds
    #[arg(long, default_value = "table")]
    format: Format,
}

impl ReportCommand {
    pub fn execute(self) -> Result<Exit> {
        let inputs = Input::read_all(&self.paths, &self.labels)?;
        let output = merged::of(inputs, !self.labels.is_empty())?;
        let files = output.files()?;
        let folder = self.folder()?;
        for (name, content) in &files {
            let file = folder.join(name);
            let is_input = self.paths.iter().any(|path| is_same(path, &file));
            let is_beside_our_report =
                REPORT_FILES.iter().all(|report| folder.join(report).exists());
            let is_ours = |found: &String| {
                let has_our_keys =
                    ["\"findings\"", "\"prefill_curve\""].iter().all(|key| found.contains(key));
                found == content || (is_beside_our_report && has_our_keys)
            };
            let is_foreign = !REPORT_FILES.contains(name)
                && !Folder::holds_result(&folder)
                && file.exists()
                && !fs::read_to_string(&file).as_ref().is_ok_and(is_ours);
            ensure!(
                !is_input && !is_foreign,
                "{} would be overwritten; name another --out",
                file.display()
            );
        }
        folder::check_reports(&folder)?;
        print(&output.render(self.format)?)?;
        fs::create_dir_all(&folder).with_context(|| {
            format!("cannot create {}; name another folder with --out", folder.display())
        })?;
        folder::save(&folder, &files)?;
        tell(&format!("\nSaved report.md and report.html in {}", folder.display()));
        Ok(Exit::Passed)
    }

    fn folder(&self) -> Result<PathBuf> {
        match (self.paths.as_slice(), &self.out) {
            ([own], None) if own.is_dir() => Ok(own.clone()),
            ([own], Some(out)) if is_same(own, out) => Ok(out.clone()),
            (_, Some(out)) => {
                ensure!(
                    !Folder::holds_result(out),
                    "{} holds a result, whose reports would be lost; name a new folder with --out",
                    out.display()
                );
                Ok(out.clone())
            }
            (_, None) => folder::fresh("report"),
        }
    }
}

fn is_same(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}
