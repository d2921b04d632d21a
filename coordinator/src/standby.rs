//! Finds the dormant engine in a process that `standby` started, and takes its region over.

use causal_engine::shared::Mapping;
use nix::unistd::geteuid;
use std::fs;
use std::sync::atomic::Ordering::Relaxed;

/// Why a process cannot be attached to.
#[derive(Debug, thiserror::Error)]
pub enum AttachError {
    /// There is no such process.
    #[error("there is no process {0}; check its ID with ps")]
    Gone(u32),
    /// It is another user's.
    #[error("process {0} belongs to user {1}, and only that user can attach to it")]
    Foreign(u32, u32),
    /// The kernel hides its memory map.
    #[error(
        "process {0} has made itself undumpable or has changed its user, so its memory map is hidden; attach to the process that started it"
    )]
    Hidden(u32),
    /// It has no dormant engine of this build.
    #[error(
        "process {0} was not started for profiling, or was started by another build of the profiler; start it with `rocprofsys-causal standby -- COMMAND`, and attach again"
    )]
    Unprepared(u32),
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
    /// Looks at a process. `token` stands for this build of the profiler.
    pub fn find(process: u32, token: u64) -> Result<Standby, AttachError> {
        let read = |name| {
            fs::read(format!("/proc/{process}/{name}")).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        let status = read("status").map_err(|_| AttachError::Gone(process))?;
        // The real, effective, saved and file-system IDs.
        let users = status.lines().find_map(|line| line.strip_prefix("Uid:")).unwrap_or_default();
        let user = users.split_whitespace().nth(1).and_then(|id| id.parse().ok());
        // A daemon that has given up its privileges is still its starter's to attach to.
        let foreign = || user.filter(|&id| id != geteuid().as_raw()).map(|user| AttachError::Foreign(process, user));
        // A segment's number stands where a file's inode would.
        let maps = read("maps").map_err(|_| foreign().unwrap_or(AttachError::Hidden(process)))?;
        let mut segments = maps
            .lines()
            .filter(|line| line.contains(" /SYSV"))
            .filter_map(|line| line.split_whitespace().nth(4)?.parse().ok());
        let segment = segments.find(|&segment| Mapping::of_standby(segment, token).is_some());
        Ok(Standby {
            process,
            segment: segment.ok_or_else(|| foreign().unwrap_or(AttachError::Unprepared(process)))?,
            token,
        })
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

    fn is_mapped_by(&self, process: u32) -> bool {
        Standby::find(process, self.token).is_ok_and(|other| other.segment == self.segment)
    }
}

/// Whether this process may make the segment that a standby needs. Trying it does no harm.
pub fn can_stand_by() -> bool {
    crate::perf_access::succeeds_in_a_child(|| causal_engine::shared::standby::make_segment().is_ok()).unwrap_or(false)
}
