//! `syscall`, through which Rust's standard library, parking_lot and C++ atomics wait, and by which a program can make
//! any call behind the other wrappers' back.

use super::clocks::read_clock;
use super::confinement::{before_prctl, before_seccomp, lock_all};
use super::cpu_clocks::{read_times, read_usage};
use super::descriptors::{closing, create, create_pair, outside};
use super::io::{connect_to, input, note_addressee, note_destination, output, take_connection};
use super::raw::forward;
use super::timed_syscalls;
use super::uring::queues;
use crate::succession::{Program, replace};
use causal_engine::channels::Origin;
use causal_engine::os::{self, Action};
use causal_engine::{process, run, signal, timers};
use libc::{c_int, c_long};

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn syscall() {
    enter_wrapper!(dispatch)
}

/// Makes a call as libc's wrapper of it would.
///
/// # Safety
/// It must be the program's own.
pub unsafe extern "C-unwind" fn dispatch(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    let arguments = [a, b, c, d, e, f];
    // SAFETY: the call is the program's own.
    unsafe {
        match number {
            libc::SYS_futex => timed_syscalls::futex(arguments),
            libc::SYS_read | libc::SYS_readv | libc::SYS_recvfrom | libc::SYS_recvmsg | libc::SYS_recvmmsg => {
                input(a as c_int, || forward(number, arguments))
            }
            libc::SYS_write | libc::SYS_writev | libc::SYS_sendmmsg | libc::SYS_sendfile => {
                output(a as c_int, || forward(number, arguments))
            }
            libc::SYS_sendto => {
                note_destination(e as _, f as _);
                output(a as c_int, || forward(number, arguments))
            }
            libc::SYS_sendmsg => {
                note_addressee(b as _);
                output(a as c_int, || forward(number, arguments))
            }
            libc::SYS_accept | libc::SYS_accept4 => {
                take_connection(a as c_int, || forward(number, arguments) as c_int).into()
            }
            libc::SYS_connect => connect_to(a as c_int, b as _, c as _, || forward(number, arguments) as c_int).into(),
            libc::SYS_socketpair => create_pair(d as _, || forward(number, arguments) as c_int).into(),
            libc::SYS_pread64 | libc::SYS_pwrite64 | libc::SYS_fsync | libc::SYS_fdatasync => {
                outside(|| forward(number, arguments))
            }
            libc::SYS_clock_gettime => read_clock(a as c_int, b as _, || forward(number, arguments) as c_int).into(),
            libc::SYS_getrusage => read_usage(a as c_int, b as _, || forward(number, arguments) as c_int).into(),
            libc::SYS_times => read_times(a as _, || forward(number, arguments)),
            libc::SYS_kill | libc::SYS_tgkill => {
                process::before_signalling();
                forward(number, arguments)
            }
            libc::SYS_prctl => {
                before_prctl(a as c_int, b, c);
                forward(number, arguments)
            }
            libc::SYS_seccomp => {
                before_seccomp(a as u32, b as u32, c);
                forward(number, arguments)
            }
            libc::SYS_mlockall => {
                lock_all(a as c_int, |flags| forward(number, [flags as usize, 0, 0, 0, 0, 0]) as c_int).into()
            }
            // Programs reset every signal like this before an `exec`.
            libc::SYS_rt_sigaction
                if a as c_int == os::SIGNAL
                    && signal::change_raw_action(
                        (b as *const Action).as_ref().copied(),
                        (c as *mut Action).as_mut(),
                    ) =>
            {
                0
            }
            // As in the C library, the sampling signal cannot be blocked.
            libc::SYS_rt_sigprocmask
                if run::shared().is_some() && a as c_int != libc::SIG_UNBLOCK && os::is_readable(b as u64) =>
            {
                let mask = (b as *const u64).read_unaligned() & !os::bit(os::SIGNAL);
                forward(number, [a, &raw const mask as usize, c, d, e, f])
            }
            libc::SYS_execve => replace(Program::Path(a as _), c as _, |c| forward(number, [a, b, c as _, d, e, f])),
            libc::SYS_execveat => {
                replace(Program::At(a as _, b as _), d as _, |d| forward(number, [a, b, c, d as _, e, f]))
            }
            libc::SYS_getrlimit | libc::SYS_setrlimit | libc::SYS_prlimit64 => {
                super::limits::by_number(number, arguments, || forward(number, arguments) as c_int).into()
            }
            libc::SYS_eventfd2 => create(Origin::Event, || forward(number, arguments) as c_int).into(),
            libc::SYS_open
            | libc::SYS_openat
            | libc::SYS_openat2
            | libc::SYS_dup
            | libc::SYS_socket
            | libc::SYS_memfd_create
            | libc::SYS_pidfd_open
            | libc::SYS_perf_event_open => create(Origin::Unknown, || forward(number, arguments) as c_int).into(),
            libc::SYS_io_uring_setup => {
                let fd = create(Origin::Unknown, || forward(number, arguments) as c_int);
                if fd >= 0 && run::shared().is_some() {
                    queues::set_up(fd, (b as *const queues::Parameters).read_unaligned());
                }
                fd.into()
            }
            libc::SYS_exit => {
                // The process must not live on in the keeper.
                timers::dismiss_keeper();
                forward(number, arguments)
            }
            libc::SYS_close => {
                closing(a as c_int);
                forward(number, arguments)
            }
            libc::SYS_setuid
            | libc::SYS_setgid
            | libc::SYS_setreuid
            | libc::SYS_setregid
            | libc::SYS_setresuid
            | libc::SYS_setresgid
            | libc::SYS_setgroups
            | libc::SYS_capset
            | libc::SYS_unshare
            | libc::SYS_setns
            | libc::SYS_landlock_restrict_self => timers::without_keeper(|| forward(number, arguments)),
            _ => timed_syscalls::dispatch(number, arguments),
        }
    }
}
