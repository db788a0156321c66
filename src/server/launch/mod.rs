//! Starts a server, waits for it, and makes sure that it ends.

#[cfg(unix)]
mod family;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod group;
mod log;

use std::fs::File;
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::Http;
use crate::record::{Failure, FailureKind, Launch, PORT, ServerExit};
use crate::secrets::Redactor;
use crate::text;
use group::Group;
#[cfg(unix)]
pub use group::end_abandoned;
use log::Log;

const POLL: Duration = Duration::from_millis(20);
/// SGLang's `/health` generates a token and takes over a second.
const HEALTH_PATIENCE: Duration = Duration::from_secs(10);

/// Dropping it stops the server and all that it started, and waits until they have gone.
pub struct Process {
    group: Group,
    log: Log,
    ready_timeout: Duration,
}

pub fn free_port() -> Result<u16, Failure> {
    let address = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
    address
        .map(|address| address.port())
        .map_err(|error| Failure::other(format!("no free port: {error}")))
}

impl Process {
    pub fn start(
        launch: &Launch,
        port: u16,
        log_file: File,
        redactor: &Redactor,
    ) -> Result<Self, Failure> {
        let fill = |text: &String| text.replace(PORT, &port.to_string());
        let start = || {
            let (reader, writer) = std::io::pipe()?;
            let mut command = Command::new(fill(&launch.words[0]));
            command.args(launch.words[1..].iter().map(fill));
            command.envs(launch.env.iter().map(|(name, value)| (name, fill(value))));
            command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
            let group = Group::spawn(command, launch.stop.iter().map(fill).collect())?;
            let log = Log::copy(reader, log_file, redactor.clone());
            Ok(Self { group, log, ready_timeout: Duration::from_secs_f64(launch.ready_timeout_s) })
        };
        start().map_err(|error: std::io::Error| {
            let program = redactor.redact(&launch.words[0]);
            Failure::other(format!(
                "cannot start `{program}`: {error}; no shell runs the line, so give a program on \
                 PATH or its path"
            ))
        })
    }

    pub fn id(&self) -> u32 {
        self.group.leader.id()
    }

    pub fn has_ended(&mut self) -> bool {
        self.group.exit_status().is_some()
    }

    pub async fn ready(&mut self, http: &Http) -> Result<(), Failure> {
        let _wait = crate::waiting::begin("the server to start");
        let began = Instant::now();
        loop {
            if let Some(exit) = self.exit(Duration::ZERO).await {
                let message = format!(
                    "the server ended while starting ({}). Its log ends:\n{}",
                    exit.status, exit.log_tail
                );
                return Err(Failure::new(FailureKind::Crashed, message));
            }
            if http.health(HEALTH_PATIENCE).await.is_ok_and(|status| !matches!(status, 502 | 503)) {
                return Ok(());
            }
            if began.elapsed() > self.ready_timeout {
                let waited = text::duration(self.ready_timeout.as_secs_f64());
                let message = format!(
                    "the server was not ready after {waited}; raise `ready_timeout`. Its log \
                     ends:\n{}",
                    self.log.tail()
                );
                return Err(Failure::new(FailureKind::Stalled, message));
            }
            sleep(POLL).await;
        }
    }

    /// How the server ended, if it has or does within `wait`.
    pub async fn exit(&mut self, wait: Duration) -> Option<ServerExit> {
        let deadline = Instant::now() + wait;
        let status = loop {
            match self.group.exit_status() {
                Some(status) => break status,
                None if Instant::now() >= deadline => return None,
                None => sleep(POLL).await,
            }
        };
        self.log.drain().await;
        Some(ServerExit { status: status.to_string(), log_tail: self.log.tail() })
    }
}
