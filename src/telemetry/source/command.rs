//! GPUs on any machine, through a command that prints nvidia-smi's CSV once or in a loop.

use std::process::Stdio;
use std::time::Duration;

use chrono::Utc;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdout};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use super::smi::{self, Columns};
use crate::telemetry::reading::{LEAST_REMOTE_PERIOD, Poll, REMOTE_PATIENCE};

/// No row is this long, and what is read of a complaint ends here.
const MOST_BYTES: u64 = 4096;
/// A command that prints this much without a reading is not printing readings.
const MOST_LINES: usize = 1000;
/// The rows of one reading come together, so a pause ends it.
const PAUSE: Duration = Duration::from_millis(250);

pub struct Smi {
    words: Vec<String>,
    interval: Duration,
    columns: Columns,
    running: Option<Running>,
    next_start: Instant,
    /// Rows that do not make a whole reading yet.
    begun: Poll,
    /// Known after the first reading, so that later ones need not wait for their end.
    gpu_count: Option<usize>,
}

struct Running {
    child: Child,
    output: BufReader<ChildStdout>,
    line: Vec<u8>,
    complaint: JoinHandle<Vec<u8>>,
    /// The last line that was no row. nvidia-smi prints its errors there.
    stray: String,
    has_given_a_row: bool,
}

impl Smi {
    pub fn new(words: &[String], interval: Duration) -> Self {
        let mut words = words.to_vec();
        if words.last().is_some_and(|last| last.trim_end_matches(".exe").ends_with("nvidia-smi")) {
            words.extend(smi::arguments(interval.as_millis()));
        }
        Self {
            columns: Columns::of_command(&words),
            words,
            interval,
            running: None,
            next_start: Instant::now(),
            begun: Poll::default(),
            gpu_count: None,
        }
    }

    pub async fn read(&mut self) -> Result<Poll, String> {
        let silent = Err("the telemetry command printed no reading in time".into());
        let read = timeout(REMOTE_PATIENCE + self.interval, self.gather()).await.unwrap_or(silent);
        match &read {
            Ok(poll) => self.gpu_count = self.gpu_count.or(Some(poll.gpus.len())),
            Err(_) => (self.running, self.begun) = (None, Poll::default()),
        }
        read
    }

    async fn gather(&mut self) -> Result<Poll, String> {
        for _ in 0..MOST_LINES {
            if Some(self.begun.gpus.len()) == self.gpu_count {
                return Ok(std::mem::take(&mut self.begun));
            }
            let running = match &mut self.running {
                Some(running) => running,
                idle => {
                    tokio::time::sleep_until(self.next_start).await;
                    self.next_start = Instant::now() + self.interval.max(LEAST_REMOTE_PERIOD);
                    idle.insert(Running::start(&self.words)?)
                }
            };
            let has_begun = !self.begun.gpus.is_empty();
            let may_be_whole = has_begun && self.gpu_count.is_none();
            let patience = if may_be_whole { PAUSE } else { Duration::MAX };
            let Ok(line) = timeout(patience, running.next_line()).await else {
                return Ok(std::mem::take(&mut self.begun));
            };
            let Some(line) = line else {
                if !running.has_given_a_row {
                    return Err(running.explain().await);
                }
                self.running = None;
                if has_begun {
                    return Ok(std::mem::take(&mut self.begun));
                }
                continue;
            };
            let Some((gpu, driver)) = self.columns.read(&line) else {
                if !line.trim().is_empty() {
                    running.stray = line;
                }
                continue;
            };
            running.has_given_a_row = true;
            if has_begun && self.begun.gpus.iter().all(|seen| seen.device.index != gpu.device.index)
            {
                self.begun.gpus.push(gpu);
                continue;
            }
            let next = Poll { at: Utc::now(), driver, gpus: vec![gpu] };
            let whole = std::mem::replace(&mut self.begun, next);
            if has_begun {
                return Ok(whole);
            }
        }
        Err(NO_ROWS.into())
    }
}

const NO_ROWS: &str = "the telemetry command prints no CSV of nvidia-smi's with an `index` column";

impl Running {
    fn start(words: &[String]) -> Result<Self, String> {
        let (program, arguments) = words.split_first().ok_or("the telemetry command is empty")?;
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        #[cfg(unix)]
        command.process_group(0);
        let mut child = (command.kill_on_drop(true).spawn())
            .map_err(|error| format!("cannot start `{program}`: {error}"))?;
        let output = BufReader::new(child.stdout.take().expect("it was piped"));
        let mut errors = child.stderr.take().expect("it was piped");
        let complaint = tokio::spawn(async move {
            let mut start = Vec::new();
            let _ = (&mut errors).take(MOST_BYTES).read_to_end(&mut start).await;
            // A full pipe would block it.
            let _ = tokio::io::copy(&mut errors, &mut tokio::io::sink()).await;
            start
        });
        let (line, stray) = Default::default();
        Ok(Self { child, output, line, complaint, stray, has_given_a_row: false })
    }

    /// None at the end of its output. Giving up on the wait loses nothing.
    async fn next_line(&mut self) -> Option<String> {
        (&mut self.output).take(MOST_BYTES).read_until(b'\n', &mut self.line).await.ok()?;
        let line = std::mem::take(&mut self.line);
        (!line.is_empty()).then(|| String::from_utf8_lossy(&line).into_owned())
    }

    async fn explain(&mut self) -> String {
        let complaint = (&mut self.complaint).await.unwrap_or_default();
        let said = format!("{} {}", String::from_utf8_lossy(&complaint), self.stray);
        let problem = match self.child.wait().await {
            Ok(status) if !status.success() => format!("the telemetry command failed ({status})"),
            _ => NO_ROWS.into(),
        };
        if said.trim().is_empty() { problem } else { format!("{problem}: {}", said.trim()) }
    }
}

/// A script's children go with it.
#[cfg(unix)]
impl Drop for Running {
    fn drop(&mut self) {
        use nix::sys::signal::{Signal, killpg};
        if let Some(group) = self.child.id() {
            let _ = killpg(nix::unistd::Pid::from_raw(group as i32), Signal::SIGKILL);
        }
    }
}
