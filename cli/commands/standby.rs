//! `standby`: becomes a command, with the engine dormant in it until `attach` wakes it.

use crate::assets::{self, Unpacked};
use crate::launch::Launched;
use crate::launch::program::{self, NotRunnable, Program};
use crate::{arguments, output};
use anyhow::{Result, ensure};
use causal_coordinator::symbols::debuginfod::{self, Patience};
use causal_engine::shared::ADDRESS_VARIABLE;
use causal_engine::shared::standby::Address;
use clap::{ArgMatches, Command};
use std::ffi::OsString;
use std::os::unix::process::CommandExt;

/// The subcommand's arguments.
pub fn command() -> Command {
    Command::new("standby")
        .about("Become a command, at almost no cost, so that `attach` can profile it later")
        .arg(arguments::profiled_command().last(false).trailing_var_arg(true).required(true))
}

/// Returns only if the command cannot be run. One that cannot stand by is run all the same.
pub fn run(matches: &ArgMatches) -> Result<u8> {
    let words: Vec<OsString> = matches.get_many("command").into_iter().flatten().cloned().collect();
    program::find(&words[0])?;
    crate::last_resort::intends(&words);
    let signals = crate::last_resort::take_signals()?;
    let mut command = dormant(&words).unwrap_or_else(|cause| {
        output::warn(format!("{cause:#}. The program runs without the profiler"));
        let mut plain = std::process::Command::new(&words[0]);
        plain.args(&words[1..]);
        plain
    });
    signals.restore_in(&mut command);
    Err(NotRunnable::new(&words[0], command.exec()).into())
}

fn dormant(words: &[OsString]) -> Result<std::process::Command> {
    ensure!(
        causal_coordinator::standby::can_stand_by(),
        "System V shared memory is refused here; allow shmget, shmat and shmctl"
    );
    // A service must start without delay.
    debuginfod::set_patience(Patience::None);
    let program = Program::of(words, None)?.path;
    program.as_deref().and_then(|path| program::warning(path, false)).into_iter().for_each(output::warn);
    let address = Address {
        token: assets::build(),
        filters: causal_engine::seccomp::filter_count(),
        may_use_perf: causal_coordinator::perf_status().is_ok(),
        segment: -1,
    };
    let launched = Launched { command: words.to_vec(), loader: Unpacked::new()?.loader(), program };
    Ok(launched.command(vec![(ADDRESS_VARIABLE.to_string_lossy().into(), address.to_string())]))
}
