//! `install`: a copy of everything under a prefix, for build systems and packages.

use anyhow::{Context, Result};
use clap::{Arg, ArgMatches, Command, ValueHint, value_parser};
use std::path::PathBuf;

/// The subcommand's arguments.
pub fn command() -> Command {
    Command::new("install").about("Install the binary, libraries, headers, CMake package and man pages").arg(
        Arg::new("prefix")
            .long("prefix")
            .value_name("DIR")
            .help("The folder that gets bin, lib, include and share")
            .required(true)
            .value_hint(ValueHint::DirPath)
            .value_parser(value_parser!(PathBuf)),
    )
}

/// Installs.
pub fn run(matches: &ArgMatches) -> Result<()> {
    let prefix: &PathBuf = matches.get_one("prefix").context("--prefix is missing")?;
    crate::install::run(prefix, super::grammar())?;
    crate::output::info(format!("installed in {}", prefix.display()));
    Ok(())
}
