//! Keeps the sampling signal open for the kernel, while the program may believe it blocked.

use super::directed::note_arrival;
use crate::os::mask_bits as bits;
use crate::sampling::{SIGNAL, Source};
use crate::thread::Thread;
use crate::thread::mask::BIT;
use crate::{notes, os, run};
use libc::{c_int, siginfo_t, sigset_t, ucontext_t};

/// If the program has blocked the signal that has just arrived for it, gives it back to the kernel.
///
/// Only a truly pending signal reaches another thread, `sigwait` or a signalfd. So the thread blocks it in earnest,
/// and takes no samples until the program unblocks it, because they would be found there too.
pub(super) fn hold_back(info: &siginfo_t, context: &mut ucontext_t) -> bool {
    let Some(thread) = Thread::current().filter(|_| run::is_own_process()) else { return false };
    let (view, restored) = (&thread.mask, bits(&mut context.uc_sigmask));
    let ended_suspension =
        view.suspended_open.take() && context.uc_mcontext.gregs[libc::REG_RAX as usize] == -i64::from(libc::EINTR);
    // A signal that arrives though the mask to be restored blocks it was let through by a call's own mask.
    if *restored & BIT != 0 || ended_suspension || !view.is_blocked(*restored) {
        return false;
    }
    *restored |= BIT;
    view.aside.set(true);
    thread.sampler.stop();
    if let Some(other) = os::take_pending_signal(BIT).filter(|other| Source::of(other).is_none()) {
        os::raise_again(&other);
    }
    os::raise_again(info);
    notes::warn(
        "A thread was not sampled from when the program got a SIGURG that it had blocked until it unblocked that signal, which the profiler also uses. Leave SIGURG unblocked in threads that do work.",
    );
    true
}

/// `sigprocmask` as the program sees it; `real` is libc's, and returns 0 on success.
pub fn change_mask(
    how: c_int,
    mut new: Option<sigset_t>,
    old: Option<&mut sigset_t>,
    real: impl FnOnce(Option<&sigset_t>, Option<&mut sigset_t>) -> c_int,
) -> c_int {
    let Some(thread) = Thread::current() else { return real(new.as_ref(), old) };
    let view = &thread.mask;
    let actual = os::change_signal_mask(libc::SIG_BLOCK, 0);
    let believed = actual | if view.is_blocked(actual) { BIT } else { 0 };
    let wanted = match (how, new.as_mut().map(|set| *bits(set))) {
        (libc::SIG_BLOCK, Some(set)) => Some(believed | set),
        (libc::SIG_UNBLOCK, Some(set)) => Some(believed & !set),
        (libc::SIG_SETMASK, Some(set)) => Some(set),
        _ => None,
    };
    // A `vfork` child gets what it asks for, and leaves its parent's view alone.
    if let (Some(wanted), Some(set)) = (wanted, new.as_mut())
        && ((wanted | believed) & BIT == 0 || run::is_own_process())
    {
        if wanted & BIT == 0 && view.aside.take() {
            note_arrival();
            thread.sampler.start();
        }
        // What is truly blocked, as in a handler, stays so, and is no part of the belief.
        if actual & wanted & BIT == 0 || view.aside.get() {
            view.note(wanted);
        }
        if actual & BIT == 0 && how != libc::SIG_UNBLOCK {
            *bits(set) &= !BIT;
        }
    }
    let result = if new.is_some() { real(new.as_ref(), None) } else { 0 };
    if let Some(old) = old.filter(|_| result == 0) {
        *bits(old) = believed;
    }
    result
}

/// Runs `call` with the mask that the program believes in, for a new thread or program to inherit.
#[inline(always)]
pub fn with_programs_mask<T>(call: impl FnOnce() -> T) -> T {
    let changed = Thread::current().is_some_and(|thread| thread.mask.enforce());
    let result = call();
    if changed {
        os::change_signal_mask(libc::SIG_UNBLOCK, BIT);
    }
    result
}

/// Runs `call`, which waits with `mask` in force.
#[inline(always)]
pub fn while_suspended<T>(mask: Option<&sigset_t>, call: impl FnOnce() -> T) -> T {
    let (Some(thread), Some(mask)) = (Thread::current(), mask) else { return call() };
    // SAFETY: the set is valid, and so is the signal's number.
    thread.mask.suspended_open.set(unsafe { libc::sigismember(mask, SIGNAL) } == 0);
    let result = call();
    thread.mask.suspended_open.set(false);
    result
}
