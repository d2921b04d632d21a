//! The processes that a command leaves running. The run does not wait for them, since a daemon may never end.

use super::{Local, procfs};
use causal_analysis::words::printable;
use nix::unistd::{Pid, getsid};
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fs, process, thread};

/// A helper that was told to end with the command, or that ends when its pipe closes, gets so many pauses for that.
const GRACE: (usize, Duration) = (20, Duration::from_millis(10));

impl Local<'_> {
    /// The names of the daemons that the command has left. Only a run with no result waits to see what else stays.
    pub fn left_running(&self, has_result: bool) -> Vec<String> {
        if !self.link.has_exited.load(Relaxed) {
            return Vec::new();
        }
        let is_daemon =
            |pid: &u32| getsid(Some(Pid::from_raw(pid.cast_signed()))).is_ok_and(|it| Ok(it) != getsid(None));
        let mut survivors = self.survivors(!has_result);
        if has_result {
            survivors.retain(is_daemon);
        } else {
            // The child of a second fork can be born too late for one look, and its parent be gone.
            survivors.extend(self.survivors(true));
        }
        for _ in 0..GRACE.0 {
            if survivors.is_empty() || survivors.iter().any(is_daemon) {
                break;
            }
            thread::sleep(GRACE.1);
            survivors = self.survivors(true);
        }
        let names = survivors.iter().filter_map(|pid| fs::read(format!("/proc/{pid}/comm")).ok());
        let names: BTreeSet<String> =
            names.map(|name| printable(String::from_utf8_lossy(&name).trim_end()).into()).collect();
        names.into_iter().collect()
    }

    /// A child that has not had a core since its fork has not joined yet, so it takes a search to find.
    fn survivors(&self, searches: bool) -> BTreeSet<u32> {
        let (name, address) = self.environment();
        let variable = format!("{name}={address}");
        let is_told = |pid: &u32| {
            let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            environment.split(|&byte| byte == 0).any(|entry| entry == variable.as_bytes())
        };
        // A server may overwrite its environment. An ID from another PID namespace names some old process in this one.
        let is_younger = |pid: &u32| *pid > process::id();
        let joined = self.link.shared.processes.ids().filter(|pid| is_younger(pid) || is_told(pid));
        let entries = searches.then(|| fs::read_dir("/proc")).into_iter().flatten().flatten().flatten();
        let all = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        all.filter(is_younger).filter(is_told).chain(joined).filter(|&pid| procfs::is_running(pid)).collect()
    }
}
