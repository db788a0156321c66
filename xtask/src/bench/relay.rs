//! What `watch` adds to a request, and what it keeps of many.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::instant::{self, Script};
use super::{Bench, http, job, row};

const TRIES: usize = 41;
/// An agent's tools take longer, so the last request has been read by then.
const PAUSE: Duration = Duration::from_millis(150);

struct Relay {
    child: Child,
    port: u16,
}

impl Relay {
    fn start(bench: &Bench, program: &std::path::Path, arguments: &str) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let mut command = Command::new(program);
        command
            .args(arguments.replace("{port}", &port.to_string()).split(' '))
            .current_dir(&bench.folder);
        let mut relay = Self {
            child: command
                .env("HOME", &bench.folder)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?,
            port,
        };
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            ensure!(
                relay.child.try_wait()?.is_none(),
                "{} ended while starting",
                program.display()
            );
            sleep(Duration::from_millis(50));
        }
        Ok(relay)
    }

    fn resident_mib(&self) -> Result<f64> {
        let output =
            Command::new("ps").args(["-o", "rss=", "-p", &self.child.id().to_string()]).output()?;
        Ok(String::from_utf8(output.stdout)?.trim().parse::<f64>()? / 1024.0)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn ours(bench: &Bench, server: u16) -> Result<Relay> {
    Relay::start(bench, &bench.ctxdive, &format!("watch 127.0.0.1:{server} --listen {{port}}"))
}

fn body(text: &str) -> Vec<u8> {
    json!({"model": "instant", "stream": true, "max_tokens": 8, "messages": [{"role": "user", "content": text}]}).to_string().into_bytes()
}

fn first_token(port: u16, body: &[u8]) -> Result<Duration> {
    sleep(PAUSE);
    let (began, mut socket) = (Instant::now(), TcpStream::connect(("127.0.0.1", port))?);
    socket.set_nodelay(true)?;
    socket.write_all(&http::request("/v1/chat/completions", body))?;
    let mut lines = BufReader::new(socket).lines().map_while(Result::ok);
    lines.find(|line| line.contains("content\":")).context("no token came")?;
    let waited = began.elapsed();
    lines.for_each(drop);
    Ok(waited)
}

pub fn delay(bench: &Bench) -> Result<()> {
    let (text, server) = (job::text(bench)?, instant::start(Script::default())?.port);
    let kvprof = xtask::python_tool("kvprof", "0.2.0")?.join("kvprof");
    let relays = [
        ours(bench, server)?,
        Relay::start(
            bench,
            &kvprof,
            &format!(
                "tap --upstream http://127.0.0.1:{server} --listen 127.0.0.1:{{port}} --trace-dir \
                 traces --quiet"
            ),
        )?,
    ];
    let mut times = [const { Vec::new() }; 3];
    for turn in 0..TRIES {
        let body = body(&format!("{text} Step {turn}."));
        for (times, port) in times.iter_mut().zip([server, relays[0].port, relays[1].port]) {
            times.push(first_token(port, &body)?);
        }
    }
    let [direct, ours, theirs] = times.map(|mut times| {
        times.sort();
        times[TRIES / 2].as_secs_f64() * 1e3
    });
    let (ours, theirs) = (ours - direct, theirs - direct);
    let measured = format!("{ours:.1} ms, against {theirs:.1} ms");
    row(
        "What `watch` adds to the first token at 128k, against kvprof",
        "under 5 ms, and at most half",
        measured,
        ours < 5.0 && 2.0 * ours <= theirs,
    );
    Ok(())
}

pub fn memory(bench: &Bench) -> Result<()> {
    let (text, server) =
        (job::text(bench)?, instant::start(Script { holds: 8, ..Script::default() })?.port);
    let (relay, mut seen) = (ours(bench, server)?, Vec::new());
    for request in 1..=10_000 {
        // Conversations of 50 turns, up to 10,000 tokens.
        let end = text.floor_char_boundary(800 * (1 + request % 50));
        http::exchange(
            relay.port,
            "/v1/chat/completions",
            &body(&format!("Task {}.\n{}", request / 50, &text[..end])),
        )?;
        sleep(Duration::from_millis(2));
        if [1000, 10_000].contains(&request) {
            seen.push(relay.resident_mib()?);
        }
    }
    let measured = format!("{:.0} MiB after 1,000, {:.0} MiB after 10,000", seen[0], seen[1]);
    row("The memory of `watch` over 10,000 requests", "flat", measured, seen[1] <= 1.15 * seen[0]);
    Ok(())
}
