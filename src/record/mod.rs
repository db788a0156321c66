//! The stored format: `run.json` and the events of `journal.jsonl`. Imports no other module.

mod event;
mod folder;
mod history;
mod plan;
mod sample;

pub use event::*;
pub use folder::*;
pub use history::*;
pub use plan::*;
pub use sample::*;
