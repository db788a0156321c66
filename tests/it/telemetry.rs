//! Telemetry: NVML through a stand-in library, remote sources, and the server's processes.
#![cfg(target_os = "linux")]

mod remote;
mod stand_in;

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::rig::*;
use stand_in::*;

const BRIEF: &str = "--targets 2000 --samples 1 --output-tokens 20 --no-recall";
const NOW: Duration = Duration::ZERO;

/// Takes this long over each half of a timed request, and no time over the warm-up.
fn taking(half: Duration, on_timed: impl Fn() + Send + Sync + 'static) -> Scripted {
    Scripted::openai(move |_, completion| {
        if completion.prompt_tokens < 1500 {
            return completion.send();
        }
        on_timed();
        let per_token = half / completion.words.len() as u32;
        Completion { prefill: half - per_token, per_token, ..completion }.send()
    })
}

fn first_telemetry(ran: &Ran, key: &str) -> Value {
    let mut values = events(&ran.folder, "telemetry").into_iter().map(|event| event[key].clone());
    values.find(|value| !value.is_null()).unwrap_or_default()
}

#[test]
fn a_real_server_behind_a_wrapper_gets_snapshots_peaks_and_its_processes_costs() {
    let line = llama(9222, Model::Dense, "-c 8192");
    let gpu = StandIn::new(IDLE);
    // Only the wrapper's child has the GPU open.
    let case = Case::launching(&format!(
        "sh -c '(exec \"$@\" 3<\"$0\"); exit' {} {line}",
        quoted(gpu.device())
    ));
    let ran = gpu.run(&case, "run --targets 4000 --output-tokens 32 --no-recall").exits(0);
    let row = &ran.stages()[0];
    let lines = "0, 6001 MiB, 0 %, 40, 1755 MHz, 100.40 W\n1, 300 MiB, 0 %, 31, [N/A], 20.00 W";
    assert_eq!((&row["gpu_before"], &row["gpu_after"]), (&json!(lines), &json!(lines)));
    let usage = &row["usage"];
    let peaks = ["peak_gpu_memory_mib", "peak_power_w", "peak_temperature_c", "throttled"];
    assert_eq!(json!(peaks.map(|key| &usage[key])), json!([6301.0, 120.0, 40.0, false]));
    // The shell alone holds 2 MiB and does no work.
    assert_within(&usage["peak_server_rss_mib"], 20.0..=2000.0);
    assert_within(&usage["server_cpu_seconds"], 0.05..=600.0);
    assert!(usage["peak_host_memory_mib"].as_f64() > usage["peak_server_rss_mib"].as_f64());
    let devices = first_telemetry(&ran, "devices");
    assert_eq!(devices["driver"], "580.1.2");
    assert_eq!(devices["gpus"][1], json!({"index": 1, "name": "Stand-in Small", "uuid": null}));
    assert!(!has_finding(&ran.stages(), "gpu_busy"));
}

#[test]
fn energy_is_split_at_the_first_token_and_throttling_is_named() {
    let (gpu, half) = (StandIn::new(IDLE), Duration::from_secs(3));
    let scripted = gpu.clone();
    let server = taking(half, move || {
        scripted.set(NOW, Load { watts: 700.0, memory_mib: 9000.0, ..WORKING });
        scripted.set(half, Load { throttle_reasons: 0x44, celsius: 88, ..WORKING });
        scripted.set(2 * half, IDLE);
    });
    let began = Instant::now();
    let ran =
        gpu.run(&Case::new(), &format!("run {} {BRIEF} --telemetry-interval 20ms", server.url));
    // Of over 300 polls, one in two seconds reads the counters, as do those of the last half second.
    assert!(gpu.counter_readings() / 2 <= began.elapsed().as_secs() / 2 + 40);
    let ran = ran.exits(0).says("GPU 0 throttled (hardware thermal slowdown)");
    let row = &ran.stages()[0];
    let usage = &row["usage"];
    assert_within(&usage["prefill"]["watts"], 760.0..=980.0);
    assert_within(&usage["decode"]["watts"], 340.0..=500.0);
    assert_within(&usage["energy_j"], 3500.0..=4500.0);
    assert_eq!((&usage["energy_source"], &usage["throttled"]), (&json!("counter"), &json!(true)));
    assert_eq!(
        (&usage["peak_power_w"], &usage["peak_gpu_memory_mib"]),
        (&json!(720.0), &json!(9300.0))
    );
    assert_eq!(
        (&usage["prefill"]["tokens"], &usage["decode"]["tokens"]),
        (&row["prompt_n"], &json!(19))
    );
    let kept = |event: &Value| event["gpu"].as_array().map_or(0, Vec::len);
    assert!(events(&ran.folder, "telemetry").iter().map(kept).max() < Some(120));
    ran.says("Nothing ran on GPU 1");
}

#[test]
fn chosen_gpus_alone_count_and_a_short_reply_has_no_energy() {
    let (gpu, case, server) = (StandIn::new(IDLE), Case::new(), taking(NOW, || ()));
    let ran =
        gpu.run(&case, &format!("run {} {BRIEF} --gpus 1 --telemetry-interval 1s", server.url));
    let row = &ran.exits(0).stages()[0];
    assert_eq!(row["gpu_before"], "1, 300 MiB, 0 %, 31, [N/A], 20.00 W");
    assert_eq!(row["usage"]["decode"], json!(null));
    let ran = gpu.run(&case, &format!("run {} {BRIEF} --gpus 0,5", server.url));
    ran.exits(0).says("--gpus names GPU 5, but there is only 0, 1");
    let ran = gpu.run(&case, &format!("run {} {BRIEF} --telemetry off", server.url)).exits(0);
    assert!(events(&ran.folder, "telemetry").is_empty());
}

#[test]
fn a_gpu_is_busy_only_if_it_stays_so_before_the_first_request() {
    let (gpu, server) = (StandIn::new(WORKING), taking(NOW, || ()));
    let run = format!("run {} {BRIEF}", server.url);
    gpu.run(&Case::new(), &run).exits(0).says("Other work kept GPU 0 busy");
    // As a model's loading does, this load outlasts the server's first answer and then ends.
    let (scripted, asked) = (gpu.clone(), std::sync::Once::new());
    let loading = Scripted::start(move |seen| {
        asked.call_once(|| scripted.set(Duration::from_millis(500), IDLE));
        Answer::forward(seen, &server.url)
    });
    let ran = gpu.run(&Case::new(), &format!("run {} {BRIEF}", loading.url)).exits(0);
    assert!(!has_finding(&ran.stages(), "gpu_busy") && ran.stages()[0]["gpu_before"].is_string());
}

#[test]
fn a_soak_finds_memory_that_keeps_growing() {
    let (gpu, requests) = (StandIn::new(IDLE), AtomicU32::new(0));
    let scripted = gpu.clone();
    let server = taking(Duration::from_millis(100), move || {
        let leaked = 50.0 * f64::from(requests.fetch_add(1, Ordering::Relaxed));
        scripted.set(NOW, Load { memory_mib: 6000.0 + leaked, ..IDLE });
    });
    let soak = "--cold --targets 2000 --rounds 6 --samples 2 --output-tokens 20 --no-recall";
    let ran =
        gpu.run(&Case::new(), &format!("run {} {soak} --telemetry-interval 20ms", server.url));
    assert!(has_finding(&ran.exits(0).says("GPU memory grew from 6,").stages(), "memory_growth"));
}

#[test]
fn a_library_that_hangs_while_it_starts_costs_only_its_readings() {
    let server = taking(NOW, || ());
    let ran = StandIn::new(HANGING).run(&Case::new(), &format!("run {} {BRIEF}", server.url));
    let row = &ran.exits(0).says("their source never answered").stages()[0];
    assert_eq!((&row["status"], &row["gpu_before"]), (&json!("ok"), &json!(null)));
    assert!(row["usage"]["peak_server_rss_mib"].is_number());
}

#[test]
fn a_library_that_hangs_in_a_request_leaves_no_stale_figure() {
    let gpu = StandIn::new(IDLE);
    let scripted = gpu.clone();
    let server = taking(Duration::from_millis(1300), move || scripted.set(NOW, HANGING));
    let ran = gpu.run(&Case::new(), &format!("run {} {BRIEF}", server.url));
    let row = &ran.exits(0).says("their source fell silent").stages()[0];
    assert!(row["gpu_before"].is_string() && row["decode_tps"].is_object());
    assert_eq!((&row["gpu_after"], &row["usage"]["energy_j"]), (&json!(null), &json!(null)));
}

#[test]
fn a_port_that_a_forwarder_holds_is_not_charged_with_this_machines_gpus() {
    // A forwarder is known by its name, so a real server under that name is one.
    let (gpu, case) = (StandIn::new(IDLE), Case::new());
    std::os::unix::fs::symlink(xtask::llama_server(9222).unwrap(), case.path("kubectl")).unwrap();
    let line = llama(9222, Model::Dense, "-c 2048");
    let flags = &line[line.find(" -m ").unwrap()..];
    let server = Running::start(&format!("{}{flags}", quoted(case.path("kubectl"))), &[]);
    let ran = gpu.run(&case, &format!("run {} {BRIEF}", server.url));
    let row = &ran.exits(0).notes("kubectl forwards port").notes("--telemetry local").stages()[0];
    assert_eq!((&row["gpu_before"], &row["usage"]), (&json!(null), &json!(null)));

    let ran = gpu.run(&case, &format!("run {} {BRIEF} --telemetry local", server.url));
    let row = &ran.exits(0).stages()[0];
    assert!(row["gpu_before"].is_string() && row["usage"]["peak_server_rss_mib"].is_null());
}

#[test]
fn a_server_that_has_no_gpu_open_is_not_charged_with_one() {
    let (gpu, case) = (StandIn::new(WORKING), Case::new());
    let flags = format!("-c 4096 --log-file {}", quoted(case.path("nvidia-model.log")));
    let server = Running::start(&llama(9222, Model::Dense, &flags), &[]);
    let ran = gpu.run(&case, &format!("run {} {BRIEF}", server.url)).exits(0);
    let ran = ran.notes("has none of this machine's GPUs open").notes("--telemetry local");
    let row = &ran.stages()[0];
    assert!(row["gpu_before"].is_null() && row["usage"]["peak_server_rss_mib"].is_number());
    for key in ["devices", "at_rest", "gpu", "energy"] {
        assert_eq!(first_telemetry(&ran, key), Value::Null, "{key}");
    }
}

#[test]
fn a_sweep_launches_only_when_the_gpu_has_cooled() {
    let line = llama(9222, Model::Dense, "-c {window}");
    let sweep = format!("[sweep]\nlaunch = {line:?}\ngrid = {{ window = [4096] }}\nrepeats = 1");
    let case = Case::with_config(&format!("{sweep}\ncool_down_celsius = 50"));
    let gpu = StandIn::new(Load { celsius: 80, ..IDLE });
    let cool_at = chrono::Utc::now() + Duration::from_secs(2);
    gpu.set(Duration::from_secs(2), IDLE);
    let ran = gpu.run(&case, &format!("sweep {BRIEF} --telemetry local")).exits(0);
    let launched_at = events(&ran.folder, "launched")[0]["at"].as_str().unwrap().parse();
    assert!(cool_at < launched_at.unwrap_or(chrono::DateTime::UNIX_EPOCH));
    assert_eq!(ran.json("sweep.jsonl")["gpu_temp_c"], 40.0);
}

#[test]
fn bad_settings_stop_before_any_request() {
    let server = taking(NOW, || ());
    for (flags, complaint) in [
        ("--telemetry locl", "did you mean `local`?"),
        ("--telemetry box:9400", "a URL starts with http://"),
        ("--telemetry-interval 100", "from 10ms to 10s"),
        ("--gpus first", "--gpus"),
    ] {
        Case::new().run(&format!("run {} {flags}", server.url)).exits(2).says(complaint);
    }
    assert!(server.seen().is_empty());
}
