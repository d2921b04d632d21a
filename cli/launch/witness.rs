//! Tells a signal for the whole process group from one for the launcher alone.
//!
//! The program has had the first kind already, and must not get it twice. Nothing in a signal says which kind it is,
//! so an idle process sits in the group with signals blocked: what is pending there went to the group.

use crate::signals::{self, Received};
use nix::sys::signal::SigSet;
use std::os::unix::process::CommandExt;
use std::process::{self, Child, Command, Stdio};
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
    /// Starts watching before `command` runs, so as to miss no signal that the program has handled. The command's
    /// process gives itself those that the group had before it joined, while it still has the launcher's mask.
    pub fn ahead_of(command: &mut Command) -> Self {
        let idler = Idler::spawn();
        if let Some(id) = idler.as_ref().map(|idler| idler.0.id()) {
            let catch_up = move || {
                let missed = pending_in(id).unwrap_or(0) & !pending_in(process::id()).unwrap_or(0);
                (0..64).filter(|bit| missed >> bit & 1 != 0).for_each(|bit| signals::send(process::id(), bit + 1));
                Ok(())
            };
            // SAFETY: the closure makes system calls and allocates, and glibc's `fork` leaves the allocator usable.
            unsafe { command.pre_exec(catch_up) };
        }
        Self { idler, seen: 0 }
    }

    /// Whether the rest of the group got this signal too.
    pub fn saw(&mut self, signal: Received) -> bool {
        let bit = 1 << (signal.number - 1);
        if self.seen & bit == 0 {
            thread::sleep(DELIVERY);
            let Some(pending) = self.idler.as_ref().and_then(Idler::pending) else { return signal.from_kernel };
            if pending != 0 {
                self.seen |= pending | self.renew();
            }
        }
        let seen = self.seen & bit != 0;
        self.seen &= !bit;
        seen
    }

    /// Replaces the idler, as only a new process has nothing pending. Returns the signals that the old one alone had.
    fn renew(&mut self) -> u64 {
        let old = std::mem::replace(&mut self.idler, Idler::spawn());
        let [before, since] = [&old, &self.idler].map(|idler| idler.as_ref().and_then(Idler::pending).unwrap_or(0));
        before & !since
    }
}

/// One bit for each signal that is pending for a whole process.
fn pending_in(process: u32) -> Option<u64> {
    let status = fs::read(format!("/proc/{process}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("ShdPnd:"))?.trim(), 16).ok()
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
        pending_in(self.0.id())
    }
}

impl Drop for Idler {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::process::ExitStatusExt;

    #[test]
    fn a_signal_between_the_witness_and_the_program_is_not_lost() {
        let mut command = Command::new("true");
        let witness = Witness::ahead_of(&mut command);
        signals::send(witness.idler.as_ref().unwrap().0.id(), libc::SIGUSR1);
        assert_eq!(command.status().unwrap().signal(), Some(libc::SIGUSR1));
    }
}
