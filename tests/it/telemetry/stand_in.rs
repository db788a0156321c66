//! Builds the stand-in for NVML, and tells it what its first GPU does.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use crate::rig::{Case, Ran};

#[derive(Clone, Copy)]
pub struct Load {
    pub watts: f64,
    pub memory_mib: f64,
    pub utilization: u32,
    pub celsius: u32,
    pub throttle_reasons: u64,
}

pub const IDLE: Load =
    Load { watts: 100.0, memory_mib: 6000.8, utilization: 0, celsius: 40, throttle_reasons: 0x1 };
/// At the power cap, which is healthy.
pub const WORKING: Load = Load { watts: 300.0, utilization: 90, throttle_reasons: 0x4, ..IDLE };
pub const HANGING: Load = Load { watts: -1.0, ..IDLE };

const DEVICE: &str = "nvidia0";

#[derive(Clone)]
pub struct StandIn {
    folder: Arc<TempDir>,
    /// A scripted server runs in this process, and so has the GPU open as a real one would.
    _device: Arc<File>,
}

impl StandIn {
    pub fn new(load: Load) -> Self {
        let folder = Arc::new(tempfile::tempdir().unwrap());
        let stand_in =
            Self { _device: File::create(folder.path().join(DEVICE)).unwrap().into(), folder };
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/telemetry/nvml.c");
        let mut compiler = Command::new("cc");
        compiler.args([
            "-Wall",
            "-Wextra",
            "-Werror",
            "-shared",
            "-fPIC",
            "-o",
            "libnvidia-ml.so.1",
            source,
        ]);
        assert!(compiler.current_dir(stand_in.folder.path()).status().unwrap().success());
        stand_in.set(Duration::ZERO, load);
        stand_in
    }

    /// Changes must be set in order of time.
    pub fn set(&self, after: Duration, load: Load) {
        let from = (SystemTime::UNIX_EPOCH.elapsed().unwrap() + after).as_secs_f64();
        let Load { watts, memory_mib, utilization, celsius, throttle_reasons } = load;
        let line =
            format!("{from} {watts} {memory_mib} {utilization} {celsius} {throttle_reasons}\n");
        let script =
            File::options().create(true).append(true).open(self.folder.path().join("script"));
        script.unwrap().write_all(line.as_bytes()).unwrap();
    }

    pub fn run(&self, case: &Case, arguments: &str) -> Ran {
        let folder = self.folder.path().to_str().unwrap();
        let [script, log] = ["script", "counter-log"].map(|name| format!("{folder}/{name}"));
        let env = [("LD_LIBRARY_PATH", folder), ("GPU_SCRIPT", &script), ("GPU_COUNTER_LOG", &log)];
        case.start(arguments, &env).wait()
    }

    pub fn device(&self) -> PathBuf {
        self.folder.path().join(DEVICE)
    }

    /// Of both GPUs together.
    pub fn counter_readings(&self) -> u64 {
        std::fs::metadata(self.folder.path().join("counter-log")).unwrap().len()
    }
}
