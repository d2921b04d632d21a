//! `compare`: what a change really gained, beside what was predicted.

use super::report;
use crate::output;
use anyhow::Result;
use causal_analysis::{compare, read};
use clap::{Arg, ArgMatches, Command, value_parser};
use std::path::PathBuf;

/// The subcommand's arguments.
pub fn command() -> Command {
    let results = |name, help| Arg::new(name).help(help).required(true).value_parser(value_parser!(PathBuf));
    Command::new("compare").about("Show what a change gained, what was predicted, and where the bottleneck moved").args(
        [
            results("BEFORE", "The output folder or file from before the change"),
            results("AFTER", "The same from after it"),
            Arg::new("format")
                .short('f')
                .long("format")
                .value_name("FORMAT")
                .help("What to write")
                .value_parser(["text", "json"])
                .default_value("text"),
            report::top(),
        ],
    )
}

/// Prints the comparison.
pub fn run(matches: &ArgMatches) -> Result<()> {
    let read = |name| read::read_paths(matches.get_one::<PathBuf>(name).cloned().as_slice());
    let json = matches.get_one::<String>("format").is_some_and(|format| format == "json");
    output::print(compare::render(&read("BEFORE")?, &read("AFTER")?, json, &report::style(matches)))
}
