//! Arms a thread's sources of samples, and works out how much time each sample stands for and what it cost.
//!
//! A CPU-time timer samples every thread at the kernel's tick. While a thread needs finer samples and perf events are
//! allowed, a perf clock samples its user mode at a varying period, and ticks count only in the kernel.

use super::step::Step;
use crate::motion::Grain;
use crate::os::descriptors::Parked;
use crate::os::timer::{self, CpuTimer};
use crate::os::{SIGNAL, perf};
use crate::shared::Shared;
use crate::{MICROSECOND, MILLISECOND, Nanos, notes, os};
use libc::c_int;
use rand::{Rng, SeedableRng};
use rand_xoshiro::SplitMix64;
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

/// Five times as long as the kernel runs a task-clock timer at the least.
const SHORTEST_PERIOD: Nanos = 50 * MICROSECOND;
/// Rare enough to cost nothing, yet a coordinator that was only suspended is noticed when it is back.
const DORMANT_PERIOD: Nanos = 100 * MILLISECOND;
/// Any interval below a tick makes the timer fire at every tick.
const EVERY_TICK: Nanos = 20 * MICROSECOND;
/// A signal this soon after a handler was raised by, or during, that handler.
const ECHO: Nanos = 20 * MICROSECOND;
/// What delivering and returning from a signal costs when the tick has interrupted the thread anyway.
const TICK_SIGNAL_COST: Nanos = 3 * MICROSECOND;
/// A program that keeps closing the clock's descriptor is left with the timer after this many.
const MOST_OPENINGS: u8 = 4;
/// A clock stops after this many signals until it is restarted, so that they cannot pile up while they are blocked.
const SIGNALS_IN_A_ROW: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Perf,
    /// The same, and the clock has stopped.
    LastOfPerf,
    Timer,
}

impl Source {
    /// What raised a signal, unless it is no sample.
    pub fn of(info: &libc::siginfo_t) -> Option<Source> {
        // The codes of a signal from a descriptor.
        const POLL_IN: c_int = 1;
        const POLL_HUP: c_int = 6;
        match info.si_code {
            POLL_IN => Some(Source::Perf),
            POLL_HUP => Some(Source::LastOfPerf),
            // SAFETY: a timer's signal carries a value.
            libc::SI_TIMER if unsafe { info.si_value() }.sival_ptr as usize == timer::COOKIE => Some(Source::Timer),
            _ => None,
        }
    }
}

/// What one signal means.
#[derive(Default)]
pub(crate) struct Reading {
    /// The program's time that it stands for; 0 if none.
    pub weight: Nanos,
    /// What it cost outside the handler.
    pub cost: Nanos,
    /// The part of that which the clock's earlier interruptions cost.
    pub arrears: Nanos,
    pub grain: Grain,
}

pub(crate) struct Sampler {
    shared: &'static Shared,
    parked: &'static Parked,
    timer: &'static CpuTimer,
    /// Only ticks in user mode count.
    in_user_mode: bool,
    interval: Cell<Nanos>,
    random: Cell<u64>,
    /// The clock's period; 0 while it is stopped.
    period: Cell<Nanos>,
    openings: Cell<u8>,
    /// The clock has sent all the signals that it was allowed.
    is_spent: Cell<bool>,
    is_held: Cell<bool>,
    /// When the clock was last restarted; without it, when the last handler ended.
    armed_at: Cell<Nanos>,
    /// The time of the ticks so far: with the clock running, of those in the kernel.
    counted: Cell<Nanos>,
    /// Where only ticks in user mode count, the time of the others so far.
    in_kernel: Cell<Nanos>,
    step: Cell<Step>,
    pub wants_clock: Cell<bool>,
    /// The next period is to be as short as will do.
    pub hurries: Cell<bool>,
    /// How long the deepest of its latest stacks took to unwind. A thread with deep ones is sampled less often.
    unwinding: Cell<Nanos>,
}

impl Sampler {
    pub fn new(shared: &'static Shared, parked: &'static Parked, timer: &'static CpuTimer) -> Sampler {
        Sampler {
            shared,
            parked,
            timer,
            in_user_mode: shared.settings.user_ticks_only.load(Relaxed) != 0,
            is_spent: Cell::default(),
            is_held: Cell::default(),
            in_kernel: Cell::default(),
            interval: Cell::default(),
            random: Cell::default(),
            period: Cell::default(),
            openings: Cell::default(),
            armed_at: Cell::default(),
            counted: Cell::default(),
            step: Cell::default(),
            wants_clock: Cell::default(),
            hurries: Cell::default(),
            unwinding: Cell::default(),
        }
    }

    /// Within a quarter of the mean: wide enough not to lock onto a loop, narrow enough to stay nearly systematic.
    fn varied(&self, mean: Nanos) -> Nanos {
        self.random.set(SplitMix64::seed_from_u64(self.random.get()).next_u64());
        mean - mean / 4 + self.random.get() % (mean / 2).max(1)
    }

    pub fn unwound_in(&self, taken: Nanos) {
        self.unwinding.set(cost_of_unwinding(self.unwinding.get(), taken));
    }

    /// Whether its perf clock is running.
    pub fn has_clock(&self) -> bool {
        self.period.get() != 0
    }

    /// The time of the ticks that are its to sample: beside a clock, only those in the kernel.
    fn ticks(&self) -> Nanos {
        match (self.has_clock(), self.in_user_mode) {
            (false, false) => timer::all_ticks(),
            (false, true) => timer::user_ticks(),
            (true, false) => timer::kernel_ticks(),
            (true, true) => 0,
        }
    }

    /// Starts afresh in a forked child.
    pub fn forget(&self) {
        self.period.set(0);
        self.openings.set(0);
        self.step.take();
    }

    /// Stops the clock and keeps it from starting, or lets it start again.
    pub fn hold_clock(&self, is_held: bool) {
        self.is_held.set(is_held);
        if is_held {
            os::without_signals(|| self.rearm(&Reading::default(), true));
        }
    }

    /// Has a timer that was made rare, while nobody was watching, fire at each tick again.
    #[inline(always)]
    pub fn revive(&self) {
        if self.interval.get() == DORMANT_PERIOD {
            os::without_signals(|| self.rearm(&Reading::default(), true));
        }
    }

    /// Call after a wait. Starts the clock of a thread that the ticks do not do justice to, since none may ever come.
    /// Returns whether it has judged that, which it does about ten times a second of running.
    #[inline(always)]
    pub fn check_step(&self, cpu_time: Nanos) -> bool {
        let mut step = self.step.get();
        let has_judged = step.observe(cpu_time, self.shared.settings.tick.load(Relaxed), timer::all_ticks);
        self.step.set(step);
        if has_judged && step.disagreements > 0 && !self.has_clock() {
            os::without_signals(|| self.rearm(&Reading::default(), true));
            if !self.has_clock() && step.disagreements == 3 {
                self.shared.counters.threads_in_step.fetch_add(1, Relaxed);
            }
        }
        has_judged
    }

    /// Starts the timer. A clock takes far longer to set up, and waits for the first tick.
    pub fn start(&self) {
        let tid = os::thread_id();
        self.random.set(os::now() ^ u64::from(tid) << 40);
        self.period.set(0);
        self.armed_at.set(0);
        self.counted.set(self.ticks());
        self.in_kernel.set(if self.in_user_mode { timer::kernel_ticks() } else { 0 });
        self.interval.set(EVERY_TICK);
        if self.timer.start(tid, SIGNAL, EVERY_TICK, self.in_user_mode).is_err() {
            self.shared.counters.threads_unsampled.fetch_add(1, Relaxed);
        }
    }

    pub fn stop(&self) {
        // While the timer runs, a signal may open the clock anew.
        self.timer.stop();
        self.period.set(0);
        self.parked.vacate();
    }

    pub fn read(&self, source: Source, entry: Nanos) -> Reading {
        let settings = &self.shared.settings;
        let interval = entry.saturating_sub(self.armed_at.get());
        self.is_spent.set(self.is_spent.get() || source == Source::LastOfPerf);
        if self.in_user_mode && source == Source::Timer {
            let total = timer::kernel_ticks();
            self.shared.counters.kernel_time.fetch_add(total.saturating_sub(self.in_kernel.replace(total)), Relaxed);
        }
        let tick = |grain| {
            let ticks = self.ticks();
            let weight = ticks.saturating_sub(self.counted.replace(ticks));
            let is_void = interval < ECHO || self.interval.get() == DORMANT_PERIOD;
            Reading { weight: if is_void { 0 } else { weight }, cost: TICK_SIGNAL_COST, arrears: 0, grain }
        };
        if !self.has_clock() {
            // The part of a tick that the last handler took is no time of the program's.
            let reading = tick(Grain::Coarse);
            return Reading { weight: reading.weight.min(interval), ..reading };
        }
        let usual_cost = settings.sample_cost.load(Relaxed);
        let ran = self.period.get().saturating_sub(settings.sample_lead.load(Relaxed));
        let on_time = (ran..ran + 3 * usual_cost).contains(&interval);
        // A tick that fell in the delivery of a sample is the profiler's, and its signal swallows the sample's.
        if let Some(reading) = (source == Source::Timer).then(|| tick(Grain::Kernel)).filter(|_| !on_time) {
            // The clock has interrupted the kernel all the while, with no signal to show for it.
            let arrears = (reading.weight / self.period.get().max(1)).min(64) * usual_cost;
            return Reading { cost: reading.cost + arrears, arrears, ..reading };
        }
        // Periods that ended in the kernel raised no signal, and their time is not this sample's.
        let (weight, cost) = match () {
            // The program has not run since the last handler.
            () if interval < ECHO => (0, interval),
            () if interval < ran => (0, TICK_SIGNAL_COST),
            () if on_time => (ran, interval - ran),
            () => (ran, usual_cost),
        };
        Reading { weight, cost, arrears: 0, grain: Grain::Fine }
    }

    /// Starts the next period, as the last act of a handler.
    pub fn rearm(&self, reading: &Reading, has_padded: bool) {
        let (settings, board) = (&self.shared.settings, &self.shared.board);
        let dormant = board.is_abandoned(os::now());
        if crate::run::IS_DORMANT.load(Relaxed) != dormant {
            crate::run::IS_DORMANT.store(dormant, Relaxed);
        }
        let interval = if dormant {
            DORMANT_PERIOD
        } else {
            (50 * self.unwinding.get() / MILLISECOND * MILLISECOND).max(EVERY_TICK)
        };
        if self.interval.replace(interval) != interval {
            self.timer.set_interval(interval);
        }
        let is_wanted = (self.wants_clock.get() && board.is_slowed())
            || self.step.get().disagreements > 0
            || settings.always_fine.load(Relaxed) != 0;
        let is_wanted = is_wanted
            && !dormant
            && !self.is_held.get()
            && settings.use_perf.load(Relaxed) != 0
            && self.timer.is_running();
        let was_running = self.has_clock();
        if is_wanted
            && was_running
            && !has_padded
            && !self.is_spent.get()
            && (reading.grain != Grain::Fine || reading.weight == 0)
        {
            return;
        }
        if is_wanted {
            self.restart_clock();
        } else if self.period.take() != 0 {
            self.parked.get().inspect(|&fd| perf::set_running(fd, false));
        }
        if dormant && self.parked.vacate() {
            self.openings.set(0);
        }
        if !(was_running && self.has_clock()) {
            self.counted.set(self.ticks());
        }
        self.armed_at.set(os::now());
    }

    fn restart_clock(&self) {
        let settings = &self.shared.settings;
        let period = match self.hurries.take() {
            true => settings.sample_lead.load(Relaxed).min(MILLISECOND) + 2 * ECHO,
            false => self.varied(
                settings.period.load(Relaxed).max(20 * self.unwinding.get()).clamp(SHORTEST_PERIOD, crate::SECOND),
            ),
        };
        if !self.has_clock() && !self.is_perf_harmless() {
            return;
        }
        let was_stopped = self.period.replace(period) == 0;
        let restart = |fd| {
            if self.is_spent.take() {
                perf::allow(fd, SIGNALS_IN_A_ROW);
            } else if was_stopped {
                perf::set_running(fd, true);
            }
            perf::set_period(fd, period).is_ok()
        };
        if !self.parked.get().is_some_and(restart) && !self.open_clock().is_some_and(restart) {
            self.period.set(0);
        }
    }

    /// A seccomp filter that came by a bare instruction, or from a program that was not profiled, has not been tried, and
    /// may kill for a perf event. All signals must be blocked.
    #[inline(never)]
    fn is_perf_harmless(&self) -> bool {
        if self.openings.get() >= MOST_OPENINGS && self.parked.get().is_none() {
            return false;
        }
        let count = os::descriptors::borrowing(os::filters::count);
        let is_harmless = count.is_none_or(|count| count <= self.shared.counters.tried_filters.load(Relaxed));
        if !is_harmless {
            [libc::SYS_perf_event_open, libc::SYS_ioctl, libc::SYS_process_vm_readv].into_iter().for_each(os::forbid);
            forgo_perf(
                self.shared,
                "A process has a seccomp filter that the profiler could not read, so from then on the run sampled only with the CPU-time timer. For finer samples, start the profiler inside that sandbox, or run without it.",
            );
        }
        is_harmless
    }

    /// All signals must be blocked.
    fn open_clock(&self) -> Option<c_int> {
        self.parked.vacate();
        (self.openings.get() < MOST_OPENINGS).then_some(())?;
        self.openings.set(self.openings.get() + 1);
        let open = || {
            let fd = perf::open_clock(os::thread_id(), SIGNAL, DORMANT_PERIOD).ok()?;
            self.is_spent.set(true);
            self.parked.park(fd);
            os::close(fd);
            self.parked.get()
        };
        os::descriptors::borrowing(open).or_else(|| {
            self.openings.set(MOST_OPENINGS);
            self.shared.counters.threads_on_timer.fetch_add(1, Relaxed);
            None
        })
    }
}

/// Has no thread of the run start a perf clock any more, and gives the report this `warning` if any would have.
pub(crate) fn forgo_perf(shared: &Shared, warning: &str) {
    shared.settings.perf_is_forbidden.store(1, Relaxed);
    if shared.settings.use_perf.swap(0, Relaxed) != 0 {
        notes::warn(warning);
    }
}

/// The cost that sets the period, after one more unwinding.
///
/// The first unwinding through any code is slow, so it takes several to raise it. It falls far more slowly, since a period
/// that depended on where the last sample fell would favour the code that comes after a shallow stack.
fn cost_of_unwinding(before: Nanos, taken: Nanos) -> Nanos {
    taken.max(before - before / 16).min(before * 4 + 4 * MICROSECOND)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_period_follows_lasting_depth_and_no_single_stack() {
        let (deep, shallow) = (300 * MICROSECOND, 2 * MICROSECOND);
        let after = |before, taken, times| std::iter::repeat_n(taken, times).fold(before, cost_of_unwinding);
        assert!(after(shallow, deep, 1) < deep / 20);
        assert_eq!(after(shallow, deep, 5), deep);
        assert!(after(deep, shallow, 1) > deep * 9 / 10);
        assert_eq!(after(deep, shallow, 100), shallow);
    }
}
