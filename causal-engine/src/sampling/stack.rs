//! An unwound stack, of any depth.

use super::modules::Sort;
use super::unwinder::unwind;
use crate::os::stack::Registers;
use crate::shared::{Frame, SampleHeader, Shared};
use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// Room for a stack's frames, in memory that costs nothing until it is used.
pub(crate) type Frames = [Cell<Frame>; 16384];

/// The frames of a stack, innermost first. Those that recursion repeats are mostly there once.
pub(crate) struct Stack {
    frames: &'static Frames,
    depth: usize,
    pub on_target: bool,
    /// It is inside a parallel runtime, or in a library that one which passes messages has called.
    pub in_runtime: bool,
    /// Such a library is anywhere on it.
    pub passes_messages: bool,
}

impl Stack {
    pub fn new(frames: &'static Frames) -> Stack {
        Stack { frames, depth: 0, on_target: false, in_runtime: false, passes_messages: false }
    }

    pub fn frames(&self) -> impl DoubleEndedIterator<Item = Frame> + ExactSizeIterator {
        self.frames.iter().take(self.depth).map(Cell::get)
    }

    /// Replaces it with the calling thread's stack at `from`. `bounds` are those of that stack, or empty.
    pub fn unwind(&mut self, shared: &Shared, from: Registers, bounds: Range<u64>) {
        *self = Stack::new(self.frames);
        let (mut recent, mut fits) = ([Frame(0); 128], true);
        let mut is_working = false;
        let is_whole = unwind(shared, from, bounds, |frame, sort| {
            is_working |= sort == Sort::Working;
            self.passes_messages |= sort == Sort::Messages;
            self.in_runtime |= (sort == Sort::Messages && !is_working) || (sort == Sort::Threads && self.depth == 0);
            if std::mem::replace(&mut recent[crate::mix(0, frame.0) as usize % 128], frame) != frame {
                self.on_target |= crate::rank::is_chosen() && shared.board.contains(frame);
                fits = self.frames.get(self.depth).map(|slot| slot.set(frame)).is_some();
                self.depth += usize::from(fits);
            }
        });
        if !(is_whole && fits) {
            shared.counters.cut_stacks.fetch_add(1, Relaxed);
        }
    }

    /// Sends it to the coordinator.
    pub fn report(&self, shared: &Shared, header: SampleHeader) {
        let words = header.words().into_iter().chain(self.frames().map(|frame| frame.0));
        shared.samples.push(SampleHeader::WORDS + self.depth, words);
    }
}
