//! `compare`: what a change really gained, beside what was predicted.

use super::report;
use crate::output;
use anyhow::{Context, Result};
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
            Arg::new("max-loss")
                .long("max-loss")
                .value_name("PERCENT")
                .help("Exit with 3 if a progress point is proved to be slower by more than this")
                .value_parser(percent),
            report::top(),
        ],
    )
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("expected a percentage of 0 or more, such as 5")
}

/// Prints the comparison, and returns the exit status.
pub fn run(matches: &ArgMatches) -> Result<u8> {
    let read = |name| read::read_paths(matches.get_one::<PathBuf>(name).cloned().as_slice());
    let json = matches.get_one::<String>("format").is_some_and(|format| format == "json");
    let compared = compare::render(&read("BEFORE")?, &read("AFTER")?, json, &report::style(matches));
    output::print(compared.text)?;
    let Some(&allowed) = matches.get_one::<f64>("max-loss") else { return Ok(0) };
    let proved = compared.proved_loss.context(
        "--max-loss has nothing to judge: no progress point was measured in both profiles; run each for longer, with the same marks",
    )?;
    if proved > allowed {
        output::error(format!("a loss of at least {proved:.1}% is proved, and --max-loss allows {allowed}%"));
    }
    Ok(if proved > allowed { super::CHECK_FAILED } else { 0 })
}
