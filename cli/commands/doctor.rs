//! `doctor`: finds what would keep a run from giving an answer, without making one.

use crate::assets::Unpacked;
use crate::launch::program;
use crate::output;
use crate::settings::{self, Settings};
use anyhow::Result;
use causal_coordinator::{perf_status, symbols};
use clap::{Arg, ArgMatches, Command, ValueHint, value_parser};
use std::ffi::{OsStr, OsString};

/// What one check found.
enum Check {
    Fine(String),
    /// A run works, but less well.
    Limit(String),
    /// A run would give nothing.
    Problem(String),
}

/// The subcommand's arguments.
pub fn command() -> Command {
    Command::new("doctor").about("Check that this machine, and a program, can be profiled").arg(
        Arg::new("program")
            .value_name("PROGRAM")
            .help("The executable to check; it is not run")
            .value_hint(ValueHint::ExecutablePath)
            .value_parser(value_parser!(OsString)),
    )
}

/// Prints the checks. The exit status is 1 if any found a problem.
pub fn run(matches: &ArgMatches) -> Result<u8> {
    let mut checks = vec![libraries(), sampling()];
    checks.extend(configuration());
    if let Some(word) = matches.get_one::<OsString>("program") {
        checks.extend(executable(word).unwrap_or_else(|cause| vec![Check::Problem(cause.to_string())]));
    }
    for check in &checks {
        let (label, text) = match check {
            Check::Fine(text) => ("ok", text),
            Check::Limit(text) => ("warning", text),
            Check::Problem(text) => ("problem", text),
        };
        output::print(format!("{label:8} {}\n", output::plain_lines(text)))?;
    }
    Ok(checks.iter().any(|check| matches!(check, Check::Problem(_))).into())
}

fn libraries() -> Check {
    match Unpacked::new() {
        Ok(unpacked) => Check::Fine(format!("the libraries and headers are in {}", unpacked.home.path.display())),
        Err(cause) => Check::Problem(format!("{cause:#}")),
    }
}

fn sampling() -> Check {
    match perf_status() {
        Ok(()) => Check::Fine("perf events are allowed".into()),
        Err(cause) => Check::Limit(format!("runs will sample with the coarser timer: {cause}")),
    }
}

fn configuration() -> Vec<Check> {
    match Settings::default().load(&settings::environment(), &[]) {
        Ok(warnings) if warnings.is_empty() => vec![Check::Fine("the settings are valid".into())],
        Ok(warnings) => warnings.into_iter().map(Check::Limit).collect(),
        Err(cause) => vec![Check::Problem(format!("{cause:#}"))],
    }
}

fn executable(word: &OsStr) -> Result<Vec<Check>> {
    let path = program::find(word)?;
    let inspection = symbols::inspect(&path)?;
    let name = path.display();
    if inspection.is_script {
        return Ok(vec![Check::Limit(format!(
            "{name} is a script; the programs that it starts are profiled, so check those"
        ))]);
    }
    let loading = program::obstacle(&path, &inspection);
    let debug_info = match program::missing_debug_info(&path, &inspection) {
        None => Check::Fine(format!("{name} has debug info")),
        Some(lack) => Check::Limit(lack),
    };
    let progress = if inspection.marks_progress {
        Check::Fine(format!("{name} marks progress"))
    } else {
        Check::Fine(format!(
            "{name} has no progress point of its own, so its replies, its data or its work will be counted"
        ))
    };
    Ok(vec![
        loading.map_or_else(|| Check::Fine(format!("the profiler can be loaded into {name}")), Check::Problem),
        debug_info,
        progress,
    ])
}
