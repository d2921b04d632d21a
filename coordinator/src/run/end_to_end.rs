//! The whole run as one experiment. Its target must be in force before the program starts, so it comes from what
//! earlier runs sampled; a run with nothing to go on is a check.

use super::{Observer, Run};
use crate::cluster::question::Question;
use crate::planner::Plan;
use causal_analysis::record::{Experiment, PointStats, PointWindow};
use causal_engine::{MILLISECOND, Nanos, os};
use std::path::Path;

/// Of a target's time, at most this part may have passed before all hosts had its experiment in force.
const MOST_MISSED: f64 = 0.03;

impl Run<'_> {
    pub(super) fn plan_whole_run(&mut self) {
        let earlier = self.earlier_runs();
        let candidates = self.catalogue.resume(&self.link.shared, &earlier);
        self.start_planner();
        self.opening = self.planner.as_mut().and_then(|planner| planner.next(&candidates, false));
        self.opening.clone().into_iter().for_each(|plan| _ = self.answer(&Question::Aim(plan.target, None)));
        // The run's length is measured from here.
        self.monitor.start();
        if self.team.is_none() {
            self.answer(&self.whole_run_switch());
            self.open_gauge(self.monitor.started);
        }
    }

    fn whole_run_switch(&self) -> Question {
        let check = Plan { target: Default::default(), speedup: 0, check: true, screening: false };
        self.switch_to(self.opening.as_ref().unwrap_or(&check))
    }

    /// The hosts of a job meet only once it has started. Returns when they switched, and the target's time until then.
    fn switch_all_hosts(&mut self, observer: &mut dyn Observer) -> Option<(Nanos, f64)> {
        while self.survey(observer).is_none() {
            self.watch_until(os::now() + 5 * MILLISECOND, observer).then_some(())?;
        }
        let target = self.opening.as_ref().map(|plan| plan.target.clone()).unwrap_or_default();
        let aimed = self
            .ask(&Question::Aim(target.clone(), self.catalogue.anchor(&self.link.shared, &target)), observer)?
            .aimed?;
        let switched = os::now();
        self.ask(&self.whole_run_switch(), observer)?;
        self.ask(&Question::Open { goes_on: false }, observer)?;
        Some((switched, aimed.time))
    }

    /// The only point of an end-to-end run is named after the executable.
    pub(super) fn whole_run_point(&self) -> PointStats {
        let first_word = self.config.command.first().map(Path::new);
        let name = self.config.program.as_deref().or(first_word).and_then(Path::file_name).unwrap_or_default();
        PointStats { name: name.to_string_lossy().into(), visits: 1, ..PointStats::default() }
    }

    pub(super) fn time_whole_run(&mut self, observer: &mut dyn Observer) {
        observer.experiment_started(1);
        let switch =
            if self.team.is_some() { self.switch_all_hosts(observer) } else { Some((self.monitor.started, 0.0)) };
        while self.watch_until(os::now() + 50 * MILLISECOND, observer) {
            self.monitor.turn_over();
        }
        let reading = self.ask(&Question::Read(0), observer).and_then(|answer| answer.reading);
        let Some(((switched, missed), reading)) = switch.zip(reading).filter(|_| self.monitor.experiment.is_measured)
        else {
            return;
        };
        let (real_ns, delay_ns) = (self.monitor.elapsed(), self.monitor.delay_since(switched, self.monitor.end()));
        let (selected_samples, target_ns) = (reading.selected_samples, reading.target_ns);
        if self.monitor.experiment.is_slowed() && missed > MOST_MISSED * target_ns as f64 {
            self.recorder.warnings.insert(
                "The hosts met only after the target had run for a while, so a whole run was dropped. Give them an output folder that they share, or the job more work.".into(),
            );
            return;
        }
        self.digest();
        let hottest = || {
            self.catalogue.missing_members(&self.link.shared).is_empty().then_some(())?;
            let candidates = self.catalogue.candidates(&self.link.shared, real_ns);
            let target = candidates.into_iter().max_by(|first, second| first.load.total_cmp(&second.load))?.target;
            Some(Plan { target, speedup: 0, check: true, screening: false })
        };
        let Some(plan) = self.opening.clone().or_else(hottest) else { return };
        // If the lease ran out, part of the run was not slowed.
        if self.link.cut_short.get().is_some()
            || self.monitor.has_lapsed()
            || (self.team.is_some() && reading.is_disturbed)
        {
            return;
        }
        let window = PointWindow {
            name: self.whole_run_point().name,
            visits: 1,
            virtual_ns: real_ns.saturating_sub(delay_ns).max(1),
            real_ns,
            target_ns,
            ..PointWindow::default()
        };
        let (steal, points) = (reading.steal, vec![window]);
        let experiment = Experiment {
            real_ns,
            delay_ns,
            selected_samples,
            steal,
            points,
            ..self.describe(&plan, self.monitor.started)
        };
        self.record(experiment, observer);
    }
}
