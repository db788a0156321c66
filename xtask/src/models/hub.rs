//! Downloads from Hugging Face.

use std::path::{Path, PathBuf};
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
pub fn smollm2_folder() -> Result<PathBuf> {
    cache::folder("SmolLM2-135M-Instruct", |folder| download(REPOSITORY, &FILES, folder))
}

/// SmolLM3's chat template, which leaves `reasoning_content` out of the history.
pub fn reasoning_template() -> Result<PathBuf> {
    let file = "chat_template.jinja";
    let fetch = |folder: &Path| download("HuggingFaceTB/SmolLM3-3B", &[file], folder);
    Ok(cache::folder("SmolLM3-template", fetch)?.join(file))
}

/// The vocabulary of the tiny models, for a peer that takes only a folder.
pub fn gpt2_tokenizer() -> Result<PathBuf> {
    let files =
        ["config.json", "merges.txt", "tokenizer.json", "tokenizer_config.json", "vocab.json"];
    cache::folder("gpt2-tokenizer", |folder| download("openai-community/gpt2", &files, folder))
}

/// `HF_ENDPOINT` names a mirror.
fn download(repository: &str, files: &[&str], folder: &Path) -> Result<()> {
    let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    fs::create_dir(folder)?;
    for file in files {
        let url = format!("{}/{repository}/resolve/main/{file}", hub.trim_end_matches('/'));
        // Linking an HTTP client would make the demo, which downloads no model, compile TLS twice.
        let mut curl = Command::new("curl");
        curl.args(["--fail", "--location", "--silent", "--show-error", "--retry", "3"]);
        process::run(curl.arg("--output").arg(folder.join(file)).arg(url))
            .with_context(|| format!("could not download {file} of {repository}"))?;
    }
    Ok(())
}
