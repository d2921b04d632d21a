//! Where the profiler's own words go. Results that were asked for go to stdout, everything else to stderr.

use anyhow::{Context, Result};
use std::fmt::Display;
use std::io::{self, Write};

/// Writes a result to stdout. A reader that has seen enough, such as `head`, is no error.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Says that something is amiss.
pub fn warn(message: impl Display) {
    eprintln!("rocprofsys-causal: warning: {message}");
}
