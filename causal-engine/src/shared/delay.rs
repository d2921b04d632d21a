//! `G`, the largest delay that any thread has paid or earned, with its recent history.
//!
//! `G` moves in steps, and by itself while a *ramp* is open: smoothly for a wait that is being sped up, and in stairs
//! for a placebo.

use crate::{MICROSECOND, Nanos, percent_of};
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const HISTORY: usize = 4096;
/// Much longer than a clash on a lock, and shorter than a sampling period.
const PLACEBO_STAIR: Nanos = 50 * MICROSECOND;

/// The global side of the ledger. Time comes in as an argument, so a simulation can drive it.
#[repr(C, align(64))]
pub struct Delay {
    stepped: AtomicU64,
    /// A bit for each slope in use.
    open: AtomicU64,
    /// Debts from before this value of `G` are forgiven: they belong to another experiment.
    floor: AtomicU64,
    /// When the coordinator is to be presumed dead, unless it moves this on.
    lease: AtomicU64,
    slopes: Slopes,
    recorded: AtomicU64,
    history: [(AtomicU64, AtomicU64); HISTORY],
}

#[repr(C, align(64))]
struct Slopes([Slope; 64]);

#[derive(Default)]
struct Slope {
    /// Zero while the fields below are not to be read.
    start: AtomicU64,
    end: AtomicU64,
    base: AtomicU64,
    percent: AtomicU64,
    /// The height of its stairs; 0 if it is smooth.
    stair: AtomicU64,
}

impl Slope {
    fn at(&self, now: Nanos) -> Nanos {
        let start = self.start.load(Acquire);
        let length = now.min(self.end.load(Relaxed)).saturating_sub(start);
        let rise = percent_of(length, self.percent.load(Relaxed) as u8);
        let rise = rise - rise.checked_rem(self.stair.load(Relaxed)).unwrap_or(0);
        let value = self.base.load(Relaxed).saturating_add(rise);
        std::sync::atomic::fence(Acquire);
        if start != 0 && start == self.start.load(Relaxed) { value } else { 0 }
    }
}

/// An open ramp.
#[derive(Clone, Copy, Debug)]
pub struct Ramp {
    slot: usize,
    start: Nanos,
}

impl Default for Delay {
    fn default() -> Self {
        Delay {
            stepped: AtomicU64::new(0),
            open: AtomicU64::new(0),
            floor: AtomicU64::new(0),
            lease: AtomicU64::new(Nanos::MAX),
            slopes: Slopes(std::array::from_fn(|_| Slope::default())),
            recorded: AtomicU64::new(0),
            history: std::array::from_fn(|_| Default::default()),
        }
    }
}

impl Delay {
    /// Whether `paid` covers every step so far. A ramp shows here once a sample or a wait has turned it into one.
    #[inline(always)]
    pub fn is_covered_by(&self, paid: Nanos) -> bool {
        self.stepped.load(Relaxed) <= paid
    }

    /// `G` at present.
    pub fn get(&self, now: Nanos) -> Nanos {
        let stepped = self.stepped.load(Relaxed);
        self.open_slopes().map(|slope| slope.at(now.min(self.lease.load(Relaxed)))).fold(stepped, Nanos::max)
    }

    fn open_slopes(&self) -> impl Iterator<Item = &Slope> {
        let mut open = self.open.load(Relaxed);
        std::iter::from_fn(move || {
            let slope = self.slopes.0.get(open.trailing_zeros() as usize)?;
            open &= open - 1;
            Some(slope)
        })
    }

    /// Turns the stairs so far into a step, which the fast paths see, so that threads pause for them together.
    pub fn announce_stairs(&self, now: Nanos) {
        for slope in self.open_slopes().filter(|slope| slope.stair.load(Relaxed) != 0) {
            self.raise(slope.at(now.min(self.lease.load(Relaxed))), now);
        }
    }

    /// Makes `G` at least `value`.
    pub fn raise(&self, value: Nanos, now: Nanos) {
        if value > self.stepped.load(Relaxed) && value > self.stepped.fetch_max(value, Relaxed) {
            let (time, recorded) = &self.history[self.recorded.fetch_add(1, Relaxed) as usize % HISTORY];
            recorded.store(value, Relaxed);
            time.store(now, Relaxed);
        }
    }

    /// `G` at an earlier time, or at the oldest time still known.
    pub fn at(&self, time: Nanos) -> Nanos {
        let end = self.recorded.load(Relaxed);
        // The oldest entries are about to be overwritten, so the search leaves them out.
        let oldest = end.saturating_sub(HISTORY as u64 - 64);
        let (mut low, mut high) = (oldest, end);
        let entry = |index: u64| &self.history[index as usize % HISTORY];
        while low < high {
            let middle = low + (high - low) / 2;
            if entry(middle).0.load(Relaxed) <= time { low = middle + 1 } else { high = middle }
        }
        let stepped = if low == 0 { 0 } else { entry(low - 1).1.load(Relaxed) };
        let begun = self.open_slopes().filter(|slope| slope.start.load(Relaxed) <= time);
        begun.map(|slope| slope.at(time)).fold(stepped, Nanos::max)
    }

    /// Lets `G` rise from `base` at `percent` of real time, from `start` until `end` at the latest.
    ///
    /// With 64 ramps open already there is no room, and little need, for another.
    pub fn open_ramp(&self, base: Nanos, percent: u8, start: Nanos, end: Nanos) -> Option<Ramp> {
        self.open_slope(base, percent, 0, start..end)
    }

    /// Lets `G` rise from `base` at `percent` of real time, in stairs, from `start` until the round ends.
    ///
    /// A smooth rise would be paid in a tiny pause at each clash on a lock, and backing off so is a real gain.
    pub fn open_placebo(&self, base: Nanos, percent: u8, start: Nanos) {
        self.open_slope(base, percent, PLACEBO_STAIR, start..Nanos::MAX);
    }

    fn open_slope(&self, base: Nanos, percent: u8, stair: Nanos, Range { start, end }: Range<Nanos>) -> Option<Ramp> {
        let claim = |open: u64| (open != u64::MAX).then(|| open | (open + 1));
        let slot = self.open.fetch_update(Acquire, Relaxed, claim).ok()?.trailing_ones() as usize;
        let slope = self.slopes.0.get(slot)?;
        std::sync::atomic::fence(Release);
        slope.base.store(base, Relaxed);
        // At the full rate a debtor never catches up, and the wait may be one that only it can end.
        slope.percent.store(percent.min(99).into(), Relaxed);
        slope.stair.store(stair, Relaxed);
        slope.end.store(end, Relaxed);
        slope.start.store(start.max(1), Release);
        Some(Ramp { slot, start: start.max(1) })
    }

    /// Turns a ramp into a step. Does nothing if a new round closed it first.
    pub fn close_ramp(&self, ramp: Ramp, now: Nanos) {
        let Some(slope) = self.slopes.0.get(ramp.slot) else { return };
        if slope.start.load(Relaxed) == ramp.start {
            self.raise(slope.at(now.min(self.lease.load(Relaxed))), now);
        }
        if slope.start.compare_exchange(ramp.start, 0, Relaxed, Relaxed).is_ok() {
            self.open.fetch_and(!(1 << ramp.slot), Release);
        }
    }

    /// Closes every ramp, those of killed processes too, and forgives every debt. Returns `G`.
    pub fn start_round(&self, now: Nanos) -> Nanos {
        for (slot, slope) in self.slopes.0.iter().enumerate() {
            let start = slope.start.load(Relaxed);
            if start != 0 {
                self.close_ramp(Ramp { slot, start }, now);
            }
        }
        let value = self.stepped.load(Relaxed);
        self.floor.store(value, Relaxed);
        value
    }

    /// The value of `G` below which nothing is owed.
    pub fn floor(&self) -> Nanos {
        self.floor.load(Relaxed)
    }

    /// Promises that the coordinator will be back before `time`.
    pub fn renew_lease(&self, time: Nanos) {
        self.lease.store(time, Relaxed);
    }

    /// Whether the run is over.
    pub fn is_closed(&self) -> bool {
        self.lease.load(Relaxed) == 0
    }

    /// Whether the coordinator has gone, or stopped, so that the program should run undisturbed.
    pub fn is_abandoned(&self, now: Nanos) -> bool {
        now > self.lease.load(Relaxed)
    }
}
