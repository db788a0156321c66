//! Converts the published SmolLM2 checkpoint, a plain Llama, to GGUF.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use half::bf16;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Map, Value, from_value};

use super::gguf::{Gguf, Tokenizer};
use super::quantize::Encoding;

/// Each size as GGUF and as `config.json` name it.
const SIZES: [(&str, &str); 6] = [
    ("context_length", "max_position_embeddings"),
    ("block_count", "num_hidden_layers"),
    ("embedding_length", "hidden_size"),
    ("feed_forward_length", "intermediate_size"),
    ("attention.head_count", "num_attention_heads"),
    ("attention.head_count_kv", "num_key_value_heads"),
];

/// Each tensor of a layer as GGUF and as the checkpoint name it.
const LAYER: [(&str, &str); 9] = [
    ("attn_norm", "input_layernorm"),
    ("attn_q", "self_attn.q_proj"),
    ("attn_k", "self_attn.k_proj"),
    ("attn_v", "self_attn.v_proj"),
    ("attn_output", "self_attn.o_proj"),
    ("ffn_norm", "post_attention_layernorm"),
    ("ffn_gate", "mlp.gate_proj"),
    ("ffn_up", "mlp.up_proj"),
    ("ffn_down", "mlp.down_proj"),
];

pub fn convert(folder: &Path) -> Result<Gguf> {
    let config = read_json(folder, "config.json")?;
    let number = |key: &str| config[key].as_f64().with_context(|| format!("no {key} in config"));

    let mut gguf = Gguf::new("llama");
    for (ours, theirs) in SIZES {
        gguf.parameter(ours, number(theirs)? as u32);
    }
    gguf.parameter("attention.layer_norm_rms_epsilon", number("rms_norm_eps")? as f32);
    gguf.parameter("rope.freq_base", number("rope_theta")? as f32);
    gguf.tokenizer(tokenizer(folder, &config)?);

    let mut names = vec![
        ("token_embd".to_owned(), "embed_tokens".to_owned()),
        ("output_norm".to_owned(), "norm".to_owned()),
    ];
    for layer in 0..number("num_hidden_layers")? as u32 {
        names.extend(LAYER.map(|(ours, theirs)| {
            (format!("blk.{layer}.{ours}"), format!("layers.{layer}.{theirs}"))
        }));
    }

    let head_rows = (number("hidden_size")? / number("num_attention_heads")?) as usize;
    let file = fs::read(folder.join("model.safetensors"))?;
    let checkpoint = SafeTensors::deserialize(&file)?;
    for (ours, theirs) in names {
        let tensor = checkpoint.tensor(&format!("model.{theirs}.weight"))?;
        ensure!(tensor.dtype() == Dtype::BF16, "{theirs} is not bfloat16");
        let (pairs, _) = tensor.data().as_chunks();
        let mut values: Vec<f32> =
            pairs.iter().map(|&pair| bf16::from_le_bytes(pair).to_f32()).collect();
        let shape = tensor.shape();
        if ours.ends_with("attn_q") || ours.ends_with("attn_k") {
            values = interleave_halves(&values, head_rows, shape[1]);
        }
        let encoding = if shape.len() == 1 { Encoding::F32 } else { Encoding::Q8_0 };
        gguf.weight(&ours, shape, encoding, &values);
    }
    Ok(gguf)
}

/// The checkpoint's rotary embedding pairs row `i` of a head with the row half a head later, while
/// llama.cpp's pairs neighbours.
fn interleave_halves(values: &[f32], head_rows: usize, columns: usize) -> Vec<f32> {
    let mut out = Vec::with_capacity(values.len());
    for head in values.chunks(head_rows * columns) {
        let (first, second) = head.split_at(head.len() / 2);
        for (a, b) in first.chunks(columns).zip(second.chunks(columns)) {
            out.extend(a);
            out.extend(b);
        }
    }
    out
}

fn tokenizer(folder: &Path, config: &Value) -> Result<Tokenizer> {
    let mut spec = read_json(folder, "tokenizer.json")?;
    let vocabulary: Map<String, Value> = from_value(spec["model"]["vocab"].take())?;
    let mut vocabulary = Vec::from_iter(vocabulary);
    vocabulary.sort_by_key(|(_, id)| id.as_u64());
    let Value::Array(added) = spec["added_tokens"].take() else { bail!("no added tokens") };
    let control = added.into_iter().map(|mut token| from_value(token["id"].take()));
    let template = read_json(folder, "tokenizer_config.json")?["chat_template"].take();
    Ok(Tokenizer {
        splitter: "smollm",
        tokens: vocabulary.into_iter().map(|(token, _)| token).collect(),
        control: control.collect::<Result<_, _>>()?,
        merges: from_value(spec["model"]["merges"].take())?,
        begin: from_value(config["bos_token_id"].clone())?,
        end: from_value(config["eos_token_id"].clone())?,
        chat_template: from_value(template)?,
    })
}

fn read_json(folder: &Path, name: &str) -> Result<Value> {
    serde_json::from_slice(&fs::read(folder.join(name))?).with_context(|| format!("reading {name}"))
}
