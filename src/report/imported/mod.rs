//! Pages for other tools' files, and for several results side by side.

mod blocks;
mod caches;
mod depths;
mod fork;

pub use blocks::section as blocks;
pub use caches::page as caches;
pub use depths::page as depths;
pub use fork::section as fork;
