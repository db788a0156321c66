//! A result folder on disk.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use atomic_write_file::AtomicWriteFile;

use super::{Entry, FORMAT_VERSION, MOST_ROUNDS, Record, Run};

const RUN: &str = "run.json";
const JOURNAL: &str = "journal.jsonl";
/// Some editors put it at the start of a file that they save.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The log of the server that is launched for a variant.
pub fn log_name(variant: usize) -> String {
    format!("server-{}.log", variant + 1)
}

/// A folder that this process alone is writing.
pub struct Folder {
    path: PathBuf,
    journal: File,
}

impl Folder {
    pub fn holds_result(path: &Path) -> bool {
        path.join(RUN).exists() && path.join(JOURNAL).exists()
    }

    /// `reports` name what will be written there besides the record, its own file and its logs.
    pub fn create(path: &Path, run: &Run, reports: &[&str]) -> Result<Self> {
        let taken =
            || format!("{} already holds a result; name a new folder with --out", path.display());
        ensure!(!Self::holds_result(path), taken());
        let launched = run.plan.variants.iter().enumerate().filter(|(_, it)| it.launch.is_some());
        let logs: Vec<_> = launched.map(|(variant, _)| log_name(variant)).collect();
        let names = logs.iter().map(String::as_str).chain([RUN, run.plan.command.own_file()]);
        for file in names.chain(reports.iter().copied()).map(|name| path.join(name)) {
            ensure!(
                file.symlink_metadata().is_err(),
                "{} would be overwritten; name a new folder with --out",
                file.display()
            );
        }
        fs::create_dir_all(path).with_context(|| {
            format!("cannot create {}; name another folder with --out", path.display())
        })?;
        let folder = Self::lock(path)?;
        ensure!(folder.journal.metadata()?.len() == 0, taken());
        write_whole(&path.join(RUN), &serde_json::to_vec_pretty(run)?)?;
        Ok(folder)
    }

    /// Opens a result to add to it, dropping a last line that was only half written.
    pub fn reopen(path: &Path) -> Result<(Self, Record)> {
        let run = read_run(path)?;
        let folder = Self::lock(path)?;
        let (record, whole_bytes) = read_journal(path, run)?;
        // Windows will not shorten a file through a handle that only appends.
        OpenOptions::new().write(true).open(path.join(JOURNAL))?.set_len(whole_bytes)?;
        if whole_bytes > 0 {
            (&folder.journal).write_all(b"\n")?;
        }
        Ok((folder, record))
    }

    fn lock(path: &Path) -> Result<Self> {
        let file = path.join(JOURNAL);
        let journal = OpenOptions::new()
            .create(true)
            .read(true)
            .append(true)
            .open(&file)
            .with_context(|| format!("cannot write {}", file.display()))?;
        // Some network file systems have no locks, which is no reason to refuse them.
        if cfg!(unix) && matches!(journal.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            bail!("another ctxdive is writing to {}; wait for it to end", path.display());
        }
        Ok(Self { path: path.to_owned(), journal })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// With `sync`, returns only once the entry and all before it would survive a power cut.
    pub fn append(&self, entry: &Entry, sync: bool) -> Result<()> {
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        (&self.journal)
            .write_all(&line)
            .and_then(|()| if sync { self.journal.sync_data() } else { Ok(()) })
            .with_context(|| format!("cannot write {}", self.path.join(JOURNAL).display()))
    }

    /// Removes a record in which nothing happened, and the named file derived from it.
    pub fn discard(self, derived: &str) {
        drop(self.journal);
        for name in [RUN, JOURNAL, derived] {
            let _ = fs::remove_file(self.path.join(name));
        }
    }
}

/// Readers see the old content or the new, never a part.
pub fn write_whole(path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = AtomicWriteFile::open(path)?;
        file.write_all(content)?;
        file.commit()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Reads a result without touching it, even while it is being written.
pub fn read_record(folder: &Path) -> Result<Record> {
    Ok(read_journal(folder, read_run(folder)?)?.0)
}

fn read_run(folder: &Path) -> Result<Run> {
    let path = folder.join(RUN);
    let bytes = fs::read(&path).with_context(|| {
        format!("{} is not a result folder: cannot read its {RUN}", folder.display())
    })?;
    let damaged = || format!("{} is damaged", path.display());
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes);
    let run: serde_json::Value = serde_json::from_slice(bytes).with_context(damaged)?;
    if let Some(format) = run["format"].as_u64().filter(|&format| format > FORMAT_VERSION.into()) {
        bail!("{} has format {format}, which needs a newer ctxdive", path.display());
    }
    let run: Run = serde_json::from_value(run).with_context(damaged)?;
    run.plan.check().with_context(damaged)?;
    Ok(run)
}

/// Also gives the length of the journal up to the end of its last whole entry.
fn read_journal(folder: &Path, run: Run) -> Result<(Record, u64)> {
    let path = folder.join(JOURNAL);
    let file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut reader = BufReader::new(file);
    let (mut record, mut line) = (Record::new(run), Vec::new());
    let (mut read_bytes, mut whole_bytes, mut torn) = (0, 0, None);
    for number in 1.. {
        line.clear();
        let start = read_bytes;
        match reader.read_until(b'\n', &mut line)? {
            0 => break,
            length => read_bytes += length as u64,
        }
        let text = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line);
        if text.trim_ascii().is_empty() {
            continue;
        }
        // A power cut or a kill tears the last line only.
        torn.take().map_or(Ok(()), Err)?;
        let damaged = || format!("{}, line {number}, is damaged", path.display());
        match serde_json::from_slice::<Entry>(text) {
            Err(error) if !error.is_data() => {
                torn = Some(anyhow::Error::new(error).context(damaged()))
            }
            entry => {
                let entry = entry.with_context(damaged)?;
                let is_planned = entry.visit.variant < record.run.plan.variants.len();
                ensure!(is_planned && entry.visit.round < MOST_ROUNDS, damaged());
                let changes_the_plan = matches!(entry.event, super::Event::Fitted(_));
                record.apply(entry);
                if changes_the_plan {
                    record.run.plan.check().with_context(damaged)?;
                }
                whole_bytes = start + line.trim_ascii_end().len() as u64;
            }
        }
    }
    Ok((record, whole_bytes))
}
