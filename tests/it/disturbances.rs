//! What would make a number wrong is measured again, left out or named.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::rig::*;

#[test]
fn a_request_during_which_ctxdive_stood_still_is_measured_again() {
    let server = Scripted::openai(|_, completion| {
        let per_token = Duration::from_millis(if completion.prompt_tokens > 1800 { 50 } else { 1 });
        Completion { per_token, ..completion }.send()
    });
    let flags = "--targets 2000 --samples 1 --output-tokens 24 --no-recall --stall-timeout 1s";
    let started = Case::new().start(&format!("run {} {flags}", server.url), &[]);
    wait_until("the climb is sent", || {
        server.generations().iter().any(|it| it.tokens().len() > 1800)
    });
    started.signal(Signal::SIGSTOP);
    std::thread::sleep(Duration::from_secs(2));
    started.signal(Signal::SIGCONT);
    let ran = started.wait().exits(0).says("ctxdive itself was paused");
    let row = &ran.stages()[0];
    assert_within(&row["decode_tps"]["median"], 12.0..=30.0);
    assert_within(&row["cache_n"], 0.0..=1600.0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_server_that_shares_its_core_is_named() {
    let core = format!("taskset -c {}", nix::sched::sched_getcpu().unwrap());
    let server =
        Running::start(&format!("{core} {}", llama(9222, Model::Dense, "-c 16384 -np 1")), &[]);
    let words: Vec<_> = core.split(' ').collect();
    let spin = || {
        Command::new(words[0])
            .args(&words[1..])
            .args(["sh", "-c", "while :; do :; done"])
            .spawn()
            .unwrap()
    };
    let others = [spin(), spin()];
    let ran = Case::new()
        .run(&format!("run {} --targets 10k --output-tokens 64 --no-recall", server.url));
    for mut other in others {
        other.kill().and_then(|()| other.wait()).unwrap();
    }
    ran.exits(0).says("of the server's 1 CPU core busy");
}

#[test]
fn a_count_that_cannot_be_true_gives_no_rate_and_passes_no_limit() {
    let server = Scripted::openai(|_, completion| {
        let usage = json!({"prompt_tokens": completion.prompt_tokens, "completion_tokens": completion.words.len() * 30});
        Completion { extra: json!({"usage": usage}), ..completion }.send()
    });
    let case = Case::with_config("[expect]\nmin_decode_tps = 5000");
    let ran = case.run(&format!("run {} --targets 0 --output-tokens 24", server.url));
    assert!(ran.exits(1).says("counted 720 tokens").stages()[0]["decode_tps"].is_null());
}

#[test]
fn a_time_that_cannot_be_true_gives_way_to_the_clients() {
    for decode_ms in [1e-3, 6e4] {
        let server = Scripted::openai(move |_, completion| {
            let extra = json!({"timings": {"predicted_ms": decode_ms}});
            Completion { extra, per_token: Duration::from_millis(25), ..completion }.send()
        });
        let ran = server.run("--targets 0 --samples 1").exits(0).says("That cannot be true");
        assert_eq!(ran.stages()[0]["decode_tps"]["source"], "client");
    }
}

#[test]
fn text_that_the_estimator_counts_badly_is_not_taken_for_a_cut_but_a_cut_of_it_is() {
    use rand::{RngExt, SeedableRng};
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(7);
    let case = Case::new();
    case.write(
        "digits.txt",
        (0..200_000).map(|_| random.random_range('0'..='9')).collect::<String>(),
    );
    for (limit, code) in [(u64::MAX, 0), (3001, 1)] {
        let server = Scripted::openai(move |seen, completion| {
            let prompt_tokens = limit.min(seen.prompt().len() as u64 / 9);
            Completion { prompt_tokens, cached_tokens: None, ..completion }.send()
        });
        let flags = "--corpus digits.txt --targets 6000 --samples 1 --output-tokens 8 --no-recall";
        let ran = case.run(&format!("run {} {flags}", server.url)).exits(code);
        let depth = limit.min(6000) as f64;
        assert_within(&ran.stages()[0]["effective_depth"], depth * 0.97..=depth * 1.01);
    }
}

#[test]
fn one_slow_request_is_no_lost_cache() {
    // The first request in this range of depths is slow: the climb, or the only sample.
    for (slow, is_counted) in
        [(9800..10_200, false), (10_300..11_000, false), (10_300..11_000, true)]
    {
        let was_slow = AtomicBool::new(false);
        let server = Scripted::openai(move |_, completion| {
            let (all, cached) = (completion.prompt_tokens, completion.cached_tokens.unwrap());
            let is_slow = slow.contains(&all) && !was_slow.swap(true, Ordering::SeqCst);
            let ms = 0.4 + (all - cached) as f64 * 0.08 + if is_slow { 900.0 } else { 0.0 };
            Completion {
                cached_tokens: is_counted.then_some(cached),
                ..completion.claiming(ms, 1.0)
            }
            .send()
        });
        let flags = "--targets 6000,10000 --samples 2 --output-tokens 8 --no-recall";
        let ran = Case::with_config("[expect]\nmin_reuse = 0.95")
            .run(&format!("run {} {flags}", server.url));
        let rows = ran.exits(0).stages();
        assert!(rows[1]["reuse"] == "full" && !has_finding(&rows, "cache_lost"));
        assert_within(&rows[1]["expected_cache_n"], 6000.0..=7200.0);
    }
}

#[test]
fn a_comma_inside_a_number_is_refused_and_a_list_of_small_targets_is_not() {
    for (targets, code) in
        [("65,536", 2), ("8k,262,144", 2), ("1,024", 2), ("0,256,512", 0), ("100,500", 0)]
    {
        Case::new().run(&format!("run localhost:1 --dry-run --targets {targets}")).exits(code);
    }
}
