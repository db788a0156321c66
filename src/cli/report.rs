use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};

use super::exit::Exit;
use super::folder;
use super::streams::{print, tell};
use crate::import::Input;
use crate::record::Folder;
use crate::report::{Deliverable, Format, REPORT_FILES, benchmark_action, merged};

/// Rebuild reports from saved results, or from other tools' files
#[derive(Args)]
#[command(after_help = "Examples:
  ctxdive report results/20300101-120000-localhost-8080
  ctxdive report results/old bench.json --label ours --label llama-bench --out both")]
pub struct ReportCommand {
    /// Result folders, or files or pasted posts with the output of llama-bench, llama-benchy,
    /// llama-sweep-bench, `vllm bench serve`, or a ladder or sweep script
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
    format: Printed,
}

#[derive(Clone, Copy, ValueEnum)]
enum Printed {
    Table,
    Md,
    Json,
    Csv,
    /// Rates and depths, for github-action-benchmark's customBiggerIsBetter
    BiggerIsBetter,
    /// Times and missed tokens, for its customSmallerIsBetter
    SmallerIsBetter,
}

impl ReportCommand {
    pub fn execute(self) -> Result<Exit> {
        let inputs = Input::read_all(&self.paths, &self.labels)?;
        let (output, printed) = self.draw(inputs)?;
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
        print(&printed)?;
        fs::create_dir_all(&folder).with_context(|| {
            format!("cannot create {}; name another folder with --out", folder.display())
        })?;
        folder::save(&folder, &files)?;
        tell(&format!("\nSaved report.md and report.html in {}", folder.display()));
        Ok(Exit::Passed)
    }

    /// The reports, and what to print.
    fn draw(&self, inputs: Vec<Input>) -> Result<(Deliverable, String)> {
        let labelled = !self.labels.is_empty();
        let format = match self.format {
            Printed::Table => Format::Table,
            Printed::Md => Format::Md,
            Printed::Json => Format::Json,
            Printed::Csv => Format::Csv,
            Printed::BiggerIsBetter | Printed::SmallerIsBetter => {
                let is_bigger = matches!(self.format, Printed::BiggerIsBetter);
                let printed = benchmark_action::draw(&inputs, labelled, is_bigger)?;
                return Ok((merged::of(inputs, labelled)?, printed));
            }
        };
        let output = merged::of(inputs, labelled)?;
        let printed = output.render(format)?;
        Ok((output, printed))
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
