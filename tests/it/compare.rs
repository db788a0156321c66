//! `ctxdive compare`. Speeds come from scripted servers that only claim them, since a real one's
//! depend on the machine.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::rig::*;

const SMALL: &str = "--targets 600 --samples 1 --output-tokens 8 --no-recall";

/// Cold sides take no turns.
const BY_VISITS: &str = "--cold";

/// Decodes at this many milliseconds a token in its first visit, its second, and so on.
fn decoding(pace: &'static [f64]) -> Scripted {
    let visits = AtomicUsize::new(0);
    Scripted::openai(move |seen, reply| {
        // Only the warm-up that opens a visit has no document.
        visits.fetch_add(usize::from(seen.prompt().len() < 300), Ordering::Relaxed);
        reply.claiming(10.0, pace[(visits.load(Ordering::Relaxed) - 1) % pace.len()]).send()
    })
}

fn change<'a>(result: &'a Value, metric: &str) -> &'a Value {
    let mut changes = result["changes"].as_array().unwrap().iter();
    changes.rfind(|row| row["metric"] == metric).unwrap_or_else(|| panic!("no row for {metric}"))
}

fn order_of_visits(ran: &Ran) -> Value {
    column(&events(&ran.folder, "opened"), "variant")
}

#[test]
fn a_clear_slowdown_is_a_regression_after_two_mirrored_rounds() {
    let (old, new) = (decoding(&[10.0, 10.01]), decoding(&[20.0, 20.02]));
    let ran =
        Case::new().run(&format!("compare {} {} {SMALL} {BY_VISITS}", old.url, new.url)).exits(1);
    let ran = ran.says("decode at 600 is 50% slower");
    assert_eq!(order_of_visits(&ran), json!([0, 1, 1, 0]));
    let result = ran.json("compare.json");
    assert_eq!(result["verdict"], "regression");
    assert_eq!(change(&result, "decode_tps")["candidate"]["n"], 2);
    assert_within(&change(&result, "decode_tps")["interval"]["high"], -0.5..=-0.49);
    assert!(ran.stdout.lines().all(|line| line.chars().count() <= 100));
}

#[test]
fn a_doubtful_slowdown_gets_rounds_until_it_is_confirmed() {
    let (old, new) = (decoding(&[10.0, 10.6]), decoding(&[13.2, 12.5]));
    let sides = format!("compare {} {} {SMALL} {BY_VISITS} --gate decode", old.url, new.url);
    let case = Case::new();
    let ran = case.run(&format!("{sides} --rounds 2")).exits(0).says("Inconclusive");
    assert_eq!(order_of_visits(&ran), json!([0, 1, 1, 0]));
    case.run(&format!("{sides} --rounds 2 --strict")).exits(125);
    assert_eq!(order_of_visits(&case.run(&sides).exits(1)), json!([0, 1, 1, 0, 0, 1]));
}

#[test]
fn an_added_round_climbs_only_as_deep_as_the_doubt() {
    let shallow = |pace: &'static [f64]| {
        let visits = AtomicUsize::new(0);
        Scripted::openai(move |seen, reply| {
            visits.fetch_add(usize::from(seen.prompt().len() < 300), Ordering::Relaxed);
            let own = pace[(visits.load(Ordering::Relaxed) - 1) % pace.len()];
            let pace = if reply.prompt_tokens < 1500 { own } else { 1.0 };
            reply.claiming(10.0, pace).send()
        })
    };
    let (old, new) = (shallow(&[10.0, 10.6]), shallow(&[13.2, 12.5]));
    let flags = "--targets 600,2000 --samples 1 --output-tokens 8 --gate decode --gate depth";
    let ran = Case::new().run(&format!("compare {} {} {flags} {BY_VISITS}", old.url, new.url));
    let ran = ran.exits(1).says("decode at 600");
    let deep = Vec::from_iter(ran.samples().into_iter().filter(|it| it["step"]["stage"] == 1));
    assert!(deep.iter().all(|sample| sample["round"].as_u64() < Some(2)));
    let result = ran.json("compare.json");
    assert!(result["rounds"].as_u64() > Some(2));
    assert_eq!(change(&result, "deepest_depth")["word"], "same");
}

#[test]
fn a_lost_depth_ends_a_comparison_after_one_round() {
    let [large, small] = ["-c 4096", "-c 2048"].map(|it| quoted(llama(9222, Model::Dense, it)));
    let flags = "--targets 3000 --samples 1 --output-tokens 8 --gate depth --gate decode";
    let ran = Case::new().run(&format!("compare --launch {large} --launch {small} {flags}"));
    assert_eq!(order_of_visits(&ran.exits(1)), json!([0, 1]));
}

#[test]
fn a_saved_run_sets_the_plan_and_is_not_needed_afterwards() {
    let (old, new) = (decoding(&[10.0, 10.01]), decoding(&[20.0, 20.02]));
    let case = Case::new();
    let saved = case.run(&format!("run {} {SMALL} --rounds 2 --corpus code", old.url)).exits(0);
    let once = case.run(&format!("run {} {SMALL} --temperature 1", new.url)).exits(0);
    let ran = case
        .run(&format!("compare {} {}", quoted(&saved.folder), new.url))
        .exits(1)
        .says("than out0's");
    assert_eq!(ran.json("compare.json")["differences"], json!([]));
    assert_eq!(ran.json("run.json")["plan"]["ladder"], saved.json("run.json")["plan"]["ladder"]);

    case.run("compare out0 out1/stages.json")
        .exits(1)
        .says("A speed from one round has no interval")
        .says("not measured alike: they differ in temperature and corpus");
    case.run("compare out0 out1 --baseline out1")
        .exits(0)
        .says("out0's decode at 600 is 100% faster");
    for folder in [&saved.folder, &once.folder] {
        fs::remove_dir_all(folder).unwrap();
    }
    assert_eq!(case.plain("resume out2", "out2").exits(1).stdout, ran.stdout);
}

#[test]
fn wrong_answers_count_once_a_third_set_of_facts_confirms_them() {
    let code = regex::Regex::new(r"passcode for the \w+ is \d+").unwrap();
    let answering = |knows: bool| {
        let code = code.clone();
        let facts = move |prompt: String| {
            code.find_iter(&prompt).map(|fact| format!("{}. ", fact.as_str())).collect::<String>()
        };
        Scripted::openai(move |seen, reply| match seen.body["temperature"] == 0.0 {
            true if knows => reply.saying(&facts(seen.prompt())).send(),
            true => reply.saying("No idea.").send(),
            false => reply.send(),
        })
    };
    let (old, new) = (answering(true), answering(false));
    let flags = "--gate answers --targets 2k --samples 1";
    let ran = Case::new().run(&format!("compare {} {} {flags}", old.url, new.url)).exits(1);
    let result = ran.says("recalls 0% of the planted facts").json("compare.json");
    assert_eq!(change(&result, "control_answers")["candidate"]["values"], json!([0.0, 0.0, 0.0]));
}

#[test]
fn a_smaller_window_is_a_lower_depth_and_the_order_typed_names_the_baseline() {
    let small = Running::start(&llama(9222, Model::Dense, "-np 1 -c 2048"), &[]);
    let large = quoted(llama(9222, Model::Dense, "-np 1 -c 4096"));
    let flags = "--gate depth --targets 3000 --samples 1";
    let case = Case::new();
    case.run(&format!("compare --launch {large} {} {flags}", small.url))
        .exits(1)
        .says("where A reaches 3,000")
        .says("window 2,048")
        .says("The rows for 3,000 are not compared");
    case.run(&format!("compare {} --launch {large} {flags}", small.url))
        .exits(0)
        .says("Improvement: B reaches 3,000");
}

#[test]
fn a_pattern_that_a_small_window_kept_shallow_can_fail_a_side_but_not_clear_it() {
    let against_a_large_window = |flags| {
        let [large, small] = ["-c 8192", flags].map(|it| quoted(llama(9222, Model::Dense, it)));
        Case::new().run(&format!(
            "compare --launch {large} --launch {small} --patterns grow --targets 6000"
        ))
    };
    against_a_large_window("-c 3584").exits(125).says("A was at 6,512 tokens and B at 2,896");
    against_a_large_window("-c 3584 --no-cache-prompt").exits(1).says("at 2,896).");
}

#[test]
fn a_side_that_will_not_start_gives_no_verdict() {
    let old = decoding(&[10.0]);
    let ran = Case::new().run(&format!("compare {} --launch 'false {{port}}' {SMALL}", old.url));
    let ran = ran.exits(125).says("No verdict: B could not be measured");
    assert_eq!(order_of_visits(&ran), json!([0, 1]));
}

#[test]
fn a_comparison_that_could_not_fail_is_refused_before_any_request() {
    let server = decoding(&[10.0]);
    for (flags, reason) in [
        ("", "at least two sides"),
        ("results/missing", "no saved result at results/missing"),
        ("URL --gate decoding", "a gate is reuse, depth"),
        ("URL --gate reuse --cold", "no reuse to judge"),
        ("URL --gate reuse@1k", "name a deeper target"),
        ("URL --gate decode --rounds 1", "--rounds 2 or more"),
        ("URL --gate decode --patterns", "only be judged by --gate reuse"),
        ("URL --baseline old", "--baseline names no side"),
        ("URL --tolerance 150%", "write it like 5%"),
    ] {
        Case::new()
            .run(&format!("compare URL {flags}").replace("URL", &server.url))
            .exits(2)
            .says(reason);
    }
    assert!(server.seen().is_empty());
}

/// Old builds are much faster on a CPU without flash attention.
const HYBRID: &str = "-c 8192 -fa off";

#[test]
fn a_build_that_cannot_rewind_a_hybrid_model_is_a_reuse_regression() {
    let [rewinds, refills] = [7423, 6441].map(|build| llama(build, Model::Hybrid, HYBRID));
    let case = Case::with_config(&format!(
        "[cache]\nregenerate_tokens = 16\n[servers.b7423]\nlaunch = \
         {rewinds:?}\n[servers.b6441]\nlaunch = {refills:?}\n"
    ));
    let ran = case
        .run("compare b7423 b6441 --gate reuse --targets 2k")
        .exits(1)
        .says("Regression: b6441 recomputes");
    assert_eq!(order_of_visits(&ran), json!([0, 1]));
    let result = ran.json("compare.json");
    assert_within(&change(&result, "sample_missed_tokens")["extra_tokens"], 1900.0..=2048.0);
    assert!(result["changes"].as_array().unwrap().iter().all(|row| row["metric"] != "prefill_tps"));

    let ran = case
        .run("compare b6441 b7423 --patterns grow --targets 2k")
        .exits(0)
        .says("Improvement: b7423 reuses");
    assert_eq!(
        column(ran.json("compare.json")["changes"].as_array().unwrap(), "pattern"),
        json!(["grow"])
    );
}

#[test]
fn the_documented_recipe_bisects_to_the_right_commit_and_stops_at_a_usage_error() {
    let manual = include_str!("../../docs/compare.md");
    let script = manual.split("```sh\n").find(|block| block.starts_with("#!/bin/sh")).unwrap();
    let good = llama(7423, Model::Hybrid, HYBRID);
    let commit =
        good.replace(&quoted(xtask::llama_server(7423).unwrap()), "build/bin/llama-server");
    let case = Case::with_config(&format!(
        "[servers.good]\nlaunch = {good:?}\n[servers.commit]\nlaunch = {commit:?}\n"
    ));
    case.write("bisect.sh", script.split("```").next().unwrap());
    // To build a commit is to link the server that it names.
    case.write(
        "bin/cmake",
        "#!/bin/sh\nmkdir -p build/bin && ln -sf \"$(head -n 1 server)\" build/bin/llama-server\n",
    );
    fs::set_permissions(case.path("bin/cmake"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink(env!("CARGO_BIN_EXE_ctxdive"), case.path("bin/ctxdive")).unwrap();
    case.write("repo/server", "");
    let git = |arguments: &str| {
        let path = format!("{}:{}", case.path("bin").display(), std::env::var("PATH").unwrap());
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"])
            .args(arguments.split(' '));
        git.current_dir(case.path("repo"))
            .envs(ONE_THREAD)
            .env("PATH", path)
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        // Under a git hook, these would point at the project's own repository.
        let output = git.env_remove("GIT_DIR").env_remove("GIT_INDEX_FILE").output().unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        println!("{said}");
        (output.status.success(), said)
    };
    git("init");
    git("add server");
    for (number, build) in [7423, 7423, 6441, 6441].into_iter().enumerate() {
        case.write(
            "repo/server",
            format!("{}\n{number}\n", xtask::llama_server(build).unwrap().display()),
        );
        assert!(git(&format!("commit -a -m commit-{number}")).0);
    }
    git("bisect start HEAD HEAD~3");
    let (went_on, said) = git("bisect run sh ../bisect.sh --gate resue");
    assert!(!went_on && said.contains("a gate is reuse"));
    assert!(!git("bisect log").1.contains("git bisect bad"));

    assert!(git("bisect run sh ../bisect.sh --patterns grow --targets 2k").0);
    let (_, log) = git("bisect log");
    assert!(log.lines().any(|line| line.contains("first") && line.ends_with("commit-2")));
}
