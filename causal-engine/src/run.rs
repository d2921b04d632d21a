//! The run that this process has joined, and whether the process is still the one that joined it.

use crate::shared::Shared;
use crate::{MILLISECOND, Nanos, clock, os};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

static SHARED: AtomicPtr<Shared> = AtomicPtr::new(std::ptr::null_mut());
static NO_PROCESS: AtomicU32 = AtomicU32::new(u32::MAX);
/// This process's ID, in a page that every kind of fork zeroes, also those that run no `atfork` handlers.
static OWNER: AtomicPtr<AtomicU32> = AtomicPtr::new(std::ptr::from_ref(&NO_PROCESS).cast_mut());

/// Whether nobody was watching at this process's latest sample. Unlike the board, it can be read in one instruction.
pub static IS_DORMANT: AtomicBool = AtomicBool::new(false);

/// The run that this process has joined.
#[inline]
pub fn shared() -> Option<&'static Shared> {
    // SAFETY: the pointer is null or comes from `attach`, whose mapping is permanent.
    unsafe { SHARED.load(Acquire).as_ref() }
}

pub(crate) fn set_shared(shared: &'static Shared) {
    SHARED.store(std::ptr::from_ref(shared).cast_mut(), Release);
}

/// Puts this process on the run's clock, whatever its time namespace.
pub(crate) fn keep_time_with(shared: &'static Shared) {
    os::align_clock(shared.settings.calendar_lead.load(Relaxed), shared.settings.namespace_offset.load(Relaxed));
    clock::forget_readings();
    clock::keep_to(&shared.clock);
}

/// Leaves the run. Its memory stays mapped.
pub(crate) fn leave() {
    SHARED.store(std::ptr::null_mut(), Release);
}

fn owner() -> &'static AtomicU32 {
    // SAFETY: it points at a static or at a permanent mapping.
    unsafe { &*OWNER.load(Relaxed) }
}

/// Arranges for [`has_forked`] to tell.
pub(crate) fn watch_for_forks() -> Option<()> {
    let page = os::map_guarded(2 * os::PAGE).ok()?.as_ptr().wrapping_add(os::PAGE);
    // SAFETY: the page is ours.
    unsafe { os::syscall(libc::SYS_madvise, [page as usize, os::PAGE, libc::MADV_WIPEONFORK as usize]) }.ok()?;
    OWNER.store(page.cast(), Relaxed);
    Some(())
}

/// Makes the calling process a member of the run.
pub(crate) fn enrol(shared: &Shared) {
    let pid = os::process_id();
    owner().store(pid, Relaxed);
    if !shared.processes.contains(pid) {
        shared.counters.processes.fetch_add(1, Relaxed);
    }
    shared.processes.join(pid);
}

/// Whether this is a forked child that has not been set up yet.
#[inline(always)]
pub(crate) fn has_forked() -> bool {
    owner().load(Relaxed) == 0
}

/// The ID of the process that joined, without a system call.
#[inline(always)]
pub(crate) fn process() -> u32 {
    owner().load(Relaxed)
}

/// False in a `vfork` child, which shares the engine's memory but not its descriptors or signal state.
pub fn is_own_process() -> bool {
    owner().load(Relaxed) == os::process_id()
}

/// Whether this is a `vfork` child, which must leave what is known of its parent's descriptors as it is.
pub(crate) fn is_borrowed() -> bool {
    shared().is_some() && !has_forked() && !is_own_process()
}

/// When a profiled process last sent a signal, if that was since about `time`.
pub fn signalled_since(time: Nanos) -> Option<Nanos> {
    // A process takes a while to die after it has said so.
    Some(shared()?.counters.last_signal.load(Relaxed)).filter(|sent| sent.saturating_add(2 * MILLISECOND) >= time)
}

/// When a profiled thread last set out to wake whoever waits on `key`; 0 if that is not known.
pub fn woken_at(key: u64) -> Nanos {
    shared().map_or(0, |shared| shared.wakes.called_at(key))
}
