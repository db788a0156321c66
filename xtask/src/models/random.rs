//! Tiny models with seeded random weights, which can only say common words.
//!
//! A reply must be valid UTF-8, or newer llama.cpp builds answer HTTP 500, and it should tokenize
//! back to what was generated, or a next turn misses the cache. Words with a leading space are both.
//!
//! These architectures have no output bias to ban the other tokens with, so channel 0 acts as one.
//! Every embedding is positive there, words more so, and no layer writes to it. Whatever the input,
//! it reaches the last norm positive, and is amplified until every word's logit is far ahead.

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::gguf::Gguf;
use super::quantize::Encoding;
use super::vocabulary::{self, SPACE};

const CONTEXT: u32 = 131_072;
const SLIDING_WINDOW: u32 = 512;
/// The width of the model and of its one attention head.
const WIDTH: usize = 32;
const FEED_FORWARD: usize = 64;
const CONVOLUTION: usize = 3;

/// Lower ids are more frequent. Further on come words that nobody wants in a saved reply.
const COMMON_TOKENS: usize = 5_000;
const WORD_BIAS: f32 = 0.25;
const OTHER_BIAS: f32 = 0.125;
/// Puts words at least 40 ahead in logits, while the amplified channel still fits 16 bits.
const BIAS_GAIN: f32 = 4096.0;
/// Negative because the embeddings double as the output layer, which would favour repeating the
/// last token. Ollama ends a reply that does so 30 times.
const OUTPUT_GAIN: f32 = -1.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Architecture {
    /// One layer of full attention.
    Llama,
    /// A sliding-window layer, then a full one.
    Gemma2,
    /// A recurrent convolution, then full attention.
    Lfm2,
}

pub fn build(architecture: Architecture) -> Result<Gguf> {
    let (name, layers, last_norm) = match architecture {
        Architecture::Llama => ("llama", 1_u32, "output_norm"),
        Architecture::Gemma2 => ("gemma2", 2, "output_norm"),
        Architecture::Lfm2 => ("lfm2", 2, "token_embd_norm"),
    };
    let mut gguf = Gguf::new(name);
    gguf.parameter("block_count", layers);
    parameters(&mut gguf, architecture);

    let tokenizer = vocabulary::gpt2_with_chatml()?;
    let mut weights = Weights { gguf, rng: ChaCha8Rng::seed_from_u64(1) };
    weights.embeddings(&tokenizer.tokens);
    for layer in 0..layers {
        weights.layer(architecture, layer);
    }

    let mut gguf = weights.gguf;
    let mut gains = [OUTPUT_GAIN; WIDTH];
    gains[0] = BIAS_GAIN;
    gguf.weight(last_norm, &[WIDTH], Encoding::F32, &gains);
    gguf.tokenizer(tokenizer);
    Ok(gguf)
}

fn parameters(gguf: &mut Gguf, architecture: Architecture) {
    gguf.parameter("context_length", CONTEXT);
    gguf.parameter("embedding_length", WIDTH as u32);
    gguf.parameter("feed_forward_length", FEED_FORWARD as u32);
    gguf.parameter("rope.freq_base", 100_000_f32);
    gguf.parameter("attention.layer_norm_rms_epsilon", 1e-5_f32);
    gguf.parameter("attention.head_count", 1_u32);
    if architecture == Architecture::Lfm2 {
        // Having no key-value heads is what marks a layer as recurrent.
        gguf.parameter("attention.head_count_kv", vec![0_i32, 1]);
        gguf.parameter("shortconv.l_cache", CONVOLUTION as u32);
    } else {
        gguf.parameter("attention.head_count_kv", 1_u32);
    }
    if architecture == Architecture::Gemma2 {
        gguf.parameter("attention.sliding_window", SLIDING_WINDOW);
        gguf.parameter("attention.key_length", WIDTH as u32);
        gguf.parameter("attention.value_length", WIDTH as u32);
        // The default cap of 30 would squash the words' lead to nothing.
        gguf.parameter("final_logit_softcapping", 10_000_f32);
    }
}

struct Weights {
    gguf: Gguf,
    rng: ChaCha8Rng,
}

impl Weights {
    fn embeddings(&mut self, tokens: &[String]) {
        let mut values = self.draw(tokens.len(), WIDTH);
        for (id, (token, row)) in tokens.iter().zip(values.chunks_mut(WIDTH)).enumerate() {
            row[0] = if id < COMMON_TOKENS && is_word(token) { WORD_BIAS } else { OTHER_BIAS };
        }
        self.gguf.weight("token_embd", &[tokens.len(), WIDTH], Encoding::F16, &values);
    }

    fn layer(&mut self, architecture: Architecture, layer: u32) {
        let name = |part: &str| format!("blk.{layer}.{part}");
        let mut norms = vec!["attn_norm", "ffn_norm"];
        if architecture == Architecture::Lfm2 && layer == 0 {
            let kernel = self.draw(WIDTH, CONVOLUTION);
            let shape = [WIDTH, CONVOLUTION];
            self.gguf.weight(&name("shortconv.conv"), &shape, Encoding::F32, &kernel);
            self.reading(&name("shortconv.in_proj"), 3 * WIDTH);
            self.writing(&name("shortconv.out_proj"), WIDTH);
        } else {
            for part in ["attn_q", "attn_k", "attn_v"] {
                self.reading(&name(part), WIDTH);
            }
            self.writing(&name("attn_output"), WIDTH);
            match architecture {
                Architecture::Llama => {}
                Architecture::Gemma2 => norms.extend(["post_attention_norm", "post_ffw_norm"]),
                Architecture::Lfm2 => norms.extend(["attn_q_norm", "attn_k_norm"]),
            }
        }
        self.reading(&name("ffn_gate"), FEED_FORWARD);
        self.reading(&name("ffn_up"), FEED_FORWARD);
        self.writing(&name("ffn_down"), FEED_FORWARD);
        for norm in norms {
            self.gguf.weight(&name(norm), &[WIDTH], Encoding::F32, &[1.0; WIDTH]);
        }
    }

    /// A matrix that reads the residual stream.
    fn reading(&mut self, name: &str, outputs: usize) {
        let values = self.draw(outputs, WIDTH);
        self.gguf.weight(name, &[outputs, WIDTH], Encoding::F16, &values);
    }

    /// A matrix that writes to the residual stream, sparing channel 0.
    fn writing(&mut self, name: &str, inputs: usize) {
        let mut values = self.draw(WIDTH, inputs);
        values[..inputs].fill(0.0);
        self.gguf.weight(name, &[WIDTH, inputs], Encoding::F16, &values);
    }

    /// Uniform values with a variance of 1 / `columns`, so a product is as large as its input.
    fn draw(&mut self, rows: usize, columns: usize) -> Vec<f32> {
        let limit = (3.0 / columns as f32).sqrt();
        (0..rows * columns).map(|_| self.rng.random_range(-limit..limit)).collect()
    }
}

fn is_word(token: &str) -> bool {
    token
        .strip_prefix(SPACE)
        .is_some_and(|word| word.len() >= 3 && word.bytes().all(|byte| byte.is_ascii_lowercase()))
}
