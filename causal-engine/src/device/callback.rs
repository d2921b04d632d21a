//! A call from a queue to the program, by which that learns of finished work.
//!
//! The runtime makes it at the work's real end, on a thread that may ask the runtime nothing. So it is held until the
//! forecast of its virtual time.

use super::moment::Span;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// One such call. The runtime's thread fills it in without a lock.
#[derive(Debug, Default)]
pub struct Callback {
    /// When the runtime made the call, when the program's function began, and when that returned.
    times: [AtomicI64; 3],
}

impl Callback {
    /// The runtime made the call at `arrived_ns`, and the program's function then `ran`.
    pub fn finish(&self, arrived_ns: i64, ran: Span) {
        self.times[0].store(arrived_ns, Relaxed);
        self.times[1].store(ran.start, Relaxed);
        self.times[2].store(ran.end, Release);
    }

    pub(super) fn times(&self) -> Option<(i64, Span)> {
        let end = Some(self.times[2].load(Acquire)).filter(|&end| end != 0)?;
        Some((self.times[0].load(Relaxed), Span { start: self.times[1].load(Relaxed), end }))
    }
}
