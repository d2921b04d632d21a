//! Keeps the program's timers to its clock: timerfds, POSIX timers, interval timers and `alarm`.
//!
//! The kernel runs them, set for the tempo in force. At a change of tempo the [`keeper`] sets them anew. Slow motion does
//! not begin before that has been done, so a timer can be late, as on any busy machine, and is never early.

mod keeper;
mod table;
mod timer;

pub use keeper::{dismiss_keeper, revive, without_keeper};

use crate::motion::Drag;
use crate::os::expiry::{Handle, Setting};
use crate::shared::{LONGEST_HOLD, Shared};
use crate::{Nanos, clock, os, run, thread};
use libc::{c_int, clockid_t};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use timer::Timer;

static SEND_SIGNALS: AtomicBool = AtomicBool::new(false);

/// A timer, as the program knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    /// By the kernel's own name for it.
    Own(Handle),
    /// By a `timer_t`, which the C library may have made a pointer.
    Library(usize),
}

/// Whether a signal that no peer sent may be a timer's.
pub fn send_signals() -> bool {
    SEND_SIGNALS.load(Relaxed)
}

/// Notes a new timer on `clock`, which sends `signal` unless that is 0.
pub fn created(name: Name, handle: Handle, clock: clockid_t, signal: c_int) {
    table::with(|table| table.put(Timer::new(name, handle, Some(clock), signal)));
}

/// Forgets one.
pub fn deleting(name: Name) {
    table::with(|table| table.remove(name));
}

/// Makes `call`, which sets a timer and returns how it stood. `call` gets `None` for the program's own setting, or else
/// one that is absolute if that is. Returns how the timer stood on the program's clock.
pub fn set(
    name: Name,
    new: Setting,
    is_absolute: bool,
    mut call: impl FnMut(Option<Setting>) -> Option<Setting>,
) -> Option<Setting> {
    if clock::get().is_none() || thread::keeps_kernels_clock() {
        return call(None);
    }
    if !matches!(name, Name::Own(Handle::Descriptor(_))) {
        SEND_SIGNALS.store(true, Relaxed);
    }
    let mut set = |timer: &mut Timer, is_kept: bool| {
        let (before, asked) = (*timer, timer.asked(new, is_absolute));
        let changed = asked.and_then(|asked| timer.plan(asked, tempo(is_kept)).in_place(is_absolute));
        let old = call(changed);
        match old {
            None => *timer = before,
            Some(_) if asked.is_none() => timer.schedule = None,
            Some(_) => {}
        }
        old.map(|old| before.shown(old))
    };
    let in_table = table::with(|table| {
        let is_kept = new.value == 0 || keeper::ensure();
        table.entry(name).map(|timer| set(timer, is_kept))
    });
    in_table.flatten().unwrap_or_else(|| set(&mut Timer::unknown(name), false))
}

/// Makes `call`, which reads a timer. Returns how it stands on the program's clock.
pub fn get(name: Name, mut call: impl FnMut() -> Option<Setting>) -> Option<Setting> {
    if clock::get().is_none_or(|clock| clock.number() == 0 && clock.drag_for_timers() == Drag::NONE)
        || thread::keeps_kernels_clock()
    {
        return call();
    }
    let mut get = |timer: &Timer| call().map(|own| timer.shown(own));
    table::with(|table| table.find(name).map(|timer| get(timer)))
        .flatten()
        .unwrap_or_else(|| get(&Timer::unknown(name)))
}

/// Call when a read of `fd` that began at this real time has found nothing. If the keeper may have been setting that timer
/// anew, waits for it, and returns how long the kernel may need to give the expiries back.
pub fn await_expiries(fd: c_int, began: Nanos) -> Option<Nanos> {
    timer::were_taken_since(fd, began).then(|| table::with(|_| timer::GUARD))?
}

/// The drag for which timers are to be set, and the clock's own. One that nobody will set anew must be ready for slow motion.
fn tempo(is_kept: bool) -> [Drag; 2] {
    let Some(run) = clock::get() else { return [Drag::NONE; 2] };
    let is_live = run::shared().is_some_and(|shared| !shared.board.is_dormant());
    let (now, pace) = run.now();
    [if is_kept || !is_live { run.drag_for_timers() } else { run.usual_drag() }, pace.drag_at(now)]
}

/// Leaves the timers at native speed for the next program, or for a process that shares them.
pub(crate) fn hand_over(shared: &Shared) {
    let hand_over = |table: &mut table::Table| {
        table.armed().for_each(|timer| timer.set_anew([Drag::NONE; 2]));
        table.armed().any(|timer| matches!(timer.name, Name::Own(Handle::Interval(_))))
    };
    if table::is_used() {
        dismiss_keeper();
        let has_interval_timer = table::with(hand_over) == Some(true);
        shared
            .processes
            .get(run::process())
            .inspect(|own| own.bequeaths_timer.store(has_interval_timer.into(), Relaxed));
    }
}

/// Takes over the interval timers of the process's last program.
pub(crate) fn inherit(shared: &Shared) {
    let Some(member) = shared.processes.get(run::process()) else { return };
    member.report_timers(None);
    if member.bequeaths_timer.swap(0, Relaxed) == 0 {
        return;
    }
    for handle in [libc::ITIMER_REAL, libc::ITIMER_VIRTUAL, libc::ITIMER_PROF].map(Handle::Interval) {
        if let Some(left) = handle.get().ok().filter(|left| left.value > 0) {
            set(Name::Own(handle), left, false, |changed| changed.map_or(Ok(left), |new| handle.swap(new, false)).ok());
        }
    }
}

/// The drag for a timer of `length` that cannot be set anew, and that must not be early. A short one keeps slow motion
/// from beginning until it has run out.
pub fn drag_for_good(length: Nanos) -> Drag {
    let Some(run) = clock::get() else { return Drag::NONE };
    let is_short = length <= LONGEST_HOLD;
    if is_short && run.drag_for_timers() == Drag::NONE {
        run.hold_until(os::now() + length);
    }
    tempo(is_short)[0]
}
