//! A timer that the kernel keeps for the program. Its times are on the program's clock, and the kernel counts on its own,
//! so it is set anew whenever the tempo changes.

use super::pace::Drag;
use crate::Nanos;

/// One moment on both clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    /// On the one that the kernel's timer counts.
    pub kernel: Nanos,
    /// On the one that the program reads.
    pub program: Nanos,
}

/// When a timer expires.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Expiries {
    /// The first time.
    pub first: Nanos,
    /// The time from one to the next, or 0 if there is only one.
    pub period: Nanos,
}

impl Expiries {
    fn skipping(self, count: u64) -> Expiries {
        Expiries { first: self.first.saturating_add(count.saturating_mul(self.period)), ..self }
    }

    /// How many have come by `time`.
    pub fn passed(self, time: Nanos) -> u64 {
        time.checked_sub(self.first).map_or(0, |since| since.checked_div(self.period).unwrap_or(0) + 1)
    }
}

/// What the program asked for, and what the kernel was told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    /// On the program's clock.
    pub asked: Expiries,
    /// The same expiries on the kernel's. The first may be in the past.
    pub armed: Expiries,
}

impl Schedule {
    /// The schedule for a clock that goes on with this `drag`. If it runs faster the timer is late, and never early.
    pub fn new(asked: Expiries, now: Moment, drag: Drag) -> Schedule {
        let first = match asked.first.checked_sub(now.program) {
            Some(left) => now.kernel.saturating_add(drag.stretched(left)),
            // Rounding must not bring the later expiries forward.
            None => now.kernel.saturating_sub(drag.stretched(now.program - asked.first - 1)),
        };
        Schedule { asked, armed: Expiries { first, period: drag.stretched(asked.period) } }
    }

    /// How many expiries the kernel has made, if it says at `now` that the next is `left` away. 0 stands for no next.
    pub fn fired(&self, now: Nanos, left: Nanos) -> u64 {
        match (left, self.armed.period) {
            (0, _) => self.armed.passed(now).max(1),
            (_, 0) => 0,
            (_, period) => {
                now.saturating_add(left).saturating_add(period / 2).saturating_sub(self.armed.first) / period
            }
        }
    }

    /// The expiries that follow so many. Nothing if it has run out.
    pub fn after(&self, count: u64) -> Option<Expiries> {
        (count == 0 || self.asked.period > 0).then(|| self.asked.skipping(count))
    }

    /// What the program is told in place of the kernel's `left`.
    pub fn left(&self, now: Moment, left: Nanos) -> Nanos {
        let next = self.after(self.fired(now.kernel, left)).filter(|_| left > 0);
        next.map_or(0, |next| next.first.saturating_sub(now.program).max(1))
    }

    /// The same schedule for a timer that cannot be set in the past. Expiries that are overdue come as one, at once.
    pub fn not_before(self, now: Nanos) -> Schedule {
        let Some(merged) = self.armed.passed(now).checked_sub(1) else { return self };
        Schedule { asked: self.asked.skipping(merged), armed: Expiries { first: now, ..self.armed } }
    }
}
