//! The part of a plan that every command has.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::file::File;
use super::flags::PlanFlags;
use super::{access, telemetry, tokens, variant};
use crate::prompt::Style;
use crate::record::{Api, Command, FidelityPlan, Ladder, Plan, Requests, Variant};

/// Fixed, so that two builds sample alike.
pub const SAMPLING_SEED: u32 = 42;

/// Flags beat the file, and the file beats the built-in one.
pub fn resolve(
    command: Command,
    mut variants: Vec<Variant>,
    flags: &PlanFlags,
    file: &File,
) -> Result<Plan> {
    // A sweep has made a setting of each count.
    let mut fewer_streams =
        if command == Command::Sweep { Vec::new() } else { flags.stream_counts() };
    if let Some(most) = fewer_streams.pop() {
        variants.iter_mut().for_each(|server| server.concurrency = most);
    }
    ensure!(
        fewer_streams.is_empty() || command == Command::Run,
        "only `run` and `sweep` take a list for --concurrency; name one count"
    );
    let (given, default) = (&file.ladder, File::built_in().ladder);
    let typed_targets =
        flags.targets.as_deref().map(tokens::parse_targets).transpose().context("in --targets")?;
    let temperature =
        flags.temperature.or(given.temperature).or(default.temperature).unwrap_or_default();

    let corpus = match (&flags.corpus, &given.corpus) {
        (Some(typed), _) => corpus(typed, Path::new(""))?,
        (None, Some(written)) => corpus(written, &file.folder)?,
        (None, None) => default.corpus.unwrap_or_default(),
    };
    let mut ladder = Ladder {
        targets: tokens::in_climbing_order(
            typed_targets.or(given.targets.clone()).or(default.targets.clone()).unwrap_or_default(),
        )?,
        samples: flags.samples.or(given.samples).or(default.samples).unwrap_or_default() as usize,
        output_tokens: flags
            .output_tokens
            .or(given.output_tokens)
            .or(default.output_tokens)
            .unwrap_or_default(),
        corpus,
        cold: flags.cold || given.cold.or(default.cold) == Some(true),
        recall: !flags.no_recall && given.recall.or(default.recall) == Some(true),
        fewer_streams,
        adds_rungs: false,
        budget_s: None,
    };
    // `ctxdive init` writes the default targets out, which does not make them the user's choice.
    ladder.adds_rungs = command == Command::Run
        && flags.targets.is_none()
        && Some(&ladder.targets) == default.targets.as_ref();
    let requests = Requests {
        api: flags.api.unwrap_or(Api::Chat),
        temperature,
        seed: SAMPLING_SEED,
        extra_body: flags.extra_body()?,
        header_names: access::parse_headers(&flags.access.headers)?
            .keys()
            .map(ToString::to_string)
            .collect(),
        ca_cert: flags.ca_cert.clone(),
        window: flags.window,
        stall_timeout_s: flags
            .stall_timeout
            .or(given.stall_timeout)
            .map(|timeout| timeout.as_secs_f64()),
    };

    Ok(Plan {
        command,
        variants: variants.into_iter().map(|server| variant::with_flags(server, flags)).collect(),
        rounds: flags.rounds.or(given.rounds).unwrap_or(1) as usize,
        climbs: true,
        cool_down_celsius: None,
        cache: None,
        compare: None,
        sweep: None,
        stress: None,
        fidelity: None,
        telemetry: telemetry::resolve(&flags.telemetry, &file.telemetry)?,
        ladder,
        requests,
        expect: file.expect.0.clone(),
    })
}

/// The text to score, which is the one that the plan's ladder climbs. Every `run` has the same,
/// so that any two saved results can be compared.
pub fn new_fidelity(plan: &Plan) -> FidelityPlan {
    let is_reused = plan.command == Command::Run;
    let seed = if is_reused { SAMPLING_SEED } else { rand::random() };
    FidelityPlan { seed, has_facts: plan.ladder.recall, is_reused }
}

pub fn corpus(typed: &str, folder: &Path) -> Result<String> {
    if Style::from_name(typed).is_some() {
        return Ok(typed.to_owned());
    }
    // Joined to a folder, it would send every file there.
    ensure!(
        !typed.trim().is_empty(),
        "the corpus is empty; name prose, code or logs, or a file or folder"
    );
    let path = folder.join(typed);
    ensure!(
        path.exists(),
        "the corpus {} is neither prose, code or logs, nor a file or folder",
        path.display()
    );
    Ok(path.to_string_lossy().into_owned())
}
