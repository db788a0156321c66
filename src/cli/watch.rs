use std::net::{SocketAddr, ToSocketAddrs};
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use futures_util::FutureExt;
use reqwest::header::HeaderMap;
use tokio::net::TcpListener;

use super::exit::Exit;
use super::job::{self, Job};
use super::streams::tell;
use super::{measure, signals};
use crate::drive::watch::Follower;
use crate::plan::variant::{self, ANY_PORT, root_url};
use crate::plan::{AccessFlags, File, cache};
use crate::prompt::SavedCapture;
use crate::record::{Event, Folder, Note, Trial, TrialEnd, read_record};
use crate::report::Format;
use crate::report::words::watch::{greeting, line};
use crate::server::Http;
use crate::server::relay::{Passed, Relay};

const USUAL_ADDRESS: &str = "127.0.0.1:8742";
/// For what we ask the server ourselves, while requests wait to be read.
const PATIENCE: Duration = Duration::from_secs(10);

/// Relay a real client's requests, and say for each whose fault a lost cache is
#[derive(Args)]
#[command(after_help = "Examples:
  ctxdive watch localhost:8080
  ctxdive watch localhost:8080 --save mine.jsonl
  ctxdive cache localhost:8081 --requests mine.jsonl")]
pub struct WatchCommand {
    /// A URL, or the name of a [servers.NAME] entry
    server: Option<String>,
    /// A port, or an address with one [default: 127.0.0.1:8742, or else any free port]
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// Also write the requests to this new file, for `cache --requests` and `compare --requests`
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Named servers [default: ./stages.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also trust the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// The result folder [default: results/<time>-watch-<server>]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// What standard output holds at the end
    #[arg(long, default_value = "table")]
    format: Format,
}

fn parse_address(typed: &str) -> Result<SocketAddr> {
    let port = typed.trim_start_matches(':').parse::<u16>().map(|port| format!("127.0.0.1:{port}"));
    let found = port.as_deref().unwrap_or(typed).to_socket_addrs().ok().and_then(|all| all.min());
    found.context("write it like 8742 or 0.0.0.0:8742")
}

impl WatchCommand {
    pub fn execute(self) -> Result<Exit> {
        let file = File::find(self.config.as_deref())?;
        let plan = cache::watching(
            variant::named(self.server.as_deref(), &file)?,
            self.ca_cert.clone(),
            &file,
        )?;
        let job = Job::new(&plan, &AccessFlags::default())?;
        let listener = match self.listen {
            Some(address) => std::net::TcpListener::bind(address),
            None => std::net::TcpListener::bind(USUAL_ADDRESS)
                .or_else(|_| std::net::TcpListener::bind("127.0.0.1:0")),
        };
        let listener =
            listener.context("cannot listen there; name another address with --listen")?;
        listener.set_nonblocking(true)?;
        measure::in_a_new_folder(&job, None, self.out.as_deref(), |folder, record| {
            let runtime = job::runtime()?;
            let watched = match self.save.as_deref().map(SavedCapture::create).transpose() {
                Ok(capture) => runtime.block_on(watch(&job, &folder, listener, capture)),
                Err(error) => {
                    folder.discard(plan.command.own_file());
                    return Err(error);
                }
            };
            runtime.shutdown_background();
            let record = read_record(folder.path()).unwrap_or(record);
            job::conclude(folder, &record, watched.map(|()| true), self.format)
        })
    }
}

async fn watch(
    job: &Job<'_>,
    folder: &Folder,
    listener: std::net::TcpListener,
    mut capture: Option<SavedCapture>,
) -> Result<()> {
    let (access, server) = (&job.access, &job.plan.variants[0]);
    let root = root_url(&server.url, ANY_PORT)?;
    let http = Http::new(
        root.clone(),
        HeaderMap::new(),
        &access.certificates,
        access.redactor.clone(),
        Some(PATIENCE),
    );
    let http = http.map_err(|failure| anyhow!(failure.message))?.without_retries();
    let mut follower = Follower::new(job.plan, folder, http.clone(), &access.redactor);
    follower.write(Event::Opened)?;
    let mut stop_requested = std::pin::pin!(signals::stop_requested()?);
    let address = listener.local_addr()?;
    let (relay, mut copies) =
        Relay::start(TcpListener::from_std(listener)?, root, &access.certificates)?;
    tell(&greeting(address, &server.name));

    let mut follow = async |passed: Passed| {
        let why = if passed.status.is_some() {
            "a request could not be read"
        } else {
            "the server did not answer"
        };
        let body = passed.body().context(why)?;
        if let Some(capture) = capture.as_mut().filter(|_| matches!(passed.status, Some(200..300)))
        {
            capture.add(passed.api, &body)?;
        }
        let heard = passed.read(body, &http).context("a reply could not be read")?;
        follower.follow(heard).await.map(|row| line(&row))
    };
    let mut is_stopping = false;
    loop {
        let passed = tokio::select! {
            biased;
            () = &mut stop_requested, if !is_stopping => {
                // What has already passed is still read.
                copies.close();
                is_stopping = true;
                continue;
            }
            passed = copies.recv() => passed,
        };
        let Some(passed) = passed else { break };
        // Whatever goes wrong here, the relay goes on.
        match AssertUnwindSafe(follow(passed))
            .catch_unwind()
            .await
            .unwrap_or_else(|_| Err(anyhow!("a fault in ctxdive")))
        {
            Ok(line) => tell(&line),
            Err(error) => {
                relay.unseen.fetch_add(1, Ordering::Relaxed);
                tell(&format!("      -  passed on, but not analysed: {error:#}"));
            }
        }
    }
    if let requests @ 1.. = relay.unseen.load(Ordering::Relaxed) {
        follower.write(Event::Note(Note::NotAnalysed { requests }))?;
    }
    follower.write(Event::TrialEnded { trial: Trial::REPLAY, end: TrialEnd::default() })?;
    follower.write(Event::Finished)
}
