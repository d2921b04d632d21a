//! Turns a panic of ours, or a lack of memory, into the end of profiling in this process, and not of the process.

use causal_engine::os::recovery;
use causal_engine::stand_down::stand_down;
use std::alloc::{GlobalAlloc, Layout, System};

struct Watched;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

fn checked(memory: *mut u8) -> *mut u8 {
    if memory.is_null() {
        stand_down("the profiler ran out of memory there. Give it more, or raise its limit (ulimit -v).");
        recovery::escape();
    }
    memory
}

// SAFETY: every call goes to the system's allocator, and one that fails changes nothing.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contract is the same.
        checked(unsafe { System.alloc(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        checked(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// Call before any code that can panic. The hook is that of this library's own copy of the standard library.
pub fn catch_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let cause = panic.payload_as_str().unwrap_or("a panic");
        stand_down(&format!("the profiler failed there ({cause}, at {place}). Please report that as a bug."));
        recovery::escape();
    }));
}
