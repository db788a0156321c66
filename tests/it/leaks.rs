//! Private text and keys go only where the user sent them.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::rig::*;

const TINY: &str = "--targets 0 --samples 1 --output-tokens 8";

#[track_caller]
fn assert_in_no_file(ran: &Ran, secret: &str) {
    for file in fs::read_dir(&ran.folder).unwrap().flatten() {
        assert!(!fs::read_to_string(file.path()).unwrap().contains(secret), "{file:?}");
    }
    assert!(!ran.stdout.contains(secret) && !ran.stderr.contains(secret));
}

/// A proxy on loopback, so that a scripted server can stand for a remote host.
fn through(server: &Scripted) -> [(&str, &str); 4] {
    [("http_proxy", &server.url), ("HTTP_PROXY", &server.url), ("no_proxy", ""), ("NO_PROXY", "")]
}

#[test]
fn a_folder_sends_nothing_that_is_ignored_and_no_private_key() {
    let (case, server) = (Case::new(), Scripted::openai(|_, completion| completion.send()));
    case.write("repo/.git/info/exclude", "*.local\n");
    case.write("repo/.gitignore", "build/\n");
    case.write("repo/app/.gitignore", "a.yml\n");
    for name in ["a.local", "a.yml", "build/big.js"] {
        case.write(&format!("repo/app/{name}"), "unwanted ".repeat(4000));
    }
    case.write("repo/app/deploy.pem", "-----BEGIN EC PRIVATE KEY-----\nunwanted");
    case.write("repo/app/src/lib.rs", "fn wanted_here() {}\n".repeat(400));
    case.run(&format!(
        "run {} --corpus repo/app --targets 1k --samples 1 --output-tokens 8",
        server.url
    ))
    .exits(0);
    let sent: String = server.generations().iter().map(Seen::prompt).collect();
    assert!(sent.contains("wanted_here") && !sent.contains("unwanted"));
}

#[test]
fn secrets_inside_arguments_and_in_the_environment_reach_no_file() {
    let server = llama(9222, Model::Dense, "-c 512").replace("{port}", "$1");
    let arguments = r#"'{"hub": {"api_token": "Q7-first"}}' 'https://hub.example/m?sig=Q7-second' 'X-Api-Key: Q7-third' --plain Q7-inherited"#;
    let case = Case::launching(&format!("sh start.sh {{port}} {arguments}"));
    case.write("start.sh", format!("echo \"$@\"; env; exec {server}"));
    let env = [("DEPLOY_TOKEN", "Q7-inherited"), ("DATABASE_URL", "pg://me:Q7-password@db/x")];
    let flags =
        r#"--extra-body '{"passwd": "Q7\"quoted"}' --telemetry 'http://127.0.0.1:1/?key=Q7-query'"#;
    assert_in_no_file(&case.start(&format!("run {TINY} {flags}"), &env).wait().exits(0), "Q7");
    case.start(&format!("run {TINY}"), &env).wait().exits(0);
    case.plain("resume out1", "out1").exits(0);
}

#[test]
fn an_error_that_quotes_the_prompt_keeps_only_its_own_words() {
    let server = Scripted::openai(|seen, completion| match seen.prompt().len() {
        ..6000 => completion.send(),
        _ => Answer::status(409, json!({"detail": [{"msg": "unwelcome", "input": seen.prompt()}]})),
    });
    let text: String =
        (0..900).map(|bed| format!("Quillfeather lies in \"bed\" {bed}.\n")).collect();
    let case = Case::new();
    case.write("own.txt", &text);
    case.write("own.jsonl", json!({"messages": [{"role": "user", "content": text}]}).to_string());
    for flags in [
        "run --corpus own.txt --targets 0,4k",
        "cache --corpus own.txt --targets 5k --patterns repeat",
        "cache --requests own.jsonl",
    ] {
        let ran = case.run(&format!("{flags} {}", server.url)).exits(1).says("unwelcome");
        assert_in_no_file(&ran, "feather");
    }
    let ran = case.run(&format!("cache {} --requests own.jsonl --no-excerpts", server.url));
    assert_in_no_file(&ran.exits(1).says("HTTP 409"), "unwelcome");
}

#[test]
fn a_models_tag_is_not_taken_for_a_port() {
    let ran = Scripted::openai(|_, completion| completion.send())
        .run("--targets 0 --model devstral:2507");
    let report = fs::read_to_string(ran.folder.join("report.md")).unwrap();
    assert!(report.contains("--model devstral:2507") && !report.contains("host:2507"), "{report}");
}

#[test]
fn a_stored_plan_is_checked_and_sends_no_key_unasked() {
    let (case, server) = (Case::new(), Scripted::openai(|_, completion| completion.send()));
    let stored = case.run(&format!("run {} {TINY}", server.url)).exits(0).json("run.json");
    let resume = |place: &str, value: Value, flags: &str| {
        let mut run = stored.clone();
        *run["plan"].pointer_mut(place).unwrap() = value;
        case.write("theirs/run.json", run.to_string());
        case.write("theirs/journal.jsonl", "");
        let mut command = case.command(&format!("resume theirs {flags}"));
        command
            .envs([("CLOUD", "cloud-key"), ("CTXDIVE_API_KEY", "usual-key")])
            .envs(through(&server));
        case.spawn(command, "theirs").wait()
    };
    for (place, value) in [
        ("/variants/0/concurrency", json!(0)),
        ("/variants", json!([])),
        ("/ladder/samples", json!(0)),
        ("/ladder/targets", json!([900, 100])),
        ("/requests/stall_timeout_s", json!(-1)),
        ("/telemetry/interval_s", json!(0)),
    ] {
        resume(place, value, "--yes").exits(2).says("run.json is damaged");
    }
    resume("/variants/0/api_key_env", json!("CLOUD"), "")
        .exits(2)
        .says("sends $CLOUD to http://127.0.0.1");
    resume("/variants/0/url", json!("http://far.example"), "")
        .exits(2)
        .says("sends $CTXDIVE_API_KEY to http://far.example");
    assert!(server.seen().iter().all(|seen| !seen.headers.contains_key("authorization")));
    resume("/variants/0/api_key_env", json!("CLOUD"), "--yes").exits(0);
    assert_eq!(server.generations().pop().unwrap().headers["authorization"], "Bearer cloud-key");
}

#[test]
fn the_usual_key_goes_to_two_remote_hosts_only_when_named() {
    let plan = |sides: &str| {
        Case::new().start(&format!("compare {sides} --dry-run"), &[("CTXDIVE_API_KEY", "k")]).wait()
    };
    plan("a.example:1 b.example:1").exits(2).says("would go to a.example and b.example");
    plan("a.example:1 b.example:1 --api-key-env CTXDIVE_API_KEY").exits(0);
    plan("a.example:1 a.example:2 localhost:3").exits(0);
}

#[test]
fn a_dry_run_gives_what_an_api_would_bill() {
    let server = Scripted::openai(|seen, completion| completion.reading(&seen.prompt()).send());
    for command in [
        "run --targets 0,8k,16k --output-tokens 8",
        "cache --targets 16k --patterns repeat,turn,switch",
    ] {
        let (case, command) = (Case::new(), format!("{command} {}", server.url));
        let plan: Value =
            serde_json::from_str(&case.run(&format!("{command} --dry-run --format json")).stdout)
                .unwrap();
        let count = |value: &Value| value.as_f64().unwrap();
        let billed: f64 = case
            .run(&command)
            .samples()
            .iter()
            .map(|it| count(&it["reply"]["prompt_tokens"]))
            .sum();
        let planned = count(&plan[0]["input_tokens"]) + count(&plan[0]["recall_input_tokens"]);
        assert_within(&(planned / billed).into(), 0.9..=1.1);
    }
}

#[test]
fn a_terminal_is_asked_before_a_key_pays_for_many_tokens() {
    let unknown = Scripted::openai(|_, _| Answer::status(401, ""));
    let vllm = Scripted::start(|seen| match seen.path.as_str() {
        "/v1/models" => Answer::status(200, json!({"data": [{"id": "m", "owned_by": "vllm"}]})),
        _ => Answer::status(401, ""),
    });
    for (server, flags, key, asks) in [
        (&unknown, "", "k", true),
        (&unknown, "--yes", "k", false),
        (&unknown, "--targets 2k", "k", false),
        (&unknown, "", "", false),
        (&vllm, "", "k", false),
    ] {
        let (case, terminal) = (Case::new(), nix::pty::openpty(None, None).unwrap());
        nix::unistd::write(&terminal.master, b"n\n").unwrap();
        let end = || Stdio::from(terminal.slave.try_clone().unwrap());
        let mut command = case.command(&format!("run far.example:80 --telemetry off {flags}"));
        command.stdin(end()).stderr(end()).env("CTXDIVE_API_KEY", key).envs(through(server));
        let before = server.generations().len();
        case.spawn(command, "").wait().exits(if asks { 2 } else { 125 });
        assert_eq!(server.generations().len() == before, asks, "{flags}");
    }
}
