//! A few words of thread-local storage in the initial-exec model: the thread's state, its batches, the return address
//! of its latest wrapped call, and its visits to each patched place.
//!
//! `thread_local!` in a shared library goes through `__tls_get_addr`, which can allocate. This is two loads.

std::arch::global_asm!(
    ".pushsection .tbss.rocprofsys_thread,\"awT\",@nobits",
    ".p2align 3",
    ".globl rocprofsys_engine_thread",
    ".hidden rocprofsys_engine_thread",
    ".type rocprofsys_engine_thread,@object",
    "rocprofsys_engine_thread:",
    ".zero 152",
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

/// Where the latest wrapped call returns to. The wrapper's first instructions store it.
#[inline(always)]
pub fn caller() -> u64 {
    word(16)
}

/// Makes a runtime's callback count as a wrapped call that returns to `address`.
pub fn set_caller(address: u64) {
    // SAFETY: writes the variable defined above.
    unsafe {
        std::arch::asm!("mov qword ptr fs:[{} + 16], {}", in(reg) offset(), in(reg) address, options(nostack, preserves_flags));
    }
}

/// How many places have a word.
pub(crate) const PLACES: usize = 16;

/// The calling thread's visits to a patched place.
pub(crate) fn visits(place: usize) -> u64 {
    word(24 + place % PLACES * 8)
}

/// Where that word is in every thread, from the thread pointer.
pub(crate) fn visits_offset(place: usize) -> isize {
    offset() + (24 + place % PLACES * 8) as isize
}

#[inline(always)]
fn word(at: usize) -> u64 {
    let word;
    // SAFETY: callers pass the place of a word in the variable defined above.
    unsafe {
        std::arch::asm!("mov {}, qword ptr fs:[{}]", out(reg) word, in(reg) offset() + at as isize, options(nostack, readonly, preserves_flags));
    }
    word
}

/// Where the second word is in every thread, from the thread pointer.
pub(crate) fn batches_offset() -> isize {
    offset() + 8
}

#[inline(always)]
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
