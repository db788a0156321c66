//! Opens a report in headless Chromium.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::{Value, json};

use crate::rig::Case;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                     --disable-background-networking --disable-component-update \
                     --enable-logging=stderr --window-size=1200,900 --virtual-time-budget=5000 \
                     --dump-dom";

/// Added to a copy of the report, to write down what the browser made of it.
const PROBE: &str = concat!("<script>", include_str!("probe.js"), "</script>");

fn browser() -> Option<OsString> {
    let on_path = |name: &&str| {
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|it| it.join(name).is_file())
    };
    let names = ["chromium", "chromium-browser", "google-chrome"];
    env::var_os("CHROMIUM").or_else(|| names.into_iter().find(on_path).map(OsString::from))
}

/// Every chart is drawn as its legend says, shows a value on hover and has a table, with no error
/// and no request. At a phone's width, rows keep their names in view. Gives what was seen.
pub fn assert_draws(report: &Path) -> Option<Value> {
    let Some(browser) = browser() else {
        // Written this way, it gets past the test harness's capture.
        let notice = "notice: no Chromium on PATH or in CHROMIUM, so a report was not opened\n";
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
        return None;
    };
    let scratch = tempfile::tempdir().unwrap();
    let copy = scratch.path().join("report.html");
    fs::write(&copy, fs::read_to_string(report).unwrap() + PROBE).unwrap();
    let is_root = fs::metadata(&copy).unwrap().uid() == 0;
    let output = Command::new(browser)
        .args(FLAGS.split_whitespace())
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", scratch.path().join("profile").display()))
        .arg(format!("file://{}", copy.display()))
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let [dom, log] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    // The page's policy turns any attempt at a request into a console error.
    let console: Vec<_> = log.lines().filter(|line| line.contains(":CONSOLE")).collect();
    assert!(matches!(console.as_slice(), [only] if only.contains("probed")), "{log}");
    let seen: Value = serde_json::from_str(dom.split("PROBE").nth(1).unwrap()).unwrap();
    let charts = seen["charts"].as_array().unwrap();
    let works = |chart: &Value| {
        let hover = chart["hover"].as_str().unwrap();
        chart["drawn"] == true && hover.contains(char::is_numeric) && chart["rows"] != 0
    };
    assert!(seen["requests"] == 0 && !charts.is_empty() && charts.iter().all(works), "{seen:#}");
    assert_eq!(seen["faults"], json!([]));
    Some(seen)
}

/// Its servers were launched in the order A B B A.
#[test]
fn a_comparison_is_drawn_with_its_tables_values_and_its_servers_pauses() {
    let case = Case::new();
    let saved = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1/compare");
    for name in ["run.json", "journal.jsonl"] {
        case.write(&format!("out/{name}"), super::read(&saved, name));
    }
    let ran = case.plain("report out", "out").exits(0).says("57,598");
    assert!(super::read(&ran.folder, "report.html").contains(r#""tip":"new\n57,598 tok/s"#));
    if let Some(seen) = assert_draws(&ran.folder.join("report.html")) {
        assert!(
            ["gaps", "tight", "cells"].iter().all(|it| seen[it].as_u64() > Some(0)),
            "{seen:#}"
        );
    }
}
