//! The coordinator that a loader starts for itself when it was preloaded by hand.
//!
//! It is nobody's child. It prints its PID and the name of the run for the loader, and then follows the program
//! through `/proc`. When the program is about to exit it sends SIGURG and waits, so that the results are complete by
//! the time that its caller looks at them.

use crate::launch::process::Process;
use crate::launch::program::Program;
use crate::launch::{Ended, Series, Subject, Waiter};
use crate::output;
use crate::settings::table;
use crate::signals::{self, Signals};
use anyhow::{Context, Result};
use clap::{Arg, ArgMatches, Command, value_parser};
use nix::unistd::{Pid, dup2_stdout};
use std::fs::File;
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
    let invocation = super::invocation_of(&[], process.command())?;
    if !invocation.settings.get(&table::ENABLED) {
        return Ok(0);
    }
    let program = Program { path: process.executable(), ..Program::of(&invocation.command, None)? };
    Ok(Series::new(&invocation, program, (pid, process.parent), |_| ())?.run(&Detached(process))?.status)
}

struct Detached(Process);

fn follow(process: Process, signals: Signals) -> Ended {
    while process.is_alive() {
        let signal = signals.next(Duration::from_millis(50)).map(|signal| signal.number);
        if signal.is_some_and(|number| number == libc::SIGURG || signals::interrupts(number)) {
            return Ended::default();
        }
    }
    Ended { lingers: true, ..Ended::default() }
}

impl Subject for Detached {
    fn start(&self, variables: Vec<(String, String)>, signals: Signals) -> Result<Waiter> {
        let (_, run) = variables.last().context("the run has no name")?;
        output::print(format!("{} {run}\n", std::process::id()))?;
        dup2_stdout(File::options().write(true).open("/dev/null")?)?;
        let process = self.0;
        Ok(Box::new(move || follow(process, signals)))
    }

    fn is_awaited(&self) -> bool {
        false
    }
}
