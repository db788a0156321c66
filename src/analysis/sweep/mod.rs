//! Ranks the settings of a sweep.
