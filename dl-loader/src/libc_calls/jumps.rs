//! `longjmp`, by which a signal handler can leave a wrapper for good.

use causal_engine::life;
use libc::c_int;

/// The stack pointer in a `jmp_buf`. glibc keeps it in the seventh word, XORed with the thread's guard and rotated.
#[inline(always)]
unsafe fn destination(buffer: *const u64) -> u64 {
    let guard: u64;
    // SAFETY: the guard is in the thread's control block, and the caller passes a `jmp_buf`.
    unsafe {
        std::arch::asm!("mov {}, qword ptr fs:[0x30]", out(reg) guard, options(nostack, readonly, preserves_flags));
        buffer.add(6).read().rotate_right(17) ^ guard
    }
}

interpose! {
    fn longjmp | _longjmp | siglongjmp | __longjmp_chk (buffer: *const u64, value: c_int) -> () = |real| {
        life::before_jump(destination(buffer));
        real(buffer, value)
    };
}
