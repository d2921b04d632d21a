//! Lengthens the experiments on a program whose tasks sleep on an event loop's timers.
//!
//! With many tasks, visits come far closer than a task's turns. Yet a speedup shows its lasting gain only once each
//! sleeper has come round, so the sleep is the program's cycle.

use crate::cluster::answer::Pace;
use causal_engine::Nanos;

/// So many sleeps give their rate and their length.
const BATCH: u64 = 8;
/// Sleeps that come further apart than so many warm-ups are a chore beside the work.
const FURTHEST_APART: Nanos = 2;

#[derive(Default)]
pub(super) struct LoopSleeps {
    /// The engine's number and time of sleeps when the batch began.
    counted: [u64; 2],
    /// The slow motion since then, which alone counts sleeps.
    slowed: Nanos,
    observed_at: Option<Nanos>,
    /// Of the latest batch: the real time from one sleep to the next, and the native length of one.
    latest: Option<(Nanos, Nanos)>,
}

impl LoopSleeps {
    /// Takes in the engine's totals, and whether the program has been slowed since the last call.
    pub fn observe(&mut self, totals: [u64; 2], now: Nanos, was_slowed: bool) {
        let before = self.observed_at.replace(now).filter(|_| was_slowed);
        self.slowed += before.map_or(0, |before| now.saturating_sub(before));
        let [count, time] = [0, 1].map(|total| totals[total].saturating_sub(self.counted[total]));
        if count >= BATCH {
            self.latest = Some((self.slowed / count, time / count));
            (self.counted, self.slowed) = (totals, 0);
        }
    }

    /// The pace that leaves room for the sleeps.
    pub fn suited(&self, pace: Pace, slowdown: f64) -> Pace {
        match self.latest {
            // Tasks that began together stay together, so a whole sleep may pass with none begun.
            Some((apart, length)) if apart <= FURTHEST_APART * pace.warm_up => {
                let cycle = (length as f64 * slowdown) as Nanos;
                let have_ended = self.slowed > cycle.saturating_add(BATCH * FURTHEST_APART * pace.warm_up);
                if have_ended { pace } else { pace.at_least(Pace::for_a_cycle(cycle)) }
            }
            _ => pace,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use causal_engine::MILLISECOND;

    /// The window in milliseconds, after spells of 100 ms that began these numbers of sleeps of 50 ms.
    fn window(spells: &[(u64, bool)]) -> Nanos {
        let (mut sleeps, mut count) = (LoopSleeps::default(), 0);
        sleeps.observe([0, 0], 0, false);
        for (spell, &(more, is_slowed)) in (1..).zip(spells) {
            count += more;
            sleeps.observe([count, count * 50 * MILLISECOND], spell * 100 * MILLISECOND, is_slowed);
        }
        let pace = Pace { warm_up: 8 * MILLISECOND, length: 40 * MILLISECOND, ..Pace::default() };
        sleeps.suited(pace, 2.0).length / MILLISECOND
    }

    #[test]
    fn frequent_sleeps_set_the_cycle_through_a_check_and_until_they_end() {
        assert_eq!(window(&[(40, true)]), 400);
        assert_eq!(window(&[(40, true), (0, false), (0, false), (0, false)]), 400);
        assert_eq!(window(&[(40, true), (0, true), (0, true), (0, true)]), 40);
    }

    #[test]
    fn a_heartbeat_does_not() {
        assert_eq!(window(&[(1, true); 20]), 40);
    }
}
