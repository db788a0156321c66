//! A report's commands, pasted into a shell by someone who has none of its files.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::rig::*;

/// "To reproduce" plans a run in an empty folder. Gives that plan.
pub fn assert_reproduces(markdown: &str) -> Ran {
    let (_, lines) = markdown.split_once("To reproduce:\n```sh\n").unwrap();
    let (lines, _) = lines.split_once("\n```").unwrap();
    let (case, program) = (Case::new(), quoted(Path::new(env!("CARGO_BIN_EXE_ctxdive"))));
    let mut shell = Command::new("sh");
    shell.args(["-ec", &format!("ctxdive() {{ {program} \"$@\" --dry-run; }}\n{lines}")]);
    shell.current_dir(case.path("")).env("HOME", "/reader");
    shell.stdout(Stdio::piped()).stderr(Stdio::piped());
    case.spawn(shell, "").wait().exits(0)
}

#[test]
fn a_sweep_brings_its_file_along_but_nothing_else_that_stood_in_it() {
    let case = Case::new();
    let config = r#"
        # A remark.
        servers.other.launch = "server --api-key unused-key --port {port}"
        [sweep]
        launch = "false -m /home/kim/m.gguf --draft '{\"n\": {n}}' --port {port}"
        grid = { n = [1, 2] }
        repeats = 1"#;
    case.write("own/sweep.toml", config);
    let ran = case.run("sweep --config own/sweep.toml --targets 0");
    let stored = super::read(&ran.folder, "run.json");
    assert!(!stored.contains("unused-key") && !stored.contains("A remark"));
    assert_reproduces(&super::read(&ran.folder, "report.md"))
        .says(r#"false -m /reader/m.gguf --draft '{"n": 2}'"#);

    case.write("own/sweep.toml", config.replace("--draft", "--api-key a-real-key --draft"));
    let ran = case.run("sweep --config own/sweep.toml --targets 0");
    assert!(!super::read(&ran.folder, "run.json").contains("a-real-key"));
    assert!(
        super::read(&ran.folder, "report.md").contains("with the settings file that it ran with")
    );
}
