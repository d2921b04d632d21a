//! What a woken thread needs to time its wake-up: when it was called for, and whether its core was free.

use crate::{MILLISECOND, Nanos, mix};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[repr(C, align(64))]
struct Line(AtomicU64);

/// Times of the latest wake-ups, and of the latest waits on each core. A collision only makes a wake-up seem shorter.
#[repr(C)]
pub struct Wakes {
    calls: [Line; 509],
    /// 0 while a profiled thread runs there.
    cores: [Line; 512],
    /// The thread that was sampled last, and when that last changed.
    sampled: [Line; 2],
    /// About when a thread last spun, or waited where no wrapper saw.
    watched: Line,
}

impl Wakes {
    /// The key of every send, signal and exit, for waits that cannot name what they wait on.
    pub const ANY: u64 = 0;

    fn call(&self, key: u64) -> &AtomicU64 {
        &self.calls[mix(0, key) as usize % 509].0
    }

    /// A thread is about to wake whoever waits on `key`.
    pub fn note_call(&self, key: u64, now: Nanos) {
        self.call(key).store(now, Relaxed);
    }

    /// When that last happened.
    pub fn called_at(&self, key: u64) -> Nanos {
        self.call(key).load(Relaxed)
    }

    /// Notes a sample of the thread `tid`. Returns since when no other has had one.
    pub fn alone_since(&self, tid: u32, now: Nanos) -> Nanos {
        let [thread, since] = self.sampled.each_ref().map(|line| &line.0);
        if thread.load(Relaxed) != u64::from(tid) {
            thread.store(tid.into(), Relaxed);
            since.store(now, Relaxed);
        }
        since.load(Relaxed)
    }

    /// A thread has been waiting for what a peer may do with no wrapped call.
    #[inline]
    pub fn note_watching(&self, now: Nanos) {
        // Threads that yield come here too often to write each time.
        if now.saturating_sub(self.watched_at()) > MILLISECOND {
            self.watched.0.store(now, Relaxed);
        }
    }

    /// When that last happened.
    pub fn watched_at(&self) -> Nanos {
        self.watched.0.load(Relaxed)
    }

    /// The thread on `core` is about to wait.
    pub fn vacate(&self, core: usize, now: Nanos) {
        self.cores[core % 512].0.store(now, Relaxed);
    }

    /// A thread runs on `core`. Returns since when that was free, if it was.
    #[inline]
    pub fn occupy(&self, core: usize) -> Option<Nanos> {
        let word = &self.cores[core % 512].0;
        let free_since = word.load(Relaxed);
        (free_since != 0).then(|| {
            word.store(0, Relaxed);
            free_since
        })
    }
}
