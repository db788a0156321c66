//! GPUs that are read through a command or a DCGM exporter.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{BRIEF, NOW, first_telemetry, taking};
use crate::rig::*;

#[test]
fn a_bare_nvidia_smi_is_given_its_query_kept_printing_and_stopped() {
    let (case, server) = (Case::new(), taking(Duration::from_secs(2), || ()));
    case.write(
        "remote",
        r#"echo $$ >> started; echo "$@" > arguments; echo Welcome
        while :; do
            echo '0, 7001 MiB, 12 %, 61, 1410 MHz, 240.50 W, 250.00 W, 0x0000000000000020, Made Up, GPU-a, 570.1'
            echo '1, 12 MiB, [N/A], 33, 210 MHz, 49.00 W, 50.00 W, [N/A], Made Up, GPU-b, 570.1'
            sleep 0.1
        done"#,
    );
    let ran = case
        .run(&format!("run {} {BRIEF} --telemetry 'sh remote {{host}} nvidia-smi'", server.url));
    let ran = ran.exits(0).says("GPU 0 throttled (software thermal slowdown)");
    let row = &ran.stages()[0];
    let lines = "0, 7001 MiB, 12 %, 61, 1410 MHz, 240.50 W\n1, 12 MiB, [N/A], 33, 210 MHz, 49.00 W";
    assert_eq!(row["gpu_after"], lines);
    assert_eq!(row["usage"]["energy_source"], "integrated_power");
    assert_within(&row["usage"]["decode"]["watts"], 299.9..=300.1);
    let read = |name| fs::read_to_string(case.path(name)).unwrap();
    assert!(read("arguments").starts_with("127.0.0.1 nvidia-smi --query-gpu=index,memory.used,"));
    let pid: u32 = read("started").trim().parse().expect("one start");
    wait_until("the command has ended", || {
        fs::read_to_string(format!("/proc/{pid}/stat")).ok().is_none_or(|stat| stat.contains(") Z"))
    });
}

#[test]
fn a_command_that_prints_once_is_run_again_and_its_failure_is_told_without_secrets() {
    let (case, server) = (Case::new(), taking(Duration::from_millis(700), || ()));
    case.write(
        "once",
        r#"[ -e ran ] && { echo "$2 has expired" >&2; exit 255; }
        touch ran; echo '3, 10 MiB, 1 %, 50, 900 MHz, 70.00 W'"#,
    );
    let flags = "--telemetry 'sh once --auth-token sesame-123'";
    let ran = case.run(&format!("run {} {BRIEF} {flags}", server.url)).exits(0);
    let ran = ran.says("failed (exit status: 255): <redacted> has expired");
    assert_eq!(first_telemetry(&ran, "gpu")[0]["gpus"][0]["clock_mhz"], 900.0);
    for file in fs::read_dir(&ran.folder).unwrap() {
        assert!(!fs::read_to_string(file.unwrap().path()).unwrap().contains("sesame"));
    }
}

#[test]
fn a_command_that_floods_or_cannot_start_costs_only_its_readings() {
    let server = taking(NOW, || ());
    for (command, reason) in [("yes no", "prints no CSV"), ("./absent nvidia-smi", "cannot start")]
    {
        let ran = Case::new().run(&format!("run {} {BRIEF} --telemetry '{command}'", server.url));
        assert_eq!(ran.exits(0).says(reason).stages()[0]["status"], "ok");
    }
}

/// One GPU at 200 W, collected this often.
fn exporter(every: Duration) -> Scripted {
    let began = Instant::now();
    Scripted::start(move |seen| {
        let collected_s = began.elapsed().div_duration_f64(every).floor() * every.as_secs_f64();
        let values = [
            ("SM_CLOCK", 1410.0),
            ("GPU_TEMP", 55.0),
            ("POWER_USAGE", 200.004),
            ("TOTAL_ENERGY_CONSUMPTION", 5e11 + 200e3 * collected_s),
            ("GPU_UTIL", 17.0),
            ("FB_USED", 40_000.0),
        ];
        let labels =
            r#"gpu="0",UUID="GPU-a",modelName="Made Up, 80GB",DCGM_FI_DRIVER_VERSION="570.1""#;
        let page = values.map(|(name, value)| {
            format!("# TYPE DCGM_FI_DEV_{name} gauge\nDCGM_FI_DEV_{name}{{{labels}}} {value}\n")
        });
        Answer::status(if seen.path == "/metrics" { 200 } else { 404 }, page.concat())
    })
}

#[test]
fn an_exporter_gives_energy_from_its_counter_and_never_sees_the_servers_key() {
    let (exporter, server) =
        (exporter(Duration::from_millis(10)), taking(Duration::from_secs(4), || ()));
    let run = format!("run {} {BRIEF} --telemetry {}", server.url, exporter.url);
    let ran = Case::new().start(&run, &[("CTXDIVE_API_KEY", "sesame-123")]).wait().exits(0);
    let row = &ran.stages()[0];
    assert_eq!(row["gpu_before"], "0, 40000 MiB, 17 %, 55, 1410 MHz, 200.00 W");
    assert_within(&row["usage"]["decode"]["watts"], 160.0..=240.0);
    assert_eq!(first_telemetry(&ran, "devices")["gpus"][0]["name"], "Made Up, 80GB");
    assert!(exporter.seen().iter().all(|seen| !seen.headers.contains_key("authorization")));
}

#[test]
fn an_exporters_old_collection_is_not_taken_for_the_requests() {
    let (exporter, server) =
        (exporter(Duration::from_secs(3600)), taking(Duration::from_millis(600), || ()));
    let ran = Case::new().run(&format!("run {} {BRIEF} --telemetry {}", server.url, exporter.url));
    let usage = &ran.exits(0).says("collect more often").stages()[0]["usage"];
    assert_eq!((&usage["peak_power_w"], &usage["energy_j"]), (&json!(null), &json!(null)));
}

#[test]
fn one_machines_gpus_are_not_charged_to_servers_on_two() {
    let sides = "compare one.invalid:1 two.invalid:1 --dry-run --telemetry";
    Case::new().plain(&format!("{sides} 'ssh one.invalid nvidia-smi'"), "").exits(2).says("{host}");
    Case::new().plain(&format!("{sides} 'ssh {{host}} nvidia-smi'"), "").exits(0);
}
