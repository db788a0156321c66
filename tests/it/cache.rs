//! The cache patterns on real builds, whose behaviour is known.

use serde_json::{Value, json};

use crate::rig::*;

/// Old builds are many times slower with flash attention on a CPU.
fn patterns(build: u32, model: Model, server_flags: &str, flags: &str) -> Ran {
    let attention = if build > 6400 && build < 9000 { "-fa off" } else { "" };
    Case::launching(&llama(build, model, &format!("{attention} {server_flags}")))
        .run(&format!("cache --regenerate-tokens 640 {flags}"))
}

/// The last row of a pattern.
pub fn row<'a>(rows: &'a [Value], pattern: &str) -> &'a Value {
    rows.iter().rfind(|row| row["pattern"] == pattern).unwrap()
}

#[track_caller]
pub fn assert_verdict(row: &Value, reuse: &str, blame: Value) {
    assert_eq!((&row["reuse"], &row["blame"]), (&json!(reuse), &blame), "{row}");
}

#[test]
fn a_healthy_server_raises_no_alarm_and_prefills_under_five_times_the_depth() {
    let server = Running::start(&llama(9222, Model::Dense, "-c 32768 --metrics"), &[]);
    let rows = Case::new()
        .run(&format!("cache {} --targets 6000 --regenerate-tokens 640", server.url))
        .exits(0)
        .cache_rows();
    assert_eq!((rows.len(), &rows[0]["effective_depth"]), (14, &json!(6000)));
    for row in rows[1..].iter().filter(|row| row["status"] == "ok") {
        assert_verdict(row, "full", json!(null));
        assert_eq!(row["missed_tokens"], 0);
    }
    assert_eq!(
        (&row(&rows, "turn")["reply_recomputed"], &row(&rows, "switch")["warm_conversations"]),
        (&json!(false), &json!(2))
    );
    assert_within(&row(&rows, "edit")["cache_n"], 3000.0..=3500.0);
    assert_eq!(row(&rows, "reasoning")["status"], "not_applicable");
    assert!(server.tokens_prefilled() < 5.0 * 6000.0);
}

#[test]
fn a_hybrid_model_on_an_old_build_is_broken_except_for_plain_turns() {
    let rows = patterns(
        6441,
        Model::Hybrid,
        "-c 8192 -np 1",
        "--targets 4200 --patterns repeat,grow,turn,regenerate",
    )
    .exits(1)
    .says(
        "The cache is broken: the server recomputes matching tokens in repeat, grow and regenerate",
    )
    .says("The cache is on, so this is most likely a hybrid")
    .cache_rows();
    assert_verdict(row(&rows, "grow"), "lost", json!("server"));
    assert_verdict(row(&rows, "turn"), "full", json!(null));
}

#[test]
fn checkpoints_are_measured_and_are_no_fault() {
    for (build, micro_batch, repeat, grow) in [
        (7423, 512, 63, 28..=50),
        (8224, 512, 511, 476..=500),
        (9222, 512, 3, 480..=504),
        (9222, 2048, 3, 2010..=2040),
    ] {
        let flags = format!("-c 8192 -np 1 -ub {micro_batch}");
        let rows =
            patterns(build, Model::Hybrid, &flags, "--targets 4200 --patterns repeat,grow,turn")
                .exits(0)
                .cache_rows();
        assert_eq!(row(&rows, "repeat")["missed_tokens"], repeat);
        let missed = row(&rows, "grow")["missed_tokens"].as_u64().unwrap();
        assert!(grow.contains(&missed), "b{build} missed {missed}");
        if missed > 64 {
            assert_eq!(
                row(&rows, "grow")["rounding"],
                json!({"kind": "checkpoint", "tokens": missed})
            );
        }
        assert!(!has_finding(&rows, "cache_lost") && !has_finding(&rows, "cache_partial"));
    }
}

#[test]
fn a_sliding_window_loses_an_edit_on_one_build_and_a_regenerate_on_another() {
    let rows =
        patterns(6441, Model::Swa, "-c 12288 -np 1", "--targets 8500 --patterns regenerate,edit")
            .exits(1)
            .says("The cache is lost entirely in edit")
            .cache_rows();
    assert_verdict(row(&rows, "regenerate"), "full", json!(null));
    assert_verdict(row(&rows, "edit"), "lost", json!("server"));
    let rows =
        patterns(5649, Model::Swa, "-c 8192 -np 1", "--targets 4200 --patterns repeat,regenerate")
            .exits(1)
            .cache_rows();
    assert_eq!(column(&rows[2..], "reuse"), json!(["full", "lost"]));
}

#[test]
fn switching_loses_on_an_old_build_or_in_a_shared_pool_and_fails_only_when_named() {
    let case = Case::launching(&llama(6441, Model::Dense, "-c 8192 -np 1"));
    case.write(
        "stages.toml",
        std::fs::read_to_string(case.path("stages.toml")).unwrap()
            + "[cache]\npatterns = ['switch']",
    );
    case.run("cache --targets 5000").exits(0).says("The server loses it in switch");
    let switch = "--targets 5000 --patterns switch";
    assert_verdict(
        &case.run(&format!("cache {switch}")).exits(1).cache_rows()[0],
        "lost",
        json!("server"),
    );
    assert_verdict(
        &patterns(9222, Model::Dense, "-c 8192 -np 1", switch).exits(0).cache_rows()[0],
        "full",
        json!(null),
    );
    let line = llama(9222, Model::Dense, "-c 8192 --cache-ram 0");
    let case = Case::with_config(&format!(
        "[expect]\npatterns = ['switch']\n[servers.it]\nlaunch = {line:?}"
    ));
    case.run(&format!("cache it {switch}"))
        .exits(1)
        .says("slots share one pool")
        .says("switch is not seen to keep its cache");
    case.run("cache it --targets 1000 --patterns repeat")
        .exits(1)
        .says("switch was not among those run");
}

#[test]
fn it_finds_how_many_conversations_stay_warm() {
    patterns(
        9222,
        Model::Dense,
        "-c 18432 -np 3 --cache-ram 0",
        "--targets 4200 --patterns switch --conversations 5",
    )
    .exits(0)
    .says("3 of 5 conversations stayed warm");
}

#[test]
fn a_real_template_that_drops_reasoning_is_blamed() {
    let template = format!(
        "-c 8192 -np 1 --jinja --chat-template-file {}",
        quoted(xtask::reasoning_template().unwrap())
    );
    // The random model is made to think.
    let grammar = json!({"grammar": r#"root ::= "<think>\nLet me see what it says.\n</think>\n\nAnswer" (" " [a-z]{3,6}){80}"#});
    let flags = format!(
        "--targets 1000 --patterns reasoning --extra-body {}",
        shlex::try_quote(&grammar.to_string()).unwrap()
    );
    let rows = patterns(9222, Model::Dense, &template, &flags)
        .exits(0)
        .says("The template drops or rewrites earlier reasoning")
        .cache_rows();
    assert_eq!(column(&rows, "blame"), json!(["template", "client"]));
    assert!(
        rows[0]["reply_recomputed"] == true
            && rows[0]["difference"]["was"].as_str().unwrap().contains("Let me see")
    );
}

#[test]
fn a_reply_that_does_not_tokenize_back_is_no_failure() {
    // Random pieces of words, which a tokenizer would split otherwise.
    let flags = format!(
        "--targets 1000 --patterns turn --extra-body '{}'",
        json!({"grammar": "root ::= [a-z]{400}"})
    );
    let rows = patterns(9222, Model::Dense, "-c 8192 -np 1", &flags)
        .exits(0)
        .notes("does not tokenize back")
        .cache_rows();
    assert_verdict(row(&rows, "turn"), "full", json!("tokenizer"));
    assert_eq!(row(&rows, "turn")["reply_recomputed"], true);
}

#[test]
fn re_sorted_tool_arguments_are_charged_to_the_client() {
    let rows =
        patterns(7423, Model::Dense, "-c 8192 -np 1 --jinja", "--targets 1000 --patterns tools")
            .exits(0)
            .cache_rows();
    assert_eq!(column(&rows, "case"), json!(["as emitted", "re-sorted"]));
    assert_eq!((&rows[0]["missed_tokens"], &rows[1]["blame"]), (&json!(0), &json!("client")));
}

#[test]
fn a_restored_slot_is_judged_against_a_control() {
    let slots = tempfile::tempdir().unwrap();
    let flags = "--targets 4200 --patterns restore";
    let rows = patterns(
        9222,
        Model::Dense,
        &format!("-c 8192 -np 1 --slot-save-path {}", quoted(slots.path())),
        flags,
    )
    .exits(0)
    .cache_rows();
    assert_verdict(&rows[0], "full", json!(null));
    assert_within(&rows[0]["slot"]["bytes"], 4200.0 * 128.0..=4200.0 * 160.0);
    patterns(9222, Model::Dense, "-c 8192", flags).exits(125).says("--slot-save-path");
}

#[test]
fn forks_of_a_trained_model_agree() {
    let server = Running::start(&llama(9222, Model::SmolLm2, "-c 4096 -np 1"), &[]);
    // Under some nonces two tokens tie to within the drift that batching alone causes.
    let relay = Scripted::without_chance(&server.url, r"Run [0-9a-f]{12}|is \d{5}\.");
    let flags = "--targets 200 --patterns fork --suffix-lengths 64,96 --samples 1";
    let row =
        Case::new().run(&format!("cache {} {flags}", relay.url)).exits(0).cache_rows().remove(0);
    assert_eq!(row["winners_match"], true);
    assert_within(&row["max_probability_delta"], 0.0..=0.15);
    assert_within(&row["computed_tokens"]["full"], 160.0..=190.0);
    assert_within(&row["computed_tokens"]["trimmed"], 32.0..=64.0);
    assert_eq!(
        row["computed_tokens"]["cold"].as_u64(),
        row["prefix_tokens"].as_u64().map(|prefix| 2 * prefix + 160)
    );
    assert!(
        row["median_seconds"]["trimmed"]["prefill"].is_number()
            && row["raw_seconds"]["cold"][0]["decode"].is_number()
    );
}

#[test]
fn a_clock_in_a_captured_system_prompt_is_charged_to_the_client() {
    // The second replay finds the first in the server's cache.
    let server = Running::start(&llama(9222, Model::Dense, "-c 16384 -np 1"), &[]);
    let case = Case::with_config(&format!("server = '{}'", server.url));
    let notes = |topic: &str| {
        (0..500)
            .map(|line| format!("Private note {line} is about {topic} {}.\n", line * 7))
            .collect::<String>()
    };
    let request = |topic: &str, time: &str, turns: usize| {
        let opening = [
            json!({"role": "system", "content": format!("It is {time}. Be brief.")}),
            json!({"role": "user", "content": notes(topic)}),
        ];
        let turn = |turn| {
            [
                json!({"role": "assistant", "content": "Noted."}),
                json!({"role": "user", "content": format!("And {turn}?")}),
            ]
        };
        json!({"model": "theirs", "messages": opening.into_iter().chain((0..turns).flat_map(turn)).collect::<Vec<_>>()})
    };
    let captured = [
        request("boats", "10:15:00", 0),
        request("boats", "10:15:00", 1),
        request("trees", "10:15:00", 0),
        request("boats", "10:16:30", 2),
    ];
    case.write(
        "lines.jsonl",
        format!("\u{feff}{}\r\n\r\n", captured.each_ref().map(Value::to_string).join("\r\n")),
    );
    case.write("array.json", serde_json::to_string_pretty(&captured).unwrap());
    for (file, excerpts) in [("lines.jsonl", true), ("array.json --no-excerpts", false)] {
        let ran = case.run(&format!("cache --requests {file}")).exits(0).says("looks like a clock");
        let rows = ran.cache_rows();
        assert_verdict(&rows[1], "full", json!(null));
        assert_verdict(&rows[3], "lost", json!("client"));
        assert_eq!(rows[3]["difference"]["place"], "message 1 (system)");
        assert_eq!(rows[3]["difference"]["offset"], 10);
        let whole = rows[1]["effective_depth"].as_f64().unwrap();
        assert_within(&rows[3]["missed_tokens"], whole * 0.98..=whole);
        let kept = ["journal.jsonl", "cache.json", "report.md"]
            .map(|name| std::fs::read_to_string(ran.folder.join(name)).unwrap())
            .concat();
        assert!(!kept.contains("note 250") && kept.contains("10:16:30") == excerpts);
    }
    case.write("bad.jsonl", format!("{}\n\"x\"", captured[0]));
    case.run("cache --requests bad.jsonl").exits(2).says("line 2: a request must be a JSON object");
}

#[test]
fn a_template_that_changes_the_top_of_the_prompt_loses_everything() {
    let case = Case::launching(&llama(
        9222,
        Model::Dense,
        "-c 8192 -np 1 --jinja --chat-template-file counting.jinja",
    ));
    case.write(
        "counting.jinja",
        "{{ messages[-1].content | length }} letters\n{% for m in messages %}{{ m.content }}\n{% \
         endfor %}Reply:",
    );
    let rows = case
        .run("cache --targets 4500 --patterns grow")
        .exits(1)
        .says("the template changes the rendered prompt")
        .cache_rows();
    assert_verdict(&rows[0], "lost", json!("template"));
    assert_within(&rows[0]["missed_tokens"], 4300.0..=4500.0);
}

#[test]
fn interleaved_documents_are_each_held_against_their_own_last_request() {
    let line = llama(9222, Model::Dense, "-c 8192 -np 1 --no-cache-prompt");
    let case = Case::with_config(&format!(
        "[expect]\npatterns = ['replay', 'turn']\n[servers.it]\nlaunch = {line:?}"
    ));
    let request = |(topic, question): (&str, &str)| {
        let notes: String = (0..500)
            .map(|line| format!("{topic} note {line} is about {topic} {}.\n", line * 7))
            .collect();
        json!({"messages": [{"role": "user", "content": notes + question}]}).to_string()
    };
    case.write(
        "asked.jsonl",
        [("boats", "Why?"), ("trees", "Why?"), ("boats", "When?"), ("trees", "When?")]
            .map(request)
            .join("\n"),
    );
    let rows = case
        .run("cache it --requests asked.jsonl")
        .exits(1)
        .says("The server loses the cache in 2 of 4 requests")
        .cache_rows();
    assert_verdict(&rows[2], "lost", json!("server"));
    assert!(!json!(rows).to_string().contains("not among those run"));
}

#[test]
fn on_a_hybrid_model_such_a_reply_costs_a_checkpoint_and_raises_no_alarm() {
    let flags = format!(
        "--targets 2100 --patterns turn --extra-body '{}'",
        json!({"grammar": "root ::= [a-z]{400}"})
    );
    for (build, missed) in [(7423, 64), (8224, 512), (9222, 4)] {
        let rows = patterns(build, Model::Hybrid, "-c 8192 -np 1", &flags).exits(0).cache_rows();
        assert_eq!(
            (&rows[0]["missed_tokens"], &rows[0]["reply_recomputed"]),
            (&json!(missed), &json!(true))
        );
        assert!(rows.iter().all(|row| row["blame"] != "server"));
    }
}

#[test]
fn a_sliding_window_survives_a_switch_only_on_later_builds() {
    for (build, reuse) in [(7423, "lost"), (8224, "full")] {
        let rows = patterns(build, Model::Swa, "-c 8192 -np 1", "--targets 4200 --patterns switch")
            .exits(i32::from(reuse == "lost"))
            .cache_rows();
        assert_eq!(rows[0]["reuse"], reuse);
    }
}
