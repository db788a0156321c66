//! Intervals and summaries, on plain numbers.
