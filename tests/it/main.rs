//! Drives the real binary: against real servers, and against a scripted one only for what a real
//! one cannot be made to do. One test program, so that it is linked once.
#![cfg(unix)]

mod cache;
mod cache_faults;
mod ceiling;
mod compare;
mod concurrency;
mod dialects;
mod disturbances;
mod false_passes;
mod faults;
mod fidelity;
mod first_run;
mod habits;
mod launch;
mod leaks;
mod llama_cpp;
mod other_servers;
mod overflow;
mod ownership;
mod patience;
mod protocols;
mod released;
mod report;
mod rig;
mod secrets;
mod stress;
mod survival;
mod sweep;
mod telemetry;
mod timing;
mod turns;
mod usage;
mod watch;
mod wires;
