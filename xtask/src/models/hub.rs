//! The one download from Hugging Face.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::{cache, process};

const REPOSITORY: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const FILES: [&str; 8] = [
    "config.json",
    "generation_config.json",
    "merges.txt",
    "model.safetensors",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
];

/// SmolLM2-135M-Instruct as published (270 MB), which vLLM and mlx-lm load directly.
/// `HF_ENDPOINT` names a mirror.
pub fn smollm2_folder() -> Result<PathBuf> {
    cache::folder("SmolLM2-135M-Instruct", |folder| {
        let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
        fs::create_dir(folder)?;
        for file in FILES {
            let url = format!("{}/{REPOSITORY}/resolve/main/{file}", hub.trim_end_matches('/'));
            // Linking an HTTP client would make the demo, which downloads no model, compile TLS twice.
            let mut curl = Command::new("curl");
            curl.args(["--fail", "--location", "--silent", "--show-error", "--retry", "3"]);
            process::run(curl.arg("--output").arg(folder.join(file)).arg(url))
                .with_context(|| format!("could not download {file} of {REPOSITORY}"))?;
        }
        Ok(())
    })
}
