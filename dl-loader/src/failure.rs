//! Turns a panic of ours, or a lack of memory, into the end of profiling in this process, and not of the process.

use causal_engine::os::allocator::Watched;
use causal_engine::os::recovery;
use causal_engine::stand_down::stand_down;

#[global_allocator]
static ALLOCATOR: Watched = Watched(|| {
    stand_down("the profiler ran out of memory there. Give it more, or raise its limit (ulimit -v).");
    // SAFETY: the loader pins nothing, and starts no scoped thread.
    unsafe { recovery::escape() };
});

/// Call before any code that can panic. The hook is that of this library's own copy of the standard library.
pub fn catch_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let cause = panic.payload_as_str().unwrap_or("a panic");
        stand_down(&format!("the profiler failed there ({cause}, at {place}). Please report that as a bug."));
        // SAFETY: the loader pins nothing, and starts no scoped thread.
        unsafe { recovery::escape() };
    }));
}
