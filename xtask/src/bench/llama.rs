//! A fresh llama.cpp for each contestant.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;

use xtask::{Model, NEWEST_LLAMA};

use super::http;

pub const THREADS: &str = "2";

pub struct Llama {
    pub port: u16,
    child: Child,
}

impl Llama {
    pub fn start(model: Model, window: u32) -> Result<Self> {
        Self::with_flags(NEWEST_LLAMA, model, &format!("-c {window} -np 1 -fa on"))
    }

    pub fn with_flags(build: u32, model: Model, flags: &str) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let mut command = Command::new(xtask::llama_server(build)?);
        command.arg("-m").arg(xtask::model(model)?);
        command.args(format!("{flags} -t {THREADS} --metrics --port {port}").split_whitespace());
        let mut server =
            Self { port, child: command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()? };
        while !http::exchange(port, "/health", b"")
            .is_ok_and(|response| response.contains("200 OK"))
        {
            ensure!(server.child.try_wait()?.is_none(), "llama-server ended while starting");
            sleep(Duration::from_millis(20));
        }
        Ok(server)
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    /// One of its own counters, such as `prompt_tokens_total`.
    pub fn counter(&self, name: &str) -> Result<f64> {
        let (metrics, prefix) =
            (http::exchange(self.port, "/metrics", b"")?, format!("llamacpp:{name} "));
        metrics
            .lines()
            .find_map(|line| line.strip_prefix(&prefix)?.parse().ok())
            .with_context(|| format!("no counter {name}"))
    }
}

impl Drop for Llama {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
