//! Measures how long a thread has run, with as few system calls as it can: each leaves the program slower for a while.

use crate::os::{self, timer};
use crate::{MICROSECOND, Nanos};

/// No thread leaves its core and comes back sooner.
const SHORTEST_ABSENCE: Nanos = 2 * MICROSECOND;

/// At most this much of the program's running goes by the wall clock alone, between two readings of the CPU clock.
const MOST_ON_TRUST: Nanos = 200 * MICROSECOND;
/// An absence ends the trust for so many times its length, and so for good if they take more than one part in so many.
const WARINESS: Nanos = 100;

/// Whether a thread can be taken to have kept its core while it ran the program's code.
#[derive(Default)]
struct Trust {
    given: Nanos,
    wary_until: Nanos,
}

impl Trust {
    #[inline(always)]
    fn covers(&mut self, passed: Nanos, now: Nanos) -> bool {
        self.given += passed;
        self.given < MOST_ON_TRUST && now >= self.wary_until
    }

    /// A span that it did not cover has been measured.
    fn learn(&mut self, lap: Lap, now: Nanos) {
        let absence = if lap.blocked > 0 { MOST_ON_TRUST } else { lap.away.min(MOST_ON_TRUST) };
        self.wary_until = (self.wary_until.max(now) + WARINESS * absence).min(now + WARINESS * MOST_ON_TRUST);
        self.given = 0;
    }
}

/// The time since the last reading.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Lap {
    /// On a core.
    pub ran: Nanos,
    /// Off it, if the thread blocked. Time in the run queue afterwards cannot be told apart.
    pub blocked: Nanos,
    /// Off it, for whatever reason.
    pub away: Nanos,
}

pub(crate) struct Meter {
    /// The time of the last reading.
    pub now: Nanos,
    cpu_time: Nanos,
    blocks: u64,
    trust: Trust,
    /// The readings that took a system call, since this was last cleared.
    pub slow_readings: u64,
    /// The time for which the thread could run and had no core, likewise.
    pub preempted: Nanos,
}

impl Meter {
    pub fn starting_now() -> Meter {
        let (blocks, now, cpu_time) = (os::blocks(), os::now(), timer::cpu_time());
        Meter { now, cpu_time, blocks, trust: Trust::default(), slow_readings: 0, preempted: 0 }
    }

    /// The thread's CPU time at the last reading.
    pub fn cpu_time(&self) -> Nanos {
        self.cpu_time
    }

    #[inline(always)]
    pub fn lap(&mut self) -> Lap {
        self.lap_at(os::now())
    }

    /// As [`Self::lap`], for a span with no wrapped call in it. An absence that it misses comes off the next reading.
    #[inline(always)]
    pub fn lap_of_program(&mut self) -> Lap {
        let now = os::now();
        let passed = now.saturating_sub(std::mem::replace(&mut self.now, now));
        if passed < SHORTEST_ABSENCE || self.trust.covers(passed, now) {
            return self.whole_lap(passed);
        }
        let lap = self.long_lap(passed);
        self.trust.learn(lap, now);
        lap
    }

    /// As [`Self::lap`], for a caller that has just read the clock.
    #[inline(always)]
    pub fn lap_at(&mut self, now: Nanos) -> Lap {
        let passed = now.saturating_sub(std::mem::replace(&mut self.now, now));
        if passed < SHORTEST_ABSENCE { self.whole_lap(passed) } else { self.long_lap(passed) }
    }

    #[inline(always)]
    fn whole_lap(&mut self, passed: Nanos) -> Lap {
        self.cpu_time += passed;
        Lap { ran: passed, ..Lap::default() }
    }

    #[inline(never)]
    fn long_lap(&mut self, passed: Nanos) -> Lap {
        self.slow_readings += 1;
        let before = std::mem::replace(&mut self.cpu_time, timer::cpu_time());
        let away = passed.saturating_sub(self.cpu_time.saturating_sub(before));
        if away < SHORTEST_ABSENCE / 2 {
            return Lap { ran: passed, ..Lap::default() };
        }
        let has_blocked = std::mem::replace(&mut self.blocks, os::blocks()) != self.blocks;
        self.preempted += if has_blocked { 0 } else { away };
        Lap { ran: passed - away, blocked: if has_blocked { away } else { 0 }, away }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 100,000 stretches of 10 µs, of which one in `every` holds an `absence`: the readings, and the absences found.
    fn meter(every: u64, absence: Lap) -> (u64, u64) {
        let (mut trust, mut now, mut readings, mut found) = (Trust::default(), 0, 0, 0);
        for stretch in 1..=100_000 {
            let lap = Lap { ran: 10 * MICROSECOND, ..if stretch % every == 0 { absence } else { Lap::default() } };
            now += lap.ran + lap.away;
            if !trust.covers(lap.ran + lap.away, now) {
                trust.learn(lap, now);
                (readings, found) = (readings + 1, found + u64::from(lap.away > 0));
            }
        }
        (readings, found)
    }

    #[test]
    fn a_thread_that_keeps_its_core_is_seldom_read_and_one_that_often_loses_it_always() {
        let preempted = |away| Lap { away: away * MICROSECOND, ..Lap::default() };
        assert_eq!(meter(1, Lap::default()).0, 5000);
        assert!(meter(1009, preempted(10)).0 < 10_000);
        assert!(meter(23, preempted(10)).1 > 100_000 / 23 * 99 / 100);
        assert_eq!(meter(10_000, preempted(200)).1, 10);
        assert!(meter(211, Lap { blocked: 5 * MICROSECOND, ..preempted(5) }).1 > 100_000 / 211 * 9 / 10);
    }
}
