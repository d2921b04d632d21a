//! Limits on resources, as the program would have them alone.

use super::time_limits::is_mapped;
use causal_engine::os::limits::{self, Limit};
use causal_engine::os::{self, Outcome};
use causal_engine::{cpu_limit, run};
use libc::{c_int, c_long, c_uint, pid_t};

/// Sets a limit if a new one is given, and returns the old one. Nothing if the program's own call will do.
fn disguised(process: u32, resource: c_uint, new: Option<Limit>) -> Option<Outcome<Limit>> {
    let has_engine = || process == 0 || run::shared().is_some_and(|shared| shared.processes.contains(process));
    match resource {
        libc::RLIMIT_AS | libc::RLIMIT_DATA | libc::RLIMIT_LOCKS => {
            limits::exchange(process, has_engine(), resource, new)
        }
        libc::RLIMIT_CPU if process == 0 || process == os::process_id() => cpu_limit::exchange(new),
        _ => None,
    }
}

/// `prlimit`, of which the other calls are special cases. `real` makes the program's own call.
unsafe fn exchange(
    process: pid_t,
    resource: c_uint,
    new: *const Limit,
    old: *mut Limit,
    real: impl FnOnce() -> c_int,
) -> c_int {
    // The kernel reports a bad address.
    let are_valid = [new, old].iter().all(|limit| limit.is_null() || is_mapped(limit.addr()));
    // SAFETY: it is null or readable.
    let new = || (!new.is_null()).then(|| unsafe { new.read_unaligned() });
    match are_valid.then(|| disguised(process as u32, resource, new())).flatten() {
        None => real(),
        Some(Ok(limit)) => {
            if !old.is_null() {
                // SAFETY: the program has asked for it there.
                unsafe { old.write_unaligned(limit) };
            }
            0
        }
        Some(Err(errno)) => {
            os::set_errno(errno);
            -1
        }
    }
}

/// The same for one of the three system calls.
pub(super) unsafe fn by_number(number: c_long, [a, b, c, d, ..]: [usize; 6], real: impl FnOnce() -> c_int) -> c_int {
    let [process, resource, new, old] = match number {
        libc::SYS_getrlimit => [0, a, 0, b],
        libc::SYS_setrlimit => [0, a, b, 0],
        _ => [a, b, c, d],
    };
    // SAFETY: the arguments are the program's.
    unsafe { exchange(process as pid_t, resource as c_uint, new as _, old as _, real) }
}

interpose! {
    fn getrlimit | getrlimit64 (resource: c_uint, old: *mut Limit) -> c_int = |real|
        exchange(0, resource, std::ptr::null(), old, || real(resource, old));
    fn setrlimit | setrlimit64 (resource: c_uint, new: *const Limit) -> c_int = |real|
        exchange(0, resource, new, std::ptr::null_mut(), || real(resource, new));
    fn prlimit | prlimit64 (process: pid_t, resource: c_uint, new: *const Limit, old: *mut Limit) -> c_int = |real|
        exchange(process, resource, new, old, || real(process, resource, new, old));
}
