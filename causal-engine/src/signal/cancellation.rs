//! Shares the sampling signal with glibc, which cancels threads by it.

use crate::os::{self, Action, SIGNAL, bit};
use libc::{c_int, c_void, siginfo_t, ucontext_t};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// The handler that ours has replaced.
static PREVIOUS: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

/// Installs `handler` in front of whatever is there.
pub(super) fn stand_before(handler: usize) {
    // SAFETY: the engine's handler is fit to run at any time.
    unsafe {
        // Noted first, because a thread may be cancelled at any moment.
        if let Some(present) = os::swap_action(SIGNAL, None).ok().filter(|present| present.handler != handler) {
            PREVIOUS.store(present.handler, Relaxed);
            let _ = os::swap_action(SIGNAL, Some(&Action::handled_by(handler)));
        }
    }
}

/// `rt_sigaction` for a program that goes round the C library: its action stays behind ours. False if that does not apply.
pub fn change_raw_action(new: Option<Action>, old: Option<&mut Action>) -> bool {
    if crate::run::shared().is_none() || !crate::run::is_own_process() {
        return false;
    }
    let previous = new.map_or_else(|| PREVIOUS.load(Relaxed), |new| PREVIOUS.swap(new.handler, Relaxed));
    if let Some(old) = old {
        *old = if previous > libc::SIG_IGN { Action::handled_by(previous) } else { Action::default() };
    }
    true
}

/// Passes on a signal that is no sample.
///
/// # Safety
/// The arguments must be those that the kernel passed to the handler.
pub(super) unsafe fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);
    match PREVIOUS.load(Relaxed) {
        libc::SIG_DFL => os::die_of(signal),
        libc::SIG_IGN => {}
        // SAFETY: it was the signal's handler, and gets the mask and the arguments that the kernel would give it.
        handler => unsafe {
            let interrupted = *os::mask_bits(&mut (*context.cast::<ucontext_t>()).uc_sigmask);
            os::change_signal_mask(libc::SIG_SETMASK, interrupted | bit(SIGNAL));
            std::mem::transmute::<usize, Handler>(handler)(signal, info, context);
        },
    }
}
