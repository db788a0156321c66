//! Waits for one streamed reply, against the clock.

use std::time::{Duration, Instant};

use tokio::time::timeout_at;

use super::endpoint::Endpoint;
use super::http::{Opened, stalled};
use super::output::Output;
use super::wire::Decoder;
use crate::record::{Failure, Reply};

/// How long a request may show no progress, before its first token and after.
#[derive(Clone, Copy)]
pub struct Patience {
    pub prefill: Duration,
    pub decode: Duration,
}

/// How far a request has come, for display.
#[derive(Clone, Copy, Debug)]
pub enum Progress {
    /// Tokens that had to be computed, so not the cached ones.
    Prefill {
        done: u64,
        total: u64,
    },
    Decode,
}

pub async fn read(
    server: &Endpoint,
    max_tokens: u64,
    Opened { mut response, sent }: Opened,
    patience: Patience,
    watch: &dyn Fn(Progress),
) -> Result<(Reply, Output), Failure> {
    let headers_s = sent.elapsed().as_secs_f64();
    let clean = |foreign: &str| server.http.clean(foreign);
    let mut decoder = Decoder::new(server.recipient.dialect, max_tokens, &clean);
    let (mut last_progress, mut allowed) = (sent, patience.prefill);
    let mut most_done = (0, 0);
    while !decoder.so_far.ended {
        let chunk = timeout_at((last_progress + allowed).into(), response.chunk()).await;
        let now = Instant::now();
        let chunk = chunk.map_err(|_| stalled(allowed))?;
        let Some(chunk) = chunk.map_err(|error| server.http.disconnected(error))? else { break };
        decoder.push((now - sent).as_secs_f64(), &chunk)?;

        // A keep-alive shows that a process lives, not that it works.
        if decoder.so_far.work_done() > most_done {
            (last_progress, most_done) = (now, decoder.so_far.work_done());
            if most_done.0 > 0 {
                allowed = patience.decode;
                watch(Progress::Decode);
            } else if let Some((done, total)) = decoder.so_far.prefill {
                watch(Progress::Prefill { done, total });
            }
        } else if now - last_progress > allowed + Duration::from_millis(1) {
            return Err(stalled(allowed));
        }
    }
    decoder.finish(headers_s)
}
