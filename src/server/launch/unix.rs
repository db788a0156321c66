//! A process group that ends even if ctxdive is killed outright.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

const GRACE: Duration = Duration::from_secs(10);
const STOP_COMMAND_PATIENCE: Duration = Duration::from_secs(60);

/// Reads the group's id, and acts when its input closes, which only our death does. The stop
/// command comes as arguments, so the shell never parses a user's words.
const WATCHDOG: &str = r#"trap '' HUP INT TERM
read -r group || exit
read -r _
[ $# -eq 0 ] || "$@" &
kill -s TERM -- "-$group"
sleep 1
kill -s KILL -- "-$group""#;

pub struct Group {
    pub leader: Child,
    watchdog: Child,
    stop: Vec<String>,
}

impl Group {
    pub fn spawn(mut command: Command, stop: Vec<String>) -> io::Result<Self> {
        let mut watchdog = quiet("/bin/sh")
            .args(["-c", WATCHDOG, "sh"])
            .args(&stop)
            .stdin(Stdio::piped())
            .spawn()?;
        #[cfg(target_os = "linux")]
        // SAFETY: prctl is one system call, safe between fork and exec.
        unsafe {
            // Covers the instant before the watchdog knows the group.
            command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)?));
        }
        let leader = command.process_group(0).spawn().inspect_err(|_| drop(watchdog.wait()))?;
        let group = Self { leader, watchdog, stop };
        let mut input = group.watchdog.stdin.as_ref().expect("it was piped");
        input.write_all(format!("{}\n", group.leader.id()).as_bytes())?;
        Ok(group)
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.leader.try_wait().ok().flatten()
    }

    fn id(&self) -> Pid {
        Pid::from_raw(self.leader.id() as i32)
    }

    fn has_gone(&mut self) -> bool {
        self.exit_status().is_some()
            && (killpg(self.id(), None).is_err() || only_zombies_in(self.id()))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(mut stop) = self
            .stop
            .split_first()
            .and_then(|(program, words)| quiet(program).args(words).spawn().ok())
        {
            wait_until(STOP_COMMAND_PATIENCE, || !matches!(stop.try_wait(), Ok(None)));
            let _ = stop.kill().and_then(|()| stop.wait());
        }
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            if !self.has_gone() {
                // A frozen server must wake up to act on the signal.
                let _ = killpg(self.id(), signal).and_then(|()| killpg(self.id(), Signal::SIGCONT));
                wait_until(GRACE, || self.has_gone());
            }
        }
        let _ = self.watchdog.kill().and_then(|()| self.watchdog.wait());
    }
}

/// In a group of its own, which the terminal's Ctrl-C does not reach.
fn quiet(program: &str) -> Command {
    let mut command = Command::new(program);
    command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// In a container without an init process, dead workers are never reaped and stay in the group.
fn only_zombies_in(group: Pid) -> bool {
    let Ok(mut system) = System::new() else { return false };
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing());
    let in_group = |id: u32| nix::unistd::getpgid(Some(Pid::from_raw(id as i32))) == Ok(group);
    system
        .processes()
        .iter()
        .all(|(id, process)| process.status() == ProcessStatus::Zombie || !in_group(id.as_u32()))
}

fn wait_until(patience: Duration, mut done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !done() && began.elapsed() < patience {
        sleep(Duration::from_millis(10));
    }
}
