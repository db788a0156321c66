//! The one driver: protocols choose steps, the executor sends them, and the journal keeps it all.
//! Nothing here prints.

mod composer;
mod driver;
mod executor;
mod fidelity;
mod fit;
mod hashes;
mod journal;
mod ladder;
mod launcher;
mod overlap;
mod pace;
mod patterns;
mod pauses;
mod plausible;
mod recorder;
mod rounds;
mod scheduler;
mod shared_text;
#[cfg(test)]
mod simulated;
mod stress;
#[cfg(test)]
mod tests;
mod turns;
mod verify;
mod visit;
mod warm_up;

pub use driver::Driver;
pub use journal::{Journal, Observer};
pub use launcher::{Launcher, may_bill};
pub use patterns::watch;
