//! Starts and ends the profiling of a thread. Its memory is a private mapping, which later threads reuse.

use super::gaps::Gaps;
use super::heirs::{self, Kind};
use super::{Books, EXCLUDED, LONGEST_OWN_COST, State, Thread};
use crate::ledger::{Account, Stretch};
use crate::os::{self, descriptors::Parked};
use crate::points::Batches;
use crate::shared::Shared;
use crate::signal::{Sampler, disguise::ProgramView};
use crate::{Nanos, process};
use std::cell::{Cell, UnsafeCell};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// Only the pages in use cost memory. The program's own `SA_ONSTACK` handlers may run here too.
const SPARE_STACK: usize = 256 << 10;
/// A profiled thread has four mappings of ours, and by default the kernel allows a process 65,530 in all.
const MOST_BLOCKS: u32 = 6000;

/// What follows the spare stack in a thread's mapping. Zeroes are valid.
#[repr(C)]
struct Block {
    thread: UnsafeCell<MaybeUninit<Thread>>,
    parked: Parked,
    next: AtomicU64,
    next_free: AtomicU64,
    batches: Batches,
}

/// Every block, linked through `next`.
static ALL: AtomicU64 = AtomicU64::new(0);
static BLOCKS: AtomicU32 = AtomicU32::new(0);
/// The unused blocks. The top 16 bits count changes, so that a stale link is never installed.
static FREE: AtomicU64 = AtomicU64::new(0);
const ADDRESS: u64 = (1 << 48) - 1;

/// The pthread key whose destructor runs however a thread ends.
static KEY: AtomicU32 = AtomicU32::new(u32::MAX);

fn block_at(address: u64) -> Option<&'static Block> {
    // SAFETY: callers pass null or the address of a block, and blocks are never unmapped.
    unsafe { ((address & ADDRESS) as *const Block).as_ref() }
}

fn blocks() -> impl Iterator<Item = &'static Block> {
    std::iter::successors(block_at(ALL.load(Acquire)), |block| block_at(block.next.load(Relaxed)))
}

fn retagged(top: u64, address: u64) -> u64 {
    (top | ADDRESS).wrapping_add(1) | address & ADDRESS
}

fn take_block() -> Option<&'static Block> {
    let pop = |top| block_at(top).map(|block| retagged(top, block.next_free.load(Relaxed)));
    if let Ok(top) = FREE.fetch_update(AcqRel, Acquire, pop) {
        return block_at(top);
    }
    BLOCKS.fetch_update(Relaxed, Relaxed, |count| (count < MOST_BLOCKS).then_some(count + 1)).ok()?;
    let address = os::map_guarded(SPARE_STACK + size_of::<Block>()).ok()?.as_ptr() as u64 + SPARE_STACK as u64;
    let block = block_at(address)?;
    let _ = ALL.fetch_update(AcqRel, Acquire, |first| {
        block.next.store(first, Relaxed);
        Some(address)
    });
    Some(block)
}

fn give_back(address: u64) {
    let _ = FREE.fetch_update(AcqRel, Acquire, |top| {
        block_at(address)?.next_free.store(top, Relaxed);
        Some(retagged(top, address))
    });
}

/// Closes every descriptor of the engine's, because the program is running out. Returns whether that freed any.
pub fn surrender_descriptors() -> bool {
    if !process::is_own_process() {
        return false;
    }
    os::descriptors::surrender();
    blocks().filter(|block| block.parked.vacate()).count() > 0
}

/// Call before a `longjmp` to the stack pointer `destination`, which may leave a wrapper that a handler interrupted.
#[inline(always)]
pub fn before_jump(destination: u64) {
    #[cold]
    fn leave_wrapper(thread: &Thread) {
        thread.keep_books(State::Program, |books| {
            books.calls.abandon(&thread.shared.delay);
            books.mark_accounted(false);
        });
    }
    if let Some(thread) = Thread::current().filter(|thread| thread.state() != State::Program)
        && (thread.entered_at.get()..thread.stack.end).contains(&destination)
        && thread.stack.contains(&thread.entered_at.get())
    {
        leave_wrapper(thread);
    }
}

/// Arranges for the end of each thread to be noticed.
pub(crate) fn prepare_process() {
    extern "C" fn on_exit(_: *mut libc::c_void) {
        retire_current();
    }
    let mut key = 0;
    // SAFETY: `key` is writable.
    if unsafe { libc::pthread_key_create(&mut key, Some(on_exit)) } == 0 {
        KEY.store(key, Relaxed);
    }
}

/// What a new thread inherits from its creator.
#[derive(Clone, Copy, Debug)]
pub struct Birth {
    for_device: bool,
    kind: Option<Kind>,
}

impl Birth {
    /// Settles, as before waking a peer, for a thread that will run `routine`. Nothing if the process is not profiled.
    pub fn prepare(routine: u64) -> Option<Birth> {
        process::join()?;
        os::objects::refresh();
        let kind = Thread::enter()
            .and_then(|thread| thread.keep_books(State::Program, |books| kind_of(thread, books, routine)));
        crate::wait::release();
        let in_device_call = Thread::current().is_some_and(|thread| thread.state() == State::Device);
        Some(Birth { for_device: in_device_call || Thread::is_excluded(), kind })
    }

    /// Starts profiling the calling thread, which is new and has a stack of `stack_size` bytes.
    #[inline(never)]
    pub fn complete(self, stack_size: usize) {
        if self.for_device {
            return os::tls::set(EXCLUDED, 0);
        }
        // glibc keeps a thread's descriptor at the top of its stack, at most two pages from the end.
        // SAFETY: `pthread_self` has no preconditions.
        let top = unsafe { libc::pthread_self() };
        let bottom = top.saturating_sub(stack_size as u64) + 2 * os::PAGE as u64;
        if let Some(shared) = process::shared() {
            let now = os::now();
            begin(shared, bottom..top, Gaps::of_new_thread(now), now);
        }
        if let Some(kind) = self.kind
            && let Some(thread) = Thread::enter()
        {
            thread.keep_books(State::Program, |books| {
                books.kind = Some(kind);
                books.follow_round();
                heirs::inherit(kind, &mut books.account);
            });
        }
    }
}

/// The kind of the thread that `creator` is starting, if samples can earn at present. C++ and Rust start all their
/// threads in one routine, so the creator's stack counts too.
fn kind_of(creator: &Thread, books: &mut Books, routine: u64) -> Option<Kind> {
    let experiment = &creator.shared.experiment;
    (experiment.round().speedup > 0 && experiment.targets_code()).then(|| {
        books.unwind_here(creator, os::now());
        books.stack.frames().iter().map(|frame| frame.0).fold(routine, crate::mix)
    })
}

/// Starts profiling a thread that was made behind the wrappers' back.
pub(crate) fn adopt() {
    if let (0, Some(shared)) = (os::tls::get(), process::shared()) {
        let now = os::now();
        begin(shared, 0..0, Gaps::polled(now), now);
    }
}

/// Starts profiling the calling thread. The time since `since` is the profiler's.
pub(crate) fn begin(shared: &'static Shared, stack: Range<u64>, gaps: Gaps, since: Nanos) {
    os::tls::set(EXCLUDED, 0);
    if shared.delay.is_closed() {
        return;
    }
    let Some(block) = take_block() else {
        shared.counters.threads_unsampled.fetch_add(1, Relaxed);
        return;
    };
    let address = std::ptr::from_ref(block) as u64;
    let account = Account::new(shared.delay.get(since), since);
    // SAFETY: no other thread has this block, and none reads this part of it.
    let thread: &Thread = unsafe { &mut *block.thread.get() }.write(Thread {
        shared,
        paid: Cell::new(0),
        state: Cell::new(State::Engine),
        entered_at: Cell::new(u64::MAX),
        interruptions: Cell::new(0),
        was_refused: Cell::new(false),
        stack,
        spare_stack: address - (SPARE_STACK - os::PAGE) as u64..address,
        batches: &block.batches,
        parked: &block.parked,
        custom_wait: Cell::new(None),
        sampler: Sampler::default(),
        view: ProgramView::default(),
        books: UnsafeCell::new(Books::new(shared, account, gaps)),
    });
    // This also lifts the floor above 0, which `causal.h` relies on.
    block.batches.expire();
    os::tls::set(address as usize, block.batches.address());
    let errno = os::errno();
    // SAFETY: an invalid key is refused.
    unsafe { libc::pthread_setspecific(KEY.load(Relaxed), address as *const _) };
    os::set_errno(errno);
    thread.view.take_over(thread, || start_sampling(thread, since));
}

fn start_sampling(thread: &Thread, since: Nanos) {
    thread.shared.counters.threads.fetch_add(1, Relaxed);
    thread.sampler.forget();
    if !thread.view.stands_aside() && !thread.shared.delay.is_closed() {
        thread.sampler.start(thread);
    }
    thread.keep_books(State::Program, |books| {
        let now = os::now();
        let (_, queued) = books.gaps_in_call(now, now.saturating_sub(since));
        books.account.pay(now.saturating_sub(since).saturating_sub(queued).min(LONGEST_OWN_COST));
        books.publish(now);
    });
}

/// In a forked child: only the calling thread is left, and it has no events and no timer.
pub(crate) fn after_fork() {
    let now = os::now();
    os::descriptors::after_fork();
    for block in blocks() {
        block.parked.vacate();
    }
    let Some(thread) = Thread::current() else { return };
    let state = thread.state();
    thread.keep_books(State::Engine, |books| {
        let account = Account::new(thread.shared.delay.get(now), now);
        *books = Books::new(thread.shared, account, Gaps::of_new_thread(now));
    });
    // The parent will count these.
    thread.batches.drain(thread.shared.points.used(), |_, _| {});
    start_sampling(thread, now);
    thread.set_state(state);
}

/// Ends the profiling of the calling thread. It settles, because its end may wake a peer.
fn retire_current() {
    let Some(thread) = Thread::current() else { return };
    thread.pin_state();
    thread.keep_books(State::Engine, |books| {
        books.calls.abandon(&thread.shared.delay);
        crate::points::flush(thread);
        books.met_peer();
        books.flush_tally();
        let since = books.interact(Stretch::Waker);
        if let Some(kind) = books.kind {
            heirs::bequeath(kind, &books.account);
        }
        thread.sampler.stop(thread);
        books.close(since);
        os::tls::set(EXCLUDED, 0);
        thread.view.hand_back();
        let now = os::now();
        books.account.pay((now - since).min(LONGEST_OWN_COST));
        books.publish(now);
    });
    // `exit` from a signal handler is still running on the spare stack.
    if !thread.spare_stack.contains(&os::stack::here().sp) {
        give_back(thread.spare_stack.end);
    }
}
