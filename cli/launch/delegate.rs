//! `--launcher`: starts a command such as `mpirun` with a launcher before its program, so that every host has one.
//!
//! The outer launcher only steps through the series. Each run's settings travel as arguments of `env`, because a job's
//! launcher need not pass the environment on to other hosts.

use super::{Subject, Waiter, child};
use crate::settings::table::{self, Spec};
use crate::settings::value::Level;
use crate::settings::{Origin, Settings};
use crate::signals::Signals;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

/// Set for the inner launchers, whose settings the outer one has checked and warned of.
pub const MARK: &str = "ROCPROFSYS_LAUNCHER";

/// A command whose program gets a launcher of its own.
pub struct Delegated {
    before: Vec<OsString>,
    launcher: PathBuf,
    program: Vec<OsString>,
}

impl Delegated {
    /// `at` is the index of the program's word, and is not 0.
    pub fn new(command: &[OsString], at: usize) -> Result<Self> {
        let launcher = std::env::current_exe().context("cannot find this executable; leave --launcher out")?;
        Ok(Self { before: command[..at].to_vec(), launcher, program: command[at..].to_vec() })
    }
}

impl Subject for Delegated {
    fn start(&self, variables: Vec<(String, String)>, signals: Signals) -> Result<Waiter> {
        let mut command = Command::new(&self.before[0]);
        command.args(&self.before[1..]).arg("env");
        command.args(variables.iter().map(|(name, value)| format!("{name}={value}")));
        command.arg(&self.launcher).arg("--").args(&self.program);
        child::spawn(command, signals)
    }

    fn has_own_launcher(&self) -> bool {
        true
    }
}

/// The variables that give an inner launcher these settings. It prints the answer only if no run follows.
pub fn variables(settings: &Settings, more_follow: bool) -> Vec<(String, String)> {
    let is_set = |spec: &&&Spec| *settings.origin(spec) != Origin::Default || settings.text(spec) != spec.default;
    let mut variables = settings.exported.clone();
    variables.extend(table::ALL.iter().filter(is_set).map(|spec| (spec.variable(), settings.text(spec).to_owned())));
    let level = match settings.level() {
        Level::Error => "error",
        Level::Warn => "warn",
        Level::Info if more_follow => "warn",
        Level::Info => "info",
        Level::Debug => "debug",
    };
    variables.insert(table::LOG_LEVEL.spec.variable(), level.into());
    variables.insert(table::SUPPRESS_CONFIG.spec.variable(), "true".into());
    variables.insert(MARK.into(), env!("CARGO_BIN_NAME").into());
    variables.into_iter().collect()
}
