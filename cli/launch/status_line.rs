//! One line of live progress at the foot of the terminal.
//!
//! The program writes to the same terminal whenever it likes, so the line cannot be redrawn among its output. The
//! scrolling region is made one row shorter instead, and each update puts the cursor back where it found it.

use crate::output;
use causal_analysis::words::printable;
use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::unistd::{getpgrp, tcgetpgrp};
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

const SAVE: &str = "\x1b7";
const RESTORE: &str = "\x1b8";

/// The height that the terminal had when its last row was reserved.
static RESERVED: Mutex<Option<u16>> = Mutex::new(None);

fn reserved() -> MutexGuard<'static, Option<u16>> {
    RESERVED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Shows `text`, unless the terminal belongs to someone else just now.
pub fn show(text: &str) {
    let mut reserved = reserved();
    let stderr = io::stderr();
    let in_foreground = tcgetpgrp(&stderr) == Ok(getpgrp());
    // An editor or a pager turns line editing off, and draws on every row.
    let line_by_line = tcgetattr(&stderr).is_ok_and(|modes| modes.local_flags.contains(LocalFlags::ICANON));
    let size = terminal_size::terminal_size_of(&stderr).filter(|(_, rows)| rows.0 > 2 && in_foreground && line_by_line);
    let Some((columns, rows)) = size else { return release(&mut reserved) };
    let rows = rows.0;

    let mut update = String::new();
    if reserved.replace(rows) != Some(rows) {
        // Down and up again scrolls only if the cursor is on the last row. A vertical tab keeps its column.
        update += &format!("{SAVE}\x1b[r{RESTORE}\x0b\x1b[A{SAVE}\x1b[1;{}r{RESTORE}", rows - 1);
    }
    let text: String = printable(text).chars().take(columns.0.into()).collect();
    // Wrapping is off while the text is drawn, since wide characters may still overflow the row.
    update += &format!("{SAVE}\x1b[{rows};1H\x1b[0m\x1b[2K\x1b[?7l\x1b[7m{text}\x1b[0m\x1b[?7h{RESTORE}");
    output::emit(update);
}

/// Gives the row back, and keeps it so while `action` runs.
pub fn without(action: impl FnOnce()) {
    let mut reserved = reserved();
    release(&mut reserved);
    action();
}

fn release(reserved: &mut Option<u16>) {
    if let Some(rows) = reserved.take() {
        output::emit(format!("{SAVE}\x1b[r\x1b[{rows};1H\x1b[2K{RESTORE}"));
    }
}
