//! The flags that only `ctxdive compare` has.

use anyhow::{Context, Result, anyhow};
use clap::{Arg, ArgAction, ArgMatches, Args, FromArgMatches, ValueEnum};

use crate::plan::stress::LoadFlags;
use crate::plan::tokens::parse_count;
use crate::record::{Gate, Pattern, Subject};

#[derive(Args)]
#[command(next_help_heading = "What to judge")]
pub struct CompareFlags {
    #[command(flatten)]
    pub sides: TypedSides,
    /// Judge against the side of this name, such as one setting in a file [default: the first]
    #[arg(long, value_name = "NAME", help_heading = "Sides")]
    pub baseline: Option<String>,
    /// Measure and judge only this: reuse, depth, answers, decode, prefill, first-token, speed,
    /// capacity, interference, cancel or fidelity, at every depth or at one, as in decode@32k; may be repeated
    #[arg(long = "gate", value_name = "WHAT[@DEPTH]", value_delimiter = ',', value_parser = parse_gate)]
    pub gates: Vec<Gate>,
    /// A change within this is the same
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = parse_tolerance)]
    pub tolerance: f64,
    /// Exit with 125 if anything judged is inconclusive
    #[arg(long)]
    pub strict: bool,
    /// Add rounds up to this many while a change is in doubt [default: 6, or else --rounds]
    #[arg(long, value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..=10_000))]
    pub max_rounds: Option<usize>,
    /// Do not check whether the sides predict the same text
    #[arg(long)]
    pub no_fidelity: bool,
    /// Run only the cache patterns: the usual ones, or those listed
    #[arg(long, value_name = "LIST", num_args = 0..=1, value_delimiter = ',')]
    pub patterns: Option<Vec<Pattern>>,
    /// Only replay these captured requests on each side, and judge their reuse
    #[arg(long, value_name = "FILE", conflicts_with = "patterns")]
    pub requests: Option<std::path::PathBuf>,
    #[command(flatten)]
    pub load: LoadFlags,
}

impl CompareFlags {
    pub fn is_cache_only(&self) -> bool {
        self.patterns.is_some() || self.requests.is_some()
    }
}

pub enum TypedSide {
    Named(String),
    Launch(String),
}

/// In the order typed. A derived parser would lose that across two arguments, and with it which
/// side is the baseline.
pub struct TypedSides(pub Vec<TypedSide>);

impl Args for TypedSides {
    fn augment_args(command: clap::Command) -> clap::Command {
        let named = Arg::new("side").value_name("SIDE").help(
            "A URL, a [servers.NAME] entry, a result folder or another tool's file; the first is \
             the baseline",
        );
        let launch = Arg::new("launch")
            .long("launch")
            .value_name("COMMAND")
            .help("A side to start and stop, with {port} where its port goes; may be repeated");
        command
            .args([named, launch].map(|side| side.action(ArgAction::Append).help_heading("Sides")))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for TypedSides {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let placed = |id, side: fn(String) -> TypedSide| {
            let typed = matches.get_many::<String>(id).into_iter().flatten().cloned();
            matches.indices_of(id).into_iter().flatten().zip(typed.map(side))
        };
        let mut sides: Vec<_> =
            placed("side", TypedSide::Named).chain(placed("launch", TypedSide::Launch)).collect();
        sides.sort_by_key(|(place, _)| *place);
        Ok(Self(sides.into_iter().map(|(_, side)| side).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|sides| *self = sides)
    }
}

fn parse_gate(typed: &str) -> Result<Gate> {
    let (name, depth) =
        typed.split_once('@').map_or((typed, None), |(name, depth)| (name, Some(depth)));
    let subject = Subject::from_str(&name.trim().replace('_', "-"), true).map_err(|_| {
        anyhow!(
            "a gate is reuse, depth, answers, decode, prefill, first-token, speed, capacity, \
             interference, cancel or fidelity, as in decode@32k"
        )
    })?;
    Ok(Gate { subject, depth: depth.map(parse_count).transpose()? })
}

/// `5%`, `5` and `0.05` are all five in a hundred.
fn parse_tolerance(typed: &str) -> Result<f64> {
    let number: Option<f64> = typed.trim().trim_end_matches('%').parse().ok();
    number
        .map(|number| if number < 1.0 && !typed.contains('%') { number } else { number / 100.0 })
        .filter(|share| (0.0..1.0).contains(share))
        .context("write it like 5%, from 0% to under 100%")
}
