//! Profiles a command: once, or as a series of runs.

mod child;
mod configure;
pub mod destination;
mod job;
pub mod placeholders;
pub mod program;
mod progress;
mod rendezvous;
mod results;
mod series;
pub mod signals;
mod status_line;
mod witness;

pub use series::{Conclusion, Series};

use crate::arguments::Invocation;
use crate::assets::Unpacked;
use crate::output;
use crate::settings::table;
use anyhow::Result;
use nix::unistd::{getpid, getppid};
use program::{NotRunnable, Program};
use signals::Signals;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// What a run profiles.
pub trait Subject {
    /// Has it join a run, by way of these variables, the last of which names the run.
    fn start(&self, variables: Vec<(String, String)>, signals: Signals) -> Result<Waiter>;

    /// Whether the user's shell waits for the profiler, which may then draw on the terminal.
    fn is_awaited(&self) -> bool {
        true
    }
}

/// Blocks until the subject has ended.
pub type Waiter = Box<dyn FnOnce() -> Ended + Send>;

/// How the subject of a run ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ended {
    /// Its exit status, or 128 + N after signal N.
    pub status: u8,
    /// A signal killed it or asked for the end, so no other run follows.
    pub last: bool,
    /// The run goes on for as long as any of its descendants does.
    pub lingers: bool,
}

/// Runs the command under the profiler. `amend` may add to the profile before it is reported.
pub fn run(invocation: &Invocation, amend: fn(&mut causal_analysis::record::Profile)) -> Result<Conclusion> {
    let command = &invocation.command;
    program::find(&command[0])?;
    if !invocation.settings.get(&table::ENABLED) {
        output::info("not profiling, because ROCPROFSYS_ENABLED is false");
        let mut plain = Command::new(&command[0]);
        Signals::take_over()?.restore_in(&mut plain);
        return Err(NotRunnable::new(&command[0], plain.args(&command[1..]).exec()).into());
    }
    let program = Program::of(command, invocation.launcher.as_deref())?;
    let loader = Unpacked::new()?.loader();
    let subject = child::Launched { command: command.clone(), loader, program: program.path.clone() };
    Series::new(invocation, program, (getpid(), getppid()), amend)?.run(&subject)
}
