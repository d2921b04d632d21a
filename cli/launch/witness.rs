//! Tells a signal for the whole process group from one for the launcher alone.
//!
//! The program has had the first kind already, and must not get it twice. Nothing in a signal says which kind it is,
//! so an idle process sits in the group with signals blocked: what is pending there went to the group.

use super::signals::Received;
use nix::sys::signal::SigSet;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

/// The kernel signals the members of a group one after another, and the launcher may be woken in between.
const DELIVERY: Duration = Duration::from_millis(10);

/// Watches the process group.
pub struct Witness {
    idler: Option<Idler>,
    /// One bit for each signal that the group has had and that the launcher has not yet taken.
    seen: u64,
}

impl Witness {
    /// Starts watching.
    pub fn new() -> Self {
        Self { idler: Idler::spawn(), seen: 0 }
    }

    /// Whether the rest of the group got this signal too.
    pub fn saw(&mut self, signal: Received) -> bool {
        let bit = 1 << (signal.number - 1);
        if self.seen & bit == 0 {
            thread::sleep(DELIVERY);
            let Some(pending) = self.idler.as_ref().and_then(Idler::pending) else { return signal.from_kernel };
            if pending != 0 {
                // Only a new process has nothing pending.
                self.idler = Idler::spawn();
            }
            self.seen |= pending;
        }
        let seen = self.seen & bit != 0;
        self.seen &= !bit;
        seen
    }
}

/// A `cat` that waits on a pipe, so that it ends with the launcher and does not answer to the launcher's name.
struct Idler(Child);

impl Idler {
    fn spawn() -> Option<Self> {
        let mut cat = Command::new("/bin/cat");
        cat.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // SAFETY: the closure only makes a system call, which is allowed between fork and exec.
        unsafe { cat.pre_exec(|| Ok(SigSet::all().thread_block()?)) };
        cat.spawn().ok().map(Self)
    }

    fn pending(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id())).ok()?;
        u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("ShdPnd:"))?.trim(), 16).ok()
    }
}

impl Drop for Idler {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
