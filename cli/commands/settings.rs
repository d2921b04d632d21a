//! `settings`: the value that each setting would have in a run, and why.

use crate::arguments::{self, Invocation};
use crate::output;
use crate::settings::{file, table};
use anyhow::Result;
use causal_analysis::words::printable;
use clap::Command;

/// The subcommand's arguments.
pub fn command() -> Command {
    Command::new("settings")
        .about("Print each setting with its value and where that came from")
        .after_help("It takes the options of a run, so putting `settings` before them shows what they would do.")
        .args_override_self(true)
        .args(arguments::options().into_iter().map(|option| option.hide(true)))
        .arg(arguments::profiled_command().hide(true))
}

/// Prints the settings as a config file, so that the output can be the start of one.
pub fn run(invocation: &Invocation) -> Result<()> {
    let settings = &invocation.settings;
    let mut text = String::new();
    for section in table::ALL.chunk_by(|one, next| one.heading == next.heading) {
        text += &format!("## {}\n", section[0].heading);
        for spec in section {
            let assignment = format!("{} = {}", spec.variable(), file::quote(settings.text(spec), false));
            let mut origin = settings.origin(spec).to_string();
            if let Some((_, [_, rest @ ..])) = invocation
                .groups
                .iter()
                .map(|(grouped, groups)| (grouped, groups.as_slice()))
                .find(|(grouped, _)| grouped.name == spec.name)
                && !rest.is_empty()
            {
                origin += &format!("; later runs have {rest:?}");
            }
            text += &format!("# {}\n{:60} # {}\n", spec.help, printable(&assignment), printable(&origin));
        }
        text += "\n";
    }
    output::print(text.trim_end().to_owned() + "\n")
}
