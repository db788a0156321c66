//! What a reader needs to repeat a run: the server, the machine and the command.

use crate::measure::usage;
use crate::record::{Command, Devices, Record, Run, Variant, Visit};
use crate::text::{grouped, launch_line, shell_line};

/// A sweep's many servers differ only in what its tables show.
const MOST_SERVERS: usize = 6;
/// Not `stages.toml`, which the reader may have one of.
const PASTED_FILE: &str = "ctxdive-reproduce.toml";

#[derive(Default)]
pub struct Details {
    /// Empty where there is one subject only.
    pub title: String,
    pub facts: Vec<(&'static str, String)>,
    /// Shell lines, each after its caption.
    pub commands: Vec<(String, String)>,
}

pub fn of(record: &Record) -> Vec<Details> {
    let plan = &record.run.plan;
    let answered = |index| record.rounds_of(index).find(|(_, visit)| visit.identity.is_some());
    let mut servers: Vec<_> = (plan.variants.iter().enumerate())
        .take(MOST_SERVERS)
        .map(|(index, variant)| server(variant, answered(index).map(|(_, visit)| visit)))
        .collect();
    if plan.command == Command::Sweep {
        servers.truncate(1);
    }
    let run = run(&record.run);
    match servers.as_mut_slice() {
        [only] if plan.variants.len() == 1 => {
            only.title.clear();
            only.facts.extend(run.facts);
            only.commands.extend(run.commands);
        }
        _ => servers.push(run),
    }
    servers
}

fn server(variant: &Variant, visit: Option<&Visit>) -> Details {
    let identity = visit.and_then(|visit| visit.identity.as_ref());
    let devices = visit.and_then(usage::devices);
    let launch = variant.launched(visit.and_then(|visit| visit.fallback));
    let or_unknown = |fact: Option<String>| fact.or(Some("unknown".into()));
    let facts = [
        ("Server", identity.map(|it| it.dialect.to_string())),
        ("Build", or_unknown(identity.and_then(|it| it.build.clone()))),
        ("Model", or_unknown(identity.and_then(|it| it.model.clone()))),
        ("Window", or_unknown(identity.and_then(|it| it.window).map(grouped))),
        (
            "Seed",
            identity
                .filter(|it| !it.dialect.gets_a_seed())
                .map(|_| "not sent to this server".into()),
        ),
        ("Slots", identity.and_then(|it| it.slots).map(grouped)),
        ("Flags", launch.is_none().then(|| "unknown, since ctxdive did not launch it".into())),
        ("GPU", devices.map(gpus).or(Some("none read".into()))),
        ("Driver", devices.and_then(|devices| devices.driver.clone())),
    ];
    Details {
        title: variant.name.clone(),
        facts: known(facts),
        commands: Vec::from_iter(
            launch.map(|launch| ("Launched with".into(), launch_line(launch))),
        ),
    }
}

fn gpus(devices: &Devices) -> String {
    let names: Vec<_> =
        devices.gpus.iter().map(|gpu| gpu.name.as_deref().unwrap_or("unnamed")).collect();
    let counted = names.chunk_by(|a, b| a == b).map(|same| match same.len() {
        1 => same[0].to_owned(),
        count => format!("{count} × {}", same[0]),
    });
    counted.collect::<Vec<_>>().join(", ")
}

fn run(run: &Run) -> Details {
    let (host, requests) = (&run.host, &run.plan.requests);
    let machine = [Some(host.hardware()), host.os.clone(), Some(host.arch.clone())];
    let extra = (!requests.extra_body.is_empty())
        .then(|| format!(", and {}", serde_json::Value::from(requests.extra_body.clone())));
    let sampling = format!(
        "temperature {}, seed {}{}",
        requests.temperature,
        requests.seed,
        extra.unwrap_or_default()
    );
    let mut facts = vec![
        ("Sampling", sampling),
        ("Client", machine.into_iter().flatten().collect::<Vec<_>>().join(", ")),
        ("Measured", format!("{} by ctxdive {}", run.started_at.format("%F %R UTC"), run.ctxdive)),
    ];
    if run.plan.command == Command::Watch {
        facts.remove(0);
    }
    Details { title: "The run".into(), facts, commands: vec![reproduction(run)] }
}

/// The caption and the lines, which first write what the run took from its file.
fn reproduction(run: &Run) -> (String, String) {
    let mut words = reproducing_command(run);
    let Some(config) = &run.config else {
        let launches = run.plan.variants.iter().any(|variant| variant.launch.is_some());
        let needs_a_file =
            has_flag(&words, "--config") || (launches && !has_flag(&words, "--launch"));
        let with = if needs_a_file { ", with the settings file that it ran with" } else { "" };
        return (format!("To reproduce{with}"), shell_line([], &words));
    };
    words = without(&words, &["--config"]);
    words.extend(["--config".into(), PASTED_FILE.into()]);
    // shlex would escape its way through the file's many double quotes.
    let config = config.replace('\'', r"'\''");
    let lines = format!("printf %s '{config}' > {PASTED_FILE}\n{}", shell_line([], &words));
    ("To reproduce".into(), lines)
}

fn has_flag(words: &[String], flag: &str) -> bool {
    words.iter().any(|word| word.split('=').next() == Some(flag))
}

/// Less these flags and their values.
fn without(words: &[String], flags: &[&str]) -> Vec<String> {
    let (mut kept, mut words) = (Vec::new(), words.iter());
    while let Some(word) = words.next() {
        match word.split_once('=') {
            None if flags.contains(&word.as_str()) => drop(words.next()),
            Some((flag, _)) if flags.contains(&flag) => {}
            _ => kept.push(word.clone()),
        }
    }
    kept
}

fn known<const N: usize>(
    facts: [(&'static str, Option<String>); N],
) -> Vec<(&'static str, String)> {
    facts.into_iter().filter_map(|(name, fact)| Some((name, fact?))).collect()
}

/// As it was typed, less where the output went, plus the ladder that a file or a default chose.
fn reproducing_command(run: &Run) -> Vec<String> {
    let mut words = vec!["ctxdive".to_owned()];
    words.extend(without(&run.arguments, &["--out", "--format"]));
    let (plan, ladder) = (&run.plan, &run.plan.ladder);
    let targets = match &plan.cache {
        Some(cache) if !plan.climbs => cache.depths.iter().map(|&depth| Some(depth)).collect(),
        _ if !plan.climbs
            && let Some(stress) = &plan.stress =>
        {
            stress.depths.iter().map(|&depth| Some(depth)).collect()
        }
        _ => ladder.targets.iter().map(|target| target.tokens()).collect::<Vec<_>>(),
    };
    // `128k` would be read back as 131,072, although people also say it of 128,000.
    let exact = |tokens: &Option<u64>| match *tokens {
        None => "max".into(),
        Some(tokens) if tokens.is_multiple_of(1024) && !tokens.is_multiple_of(1000) => {
            format!("{}k", tokens / 1024)
        }
        Some(tokens) => tokens.to_string(),
    };
    let chosen = [
        ("--targets", targets.iter().map(exact).collect::<Vec<_>>().join(","), !targets.is_empty()),
        ("--samples", ladder.samples.to_string(), plan.climbs),
        ("--output-tokens", ladder.output_tokens.to_string(), plan.climbs),
        ("--corpus", ladder.corpus.clone(), true),
    ];
    let replays =
        plan.cache.as_ref().is_some_and(|cache| cache.requests.is_some() || cache.is_watched);
    for (flag, value, applies) in chosen {
        if applies && !has_flag(&words, flag) && !replays && !plan.variants.is_empty() {
            words.extend([flag.to_owned(), value]);
        }
    }
    if ladder.cold && !words.iter().any(|word| word == "--cold") {
        words.push("--cold".into());
    }
    words
}
