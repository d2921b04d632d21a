//! Joins a process to a run, and follows it through `fork` and `exit`.

use crate::os;
use crate::shared::{self, ADDRESS_VARIABLE, Shared};
use crate::thread::{self, gaps::Gaps};
use std::ffi::{CStr, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

static SHARED: AtomicPtr<Shared> = AtomicPtr::new(std::ptr::null_mut());
static JOINING: AtomicBool = AtomicBool::new(false);
static NO_PROCESS: AtomicU32 = AtomicU32::new(u32::MAX);
/// This process's ID, in a page that every kind of fork zeroes, also those that run no `atfork` handlers.
static OWNER: AtomicPtr<AtomicU32> = AtomicPtr::new(std::ptr::from_ref(&NO_PROCESS).cast_mut());

unsafe extern "C" {
    static __libc_stack_end: *const c_void;
}

/// The run that this process has joined.
#[inline]
pub fn shared() -> Option<&'static Shared> {
    // SAFETY: the pointer is null or comes from `attach`, whose mapping is permanent.
    unsafe { SHARED.load(Acquire).as_ref() }
}

/// Joins the run that the environment names, unless that has been done or tried.
pub fn join() -> Option<&'static Shared> {
    shared().or_else(|| {
        // SAFETY: `getenv` returns null or a C string.
        let address = unsafe { libc::getenv(ADDRESS_VARIABLE.as_ptr()).as_ref().map(|text| CStr::from_ptr(text)) };
        join_at(address?)
    })
}

/// Joins the run at `address`, and starts profiling the calling thread. A process gets one try.
pub fn join_at(address: &CStr) -> Option<&'static Shared> {
    if JOINING.swap(true, Relaxed) {
        return shared();
    }
    let (since, errno) = (os::now(), os::errno());
    let shared = shared::attach(address).filter(|shared| !shared.delay.is_closed())?;
    watch_for_forks()?;
    os::objects::refresh();
    crate::signal::install(shared);
    thread::prepare_process();
    SHARED.store(std::ptr::from_ref(shared).cast_mut(), Release);
    if let (Some(held), 1..) = (enrol(shared), shared.settings.breakpoints.load(Relaxed)) {
        held.store(1, Relaxed);
        shared.ring_doorbell();
        while held.load(Relaxed) != 0 && !shared.delay.is_abandoned(os::now()) {
            os::futex_wait(held, 1, 50 * crate::MILLISECOND);
        }
    }
    // SAFETY: the dynamic loader sets it before any code runs.
    let top = unsafe { __libc_stack_end } as u64;
    let is_main = os::thread_id() == os::process_id();
    let stack = if is_main { top.saturating_sub(os::soft_limit(libc::RLIMIT_STACK).min(128 << 20))..top } else { 0..0 };
    thread::begin(shared, stack, Gaps::polled(os::now()), since);
    os::set_errno(errno);
    Some(shared)
}

fn owner() -> &'static AtomicU32 {
    // SAFETY: it points at a static or at a permanent mapping.
    unsafe { &*OWNER.load(Relaxed) }
}

fn watch_for_forks() -> Option<()> {
    extern "C" fn before() {
        crate::wait::release();
        os::descriptors::await_return();
    }
    extern "C" fn in_child() {
        after_fork();
    }
    let page = os::map_guarded(2 * os::PAGE).ok()?.as_ptr().wrapping_add(os::PAGE);
    // SAFETY: the page is ours, and the handlers live as long as the process.
    unsafe {
        os::syscall(libc::SYS_madvise, [page as usize, os::PAGE, libc::MADV_WIPEONFORK as usize]).ok()?;
        OWNER.store(page.cast(), Relaxed);
        libc::pthread_atfork(Some(before), None, Some(in_child));
    }
    Some(())
}

fn enrol(shared: &Shared) -> Option<&AtomicU32> {
    let pid = os::process_id();
    owner().store(pid, Relaxed);
    if !shared.processes.contains(pid) {
        shared.counters.processes.fetch_add(1, Relaxed);
    }
    shared.processes.join(pid)
}

/// Whether this is a forked child that has not been set up yet.
#[inline(always)]
pub(crate) fn has_forked() -> bool {
    owner().load(Relaxed) == 0
}

/// False in a `vfork` child, which shares the engine's memory but not its descriptors or signal state.
pub fn is_own_process() -> bool {
    owner().load(Relaxed) == os::process_id()
}

#[cold]
pub(crate) fn after_fork() {
    if let Some(shared) = shared().filter(|_| has_forked()) {
        enrol(shared);
        os::objects::after_fork();
        thread::after_fork();
    }
}

/// Notes that this process is sending a signal, so that whoever it wakes was woken by a peer.
pub fn before_signalling() {
    crate::wait::release();
    if let Some(shared) = shared() {
        shared.counters.last_signal.store(os::now(), Relaxed);
    }
}

/// Whether a profiled process has sent a signal since about `time`.
pub fn was_signalled_since(time: crate::Nanos) -> bool {
    // A process takes a while to die after it has said so.
    shared()
        .is_some_and(|shared| shared.counters.last_signal.load(Relaxed).saturating_add(2 * crate::MILLISECOND) >= time)
}

/// Counts the calling thread's last visits and settles, because the program is about to be replaced or to end.
pub fn count_last_visits() {
    if let Some(thread) = is_own_process().then(thread::Thread::enter).flatten() {
        thread.keep_books(thread::State::Program, |books| {
            crate::points::flush(thread);
            books.met_peer();
            books.flush_tally();
            books.interact(crate::ledger::Stretch::Waker);
        });
    }
}

/// Call as the process exits, which signals its parent.
pub fn before_exit() {
    count_last_visits();
    before_signalling();
}

/// Forgets what was known about addresses, because a library is about to be unloaded.
pub fn before_unloading() {
    os::objects::before_unloading();
}

/// Finishes what [`before_unloading`] began.
pub fn after_unloading() {
    os::objects::after_unloading();
    if shared().is_some() {
        os::objects::refresh();
        crate::signal::forget_modules();
        crate::points::forget_addresses();
    }
}
