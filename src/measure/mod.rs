//! Samples become measurements, each computed once. Pure: no I/O, no clock, and no finding.

pub mod bounds;
mod ceiling;
pub mod choices;
mod concurrency;
pub mod curve;
mod figures;
pub mod forecast;
pub mod ladder;
pub mod patterns;
pub mod rates;
pub mod recall;
pub mod reuse;
pub mod statistics;
pub mod stress;
pub mod usage;

pub use ceiling::{Ceiling, StoppedBy};
pub use figures::{Figure, Figures, Spread};
