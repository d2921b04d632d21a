//! The monotonic clocks as the program sees them: the kernel's, less the time that slow motion has cost.
//!
//! A process keeps to the run's clock for as long as it lives, whether it is profiled or not.

use crate::motion::{Pace, Ticks};
use crate::shared::Clock;
use crate::{MILLISECOND, Nanos, os};
use libc::clockid_t;
use std::ffi::CStr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

static CLOCK: AtomicPtr<Clock> = AtomicPtr::new(std::ptr::null_mut());
/// The number of a spell that is known to have ended, so that a reading needs no second one to tell.
static ENDED: AtomicU64 = AtomicU64::new(0);
/// When a thread last woke from a wait in which a tick fell.
static WOKE_AT: AtomicU64 = AtomicU64::new(0);
/// As [`Clock::latest`], in this process.
static LATEST: [AtomicU64; 16] = [const { AtomicU64::new(0) }; 16];

/// The clock that this process keeps to.
#[inline(always)]
pub fn get() -> Option<&'static Clock> {
    // SAFETY: the pointer is null or comes from `keep_to`.
    unsafe { CLOCK.load(Acquire).as_ref() }
}

pub(crate) fn keep_to(clock: &'static Clock) {
    CLOCK.store(std::ptr::from_ref(clock).cast_mut(), Release);
}

/// The environment variable that tells a program how far its parent's clock was behind, in case the run has gone. Its value is
/// always so many hexadecimal digits, so that it can be changed in place.
pub const LAG_VARIABLE: (&CStr, usize) = (c"ROCPROFSYS_CAUSAL_LAG", 16);

/// The lag that it gives, if any.
pub(crate) fn inherited_lag() -> Option<Nanos> {
    // SAFETY: the name is a C string, and so is any value.
    let text = unsafe { CStr::from_ptr(libc::getenv(LAG_VARIABLE.0.as_ptr()).as_ref()?) };
    Nanos::from_str_radix(text.to_str().ok()?, 16).ok().filter(|&lag| lag > 0)
}

/// Keeps this process that far behind, though it is in no run.
pub(crate) fn keep_to_parents() {
    static OWN: Clock = Clock::new();
    if let Some(lag) = inherited_lag() {
        OWN.start_behind(lag);
        keep_to(&OWN);
    }
}

/// Whether `clock` is slowed.
#[inline(always)]
pub fn is_monotonic(clock: clockid_t) -> bool {
    use libc::{CLOCK_BOOTTIME, CLOCK_BOOTTIME_ALARM, CLOCK_MONOTONIC, CLOCK_MONOTONIC_COARSE, CLOCK_MONOTONIC_RAW};
    matches!(
        clock,
        CLOCK_MONOTONIC | CLOCK_MONOTONIC_RAW | CLOCK_MONOTONIC_COARSE | CLOCK_BOOTTIME | CLOCK_BOOTTIME_ALARM
    )
}

/// Whether it is the calendar's.
#[inline(always)]
pub fn is_calendar(clock: clockid_t) -> bool {
    matches!(clock, libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE | libc::CLOCK_REALTIME_ALARM | libc::CLOCK_TAI)
}

/// The clock of a deadline whose call does not name one. The two are decades apart.
pub fn of_deadline(deadline: Nanos) -> clockid_t {
    let distance = |&clock: &clockid_t| os::programs_time(clock).abs_diff(deadline);
    std::cmp::min_by_key(libc::CLOCK_MONOTONIC, libc::CLOCK_REALTIME, distance)
}

/// The real time, and the spell that holds then.
#[inline]
pub fn pace() -> (Nanos, Pace) {
    get().map_or_else(|| (os::now(), Pace::default()), Clock::now)
}

/// The run's time, less the lag.
#[inline]
pub fn now() -> Nanos {
    let (real, pace) = pace();
    real.wrapping_sub(pace.lag_at(real))
}

/// How far the clock was behind at a real time that has just been read.
#[inline]
pub fn lag_at(real: Nanos) -> Nanos {
    get().map_or(0, |clock| clock.paces().at(real).lag_at(real))
}

/// A reading of a monotonic clock.
#[derive(Clone, Copy, Debug)]
pub struct Shown {
    /// What the program is told.
    pub time: Nanos,
    /// How much less that is than the kernel's reading.
    pub lag: Nanos,
    /// The real time, or 0 if the clock has been found to keep that.
    pub slow_at: Nanos,
}

/// Reads a monotonic clock, whose own time `read` gives unless it fails.
#[inline(always)]
pub fn show(run: &Clock, clock: clockid_t, mut read: impl FnMut() -> Option<Nanos>) -> Option<Shown> {
    let is_coarse = clock == libc::CLOCK_MONOTONIC_COARSE;
    let is_runs = (clock == libc::CLOCK_MONOTONIC || is_coarse) && os::is_read_from_glibc();
    loop {
        let paces = run.paces();
        let has_ended = paces.number == ENDED.load(Relaxed);
        let before = if has_ended || (is_runs && !is_coarse) { Nanos::MAX } else { os::now() };
        let own = read()?;
        if run.number() != paces.number {
            continue;
        }
        if paces.number == 0 && !is_coarse {
            return Some(Shown { time: own, lag: 0, slow_at: 0 });
        }
        let real = if is_runs && (has_ended || !is_coarse) { os::on_runs_clock(own) } else { before };
        let is_over = paces.are_over(real);
        if is_over && !has_ended {
            ENDED.store(paces.number, Relaxed);
        }
        let mut time = own.saturating_sub(paces.at(real).lag_at(real));
        if is_coarse && is_runs && !is_over {
            let fine =
                own.wrapping_add(real.wrapping_sub(os::on_runs_clock(own))).saturating_sub(paces.at(real).lag_at(real));
            time = coarsened(run, fine, own);
        }
        if is_coarse || !is_runs {
            time = steadied(run, clock, time, is_coarse || !is_over);
        }
        return Some(Shown { time, lag: own.wrapping_sub(time), slow_at: if is_over { 0 } else { real } });
    }
}

/// What the coarse clock would read at the time `fine`, if the machine were as slow as the program. An event loop that
/// goes by it would otherwise wake more punctually than it does alone.
#[inline(never)]
fn coarsened(run: &Clock, fine: Nanos, own: Nanos) -> Nanos {
    Ticks(run.tick()).reading(fine, WOKE_AT.load(Relaxed), own)
}

/// Call in slow motion when a thread has been `blocked` for so long.
pub(crate) fn note_waking(blocked: Nanos) {
    let Some(run) = get() else { return };
    let woke_at = now().wrapping_sub(os::on_runs_clock(0));
    if Ticks(run.tick()).fell_in(blocked - run.usual_drag().lost(blocked), woke_at) {
        WOKE_AT.store(woke_at, Relaxed);
    }
}

/// `time`, or a later one that has been shown. It is noted if it `is_inexact`: its lag was that of a slightly different moment.
#[inline(always)]
fn steadied(run: &Clock, clock: clockid_t, time: Nanos, is_inexact: bool) -> Nanos {
    /// Two of the longest ticks. A process that is further ahead is in another time namespace.
    const MOST_AHEAD: Nanos = 20 * MILLISECOND;
    let floors = [&LATEST, &run.latest].map(|latest| &latest[clock as usize % 16]);
    let [own, any] = floors.map(|floor| floor.load(Relaxed));
    let shown = time.max(own).max(if any.saturating_sub(time) < MOST_AHEAD { any } else { 0 });
    for (floor, _) in
        floors.into_iter().zip([own, any]).filter(|&(_, known)| (is_inexact || shown > time) && shown > known)
    {
        floor.fetch_max(shown, Relaxed);
    }
    shown
}

/// What the program would read from a monotonic clock.
pub fn programs_time(clock: clockid_t) -> Nanos {
    let own = || os::programs_time(clock);
    get().and_then(|run| show(run, clock, || Some(own()))).map_or_else(own, |shown| shown.time)
}

/// Call in a process whose kernel clocks may differ from its parent's.
pub(crate) fn forget_readings() {
    LATEST.iter().filter(|latest| latest.load(Relaxed) != 0).for_each(|latest| latest.store(0, Relaxed));
}
