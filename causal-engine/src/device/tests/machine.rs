//! A host thread and its devices on a simulated clock. The device is never slowed, and knows nothing of the timeline.

use crate::device::{Awaited, Discipline, Host, Moment, QueueKey, Reading, Request, Span, Timer, Tracker, Work};
use crate::motion::Experiment;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;

const CALL_NS: i64 = 3_000;
const LAUNCH_GAP_NS: i64 = 25_000;
const CHAIN_GAP_NS: i64 = 2_000;
const WAKE_GAP_NS: i64 = 15_000;
const RECORD_GAP_NS: i64 = 1_000;
const POLL_EVERY_NS: i64 = 5_000;
const LONG_IDLE_NS: i64 = 2_500_000;

/// Queue 0 is the default one of device 0, and queue 4 is on another device.
pub const QUEUES: [(usize, Discipline); 6] = [
    (0, Discipline::Default),
    (0, Discipline::Blocking),
    (0, Discipline::Blocking),
    (0, Discipline::InOrder),
    (1, Discipline::InOrder),
    (1, Discipline::Unordered),
];

/// One statement of a program. Kernels and host lines are both named by a number.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Compute { line: u8, ns: i64 },
    Launch { queue: usize, kernel: u8, ns: i64 },
    Copy { queue: usize, kernel: u8, ns: i64 },
    Record { queue: usize, event: usize },
    Hold { queue: usize, event: usize },
    WaitQueue(usize),
    WaitEvent(usize),
    WaitDevice(usize),
    Poll(usize),
    Visit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Target {
    #[default]
    Nothing,
    Line(u8),
    Kernel(u8),
}

#[derive(Default)]
pub struct Thread {
    real_ns: Cell<i64>,
    /// By how much it is later than its virtual clock allows.
    late_ns: Cell<i64>,
    experiment: Cell<(Target, Experiment)>,
    held_until_ns: Cell<i64>,
    pub visits: RefCell<Vec<i64>>,
    pub idled_ns: Cell<i64>,
    pub waited_ns: RefCell<HashMap<u8, i64>>,
    pub warnings: RefCell<Vec<String>>,
}

impl Thread {
    fn advance_to(&self, real_ns: i64) {
        self.real_ns.set(self.real_ns.get().max(real_ns));
    }

    fn spend(&self, ns: i64) {
        self.real_ns.update(|now| now + ns);
    }
}

impl Host for Thread {
    type Kernel = u8;

    fn moment(&self) -> Moment {
        let virtual_ns = self.experiment.get().1.virtual_time((self.real_ns.get() - self.late_ns.get()) as u64) as i64;
        Moment { real_ns: self.real_ns.get(), virtual_ns }
    }
    fn thread(&self) -> usize {
        1
    }
    fn visits(&self) -> u64 {
        self.visits.borrow().len() as u64
    }
    fn visits_of_process(&self) -> u64 {
        self.visits()
    }
    fn experiment(&self) -> u64 {
        self.experiment.get().1.number.into()
    }
    fn is_slowed(&self) -> bool {
        self.experiment.get().1.is_slowed()
    }
    fn virtual_at(&self, real_ns: i64) -> i64 {
        self.experiment.get().1.virtual_time(real_ns as u64) as i64
    }
    fn real_at(&self, virtual_ns: i64) -> i64 {
        self.experiment.get().1.real_time(virtual_ns as u64) as i64
    }
    fn withhold(&self, text: &str) {
        self.warn(text);
    }
    fn speedup(&self, kernel: u8) -> f64 {
        let (target, experiment) = self.experiment.get();
        if target == Target::Kernel(kernel) { experiment.speedup } else { 0.0 }
    }
    fn called(&self, _ns: i64) {}
    fn host_work(&self, _ns: i64) -> i64 {
        0
    }
    fn resume_at(&self, virtual_ns: i64, _has_waited: bool) {
        let experiment = self.experiment.get().1;
        let early = experiment.real_time(virtual_ns as u64) as i64 - self.real_ns.get();
        self.spend(early.max(0));
        self.idled_ns.update(|total| total + early.max(0));
        self.late_ns.set(if experiment.is_slowed() { (-early).max(0) } else { 0 });
    }
    fn hold_visits_until(&self, virtual_ns: i64) {
        self.held_until_ns.set(virtual_ns);
    }
    fn end_step(&self, _launches: u64) {}
    fn record_run(&self, _kernel: u8, _ns: i64) {}
    fn record_wait(&self, kernel: u8, ns: i64) {
        *self.waited_ns.borrow_mut().entry(kernel).or_default() += ns;
    }
    fn warn(&self, text: &str) {
        self.warnings.borrow_mut().push(text.into());
    }
}

pub struct Stopwatch {
    pub held: usize,
}

impl Timer for Stopwatch {
    type Probe = Span;

    fn read(&mut self, probe: &Span, host: &impl Host) -> Reading {
        if probe.end <= host.moment().real_ns { Reading::Done(*probe) } else { Reading::Pending }
    }
    fn release(&mut self, _probe: Span) {
        self.held -= 1;
    }
}

pub struct Machine {
    pub thread: Thread,
    pub tracker: Tracker<u8, Stopwatch>,
    /// What is really made faster.
    pub real_change: (Target, f64),
    /// How much work a queue holds before launches block.
    pub depth: usize,
    /// Whether a device runs one piece of work at a time.
    pub serial: bool,
    /// What each timed launch costs the profiler.
    pub own_cost_ns: i64,
    /// Whether short kernels may go untimed, in which those a hundred apart look alike, and how long the device takes over each event of the others.
    pub estimates: bool,
    pub event_gap_ns: i64,
    /// Work takes so many times as long on a device that has been idle for [`LONG_IDLE_NS`].
    pub after_idling: f64,
    ends: [Vec<i64>; QUEUES.len()],
    ready: [i64; QUEUES.len()],
    events: HashMap<usize, i64>,
}

fn key(queue: usize) -> QueueKey {
    QueueKey { device: QUEUES[queue].0, handle: queue }
}

impl Machine {
    pub fn new() -> Self {
        let thread = Thread::default();
        thread.spend(1_000_000_000);
        let tracker = Tracker::new(Stopwatch { held: 0 });
        for (queue, (_, discipline)) in QUEUES.into_iter().enumerate() {
            tracker.books().timeline.declare(key(queue), discipline);
        }
        let (ends, ready, events) = Default::default();
        let real_change = (Target::Nothing, 0.0);
        Self {
            thread,
            tracker,
            real_change,
            depth: usize::MAX,
            serial: false,
            own_cost_ns: 0,
            estimates: false,
            event_gap_ns: 0,
            after_idling: 1.0,
            ends,
            ready,
            events,
        }
    }

    pub fn begin_experiment(&self, target: Target, speedup: f64, slowdown: f64) {
        let thread = &self.thread;
        thread
            .experiment
            .update(|(_, last)| (target, last.followed_by(slowdown, speedup, thread.real_ns.get() as u64)));
        thread.late_ns.set(0);
    }

    /// The mean virtual time between visits over `rounds` of a program, after a quarter as many to warm up.
    pub fn period(&mut self, program: &[Step], rounds: usize) -> f64 {
        self.run(program, rounds / 4 + 1);
        let first = self.thread.visits.borrow().len() - 1;
        self.run(program, rounds);
        let visits = &self.thread.visits.borrow()[first..];
        (visits[visits.len() - 1] - visits[0]) as f64 / (visits.len() - 1) as f64
    }

    pub fn run(&mut self, program: &[Step], rounds: usize) {
        (0..rounds).flat_map(|_| program).for_each(|&step| self.step(step));
    }

    fn step(&mut self, step: Step) {
        let thread = &self.thread;
        match step {
            Step::Compute { line, ns } => {
                let ns = self.really(Target::Line(line), ns);
                let (target, experiment) = thread.experiment.get();
                let padding =
                    experiment.padding(ns as f64, if target == Target::Line(line) { ns as f64 } else { 0.0 }) as i64;
                let made_up = padding.min(thread.late_ns.get());
                thread.late_ns.update(|late| late - made_up);
                thread.spend(ns + padding - made_up);
            }
            Step::Launch { queue, kernel, ns } => self.launch(queue, kernel, ns, false),
            Step::Copy { queue, kernel, ns } => self.launch(queue, kernel, ns, true),
            Step::Record { queue, event } => {
                self.events.insert(event, self.drained(queue).max(thread.real_ns.get() + RECORD_GAP_NS));
                self.tracker.books().timeline.record(event, key(queue), &[]);
            }
            Step::Hold { queue, event } => {
                self.ready[queue] = self.next_may_start(queue).max(self.event(event));
                self.tracker.books().timeline.hold(key(queue), Awaited::Events(&[event]));
            }
            Step::WaitQueue(queue) => self.wait(Awaited::Queue(key(queue)), self.drained(queue)),
            Step::WaitEvent(event) => self.wait(Awaited::Events(&[event]), self.event(event)),
            Step::WaitDevice(device) => self.wait(Awaited::Device(device), self.device_idle(device, Self::drained)),
            Step::Poll(event) => {
                while !self.poll(event) {
                    self.step(Step::Compute { line: u8::MAX, ns: POLL_EVERY_NS });
                }
            }
            Step::Visit => thread.visits.borrow_mut().push(thread.moment().virtual_ns.max(thread.held_until_ns.get())),
        }
    }

    pub fn poll(&self, event: usize) -> bool {
        let ready = self.event(event) <= self.thread.real_ns.get();
        !self.tracker.poll(&self.thread, Awaited::Events(&[event]), || Some(ready)) && ready
    }

    fn really(&self, target: Target, ns: i64) -> i64 {
        if self.real_change.0 == target { ns - (ns as f64 * self.real_change.1) as i64 } else { ns }
    }

    fn event(&self, event: usize) -> i64 {
        self.events.get(&event).copied().unwrap_or(0)
    }

    fn next_may_start(&self, queue: usize) -> i64 {
        let coupled = |other: &usize| {
            let pair = (QUEUES[queue].1, QUEUES[*other].1);
            matches!(pair, (Discipline::Default, Discipline::Blocking) | (Discipline::Blocking, Discipline::Default))
        };
        (0..QUEUES.len()).filter(coupled).map(|other| self.ready[other]).fold(self.ready[queue], i64::max)
    }

    fn last_end(&self, queue: usize) -> i64 {
        self.ends[queue].iter().rev().take(64).copied().max().unwrap_or(0)
    }

    fn drained(&self, queue: usize) -> i64 {
        self.next_may_start(queue).max(self.last_end(queue))
    }

    fn device_idle(&self, device: usize, end: fn(&Self, usize) -> i64) -> i64 {
        (0..QUEUES.len()).filter(|&queue| QUEUES[queue].0 == device).map(|queue| end(self, queue)).max().unwrap()
    }

    fn wait(&self, awaited: Awaited, end: i64) {
        self.tracker.wait(&self.thread, awaited, || {
            self.thread.spend(CALL_NS);
            self.thread.advance_to(end + WAKE_GAP_NS);
            true
        });
    }

    fn launch(&mut self, queue: usize, kernel: u8, ns: i64, blocked: bool) {
        let thread = &self.thread;
        let mut launch = self.tracker.launch(
            thread,
            Request {
                queue: key(queue),
                after: &[],
                blocking: blocked.then_some(kernel),
                shape: (self.estimates && !blocked).then_some(u64::from(kernel % 100)),
                overlaps: false,
            },
        );
        let events_ns = if launch.is_timed() { self.event_gap_ns } else { 0 };
        thread.spend(if launch.is_timed() { self.own_cost_ns } else { 0 });
        let (ran, _) = launch.call(|| {
            let mut earlier = self.next_may_start(queue);
            if self.serial {
                earlier = earlier.max(self.device_idle(QUEUES[queue].0, Self::last_end));
            }
            let start = (thread.real_ns.get() + LAUNCH_GAP_NS).max(earlier + CHAIN_GAP_NS);
            let has_idled = start - self.device_idle(QUEUES[queue].0, Self::last_end) > LONG_IDLE_NS;
            let ns = if has_idled { (ns as f64 * self.after_idling) as i64 } else { ns };
            let is_busy = start == earlier + CHAIN_GAP_NS;
            let end = start + self.really(Target::Kernel(kernel), ns) + events_ns * (1 + i64::from(is_busy));
            let oldest = self.ends[queue].len().checked_sub(self.depth).map_or(0, |oldest| self.ends[queue][oldest]);
            thread.spend(CALL_NS);
            thread.advance_to(if blocked { end } else { oldest } + WAKE_GAP_NS);
            Span { start, end }
        });
        let probe = launch.is_timed().then_some(ran);
        self.tracker.books().timer.held += usize::from(probe.is_some());
        let kernel = launch.stand_in().or(Some(kernel));
        launch.finish(Work { kernel, probe, blocked, event: None });
        self.ends[queue].push(ran.end);
        if QUEUES[queue].1 != Discipline::Unordered {
            self.ready[queue] = ran.end;
        }
    }
}
