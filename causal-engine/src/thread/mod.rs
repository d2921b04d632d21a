//! A profiled thread's state, and the one-word lock that keeps its signal handler out while a wrapper is in.

mod books;
pub(crate) mod gaps;
mod heirs;
mod lifecycle;

pub(crate) use books::{Books, LONGEST_INTERRUPT, LONGEST_OWN_COST, SHORTEST_SLEEP};
pub use lifecycle::{Birth, before_jump, surrender_descriptors};
pub(crate) use lifecycle::{adopt, after_fork, begin, prepare_process};

use crate::Nanos;
use crate::os::{self, descriptors::Parked};
use crate::points::Batches;
use crate::shared::Shared;
use crate::signal::{Sampler, disguise::ProgramView};
use std::cell::{Cell, UnsafeCell};
use std::ops::Range;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

/// The thread-local word of a thread that is not to be profiled. A thread that the engine has not met has 0.
const EXCLUDED: usize = 1;

/// Whose code a thread is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// The program's.
    Program,
    /// The engine's.
    Engine,
    /// A wrapped function's, which is being timed.
    Call,
    /// A device runtime's.
    Device,
}

/// Used only by its own thread and that thread's signal handler, apart from `parked`.
pub(crate) struct Thread {
    pub shared: &'static Shared,
    /// A copy of `L` for the fast paths.
    paid: Cell<Nanos>,
    state: Cell<State>,
    /// While the state is not `Program`, all live frames of the stack lie below this.
    entered_at: Cell<u64>,
    /// The cost of samples that arrived during a timed call.
    pub interruptions: Cell<Nanos>,
    /// A try for a lock has failed since the last sample.
    pub was_refused: Cell<bool>,
    /// The thread's own stack, or empty if that is unknown.
    pub stack: Range<u64>,
    /// The stack for signals and unwinding.
    pub spare_stack: Range<u64>,
    /// They expire at each sample and wait.
    pub batches: &'static Batches,
    pub parked: &'static Parked,
    pub custom_wait: Cell<Option<crate::wait::Wait>>,
    pub sampler: Sampler,
    pub view: ProgramView,
    books: UnsafeCell<Books>,
}

impl Thread {
    /// The calling thread, if it is profiled.
    #[inline(always)]
    pub fn current() -> Option<&'static Thread> {
        let word = os::tls::get();
        // SAFETY: any other word is the address of this thread's `Thread`, whose memory is never unmapped.
        (word > EXCLUDED).then(|| unsafe { &*(word as *const Thread) })
    }

    /// Whether the calling thread belongs to a device, or has ended.
    pub fn is_excluded() -> bool {
        os::tls::get() == EXCLUDED
    }

    /// The calling thread, now in the state `Engine`; nothing if it is not profiled or not in the program's code.
    #[inline(always)]
    pub fn enter() -> Option<&'static Thread> {
        let thread = Thread::current()?;
        let sp = os::stack::here().sp;
        if !thread.is_in_program(sp) {
            return None;
        }
        thread.entered_at.set(sp);
        thread.set_state(State::Engine);
        Some(thread)
    }

    /// Whether code with this stack pointer is the program's. A `longjmp` out of a wrapper leaves the state behind,
    /// which shows when the stack is shallower than the wrapper's was.
    #[inline(always)]
    pub fn is_in_program(&self, sp: u64) -> bool {
        /// More than the frames between a wrapper and `enter`.
        const SLACK: u64 = 1024;
        self.state.get() == State::Program
            || (sp.saturating_sub(SLACK) > self.entered_at.get()
                && self.stack.contains(&sp)
                && !self.view.is_on_own_stack(sp))
    }

    /// Keeps the present state in force at any depth of the stack.
    pub fn pin_state(&self) {
        self.entered_at.set(u64::MAX);
    }

    pub fn state(&self) -> State {
        self.state.get()
    }

    #[inline(always)]
    pub fn set_state(&self, state: State) {
        compiler_fence(SeqCst);
        self.state.set(state);
        compiler_fence(SeqCst);
    }

    /// Whether the thread certainly owes nothing.
    #[inline(always)]
    pub fn is_settled(&self) -> bool {
        self.shared.delay.is_covered_by(self.paid.get())
    }

    /// Lends out the books, and leaves the thread in `after`. The caller must have left the state `Program`, and
    /// `work` must not call this again.
    #[inline(always)]
    pub fn keep_books<T>(&self, after: State, work: impl FnOnce(&mut Books) -> T) -> T {
        self.set_state(State::Engine);
        if crate::process::has_forked() {
            crate::process::after_fork();
        }
        // SAFETY: wrappers and the signal handler keep out in the state `Engine`, so this is the only reference.
        let books = unsafe { &mut *self.books.get() };
        let result = work(books);
        self.paid.set(books.account.paid());
        self.set_state(after);
        result
    }
}
