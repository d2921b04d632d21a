//! Sending and awaiting signals, and the calls that would show or disturb the sampling signal.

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

/// For a call that returns the signal which it took.
fn taken(signal: c_int) -> c_int {
    if disguise::is_disguised(signal) {
        disguise::note_arrival();
    }
    signal
}

/// The kernel's ID for a thread, which its CPU clock's number holds.
fn id_of(thread: pthread_t) -> Option<u32> {
    let mut clock = 0;
    // SAFETY: the program has passed `thread` to a function that needs as valid a one.
    (unsafe { libc::pthread_getcpuclockid(thread, &mut clock) } == 0).then_some(!(clock >> 3) as u32)
}

/// `signal` and its kin, which differ in their flags.
fn set_handler(signal: c_int, handler: sighandler_t, flags: c_int) -> sighandler_t {
    // SAFETY: zeroes are a valid `sigaction`.
    let (mut new, mut old): (libc::sigaction, libc::sigaction) = unsafe { std::mem::zeroed() };
    (new.sa_sigaction, new.sa_flags) = (handler, flags);
    if flags & libc::SA_RESTART != 0 {
        // SAFETY: the set and the signal are valid.
        unsafe { libc::sigaddset(&mut new.sa_mask, signal) };
    }
    if disguise::change_action(signal, Some(new), Some(&mut old)) == 0 { old.sa_sigaction } else { libc::SIG_ERR }
}

/// System V's `sigset`, which also blocks or unblocks the signal.
fn set_or_hold(signal: c_int, handler: sighandler_t) -> sighandler_t {
    const SIG_HOLD: sighandler_t = 2;
    // SAFETY: zeroes are an empty set and a valid `sigaction`, and the signal is valid.
    unsafe {
        let (mut alone, mut before, mut present): (sigset_t, sigset_t, libc::sigaction) = std::mem::zeroed();
        sigaction(signal, std::ptr::null(), &mut present);
        if handler != SIG_HOLD {
            set_handler(signal, handler, 0);
        }
        libc::sigaddset(&mut alone, signal);
        sigprocmask(if handler == SIG_HOLD { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK }, &alone, &mut before);
        if libc::sigismember(&before, signal) == 1 { SIG_HOLD } else { present.sa_sigaction }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: each is null or valid, and the first is copied before the second is borrowed.
    unsafe { disguise::change_action(signal, new.as_ref().copied(), old.as_mut()) }
}

interpose! {
    fn signal | bsd_signal | ssignal (number: c_int, handler: sighandler_t) -> sighandler_t = |real|
        if disguise::is_disguised(number) { set_handler(number, handler, libc::SA_RESTART) } else { real(number, handler) };
    fn sysv_signal | __sysv_signal (number: c_int, handler: sighandler_t) -> sighandler_t = |real| {
        let once = libc::SA_RESETHAND | libc::SA_NODEFER;
        if disguise::is_disguised(number) { set_handler(number, handler, once) } else { real(number, handler) }
    };
    fn sigset(number: c_int, handler: sighandler_t) -> sighandler_t = |real|
        if disguise::is_disguised(number) { set_or_hold(number, handler) } else { real(number, handler) };
    fn sigignore(number: c_int) -> c_int = |real| {
        if !disguise::is_disguised(number) {
            return real(number);
        }
        set_handler(number, libc::SIG_IGN, 0);
        0
    };
    fn sigprocmask | pthread_sigmask (how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int = |real|
        disguise::change_mask(how, new.as_ref().copied(), old.as_mut(), |new, old| {
            real(how, new.map_or(std::ptr::null(), |set| set), old.map_or(std::ptr::null_mut(), |set| set))
        });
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
        let receiver = || (pid == libc::getpid()).then_some(tid as u32);
        disguise::send_to_thread(number, receiver, || real(pid, tid, number))
    };
    fn pthread_kill(thread: pthread_t, number: c_int) -> c_int = |real| {
        process::before_signalling();
        disguise::send_to_thread(number, || id_of(thread), || real(thread, number))
    };
    fn pthread_sigqueue(thread: pthread_t, number: c_int, value: Pointer) -> c_int = |real| {
        process::before_signalling();
        real(thread, number, value)
    };

    fn pause() -> c_int = |real| await_signal(Limit::None, |_| real());
    fn sigsuspend(mask: *const sigset_t) -> c_int = |real| await_signal(Limit::None, |_| disguise::while_suspended(mask.as_ref(), || real(mask)));
    fn sigwait(set: Pointer, signal: *mut c_int) -> c_int = |real| {
        let error = await_signal(Limit::None, |_| real(set, signal));
        if error == 0 {
            taken(*signal);
        }
        error
    };
    fn sigwaitinfo(set: Pointer, info: Pointer) -> c_int = |real| taken(await_signal(Limit::None, |_| real(set, info)));
    fn sigtimedwait(set: Pointer, info: Pointer, timeout: *const timespec) -> c_int = |real|
        taken(await_signal(Limit::of(timeout), |overtime| overtime.map_or_else(|| real(set, info, timeout), |time| real(set, info, &os::to_timespec(time)))));
}
