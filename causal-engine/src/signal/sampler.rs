//! Arms a thread's sources of samples, and works out how much time each sample stands for and what it cost.
//!
//! With perf, a clock samples user mode at a varying period, and the CPU-time timer catches ticks in the kernel.
//! Without it, the timer samples both.

use super::SIGNAL;
use super::pauses::Pauses;
use crate::os::perf::{self, Anchor};
use crate::os::timer::{self, CpuTimer};
use crate::thread::{State, Thread};
use crate::{MICROSECOND, MILLISECOND, Nanos, os};
use rand::{Rng, SeedableRng};
use rand_xoshiro::SplitMix64;
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

/// The kernel runs no task-clock timer faster.
const SHORTEST_PERIOD: Nanos = 10 * MICROSECOND;
/// Rare enough to cost nothing, yet a coordinator that was only suspended is noticed when it is back.
const DORMANT_PERIOD: Nanos = 100 * MILLISECOND;
/// Any interval below a tick makes the timer fire at every tick.
const EVERY_TICK: Nanos = 20 * MICROSECOND;
/// A signal this soon after a handler was raised by, or during, that handler.
const ECHO: Nanos = 20 * MICROSECOND;
/// What delivering and returning from a signal costs when the tick has interrupted the thread anyway.
const TICK_SIGNAL_COST: Nanos = 3 * MICROSECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Perf,
    Timer,
}

/// What one signal means.
pub(crate) struct Reading {
    /// The program's time that it stands for; 0 if none.
    pub weight: Nanos,
    /// What it cost outside the handler.
    pub cost: Nanos,
    pub in_kernel: bool,
    from_clock: bool,
}

#[derive(Default)]
pub(crate) struct Sampler {
    has_clock: Cell<bool>,
    anchor: Cell<Option<Anchor>>,
    timer: Cell<Option<CpuTimer>>,
    random: Cell<u64>,
    /// The clock's period.
    period: Cell<Nanos>,
    /// Whether the clock restarted when the last handler ended, or runs on at a fixed period.
    restarted: Cell<bool>,
    /// When the clock's handler last ended.
    armed_at: Cell<Nanos>,
    samples: Cell<u64>,
    /// Kernel time with a clock, and CPU time without one, when the timer's handler last ran.
    counted: Cell<Nanos>,
    dormant: Cell<bool>,
    strikes: Cell<(u64, u8)>,
    wants_log: Cell<bool>,
    /// The next period is to be as short as will do.
    pub hurries: Cell<bool>,
    pub pauses: Pauses,
}

impl Sampler {
    fn below(&self, bound: Nanos) -> Nanos {
        let value = SplitMix64::seed_from_u64(self.random.get()).next_u64();
        self.random.set(value);
        value % bound.max(1)
    }

    fn mean_period(thread: &Thread) -> Nanos {
        thread.shared.settings.period.load(Relaxed).clamp(5 * SHORTEST_PERIOD, DORMANT_PERIOD)
    }

    /// Within a quarter of the mean: wide enough not to lock onto a loop, narrow enough to stay nearly systematic.
    fn varied(&self, mean: Nanos) -> Nanos {
        mean - mean / 4 + self.below(mean / 2)
    }

    /// Drops the events and the timer without releasing them: in a forked child, they are the parent's.
    pub fn forget(&self) {
        self.has_clock.set(false);
        self.anchor.set(None);
        self.timer.set(None);
    }

    pub fn start(&self, thread: &Thread) {
        let (tid, shared) = (os::thread_id(), thread.shared);
        self.random.set(os::now() ^ u64::from(tid) << 40);
        self.samples.set(0);
        self.dormant.set(false);
        // A perf event takes far longer to set up than a timer, and is wasted if the coordinator has gone.
        let wants_clock = shared.settings.use_perf.load(Relaxed) != 0 && !shared.delay.is_abandoned(os::now());
        self.has_clock
            .set(wants_clock && os::without_signals(|| os::descriptors::borrowing(|| self.start_clock(thread, tid))));
        self.wants_log.set(self.has_clock.get());
        if !self.has_clock.get() {
            self.start_timer(tid);
            let counter = if self.timer.get().is_some() {
                &shared.counters.threads_on_timer
            } else {
                &shared.counters.threads_unsampled
            };
            counter.fetch_add(u64::from(wants_clock || self.timer.get().is_none()), Relaxed);
        }
    }

    fn start_clock(&self, thread: &Thread, tid: u32) -> bool {
        let mean = Self::mean_period(thread);
        let Ok(fd) = perf::open_clock(tid, SIGNAL, self.varied(mean)) else { return false };
        // Without an anchor, a program that closed its descriptors would end the sampling unnoticed.
        let Ok(anchor) = Anchor::new(fd).inspect_err(|_| os::close(fd)) else { return false };
        self.anchor.set(Some(anchor));
        let parked = thread.parked.park(fd);
        // A first sample anywhere in the first period samples a short-lived thread in proportion to its life.
        let period = if parked { SHORTEST_PERIOD + self.below(mean) } else { self.varied(mean) };
        let _ = perf::set_period(fd, period);
        os::close(fd);
        self.period.set(period);
        self.restarted.set(true);
        self.armed_at.set(os::now());
        true
    }

    fn start_timer(&self, tid: u32) {
        self.counted.set(if self.has_clock.get() { timer::kernel_ticks() } else { timer::cpu_time() });
        self.timer.set(CpuTimer::start(tid, SIGNAL, EVERY_TICK).ok());
    }

    /// True once, at the first sample, which also starts the timer. Short-lived threads are spared the set-up.
    pub fn has_outlived_first_period(&self) -> bool {
        let first = self.wants_log.replace(false);
        if first {
            self.start_timer(os::thread_id());
        }
        first
    }

    pub fn stop(&self, thread: &Thread) {
        self.has_clock.set(false);
        self.wants_log.set(false);
        if let Some(timer) = self.timer.take() {
            timer.stop();
        }
        thread.parked.vacate();
        if let Some(anchor) = self.anchor.take() {
            // SAFETY: `forget` drops a parent's anchor, and `take` makes this the only release.
            unsafe { anchor.release() };
        }
    }

    /// Whether one timed call has now run in user mode for so long that the program must have jumped out of it.
    pub fn has_left_call(&self, thread: &Thread, source: Source) -> bool {
        const PATIENCE: u8 = 200;
        if thread.state() != State::Call || (source == Source::Timer && self.has_clock.get()) {
            return false;
        }
        let (era, strikes) = self.strikes.get();
        let strikes = if era == thread.batches.era() { strikes.saturating_add(1) } else { 0 };
        self.strikes.set((thread.batches.era(), strikes));
        strikes >= PATIENCE
    }

    pub fn read(&self, thread: &Thread, source: Source, entry: Nanos) -> Reading {
        let mut reading = self.read_clocks(thread, source, entry);
        if reading.weight > 0 && !reading.in_kernel {
            reading.weight = self.pauses.correct(reading.weight);
        }
        reading
    }

    fn read_clocks(&self, thread: &Thread, source: Source, entry: Nanos) -> Reading {
        let settings = &thread.shared.settings;
        let tick = settings.tick.load(Relaxed);
        if !self.has_clock.get() {
            let weight =
                if self.samples.get() == 0 { tick } else { timer::cpu_time().saturating_sub(self.counted.get()) };
            let weight = if weight < ECHO { 0 } else { weight.min(4 * tick) };
            return Reading { weight, cost: TICK_SIGNAL_COST, in_kernel: false, from_clock: false };
        }
        let (usual_cost, lead) = (settings.sample_cost.load(Relaxed), settings.sample_lead.load(Relaxed));
        let interval = entry.saturating_sub(self.armed_at.get());
        let ran = self.period.get().saturating_sub(lead);
        let on_time = self.restarted.get() && (ran..ran + 3 * usual_cost).contains(&interval);
        if source == Source::Timer {
            let ticks = timer::kernel_ticks();
            let ticks = ticks.saturating_sub(self.counted.replace(ticks));
            // A tick that fell in the delivery of a sample is the profiler's, and its signal swallows the sample's.
            if !on_time {
                let weight = if interval < ECHO { 0 } else { ticks.min(1000 * tick) };
                return Reading { weight, cost: TICK_SIGNAL_COST, in_kernel: true, from_clock: false };
            }
        }
        // Periods that ended in the kernel raised no signal, and their time is not this sample's.
        let (weight, cost) = match () {
            () if self.samples.get() == 0 => (Self::mean_period(thread), usual_cost),
            () if interval < ECHO || (self.restarted.get() && interval < ran) => (0, TICK_SIGNAL_COST),
            () if on_time => (ran, interval - ran),
            () if self.restarted.get() => (ran, usual_cost),
            () => (interval.min(self.period.get()).saturating_sub(usual_cost), usual_cost),
        };
        let weight = if self.dormant.get() { 0 } else { weight };
        Reading {
            weight,
            cost,
            in_kernel: false,
            from_clock: weight > 0 || self.dormant.get() || !self.restarted.get(),
        }
    }

    /// Starts the next period, as the last act of a handler. Returns the time afterwards.
    pub fn rearm(&self, thread: &Thread, reading: &Reading) -> Nanos {
        let dormant = thread.shared.delay.is_abandoned(os::now());
        if let (true, Some(timer)) = (dormant != self.dormant.replace(dormant), self.timer.get()) {
            timer.set_interval(if dormant { DORMANT_PERIOD } else { EVERY_TICK });
        }
        if !self.has_clock.get() {
            self.samples.set(self.samples.get() + 1);
            self.counted.set(timer::cpu_time());
        }
        if !reading.from_clock {
            return os::now();
        }
        self.samples.set(self.samples.get() + 1);
        let period = match (dormant, self.hurries.take()) {
            (true, _) => DORMANT_PERIOD,
            (false, true) => thread.shared.settings.sample_lead.load(Relaxed).min(MILLISECOND) + 2 * ECHO,
            (false, false) => self.varied(Self::mean_period(thread)),
        };
        self.restarted.set(thread.parked.get().is_some_and(|fd| perf::set_period(fd, period).is_ok()));
        if self.restarted.get() {
            self.period.set(period);
        } else {
            self.run_without_descriptor(thread, dormant);
        }
        self.armed_at.set(os::now());
        self.armed_at.get()
    }

    /// The period is fixed now. If it is no good, or the run is over, the timer takes the clock's place.
    fn run_without_descriptor(&self, thread: &Thread, dormant: bool) {
        thread.parked.vacate();
        if dormant || self.period.get() < Self::mean_period(thread) / 3 {
            self.stop(thread);
            self.start_timer(os::thread_id());
            self.dormant.set(false);
            thread.shared.counters.threads_on_timer.fetch_add(1, Relaxed);
            return;
        }
        // A short random delay shifts the program against the fixed period, so that the two cannot stay in step.
        let until = os::now() + self.below(self.period.get() / 25);
        while os::now() < until {}
    }
}
