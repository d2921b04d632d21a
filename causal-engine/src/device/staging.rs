//! Tells a copy from pageable memory, which runs during its call, from one that is only queued.

use super::moment::Span;
use crate::mix;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A call that takes longer has done more than to queue its work.
const LONG_CALL_NS: i64 = 50_000;

/// Whether a copy's call was long because it staged its data. `size` tells copies apart, and is their length in the usual
/// forms. A call for pinned memory can be held up too, but not every time.
pub fn is_staged(size: usize, call: Span) -> bool {
    /// The keys of sizes whose latest call was short.
    static SHORT: [AtomicU64; 256] = [const { AtomicU64::new(0) }; 256];
    let (key, is_long) = (mix(0, size as u64), call.end - call.start >= LONG_CALL_NS);
    let was_short = SHORT[key as usize % SHORT.len()].swap(if is_long { 0 } else { key }, Relaxed) == key;
    is_long && !was_short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_slow_call_among_quick_ones_of_its_size_has_staged_nothing() {
        let calls = [(4096, 900), (4096, 900), (8192, 4), (8192, 900), (8192, 4), (4096, 900)];
        let staged = calls.map(|(size, us)| is_staged(size, Span { start: 0, end: us * 1000 }));
        assert_eq!(staged, [true, true, false, false, false, true]);
    }
}
