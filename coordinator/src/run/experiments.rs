//! The loop of experiments: choose one, put it in force, let the program settle, measure, record.

use super::catching_up::CatchingUp;
use super::coasting::{Coasting, period};
use super::jitter::Jitter;
use super::notes::Annotations;
use super::settling::Settling;
use super::{Observer, Run};
use crate::cluster::answer::{Aimed, Choice, Pace, Reading};
use crate::cluster::question::Question;
use crate::planner::{Candidate, Plan};
use causal_analysis::record::{Experiment, Inferred, Metric, PointWindow, Record, Target};
use causal_engine::shared::{MAX_KERNELS, MAX_RANGES};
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
/// In a run's first slow motion, threads open their perf clocks and learn where they spin. Its warm-up is so much longer.
const FIRST_SLOWING: Nanos = 60 * MILLISECOND;
/// Windows taken in a row once the wait for a balance has been paid for.
const WINDOWS_AFTER_SETTLING: usize = 5;

/// A program that coasts for more warm-ups than this may have changed its pace by itself.
const MOST_GLANCES: usize = 12;

/// What the loop carries from one experiment to the next.
#[derive(Default)]
struct Memory {
    settling: Settling,
    catching_up: CatchingUp,
    coasting: Coasting,
    jitter: Jitter,
    annotations: Annotations,
    /// The time spent on nothing but learning shares.
    learning: Nanos,
    has_slowed: bool,
}

/// A finished window.
struct Measured {
    experiment: Experiment,
    /// That of the point that sets the pace.
    pacer: Option<PointWindow>,
    preempted: f64,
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
            let survey = self.survey(observer);
            let is_done = self.planner.as_ref().is_some_and(|planner| planner.is_precise());
            if is_done || now > last || self.recorder.failure.is_some() {
                return self.stand_by(observer);
            }
            let is_open = now >= first && self.link.stopped_at.load(Relaxed) == 0;
            let next = survey.filter(|survey| is_open && !survey.is_paused).and_then(|survey| {
                let pace = self.suited(survey.pace?, &memory.jitter);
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

    fn aim_at(&mut self, target: &Target, observer: &mut dyn Observer) -> Option<Aimed> {
        let known = self.roll.choice.0.candidates.iter().find(|(candidate, _)| candidate.target == *target);
        let anchor = known.and_then(|(_, anchor)| anchor.clone());
        self.ask(&Question::Aim(target.clone(), anchor), observer)?.aimed
    }

    /// `None` if a host is missing or the run has been stopped. An experiment that this cuts short is dropped, unless
    /// progress is work.
    fn carry_out(
        &mut self,
        plan: &Plan,
        pace: &Pace,
        Memory { settling, catching_up, coasting, jitter, annotations, learning, has_slowed }: &mut Memory,
        observer: &mut dyn Observer,
    ) -> Option<()> {
        let mut aimed = self.aim_at(&plan.target, observer)?;
        let sped_up = (plan.speedup > 0).then_some(&plan.target);
        if let Some(awaited) = coasting.awaited(sped_up) {
            self.coast(awaited, plan, &aimed, pace, observer)?;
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
        self.ask(&self.switch_to(plan), observer)?;
        let began = os::now();
        // A job whose work is its progress may be too short to spare the time.
        let is_first =
            self.monitor.experiment.is_slowed() && !std::mem::replace(has_slowed, true) && !self.follows_work();
        let opening = Pace { warm_up: pace.warm_up + if is_first { FIRST_SLOWING } else { 0 }, ..pace.clone() };
        let mut measured = self.measure(plan, &aimed, &opening, false, observer)?;
        let going_on = Pace { warm_up: 0, ..pace.clone() };
        let mut windows = 1;
        if plan.check {
            settling.interrupt();
        }
        if plan.check && before.is_slowed() {
            let give_up = began + CATCHING_UP * (began - before.slowed_since).min(SECOND);
            let is_behind =
                |measured: &Measured| measured.pacer.as_ref().is_some_and(|window| catching_up.shows_in(window));
            let has_waited = is_behind(&measured);
            while is_behind(&measured) && os::now() < give_up {
                measured = self.measure(plan, &aimed, &going_on, true, observer)?;
            }
            if has_waited {
                // The window that ended the wait was picked for being slow, and may hold the last of the rush.
                measured = self.measure(plan, &aimed, &going_on, true, observer)?;
            }
            measured.pacer.as_ref().inspect(|window| catching_up.checked(window, has_waited));
        } else if plan.check {
            measured.pacer.as_ref().inspect(|window| catching_up.checked(window, false));
        }
        // In a crowd, work per unit moves with the scheduler, and shows no queue.
        let shows_queues = pace.point.0 != Inferred::WholeRun.name() && !jitter.is_crowded();
        if let Some(balance) = settling.balance(sped_up).filter(|_| !plan.check && shows_queues) {
            let patience = (self.monitor.elapsed() / 4).clamp(SECOND, 10 * SECOND);
            let is_unsettled =
                |measured: &Measured| measured.pacer.as_ref().is_some_and(|window| !balance.is_met_by(window));
            if is_unsettled(&measured) {
                let mut last = self.measure(plan, &aimed, &going_on, true, observer)?;
                while is_unsettled(&last) && os::now() - began < patience {
                    last = self.measure(plan, &aimed, &going_on, true, observer)?;
                }
                let (is_long, has_timed_out) = (os::now() - began > 4 * pace.length, is_unsettled(&last));
                if !has_timed_out {
                    // The window in which the balance returned still holds the end of the change.
                    last = self.measure(plan, &aimed, &going_on, true, observer)?;
                }
                let is_kept = match (&measured.pacer, &last.pacer) {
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
                if is_kept {
                    (measured, windows) = (last, if is_long { WINDOWS_AFTER_SETTLING } else { 1 });
                }
            }
        }
        for window in 0..windows {
            if window > 0 {
                measured = self.measure(plan, &aimed, &going_on, true, observer)?;
            }
            // Earlier windows give way only to one that saw progress, after a wait that was not in vain.
            let supersedes = measured.pacer.is_some()
                && sped_up.is_some_and(|target| settling.renews(target) | jitter.renews(target));
            if let Some(pacer) = measured.pacer.as_ref().filter(|_| !plan.check) {
                if shows_queues {
                    settling.observe(sped_up.map(|target| (target, plan.speedup)), pacer);
                }
                if shows_queues && (self.team.is_some() || !self.monitor.has_one_worker()) {
                    coasting.observe(sped_up, pacer, pace.is_coarse());
                }
                if sped_up.is_none() {
                    jitter.observe(pacer, measured.preempted);
                }
            }
            let mut experiment = Experiment { supersedes, ..std::mem::take(&mut measured.experiment) };
            annotations.attach(&self.link.shared, &mut experiment.points);
            self.record(experiment, observer);
        }
        Some(())
    }

    /// Speeds nothing up until the program's period is back at `awaited`.
    fn coast(
        &mut self,
        awaited: f64,
        plan: &Plan,
        aimed: &Aimed,
        pace: &Pace,
        observer: &mut dyn Observer,
    ) -> Option<()> {
        self.ask(&Question::Switch { slowdown: self.slowdown, speedup: 0, learns: false }, observer)?;
        let glance = Pace { warm_up: 0, length: pace.warm_up, ..pace.clone() };
        for turn in 0..MOST_GLANCES {
            let pacer = self.measure(plan, aimed, &glance, turn > 0, observer)?.pacer;
            if pacer.is_none_or(|window| period(&window) >= awaited) {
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

    /// One that `goes_on` follows another of the same experiment.
    fn measure(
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

    fn measure_from(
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
