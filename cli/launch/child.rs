//! Starts the profiled command, and stands in for it until it ends.

use super::program::{self, NotRunnable};
use super::witness::Witness;
use super::{Ended, Subject, Waiter, loading, status_line};
use crate::last_resort;
use crate::signals::{self, Signals};
use anyhow::Result;
use causal_engine::Nanos;
use causal_engine::clock::LAG_VARIABLE;
use causal_engine::process::LOADING_VARIABLE;
use nix::unistd::{Pid, getpgid, getpgrp};
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

/// A command that is started afresh for each run.
pub struct Launched {
    /// Its words.
    pub command: Vec<OsString>,
    /// The library to preload.
    pub loader: PathBuf,
    /// The user's own executable, where known.
    pub program: Option<PathBuf>,
}

impl Launched {
    /// The command, with the loader and these variables, unless it would fail to start with them.
    pub fn command(&self, variables: Vec<(String, String)>) -> Command {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        if program::find(&self.command[0]).is_ok_and(|path| program::is_foreign(&path)) {
            return command;
        }
        command.envs(variables).env("ROCPROFSYS_MODE", "causal");
        self.preload(&mut command, &other_preloads());
        if self.program.as_deref().is_some_and(needs_shared_asan) {
            command.env("ASAN_OPTIONS", appended(&variable("ASAN_OPTIONS"), "verify_asan_link_order=0".as_ref()));
        }
        command
    }

    fn preload(&self, command: &mut Command, others: &OsStr) {
        command.env("LD_PRELOAD", appended(others, self.loader.as_ref()));
        command.env(OsStr::from_bytes(LAG_VARIABLE.0.to_bytes()), "0".repeat(LAG_VARIABLE.1));
        // Programs that were linked against rocprof-sys's annotation libraries find ours, if they find no others.
        let libraries = self.loader.parent().unwrap_or(&self.loader);
        command.env("LD_LIBRARY_PATH", appended(&variable("LD_LIBRARY_PATH"), libraries.as_ref()));
    }

    /// Makes it ready to be profiled, which takes a few milliseconds.
    pub fn calibrated(self) -> impl Subject {
        Calibrated { loading: loading::cost(|command| self.preload(command, "".as_ref())), launched: self }
    }
}

struct Calibrated {
    launched: Launched,
    loading: Nanos,
}

impl Subject for Calibrated {
    fn start(&self, variables: Vec<(String, String)>, signals: Signals) -> Result<Waiter> {
        let mut command = self.launched.command(variables);
        command.env(OsStr::from_bytes(LOADING_VARIABLE.to_bytes()), self.loading.to_string());
        spawn(command, signals)
    }
}

/// Starts a command with the signal state that the launcher inherited.
pub fn spawn(mut command: Command, signals: Signals) -> Result<Waiter> {
    // systemd names the one process that is to send heartbeats. Without a name, any may.
    if variable("WATCHDOG_PID") == *std::process::id().to_string() {
        command.env_remove("WATCHDOG_PID");
    }
    let witness = Witness::ahead_of(&mut command);
    signals.restore_in(&mut command);
    let child = command.spawn().map_err(|cause| NotRunnable::new(command.get_program(), cause))?;
    last_resort::started(child.id());
    Ok(Box::new(move || relay(child, witness, signals)))
}

/// Passes signals on until the child ends.
fn relay(mut child: Child, mut witness: Witness, signals: Signals) -> Ended {
    let mut interruption = None;
    loop {
        if let Some((status, was_killed)) = last_resort::ending(child.id()) {
            let _ = child.wait();
            return Ended { status, last: was_killed || interruption.is_some(), lingers: false };
        }
        let Some(signal) = signals.next(Duration::from_secs(1)).filter(|signal| signal.number != libc::SIGCHLD) else {
            continue;
        };
        let in_our_group = getpgid(Some(Pid::from_raw(child.id().cast_signed()))) == Ok(getpgrp());
        if !(witness.saw(signal) && in_our_group) {
            signals::send(child.id(), signal.number);
        }
        if signals::interrupts(signal.number) {
            interruption = Some(signal.number);
        } else if signal.number == libc::SIGTSTP {
            status_line::without(|| signals.suspend());
        }
    }
}

fn variable(name: &str) -> OsString {
    env::var_os(name).unwrap_or_default()
}

/// `LD_PRELOAD` without rocprof-sys's loader or another build of ours, which would wrap every call twice.
fn other_preloads() -> OsString {
    let present = variable("LD_PRELOAD");
    let is_loader = |entry: &OsStr| {
        Path::new(entry).file_name().is_some_and(|name| name.as_bytes().starts_with(b"librocprof-sys-dl.so"))
    };
    let entries = present.as_bytes().split(|byte| b": ".contains(byte)).map(OsStr::from_bytes);
    entries.filter(|entry| !entry.is_empty() && !is_loader(entry)).collect::<Vec<_>>().join(":".as_ref())
}

fn appended(list: &OsStr, entry: &OsStr) -> OsString {
    if list.is_empty() { entry.into() } else { [list, entry].join(":".as_ref()) }
}

/// gcc's AddressSanitizer ends the program if any library is loaded before its own.
fn needs_shared_asan(program: &Path) -> bool {
    // Linkers put the names of needed libraries near the start of the file.
    const HEAD: u64 = 4 << 20;
    let mut head = Vec::new();
    File::open(program).and_then(|file| file.take(HEAD).read_to_end(&mut head)).is_ok()
        && regex::bytes::Regex::new(r"\x00libasan\.so").is_ok_and(|name| name.is_match(&head))
}
