//! The experiment in force, its target, and the coordinator's lease.
//!
//! A thread that reads the target while it changes may misjudge one sample, which falls in the discarded warm-up.

use super::roles::{Cover, ZONES, Zone};
use super::tallies::{Frame, KernelTally};
use crate::Nanos;
use crate::motion::Experiment;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

/// The most address ranges that one target can have.
pub const MAX_RANGES: usize = 32768;
/// The most kernels that one target can have.
pub const MAX_KERNELS: usize = 8;
/// No experiment is slower than this, whatever has been written over the memory.
pub const MAX_SLOWDOWN: f64 = 25.0;

const NATIVE: u32 = 0;
const SLOWED: u32 = 1;
const DORMANT: u32 = 2;

/// What the coordinator has put in force.
#[repr(C, align(64))]
pub struct Board {
    /// The fast paths read nothing else. Any thread that finds the lease run out makes it `DORMANT`.
    tempo: AtomicU32,
    number: AtomicU32,
    /// When the coordinator is to be presumed dead, unless it moves this on.
    lease: AtomicU64,
    /// The latest experiments, by number, so that none is written while it is read.
    experiments: [[AtomicU64; 6]; 4],
    /// The [keys](KernelTally::keys) of the target's work on devices, ended by a zero.
    kernels: [AtomicU64; MAX_KERNELS],
    /// A [`Cover`] for each zone.
    covers: [AtomicU8; ZONES],
    range_count: AtomicU64,
    ranges: [(AtomicU64, AtomicU64); MAX_RANGES],
}

impl Board {
    /// Whether threads have to pad.
    #[inline(always)]
    pub fn is_slowed(&self) -> bool {
        self.tempo.load(Relaxed) == SLOWED
    }

    /// Whether nobody is watching, so that no call needs timing.
    #[inline(always)]
    pub fn is_dormant(&self) -> bool {
        self.tempo.load(Relaxed) == DORMANT
    }

    /// Whether `experiment` is what [`Self::experiment`] would give.
    #[inline(always)]
    pub fn holds(&self, experiment: &Experiment) -> bool {
        self.number.load(Relaxed) == experiment.number && self.is_slowed() == experiment.is_slowed()
    }

    /// The experiment in force.
    pub fn experiment(&self) -> Experiment {
        let number = self.number.load(Acquire);
        let [slowdown, speedup, is_measured, began, virtual_began, slowed_since] =
            self.experiments[number as usize % 4].each_ref().map(|word| word.load(Relaxed));
        let slowdown = if self.is_slowed() { super::within(slowdown, 1.0, MAX_SLOWDOWN) } else { 1.0 };
        let speedup = super::within(speedup, 0.0, 1.0 - 1.0 / slowdown);
        Experiment { number, slowdown, speedup, is_measured: is_measured != 0, began, virtual_began, slowed_since }
    }

    /// Puts an experiment in force. `ranges` must be sorted and must not overlap.
    pub fn publish(&self, experiment: &Experiment, ranges: &[Range<Frame>], kernels: &[u64]) {
        self.range_count.store(0, Release);
        for (range, (start, end)) in ranges.iter().zip(&self.ranges) {
            start.store(range.start.0, Relaxed);
            end.store(range.end.0, Relaxed);
        }
        self.range_count.store(ranges.len().min(MAX_RANGES) as u64, Release);
        for (place, slot) in self.kernels.iter().enumerate() {
            slot.store(kernels.get(place).copied().unwrap_or(0), Relaxed);
        }
        let Experiment { number, slowdown, speedup, is_measured, began, virtual_began, slowed_since } = *experiment;
        let words = [slowdown.to_bits(), speedup.to_bits(), is_measured.into(), began, virtual_began, slowed_since];
        self.experiments[number as usize % 4].iter().zip(words).for_each(|(cell, word)| cell.store(word, Relaxed));
        self.number.store(number, Release);
        self.tempo.store(if experiment.is_slowed() { SLOWED } else { NATIVE }, Release);
    }

    /// Says which part of each zone the next target is: as `listed`, and `otherwise` for the rest.
    pub fn cover(&self, listed: &[(Zone, Cover)], otherwise: Cover) {
        self.covers.iter().for_each(|cover| cover.store(otherwise as u8, Relaxed));
        listed.iter().for_each(|&(zone, cover)| self.covers[zone.index()].store(cover as u8, Relaxed));
    }

    /// Which part of `zone` is the target.
    pub fn cover_of(&self, zone: Zone) -> Cover {
        let covers = [Cover::Within, Cover::Without, Cover::All, Cover::Nothing];
        covers[usize::from(self.covers[zone.index()].load(Relaxed) % 4)]
    }

    /// Whether the target's addresses include `frame`.
    pub fn contains(&self, frame: Frame) -> bool {
        let ranges = self.ranges.get(..self.range_count.load(Acquire) as usize).unwrap_or_default();
        let after = ranges.partition_point(|(_, end)| end.load(Relaxed) <= frame.0);
        ranges.get(after).is_some_and(|(start, _)| start.load(Relaxed) <= frame.0)
    }

    /// Whether these launches are the target's.
    pub fn targets_kernel(&self, tally: &KernelTally) -> bool {
        self.kernels.iter().map(|slot| slot.load(Relaxed)).take_while(|&key| key != 0).any(|key| tally.has_key(key))
    }

    /// Promises that the coordinator will be back before `time`.
    pub fn renew_lease(&self, time: Nanos) {
        self.lease.store(time, Relaxed);
        let _ = self.tempo.compare_exchange(DORMANT, NATIVE, Relaxed, Relaxed);
    }

    /// Ends slow motion before the coordinator does. Returns whether there was any.
    pub fn break_off(&self) -> bool {
        self.tempo.compare_exchange(SLOWED, NATIVE, Relaxed, Relaxed).is_ok()
    }

    /// Lets the program run undisturbed until the lease is renewed.
    pub fn suspend(&self) {
        self.lease.store(1, Relaxed);
        self.tempo.store(DORMANT, Relaxed);
    }

    /// Ends the run.
    pub fn close(&self) {
        self.lease.store(0, Relaxed);
        self.tempo.store(DORMANT, Relaxed);
    }

    /// Whether the run is over.
    pub fn is_closed(&self) -> bool {
        self.lease.load(Relaxed) == 0
    }

    /// Whether the coordinator has gone, or stopped, so that the program should run undisturbed. That ends slow motion.
    #[inline(always)]
    pub fn is_abandoned(&self, now: Nanos) -> bool {
        let is_abandoned = now > self.lease.load(Relaxed);
        if is_abandoned && !self.is_dormant() {
            self.tempo.store(DORMANT, Relaxed);
        }
        is_abandoned
    }
}
