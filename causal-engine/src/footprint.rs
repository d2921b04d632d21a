//! The engine's memory, and the program's limits that it would count against.

use crate::shared::Shared;
use crate::thread::blocks;
use crate::{os, run};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// Why a process is not profiled.
pub(crate) const CRAMPED: &str =
    "its limit on address space leaves no room for the profiler's memory. To profile it, raise that limit (ulimit -v).";

/// What joining a run maps: the shared memory, and the two pages by which a fork is noticed.
const OF_RUN: [i64; 2] = [(size_of::<Shared>() + 2 * os::PAGE) as i64, os::PAGE as i64];

/// Keeps the library that holds the engine out of the program's limits.
pub fn count_library(library: &os::objects::Object) {
    let size_of = |kind, flags| {
        let segments = library.segments().iter();
        segments.filter(|it| it.p_type == kind && it.p_flags & flags == flags).map(|it| it.p_memsz as i64).sum::<i64>()
    };
    let writable = size_of(libc::PT_LOAD, libc::PF_W) - size_of(libc::PT_GNU_RELRO, 0);
    os::limits::claim((library.span.end - library.span.start) as i64, writable);
}

/// Does the same for a run that is about to be joined. Returns whether that worked, or else whether the run's memory is
/// a small part of what this process may map.
pub(crate) fn make_room() -> bool {
    os::limits::claim(OF_RUN[0], OF_RUN[1])
        || size_of::<Shared>() as u64 <= os::soft_limit(libc::RLIMIT_AS) / blocks::MOST_OF_A_LIMIT
}

/// Undoes that.
pub(crate) fn give_room_back() {
    os::limits::claim(-OF_RUN[0], -OF_RUN[1]);
}

/// Every range of addresses that the program would not have alone. Empty if it is not profiled.
pub fn ranges() -> impl Iterator<Item = Range<u64>> {
    let of_run = |shared: &Shared| {
        let start = std::ptr::from_ref(shared) as u64;
        let code = os::objects::find(make_room as *const () as u64).map(|object| object.span);
        std::iter::once(start..start + size_of::<Shared>() as u64)
            .chain(code)
            .chain(blocks::all().map(|it| it.mapping()))
    };
    let page = os::PAGE as u64;
    run::shared()
        .into_iter()
        .flat_map(of_run)
        .map(move |range| range.start / page * page..range.end.next_multiple_of(page))
}

/// Call once the program has locked all its memory, so that the engine's does not count against its limit.
pub fn unlock() {
    blocks::MAY_BE_LOCKED.store(true, Relaxed);
    ranges().for_each(os::unlock);
}
