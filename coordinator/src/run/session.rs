//! The real [`Host`]: the program's machines, the journal and the user.

use super::history::History;
use super::hosts::Hosts;
use super::recorder::{Observer, Recorder};
use crate::config::Config;
use crate::host::{LONGEST_SLEEP, OVERWRITTEN};
use crate::protocol::answer::{Aimed, Answer};
use crate::protocol::question::Question;
use crate::schedule::Host;
use causal_analysis::record::requests::Trace;
use causal_analysis::record::{Experiment, Health, Inferred, PointStats, Profile, Record, Run, Summary};
use causal_analysis::report::Finding;
use causal_engine::Nanos;
use causal_engine::shared::{MAX_KERNELS, MAX_RANGES};
use std::path::Path;

pub(super) struct Session<'s, 'a> {
    pub config: &'s Config,
    pub hosts: &'s mut Hosts<'a>,
    pub recorder: &'s mut Recorder,
    pub history: &'s mut History,
    pub observer: &'s mut dyn Observer,
    /// Once the run has ended: whether the command ran on after its sampling had.
    pub has_stopped_early: Option<bool>,
}

impl Session<'_, '_> {
    /// The only point of an end-to-end run is named after the executable.
    pub fn whole_run_point(&self) -> PointStats {
        let first_word = self.config.command.first().map(Path::new);
        let name = self.config.program.as_deref().or(first_word).and_then(Path::file_name).unwrap_or_default();
        PointStats { name: name.to_string_lossy().into(), visits: 1, ..PointStats::default() }
    }

    /// Nothing if the target is more than the engine can speed up.
    fn vet(&mut self, aimed: Aimed) -> Option<()> {
        if aimed.ranges > MAX_RANGES {
            self.recorder.warnings.insert(format!(
                "A target is inlined in more than {MAX_RANGES} places, and only those were sped up. Narrow the scope to its callers."
            ));
        }
        if aimed.kernels > MAX_KERNELS {
            self.recorder.failure = Some(format!("--together names over {MAX_KERNELS} kernels; name fewer."));
        }
        (aimed.kernels <= MAX_KERNELS).then_some(())
    }

    fn record_traces(&mut self) {
        if !self.hosts.local.monitor.is_damaged() {
            for trace in self.hosts.local.take_traces() {
                self.recorder.write(Record::Trace(Trace { run: self.recorder.run.start.run, ..trace }), self.observer);
            }
        }
    }

    fn notice_damage(&mut self) {
        if self.recorder.failure.is_none() && self.hosts.local.monitor.is_damaged() {
            self.observer.notice(self.recorder.failure.insert(OVERWRITTEN.into()));
        }
    }
}

impl Host for Session<'_, '_> {
    fn now(&self) -> Nanos {
        self.hosts.local.monitor.elapsed()
    }

    fn ask(&mut self, question: &Question) -> Option<Answer> {
        let is_measured = self.hosts.local.monitor.experiment.is_measured;
        match question {
            Question::Free => return is_measured.then(|| self.hosts.tell(question)),
            // A missing host has ended the experiment.
            Question::Read { .. } if !is_measured => return None,
            Question::Open { .. } if !self.config.end_to_end => {
                self.observer.experiment_started(self.recorder.run.experiments.len() + 1);
            }
            _ => {}
        }
        let answer = self.hosts.ask(question)?;
        answer.aimed.map_or(Some(()), |aimed| self.vet(aimed))?;
        if answer.survey.is_some() {
            self.record_traces();
        }
        Some(answer)
    }

    fn wait_until(&mut self, time: Nanos) -> bool {
        let alarms = self.hosts.local.monitor.tracing.alarms;
        loop {
            let (bell, now) = (self.hosts.local.bell(), self.now());
            let running = self.hosts.local.keep_watch();
            self.notice_damage();
            if !running || self.hosts.call_roll() || now >= time || self.hosts.local.monitor.tracing.alarms != alarms {
                return running;
            }
            let (monitor, is_quotable) =
                (&self.hosts.local.monitor, self.history.is_trusted(self.hosts.local.catalogue.profiler));
            let obstacles = || if monitor.is_damaged() { Vec::new() } else { monitor.obstacles() };
            self.recorder.report_status(obstacles, is_quotable, self.observer);
            self.hosts.local.monitor.sleep(bell, (time - now).min(LONGEST_SLEEP));
        }
    }

    fn record(&mut self, record: Record) -> bool {
        let local = &mut self.hosts.local;
        let record = match record {
            // If marks began meanwhile, its target belongs to what came before them.
            Record::Experiment(_)
                if local.monitor.is_damaged() || (local.progress.is_some() && local.monitor.has_marks()) =>
            {
                return false;
            }
            Record::Experiment(mut experiment) => {
                local.annotate(&mut experiment.points);
                Record::Experiment(Experiment { run: self.recorder.run.start.run, ..experiment })
            }
            other => other,
        };
        self.recorder.write(record, self.observer);
        true
    }

    fn recorded(&self) -> &Run {
        &self.recorder.run
    }

    fn totals(&mut self, progress: Option<Inferred>) -> Summary {
        // A short run may have ended before the schedule learnt of its clients.
        let serves = self.hosts.local.monitor.tracing.has_served();
        self.hosts.local.follow(progress.map(|chosen| if serves { Inferred::Replies } else { chosen }));
        self.record_traces();
        let (answer, is_complete) = self.hosts.ask_any(&Question::Summary);
        self.notice_damage();
        let (latest, earlier, local) =
            (*answer.summary.unwrap_or_default(), &self.recorder.run.summary, &self.hosts.local);
        // Totals that lack a host would misstate every share that the experiments so far are scaled by.
        let is_partial = local.monitor.is_damaged() || (!is_complete && self.hosts.has_met && earlier.sampled_ns > 0);
        let mut summary = if is_partial {
            Summary { health: Health { warnings: latest.health.warnings, ..earlier.health.clone() }, ..earlier.clone() }
        } else {
            latest
        };
        (summary.run, summary.finished) = (self.recorder.run.start.run, self.has_stopped_early.is_some());
        summary.cut_short = self.has_stopped_early == Some(true)
            || local.link.cut_short.get().is_some()
            || self.config.standby.is_some();
        if self.config.end_to_end {
            summary.points = vec![self.whole_run_point()];
        }
        summary.points.retain(|point| point.inferred().is_none_or(|inferred| Some(inferred) == local.progress));
        summary.health.warnings.extend(self.recorder.warnings.iter().cloned().chain(self.hosts.warnings()));
        summary
    }

    fn history(&mut self) -> Profile {
        let catalogue = &mut self.hosts.local.catalogue;
        let binaries = catalogue.binaries();
        self.history.expect(catalogue.profiler, &binaries)
    }

    fn revised_history(&mut self, totals: &Summary) -> Option<(Profile, Run)> {
        let catalogue = &mut self.hosts.local.catalogue;
        let (alike, own, keeps_some) = self.history.revise(catalogue.profiler, &self.recorder.run, totals)?;
        if !keeps_some {
            catalogue.forget_earlier();
        }
        Some((alike, own))
    }

    fn show(&mut self, leader: Option<Finding>) {
        self.recorder.leader = leader;
    }

    fn has_failed(&self) -> bool {
        self.recorder.failure.is_some()
    }
}
