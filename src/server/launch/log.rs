//! A launched server's output, on its way to a file with the secrets taken out.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, PipeReader, Read, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::secrets::Redactor;
use crate::text;

const TAIL_LINES: usize = 12;
const MAX_LINE_BYTES: u64 = 1 << 20;
/// A child of the server may hold the pipe open after the server has gone.
const DRAIN_PATIENCE: Duration = Duration::from_millis(500);

pub struct Log {
    tail: Arc<Mutex<VecDeque<String>>>,
    copier: JoinHandle<()>,
}

impl Log {
    pub fn copy(pipe: PipeReader, mut file: File, redactor: Redactor) -> Self {
        let tail = Arc::new(Mutex::new(VecDeque::new()));
        let kept = tail.clone();
        let copier = thread::spawn(move || {
            let (mut reader, mut bytes) = (BufReader::new(pipe), Vec::new());
            while reader
                .by_ref()
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut bytes)
                .is_ok_and(|read| read > 0)
            {
                let line = redactor.redact(&String::from_utf8_lossy(&bytes));
                // Reading goes on even if the disk is full, or the server would block.
                let _ = file.write_all(line.as_bytes());
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                kept.extend(Some(text::excerpt(&line, 300)).filter(|line| !line.is_empty()));
                if kept.len() > TAIL_LINES {
                    kept.pop_front();
                }
                bytes.clear();
            }
        });
        Self { tail, copier }
    }

    /// Waits for the last words of a server that has ended.
    pub async fn drain(&self) {
        let began = Instant::now();
        while !self.copier.is_finished() && began.elapsed() < DRAIN_PATIENCE {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    pub fn tail(&self) -> String {
        let lines = self.tail.lock().unwrap_or_else(PoisonError::into_inner);
        lines.iter().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n")
    }
}
