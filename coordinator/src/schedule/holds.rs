//! How long each experiment is held in force: well past its burn-in, and now and then much longer, to see whether that is enough.

use crate::planner::Plan;
use crate::protocol::answer::Pace;
use causal_analysis::report::{Settling, Unrest};
use causal_engine::{Nanos, SECOND};

/// A hold lasts at least so many burn-ins, and a probe is due once it can be so many times the longest hold so far.
const STEP: Nanos = 4;
/// A probe lasts one part in so many of all slow motion so far...
const PROBE: Nanos = 8;
/// ...or where something hints at a queue, one in so many, and at least so long. A stage that lags is waited for as long.
const PATIENCE: (Nanos, Nanos) = (2, SECOND);

#[derive(Default)]
pub(super) struct Holds {
    /// By regime.
    longest: [Nanos; 2],
    /// When one that is as long may be made again, by [`Self::slowed`]. The program must have had time to return to its usual state.
    repeats_at: Nanos,
    /// The length of all in slow motion.
    slowed: Nanos,
    /// The part of that in those which waited in vain for a stage to catch up.
    wasted: Nanos,
    has_slowed: bool,
    has_sped_up: bool,
}

impl Holds {
    pub fn has_slowed(&self) -> bool {
        self.has_slowed
    }

    /// For how long a hold may wait for a stage to catch up. One that works in the background never does.
    pub fn patience(&self) -> Nanos {
        if self.wasted * STEP > self.slowed { 0 } else { (self.slowed / PATIENCE.0).max(PATIENCE.1) }
    }

    /// What to put in force in the turn of `plan`, and for how long at least. A program's waves begin with an experiment, so that
    /// varies by `chance`, or every hold would cut them at the same place.
    pub fn choose(
        &mut self,
        plan: Plan,
        settling: &[Settling; 2],
        pace: &Pace,
        (may_probe, chance): (bool, u64),
    ) -> (Plan, Nanos) {
        let (Settling { burn_in_ns, unrest, suspect, .. }, longest) =
            (&settling[plan.regime() as usize], self.longest[plan.regime() as usize]);
        let usual = match *burn_in_ns {
            0 => 0,
            burn_in => (STEP * burn_in).max(burn_in + pace.length) + chance % (STEP * burn_in),
        };
        let is_due = |length: &Nanos| *length > STEP * longest.max(pace.warm_up + pace.length);
        let probe = match unrest {
            _ if !may_probe || (!plan.check && (plan.speedup == 0 || suspect.is_none())) => None,
            Unrest::SeenOnce if self.slowed >= self.repeats_at => Some(longest),
            Unrest::Hinted => Some(self.patience()).filter(is_due),
            _ => Some(self.slowed / PROBE).filter(|length| !plan.check && is_due(length)),
        };
        let Some(probe) = probe else { return (plan, usual) };
        self.repeats_at =
            if probe == longest { Nanos::MAX } else { self.slowed + if plan.check { 0 } else { 2 * probe } };
        let aim = |(target, speedup)| Plan { target, speedup, check: false, screening: false };
        (suspect.clone().map_or(plan, aim), probe.max(usual))
    }

    /// Returns whether anything has come before `plan` that could carry over into it.
    pub fn begin(&mut self, plan: &Plan) -> bool {
        self.has_slowed |= !plan.check;
        self.has_sped_up |= plan.speedup > 0;
        if plan.check { self.has_slowed } else { self.has_sped_up }
    }

    /// One has lasted for `length`, and a stage `still_lags` or not.
    pub fn end(&mut self, plan: &Plan, length: Nanos, still_lags: bool) {
        self.wasted += if still_lags && self.patience() > 0 { length } else { 0 };
        let longest = &mut self.longest[plan.regime() as usize];
        *longest = length.max(*longest);
        self.slowed += if plan.check { 0 } else { length };
    }
}
