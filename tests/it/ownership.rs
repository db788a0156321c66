//! ctxdive replaces, removes and clears only what is its own, and leaves nothing of its own behind.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::rig::*;

const TINY: &str = "--targets 0 --samples 1 --output-tokens 8";

#[test]
fn a_users_file_is_never_replaced_or_removed() {
    let server = Scripted::openai(|_, completion| completion.send());
    let case = Case::new();
    case.run(&format!("run {} {TINY}", server.url)).exits(0);
    for name in ["stages.json", "report.md", "report.html"] {
        let mine = format!("in-{name}/{name}");
        case.write(&mine, "**Reached** my own conclusion");
        for command in [format!("run {} {TINY}", server.url), "report out0".into()] {
            case.plain(&format!("{command} --out in-{name}"), "").exits(2).says(&mine);
        }
        assert_eq!(fs::read_to_string(case.path(&mine)).unwrap(), "**Reached** my own conclusion");
        assert_eq!(fs::read_dir(case.path(&format!("in-{name}"))).unwrap().count(), 1);
    }
    // Our own reports may be written again, until the user puts another file in their place.
    for _ in 0..2 {
        case.plain("report out0 --out again", "").exits(0);
    }
    case.write("out0/report.md", "Notes");
    for command in ["report out0", "resume out0"] {
        case.plain(command, "").exits(2).says("was not written by ctxdive");
    }
    fs::create_dir(case.path("empty")).unwrap();
    case.plain(&format!("run localhost:{} --out empty", free_port()), "").exits(125);
    assert!(case.path("empty").is_dir());
}

#[test]
fn runs_that_start_together_each_get_a_folder() {
    let (case, server) = (Case::new(), Scripted::openai(|_, completion| completion.send()));
    let start = |_| case.spawn(case.command(&format!("run {} {TINY}", server.url)), "");
    for run in (0..6).map(start).collect::<Vec<_>>() {
        run.wait().exits(0);
    }
    assert_eq!(fs::read_dir(case.path("results")).unwrap().count(), 6);
}

#[test]
fn a_journal_opens_as_an_editor_or_a_power_cut_left_it() {
    let (case, server) = (Case::new(), Scripted::openai(|_, completion| completion.send()));
    let ran = case.run(&format!("run {} {TINY}", server.url)).exits(0);
    let whole = fs::read_to_string(ran.folder.join("journal.jsonl")).unwrap();
    let torn = &whole[..whole.len() - 9];
    for saved in [
        format!("{whole}\n \n"),
        format!("\u{feff}{}", whole.replace('\n', "\r\n")),
        whole.trim_end().to_owned(),
        format!("{torn}\n\n"),
        format!("{torn}\0\0\0\0"),
    ] {
        case.write("out0/journal.jsonl", saved);
        assert_eq!(case.plain("resume out0", "out0").exits(0).stages()[0]["status"], "ok");
        case.plain("report out0", "out0").exits(0).says("Reached");
    }
    case.write("out0/journal.jsonl", format!("{torn}\n{whole}"));
    case.plain("resume out0", "out0").exits(2).says("is damaged");
}

/// What a client's prompt costs when it comes back.
fn computed(server: &Running, word: &str, slot: Value) -> Value {
    let body = json!({"prompt": format!("{word} ").repeat(1000), "n_predict": 1, "id_slot": slot});
    post(&format!("{}/completion", server.url), &body)["timings"]["prompt_n"].take()
}

#[test]
fn other_clients_keep_their_slots_and_the_result_names_them() {
    for (build, flags, slot, note) in [
        (5649, "-np 4", 0, "does not show its slots"),
        (8224, "--cache-ram 0", 0, "Other clients have used 1 of the server's slots"),
        (9222, "-np 1", -1, "Reached"),
    ] {
        let server = Running::start(&llama(build, Model::Dense, &format!("-c 16384 {flags}")), &[]);
        computed(&server, "tide", slot.into());
        for _ in 0..2 {
            Case::new().run(&format!("run {} {TINY}", server.url)).exits(0).says(note);
        }
        assert_eq!(computed(&server, "tide", slot.into()), 1, "b{build}");
    }
}

#[test]
fn what_an_earlier_run_left_in_other_slots_is_cleared_away() {
    let server = Running::start(&llama(8224, Model::Dense, "-c 16384 --cache-ram 0"), &[]);
    let url = server.url.clone();
    let proxy = Scripted::start(move |seen| Answer::forward(seen, &url));
    let case = Case::new();
    case.run(&format!(
        "run {} --targets 1500 --samples 1 --output-tokens 8 --no-recall --concurrency 3",
        proxy.url
    ))
    .exits(0);
    let mut left = proxy.generations().pop().unwrap().body;
    let rows = case.run(&format!("run {} {TINY}", server.url)).exits(0).stages();
    assert!(!has_finding(&rows, "shared_slots"));
    left["stream"] = false.into();
    left["id_slot"] = (-1).into();
    let again = post(&format!("{}/v1/chat/completions", server.url), &left);
    assert_within(&again["timings"]["cache_n"], 0.0..=64.0);
}

#[test]
fn a_build_is_not_blamed_for_what_other_clients_left() {
    let serving = |ms_per_token: f64, slots: Value| {
        let model = FakeModel::default();
        Scripted::start(move |seen| match seen.path.as_str() {
            "/props" => Answer::status(200, json!({"build_info": "b9000-a", "total_slots": 2})),
            "/slots" => Answer::status(200, &slots),
            _ if seen.is_generation() => {
                model.answer(seen, |it| it.claiming(1.0, ms_per_token).send())
            }
            _ => Answer::status(404, ""),
        })
    };
    let fast = serving(2.0, json!([{}, {}]));
    for (slots, code, words) in [
        (json!([{}, {}]), 1, "Regression"),
        (json!([{"id_task": 7}, {}]), 125, "what other clients left"),
    ] {
        let slow = serving(8.0, slots);
        Case::new()
            .run(&format!("compare {} {} {TINY} --gate decode", fast.url, slow.url))
            .exits(code)
            .says(words);
    }
}

#[test]
fn no_large_slot_file_is_left() {
    let case = Case::new();
    case.write("slots/.keep", "");
    let flags =
        format!("-c 16384 -np 1 --cache-ram 0 --slot-save-path {}", quoted(case.path("slots")));
    let server = Running::start(&llama(9222, Model::Dense, &flags), &[]);
    let size = || fs::metadata(case.path("slots/ctxdive-slot.bin")).map_or(0, |file| file.len());
    let ran = case.run(&format!("cache {} --targets 5k --patterns restore", server.url)).exits(0);
    assert_within(&ran.cache_rows()[0]["slot"]["bytes"], 1e5..=1e9);
    assert!(size() < 1024, "{}", size());
    let started = case
        .start(&format!("cache {} --targets 5k --patterns fork --samples 1000", server.url), &[]);
    wait_until("the slot is saved", || size() > 100_000);
    started.signal(Signal::SIGINT);
    started.wait().exits(130);
    assert!(size() < 1024, "{}", size());
}

#[test]
fn a_server_that_leaves_its_group_ends_too() {
    for (is_killed, wrapper) in [
        (false, "timeout 300"),
        (true, "timeout 300"),
        (false, "env -u CTXDIVE_LAUNCH timeout 300"),
    ] {
        let (marker, case) = (marker(), Case::launching("sh start.sh {port}"));
        let server = llama(9222, Model::Dense, &format!("-c 32768 --alias {marker}"))
            .replace("{port}", "$1");
        case.write("start.sh", format!("{wrapper} {server}\necho ended\n"));
        if is_killed {
            let started = case.start("run --targets 30k", &[]);
            started.wait_for_stage(0);
            started.signal(Signal::SIGKILL);
            wait_until("the server has ended", || processes_with(&marker).is_empty());
        } else {
            case.run(&format!("run {TINY}")).exits(0);
            assert_eq!(processes_with(&marker), []);
        }
    }
}
