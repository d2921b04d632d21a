//! Sending and awaiting signals, and the calls that would show or disturb the engine's use of them.

use super::endings::{fails_with, signalled};
use super::time_limits::{length, or_own};
use causal_engine::countdown::Countdown;
use causal_engine::process;
use causal_engine::signal::disguise;
use causal_engine::wait::{Expect, wait, wait_for};
use libc::{c_int, c_void, pid_t, pthread_t, sighandler_t, sigset_t, stack_t, timespec};

type Pointer = *mut c_void;

#[inline(always)]
fn await_signal(call: impl FnOnce() -> c_int) -> c_int {
    wait(Expect::Event, call, |_, since| signalled(since))
}

#[inline(always)]
pub(super) fn await_signal_for(timeout: *const timespec, call: impl Fn(*const timespec) -> c_int) -> c_int {
    let countdown = Countdown::timeout(length(timeout).0);
    wait_for((Expect::Event, &countdown), or_own(timeout, call), fails_with(libc::EAGAIN), |_, since| signalled(since))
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

    fn pause() -> c_int = |real| await_signal(|| real());
    fn sigsuspend(mask: *const sigset_t) -> c_int = |real| await_signal(|| real(mask));
    fn sigwait | sigwaitinfo (set: Pointer, taken: Pointer) -> c_int = |real| await_signal(|| real(set, taken));
    fn sigtimedwait(set: Pointer, info: Pointer, timeout: *const timespec) -> c_int = |real|
        await_signal_for(timeout, |timeout| real(set, info, timeout));
}
