//! The program's alternate signal stack. The thread's spare stack stands in for none, or for one too small.

use crate::thread::Thread;
use crate::{os, run};
use libc::{c_int, c_void, stack_t};

/// What the handler needs beside the kernel's frame, before it moves to the spare stack.
const ROOM_FOR_A_SAMPLE: usize = 4096;
const NO_STACK: stack_t = stack_t { ss_sp: std::ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

fn spare_stack(thread: &Thread) -> stack_t {
    let stack = thread.block.spare_stack();
    stack_t { ss_sp: stack.start as *mut c_void, ss_flags: 0, ss_size: (stack.end - stack.start) as usize }
}

pub(crate) fn take_over(thread: &Thread) {
    // SAFETY: the spare stack is this thread's until `hand_back`.
    let previous = unsafe { os::stack::swap_signal_stack(Some(&spare_stack(thread))) };
    if let Some(previous) = previous.ok().filter(|previous| previous.ss_flags & libc::SS_DISABLE == 0) {
        adopt(thread, previous);
    }
}

pub(crate) fn hand_back(thread: &Thread) {
    // SAFETY: the program installed it.
    let _ = unsafe { os::stack::swap_signal_stack(Some(&thread.signal_stack.get().unwrap_or(NO_STACK))) };
}

/// Records a stack that the kernel has accepted.
fn adopt(thread: &Thread, stack: stack_t) {
    let enabled = stack.ss_flags & libc::SS_DISABLE == 0;
    thread.signal_stack.set(enabled.then_some(stack));
    let errno = os::errno();
    // SAFETY: `getauxval` only reads the auxiliary vector; a missing entry sets `errno`.
    let frame = (unsafe { libc::getauxval(libc::AT_MINSIGSTKSZ) } as usize).max(libc::MINSIGSTKSZ);
    os::set_errno(errno);
    let fits = enabled && stack.ss_size >= frame + ROOM_FOR_A_SAMPLE;
    // SAFETY: either stack is this thread's to use.
    let _ = unsafe { os::stack::swap_signal_stack(Some(&if fits { stack } else { spare_stack(thread) })) };
}

/// `sigaltstack` as the program sees it; `real` is libc's.
pub fn change_stack(
    new: Option<stack_t>,
    old: Option<&mut stack_t>,
    real: impl FnOnce(Option<&stack_t>, &mut stack_t) -> c_int,
) -> c_int {
    let thread = Thread::current().filter(|_| run::is_own_process());
    let mask = os::change_signal_mask(libc::SIG_BLOCK, os::bit(os::SIGNAL));
    let mut previous = NO_STACK;
    let result = real(new.as_ref(), &mut previous);
    if let Some(thread) = thread.filter(|_| result == 0) {
        let (view, in_use) = (&thread.signal_stack, previous.ss_flags & libc::SS_ONSTACK);
        previous = view.get().map_or(NO_STACK, |stack| stack_t { ss_flags: stack.ss_flags | in_use, ..stack });
        if let Some(new) = new {
            adopt(thread, new);
        }
    }
    os::change_signal_mask(libc::SIG_SETMASK, mask);
    if let Some(old) = old.filter(|_| result == 0) {
        *old = previous;
    }
    result
}
