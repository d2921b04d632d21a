//! Finds out when a thread was off its core: exactly from a switch log, or in sum from its CPU clock.

use crate::ledger::Gap;
use crate::os::perf::{Switch, SwitchLog};
use crate::os::{self, timer};
use crate::{MICROSECOND, Nanos};

/// Less than this between the wall clock and the CPU clock is the noise of reading them.
const SHORTEST_POLLED_GAP: Nanos = 8 * MICROSECOND;

pub(crate) enum Gaps {
    Logged { log: SwitchLog, left: Option<(Nanos, bool)> },
    Polled { time: Nanos, cpu_time: Nanos, switches: (u64, u64) },
}

impl Gaps {
    /// For a thread whose CPU clock has just started.
    pub fn of_new_thread(now: Nanos) -> Gaps {
        Gaps::Polled { time: now, cpu_time: 0, switches: (0, 0) }
    }

    pub fn polled(now: Nanos) -> Gaps {
        Gaps::Polled { time: now, cpu_time: timer::cpu_time(), switches: os::switch_counts() }
    }

    /// Changes to a log if the kernel grants one.
    pub fn start_log(&mut self) {
        if !self.is_logged()
            && let Ok(log) = SwitchLog::open()
        {
            *self = Gaps::Logged { log, left: None };
        }
    }

    /// Whether looking costs no system call.
    pub fn is_logged(&self) -> bool {
        matches!(self, Gaps::Logged { .. })
    }

    /// Whether the log holds a switch that [`Self::next`] has not read.
    pub fn has_news(&self) -> bool {
        matches!(self, Gaps::Logged { log, .. } if !log.is_empty())
    }

    /// The oldest gap not yet seen. Polled, there is one at most, so call it only once.
    pub fn next(&mut self, now: Nanos) -> Option<Gap> {
        match self {
            Gaps::Logged { log, left } => loop {
                match log.pop()? {
                    Switch::Blocked(time) => *left = Some((time, false)),
                    Switch::Preempted(time) => *left = Some((time, true)),
                    Switch::Lost => *left = None,
                    Switch::Resumed(to) => {
                        if let Some((from, preempted)) = left.take() {
                            return Some(Gap { from, to, length: to.saturating_sub(from), preempted });
                        }
                    }
                }
            },
            Gaps::Polled { time, cpu_time, switches } => {
                let from = std::mem::replace(time, now);
                let before = std::mem::replace(cpu_time, timer::cpu_time());
                let length = now.saturating_sub(from).saturating_sub(cpu_time.saturating_sub(before));
                if length < SHORTEST_POLLED_GAP {
                    return None;
                }
                let (blocks, preemptions) = std::mem::replace(switches, os::switch_counts());
                let preempted = switches.0 == blocks;
                // With no switch at all, the hypervisor took the time.
                (!preempted || switches.1 != preemptions).then_some(Gap { from, to: now, length, preempted })
            }
        }
    }

    pub fn close(self) {
        if let Gaps::Logged { log, .. } = self {
            log.close();
        }
    }
}
