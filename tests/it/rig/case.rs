//! Runs the binary in an empty folder, as a user would.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::rc::Rc;

use serde_json::Value;
use tempfile::TempDir;

pub struct Case {
    folder: Rc<TempDir>,
    runs: Cell<usize>,
}

impl Case {
    pub fn new() -> Self {
        Self { folder: Rc::new(tempfile::tempdir().unwrap()), runs: Cell::new(0) }
    }

    /// With this as its `stages.toml`.
    pub fn with_config(config: &str) -> Self {
        let case = Self::new();
        case.write("stages.toml", config);
        case
    }

    /// With this launch line as the default server, named `it`.
    pub fn launching(line: &str) -> Self {
        Self::with_config(&format!("server = 'it'\n[servers.it]\nlaunch = {line:?}\n"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// `arguments` are split as a shell would.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ctxdive"));
        command.args(shlex::split(arguments).unwrap()).current_dir(self.folder.path());
        command.env_remove("CTXDIVE_API_KEY").envs(super::ONE_THREAD);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs a command as it stands. `folder` is where its result is expected.
    pub fn plain(&self, arguments: &str, folder: &str) -> Ran {
        self.spawn(self.command(arguments), folder).wait()
    }

    pub fn spawn(&self, mut command: Command, folder: &str) -> Started {
        Started {
            child: command.spawn().unwrap(),
            folder: self.path(folder),
            kept: self.folder.clone(),
        }
    }

    /// Starts a measuring command with a result folder of its own.
    pub fn start(&self, arguments: &str, env: &[(&str, &str)]) -> Started {
        let name = format!("out{}", self.runs.replace(self.runs.get() + 1));
        let mut command = self.command(&format!("{arguments} --out {name}"));
        command.envs(env.iter().copied());
        self.spawn(command, &name)
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.start(arguments, &[]).wait()
    }
}

pub struct Started {
    pub child: Child,
    pub folder: PathBuf,
    kept: Rc<TempDir>,
}

impl Started {
    pub fn signal(&self, signal: nix::sys::signal::Signal) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    /// Until a request of this stage is on its way.
    pub fn wait_for_stage(&self, stage: u64) {
        let has_begun = || {
            events(&self.folder, "request_started")
                .iter()
                .any(|event| event["step"]["stage"] == stage)
        };
        super::wait_until("the stage begins", has_begun);
    }

    pub fn wait(self) -> Ran {
        let output = self.child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let ran = Ran {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
            folder: self.folder,
            _kept: self.kept,
        };
        // Shown only if the test fails.
        println!("{}{}", ran.stderr, ran.stdout);
        ran
    }
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub folder: PathBuf,
    _kept: Rc<TempDir>,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code));
        self
    }

    /// On either stream, wherever lines were wrapped.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let all = format!("{} {}", self.stdout, self.stderr)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        assert!(all.contains(words), "it never says {words:?}");
        self
    }

    /// In the report, and folded away on the terminal.
    #[track_caller]
    pub fn notes(self, words: &str) -> Self {
        let report = fs::read_to_string(self.folder.join("report.md")).unwrap().replace('\\', "");
        assert!(report.contains(words), "the report never says {words:?}");
        assert!(!self.stdout.contains(words), "the terminal says {words:?}");
        self.says("Notes in report.md")
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.folder.join(name)).unwrap()).unwrap()
    }

    pub fn stages(&self) -> Vec<Value> {
        self.json("stages.json").as_array().unwrap().clone()
    }

    pub fn cache_rows(&self) -> Vec<Value> {
        self.json("cache.json").as_array().unwrap().clone()
    }

    pub fn stress_rows(&self) -> Vec<Value> {
        self.json("stress.json").as_array().unwrap().clone()
    }

    pub fn samples(&self) -> Vec<Value> {
        events(&self.folder, "sample")
    }
}

/// The journal's whole lines of one kind, so far.
pub fn events(folder: &Path, kind: &str) -> Vec<Value> {
    let journal = fs::read_to_string(folder.join("journal.jsonl")).unwrap_or_default();
    let lines = journal.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|entry| entry["event"] == kind)
        .collect()
}

/// One key of every row, as a JSON array.
pub fn column(rows: &[Value], key: &str) -> Value {
    rows.iter().map(|row| row[key].clone()).collect()
}

pub fn has_finding(rows: &[Value], kind: &str) -> bool {
    rows.iter()
        .flat_map(|row| row["findings"].as_array().unwrap())
        .any(|finding| finding["kind"] == kind)
}

#[track_caller]
pub fn assert_within(value: &Value, range: std::ops::RangeInclusive<f64>) {
    assert!(
        value.as_f64().is_some_and(|number| range.contains(&number)),
        "{value} is not in {range:?}"
    );
}
