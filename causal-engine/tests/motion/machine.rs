//! Threads, cores, futexes and wake-ups on a simulated clock. Each thread has a real [`Brake`], which is told what the
//! wrappers and the signal handler would tell it.

use crate::samples::Samples;
use causal_engine::motion::{Brake, Ending, Experiment, Expiry, Grain, Sample, Site, Wait};
use causal_engine::{MICROSECOND, MILLISECOND, Nanos};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use std::collections::VecDeque;

const TICK: Nanos = 4 * MILLISECOND;
const PERIOD: Nanos = 250 * MICROSECOND;
const SLICE: Nanos = 3 * MILLISECOND;
/// What a sample takes, by whether it is a tick.
const SAMPLE_COST: [Nanos; 2] = [20 * MICROSECOND, 3 * MICROSECOND];
/// The kernel's time in a call that wakes a thread, and in one that sleeps.
const FUTEX_CALL: Nanos = 2 * MICROSECOND;

/// How threads meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// Through a call that a wrapper sees.
    Wrapped,
    /// Through a futex call that none sees.
    Inline,
    /// By spinning.
    Spin,
}

/// One statement of a thread, which repeats its statements for ever. Times are microseconds.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Work(u64),
    /// From half as long to half as long again.
    Uneven(u64),
    Target(u64),
    /// Takes one from a counter: awaits a post, or takes a lock.
    Take(usize, Way),
    /// Adds one.
    Give(usize, Way),
    Sleep(u64),
    Visit,
}

/// The counter that starts at 1.
pub const LOCK: usize = 0;

#[derive(Clone, Copy, Debug)]
enum Op {
    Run {
        left: Nanos,
        on_target: bool,
    },
    /// The profiler's own time.
    Own(Nanos),
    Interact(Site),
    Pad,
    Try(usize, Way, Site),
    Give(usize, Way, Site),
    Wake(usize),
    Sleep(Nanos, Site),
    /// Back from a wait that a wrapper saw, with the time that a sleep was due.
    Return(Site, Option<Nanos>),
}

#[derive(Default)]
struct Thread {
    steps: Vec<Step>,
    next: usize,
    ops: VecDeque<Op>,
    brake: Brake,
    /// Its running until the next sample, with that sample's weight.
    sample: (Nanos, Nanos),
    /// When it left its core to wait, and when a peer called for it.
    waited: (Nanos, Nanos),
    core_free_since: Option<Nanos>,
}

#[derive(Default)]
struct Core {
    thread: Option<usize>,
    free_since: Nanos,
    slice_end: Nanos,
    /// The thread that it is waking up for, and when it will be ready.
    promised: Option<(Nanos, usize)>,
}

/// A program and what it runs on.
#[derive(Clone, Debug)]
pub struct Setup {
    pub threads: Vec<Vec<Step>>,
    pub cores: usize,
    /// From a wake-up call until the thread can run, in microseconds on average.
    pub wake_up: u64,
    pub has_perf: bool,
    /// The threads' steps are at the same sites, as those of a job's ranks are.
    pub has_same_code: bool,
}

pub struct Machine {
    setup: Setup,
    /// What is really left of the target.
    kept: f64,
    now: Nanos,
    experiment: Experiment,
    threads: Vec<Thread>,
    cores: Vec<Core>,
    queue: VecDeque<usize>,
    sleepers: Vec<(Nanos, usize)>,
    counters: [(u32, VecDeque<usize>); 4],
    samples: Samples,
    is_learning: bool,
    /// In virtual time.
    visits: Vec<Nanos>,
    random: Xoshiro256PlusPlus,
}

impl Machine {
    pub fn new(setup: &Setup, kept: f64) -> Machine {
        let thread = |steps: &Vec<Step>| Thread { steps: steps.clone(), sample: (TICK, TICK), ..Thread::default() };
        let mut counters: [(u32, VecDeque<usize>); 4] = Default::default();
        counters[LOCK].0 = 1;
        Machine {
            setup: setup.clone(),
            kept,
            now: 1,
            experiment: Experiment::default(),
            threads: setup.threads.iter().map(thread).collect(),
            cores: (0..setup.cores).map(|_| Core::default()).collect(),
            queue: (0..setup.threads.len()).collect(),
            sleepers: Vec::new(),
            counters,
            samples: Samples::default(),
            is_learning: false,
            visits: Vec::new(),
            random: Xoshiro256PlusPlus::seed_from_u64(1),
        }
    }

    /// Samples every thread finely for a while, as the coordinator has it do until it knows the target's shares.
    pub fn learn_shares(&mut self, slowdown: f64, length: Nanos) {
        self.is_learning = true;
        self.period(slowdown, 0.0, length);
        self.is_learning = false;
    }

    /// The virtual time between visits in an experiment of `length`, after a warm-up.
    pub fn period(&mut self, slowdown: f64, speedup: f64, length: Nanos) -> f64 {
        self.experiment = self.experiment.followed_by(slowdown, speedup, self.now);
        self.threads.iter_mut().for_each(|thread| thread.brake.follow(self.experiment, None));
        self.run_for(length / 8);
        self.visits.clear();
        self.run_for(length);
        (self.visits[self.visits.len() - 1] - self.visits[0]) as f64 / (self.visits.len() - 1) as f64
    }

    fn run_for(&mut self, length: Nanos) {
        let end = self.now + length;
        while self.now < end {
            self.schedule();
            let running: Vec<usize> = self.cores.iter().filter_map(|core| core.thread).collect();
            let until_op_ends = |thread: &Thread| match thread.ops[0] {
                Op::Run { left, .. } | Op::Own(left) => left.min(thread.sample.0),
                _ => thread.sample.0,
            };
            let wake_ups = self.cores.iter().filter_map(|core| core.promised.as_ref()).chain(&self.sleepers);
            let wake_ups = wake_ups.map(|(time, _)| time.saturating_sub(self.now));
            let step =
                running.iter().map(|&id| until_op_ends(&self.threads[id])).chain(wake_ups).fold(SLICE / 8, Nanos::min);
            self.now += step;
            running.into_iter().for_each(|id| self.advance(id, step));
        }
    }

    /// Gives out the cores, and takes each running thread up to something that takes time.
    fn schedule(&mut self) {
        let now = self.now;
        self.queue.extend(self.sleepers.extract_if(.., |(time, _)| *time <= now).map(|(_, id)| id));
        // A second pass lets a spinner see what a later core has just done.
        for index in (0..self.cores.len()).cycle().take(2 * self.cores.len()) {
            if now >= self.cores[index].slice_end && !self.queue.is_empty() {
                self.queue.extend(self.cores[index].thread.take());
            }
            loop {
                let core = &mut self.cores[index];
                if core.thread.is_none() {
                    let next = match core.promised {
                        Some((time, _)) => core.promised.take_if(|_| time <= now).map(|(_, id)| id),
                        None => self.queue.pop_front(),
                    };
                    let Some(id) = next else { break };
                    self.threads[id].core_free_since =
                        Some(std::mem::take(&mut core.free_since)).filter(|&since| since != 0);
                    (core.thread, core.slice_end) = (Some(id), now + SLICE);
                }
                if core.thread.is_some_and(|id| self.proceed(id)) {
                    break;
                }
                (self.cores[index].thread, self.cores[index].free_since) = (None, now);
            }
        }
    }

    fn advance(&mut self, id: usize, time: Nanos) {
        let thread = &mut self.threads[id];
        let op = thread.ops[0];
        if let Op::Run { left, .. } | Op::Own(left) = &mut thread.ops[0] {
            *left -= time;
        }
        let (is_own, spinning) = (matches!(op, Op::Own(_)), matches!(op, Op::Try(..)));
        let on_target = matches!(op, Op::Run { on_target: true, .. });
        if is_own {
            thread.brake.padded(time)
        } else {
            thread.brake.ran(time)
        }
        thread.sample.0 -= time;
        if thread.sample.0 > 0 {
            return;
        }
        let (weight, is_tick) = (thread.sample.1, thread.sample.1 > 2 * PERIOD);
        let is_fine = self.is_learning || thread.brake.wants_fine_samples(PERIOD);
        let mean = if self.setup.has_perf && is_fine { PERIOD } else { TICK };
        let next = self.random.random_range(mean * 3 / 4..mean * 5 / 4);
        thread.sample = (next, next);
        if is_own || !self.experiment.is_slowed() {
            return;
        }
        let grain = if is_tick { Grain::Coarse } else { Grain::Fine };
        let sample = Sample { weight, on_target, spinning, grain, ..Sample::default() };
        let verdict = thread.brake.sampled(sample, PERIOD, &self.samples);
        let handling = SAMPLE_COST[usize::from(is_tick)].max(if spinning { 0 } else { thread.brake.padding_due() });
        // The sampling clock restarts after the handler.
        thread.sample.0 += handling;
        thread.ops.push_front(Op::Own(handling));
        verdict.into_iter().for_each(|verdict| self.samples.learn(verdict));
    }

    fn fetch(&mut self, id: usize) -> Vec<Op> {
        let thread = &mut self.threads[id];
        let (step, site) =
            (thread.steps[thread.next], Site((id * 100 * usize::from(!self.setup.has_same_code) + thread.next) as u64));
        thread.next = (thread.next + 1) % thread.steps.len();
        let run = |us: f64, on_target| vec![Op::Run { left: (us * MICROSECOND as f64) as Nanos, on_target }];
        let after_padding =
            |way, op| if way == Way::Wrapped { vec![Op::Interact(site), Op::Pad, op] } else { vec![op] };
        match step {
            Step::Work(us) => run(us as f64, false),
            Step::Uneven(us) => run(us as f64 * self.random.random_range(0.5..1.5), false),
            Step::Target(us) => run(us as f64 * self.kept, true),
            Step::Take(counter, way) => after_padding(way, Op::Try(counter, way, site)),
            Step::Give(counter, way) => after_padding(way, Op::Give(counter, way, site)),
            Step::Sleep(us) => vec![Op::Interact(site), Op::Sleep(us * MICROSECOND, site)],
            Step::Visit => {
                self.visits.push(thread.brake.virtual_time(self.now));
                Vec::new()
            }
        }
    }

    /// Carries out what takes no time. False if the thread has left its core.
    fn proceed(&mut self, id: usize) -> bool {
        let (now, in_kernel) = (self.now, Op::Run { left: FUTEX_CALL, on_target: false });
        loop {
            let Some(op) = self.threads[id].ops.pop_front() else {
                self.threads[id].ops = self.fetch(id).into();
                continue;
            };
            let thread = &mut self.threads[id];
            let (more, stays) = match op {
                Op::Run { left: 1.., .. } | Op::Own(1..) => (vec![op], Some(true)),
                Op::Run { .. } | Op::Own(_) => (vec![], None),
                Op::Pad => (vec![Op::Own(thread.brake.padding_due())], None),
                Op::Interact(site) => {
                    let verdict = thread.brake.interact(site, PERIOD, &self.samples);
                    self.samples.learn(verdict);
                    (vec![], None)
                }
                Op::Try(counter, ..) if self.counters[counter].0 > 0 => {
                    self.counters[counter].0 -= 1;
                    (vec![], None)
                }
                Op::Try(_, Way::Spin, _) => (vec![op], Some(true)),
                Op::Try(counter, way, site) => {
                    self.counters[counter].1.push_back(id);
                    thread.waited.0 = now;
                    let seen = [Op::Return(site, None), Op::Pad].into_iter().filter(|_| way == Way::Wrapped);
                    ([in_kernel].into_iter().chain(seen).chain([Op::Try(counter, way, site)]).collect(), Some(false))
                }
                Op::Give(counter, way, site) => {
                    self.counters[counter].0 += 1;
                    let seen = [Op::Interact(site.returning()), Op::Pad].into_iter().filter(|_| way == Way::Wrapped);
                    let waking = [Op::Wake(counter), in_kernel].into_iter().chain(seen);
                    (waking.filter(|_| !self.counters[counter].1.is_empty()).collect(), None)
                }
                Op::Wake(counter) => {
                    if let Some(sleeper) = self.counters[counter].1.pop_front() {
                        self.threads[sleeper].waited.1 = now;
                        let wake_up = self.random.random_range(500..1500) * self.setup.wake_up;
                        // As in Linux, an idle core is chosen at once, and it is that core which is slow to wake.
                        match self.cores.iter_mut().find(|core| core.thread.is_none() && core.promised.is_none()) {
                            Some(core) => core.promised = Some((now + 1 + wake_up, sleeper)),
                            None => self.queue.push_back(sleeper),
                        }
                    }
                    (vec![], None)
                }
                Op::Sleep(time, site) => {
                    thread.waited.0 = now;
                    let due = now + (time as f64 * thread.brake.experiment().slowdown) as Nanos;
                    self.sleepers.push((due, id));
                    (vec![Op::Return(site, Some(due)), Op::Pad], Some(false))
                }
                Op::Return(site, due) => {
                    let ((began, woken_at), core_free_since) = (thread.waited, thread.core_free_since);
                    let expired = |rang_at| (Ending::Expired(Expiry { rang_at, ..Expiry::default() }), 0);
                    let (ending, busy) = due.map_or((Ending::Peer(woken_at), FUTEX_CALL), expired);
                    thread.brake.waited(
                        &Wait { site, ending, began, ended: now, blocked: now - began - busy, busy, core_free_since },
                        0,
                    );
                    (vec![Op::Interact(site.returning())], None)
                }
            };
            more.into_iter().rev().for_each(|op| self.threads[id].ops.push_front(op));
            if let Some(stays) = stays {
                return stays;
            }
        }
    }
}
