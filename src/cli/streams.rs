//! Standard output and standard error.

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};

use crate::text::printable;

/// Standard output holds the result alone. A reader that has gone, such as `head`, is no error.
pub fn print(result: &str) -> Result<()> {
    match anstream::stdout().write_all(result.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to standard output")
        }
        _ => Ok(()),
    }
}

pub fn tell(message: &str) {
    let _ = writeln!(std::io::stderr(), "{}", printable(message));
}
