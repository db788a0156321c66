//! Drives the real binary: against real servers, and against a scripted one only for what a real
//! one cannot be made to do. One test program, so that it is linked once.
#![cfg(unix)]

mod compare;
mod llama_cpp;
mod report;
mod rig;
mod sweep;
mod telemetry;
