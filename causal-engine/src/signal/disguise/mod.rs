//! Lets the program see its own handler, mask and alternate stack for the sampling signal, while the kernel has ours.

mod action;
mod directed;
mod mask;
mod stack;

pub use action::{change_action, is_disguised};
pub(super) use action::{deliver, install};
pub(super) use directed::send_again_if_lost;
pub use directed::{note_arrival, send_to_thread};
pub use mask::{change_mask, while_suspended, with_programs_mask};
pub use stack::change_stack;

use super::SIGNAL;
use crate::os;
use crate::thread::Thread;

const BIT: u64 = bit(SIGNAL);

const fn bit(signal: libc::c_int) -> u64 {
    1u64.wrapping_shl(signal.wrapping_sub(1) as u32)
}

/// The word of a signal set that the kernel uses.
fn bits(set: &mut libc::sigset_t) -> &mut u64 {
    // SAFETY: a `sigset_t` is an array of words.
    unsafe { &mut *std::ptr::from_mut(set).cast() }
}

/// What one thread believes.
#[derive(Default)]
pub(crate) struct ProgramView {
    mask: mask::MaskView,
    stack: stack::StackView,
}

impl ProgramView {
    /// Notes the calling thread's true state as the program's, and makes it fit for samples, after `start` has run.
    pub fn take_over(&self, thread: &Thread, start: impl FnOnce()) {
        let mask = os::change_signal_mask(libc::SIG_BLOCK, u64::MAX);
        self.mask.note(mask);
        self.stack.take_over(thread);
        start();
        os::change_signal_mask(libc::SIG_SETMASK, mask & !BIT);
    }

    /// Makes the program's beliefs true.
    pub fn hand_back(&self) {
        self.stack.hand_back();
        self.mask.enforce();
    }

    /// Whether the thread goes without samples, because a signal of the program's own is pending.
    pub fn stands_aside(&self) -> bool {
        self.mask.stands_aside()
    }

    /// Whether `sp` is on the program's alternate stack.
    pub fn is_on_own_stack(&self, sp: u64) -> bool {
        self.stack.contains(sp)
    }
}
