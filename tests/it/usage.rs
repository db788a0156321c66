//! Flags and `stages.toml`, as people type and save them.

use serde_json::{Value, json};

use crate::rig::*;

fn plan(case: &Case, flags: &str) -> Value {
    let ran = case.plain(&format!("run localhost:1 --dry-run --format json {flags}"), "").exits(0);
    serde_json::from_str::<Value>(&ran.stdout).unwrap()[0]["plan"].take()
}

#[test]
fn init_writes_the_defaults_and_never_overwrites() {
    let case = Case::new();
    let defaults = plan(&case, "");
    assert_eq!(defaults["ladder"]["targets"], json!([0, 32768, 65536, 128000]));
    case.plain("init", "").exits(0);
    assert_eq!(plan(&case, ""), defaults);
    case.write("stages.toml", "# mine");
    case.plain("init", "").exits(2).says("move it away first");
    assert_eq!(std::fs::read_to_string(case.path("stages.toml")).unwrap(), "# mine");
}

#[test]
fn a_file_means_the_same_however_it_is_saved() {
    let typed =
        "\u{feff}[ladder]\r\ntargets = ['32K', \"32768\", 32_768, '32k']\r\nsamples = 5\r\n";
    let utf16: Vec<u8> = typed.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [typed.as_bytes(), &utf16] {
        let case = Case::new();
        case.write("stages.toml", content);
        let ladder = &plan(&case, "")["ladder"];
        assert_eq!((&ladder["targets"], &ladder["samples"]), (&json!([32768]), &json!(5)));
        assert_eq!(plan(&case, "--samples 2")["ladder"]["samples"], 2);
    }
}

#[test]
fn bad_files_name_the_line_and_the_fix() {
    for (content, message) in [
        (
            "[ladder]\n\nsampels = 3",
            "stages.toml, line 3: unknown key `sampels`; did you mean `samples`?",
        ),
        ("[leader]\nsamples = 3", "line 1: unknown key `leader`; did you mean `ladder`?"),
        ("[ladder]\ntargets = ['17M']", "line 2: 17M is above the limit of 16M"),
        ("[servers.it]\nurl = 'localhost:1'\n[ladder]\ncorpus = ''", "the corpus is empty"),
        ("[expect]\nmin_reuse = 95", "write 95% as 0.95"),
        ("[servers.it]\nlaunch = 'server -c 1'", "needs {port}"),
        ("[servers.its]\nurl = 'localhost:1'", "did you mean `its`?"),
    ] {
        Case::with_config(content).plain("run it", "").exits(2).says(message);
    }
}

#[test]
fn bad_flags_stop_before_any_request() {
    let server = Scripted::openai(|_, completion| completion.send());
    for (flags, message) in [
        ("--targets 99999999", "above the limit of 16M"),
        ("--targets 8k..1k:1k", "must rise"),
        ("--samples 0", "samples must be from 1 to 1000"),
        ("--corpus nowhere", "neither prose, code or logs"),
        ("--extra-body [1]", "--extra-body is not a JSON object"),
        ("--header nocolon", "'Name: value'"),
        ("--api-key-env NOT_SET_ANYWHERE", "is not set"),
    ] {
        server.run(flags).exits(2).says(message);
    }
    assert!(server.seen().is_empty());
}

#[test]
fn with_no_server_it_lists_the_usual_addresses() {
    Case::new().plain("run", "").exits(2).says("Ollama localhost:11434");
}

#[test]
fn a_server_that_is_not_there_leaves_no_folder() {
    let ran = Case::new()
        .run(&format!("run 127.0.0.1:{}", free_port()))
        .exits(125)
        .says("check that the server is running there");
    assert!(!ran.folder.exists());
}

#[test]
fn a_result_is_never_overwritten_and_standard_output_holds_it_alone() {
    let (case, server) = (Case::new(), Scripted::openai(|_, completion| completion.send()));
    let run = || {
        case.plain(
            &format!(
                "run {}/v1/ --targets 500 --output-tokens 16 --format json --out kept",
                server.url
            ),
            "kept",
        )
    };
    let first = run().exits(0);
    assert_eq!(serde_json::from_str::<Value>(&first.stdout).unwrap(), first.json("stages.json"));
    let second = run().exits(2).says("already holds a result");
    assert_eq!(
        second.json("stages.json").to_string(),
        serde_json::from_str::<Value>(&first.stdout).unwrap().to_string()
    );
}

#[test]
fn the_released_example_still_opens_and_gives_the_same_figures() {
    let (case, example) =
        (Case::new(), std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("results/example"));
    for name in ["run.json", "journal.jsonl"] {
        case.write(&format!("copy/{name}"), std::fs::read(example.join(name)).unwrap());
    }
    let rebuilt =
        case.plain("report copy", "copy").exits(0).says("Reached 128,000 tokens").stages();
    let kept: Vec<Value> =
        serde_json::from_slice(&std::fs::read(example.join("stages.json")).unwrap()).unwrap();
    for key in kept[0].as_object().unwrap().keys().filter(|key| *key != "findings") {
        assert_eq!(column(&rebuilt, key), column(&kept, key), "{key}");
    }
}
