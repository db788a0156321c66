//! Words and draws what was judged. Reaches no verdict, opens no socket and runs no command.

pub mod benchmark_action;
mod cache;
mod compare;
mod csv;
mod details;
mod document;
pub mod dry_run;
mod fidelity;
mod figures;
mod html;
mod imported;
mod labels;
mod ladder;
mod markdown;
pub mod merged;
mod output;
mod page;
mod paste;
mod privacy;
pub mod progress;
#[cfg(test)]
mod schemas;
mod stress;
mod sweep;
mod terminal;
mod time_left;

mod columns;
mod data;
mod result;
pub mod words;

pub use document::{REPORT_FILES, is_our_html, is_our_markdown};
pub use output::{Deliverable, Format};
pub use result::Report;
