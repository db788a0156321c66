//! The stored format: `run.json` and the events of `journal.jsonl`. Imports no other module.

mod cache;
mod compare;
mod event;
mod fidelity;
mod folder;
mod history;
mod limits;
mod metric;
mod observation;
mod plan;
mod request_times;
mod sample;
mod stress;
mod sweep;
mod telemetry;

pub use cache::*;
pub use compare::*;
pub use event::*;
pub use fidelity::*;
pub use folder::*;
pub use history::*;
pub use limits::*;
pub use metric::*;
pub use observation::*;
pub use plan::*;
pub use request_times::*;
pub use sample::*;
pub use stress::*;
pub use sweep::*;
pub use telemetry::*;
