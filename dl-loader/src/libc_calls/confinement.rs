//! The calls by which a program confines itself: seccomp filters, and locking all its memory.

use causal_engine::os::{self, recovery};
use causal_engine::{footprint, seccomp};
use libc::{c_int, c_uint, sock_fprog};
use std::ops::Range;

/// Call before a `prctl` with these arguments.
pub unsafe fn before_prctl(option: c_int, mode: usize, program: usize) {
    if option == libc::PR_SET_SECCOMP && (1..=2).contains(&mode) {
        // SAFETY: the operations of `seccomp` are numbered one lower than the modes.
        unsafe { before_seccomp(mode as c_uint - 1, 0, program) }
    }
}

/// Call before a `seccomp` with these arguments. libseccomp makes invalid ones, to learn what the kernel has.
pub unsafe fn before_seccomp(operation: c_uint, flags: c_uint, program: usize) {
    if operation == libc::SECCOMP_SET_MODE_STRICT && flags == 0 {
        seccomp::before_installing(&[]);
    } else if operation == libc::SECCOMP_SET_MODE_FILTER && program != 0 {
        // SAFETY: the program passes a filter.
        unsafe {
            let sock_fprog { len, filter } = (program as *const sock_fprog).read();
            if len > 0 && !filter.is_null() {
                seccomp::before_installing(std::slice::from_raw_parts(filter, len.into()));
            }
        }
    }
}

/// The process's mappings, without the engine's.
fn programs_mappings() -> Option<Vec<Range<u64>>> {
    let mut ours: Vec<_> = footprint::ranges().collect();
    ours.sort_unstable_by_key(|range| range.start);
    let mut theirs = Vec::new();
    let maps = std::fs::read("/proc/self/maps").ok().filter(|_| !ours.is_empty())?;
    for line in String::from_utf8_lossy(&maps).lines().filter(|line| !line.ends_with("[vsyscall]")) {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let (mut start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
        for own in ours.iter().filter(|own| own.start < end) {
            theirs.extend((start < own.start).then_some(start..own.start));
            start = start.max(own.end);
        }
        theirs.extend((start < end).then_some(start..end));
    }
    Some(theirs)
}

/// The kernel refuses to lock everything if all the mappings together pass the limit. Locks the program's one by one,
/// if those alone do not.
fn lock_programs_mappings(flags: c_int) -> Option<()> {
    let mappings = programs_mappings()?;
    let size: u64 = mappings.iter().map(|range| range.end - range.start).sum();
    (size <= os::soft_limit(libc::RLIMIT_MEMLOCK)).then_some(())?;
    let flags = if flags & libc::MCL_ONFAULT != 0 { libc::MLOCK_ONFAULT } else { 0 };
    for Range { start, end } in mappings {
        // SAFETY: the call changes no memory. `mlockall` too passes over what cannot be read in.
        unsafe { libc::mlock2(start as *const _, (end - start) as usize, flags) };
    }
    Some(())
}

/// Makes an `mlockall` through `real`.
pub(super) fn lock_all(flags: c_int, real: impl Fn(c_int) -> c_int) -> c_int {
    let (errno, mut result) = (os::errno(), real(flags));
    if result != 0 && os::errno() == libc::ENOMEM {
        if recovery::guarded(|| lock_programs_mappings(flags)).flatten().is_none() {
            os::set_errno(libc::ENOMEM);
            return result;
        }
        os::set_errno(errno);
        result = if flags & libc::MCL_FUTURE != 0 { real(flags & !libc::MCL_CURRENT) } else { 0 };
    }
    if result == 0 {
        footprint::unlock();
    }
    result
}

interpose! {
    fn prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int = |real| {
        before_prctl(option, a, b);
        real(option, a, b, c, d)
    };
    fn mlockall(flags: c_int) -> c_int = |real| lock_all(flags, |flags| real(flags));
}
