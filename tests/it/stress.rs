//! `ctxdive stress`, and the commands that take its figures.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::rig::*;

const CAPACITY: &str = "--trials capacity --targets 5000 --think 0";

fn capacity(ran: &Ran) -> [Value; 3] {
    ["sessions", "limit", "failed_at"].map(|key| ran.stress_rows()[0][key].clone())
}

/// Keeps the last prompts of so many conversations. `script` also learns how many tokens it computes.
fn keeping(
    conversations: usize,
    script: impl Fn(Completion, u64) -> Answer + Send + Sync + 'static,
) -> Scripted {
    let held = Mutex::new(VecDeque::<Vec<u32>>::new());
    Scripted::openai(move |seen, completion| {
        let (tokens, mut held) = (seen.tokens(), held.lock().unwrap());
        let shared =
            |other: &Vec<u32>| other.iter().zip(&tokens).take_while(|(a, b)| a == b).count();
        let own = held.iter().position(|other| shared(other) > 12).and_then(|at| held.remove(at));
        let cached = own.as_ref().map_or(0, shared) as u64;
        held.push_front(tokens);
        held.truncate(conversations);
        let computed = completion.prompt_tokens - cached;
        script(Completion { cached_tokens: Some(cached), ..completion }, computed)
    })
}

#[test]
fn llama_cpp_holds_as_many_sessions_as_it_has_slots_and_is_left_idle() {
    let server =
        Running::start(&llama(9222, Model::Dense, "-c 24576 -np 3 --cache-ram 0 --metrics"), &[]);
    let ran = Case::with_config("[expect]\nmin_sessions = 4")
        .run(&format!("stress {} {CAPACITY} --min-decode 0 --max-first-token 5m", server.url))
        .exits(1)
        .says("holds 3 sessions of 5,000 tokens; at 4, they evict each other")
        .says("start llama-server with -np 4 -c 24576")
        .says("min_sessions is not met");
    assert_eq!(capacity(&ran), [json!(3), json!("cache"), json!(4)]);
    // Four sessions, two misses, and the turns.
    assert_within(&server.tokens_prefilled().into(), 30_000.0..=40_000.0);
    assert!(!get(&format!("{}/slots", server.url)).unwrap().1.contains(r#""is_processing":true"#));
}

#[test]
fn a_smaller_batch_shortens_the_gap_and_one_slot_is_a_queue() {
    let trial = |flags: &str| {
        Case::launching(&llama(9222, Model::Dense, flags))
            .run("stress --trials interference --targets 10k")
            .exits(0)
    };
    let gap = |flags| {
        let row = trial(flags).says("stops a running reply").stress_rows().remove(0);
        assert_eq!(row["queues"], false);
        assert!(
            row["decode_kept"].as_f64().unwrap() < 0.6
                && row["alone"]["newcomer_ttft_s"].is_number()
        );
        row["longest_gap_s"].as_f64().unwrap()
    };
    // The batches differ by a factor of 64, which no noise undoes.
    assert!(gap("-c 32768 -np 2 -b 128 -ub 128") < gap("-c 32768 -np 2 -b 8192"));
    assert_eq!(trial("-c 16384 -np 1").says("It queues").stress_rows()[0]["queues"], true);
}

#[test]
fn llama_cpp_drops_an_abandoned_prefill_and_keeps_what_it_had_computed() {
    let ran = Case::launching(&llama(6441, Model::Dense, "-c 16384 -np 1 -b 256"))
        .run("stress --trials cancel --targets 12000")
        .exits(0)
        .says("serves others again");
    let row = &ran.stress_rows()[0];
    assert_eq!((&row["ran_to_its_end"], &row["kept_source"]), (&json!(false), &json!("server")));
    assert_within(&row["kept_tokens"], 256.0..=11_000.0);
}

#[test]
fn a_prefill_that_goes_on_for_nobody_is_named_and_a_short_one_gives_no_verdict() {
    let free_at = Mutex::new(Instant::now());
    let server = keeping(9, move |completion, computed| {
        let mut free_at = free_at.lock().unwrap();
        *free_at = Instant::now().max(*free_at)
            + Duration::from_millis(if computed > 3000 { 3000 } else { 0 });
        Completion { prefill: free_at.saturating_duration_since(Instant::now()), ..completion }
            .send()
    });
    let ran =
        Case::new().run(&format!("stress {} --trials cancel --targets 5000", server.url)).exits(0);
    assert_within(
        &ran.says("finishes the prefill for nobody").stress_rows()[0]["freed_s"],
        2.0..=60.0,
    );

    let quick = keeping(9, |completion, _| completion.send());
    let stress = |flags| {
        Case::new()
            .run(&format!("stress {} --targets 2000 {flags}", quick.url))
            .says("too short to interrupt")
    };
    assert!(stress("--trials cancel").exits(125).stress_rows()[0]["freed_s"].is_null());
    stress("--think 0 --max-sessions 2").exits(0).says("holds at least 2 sessions");
}

#[test]
fn without_a_count_the_time_shows_where_sessions_evict_each_other() {
    let server = keeping(2, |completion, computed| {
        Completion { cached_tokens: None, ..completion }
            .claiming(computed as f64 / 20.0, 1.0)
            .send()
    });
    let ran = Case::new().run(&format!("stress {} {CAPACITY}", server.url)).exits(0).says("~100%");
    assert_eq!(capacity(&ran), [json!(2), json!("cache"), json!(3)]);

    let silent = keeping(2, |completion, _| {
        Completion { cached_tokens: None, ..completion }.claiming(1.0, 1.0).send()
    });
    let ran = Case::new().run(&format!("stress {} {CAPACITY} --max-sessions 2", silent.url));
    assert!(capacity(&ran.exits(125).says("is unknown"))[0].is_null());
}

#[test]
fn refusals_end_the_search_and_are_not_sent_again() {
    let busy_until = Mutex::new(Vec::<Instant>::new());
    let server = keeping(99, move |completion, _| {
        let (mut busy, is_a_turn) = (
            busy_until.lock().unwrap(),
            completion.words.len() >= 32 && completion.prompt_tokens > 2000,
        );
        busy.retain(|until| *until > Instant::now());
        if !is_a_turn {
            busy.clear();
            return completion.send();
        } else if busy.len() == 2 {
            return Answer::status(429, "too many at once");
        }
        busy.push(Instant::now() + Duration::from_millis(900));
        Completion { prefill: Duration::from_secs(1), ..completion }.send()
    });
    let ran = Case::new()
        .run(&format!("stress {} {CAPACITY}", server.url))
        .exits(0)
        .says("too many at once");
    assert_eq!(capacity(&ran), [json!(2), json!("refused"), json!(3)]);
    assert!(ran.samples().iter().all(|sample| sample["retries"] == json!([])));
}

#[test]
fn a_server_that_fails_a_single_session_is_told_so() {
    let healthy = keeping(9, |completion, _| completion.send());
    let forgetful = keeping(0, |completion, _| completion.send());
    let small = keeping(9, |completion, _| match completion.prompt_tokens {
        3000.. => Answer::status(400, "maximum context length is 3000 tokens"),
        _ => completion.send(),
    });
    for (server, flags, limit) in [
        (&healthy, "--min-decode 5000", "decode"),
        (&forgetful, "", "cache"),
        (&small, "", "refused"),
    ] {
        let ran = Case::new().run(&format!("stress {} {CAPACITY} {flags}", server.url));
        assert_eq!(
            capacity(&ran.exits(1).says("fails with a single session")),
            [json!(0), json!(limit), json!(1)]
        );
    }
}

#[test]
fn an_interrupted_trial_starts_again_and_a_finished_one_stays() {
    let server = keeping(2, |completion, computed| {
        Completion { prefill: Duration::from_micros(computed * 60), ..completion }.send()
    });
    let case = Case::new();
    let started = case.start(
        &format!("stress {} --trials capacity --targets 4500,5000 --think 0", server.url),
        &[],
    );
    wait_until("a trial has ended", || !events(&started.folder, "load_ended").is_empty());
    started.signal(Signal::SIGINT);
    let before = started.wait().exits(130).says("not finished").stress_rows();
    let after = case.plain("resume out0", "out0").exits(0).stress_rows();
    assert_eq!(
        (column(&after, "sessions"), &after[0]["levels"]),
        (json!([2, 2]), &before[0]["levels"])
    );
}

#[test]
fn compare_gates_on_the_capacity_and_sweep_ranks_by_it() {
    let [roomy, tight] = [3, 1].map(|count| keeping(count, |completion, _| completion.send()));
    let case = Case::new();
    case.run(&format!("compare {} {} --gate capacity@2k --think 0", roomy.url, tight.url))
        .exits(1)
        .says("holds 1 session at 2k where");
    let saved = case
        .run(&format!("stress {} --trials capacity --targets 2k --think 0", roomy.url))
        .exits(0);
    case.run(&format!("compare {} {} --gate capacity", quoted(&saved.folder), roomy.url))
        .exits(0)
        .says("Same");

    let line = llama(9222, Model::Dense, "-c 8192 -np {np} --cache-ram 0");
    let flags = "--grid np=1,2 --rank-by sessions --targets 2k --think 0 --min-decode 0 --rounds \
                 1 --output-tokens 16";
    case.run(&format!("sweep --launch {} {flags}", quoted(line)))
        .exits(0)
        .says("np=2 holds the most: 2 sessions");
}
