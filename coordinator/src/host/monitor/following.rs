//! What following devices costs the program at native speed.

use causal_engine::shared::Counters;
use causal_engine::{MILLISECOND, Nanos};
use std::sync::atomic::Ordering::Relaxed;

/// The share of less work than this says nothing.
const LEAST_WORK: Nanos = 10 * MILLISECOND;

/// Only the spells in which devices were used count, so that a long start-up dilutes nothing.
#[derive(Default)]
pub struct Following {
    /// That cost and the work at native speed: the totals at the latest look, and the sums of those spells.
    seen: [Nanos; 2],
    sums: [Nanos; 2],
}

impl Following {
    pub fn look(&mut self, counters: &Counters) {
        let work = counters.progress().work.saturating_sub(counters.inflatable[1].load(Relaxed));
        self.add([counters.following_time.load(Relaxed), work]);
    }

    fn add(&mut self, totals: [Nanos; 2]) {
        let before = std::mem::replace(&mut self.seen, totals);
        if totals[0] > before[0] {
            self.sums = [0, 1].map(|at| self.sums[at].saturating_add(totals[at].saturating_sub(before[at])));
        }
    }

    /// The cost over the work.
    pub fn share(&self) -> f64 {
        self.sums[0] as f64 / self.sums[1].max(LEAST_WORK) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_with_no_launches_does_not_dilute_their_cost() {
        let mut following = Following::default();
        [[0, 3000], [10, 3050], [10, 4000], [20, 4050]]
            .into_iter()
            .for_each(|ms| following.add(ms.map(|it| it * MILLISECOND)));
        assert_eq!(following.share(), 0.2);
    }
}
