//! Judges sides against the first.

mod change;
mod changes;
mod comparison;
mod differences;
mod findings;
mod lead;
mod pair;
mod patterns;
mod rules;
mod schedule;
mod sides;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod visits;

pub use change::{Change, MISSED_LIMIT, SideValues, Unlike, Word};
pub use comparison::{Comparison, Headline};
pub use differences::NO_OWN_FLAGS;
pub use findings::{Placed, SideFindings, Where};
pub use lead::Lead;
pub use schedule::{is_complete, rounds_needed, stages_in_doubt, wants_more_pairs};
pub use sides::sides_of;
