//! Every metric, defined once. Tables, charts, `compare`, `sweep`, `[expect]` and `stages.json` take
//! their columns and limits from here, so a new one needs only this file and its computation.

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::StressTrial;

/// In the order in which a comparison shows them.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    /// Of one stream.
    DecodeTps,
    /// A few hundred tokens on top of a cached prefix.
    PrefillTps,
    /// A whole prompt from nothing, which is a different job.
    ColdPrefillTps,
    /// From one stage's depth to the next.
    ClimbTps,
    TtftS,
    ColdTtftS,
    /// Until the first text that is not reasoning.
    FirstAnswerS,
    /// Between the chunks of a reply, as the client saw them.
    GapMedianS,
    GapP99S,
    GapLongestS,
    /// 512 new tokens on the cached prefix, and then a reply of full length.
    TurnS,

    /// Of all streams together.
    TotalDecodeTps,
    /// The depth that the stage reached.
    Depth,
    ReusedTokens,
    MissedTokens,
    /// Of the requests behind `DecodeTps`.
    DraftAcceptRate,
    /// These two only where the climb took drafts so differently that it was another job.
    ClimbDraftAcceptRate,
    ClimbDecodeTps,
    /// The share of checked answers that were right.
    CorrectAnswers,
    PeakGpuMemoryMib,
    /// Host memory that the GPU used as its own.
    PeakGpuSpilledMib,
    EnergyJ,
    CpuSeconds,
    PeakRssMib,
    DiskReadBytes,
    /// The tokens computed by the requests behind the prefill and the first token.
    PrefillTokens,
    /// What recomputing `MissedTokens` took.
    MissedSeconds,
    /// The least that a sample after the climb missed. It shows a loss even on a ladder's first stage.
    SampleMissedTokens,
    SampleMissedSeconds,
    /// The deepest prompt that worked in a whole visit, filed under the depth that it set out for.
    DeepestDepth,
    /// The share of right answers in the short control, filed under depth 0.
    ControlAnswers,
    /// The most that hold.
    Sessions,
    /// These four beside a long, cold prompt.
    LongestGapS,
    DecodeKept,
    NewcomerTtftS,
    WarmTtftS,
    /// From a hang-up until the server serves others as it did before.
    FreedS,
    /// Of an abandoned prompt, when it is sent again.
    KeptTokens,
    /// A lower bound on the KL divergence from the baseline's next token to a side's.
    Divergence,
}

/// What a gate of `compare` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Reuse,
    Depth,
    Answers,
    Decode,
    Prefill,
    #[value(alias = "ttft")]
    FirstToken,
    /// Decode, prefill and first token.
    Speed,
    #[value(alias = "sessions")]
    Capacity,
    Interference,
    Cancel,
    Fidelity,
}

impl Subject {
    /// What is judged unless gates are named. Between them they cover every other but fidelity.
    pub const ALL: [Self; 7] = [
        Self::Speed,
        Self::Reuse,
        Self::Depth,
        Self::Answers,
        Self::Capacity,
        Self::Interference,
        Self::Cancel,
    ];

    pub fn trial(self) -> Option<StressTrial> {
        match self {
            Self::Capacity => Some(StressTrial::Capacity),
            Self::Interference => Some(StressTrial::Interference),
            Self::Cancel => Some(StressTrial::Cancel),
            _ => None,
        }
    }

    /// Whether its figures vary from one visit to the next, and so need an interval.
    pub fn is_timed(self) -> bool {
        self.is_speed() || matches!(self, Self::Interference | Self::Cancel)
    }

    pub fn is_speed(self) -> bool {
        matches!(self, Self::Decode | Self::Prefill | Self::FirstToken | Self::Speed)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    TokensPerSecond,
    Seconds,
    Tokens,
    /// From 0 to 1, with the word for what it counts.
    Share(&'static str),
    Mib,
    Joules,
    Bytes,
    Sessions,
    Nats,
}

impl Unit {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::TokensPerSecond => "tok/s",
            Self::Seconds => "s",
            Self::Tokens => "tokens",
            Self::Share(what) => what,
            Self::Mib => "MiB",
            Self::Joules => "J",
            Self::Bytes => "bytes",
            Self::Sessions => "sessions",
            Self::Nats => "nats",
        }
    }
}

/// What one value describes.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// A stage has several, of which the median stands for all.
    Request,
    /// The same, but the highest does.
    WorstRequest,
    Stage,
    Visit,
}

/// When a column is worth its width.
#[derive(Clone, Copy)]
pub enum Shown {
    Always,
    /// Where the first is this many times the second, and longer by these seconds.
    WhereAbove(Metric, Metric, f64, f64),
    WhereOver(f64),
    /// Where it rises from the first row by a quarter, and by this much.
    WhereGrowing(f64),
}

#[derive(Clone, Copy)]
pub struct Column {
    /// From left to right.
    pub place: u8,
    pub heading: [&'static str; 2],
    pub shown: Shown,
    /// How to read it, where the heading does not say.
    pub note: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub struct Definition {
    pub label: &'static str,
    pub unit: Unit,
    pub higher_is_better: bool,
    pub scope: Scope,
    /// None for what never decides a comparison.
    pub subject: Option<Subject>,
    /// None for the ladder's.
    pub trial: Option<StressTrial>,
    /// Whether a comparison gives its change with an interval. Counts have rules of their own.
    pub has_interval: bool,
    /// Whether `[expect]` takes a limit for it.
    pub has_limit: bool,
    /// What stands in for it under `--cold`.
    pub when_cold: Option<Metric>,
    /// Time cannot see a small loss of cache, so the true value may be far above an inferred one.
    pub inferred_is_a_floor: bool,
    pub column: Option<Column>,
    /// The title and caption of its chart against depth.
    pub chart: Option<[&'static str; 2]>,
}

impl Definition {
    fn new(label: &'static str, unit: Unit, scope: Scope) -> Self {
        Self {
            label,
            unit,
            higher_is_better: matches!(
                unit,
                Unit::TokensPerSecond | Unit::Share(_) | Unit::Sessions
            ),
            scope,
            subject: None,
            trial: None,
            has_interval: false,
            has_limit: false,
            when_cold: None,
            inferred_is_a_floor: false,
            column: None,
            chart: None,
        }
    }

    fn judged_as(self, subject: Subject) -> Self {
        Self {
            subject: Some(subject),
            trial: subject.trial(),
            has_interval: subject.is_timed(),
            ..self
        }
    }

    fn compared(self) -> Self {
        Self { has_interval: true, ..self }
    }

    fn limited(self) -> Self {
        Self { has_limit: true, ..self }
    }

    fn column(self, place: u8, heading: [&'static str; 2], shown: Shown) -> Self {
        Self { column: Some(Column { place, heading, shown, note: None }), ..self }
    }

    fn explained(self, note: &'static str) -> Self {
        Self { column: self.column.map(|column| Column { note: Some(note), ..column }), ..self }
    }

    fn chart(self, title: &'static str, caption: &'static str) -> Self {
        Self { chart: Some([title, caption]), ..self }
    }
}

impl Metric {
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::value_variants().iter().copied()
    }

    pub fn definition(self) -> Definition {
        use {Scope::*, Shown::*, Unit::*};
        let new = Definition::new;
        let rate = |label, scope| new(label, TokensPerSecond, scope);
        let stress = |label, unit, subject| new(label, unit, Stage).judged_as(subject).limited();
        let stutters = WhereAbove(Self::GapLongestS, Self::GapMedianS, 10.0, 0.1);
        match self {
            Self::DecodeTps => rate("decode", Request)
                .judged_as(Subject::Decode)
                .limited()
                .column(20, ["decode", "tok/s"], Always)
                .chart("Decode", "Generating a reply."),
            Self::PrefillTps => Definition {
                when_cold: Some(Self::ColdPrefillTps),
                inferred_is_a_floor: true,
                ..rate("prefill", Request)
            }
            .judged_as(Subject::Prefill)
            .limited()
            .column(12, ["prefill", "tok/s"], Always)
            .chart("Prefill at depth", "New text on a cached prefix."),
            Self::ColdPrefillTps => rate("cold prefill", Request)
                .judged_as(Subject::Prefill)
                .column(11, ["cold prefill", "tok/s"], Always)
                .explained("Cold is for the whole prompt, from nothing.")
                .chart("Cold prefill", "The whole prompt from nothing."),
            Self::ClimbTps => rate("average prefill", Stage)
                .judged_as(Subject::Prefill)
                .column(10, ["avg prefill", "tok/s"], Always)
                .explained("Avg prefill covers all the tokens from the depth before to this one.")
                .chart("Prefill on the way up", "From the stage before, up to this depth."),
            Self::TtftS => Definition {
                when_cold: Some(Self::ColdTtftS),
                ..new("first token", Seconds, Request)
            }
            .judged_as(Subject::FirstToken)
            .limited()
            .column(30, ["first", "token"], Always),
            Self::ColdTtftS => new("cold first token", Seconds, Request)
                .judged_as(Subject::FirstToken)
                .column(31, ["cold first", "token"], Always),
            Self::FirstAnswerS => new("first answer", Seconds, Request)
                .limited()
                .column(32, ["first", "answer"], WhereAbove(self, Self::TtftS, 1.1, 0.01))
                .explained("First answer waits for the end of the reasoning."),
            Self::GapMedianS => new("median gap", Seconds, Request).limited().column(
                40,
                ["median", "gap"],
                stutters,
            ),
            Self::GapP99S => new("P99 gap", Seconds, Request)
                .limited()
                .column(41, ["P99", "gap"], stutters)
                .chart("Gaps between tokens", "One gap in a hundred is longer than this."),
            Self::GapLongestS => new("longest gap", Seconds, WorstRequest)
                .compared()
                .limited()
                .column(42, ["longest", "gap"], Always)
                .explained("A gap is the wait between two tokens."),
            Self::TurnS => new("turn", Seconds, Request).limited(),

            Self::TotalDecodeTps => {
                rate("total decode", Request).column(21, ["total", "tok/s"], Always).explained(
                    "Decode is for each stream and total for all, while all of them decode. \
                     Prefill is for all, until the last one's first token.",
                )
            }
            Self::Depth => Definition { higher_is_better: true, ..new("depth", Tokens, Stage) },
            Self::ReusedTokens => {
                Definition { higher_is_better: true, ..new("reused", Tokens, Stage) }
            }
            Self::MissedTokens => new("missed: long prompt", Tokens, Stage)
                .judged_as(Subject::Reuse)
                .column(1, ["missed", "tokens"], Always),
            Self::DraftAcceptRate => new("drafts", Share("taken"), Stage).compared().column(
                50,
                ["drafts", "taken"],
                Always,
            ),
            Self::ClimbDecodeTps => rate("decode of the first sample", Stage)
                .column(51, ["first", "decode"], Always)
                .explained(
                    "The first sample at a depth took drafts unlike the later ones, so its decode \
                     and drafts stand apart.",
                ),
            Self::ClimbDraftAcceptRate => new("drafts of the first sample", Share("taken"), Stage)
                .column(52, ["first", "drafts"], Always),
            Self::CorrectAnswers => {
                new("answers", Share("right"), Stage).judged_as(Subject::Answers)
            }
            Self::PeakGpuMemoryMib => new("GPU memory", Mib, Stage).compared(),
            Self::PeakGpuSpilledMib => new("spilled from the GPU", Mib, Stage)
                .compared()
                .column(60, ["spilled", "MiB"], WhereOver(SPILL_MIB))
                .explained("Spilled is host memory that the GPU uses as its own."),
            Self::EnergyJ => new("energy", Joules, Stage).compared(),
            Self::CpuSeconds => new("CPU", Seconds, Stage).compared(),
            Self::PeakRssMib => new("peak RSS", Mib, Stage).compared().column(
                61,
                ["server RAM", "MiB"],
                WhereGrowing(256.0),
            ),
            Self::DiskReadBytes => new("disk reads", Bytes, Stage).compared(),
            Self::PrefillTokens => new("computed", Tokens, Request),
            Self::MissedSeconds => {
                new("missed time", Seconds, Stage).column(2, ["missed", "time"], WhereOver(0.25))
            }
            Self::SampleMissedSeconds => new("missed time", Seconds, Stage),
            Self::SampleMissedTokens => {
                new("missed: sample", Tokens, Stage).judged_as(Subject::Reuse)
            }
            Self::DeepestDepth => {
                Definition { higher_is_better: true, ..new("deepest", Tokens, Visit) }
                    .judged_as(Subject::Depth)
            }
            Self::Sessions => stress("sessions", Sessions, Subject::Capacity),
            Self::LongestGapS => stress("frozen reply", Seconds, Subject::Interference),
            Self::DecodeKept => stress("decode kept", Share("kept"), Subject::Interference),
            Self::NewcomerTtftS => stress("newcomer's wait", Seconds, Subject::Interference),
            Self::WarmTtftS => stress("warm session's wait", Seconds, Subject::Interference),
            Self::FreedS => stress("wait after a hang-up", Seconds, Subject::Cancel),
            // It depends on how far the prefill had come, so it decides no comparison.
            Self::KeptTokens => Definition {
                higher_is_better: true,
                trial: Some(StressTrial::Cancel),
                ..new("kept by a retry", Tokens, Stage).limited()
            },
            Self::Divergence => new("divergence", Nats, Stage).judged_as(Subject::Fidelity),
            Self::ControlAnswers => {
                new("short answers", Share("right"), Visit).judged_as(Subject::Answers)
            }
        }
    }

    /// As files spell it, such as `decode_tps`.
    pub fn key(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }

    /// Its key in `[expect]`, such as `min_decode_tps` or `max_ttft_s`.
    pub fn limit_key(self) -> Option<String> {
        let Definition { has_limit, higher_is_better, .. } = self.definition();
        has_limit
            .then(|| format!("{}_{}", if higher_is_better { "min" } else { "max" }, self.key()))
    }

    pub fn is_timed(self) -> bool {
        self.definition().subject.is_some_and(Subject::is_timed)
    }
}

/// A driver keeps less than this in host memory by design.
pub const SPILL_MIB: f64 = 256.0;
