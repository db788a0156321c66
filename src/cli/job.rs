//! Runs a plan into a result folder, new or resumed, and reports on it.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::exit::Exit;
use super::streams::{print, tell};
use super::watcher::Watcher;
use super::{folder, signals};
use crate::drive::{Driver, Journal, Launcher};
use crate::plan::{self, Access, AccessFlags};
use crate::prompt::{Capture, Corpus};
use crate::record::{Folder, MAX_DEPTH, Plan, Record};
use crate::report::progress::Display;
use crate::report::{Deliverable, Format, Report};
use crate::server;

const TICK: Duration = Duration::from_millis(250);
/// For clearing away what an interrupted visit left on its server.
const PARTING: Duration = Duration::from_secs(3);

/// A plan with all that it needs from the user's files and environment.
pub struct Job<'a> {
    pub plan: &'a Plan,
    pub access: Access,
    pub corpus: Corpus,
    capture: Option<Capture>,
}

impl<'a> Job<'a> {
    pub fn new(plan: &'a Plan, access: &AccessFlags) -> Result<Self> {
        plan.check()?;
        plan::check_hosts(plan)?;
        server::make_room_for(plan.most_at_once())?;
        let corpus = Corpus::load(&plan.ladder.corpus, plan.ladder.deepest().unwrap_or(MAX_DEPTH))?;
        let capture = plan
            .cache
            .as_ref()
            .and_then(|cache| cache.requests.as_deref())
            .map(Capture::load)
            .transpose()?;
        if let Some(skipped @ 1..) = capture.as_ref().map(|capture| capture.skipped) {
            tell(&format!(
                "Left out of the replay, as no generation: {}.",
                crate::text::counted(skipped, "request")
            ));
        }
        Ok(Self { plan, access: Access::new(plan, access)?, corpus, capture })
    }

    pub fn measure(&self, folder: Folder, record: Record, format: Format) -> Result<Exit> {
        ensure!(
            record.run.corpus_checksum == self.corpus.checksum(),
            "the corpus {} has changed since the run began; put it back, or start a new run",
            self.plan.ladder.corpus
        );
        let path = folder.path().to_owned();
        let watcher = Watcher::new(&path);
        let samples_before = record.sample_count();
        let journal = Journal::new(&folder, record, &watcher);
        let driver = Driver {
            plan: self.plan,
            access: &self.access,
            corpus: &self.corpus,
            capture: self.capture.as_ref(),
            journal: &journal,
        };
        let runtime = runtime()?;
        let mut launcher = Launcher::default();
        let ended = runtime.block_on(until_stopped(driver.run(&mut launcher), &watcher.display));
        runtime.block_on(async { tokio::time::timeout(PARTING, launcher.leave()).await.ok() });
        // This closes our connections, without which a server would finish its request before it stops.
        runtime.shutdown_background();
        drop(launcher);
        watcher.display.clear();

        let record = journal.into_record();
        // A resume that finds another server has measured nothing, and the folder stays as it was.
        if let Some(refusal) = record
            .refusal()
            .filter(|_| samples_before > 0 && record.sample_count() <= samples_before)
        {
            bail!("{}", refusal.message);
        }
        conclude(folder, &record, ended, format)
    }
}

/// The driver stays on the calling thread, and one more times the streams.
pub fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?)
}

/// `ended` is false if a signal ended the run, and an error if its record could not be written.
pub fn conclude(
    folder: Folder,
    record: &Record,
    ended: Result<bool>,
    format: Format,
) -> Result<Exit> {
    let (path, report) = (folder.path().to_owned(), Report::of(record));
    let (own_file, outcome) = (record.run.plan.command.own_file(), report.judged.outcome());
    let output = Deliverable::of_result(&report)?;
    let mut files = output.files()?;
    files.retain(|(name, _)| *name == own_file || !record.is_blank());
    let saved = folder::save(&path, &files);
    if !record.is_blank() {
        tell("");
    }
    print(&output.render(format)?)?;
    if matches!(format, Format::Json | Format::Csv) {
        output.in_brief().iter().for_each(|line| tell(line));
    }
    let resume =
        format!("Finish with: ctxdive resume {}", shlex::try_quote(&path.to_string_lossy())?);
    let (exit, closing) = match ended.and_then(|finished| saved.map(|()| finished)) {
        Ok(true) if record.is_blank() => {
            // An empty result would only stand in the way of the next try.
            folder.discard(own_file);
            return Ok(outcome.into());
        }
        Ok(true) => (outcome.into(), format!("Saved in {}", path.display())),
        Ok(false) => (Exit::Interrupted, format!("Interrupted. {resume}")),
        Err(error) => (Exit::Unmeasured, format!("error: {error:#}\n{resume}")),
    };
    tell(&format!("\n{closing}"));
    Ok(exit)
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
