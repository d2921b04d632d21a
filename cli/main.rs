//! The `rocprofsys-causal` command.

mod arguments;
mod assets;
mod commands;
mod install;
mod launch;
mod output;
mod plugin;
mod private_dir;
mod settings;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use launch::program::NotRunnable;
use std::ffi::OsString;
use std::process::ExitCode;

fn main() -> ExitCode {
    plugin::serve_if_host();
    let words: Vec<OsString> = std::env::args_os().collect();
    let name = words.first().cloned().unwrap_or_default();
    let matches = match arguments::parse(words) {
        Ok(matches) => matches,
        Err(refusal) => return explain(refusal),
    };
    ExitCode::from(commands::run(&matches, &name).unwrap_or_else(|error| {
        // Libraries put the cause in their own message, where the chain of sources would repeat it.
        let mut message = error.to_string();
        for cause in error.chain().skip(1).map(ToString::to_string) {
            if !message.contains(&cause) {
                message += &format!(": {cause}");
            }
        }
        output::error(message);
        error.downcast_ref().map_or(1, NotRunnable::status)
    }))
}

/// Prints help, the version, or what is wrong with the command line.
fn explain(mut refusal: clap::Error) -> ExitCode {
    let lacks_dashes = match (refusal.kind(), refusal.get(ContextKind::InvalidArg)) {
        (ErrorKind::UnknownArgument, Some(ContextValue::String(word))) => !word.starts_with('-'),
        (ErrorKind::MissingRequiredArgument, Some(ContextValue::Strings(missing))) => {
            missing.concat().contains("COMMAND")
        }
        _ => false,
    };
    if lacks_dashes {
        let tip = "to profile a command, put `--` between the options and the command";
        refusal.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    let _ = refusal.print();
    // rocprof-sys-causal exits with 1 where clap would with 2.
    ExitCode::from(u8::from(refusal.use_stderr()))
}
