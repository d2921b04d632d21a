//! Makes a call with a time limit last until that limit on the program's clock.
//!
//! The kernel counts real time, and the tempo may change during the call. So the call is made in slices, none of which can
//! outlast the limit. Nothing here needs the thread to be profiled.

use crate::motion::{BESIDE, Expiry, Sleep};
use crate::shared::Clock;
use crate::thread::{self, Readings, Thread};
use crate::{MILLISECOND, Nanos, SECOND, clock, os, run};
use libc::{clockid_t, timespec};
use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// A watchdog waits at least this long between two looks.
const LONG_WAIT: Nanos = 100 * MILLISECOND;

/// Whether this program has read a monotonic clock through the C library.
pub(crate) static HAS_READ_CLOCK: AtomicBool = AtomicBool::new(false);

/// How long a call may wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// For ever, or for a time that the call will refuse.
    None,
    /// So long.
    Length(Nanos),
    /// Until this time on this clock.
    Until(clockid_t, Nanos),
}

/// What is left of a call's limit.
#[derive(Debug, Default)]
pub struct Countdown {
    /// Whether the call waits for nothing else.
    is_sleep: bool,
    /// The clock on which it takes a deadline, if it does.
    until: Option<clockid_t>,
    /// When it began and when it ends, on the program's clock. Nothing if the kernel's own count stands.
    span: Cell<Option<(Nanos, Nanos)>>,
    /// The clock's lag at the start.
    lag: Cell<Nanos>,
    /// What an experiment takes off it.
    spared: Cell<Nanos>,
    /// When the present slice ends in real time, and when the first did if there has been another.
    rings_at: Cell<Nanos>,
    first_rang_at: Cell<Option<Nanos>>,
    follows_reading: bool,
}

/// When a deadline on a monotonic `clock` comes, in the time of [`clock::now`]. A program that has never asked the C library for
/// the time has its deadlines from the kernel.
pub fn due_of(clock: clockid_t, deadline: Nanos) -> Nanos {
    let own = Some(os::programs_time(clock)).filter(|&own| deadline > own && !HAS_READ_CLOCK.load(Relaxed));
    let reading = own.unwrap_or_else(|| clock::programs_time(clock));
    clock::now().saturating_add(deadline).saturating_sub(reading)
}

/// The thread's reading of the calendar, if it has just made one. One in whole seconds is that old at most.
fn fresh_calendar(readings: &Readings) -> Option<Nanos> {
    let reading = Some(readings.of_calendar.take()).filter(|&reading| reading != 0)?;
    let age = os::programs_time(libc::CLOCK_REALTIME).saturating_sub(reading);
    (age < MILLISECOND + if reading.is_multiple_of(SECOND) { SECOND } else { 0 }).then_some(reading)
}

/// Whether a wait for `length` is to end at a calendar time.
fn is_until_calendar_time(readings: &Readings, length: Nanos, is_timing: bool) -> bool {
    let mut calendar = readings.calendar.get();
    let holds = fresh_calendar(readings).is_some_and(|reading| calendar.holds_length(reading, length, is_timing));
    readings.calendar.set(calendar);
    holds
}

/// When a timeout on the calendar's `clock` is due on the program's, if it stands for a delay.
fn due_of_delay(readings: Option<&Readings>, clock: clockid_t, end: Nanos) -> Option<Nanos> {
    let due = |reading: Option<Nanos>| {
        // The delay counts from the reading, and the clock may have been slow since.
        let (now, drag) = (os::programs_time(clock), clock::get().map(Clock::usual_drag).unwrap_or_default());
        let lost = reading.map_or(0, |reading| drag.lost(now.saturating_sub(reading)));
        clock::now().saturating_add(end.saturating_add(lost).saturating_sub(now))
    };
    let Some(readings) = readings else { return Some(due(None)) };
    // A thread that is woken in vain waits for the same deadline again.
    if readings.deadline.get().0 != end {
        let is_origin = |&reading: &Nanos| reading % MILLISECOND != 0 && reading % MILLISECOND == end % MILLISECOND;
        let origin = Some(readings.of_calendar.get()).filter(is_origin);
        let (mut calendar, reading) = (readings.calendar.get(), fresh_calendar(readings).or(origin));
        readings.deadline.set((end, (!calendar.holds_deadline(reading, end)).then(|| due(reading))));
        readings.calendar.set(calendar);
    }
    readings.deadline.get().1
}

impl Countdown {
    /// That of a call which something else may end first.
    #[inline(always)]
    pub fn timeout(limit: Limit) -> Countdown {
        if matches!(limit, Limit::None | Limit::Length(0)) {
            Countdown::default()
        } else {
            Countdown::new(limit, false)
        }
    }

    /// That of a sleep.
    #[inline(always)]
    pub fn sleep(limit: Limit) -> Countdown {
        Countdown::new(limit, true)
    }

    #[inline(never)]
    fn new(limit: Limit, is_sleep: bool) -> Countdown {
        if clock::get().is_none() || thread::keeps_kernels_clock() {
            return Countdown::default();
        }
        let readings = Thread::current().map(|thread| &thread.readings);
        let countdown = Countdown::after(readings, limit, is_sleep);
        if readings.is_some_and(|readings| readings.knows_calendar.get())
            && countdown.span.get().is_some_and(|(began, due)| due.saturating_sub(began) >= LONG_WAIT)
        {
            run::shared()
                .map(|shared| &shared.counters.watches_calendar)
                .filter(|flag| flag.load(Relaxed) == 0)
                .inspect(|flag| flag.store(1, Relaxed));
        }
        countdown
    }

    fn after(readings: Option<&Readings>, limit: Limit, is_sleep: bool) -> Countdown {
        let reading = readings.and_then(|readings| readings.monotonic.take());
        let is_beside = |(clock, time)| clock::programs_time(clock).saturating_sub(time) < BESIDE;
        let follows_reading = is_sleep && reading.is_some_and(is_beside);
        let mut countdown = Countdown { is_sleep, follows_reading, ..Countdown::default() };
        let due = match limit {
            Limit::None => None,
            Limit::Length(length) => {
                if !readings.is_some_and(|readings| is_until_calendar_time(readings, length, reading.is_some())) {
                    countdown.start(|began| began.saturating_add(length));
                }
                return countdown;
            }
            Limit::Until(clock, deadline) if clock::is_monotonic(clock) => {
                // Python and Java wait so, whatever the caller has worked the length out from.
                let length = reading.and_then(|(_, time)| deadline.checked_sub(time));
                match readings.zip(length) {
                    Some((readings, length)) if is_until_calendar_time(readings, length, false) => {
                        let left = deadline.saturating_sub(clock::programs_time(clock));
                        countdown.until = Some(clock);
                        countdown.rings_at.set(os::now().saturating_add(left));
                        return countdown;
                    }
                    _ => Some(due_of(clock, deadline)),
                }
            }
            Limit::Until(clock, end) => {
                (clock::is_calendar(clock) && !is_sleep).then(|| due_of_delay(readings, clock, end)).flatten()
            }
        };
        if let (Some(due), Limit::Until(clock, _)) = (due, limit) {
            countdown.until = Some(clock);
            countdown.start(|_| due);
        }
        countdown
    }

    /// That of a call with a limit of `length` which the kernel has run out already, and which began at this real time and lag.
    pub fn resumed(length: Nanos, (real, lag): (Nanos, Nanos)) -> Countdown {
        let (countdown, began) = (Countdown::default(), real.wrapping_sub(lag));
        countdown.span.set(Some((began, began.saturating_add(length))));
        countdown.lag.set(lag);
        countdown
    }

    fn start(&self, due: impl FnOnce(Nanos) -> Nanos) {
        let (real, pace) = clock::pace();
        let began = real.wrapping_sub(pace.lag_at(real));
        let due = due(began);
        self.span.set(Some((began, due)));
        self.lag.set(pace.lag_at(real));
        self.rings_at.set(real.saturating_add(due.saturating_sub(began)));
    }

    /// Counts a length from now, since the call has not been made yet.
    pub(crate) fn restart(&self) {
        if let Some((began, due)) = self.span.get().filter(|_| self.until.is_none()) {
            self.start(|now| now.saturating_add(due - began));
        }
    }

    /// The sleep that it counts, unless it is none or ends by the calendar.
    pub(crate) fn as_sleep(&self, first_reading: Option<Nanos>) -> Option<Sleep> {
        let (began, due) = self.span.get().filter(|_| self.is_sleep)?;
        Some(Sleep { began, due: due.max(began), follows_reading: self.follows_reading, first_reading })
    }

    pub(crate) fn spare(&self, time: Nanos) {
        self.spared.set(time);
    }

    fn due(&self) -> Option<Nanos> {
        self.span.get().map(|(_, due)| due.saturating_sub(self.spared.get()))
    }

    /// Whether it is counted on the program's clock, so that the call may be made again.
    pub fn is_counted(&self) -> bool {
        self.span.get().is_some()
    }

    /// Whether the kernel's time for the present slice is up.
    pub fn has_rung(&self) -> bool {
        self.is_counted() && os::now() >= self.rings_at.get()
    }

    /// What is left on the program's clock, unless the kernel's own count stands.
    pub fn left(&self) -> Option<Nanos> {
        self.span.get().map(|(_, due)| due.saturating_sub(clock::now()))
    }

    /// The real time at which the call was first left and made again.
    pub fn interrupted_at(&self) -> Option<Nanos> {
        self.first_rang_at.get()
    }

    /// The real time at which its last slice ended, if that was before the limit. The call may have returned much later.
    pub fn rang_early_at(&self) -> Option<Nanos> {
        self.expiry().filter(|expiry| expiry.short > 0).map(|expiry| expiry.rang_at)
    }

    /// How it ran out, unless the kernel's own count stood.
    pub(crate) fn expiry(&self) -> Option<Expiry> {
        let ((real, pace), rang_at) = (clock::pace(), self.rings_at.get());
        let past = real.wrapping_sub(pace.lag_at(real)).saturating_sub(self.due()?);
        let short = real.saturating_sub(pace.drag_at(real).stretched(past)).saturating_sub(rang_at);
        Some(Expiry { rang_at, short, is_absolute: self.until.is_some() })
    }

    /// The limit for the next slice, as the call takes it. Nothing if the time is up, or the kernel's own count is right.
    #[inline(never)]
    fn next_slice(&self) -> Option<timespec> {
        let (real, pace) = clock::pace();
        let lag = pace.lag_at(real);
        let left = self.due()?.checked_sub(real.wrapping_sub(lag)).filter(|&left| left > 0 && lag > 0)?;
        let slice = pace.slice(real, left);
        self.rings_at.set(real.saturating_add(slice));
        Some(os::to_timespec(self.until.map_or(0, os::programs_time).saturating_add(slice)))
    }

    fn first_slice(&self) -> Option<timespec> {
        let clock = self.until?;
        let by_calendar = || os::programs_time(clock).saturating_add(self.rings_at.get().saturating_sub(os::now()));
        if self.is_counted() { self.next_slice() } else { Some(os::to_timespec(by_calendar())) }
    }

    /// Makes `call`, first with `None` for the program's own limit unless that is a deadline which has moved. While it
    /// `has_expired` too early, it is made again with a new limit of the same sort.
    #[inline(always)]
    pub fn run<T>(&self, call: impl FnMut(Option<&timespec>) -> T, has_expired: impl Fn(&T) -> bool) -> T {
        self.run_with(call, has_expired, || {})
    }

    #[inline(always)]
    pub(crate) fn run_with<T>(
        &self,
        mut call: impl FnMut(Option<&timespec>) -> T,
        has_expired: impl Fn(&T) -> bool,
        between_slices: impl Fn(),
    ) -> T {
        let (errno, mut slice) = (os::errno(), self.first_slice());
        loop {
            let result = call(slice.as_ref());
            if !self.is_counted() || !has_expired(&result) || !self.goes_on() {
                return result;
            }
            between_slices();
            let rang_at = self.rings_at.get();
            slice = self.next_slice();
            if slice.is_none() {
                return result;
            }
            self.first_rang_at.set(self.first_rang_at.get().or(Some(rang_at)));
            os::set_errno(errno);
        }
    }

    /// Where the clock has lost nothing, the kernel's word stands, or that of a library which fakes the time.
    #[inline(never)]
    fn goes_on(&self) -> bool {
        let (real, pace) = clock::pace();
        let lag = pace.lag_at(real);
        (lag != self.lag.get() || self.interrupted_at().is_some())
            && self.due().is_some_and(|due| due > real.wrapping_sub(lag))
    }
}
