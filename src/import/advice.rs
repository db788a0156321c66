//! What to say of a file that holds nothing that ctxdive reads.

use anyhow::{Error, anyhow};

const KNOWN: &str = "give a result folder, a stages.json, a sweep.jsonl, or the output of \
                     llama-bench, llama-benchy, llama-sweep-bench or `vllm bench serve`, and a \
                     table with its header";

pub fn for_any_file() -> Error {
    anyhow!("it holds no rows that ctxdive knows; {KNOWN}")
}

/// For the files that people are likely to give in place of the right one.
pub fn for_a_near_miss(text: &str) -> Option<Error> {
    const SQL: &str = "this is llama-bench's SQL; run it with `-o json`";
    const VLLM: &str = "this is what `vllm bench serve` prints; run it with `--save-result`";
    const OURS: &str = "this is one file of a ctxdive result; name the folder that holds it";
    const OUR_CSV: &str = "this is ctxdive's CSV; name the result folder, or use `--format json`";
    const OTHER_TOOLS: [(&[&str], &str); 2] = [
        (&["\"benchmarks\"", "\"time_to_first_token_ms\""], "guidellm"),
        (&["\"total_output_tokens_retokenized\""], "SGLang's bench_serving"),
    ];
    let is_json = text.trim_start().starts_with(['[', '{']);
    let signs: &[(&[&str], &str)] = match is_json {
        true => &[
            (&["\"ctxdive\"", "\"plan\""], OURS),
            (&["\"event\"", "\"variant\""], OURS),
            (&["\"pattern\"", "\"expected_cache_n\""], OURS),
            (&["\"verdict\"", "\"changes\""], OURS),
        ],
        false => &[
            (&["INSERT INTO", "n_gen", "avg_ts"], SQL),
            (&["Serving Benchmark Result"], VLLM),
            (&["stage,target_tokens"], OUR_CSV),
        ],
    };
    let find = |signs: &[(&[&str], &'static str)]| {
        Some(signs.iter().find(|(words, _)| words.iter().all(|word| text.contains(word)))?.1)
    };
    let other = |tool| anyhow!("this is from {tool}, which ctxdive does not read; {KNOWN}");
    find(signs).map(Error::msg).or_else(|| find(&OTHER_TOOLS).map(other))
}
