//! GPT-2's vocabulary with ChatML on top, in the form that llama.cpp reads.
//!
//! ctxdive estimates with another vocabulary, so a test on this one cannot be right by accident.

use std::collections::HashMap;

use anyhow::{Context, Result};

use super::gguf::Tokenizer;

const ORDINARY_TOKENS: u32 = 50_256;
const CONTROL_TOKENS: [&str; 3] = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"];

/// Ollama picks a template of its own by edit distance, so keep this close to the usual spelling.
const CHATML: &str = "{% for message in messages %}{{ '<|im_start|>' + message['role'] + '\n' + \
                      message['content'] + '<|im_end|>\n' }}{% endfor %}{% if \
                      add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}";

/// How GPT-2 spells a space.
pub const SPACE: char = '\u{120}';

pub fn gpt2_with_chatml() -> Result<Tokenizer> {
    let bpe = tiktoken_rs::r50k_base()?;
    let pieces: Vec<Vec<u8>> =
        (0..ORDINARY_TOKENS).map(|rank| bpe.decode_bytes(&[rank])).collect::<Result<_, _>>()?;
    let ranks: HashMap<&[u8], usize> = pieces.iter().map(Vec::as_slice).zip(0..).collect();

    let mut merges = Vec::new();
    for piece in pieces.iter().filter(|piece| piece.len() > 1) {
        let cut = last_merge(piece, &ranks).context("a token cannot be reached by merging")?;
        merges.push(format!("{} {}", spell(&piece[..cut]), spell(&piece[cut..])));
    }
    let ordinary = pieces.iter().map(|piece| spell(piece));
    Ok(Tokenizer {
        splitter: "gpt-2",
        tokens: ordinary.chain(CONTROL_TOKENS.map(String::from)).collect(),
        control: (ORDINARY_TOKENS..).take(CONTROL_TOKENS.len()).collect(),
        merges,
        begin: ORDINARY_TOKENS,
        end: ORDINARY_TOKENS + 2,
        chat_template: CHATML.into(),
    })
}

/// Where the two halves of a token meet. tiktoken keeps only ranks, so this replays the merging of
/// the token's bytes, lowest rank first, until two parts are left.
fn last_merge(piece: &[u8], ranks: &HashMap<&[u8], usize>) -> Option<usize> {
    let mut edges: Vec<usize> = (0..=piece.len()).collect();
    while edges.len() > 3 {
        let (_, edge) = (1..edges.len() - 1)
            .filter_map(|i| Some((ranks.get(&piece[edges[i - 1]..edges[i + 1]])?, i)))
            .min()?;
        edges.remove(edge);
    }
    Some(edges[1])
}

/// GPT-2 writes a printable Latin-1 byte as itself, and numbers the others from U+0100.
fn spell(bytes: &[u8]) -> String {
    let letter = |byte: u8| {
        let place = match byte {
            0..=32 => byte,
            127..=160 => byte - 127 + 33,
            173 => 67,
            _ => return char::from(byte),
        };
        char::from_u32(0x100 + u32::from(place)).expect("far below the surrogates")
    };
    bytes.iter().copied().map(letter).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recovers_the_published_merges() {
        let Tokenizer { tokens, merges, end, .. } = gpt2_with_chatml().unwrap();
        assert_eq!(merges.len(), 50_000);
        assert_eq!(merges[..7], ["Ġ t", "Ġ a", "h e", "i n", "r e", "o n", "Ġt he"]);
        assert_eq!(merges[49_999], "Ġg azed");
        assert_eq!(tokens[198], "Ċ");
        assert_eq!(tokens[end as usize], "<|im_end|>");
    }
}
