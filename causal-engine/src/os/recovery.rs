//! A way back to the program from code of ours that has failed. Nothing here unwinds, so a failure jumps.
//!
//! What the abandoned frames owned is leaked, and their locks stay taken. So locks are taken through [`lock`], and after
//! one failure no thread starts such work again. Nothing under an [`attempt`] may pin a value or start a scoped thread.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, TryLockError};

static HAS_FAILED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The stack pointer in the innermost [`attempt`], or 0.
    static WAY_BACK: Cell<usize> = const { Cell::new(0) };
}

/// Runs `work`, and returns nothing if it calls [`escape`].
pub fn attempt<T>(work: impl FnOnce() -> T) -> Option<T> {
    extern "C-unwind" fn enter(work: &mut &mut dyn FnMut()) {
        work();
    }
    let (mut work, mut result, outer) = (Some(work), None, WAY_BACK.get());
    let mut once: &mut dyn FnMut() = &mut || result = work.take().map(|work| work());
    // SAFETY: `enter` takes that argument, and the cell outlives the call.
    unsafe { call_with_way_back(&raw mut once as usize, enter as *const () as usize, WAY_BACK.with(Cell::as_ptr)) };
    WAY_BACK.set(outer);
    result
}

/// As [`attempt`], but does not run `work` once anything in the process has failed.
pub fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    if HAS_FAILED.load(Relaxed) { None } else { attempt(work) }
}

/// Notes a failure, and leaves the innermost [`attempt`]. Returns only if there is none.
///
/// # Safety
/// No frame up to that may hold a value whose destructor must run before its memory is reused.
pub unsafe fn escape() {
    HAS_FAILED.store(true, Relaxed);
    if WAY_BACK.get() != 0 {
        // SAFETY: that frame is live, and those below it are never used again.
        unsafe { jump_back(WAY_BACK.get()) }
    }
}

/// Takes a lock, or escapes if its holder may have failed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    loop {
        match mutex.try_lock() {
            Ok(guard) => return guard,
            Err(TryLockError::Poisoned(poisoned)) => return poisoned.into_inner(),
            // SAFETY: see the head of this file.
            Err(TryLockError::WouldBlock) if HAS_FAILED.load(Relaxed) => unsafe { escape() },
            Err(TryLockError::WouldBlock) => super::yield_core(),
        }
    }
}

/// Calls `function(argument)`, having saved the registers that a callee keeps, and their place in `way_back`.
#[unsafe(naked)]
unsafe extern "C-unwind" fn call_with_way_back(argument: usize, function: usize, way_back: *mut usize) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".irp register, rbp, rbx, r12, r13, r14, r15, rax",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "mov [rdx], rsp",
        "call rsi",
        "add rsp, 56",
        ".cfi_adjust_cfa_offset -56",
        "ret",
        ".cfi_endproc",
    )
}

/// Returns from the [`call_with_way_back`] that saved `way_back`.
#[unsafe(naked)]
unsafe extern "C" fn jump_back(way_back: usize) -> ! {
    std::arch::naked_asm!(
        "mov rsp, rdi",
        ".irp register, rax, r15, r14, r13, r12, rbx, rbp",
        "pop \\register",
        ".endr",
        "ret"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_leaves_the_innermost_attempt_and_strands_nobody_at_its_lock() {
        let mutex = Mutex::new(());
        let failing = || {
            let _held = lock(&mutex);
            // SAFETY: a guard may be leaked.
            unsafe { escape() };
        };
        assert_eq!(attempt(|| (attempt(failing), attempt(|| 7))), Some((None, Some(7))));
        assert_eq!(attempt(|| drop(lock(&mutex))), None);
        assert_eq!(guarded(|| 7), None);
    }
}
