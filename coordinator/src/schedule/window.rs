//! Measures one window of the experiment that is in force.

use super::Host;
use crate::planner::Plan;
use crate::protocol::answer::{Aimed, Pace, Reading};
use crate::protocol::question::Question;
use causal_analysis::record::Experiment;
use causal_engine::{MILLISECOND, Nanos};

/// One that has too few visits, or where work is the progress less than this much of its target's time, goes on...
const LEAST_EXPOSURE: Nanos = MILLISECOND / 2;
/// ...to at most so many times its length.
const PATIENCE: Nanos = 4;

/// A measurement that has begun.
pub(super) struct Window<'a> {
    pub plan: &'a Plan,
    pub aimed: Aimed,
    pub pace: Pace,
    pub slowdown: f64,
    pub start: Nanos,
    pub follows_work: bool,
}

impl Window<'_> {
    /// Nothing if a host is missing, or if the run `is_over` meanwhile and progress is not work.
    pub fn measure(&self, host: &mut dyn Host, is_over: &mut bool) -> Option<Experiment> {
        let Pace { warm_up, length, .. } = self.pace;
        let planned = warm_up.saturating_add(length);
        let mut end = self.start.saturating_add(planned);
        let reading = loop {
            *is_over |= !host.wait_until(end);
            let reading = host.ask(&Question::Read { warm_up, half: warm_up + length / 2 })?.reading?;
            if *is_over || self.is_enough(&reading) || host.now() - self.start >= planned.saturating_mul(PATIENCE) {
                break reading;
            }
            end = host.now() + length / PATIENCE;
        };
        (!*is_over || (self.follows_work && reading.window(&self.pace.point).is_some())).then_some(())?;
        let real_ns = host.now().saturating_sub(self.start).max(1);
        Some(Experiment {
            real_ns,
            delay_ns: (real_ns as f64 * (1.0 - 1.0 / self.slowdown)) as Nanos,
            selected_samples: reading.selected_samples,
            share_error: self.aimed.error.hypot(reading.hidden_error),
            steal: reading.steal,
            points: reading.windows().collect(),
            ..self.plan.begun_at(self.start)
        })
    }

    /// The program may have slowed down by itself, and a target may run in phases.
    fn is_enough(&self, reading: &Reading) -> bool {
        let needs_target = self.follows_work && self.plan.speedup > 0 && self.aimed.kernels == 0;
        let window = reading.window(&self.pace.point);
        reading.is_disturbed || window.is_some_and(|window| !needs_target || window.target_ns >= LEAST_EXPOSURE)
    }
}
