//! Gives the threads of a library's pool the Python frames of the thread that they work for.
//!
//! That is one which is at a line that has been found inside the same library. A thread that works on while its library's
//! callers do other things is given none.

use super::frames::Walk;
use super::memory::Memory;
use crate::mix;
use crate::shared::{Frame, Shared};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

/// A lossy set of the lines that were found inside libraries, each mixed with the library. A library alone is in it too.
static CALLS: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];
/// The states of the latest threads that were found there.
static CALLERS: [AtomicU64; 8] = [const { AtomicU64::new(0) }; 8];
static NEXT_CALLER: AtomicUsize = AtomicUsize::new(0);
static HAS_ORPHANS: AtomicBool = AtomicBool::new(false);

fn slot(module: usize, line: Frame) -> (&'static AtomicU64, u64) {
    let key = mix(mix(0, module as u64), line.0);
    (&CALLS[key as usize % CALLS.len()], key)
}

fn is_known(module: usize, line: Frame) -> bool {
    let (slot, key) = slot(module, line);
    slot.load(Relaxed) == key
}

/// The calling thread, at `line`, is inside the library `module`.
pub fn note_call(module: usize, line: Frame) {
    for (slot, key) in [slot(module, line), slot(module, Frame::PYTHON)] {
        slot.store(key, Relaxed);
    }
    if let Some(state) = super::interpreter().and_then(super::Interpreter::own_state)
        && !CALLERS.iter().any(|caller| caller.load(Relaxed) == state)
    {
        CALLERS[NEXT_CALLER.fetch_add(1, Relaxed) % CALLERS.len()].store(state, Relaxed);
    }
}

/// Hands `visit` the frames of the thread that the pool of the library `module` is working for.
pub fn borrow_frames(shared: &Shared, module: usize, mut visit: impl FnMut(Frame)) {
    let states = CALLERS.iter().map(|caller| caller.load(Relaxed)).filter(|&state| state != 0);
    let found = states.filter(|_| is_known(module, Frame::PYTHON)).find_map(|state| {
        let mut walk = Walk::new(super::interpreter()?, state, Memory::Moving);
        let line = walk.next_within(shared, u64::MAX).filter(|&line| is_known(module, line))?;
        visit(line);
        std::iter::from_fn(|| walk.next_within(shared, u64::MAX)).for_each(&mut visit);
        Some(())
    });
    if found.is_none() {
        HAS_ORPHANS.store(true, Relaxed);
    }
}

/// Whether a pool has found nobody to work for since the last call. Its caller may be one that only waits, and so is
/// never sampled.
#[inline(always)]
pub fn has_orphans() -> bool {
    HAS_ORPHANS.load(Relaxed) && HAS_ORPHANS.swap(false, Relaxed)
}
