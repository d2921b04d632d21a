//! Looks from outside at what the engine cannot see: waits that pass no wrapper, and threads that it has not met.

use crate::host::procfs;
use causal_engine::shared::Shared;
use causal_engine::{MILLISECOND, Nanos};
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

/// The least time between two searches for strangers. They take at most a hundredth of the time.
const SEARCH_EVERY: Nanos = 300 * MILLISECOND;

#[derive(Default)]
pub(super) struct Threads {
    looks: u64,
    next_search: Nanos,
    /// The CPU time of each thread that the engine has not met, at the last search.
    strangers: HashMap<u32, Nanos>,
    /// What such threads have taken in all.
    pub unslowed: Nanos,
}

impl Threads {
    pub fn look(&mut self, shared: &Shared) {
        self.looks += 1;
        self.observe_suspects(shared);
        let now = causal_engine::os::now();
        if now >= self.next_search {
            self.search(shared);
            self.next_search = now + SEARCH_EVERY.max(100 * (causal_engine::os::now() - now));
        }
    }

    /// Looks at what the threads that block unseen are blocked in.
    fn observe_suspects(&self, shared: &Shared) {
        /// After this many votes, an occasional look is enough.
        const CONVINCED: u32 = 16;
        for (index, suspect) in (0..).zip(&shared.suspects.0) {
            let votes = suspect.outside.load(Relaxed).saturating_add(suspect.elsewhere.load(Relaxed));
            let is_its_turn = (self.looks + index).is_multiple_of(if votes < CONVINCED { 1 + index / 8 } else { 32 });
            let tid = suspect.tid.load(Relaxed);
            if tid == 0 || !is_its_turn || suspect.accounted.load(Relaxed) != 0 {
                continue;
            }
            match procfs::waits_for_outside(tid).filter(|_| suspect.accounted.load(Relaxed) == 0) {
                Some(outside) => _ = if outside { &suspect.outside } else { &suspect.elsewhere }.fetch_add(1, Relaxed),
                None if self.looks.is_multiple_of(32) && !procfs::exists(tid) => suspect.tid.store(0, Relaxed),
                None => {}
            }
        }
    }

    fn search(&mut self, shared: &Shared) {
        let unmet = shared.processes.ids().flat_map(procfs::threads_of).filter(|&tid| !shared.threads.contains(tid));
        let strangers: HashMap<_, _> =
            unmet.filter_map(|tid| Some((tid, procfs::cpu_time_of_user_thread(tid)?))).collect();
        for (tid, time) in &strangers {
            self.unslowed += self.strangers.get(tid).map_or(0, |before| time.saturating_sub(*before));
        }
        self.strangers = strangers;
    }
}
