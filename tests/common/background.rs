//! A command that runs while the test acts on it.

use super::{Finished, Sandbox, wait_until};
use nix::sys::signal::{SigHandler, Signal, kill, killpg, signal};
use nix::unistd::Pid;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};

/// A command in a process group of its own, which is killed if the test fails.
pub struct Background {
    child: Option<Child>,
    stdout: BufReader<ChildStdout>,
    pub pid: Pid,
}

impl Background {
    pub fn start(command: &mut Command) -> Self {
        // A shell starts its background jobs, which these tests may be, with SIGINT ignored.
        // SAFETY: the default disposition runs no code, and setting it is allowed between fork and exec.
        unsafe { command.pre_exec(|| Ok(signal(Signal::SIGINT, SigHandler::SigDfl).map(drop)?)) };
        let mut child = command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (stdout, pid) = (BufReader::new(child.stdout.take().unwrap()), Pid::from_raw(child.id().cast_signed()));
        Self { child: Some(child), stdout, pid }
    }

    /// The next line of its stdout.
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    /// Signals the command alone.
    pub fn signal(&self, signal: Signal) {
        kill(self.pid, signal).unwrap();
    }

    /// Signals its whole group, as a terminal does.
    pub fn signal_group(&self, signal: Signal) {
        killpg(self.pid, signal).unwrap();
    }

    /// Waits for the command, and for all that share its output.
    pub fn finish(mut self) -> Finished {
        let mut finished = Finished::from(self.child.take().unwrap().wait_with_output().unwrap());
        self.stdout.read_to_string(&mut finished.stdout).unwrap();
        finished
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = killpg(self.pid, Signal::SIGKILL);
            let _ = child.wait();
        }
    }
}

impl Sandbox {
    /// The number of experiments of each run so far.
    pub fn experiments(&self) -> Vec<usize> {
        let runs = causal_analysis::read::read_paths(&[self.output()]).unwrap_or_default().runs;
        runs.iter().map(|run| run.experiments.len()).collect()
    }

    /// Waits until there are `runs` runs with at least `experiments` each.
    #[track_caller]
    pub fn await_experiments(&self, runs: usize, experiments: usize) {
        let enough = || self.experiments().iter().filter(|&&count| count >= experiments).count() >= runs;
        wait_until("the journal had enough experiments", enough);
    }
}
