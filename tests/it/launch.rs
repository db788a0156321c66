//! Servers that ctxdive starts must always end.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::rig::*;

/// A real server with a worker that ignores a polite request to stop.
fn with_stubborn_worker(marker: &str) -> String {
    let server = llama(9222, Model::Dense, &format!("-c 32768 -np 1 --alias {marker}"));
    format!(
        "sh -c {}",
        shlex::try_quote(&format!("(trap '' TERM; exec sleep {marker}) & exec {server}")).unwrap()
    )
}

#[test]
fn the_whole_group_ends_when_ctxdive_is_killed_outright() {
    let marker = marker();
    let started = Case::launching(&with_stubborn_worker(&marker)).start("run --targets 30000", &[]);
    started.wait_for_stage(0);
    assert_eq!(processes_with(&marker).len(), 2);
    started.signal(Signal::SIGKILL);
    wait_until("the server and its worker have gone", || processes_with(&marker).is_empty());
}

#[test]
fn signals_print_what_was_measured_and_stop_the_server() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let marker = marker();
        let case = Case::launching(&llama(
            9222,
            Model::Dense,
            &format!("-c 131072 -np 1 --alias {marker}"),
        ));
        // A test runner under `nohup` would pass its deafness on.
        let mut command =
            case.command("run --targets 2000,120000 --samples 1 --output-tokens 16 --out out");
        // SAFETY: resetting a signal's disposition is one system call.
        unsafe {
            use nix::sys::signal::{SigHandler, signal};
            std::os::unix::process::CommandExt::pre_exec(&mut command, || {
                Ok(signal(Signal::SIGHUP, SigHandler::SigDfl).map(drop)?)
            });
        }
        let started = case.spawn(command, "out");
        started.wait_for_stage(1);
        started.signal(signal);
        let ran = started
            .wait()
            .exits(130)
            .says("of 120,000 tokens: the run is not finished")
            .says("ctxdive resume out");
        assert_eq!(column(&ran.stages(), "effective_depth"), json!([2000, null]));
        assert!(processes_with(&marker).is_empty());
    }
}

#[test]
fn a_finished_run_leaves_a_log_and_no_process_and_runs_the_stop_command() {
    let marker = marker();
    let server = llama(9222, Model::Dense, &format!("-c 4096 --alias {marker}"));
    let line = format!(
        "sh -c {}",
        shlex::try_quote(&format!("echo $GREETING; sleep {marker} & exec {server}")).unwrap()
    );
    let case = Case::with_config(&format!(
        "[servers.it]\nlaunch = {line:?}\nstop = 'touch stopped'\nenv = {{ GREETING = 'hello \
         there' }}"
    ));
    let ran = case.run("run it --targets 1000 --output-tokens 16").exits(0);
    assert!(
        std::fs::read_to_string(ran.folder.join("server-1.log"))
            .unwrap()
            .starts_with("hello there")
    );
    assert!(processes_with(&marker).is_empty() && case.path("stopped").exists());
}

#[test]
fn a_server_that_dies_while_starting_shows_the_end_of_its_log() {
    let line =
        format!("{} -m missing.gguf --port {{port}}", quoted(xtask::llama_server(9222).unwrap()));
    Case::launching(&line)
        .run("run")
        .exits(125)
        .says("The server ended while starting")
        .says("missing.gguf");
    Case::launching("no-such-program {port}")
        .run("run")
        .exits(125)
        .says("Cannot start `no-such-program`");
}

#[test]
fn a_stranger_on_the_port_is_not_measured_instead() {
    let stranger = Scripted::openai(|_, completion| completion.send());
    let case =
        Case::with_config(&format!("[servers.it]\nlaunch = 'sleep 60'\nurl = '{}'", stranger.url));
    case.run("run it").exits(125).says("already answers");
    assert!(stranger.generations().is_empty());
}
