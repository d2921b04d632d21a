//! Reads the registers that unwinding starts from, and runs code on another stack.

use std::ops::Range;

/// The registers that call frame information needs.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    /// The instruction pointer.
    pub ip: u64,
    /// The stack pointer.
    pub sp: u64,
    /// The frame pointer, or whatever the register holds.
    pub bp: u64,
}

/// The caller's registers. They describe a frame only until the caller returns.
#[inline(always)]
pub fn here() -> Registers {
    let (ip, sp, bp);
    // SAFETY: only copies registers.
    unsafe {
        std::arch::asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", out("rax") ip, out("rcx") sp, out("rdx") bp, options(nomem, nostack));
    }
    Registers { ip, sp, bp }
}

/// Runs `work` on `stack`, so that a program's tiny stack need not hold it.
///
/// # Safety
/// `stack` must be writable, aligned and large enough, and unused unless the caller is running on it.
#[inline(always)]
pub unsafe fn run_on(stack: Range<u64>, mut work: &mut dyn FnMut()) {
    extern "C" fn enter(work: &mut &mut dyn FnMut()) {
        work();
    }
    if stack.contains(&here().sp) {
        return work();
    }
    // SAFETY: the caller vouches for the stack.
    unsafe { call_on(&raw mut work as usize, enter as *const () as usize, stack.end) }
}

/// Calls `function(argument)` with the stack pointer at `top`, in a frame that debuggers can walk through.
#[unsafe(naked)]
unsafe extern "C" fn call_on(argument: usize, function: usize, top: u64) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// Installs an alternate signal stack if one is given. Returns the previous one.
///
/// # Safety
/// The stack must stay mapped and unused while it is installed.
pub unsafe fn swap_signal_stack(new: Option<&libc::stack_t>) -> super::Outcome<libc::stack_t> {
    let new = new.map_or(0, |stack| std::ptr::from_ref(stack) as usize);
    // SAFETY: the call reads one `stack_t` and writes one.
    unsafe { super::fetch(libc::SYS_sigaltstack, |old| [new, old]) }
}
