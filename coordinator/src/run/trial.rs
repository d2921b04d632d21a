//! Carries one experiment out: puts it in force, and lets the program settle before a window counts.

use super::backlog::Backlog;
use super::budget::Budget;
use super::catching_up::CatchingUp;
use super::coasting::{Coasting, Rush, period};
use super::jitter::Jitter;
use super::measuring::Measured;
use super::notes::Annotations;
use super::settling::Settling;
use super::{Observer, Run};
use crate::cluster::answer::{Aimed, Pace};
use crate::cluster::question::Question;
use crate::planner::Plan;
use causal_analysis::record::{Experiment, Inferred, PointWindow, Target};
use causal_engine::shared::{MAX_KERNELS, MAX_RANGES};
use causal_engine::{MILLISECOND, Nanos, SECOND, os};
use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;

/// A check waits for a program to catch up for at most this many times as long as it was slowed.
const CATCHING_UP: Nanos = 4;
/// A target whose time is less well known than this, as a fraction, is learnt first...
const PRECISE_SHARE: f64 = 0.03;
/// ...for so long, in at most one part in so many of the run.
const LEARNING: (Nanos, Nanos) = (60 * MILLISECOND, 6);
/// In a run's first slow motion, threads open their perf clocks and learn where they spin. Its warm-up is so much longer.
const FIRST_SLOWING: Nanos = 60 * MILLISECOND;
/// Windows taken in a row once the wait for a balance has been paid for.
const WINDOWS_AFTER_SETTLING: usize = 5;
/// A program that coasts for more warm-ups than this may have changed its pace by itself.
const MOST_GLANCES: usize = 16;

const LONG_BACKLOG: &str = "A busy loop is far behind with its own timers, which limit a faster program. Each experiment must last seconds to show that. For a narrower answer, run longer or lighten the load.";

/// What the loop carries from one experiment to the next.
#[derive(Default)]
pub(super) struct Memory {
    pub settling: Settling,
    pub backlog: Backlog,
    pub budget: Budget,
    catching_up: CatchingUp,
    coasting: Coasting,
    pub jitter: Jitter,
    annotations: Annotations,
    /// The time spent on nothing but learning shares.
    learning: Nanos,
    has_slowed: bool,
}

/// An experiment that is in force.
struct Trial<'a> {
    plan: &'a Plan,
    aimed: Aimed,
    /// The pace of its windows after the first.
    going_on: Pace,
    began: Nanos,
}

impl Run<'_> {
    /// `None` if a host is missing or the run has been stopped. An experiment that this cuts short is dropped, unless
    /// progress is work.
    pub(super) fn carry_out(
        &mut self,
        plan: &Plan,
        pace: &Pace,
        Memory { settling, backlog, budget, catching_up, coasting, jitter, annotations, learning, has_slowed }: &mut Memory,
        observer: &mut dyn Observer,
    ) -> Option<()> {
        let mut aimed = self.aim_at(&plan.target, observer)?;
        let sped_up = (plan.speedup > 0).then_some(&plan.target);
        let treatment = sped_up.map(|target| (target, plan.speedup));
        if let Some(rush) = coasting.awaited(treatment) {
            self.coast(coasting, rush, plan, &aimed, pace, observer)?;
        }
        // Work is set against the time that was really removed, however well the shares were known.
        let is_vague = aimed.error > PRECISE_SHARE && !self.follows_work();
        if plan.speedup > 0 && is_vague && *learning * LEARNING.1 <= self.monitor.elapsed() {
            *learning += LEARNING.0;
            self.learn(observer)?;
            aimed = self.aim_at(&plan.target, observer)?;
        }
        observer.experiment_started(self.recorder.run.experiments.len() + 1);
        if aimed.ranges > MAX_RANGES {
            self.recorder.warnings.insert(format!(
                "A target is inlined in more than {MAX_RANGES} places, and only those were sped up. Narrow the scope to its callers."
            ));
        }
        if aimed.kernels > MAX_KERNELS {
            self.recorder.failure = Some(format!("--together names over {MAX_KERNELS} kernels; name fewer."));
            return Some(());
        }
        let before = self.monitor.experiment;
        if plan.check {
            self.rest(budget, pace.warm_up + pace.length, observer)?;
        }
        self.ask(&self.switch_to(plan), observer)?;
        let began = os::now();
        // A job whose work is its progress may be too short to spare the time.
        let is_first =
            self.monitor.experiment.is_slowed() && !std::mem::replace(has_slowed, true) && !self.follows_work();
        let opening = Pace { warm_up: pace.warm_up + if is_first { FIRST_SLOWING } else { 0 }, ..pace.clone() };
        let mut measured = self.measure(plan, &aimed, &opening, false, observer)?;
        let trial = Trial { plan, aimed, going_on: Pace { warm_up: 0, ..pace.clone() }, began };
        // In a crowd, work per unit moves with the scheduler, and shows no queue.
        let shows_queues = pace.point.0 != Inferred::WholeRun.name() && !jitter.is_crowded();
        let mut windows = 1;
        if plan.check {
            settling.interrupt();
            let slowed_for = before.is_slowed().then(|| began - before.slowed_since);
            measured = self.catch_up(&trial, measured, slowed_for, catching_up, observer)?;
        } else if shows_queues {
            (measured, windows) = self.settle(&trial, measured, settling, observer)?;
        }
        for window in 0..windows {
            if window > 0 {
                measured = self.go_on(&trial, observer)?;
            }
            // Earlier windows give way only to one that saw progress, after a wait that was not in vain.
            let supersedes = measured.pacer.is_some()
                && sped_up.is_some_and(|target| {
                    (settling.renews(target) && !coasting.has_shielded(target)) | jitter.renews(target)
                });
            let may_coast = shows_queues && (self.team.is_some() || !self.monitor.has_one_worker());
            if let Some(pacer) = measured.pacer.as_ref().filter(|_| may_coast) {
                coasting.observe(treatment, pacer, pace.is_coarse());
            }
            if let Some(pacer) = measured.pacer.as_ref().filter(|_| !plan.check) {
                if shows_queues {
                    settling.observe(treatment, pacer);
                }
                if sped_up.is_none() {
                    jitter.observe(pacer, measured.preempted);
                }
            }
            if sped_up.is_none() {
                let idling = |window: &PointWindow| window.idle_ns as f64 / window.real_ns.max(1) as f64;
                backlog.observe_baseline(measured.pacer.as_ref().map_or(1.0, idling));
            }
            let mut experiment = Experiment { supersedes, ..std::mem::take(&mut measured.experiment) };
            annotations.attach(&self.link.shared, &mut experiment.points);
            self.record(experiment, observer);
        }
        self.mind_backlog(plan, pace, (backlog, jitter), observer)
    }

    /// Notes when this host's saturated threads ran out of work in the experiment, having waited for that if a search is due.
    fn mind_backlog(
        &mut self,
        plan: &Plan,
        pace: &Pace,
        (backlog, jitter): (&mut Backlog, &mut Jitter),
        observer: &mut dyn Observer,
    ) -> Option<()> {
        let (link, began) = (self.link.clone(), self.monitor.experiment.began);
        let counters = &link.shared.counters;
        let idled_after =
            || counters.ran_dry_at.load(Relaxed).checked_sub(began).filter(|&time| began + time <= os::now());
        let leads = |planner: &crate::planner::Planner| {
            planner.leader().is_some_and(|leader| leader.target == plan.target.name)
        };
        if let Some(longest) = backlog.search(plan.speedup, self.monitor.elapsed(), pace)
            && counters.saturated_at.load(Relaxed) > began
            && self.planner.as_ref().is_some_and(leads)
        {
            while idled_after().is_none() && os::now() < began + longest && !self.monitor.gate().0 {
                self.watch_until(os::now() + pace.length / 4, observer).then_some(())?;
            }
            backlog.has_searched(idled_after().map_or(longest, |_| 0));
        }
        if plan.check || !backlog.observe(plan.speedup, idled_after(), pace) {
            return Some(());
        }
        jitter.outdate_windows();
        let Pace { warm_up, length, .. } = backlog.suited(pace.clone(), 0);
        if warm_up + length > SECOND {
            // The run may end before a target has a window to put in place of those that were far too short.
            self.recorder.warnings.insert(LONG_BACKLOG.into());
            let sped_up = self.recorder.run.experiments.iter().filter(|experiment| experiment.is_sped_up());
            for target in sped_up.map(|experiment| experiment.target.clone()).collect::<HashSet<_>>() {
                self.record(Experiment { target, supersedes: true, ..self.describe(plan, os::now()) }, observer);
            }
        }
        Some(())
    }

    fn aim_at(&mut self, target: &Target, observer: &mut dyn Observer) -> Option<Aimed> {
        let known = self.roll.choice.0.candidates.iter().find(|(candidate, _)| candidate.target == *target);
        let anchor = known.and_then(|(_, anchor)| anchor.clone());
        self.ask(&Question::Aim(target.clone(), anchor), observer)?.aimed
    }

    fn go_on(&mut self, trial: &Trial, observer: &mut dyn Observer) -> Option<Measured> {
        self.measure(trial.plan, &trial.aimed, &trial.going_on, true, observer)
    }

    /// The window of a check that counts, once the program has made up for the time that it was slowed.
    fn catch_up(
        &mut self,
        trial: &Trial,
        mut measured: Measured,
        slowed_for: Option<Nanos>,
        catching_up: &mut CatchingUp,
        observer: &mut dyn Observer,
    ) -> Option<Measured> {
        let give_up = trial.began + CATCHING_UP * slowed_for.unwrap_or(0).min(SECOND);
        let is_behind =
            |measured: &Measured| measured.pacer.as_ref().is_some_and(|window| catching_up.shows_in(window));
        let has_waited = slowed_for.is_some() && is_behind(&measured);
        if has_waited {
            while is_behind(&measured) && os::now() < give_up {
                measured = self.go_on(trial, observer)?;
            }
            // The window that ended the wait was picked for being slow, and may hold the last of the rush.
            measured = self.go_on(trial, observer)?;
        }
        measured.pacer.as_ref().inspect(|window| catching_up.checked(window, has_waited));
        Some(measured)
    }

    /// The first window that counts once queues have settled, and how many to take in a row.
    fn settle(
        &mut self,
        trial: &Trial,
        first: Measured,
        settling: &mut Settling,
        observer: &mut dyn Observer,
    ) -> Option<(Measured, usize)> {
        let sped_up = (trial.plan.speedup > 0).then_some(&trial.plan.target);
        let Some(balance) = settling.balance(sped_up) else { return Some((first, 1)) };
        let is_unsettled =
            |measured: &Measured| measured.pacer.as_ref().is_some_and(|window| !balance.is_met_by(window));
        if !is_unsettled(&first) {
            return Some((first, 1));
        }
        let patience = (self.monitor.elapsed() / 4).clamp(SECOND, 10 * SECOND);
        let mut last = self.go_on(trial, observer)?;
        while is_unsettled(&last) && os::now() - trial.began < patience {
            last = self.go_on(trial, observer)?;
        }
        let (is_long, has_timed_out) = (os::now() - trial.began > 4 * trial.going_on.length, is_unsettled(&last));
        if !has_timed_out {
            // The window in which the balance returned still holds the end of the change.
            last = self.go_on(trial, observer)?;
        }
        let is_kept = match (&first.pacer, &last.pacer) {
            (Some(first), Some(last))
                if has_timed_out && (sped_up.is_none() || (period(last) / period(first)).ln().abs() < 0.05) =>
            {
                settling.waited_in_vain(sped_up, last);
                true
            }
            (Some(first), Some(last)) => settling.waited(sped_up, first, last),
            _ => true,
        };
        // Without a queue the wait has only picked a time by the machine's speed, and the first window stands.
        Some(if is_kept { (last, if is_long { WINDOWS_AFTER_SETTLING } else { 1 }) } else { (first, 1) })
    }

    /// Speeds nothing up until the program's period is back.
    fn coast(
        &mut self,
        coasting: &mut Coasting,
        mut rush: Rush,
        plan: &Plan,
        aimed: &Aimed,
        pace: &Pace,
        observer: &mut dyn Observer,
    ) -> Option<()> {
        self.ask(&Question::Switch { slowdown: self.slowdown, speedup: 0, learns: false }, observer)?;
        let glance = Pace { warm_up: 0, length: pace.warm_up, ..pace.clone() };
        for turn in 0..MOST_GLANCES {
            let pacer = self.measure(plan, aimed, &glance, turn > 0, observer)?.pacer;
            if pacer.is_none_or(|window| coasting.ends_with(&mut rush, &window)) {
                break;
            }
        }
        Some(())
    }

    /// Samples every thread finely for a while. That makes context switches dearer, so nothing is measured meanwhile.
    fn learn(&mut self, observer: &mut dyn Observer) -> Option<()> {
        self.ask(&Question::Switch { slowdown: self.slowdown, speedup: 0, learns: true }, observer)?;
        self.watch_until(os::now() + LEARNING.0, observer).then_some(())?;
        self.survey(observer).map(drop)
    }
}
