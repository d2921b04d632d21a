//! A profiled thread's state, and the one-word lock that keeps its signal handler out while a wrapper is in.

use super::blocks::{Block, Room};
use super::books::Books;
use super::readings::Readings;
use crate::motion::{Brake, Site};
use crate::sampling::{Sampler, python};
use crate::shared::Shared;
use crate::{Nanos, os};
use std::cell::{Cell, UnsafeCell};
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicUsize, compiler_fence};

/// The thread-local word of a thread that is not to be profiled. A thread that the engine has not met has 0.
pub(crate) const EXCLUDED: usize = 1;
/// That of a thread which a device's runtime has started. It is not profiled either.
pub(crate) const FOR_DEVICE: usize = 2;

/// No word up to this one stands for a profiled thread.
static HIGHEST_UNPROFILED: AtomicUsize = AtomicUsize::new(FOR_DEVICE);

/// From now on, no thread of this process is profiled.
pub(crate) fn forget_all() {
    HIGHEST_UNPROFILED.store(usize::MAX, SeqCst);
}

/// Whether the calling thread is in a device's runtime, which keeps real time as its device does.
#[inline(always)]
pub(crate) fn keeps_kernels_clock() -> bool {
    Thread::current().map_or_else(|| os::tls::get() == FOR_DEVICE, |thread| thread.state() == State::Device)
}

/// Whose code a thread is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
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

/// Used only by its own thread and that thread's signal handler.
#[repr(C)]
pub(crate) struct Thread {
    pub shared: &'static Shared,
    /// One more than the free locks that it may take unseen; 0 if it is to see every lock and unlock.
    pub skips: Cell<u32>,
    /// A [`State`]. Other threads may read it.
    state: AtomicU8,
    /// It has dealt with a peer, and its books do not know yet.
    pub engaged: Cell<bool>,
    /// It is in an untimed call that wakes a peer or waits for one.
    pub synchronises: Cell<bool>,
    pub readings: Readings,
    /// The real time at which its latest timed call was made, and the clock's lag then.
    pub called_at: Cell<(Nanos, Nanos)>,
    /// While the state is not `Program`, all live frames of the stack lie below this.
    entered_at: Cell<u64>,
    pub block: &'static Block,
    /// The thread's own stack, or empty if that is unknown.
    pub stack: Range<u64>,
    pub sampler: Sampler,
    /// The alternate stack that the program installed.
    pub signal_stack: Cell<Option<libc::stack_t>>,
    books: UnsafeCell<Books>,
}

const _: () = assert!(size_of::<Thread>() <= size_of::<Room>() && align_of::<Thread>() <= align_of::<Room>());

impl Thread {
    /// Makes the calling thread a profiled one, in the state `Engine`. No other thread may have `block`.
    pub fn install(shared: &'static Shared, block: &'static Block, stack: Range<u64>, books: Books) -> &'static Thread {
        let place = block.room.get().cast::<Thread>();
        // SAFETY: the room is large enough, and no other thread reads that part of a block.
        unsafe {
            place.write(Thread {
                shared,
                skips: Cell::new(0),
                state: AtomicU8::new(State::Engine as u8),
                engaged: Cell::new(false),
                synchronises: Cell::new(false),
                readings: Readings::default(),
                called_at: Cell::default(),
                entered_at: Cell::new(u64::MAX),
                block,
                stack,
                sampler: Sampler::new(shared, &block.parked, &block.timer),
                signal_stack: Cell::new(None),
                books: UnsafeCell::new(books),
            });
        }
        // This also lifts the floor above 0, which `causal.h` relies on.
        block.batches.expire();
        os::tls::set(place as usize, block.batches.address());
        // SAFETY: it has just been written.
        unsafe { &*place }
    }

    /// The calling thread, if it is profiled.
    #[inline(always)]
    pub fn current() -> Option<&'static Thread> {
        let word = os::tls::get();
        // SAFETY: any other word is the address of this thread's `Thread`, whose memory is never unmapped.
        (word > HIGHEST_UNPROFILED.load(Relaxed)).then(|| unsafe { &*(word as *const Thread) })
    }

    /// Whether the thread that has `block`, which may be another, is in the state `Engine` just now.
    pub fn is_in_engine(block: &Block) -> bool {
        // SAFETY: the room is mapped for good, and any byte is a valid atomic.
        let state = unsafe { (*block.room.get().cast::<Thread>()).state.load(Relaxed) };
        block.tid.load(Relaxed) != 0 && state == State::Engine as u8
    }

    /// Goes into the state `Engine`, unless the caller is not the program's code.
    #[inline(always)]
    pub fn enter(&self) -> bool {
        let sp = os::stack::here().sp;
        let may = self.is_in_program(sp);
        if may {
            self.entered_at.set(sp);
            self.set_state(State::Engine);
        }
        may
    }

    /// Whether code with this stack pointer is the program's. A `longjmp` out of a wrapper leaves the state behind,
    /// which shows when the stack is shallower than the wrapper's was.
    #[inline(always)]
    pub fn is_in_program(&self, sp: u64) -> bool {
        /// More than the frames between a wrapper and `enter`.
        const SLACK: u64 = 1024;
        let is_on = |stack: libc::stack_t| sp.wrapping_sub(stack.ss_sp as u64) < stack.ss_size as u64;
        self.state() == State::Program
            || (sp.saturating_sub(SLACK) > self.entered_at.get()
                && self.stack.contains(&sp)
                && !self.signal_stack.get().is_some_and(is_on))
    }

    /// Whether a jump to this stack pointer leaves a wrapper that the thread is in.
    pub fn is_left_by_jump_to(&self, sp: u64) -> bool {
        self.state() != State::Program
            && (self.entered_at.get()..self.stack.end).contains(&sp)
            && self.stack.contains(&self.entered_at.get())
    }

    /// The site of the call that the thread has just entered the engine for. It is the same in every thread of its role, since it
    /// rests on nothing that the loader places at random; only Python's part of it differs between programs that did not fork.
    #[inline(always)]
    pub fn site(&self) -> Site {
        self.site_of(os::tls::caller() % os::PAGE as u64)
    }

    /// The same for an interaction that is known by a number, and not by a return address.
    #[inline(always)]
    pub fn site_of(&self, number: u64) -> Site {
        let site = self.native_site(number);
        Site(python::interpreter().map_or(site, |python| site ^ python.position()))
    }

    /// The site of a lock or a wake-up that ends the stretch of `brake`. Finding Python's line takes system calls, which
    /// the padding of a brief stretch cannot hide, and every pass of the GIL ends several.
    #[inline(always)]
    pub fn site_after(&self, brake: &Brake) -> Site {
        if brake.has_just_interacted() { self.site_in_native_code() } else { self.site() }
    }

    /// The site without Python's part.
    #[inline(always)]
    pub fn site_in_native_code(&self) -> Site {
        Site(self.native_site(os::tls::caller() % os::PAGE as u64))
    }

    #[inline(always)]
    fn native_site(&self, number: u64) -> u64 {
        let sp = self.entered_at.get();
        crate::mix(
            number << 32 ^ (self.block.role.get() as u64) << 48,
            if self.stack.contains(&sp) { self.stack.end - sp } else { 0 },
        )
    }

    /// Keeps the present state in force at any depth of the stack.
    pub fn pin_state(&self) {
        self.entered_at.set(u64::MAX);
    }

    #[inline(always)]
    pub fn state(&self) -> State {
        [State::Program, State::Engine, State::Call, State::Device][usize::from(self.state.load(Relaxed) % 4)]
    }

    #[inline(always)]
    pub fn set_state(&self, state: State) {
        compiler_fence(SeqCst);
        self.state.store(state as u8, Relaxed);
        compiler_fence(SeqCst);
    }

    /// Lends out the books, and leaves the thread in `after`.
    ///
    /// # Safety
    /// They must not be lent out already, unless to frames that a jump has left. That holds in every state but `Engine`, and
    /// for the code that has put the thread in that state.
    #[inline(always)]
    pub unsafe fn keep_books<T>(&self, after: State, work: impl FnOnce(&mut Books) -> T) -> T {
        self.set_state(State::Engine);
        // SAFETY: the caller vouches that there is no other reference, and wrappers and the signal handler keep out from now on.
        let books = unsafe { &mut *self.books.get() };
        if self.engaged.take() {
            books.tally.deals_with_peer();
        }
        let result = os::float::SetAside::during(|| work(books));
        self.set_state(after);
        result
    }
}
