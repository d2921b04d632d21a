//! Two words of thread-local storage in the initial-exec model.
//!
//! `thread_local!` in a shared library goes through `__tls_get_addr`, which can allocate. This is two loads.

std::arch::global_asm!(
    ".pushsection .tbss.rocprofsys_thread,\"awT\",@nobits",
    ".p2align 3",
    ".globl rocprofsys_engine_thread",
    ".hidden rocprofsys_engine_thread",
    ".type rocprofsys_engine_thread,@object",
    "rocprofsys_engine_thread:",
    ".zero 16",
    ".popsection",
);

/// This thread's first word, which starts at 0.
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

/// Sets this thread's first word, and the second, which only `causal.h` reads.
pub(crate) fn set(word: usize, batches: usize) {
    // SAFETY: writes the variable defined above.
    unsafe {
        std::arch::asm!(
            "mov qword ptr fs:[{offset} + 8], {batches}",
            "mov qword ptr fs:[{offset}], {word}",
            offset = in(reg) offset(),
            word = in(reg) word,
            batches = in(reg) batches,
            options(nostack, preserves_flags),
        );
    }
}

/// Where the second word is in every thread, from the thread pointer.
pub(crate) fn batches_offset() -> isize {
    offset() + 8
}

fn offset() -> isize {
    let offset;
    // SAFETY: reads the entry that the dynamic loader made for the variable.
    unsafe {
        std::arch::asm!(
            "mov {}, qword ptr [rip + rocprofsys_engine_thread@GOTTPOFF]",
            out(reg) offset,
            options(nostack, readonly, preserves_flags),
        );
    }
    offset
}
