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

/// The lines that were found inside libraries. A library alone is in it too.
static CALLS: Calls = Calls::new();
/// The states of the latest threads that were found there.
static CALLERS: [AtomicU64; 8] = [const { AtomicU64::new(0) }; 8];
static NEXT_CALLER: AtomicUsize = AtomicUsize::new(0);
static HAS_ORPHANS: AtomicBool = AtomicBool::new(false);

/// A set of lines, each with a library, that forgets some when it is full.
///
/// A pair may take any slot of its row. One stack adds several pairs, so two that had to share a slot would push each
/// other out for the whole run.
struct Calls {
    rows: [[AtomicU64; WAYS]; ROWS],
    evictions: AtomicU64,
}

const ROWS: usize = 512;
const WAYS: usize = 8;

impl Calls {
    const fn new() -> Calls {
        Calls { rows: [const { [const { AtomicU64::new(0) }; WAYS] }; ROWS], evictions: AtomicU64::new(0) }
    }

    fn row(&self, module: usize, line: Frame) -> (&[AtomicU64; WAYS], u64) {
        let key = mix(mix(0, module as u64), line.0);
        (&self.rows[key as usize % ROWS], key)
    }

    fn contains(&self, module: usize, line: Frame) -> bool {
        let (row, key) = self.row(module, line);
        row.iter().any(|slot| slot.load(Relaxed) == key)
    }

    fn insert(&self, module: usize, line: Frame) {
        let (row, key) = self.row(module, line);
        // A row fills from its start, so the key comes before any empty slot.
        match row.iter().find(|slot| [key, 0].contains(&slot.load(Relaxed))) {
            Some(slot) => slot.store(key, Relaxed),
            None => row[mix(key, self.evictions.fetch_add(1, Relaxed)) as usize % WAYS].store(key, Relaxed),
        }
    }
}

/// The calling thread, at `line`, is inside the library `module`.
pub fn note_call(module: usize, line: Frame) {
    CALLS.insert(module, line);
    CALLS.insert(module, Frame::PYTHON);
    if let Some(state) = super::interpreter().and_then(super::Interpreter::own_state)
        && !CALLERS.iter().any(|caller| caller.load(Relaxed) == state)
    {
        CALLERS[NEXT_CALLER.fetch_add(1, Relaxed) % CALLERS.len()].store(state, Relaxed);
    }
}

/// Hands `visit` the frames of the thread that the pool of the library `module` is working for.
pub fn borrow_frames(shared: &Shared, module: usize, mut visit: impl FnMut(Frame)) {
    let states = CALLERS.iter().map(|caller| caller.load(Relaxed)).filter(|&state| state != 0);
    let found = states.filter(|_| CALLS.contains(module, Frame::PYTHON)).find_map(|state| {
        let mut walk = Walk::new(super::interpreter()?, state, Memory::Moving);
        let line = walk.next_within(shared, u64::MAX).filter(|&line| CALLS.contains(module, line))?;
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

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(codes: std::ops::Range<usize>) -> impl Iterator<Item = (usize, Frame)> + Clone {
        let lines = codes.flat_map(|code| (1..=10).map(move |line| Frame::python(code, line)));
        lines.flat_map(|line| (0..6).map(move |module| (module, line)))
    }

    #[test]
    fn lines_in_use_do_not_push_each_other_out() {
        let (calls, in_use) = (Calls::new(), pairs(0..10));
        in_use.clone().for_each(|(module, line)| calls.insert(module, line));
        assert!(in_use.clone().all(|(module, line)| calls.contains(module, line)));
        assert!(!pairs(10..20).any(|(module, line)| calls.contains(module, line)));

        // Nor once the set has filled with lines that no longer run.
        pairs(10..500).for_each(|(module, line)| calls.insert(module, line));
        (0..10).flat_map(|_| in_use.clone()).for_each(|(module, line)| calls.insert(module, line));
        assert!(in_use.clone().all(|(module, line)| calls.contains(module, line)));
    }
}
