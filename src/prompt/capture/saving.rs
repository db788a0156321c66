//! Writes a capture.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::record::Api;

pub struct SavedCapture(File);

impl SavedCapture {
    /// A new file that only its owner can read.
    pub fn create(path: &Path) -> Result<Self> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.write(true).create_new(true).open(path);
        file.map(Self).with_context(|| {
            format!("cannot create {}; name a new file with --save", path.display())
        })
    }

    pub fn add(&mut self, api: Api, body: &Value) -> Result<()> {
        let line = format!("{{\"path\":\"/v1{}\",\"body\":{body}}}\n", api.path());
        self.0.write_all(line.as_bytes()).context("cannot write the capture")
    }
}
