//! How long each rank works, which shows whom the others wait for.

use causal_analysis::record::ByRank;
use causal_engine::Nanos;
use causal_engine::shared::{Activity, Job, SampleHeader};
use std::collections::{BTreeMap, HashMap};

/// Past this many threads, the lesser half of them is forgotten.
const MOST_THREADS: usize = 100_000;

/// Each thread's time outside spins and the libraries that pass messages, by rank and thread.
#[derive(Default)]
pub(super) struct Work(HashMap<(u32, u32), Nanos>);

impl Work {
    /// Takes in a sample, of which `active` came after the first progress visit.
    pub fn add(&mut self, sample: &SampleHeader, active: Nanos) {
        let is_work = matches!(sample.activity, Activity::Computing | Activity::Waiting) && !sample.passes_messages;
        if let Some(rank) = sample.rank.filter(|_| is_work) {
            let time = self.0.entry((rank, sample.thread)).or_default();
            *time = time.saturating_add(active);
        }
        if self.0.len() > MOST_THREADS {
            let middle = *self.0.values().copied().collect::<Vec<_>>().select_nth_unstable(MOST_THREADS / 2).1;
            self.0.retain(|_, time| *time > middle);
        }
    }

    /// A rank is as slow as its busiest thread or its device, however many threads it has.
    pub fn by_rank(&self, job: &Job) -> ByRank {
        let mut ranks: BTreeMap<u32, Nanos> = job.ranks().filter(|_| job.size() > 1).map(|rank| (rank, 0)).collect();
        for (_, rank, time) in job.device_times() {
            ranks.entry(rank).and_modify(|sum| *sum = sum.saturating_add(time));
        }
        for (&(rank, _), &time) in &self.0 {
            ranks.entry(rank).and_modify(|most| *most = time.max(*most));
        }
        ByRank::of(ranks)
    }
}
