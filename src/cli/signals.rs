//! The ways in which a user or a system asks ctxdive to stop.

use std::io;

/// Listens from the moment it is called, not from the first poll.
#[cfg(unix)]
pub fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    use nix::sys::signal::{SigHandler, Signal};
    use tokio::signal::unix::{SignalKind, signal};

    // SAFETY: ignoring a signal installs no handler.
    let before = unsafe { nix::sys::signal::signal(Signal::SIGHUP, SigHandler::SigIgn) }?;
    let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate()];
    // A run under `nohup` must outlive its terminal.
    kinds.extend((!matches!(before, SigHandler::SigIgn)).then(SignalKind::hangup));
    let mut signals = kinds.into_iter().map(signal).collect::<io::Result<Vec<_>>>()?;
    Ok(async move {
        futures_util::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv())))
            .await;
    })
}

#[cfg(windows)]
pub fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}
