//! Recognises a thread that spins until a peer acts, which is a wait that no wrapper and no context switch shows.
//!
//! The evidence is that the thread is inside a parallel runtime or at a `pause` instruction, or that its registers and
//! the top of its stack are just as they were a sample ago. A missed spin is padded like work, which is nearly right;
//! work taken for a spin would not be padded at all. So the test errs towards missing.

use crate::mix;
use std::ops::Range;

/// Two samples this close in the code are in the same loop.
const LOOP_BYTES: u64 = 48;
const TRUSTED: u8 = 4;

/// A digest of a thread's state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Snapshot {
    ip: u64,
    state: u64,
    after_pause: bool,
}

impl Snapshot {
    /// `in_module` says that the thread runs code of a loaded file, which unlike generated code is readable.
    pub fn of(context: &libc::ucontext_t, stack: &Range<u64>, in_module: bool) -> Snapshot {
        const PAUSE: [u8; 2] = [0xf3, 0x90];
        let machine = &context.uc_mcontext;
        let ip = machine.gregs[libc::REG_RIP as usize] as u64;
        // SAFETY: the two bytes are in the page of that code.
        let after_pause =
            in_module && ip % 4096 >= 2 && unsafe { ((ip - 2) as *const [u8; 2]).read_volatile() } == PAUSE;
        let general = machine.gregs.iter().take(libc::REG_RIP as usize).map(|&register| register as u64);
        // SAFETY: the kernel points `fpregs` at the saved vector registers, or leaves it null.
        let vectors = unsafe { machine.fpregs.as_ref() }.into_iter().flat_map(|saved| &saved._xmm);
        let vectors = vectors
            .map(|register| register.element.iter().fold(0, |word: u64, &part| word.rotate_left(21) ^ u64::from(part)));
        let sp = machine.gregs[libc::REG_RSP as usize] as u64 & !7;
        // A leaf function keeps its variables in the 128 bytes below the stack pointer; only those in its page are
        // sure to be mapped.
        let near = sp.saturating_sub(128).max(sp & !4095)..sp.saturating_add(128).min(stack.end);
        // SAFETY: these words are in the live part of the thread's stack, or in the same page.
        let locals = near
            .step_by(8)
            .filter(|_| stack.contains(&sp))
            .map(|address| unsafe { (address as *const u64).read_volatile() });
        Snapshot { ip, after_pause, state: general.chain(vectors).chain(locals).fold(0, mix) }
    }
}

#[derive(Debug, Default)]
pub(crate) struct SpinDetector {
    last: Snapshot,
    was_spinning: bool,
    /// Places where the state has stood still, and how consistently.
    loops: [(u64, u8); 8],
    samples: u32,
    looks_again: bool,
}

impl SpinDetector {
    /// Takes a sample. Returns whether the thread is spinning.
    pub fn observe(&mut self, snapshot: Snapshot, in_runtime: bool) -> bool {
        let goes_on =
            self.was_spinning && self.last.ip.abs_diff(snapshot.ip) <= LOOP_BYTES && self.last.state == snapshot.state;
        self.was_spinning = self.stands_still(snapshot) || goes_on || in_runtime || snapshot.after_pause;
        self.was_spinning
    }

    /// Whether the next sample should follow at once. A spin that is shorter than a period, and waits for another value
    /// each time, never shows the same state to two ordinary samples.
    pub fn wants_second_look(&mut self) -> bool {
        self.samples = self.samples.wrapping_add(1);
        let is_due = self.samples.is_multiple_of(if self.samples < 64 { 4 } else { 32 });
        let is_suspect = self.loops.iter().any(|&(ip, trust)| ip == self.last.ip && (1..3 * TRUSTED).contains(&trust));
        self.looks_again = !self.looks_again && (is_due || is_suspect);
        self.looks_again
    }

    fn stands_still(&mut self, snapshot: Snapshot) -> bool {
        let last = std::mem::replace(&mut self.last, snapshot);
        let same_loop = last.ip.abs_diff(snapshot.ip) <= LOOP_BYTES;
        let same_state = same_loop && last.state == snapshot.state;
        // An instruction is trusted for itself alone: its neighbour may belong to a loop that works.
        let known = self.loops.iter_mut().find(|(ip, _)| *ip == snapshot.ip);
        match known {
            Some((_, trust)) => {
                if same_state {
                    *trust = (*trust + 1).min(4 * TRUSTED);
                } else if last.ip == snapshot.ip {
                    *trust = trust.saturating_sub(1);
                }
                *trust >= TRUSTED
            }
            None => {
                if let Some(least) = self.loops.iter_mut().min_by_key(|(_, trust)| *trust).filter(|_| same_state) {
                    *least = (snapshot.ip, 1);
                }
                false
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(detector: &mut SpinDetector, samples: impl IntoIterator<Item = (u64, u64)>) -> Vec<bool> {
        samples
            .into_iter()
            .map(|(ip, state)| detector.observe(Snapshot { ip, state, after_pause: false }, false))
            .collect()
    }

    #[test]
    fn a_loop_whose_state_stands_still_is_known_from_then_on() {
        let mut detector = SpinDetector::default();
        assert_eq!(run(&mut detector, [(100, 7); 6]), [false, false, false, false, true, true]);
        assert_eq!(run(&mut detector, [(110, 1), (110, 2), (100, 9)]), [false, false, true]);
    }

    #[test]
    fn second_looks_find_a_spin_whose_state_differs_each_time() {
        let (mut detector, mut looks) = (SpinDetector::default(), 0);
        for turn in 0..1000 {
            let sample = if turn % 3 == 0 { (100, turn) } else { (900, turn) };
            let spinning = run(&mut detector, [sample])[0];
            assert!(turn < 100 || spinning == (sample.0 == 100), "{turn}");
            if detector.wants_second_look() {
                run(&mut detector, [if sample.0 == 100 { sample } else { (900, !turn) }]);
                assert!(!detector.wants_second_look());
                looks += 1;
            }
        }
        assert!(looks < 70, "{looks}");
    }

    #[test]
    fn a_loop_that_repeats_a_state_by_chance_is_work() {
        let samples = (0..1000).map(|index| (100, if index % 3 == 0 { index + 1 } else { index }));
        assert!(!run(&mut SpinDetector::default(), samples).contains(&true));
    }
}
