//! Measures what a perf sample costs on this machine, by sampling a loop that does nothing but read the clock.
//!
//! It runs in the launcher, before the program starts.

use crate::os::{self, perf};
use crate::{MICROSECOND, MILLISECOND, Nanos};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU64};

/// It costs the same as the sampling signal, and a stray one is harmless.
const SIGNAL: libc::c_int = libc::SIGURG;
const PERIOD: Nanos = 120 * MICROSECOND;
const SAMPLES: usize = 31;

static CLOCK: AtomicI32 = AtomicI32::new(-1);
static ENTRY: AtomicU64 = AtomicU64::new(0);
static EXIT: AtomicU64 = AtomicU64::new(0);

/// The values of the like-named [`crate::shared::Settings`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Costs {
    /// What a sample costs outside its handler.
    pub sample: Nanos,
    /// How much less than the programmed period a thread runs between two samples.
    pub lead: Nanos,
}

extern "C" fn on_signal(_: libc::c_int) {
    ENTRY.store(os::now(), SeqCst);
    let _ = perf::set_period(CLOCK.load(SeqCst), PERIOD);
    EXIT.store(os::now(), SeqCst);
}

fn median(mut values: Vec<Nanos>) -> Nanos {
    values.sort_unstable();
    values.get(values.len() / 2).copied().unwrap_or(0)
}

/// What a wrapper adds to a stretch outside its own readings of the clock: about one reading, and as much again for
/// the way in and out.
pub fn wrapper_cost() -> Nanos {
    os::find_clock();
    2 * cost_of(os::now)
}

/// What it takes to read a thread's CPU clock.
pub fn slow_reading_cost() -> Nanos {
    cost_of(os::timer::cpu_time)
}

fn cost_of(read: fn() -> Nanos) -> Nanos {
    const READINGS: Nanos = 16;
    let batch = |_| {
        let start = os::now();
        (0..READINGS).for_each(|_| _ = read());
        os::now() - start
    };
    median((0..SAMPLES).map(batch).collect()) / READINGS
}

/// Takes a few milliseconds. Fails with the `errno` of the kernel's refusal, or `ETIMEDOUT` if no sample arrives.
pub fn measure() -> Result<Costs, libc::c_int> {
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    os::find_clock();
    // SAFETY: the handler only reads clocks and stores atomics.
    let handler = unsafe { libc::signal(SIGNAL, on_signal as *const () as usize) };
    let mask = os::change_signal_mask(libc::SIG_UNBLOCK, os::bit(SIGNAL));
    let costs = perf::open_clock(os::thread_id(), SIGNAL, PERIOD).and_then(|clock| {
        CLOCK.store(clock, SeqCst);
        let costs = observe();
        CLOCK.store(-1, SeqCst);
        os::close(clock);
        costs
    });
    os::change_signal_mask(libc::SIG_SETMASK, mask);
    // SAFETY: puts back what was there, which in a launcher is the default or ignoring.
    unsafe { libc::signal(SIGNAL, handler) };
    costs
}

fn observe() -> Result<Costs, libc::c_int> {
    let (mut costs, mut runs) = (Vec::with_capacity(SAMPLES), Vec::with_capacity(SAMPLES));
    let give_up = os::timer::cpu_time() + 200 * MILLISECOND;
    let (mut resumed, mut seen) = (os::now(), EXIT.load(SeqCst));
    let mut last = resumed;
    while costs.len() < SAMPLES {
        let now = os::now();
        let exit = EXIT.load(SeqCst);
        if exit != seen {
            let after = os::now();
            let stopped = if now < ENTRY.load(SeqCst) { now } else { last };
            costs.push((after - stopped).saturating_sub(exit.saturating_sub(ENTRY.load(SeqCst))));
            // A period that ends while the clock is read by a system call raises no signal.
            runs.push((stopped.saturating_sub(resumed) + PERIOD / 2) % PERIOD + PERIOD / 2);
            (resumed, seen) = (after, exit);
        } else if now.saturating_sub(resumed) > 50 * MILLISECOND && os::timer::cpu_time() > give_up {
            return Err(libc::ETIMEDOUT);
        }
        last = now.max(resumed);
    }
    Ok(Costs { sample: median(costs), lead: PERIOD.saturating_sub(median(runs)) })
}
