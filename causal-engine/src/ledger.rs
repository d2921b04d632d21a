//! One thread's side of the delay ledger: arithmetic only, with time as an argument.
//!
//! A thread's virtual clock is real time less `L`, the delay that it has paid, earned or been credited. `G`, in
//! [`Delay`], is the largest `L` that any thread has published, and a thread owes `G − L`. Threads interact only at
//! equal virtual times, so each settles before it acquires, releases or wakes anything.

use crate::shared::{Delay, Round};
use crate::{Nanos, percent_of};

/// A stretch of running between two interactions, told apart by the one that began it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stretch {
    /// After a wait.
    #[default]
    Woken,
    /// After taking a contended lock.
    Holding,
    /// After waking a peer.
    Waker,
    /// After giving up a contended lock.
    Released,
    /// After a request began.
    InRequest,
    /// After a request ended.
    BetweenRequests,
}

/// How many sorts of [`Stretch`] there are.
pub const STRETCHES: usize = 6;

/// A time that a thread spent off its core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    /// A time at or before its start.
    pub from: Nanos,
    /// A time at or after its end.
    pub to: Nanos,
    /// Its length.
    pub length: Nanos,
    /// Whether the thread could have run.
    pub preempted: bool,
}

/// A thread's account.
///
/// A sample can stand for more time than the stretch that it falls in. Paying it out at once would turn the
/// thread's clock back past its last interaction, and the peers would lose in pauses what they should gain in shorter
/// waits. So earnings go into a budget for that sort of stretch, and are paid out as such stretches run.
#[derive(Clone, Debug, Default)]
pub struct Account {
    /// `L`.
    paid: Nanos,
    round: Round,
    stretch: Stretch,
    budgets: [Nanos; STRETCHES],
    /// What the current stretch may still draw from its budget.
    allowance: Nanos,
    /// Running time up to here is in the allowance.
    counted_to: Nanos,
    /// `L` when the thread last sent to the outside, unless it has interacted or waited since.
    asked_at: Option<Nanos>,
}

impl Account {
    /// The account of a thread that starts at `now` with the virtual clock of its creator, who had paid `paid`.
    pub fn new(paid: Nanos, now: Nanos) -> Account {
        Account { paid, counted_to: now, ..Account::default() }
    }

    /// `L`.
    pub fn paid(&self) -> Nanos {
        self.paid
    }

    /// The thread's virtual time.
    pub fn virtual_time(&self, now: Nanos) -> Nanos {
        now.wrapping_sub(self.paid)
    }

    /// The round that the account is in.
    pub fn round(&self) -> Round {
        self.round
    }

    /// Drops what was owed or earned in earlier rounds.
    pub fn follow(&mut self, round: Round, delay: &Delay) {
        self.paid = self.paid.max(delay.floor());
        if round != self.round {
            self.round = round;
            self.budgets = Default::default();
            self.asked_at = None;
        }
    }

    /// What the thread must pause for. Nothing, once the coordinator has gone.
    pub fn owed(&self, delay: &Delay, now: Nanos) -> Nanos {
        if delay.is_abandoned(now) { 0 } else { delay.get(now).saturating_sub(self.paid.max(delay.floor())) }
    }

    /// Writes off the debt if the coordinator has gone, so that the fast paths are open again.
    pub fn write_off(&mut self, delay: &Delay, now: Nanos) {
        if delay.is_abandoned(now) {
            self.paid = self.paid.max(delay.get(now));
        }
    }

    /// Makes every other thread owe what this one is ahead by.
    pub fn publish(&self, delay: &Delay, now: Nanos) {
        delay.raise(self.paid, now);
    }

    /// Counts time that the program did not get: a pause, or the profiler's own work.
    pub fn pay(&mut self, time: Nanos) {
        self.paid = self.paid.saturating_add(time);
        self.skip(time);
    }

    /// Counts time that was neither running nor a pause.
    pub fn skip(&mut self, time: Nanos) {
        self.counted_to = self.counted_to.saturating_add(time);
    }

    /// Speeds up `weight` of running time, for which a sample found the target on the stack.
    pub fn earn_by_sample(&mut self, weight: Nanos) {
        let budget = &mut self.budgets[self.stretch as usize];
        *budget = budget.saturating_add(percent_of(weight, self.round.speedup));
    }

    /// What samples have earned and no stretch has drawn yet.
    pub fn unspent(&self) -> [Nanos; STRETCHES] {
        self.budgets
    }

    /// Takes over what an earlier thread left unspent.
    pub fn inherit(&mut self, unspent: [Nanos; STRETCHES]) {
        self.budgets.iter_mut().zip(unspent).for_each(|(budget, left)| *budget = budget.saturating_add(left));
    }

    /// Takes `time` off something that has just been timed exactly.
    pub fn earn(&mut self, time: Nanos) {
        self.paid = self.paid.saturating_add(time);
    }

    /// Pays out what the running time up to `now` allows.
    pub fn ran_until(&mut self, now: Nanos) {
        // Slightly above the speedup, or the budget of a stretch that is all target would wander and never drain.
        let rate = (self.round.speedup + self.round.speedup.div_ceil(7)).min(100);
        self.allowance = self.allowance.saturating_add(percent_of(now.saturating_sub(self.counted_to), rate));
        self.counted_to = now;
        let budget = &mut self.budgets[self.stretch as usize];
        let drawn = self.allowance.min(*budget);
        *budget -= drawn;
        self.allowance -= drawn;
        self.paid = self.paid.saturating_add(drawn);
    }

    /// Starts a stretch.
    pub fn interacted(&mut self, stretch: Stretch, now: Nanos) {
        (self.stretch, self.allowance, self.counted_to) = (stretch, 0, now);
        if !matches!(stretch, Stretch::InRequest | Stretch::BetweenRequests) {
            self.asked_at = None;
        }
    }

    /// Starts the stretch after sending to a process that is not profiled.
    pub fn asked_outside(&mut self, now: Nanos) {
        self.interacted(Stretch::Waker, now);
        self.asked_at = Some(self.paid);
    }

    /// By how much an answer from the outside comes too early: whoever was asked worked on while `L` grew.
    pub fn head_start(&self) -> Nanos {
        self.asked_at.map_or(0, |then| self.paid.saturating_sub(then))
    }

    /// Credits a wait for a peer that ended when `G` was `global`: the peer has paid for it.
    ///
    /// The credit never exceeds the length of the wait, so no virtual clock runs backwards.
    pub fn waited_for_peer(&mut self, length: Nanos, global: Nanos) {
        self.paid = self.paid.max(global.min(self.paid.saturating_add(length)));
    }

    /// Credits time in the run queue: only running threads owe. What the thread owed before, it still owes.
    pub fn queued(&mut self, gap: Gap, delay: &Delay) {
        self.paid = self.paid.max(delay.floor());
        let (before, after) = (delay.at(gap.from).max(delay.floor()), delay.at(gap.to));
        let span = gap.to.saturating_sub(gap.from).max(gap.length).max(1);
        let growth = u128::from(after.saturating_sub(before)) * u128::from(gap.length) / u128::from(span);
        self.waited_for_peer(gap.length.min(growth as Nanos), after);
    }
}
