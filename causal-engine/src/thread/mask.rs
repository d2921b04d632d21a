//! Whether the program has blocked the sampling signal, which for the kernel stays open.
//!
//! A mask also changes where no wrapper sees it: when a handler returns, and in `siglongjmp`, `setcontext` and
//! `sigsetmask`. Those restore an earlier mask, so the belief is looked up by the rest of the true mask.

use crate::os;
use crate::sampling::SIGNAL;
use std::cell::Cell;

/// The sampling signal, in a mask.
pub(crate) const BIT: u64 = bit(SIGNAL);

pub(crate) const fn bit(signal: libc::c_int) -> u64 {
    1u64.wrapping_shl(signal.wrapping_sub(1) as u32)
}

/// The other signals that a program can block. glibc keeps 32 and 33 for itself.
const OTHERS: u64 = !(BIT | bit(libc::SIGKILL) | bit(libc::SIGSTOP) | bit(32) | bit(33));

#[derive(Default)]
pub(crate) struct MaskView {
    /// The masks that the program set, newest first, no two alike in their other signals.
    recent: Cell<[u64; 4]>,
    /// The thread is in a call, such as `sigsuspend`, whose own mask lets the signal through.
    pub suspended_open: Cell<bool>,
    pub aside: Cell<bool>,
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
    pub fn is_blocked(&self, actual: u64) -> bool {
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
