//! The engine's memory, and the program's limits that it would count against.

use crate::shared::Shared;
use crate::thread::blocks;
use crate::{os, run};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// Why a process is not profiled.
pub(crate) const CRAMPED: &str =
    "its limit on address space leaves no room for the profiler's memory. To profile it, raise that limit (ulimit -v).";

/// Whether the shared memory is a small part of what this process may map.
pub(crate) fn has_room() -> bool {
    size_of::<Shared>() as u64 <= os::soft_limit(libc::RLIMIT_AS) / blocks::MOST_OF_A_LIMIT
}

/// Every range of addresses that the program would not have alone. Empty if it is not profiled.
pub fn ranges() -> impl Iterator<Item = Range<u64>> {
    let of_run = |shared: &Shared| {
        let start = std::ptr::from_ref(shared) as u64;
        let code = os::objects::find(has_room as *const () as u64).map(|object| object.span);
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
