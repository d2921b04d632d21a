//! Measures one window of the experiment that is in force.

use super::{Observer, Run};
use crate::cluster::answer::{Aimed, Pace, Reading};
use crate::cluster::question::Question;
use crate::planner::Plan;
use causal_analysis::record::{Experiment, PointWindow};
use causal_engine::{MILLISECOND, Nanos, os};

/// Where work is the progress, a window goes on until it holds this much of its target's time, but for at most so long.
const LEAST_EXPOSURE: Nanos = MILLISECOND / 2;
const LONGEST_WAIT_FOR_TARGET: Nanos = 150 * MILLISECOND;

/// A finished window.
pub(super) struct Measured {
    pub experiment: Experiment,
    /// That of the point that sets the pace.
    pub pacer: Option<PointWindow>,
    pub preempted: f64,
}

impl Run<'_> {
    /// An experiment that begins now, as far as that is known beforehand.
    pub(super) fn describe(&self, plan: &Plan, start: Nanos) -> Experiment {
        Experiment {
            run: self.recorder.run.start.run,
            target: plan.target.clone(),
            speedup: plan.speedup,
            check: plan.check,
            screening: plan.screening,
            start_ns: start.saturating_sub(self.monitor.started),
            ..Experiment::default()
        }
    }

    /// One that `goes_on` follows another of the same experiment.
    pub(super) fn measure(
        &mut self,
        plan: &Plan,
        aimed: &Aimed,
        pace: &Pace,
        goes_on: bool,
        observer: &mut dyn Observer,
    ) -> Option<Measured> {
        let start = os::now();
        self.ask(&Question::Open { goes_on }, observer)?;
        self.measure_from(start, plan, aimed, pace, observer)
    }

    pub(super) fn measure_from(
        &mut self,
        start: Nanos,
        plan: &Plan,
        aimed: &Aimed,
        pace: &Pace,
        observer: &mut dyn Observer,
    ) -> Option<Measured> {
        let planned = pace.warm_up.saturating_add(pace.length);
        let mut read_at = |run: &mut Run, time: Nanos| {
            let running = run.watch_until(time, observer);
            // A missing host has ended the experiment.
            run.monitor.experiment.is_measured.then_some(())?;
            Some((run.ask(&Question::Read(pace.warm_up), observer)?.reading?, running))
        };
        let (mut reading, mut running) = read_at(self, start.saturating_add(planned))?;
        // The program may have slowed down by itself.
        let lacks_window = |reading: &Reading| !reading.is_disturbed && reading.window(&pace.point).is_none();
        while running && lacks_window(&reading) && os::now() - start < planned.saturating_mul(4) {
            (reading, running) = read_at(self, os::now() + pace.length / 4)?;
        }
        // A target that runs in phases is waited for.
        let has_target = |reading: &Reading| {
            aimed.kernels > 0 || reading.window(&pace.point).is_some_and(|window| window.target_ns >= LEAST_EXPOSURE)
        };
        while running
            && plan.speedup > 0
            && self.follows_work()
            && !has_target(&reading)
            && os::now() - start < planned + LONGEST_WAIT_FOR_TARGET
        {
            (reading, running) = read_at(self, os::now() + pace.length / 2)?;
        }
        let pacer = reading.window(&pace.point);
        (running || (self.follows_work() && pacer.is_some())).then_some(())?;
        let end = self.monitor.end().max(start + 1);
        let experiment = Experiment {
            real_ns: end - start,
            delay_ns: self.monitor.delay_since(start, end),
            selected_samples: reading.selected_samples,
            share_error: aimed.error.hypot(reading.hidden_error),
            steal: reading.steal,
            points: reading.windows().collect(),
            ..self.describe(plan, start)
        };
        Some(Measured { experiment, pacer, preempted: reading.preempted })
    }
}
