//! Each stream is a connection, and each connection an open file.

use anyhow::Result;

/// Raises the soft limit on open files as far as this many streams need.
#[cfg(unix)]
pub fn make_room_for(streams: usize) -> Result<()> {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};

    /// The journal, logs, pipes, and the connections that are still closing.
    const SPARE: usize = 64;
    let needed = (streams + SPARE) as _;
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    anyhow::ensure!(
        streams == 1 || hard >= needed,
        "{streams} streams need {needed} open files, and this system allows {hard}; lower \
         --concurrency or --max-sessions, or raise `ulimit -Hn`"
    );
    Ok(setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(2 * needed)), hard)?)
}

#[cfg(windows)]
pub fn make_room_for(_: usize) -> Result<()> {
    Ok(())
}
