//! Where the profiler's own words go. Results that were asked for go to stdout, everything else to stderr.

use crate::settings::value::Level;
use crate::settings::{Settings, table};
use anyhow::{Context, Result};
use causal_analysis::render::Style;
use causal_analysis::words::printable;
use std::env;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::OnceLock;

/// The log level, and whether colour was turned off.
static WISHES: OnceLock<(Level, bool)> = OnceLock::new();

/// Follows the settings from here on.
pub fn configure(settings: &Settings) {
    let _ = WISHES.set((settings.level(), settings.get(&table::MONOCHROME)));
}

/// Whether messages of this level are wanted.
pub fn wants(level: Level) -> bool {
    level <= WISHES.get().map_or(Level::Info, |wishes| wishes.0)
}

/// Writes a result to stdout. A reader that has seen enough, such as `head`, is no error.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Writes to stderr in one call, so that the program's output cannot land in the middle. A closed or full stderr
/// must not end a run.
pub fn emit(bytes: impl AsRef<[u8]>) {
    let _ = io::stderr().write_all(bytes.as_ref());
}

/// Says something, if its level is wanted.
pub fn log(level: Level, message: impl Display) {
    if wants(level) {
        let label = match level {
            Level::Error => "error: ",
            Level::Warn => "warning: ",
            Level::Info | Level::Debug => "",
        };
        emit(format!("rocprofsys-causal: {label}{}\n", plain_lines(message)));
    }
}

/// Says why something failed.
pub fn error(message: impl Display) {
    log(Level::Error, format_args!("{message:#}"));
}

/// Says that something is amiss.
pub fn warn(message: impl Display) {
    log(Level::Warn, format_args!("{message:#}"));
}

/// Says what is going on.
pub fn info(message: impl Display) {
    log(Level::Info, message);
}

/// `text` with its line breaks, but nothing else that a terminal would obey.
pub fn plain_lines(text: impl Display) -> String {
    text.to_string().lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// Whether `stream` is a terminal that understands escape sequences.
pub fn is_capable(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && env::var_os("TERM").is_some_and(|name| name != "dumb" && !name.is_empty())
}

/// How to lay text out for `stream`.
pub fn style(stream: &(impl IsTerminal + AsFd)) -> Style {
    let monochrome = WISHES.get().is_some_and(|wishes| wishes.1)
        || env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || ["MONOCHROME", "ROCPROFSYS_MONOCHROME"].iter().flat_map(env::var).any(|value| is_true(&value));
    let width = terminal_size::terminal_size_of(stream).map_or(Style::default().width, |(width, _)| width.0.into());
    Style { colour: is_capable(stream) && !monochrome, width, ..Style::default() }
}

fn is_true(text: &str) -> bool {
    crate::settings::value::Value::parse(text) == Ok(true)
}
