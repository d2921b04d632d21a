//! Walks a thread's Python frames, and tells where they lie among its native ones.

use super::layout::{Calls, Instruction};
use super::memory::{Memory, Record};
use super::{Interpreter, code};
use crate::mix;
use crate::shared::{Frame, Shared};

/// A longer chain is garbage that runs in a circle, or has no callers worth the time.
const MOST_FRAMES: u32 = 20_000;
/// From this owner on, a frame is the interpreter's own.
const SHIM: u8 = 3;

/// A frame as it is in memory.
struct Raw {
    code: u64,
    instruction: u64,
    previous: u64,
    /// It is the outermost of one call of the interpreter.
    is_entry: bool,
    is_shim: bool,
}

/// A thread's frames, from the innermost.
pub struct Walk {
    python: &'static Interpreter,
    memory: Memory,
    frame: u64,
    /// The next frame's call's record, where there are such.
    record: u64,
    /// An address in that call's native frame, once it has been looked for.
    place: Option<u64>,
    left: u32,
    /// The latest frame that was looked up, which recursion repeats.
    latest: (u64, u64),
}

impl Walk {
    pub(super) fn new(python: &'static Interpreter, state: u64, mut memory: Memory) -> Walk {
        let frame = python.layout.innermost.iter().try_fold(state, |address, &offset| memory.word(address, offset));
        let record = match python.layout.calls {
            Calls::OneEach { record, .. } | Calls::Flagged { record, .. } => memory.word(state, record),
            Calls::Shimmed { .. } => None,
        };
        Walk {
            python,
            memory,
            frame: frame.unwrap_or(0),
            record: record.unwrap_or(0),
            place: None,
            left: MOST_FRAMES,
            latest: (0, 0),
        }
    }

    /// Those of the calling thread, if it runs Python.
    pub fn of_this_thread() -> Option<Walk> {
        let python = super::interpreter()?;
        Some(Walk::new(python, python.own_state()?, Memory::own()))
    }

    fn read(&mut self, frame: u64) -> Option<Raw> {
        let layout = self.python.layout;
        self.left = self.left.checked_sub(1).filter(|_| frame != 0)?;
        let record: Record<80> = self.memory.record(frame)?;
        let (is_entry, is_shim) = match layout.calls {
            Calls::OneEach { .. } => (true, false),
            Calls::Flagged { is_entry, .. } => (record.byte(is_entry)? != 0, false),
            Calls::Shimmed { owner } => record.byte(owner).map(|owner| (owner >= SHIM, owner >= SHIM))?,
        };
        let instruction = match layout.instruction {
            Instruction::Index(at) => u64::from(self.memory.word(frame, at as u64)? as u32),
            Instruction::Pointer { at, .. } => record.word(at)?,
        };
        // A reference may have tags in its low bits.
        Some(Raw {
            code: record.word(layout.code)? & !7,
            instruction,
            previous: record.word(layout.previous)?,
            is_entry,
            is_shim,
        })
    }

    fn step(&mut self) -> Option<Raw> {
        let raw = self.read(self.frame);
        self.frame = raw.as_ref().map_or(0, |raw| raw.previous);
        if raw.as_ref()?.is_entry {
            self.place = None;
            if let Calls::OneEach { previous, .. } | Calls::Flagged { previous, .. } = self.python.layout.calls {
                self.record = self.memory.word(self.record, previous).unwrap_or(0);
            }
        }
        raw
    }

    fn find_place(&mut self) -> Option<u64> {
        if !matches!(self.python.layout.calls, Calls::Shimmed { .. }) {
            return Some(self.record).filter(|&record| record != 0);
        }
        let mut frame = self.frame;
        loop {
            match self.read(frame)? {
                Raw { is_shim: true, .. } => return Some(frame),
                raw => frame = raw.previous,
            }
        }
    }

    /// The next frame, if it was called by the native frame whose stack pointer is `sp`, or by one within that.
    pub fn next_within(&mut self, shared: &Shared, sp: u64) -> Option<Frame> {
        while self.frame != 0 {
            if sp != u64::MAX {
                let place = self.place.or_else(|| self.find_place()).unwrap_or(u64::MAX);
                (*self.place.insert(place) < sp).then_some(())?;
            }
            let Raw { code, instruction, is_shim, .. } = self.step()?;
            if !is_shim
                && std::mem::replace(&mut self.latest, (code, instruction)) != (code, instruction)
                && let Some(frame) = code::frame_of(self.python, shared, &mut self.memory, code, instruction)
            {
                return Some(frame);
            }
        }
        None
    }

    /// Stands for the next few frames, in this process.
    pub(super) fn digest(mut self, depth: usize) -> u64 {
        let frames = std::iter::from_fn(|| self.step()).filter(|raw| !raw.is_shim).take(depth);
        frames.fold(0, |digest, raw| mix(mix(digest, raw.code), raw.instruction))
    }
}
