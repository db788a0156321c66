//! Real servers, installed on first use.

use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::Value;

use super::{Model, wait_until};

/// Tests run side by side, and threads that spin for one another would crawl.
pub const ONE_THREAD: [(&str, &str); 2] = [("OPENBLAS_NUM_THREADS", "1"), ("OMP_NUM_THREADS", "1")];

pub fn quoted(path: impl AsRef<std::path::Path>) -> String {
    shlex::try_quote(path.as_ref().to_str().unwrap()).unwrap().into_owned()
}

/// A launch line, with `{port}` in it.
pub fn llama(build: u32, model: Model, flags: &str) -> String {
    let (server, model) =
        (quoted(xtask::llama_server(build).unwrap()), quoted(xtask::model(model).unwrap()));
    format!("{server} -m {model} -t 1 {flags} --port {{port}}")
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn client() -> reqwest::blocking::Client {
    reqwest::blocking::Client::builder().no_proxy().build().unwrap()
}

pub fn post(url: &str, body: &Value) -> Value {
    client().post(url).json(body).send().unwrap().json().unwrap()
}

/// The status and body of a GET, if anything answers.
pub fn get(url: &str) -> Option<(u16, String)> {
    let response = client().get(url).send().ok()?;
    Some((response.status().as_u16(), response.text().ok()?))
}

/// A server that the test started, and that ctxdive knows only by its URL.
pub struct Running {
    pub url: String,
    child: Child,
}

impl Running {
    /// `{port}` is filled in, in the line and in the environment.
    pub fn start(line: &str, env: &[(&str, &str)]) -> Self {
        let port = free_port().to_string();
        let words = shlex::split(&line.replace("{port}", &port)).unwrap();
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .envs(ONE_THREAD)
            .envs(env.iter().map(|(name, value)| (name, value.replace("{port}", &port))));
        let child =
            command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut running = Self { url: format!("http://127.0.0.1:{port}"), child };
        wait_until("the server is ready", || {
            assert!(running.child.try_wait().unwrap().is_none(), "`{line}` ended while starting");
            get(&format!("{}/health", running.url)).is_some_and(|(status, _)| status != 503)
        });
        running
    }

    pub fn signal(&self, signal: Signal) {
        let _ = killpg(Pid::from_raw(self.child.id() as i32), signal);
    }

    /// Prompt tokens computed so far, by llama.cpp's own counter. Needs `--metrics`.
    pub fn tokens_prefilled(&self) -> f64 {
        let (_, metrics) = get(&format!("{}/metrics", self.url)).unwrap();
        metrics
            .lines()
            .find_map(|line| line.strip_prefix("llamacpp:prompt_tokens_total "))
            .unwrap()
            .parse()
            .unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
        let _ = self.child.wait();
    }
}

/// Live processes with this word on their command line.
pub fn processes_with(marker: &str) -> Vec<Pid> {
    use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};
    let mut system = System::new().unwrap();
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        true,
        ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always).without_tasks(),
    );
    let alive =
        system.processes().values().filter(|process| process.status() != ProcessStatus::Zombie);
    alive
        .filter(|process| process.cmd().iter().any(|word| word == marker))
        .map(|process| Pid::from_raw(process.pid().as_u32() as i32))
        .collect()
}

/// A number that no other process has on its command line, and that `sleep` takes too.
pub fn marker() -> String {
    rand::random_range(100_000_000..1_000_000_000_u32).to_string()
}

/// Ollama with the tiny dense model, under these names.
pub fn ollama(case: &super::Case, names: &[&str]) -> Running {
    let (program, home) = (xtask::ollama().unwrap(), case.path("home"));
    case.write(
        "home/Modelfile",
        format!("FROM {}\nPARAMETER num_thread 1", xtask::model(Model::Dense).unwrap().display()),
    );
    let home = home.to_str().unwrap();
    let env = [
        ("HOME", home),
        ("OLLAMA_HOST", "127.0.0.1:{port}"),
        ("OLLAMA_NO_CLOUD", "1"),
        ("OLLAMA_FLASH_ATTENTION", "0"),
    ];
    let server = Running::start(&format!("{} serve", quoted(&program)), &env);
    for name in names {
        let created = Command::new(&program)
            .args(["create", name])
            .current_dir(home)
            .env("HOME", home)
            .env("OLLAMA_HOST", &server.url)
            .output();
        assert!(created.unwrap().status.success());
    }
    server
}
