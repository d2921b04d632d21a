//! Whether the program has blocked the sampling signal, which for the kernel stays open.
//!
//! A mask also changes where no wrapper sees it: when a handler returns, and in `siglongjmp`, `setcontext` and
//! `sigsetmask`. Those restore an earlier mask, so the belief is looked up by the rest of the true mask.

use super::{BIT, bit, bits};
use crate::signal::{SIGNAL, handler};
use crate::thread::Thread;
use crate::{notes, os, process};
use libc::{c_int, siginfo_t, sigset_t, ucontext_t};
use std::cell::Cell;

/// The other signals that a program can block. glibc keeps 32 and 33 for itself.
const OTHERS: u64 = !(BIT | bit(libc::SIGKILL) | bit(libc::SIGSTOP) | bit(32) | bit(33));

#[derive(Default)]
pub(super) struct MaskView {
    /// The masks that the program set, newest first, no two alike in their other signals.
    recent: Cell<[u64; 4]>,
    /// The thread is in a call, such as `sigsuspend`, whose own mask lets the signal through.
    suspended_open: Cell<bool>,
    aside: Cell<bool>,
}

impl MaskView {
    pub fn note(&self, mask: u64) {
        let (mut recent, mut carried) = (self.recent.get(), mask);
        for entry in &mut recent {
            carried = std::mem::replace(entry, carried);
            if carried & OTHERS == mask & OTHERS {
                break;
            }
        }
        self.recent.set(recent);
    }

    /// Whether the program believes the signal blocked while the kernel has the mask `actual`.
    fn is_blocked(&self, actual: u64) -> bool {
        let recent = self.recent.get().into_iter();
        let same = recent.clone().find(|mask| mask & OTHERS == actual & OTHERS);
        // A running handler adds to the mask that it interrupted.
        let interrupted = || recent.clone().find(|mask| mask & OTHERS & !actual == 0);
        (actual | same.or_else(interrupted).unwrap_or(0)) & BIT != 0
    }

    /// Truly blocks the signal if the program believes it blocked. Returns whether that changed anything.
    pub fn enforce(&self) -> bool {
        self.recent.get().iter().any(|mask| mask & BIT != 0)
            && self.is_blocked(os::change_signal_mask(libc::SIG_BLOCK, 0))
            && os::change_signal_mask(libc::SIG_BLOCK, BIT) & BIT == 0
    }

    pub fn stands_aside(&self) -> bool {
        self.aside.get()
    }
}

/// If the program has blocked the signal that has just arrived for it, gives it back to the kernel.
///
/// Only a truly pending signal reaches another thread, `sigwait` or a signalfd. So the thread blocks it in earnest,
/// and takes no samples until the program unblocks it, because they would be found there too.
pub(super) fn hold_back(info: &siginfo_t, context: &mut ucontext_t) -> bool {
    let Some(thread) = Thread::current().filter(|_| process::is_own_process()) else { return false };
    let (view, restored) = (&thread.view.mask, bits(&mut context.uc_sigmask));
    let ended_suspension =
        view.suspended_open.take() && context.uc_mcontext.gregs[libc::REG_RAX as usize] == -i64::from(libc::EINTR);
    // A signal that arrives though the mask to be restored blocks it was let through by a call's own mask.
    if *restored & BIT != 0 || ended_suspension || !view.is_blocked(*restored) {
        return false;
    }
    *restored |= BIT;
    view.aside.set(true);
    thread.sampler.stop(thread);
    if let Some(other) = os::take_pending_signal(BIT).filter(|other| handler::source_of(other).is_none()) {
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
    let view = &thread.view.mask;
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
        && ((wanted | believed) & BIT == 0 || process::is_own_process())
    {
        if wanted & BIT == 0 && view.aside.take() {
            super::note_arrival();
            thread.sampler.start(thread);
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
    let changed = Thread::current().is_some_and(|thread| thread.view.mask.enforce());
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
    thread.view.mask.suspended_open.set(unsafe { libc::sigismember(mask, SIGNAL) } == 0);
    let result = call();
    thread.view.mask.suspended_open.set(false);
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    const USER: u64 = bit(libc::SIGUSR1);

    fn after(masks: &[u64]) -> MaskView {
        let view = MaskView::default();
        masks.iter().for_each(|&mask| view.note(mask));
        view
    }

    #[test]
    fn a_mask_restored_unseen_brings_its_belief_back() {
        assert!(after(&[0, u64::MAX]).is_blocked(OTHERS));
        assert!(!after(&[0, u64::MAX]).is_blocked(0));
        assert!(after(&[BIT, USER]).is_blocked(0));
    }

    #[test]
    fn a_handler_inherits_the_belief_of_the_code_that_it_interrupted() {
        assert!(after(&[BIT]).is_blocked(USER));
        assert!(!after(&[BIT, 0]).is_blocked(USER));
    }
}
