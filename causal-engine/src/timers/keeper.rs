//! The thread that sets a process's timers anew, since all of the program's own may be asleep when the tempo changes.
//!
//! It lives only while a timer is running and somebody is watching. It has no thread-local storage, and takes no signal.

use super::table;
use crate::motion::Drag;
use crate::os::{bare_thread, expiry};
use crate::{MILLISECOND, Nanos, SECOND, clock, os, run};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// In slow motion it looks this often, for the timers on CPU clocks.
const LOOK_EVERY: Nanos = 50 * MILLISECOND;

/// The process in which it runs, or 0. This changes under the table's lock.
static RUNS_IN: AtomicU32 = AtomicU32::new(0);
/// How many calls need it gone.
static DISMISSALS: AtomicU32 = AtomicU32::new(0);
/// Timers are running with no keeper.
static IS_MISSED: AtomicBool = AtomicBool::new(false);
/// No sample brings it back before this time.
static NOT_BEFORE: AtomicU64 = AtomicU64::new(0);

fn is_running() -> bool {
    RUNS_IN.load(SeqCst) == run::process()
}

/// Tells the coordinator which change of tempo the timers are ready for, if they have a keeper.
fn report(change: Option<u32>) {
    let member = run::shared().and_then(|shared| shared.processes.get(run::process()));
    member.inspect(|member| member.report_timers(change));
}

/// Starts it unless it is running. Returns whether it is. The table must be locked.
pub(super) fn ensure() -> bool {
    let Some(shared) = run::shared().filter(|_| !is_running()) else { return is_running() };
    let is_wanted = !shared.board.is_dormant() && DISMISSALS.load(SeqCst) == 0;
    IS_MISSED.store(!is_wanted, Relaxed);
    // A filter that has not been tried may punish a new thread.
    let is_untried = || {
        os::descriptors::borrowing(os::filters::count)
            .is_some_and(|count| count > shared.counters.tried_filters.load(Relaxed))
    };
    if !is_wanted || expiry::CALLS.into_iter().any(os::is_forbidden) || is_untried() {
        return false;
    }
    // SAFETY: `keep` uses no thread-local storage, and the lock keeps other threads out.
    let Some(id) = (unsafe { bare_thread::start(keep) }) else { return false };
    shared.threads.add(id);
    RUNS_IN.store(run::process(), SeqCst);
    report(Some(shared.clock.change.load(SeqCst).wrapping_sub(1)));
    true
}

extern "C" fn keep() {
    let Some(run) = clock::get() else { return };
    loop {
        let change = run.change.load(SeqCst);
        let Some(time) = table::locked(|table| attend(table, change)) else { return };
        os::futex_wait(&run.change, change, time);
    }
}

/// Returns how long to sleep, or nothing to end.
fn attend(table: &mut table::Table, change: u32) -> Option<Nanos> {
    let (tempo, mut again) = (super::tempo(true), None);
    for timer in table.armed() {
        match timer.wait_to_set_anew(tempo) {
            Some(0) => timer.set_anew(tempo),
            Some(time) => again = Some(again.unwrap_or(time).min(time)),
            None => {}
        }
    }
    let (now, pace) = clock::pace();
    let is_native = tempo == [Drag::NONE; 2];
    let is_unwatched =
        is_native && again.is_none() && run::shared().is_none_or(|shared| shared.board.is_abandoned(now));
    let has_timers = table.armed().next().is_some();
    if !has_timers || is_unwatched || DISMISSALS.load(SeqCst) > 0 {
        IS_MISSED.store(has_timers, Relaxed);
        RUNS_IN.store(0, SeqCst);
        report(None);
        return None;
    }
    if again.is_none() {
        report(Some(change));
    }
    let in_slow_motion = if tempo[1] == Drag::NONE { LOOK_EVERY } else { pace.left_at(now).min(LOOK_EVERY) };
    Some(again.unwrap_or(if is_native { SECOND } else { in_slow_motion }))
}

/// Brings it back if it is missed. Call while somebody is watching, at a sample or before the thread `may_sleep`.
#[inline(always)]
pub fn revive(may_sleep: bool) {
    #[cold]
    fn start(may_sleep: bool) {
        if may_sleep || os::now() > NOT_BEFORE.load(Relaxed) {
            table::with(
                |table| if table.armed().next().is_some() { _ = ensure() } else { IS_MISSED.store(false, Relaxed) },
            );
        }
    }
    if IS_MISSED.load(Relaxed) {
        start(may_sleep);
    }
}

fn dismissed<T>(call: impl FnOnce() -> T) -> T {
    DISMISSALS.fetch_add(1, SeqCst);
    // A thread that is starting it holds the lock.
    if table::is_used() && table::with(|_| ()).is_some() {
        bare_thread::await_end(|| clock::get().into_iter().for_each(|run| os::futex_wake(&run.change)));
    }
    let result = call();
    DISMISSALS.fetch_sub(1, SeqCst);
    result
}

/// Makes a call that needs the process to have no other thread, or that takes rights away from those which the C library
/// knows of. A new keeper has the caller's.
pub fn without_keeper<T>(call: impl FnOnce() -> T) -> T {
    let result = dismissed(call);
    revive(true);
    result
}

/// Ends it for a moment: until a thread may sleep, sets a timer, or has run for a while.
pub fn dismiss_keeper() {
    // Under strict seccomp, for which the process has stood down, a reading of the clock is fatal.
    if run::shared().is_some() {
        NOT_BEFORE.store(os::now() + LOOK_EVERY, Relaxed);
    }
    dismissed(|| ());
}
