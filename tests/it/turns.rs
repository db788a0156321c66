//! `ctxdive compare` of servers that are up together.

use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::rig::*;

const SMALL: &str = "--output-tokens 8 --no-recall";

/// `pace` gives the milliseconds a token, from the number of the request and its depth.
fn decoding(pace: fn(usize, u64) -> f64) -> Scripted {
    let requests = AtomicUsize::new(0);
    Scripted::openai(move |_, reply| {
        let pace = pace(requests.fetch_add(1, Ordering::Relaxed), reply.prompt_tokens);
        reply.claiming(10.0, pace).send()
    })
}

/// The side of each timed request of a stage.
fn order(ran: &Ran, stage: usize) -> String {
    let is_timed = |it: &&Value| it["step"]["stage"] == stage && it["step"]["max_tokens"] == 8;
    ran.samples().iter().filter(is_timed).map(|it| it["variant"].to_string()).collect()
}

#[test]
fn mirrored_pairs_go_on_only_at_the_depth_that_is_in_doubt() {
    let old = decoding(|_, _| 4.0);
    let new = decoding(|request, depth| match depth {
        ..5000 => 4.0,
        _ => [4.45, 4.8][request % 2],
    });
    let flags = format!("--targets 1000,6000 --gate decode {SMALL}");
    let ran = Case::new().run(&format!("compare {} {} {flags}", old.url, new.url)).exits(1);
    assert_eq!(order(&ran, 0), "0101100110");
    let deep = order(&ran, 1);
    assert!(deep.len() > 10 && deep[2..] == "0110".repeat(deep.len() / 4), "{deep}");
    let result =
        ran.says("decode at 6,000 is 13% slower").says("The same for").json("compare.json");
    let rows = result["changes"].as_array().unwrap().iter().filter(|row| row["gated"] == true);
    assert_eq!(column(&Vec::from_iter(rows.cloned()), "word"), json!(["same", "worse"]));
}

#[test]
fn a_single_climb_keeps_no_verdict_open_but_a_large_fall_in_it_counts() {
    let climbing_in = |milliseconds: f64| {
        Scripted::openai(move |_, reply| {
            let is_a_climb = reply.prompt_tokens - reply.cached_tokens.unwrap() > 650;
            reply.claiming(if is_a_climb { milliseconds } else { 60.0 }, 1.0).send()
        })
    };
    for (milliseconds, status, words) in
        [(125.0, 0, "Same"), (300.0, 1, "average prefill at 3,000 is 6")]
    {
        let (old, new) = (climbing_in(100.0), climbing_in(milliseconds));
        let flags = format!("--targets 3000 --gate prefill {SMALL}");
        let ran = Case::new().run(&format!("compare {} {} {flags}", old.url, new.url));
        ran.exits(status).says(words).says("flags cannot be seen");
    }
}

#[test]
fn real_sides_climb_once_and_their_patterns_go_on_from_there() {
    let [a, b] =
        [(); 2].map(|()| Running::start(&llama(9222, Model::Dense, "-c 16384 -np 1"), &[]));
    let case = Case::with_config("[cache]\npatterns = ['repeat', 'turn']");
    let started = case.start(
        &format!("compare {} {} --targets 5000 --output-tokens 8 --tolerance 95%", a.url, b.url),
        &[],
    );
    started.wait_for_stage(0);
    started.signal(Signal::SIGKILL);
    started.wait();
    let ran = case.plain("resume out0", "out0").exits(0).says("taking turns");
    assert!(!ran.json("compare.json").to_string().contains("cpu_busy"));
    let samples = ran.samples();
    let resumed = samples.iter().filter(|it| it["epoch"] == 2);
    let climbs = resumed.clone().filter(|it| it["step"]["role"] == "climb");
    assert_eq!(column(&Vec::from_iter(climbs.cloned()), "variant"), json!([0, 1]));
    let mut firsts = resumed.filter(|it| it["probe"]["purpose"].to_string().contains("first"));
    assert_within(&firsts.next().unwrap()["reply"]["cached_tokens"], 4900.0..=5000.0);
}

#[test]
fn sides_that_evict_each_other_are_visited_instead() {
    let server = Running::start(&llama(9222, Model::Dense, "-c 8192 -np 1 --cache-ram 0"), &[]);
    let url = server.url.clone();
    let same_server = Scripted::start(move |seen| Answer::forward(seen, &url));
    let flags = format!("--targets 2k --gate decode --gate reuse --tolerance 95% {SMALL}");
    let ran = Case::with_config("[cache]\npatterns = ['repeat']")
        .run(&format!("compare {} {} {flags} --max-rounds 2", server.url, same_server.url))
        .exits(0)
        .notes("measured one after the other");
    assert_eq!(column(&events(&ran.folder, "finished"), "variant"), json!([0, 1, 1, 0]));
}

#[test]
fn a_side_that_fails_at_depth_leaves_the_other_to_go_on() {
    let old = decoding(|_, _| 1.0);
    let new = Scripted::openai(|_, reply| match reply.prompt_tokens {
        ..3500 => reply.claiming(10.0, 1.0).send(),
        _ => Answer::status(400, "no"),
    });
    let flags = format!("--targets 1000,4000,7000 --gate decode --gate depth {SMALL}");
    Case::new().run(&format!("compare {} {} {flags}", old.url, new.url)).exits(1).says("reaches");
}
