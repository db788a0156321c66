//! Figures that check themselves. The times here are claimed or far apart, so noise cannot matter.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::rig::*;

/// A prefill of 12,500 tokens a second, after a fixed overhead.
fn paced(completion: Completion, computed: u64) -> Completion {
    completion.claiming(0.4 + computed as f64 * 0.08, 1.0)
}

fn computed(completion: &Completion) -> u64 {
    completion.prompt_tokens - completion.cached_tokens.unwrap()
}

#[test]
fn without_a_count_reuse_is_inferred_from_time_and_marked() {
    for (works, verdict) in [(true, "full"), (false, "lost")] {
        let server = Scripted::openai(move |_, completion| {
            let work = if works { computed(&completion) } else { completion.prompt_tokens };
            Completion { cached_tokens: None, ..paced(completion, work) }.send()
        });
        let top =
            &server.run("--targets 8k,16k").exits(0).says("~ marks what is inferred").stages()[1];
        assert_eq!(
            (&top["reuse"], &top["sources"]["reuse"], &top["cache_n"]),
            (&json!(verdict), &json!("inferred"), &json!(null))
        );
        assert_within(&top["prompt_per_second"], 12_250.0..=12_750.0);
        assert_eq!(
            top["prefill_tps"]["source"],
            if works { json!("inferred") } else { json!(null) }
        );
    }
}

#[test]
fn time_takes_over_from_a_counter_that_it_contradicts() {
    for claims_hits in [true, false] {
        let server = Scripted::openai(move |_, completion| {
            let work = if claims_hits { completion.prompt_tokens } else { computed(&completion) };
            Completion {
                cached_tokens: completion.cached_tokens.filter(|_| claims_hits).or(Some(0)),
                ..paced(completion, work)
            }
            .send()
        });
        let top =
            &server.run("--targets 8k,16k").exits(0).says("contradict each other").stages()[1];
        assert_eq!(top["reuse"], if claims_hits { "lost" } else { "full" });
        assert_eq!(json!([top["cache_n"], top["sources"]["reuse"]]), json!([null, "inferred"]));
        assert_within(&top["prompt_per_second"], 12_250.0..=12_750.0);
    }
}

#[test]
fn an_unknown_value_never_passes_a_gate() {
    let server =
        Scripted::openai(|_, completion| Completion { cached_tokens: None, ..completion }.send());
    let ran = Case::with_config("[expect]\nmin_reuse = 0")
        .run(&format!("run {} --targets 5000,8000 --samples 1 --output-tokens 16", server.url));
    ran.exits(1).says("min_reuse is not met: reuse is unknown");
}

#[test]
fn a_server_that_flatters_its_decode_is_caught_by_the_clients_clock() {
    let server = Scripted::openai(|_, completion| {
        Completion { per_token: Duration::from_millis(15), ..completion.claiming(1.0, 8.0) }.send()
    });
    assert!(has_finding(
        &server.run("--targets 0 --samples 1").exits(0).stages(),
        "clock_disagreement"
    ));
}

#[test]
fn a_reply_in_one_burst_or_of_a_few_tokens_gets_no_rate() {
    let burst = Scripted::openai(|_, completion| {
        Answer::status(
            200,
            completion.pieces().into_iter().map(|piece| piece.1).collect::<String>(),
        )
    });
    let short = Scripted::openai(|_, completion| completion.saying("No thanks.").send());
    for (server, why) in [(burst, "came in one burst"), (short, "too short to give a decode rate")]
    {
        let row = &server.run("--targets 1000").exits(0).says(why).stages()[0];
        assert!(row["decode_tps"].is_null() && row["predicted_per_second"].is_null());
    }
}

#[test]
fn reasoning_stops_the_first_token_clock_and_an_empty_chunk_does_not() {
    let server = Scripted::openai(|_, completion| {
        let mut pieces = Completion {
            prefill: Duration::from_millis(40),
            per_token: Duration::from_millis(5),
            ..completion
        }
        .pieces();
        pieces
            .iter_mut()
            .take(20)
            .for_each(|(_, event)| *event = event.replace("content", "reasoning_content"));
        Answer::stream(pieces.into_iter())
    });
    let row = &server.run("--targets 0 --samples 2").exits(0).stages()[0];
    let first_token = row["ttft_s"]["median"].as_f64().unwrap();
    assert!(
        first_token >= 0.04
            && row["first_answer_s"]["median"].as_f64().unwrap() >= first_token.max(0.135)
    );
}

#[test]
fn a_reply_that_loops_is_flagged_beside_its_drafts() {
    let server = Scripted::openai(|_, completion| {
        let extra = json!({"timings": {"draft_n": 20, "draft_n_accepted": 20}});
        Completion {
            words: vec![" again and again".into(); completion.words.len()],
            extra,
            ..completion
        }
        .send()
    });
    server
        .run("--targets 0")
        .exits(0)
        .says("a reply that loops flatters them")
        .says("inflates the draft acceptance");
}

#[test]
fn a_server_without_counts_confirms_nothing() {
    let server = Scripted::openai(|_, completion| {
        Completion { extra: json!({"usage": null}), ..completion }.send()
    });
    let row = &server.run("--targets 2000").exits(125).says("reports no token counts").stages()[0];
    assert!(
        ["effective_depth", "decode_tps", "prompt_per_second"].iter().all(|key| row[key].is_null())
    );
}

#[test]
fn a_real_server_that_is_busy_with_others_is_named() {
    let server = Running::start(&llama(9222, Model::Dense, "-c 65536"), &[]);
    let stranger = json!({"prompt": "Hello", "n_predict": 50_000, "ignore_eos": true, "stream": true, "id_slot": 3});
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let _still_streaming =
        client.post(format!("{}/completion", server.url)).json(&stranger).send().unwrap();
    Case::new()
        .run(&format!("run {} --targets 500 --samples 1 --output-tokens 16", server.url))
        .exits(0)
        .says("busy with other requests");
}

#[test]
fn reasoning_that_is_counted_but_not_shown_is_not_timed() {
    let server = Scripted::openai(|_, completion| {
        let usage = json!({"prompt_tokens": completion.prompt_tokens, "completion_tokens": completion.words.len() + 500, "completion_tokens_details": {"reasoning_tokens": 500}});
        Completion {
            extra: json!({"usage": usage}),
            per_token: Duration::from_millis(10),
            ..completion
        }
        .send()
    });
    let ran = server.run("--targets 1000 --samples 2").exits(0).says("may hide its reasoning");
    assert!(ran.stages()[0]["ttft_s"].is_null() && ran.stages()[0]["prefill_tps"].is_null());
    assert!(
        ran.samples()
            .iter()
            .all(|sample| sample["reply"]["client"]["timed_tokens"].as_u64() < Some(24))
    );
}

#[test]
fn a_pause_in_a_climb_is_named() {
    let (case, server) =
        (Case::new(), Running::start(&llama(9222, Model::Dense, "-c 32768 -np 1"), &[]));
    let run = format!("run {} --targets 28k --samples 1 --output-tokens 8 --no-recall", server.url);
    let started = case.start(&run, &[]);
    started.wait_for_stage(0);
    wait_until("the prefill has begun", || {
        get(&format!("{}/slots", server.url))
            .is_some_and(|(_, slots)| slots.contains(r#""is_processing":true"#))
    });
    server.signal(Signal::SIGSTOP);
    std::thread::sleep(Duration::from_secs(3));
    server.signal(Signal::SIGCONT);
    started.wait().exits(0).says("28k: Prefill stood still for about");
}

#[test]
fn the_headline_gives_the_median_of_the_rounds() {
    let timed = AtomicUsize::new(0);
    let server = Scripted::openai(move |_, completion| {
        let round = timed.fetch_add(usize::from(completion.prompt_tokens > 1800), Ordering::SeqCst);
        completion.claiming(1.0, [1.0, 2.0, 10.0][round.min(2)]).send()
    });
    server
        .run("--targets 2000 --samples 1 --rounds 3 --no-recall")
        .exits(0)
        .says("decode runs at 500 tok/s");
}

#[test]
fn a_pause_in_a_reply_shows_in_its_gaps_and_can_fail_a_limit() {
    let server = Scripted::openai(|_, completion| {
        let mut pieces = completion.claiming(1.0, 5.0).pieces();
        pieces.iter_mut().skip(10).for_each(|(at, _)| *at += Duration::from_millis(700));
        Answer::stream(pieces.into_iter())
    });
    let under = |limit: &str| {
        Case::with_config(&format!("[expect]\n{limit}"))
            .run(&format!("run {} --targets 0 --samples 1 --output-tokens 24", server.url))
    };
    let row = &under("max_gap_longest_s = 0.3").exits(1).says("longest gap").stages()[0];
    assert_within(&row["gap_longest_s"]["median"], 0.4..=5.0);
    assert_within(&row["gap_median_s"]["median"], 0.0..=0.2);
    under("max_gap_median_s = 0.3").exits(0);
}

#[test]
fn prefill_and_the_first_token_have_limits() {
    let server = Scripted::openai(|_, completion| {
        let work = computed(&completion);
        paced(completion, work).send()
    });
    for (limit, status) in [
        ("min_prefill_tps = 10000\nmax_ttft_s = 30", 0),
        ("min_prefill_tps = 15000", 1),
        ("max_ttft_s = 0.01", 1),
    ] {
        Case::with_config(&format!("[expect]\n{limit}"))
            .run(&format!("run {} --targets 2k --output-tokens 16", server.url))
            .exits(status);
    }
}
