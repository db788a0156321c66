//! Which tool wrote a row of JSON or a table.

use anyhow::{Result, bail};

use super::imported::Imported;
use super::rows::RawRow;
use super::table::Table;
use super::{ladder, llama_bench, llama_benchy, sweep, sweep_bench, vllm_bench};

pub struct JsonKind {
    pub name: &'static str,
    /// Its rows have all of these, and those of the kinds after it do not.
    pub keys: &'static [&'static str],
    pub read: fn(&str, &[RawRow]) -> Result<Imported>,
}

pub const JSON_KINDS: [JsonKind; 9] = {
    const fn kind(
        name: &'static str,
        keys: &'static [&'static str],
        read: fn(&str, &[RawRow]) -> Result<Imported>,
    ) -> JsonKind {
        JsonKind { name, keys, read }
    }
    [
        kind("llama-benchy's JSON", &["benchmarks", "prefix_caching_enabled"], llama_benchy::read),
        kind("llama-bench's JSON", &["n_gen", "n_prompt"], llama_bench::read),
        kind("llama-batched-bench's JSON", &["speed_pp", "pl"], |_, _| bail!(BATCHED)),
        kind("llama-sweep-bench's JSON", &["speed_pp", "n_kv"], sweep_bench::read),
        kind("vllm bench's JSON", &["total_input_tokens", "num_prompts"], vllm_bench::read),
        kind("a sweep", &["speed_tok_s"], sweep::read),
        kind("settings timed in blocks", &["blocks"], Imported::of_blocks),
        kind("a forked prefix", &["suffix_lengths"], Imported::of_forks),
        kind("a ladder", &["target_tokens"], ladder::read),
    ]
};

/// It has llama-sweep-bench's columns, with other meanings.
const BATCHED: &str = "llama-batched-bench sums its rates and its N_KV over several streams, so \
                       ctxdive does not read it; use llama-bench with `-d`";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum TableKind {
    Bench,
    Benchy,
    SweepBench,
}

/// A header with one of these sets starts a table of results.
const HEADERS: [&[&str]; 6] = [
    &["test", "t/s"],
    &["test", "t/s (total)"],
    &["test", "t/s (req)"],
    &["test_name", "t_s_mean"],
    &["n_prompt", "n_gen", "avg_ts"],
    &["n_kv", "s_pp t/s", "s_tg t/s"],
];

impl TableKind {
    pub fn is_header(columns: &[String]) -> bool {
        HEADERS.iter().any(|set| set.iter().all(|name| columns.iter().any(|own| own == name)))
    }

    pub fn of(table: &Table) -> Result<Self> {
        Ok(match table {
            _ if table.has("n_kv") && table.has("b") => bail!("line {}: {BATCHED}", table.line),
            _ if table.has("n_kv") => Self::SweepBench,
            _ if llama_benchy::table::is_its_own(table) => Self::Benchy,
            _ if table.has("avg_ts") || llama_bench::table::is_its_own(table) => Self::Bench,
            _ => bail!(
                "the table on line {} may be llama-bench's or llama-benchy's, whose prefill rates \
                 are for different jobs; paste it with all its columns",
                table.line
            ),
        })
    }

    pub fn tool(self) -> &'static str {
        match self {
            Self::Bench => "llama-bench",
            Self::Benchy => "llama-benchy",
            Self::SweepBench => "llama-sweep-bench",
        }
    }

    pub fn read(self, name: &str, tables: &[&Table]) -> Result<Imported> {
        match self {
            Self::Bench => llama_bench::table::read(name, tables),
            Self::Benchy => llama_benchy::table::read(name, tables),
            Self::SweepBench => sweep_bench::read_tables(name, tables),
        }
    }
}
