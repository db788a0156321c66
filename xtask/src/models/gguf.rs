//! A writer for version 3 of the GGUF format, with only the types that our models use.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use super::quantize::Encoding;

const VERSION: u32 = 3;
/// Tensors start at multiples of this, the format's default.
const ALIGNMENT: usize = 32;

/// A type that metadata can have.
pub trait Value {
    /// The format's number for the type.
    const TYPE: u32;
    fn append_to(&self, out: &mut Vec<u8>);
}

macro_rules! numbers {
    ($($type:ty = $code:literal),*) => {$(
        impl Value for $type {
            const TYPE: u32 = $code;
            fn append_to(&self, out: &mut Vec<u8>) {
                out.extend(self.to_le_bytes());
            }
        }
    )*};
}
numbers!(u32 = 4, i32 = 5, f32 = 6, u64 = 10);

impl Value for bool {
    const TYPE: u32 = 7;
    fn append_to(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }
}

impl Value for &str {
    const TYPE: u32 = 8;
    fn append_to(&self, out: &mut Vec<u8>) {
        (self.len() as u64).append_to(out);
        out.extend(self.as_bytes());
    }
}

impl Value for String {
    const TYPE: u32 = <&str>::TYPE;
    fn append_to(&self, out: &mut Vec<u8>) {
        self.as_str().append_to(out);
    }
}

impl<T: Value> Value for Vec<T> {
    const TYPE: u32 = 9;
    fn append_to(&self, out: &mut Vec<u8>) {
        T::TYPE.append_to(out);
        (self.len() as u64).append_to(out);
        self.iter().for_each(|item| item.append_to(out));
    }
}

/// A byte-level BPE tokenizer and its chat template.
pub struct Tokenizer {
    /// llama.cpp's name for the rule that splits text into words before merging.
    pub splitter: &'static str,
    pub tokens: Vec<String>,
    /// Ids of the tokens that mark structure and never come from merging.
    pub control: Vec<u32>,
    pub merges: Vec<String>,
    pub begin: u32,
    pub end: u32,
    pub chat_template: String,
}

/// A model being put together in memory.
#[derive(Default)]
pub struct Gguf {
    architecture: &'static str,
    keys: u64,
    metadata: Vec<u8>,
    tensors: u64,
    index: Vec<u8>,
    data: Vec<u8>,
}

impl Gguf {
    pub fn new(architecture: &'static str) -> Self {
        let mut gguf = Self { architecture, ..Self::default() };
        gguf.set("general.architecture", architecture);
        gguf
    }

    pub fn set<T: Value>(&mut self, key: &str, value: T) {
        self.keys += 1;
        key.append_to(&mut self.metadata);
        T::TYPE.append_to(&mut self.metadata);
        value.append_to(&mut self.metadata);
    }

    /// Sets a key under the architecture's name, such as `llama.context_length`.
    pub fn parameter(&mut self, key: &str, value: impl Value) {
        self.set(&format!("{}.{key}", self.architecture), value);
    }

    pub fn tokenizer(&mut self, tokenizer: Tokenizer) {
        const NORMAL: i32 = 1;
        const CONTROL: i32 = 3;
        let mut types = vec![NORMAL; tokenizer.tokens.len()];
        for id in tokenizer.control {
            types[id as usize] = CONTROL;
        }
        self.set("tokenizer.ggml.model", "gpt2");
        self.set("tokenizer.ggml.pre", tokenizer.splitter);
        self.set("tokenizer.ggml.tokens", tokenizer.tokens);
        self.set("tokenizer.ggml.token_type", types);
        self.set("tokenizer.ggml.merges", tokenizer.merges);
        self.set("tokenizer.ggml.bos_token_id", tokenizer.begin);
        self.set("tokenizer.ggml.eos_token_id", tokenizer.end);
        self.set("tokenizer.ggml.add_bos_token", false);
        self.set("tokenizer.chat_template", tokenizer.chat_template);
    }

    /// Adds `NAME.weight`. `shape` is rows first; the file lists dimensions the other way round.
    pub fn weight(&mut self, name: &str, shape: &[usize], encoding: Encoding, values: &[f32]) {
        assert_eq!(shape.iter().product::<usize>(), values.len(), "the shape of {name}");
        self.tensors += 1;
        format!("{name}.weight").append_to(&mut self.index);
        (shape.len() as u32).append_to(&mut self.index);
        for &size in shape.iter().rev() {
            (size as u64).append_to(&mut self.index);
        }
        (encoding as u32).append_to(&mut self.index);
        (self.data.len() as u64).append_to(&mut self.index);
        encoding.append(values, &mut self.data);
        align(&mut self.data);
    }

    pub fn write(&self, path: &Path) -> io::Result<()> {
        let mut header = b"GGUF".to_vec();
        VERSION.append_to(&mut header);
        self.tensors.append_to(&mut header);
        self.keys.append_to(&mut header);
        header.extend(&self.metadata);
        header.extend(&self.index);
        align(&mut header);

        let mut file = File::create(path)?;
        file.write_all(&header)?;
        file.write_all(&self.data)
    }
}

fn align(bytes: &mut Vec<u8>) {
    bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
}
