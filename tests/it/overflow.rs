//! Estimated depths, refusals and silent cuts on a server with no tokenizer and no known window.

use std::time::Duration;

use serde_json::json;

use crate::rig::*;

const WINDOW: u64 = 12_345;
const ROOM: f64 = (WINDOW - 24) as f64;

fn is_too_long(completion: &Completion) -> bool {
    completion.prompt_tokens + completion.words.len() as u64 > WINDOW
}

#[test]
fn estimates_land_within_one_percent_on_another_vocabulary() {
    let server = Scripted::openai(|_, completion| completion.send());
    for corpus in ["prose", "code", "logs"] {
        for row in server
            .run(&format!("--corpus {corpus} --targets 3000,32k,100000 --samples 1"))
            .exits(0)
            .stages()
        {
            let target = row["target_tokens"].as_f64().unwrap();
            assert_within(&row["effective_depth"], target * 0.99..=target * 1.01);
            assert!(row["reuse"] == "full" || row["expected_cache_n"] == 0);
        }
    }
}

#[test]
fn text_that_changes_its_script_is_not_taken_for_a_cut() {
    let (case, server) = (Case::new(), Scripted::openai(|_, completion| completion.send()));
    let lines =
        |line: &str| (0..400).map(|number| format!("{number} {line}\n")).collect::<String>();
    // This vocabulary spends several times the estimator's tokens on the first half, and the same on the second.
    case.write(
        "mixed.txt",
        lines("Маяк светит над холодным морем.")
            + &lines("The lamp shines over the cold sea, and the boats come home."),
    );
    let rows = case
        .run(&format!(
            "run {} --corpus mixed.txt --targets 9000,19000 --samples 1 --output-tokens 16",
            server.url
        ))
        .exits(0)
        .stages();
    assert!(!has_finding(&rows, "truncation"));
    assert_within(&rows[1]["effective_depth"], 18_810.0..=19_190.0);
}

#[test]
fn every_kind_of_refusal_shrinks_to_within_two_percent_and_keeps_the_prefix() {
    let refusals: [fn(Completion) -> Answer; 4] = [
        |_| {
            Answer::status(
                400,
                json!({"error": {"message": format!("This model's maximum context length is {WINDOW} tokens.")}}),
            )
        },
        |_| Answer::status(400, json!({"error": "the input length exceeds the context length"})),
        |_| {
            Answer::stream(
                [(
                    Duration::ZERO,
                    "error: {\"message\": \"the request exceeds the available context size\"}\n\n"
                        .into(),
                )]
                .into_iter(),
            )
        },
        |completion| match WINDOW.saturating_sub(completion.prompt_tokens) {
            0 => Answer::status(400, json!({"error": {"code": "context_length_exceeded"}})),
            left => Completion { words: completion.words[..left as usize].to_vec(), ..completion }
                .send(),
        },
    ];
    for (index, refuse) in refusals.into_iter().enumerate() {
        let server = Scripted::openai(move |_, completion| {
            if is_too_long(&completion) { refuse(completion) } else { completion.send() }
        });
        let ran = server.run("--targets 6000,32k,64k").exits(0).says("Reached 12k of 64k");
        let rows = ran.stages();
        assert_eq!(column(&rows, "status"), json!(["ok", "ok", "skipped"]));
        assert_eq!(
            (&rows[1]["shrunk"], &rows[1]["reuse"], &rows[1]["predicted_n"]),
            (&json!(true), &json!("full"), &json!(24))
        );
        assert_within(&rows[1]["effective_depth"], ROOM * 0.98..=ROOM);
        let refused = ran.samples().iter().filter(|sample| !sample["failure"].is_null()).count();
        assert!(refused <= if index == 0 { 2 } else { 10 }, "{refused} refusals");
    }
}

#[test]
fn a_cut_to_the_limit_or_to_half_of_it_is_found_and_what_fits_is_measured() {
    for cut_to in [WINDOW, WINDOW / 2] {
        let server = Scripted::openai(move |_, completion| match completion.prompt_tokens {
            ..=WINDOW => completion.send(),
            _ => Completion { prompt_tokens: cut_to, cached_tokens: Some(0), ..completion }.send(),
        });
        let rows = server
            .run("--targets 64k")
            .exits(1)
            .says("cuts long prompts without saying so")
            .stages();
        assert_eq!(rows[0]["shrunk"], true);
        assert_within(&rows[0]["effective_depth"], ROOM * 0.98..=ROOM);
    }
}

#[test]
fn a_count_that_leaves_cached_tokens_out_is_not_a_cut() {
    for reports_cached in [true, false] {
        let server = Scripted::openai(move |_, completion| {
            let prompt_tokens = completion.prompt_tokens
                - completion.cached_tokens.filter(|&cached| cached > 16).unwrap_or(0);
            Completion {
                prompt_tokens,
                cached_tokens: completion.cached_tokens.filter(|_| reports_cached),
                ..completion
            }
            .send()
        });
        let rows = server.run("--targets 8k,16k").exits(0).stages();
        assert!(!has_finding(&rows, "truncation"));
        assert_eq!(
            rows[1]["sources"]["effective_depth"],
            if reports_cached { "server" } else { "inferred" }
        );
        let deepest =
            server.generations().iter().map(|seen| seen.tokens().len()).max().unwrap() as f64;
        assert_within(
            &rows[1]["effective_depth"],
            deepest - 950.0 - 100.0..=deepest - 950.0 + 100.0,
        );
    }
}

#[test]
fn a_cap_on_replies_is_not_a_window() {
    let server = Scripted::openai(|_, completion| {
        Completion { words: completion.words.iter().take(12).cloned().collect(), ..completion }
            .send()
    });
    let row = &server.run("--targets 5000").exits(0).stages()[0];
    assert_eq!((&row["shrunk"], &row["predicted_n"]), (&json!(false), &json!(12)));
}

#[test]
fn a_window_smaller_than_the_reply_fails_with_the_fix() {
    let ran = Case::launching(&llama(9222, Model::Dense, "-c 256 -np 1"))
        .run("run --targets 0,1000 --output-tokens 400");
    let rows = ran.exits(1).says("lower --output-tokens").stages();
    assert!(rows.iter().all(|row| row["decode_tps"].is_null()));
}

#[test]
fn a_small_cut_is_found_even_when_every_prompt_is_cold() {
    let server = Scripted::openai(|_, whole| {
        Completion { prompt_tokens: whole.prompt_tokens.min(31_500), ..whole }.send()
    });
    let rows = server
        .run("--cold --targets 32k --samples 1")
        .says("the server cuts longer prompts")
        .stages();
    assert_within(&rows[0]["effective_depth"], 30_800.0..=31_476.0);
}
