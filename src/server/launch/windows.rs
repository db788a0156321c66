//! A process tree that ends when it is dropped.

use std::io;
use std::process::{Child, Command, ExitStatus};

pub struct Group {
    pub leader: Child,
    stop: Vec<String>,
}

impl Group {
    pub fn spawn(mut command: Command, stop: Vec<String>) -> io::Result<Self> {
        Ok(Self { leader: command.spawn()?, stop })
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.leader.try_wait().ok().flatten()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some((program, words)) = self.stop.split_first() {
            let _ = Command::new(program).args(words).output();
        }
        let _ = Command::new("taskkill")
            .args(["/T", "/F", "/PID", &self.leader.id().to_string()])
            .output();
        let _ = self.leader.kill().and_then(|()| self.leader.wait());
    }
}
