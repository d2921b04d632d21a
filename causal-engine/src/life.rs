//! Starts and ends the profiling of a thread, and lets it into the engine in between.

use crate::motion::{Ending, Site, Wait};
use crate::shared::{Shared, Wakes};
use crate::signal::{self, disguise};
use crate::thread::blocks::{self, Block};
use crate::thread::{Books, EXCLUDED, Meter, State, Thread};
use crate::{MILLISECOND, Nanos, cpu_time, os, run};
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// The site of a thread's end.
pub(crate) const END: Site = Site(1);
/// No thread or program takes longer to start. More CPU time than this is that of an unprofiled program before an `exec`.
const LONGEST_START: Nanos = 50 * MILLISECOND;

/// The pthread key whose destructor runs however a thread ends.
static KEY: AtomicU32 = AtomicU32::new(u32::MAX);

/// How a thread came to be.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Origin {
    /// Where its first stretch begins.
    pub site: Site,
    /// When its creator asked for it; 0 if that is not known.
    pub created_at: Nanos,
    /// Its CPU time when it began; nothing if it has been running for an unknown time.
    pub cpu_time: Option<Nanos>,
}

/// The calling thread, now in the state `Engine`; nothing if it is not profiled or not in the program's code.
#[inline(always)]
pub(crate) fn enter() -> Option<&'static Thread> {
    let thread = Thread::current().filter(|thread| thread.enter())?;
    if run::has_forked() {
        after_fork();
    }
    Some(thread)
}

/// Closes every descriptor of the engine's, because the program is running out. Returns whether that freed any.
pub fn surrender_descriptors() -> bool {
    if !run::is_own_process() {
        return false;
    }
    os::descriptors::surrender();
    blocks::all().filter(|block| block.parked.vacate()).count() > 0
}

/// Call before a `longjmp` to the stack pointer `destination`, which may leave a wrapper that a handler interrupted.
#[inline(always)]
pub fn before_jump(destination: u64) {
    if Thread::current().is_none_or(|thread| !thread.stack.contains(&os::stack::here().sp)) {
        disguise::lift_shield();
    }
    if let Some(thread) = Thread::current().filter(|thread| thread.is_left_by_jump_to(destination)) {
        thread.keep_books(State::Program, |books| books.mark_accounted(false));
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

/// Starts profiling the calling thread, if it was made behind the wrappers' back. Not for a signal handler.
#[inline(always)]
pub fn adopt() {
    if let (0, Some(shared)) = (os::tls::get(), run::shared()) {
        begin(shared, 0..0, Origin::default(), Meter::starting_now());
    }
}

/// Leaves the calling thread alone for good.
pub(crate) fn exclude(shared: &Shared) {
    os::tls::set(EXCLUDED, 0);
    shared.threads.add(os::thread_id());
}

/// Starts profiling the calling thread. The time since `meter` started is the profiler's.
#[cold]
pub(crate) fn begin(shared: &'static Shared, stack: Range<u64>, origin: Origin, meter: Meter) {
    exclude(shared);
    if shared.board.is_closed() {
        return;
    }
    let Some(block) = Block::take() else {
        shared.counters.threads_unsampled.fetch_add(1, Relaxed);
        return;
    };
    let thread = Thread::install(shared, block, stack.clone(), open_books(shared, block, stack, meter));
    let errno = os::errno();
    // SAFETY: an invalid key is refused.
    unsafe { libc::pthread_setspecific(KEY.load(Relaxed), block.address() as *const _) };
    os::set_errno(errno);
    os::without_signals(|| {
        disguise::take_over(thread);
        start_sampling(thread);
    });
    os::change_signal_mask(libc::SIG_UNBLOCK, os::bit(os::SIGNAL));
    thread.keep_books(State::Program, |books| pad_start(books, origin));
}

fn open_books(shared: &'static Shared, block: &'static Block, stack: Range<u64>, meter: Meter) -> Books {
    block.tid.store(os::thread_id(), Relaxed);
    block.padding[1].store(block.padding[0].load(Relaxed), Relaxed);
    Books::new(shared, block, stack, meter)
}

fn start_sampling(thread: &Thread) {
    if run::shared().is_some() && !thread.shared.board.is_closed() {
        thread.sampler.start();
    }
}

/// Starting took time too: the kernel's and the dynamic loader's, and that of a wake-up.
fn pad_start(books: &mut Books, origin: Origin) {
    books.brake.follow(books.shared.board.experiment(), None);
    if !books.brake.experiment().is_slowed() {
        return;
    }
    let busy = origin.cpu_time.map_or(0, |then| books.meter.cpu_time().saturating_sub(then)).min(LONGEST_START);
    books.brake.ran(busy);
    // A new process has set the engine up too.
    books.inflatable += if origin.created_at == 0 { busy } else { 0 };
    books.end_stretch(origin.site);
    let (began, ended) = (origin.created_at, books.meter.now);
    let core_free_since = books.shared.wakes.occupy(os::core()).filter(|_| began != 0);
    let blocked = ended.saturating_sub(began);
    books.brake.waited(
        &Wait { site: origin.site, ending: Ending::Peer(began), began, ended, blocked, busy, core_free_since },
        0,
    );
    books.pad();
}

/// Sets up a forked child: only the calling thread is left, and it has no event and no timer.
#[cold]
pub(crate) fn after_fork() {
    let Some(shared) = run::shared().filter(|_| run::has_forked()) else { return };
    os::align_clock(shared.settings.calendar_lead.load(Relaxed));
    let meter = Meter::starting_now();
    run::enrol(shared);
    signal::reinstall();
    shared.threads.add(os::thread_id());
    os::objects::after_fork();
    os::descriptors::after_fork();
    for block in blocks::all() {
        block.parked.vacate();
        block.timer.forget();
        block.tid.store(0, Relaxed);
    }
    cpu_time::inherit();
    let Some(thread) = Thread::current() else { return };
    let state = thread.state();
    thread.keep_books(state, |books| {
        *books = open_books(shared, thread.block, thread.stack.clone(), meter);
        // The parent will count these.
        thread.block.batches.drain(shared.points.used(), |_, _| {});
        thread.sampler.forget();
        start_sampling(thread);
        pad_start(books, Origin { cpu_time: Some(0), ..Origin::default() });
    });
}

/// Counts the last visits of a thread that is about to end, and pads, because its end may wake a peer.
pub(crate) fn wind_up(thread: &Thread, books: &mut Books) {
    let points = &thread.shared.points;
    thread.block.batches.drain(points.used(), |point, visits| {
        points.get(point).inspect(|entry| _ = entry.visits.fetch_add(visits, Relaxed));
    });
    books.interact(|_| END);
    if let Some(totals) = books.brake.take_totals(1) {
        books.add_work(totals);
    }
    books.tally.finish();
}

fn retire_current() {
    let Some(thread) = Thread::current() else { return };
    thread.pin_state();
    thread.set_state(State::Engine);
    after_fork();
    thread.keep_books(State::Engine, |books| {
        let is_slowed = books.follow();
        if is_slowed {
            books.ran();
        }
        thread.sampler.stop();
        if is_slowed {
            books.padded();
        }
        wind_up(thread, books);
        books.close();
        thread.shared.wakes.note_call(Wakes::ANY, books.meter.now);
        thread.shared.wakes.vacate(os::core(), books.meter.now);
        os::tls::set(EXCLUDED, 0);
        disguise::hand_back(thread);
    });
    thread.block.tid.store(0, Relaxed);
    // `exit` from a signal handler is still running on the spare stack.
    if !thread.block.spare_stack().contains(&os::stack::here().sp) {
        thread.block.give_back();
    }
}
