//! Runs a measured command to its end, without waking up beside it.

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

pub struct Finished {
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// The number that the program printed after `name`.
    pub fn value(&self, name: &str) -> Result<f64> {
        let found = self.stdout.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok());
        found.with_context(|| format!("the program printed no {name}: {}", self.last_words()))
    }

    pub fn last_words(&self) -> &str {
        self.stderr.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it said nothing")
    }
}

/// Runs the command in a process group of its own, which is ended with it or after `limit`.
pub fn run(command: &mut Command, limit: Duration) -> Result<Finished> {
    run_and_show(command, limit, |_| Ok(()))
}

/// The same, and `show` gets its output even if it fails or hangs.
pub fn run_and_show(
    command: &mut Command,
    limit: Duration,
    show: impl FnOnce(&Finished) -> Result<()>,
) -> Result<Finished> {
    // Files, because a stray grandchild would hold a pipe open.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).process_group(0);
    let mut child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let group = Pid::from_raw(child.id() as i32);
    let (ended, has_ended) = mpsc::channel::<()>();
    let watchdog = std::thread::spawn(move || {
        let timed_out = has_ended.recv_timeout(limit) == Err(RecvTimeoutError::Timeout);
        let _ = killpg(group, Signal::SIGKILL);
        timed_out
    });
    let status = child.wait()?;
    drop(ended);
    let timed_out = watchdog.join().unwrap_or(false);
    let finished = Finished { stdout: contents(stdout)?, stderr: contents(stderr)? };
    show(&finished)?;
    ensure!(!timed_out, "it hung, or needs over {:.0} s", limit.as_secs_f64());
    ensure!(status.success(), "{status}: {}", finished.last_words());
    Ok(finished)
}

/// Runs a build step, and returns its output. A failure carries all that it said.
pub fn build(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn contents(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
