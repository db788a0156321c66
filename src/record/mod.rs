//! The stored format: `run.json` and the events of `journal.jsonl`. Imports no other module.

mod cache;
mod compare;
mod event;
mod folder;
mod history;
mod observation;
mod plan;
mod sample;
mod sweep;
mod usage;

pub use cache::*;
pub use compare::*;
pub use event::*;
pub use folder::*;
pub use history::*;
pub use observation::*;
pub use plan::*;
pub use sample::*;
pub use sweep::*;
pub use usage::*;
