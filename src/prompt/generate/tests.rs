//! Properties of the built-in corpora.

use std::collections::HashSet;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use tiktoken_rs::{CoreBPE, cl100k_base_singleton, r50k_base_singleton};

use super::grammar::{Piece, Sequence};
use super::*;

const STYLES: [Style; 3] = [Style::Prose, Style::Code, Style::Logs];
/// Enough prose for a million tokens under either tokenizer.
const MILLION_TOKENS: usize = 5_000_000;

fn text(style: Style, seed: u64, bytes: usize) -> String {
    let mut generator = Generator::new(style, seed);
    let mut text = String::new();
    while text.len() < bytes {
        generator.push_passage(&mut text);
    }
    text
}

fn assert_no_run_repeats(tokenizer: &CoreBPE, seed: u64) {
    let tokens = tokenizer.encode_ordinary(&text(Style::Prose, seed, MILLION_TOKENS));
    assert!(tokens.len() >= 1_000_000, "only {} tokens", tokens.len());
    let mut seen = HashSet::with_capacity(tokens.len());
    if let Some(run) = tokens.windows(32).find(|run| !seen.insert(*run)) {
        panic!("this occurs twice: {:?}", tokenizer.decode(run));
    }
}

#[test]
fn no_run_of_32_cl100k_tokens_repeats_in_a_million() {
    assert_no_run_repeats(cl100k_base_singleton(), 1);
}

#[test]
fn no_run_of_32_r50k_tokens_repeats_in_a_million() {
    assert_no_run_repeats(r50k_base_singleton(), 2);
}

#[test]
fn prose_compresses_well_short_of_four_to_one() {
    let text = text(Style::Prose, 3, MILLION_TOKENS);
    let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
    gzip.write_all(text.as_bytes()).unwrap();
    let ratio = text.len() as f64 / gzip.finish().unwrap().len() as f64;
    assert!(ratio < 3.5, "{ratio}");
}

#[test]
fn tokens_per_byte_is_even_along_the_text() {
    let tokenizer = cl100k_base_singleton();
    for style in STYLES {
        let text = text(style, 4, 300_000);
        let tokens = tokenizer.encode_ordinary(&text);
        let expected = 2000.0 * text.len() as f64 / tokens.len() as f64;
        for stretch in tokens.chunks_exact(2000) {
            let share = tokenizer.decode(stretch).unwrap().len() as f64 / expected;
            assert!((0.92..1.08).contains(&share), "{style:?}: {share}");
        }
    }
}

#[test]
fn the_seed_alone_decides_the_text() {
    for style in STYLES {
        assert_eq!(text(style, 5, 20_000), text(style, 5, 20_000));
        assert_ne!(text(style, 5, 1), text(style, 6, 1));
    }
}

/// Results are comparable only on the same text, so it must not change by accident or by platform.
/// After a deliberate edit to `corpora/`, put the new values here.
#[test]
fn the_text_is_pinned() {
    let checksums = STYLES.map(|style| {
        let mut crc = flate2::Crc::new();
        crc.update(text(style, 0, 200_000).as_bytes());
        crc.update(question(style, 0, 0).as_bytes());
        crc.sum()
    });
    assert_eq!(checksums, [647972521, 3257472348, 1177448566]);
}

#[test]
fn passages_are_ascii_of_moderate_length_and_end_a_line() {
    for style in STYLES {
        let mut generator = Generator::new(style, 7);
        for _ in 0..2000 {
            let mut passage = String::new();
            generator.push_passage(&mut passage);
            assert!((200..=1200).contains(&passage.len()), "{passage}");
            assert!(passage.is_ascii() && passage.ends_with('\n'), "{passage}");
        }
    }
}

#[test]
fn prose_has_no_stray_markup_and_nothing_like_a_planted_fact() {
    let text = text(Style::Prose, 8, 1_000_000).to_lowercase();
    for unwanted in ["code word", "passcode", "<", ">", "|", "  ", " ,", " .", " the the "] {
        assert!(!text.contains(unwanted), "{unwanted:?}");
    }
    assert!(text.split(|c: char| !c.is_ascii_digit()).all(|digits| digits.len() < 5));
}

#[test]
fn log_timestamps_never_go_back() {
    let text = text(Style::Logs, 9, 200_000);
    let stamps: Vec<&str> = text
        .lines()
        .filter(|line| !line.starts_with('\t'))
        .map(|line| &line[line.find("202").unwrap()..][.."2025-01-01T00:00:00.000".len()])
        .collect();
    assert!(stamps.is_sorted() && stamps.first() < stamps.last());
}

#[test]
fn every_style_has_a_name_and_its_references_resolve() {
    for style in STYLES {
        assert_eq!(Style::from_name(style.name()), Some(style));
        // The parser refuses a grammar with a rule or a topic's field missing.
        assert!(style.grammar().names.contains_key("passage"));
        assert!(QUESTIONS.names.contains_key(style.name()));
    }
    assert_eq!(Style::from_name("notes.txt"), None);
}

#[test]
fn questions_differ_by_index_and_by_seed() {
    for style in STYLES {
        let indexes = || (0..500).chain((1..500).map(|step| step * 200_000));
        let questions: Vec<String> = [1, 2]
            .into_iter()
            .flat_map(|seed| indexes().map(move |index| question(style, seed, index)))
            .collect();
        assert_eq!(questions.iter().collect::<HashSet<_>>().len(), questions.len());
        for question in questions {
            assert!(question.ends_with('.') && !question.contains('\n'), "{question}");
            assert!(r50k_base_singleton().encode_ordinary(&question).len() <= 22, "{question}");
        }
    }
}

/// Over every path through a question rule: the fewest combinations and the most r50k tokens.
fn question_bounds(alternatives: &[Sequence]) -> (u64, usize) {
    fn piece_bounds(piece: &Piece) -> (u64, usize) {
        match piece {
            Piece::Text(text) => {
                let words = text.trim();
                // A space joins the next word's token, except at the start of the question.
                let opens = words.starts_with(char::is_uppercase);
                let spaced = words.starts_with(char::is_alphabetic);
                let count = |text: &str| r50k_base_singleton().encode_ordinary(text).len();
                let bare = if opens || !spaced { count(words) } else { 0 };
                (1, bare.max(if spaced { count(&format!(" {words}")) } else { 0 }))
            }
            Piece::Rule(rule) => question_bounds(&QUESTIONS.rules[*rule]),
            Piece::Choice(alternatives) => question_bounds(alternatives),
            Piece::Article(inner) => {
                let (combinations, tokens) = piece_bounds(inner);
                (combinations, tokens + 1)
            }
            other => panic!("no bound is known for {other:?}"),
        }
    }
    let spellings: HashSet<_> = alternatives.iter().map(|pieces| format!("{pieces:?}")).collect();
    assert_eq!(spellings.len(), alternatives.len(), "a duplicate in {alternatives:?}");
    let (fewest, most) = alternatives
        .iter()
        .map(|pieces| pieces.iter().map(piece_bounds).fold((1, 0), |a, b| (a.0 * b.0, a.1 + b.1)))
        .fold((u64::MAX, 0), |a, b| (a.0.min(b.0), a.1.max(b.1)));
    (fewest * alternatives.len() as u64, most)
}

#[test]
fn every_possible_question_is_short_and_there_are_100_million() {
    for style in STYLES {
        let (combinations, tokens) =
            question_bounds(&QUESTIONS.rules[QUESTIONS.names[style.name()]]);
        assert!(combinations >= 100_000_000, "{style:?}: {combinations}");
        assert!(tokens <= 22, "{style:?}: {tokens}");
    }
}
