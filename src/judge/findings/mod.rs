//! What a reader should know, as data with a level. `report/words` puts it into sentences, and so
//! also says how a finding is written to a file.

mod finding;
mod kind;
mod of_cache;
mod of_comparison;
mod of_ladder;
mod of_server;
mod of_stress;

pub use finding::{Assessed, Finding};
pub use kind::{Kind, Level, Written};
pub use of_cache::*;
pub use of_comparison::*;
pub use of_ladder::*;
pub use of_server::*;
pub use of_stress::*;
