//! Gets out of the way of a seccomp filter before the program installs it.

mod filter;

pub use filter::{Call, allows};

use crate::shared::Shared;
use crate::stand_down::{give_up_perf, stand_down};
use crate::{life, os, run};
use libc::{c_long, sock_filter};
use std::sync::atomic::Ordering::Relaxed;

const fn any(number: c_long) -> Call {
    Call { number, known: &[] }
}

const fn with(number: c_long, known: &'static [(usize, i32)]) -> Call {
    Call { number, known }
}

/// What the engine asks of the kernel, as it joins a run and afterwards.
pub const CALLS: &[Call] = &[
    any(libc::SYS_clock_gettime),
    any(libc::SYS_clock_nanosleep),
    any(libc::SYS_close),
    any(libc::SYS_fcntl),
    any(libc::SYS_futex),
    any(libc::SYS_getpeername),
    any(libc::SYS_getpid),
    any(libc::SYS_getrusage),
    any(libc::SYS_getsockname),
    any(libc::SYS_getsockopt),
    any(libc::SYS_gettid),
    with(libc::SYS_madvise, &[(2, libc::MADV_WIPEONFORK)]),
    with(libc::SYS_mmap, &[(2, libc::PROT_READ | libc::PROT_WRITE)]),
    with(libc::SYS_mprotect, &[(2, libc::PROT_NONE)]),
    any(libc::SYS_munlock),
    any(libc::SYS_munmap),
    any(libc::SYS_newfstatat),
    any(libc::SYS_openat),
    with(libc::SYS_prlimit64, &[(0, 0), (2, 0)]),
    any(libc::SYS_read),
    any(libc::SYS_readlink),
    any(libc::SYS_rt_sigaction),
    any(libc::SYS_rt_sigpending),
    any(libc::SYS_rt_sigprocmask),
    any(libc::SYS_rt_sigreturn),
    any(libc::SYS_sched_yield),
    any(libc::SYS_sigaltstack),
    any(libc::SYS_tgkill),
    any(libc::SYS_timer_create),
    any(libc::SYS_timer_delete),
    any(libc::SYS_timer_settime),
    any(libc::SYS_timerfd_gettime),
];

/// What it asks besides where it uses perf events.
pub const PERF_CALLS: &[Call] = &[any(libc::SYS_perf_event_open), any(libc::SYS_ioctl)];

/// What it can do without: learning when a message came from another host, and reading another thread's Python frames.
pub const OPTIONAL_CALLS: &[Call] =
    &[any(libc::SYS_ioctl), any(libc::SYS_process_vm_readv), any(libc::SYS_recvmsg), any(libc::SYS_setsockopt)];

/// Why a process is not profiled.
pub(crate) const CONFINED: &str =
    "its seccomp filter forbids system calls that the profiler makes. To profile it, run it without its sandbox.";

/// Call before `filter` is installed. The strict mode is the empty filter, which allows nothing.
pub fn before_installing(filter: &[sock_filter]) {
    life::after_fork();
    let allows_all = |calls: &[Call]| calls.iter().all(|call| allows(filter, call));
    // A `vfork` child has its parent's memory, and must leave that as it is.
    let is_borrowed = run::shared().is_some() && !run::is_own_process();
    match run::shared() {
        Some(shared) if !allows_all(CALLS) => {
            let filters = filters_in_force().1.unwrap_or(0) + 1;
            let fewest = |known| Some(if known == 0 { filters } else { filters.min(known) });
            let _ = shared.counters.confining_filters.fetch_update(Relaxed, Relaxed, fewest);
            stand_down(CONFINED);
        }
        Some(shared) if !allows_all(PERF_CALLS) => give_up_perf(shared),
        _ => {}
    }
    if !is_borrowed {
        avoid_what_is_forbidden_by(filter);
    }
}

/// Has the engine's calls fail without being made, unless `filter` allows them.
pub(crate) fn avoid_what_is_forbidden_by(filter: &[sock_filter]) {
    CALLS
        .iter()
        .chain(PERF_CALLS)
        .chain(OPTIONAL_CALLS)
        .filter(|call| !allows(filter, call))
        .for_each(|call| os::forbid(call.number));
}

/// Whether a new program may have inherited a filter that made another stand down. Makes only calls that the dynamic
/// loader has just made.
pub(crate) fn may_be_confined(shared: &Shared) -> bool {
    let confining = shared.counters.confining_filters.load(Relaxed);
    confining != 0 && matches!(filters_in_force(), (true, count) if count.is_none_or(|count| count >= confining))
}

/// How many filters the process has. Before Linux 5.9, any number counts as one.
pub fn filter_count() -> u64 {
    let (has_any, count) = filters_in_force();
    count.unwrap_or(has_any.into())
}

/// Whether the process has a filter, and from Linux 5.9 on, how many.
fn filters_in_force() -> (bool, Option<u64>) {
    let mut buffer = [0; 4096];
    let status = os::read_start(c"/proc/self/status", &mut buffer);
    let field = |name: &[u8]| {
        let value = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(name))?;
        str::from_utf8(value).ok()?.trim().parse::<u64>().ok()
    };
    (field(b"Seccomp:") != Some(0), field(b"Seccomp_filters:"))
}
