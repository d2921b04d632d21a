//! A system call of the program's, made as it asked.

use causal_engine::os;
use libc::c_long;

/// What libc's `syscall` does. The dynamic loader and allocators come here too early for a lookup.
#[inline(always)]
pub(super) unsafe fn forward(number: c_long, arguments: [usize; 6]) -> c_long {
    // SAFETY: the call is the program's own.
    unsafe { os::programs_syscall(number, arguments) }.map_or_else(
        |errno| {
            os::set_errno(errno);
            -1
        },
        |result| result as c_long,
    )
}
