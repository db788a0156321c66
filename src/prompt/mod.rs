//! Corpora, planted facts, and fitting text to a token count. The same seed gives the same text.

mod capture;
mod corpus;
mod document;
mod estimate;
mod facts;
mod fit;
mod generate;
mod passage;
mod quotes;

pub use capture::{Capture, SavedCapture};
pub use corpus::Corpus;
pub use document::{Document, Prompt, THREE_FACTS, TWO_FACTS, nonce_line};
pub use estimate::{Calibration, estimate_tokens};
pub use facts::Fact;
pub use fit::{Counted, Fitter, Tokenizer, USUAL_BYTES_PER_TOKEN};
pub use generate::{Style, question};
pub use passage::{PASSAGE_BYTES, Passage};

pub use quotes::without_quotes;
