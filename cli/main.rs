//! The `rocprofsys-causal` command.

mod arguments;
mod assets;
mod commands;
#[cfg(test)]
mod fuzz;
mod install;
mod last_resort;
mod launch;
mod output;
mod plugin;
mod private_dir;
mod settings;
mod signals;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use launch::program::NotRunnable;
use std::ffi::OsString;
use std::process::ExitCode;

/// Flags of `coz run` that are spelt differently here.
const COZ_FLAGS: &[(&str, &str)] = &[
    ("--fixed-line", "-S FILE:LINE"),
    ("--fixed-speedup", "-s PERCENT"),
    ("-p", "--progress FILE:LINE"),
    ("--legacy-format", "the .coz file that every run writes"),
];

fn main() -> ExitCode {
    last_resort::catch_panics();
    plugin::serve_if_host();
    let words: Vec<OsString> = std::env::args_os().collect();
    let name = words.first().cloned().unwrap_or_default();
    let has_dashes = words.iter().any(|word| word == "--");
    let matches = match arguments::parse(commands::grammar(), words) {
        Ok(matches) => matches,
        Err(refusal) => return explain(refusal, has_dashes),
    };
    ExitCode::from(commands::run(&matches, &name).unwrap_or_else(|error| {
        // Libraries put the cause in their own message, where the chain of sources would repeat it.
        let mut message = error.to_string();
        for cause in error.chain().skip(1).map(ToString::to_string) {
            if !message.contains(&cause) {
                message += &format!(": {cause}");
            }
        }
        let is_shortage = |cause: &std::io::Error| cause.kind() == std::io::ErrorKind::OutOfMemory;
        if error.chain().filter_map(|cause| cause.downcast_ref()).any(is_shortage) {
            last_resort::give_up(&output::plain_lines(message));
        }
        output::error(message);
        error.downcast_ref().map_or(1, NotRunnable::status)
    }))
}

/// Prints help, the version, or what is wrong with the command line.
fn explain(mut refusal: clap::Error, has_dashes: bool) -> ExitCode {
    let is_stray = match (refusal.kind(), refusal.get(ContextKind::InvalidArg)) {
        (ErrorKind::UnknownArgument, Some(ContextValue::String(word))) => !word.starts_with('-'),
        (ErrorKind::MissingRequiredArgument, Some(ContextValue::Strings(missing))) => {
            missing.concat().contains("COMMAND")
        }
        _ => false,
    };
    let word = refusal.get(ContextKind::InvalidArg).map(ToString::to_string);
    let for_coz = COZ_FLAGS.iter().find(|(flag, _)| word.as_deref() == Some(flag));
    let tip = match (for_coz, refusal.kind()) {
        (Some((flag, ours)), _) => Some(format!("for Coz's {flag}, use {ours}")),
        _ if !is_stray => None,
        (_, ErrorKind::UnknownArgument) if has_dashes => Some(
            "only -s, -c, --together and the scope flags take several words; --progress and --plugin can be repeated"
                .into(),
        ),
        _ => Some("to profile a command, put `--` between the options and the command".into()),
    };
    if let Some(tip) = tip {
        refusal.remove(ContextKind::SuggestedArg);
        refusal.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    let _ = refusal.print();
    // rocprof-sys-causal exits with 1 where clap would with 2.
    ExitCode::from(u8::from(refusal.use_stderr()))
}
