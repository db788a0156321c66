//! From a visit's stress trials to measured rows.

mod cancel;
mod capacity;
mod interference;
mod row;
mod turn;

pub use cancel::{Cancel, LEAST_INTERRUPTIBLE_SECONDS, is_back_to_normal};
pub use capacity::{Capacity, Level, Search};
pub use interference::{Interference, Service};
pub use row::{StressRow, StressStatus, TrialFigures};
pub use turn::{GaveOut, TurnJudge, cold_seconds, least_cold_seconds, session_depth, waited};
