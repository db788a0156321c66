//! How much of the expected prefix the server reused: by its counter, or else by its time.

mod request;
mod rounding;
mod stage;
mod stopwatch;
mod verdict;

pub use request::{Counter, ReuseJudge, Reused};
pub use rounding::{Rounding, depth_that_shows_blocks};
pub use stage::{Baselines, StageReuse};
pub use stopwatch::Stopwatch;
pub use verdict::{FULL_MISS, ROUNDING, classify, is_mostly_lost};
