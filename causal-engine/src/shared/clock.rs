//! The program's clock, which the coordinator slows and every process reads.
//!
//! Each spell of slow running has an end, so the clock needs nobody to put it right when the coordinator dies.

use crate::motion::{Drag, NOTICE, Pace};
use crate::{MICROSECOND, MILLISECOND, Nanos, os};
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

/// Slow motion waits at most this long for a timer that cannot be set anew.
pub const LONGEST_HOLD: Nanos = 50 * MILLISECOND;
/// In place of a spell's start, beside its number, until that has been fixed.
const UNDATED: u64 = 1 << 63;
/// A processor may read its time-stamp counter after a later load, by far less than this.
const SKEW: Nanos = MICROSECOND;

#[repr(C, align(64))]
struct Spell {
    /// Fixed by whoever first finds the spell published. A writer that fixed it beforehand could be held up, while
    /// readers went on at the old tempo.
    began: AtomicU64,
    /// The four fields of the spell before it, then its own drag and length.
    words: [AtomicU64; 6],
    /// Tells those from a stray write.
    seal: AtomicU64,
}

/// The latest spell, and the one that it takes over from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Paces {
    /// How many there have been.
    pub number: u64,
    before: Pace,
    latest: Pace,
}

impl Paces {
    /// The one that holds at a real time.
    #[inline(always)]
    pub fn at(&self, real: Nanos) -> &Pace {
        if real < self.latest.began { &self.before } else { &self.latest }
    }

    /// Whether the clock keeps real time from `real` on, until there is another.
    #[inline(always)]
    pub fn are_over(&self, real: Nanos) -> bool {
        self.latest.left_at(real) == 0
    }
}

/// The clock of a run.
#[repr(C, align(64))]
pub struct Clock {
    number: AtomicU64,
    /// The drag of the run's slow motion, and until when timers must be ready for that to begin.
    drag: AtomicU32,
    braced_until: AtomicU64,
    /// The kernel's tick.
    tick: AtomicU64,
    /// Until when it must not begin, because a timer that cannot be set anew is running.
    held_until: AtomicU64,
    /// Changes whenever timers must be set anew. A futex.
    pub change: AtomicU32,
    /// By number, so that none is written while it is read.
    spells: [Spell; 4],
    /// By clock, the latest reading in any process whose lag was not exact.
    pub latest: [AtomicU64; 16],
}

#[inline(always)]
fn seal(words: [u64; 6]) -> u64 {
    words.into_iter().fold(0x9e37_79b9_7f4a_7c15, |seal: u64, word| seal.rotate_left(9) ^ word)
}

impl Clock {
    /// One that has never been slow.
    pub(crate) const fn new() -> Clock {
        // SAFETY: it holds only atomics.
        unsafe { std::mem::zeroed() }
    }

    /// Puts a clock that nobody reads yet so far behind.
    pub(crate) fn start_behind(&self, lag: Nanos) {
        self.publish_after(Pace { lag, ..Pace::default() }, Drag::NONE, 0);
        // It has always been so, or a coarse reading, which is older than now, would be taken for one in slow motion.
        self.spells[self.number() as usize % 4].began.store(0, Relaxed);
    }

    /// How many spells there have been.
    #[inline(always)]
    pub fn number(&self) -> u64 {
        self.number.load(Acquire)
    }

    /// The latest spells. They hold for a reading of the real time that is made next, if [`Self::number`] is then the same.
    #[inline(always)]
    pub fn paces(&self) -> Paces {
        loop {
            let number = self.number();
            if number == 0 {
                return Paces::default();
            }
            let spell = &self.spells[number as usize % 4];
            let began = spell.began.load(Acquire);
            if began == UNDATED | number {
                let _ = spell.began.compare_exchange(began, os::now() + SKEW, SeqCst, Relaxed);
                continue;
            }
            let words @ [before_began, lag, before_drag, before_length, drag, length] =
                spell.words.each_ref().map(|word| word.load(Relaxed));
            let is_sealed = spell.seal.load(Relaxed) == seal(words);
            fence(Acquire);
            if self.number() == number {
                let before = Pace { began: before_began, lag, drag: Drag(before_drag as u32), length: before_length };
                let latest = before.followed_by(began, Drag(drag as u32), length);
                return if is_sealed { Paces { number, before, latest } } else { Paces { number, ..Paces::default() } };
            }
        }
    }

    /// The real time, and the spell that holds then.
    #[inline(always)]
    pub fn now(&self) -> (Nanos, Pace) {
        loop {
            let (paces, now) = (self.paces(), os::now());
            if self.number() == paces.number {
                return (now, *paces.at(now));
            }
        }
    }

    /// The drag for which a timer must be set now, so that it cannot be early.
    pub fn drag_for_timers(&self) -> Drag {
        fence(SeqCst);
        let (braced_until, paces, now) = (self.braced_until.load(Acquire), self.paces(), os::now());
        paces.latest.drag_at(now).max(if now < braced_until { self.usual_drag() } else { Drag::NONE })
    }

    /// The drag of the run's slow motion.
    pub fn usual_drag(&self) -> Drag {
        Drag(self.drag.load(Relaxed)).min(Drag(u32::MAX - u32::MAX / 32))
    }

    /// The step of the kernel's coarse clocks.
    pub fn tick(&self) -> Nanos {
        self.tick.load(Relaxed).clamp(MILLISECOND, 10 * MILLISECOND)
    }

    /// Asks that slow motion not begin before `time`.
    pub fn hold_until(&self, time: Nanos) {
        self.held_until.fetch_max(time, SeqCst);
    }

    /// The latest such time.
    pub fn held_until(&self) -> Nanos {
        self.held_until.load(SeqCst)
    }

    /// Says what the run's slow motion will be. Only the coordinator may call this, and what follows.
    pub fn prepare(&self, drag: Drag) {
        self.drag.store(drag.0, Relaxed);
        self.tick.store(os::timer::tick(), Relaxed);
    }

    /// Has timers set for slow motion, which will begin within `time`. Returns the number of this change.
    pub fn brace(&self, time: Nanos) -> u32 {
        self.braced_until.store(os::now() + time, SeqCst);
        self.announce()
    }

    /// Slows the clock for `length`.
    pub fn slow_down(&self, length: Nanos) {
        self.publish(self.usual_drag(), length);
        self.braced_until.store(0, SeqCst);
        self.announce();
    }

    /// If the clock is slow, keeps it so for `length` from now.
    pub fn keep_slow(&self, length: Nanos) {
        let latest = self.paces().latest;
        if latest.left_at(os::now()) > NOTICE {
            self.publish(latest.drag, length);
        }
    }

    /// Lets the clock keep real time again, after [notice](NOTICE).
    pub fn speed_up(&self) {
        self.keep_slow(NOTICE);
        self.announce();
    }

    fn announce(&self) -> u32 {
        let change = self.change.fetch_add(1, SeqCst).wrapping_add(1);
        os::futex_wake(&self.change);
        change
    }

    fn publish(&self, drag: Drag, length: Nanos) {
        self.publish_after(self.paces().latest, drag, length);
    }

    fn publish_after(&self, latest: Pace, drag: Drag, length: Nanos) {
        let number = self.number().wrapping_add(1);
        let words = [latest.began, latest.lag, latest.drag.0.into(), latest.length, drag.0.into(), length];
        let spell = &self.spells[number as usize % 4];
        spell.began.store(UNDATED | number, Relaxed);
        spell.words.iter().zip(words).for_each(|(cell, word)| cell.store(word, Relaxed));
        spell.seal.store(seal(words), Relaxed);
        self.number.store(number, SeqCst);
        // This dates it.
        self.paces();
    }
}
