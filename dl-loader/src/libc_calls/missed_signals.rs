//! Tells whether a condition variable was signalled while a timed wait on it was between two slices, and so was no waiter.

use causal_engine::{Nanos, clock, mix, os};
use libc::c_void;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// The conditions of some waiters, or 0, and when each was last signalled.
#[repr(C, align(64))]
struct Bucket([AtomicUsize; 8], [AtomicU64; 8]);

static BUCKETS: [Bucket; 128] =
    [const { Bucket([const { AtomicUsize::new(0) }; 8], [const { AtomicU64::new(0) }; 8]) }; 128];

#[inline(always)]
fn places(condition: *mut c_void) -> impl Iterator<Item = Watch> {
    let Bucket(conditions, times) = &BUCKETS[mix(0, condition.addr() as u64) as usize % BUCKETS.len()];
    conditions.iter().zip(times).map(|(condition, signalled_at)| Watch { condition, signalled_at })
}

/// One waiter's place.
#[derive(Clone, Copy)]
pub struct Watch {
    condition: &'static AtomicUsize,
    signalled_at: &'static AtomicU64,
}

impl Watch {
    /// Nothing if too many threads are waiting.
    pub fn begin(condition: *mut c_void) -> Option<Watch> {
        places(condition).find(|place| place.condition.compare_exchange(0, condition.addr(), SeqCst, Relaxed).is_ok())
    }

    /// Whether there has been a signal since this real time.
    pub fn has_signal_since(self, time: Nanos) -> bool {
        self.signalled_at.load(SeqCst) >= time
    }

    pub fn end(self) {
        self.condition.store(0, Relaxed);
    }
}

/// Call just before signalling, and again afterwards: the thread may be held up in between.
#[inline(always)]
pub fn note_signal(condition: *mut c_void) {
    if clock::get().is_some_and(|clock| clock.number() != 0) {
        let mut now = None;
        for place in places(condition).filter(|place| place.condition.load(SeqCst) == condition.addr()) {
            place.signalled_at.store(*now.get_or_insert_with(os::now), SeqCst);
        }
    }
}
