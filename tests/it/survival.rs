//! Whatever happens to ctxdive, nothing finished is lost and nothing false is recorded.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::rig::*;

const LADDER: &str = "--targets 0,1500,3000,4500 --output-tokens 8 --no-recall";

#[track_caller]
fn assert_whole(ran: Ran) {
    let ran = ran.exits(0);
    let rows = ran.stages();
    assert_eq!(column(&rows[1..], "effective_depth"), json!([1500, 3000, 4500]));
    assert_eq!(column(&rows[1..], "missed_tokens"), json!([0, 0, 0]));
    assert!(
        rows.iter().all(|row| row["decode_tps"]["n"] == 3) && !has_finding(&rows, "cache_lost")
    );
    assert!(
        rows[3]["cache_n"].as_u64() > Some(3850),
        "the climb after a resume must be as warm as any other"
    );
}

#[test]
fn fifty_kills_at_random_moments_each_followed_by_a_resume() {
    let marker = marker();
    let case =
        Case::launching(&llama(9222, Model::Dense, &format!("-c 8192 -np 1 --alias {marker}")));
    let began = Instant::now();
    assert_whole(case.run(&format!("run {LADDER}")));
    let (whole_run, mut random, mut number) =
        (began.elapsed(), rand_chacha::ChaCha8Rng::seed_from_u64(1), 0);
    for kill in 0..50 {
        let name = format!("killed{number}");
        let (folder, journal) = (case.path(&name), case.path(&name).join("journal.jsonl"));
        let before = events(&folder, "sample");
        let arguments = if folder.join("run.json").exists() {
            format!("resume --yes {name}")
        } else {
            format!("run {LADDER} --out {name}")
        };
        let started = case.spawn(case.command(&arguments), &name);
        std::thread::sleep(
            whole_run.mul_f64(random.random_range(0.0..0.7)).min(Duration::from_secs(1)),
        );
        started.signal(Signal::SIGKILL);
        started.wait();
        assert!(events(&folder, "sample").starts_with(&before));
        if let Ok(stages) = fs::read(folder.join("stages.json")) {
            assert_eq!(serde_json::from_slice::<Vec<Value>>(&stages).unwrap().len(), 4);
        }
        if let Some(written) = fs::read_to_string(&journal)
            .ok()
            .filter(|written| kill % 5 == 0 && written.ends_with('\n'))
        {
            fs::write(&journal, written + r#"{"at":"2027-01-01T00:00:00Z","event":"sam"#).unwrap();
        }
        if !events(&folder, "finished").is_empty()
            || (kill == 49 && folder.join("run.json").exists())
        {
            assert_whole(case.plain(&format!("resume --yes {name}"), &name));
            number += 1;
        }
    }
    assert!(number > 0);
    wait_until("every server has gone", || processes_with(&marker).is_empty());
}

#[test]
fn a_full_disk_stops_the_run_and_a_resume_finishes_it() {
    let marker = marker();
    let case =
        Case::launching(&llama(9222, Model::Dense, &format!("-c 8192 -np 1 --alias {marker}")));
    // A limit on a file's size fails a write halfway, just as a full disk does.
    let mut limited = Command::new("bash");
    limited.args([
        "-c",
        &format!(r#"trap '' XFSZ; ulimit -f 12; exec "$0" run {LADDER} --out out"#),
        env!("CARGO_BIN_EXE_ctxdive"),
    ]);
    limited
        .current_dir(case.path(""))
        .envs(ONE_THREAD)
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::piped());
    case.spawn(limited, "out")
        .wait()
        .exits(125)
        .says("cannot write")
        .says("Finish with: ctxdive resume out");
    assert!(processes_with(&marker).is_empty());
    assert_whole(case.plain("resume --yes out", "out"));
}

#[test]
fn closed_pipes_cost_nothing() {
    let mut started = Case::launching(&llama(9222, Model::Dense, "-c 8192 -np 1"))
        .start(&format!("run {LADDER}"), &[]);
    drop((started.child.stdout.take(), started.child.stderr.take()));
    assert_whole(started.wait());
}

#[test]
fn a_folder_has_one_writer_and_a_cache_run_resumes_too() {
    let case = Case::launching(&llama(9222, Model::Dense, "-c 16384 -np 1"));
    let started = case.start(
        "cache --targets 5000 --patterns repeat,turn,regenerate --regenerate-tokens 900",
        &[],
    );
    wait_until("a pattern has ended", || !events(&started.folder, "trial_ended").is_empty());
    started.signal(Signal::SIGSTOP);
    case.plain("resume --yes out0", "out0").exits(2).says("another ctxdive is writing");
    started.signal(Signal::SIGKILL);
    started.wait();
    let rows = case.plain("resume --yes out0", "out0").exits(0).cache_rows();
    assert_eq!(
        column(&rows, "case"),
        json!(["first", "second", "third", "1", "2", "3", "4", null])
    );
    assert!(rows.iter().all(|row| row["missed_tokens"] == 0));
}

#[test]
fn a_resume_asks_before_it_launches_and_refuses_another_build_or_corpus() {
    let case = Case::launching("sh server.sh {port}");
    let serve = |build| {
        case.write(
            "server.sh",
            format!(
                "touch launched; exec {}",
                llama(build, Model::Dense, "-c 32768 -np 1").replace("{port}", "$1")
            ),
        )
    };
    serve(9222);
    case.write("mine.txt", "The tide comes in.");
    let started =
        case.start("run --corpus mine.txt --targets 1000,12000 --samples 1 --output-tokens 8", &[]);
    started.wait_for_stage(1);
    started.signal(Signal::SIGKILL);
    started.wait();
    fs::remove_file(case.path("launched")).unwrap();
    case.plain("resume out0", "out0").exits(2).says("sh server.sh {port}").says("pass --yes");
    assert!(!case.path("launched").exists());

    case.write("mine.txt", "The tide goes out.");
    case.plain("resume --yes out0", "out0").exits(2).says("mine.txt has changed");
    case.write("mine.txt", "The tide comes in.");
    serve(8224);
    case.plain("resume --yes out0", "out0").exits(2).says("the server has changed");
    serve(9222);
    let ran = case.plain("resume --yes out0", "out0").exits(0).says("Reached 12,000 tokens");
    assert_eq!(ran.samples().iter().filter(|sample| sample["step"]["stage"] == 0).count(), 1);
    case.plain("resume out0", "out0").exits(0).says("nothing to resume");
}

#[test]
fn an_interrupted_round_of_a_comparison_is_made_again_whole() {
    let case = Case::new();
    let [a, b] =
        [(); 2].map(|()| Scripted::openai(|_, completion| completion.claiming(10.0, 1.0).send()));
    let started = case.start(
        &format!(
            "compare {} {} --gate decode --targets 0 --rounds 2 --output-tokens 200",
            a.url, b.url
        ),
        &[],
    );
    wait_until("the last visit begins", || events(&started.folder, "finished").len() == 3);
    started.signal(Signal::SIGKILL);
    let folder = started.wait().folder;
    // Whether or not the kill came in time, the record now ends before the last visit does.
    let journal = fs::read_to_string(folder.join("journal.jsonl")).unwrap();
    let third_end =
        journal.match_indices("\"finished\"}\n").nth(2).map(|(at, end)| at + end.len()).unwrap();
    fs::write(folder.join("journal.jsonl"), &journal[..third_end]).unwrap();

    let ran = case.plain("resume out0", "out0").exits(0);
    let visits: Vec<_> = events(&folder, "finished")
        .iter()
        .map(|end| json!([end["round"], end["variant"]]))
        .collect();
    assert_eq!(json!(visits), json!([[0, 0], [0, 1], [1, 1], [1, 1], [1, 0]]));
    assert_eq!(ran.json("compare.json")["changes"][0]["candidate"]["n"], 2);
}
