//! An unwound stack, of any depth, with Python's frames among the native ones.

use super::modules::Sort;
use super::python::{self, Walk};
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
    is_cut: bool,
    /// It has one of the target's addresses.
    pub has_target: bool,
    /// It is inside a parallel runtime, or in a library that one which passes messages has called.
    pub in_runtime: bool,
    /// Such a library is anywhere on it.
    pub passes_messages: bool,
    /// Its innermost Python frame.
    line: Option<Frame>,
    /// The latest libraries that were met before that, the outermost last.
    libraries: [Option<usize>; 6],
}

impl Stack {
    pub fn new(frames: &'static Frames) -> Stack {
        let (has_target, in_runtime, passes_messages) = Default::default();
        Stack {
            frames,
            depth: 0,
            is_cut: false,
            has_target,
            in_runtime,
            passes_messages,
            line: None,
            libraries: [None; 6],
        }
    }

    pub fn frames(&self) -> impl DoubleEndedIterator<Item = Frame> + ExactSizeIterator {
        self.frames.iter().take(self.depth).map(Cell::get)
    }

    /// Whether it has a Python frame of its own thread's.
    pub fn has_python(&self) -> bool {
        self.line.is_some()
    }

    /// Whether it runs Python, and no library that Python has called.
    pub fn is_interpreting(&self) -> bool {
        self.has_python() && self.libraries[5].is_none()
    }

    /// Replaces it with the calling thread's stack at `from`. `bounds` are those of that stack, or empty.
    pub fn unwind(&mut self, shared: &Shared, from: Registers, bounds: Range<u64>) {
        *self = Stack::new(self.frames);
        let (mut recent, mut is_working, mut walk) = ([Frame(0); 128], false, Walk::of_this_thread());
        let mut add = |stack: &mut Stack, frame: Frame| {
            if std::mem::replace(&mut recent[crate::mix(0, frame.0) as usize % 128], frame) != frame {
                stack.push(shared, frame);
            }
        };
        let mut visit = |stack: &mut Stack, native: Option<Frame>, sp: u64| {
            while let Some(frame) = walk.as_mut().and_then(|walk| walk.next_within(shared, sp)) {
                stack.line.get_or_insert(frame);
                add(stack, frame);
            }
            native.into_iter().for_each(|frame| add(stack, frame));
        };
        let is_whole = unwind(shared, from, bounds, |frame, sort, sp| {
            is_working |= sort == Sort::Working;
            self.passes_messages |= sort == Sort::Messages;
            self.in_runtime |= (sort == Sort::Messages && !is_working) || (sort == Sort::Threads && self.depth == 0);
            visit(self, Some(frame), sp);
            if self.line.is_none() && sort != Sort::Working && self.libraries[5] != Some(frame.module()) {
                let [_, second, third, fourth, fifth, last] = self.libraries;
                self.libraries = [second, third, fourth, fifth, last, Some(frame.module())];
            }
        });
        visit(self, None, u64::MAX);
        if let Some(line) = self.line {
            self.libraries.into_iter().flatten().for_each(|module| python::note_call(module, line));
        }
        if python::interpreter().is_some_and(|python| python.is_program) {
            self.push(shared, Frame::PYTHON);
        }
        if self.is_cut || !is_whole {
            shared.counters.cut_stacks.fetch_add(1, Relaxed);
        }
    }

    /// In a thread of a library's pool, adds the Python frames of the thread that it works for.
    pub fn borrow_python(&mut self, shared: &Shared) {
        if let Some(module) = self.libraries[5].filter(|_| self.line.is_none() && python::interpreter().is_some()) {
            python::borrow_frames(shared, module, |frame| self.push(shared, frame));
        }
    }

    fn push(&mut self, shared: &Shared, frame: Frame) {
        self.has_target |= shared.board.contains(frame);
        self.is_cut = self.frames.get(self.depth).map(|slot| slot.set(frame)).is_none();
        self.depth += usize::from(!self.is_cut);
    }

    /// Sends it to the coordinator.
    pub fn report(&self, shared: &Shared, header: SampleHeader) {
        let words = header.words().into_iter().chain(self.frames().map(|frame| frame.0));
        shared.samples.push(SampleHeader::WORDS + self.depth, words);
    }
}
