//! `ctxdive sweep`: its plan, and real llama.cpp servers.

use std::fs;

use serde_json::{Value, json};

use crate::rig::*;

const SMALL: &str = "--targets 600 --samples 1 --output-tokens 64";

fn rows(ran: &Ran) -> Vec<Value> {
    let lines = fs::read_to_string(ran.folder.join("sweep.jsonl")).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn plan(sweep: &str, flags: &str) -> Value {
    let ran = Case::with_config(sweep).run(&format!("sweep --dry-run --format json {flags}"));
    assert!(!ran.folder.exists());
    serde_json::from_str::<Value>(&ran.exits(0).stdout).unwrap()[0]["plan"].take()
}

fn names(plan: &Value) -> Value {
    column(plan["variants"].as_array().unwrap(), "name")
}

#[test]
fn sweeps_draft_length_and_concurrency_past_a_setting_that_cannot_start() {
    let draft = quoted(xtask::model(Model::Dense).unwrap());
    let drafting = format!(
        "-c 8192 -md {draft} --spec-type draft-simple --spec-draft-p-min 0 --spec-draft-n-max \
         {{draft}}"
    );
    let case = Case::with_config(&format!(
        "[sweep]\nlaunch = {:?}\nbaseline = {:?}\nrepeats = 2\ngrid = {{ draft = [2, 'many', 6], \
         concurrency = [1, 2] }}",
        llama(9222, Model::Dense, &drafting),
        llama(9222, Model::Dense, "-c 8192")
    ));
    // At temperature 0 a model accepts its own drafts.
    let ran = case
        .run(&format!("sweep {SMALL} --temperature 0"))
        .exits(1)
        .says("At depth 600 with 2 streams")
        .says("One setting had a failure")
        .says("draft=many failed every time")
        .says("--port 8080");
    let rows = rows(&ran);
    let drafts =
        json!([null, null, 2, 2, "many", "many", 6, 6, 6, 6, "many", "many", 2, 2, null, null]);
    assert_eq!(column(&rows, "draft"), drafts);
    assert_eq!(column(&rows[6..10], "batch_size"), json!([1, 2, 2, 1]));
    assert_eq!(column(&rows[6..10], "repeat"), json!([0, 0, 1, 1]));
    // Both concurrencies share a process, as do the two visits at the turn.
    let launches = events(&ran.folder, "launched");
    let can_start = |launch: &&Value| !matches!(launch["variant"].as_u64(), Some(4 | 5));
    let mut logs: Vec<_> = launches.iter().filter(can_start).map(|launch| &launch["log"]).collect();
    logs.dedup();
    assert_eq!(logs.len(), 5);

    for row in &rows {
        assert_eq!(
            (&row["depth"], &row["is_baseline"]),
            (&json!(600), &json!(row["draft"].is_null()))
        );
        if row["draft"] == "many" {
            assert!(row["error"].as_str().unwrap().contains("--spec-draft-n-max"), "{row}");
            assert!(row["speed_tok_s"].is_null() && row["accept_length"].is_null(), "{row}");
            continue;
        }
        let (streams, most) =
            (row["batch_size"].as_u64().unwrap(), row["draft"].as_f64().unwrap_or(0.0) + 1.0);
        assert_eq!(
            (&row["error"], &row["total_output_tokens"]),
            (&json!(null), &json!(64 * streams))
        );
        assert_within(&row["accept_length"], (most * 0.7).max(1.0)..=most);
        // On a crowded machine one short reply may end before the other begins.
        if streams == 1 || !row["speed_tok_s"].is_null() {
            let step =
                row["accept_length"].as_f64().unwrap() / row["speed_tok_s"].as_f64().unwrap();
            assert_within(&row["step_time_s"], step * 0.999..=step * 1.001);
            assert!(row["wall_clock_tok_s"].as_f64() >= row["speed_tok_s"].as_f64(), "{row}");
        }
    }
}

#[test]
fn rows_carry_the_gpus_readings_and_joules_per_token_of_all_streams() {
    let case = Case::with_config(&format!(
        "[sweep]\nlaunch = {:?}\nrepeats = 1\ncool_down_celsius = 70\ngrid = {{ concurrency = 2 }}",
        llama(9222, Model::Dense, "-c 8192")
    ));
    case.write(
        "readings",
        "echo index,memory.used,utilization.gpu,temperature.gpu,power.draw,power.draw.instant,\
         clocks_throttle_reasons.active,name
         while :; do echo '0, 5000, 80, 58, 200, 200, 0x20, Made Up'; sleep 0.02; done",
    );
    let flags = "--targets 600 --samples 1 --output-tokens 1000 --telemetry 'sh readings'";
    let row = rows(&case.run(&format!("sweep {flags}")).exits(0).says("joules")).remove(0);
    let keys = "hardware gpu_temp_c_before gpu_temp_c gpu_power_w gpu_mem_used_mb gpu_throttling";
    let readings: Value = keys.split(' ').map(|key| row[key].clone()).collect();
    assert_eq!(readings, json!(["Made Up", 58.0, 58.0, 200.0, 5000.0, true]));
    assert_within(&row["gpu_util_pct"], 79.9..=80.1);
    assert_within(&row["avg_power_watts"], 199.9..=200.1);
    let each = row["energy_joules"].as_f64().unwrap() / 2000.0;
    assert_within(&row["joules_per_token"], each * 0.9..=each * 1.1);
}

#[test]
fn fallbacks_are_tried_in_order_and_recorded() {
    let case = Case::with_config(&format!(
        "[sweep]\nlaunch = {:?}\nrepeats = 1\ngrid = {{ chunk = [128, 256] }}\nfallback = {{ \
         window = ['huge', 'large', 2048, 1024] }}",
        llama(9222, Model::Dense, "-c {window} -ub {chunk}")
    ));
    let ran = case
        .run(&format!("sweep {SMALL}"))
        .exits(0)
        .says("this was measured with window=2048")
        .says("One round cannot tell a gap from noise")
        .says("-c 2048 -ub");
    assert_eq!(column(&rows(&ran), "fallback"), json!([{"window": 2048}, {"window": 2048}]));
}

#[test]
fn a_row_holds_the_last_line_tried_ready_to_paste() {
    let sweep = r#"[sweep]
        launch = "false --mem-fraction-static {memory} --note {note} --port {port}"
        env = { NOTE = "{note}" }
        grid = { note = "it's; $HOME `id`" }
        fallback = { memory = [0.8, 0.55] }"#;
    let ran = Case::with_config(sweep).run("sweep --rounds 1").exits(125);
    let rows = rows(&ran);
    assert_eq!(column(&rows, "depth"), json!([0, 16384]));
    assert_eq!(column(&rows, "retry_mem_fraction"), json!([0.55, 0.55]));
    let line = rows[1]["launch"].as_str().unwrap();
    let script = format!(r#"false() {{ printf '%s|' "$NOTE" "$@"; }}; {line}"#);
    let printed = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
    assert_eq!(
        String::from_utf8(printed).unwrap(),
        "it's; $HOME `id`|--mem-fraction-static|0.55|--note|it's; $HOME `id`|--port|8080|"
    );
}

#[test]
fn a_setting_whose_window_is_too_small_does_not_compete_at_the_full_depth() {
    let case = Case::with_config(&format!(
        "[sweep]\nlaunch = {:?}\nrepeats = 1\nbaseline = {{ window = 4096 }}\ngrid = {{ window = \
         [1024, 4096] }}",
        llama(9222, Model::Dense, "-np 1 -c {window}")
    ));
    let ran = case
        .run("sweep --targets 3000 --samples 1 --output-tokens 16")
        .exits(0)
        .says(
            "At depth 3,000, there is nothing to rank: the one setting that was measured, baseline \
             window=4096, gave",
        )
        .says("window=1024: The server's window is 1,024 tokens");
    assert_within(&rows(&ran)[1]["depth"], 900.0..=1024.0);
}

#[test]
fn a_secret_value_reaches_no_file_and_a_resume_finds_it_again() {
    let case = Case::with_config(&format!(
        "[sweep]\nlaunch = {:?}\nrepeats = 1\nenv = {{ HF_TOKEN = 'hf_{{suffix}}' }}\ngrid = {{ \
         pass = ['hunter-one', 'hunter-two'], suffix = 'hunter-three', extra = '' }}\nfallback = \
         {{ extra = '--hf-token=hunter-four' }}",
        llama(9222, Model::Dense, "--api-key {pass} -c 2048 {extra}").replacen(
            &quoted(xtask::model(Model::Dense).unwrap()),
            "late.gguf",
            1
        )
    ));
    let failed = case.run(&format!("sweep {SMALL}")).exits(125).says("No setting was measured");
    fs::copy(xtask::model(Model::Dense).unwrap(), case.path("late.gguf")).unwrap();
    let resumed = case.plain("resume --yes out0", "out0").exits(0).says("is fastest");
    assert_eq!(column(&rows(&resumed), "pass"), json!(["<redacted>#1", "<redacted>#4"]));
    let files = fs::read_dir(&resumed.folder).unwrap();
    let files = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    for text in
        files.chain([failed.stdout, failed.stderr, resumed.stdout.clone(), resumed.stderr.clone()])
    {
        assert!(!text.contains("hunter"), "{text}");
    }
}

#[test]
fn a_value_fills_one_argument_and_other_braces_stay() {
    let sweep = r#"[sweep]
        launch = '''serve {name} {flag} --config '{"a": {"n": {n}}, "b": {}}' ${HOME} {{jinja}} --port {port}'''
        baseline = "serve --port {port}"
        env = { N = "{n}", NAME = "{name}" }
        grid = { name = "a b; $(touch x) '{n}'", n = [1, 2.5], flag = ["", "--fast"] }"#;
    let plan = plan(sweep, "");
    let launch = |index: usize| &plan["variants"][index]["launch"];
    let name = "a b; $(touch x) '{n}'";
    let config = r#"{"a": {"n": 2.5}, "b": {}}"#;
    assert_eq!(
        launch(2)["words"],
        json!(["serve", name, "--config", config, "${HOME}", "{{jinja}}", "--port", "{port}"])
    );
    assert_eq!(launch(3)["words"][2], "--fast");
    assert_eq!(launch(2)["env"], json!({"N": "2.5", "NAME": name}));
    assert_eq!(launch(0)["env"], json!({"NAME": name}), "the baseline is not swept");
}

#[test]
fn shards_share_out_whole_launches_and_each_has_the_baseline() {
    let sweep = "[sweep]\nlaunch = 'serve {a} {b} {port}'\nbaseline = { a = 1, b = 'x' }\npoints \
                 = [{ a = [1, 2], b = 'x' }, { a = [3, 4], b = 'y' }]\ngrid = { concurrency = [1, \
                 4] }\nskip = [{ a = 3, concurrency = 4 }]";
    let baselines = ["baseline a=1 b=x", "baseline a=1 b=x concurrency=4"];
    assert_eq!(
        names(&plan(sweep, "--shard 1/2")),
        json!([
            baselines[0],
            baselines[1],
            "a=2 b=x",
            "a=2 b=x concurrency=4",
            "a=4 b=y",
            "a=4 b=y concurrency=4"
        ])
    );
    assert_eq!(names(&plan(sweep, "--shard 2/2")), json!([baselines[0], "a=3 b=y"]));
    Case::with_config(sweep)
        .run("sweep --shard 4/4")
        .exits(2)
        .says("there are 3 launches to share");
    Case::with_config(sweep).run("sweep --shard 0/4").exits(2).says("they count from 1");
}

#[test]
fn flags_beat_the_file_and_the_file_beats_a_sweeps_defaults() {
    let sweep =
        "[sweep]\nlaunch = 'serve -np {concurrency} {port}'\ngrid = { concurrency = [1, 4] }";
    let summary =
        |plan: Value| json!([plan["ladder"]["targets"], plan["rounds"], plan["ladder"]["recall"]]);
    assert_eq!(summary(plan(sweep, "")), json!([[0, 16384], 3, false]));
    let sweep = format!("{sweep}\nrepeats = 5\n[ladder]\ntargets = [900]\nrecall = true");
    assert_eq!(summary(plan(&sweep, "")), json!([[900], 5, true]));
    assert_eq!(summary(plan(&sweep, "--rounds 2 --targets 700")), json!([[700], 2, true]));
    let narrowed = plan(&sweep, "--concurrency 8");
    assert_eq!(names(&narrowed), json!(["launch concurrency=8"]));
    assert_eq!(narrowed["variants"][0]["launch"]["words"][2], "8");
}

#[test]
fn a_bad_sweep_is_refused_before_anything_starts() {
    let hundred = json!(Vec::from_iter(0..100));
    let refusals = [
        (
            "{draft}",
            "grid = { drat = [1] }",
            "{draft} has no values in `grid` or `points`; did you mean {drat}?",
        ),
        ("{a}", "grid = { a = 1, b = 2 }", "`b` has values, but `launch` and `env` hold no {b}"),
        ("{a} {b}", "points = [{ a = 1, b = 1 }, { a = 2 }]", "{b} needs a value"),
        ("{a}", "grid = { a = 1 }\npoints = [{ a = 2 }]", "in both `grid` and `points`"),
        ("{a}", "grid = { a = [] }", "line 3: expected a number or string"),
        ("{a}", "grid = { a = 1 }\nskip = [{ a = 2 }]", "`skip` number 1 fits no combination"),
        ("{a}", "grid = { a = 1 }\nskip = [{ a = 1 }]", "leaves no combination"),
        ("{a}", "grid = { a = 1 }\nbaseline = { a = 1 }", "every combination is the baseline"),
        (
            "{a}",
            "grid = { a = 1 }\nbaseline = 'serve'",
            "in `baseline`: the launch line needs {port}",
        ),
        ("{depth}", "grid = { depth = 1 }", "`depth` is a key of sweep.jsonl"),
        ("{password}", "grid = { password = 'x' }", "named like a secret"),
        ("", "grid = { concurrency = 0 }", "from 1 to 1024"),
        ("", "repeats = 0", "repeats must be from 1"),
        (
            "{a} {b} {c}",
            &format!("grid = {{ a = {hundred}, b = {hundred}, c = {hundred} }}"),
            "1,000,000 combinations",
        ),
        (
            "{a} {b}",
            &format!("grid = {{ a = {hundred}, b = {} }}", json!(Vec::from_iter(0..11))),
            "1,100 settings are too many",
        ),
    ];
    for (words, keys, message) in refusals {
        let case =
            Case::with_config(&format!("[sweep]\nlaunch = 'serve {words} {{port}}'\n{keys}"));
        assert!(!case.run("sweep").exits(2).says(message).folder.exists());
    }
    Case::new().run("sweep").exits(2).says("there is no [sweep] to run");
}

#[test]
fn the_examples_make_plans() {
    let example = |name: &str| {
        let path = format!("{}/examples/{name}.toml", env!("CARGO_MANIFEST_DIR"));
        plan(&fs::read_to_string(path).unwrap(), "")["variants"].as_array().unwrap().clone()
    };
    assert_eq!(example("llama-cpp-drafts").len(), (1 + 6) * 2);
    assert_eq!(example("sglang-eagle3").len(), (1 + 22) * 4);
    let vllm = example("vllm-speculation").pop().unwrap();
    let config = vllm["launch"]["words"].as_array().unwrap().last().unwrap().as_str().unwrap();
    assert_eq!(serde_json::from_str::<Value>(config).unwrap()["num_speculative_tokens"], 5);
    assert_eq!(vllm["fallbacks"].as_array().unwrap().len(), 2);
}

#[test]
fn a_typed_grid_is_ranked_by_a_turn_and_a_slow_prefill_is_not_launched_again() {
    // Sampling from the whole vocabulary slows the decode, so one setting is behind in every speed.
    let line = quoted(llama(9222, Model::Dense, "-c 4096 -np 1 -ub {ub} --top-k {k} --min-p 0"));
    let sweep = format!(
        "sweep --launch {line} --grid ub=1,512 --targets 600 --samples 2 --output-tokens 8"
    );
    let ran = Case::new()
        .run(&format!("{sweep} --grid k=0,40"))
        .exits(0)
        .says("Clearly behind after round 1")
        .says("depth 600, ub=512");
    let mut slowest = rows(&ran);
    slowest.retain(|row| row["ub"] == 1 && row["k"] == 0);
    assert_eq!(column(&slowest, "left_after_round"), json!([1]));
    assert!(["turn_s", "climb_tok_s", "ttft_s"].iter().all(|key| slowest[0][key].is_number()));

    let ran =
        Case::new().run(&format!("{sweep} --grid k=40 --rounds 2 --rank-by first-token")).exits(0);
    assert_eq!(rows(&ran.says("ub=512 k=40 has the best first token")).len(), 4);
    let mistaken = |flags: &str| Case::new().run(&format!("sweep {flags} --dry-run")).exits(2);
    mistaken("--grid ub=1").says("pass --launch");
    mistaken(&format!("--launch {line} --grid ub=1 --rank-by speed")).says("the metrics are");
}
