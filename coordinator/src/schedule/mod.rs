//! When experiments are made, and for how long. It has no clock, file or thread of its own, and knows the program only through a [`Host`].
//!
//! Every window that it measures is recorded. What the windows so far show can only add more, by making a [hold](holds) longer.

mod budget;
mod headroom;
mod holds;
mod inference;
mod window;

use crate::planner::{self, Candidate, Plan, Planner};
use crate::protocol::answer::{Aimed, Answer, Choice, Pace, Survey};
use crate::protocol::question::Question;
use budget::Budget;
use causal_analysis::record::{Experiment, Inferred, Metric, Profile, Record, Run, Summary, Target};
use causal_analysis::report::Finding;
use causal_engine::{MILLISECOND, Nanos, SECOND};
pub use headroom::Restraint;
use headroom::{Headroom, Leave};
use holds::Holds;
use inference::Inference;
use window::Window;

/// Between two looks at a program that is not ready for experiments.
const IDLE_STEP: Nanos = 20 * MILLISECOND;
/// After so long, experiments thin out however noisy the answer is.
const LONG_RUN: Nanos = 60 * SECOND;
/// A target whose time is less well known than this, as a fraction of wall time, is learnt first...
const PRECISE_SHARE: f64 = 0.015;
/// ...for so long, in at most one part in so many of the run. Threads take as long to open their perf clocks and find where they
/// spin, so the first slow motion is not measured before that.
const LEARNING: (Nanos, Nanos) = (60 * MILLISECOND, 6);

/// The program, wherever it runs, and the journal.
pub trait Host {
    /// The real time for which the program has run.
    fn now(&self) -> Nanos;
    /// Nothing unless all of the program's machines answer.
    fn ask(&mut self, question: &Question) -> Option<Answer>;
    /// False once the run has ended.
    fn wait_until(&mut self, time: Nanos) -> bool;
    /// Whether the record is kept.
    fn record(&mut self, record: Record) -> bool;
    /// What has been recorded of the run.
    fn recorded(&self) -> &Run;
    /// The run's totals so far, where any inferred `progress` is that which counts.
    fn totals(&mut self, progress: Option<Inferred>) -> Summary;
    /// The earlier runs that this one is expected to be like.
    fn history(&mut self) -> Profile;
    /// If `totals` show that it is like other ones instead: those, and itself so far.
    fn revised_history(&mut self, totals: &Summary) -> Option<(Profile, Run)>;
    /// Is told the best result so far.
    fn show(&mut self, _leader: Option<Finding>) {}
    /// Whether more experiments would be in vain.
    fn has_failed(&self) -> bool {
        false
    }
}

/// What a run is to do.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Which experiments.
    pub plan: planner::Options,
    /// The time before the first.
    pub wait: Nanos,
    /// How long after that the last may start.
    pub duration: Option<Nanos>,
    /// Whether the program seems to mark no progress.
    pub infers: bool,
    /// How many targets are to be sped up together, which must all have been sampled first.
    pub members: u32,
    /// Whether questions cross a network.
    pub spans_hosts: bool,
}

/// The experiments of one run.
#[derive(Default)]
pub struct Schedule {
    options: Options,
    planner: Option<Planner>,
    /// Present while the program seems to mark no progress.
    inference: Option<Inference>,
    /// The latest candidates, and when they were asked for.
    choice: (Choice, Nanos),
    /// The plan that is in force as the program starts.
    opening: Option<Plan>,
    holds: Holds,
    budget: Budget,
    headroom: Headroom,
    /// How many times slower the program may be made at present.
    slowdown: f64,
    /// The time spent on nothing but learning shares.
    learning: Nanos,
    experiments: usize,
    summarised_at: Option<Nanos>,
    /// Samples alone have reached the precision that was asked for.
    has_sampled_enough: bool,
    has_progressed: bool,
    is_over: bool,
}

impl Schedule {
    /// One that has made no experiment.
    pub fn new(options: Options) -> Schedule {
        let (inference, slowdown) = (options.infers.then(Inference::default), options.plan.slowdown);
        Schedule { inference, slowdown, options, ..Schedule::default() }
    }

    /// Why a server was not experimented on as it would otherwise have been, if that was ever so.
    pub fn restraint(&self) -> Option<Restraint> {
        self.headroom.restraint
    }

    /// Whether a precision was asked for and has been reached.
    pub fn is_precise(&self) -> bool {
        self.has_sampled_enough || self.planner.as_ref().is_some_and(Planner::is_precise)
    }

    /// Chooses among the `candidates` of earlier runs what is to be in force as the program starts, since it may be over before a later
    /// experiment could begin.
    pub fn plan_opening(&mut self, host: &mut dyn Host, candidates: &[Candidate]) -> Option<Plan> {
        self.opening = self.planner(host).next(candidates, false);
        self.opening.clone()
    }

    /// Makes experiments. Returns whether they came to an end before the run did.
    pub fn run(&mut self, host: &mut dyn Host) -> bool {
        self.measure_opening(host);
        while !self.is_over {
            let (now, survey) = (host.now(), self.survey(host));
            if self.is_precise() || now > self.last_start() || host.has_failed() {
                self.set_free(host);
                self.summarise(host);
                return true;
            }
            let survey = survey.filter(|survey| now >= self.options.wait && !survey.is_paused);
            if survey.and_then(|survey| self.experiment(host, &survey)).is_none() {
                self.set_free(host);
                let longest = if self.options.spans_hosts { now / 16 } else { 0 }.clamp(IDLE_STEP, 10 * IDLE_STEP);
                self.wait_until(host, now + (now / 2).clamp(IDLE_STEP / 4, longest));
            }
        }
        false
    }

    /// The totals so far, which the planner takes in.
    pub fn take_stock(&mut self, host: &mut dyn Host) -> Summary {
        let summary = host.totals(self.progress());
        if let Some(planner) = &mut self.planner {
            host.revised_history(&summary).into_iter().for_each(|(alike, own)| planner.go_on_from(&alike, &own));
            planner.update_summary(&summary);
            host.show(planner.leader());
        }
        summary
    }

    /// Has a finished experiment recorded, and learns from it.
    pub fn record(&mut self, host: &mut dyn Host, experiment: Experiment) {
        if !host.record(Record::Experiment(experiment.clone())) {
            return;
        }
        self.experiments += 1;
        let before = self.progress();
        self.inference.iter_mut().for_each(|inference| inference.observe(&experiment));
        if self.progress() != before {
            self.summarise(host);
        }
        if let Some(planner) = &mut self.planner {
            planner.observe(&experiment);
            host.show(planner.leader());
        }
    }

    fn summarise(&mut self, host: &mut dyn Host) {
        let summary = self.take_stock(host);
        host.record(Record::Summary(summary));
        self.summarised_at = Some(host.now());
    }

    /// Summaries are large, so they get rarer as the run gets longer. Returns whether one was due.
    fn summarise_if_due(&mut self, host: &mut dyn Host) -> bool {
        let is_due = self.summarised_at.is_none_or(|last| host.now() - last >= (host.now() / 4).max(SECOND / 4));
        if is_due {
            self.summarise(host);
        }
        is_due
    }

    fn progress(&self) -> Option<Inferred> {
        self.inference.as_ref().map(Inference::choice)
    }

    fn follows_work(&self) -> bool {
        self.progress() == Some(Inferred::WholeRun)
    }

    fn last_start(&self) -> Nanos {
        self.options.duration.map_or(Nanos::MAX, |duration| duration.saturating_add(self.options.wait))
    }

    fn planner(&mut self, host: &mut dyn Host) -> &mut Planner {
        self.planner.get_or_insert_with(|| Planner::new(self.options.plan.clone(), &host.history()))
    }

    fn wait_until(&mut self, host: &mut dyn Host, time: Nanos) -> Option<()> {
        self.is_over |= !host.wait_until(time);
        (!self.is_over).then_some(())
    }

    /// Has every host work its samples in.
    fn survey(&mut self, host: &mut dyn Host) -> Option<Survey> {
        let flows = self.inference.as_ref().is_some_and(Inference::flows);
        let question = Question::Survey { progress: self.progress(), flows, has_progressed: self.has_progressed };
        let survey = host.ask(&question)?.survey?;
        self.has_progressed = survey.has_progressed;
        self.inference
            .iter_mut()
            .for_each(|inference| (inference.serves, inference.is_fed) = (survey.serves, survey.feeds_device));
        // Marks take precedence, also those of a program that starts late.
        if survey.has_marks && self.inference.take().is_some() {
            (self.planner, self.choice, self.summarised_at, self.options.plan.resumes) = Default::default();
            return None;
        }
        Some(survey)
    }

    fn measure_opening(&mut self, host: &mut dyn Host) {
        let Some(plan) = self.opening.take() else { return };
        let point = (Inferred::WholeRun.name().into(), Metric::Throughput);
        let pace = Pace { point, length: Pace::FOR_WORK.1, ..Pace::default() };
        let (slowdown, aimed) =
            (plan.slowdown(self.options.plan.slowdown), self.aim(host, &plan.target).unwrap_or_default());
        self.budget.switch(0, slowdown);
        self.holds.begin(&plan);
        let window = Window { plan: &plan, aimed, pace, slowdown, start: 0, follows_work: true };
        // Even one that saw nothing has had its turn.
        let experiment = window.measure(host, &mut self.is_over).unwrap_or_else(|| plan.begun_at(0));
        self.record(host, experiment);
    }

    /// Fits the slowdown to any clients outside the run. If none fits, it returns their load.
    fn heed_clients(&mut self, host: &mut dyn Host, survey: &Survey) -> Option<f64> {
        let clients = survey.clients?;
        let asked = self.inference.is_none() || !self.options.plan.rests;
        match self.headroom.leave(clients, host.now(), self.options.plan.slowdown, asked) {
            Leave::Sample(load) => Some(load),
            Leave::Slow(slowdown, most_wait) => {
                self.slowdown = slowdown;
                host.ask(&Question::Guard(most_wait));
                None
            }
        }
    }

    /// Lets a server with this `load` run free for a while.
    fn watch(&mut self, host: &mut dyn Host, load: f64) -> Option<()> {
        self.budget.switch(host.now(), 1.0);
        host.ask(&Question::Watch(load))?;
        if self.summarise_if_due(host) {
            let (leader, is_precise) = planner::standing(host.recorded(), self.options.plan.precision);
            self.has_sampled_enough = is_precise;
            host.show(leader);
        }
        let end = host.now() + 5 * IDLE_STEP;
        self.wait_until(host, end);
        Some(())
    }

    fn experiment(&mut self, host: &mut dyn Host, survey: &Survey) -> Option<()> {
        if let Some(load) = self.heed_clients(host, survey) {
            return self.watch(host, load);
        }
        let pace = survey.pace.as_ref()?;
        // Where units of work are short, none comes near a timeout that is worth keeping by the calendar.
        let is_watched =
            survey.is_heard || survey.clients.is_some() || (survey.watches_calendar && pace.has_long_units());
        if !is_watched && !self.options.plan.rests {
            self.budget.forgive(host.now());
        }
        self.owed(host);
        (!is_watched || self.budget.allows()).then_some(())?;
        let plan = self.plan(host, survey.has_latency)?;
        if !self.options.plan.rests || self.summarised_at.is_none() {
            self.summarise_if_due(host);
        }
        (!self.is_precise()).then_some(())?;
        let (settling, chance) =
            (self.planner.as_ref()?.settling(), causal_engine::mix(self.options.plan.seed, host.now()));
        let (plan, age) = self.holds.choose(plan, settling, pace, (!is_watched, chance));
        let plan = Plan { speedup: plan.speedup.min(planner::reach(self.slowdown)), ..plan };
        self.hold(host, &plan, pace, age, is_watched)
    }

    fn plan(&mut self, host: &mut dyn Host, has_latency: bool) -> Option<Plan> {
        self.renew_choice(host)?;
        let Choice { candidates, builds, members } = &self.choice.0;
        (members.count_ones() >= self.options.members).then_some(())?;
        let is_disputed = |path: &str| builds.get(Choice::key(path)).is_some_and(Option::is_none);
        let candidates =
            candidates.iter().filter(|(_, anchor)| !anchor.as_ref().is_some_and(|it| is_disputed(&it.binary.path)));
        // Marks say which phases matter, and their windows must fall in each by chance.
        let offer = |it: &Candidate| Candidate { is_absent: it.is_absent && self.inference.is_some(), ..it.clone() };
        let candidates: Vec<_> = candidates.map(|(candidate, _)| offer(candidate)).collect();
        (!candidates.is_empty()).then(|| self.planner(host).next(&candidates, has_latency))?
    }

    /// Asks for the candidates again. Those of many hosts are long lists, which are asked for ever more rarely.
    fn renew_choice(&mut self, host: &mut dyn Host) -> Option<()> {
        let (Choice { candidates, .. }, asked_at) = &self.choice;
        let is_fresh = host.now() - asked_at < (host.now() / 8).min(SECOND);
        if self.options.spans_hosts && is_fresh && !candidates.is_empty() {
            return Some(());
        }
        let widens = self.options.spans_hosts || self.experiments.is_multiple_of(8);
        let leader = self.planner.as_ref().filter(|_| widens).and_then(Planner::leader);
        let leader = leader.filter(|leader| leader.headline.is_some_and(|point| point.low > 0.0));
        let question = Question::Candidates(leader.map(|leader| Target { kind: leader.kind, name: leader.target }));
        self.choice = (host.ask(&question)?.choice?, host.now());
        Some(())
    }

    fn aim(&self, host: &mut dyn Host, target: &Target) -> Option<Aimed> {
        let known = self.choice.0.candidates.iter().find(|(candidate, _)| candidate.target == *target);
        host.ask(&Question::Aim(target.clone(), known.and_then(|(_, anchor)| anchor.clone())))?.aimed
    }

    fn switch(&mut self, host: &mut dyn Host, slowdown: f64, speedup: u8, learns: bool) -> Option<()> {
        self.budget.switch(host.now(), slowdown);
        host.ask(&Question::Switch { slowdown, speedup, learns }).map(drop)
    }

    fn set_free(&mut self, host: &mut dyn Host) {
        self.budget.switch(host.now(), 1.0);
        host.ask(&Question::Free);
    }

    /// Puts a plan in force, and records windows until it has been so for `age`, or a program that `is_watched` has lost enough time.
    fn hold(&mut self, host: &mut dyn Host, plan: &Plan, pace: &Pace, age: Nanos, is_watched: bool) -> Option<()> {
        let aimed = self.prepare(host, plan)?;
        let rested = if plan.check { self.rest(host, pace)? } else { 0 };
        let (slowdown, follows_work) = (plan.slowdown(self.slowdown), self.follows_work());
        // A job whose work is its progress may be too short to spare the time.
        let is_first = slowdown > 1.0 && !self.holds.has_slowed() && !follows_work;
        let is_disturbed = self.holds.begin(plan);
        self.switch(host, slowdown, plan.speedup, false)?;
        let (since, mut goes_on) = (host.now() - rested, false);
        let mut lagged =
            self.planner.as_ref().is_some_and(|planner| planner.settling()[plan.regime() as usize].has_lag)
                && !plan.check;
        let mut pace = Pace { warm_up: pace.warm_up + if is_first { LEARNING.0 } else { 0 }, ..pace.clone() };
        loop {
            let start = host.now();
            host.ask(&Question::Open { goes_on })?;
            let age_ns = is_disturbed.then_some(start - since + pace.warm_up);
            let window = Window { plan, aimed, pace: pace.clone(), slowdown, start, follows_work };
            let own_slowdown = Some(self.slowdown).filter(|&it| it != self.options.plan.slowdown);
            let experiment =
                Experiment { goes_on, age_ns, slowdown: own_slowdown, ..window.measure(host, &mut self.is_over)? };
            let is_last = experiment.points.is_empty() || self.is_over || host.now() > self.last_start();
            let lags = self.planner.as_ref().is_some_and(|planner| planner.lags_in(&experiment));
            self.record(host, experiment);
            // The window in which a lag ends does not count either, nor then does the first.
            let length = host.now() - since;
            let waits = (lags || lagged) && (!goes_on || length < self.holds.patience());
            self.owed(host);
            if is_last || (length >= age && !waits) || (is_watched && !self.budget.allows()) {
                self.holds.end(plan, length, lags);
                return Some(());
            }
            (goes_on, pace.warm_up, lagged) = (true, 0, lags);
        }
    }

    /// Aims at a plan's target. If its time is vague, every thread first takes fine samples. That makes context switches dearer, so nothing is
    /// measured meanwhile.
    fn prepare(&mut self, host: &mut dyn Host, plan: &Plan) -> Option<Aimed> {
        let aimed = self.aim(host, &plan.target)?;
        // Work is set against the time that was really removed, however well the shares were known.
        let load =
            self.choice.0.candidates.iter().find(|(it, _)| it.target == plan.target).map_or(1.0, |(it, _)| it.load);
        let is_vague = plan.speedup > 0 && aimed.error * load > PRECISE_SHARE && !self.follows_work();
        if !is_vague || self.learning * LEARNING.1 > host.now() {
            return Some(aimed);
        }
        self.learning += LEARNING.0;
        self.switch(host, self.slowdown, 0, true)?;
        let end = host.now() + LEARNING.0;
        self.wait_until(host, end)?;
        self.survey(host)?;
        self.aim(host, &plan.target)
    }

    /// Whether experiments have thinned out.
    fn is_thin(&self, host: &dyn Host) -> bool {
        let Options { plan, wait, .. } = &self.options;
        let is_long = plan.precision.is_none() && host.now() > wait.saturating_add(LONG_RUN);
        plan.rests && (is_long || self.planner.as_ref().is_some_and(Planner::has_answer))
    }

    /// For how long the program should now run at native speed.
    fn owed(&mut self, host: &dyn Host) -> Nanos {
        self.budget.owed(host.now(), if self.is_thin(host) { budget::THIN } else { budget::USUAL })
    }

    /// Lets the program make up for slow motion, but for the check that follows. Meanwhile it gives samples, and the totals are taken. Returns how long that took.
    fn rest(&mut self, host: &mut dyn Host, check: &Pace) -> Option<Nanos> {
        let start = host.now();
        let end = (start + self.owed(host)).saturating_sub(check.warm_up + check.length).min(self.last_start());
        if self.options.plan.rests && self.holds.has_slowed() {
            let learns = !self.is_thin(host);
            self.switch(host, 1.0, 0, learns)?;
            self.summarise_if_due(host);
            while host.now() < end {
                let next = end.min(host.now() + SECOND);
                self.wait_until(host, next)?;
                self.survey(host)?;
            }
        }
        Some(host.now() - start)
    }
}
