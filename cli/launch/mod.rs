//! Profiles a command: once, or as a series of runs.

mod child;
mod configure;
mod delegate;
pub mod destination;
mod duties;
mod job;
mod loading;
pub mod placeholders;
pub mod process;
pub mod program;
mod progress;
mod rendezvous;
mod results;
mod series;
mod status_line;
mod torchrun;
mod witness;

pub use child::Launched;
pub use series::{Conclusion, Series};

use crate::arguments::Invocation;
use crate::assets::Unpacked;
use crate::output;
use crate::settings::table;
use crate::signals::Signals;
use anyhow::Result;
use nix::sys::signal::Signal;
use nix::unistd::{getpid, getppid};
use program::{NotRunnable, Program};
use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// What a run profiles.
pub trait Subject {
    /// Has it join a run, by way of these variables, the last of which names the run.
    fn start(&self, variables: Vec<(String, String)>, signals: Signals) -> Result<Waiter>;

    /// The run needs it no longer. A command goes on to its own end.
    fn release(&self) {}

    /// Whether the user's shell waits for the profiler, which may then draw on the terminal.
    fn is_awaited(&self) -> bool {
        true
    }

    /// Whether it brings a launcher that coordinates the run and prints the answer.
    fn has_own_launcher(&self) -> bool {
        false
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

impl Ended {
    /// Names the signal, if one cut the run short.
    fn death(&self) -> Option<String> {
        let signal = Signal::try_from(i32::from(self.status.checked_sub(128).filter(|_| self.last)?)).ok()?;
        Some(format!("The program was ended by {signal}. See that it runs for longer."))
    }
}

/// Runs the command under the profiler. `amend` may add to the profile before it is reported.
pub fn run(invocation: &Invocation, amend: fn(&mut causal_analysis::record::Profile)) -> Result<Conclusion> {
    let command = &invocation.command;
    program::find(&command[0])?;
    crate::last_resort::intends(command);
    if !invocation.settings.get(&table::ENABLED) {
        output::info("not profiling, because ROCPROFSYS_ENABLED is false");
        let mut plain = Command::new(&command[0]);
        crate::last_resort::take_signals()?.restore_in(&mut plain);
        return Err(NotRunnable::new(&command[0], plain.args(&command[1..]).exec()).into());
    }
    let program = Program::of(command, invocation.launcher.as_deref())?;
    let at = command.len() - program.words.len();
    // A match that is no executable, such as the text after `sh -c`, cannot be given to a launcher.
    let subject: Box<dyn Subject> = if invocation.launcher.is_some() && at > 0 && program::find(&command[at]).is_ok() {
        Box::new(delegate::Delegated::new(command, at)?)
    } else {
        let loader = Unpacked::new()?.loader();
        Box::new(child::Launched { command: command.clone(), loader, program: program.path.clone() }.calibrated())
    };
    Series::new(invocation, program, (getpid(), getppid()), amend)?.run(&*subject)
}

/// Whether another launcher of the same job has the same settings, and says what is odd about them.
pub fn is_spoken_for(environment: &BTreeMap<String, String>) -> bool {
    let job = job::Job::detect(environment, getppid().as_raw().cast_unsigned());
    environment.contains_key(delegate::MARK) || job.is_some_and(|job| job.rank > 0)
}
