//! GGUF models that are small enough for two CPU cores.

mod gguf;
mod hub;
mod quantize;
mod random;
mod smollm2;
mod vocabulary;

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use anyhow::Result;

use crate::cache;
pub use hub::{gpt2_tokenizer, reasoning_template, smollm2_folder};
use random::Architecture;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Model {
    /// Random weights, full attention and a context of 131,072 tokens. Timings and cache behaviour
    /// are real; a reply is a string of unrelated words that never ends by itself.
    Dense,
    /// Like `Dense`, with a layer that attends to the last 512 tokens only.
    Swa,
    /// Like `Dense`, with a recurrent layer, whose state a server cannot rewind.
    Hybrid,
    /// The trained SmolLM2-135M-Instruct, with a context of 8,192 tokens. It needs a download.
    SmolLm2,
}

impl Model {
    pub const ALL: [Self; 4] = [Self::Dense, Self::Swa, Self::Hybrid, Self::SmolLm2];

    /// The stem of the model's file name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Dense => "dense",
            Self::Swa => "swa",
            Self::Hybrid => "hybrid",
            Self::SmolLm2 => "smollm2",
        }
    }

    /// A hash of the code that writes the model, so that no edit is hidden by a cached file.
    fn recipe(self) -> u32 {
        let own = match self {
            Self::SmolLm2 => [include_str!("smollm2.rs"), include_str!("hub.rs")],
            _ => [include_str!("random.rs"), include_str!("vocabulary.rs")],
        };
        let mut hasher = DefaultHasher::new();
        (own, include_str!("gguf.rs"), include_str!("quantize.rs")).hash(&mut hasher);
        hasher.finish() as u32
    }
}

/// The model's GGUF file: `NAME-RECIPE/NAME.gguf` in the cache.
pub fn model(model: Model) -> Result<PathBuf> {
    let name = model.name();
    let file = format!("{name}.gguf");
    let folder = cache::folder(&format!("{name}-{:08x}", model.recipe()), |folder| {
        let mut gguf = match model {
            Model::Dense => random::build(Architecture::Llama)?,
            Model::Swa => random::build(Architecture::Gemma2)?,
            Model::Hybrid => random::build(Architecture::Lfm2)?,
            Model::SmolLm2 => smollm2::convert(&smollm2_folder()?)?,
        };
        gguf.set("general.name", name);
        fs::create_dir(folder)?;
        Ok(gguf.write(&folder.join(&file))?)
    })?;
    Ok(folder.join(file))
}
