//! Opens a report in headless Chromium.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::Value;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                     --disable-background-networking --disable-component-update \
                     --enable-logging=stderr --window-size=1200,900 --virtual-time-budget=5000 \
                     --dump-dom";

/// Added to a copy of the report, to write down what the browser made of it.
const PROBE: &str = r#"<script>addEventListener("load", async () => {
  const charts = [];
  for (const chart of document.querySelectorAll(".chart")) {
    const canvas = chart.querySelector("canvas");
    const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
    const drawn = new Set();
    for (let at = 0; at < pixels.length; at += 4) {
      if (pixels[at + 3] > 127) drawn.add(pixels[at] << 16 | pixels[at + 1] << 8 | pixels[at + 2]);
    }
    const colours = JSON.parse(chart.firstElementChild.textContent).traces.map(trace =>
      getComputedStyle(document.body).getPropertyValue("--c" + trace.colour));
    const over = chart.querySelector(".u-over");
    const { left, top } = over.getBoundingClientRect();
    for (const kind of ["mouseenter", "mousemove"]) {
      over.dispatchEvent(new MouseEvent(kind, { clientX: left + 40, clientY: top + 20, movementX: 1 }));
    }
    await new Promise(done => setTimeout(done));
    charts.push({
      drawn: colours.some(colour => drawn.has(parseInt(colour.slice(1), 16))),
      hover: chart.querySelector(".tip:not([hidden])")?.textContent ?? "",
      rows: chart.parentElement.querySelectorAll("tbody tr").length,
    });
  }
  const requests = performance.getEntriesByType("resource").length;
  console.log("probed");
  document.body.textContent = "PROBE" + JSON.stringify({ charts, requests }) + "PROBE";
});</script>"#;

fn browser() -> Option<OsString> {
    let on_path = |name: &&str| {
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|it| it.join(name).is_file())
    };
    let names = ["chromium", "chromium-browser", "google-chrome"];
    env::var_os("CHROMIUM").or_else(|| names.into_iter().find(on_path).map(OsString::from))
}

/// Every chart is drawn, shows a value on hover and has a table, with no error and no request.
pub fn assert_draws(report: &Path) {
    let Some(browser) = browser() else {
        // Written this way, it gets past the test harness's capture.
        let notice = "notice: no Chromium on PATH or in CHROMIUM, so a report was not opened\n";
        return std::io::stderr().write_all(notice.as_bytes()).unwrap();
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
}
