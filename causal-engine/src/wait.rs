//! What the wrappers call: the ledger's rules for releasing, acquiring and waiting.
//!
//! No value with a destructor lives across a real call, because cancellation unwinds through these frames.

use crate::channels::{self, Direction};
use crate::ledger::Stretch;
use crate::shared::{Activity, Delay, Ramp};
use crate::thread::{Books, SHORTEST_SLEEP, State, Thread};
use crate::{MICROSECOND, Nanos, os, percent_of};
use std::sync::atomic::Ordering::Relaxed;

/// A call this long is worth an unwinding of its own. Shorter ones are sampled.
const LONG_CALL: Nanos = 100 * MICROSECOND;

/// A wait for a lock that is shorter than this, and in which the thread keeps its core, needs few books.
const GLANCING_CLASH: Nanos = 10 * MICROSECOND;

/// What sort of call is about to be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    /// It takes a contended lock. Settles first.
    Lock,
    /// It waits on a condition, barrier, semaphore, futex or thread, and may wake a peer too. Settles first.
    Peer,
    /// It gives the core away in a spin.
    Yield,
    /// It does input or output, or waits for an event from anyone. It does not settle first: a pause there would
    /// widen the program's own race between testing a signal handler's flag and blocking.
    Anyone,
    /// As `Anyone`, but it sends to a process that is not profiled, which may answer.
    Question,
    /// It sleeps for this long. What the kernel adds to that cannot be sped up.
    Sleep(Nanos),
}

/// What ended a wait. Where several things did, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    /// Its timeout, which ran in real time and so came early.
    Timeout,
    /// Something that was not paused.
    Outside,
    /// Data from a process that was not paused, and that may have been at work since the thread last sent.
    Answer,
    /// A profiled thread, which has paid for it.
    Peer,
}

impl Ending {
    /// `Peer` or `Outside`.
    pub fn by_peer(peer: bool) -> Ending {
        if peer { Ending::Peer } else { Ending::Outside }
    }

    /// What ended a wait on `fd` that began at `since`.
    pub fn on(fd: libc::c_int, direction: Direction, since: Nanos) -> Ending {
        match channels::has_peer(fd, direction, since) {
            false if direction == Direction::In && channels::is_conversation(fd) => Ending::Answer,
            peer => Ending::by_peer(peer),
        }
    }
}

/// What a thread remembers of its timed calls.
#[derive(Default)]
pub(crate) struct CallHistory {
    /// Non-zero for call sites, hashed by stack depth, that were long of late.
    long_sites: [u8; 16],
    /// Time in short calls that no sample stands for yet.
    unsampled: Nanos,
    pub ramp: Option<Ramp>,
}

impl CallHistory {
    /// Closes the ramp of a call that has ended, or was left by a jump or a cancellation.
    pub fn abandon(&mut self, delay: &Delay) {
        if let Some(ramp) = self.ramp.take() {
            delay.close_ramp(ramp, os::now());
        }
    }
}

/// Whether the calling thread may take or give up an uncontended lock without more ado.
#[inline(always)]
pub fn is_settled() -> bool {
    Thread::current().is_none_or(Thread::is_settled)
}

/// Pays what the calling thread owes.
#[inline(always)]
pub fn settle() {
    #[inline(never)]
    fn slowly() {
        if let Some(thread) = Thread::enter() {
            thread.keep_books(State::Program, |books| {
                let now = os::now();
                books.catch_up(now);
                crate::points::poll_counters(books, now);
                books.settle(now);
            });
        }
    }
    if !is_settled() {
        slowly();
    }
}

#[inline(never)]
fn interact(stretch: Stretch) {
    if let Some(thread) = Thread::enter() {
        thread.keep_books(State::Program, |books| {
            books.engaged = true;
            books.interact(stretch);
        });
    }
}

/// Call when a try for a lock or a semaphore has failed: the thread may be spinning until a peer acts.
#[inline(never)]
pub fn refused() {
    if let Some(thread) = Thread::current() {
        thread.was_refused.set(true);
    }
}

/// Call before waking a peer.
pub fn release() {
    interact(Stretch::Waker);
}

/// Call when giving up a lock that a peer waits for, before that peer is woken.
pub fn release_lock() {
    interact(Stretch::Released);
}

/// Makes a call that may block, and accounts for its time. `call` gets `None` for the program's own call.
///
/// `judge` says what ended the wait, given the result and the time at which it began; it is asked only when that
/// matters. After [`Ending::Timeout`], `call` may be asked to wait again for a given time, so that the timeout runs in
/// virtual time and a peer can still end it.
#[inline(always)]
pub fn wait<T>(expect: Expect, mut call: impl FnMut(Option<Nanos>) -> T, judge: impl Fn(&T, Nanos) -> Ending) -> T {
    let Some(thread) = Thread::enter() else { return call(None) };
    let errno = os::errno();
    let mut wait = Wait::begin(thread, expect);
    let mut result = call(None);
    while let Some(overtime) = wait.end(&|since| judge(&result, since)) {
        os::set_errno(errno);
        result = call(Some(overtime));
    }
    result
}

/// Starts a wait that the program implements itself, as Coz's `COZ_PRE_BLOCK` does.
pub fn begin_custom() {
    if let Some(thread) = Thread::enter() {
        Wait::begin(thread, Expect::Peer).park();
    }
}

/// Ends a wait begun by [`begin_custom`] on this thread, if there is one.
pub fn end_custom(by_peer: bool) {
    if let Some(thread) = Thread::current().filter(|thread| thread.state() == State::Call)
        && let Some(mut wait) = thread.custom_wait.take()
    {
        wait.end(&|_| Ending::by_peer(by_peer));
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Wait {
    thread: &'static Thread,
    expect: Expect,
    site: usize,
    began: Nanos,
    /// When the current overtime began.
    overtime: Option<Nanos>,
}

impl Wait {
    #[inline(never)]
    fn begin(thread: &'static Thread, expect: Expect) -> Wait {
        let site = crate::mix(0, os::stack::here().sp) as usize % 16;
        let began = thread.keep_books(State::Call, |books| {
            let delay = &thread.shared.delay;
            books.calls.abandon(delay);
            let mut now = os::now();
            books.catch_up(now);
            if matches!(expect, Expect::Lock | Expect::Peer) {
                now = books.settle(now);
            }
            if expect == Expect::Question {
                books.account.asked_outside(now);
            }
            crate::points::poll_counters(books, now);
            let limit = if let Expect::Sleep(time) = expect { Some(time) } else { None };
            let speedup = books.account.round().speedup;
            let likely_long = limit.map_or(books.calls.long_sites[site] > 0, |time| time >= LONG_CALL);
            if speedup > 0 && likely_long && thread.shared.experiment.targets_code() {
                now = books.unwind_here(thread, now);
                if books.stack.on_target {
                    let end = now.saturating_add(limit.unwrap_or(Nanos::MAX));
                    books.calls.ramp = delay.open_ramp(books.account.paid(), speedup, now, end);
                }
            }
            books.mark_accounted(true);
            thread.interruptions.set(0);
            thread.was_refused.set(false);
            now
        });
        Wait { thread, expect, site, began, overtime: None }
    }

    fn park(self) {
        self.thread.pin_state();
        self.thread.custom_wait.set(Some(self));
    }

    /// Returns how much longer to wait, if the wait timed out while the thread owes.
    #[inline(never)]
    fn end(&mut self, judge: &dyn Fn(Nanos) -> Ending) -> Option<Nanos> {
        let thread = self.thread;
        let more = thread.keep_books(State::Engine, |books| {
            let mut now = os::now();
            books.mark_accounted(false);
            if self.was_glancing(books, now) && judge(self.began) == Ending::Peer {
                // The thread now holds a lock that is much in demand, so it does the least it can, and does not pause.
                let elapsed = now.saturating_sub(self.began);
                books.tally.clashing += elapsed;
                books.account.waited_for_peer(elapsed, thread.shared.delay.get(now));
                books.account.interacted(Stretch::Holding, now);
                thread.batches.expire();
                return None;
            }
            books.follow_round();
            let head_start = books.account.head_start();
            let ending = match self.overtime {
                None => self.account(books, &mut now, judge)?,
                Some(since) => {
                    books.forget_gaps(now);
                    let ending = judge(self.began);
                    if ending != Ending::Peer {
                        books.pay_by_sleep(now.saturating_sub(since), now);
                    }
                    ending
                }
            };
            match (ending, books.owed(now)) {
                (Ending::Timeout, owed @ SHORTEST_SLEEP..) => {
                    books.mark_accounted(true);
                    self.overtime = Some(now);
                    return Some((owed - SHORTEST_SLEEP / 2).min(10 * crate::MILLISECOND));
                }
                (Ending::Peer, _) => {
                    if self.overtime.is_some() {
                        books.account.waited_for_peer(now.saturating_sub(self.began), thread.shared.delay.get(now));
                    }
                    now = books.settle(now);
                }
                _ => {
                    // Short waits earn by samples, and there may be too little running between them to pay that out.
                    books.account.ran_until(now);
                    if ending == Ending::Answer {
                        now = books.idle(head_start, now);
                    }
                    now = books.sleep_off_debt(now);
                }
            }
            thread.batches.expire();
            books.account.interacted(if self.expect == Expect::Lock { Stretch::Holding } else { Stretch::Woken }, now);
            None
        });
        thread.set_state(if more.is_some() { State::Call } else { State::Program });
        more
    }

    /// Whether it was a brief wait for a lock, which has left no gap and no ramp to account for.
    fn was_glancing(&self, books: &Books, now: Nanos) -> bool {
        self.expect == Expect::Lock
            && now.saturating_sub(self.began) < GLANCING_CLASH
            && books.calls.long_sites[self.site % 16] == 0
            && !books.gaps.has_news()
    }

    /// Credits and earns for the program's own call. Returns what ended it, if it was a wait.
    fn account(&self, books: &mut Books, now: &mut Nanos, judge: &dyn Fn(Nanos) -> Ending) -> Option<Ending> {
        let (thread, ended) = (self.thread, *now);
        let delay = &thread.shared.delay;
        if let Some(ramp) = books.calls.ramp.take() {
            delay.close_ramp(ramp, ended);
        }
        let elapsed = ended.saturating_sub(self.began);
        let interruptions = thread.interruptions.take().min(elapsed);
        let (blocked, preempted) = books.gaps_in_call(ended, elapsed);
        books.tally.waits += u64::from(blocked > 0);
        let synchronises = matches!(self.expect, Expect::Lock | Expect::Peer | Expect::Yield);
        let ending = (synchronises || blocked > 0).then(|| judge(self.began));
        let ending =
            ending.map(|ending| if ending == Ending::Timeout && blocked == 0 { Ending::Outside } else { ending });
        // A sample delays nothing in a thread that has yet to get what it waits for.
        if !(synchronises && ending == Some(Ending::Peer)) {
            books.account.pay(interruptions);
        }
        let active = (elapsed - interruptions).saturating_sub(preempted + blocked);
        let (computing, waiting) = match (ending, self.expect) {
            (Some(Ending::Peer), _) if synchronises => (0, 0),
            (Some(Ending::Peer), _) => (active, 0),
            (_, Expect::Sleep(time)) => (0, time.min(active + blocked)),
            _ => (active, blocked),
        };
        self.attribute(books, now, computing, waiting);
        if ending == Some(Ending::Peer) {
            // A brief clash on a lock is over before any period could resolve it.
            let is_handoff = match self.expect {
                Expect::Lock => elapsed >= 2 * LONG_CALL,
                Expect::Yield => true,
                _ => blocked > 0,
            };
            books.engaged |= blocked > 0;
            if is_handoff {
                books.met_peer();
            } else if self.expect == Expect::Lock {
                books.tally.clashing += elapsed;
            }
            books.account.waited_for_peer(if synchronises { elapsed } else { blocked }, delay.get(ended));
        }
        ending
    }

    /// Gives time in the kernel and waiting for the outside to the calling line.
    fn attribute(&self, books: &mut Books, now: &mut Nanos, computing: Nanos, waiting: Nanos) {
        let recent = &mut books.calls.long_sites[self.site % 16];
        *recent = if computing + waiting >= LONG_CALL { 4 } else { recent.saturating_sub(1) };
        charge_caller(self.thread, books, now, computing, waiting);
    }
}

/// Attributes time that a wrapper measured to the code that called it, and earns if that is the target.
pub(crate) fn charge_caller(thread: &Thread, books: &mut Books, now: &mut Nanos, computing: Nanos, waiting: Nanos) {
    let (shared, total, time) = (thread.shared, computing + waiting, *now);
    if total == 0 || shared.delay.is_abandoned(time) {
        return;
    }
    if total >= LONG_CALL {
        *now = books.unwind_here(thread, time);
        books.account.skip(total);
        if books.stack.on_target {
            let in_round = total.min(time.saturating_sub(shared.experiment.started()));
            books.account.earn(percent_of(in_round, books.account.round().speedup));
            books.publish(*now);
        }
        for (weight, activity) in [(computing, Activity::Computing), (waiting, Activity::Waiting)] {
            if weight > 0 {
                books.report(time, weight, activity);
            }
        }
        return;
    }
    books.calls.unsampled += total;
    let period = shared.settings.period.load(Relaxed).max(LONG_CALL);
    if books.calls.unsampled >= period {
        // A varied step keeps the samples from locking onto one call in a repeating sequence.
        let weight = period - crate::mix(0, time) % (period / 4);
        books.calls.unsampled -= weight;
        *now = books.unwind_here(thread, time);
        if books.stack.on_target {
            books.account.earn_by_sample(weight);
        }
        books.report(time, weight, if waiting > computing { Activity::Waiting } else { Activity::Computing });
        if waiting == 0 {
            // A thread that lives in the kernel gets few signals, so this is its chance to settle.
            books.account.ran_until(*now);
            *now = books.settle(*now);
        }
    }
}
