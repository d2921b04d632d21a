//! Applies the ledger to a real thread: reads its clock and its gaps, and pauses it.
//!
//! All of this also runs in the signal handler, under the rules of [`crate::signal`].

use super::Thread;
use super::gaps::Gaps;
use crate::ledger::{Account, Gap, Stretch};
use crate::os::{self, stack::Registers};
use crate::points::Regions;
use crate::shared::{Activity, Frame, SAMPLE_FRAMES, SampleHeader, Shared, Suspect};
use crate::signal::{SpinDetector, unwind};
use crate::wait::CallHistory;
use crate::{MICROSECOND, Nanos};
use std::sync::atomic::Ordering::Relaxed;

/// A sleep lasts longer than asked by the kernel's timer slack.
const TIMER_SLACK: Nanos = 50 * MICROSECOND;
/// A smaller debt waits for the next chance: a sleep would overshoot it.
pub(crate) const SHORTEST_SLEEP: Nanos = 80 * MICROSECOND;
/// Long pauses are made in parts, because the round may end meanwhile and forgive the rest.
const LONGEST_SLEEP: Nanos = 10 * crate::MILLISECOND;
/// A longer step of the clock in the engine's own code suggests that the thread lost its core.
pub(crate) const LONGEST_INTERRUPT: Nanos = 100 * MICROSECOND;
/// The engine takes longer only if it waits for a kernel lock whose holder was preempted.
pub(crate) const LONGEST_OWN_COST: Nanos = 500 * MICROSECOND;
/// Reading the CPU clock is worth its system call only for a debt or a call at least this long.
const WORTH_POLLING: Nanos = 15 * MICROSECOND;

/// An unwound stack.
pub(crate) struct Stack {
    frames: [Frame; SAMPLE_FRAMES],
    depth: usize,
    pub on_target: bool,
    /// The innermost frame is in a parallel runtime's library.
    pub in_runtime: bool,
}

impl Stack {
    pub fn frames(&self) -> &[Frame] {
        self.frames.get(..self.depth).unwrap_or_default()
    }
}

/// Counts that go to the shared totals in batches.
#[derive(Default)]
pub(crate) struct Tally {
    pub waits: u64,
    pub guessed_waits: u64,
    pub handoffs: u64,
    pub queued: Nanos,
    pub clashing: Nanos,
}

/// Everything of a thread's that only one piece of code may touch at a time.
pub(crate) struct Books {
    pub shared: &'static Shared,
    pub account: Account,
    pub gaps: Gaps,
    /// Known for a thread that was started during a speedup.
    pub kind: Option<super::heirs::Kind>,
    pub spin: SpinDetector,
    pub calls: CallHistory,
    pub regions: Regions,
    pub tally: Tally,
    /// The thread has marked progress or dealt with a peer.
    pub engaged: bool,
    pub marks_progress: bool,
    /// Visits are stamped no earlier than this virtual time.
    pub earliest_visit: Option<Nanos>,
    /// How often it has marked progress, a batch of visits counting once.
    pub marks: u64,
    /// A parallel runtime has been on its stack.
    uses_runtime: bool,
    /// It has not yet paid for an unseen wait for the outside.
    was_idle: bool,
    suspect: Option<&'static Suspect>,
    /// A copy of the stack would not fit the smallest thread stacks.
    pub stack: Stack,
}

impl Books {
    pub fn new(shared: &'static Shared, account: Account, gaps: Gaps) -> Books {
        Books {
            shared,
            account,
            gaps,
            kind: None,
            spin: SpinDetector::default(),
            calls: CallHistory::default(),
            regions: Regions::default(),
            tally: Tally::default(),
            engaged: false,
            marks_progress: false,
            earliest_visit: None,
            marks: 0,
            uses_runtime: false,
            was_idle: false,
            suspect: None,
            stack: Stack { frames: [Frame(0); SAMPLE_FRAMES], depth: 0, on_target: false, in_runtime: false },
        }
    }

    pub fn owed(&self, now: Nanos) -> Nanos {
        self.account.owed(&self.shared.delay, now)
    }

    pub fn publish(&self, now: Nanos) {
        self.account.publish(&self.shared.delay, now);
    }

    pub fn follow_round(&mut self) {
        self.account.follow(self.shared.experiment.round(), &self.shared.delay);
    }

    /// Brings the account up to `now`, in a wrapper.
    pub fn catch_up(&mut self, now: Nanos) {
        self.follow_round();
        if self.gaps.is_logged() || self.owed(now) > WORTH_POLLING {
            self.account_for_gaps(now);
        }
        if let Some(since) = self.spin.stop() {
            self.credit_spin(since, since + now.saturating_sub(since) / 2);
        }
        self.account.ran_until(now);
    }

    /// Credits the time from `from` to `to`, in which the thread spun waiting for a peer.
    pub fn credit_spin(&mut self, from: Nanos, to: Nanos) {
        self.account.waited_for_peer(to.saturating_sub(from), self.shared.delay.at(to));
    }

    /// Counts the `time` before `now` as the profiler's own, except for any of it that was spent in the run queue:
    /// every other thread would have to pause for as long.
    pub fn pay_own_cost(&mut self, time: Nanos, now: Nanos) {
        let queued = if time > LONGEST_INTERRUPT { self.account_for_gaps(now) } else { 0 };
        self.account.pay(time.saturating_sub(queued).min(LONGEST_OWN_COST));
    }

    /// Counts the `time` before `now`, in which the thread slept to pay a debt. Waking much too late pays nothing more.
    pub fn pay_by_sleep(&mut self, time: Nanos, now: Nanos) {
        self.follow_round();
        self.account.pay(time.min(self.owed(now) + LONGEST_INTERRUPT));
    }

    /// Deals with the times off the core that no wrapper saw. Returns how much of them was in the run queue.
    pub fn account_for_gaps(&mut self, now: Nanos) -> Nanos {
        let mut queued = 0;
        self.each_gap(now, |books, gap| {
            books.account.skip(gap.length);
            if gap.preempted {
                queued += gap.length;
                return books.account.queued(gap, &books.shared.delay);
            }
            books.tally.waits += 1;
            books.tally.guessed_waits += 1;
            if books.waits_unseen_for_peers() {
                books.met_peer();
                books.account.waited_for_peer(gap.length, books.shared.delay.at(gap.to));
            } else {
                books.was_idle = true;
            }
        });
        queued
    }

    /// How long the thread was blocked, and how long preempted, in a call that it has been in for `elapsed`.
    pub fn gaps_in_call(&mut self, now: Nanos, elapsed: Nanos) -> (Nanos, Nanos) {
        let (mut blocked, mut preempted) = (0, 0);
        if self.gaps.is_logged() || elapsed > WORTH_POLLING {
            self.each_gap(now, |books, gap| {
                if gap.preempted {
                    books.account.queued(gap, &books.shared.delay);
                    preempted += gap.length;
                } else {
                    blocked += gap.length;
                }
            });
        }
        (blocked.min(elapsed), preempted.min(elapsed.saturating_sub(blocked)))
    }

    fn each_gap(&mut self, now: Nanos, mut take: impl FnMut(&mut Books, Gap)) {
        while let Some(gap) = self.gaps.next(now) {
            self.tally.queued += if gap.preempted { gap.length } else { 0 };
            take(self, gap);
            if !self.gaps.is_logged() {
                break;
            }
            self.account.earn(self.shared.settings.switch_cost.load(Relaxed));
        }
    }

    /// Drops the gaps of a pause that has been counted whole.
    pub fn forget_gaps(&mut self, now: Nanos) {
        while self.gaps.next(now).is_some() && self.gaps.is_logged() {}
    }

    /// What the evidence says about this thread's unseen waits.
    fn waits_unseen_for_peers(&mut self) -> bool {
        if self.suspect.is_none() {
            self.suspect = self.shared.suspects.add(os::thread_id());
        }
        let votes = self.suspect.map(|suspect| (suspect.on_futex.load(Relaxed), suspect.elsewhere.load(Relaxed)));
        let (on_futex, elsewhere) = votes.unwrap_or_default();
        on_futex.saturating_add(if self.uses_runtime { 2 } else { 0 }) > elsewhere
    }

    /// Tells the coordinator whether a wait that it may find this thread in is accounted for.
    pub fn mark_accounted(&self, accounted: bool) {
        if let Some(suspect) = self.suspect {
            suspect.accounted.store(accounted.into(), Relaxed);
        }
    }

    pub fn met_peer(&mut self) {
        self.engaged = true;
        self.tally.handoffs += 1;
    }

    /// Pays what is owed, and makes the others owe what this thread is ahead by. Returns the time afterwards.
    ///
    /// It holds the core: a pause that handed the core to another thread would cost the program nothing.
    pub fn settle(&mut self, now: Nanos) -> Nanos {
        let Some(pauses) = Thread::current().map(|thread| &thread.sampler.pauses) else { return now };
        let now = self.settle_with(now, |step| pauses.extend(step));
        pauses.end();
        now
    }

    /// As [`Self::settle`], for the signal handler, which restarts the sampling clock afterwards.
    pub fn settle_in_sample(&mut self, now: Nanos) -> Nanos {
        self.settle_with(now, |_| {})
    }

    fn settle_with(&mut self, mut now: Nanos, paused: impl Fn(Nanos)) -> Nanos {
        if std::mem::take(&mut self.was_idle) {
            now = self.sleep_off_debt(now);
        }
        self.publish(now);
        while self.owed(now) > 0 {
            self.shared.delay.announce_stairs(now);
            self.follow_round();
            let before = std::mem::replace(&mut now, os::now());
            if now - before > LONGEST_INTERRUPT {
                self.account_for_gaps(now);
            } else {
                self.account.pay(now - before);
                paused(now - before);
            }
        }
        self.follow_round();
        self.account.write_off(&self.shared.delay, now);
        now
    }

    /// Pays for a wait for the outside, which goes on being a wait. Returns the time afterwards.
    pub fn sleep_off_debt(&mut self, mut now: Nanos) -> Nanos {
        let mut slept = false;
        while let owed @ SHORTEST_SLEEP.. = self.owed(now) {
            self.mark_accounted(true);
            os::sleep((owed - TIMER_SLACK).min(LONGEST_SLEEP));
            let before = std::mem::replace(&mut now, os::now());
            self.pay_by_sleep(now - before, now);
            slept = true;
        }
        if slept {
            self.mark_accounted(false);
            self.forget_gaps(now);
        }
        now
    }

    /// Lets `time` pass on the virtual clock, unless the round ends first. Returns the time afterwards.
    pub fn idle(&mut self, time: Nanos, mut now: Nanos) -> Nanos {
        let (start, end) = (now, now.saturating_add(time));
        self.mark_accounted(true);
        while now < end
            && self.shared.experiment.round() == self.account.round()
            && !self.shared.delay.is_abandoned(now)
        {
            if end - now > 2 * SHORTEST_SLEEP {
                os::sleep((end - now - 2 * SHORTEST_SLEEP).min(LONGEST_SLEEP));
            }
            now = os::now();
        }
        self.mark_accounted(false);
        if now > start {
            self.forget_gaps(now);
            self.account.skip(now.min(end) - start);
            self.pay_by_sleep(now.saturating_sub(end), now);
        }
        now
    }

    /// Settles before an interaction, which starts a stretch. Returns the time afterwards.
    pub fn interact(&mut self, stretch: Stretch) -> Nanos {
        let now = os::now();
        self.catch_up(now);
        crate::points::poll_counters(self, now);
        let now = self.settle(now);
        self.account.interacted(stretch, now);
        now
    }

    /// Unwinds into `self.stack`.
    pub fn unwind(&mut self, thread: &Thread, from: Registers) {
        let (stack, experiment) = (&mut self.stack, &self.shared.experiment);
        (stack.depth, stack.on_target, stack.in_runtime) = (0, false, false);
        unwind(self.shared, from, thread.stack.clone(), |frame, is_runtime| {
            stack.in_runtime |= is_runtime && stack.depth == 0;
            self.uses_runtime |= is_runtime;
            stack.on_target |= experiment.contains(frame);
            if let Some(slot) = stack.frames.get_mut(stack.depth) {
                *slot = frame;
                stack.depth += 1;
            }
        });
    }

    /// Unwinds the caller's stack into `self.stack`, at the profiler's expense. Returns the time afterwards.
    #[inline(never)]
    pub fn unwind_here(&mut self, thread: &Thread, now: Nanos) -> Nanos {
        let from = os::stack::here();
        // A handler of the program's must not find itself on the spare stack: a garbage collector's would scan it.
        // SAFETY: the spare stack is this thread's, and no signal arrives meanwhile.
        os::without_signals(|| unsafe {
            os::stack::run_on(thread.spare_stack.clone(), &mut || self.unwind(thread, from))
        });
        let after = os::now();
        self.pay_own_cost(after.saturating_sub(now), after);
        after
    }

    /// Tells the coordinator that `weight` was spent on `self.stack`.
    pub fn report(&mut self, time: Nanos, weight: Nanos, activity: Activity) {
        /// A longer wait, in a thread that marks no progress, is that of a watchdog or a launcher.
        const LONGEST_WORKING_WAIT: Nanos = 20 * crate::MILLISECOND;
        let is_work = match activity {
            Activity::Computing => self.engaged,
            Activity::Waiting => self.marks_progress || (self.engaged && weight <= LONGEST_WORKING_WAIT),
            Activity::Spinning => false,
        };
        let header = SampleHeader { time, weight, activity, on_target: self.stack.on_target, is_work };
        self.shared.samples.push(header.words().into_iter().chain(self.stack.frames().iter().map(|frame| frame.0)));
        self.flush_tally();
    }

    pub fn flush_tally(&mut self) {
        let (tally, totals) = (std::mem::take(&mut self.tally), &self.shared.counters);
        let pairs = [
            (&totals.waits, tally.waits),
            (&totals.guessed_waits, tally.guessed_waits),
            (&totals.handoffs, tally.handoffs),
            (&totals.queued, tally.queued),
            (&totals.clashing, tally.clashing),
        ];
        for (total, count) in pairs.into_iter().filter(|&(_, count)| count > 0) {
            total.fetch_add(count, Relaxed);
        }
    }

    /// Gives back what the thread holds in the kernel and in shared memory.
    pub fn close(&mut self, now: Nanos) {
        std::mem::replace(&mut self.gaps, Gaps::of_new_thread(now)).close();
        if let Some(suspect) = self.suspect.take() {
            suspect.tid.store(0, Relaxed);
        }
    }
}
