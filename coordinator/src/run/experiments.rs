//! The loop of experiments: choose one, put it in force, let the program settle, measure, record.

use super::catalogue::Aim;
use super::catching_up::CatchingUp;
use super::crowding::Crowding;
use super::notes::Annotations;
use super::procfs::CpuTicks;
use super::settling::Settling;
use super::windows::{self, Pace};
use super::{Observer, Run};
use crate::planner::Plan;
use causal_analysis::record::{Experiment, Inferred, Metric, PointWindow, Record, Target};
use causal_engine::shared::{self, MAX_KERNELS, MAX_RANGES};
use causal_engine::{MILLISECOND, Nanos, SECOND, os};
use std::sync::atomic::Ordering::Relaxed;

/// Between two looks at a program that is not ready for experiments.
const IDLE_STEP: Nanos = 20 * MILLISECOND;
/// A check waits for a program to catch up for at most this many times as long as it was slowed.
const CATCHING_UP: Nanos = 4;
/// A target whose time is less well known than this, as a fraction, is learnt first...
const PRECISE_SHARE: f64 = 0.03;
/// ...for so long, in at most one part in so many of the run.
const LEARNING: (Nanos, Nanos) = (60 * MILLISECOND, 6);
/// Where work is the progress, a window goes on until it holds this much of its target's time, but for at most so long.
const LEAST_EXPOSURE: Nanos = MILLISECOND / 2;
const LONGEST_WAIT_FOR_TARGET: Nanos = 150 * MILLISECOND;
/// Windows taken in a row once the wait for a balance has been paid for.
const WINDOWS_AFTER_SETTLING: usize = 5;

/// What the loop carries from one experiment to the next.
#[derive(Default)]
struct Memory {
    settling: Settling,
    catching_up: CatchingUp,
    crowding: Crowding,
    annotations: Annotations,
    /// The time spent on nothing but learning shares.
    learning: Nanos,
}

/// A finished window.
struct Measured {
    experiment: Experiment,
    /// That of the point that sets the pace.
    pacer: Option<PointWindow>,
}

impl Run<'_> {
    pub(super) fn experiment(&mut self, observer: &mut dyn Observer) {
        let first = self.monitor.started.saturating_add(self.config.wait.as_nanos() as Nanos);
        let last =
            self.config.duration.map_or(Nanos::MAX, |duration| first.saturating_add(duration.as_nanos() as Nanos));
        let mut memory = Memory::default();
        self.measure_opening(observer);
        loop {
            let now = os::now();
            self.monitor.turn_over();
            self.digest();
            let is_done = self.planner.as_ref().is_some_and(|planner| planner.is_precise());
            if is_done || now > last || self.recorder.failure.is_some() {
                return self.stand_by(observer);
            }
            let is_open = now >= first && self.link.stopped_at.load(Relaxed) == 0 && !self.monitor.gate().0;
            let next = (windows::pace(&self.monitor.tracks, now, self.slowdown).filter(|_| is_open))
                .map(|pace| self.suited(pace, &memory.crowding))
                .and_then(|pace| Some((self.plan()?, pace)));
            let running = match next {
                Some((plan, pace)) => {
                    if self.recorder.is_summary_due() {
                        self.summarise(false, observer);
                    }
                    self.carry_out(&plan, pace, &mut memory, observer).is_some()
                }
                None => {
                    self.monitor.set_free();
                    self.watch_until(now + (self.monitor.elapsed() / 2).clamp(IDLE_STEP / 4, IDLE_STEP), observer)
                }
            };
            if !running {
                return;
            }
        }
    }

    fn suited(&self, pace: Pace, crowding: &Crowding) -> Pace {
        if crowding.is_found() {
            pace.at_least(Pace::FOR_A_CROWD)
        } else if self.follows_work() && self.monitor.has_one_worker() {
            Pace { warm_up: 0, length: 0, ..pace }.at_least(Pace::FOR_ONE_WORKER)
        } else {
            pace
        }
    }

    /// A job that is run again is measured from its start, since it may be over before a later experiment could begin.
    pub(super) fn plan_opening(&mut self) {
        self.opening = self.plan();
        if let Some(plan) = &self.opening {
            let aim = self.catalogue.aim(&self.link.shared, &plan.target);
            self.monitor.start();
            self.monitor.put_in_force(&aim, if plan.check { 1.0 } else { self.slowdown }, plan.speedup);
        }
    }

    fn measure_opening(&mut self, observer: &mut dyn Observer) {
        let (Some(plan), Some(point)) =
            (self.opening.take(), self.link.shared.settings.point_of(shared::Inferred::Work))
        else {
            return;
        };
        observer.experiment_started(1);
        let aim = self.catalogue.aim(&self.link.shared, &plan.target);
        let pace = Pace { point, warm_up: 0, length: Pace::FOR_WORK.1 };
        let measured = self.measure_from(self.monitor.started, &plan, &aim, pace, observer);
        // Even one that saw nothing has had its turn.
        let experiment =
            measured.map_or_else(|| self.describe(&plan, self.monitor.started), |measured| measured.experiment);
        self.record(experiment, observer);
    }

    /// Whether progress is the work that the program gets through.
    fn follows_work(&self) -> bool {
        self.inference.as_ref().is_some_and(|inference| inference.choice() == Inferred::WholeRun)
    }

    /// Lets the program run undisturbed to its end.
    fn stand_by(&mut self, observer: &mut dyn Observer) {
        self.monitor.set_free();
        self.summarise(false, observer);
        self.monitor.stop_sampling();
        while self.watch_until(os::now() + SECOND, observer) {
            self.monitor.turn_over();
        }
    }

    fn plan(&mut self) -> Option<Plan> {
        if let Some(leader) = self
            .planner
            .as_ref()
            .filter(|_| self.recorder.run.experiments.len().is_multiple_of(8))
            .and_then(|planner| planner.leader())
            && leader.headline.is_some_and(|point| point.low > 0.0)
        {
            self.catalogue.widen(&Target { kind: leader.kind, name: leader.target });
        }
        // Start-up says little about the loop that follows, and must not make the loop's lines look cold.
        let since = self.monitor.first_visit.or(self.resumes.then_some(self.monitor.started))?;
        let elapsed =
            if self.follows_work() { self.monitor.virtual_elapsed() } else { os::now().saturating_sub(since) };
        let mut candidates = self.catalogue.candidates(&self.link.shared, elapsed);
        // Marks say which phases matter, and their windows must fall in each by chance.
        candidates.iter_mut().for_each(|candidate| candidate.is_absent &= self.inference.is_some());
        if self.planner.is_none() && !candidates.is_empty() {
            self.start_planner();
        }
        let has_latency = self.monitor.tracks.iter().flatten().any(|track| track.metric == Metric::Latency);
        self.planner.as_mut()?.next(&candidates, has_latency)
    }

    /// `None` once the run has been stopped. An experiment that it cuts short is dropped, unless progress is work.
    fn carry_out(
        &mut self,
        plan: &Plan,
        pace: Pace,
        Memory { settling, catching_up, crowding, annotations, learning }: &mut Memory,
        observer: &mut dyn Observer,
    ) -> Option<()> {
        let mut aim = self.catalogue.aim(&self.link.shared, &plan.target);
        // Work is set against the time that was really removed, however well the shares were known.
        let is_vague = aim.shares.error > PRECISE_SHARE && !self.follows_work();
        if plan.speedup > 0 && is_vague && *learning * LEARNING.1 <= self.monitor.elapsed() {
            *learning += LEARNING.0;
            self.learn(&aim, observer)?;
            aim = self.catalogue.aim(&self.link.shared, &plan.target);
        }
        observer.experiment_started(self.recorder.run.experiments.len() + 1);
        if aim.ranges.len() > MAX_RANGES {
            self.recorder.warnings.insert(format!(
                "A target is inlined in more than {MAX_RANGES} places, and only those were sped up. Narrow the scope to its callers."
            ));
        }
        if aim.kernels.len() > MAX_KERNELS {
            self.recorder.failure = Some(format!("--together names over {MAX_KERNELS} kernels; name fewer."));
            return Some(());
        }
        let before = self.monitor.experiment;
        self.monitor.put_in_force(&aim, if plan.check { 1.0 } else { self.slowdown }, plan.speedup);
        let sped_up = (plan.speedup > 0).then_some(&plan.target);
        let began = os::now();
        let mut measured = self.measure(plan, &aim, pace, observer)?;
        let (first, going_on) = (measured.pacer.clone(), Pace { warm_up: 0, ..pace });
        let mut windows = 1;
        if plan.check && before.is_slowed() {
            let give_up = began + CATCHING_UP * (began - before.slowed_since).min(SECOND);
            let is_behind =
                |measured: &Measured| measured.pacer.as_ref().is_some_and(|window| catching_up.shows_in(window));
            let has_waited = is_behind(&measured);
            while is_behind(&measured) && os::now() < give_up {
                self.monitor.turn_over();
                measured = self.measure(plan, &aim, going_on, observer)?;
            }
            if has_waited {
                // The window that ended the wait was picked for being slow, and may hold the last of the rush.
                self.monitor.turn_over();
                measured = self.measure(plan, &aim, going_on, observer)?;
            }
            measured.pacer.as_ref().inspect(|window| catching_up.checked(window, has_waited));
        } else if plan.check {
            measured.pacer.as_ref().inspect(|window| catching_up.checked(window, false));
        }
        // In a crowd, work per unit moves with the scheduler, and shows no queue.
        let shows_queues = !self.follows_work() && !crowding.is_found();
        if let Some(balance) = settling.balance(sped_up).filter(|_| !plan.check && shows_queues) {
            let patience = (self.monitor.elapsed() / 4).clamp(SECOND, 10 * SECOND);
            let is_unsettled =
                |measured: &Measured| measured.pacer.as_ref().is_some_and(|window| !balance.is_met_by(window));
            while is_unsettled(&measured) && os::now() - began < patience {
                self.monitor.turn_over();
                measured = self.measure(plan, &aim, going_on, observer)?;
                windows = if os::now() - began > 4 * pace.length { WINDOWS_AFTER_SETTLING } else { 1 };
            }
            if let (true, Some(first), Some(last)) = (is_unsettled(&measured), &first, &measured.pacer) {
                let period = |window: &PointWindow| window.virtual_ns as f64 / window.visits as f64;
                if (period(last) / period(first)).ln().abs() < 0.05 {
                    settling.waited_in_vain(sped_up, last);
                }
            } else if os::now() - began > 2 * pace.length {
                // The window in which the balance returned still holds the end of the change.
                self.monitor.turn_over();
                measured = self.measure(plan, &aim, going_on, observer)?;
            }
        }
        for window in 0..windows {
            if window > 0 {
                self.monitor.turn_over();
                measured = self.measure(plan, &aim, going_on, observer)?;
            }
            // Earlier windows give way only to one that saw progress, after a wait that was not in vain.
            let supersedes = measured.pacer.is_some()
                && sped_up.is_some_and(|target| settling.is_unsuperseded(target) | crowding.renews(target));
            if let Some(pacer) = measured.pacer.as_ref().filter(|_| !plan.check) {
                if shows_queues {
                    settling.observe(sped_up, pacer);
                }
                if sped_up.is_none() {
                    crowding.observe(pacer, self.monitor.preempted());
                }
            }
            let mut experiment = Experiment { supersedes, ..std::mem::take(&mut measured.experiment) };
            annotations.attach(&self.link.shared, &mut experiment.points);
            self.record(experiment, observer);
        }
        Some(())
    }

    /// Samples every thread finely for a while. That makes context switches dearer, so nothing is measured meanwhile.
    fn learn(&mut self, aim: &Aim, observer: &mut dyn Observer) -> Option<()> {
        self.monitor.put_in_force(aim, self.slowdown, 0);
        let was_fine = self.monitor.sample_finely(true);
        let running = self.watch_until(os::now() + LEARNING.0, observer);
        self.monitor.sample_finely(was_fine);
        self.monitor.turn_over();
        self.digest();
        running.then_some(())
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
                self.summarise(false, observer);
            }
        }
        if let Some(planner) = &mut self.planner {
            planner.observe(&experiment);
        }
        self.recorder.write(Record::Experiment(experiment), observer);
    }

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

    fn measure(&mut self, plan: &Plan, aim: &Aim, pace: Pace, observer: &mut dyn Observer) -> Option<Measured> {
        self.measure_from(os::now(), plan, aim, pace, observer)
    }

    fn measure_from(
        &mut self,
        start: Nanos,
        plan: &Plan,
        aim: &Aim,
        pace: Pace,
        observer: &mut dyn Observer,
    ) -> Option<Measured> {
        let link = self.link.clone();
        let kernels = || aim.kernels.iter().filter_map(|&index| link.shared.kernels.get(index));
        let device_time = || kernels().fold(0, |sum: Nanos, kernel| sum.wrapping_add(kernel.device_time.load(Relaxed)));
        let (ticks, gate, device_time_before) = (CpuTicks::read(), self.monitor.gate(), device_time());
        let preempted_before = link.shared.counters.preempted.load(Relaxed);
        let selected_before = self.monitor.selected_samples;
        let planned = pace.warm_up.saturating_add(pace.length);
        let mut running = self.watch_until(start.saturating_add(planned), observer);
        let has_window = |run: &Run| {
            run.monitor.tracks.get(pace.point).into_iter().flatten().any(|track| track.has_window(start, pace.warm_up))
        };
        // The program may have slowed down by itself.
        while running && !has_window(self) && os::now() - start < planned.saturating_mul(4) {
            running = self.watch_until(os::now() + pace.length / 4, observer);
        }
        // A target that runs in phases is waited for.
        let has_target = |run: &Run| {
            let window = run
                .monitor
                .tracks
                .get(pace.point)
                .into_iter()
                .flatten()
                .find_map(|track| track.window(start, pace.warm_up));
            !aim.kernels.is_empty() || window.is_some_and(|window| window.target_ns >= LEAST_EXPOSURE)
        };
        while running
            && plan.speedup > 0
            && self.follows_work()
            && !has_target(self)
            && os::now() - start < planned + LONGEST_WAIT_FOR_TARGET
        {
            running = self.watch_until(os::now() + pace.length / 2, observer);
        }
        (running || (self.follows_work() && has_window(self))).then_some(())?;
        let end = self.monitor.end().max(start + 1);
        let undisturbed = self.monitor.gate() == gate;
        let window = |track: &Option<windows::Track>| {
            let mut window = track.as_ref().filter(|_| undisturbed)?.window(start, pace.warm_up)?;
            if !aim.kernels.is_empty() {
                let share = device_time().wrapping_sub(device_time_before) as f64 / (end - start) as f64;
                window.target_ns = window.target_ns.saturating_add((share * window.real_ns as f64) as u64);
            }
            Some(window)
        };
        // A lone thread can lose its core only to strangers, and a job has too few windows for that to show as a stall.
        let preempted = link.shared.counters.preempted.load(Relaxed).saturating_sub(preempted_before);
        let taken = Some(preempted as f64 / (end - start) as f64)
            .filter(|_| self.follows_work() && self.monitor.has_one_worker());
        let experiment = Experiment {
            real_ns: end - start,
            delay_ns: self.monitor.delay_since(start, end),
            selected_samples: self.monitor.selected_samples - selected_before,
            share_error: aim.shares.error.hypot(self.monitor.hidden_error()),
            steal: CpuTicks::read().steal_since(ticks).max(taken.unwrap_or(0.0)),
            points: self.monitor.tracks.iter().filter_map(window).collect(),
            ..self.describe(plan, start)
        };
        Some(Measured { experiment, pacer: self.monitor.tracks.get(pace.point).and_then(window) })
    }
}
