//! Keeps the profiler's arithmetic apart from the program's, which may test the exception flags or trap on them.

use std::hint::black_box;

/// The bits of the SSE control register that mask its six exceptions.
const MASKS: u32 = 0x1f80;

/// The program's floating-point state, while the profiler's code runs with no traps. Dropping it puts that back.
pub struct SetAside(u32);

#[inline(always)]
fn read() -> u32 {
    let mut state = 0u32;
    // SAFETY: the instruction writes four bytes.
    unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut state, options(nostack, preserves_flags)) };
    state
}

#[inline(always)]
fn write(state: u32) {
    // SAFETY: it is a state that the thread has had, with more masks at most.
    unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const state, options(nostack, preserves_flags)) };
}

impl SetAside {
    /// Call before any arithmetic outside a signal handler, where the kernel does this.
    #[inline(always)]
    pub fn now() -> SetAside {
        let state = read();
        if state & MASKS != MASKS {
            write(state | MASKS);
        }
        SetAside(state)
    }

    /// Runs `work`, through which cancellation may unwind, so that nothing with a destructor lives meanwhile.
    #[inline(always)]
    pub fn during<T>(work: impl FnOnce() -> T) -> T {
        let aside = std::mem::ManuallyDrop::new(SetAside::now());
        // The compiler takes arithmetic to have no effects, and would move it past either change of the state.
        let result = black_box(black_box(work)());
        drop(std::mem::ManuallyDrop::into_inner(aside));
        result
    }
}

impl Drop for SetAside {
    #[inline(always)]
    fn drop(&mut self) {
        if read() != self.0 {
            write(self.0);
        }
    }
}
