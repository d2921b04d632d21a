//! The coordinator that a loader starts for itself when it was preloaded by hand.
//!
//! It is nobody's child. It prints its PID and the name of the run for the loader, and then follows the program
//! through `/proc`. When the program is about to exit it sends SIGURG and waits, so that the results are complete by
//! the time that its caller looks at them.

use crate::launch::program::Program;
use crate::launch::signals::{self, Signals};
use crate::launch::{Ended, Series, Subject, Waiter};
use crate::output;
use crate::settings::table;
use anyhow::{Context, Result};
use clap::{Arg, ArgMatches, Command, value_parser};
use nix::unistd::{Pid, dup2_stdout};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

/// The hidden subcommand. The loader has the same name.
pub const NAME: &str = "coordinate-detached";

/// The subcommand's arguments.
pub fn command() -> Command {
    Command::new(NAME).hide(true).arg(Arg::new("pid").required(true).value_parser(value_parser!(i32)))
}

/// Coordinates one run of the process that is waiting for it.
pub fn run(matches: &ArgMatches) -> Result<u8> {
    let pid = Pid::from_raw(matches.get_one("pid").copied().unwrap_or_default());
    let process = Process::look_up(pid).context("the program has gone")?;
    let words = fs::read(format!("/proc/{pid}/cmdline"))?;
    let words = words.strip_suffix(b"\0").unwrap_or(&words).split(|&byte| byte == 0);
    let invocation = super::invocation_of(&[], words.map(|word| OsStr::from_bytes(word).into()))?;
    if !invocation.settings.get(&table::ENABLED) {
        return Ok(0);
    }
    let path = fs::read_link(format!("/proc/{pid}/exe")).ok();
    let program = Program { path, ..Program::of(&invocation.command, None)? };
    Ok(Series::new(&invocation, program, (pid, process.parent), |_| ())?.run(&process)?.status)
}

/// A living process.
#[derive(Clone, Copy)]
struct Process {
    pid: Pid,
    parent: Pid,
    /// When it started, which tells it from a later process with its PID.
    started: u64,
}

impl Process {
    fn look_up(pid: Pid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // proc_pid_stat(5) numbers the fields from 1; the second is a name that may hold anything.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3).copied();
        // A main thread that has exited before the others shows as a zombie too.
        if field(3)? == "Z" && field(20)? == "1" {
            return None;
        }
        Some(Self { pid, parent: Pid::from_raw(field(4)?.parse().ok()?), started: field(22)?.parse().ok()? })
    }

    fn follow(self, signals: Signals) -> Ended {
        while Self::look_up(self.pid).is_some_and(|now| now.started == self.started) {
            let signal = signals.next(Duration::from_millis(50)).map(|signal| signal.number);
            if signal.is_some_and(|number| number == libc::SIGURG || signals::interrupts(number)) {
                return Ended::default();
            }
        }
        Ended { lingers: true, ..Ended::default() }
    }
}

impl Subject for Process {
    fn start(&self, variables: Vec<(String, String)>, signals: Signals) -> Result<Waiter> {
        let (_, run) = variables.last().context("the run has no name")?;
        output::print(format!("{} {run}\n", std::process::id()))?;
        dup2_stdout(File::options().write(true).open("/dev/null")?)?;
        let process = *self;
        Ok(Box::new(move || process.follow(signals)))
    }

    fn is_awaited(&self) -> bool {
        false
    }
}
