//! Lengthens the windows of a program whose baselines differ much from one to the next.
//!
//! With more busy threads than cores, a speedup changes the threads' loads, and the scheduler moves them in answer some
//! tens of milliseconds later. Usual windows are over by then, and show a gain that does not last. And where a window holds a
//! few units that come in bursts, its error is a unit or two at its edges, so one long window beats many short ones. Regular
//! units with uneven baselines show a machine whose speed swings, which short windows follow better.

use crate::cluster::answer::Pace;
use causal_analysis::record::{PointWindow, Target};
use std::collections::HashSet;

/// The least time without a core, as a fraction of the threads' running.
const LEAST_PREEMPTED: f64 = 0.03;
/// The least mean step from one baseline to the next, as a logarithm.
const LEAST_STEP: f64 = 0.15;
/// The same in work per time, which follows the threads' places and not the machine's speed.
const LEAST_STEP_IN_LOAD: f64 = 0.1;
/// The same for a pace that is merely uneven.
const UNEVEN_STEP: f64 = 0.08;
const FEWEST_STEPS: u32 = 5;

/// How much a quantity differs from one baseline to the next.
#[derive(Default)]
struct Steps {
    latest: Option<f64>,
    count: u32,
    sum: f64,
}

impl Steps {
    fn add(&mut self, value: f64) {
        if let Some(latest) = self.latest.replace(value) {
            // One stall makes no habit.
            self.sum += (value / latest).ln().abs().min(2.0 * LEAST_STEP);
            self.count += 1;
        }
    }

    fn exceed(&self, mean: f64, fewest: u32) -> bool {
        self.count >= fewest && self.sum > mean * f64::from(self.count)
    }
}

#[derive(Default)]
pub(super) struct Jitter {
    periods: Steps,
    loads: Steps,
    is_crowded: bool,
    is_uneven: bool,
    is_outdated: bool,
    /// The targets that have had a long window.
    renewed: HashSet<Target>,
}

impl Jitter {
    /// Takes in a baseline, and the run's share of preempted time so far.
    pub fn observe(&mut self, baseline: &PointWindow, preempted: f64) {
        self.periods.add(baseline.virtual_ns as f64 / baseline.visits as f64);
        self.loads.add(baseline.work_ns.max(1) as f64 / baseline.virtual_ns as f64);
        self.is_uneven |= self.periods.exceed(UNEVEN_STEP, FEWEST_STEPS - 1);
        self.is_crowded |= preempted > LEAST_PREEMPTED
            && self.periods.exceed(LEAST_STEP, FEWEST_STEPS)
            && self.loads.exceed(LEAST_STEP_IN_LOAD, FEWEST_STEPS);
    }

    /// The pace with longer windows, if it needs them.
    pub fn lengthened(&self, pace: &Pace) -> Option<Pace> {
        let crowded = self.is_crowded.then(|| pace.clone().at_least(Pace::FOR_A_CROWD));
        crowded.or_else(|| (self.is_uneven && pace.is_coarse() && pace.is_ragged).then(|| pace.clone().for_bursts()))
    }

    /// Windows have been lengthened for another reason.
    pub fn outdate_windows(&mut self) {
        self.is_outdated = true;
        self.renewed.clear();
    }

    /// Whether this is a target's first window in a crowd or since then, to which its short ones give way.
    pub fn renews(&mut self, target: &Target) -> bool {
        (self.is_crowded || self.is_outdated) && self.renewed.insert(target.clone())
    }

    /// Whether windows have to outlast the scheduler's answer.
    pub fn is_crowded(&self) -> bool {
        self.is_crowded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_crowded(costs: [u64; 8], preempted: f64) -> bool {
        let mut jitter = Jitter::default();
        costs.iter().for_each(|&virtual_ns| {
            jitter.observe(&PointWindow { visits: 1, virtual_ns, ..PointWindow::default() }, preempted)
        });
        jitter.is_crowded()
    }

    #[test]
    fn it_takes_both_a_crowd_and_an_erratic_pace() {
        let (erratic, stalled) = ([50, 90, 55, 52, 100, 60, 85, 50], [50, 51, 500, 50, 49, 51, 50, 50]);
        assert_eq!(
            [is_crowded(erratic, 0.2), is_crowded(erratic, 0.0), is_crowded(stalled, 0.2)],
            [true, false, false]
        );
    }

    #[test]
    fn a_machine_whose_speed_swings_under_busy_threads_is_no_crowd() {
        let mut jitter = Jitter::default();
        for virtual_ns in [50, 90, 55, 52, 100, 60, 85, 50] {
            jitter.observe(
                &PointWindow { visits: 1, virtual_ns, work_ns: 2 * virtual_ns, ..PointWindow::default() },
                0.2,
            );
        }
        assert!(!jitter.is_crowded());
    }
}
