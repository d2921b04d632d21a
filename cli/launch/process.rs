//! A process that is not the launcher's child, as `/proc` shows it.

use nix::unistd::Pid;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// A living process.
#[derive(Clone, Copy)]
pub struct Process {
    /// Its ID.
    pub pid: Pid,
    /// Its parent's.
    pub parent: Pid,
    /// When it started, which tells it from a later process with its PID.
    started: u64,
}

impl Process {
    /// The process with this ID, unless it has ended.
    pub fn look_up(pid: Pid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // proc_pid_stat(5) numbers the fields from 1; the second is a name that may hold anything.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3).copied();
        // A main thread that has exited before the others shows as a zombie too.
        if field(3)? == "Z" && field(20)? == "1" {
            return None;
        }
        Some(Self { pid, parent: Pid::from_raw(field(4)?.parse().ok()?), started: field(22)?.parse().ok()? })
    }

    /// Whether it has yet to end.
    pub fn is_alive(self) -> bool {
        Self::look_up(self.pid).is_some_and(|now| now.started == self.started)
    }

    /// Its command, which it may have rewritten.
    pub fn command(self) -> Vec<OsString> {
        let words = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        let end = words.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        words[..end].split(|&byte| byte == 0).map(|word| OsStr::from_bytes(word).into()).collect()
    }

    /// The environment that it started with.
    pub fn environment(self) -> BTreeMap<String, String> {
        let text = fs::read(format!("/proc/{}/environ", self.pid)).unwrap_or_default();
        let text = String::from_utf8_lossy(&text);
        text.split('\0').filter_map(|it| it.split_once('=')).map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// The path of its executable, where there may be another by now.
    pub fn executable(self) -> Option<PathBuf> {
        let link = fs::read_link(format!("/proc/{}/exe", self.pid)).ok()?;
        let name = link.as_os_str().as_bytes();
        Some(OsStr::from_bytes(name.strip_suffix(b" (deleted)").unwrap_or(name)).into())
    }
}
