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

/// The target's microseconds above all microseconds.
#[repr(transparent)]
struct Times(AtomicU64);

impl Times {
    fn add(&self, all: f64, target: f64) {
        let unit = (all / MOST).max(MICROSECOND as f64);
        if self.0.load(Relaxed) as u32 >> 31 == 0 {
            self.0.fetch_add(((target / unit) as u64) << 32 | (all / unit) as u64, Relaxed);
        }
    }

    #[inline]
    fn share(&self) -> Option<f64> {
        let times = self.0.load(Relaxed);
        (times as u32 != 0).then(|| (f64::from((times >> 32) as u32) / f64::from(times as u32)).min(1.0))
    }
}

#[repr(C)]
struct Slot {
    kind: AtomicU64,
    all: Times,
    fine: Times,
}

/// Sampled time by kind. Kinds that find no room count as unsampled.
#[repr(C, align(64))]
pub struct ShareTable {
    unsampled: AtomicU64,
    slots: [Slot; SLOTS],
}

impl ShareTable {
    fn probes(&self, kind: Kind) -> impl Iterator<Item = &Slot> {
        (0..PROBES).map(move |probe| &self.slots[(kind.0 as usize).wrapping_add(probe) % SLOTS])
    }

    #[inline]
    fn find(&self, kind: Kind) -> Option<&Slot> {
        let keyed = self.probes(kind).map(|slot| (slot.kind.load(Relaxed), slot));
        Some(keyed.take_while(|&(key, _)| key != 0).find(|&(key, _)| key == kind.0)?.1)
    }

    /// Forgets every kind, and sets the share of those that are not added.
    pub fn reset(&self, unsampled: f64) {
        self.unsampled.store(unsampled.to_bits(), Relaxed);
        for slot in self.slots.iter().filter(|slot| slot.kind.load(Relaxed) != 0) {
            [&slot.all.0, &slot.fine.0, &slot.kind].iter().for_each(|word| word.store(0, Relaxed));
        }
    }

    /// Adds sampled nanoseconds with the target's part of them, and the same for the fine samples among them.
    pub fn add(&self, kind: Kind, all: (f64, f64), fine: (f64, f64)) {
        let claim = |slot: &&Slot| {
            slot.kind.compare_exchange(0, kind.0, Relaxed, Relaxed).map_or_else(|other| other == kind.0, |_| true)
        };
        if let Some(slot) = self.probes(kind).find(claim) {
            slot.all.add(all.0, all.1);
            slot.fine.add(fine.0, fine.1);
        }
    }
}

impl Shares for ShareTable {
    #[inline]
    fn of(&self, kind: Kind) -> Option<f64> {
        self.find(kind)?.all.share()
    }

    fn of_fine(&self, kind: Kind) -> Option<f64> {
        self.find(kind)?.fine.share()
    }

    fn of_unsampled(&self) -> f64 {
        super::within(self.unsampled.load(Relaxed), 0.0, 1.0)
    }
}
