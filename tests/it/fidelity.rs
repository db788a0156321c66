//! Whether a side predicts what the baseline does.

use serde_json::{Value, json};

use crate::rig::*;

const SHORT: &str = "--targets 0,3k --samples 1 --output-tokens 8";

fn rows(ran: &Ran) -> Vec<Value> {
    let changes = ran.json("compare.json")["changes"].as_array().unwrap().clone();
    changes.into_iter().filter(|row| row["metric"] == "divergence").collect()
}

fn tiny(model: Model) -> Running {
    Running::start(&llama(9222, model, "-c 16384 -np 1 --metrics"), &[])
}

#[test]
fn a_q4_cache_is_caught_against_a_saved_baseline() {
    let line = |flags| llama(9222, Model::SmolLm2, &format!("-c 2048 -np 1 -fa on {flags}"));
    let case = Case::new();
    let good = Running::start(&line(""), &[]);
    let flags = "--fidelity --targets 0 --samples 1 --output-tokens 2 --no-recall";
    let saved = case.run(&format!("run {} {flags}", good.url)).exits(0).says("Fidelity scores");
    let bad = Running::start(&line("-ctk q4_0 -ctv q4_0"), &[]);
    let compare = format!("compare {} {} --gate fidelity", saved.folder.display(), bad.url);
    let [row] = &rows(&case.run(&compare).exits(1).says("predicts other text"))[..] else {
        panic!()
    };
    assert!(row["word"] == "differs" || row["word"] == "worse", "{row}");
    assert!(row["fidelity"]["baseline_right"].as_f64().unwrap() > 0.3, "{row}");
}

#[test]
fn sides_are_scored_on_the_prefix_that_they_climbed() {
    for model in [Model::Dense, Model::Hybrid] {
        let (a, b) = (tiny(model), tiny(model));
        let compare = format!("compare {} {} --gate fidelity --targets 6k", a.url, b.url);
        let ran = Case::new().run(&compare).exits(0).says("in fidelity");
        assert_eq!(column(&rows(&ran), "word"), json!(["same"]));
        let prefilled = [a, b].map(|side| side.tokens_prefilled());
        assert!(prefilled.iter().all(|&tokens| tokens < 11_000.0), "{prefilled:?}");
    }
}

#[test]
fn scoring_leaves_the_patterns_the_ladders_context() {
    let (a, b) = (tiny(Model::Dense), tiny(Model::Dense));
    let flags = "--targets 0,6k --rounds 1 --samples 1 --output-tokens 8";
    let case = Case::with_config("[cache]\npatterns = ['repeat']");
    let ran = case.run(&format!("compare {} {} {flags}", a.url, b.url));
    assert_eq!(column(&rows(&ran), "word"), json!(["same", "same"]));
    let samples = ran.samples();
    let first = samples.iter().find(|it| it["probe"].is_object()).unwrap();
    assert_within(&first["reply"]["cached_tokens"], 5500.0..=6144.0);
}

#[test]
fn a_server_that_holds_the_saved_text_still_climbs_cold() {
    let (case, server) = (Case::new(), tiny(Model::Dense));
    let flags = "--targets 3k --samples 1 --output-tokens 8";
    let saved = case.run(&format!("run {} --fidelity {flags}", server.url)).exits(0);
    let again = case.run(&format!("run {} --fidelity {flags}", server.url)).exits(0);
    let compare =
        format!("compare {} {} --gate fidelity", saved.folder.display(), again.folder.display());
    assert_eq!(column(&rows(&case.run(&compare).exits(0)), "word"), json!(["same"]));
    let samples = again.samples();
    let climb = samples.iter().find(|it| it["step"]["role"] == "climb").unwrap();
    assert!(climb["reply"]["cached_tokens"].as_u64().unwrap() < 100, "{climb}");
}

/// Its first choice has this chance. The other choices quote the prompt, as a model's would.
fn predicting(chance: fn(u64) -> f64, ms_per_token: f64) -> Scripted {
    Scripted::openai(move |seen, reply| {
        if seen.body["logprobs"] != true {
            return reply.claiming(1.0, ms_per_token).send();
        }
        let (chance, prompt) = (chance(reply.prompt_tokens), seen.prompt());
        let last = prompt.rsplit(' ').next().unwrap();
        let choices = [(last, chance), ("other", 1.0 - chance)]
            .map(|(token, chance)| json!({"token": token, "logprob": chance.ln()}));
        let extra = json!({"choices": [{"logprobs": {"content": [{"top_logprobs": choices}]}}]});
        Completion { extra, ..reply }.send()
    })
}

#[test]
fn a_change_is_shown_from_its_depth_on_but_judged_only_under_its_gate() {
    let old = predicting(|_| 0.9, 1.0);
    let new = predicting(|depth| if depth > 2000 { 0.6 } else { 0.9 }, 1.0);
    let compare = format!("compare {} {} {SHORT} --rounds 1 --no-recall", old.url, new.url);
    let shown = Case::new().run(&compare).exits(0).says("from 3k on");
    assert_eq!(column(&rows(&shown), "word"), json!(["same", "differs"]));
    assert_eq!(column(&rows(&shown), "gated"), json!([false, false]));
    Case::new().run(&format!("{compare} --gate fidelity")).exits(1).says("Regression");
}

#[test]
fn a_sweep_does_not_crown_a_setting_that_differs_without_saying_so() {
    // The baseline's tiny batches make it the slower by far.
    let line = llama(9222, Model::Dense, "-c 4096 -np 1 -ub {ub} --rope-freq-base {base}");
    let settings = "baseline = { ub = 1, base = 10000 }\ngrid = { ub = [512], base = [10] }";
    let case = Case::with_config(&format!("[sweep]\nlaunch = {line:?}\n{settings}"));
    let ran = case.run("sweep --targets 1k --output-tokens 8 --rounds 1 --rank-by climb").exits(0);
    ran.says("predicts other text than the baseline");
}

#[test]
fn a_server_without_probabilities_passes_no_gate() {
    let (old, new) = (predicting(|_| 0.9, 1.0), Scripted::openai(|_, reply| reply.send()));
    let ran = Case::new().run(&format!("run {} --fidelity {SHORT}", new.url)).exits(125);
    let findings = &ran.says("scores are missing").stages()[0]["findings"];
    assert!(findings.to_string().contains("no_fidelity"), "{findings}");
    let compare = format!("compare {} {} {SHORT} --gate fidelity", old.url, new.url);
    let ran = Case::new().run(&compare).exits(125);
    assert!(
        ran.json("compare.json")["findings"].to_string().contains("streams no log-probabilities")
    );
}

#[test]
fn scores_of_private_text_hold_none_of_it() {
    let (case, server) = (Case::new(), predicting(|_| 0.9, 1.0));
    case.write(
        "notes.txt",
        (0..2000).map(|line| format!("confidential{line} ")).collect::<String>(),
    );
    let ran =
        case.run(&format!("run {} --fidelity --corpus notes.txt {SHORT}", server.url)).exits(0);
    let journal = std::fs::read_to_string(ran.folder.join("journal.jsonl")).unwrap();
    assert!(journal.contains("\"scored\"") && !journal.contains("confidential"));
}
