//! Memory, power and energy, from the telemetry's readings.

mod counter;
mod energy;
mod readings;
mod stage;
#[cfg(test)]
mod tests;
mod timeline;

pub use energy::{seconds, timed};
pub use stage::{Meters, Usage};
pub use timeline::{TimelinePoint, devices, timeline};
