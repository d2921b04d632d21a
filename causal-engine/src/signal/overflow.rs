//! Guards against `SIGIO`, which the kernel sends in place of a perf event's signal when the user's queue of signals is
//! full, and which by default ends the process.

use crate::os::{self, Action, mask_bits};
use crate::run;
use crate::thread::Thread;
use libc::{c_int, c_void, siginfo_t};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The flags and the mask of the default action that the guard has replaced.
static REPLACED: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

unsafe extern "C" fn on_signal(signal: c_int, info: *mut siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes it.
    let is_from_kernel = unsafe { (*info).si_code } == libc::SI_KERNEL;
    if !(is_from_kernel && Thread::current().is_some_and(|thread| thread.sampler.has_clock())) {
        os::die_of(signal);
    }
}

pub(super) fn is_guard(handler: usize) -> bool {
    handler == on_signal as *const () as usize
}

/// Takes the place of the default action, if that is in force and the run uses perf events.
pub(crate) fn guard() {
    if run::shared().is_none_or(|shared| shared.settings.use_perf.load(Relaxed) == 0) || !run::is_own_process() {
        return;
    }
    // SAFETY: the handler only makes system calls.
    unsafe {
        if let Ok(Action { handler: libc::SIG_DFL, flags, mask, .. }) = os::swap_action(libc::SIGIO, None) {
            REPLACED.iter().zip([flags, mask]).for_each(|(word, value)| word.store(value, Relaxed));
            let _ = os::swap_action(libc::SIGIO, Some(&Action::handled_by(on_signal as *const () as usize)));
        }
    }
}

/// Turns the guard, if that is what was read, into the action that it replaced.
pub(super) fn hide(action: &mut libc::sigaction) {
    if is_guard(action.sa_sigaction) {
        let [flags, mask] = REPLACED.each_ref().map(|word| word.load(Relaxed));
        (action.sa_sigaction, action.sa_flags, *mask_bits(&mut action.sa_mask)) = (libc::SIG_DFL, flags as c_int, mask);
    }
}
