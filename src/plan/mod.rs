//! `stages.toml` and the flags become one validated plan. Bad input stops here, before any request.

mod access;
pub mod cache;
mod common;
pub mod compare;
mod excerpt;
mod expect;
mod file;
mod flags;
mod restore;
pub mod stress;
pub mod sweep;
mod tables;
mod telemetry;
mod tokens;
mod value;
pub mod variant;

pub use access::Access;
pub use excerpt::config_used;
pub use file::{DEFAULTS, FILE_NAME, File};
pub use flags::{AccessFlags, PlanFlags};
pub use restore::{deeds, restore_secrets};
pub use telemetry::check_hosts;

pub use common::{new_fidelity, resolve};
pub use tokens::is_targets;
pub use value::parse_duration;
