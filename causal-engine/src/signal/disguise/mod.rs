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

use crate::os;
use crate::thread::Thread;
use crate::thread::mask::BIT;

/// Notes the calling thread's true state as the program's, and makes it fit for samples, after `start` has run.
pub(crate) fn take_over(thread: &Thread, start: impl FnOnce()) {
    let mask = os::change_signal_mask(libc::SIG_BLOCK, u64::MAX);
    thread.mask.note(mask);
    stack::take_over(thread);
    start();
    os::change_signal_mask(libc::SIG_SETMASK, mask & !BIT);
}

/// Makes the program's beliefs true.
pub(crate) fn hand_back(thread: &Thread) {
    stack::hand_back(thread);
    thread.mask.enforce();
}
