//! Reads the frames of CPython, so that Python's lines and functions are on a sample's stack.
//!
//! It takes no lock, the GIL least of all, and trusts no pointer: a sample can fall between any two stores of the
//! interpreter's.

mod code;
mod frames;
mod layout;
mod lines;
mod memory;
mod pools;

pub(super) use frames::Walk;
pub use layout::{Layout, layout_of};
pub(crate) use pools::has_orphans;
pub(super) use pools::{borrow_frames, note_call};

use memory::Memory;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

/// The interpreter of this process.
pub struct Interpreter {
    /// That of its version.
    pub layout: &'static Layout,
    /// `PyGILState_GetThisThreadState`, which only reads a word of the thread's own.
    pub thread_state: unsafe extern "C" fn() -> u64,
    /// The address of `PyCode_Type`.
    pub code_type: u64,
    /// Whether it is the program, and is not embedded in one.
    pub is_program: bool,
}

static INTERPRETER: AtomicPtr<Interpreter> = AtomicPtr::new(std::ptr::null_mut());

/// Has samples read this interpreter's frames from now on. It must never be unloaded.
pub fn follow(interpreter: &'static Interpreter) {
    INTERPRETER.store(std::ptr::from_ref(interpreter).cast_mut(), Release);
}

/// The interpreter that is followed.
#[inline(always)]
pub fn interpreter() -> Option<&'static Interpreter> {
    // SAFETY: the pointer is null or comes from `follow`.
    unsafe { INTERPRETER.load(Acquire).as_ref() }
}

impl Interpreter {
    /// The address of the calling thread's state, if it has one.
    pub fn own_state(&self) -> Option<u64> {
        // SAFETY: any thread may call it at any time.
        Some(unsafe { (self.thread_state)() }).filter(|&state| state != 0)
    }

    /// Stands for where the calling thread is in Python. All its lines make their calls from the same native code.
    #[inline(never)]
    pub(crate) fn position(&'static self) -> u64 {
        self.position_within(4)
    }

    /// The same, by so many frames. 0 if the thread has none.
    pub(crate) fn position_within(&'static self, depth: usize) -> u64 {
        self.own_state().map_or(0, |state| Walk::new(self, state, Memory::own()).digest(depth))
    }
}
