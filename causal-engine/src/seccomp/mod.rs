//! Gets out of the way of a seccomp filter before the program installs it.

mod filter;

pub use filter::{Call, allows};

use crate::shared::Shared;
use crate::stand_down::{give_up_perf, stand_down};
use crate::{life, os, run, timers};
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
];

/// What it asks besides where it uses perf events.
pub const PERF_CALLS: &[Call] = &[any(libc::SYS_perf_event_open), any(libc::SYS_ioctl)];

/// What it can do without: learning when a message came from another host, reading another thread's Python frames,
/// looking at a program before it is started, and keeping the program's timers and limits to its clocks.
pub const OPTIONAL_CALLS: &[Call] = &[
    any(libc::SYS_access),
    with(libc::SYS_clone, &[(0, os::bare_thread::FLAGS)]),
    any(libc::SYS_exit),
    any(libc::SYS_getdents64),
    any(libc::SYS_geteuid),
    any(libc::SYS_getitimer),
    any(libc::SYS_getuid),
    any(libc::SYS_ioctl),
    any(libc::SYS_kill),
    any(libc::SYS_lseek),
    any(libc::SYS_poll),
    any(libc::SYS_ppoll),
    any(libc::SYS_pread64),
    any(libc::SYS_preadv2),
    any(libc::SYS_process_vm_readv),
    any(libc::SYS_recvmsg),
    any(libc::SYS_setitimer),
    any(libc::SYS_setsockopt),
    any(libc::SYS_timer_gettime),
    any(libc::SYS_timerfd_gettime),
    any(libc::SYS_timerfd_settime),
];

/// Those that the dynamic loader makes too, as any program starts.
const CALLS_OF_LOADING: &[c_long] = &[
    libc::SYS_access,
    libc::SYS_close,
    libc::SYS_newfstatat,
    libc::SYS_openat,
    libc::SYS_pread64,
    libc::SYS_prlimit64,
    libc::SYS_read,
];

/// Why a process is not profiled.
pub(crate) const CONFINED: &str =
    "its seccomp filter forbids system calls that the profiler makes. To profile it, run it without its sandbox.";

/// Call before `filter` is installed. The strict mode is the empty filter, which allows nothing.
pub fn before_installing(filter: &[sock_filter]) {
    life::after_fork();
    // A new keeper is under the filter too.
    timers::dismiss_keeper();
    let allows_all = |calls: &[Call]| calls.iter().all(|call| allows(filter, call));
    // A `vfork` child has its parent's memory, and must leave that as it is.
    let is_borrowed = run::shared().is_some() && !run::is_own_process();
    match run::shared() {
        Some(shared) if !allows_all(CALLS) => {
            let filters = os::filters::in_force().and_then(|(_, count)| count).unwrap_or(0) + 1;
            let fewest = |known| Some(if known == 0 { filters } else { filters.min(known) });
            let _ = shared.counters.confining_filters.fetch_update(Relaxed, Relaxed, fewest);
            stand_down(CONFINED);
        }
        Some(shared) if !allows_all(PERF_CALLS) => give_up_perf(shared),
        Some(shared) => {
            let count = filter_count();
            let _ = shared.counters.tried_filters.compare_exchange(count, count + 1, Relaxed, Relaxed);
        }
        None => {}
    }
    if !is_borrowed {
        avoid(|call| !allows(filter, call));
    }
}

/// Has those of the engine's calls fail, without being made, that may be punished.
fn avoid(may_be_punished: impl Fn(&Call) -> bool) {
    let calls = CALLS.iter().chain(PERF_CALLS).chain(OPTIONAL_CALLS);
    calls.filter(|call| may_be_punished(call)).for_each(|call| os::forbid(call.number));
    if may_be_punished(&any(libc::SYS_prlimit64)) {
        os::limits::freeze();
    }
}

/// Keeps a process that does not join the run to the calls that it has survived.
pub(crate) fn avoid_untried_calls() {
    avoid(|call| !CALLS_OF_LOADING.contains(&call.number));
    os::limits::freeze();
}

/// Whether a new program may have inherited a filter that made another stand down. Makes only calls that the dynamic
/// loader has just made.
pub(crate) fn may_be_confined(shared: &Shared) -> bool {
    let confining = shared.counters.confining_filters.load(Relaxed);
    let may_have_it = |(has_any, count): (bool, Option<u64>)| has_any && count.is_none_or(|count| count >= confining);
    confining != 0 && os::filters::in_force().is_none_or(may_have_it)
}

/// How many filters the calling thread has. Before Linux 5.9 any number counts as one, and so does an unknown one.
pub fn filter_count() -> u64 {
    os::filters::count().unwrap_or(1)
}
