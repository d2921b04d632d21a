//! Starts and ends the profiling of a thread, and lets it into the engine in between.

use crate::motion::{Ending, Grain, Sample, Site, Totals, Wait};
use crate::shared::{Activity, Shared, Wakes};
use crate::signal::{self, disguise};
use crate::thread::blocks::{self, Block};
use crate::thread::{Books, EXCLUDED, Meter, State, Thread};
use crate::{MILLISECOND, Nanos, cpu_time, os, role, run};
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
    /// The index of its role.
    pub role: usize,
    /// When its creator asked for it; 0 if that is not known.
    pub created_at: Nanos,
    /// Its CPU time when it began; nothing if it has been running for an unknown time.
    pub cpu_time: Option<Nanos>,
    /// If it starts a program: the part of its CPU time since then that went on loading the engine.
    pub loading: Option<Nanos>,
}

/// The calling thread, now in the state `Engine`; nothing if it is not profiled or not in the program's code.
#[inline(always)]
fn enter() -> Option<&'static Thread> {
    let thread = Thread::current().filter(|thread| thread.enter())?;
    if run::has_forked() {
        after_fork();
    }
    Some(thread)
}

/// Lends out the calling thread's books, and leaves it in `after`. Nothing if it cannot [`enter`].
#[inline(always)]
pub(crate) fn with_books<T>(after: State, work: impl FnOnce(&'static Thread, &mut Books) -> T) -> Option<T> {
    // SAFETY: it has just come from the program's code.
    enter().map(|thread| unsafe { thread.keep_books(after, |books| work(thread, books)) })
}

/// The [place](role::place_of) from which the calling thread is about to start a thread or a process, and that stack's depth.
pub(crate) fn place() -> (u64, usize) {
    let unwind = |_, books: &mut Books| {
        books.tally.unwind_here();
        (role::place_of(books.tally.stack.frames()), books.tally.stack.frames().len())
    };
    with_books(State::Program, unwind).unwrap_or_default()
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
        // SAFETY: the jump leaves any frames that have them.
        unsafe { thread.keep_books(State::Program, |books| books.mark_accounted(false)) };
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
        begin(
            shared,
            0..0,
            Origin { role: role::of_thread(shared, END.0), ..Origin::default() },
            Meter::starting_now(),
        );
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
    block.role.set(origin.role);
    block.locks.set(0);
    let errno = os::errno();
    // SAFETY: an invalid key is refused.
    unsafe { libc::pthread_setspecific(KEY.load(Relaxed), block.address() as *const _) };
    os::set_errno(errno);
    os::without_signals(|| {
        disguise::take_over(thread);
        start_sampling(thread);
    });
    os::change_signal_mask(libc::SIG_UNBLOCK, os::bit(os::SIGNAL));
    // SAFETY: the thread was installed in the state `Engine`.
    unsafe { thread.keep_books(State::Program, |books| pad_start(books, origin)) };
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
    let taken = origin.cpu_time.map_or(0, |then| books.meter.cpu_time().saturating_sub(then)).min(LONGEST_START);
    let loading = origin.loading.unwrap_or(0).min(taken);
    let busy = taken - loading;
    if books.shared.board.is_dormant() {
        return;
    }
    // The timer was not running yet, so this stands in for the tick that might have come.
    let tick = books.shared.settings.tick.load(Relaxed);
    if origin.loading.is_some() && crate::mix(0, books.meter.now) % tick.max(1) < busy {
        books.tally.unwind_here();
        books.tally.grain = Grain::Coarse;
        books.tally.report(books.meter.now, busy.max(tick), Activity::Computing, false);
    }
    if !books.brake.experiment().is_slowed() {
        return books.add_work(Totals { work: busy as f64, target: 0.0 });
    }
    books.brake.ran(busy);
    // A new process has the engine's mappings to copy or to remove too.
    books.inflatable += if origin.created_at == 0 { busy } else { 0 };
    if origin.loading.is_some() {
        // No code of the program's has run, so none of it was the target's.
        let sample = Sample { weight: busy, ..Sample::default() };
        books.brake.sampled(sample, books.period(), &books.tally.shares());
        books.end_stretch(origin.site);
        books.brake.padded(loading);
        books.hide(loading);
        let joining = books.padded().ran;
        books.shared.counters.start_up.fetch_add(loading + joining, Relaxed);
        // The rest of the padding waits for the first interaction, so that more of the set-up can hide in it.
        return;
    }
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
    run::keep_time_with(shared);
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
    thread.block.role.set(role::of_child(shared));
    let state = thread.state();
    let reopen = |books: &mut Books| {
        *books = open_books(shared, thread.block, thread.stack.clone(), meter);
        // The parent will count these.
        thread.block.batches.drain(shared.points.used(), |_, _| {});
        thread.sampler.forget();
        start_sampling(thread);
        pad_start(books, Origin { cpu_time: Some(0), ..Origin::default() });
    };
    // SAFETY: the engine does not fork, and its callers have just entered it or are about to.
    unsafe { thread.keep_books(state, reopen) };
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
    let close = |books: &mut Books| {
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
    };
    // SAFETY: the thread is ending, and has left any frames that had them.
    unsafe { thread.keep_books(State::Engine, close) };
    thread.block.tid.store(0, Relaxed);
    // `exit` from a signal handler is still running on the spare stack.
    if !thread.block.spare_stack().contains(&os::stack::here().sp) {
        thread.block.give_back();
    }
}
