//! One generation, ready to be sent from any thread.

use std::time::{Duration, Instant};

use bytes::Bytes;
use chrono::{DateTime, Utc};
use reqwest::Url;
use tokio::sync::{Notify, watch};
use tokio::time::timeout_at;

use super::http::{Http, Opened, stalled};
use super::output::Output;
use super::wire::Decoder;
use crate::record::{Failure, FailureKind, Reply, Retry};

/// How long a request may show no progress, before its first token and after.
#[derive(Clone, Copy)]
pub struct Patience {
    pub prefill: Duration,
    pub decode: Duration,
}

/// How far a request has come.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Progress {
    #[default]
    Sent,
    /// Tokens that had to be computed, so not the cached ones.
    Prefill {
        done: u64,
        total: u64,
    },
    Decode {
        chunks: usize,
    },
}

/// Shared with whoever started a call.
#[derive(Default)]
pub struct Line {
    pub progress: watch::Sender<Progress>,
    pub hang_up: Notify,
}

pub struct Call {
    pub(super) http: Http,
    pub(super) url: Url,
    pub(super) body: Bytes,

    pub(super) max_tokens: u64,
    pub(super) patience: Patience,
    /// For the message of a 404.
    pub(super) other_models: Option<String>,
}

pub struct Exchange {
    pub started_at: DateTime<Utc>,
    /// Of the last try alone.
    pub wall_s: f64,
    pub retries: Vec<Retry>,
    pub result: Result<(Reply, Output), Failure>,
}

fn hung_up() -> Failure {
    Failure::new(FailureKind::HungUp, "ctxdive hung up before the first token")
}

impl Call {
    pub fn without_retries(self) -> Self {
        Self { http: self.http.without_retries(), ..self }
    }

    pub async fn make(mut self, line: &Line) -> Exchange {
        let (mut began, mut retries) = (Instant::now(), Vec::new());
        let body = Some(std::mem::take(&mut self.body));
        let opened = tokio::select! {
            opened = self.http.open(self.url.clone(), body, self.patience.prefill, &mut retries) => opened,
            () = line.hang_up.notified() => Err(hung_up()),
        };
        let result = match opened {
            Ok(opened) => {
                began = opened.sent;
                self.read(opened, line).await
            }
            Err(mut failure) => {
                let others = self.other_models.filter(|_| failure.http_status == Some(404));
                failure
                    .message
                    .extend(others.map(|lines| format!("; the server lists these models:{lines}")));
                Err(failure)
            }
        };
        let (wall, ended_at) = (began.elapsed(), Utc::now());
        Exchange { started_at: ended_at - wall, wall_s: wall.as_secs_f64(), retries, result }
    }

    async fn read(&self, opened: Opened, line: &Line) -> Result<(Reply, Output), Failure> {
        let Opened { mut response, sent } = opened;
        let headers_s = sent.elapsed().as_secs_f64();
        let clean = |foreign: &str| self.http.clean(foreign);
        let mut decoder = Decoder::new(self.max_tokens, &clean);
        let (mut last_progress, mut allowed) = (sent, self.patience.prefill);
        let mut most_done = (0, 0);
        while !decoder.so_far.ended {
            let chunk = tokio::select! {
                biased;
                () = line.hang_up.notified() => {
                    return if most_done.0 > 0 { decoder.cut_short(headers_s) } else { Err(hung_up()) };
                }
                chunk = timeout_at((last_progress + allowed).into(), response.chunk()) => chunk,
            };
            let now = Instant::now();
            let chunk = chunk.map_err(|_| stalled(allowed))?;
            let Some(chunk) = chunk.map_err(|error| self.http.disconnected(error))? else { break };
            decoder.push((now - sent).as_secs_f64(), &chunk)?;
            // A keep-alive shows that a process lives, not that it works.
            if decoder.so_far.work_done() > most_done {
                (last_progress, most_done) = (now, decoder.so_far.work_done());
                if most_done.0 > 0 {
                    allowed = self.patience.decode;
                    line.progress
                        .send_replace(Progress::Decode { chunks: decoder.so_far.output.chunks() });
                } else if let Some((done, total)) = decoder.so_far.prefill {
                    line.progress.send_replace(Progress::Prefill { done, total });
                }
            } else if now - last_progress > allowed + Duration::from_millis(1) {
                return Err(stalled(allowed));
            }
        }
        decoder.finish(headers_s)
    }
}
