//! A line of `sweep.jsonl`.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::judge::fidelity::Fidelity;
use crate::judge::findings::{Finding, Kind, Level, Written};
use crate::measure::Figures;
use crate::record::{Metric, Values, setting_label};

/// llama.cpp's. It loads the model and says nothing more if it never drafts.
const DRAFT_MODEL_FLAGS: [&str; 3] = ["-md", "--model-draft", "--spec-draft-model"];

/// Why a row has no figures. A file holds its words.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub struct Trouble(pub Finding);

impl From<String> for Trouble {
    fn from(message: String) -> Self {
        Self(Finding::Quoted(Written { kind: Kind::Error, level: Level::Problem, message }))
    }
}

/// One setting in one repeat at one depth. Speed and energy are those of decoding. When a row is
/// read, every key that is not named here is taken for a setting.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SweepRow {
    pub hardware: Option<String>,
    /// The row's place in the file, which is the order of measuring.
    pub index: Option<u64>,
    pub repeat: Option<u64>,
    /// Streams at once.
    pub batch_size: Option<u64>,
    /// The same, under its name in `[sweep]`.
    pub concurrency: Option<u64>,
    #[serde(flatten)]
    pub settings: Values,
    pub is_baseline: bool,
    /// With the end of the server's log, if it died.
    pub error: Option<Trouble>,
    /// Tokens gained by one pass of the model.
    pub accept_length: Option<f64>,
    /// For each stream: the median over the stage's samples.
    pub speed_tok_s: Option<f64>,
    pub speed_source: Option<String>,
    pub step_time_s: Option<f64>,
    /// From the first token to the last on the client's clock, summed over the samples.
    pub wall_clock_s: Option<f64>,
    /// For all streams together.
    pub wall_clock_tok_s: Option<f64>,
    pub total_output_tokens: Option<u64>,
    pub energy_joules: Option<f64>,
    pub avg_power_watts: Option<f64>,
    pub joules_per_token: Option<f64>,
    pub gpu_temp_c_before: Option<f64>,
    /// The stage's peak.
    pub gpu_temp_c: Option<f64>,
    /// The stage's peak.
    pub gpu_power_w: Option<f64>,
    pub gpu_util_pct: Option<f64>,
    /// The stage's peak, in MiB.
    pub gpu_mem_used_mb: Option<f64>,
    pub gpu_throttling: Option<bool>,
    /// The share of GPU memory that a fallback gave the server.
    pub retry_mem_fraction: Option<f64>,

    /// The target, or what was reached where the window was too small for it.
    pub depth: Option<u64>,
    /// Null for `max`.
    pub target_tokens: Option<u64>,
    /// The climb's prompt, as the server counted it.
    pub effective_depth: Option<u64>,
    /// At depth, or from nothing with `--cold`.
    pub prefill_tok_s: Option<f64>,
    pub ttft_s: Option<f64>,
    /// The prefill on the way up to the depth.
    pub climb_tok_s: Option<f64>,
    /// 512 new tokens and a reply.
    pub turn_s: Option<f64>,
    /// Null for the time of a turn.
    pub rank_by: Option<Metric>,
    /// The round after which the setting was clearly behind, and not launched again.
    pub left_after_round: Option<usize>,
    /// The values that were changed to make the server start.
    pub fallback: Option<Values>,
    /// The line that ran, quoted for a POSIX shell.
    pub launch: Option<String>,
    /// Against the baseline, in the first repeat.
    pub fidelity: Option<Fidelity>,
    /// Every metric's values, as in `stages.json`.
    pub measurements: Figures,
    #[serde(deserialize_with = "quoted")]
    pub findings: Vec<Finding>,
}

/// Another tool may use the key for something else, which must not pass for a setting.
fn quoted<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Finding>, D::Error> {
    let all: Vec<Written> = serde_json::from_value(Value::deserialize(from)?).unwrap_or_default();
    Ok(all.into_iter().map(Finding::Quoted).collect())
}

impl SweepRow {
    /// A setting of this name would overwrite one of the row's own keys.
    pub fn has_key(name: &str) -> bool {
        serde_json::to_value(Self::default()).is_ok_and(|row| row.get(name).is_some())
    }

    pub fn label(&self) -> String {
        setting_label(&self.settings, self.is_baseline)
    }

    pub fn streams(&self) -> u64 {
        self.concurrency.or(self.batch_size).unwrap_or(1)
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.findings.iter().any(|finding| finding.kind() == kind)
    }

    /// Files without `measurements` have keys for two of them.
    pub fn figure(&self, metric: Metric) -> Option<f64> {
        if matches!(metric, Metric::DecodeTps | Metric::TotalDecodeTps) {
            return self.speed();
        }
        self.measurements.value(metric).or(match metric {
            _ if !self.measurements.is_empty() => None,
            Metric::PrefillTps => self.prefill_tok_s,
            Metric::TtftS => self.ttft_s,
            _ => None,
        })
    }

    pub fn has_an_idle_draft_model(&self) -> bool {
        let mut words = self.launch.iter().flat_map(|line| line.split(' '));
        self.accept_length == Some(1.0) && words.any(|word| DRAFT_MODEL_FLAGS.contains(&word))
    }

    /// Another tool's way to mark a row that is not to be ranked. Ours have no figures beside an error.
    pub fn is_left_out(&self) -> bool {
        self.error.is_some() && self.speed_tok_s.is_some()
    }

    /// A depth that was passed over has an error but is no failure. Nor is a row that another tool
    /// measured and then marked with one.
    pub fn has_failed(&self) -> bool {
        self.error.is_some() && self.speed_tok_s.is_none() && !self.has(Kind::NotMeasured)
    }

    /// Of all streams together. None for a row that cannot be ranked.
    pub fn speed(&self) -> Option<f64> {
        let summed = self.speed_tok_s.map(|each| each * self.streams() as f64);
        self.wall_clock_tok_s.or(summed).filter(|&speed| speed > 0.0 && self.error.is_none())
    }
}
