//! The wiring that every measuring command shares: a folder, the driver, the display and a report.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use chrono::{Local, Utc};
use clap::Args;

use super::{Exit, print, signals, tell};
use crate::drive::{Driver, Journal, Launcher, Observer};
use crate::plan::{Access, AccessFlags};
use crate::prompt::{Capture, Corpus};
use crate::record::{
    Command, Entry, Event, FORMAT_VERSION, Folder, MAX_DEPTH, Plan, Record, Run, write_whole,
};
use crate::report::progress::Display;
use crate::report::{self, Format, Report, dry_run};
use crate::server::Progress;
use crate::telemetry;
use crate::text::numbered;
use crate::text::word;

const TICK: Duration = Duration::from_millis(250);
/// Rewriting the derived files may take this long at every sample. Beyond it, it happens less often.
const CHEAP_REWRITE: Duration = Duration::from_millis(50);

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// The result folder [default: results/<time>-<server>]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// What standard output holds
    #[arg(long, default_value = "table")]
    format: Format,
    /// Show the plan and its token total, and send nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn start(plan: &Plan, access: &AccessFlags, output: &OutputFlags) -> Result<Exit> {
    let job = Job::new(plan, access)?;
    let public = job.access.public_plan(plan);
    if output.dry_run {
        let (page, data) = dry_run::of(&public);
        return print(&report::render(&page, &data, output.format)?).map(|()| Exit::Passed);
    }
    let path = output.out.clone().unwrap_or_else(|| fresh_folder(&label(&public)));
    let run = Run {
        format: FORMAT_VERSION,
        ctxdive: env!("CARGO_PKG_VERSION").into(),
        started_at: Utc::now(),
        seed: rand::random(),
        arguments: job.access.public_arguments(
            std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()),
        ),
        corpus_checksum: job.corpus.checksum(),
        host: telemetry::host(),
        plan: public,
    };
    job.measure(Folder::create(&path, &run)?, Record::new(run), output.format)
}

fn label(plan: &Plan) -> String {
    match (plan.command, plan.variants.as_slice()) {
        (Command::Run, [server]) => server.name.clone(),
        (Command::Cache, [server]) => format!("cache-{}", server.name),
        (command, _) => word(command),
    }
}

/// `results/<time>-<label>`, with a number if that is taken.
pub fn fresh_folder(label: &str) -> PathBuf {
    let label: String =
        label.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    let name = format!("{}-{label}", Local::now().format("%Y%m%d-%H%M%S"));
    let path = |name: &str| Path::new("results").join(name);
    path(&numbered(&name, |name| path(name).exists()))
}

/// A plan with all that it needs from the user's files and environment.
pub struct Job<'a> {
    plan: &'a Plan,
    access: Access,
    corpus: Corpus,
    capture: Option<Capture>,
}

impl<'a> Job<'a> {
    pub fn new(plan: &'a Plan, access: &AccessFlags) -> Result<Self> {
        crate::plan::telemetry::check_hosts(plan)?;
        let corpus = Corpus::load(&plan.ladder.corpus, plan.ladder.deepest().unwrap_or(MAX_DEPTH))?;
        let capture = plan
            .cache
            .as_ref()
            .and_then(|cache| cache.requests.as_deref())
            .map(Capture::load)
            .transpose()?;
        Ok(Self { plan, access: Access::new(plan, access)?, corpus, capture })
    }

    pub fn measure(&self, folder: Folder, record: Record, format: Format) -> Result<Exit> {
        ensure!(
            record.run.corpus_checksum == self.corpus.checksum(),
            "the corpus {} has changed since the run began; put it back, or start a new run",
            self.plan.ladder.corpus
        );
        let path = folder.path().to_owned();
        let watcher = Watcher {
            display: Display::default(),
            folder: &path,
            next_rewrite: Cell::new(Instant::now()),
        };
        let journal = Journal::new(&folder, record, &watcher);
        let driver = Driver {
            plan: self.plan,
            access: &self.access,
            corpus: &self.corpus,
            capture: self.capture.as_ref(),
            journal: &journal,
        };
        // One thread: the client must be too light to disturb what it measures.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut launcher = Launcher::default();
        let ended = runtime.block_on(until_stopped(driver.run(&mut launcher), &watcher.display));
        // This closes our connections, without which a server would finish its request before it stops.
        runtime.shutdown_background();
        drop(launcher);
        watcher.display.clear();

        let record = journal.into_record();
        if let Some(refusal) = record.refusal() {
            bail!("{}", refusal.message);
        }
        let report = Report::of(&record)?;
        let saved = save(&path, &report).and_then(|()| save_documents(&path, &record));
        if !record.is_blank() {
            tell("");
        }
        print(&report.render(format)?)?;
        if format == Format::Json || format == Format::Csv {
            tell(&report.page.verdict);
            report.page.findings.iter().for_each(|finding| tell(&format!("- {finding}")));
        }
        let resume =
            format!("Finish with: ctxdive resume {}", shlex::try_quote(&path.to_string_lossy())?);
        let (exit, closing) = match ended.and_then(|finished| saved.map(|()| finished)) {
            Ok(true) if record.is_blank() => {
                // An empty result would only stand in the way of the next try.
                folder.discard(&[report.file_name]);
                return Ok(report.outcome.into());
            }
            Ok(true) => (report.outcome.into(), format!("Saved in {}", path.display())),
            Ok(false) => (Exit::Interrupted, format!("Interrupted. {resume}")),
            Err(error) => (Exit::Unmeasured, format!("error: {error:#}\n{resume}")),
        };
        tell(&format!("\n{closing}"));
        Ok(exit)
    }
}

/// False if a signal ended it.
async fn until_stopped(run: impl Future<Output = Result<()>>, display: &Display) -> Result<bool> {
    let stop_requested = signals::stop_requested()?;
    let ticks = async {
        loop {
            tokio::time::sleep(TICK).await;
            display.tick();
        }
    };
    tokio::select! {
        biased;
        () = stop_requested => Ok(false),
        ended = run => ended.map(|()| true),
        never = ticks => never,
    }
}

fn save(folder: &Path, report: &Report) -> Result<()> {
    write_whole(&folder.join(report.file_name), report.render(Format::Json)?.as_bytes())
}

fn save_documents(folder: &Path, record: &Record) -> Result<()> {
    let documents = if record.is_blank() { Vec::new() } else { report::documents(record)? };
    documents
        .iter()
        .try_for_each(|(name, content)| write_whole(&folder.join(name), content.as_bytes()))
}

struct Watcher<'a> {
    display: Display,
    folder: &'a Path,
    next_rewrite: Cell<Instant>,
}

impl Observer for Watcher<'_> {
    fn on_entry(&self, record: &Record, entry: &Entry) -> Result<()> {
        self.display.on_entry(record, entry);
        let began = Instant::now();
        let changes_rows = match &entry.event {
            Event::Sample(sample) => sample.step.stage.is_some(),
            event => matches!(event, Event::Opened | Event::TrialEnded { .. }),
        };
        if changes_rows && began >= self.next_rewrite.get() {
            save(self.folder, &Report::of(record)?)?;
            self.next_rewrite
                .set(Instant::now() + began.elapsed().saturating_sub(CHEAP_REWRITE) * 50);
        }
        Ok(())
    }

    fn on_progress(&self, progress: Progress) {
        self.display.on_progress(progress);
    }
}
