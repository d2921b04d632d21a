//! The experiment in force.
//!
//! A thread that reads it while it changes may misjudge one sample, which falls in the discarded warm-up.

use super::Frame;
use crate::Nanos;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The most address ranges that one target can have.
pub const MAX_RANGES: usize = 32768;

/// The target and its speedup.
#[repr(C, align(64))]
pub struct Experiment {
    round: AtomicU64,
    started: AtomicU64,
    /// The index of the target kernel, plus one.
    kernel: AtomicU64,
    range_count: AtomicU64,
    ranges: [(AtomicU64, AtomicU64); MAX_RANGES],
}

/// Identifies one experiment, or one pause between two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Round {
    /// Differs from that of the rounds before it.
    pub number: u32,
    /// Percent of the target's time to remove.
    pub speedup: u8,
}

impl Experiment {
    /// The current round.
    #[inline]
    pub fn round(&self) -> Round {
        let word = self.round.load(Acquire);
        Round { number: (word >> 8) as u32, speedup: (word as u8).min(100) }
    }

    /// When the current round began.
    pub fn started(&self) -> Nanos {
        self.started.load(Relaxed)
    }

    /// Begins a round. `ranges` must be sorted and must not overlap.
    pub fn publish(&self, ranges: &[Range<Frame>], kernel: Option<usize>, speedup: u8, now: Nanos) {
        self.range_count.store(0, Release);
        for (range, (start, end)) in ranges.iter().zip(&self.ranges) {
            start.store(range.start.0, Relaxed);
            end.store(range.end.0, Relaxed);
        }
        self.kernel.store(kernel.map_or(0, |index| index as u64 + 1), Relaxed);
        self.started.store(now, Relaxed);
        self.round.store(u64::from(self.round().number.wrapping_add(1)) << 8 | u64::from(speedup), Release);
        self.range_count.store(ranges.len().min(MAX_RANGES) as u64, Release);
    }

    /// Whether host code is the target.
    pub fn targets_code(&self) -> bool {
        self.range_count.load(Relaxed) != 0
    }

    /// Whether the target includes `frame`.
    pub fn contains(&self, frame: Frame) -> bool {
        let ranges = self.ranges.get(..self.range_count.load(Acquire) as usize).unwrap_or_default();
        let after = ranges.partition_point(|(_, end)| end.load(Relaxed) <= frame.0);
        ranges.get(after).is_some_and(|(start, _)| start.load(Relaxed) <= frame.0)
    }

    /// Whether the kernel with this index is the target.
    pub fn targets_kernel(&self, index: usize) -> bool {
        self.kernel.load(Relaxed) == index as u64 + 1
    }
}
