//! Finds the dormant engine in a process that `standby` started, and takes its region over.
//!
//! A segment's number means something only in one IPC namespace, and two standbys may have the same. So a region is taken
//! for a process's only if it lists that process.

use crate::perf_access::succeeds_in_a_child;
use crate::process::maps;
use crate::process::namespaces::{Entrance, identity, is_shared};
use causal_engine::shared::Mapping;
use causal_engine::shared::standby::has_member;
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::{Pid, geteuid};
use std::fs;
use std::sync::atomic::Ordering::Relaxed;

/// Why a process cannot be attached to.
#[derive(Debug, thiserror::Error)]
pub enum AttachError {
    /// There is no such process.
    #[error("there is no process {0}; check its ID with ps")]
    Gone(u32),
    /// It is another user's.
    #[error("process {0} belongs to user {1}, and only that user or root can attach to it")]
    Foreign(u32, u32),
    /// The kernel hides its memory map.
    #[error(
        "process {0} has made itself undumpable, has changed its user or is in a sandbox, so its memory map is hidden; attach as root, or to the process that started it"
    )]
    Hidden(u32),
    /// It has no dormant engine of this build.
    #[error(
        "process {0} was not started for profiling, or was started by another build of the profiler; start it with `rocprofsys-causal standby -- COMMAND`, and attach again"
    )]
    Unprepared(u32),
    /// Its region holds process IDs and paths that mean something else here.
    #[error(
        "process {0} is in a container, with process IDs or a root folder of its own; attach from inside, with `nsenter -t {0} -a rocprofsys-causal attach {1}` or your container tool's `exec`"
    )]
    Contained(u32, u32),
    /// Its segments cannot be reached.
    #[error(
        "process {0} is in another IPC namespace, which this user may not enter; attach as root, or start it without one (PrivateIPC=no, --ipc=host)"
    )]
    Apart(u32),
    /// Another coordinator has it.
    #[error("process {0} is being profiled already, by process {1}; wait for that to end")]
    Taken(u32, u32),
    /// The program wrote over the region.
    #[error("process {0} has overwritten memory of the profiler's; start it again")]
    Damaged(u32),
}

/// A process whose engine is standing by.
#[derive(Clone, Debug)]
pub struct Standby {
    /// Its ID.
    pub process: u32,
    segment: i32,
    token: u64,
}

impl Standby {
    /// Looks at a process, and moves this thread to its IPC namespace. Call it before any other thread is started.
    /// `token` stands for this build of the profiler.
    pub fn find(process: u32, token: u64) -> Result<Standby, AttachError> {
        let status = fs::read(format!("/proc/{process}/status")).map_err(|_| AttachError::Gone(process))?;
        let status = String::from_utf8_lossy(&status);
        let numbers = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
            line.split_whitespace().filter_map(|number| number.parse::<u32>().ok())
        };
        // The real, effective, saved and file-system IDs.
        let stranger = numbers("Uid:").nth(1).filter(|&user| user != geteuid().as_raw() && !geteuid().is_root());
        // A daemon that has given up its privileges is still its starter's to attach to.
        let unless_foreign = |error| stranger.map_or(error, |user| AttachError::Foreign(process, user));
        let segments = segments_of(process).ok_or_else(|| unless_foreign(AttachError::Hidden(process)))?;
        if segments.is_empty() {
            return Err(unless_foreign(AttachError::Unprepared(process)));
        }
        let has_other_files = !is_shared(process, "mnt") && identity(format!("/proc/{process}/root")) != identity("/");
        if has_other_files || !is_shared(process, "pid") {
            return Err(AttachError::Contained(process, numbers("NSpid:").next_back().unwrap_or(process)));
        }
        let look = || segments.iter().copied().find(|&segment| has_member(segment, token, process));
        if !is_shared(process, "ipc") {
            enter_if(process, || look().is_some()).ok_or(AttachError::Apart(process))?;
        }
        let segment = look().ok_or_else(|| unless_foreign(AttachError::Unprepared(process)))?;
        Ok(Standby { process, segment, token })
    }

    /// Becomes its one coordinator, until the result is released.
    pub(crate) fn take_over(&self) -> Result<Mapping, AttachError> {
        let shared = Mapping::of_standby(self.segment, self.token).ok_or(AttachError::Gone(self.process))?;
        if !shared.is_intact() {
            return Err(AttachError::Damaged(self.process));
        }
        // One that was killed has left its ID behind.
        let claim = |holder| (holder == 0 || !self.is_mapped_by(holder)).then(std::process::id);
        let taken = shared.settings.coordinator.fetch_update(Relaxed, Relaxed, claim);
        taken.map_err(|holder| AttachError::Taken(self.process, holder))?;
        shared.board.suspend();
        shared.start_over();
        shared.processes.retain(|process| fs::exists(format!("/proc/{process}")).unwrap_or(true));
        Ok(shared)
    }

    /// A process whose map is hidden, as root's is, is taken at its word for as long as it lives.
    fn is_mapped_by(&self, process: u32) -> bool {
        let exists = || i32::try_from(process).is_ok_and(|id| kill(Pid::from_raw(id), None) != Err(Errno::ESRCH));
        segments_of(process).map_or_else(exists, |segments| segments.contains(&self.segment))
    }
}

fn segments_of(process: u32) -> Option<Vec<i32>> {
    Some(maps::of(process).ok()?.iter().filter_map(maps::Mapped::segment).collect())
}

/// Enters a process's IPC namespace if its region `is_there`: it may have left ours after it had made that. There is no
/// way back, so children look first. Nothing if the namespace is closed to us.
fn enter_if(process: u32, is_there: impl Fn() -> bool) -> Option<()> {
    let entrance = Entrance::of(process).ok()?;
    if succeeds_in_a_child(|| entrance.enter().is_ok() && is_there()).ok()? {
        entrance.enter().ok()
    } else {
        succeeds_in_a_child(|| entrance.enter().is_ok()).ok()?.then_some(())
    }
}

/// Whether this process may make the segment that a standby needs. Trying it does no harm.
pub fn can_stand_by() -> bool {
    succeeds_in_a_child(|| causal_engine::shared::standby::make_segment().is_ok()).unwrap_or(false)
}
