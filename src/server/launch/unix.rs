//! A launched command that ends, with all that it started, even if ctxdive is killed outright.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use super::family::{Family, MARK_VARIABLE, wait_until};

const GRACE: Duration = Duration::from_secs(10);
const GRACE_WHEN_ABANDONED: Duration = Duration::from_secs(1);
const STOP_COMMAND_PATIENCE: Duration = Duration::from_secs(60);

/// Reads the group's id, and acts when its input closes, which only our death does. The stop
/// command comes as arguments, so the shell never parses a user's words. It is a shell, so that
/// `pkill ctxdive` spares it, and its last line serves if our program has since been removed.
const WATCHDOG: &str = r#"trap '' HUP INT TERM
mark=$1
shift
read -r group || exit
read -r _
[ $# -eq 0 ] || "$@" &
"$0" end-server "$mark" "$group" || kill -s KILL -- "-$group""#;

pub fn end_abandoned(mark: String, group: u32) {
    // To a signal, groups 0 and 1 mean our own and every process.
    if group > 1 {
        Family::new(group, &mark).end(GRACE_WHEN_ABANDONED);
    }
}

pub struct Group {
    pub leader: Child,
    watchdog: Child,
    family: Family,
    stop: Vec<String>,
}

impl Group {
    pub fn spawn(mut command: Command, stop: Vec<String>) -> io::Result<Self> {
        let mark = format!("{:016x}", rand::random::<u64>());
        command.env(MARK_VARIABLE, &mark);
        let mut watchdog = quiet("/bin/sh")
            .args(["-c", WATCHDOG])
            .arg(std::env::current_exe().unwrap_or_default())
            .arg(&mark)
            .args(&stop)
            .stdin(Stdio::piped())
            .spawn()?;
        #[cfg(target_os = "linux")]
        // SAFETY: prctl is one system call, safe between fork and exec.
        unsafe {
            // Covers the instant before the watchdog knows the group.
            command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(nix::sys::signal::SIGTERM)?));
        }
        let leader = command.process_group(0).spawn().inspect_err(|_| drop(watchdog.wait()))?;
        let group = Self { family: Family::new(leader.id(), &mark), leader, watchdog, stop };
        let mut input = group.watchdog.stdin.as_ref().expect("it was piped");
        input.write_all(format!("{}\n", group.leader.id()).as_bytes())?;
        Ok(group)
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.leader.try_wait().ok().flatten()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // While their parents live, so that even one with neither the group nor the mark is known.
        self.family.living();
        if let Some(mut stop) = self
            .stop
            .split_first()
            .and_then(|(program, words)| quiet(program).args(words).spawn().ok())
        {
            wait_until(STOP_COMMAND_PATIENCE, || !matches!(stop.try_wait(), Ok(None)));
            let _ = stop.kill().and_then(|()| stop.wait());
        }
        self.family.end(GRACE);
        self.exit_status();
        let _ = self.watchdog.kill().and_then(|()| self.watchdog.wait());
    }
}

/// In a group of its own, which the terminal's Ctrl-C does not reach.
fn quiet(program: &str) -> Command {
    let mut command = Command::new(program);
    command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}
