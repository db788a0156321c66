//! Every finding and headline in sentences. Nothing here decides anything.

mod advice;
mod cache;
mod cache_verdict;
mod changes;
mod comparison;
pub mod fidelity;
mod findings;
mod ladder;
mod ranking;
mod run;
mod server;
pub mod stress;
mod sweep;
pub mod watch;
mod written;

pub use cache_verdict::{across, cache_headline};
pub use changes::signed_percent;
pub use comparison::{aspect, comparison_headline};
pub use findings::{notes_in_brief, said_once};
pub use run::run_headline;
pub use written::of_sides;
