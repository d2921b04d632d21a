//! The target's share of each kind of stretch.
//!
//! The coordinator fills the table from all samples of the run as an experiment begins, and threads add theirs to it.

use crate::MICROSECOND;
use crate::motion::{Kind, Shares};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const SLOTS: usize = 8192;
const PROBES: usize = 8;
/// Microseconds above this are scaled down, so that neither half of a word overflows.
const MOST: f64 = (1 << 30) as f64;

/// Sampled time by kind. Kinds that find no room count as unsampled.
#[repr(C, align(64))]
pub struct ShareTable {
    unsampled: AtomicU64,
    /// A kind, and the target's microseconds above all microseconds.
    slots: [(AtomicU64, AtomicU64); SLOTS],
}

impl ShareTable {
    fn probes(&self, kind: Kind) -> impl Iterator<Item = &(AtomicU64, AtomicU64)> {
        (0..PROBES).map(move |probe| &self.slots[(kind.0 as usize).wrapping_add(probe) % SLOTS])
    }

    /// Forgets every kind, and sets the share of those that are not added.
    pub fn reset(&self, unsampled: f64) {
        self.unsampled.store(unsampled.to_bits(), Relaxed);
        for (kind, times) in self.slots.iter().filter(|(kind, _)| kind.load(Relaxed) != 0) {
            times.store(0, Relaxed);
            kind.store(0, Relaxed);
        }
    }

    /// Adds sampled nanoseconds, of which `target` were the target's.
    pub fn add(&self, kind: Kind, all: f64, target: f64) {
        let claim = |(key, _): &&(AtomicU64, AtomicU64)| {
            key.compare_exchange(0, kind.0, Relaxed, Relaxed).map_or_else(|other| other == kind.0, |_| true)
        };
        let unit = (all / MOST).max(MICROSECOND as f64);
        if let Some((_, times)) =
            self.probes(kind).find(claim).filter(|(_, times)| times.load(Relaxed) as u32 >> 31 == 0)
        {
            times.fetch_add(((target / unit) as u64) << 32 | (all / unit) as u64, Relaxed);
        }
    }
}

impl Shares for ShareTable {
    #[inline]
    fn of(&self, kind: Kind) -> Option<f64> {
        let keyed = self.probes(kind).map(|(key, times)| (key.load(Relaxed), times));
        let times = keyed.take_while(|&(key, _)| key != 0).find(|&(key, _)| key == kind.0)?.1.load(Relaxed);
        (times as u32 != 0).then(|| (f64::from((times >> 32) as u32) / f64::from(times as u32)).min(1.0))
    }

    fn of_unsampled(&self) -> f64 {
        super::within(self.unsampled.load(Relaxed), 0.0, 1.0)
    }
}
