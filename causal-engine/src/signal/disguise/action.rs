//! The program's signal actions, with the engine's two additions hidden: the shield, and the guard on `SIGIO`.
//!
//! A sample must not nest on an alternate stack that was sized for one handler, so a handler that runs there is shielded:
//! it blocks the sampling signal.

use crate::os::{self, Next, SIGNAL, bit, mask_bits as bits};
use crate::run;
use crate::signal::overflow;
use libc::{c_int, c_void, sigaction, sighandler_t};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A bit for each signal whose handler is shielded.
static SHIELDED: AtomicU64 = AtomicU64::new(0);

fn real_sigaction(signal: c_int, new: Option<&sigaction>, old: Option<&mut sigaction>) -> c_int {
    #[unsafe(link_section = "rocprofsys_next")]
    static NEXT: Next = Next::new(c"sigaction");
    type Function = unsafe extern "C" fn(c_int, Option<&sigaction>, Option<&mut sigaction>) -> c_int;
    // SAFETY: libc has this function, with this signature.
    unsafe { std::mem::transmute::<*mut c_void, Function>(NEXT.get())(signal, new, old) }
}

/// Shields the handlers that earlier constructors installed.
pub(in crate::signal) fn shield_handlers() {
    for signal in (1..=64).filter(|&signal| signal != SIGNAL) {
        // SAFETY: the only action that is installed is the one that was found, with more signals blocked.
        unsafe {
            let Ok(present) = os::swap_action(signal, None) else { continue };
            if present.flags & libc::SA_ONSTACK as u64 != 0 && present.mask & bit(SIGNAL) == 0 {
                let _ = os::swap_action(signal, Some(&present.also_blocking(SIGNAL)));
                SHIELDED.fetch_or(bit(signal), Relaxed);
            }
        }
    }
}

/// `sigaction` as the program sees it.
pub fn change_action(signal: c_int, mut new: Option<sigaction>, mut old: Option<&mut sigaction>) -> c_int {
    let mut shield = false;
    if let Some(new) = new.as_mut().filter(|new| new.sa_flags & libc::SA_ONSTACK != 0 && run::shared().is_some()) {
        shield = *bits(&mut new.sa_mask) & bit(SIGNAL) == 0;
        *bits(&mut new.sa_mask) |= bit(SIGNAL);
    }
    let result = real_sigaction(signal, new.as_ref(), old.as_deref_mut());
    if result == 0 {
        let was_shielded = SHIELDED.load(Relaxed) & bit(signal) != 0;
        if let Some(old) = old {
            overflow::hide(old);
            *bits(&mut old.sa_mask) &= if was_shielded { !bit(SIGNAL) } else { u64::MAX };
        }
        if new.is_some() && shield != was_shielded && run::is_own_process() {
            SHIELDED.fetch_xor(bit(signal), Relaxed);
        }
        if new.is_some() && signal == libc::SIGIO {
            overflow::guard();
        }
    }
    result
}

/// The same for `signal` and its kin: `real` sets a handler, and returns the previous one.
pub fn change_handler(signal: c_int, real: impl FnOnce() -> sighandler_t) -> sighandler_t {
    let previous = real();
    if signal == libc::SIGIO {
        overflow::guard();
    }
    if overflow::is_guard(previous) { libc::SIG_DFL } else { previous }
}

/// Call before a shielded handler may be left for good, by a jump or an `exec`: the program cannot lift the shield.
#[inline]
pub fn lift_shield() {
    if SHIELDED.load(Relaxed) != 0 {
        os::change_signal_mask(libc::SIG_UNBLOCK, bit(SIGNAL));
    }
}
