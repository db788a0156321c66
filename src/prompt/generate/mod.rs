//! Endless seeded filler text and closing questions, expanded from the grammars in `corpora/`.

mod choose;
mod clock;
mod expand;
mod grammar;
mod parse;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use choose::{Dealer, Digits};
use expand::Expander;
use grammar::Grammar;

static PROSE: LazyLock<Grammar> = LazyLock::new(|| {
    built_in(&[
        include_str!("../../../corpora/prose.txt"),
        include_str!("../../../corpora/prose-phrases.txt"),
        include_str!("../../../corpora/prose-topics.txt"),
    ])
});
static CODE: LazyLock<Grammar> =
    LazyLock::new(|| built_in(&[include_str!("../../../corpora/code.txt"), SOFTWARE]));
static LOGS: LazyLock<Grammar> =
    LazyLock::new(|| built_in(&[include_str!("../../../corpora/logs.txt"), SOFTWARE]));
static QUESTIONS: LazyLock<Grammar> =
    LazyLock::new(|| built_in(&[include_str!("../../../corpora/questions.txt")]));

const SOFTWARE: &str = include_str!("../../../corpora/software-topics.txt");

fn built_in(files: &[&str]) -> Grammar {
    parse::grammar(files).expect("the built-in grammars are checked by the tests")
}

/// A kind of built-in text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Prose,
    Code,
    Logs,
}

impl Style {
    /// Reads `prose`, `code` or `logs`.
    pub fn from_name(name: &str) -> Option<Style> {
        [Style::Prose, Style::Code, Style::Logs].into_iter().find(|style| style.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Style::Prose => "prose",
            Style::Code => "code",
            Style::Logs => "logs",
        }
    }

    fn grammar(self) -> &'static Grammar {
        match self {
            Style::Prose => &PROSE,
            Style::Code => &CODE,
            Style::Logs => &LOGS,
        }
    }
}

/// An endless source of ASCII text. The same seed gives the same text on every platform.
pub struct Generator {
    expander: Expander<'static, Dealer>,
    passage: usize,
}

impl Generator {
    pub fn new(style: Style, seed: u64) -> Self {
        let grammar = style.grammar();
        Self {
            expander: Expander::new(grammar, Dealer::new(grammar, seed)),
            passage: grammar.names["passage"],
        }
    }

    /// Appends a paragraph, a function or a burst of log lines, ending in a newline.
    pub fn push_passage(&mut self, text: &mut String) {
        self.expander.push(self.passage, text);
    }
}

/// A one-line request for new writing, at most 22 tokens under r50k.
///
/// For one seed, indexes below 100 million all give different questions, so a server's n-gram
/// speculation never gets to learn an answer.
pub fn question(style: Style, seed: u64, index: u64) -> String {
    let mut text = String::new();
    Expander::new(&QUESTIONS, Digits::new(seed, index))
        .push(QUESTIONS.names[style.name()], &mut text);
    text
}
