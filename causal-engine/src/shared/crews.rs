//! The program's work, kept apart by thread, to tell which is in the background and which is never idle.

use crate::Nanos;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

/// Threads are dealt out to this many crews, in the order of their starts.
pub const CREWS: usize = 8;

/// What one crew's threads have computed, in nanoseconds at native speed.
#[repr(C, align(64))]
pub struct Crew {
    /// All of it.
    pub work: AtomicU64,
    /// The part that came long after the thread last dealt with a peer.
    pub alone: AtomicU64,
    /// The part that the main threads of processes did.
    pub main: AtomicU64,
    /// Non-zero once one of its threads has marked progress.
    pub makes_progress: AtomicU32,
    /// Non-zero once one of them has had a reply on a connection that it made.
    pub is_client: AtomicU32,
    /// When it last worked.
    pub worked_at: AtomicU64,
    /// The virtual time at which that work ends. It lies ahead while padding is due.
    pub done_by: AtomicU64,
    /// Threads that have started, and have not ended by themselves.
    pub unfinished: AtomicU64,
}

impl Crew {
    /// Its work up to `virtual_time`.
    pub fn work_by(&self, virtual_time: Nanos) -> Nanos {
        self.work.load(Relaxed).saturating_sub(self.done_by.load(Relaxed).saturating_sub(virtual_time))
    }
}
