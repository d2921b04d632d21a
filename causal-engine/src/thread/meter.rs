//! Measures how long a thread has run, with no system call for a span too short to hide a context switch.

use crate::os::{self, timer};
use crate::{MICROSECOND, Nanos};

/// No thread leaves its core and comes back sooner.
const SHORTEST_ABSENCE: Nanos = 2 * MICROSECOND;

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
    /// The readings that took a system call, since this was last cleared.
    pub slow_readings: u64,
    /// The time for which the thread could run and had no core, likewise.
    pub preempted: Nanos,
}

impl Meter {
    pub fn starting_now() -> Meter {
        Meter { blocks: os::blocks(), now: os::now(), cpu_time: timer::cpu_time(), slow_readings: 0, preempted: 0 }
    }

    /// The thread's CPU time at the last reading.
    pub fn cpu_time(&self) -> Nanos {
        self.cpu_time
    }

    #[inline(always)]
    pub fn lap(&mut self) -> Lap {
        self.lap_at(os::now())
    }

    /// As [`Self::lap`], for a caller that has just read the clock.
    #[inline(always)]
    pub fn lap_at(&mut self, now: Nanos) -> Lap {
        let passed = now.saturating_sub(std::mem::replace(&mut self.now, now));
        if passed >= SHORTEST_ABSENCE {
            return self.long_lap(passed);
        }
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
