//! The whole run as one experiment. Its target must be in force before the program starts, so it comes from what
//! earlier runs sampled; a run with nothing to go on is a check.

use super::{Observer, Run};
use crate::planner::Plan;
use causal_analysis::record::{Experiment, PointStats, PointWindow};
use causal_engine::{MILLISECOND, os};
use std::path::Path;

impl Run<'_> {
    pub(super) fn plan_whole_run(&mut self) {
        let earlier = self.earlier_runs();
        let candidates = self.catalogue.resume(&self.link.shared, &earlier);
        self.start_planner();
        self.opening = self.planner.as_mut().and_then(|planner| planner.next(&candidates, false));
        let slowed = self.opening.clone().filter(|plan| !plan.check);
        let aim = slowed.as_ref().map(|plan| self.catalogue.aim(&self.link.shared, &plan.target)).unwrap_or_default();
        // The run's length is measured from here.
        self.monitor.start();
        if let Some(plan) = slowed {
            self.monitor.put_in_force(&aim, self.slowdown, plan.speedup);
        }
    }

    /// The only point of an end-to-end run is named after the executable.
    pub(super) fn whole_run_point(&self) -> PointStats {
        let first_word = self.config.command.first().map(Path::new);
        let name = self.config.program.as_deref().or(first_word).and_then(Path::file_name).unwrap_or_default();
        PointStats { name: name.to_string_lossy().into(), visits: 1, ..PointStats::default() }
    }

    pub(super) fn time_whole_run(&mut self, observer: &mut dyn Observer) {
        observer.experiment_started(1);
        while self.watch_until(os::now() + 50 * MILLISECOND, observer) {
            self.monitor.turn_over();
        }
        let (real_ns, delay_ns) =
            (self.monitor.elapsed(), self.monitor.delay_since(self.monitor.started, self.monitor.end()));
        let (selected_samples, target_ns) =
            (self.monitor.selected_samples, self.link.shared.counters.progress().target);
        self.digest();
        let hottest = || {
            let candidates = self.catalogue.candidates(&self.link.shared, real_ns);
            let target = candidates.into_iter().max_by(|first, second| first.load.total_cmp(&second.load))?.target;
            Some(Plan { target, speedup: 0, check: true, screening: false })
        };
        let Some(plan) = self.opening.clone().or_else(hottest) else { return };
        // If the lease ran out, part of the run was not slowed.
        if self.link.cut_short.get().is_some() || self.monitor.has_lapsed() {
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
        let (steal, points) = (self.monitor.steal(), vec![window]);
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
