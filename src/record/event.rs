//! The lines of `journal.jsonl`.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::VisitId;
use super::{
    Dialect, Failure, Load, Sample, Scores, Sent, Step, Telemetry, Trial, TrialEnd, Unscored,
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub at: DateTime<Utc>,
    #[serde(flatten)]
    pub visit: VisitId,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// A new attempt: the visit begins, is resumed, or goes on after a restart.
    Opened,
    /// `log` is a file in the result folder, and `fallback` an index into the variant's fallbacks.
    Launched {
        port: u16,
        log: String,
        fallback: Option<usize>,
    },
    Server(Identity),
    RequestStarted {
        step: Step,
        sent: Sent,
    },
    Sample(Box<Sample>),
    /// A line per GPU, as nvidia-smi prints it.
    GpuSnapshot {
        stage: usize,
        moment: StageEdge,
        gpus: String,
    },
    Telemetry(Telemetry),
    TrialEnded {
        trial: Trial,
        end: TrialEnd,
    },
    /// The capacity trial is done with this many sessions.
    CountEnded {
        load: Load,
        sessions: usize,
    },
    LoadEnded {
        load: Load,
    },
    Scored(Scores),
    NotScored {
        reason: Unscored,
    },
    Note(Note),
    ServerExited(ServerExit),
    /// The server could not be started, reached or warmed up. A resume tries again.
    Abandoned {
        failure: Failure,
    },
    /// A comparison was interrupted in this round, so the visit is made again from its start.
    Discarded,
    /// Its samples alternate with those of the other sides.
    TakesTurns,
    /// It climbs only this many stages, since nothing deeper is in doubt.
    Shortened {
        stages: usize,
    },
    /// From here on, and in later rounds, this takes the place of the plan's own.
    Fitted(super::Fit),
    /// It is not made, since its setting is clearly behind.
    LeftOut,

    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StageEdge {
    Before,
    After,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    pub dialect: Dialect,
    /// A commit or a version.
    pub build: Option<String>,
    pub model: Option<String>,
    /// The model as its replies name it, which behind an alias is another name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers_as: Option<String>,
    /// The advertised limit on prompt and reply together.
    pub window: Option<u64>,
    pub trained_window: Option<u64>,
    /// ctxdive asked for this window, and other clients get another.
    #[serde(default)]
    pub window_was_asked_for: bool,
    /// The server cuts its other clients' prompts at the window without a word, although it
    /// refuses ours, which ask it to.
    #[serde(default)]
    pub cuts_for_others: bool,
    pub slots: Option<u64>,
    /// A llama.cpp that is known to have `--cache-ram` and `--ctx-checkpoints`.
    #[serde(default)]
    pub has_checkpoint_flags: bool,
    /// Among several streams, one that grows to over this many times its depth loses its prefix.
    #[serde(default)]
    pub largest_jump: Option<u64>,
    /// So does a single stream, where the API cannot name a slot.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cannot_pin: bool,
    /// The size of its cache's blocks, where it says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block: Option<u64>,
    /// It is set to count cached tokens, so a count that is left out is 0.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub counts_cached: bool,
    /// The share of the model in GPU memory, where the server says.
    pub gpu_share: Option<f64>,
    /// Whether the server's tokenizer can be asked.
    pub counts_exactly: bool,
    /// Optional fields that it refused in the warm-up.
    pub dropped_fields: Vec<String>,
}

/// Something seen on the way that no sample shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "note", rename_all = "snake_case")]
pub enum Note {
    NoGpu {
        reason: String,
        /// The user named a source or a GPU.
        #[serde(default)]
        was_asked_for: bool,
    },
    /// The user's text ended after this many bytes.
    CorpusExhausted { bytes: usize },
    /// Other clients' prompts lie in llama.cpp's other slots. Null where it does not show them.
    SharedSlots { used_by_others: Option<usize> },
    /// It lost its prefix while the sides took turns, so they are visited one after the other.
    NoTurns,

    /// So many watched requests were passed on, but could not be read, or came too fast.
    NotAnalysed { requests: usize },
    /// ctxdive itself stood still, so what it was measuring is measured again.
    Paused { seconds: f64 },
}

/// A launched server that ended by itself.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ServerExit {
    /// Its exit status or signal, in words.
    pub status: String,
    pub log_tail: String,
}
