//! Which cache patterns to run, and how.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::tokens::parse_count;
use super::{File, PlanFlags, variant};
use crate::record::{Api, CachePlan, Command, Pattern, Plan, Target, TelemetrySource, Variant};

const DEFAULT_DEPTH: u64 = 32 * 1024;
pub const NEEDS_CONVERSATIONS: &str =
    "the cache patterns are conversations, so they need --api chat, messages or responses";

#[derive(Args, Default)]
#[command(next_help_heading = "Patterns")]
pub struct CacheFlags {
    /// Run only these, each of which must then be seen to work [default: all but fork and restore]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    patterns: Vec<Pattern>,
    /// Replay captured requests instead: from `watch --save`, a HAR file or a proxy's log
    #[arg(long, value_name = "FILE")]
    requests: Option<PathBuf>,
    /// Keep even the few words around a difference out of the result
    #[arg(long)]
    no_excerpts: bool,
    /// For switch: how many conversations to try to keep warm [default: 2]
    #[arg(long, value_name = "N")]
    conversations: Option<u64>,
    /// For regenerate: the length of the reply that is thrown away [default: 1600]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    regenerate_tokens: Option<u64>,
    /// For fork: the tokens in each suffix [default: 128,1024]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_count)]
    suffix_lengths: Vec<u64>,
    /// For fork: the tokens of a suffix left to compute when the rest is cached [default: 16]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    tail_tokens: Option<u64>,
}

/// The plan of `ctxdive cache`.
pub fn resolve(server: Variant, flags: &PlanFlags, own: &CacheFlags, file: &File) -> Result<Plan> {
    let ladder_only = [
        ("--cold", flags.cold),
        ("--rounds", flags.rounds > Some(1)),
        ("--concurrency", flags.concurrency.iter().any(|&count| count > 1)),
    ];
    for (flag, given) in ladder_only {
        ensure!(!given, "{flag} does not apply to the cache patterns; use it with `ctxdive run`");
    }
    let mut plan = super::resolve(Command::Cache, vec![server], flags, file)?;
    ensure!(plan.api_of(0) != Api::Completion, NEEDS_CONVERSATIONS);
    if flags.targets.is_none() {
        plan.ladder.targets = super::tokens::in_climbing_order(
            file.cache.targets.clone().unwrap_or(vec![Target::Tokens(DEFAULT_DEPTH)]),
        )?;
    }
    let depths: Option<Vec<_>> = plan
        .ladder
        .targets
        .iter()
        .map(|target| target.tokens())
        .filter(|&depth| depth != Some(0))
        .collect();
    let depths = depths
        .filter(|depths| !depths.is_empty())
        .context("the cache patterns need depths such as 32k, not 0 or max")?;
    let cache = with_flags(&own.patterns, depths, own, file)?;

    (plan.climbs, plan.rounds, plan.ladder.recall, plan.ladder.cold) = (false, 1, false, false);
    Ok(Plan { cache: Some(cache), ..plan })
}

/// These patterns, or with none the usual ones, at these depths, with the file's settings for the rest.
pub fn of_patterns(patterns: &[Pattern], depths: Vec<u64>, file: &File) -> Result<CachePlan> {
    with_flags(patterns, depths, &CacheFlags::default(), file)
}

/// Only a replay: of this capture, or with none of the requests that are watched.
pub fn of_requests(requests: Option<PathBuf>, file: &File) -> Result<CachePlan> {
    let (is_watched, flags) =
        (requests.is_none(), CacheFlags { requests, ..CacheFlags::default() });
    Ok(CachePlan {
        patterns: Vec::new(),
        is_watched,
        excerpts: !is_watched,
        ..with_flags(&[], Vec::new(), &flags, file)?
    })
}

/// The plan of `ctxdive watch`.
pub fn watching(server: Variant, ca_cert: Option<PathBuf>, file: &File) -> Result<Plan> {
    ensure!(
        server.launch.is_none(),
        "watch needs a server that is running; start it, and give its URL"
    );
    let has_a_password = !variant::root_url(&server.url, variant::ANY_PORT)?.username().is_empty();
    ensure!(
        !has_a_password,
        "watch adds no key of its own; leave it out of the URL, and let the client send it"
    );
    let server = Variant { api_key_env: None, ..server };
    let mut plan = super::resolve(
        Command::Watch,
        vec![server],
        &PlanFlags { ca_cert, ..PlanFlags::default() },
        &File::default(),
    )?;
    (plan.climbs, plan.telemetry.source) = (false, TelemetrySource::Off);
    Ok(Plan { cache: Some(of_requests(None, file)?), ..plan })
}

fn with_flags(
    patterns: &[Pattern],
    depths: Vec<u64>,
    flags: &CacheFlags,
    file: &File,
) -> Result<CachePlan> {
    let (given, default) = (&file.cache, File::built_in().cache);
    let mut patterns = match (patterns, &flags.requests) {
        ([], None) => given.patterns.clone().unwrap_or(Pattern::DEFAULT.to_vec()),
        (chosen, _) => chosen.to_vec(),
    };
    patterns.sort();
    patterns.dedup();
    let written =
        given.suffix_lengths.iter().chain(&default.suffix_lengths).next().into_iter().flatten();
    let suffix_lengths = match flags.suffix_lengths.as_slice() {
        [] => written
            .map(|length| parse_count(&length.0))
            .collect::<Result<_>>()
            .context("in suffix_lengths")?,
        typed => typed.to_vec(),
    };
    Ok(CachePlan {
        patterns,
        named: !flags.patterns.is_empty(),
        depths,
        conversations: flags
            .conversations
            .or(given.conversations)
            .or(default.conversations)
            .unwrap_or_default() as usize,
        regenerate_tokens: flags
            .regenerate_tokens
            .or(given.regenerate_tokens)
            .or(default.regenerate_tokens)
            .unwrap_or_default(),
        suffix_lengths,
        tail_tokens: flags
            .tail_tokens
            .or(given.tail_tokens)
            .or(default.tail_tokens)
            .unwrap_or_default(),
        requests: flags.requests.clone(),
        is_watched: false,
        excerpts: !flags.no_excerpts,
    })
}
