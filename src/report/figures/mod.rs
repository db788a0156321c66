//! The charts of a report, as data. Each exists only where there is something to draw.

mod changes;
mod chart;
mod depths;
mod fidelity;
mod figure;
mod front;
mod grid;
mod palette;
mod patterns;
mod recall;
mod selection;
mod sessions;
mod timeline;

pub use chart::*;
pub use figure::{Drawing, Illustration};
pub use front::of_ranking;
pub use grid::Grid;
pub use palette::{MOST_TRACES, Palette, Tone};
pub use patterns::{Build, Patterns, pattern_name, summary_of};
pub use selection::{of, of_caches, of_ladders};
pub use timeline::Named;
