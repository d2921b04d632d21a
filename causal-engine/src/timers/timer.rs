//! One timer of the program's: translates its settings, and sets it anew.

use super::Name;
use crate::cpu_time::Whose;
use crate::motion::{Drag, Expiries, Moment, Schedule};
use crate::os::expiry::{self, Handle, Setting};
use crate::{MICROSECOND, Nanos, clock, countdown, os};
use libc::{c_int, clockid_t};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU64};

/// A timer is left alone this close to an expiry, while its signal or its reader may be on the way.
pub(super) const GUARD: Nanos = 200 * MICROSECOND;

/// The timerfd whose unread expiries were last taken, to be given back, and when.
static TAKEN: (AtomicI32, AtomicU64) = (AtomicI32::new(-1), AtomicU64::new(0));

fn take_expiries(fd: c_int) -> u64 {
    TAKEN.0.store(fd, SeqCst);
    TAKEN.1.store(os::now(), SeqCst);
    expiry::take_expiries(fd)
}

/// Whether those of `fd` were taken at about this real time, or later.
pub(super) fn were_taken_since(fd: c_int, time: Nanos) -> bool {
    TAKEN.0.load(SeqCst) == fd && TAKEN.1.load(SeqCst).saturating_add(10 * GUARD) > time
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Timer {
    pub name: Name,
    handle: Option<Handle>,
    /// Unknown for a timerfd that came from elsewhere.
    clock: Option<clockid_t>,
    /// What it sends to the process, or its negative if another timer sends that too, so that a pending one may be either's.
    signal: c_int,
    /// Nothing while it is stopped, or runs by the calendar.
    pub schedule: Option<Schedule>,
    /// The drag that it was set for, and the clock's own then.
    tempo: [Drag; 2],
}

/// A schedule that has just been made.
pub(super) struct Plan {
    schedule: Schedule,
    now: Moment,
    drag: Drag,
    clock: clockid_t,
}

impl Plan {
    /// What the kernel must be told, unless the program's own setting will do.
    pub fn in_place(&self, is_absolute: bool) -> Option<Setting> {
        let is_own = self.drag == Drag::NONE && (!is_absolute || self.now.kernel == self.now.program);
        (!is_own).then(|| self.setting(is_absolute.then(|| os::programs_time(self.clock))))
    }

    /// It is absolute if a reading of the timer's own clock is given.
    fn setting(&self, reading: Option<Nanos>) -> Setting {
        let Expiries { first, period } = self.schedule.armed;
        let value = reading.unwrap_or(0).saturating_add(first).saturating_sub(self.now.kernel);
        Setting { value: value.max(1), interval: period }
    }
}

impl Timer {
    pub fn new(name: Name, handle: Handle, clock: Option<clockid_t>, signal: c_int) -> Timer {
        // The keeper must name the clock of the thread that made the timer.
        let is_callers = |clock| clock == libc::CLOCK_THREAD_CPUTIME_ID || clock >> 2 == -1;
        let own = |clock: clockid_t| !(os::thread_id() as clockid_t) << 3 | if clock < 0 { clock & 7 } else { 6 };
        let clock = clock.map(|clock| if is_callers(clock) { own(clock) } else { clock });
        Timer { name, handle: Some(handle), clock, signal, schedule: None, tempo: [Drag::NONE; 2] }
    }

    /// One whose making was not seen.
    pub fn unknown(name: Name) -> Timer {
        let Name::Own(handle) = name else {
            return Timer { handle: None, ..Timer::new(name, Handle::Posix(0), None, 0) };
        };
        // The process's CPU clocks that count ticks: in user mode, and all of them.
        let clock = match handle {
            Handle::Interval(libc::ITIMER_VIRTUAL) => Some(!0 << 3 | 1),
            Handle::Interval(libc::ITIMER_PROF) => Some(!0 << 3),
            _ => None,
        };
        Timer::new(name, handle, clock, 0)
    }

    pub fn share_signal_with(&mut self, other: &mut Timer) {
        if self.signal.abs() == other.signal.abs() {
            (self.signal, other.signal) = (-self.signal.abs(), -self.signal.abs());
        }
    }

    /// What a forked child has of it.
    pub fn inherited(self) -> Option<Timer> {
        matches!(self.handle, Some(Handle::Descriptor(_))).then_some(Timer { schedule: None, ..self })
    }

    /// Its clock and whose time that counts, if it is a CPU clock of this process.
    fn cpu(&self) -> Option<(clockid_t, Whose)> {
        self.clock.and_then(|clock| Some((clock, Whose::of_clock(clock)?)))
    }

    fn now(&self) -> Moment {
        let (kernel, behind) = match self.cpu() {
            Some((clock, whose)) => (os::read_clock(clock), whose.padding_seen_by_any()),
            None => {
                let (real, pace) = clock::pace();
                (real, pace.lag_at(real))
            }
        };
        Moment { kernel, program: kernel.saturating_sub(behind) }
    }

    /// What a setting asks for. Nothing if it stops the timer, or goes by a clock that is not slowed.
    pub fn asked(&self, Setting { value, interval: period }: Setting, is_absolute: bool) -> Option<Expiries> {
        let clock =
            self.clock.unwrap_or_else(|| if is_absolute { clock::of_deadline(value) } else { libc::CLOCK_MONOTONIC });
        let first = match (is_absolute, self.cpu().is_some()) {
            (true, true) => value,
            (true, false) => clock::is_monotonic(clock).then(|| countdown::due_of(clock, value))?,
            (false, is_cpu) => (is_cpu || clock >= 0).then(|| self.now().program.saturating_add(value))?,
        };
        (value > 0).then_some(Expiries { first, period })
    }

    pub fn plan(&mut self, asked: Expiries, tempo: [Drag; 2]) -> Plan {
        let now = self.now();
        let schedule = Schedule::new(asked, now, tempo[0]);
        (self.schedule, self.tempo) = (Some(schedule), tempo);
        Plan { schedule, now, drag: tempo[0], clock: self.clock.unwrap_or(libc::CLOCK_MONOTONIC) }
    }

    /// What the program is told in place of the kernel's word.
    pub fn shown(&self, own: Setting) -> Setting {
        match self.schedule {
            Some(schedule) if own.value > 0 || own.interval > 0 => {
                Setting { value: schedule.left(self.now(), own.value), interval: schedule.asked.period }
            }
            _ => own,
        }
    }

    /// How long to wait before [`Self::set_anew`]; nothing if there is no need. A CPU clock's padding varies with the
    /// speedup, so in slow motion there always is.
    pub fn wait_to_set_anew(&self, tempo: [Drag; 2]) -> Option<Nanos> {
        let is_cpu = self.cpu().is_some();
        (tempo != self.tempo || (is_cpu && tempo[0] != Drag::NONE)).then_some(())?;
        let Setting { value, interval } = self.handle?.get().unwrap_or_default();
        let guard = if interval == 0 { GUARD } else { GUARD.min(interval / 4) };
        let is_near = value < guard || interval.checked_sub(value).is_some_and(|since| since < guard);
        Some(if is_near && value > 0 && !is_cpu { guard } else { 0 })
    }

    /// Sets it for another tempo, and forgets its schedule if it has run out or is no longer the same timer.
    pub fn set_anew(&mut self, tempo: [Drag; 2]) {
        let was = self.schedule.take();
        let Some((handle, schedule)) = self.handle.zip(was) else { return };
        // An interval timer counts in microseconds.
        let is_same = |own: &Setting| own.interval.abs_diff(schedule.armed.period) < MICROSECOND;
        let Some(own) = handle.get().ok().filter(|own| is_same(own) && (own.value > 0 || own.interval > 0)) else {
            return;
        };
        let fired = schedule.fired(self.now().kernel, own.value);
        let unread = if let Handle::Descriptor(fd) = handle { take_expiries(fd) } else { 0 };
        let Ok(own) = handle.swap(Setting::default(), false) else { return };
        // Setting a timerfd drops its expiries, and from Linux 6.13 on a POSIX timer's signal likewise. They come again.
        let seen = match handle {
            Handle::Descriptor(_) => fired.saturating_sub(unread),
            Handle::Posix(_) => {
                schedule.fired(self.now().kernel, own.value).saturating_sub(expiry::is_pending(self.signal).into())
            }
            Handle::Interval(_) => schedule.fired(self.now().kernel, own.value),
        };
        let Some(asked) = schedule.after(seen) else { return };
        let mut plan = self.plan(asked, tempo);
        let is_overdue = plan.schedule.armed.first <= plan.now.kernel;
        let clock = self.clock.filter(|_| is_overdue && !matches!(handle, Handle::Interval(_)));
        if clock.is_none() {
            plan.schedule = plan.schedule.not_before(plan.now.kernel);
        }
        let has_set = handle.swap(plan.setting(clock.map(os::read_clock)), clock.is_some()).is_ok();
        self.schedule = has_set.then_some(plan.schedule);
    }
}
