//! Output plugins: libraries with the entry points of `rocprofiler_plugin.h`, which are fed the journal's records.
//!
//! A plugin runs in a copy of this executable (see [`host`]) and is fed from a thread, so that one that crashes, exits
//! or dawdles costs no results and delays no experiment. Each record goes out as a line of JSON, and a line comes
//! back: empty for success, else what went wrong.

mod host;

pub use host::serve_if_host;

use causal_analysis::record::Record;
use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// How long one call of the plugin may take.
const PATIENCE: Duration = Duration::from_secs(30);

/// Why a plugin gets no more records.
#[derive(Debug, thiserror::Error)]
#[error("plugin {}: {fault}", .path.display())]
pub struct PluginError {
    path: PathBuf,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{0}")]
    Reported(String),
    #[error("it ended its process ({0}); fix the plugin, or run without --plugin")]
    Died(std::process::ExitStatus),
    #[error("a call did not return within {} s; fix the plugin, or run without --plugin", PATIENCE.as_secs())]
    Hung,
    #[error("cannot run its process: {0}")]
    Process(#[from] io::Error),
}

/// A loaded plugin. Dropping it waits until it has taken every record and been finalised.
pub struct Plugin {
    path: PathBuf,
    feeder: Option<Feeder>,
}

struct Feeder {
    records: Sender<Record>,
    thread: JoinHandle<Result<(), Fault>>,
}

impl Plugin {
    /// Loads and initialises the library at `path`.
    pub fn load(path: &Path) -> Result<Self, PluginError> {
        match Feeder::start(path) {
            Ok(feeder) => Ok(Self { path: path.to_owned(), feeder: Some(feeder) }),
            Err(fault) => Err(PluginError { path: path.to_owned(), fault }),
        }
    }

    /// Queues a record. An error, which comes once, is about an earlier record; later ones are then dropped.
    pub fn write(&mut self, record: &Record) -> Result<(), PluginError> {
        match &self.feeder {
            Some(feeder) if feeder.records.send(record.clone()).is_err() => self.finish(),
            _ => Ok(()),
        }
    }

    fn finish(&mut self) -> Result<(), PluginError> {
        let Some(Feeder { records, thread }) = self.feeder.take() else { return Ok(()) };
        drop(records);
        let result = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        result.map_err(|fault| PluginError { path: self.path.clone(), fault })
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        if let Err(error) = self.finish() {
            eprintln!("rocprofsys-causal: warning: {error}. The journal has every result.");
        }
    }
}

impl Feeder {
    fn start(path: &Path) -> Result<Self, Fault> {
        let mut command = Command::new("/proc/self/exe");
        command.arg0(host::NAME).arg(path);
        let mut host = Host::spawn(command, PATIENCE)?;
        host.answer()?;
        let (records, queue) = mpsc::channel();
        let thread = thread::Builder::new().name("plugin".into()).spawn(move || {
            queue.into_iter().try_for_each(|record| host.send(&record))?;
            host.finalize()
        })?;
        Ok(Self { records, thread })
    }
}

/// The process that holds the plugin.
struct Host {
    process: Child,
    socket: BufReader<UnixStream>,
}

impl Host {
    fn spawn(mut command: Command, patience: Duration) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(patience))?;
        let process = command.stdin(OwnedFd::from(theirs)).spawn()?;
        Ok(Self { process, socket: BufReader::new(ours) })
    }

    fn send(&mut self, record: &Record) -> Result<(), Fault> {
        let line = serde_json::to_string(record).map_err(io::Error::from)? + "\n";
        // If the host has gone, the missing answer says how.
        let _ = self.socket.get_mut().write_all(line.as_bytes());
        self.answer()
    }

    fn finalize(&mut self) -> Result<(), Fault> {
        self.socket.get_ref().shutdown(Shutdown::Write)?;
        self.answer()
    }

    fn answer(&mut self) -> Result<(), Fault> {
        let mut line = String::new();
        match self.socket.read_line(&mut line) {
            Ok(1..) if line == "\n" => Ok(()),
            Ok(1..) => Err(Fault::Reported(line.trim_end().to_owned())),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(Fault::Hung),
            _ => {
                self.process.kill()?;
                Err(Fault::Died(self.process.wait()?))
            }
        }
    }
}

impl Drop for Host {
    /// By its last answer the host has unloaded the plugin and flushed its files, so killing it loses nothing.
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_that_never_answers_is_given_up() {
        let mut silent = Command::new("sleep");
        silent.arg("1000");
        let mut host = Host::spawn(silent, Duration::from_millis(10)).unwrap();
        assert!(matches!(host.answer(), Err(Fault::Hung)));
    }
}
