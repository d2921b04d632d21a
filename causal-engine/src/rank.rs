//! This process's rank in a parallel job, and whether experiments speed it up.

use crate::launchers::Place;
use crate::shared::{ShareTable, Shared};
use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

/// The rank plus one, or 0.
static RANK: AtomicU32 = AtomicU32::new(0);
static IS_PASSED_OVER: AtomicBool = AtomicBool::new(false);

/// Tells the run of this process's rank.
pub(crate) fn enrol(shared: &Shared) {
    // SAFETY: the name is a C string, and so is any value.
    let variable = |name: &CStr| unsafe { Some(CStr::from_ptr(libc::getenv(name.as_ptr()).as_ref()?)) };
    if let Some(place) = shared.job.pick(Place::all(variable)) {
        RANK.store(place.rank.saturating_add(1), Relaxed);
        shared.job.add_rank(&shared.text, &place);
    }
    IS_PASSED_OVER.store(!shared.job.is_chosen(own()), Relaxed);
}

/// This process's rank.
pub(crate) fn own() -> Option<u32> {
    RANK.load(Relaxed).checked_sub(1)
}

/// Whether the target is sped up in this process.
#[inline(always)]
pub(crate) fn is_chosen() -> bool {
    !IS_PASSED_OVER.load(Relaxed)
}

/// The shares that hold for this process.
#[inline(always)]
pub(crate) fn shares(shared: &Shared) -> &ShareTable {
    &shared.shares[usize::from(!is_chosen())]
}
