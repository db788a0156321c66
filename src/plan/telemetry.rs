//! Where GPU readings come from.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;

use super::flags::TelemetryFlags;
use super::tables::TelemetryTable;
use super::value::nearest;
use super::variant;
use crate::record::{HOST, Plan, TelemetryPlan, TelemetrySource};

const NAMED: [(&str, TelemetrySource); 5] = [
    ("auto", TelemetrySource::Auto),
    ("local", TelemetrySource::Local),
    ("nvml", TelemetrySource::Nvml),
    ("amd", TelemetrySource::Amd),
    ("off", TelemetrySource::Off),
];

pub fn resolve(flags: &TelemetryFlags, table: &TelemetryTable) -> Result<TelemetryPlan> {
    let default = TelemetryPlan::default();
    let typed = flags.telemetry_source.as_ref().or(table.source.as_ref());
    let interval = flags.telemetry_interval.or(table.interval);
    let interval_s = interval.map_or(default.interval_s, |interval| interval.as_secs_f64());

    let gpus = flags.gpus.iter().chain(&table.gpus).next();
    ensure!(
        gpus.is_none_or(|gpus| !gpus.is_empty()),
        "`gpus` is empty; leave it out to read all, or set the telemetry source to off"
    );
    Ok(TelemetryPlan {
        source: typed.map_or(Ok(default.source), |typed| source(typed.trim()))?,
        gpus: BTreeSet::from_iter(gpus.into_iter().flatten().copied()).into_iter().collect(),
        interval_s,
    })
}

fn source(typed: &str) -> Result<TelemetrySource> {
    if let Some((_, source)) = NAMED.into_iter().find(|(name, _)| *name == typed) {
        return Ok(source);
    }
    if typed.starts_with("http://") || typed.starts_with("https://") {
        // The text is not repeated, since it may hold a password.
        Url::parse(&typed.replace(HOST, "host"))
            .context("the DCGM exporter's URL is not valid; write it like http://box:9400")?;
        return Ok(TelemetrySource::Dcgm(typed.to_owned()));
    }
    let words = variant::words(typed).context("the telemetry source is not a command")?;
    // A lone word is more likely a mistyped name, or an address without its scheme.
    if let [word] = words.as_slice()
        && !word.contains("nvidia-smi")
        && (word.contains("://") || !std::path::Path::new(word).is_file())
    {
        let hint = match word.contains([':', '/', '.']) {
            true => "a URL starts with http://, and a script must exist".into(),
            false => format!(
                "did you mean `{}`?",
                nearest(word, NAMED.iter().map(|(name, _)| *name)).unwrap_or_default()
            ),
        };
        bail!(
            "the telemetry source must be auto, local, nvml, amd, off, a DCGM exporter's URL or a \
             command; {hint}"
        );
    }
    Ok(TelemetrySource::Command(words))
}

/// Refuses to charge one machine's GPUs to servers on several.
pub fn check_hosts(plan: &Plan) -> Result<()> {
    let source = &plan.telemetry.source;
    if source.mentions(HOST) || matches!(source, TelemetrySource::Auto | TelemetrySource::Off) {
        return Ok(());
    }
    let mut hosts = BTreeSet::new();
    for server in &plan.variants {
        hosts.insert(variant::remote_host(server)?.unwrap_or("localhost".into()));
    }
    ensure!(
        hosts.len() < 2,
        "the telemetry source reads one machine, but the servers are on {}; write {HOST} in it, \
         as in 'ssh {HOST} nvidia-smi', or leave it at auto",
        Vec::from_iter(hosts).join(" and ")
    );
    Ok(())
}
