//! The subcommands, and the choice among them.

mod attach;
mod compare;
mod demo;
mod detached;
mod doctor;
mod flags;
mod install;
mod report;
mod settings;
mod standby;

use crate::arguments::Invocation;
use crate::{launch, output};
use anyhow::Result;
use clap::{ArgMatches, Command};
use std::ffi::OsStr;

/// The exit status with which a check that was asked for fails.
const CHECK_FAILED: u8 = 3;

/// The whole grammar, with that of each subcommand.
pub fn grammar() -> Command {
    crate::arguments::command(vec![
        report::command(),
        compare::command(),
        standby::command(),
        attach::command(),
        flags::command(),
        doctor::command(),
        settings::command(),
        install::command(),
        demo::command(),
        demo::workload_command(),
        detached::command(),
    ])
}

/// Does what the command line asks, and returns the exit status. `name` is what the binary was called as.
pub fn run(matches: &ArgMatches, name: &OsStr) -> Result<u8> {
    match matches.subcommand() {
        Some(("report", matches)) => report::run(matches),
        Some(("compare", matches)) => compare::run(matches),
        Some(("standby", matches)) => standby::run(matches),
        Some(("attach", matches)) => attach::run(matches, invocation(matches, name)?),
        Some(("flags", matches)) => flags::run(matches).map(|()| 0),
        Some(("install", matches)) => install::run(matches).map(|()| 0),
        Some(("doctor", matches)) => doctor::run(matches),
        Some(("settings", matches)) => settings::run(&invocation(matches, name)?).map(|()| 0),
        Some(("demo", matches)) => demo::run(matches),
        Some((demo::WORKLOAD, matches)) => demo::run_workload(matches).map(|()| 0),
        Some((detached::NAME, matches)) => detached::run(matches),
        _ => {
            let mut invocation = invocation(matches, name)?;
            let words: Vec<String> = std::env::args_os().map(|word| word.to_string_lossy().into()).collect();
            let options = words[1..words.len() - invocation.command.len()]
                .iter()
                .filter(|word| !["--", "---"].contains(&word.as_str()));
            invocation.options = options.cloned().collect();
            Ok(launch::run(&invocation, |_| ())?.status)
        }
    }
}

/// Reads the settings, obeys those about messages, and says what was odd about them.
fn invocation(matches: &ArgMatches, name: &OsStr) -> Result<Invocation> {
    let environment = crate::settings::environment();
    let invocation = Invocation::new(matches, name, &environment)?;
    output::configure(&invocation.settings);
    if !launch::is_spoken_for(&environment) {
        invocation.warnings.iter().for_each(output::warn);
    }
    Ok(invocation)
}

/// The invocation `rocprofsys-causal <options> -- <command>`.
fn invocation_of(options: &[&str], command: impl IntoIterator<Item = std::ffi::OsString>) -> Result<Invocation> {
    let words = [env!("CARGO_BIN_NAME")].iter().chain(options).chain(&["--"]).map(Into::into).chain(command);
    invocation(&crate::arguments::parse(grammar(), words.collect())?, OsStr::new(""))
}
