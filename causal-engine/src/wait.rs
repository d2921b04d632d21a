//! What the wrappers call: ends a stretch at each interaction, and times the calls that may block.
//!
//! No value with a destructor lives across a real call, because cancellation unwinds through these frames.

use crate::channels::Party;
use crate::countdown::Countdown;
use crate::motion::{Ending, Kind, Outcome, Site, Wait};
use crate::sampling::python;
use crate::shared::{Activity, Pause, Wakes};
use crate::thread::{Books, State, Thread};
use crate::{MICROSECOND, Nanos, clock, life, os, timers};
use libc::timespec;
use std::sync::atomic::Ordering::Relaxed;

/// At native speed, a shorter call is not worth the system call that tells whether it blocked. The check could not see
/// what that call costs the program if it made it too.
const WORTH_A_LOOK: Nanos = 60 * MICROSECOND;

/// What sort of call is about to be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    /// It waits for a lock, a barrier, a semaphore, a futex or a thread.
    Peer,
    /// The same, but it returns with a mutex held, so the caller sees to the padding: see [`owes_padding`].
    Condition,
    /// It wakes whoever waits on this key.
    Wake(u64),
    /// It spins until a peer acts.
    Spin,
    /// It sends to this party, or works on a file.
    Send(Party),
    /// It waits for input, an event or a time. Its padding comes afterwards, since a pause between a program's test of
    /// its signal handler's flag and such a call could make it sleep for ever.
    Event,
}

/// Whether the calling thread may take a free lock without more ado.
#[inline(always)]
pub fn may_lock_unseen() -> bool {
    Thread::current().is_none_or(|thread| {
        let skips = || thread.skips.get() > 1 && thread.skips.replace(thread.skips.get() - 1) > 0;
        !thread.shared.board.is_slowed() || skips()
    })
}

/// Whether it may give one up without more ado.
#[inline(always)]
pub fn may_unlock_unseen() -> bool {
    Thread::current().is_none_or(|thread| !thread.shared.board.is_slowed() || thread.skips.get() > 0)
}

/// Call with the `result` of an attempt to take a lock, which is 0 if it succeeded. Returns that.
#[inline(always)]
pub fn after_locking(result: i32) -> i32 {
    Thread::current()
        .filter(|_| result == 0)
        .inspect(|thread| thread.block.locks.set(thread.block.locks.get().wrapping_add(1)));
    result
}

/// Call as a lock is given up, once the stretch that held it has ended.
#[inline(always)]
pub fn unlocks() {
    Thread::current().inspect(|thread| thread.block.locks.set(thread.block.locks.get().saturating_sub(1)));
}

/// Whether the calling thread is in slow motion, and in the program's code.
#[inline(always)]
pub fn is_slowed() -> bool {
    Thread::current().is_some_and(|thread| thread.shared.board.is_slowed() && thread.state() == State::Program)
}

/// Call before taking a lock, unless [`may_lock_unseen`].
#[inline(never)]
pub fn before_locking() {
    life::with_books(State::Program, |thread, books| {
        if books.follow() {
            books.ran();
            let skipped = books.brake.locks_to_skip();
            thread.skips.set(if skipped > 0 { skipped + 1 } else { 0 });
            books.end_stretch(thread.site_after(&books.brake));
            books.pad();
        }
    });
}

/// Lends out the books of a thread that is in slow motion, and in the program's code.
#[inline(always)]
pub(crate) fn if_slowed<T>(work: impl FnOnce(&Thread, &mut Books) -> T) -> Option<T> {
    is_slowed().then(|| life::with_books(State::Program, work)).flatten()
}

/// Call when a lock was tried and found held. A thread that does little but try again is spinning.
#[inline(never)]
pub fn after_refusal() {
    if_slowed(|thread, books| {
        thread.skips.set(0);
        books.brake.refused();
    });
}

/// Call before giving way to other threads. One that does so after long work has probably told a peer of that work where
/// no wrapper saw, and without fine samples it did so before the padding.
#[inline(never)]
pub fn before_yielding() {
    if Thread::current().is_some_and(|thread| !thread.sampler.has_clock()) {
        if_slowed(|_, books| {
            if books.follow() {
                books.ran();
                if books.brake.unpadded_work() > books.period() {
                    books.shared.counters.padded_late.fetch_add(books.brake.unpadded_work(), Relaxed);
                }
                books.padded();
            }
        });
    }
}

/// Call before anything else that another thread could notice.
#[inline(never)]
pub fn interact() {
    if_slowed(|thread, books| books.interact(|brake| thread.site_after(brake)));
}

/// The same before a reading of a monotonic clock.
pub(crate) fn before_reading() {
    if_slowed(|thread, books| {
        books.interact(|brake| thread.site_after(brake));
        thread.shared.counters.count_reading();
    });
}

/// Makes `call`, which wakes whoever waits on `key`.
#[inline(always)]
pub fn wake<T>(key: u64, call: impl FnOnce() -> T) -> T {
    if is_slowed() {
        return wait(Expect::Wake(key), call, |_, _| Ending::Peer(0));
    }
    release(key);
    synchronise(call)
}

/// Makes a call at native speed that wakes a peer or waits for one. Its time is no work, as it is none in slow motion.
#[inline(always)]
pub fn synchronise<T>(call: impl FnOnce() -> T) -> T {
    let thread = Thread::current();
    thread.inspect(|thread| thread.synchronises.set(true));
    let result = call();
    thread.inspect(|thread| thread.synchronises.set(false));
    result
}

/// Whether the calling thread is profiled, and somebody is watching.
#[inline(always)]
fn is_watched() -> bool {
    Thread::current().is_some_and(|thread| !thread.shared.board.is_dormant())
}

/// Call before a wake-up of whoever waits on `key` that is only a part of a call.
#[inline(never)]
pub fn release(key: u64) {
    if is_watched() {
        life::with_books(State::Program, |thread, books| {
            books.tally.deals_with_peer();
            books.interact(|brake| thread.site_after(brake));
            wakes(books, key);
        });
    }
}

/// The same for a thread that has padded already, or may go without.
#[inline(never)]
pub fn wakes_at(key: u64) {
    if let Some(thread) = Thread::current() {
        thread.engaged.set(true);
        if thread.shared.board.is_slowed() {
            thread.shared.wakes.note_call(key, os::now());
        }
    }
}

#[inline(always)]
fn wakes(books: &mut Books, key: u64) {
    if books.brake.experiment().is_slowed() {
        books.shared.wakes.note_call(key, books.meter.now);
    } else if key == Wakes::ANY && books.shared.settings.has_rings.load(Relaxed) != 0 {
        books.shared.wakes.note_call(key, os::now());
    }
    if books.tally.has_waited() {
        books.tally.wakes_peer();
    }
}

/// After [`Expect::Condition`]: whether there is enough padding due to give the mutex up for. The wake-up that it
/// stretches came before the mutex was taken.
pub fn owes_padding() -> bool {
    if_slowed(|_, books| books.brake.padding_due() > MICROSECOND) == Some(true)
}

/// Makes a call that may block, and accounts for its time.
///
/// `judge` says what ended the wait, given the result and the time at which it began; it is asked only when that matters.
#[inline(always)]
pub fn wait<T>(expect: Expect, call: impl FnOnce() -> T, judge: impl Fn(&T, Nanos) -> Ending) -> T {
    let Some(timed) = is_watched().then(|| Call::begin(expect)).flatten() else { return call() };
    let result = call();
    timed.end(&|since| judge(&result, since));
    result
}

/// The same for a call with a time limit, as [`Countdown::run`] makes it. `judge` is not asked if it has expired.
#[inline(always)]
pub fn wait_for<T>(
    (expect, countdown): (Expect, &Countdown),
    call: impl FnMut(Option<&timespec>) -> T,
    has_expired: impl Fn(&T) -> bool,
    judge: impl Fn(&T, Nanos) -> Ending,
) -> T {
    let timed = is_watched().then(|| Call::begin(expect)).flatten().map(|timed| timed.counting(countdown));
    let result = countdown.run_with(call, &has_expired, || timed.iter().for_each(|timed| timed.take_up(countdown)));
    if let Some(timed) = timed {
        timed.end(&|since| match has_expired(&result) {
            true => countdown.expiry().map_or(Ending::Timer, Ending::Expired),
            false => judge(&result, since),
        });
    }
    result
}

/// From inside a call of [`wait`]: the real time at which it was made, and the clock's lag then, if it is being timed.
pub fn called_at() -> Option<(Nanos, Nanos)> {
    Thread::current().filter(|thread| thread.state() == State::Call).map(|thread| thread.called_at.get())
}

/// Starts a wait that the program implements itself, as Coz's `COZ_PRE_BLOCK` does.
pub fn begin_custom() {
    if let Some(call) = Call::begin(Expect::Spin) {
        call.thread.pin_state();
        call.books(State::Call, |books| books.custom_wait = Some((call.site, call.began)));
    }
}

/// Ends a wait begun by [`begin_custom`] on this thread, if there is one.
pub fn end_custom(by_peer: bool) {
    if let Some(thread) = Thread::current().filter(|thread| thread.state() == State::Call)
        // SAFETY: it is not in the state `Engine`.
        && let Some((site, began)) = unsafe { thread.keep_books(State::Call, |books| books.custom_wait.take()) }
    {
        let call = Call { thread, expect: Expect::Spin, site, began, unpadded: 0, sleep: None };
        call.end(&|_| if by_peer { Ending::Peer(0) } else { Ending::Outside });
    }
}

#[derive(Clone, Copy)]
struct Call {
    thread: &'static Thread,
    expect: Expect,
    site: Site,
    began: Nanos,
    /// The padding that was due when the call was made.
    unpadded: Nanos,
    /// If it is a sleep, how much of it a change to the calling code could shorten.
    sleep: Option<Nanos>,
}

impl Call {
    #[inline(never)]
    fn begin(expect: Expect) -> Option<Call> {
        life::with_books(State::Call, |thread, books| {
            thread.sampler.revive();
            if !matches!(expect, Expect::Send(_) | Expect::Wake(_)) {
                timers::revive(true);
            }
            let is_slowed = books.follow();
            if is_slowed {
                books.ran();
            }
            let site = if matches!(expect, Expect::Wake(_)) { thread.site_after(&books.brake) } else { thread.site() };
            if is_slowed {
                books.end_stretch(site);
            }
            let began = if is_slowed { books.meter.now } else { os::now() };
            books.poll_counters();
            if is_slowed && expect == Expect::Event {
                books.padded();
            } else if is_slowed {
                if expect == Expect::Peer {
                    books.brake.approach_wait();
                }
                books.pad();
            }
            let now = books.meter.now.max(began);
            match expect {
                Expect::Send(Party::Peer(key)) => {
                    books.tally.deals_with_peer();
                    wakes(books, key);
                    wakes(books, Wakes::ANY);
                }
                Expect::Wake(key) => {
                    books.tally.deals_with_peer();
                    wakes(books, key);
                }
                Expect::Send(Party::Stranger) => books.brake.asks_outside(now),
                Expect::Peer | Expect::Condition | Expect::Event if is_slowed => {
                    books.shared.wakes.vacate(os::core(), now)
                }
                _ => {}
            }
            (books.call, books.awaits_event) = ((0, expect == Expect::Spin), expect == Expect::Event);
            books.tally.synchronises = matches!(expect, Expect::Peer | Expect::Condition | Expect::Wake(_));
            books.absence = Default::default();
            books.mark_accounted(true);
            thread.called_at.set((now, clock::lag_at(now)));
            Call { thread, expect, site, began, unpadded: books.brake.padding_due(), sleep: None }
        })
    }

    #[inline(always)]
    fn books(&self, after: State, work: impl FnOnce(&mut Books)) {
        // SAFETY: the thread is in this call, and nothing that has the books uses a `Call`.
        unsafe { self.thread.keep_books(after, work) }
    }

    /// Starts the call's limit now that the thread has padded, and spares a sleep that is the target's.
    #[inline(never)]
    fn counting(self, countdown: &Countdown) -> Call {
        let first_reading = &self.thread.readings.first_after_sleep;
        let mut shortened = None;
        self.books(State::Call, |books| {
            let experiment = *books.brake.experiment();
            if let Some(sleep) = countdown.as_sleep(first_reading.get().filter(|&time| time != 0)) {
                let length = if books.brake.sleeps(self.site, sleep) { sleep.due - sleep.began } else { 0 };
                if length > 0 && experiment.speedup > 0.0 {
                    let share = books.tally.share_of_caller(Kind::between(self.site, self.site), length);
                    countdown.spare((length as f64 * share * experiment.speedup) as Nanos);
                    books.padded();
                }
                shortened = Some(length);
            }
            if experiment.is_slowed() {
                countdown.restart();
            }
        });
        Call { sleep: shortened, ..self }
    }

    /// The kernel has ended the wait too early for the program's clock.
    #[inline(never)]
    fn take_up(&self, countdown: &Countdown) {
        if Thread::current().is_some() && !crate::run::has_forked() {
            self.books(State::Call, |books| {
                if !books.shared.board.holds(books.brake.experiment()) {
                    countdown.spare(0);
                }
                if books.brake.experiment().is_slowed() {
                    books.waited_in_call();
                    books.shared.wakes.vacate(os::core(), books.meter.now);
                }
            });
        }
    }

    #[inline(never)]
    fn end(self, judge: &dyn Fn(Nanos) -> Ending) {
        let thread = self.thread;
        thread.set_state(State::Engine);
        if Thread::current().is_none() {
            // The process has stood down meanwhile.
            return thread.set_state(State::Program);
        }
        if crate::run::has_forked() {
            life::after_fork();
        }
        self.books(State::Program, |books| {
            self.end_call(books, judge);
            if matches!(self.expect, Expect::Peer | Expect::Condition) && python::has_orphans() {
                books.tally.unwind_here();
            }
            if books.brake.experiment().is_slowed() && self.expect != Expect::Condition {
                books.pad();
            } else if books.brake.rest_due() > 0 {
                books.rest();
            } else if books.brake.experiment().is_slowed() {
                books.padded();
            }
            if self.sleep.is_some() {
                books.brake.has_slept(clock::now());
                thread.readings.first_after_sleep.set(Some(0));
            }
            books.mark_accounted(false);
        });
    }

    fn end_call(&self, books: &mut Books, judge: &dyn Fn(Nanos) -> Ending) {
        let is_slowed = books.brake.experiment().is_slowed();
        let synchronised = std::mem::take(&mut books.tally.synchronises);
        let ended = os::now();
        let length = ended.saturating_sub(self.began);
        let may_be_held = self.expect == Expect::Event && books.brake.may_hold_back();
        if is_slowed || length >= WORTH_A_LOOK {
            books.ran_in_call_until(ended);
        } else if !may_be_held {
            return books.charge_call(self.site, ended, if self.expect == Expect::Spin { 0 } else { length });
        }
        let (busy, blocked) = (books.absence.ran, books.absence.blocked.min(length));
        let core_free_since = is_slowed.then(|| books.shared.wakes.occupy(os::core())).flatten();
        if self.expect == Expect::Spin {
            books.tally.end_stretch(None);
            books.brake.spun(self.site.returning());
            books.shared.wakes.note_watching(ended);
        } else if is_slowed {
            books.brake.synchronised(if synchronised { busy } else { 0 });
            books.inflatable += if self.expect == Expect::Send(Party::Stranger) { busy } else { 0 };
            books.end_stretch(self.site.returning());
            if self.expect == Expect::Peer {
                books.brake.leave_wait((blocked == 0).then_some(busy));
            }
        }
        if self.expect != Expect::Spin {
            // At native speed, the last reading of the meter may be from long before the call.
            books.charge_call(self.site, ended, busy.min(length - blocked));
        }
        if blocked == 0 && !may_be_held {
            return;
        }
        let ending = judge(self.began);
        if blocked == 0 && !books.brake.holds_back(ending) {
            return;
        }
        // A wait may outlast the experiment that it began in.
        let unpadded = if books.shared.board.holds(books.brake.experiment()) { self.unpadded } else { 0 };
        books.follow();
        let wait = Wait { site: self.site, ending, began: self.began, ended, blocked, busy, core_free_since };
        self.book(books, &wait, unpadded);
    }

    fn book(&self, books: &mut Books, wait: &Wait, unpadded: Nanos) {
        books.count_work();
        if books.brake.experiment().is_slowed() {
            clock::note_waking(wait.blocked);
        }
        let has_expired = matches!(wait.ending, Ending::Expired(_));
        let outcome = match (books.brake.waited(wait, unpadded), self.sleep) {
            (_, Some(working @ 1..)) if has_expired => Outcome { working, idle: 0 },
            // A thread that has waited for a peer in vain is not idle.
            _ if has_expired && self.expect != Expect::Event => Outcome::default(),
            (outcome, _) => outcome,
        };
        books.tally.waits += u64::from(wait.blocked > 0);
        if matches!(wait.ending, Ending::Peer(_)) {
            books.tally.deals_with_peer();
        }
        let pauses = has_expired && self.sleep == Some(0);
        if pauses {
            let pause = if books.brake.sleeps_until_deadline() { Pause::Deadline } else { Pause::Fixed };
            books.tally.paused(wait.ended, wait.blocked, pause);
        }
        if wait.blocked > 0 && !(pauses && books.tally.serves) && (outcome.working == 0 || wait.ending == Ending::Reply)
        {
            books.busy_since = wait.ended;
        }
        books.was_timed = has_expired || wait.ending == Ending::Timer;
        books.tally.waited(outcome);
        if outcome.working > 0 && !books.shared.board.is_abandoned(wait.ended) {
            let kind = Kind::between(self.site, self.site);
            let target = books.tally.charge_caller(kind, wait.ended, outcome.working, Activity::Waiting);
            books.brake.spare(if has_expired { 0.0 } else { target });
            books.tally.add(crate::motion::Totals { work: outcome.working as f64, target }, Activity::Waiting);
        }
        self.thread.block.batches.expire();
        if self.thread.sampler.check_step(books.meter.cpu_time()) {
            // glibc may have installed its own handler where no wrapper saw it.
            crate::signal::reinstall();
        }
    }
}
