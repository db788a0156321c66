//! `cargo xtask bench-compare`: how often `ctxdive compare` is wrong about a real server.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use xtask::{Model, NEWEST_LLAMA, process};

/// Shallow enough for thirty comparisons in a few minutes. Counts do not vary, so they are left out.
const FLAGS: &str = "--targets 0,2k,4k --output-tokens 32 --gate speed --format json";
/// One thread, so that the other core is the client's.
const ONE_THREAD: [(&str, &str); 2] = [("OPENBLAS_NUM_THREADS", "1"), ("OMP_NUM_THREADS", "1")];

pub fn run(args: &[&str]) -> Result<()> {
    let (mut selves, mut planted, mut ctxdive) = (20, 10, None);
    for option in args.chunks(2) {
        let count =
            |typed: &str| typed.parse().with_context(|| format!("{typed:?} is not a count"));
        match *option {
            ["--self", typed] => selves = count(typed)?,
            ["--planted", typed] => planted = count(typed)?,
            ["--ctxdive", path] => ctxdive = Some(PathBuf::from(path)),
            _ => bail!("the options are --self N, --planted N and --ctxdive PATH"),
        }
    }
    let ctxdive = match ctxdive {
        Some(path) => std::path::absolute(path)?,
        None => process::build(process::workspace(), &["--release"])?,
    };
    // An empty folder, so that no stages.toml changes the settings.
    let folder = process::workspace().join("target/bench-compare");
    fs::create_dir_all(&folder)?;
    let alarms = regressions(&ctxdive, &folder, "on", selves)?;
    let caught = regressions(&ctxdive, &folder, "off", planted)?;
    println!("\nb{NEWEST_LLAMA} against itself: {alarms} alarm(s) in {selves} comparisons");
    println!("with flash attention off: caught in {caught} of {planted}");
    ensure!(alarms * 20 <= selves, "more than one comparison in twenty raised a false alarm");
    ensure!(caught * 10 >= planted * 9, "the slowdown was caught in fewer than nine of ten");
    Ok(())
}

/// Compares flash attention on with `flash_attention`, and counts the regressions.
fn regressions(ctxdive: &Path, folder: &Path, flash_attention: &str, times: u32) -> Result<u32> {
    let sides = ["--launch", &launch("on")?, "--launch", &launch(flash_attention)?];
    let mut found = 0;
    for number in 1..=times {
        let began = Instant::now();
        let mut command = Command::new(ctxdive);
        command.arg("compare").args(sides).args(FLAGS.split(' '));
        let output = command.current_dir(folder).envs(ONE_THREAD).output()?;
        let log = String::from_utf8_lossy(&output.stderr);
        ensure!(matches!(output.status.code(), Some(0 | 1)), "ctxdive gave no verdict:\n{log}");
        let result: Value = serde_json::from_slice(&output.stdout)?;
        found += u32::from(result["verdict"] == "regression");
        println!(
            "-fa {flash_attention} {number}/{times}, {} rounds, {:.1} s: {}",
            result["rounds"],
            began.elapsed().as_secs_f64(),
            result["headline"].as_str().unwrap_or_default()
        );
    }
    Ok(found)
}

fn launch(flash_attention: &str) -> Result<String> {
    let paths = [xtask::llama_server(NEWEST_LLAMA)?, xtask::model(Model::Dense)?];
    let [server, model] = paths.map(|path| path.to_string_lossy().into_owned());
    let program = shlex::try_join([&*server, "-m", &model])?;
    Ok(format!("{program} -c 8192 -np 1 -t 1 -fa {flash_attention} --port {{port}}"))
}
