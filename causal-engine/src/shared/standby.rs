//! A region with no coordinator, which waits in a running program until one attaches.
//!
//! It is a System V segment that is marked for removal at once: it has no file or descriptor that a daemon could close
//! or leave behind, and Linux lets its owner map it by number until its last process ends. So it cannot outlast an `exec`
//! in its only process, and each program that finds none makes one.

use super::region::{SIZE, Shared, identity};
use crate::{Nanos, os};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

/// How the address of a standby begins.
pub(crate) const PREFIX: &str = "standby:";
/// The digits at the end of an address, which number its segment.
pub const DIGITS: usize = 8;

/// What the launcher found out before it became the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// Stands for the profiler's build.
    pub token: u64,
    /// The seccomp filters in force, which allow segments.
    pub filters: u64,
    /// Whether perf events are allowed.
    pub may_use_perf: bool,
    /// -1 until there is one.
    pub segment: i32,
}

impl std::fmt::Display for Address {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Address { token, filters, may_use_perf, segment } = *self;
        write!(out, "{PREFIX}{token:x}:{filters:x}:{}:{segment:0DIGITS$x}", u8::from(may_use_perf))
    }
}

impl Address {
    /// Reads the value of [`super::ADDRESS_VARIABLE`], if that names a standby.
    pub fn parse(text: &[u8]) -> Option<Address> {
        let text = str::from_utf8(text).ok()?.strip_prefix(PREFIX)?;
        text.rsplit(':').next().filter(|digits| digits.len() == DIGITS)?;
        let mut fields = text.split(':').map(|field| u64::from_str_radix(field, 16).ok());
        let mut field = || fields.next().flatten();
        Some(Address { token: field()?, filters: field()?, may_use_perf: field()? != 0, segment: field()? as i32 })
    }

    /// Maps its region for the rest of this process's life, if there is one yet.
    pub(crate) fn find(&self) -> Option<&'static Shared> {
        // SAFETY: it has no preconditions.
        map(self.segment, self.token, Some(unsafe { libc::geteuid() }))
    }

    /// The same, or makes a new one and takes that segment's number. Its clock starts `lag` behind.
    pub(crate) fn open(&mut self, lag: Option<Nanos>) -> Option<&'static Shared> {
        self.find().or_else(|| {
            let (segment, region) = make_segment().ok()?;
            // SAFETY: the segment is as long as `Shared`, for which any bytes are valid.
            let shared = unsafe { region.cast::<Shared>().as_ref() };
            shared.settings.describe_kernel();
            shared.settings.automatic.store(u64::MAX, Relaxed);
            shared.settings.use_perf.store(self.may_use_perf.into(), Relaxed);
            shared.settings.perf_is_forbidden.store((!self.may_use_perf).into(), Relaxed);
            shared.board.suspend();
            lag.into_iter().for_each(|lag| shared.clock.start_behind(lag));
            shared.guards().iter().for_each(|guard| guard.store(identity(self.token), Relaxed));
            self.segment = segment;
            Some(shared)
        })
    }
}

/// Makes and maps a segment of the region's size, which only this user can map.
pub fn make_segment() -> os::Outcome<(i32, NonNull<u8>)> {
    let flags = libc::IPC_CREAT | libc::SHM_NORESERVE | 0o600;
    // SAFETY: the first call touches no memory, and the last has no buffer.
    unsafe {
        let segment = os::syscall(libc::SYS_shmget, [libc::IPC_PRIVATE as usize, SIZE, flags as usize])?;
        let region = attach(segment as i32);
        let _ = os::syscall(libc::SYS_shmctl, [segment, libc::IPC_RMID as usize, 0]);
        Ok((segment as i32, region?))
    }
}

fn attach(segment: i32) -> os::Outcome<NonNull<u8>> {
    // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
    let address = unsafe { os::syscall(libc::SYS_shmat, [segment as usize, 0, 0]) }?;
    NonNull::new(address as *mut u8).ok_or(libc::ENOMEM)
}

/// Whether a segment is a region of this build that a process has joined. It only makes system calls.
pub fn has_member(segment: i32, token: u64, process: u32) -> bool {
    map(segment, token, None).is_some_and(|shared| {
        let is_member = shared.processes.contains(process);
        // SAFETY: `shared` is not used again.
        unsafe { os::unmap(NonNull::from(shared).cast(), SIZE) };
        is_member
    })
}

/// Maps a segment, if it is a region of this build, and made by `creator` if one is given. The kernel lets only its
/// owner and root do so.
pub(super) fn map(segment: i32, token: u64, creator: Option<u32>) -> Option<&'static Shared> {
    // SAFETY: the call writes one `shmid_ds`.
    let status: libc::shmid_ds =
        unsafe { os::fetch(libc::SYS_shmctl, |status| [segment as usize, libc::IPC_STAT as usize, status]) }.ok()?;
    let is_own = creator.is_none_or(|creator| creator == status.shm_perm.cuid);
    let region = (is_own && status.shm_segsz == SIZE).then(|| attach(segment).ok())??;
    // SAFETY: the segment is as long as `Shared`, for which any bytes are valid.
    let shared = unsafe { region.cast::<Shared>().as_ref() };
    if shared.identity.load(Relaxed) != identity(token) {
        // SAFETY: `shared` is not used again.
        unsafe { os::unmap(region, SIZE) };
        return None;
    }
    Some(shared)
}
