//! Simulated programs, and their time per visit when a speedup is real, virtual or a placebo.

use crate::books::{Books, Profiler};
use crate::machine::Machine;
use causal_engine::ledger::Stretch;
use causal_engine::shared::Delay;
use causal_engine::{MICROSECOND, Nanos, SECOND, percent_of};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::SplitMix64;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

/// Times are in microseconds, and vary by a tenth from one pass to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Work(u64),
    Target(u64),
    Sleep(u64),
    TargetSleep(u64),
    /// Sleeps until the next multiple of this real time.
    AwaitFrame(u64),
    Lock,
    Unlock,
    /// Meets every other thread that has this step.
    Barrier,
    /// Adds to the queue with this number.
    Push(usize),
    Pop(usize),
    Visit,
}

/// Threads that each repeat their steps for ever.
#[derive(Clone, Debug)]
pub struct Program {
    pub cores: usize,
    pub threads: Vec<Vec<Step>>,
}

#[derive(Clone, Copy, Debug)]
pub enum Trial {
    /// With no profiler, and the target shorter by this percentage.
    Real(u8),
    Virtual(Profiler, u8),
    /// This percentage of time is paused.
    Placebo(Profiler, u8),
}

/// Visits before the window opens.
const WARM_UP: usize = 30;
const QUEUE_DEPTH: usize = 2;

/// A semaphore as glibc's: a running thread may take it before the one that was woken for it.
#[derive(Default)]
struct Semaphore {
    value: Cell<usize>,
    waiters: RefCell<VecDeque<usize>>,
}

impl Semaphore {
    fn new(value: usize) -> Semaphore {
        Semaphore { value: value.into(), ..Semaphore::default() }
    }

    fn try_take(&self) -> bool {
        self.value.replace(self.value.get().saturating_sub(1)) > 0
    }

    async fn take(&self, machine: &Machine, thread: usize) {
        while !self.try_take() {
            self.waiters.borrow_mut().push_back(thread);
            machine.block(thread).await;
        }
    }

    fn give(&self, machine: &Machine) {
        self.free();
        self.wake_one(machine);
    }

    fn free(&self) {
        self.value.set(self.value.get() + 1);
    }

    fn wake_one(&self, machine: &Machine) {
        self.waiters.borrow_mut().pop_front().into_iter().for_each(|waiter| machine.wake(waiter));
    }
}

struct World {
    machine: Machine,
    lock: Semaphore,
    /// Whether the lock's holder had to wait for it, so that glibc presumes other waiters.
    is_contended: Cell<bool>,
    parties: usize,
    arrived: RefCell<Vec<usize>>,
    /// Items and free places.
    queues: [(Semaphore, Semaphore); 4],
    visits: RefCell<Vec<Nanos>>,
}

impl World {
    async fn meet(&self, thread: usize) {
        if self.arrived.borrow().len() + 1 == self.parties {
            self.arrived.take().into_iter().for_each(|other| self.machine.wake(other));
        } else {
            self.arrived.borrow_mut().push(thread);
            self.machine.block(thread).await;
        }
    }

    async fn pass(&self, from: &Semaphore, to: &Semaphore, thread: usize, books: &mut Books<'_>) {
        books.wait_for_peer(Stretch::Woken, from.take(&self.machine, thread)).await;
        books.interact(Stretch::Waker).await;
        to.give(&self.machine);
    }

    /// As the loader's `pthread_mutex_unlock`.
    async fn unlock(&self, books: &mut Books<'_>) {
        if !self.is_contended.take() && self.lock.waiters.borrow().is_empty() {
            self.lock.free();
        } else if books.is_settled() {
            self.lock.free();
            books.interact(Stretch::Released).await;
            self.lock.wake_one(&self.machine);
        } else {
            books.interact(Stretch::Released).await;
            self.lock.give(&self.machine);
        }
    }

    async fn live(&self, thread: usize, steps: &[Step], real_speedup: u8, mut books: Books<'_>) {
        let (machine, mut random) = (&self.machine, SplitMix64::seed_from_u64(thread as u64));
        let mut about = |time: u64, speedup| percent_of(time * random.random_range(900..=1100), 100 - speedup);
        for &step in steps.iter().cycle() {
            match step {
                Step::Work(time) => books.compute(about(time, 0), false).await,
                Step::Target(time) => books.compute(about(time, real_speedup), true).await,
                Step::Sleep(time) => books.sleep(about(time, 0), false).await,
                Step::TargetSleep(time) => books.sleep(about(time, real_speedup), true).await,
                Step::AwaitFrame(time) => {
                    books.sleep(time * MICROSECOND - machine.now() % (time * MICROSECOND), false).await;
                }
                Step::Lock => {
                    books.settle_if_behind().await;
                    if !self.lock.try_take() {
                        books.wait_for_peer(Stretch::Holding, self.lock.take(machine, thread)).await;
                        self.is_contended.set(true);
                    }
                }
                Step::Unlock => self.unlock(&mut books).await,
                Step::Barrier => books.wait_for_peer(Stretch::Woken, self.meet(thread)).await,
                Step::Push(queue) => self.pass(&self.queues[queue].1, &self.queues[queue].0, thread, &mut books).await,
                Step::Pop(queue) => self.pass(&self.queues[queue].0, &self.queues[queue].1, thread, &mut books).await,
                Step::Visit => self.visits.borrow_mut().push(books.stamp()),
            }
        }
    }
}

impl Program {
    pub fn new(cores: usize, threads: &[&[Step]]) -> Program {
        Program { cores, threads: threads.iter().map(|steps| steps.to_vec()).collect() }
    }

    /// Virtual time per visit, over a window of `visits`.
    pub fn period(&self, trial: Trial, visits: usize) -> f64 {
        let world = World {
            machine: Machine::new(self.cores, self.threads.len()),
            lock: Semaphore::new(1),
            is_contended: Cell::new(false),
            parties: self.threads.iter().filter(|steps| steps.contains(&Step::Barrier)).count(),
            arrived: RefCell::default(),
            queues: std::array::from_fn(|_| (Semaphore::new(0), Semaphore::new(QUEUE_DEPTH))),
            visits: RefCell::default(),
        };
        let delay = Box::<Delay>::default();
        let (profiler, real_speedup, virtual_speedup) = match trial {
            Trial::Real(speedup) => (Profiler { period: 10_000 * SECOND, cost: 0, without: None }, speedup, 0),
            Trial::Virtual(profiler, speedup) => (profiler, 0, speedup),
            Trial::Placebo(profiler, pause) => {
                delay.open_placebo(0, pause, world.machine.now());
                (profiler, 0, 0)
            }
        };
        let start = |(thread, steps)| {
            let books = Books::new(&world.machine, &delay, profiler, virtual_speedup, thread);
            Box::pin(world.live(thread, steps, real_speedup, books))
        };
        let mut threads: Vec<_> = self.threads.iter().map(Vec::as_slice).enumerate().map(start).collect();
        world.machine.drive(&mut threads, || world.visits.borrow().len() > WARM_UP + visits);
        let stamps = world.visits.borrow();
        (stamps[WARM_UP + visits] as f64 - stamps[WARM_UP] as f64) / visits as f64
    }

    /// The percentage by which time per visit falls from one trial to another.
    pub fn gain(&self, before: Trial, after: Trial, visits: usize) -> f64 {
        100.0 * (1.0 - self.period(after, visits) / self.period(before, visits))
    }

    /// The predicted gain less the real one, in points.
    pub fn error(&self, profiler: Profiler, speedup: u8, visits: usize) -> f64 {
        self.gain(Trial::Virtual(profiler, 0), Trial::Virtual(profiler, speedup), visits)
            - self.gain(Trial::Real(0), Trial::Real(speedup), visits)
    }
}
