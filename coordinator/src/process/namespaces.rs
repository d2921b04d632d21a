//! Compares another process's namespaces with ours, and enters that in which its segments are numbered.

use nix::sched::{CloneFlags, setns};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// What tells a file from all others.
pub fn identity(path: impl AsRef<Path>) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

/// Whether a process is in our namespace of this kind. A kernel that lacks the kind has no file for either.
pub fn is_shared(process: u32, kind: &str) -> bool {
    identity(format!("/proc/{process}/ns/{kind}")) == identity(format!("/proc/thread-self/ns/{kind}"))
}

/// The way into a process's IPC namespace.
pub struct Entrance {
    ipc: File,
    user: Option<File>,
}

impl Entrance {
    pub fn of(process: u32) -> io::Result<Entrance> {
        let open = |kind| File::open(format!("/proc/{process}/ns/{kind}"));
        Ok(Entrance { ipc: open("ipc")?, user: open("user").ok() })
    }

    /// Moves this thread there for good, with system calls alone. A user without privilege has the right only inside a
    /// user namespace of their own, which a process can enter while it has one thread.
    pub fn enter(&self) -> nix::Result<()> {
        setns(&self.ipc, CloneFlags::CLONE_NEWIPC).or_else(|refusal| {
            setns(self.user.as_ref().ok_or(refusal)?, CloneFlags::CLONE_NEWUSER)?;
            setns(&self.ipc, CloneFlags::CLONE_NEWIPC)
        })
    }
}
