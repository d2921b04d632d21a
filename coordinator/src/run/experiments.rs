//! The loop of experiments: choose one, have it carried out, and record it.

use super::budget::{self, Budget};
use super::jitter::Jitter;
use super::trial::Memory;
use super::{Observer, Run};
use crate::cluster::answer::{Choice, Pace};
use crate::cluster::question::Question;
use crate::planner::{Candidate, Plan};
use causal_analysis::record::{Experiment, Inferred, Metric, Record, Target};
use causal_engine::{MILLISECOND, Nanos, SECOND, os};
use std::sync::atomic::Ordering::Relaxed;

/// Between two looks at a program that is not ready for experiments.
const IDLE_STEP: Nanos = 20 * MILLISECOND;
/// After so long, experiments thin out however noisy the answer is.
const LONG_RUN: Nanos = 60 * SECOND;

impl Run<'_> {
    pub(super) fn experiment(&mut self, observer: &mut dyn Observer) {
        let first = self.monitor.started.saturating_add(self.config.wait.as_nanos() as Nanos);
        let last = self.last_start();
        let mut memory = Memory::default();
        self.measure_opening(observer);
        loop {
            let now = os::now();
            let survey = self.survey(observer);
            let is_done = self.planner.as_ref().is_some_and(|planner| planner.is_precise());
            if is_done || now > last || self.recorder.failure.is_some() {
                return self.stand_by(observer);
            }
            let is_open = now >= first && self.link.stopped_at.load(Relaxed) == 0;
            let next = survey.filter(|survey| is_open && !survey.is_paused).and_then(|survey| {
                let pace = memory
                    .backlog
                    .suited(self.suited(survey.pace?, &memory.jitter), causal_engine::mix(self.seed, now));
                self.may_go_on(&pace, &mut memory.budget).then_some(())?;
                self.renew_choice(observer)?;
                Some((self.plan(survey.has_latency)?, pace))
            });
            if let Some((plan, pace)) = next {
                if self.recorder.is_summary_due() {
                    self.summarise(false, observer);
                }
                memory.settling.follow(&pace.point.0);
                // A check cannot tell when a queue has settled, so a baseline sees to that first.
                let before = (plan.check && memory.settling.lingers()).then(|| Plan { check: false, ..plan.clone() });
                if before.iter().chain([&plan]).all(|plan| self.carry_out(plan, &pace, &mut memory, observer).is_some())
                {
                    continue;
                }
            }
            if self.monitor.experiment.is_measured {
                self.tell(&Question::Free);
            }
            let longest =
                if self.team.is_some() { self.monitor.elapsed() / 16 } else { 0 }.clamp(IDLE_STEP, 10 * IDLE_STEP);
            if !self.watch_until(now + (self.monitor.elapsed() / 2).clamp(IDLE_STEP / 4, longest), observer) {
                return;
            }
        }
    }

    /// Where units of work are short, none comes near a timeout that is worth keeping by the calendar.
    fn may_go_on(&self, pace: &Pace, budget: &mut Budget) -> bool {
        let may_be_watched = pace.has_long_units() && self.link.shared.counters.watches_calendar.load(Relaxed) != 0;
        if !may_be_watched && !self.catalogue.tries_regions {
            *budget = Budget::default();
        }
        self.owed(budget);
        !may_be_watched || budget.allows()
    }

    /// Whether experiments have thinned out.
    fn is_thin(&self) -> bool {
        let has_answer = self.planner.as_ref().is_some_and(|planner| planner.has_answer());
        let is_long =
            self.config.precision.is_none() && self.monitor.elapsed() > self.config.wait.as_nanos() as Nanos + LONG_RUN;
        self.catalogue.tries_regions && (has_answer || is_long)
    }

    /// For how long the program should now run at native speed.
    fn owed(&self, budget: &mut Budget) -> Nanos {
        let (now, clock) = self.link.shared.clock.now();
        budget.owed(now, clock.lag_at(now), if self.is_thin() { budget::THIN } else { budget::USUAL })
    }

    /// Lets the program make up for slow motion, but for the `check` that follows. Meanwhile it gives samples.
    pub(super) fn rest(&mut self, budget: &mut Budget, check: Nanos, observer: &mut dyn Observer) -> Option<()> {
        let end = (os::now() + self.owed(budget)).saturating_sub(check).min(self.last_start());
        if self.catalogue.tries_regions && os::now() < end {
            self.ask(&Question::Switch { slowdown: 1.0, speedup: 0, learns: !self.is_thin() }, observer)?;
            while os::now() < end {
                self.watch_until(end.min(os::now() + SECOND), observer).then_some(())?;
                self.survey(observer)?;
            }
        }
        Some(())
    }

    /// After when no experiment may begin.
    fn last_start(&self) -> Nanos {
        let duration =
            self.config.duration.map_or(Nanos::MAX, |it| (it.saturating_add(self.config.wait)).as_nanos() as Nanos);
        self.monitor.started.saturating_add(duration)
    }

    fn suited(&self, pace: Pace, jitter: &Jitter) -> Pace {
        if let Some(longer) = jitter.lengthened(&pace) {
            longer
        } else if self.has_one_worker() && pace.point.0 == Inferred::WholeRun.name() {
            Pace { warm_up: 0, length: 0, ..pace }.at_least(Pace::FOR_ONE_WORKER)
        } else {
            pace
        }
    }

    /// A job that is run again is measured from its start, since it may be over before a later experiment could begin.
    pub(super) fn plan_opening(&mut self) {
        self.roll.choice.0 = self.choose_here(None);
        self.opening = self.plan(false);
        if let Some(plan) = self.opening.clone() {
            self.answer(&Question::Aim(plan.target.clone(), None));
            self.monitor.start();
            self.answer(&self.switch_to(&plan));
            self.open_gauge(self.monitor.started);
        }
    }

    fn measure_opening(&mut self, observer: &mut dyn Observer) {
        let Some(plan) = self.opening.take() else { return };
        observer.experiment_started(1);
        let point = (Inferred::WholeRun.name().into(), Metric::Throughput);
        let pace = Pace { point, length: Pace::FOR_WORK.1, ..Pace::default() };
        let aimed = self.answer(&Question::Aim(plan.target.clone(), None)).aimed.unwrap_or_default();
        let measured = self.measure_from(self.monitor.started, &plan, &aimed, &pace, observer);
        // Even one that saw nothing has had its turn.
        let experiment =
            measured.map_or_else(|| self.describe(&plan, self.monitor.started), |measured| measured.experiment);
        self.record(experiment, observer);
    }

    /// Whether progress is the work that the program gets through.
    pub(super) fn follows_work(&self) -> bool {
        self.inference.as_ref().is_some_and(|inference| inference.choice() == Inferred::WholeRun)
    }

    /// Lets the program run undisturbed to its end.
    fn stand_by(&mut self, observer: &mut dyn Observer) {
        self.tell(&Question::Free);
        self.summarise(false, observer);
        self.tell(&Question::Stop);
        while self.watch_until(os::now() + SECOND, observer) {
            self.monitor.turn_over();
        }
    }

    /// Asks for the candidates again. Those of many hosts are long lists, which are asked for ever more rarely.
    fn renew_choice(&mut self, observer: &mut dyn Observer) -> Option<()> {
        let (Choice { candidates, .. }, asked_at) = &self.roll.choice;
        let is_fresh = os::now() - asked_at < (self.monitor.elapsed() / 8).min(SECOND);
        if self.team.is_some() && is_fresh && !candidates.is_empty() {
            return Some(());
        }
        let widens = self.team.is_some() || self.recorder.run.experiments.len().is_multiple_of(8);
        let leader = self.planner.as_ref().filter(|_| widens).and_then(|planner| planner.leader());
        let leader = leader.filter(|leader| leader.headline.is_some_and(|point| point.low > 0.0));
        let question = Question::Candidates(leader.map(|leader| Target { kind: leader.kind, name: leader.target }));
        self.roll.choice = (self.ask(&question, observer)?.choice?, os::now());
        self.catalogue.members_elsewhere = self.roll.choice.0.members;
        Some(())
    }

    fn plan(&mut self, has_latency: bool) -> Option<Plan> {
        self.catalogue.missing_members(&self.link.shared).is_empty().then_some(())?;
        let Choice { candidates, builds, .. } = &self.roll.choice.0;
        let is_disputed = |path: &str| builds.get(Choice::key(path)).is_some_and(Option::is_none);
        let candidates =
            candidates.iter().filter(|(_, anchor)| !anchor.as_ref().is_some_and(|it| is_disputed(&it.binary.path)));
        let mut candidates: Vec<Candidate> = candidates.map(|(candidate, _)| candidate.clone()).collect();
        // Marks say which phases matter, and their windows must fall in each by chance.
        candidates.iter_mut().for_each(|candidate| candidate.is_absent &= self.inference.is_some());
        if self.planner.is_none() && !candidates.is_empty() {
            self.start_planner();
        }
        self.planner.as_mut()?.next(&candidates, has_latency)
    }

    pub(super) fn switch_to(&self, plan: &Plan) -> Question {
        Question::Switch {
            slowdown: if plan.check { 1.0 } else { self.slowdown },
            speedup: plan.speedup,
            learns: false,
        }
    }

    pub(super) fn record(&mut self, experiment: Experiment, observer: &mut dyn Observer) {
        // If marks began meanwhile, its target belongs to what came before them.
        if self.monitor.is_damaged() || (self.inference.is_some() && self.monitor.has_marks()) {
            return;
        }
        if let Some(inference) = &mut self.inference {
            let before = inference.choice();
            inference.observe(&experiment);
            if inference.choice() != before {
                if inference.choice() == Inferred::Replies {
                    self.catalogue.forget_parts();
                }
                self.summarise(false, observer);
            }
        }
        if let Some(planner) = &mut self.planner {
            planner.observe(&experiment);
        }
        self.recorder.write(Record::Experiment(experiment), observer);
    }
}
