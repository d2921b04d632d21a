//! One word of thread-local storage in the initial-exec model.
//!
//! `thread_local!` in a shared library goes through `__tls_get_addr`, which can allocate. This is two loads.

std::arch::global_asm!(
    ".pushsection .tbss.rocprofsys_thread,\"awT\",@nobits",
    ".p2align 3",
    ".globl rocprofsys_engine_thread",
    ".hidden rocprofsys_engine_thread",
    ".type rocprofsys_engine_thread,@object",
    "rocprofsys_engine_thread:",
    ".zero 8",
    ".popsection",
);

/// This thread's word, which starts at 0.
#[inline(always)]
pub fn get() -> usize {
    let word: usize;
    // SAFETY: reads the variable defined above.
    unsafe {
        std::arch::asm!(
            "mov {word}, qword ptr [rip + rocprofsys_engine_thread@GOTTPOFF]",
            "mov {word}, qword ptr fs:[{word}]",
            word = out(reg) word,
            options(nostack, readonly, preserves_flags),
        );
    }
    word
}

/// Sets this thread's word.
pub(crate) fn set(word: usize) {
    // SAFETY: writes the variable defined above.
    unsafe {
        std::arch::asm!(
            "mov {offset}, qword ptr [rip + rocprofsys_engine_thread@GOTTPOFF]",
            "mov qword ptr fs:[{offset}], {word}",
            offset = out(reg) _,
            word = in(reg) word,
            options(nostack, preserves_flags),
        );
    }
}
