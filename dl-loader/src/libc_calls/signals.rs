//! Sending and awaiting signals, and the calls that would show or disturb the engine's use of them.

use super::endings::{Limit, signalled};
use causal_engine::motion::Ending;
use causal_engine::signal::disguise;
use causal_engine::wait::{Expect, wait};
use causal_engine::{Nanos, os, process};
use libc::{c_int, c_void, pid_t, pthread_t, sighandler_t, sigset_t, stack_t, timespec};

type Pointer = *mut c_void;

#[inline(always)]
fn await_signal(limit: Limit, call: impl FnMut(Option<Nanos>) -> c_int) -> c_int {
    wait(Expect::Event, call, |&result, since| match os::errno() {
        libc::EAGAIN if result < 0 => Ending::Timeout(limit.due(since)),
        _ => signalled(since),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: each is null or valid, and the first is copied before the second is borrowed.
    unsafe { disguise::change_action(signal, new.as_ref().copied(), old.as_mut()) }
}

interpose! {
    fn signal | bsd_signal | ssignal | sysv_signal | __sysv_signal | sigset (number: c_int, handler: sighandler_t) -> sighandler_t = |real|
        disguise::change_handler(number, || real(number, handler));
    fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int = |real|
        disguise::change_stack(new.as_ref().copied(), old.as_mut(), |new, old| real(new.map_or(std::ptr::null(), |stack| stack), old));

    fn kill | killpg (pid: pid_t, number: c_int) -> c_int = |real| {
        if number != 0 {
            process::before_signalling();
        }
        real(pid, number)
    };
    fn sigqueue(pid: pid_t, number: c_int, value: Pointer) -> c_int = |real| {
        process::before_signalling();
        real(pid, number, value)
    };
    fn tgkill(pid: pid_t, tid: pid_t, number: c_int) -> c_int = |real| {
        process::before_signalling();
        real(pid, tid, number)
    };
    fn pthread_kill @ "GLIBC_2.2.5" "GLIBC_2.34" (thread: pthread_t, number: c_int) -> c_int = |real| {
        process::before_signalling();
        real(thread, number)
    };
    fn pthread_sigqueue(thread: pthread_t, number: c_int, value: Pointer) -> c_int = |real| {
        process::before_signalling();
        real(thread, number, value)
    };

    fn pause() -> c_int = |real| await_signal(Limit::None, |_| real());
    fn sigsuspend(mask: *const sigset_t) -> c_int = |real| await_signal(Limit::None, |_| real(mask));
    fn sigwait | sigwaitinfo (set: Pointer, taken: Pointer) -> c_int = |real| await_signal(Limit::None, |_| real(set, taken));
    fn sigtimedwait(set: Pointer, info: Pointer, timeout: *const timespec) -> c_int = |real|
        await_signal(Limit::of(timeout), |overtime| overtime.map_or_else(|| real(set, info, timeout), |time| real(set, info, &os::to_timespec(time))));
}
