//! Drives the real [`Account`] and [`Delay`] as `thread/books.rs`, `signal/handler.rs` and `wait.rs` do, but on the
//! simulated machine. Methods have the names of those that they stand for; keep the two in step.

use crate::machine::{Machine, TIMER_SLACK};
use causal_engine::ledger::{Account, Stretch};
use causal_engine::shared::{Delay, Round};
use causal_engine::{MICROSECOND, MILLISECOND, Nanos, percent_of};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::SplitMix64;

const SHORTEST_SLEEP: Nanos = 80 * MICROSECOND;
const LONG_CALL: Nanos = 100 * MICROSECOND;
const CLOCK_READING: Nanos = 30;

/// A rule to leave out, which shows that a test's program depends on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Earning,
    SettlingBeforeInteractions,
    CreditForPeers,
    PayingForTheOutside,
    SleepersSleep,
    CreditInTheRunQueue,
    PausesHoldTheCore,
    CostIsAPause,
    Budgets,
}

#[derive(Clone, Copy, Debug)]
pub struct Profiler {
    pub period: Nanos,
    /// What each sample takes from its thread.
    pub cost: Nanos,
    pub without: Option<Rule>,
}

pub struct Books<'a> {
    machine: &'a Machine,
    delay: &'a Delay,
    profiler: Profiler,
    thread: usize,
    account: Account,
    random: SplitMix64,
    /// The present sampling period, and what is left of it.
    period: Nanos,
    until_sample: Nanos,
    /// Time in short calls that no sample stands for yet.
    unsampled: Nanos,
    last_interaction: Nanos,
}

impl<'a> Books<'a> {
    pub fn new(machine: &'a Machine, delay: &'a Delay, profiler: Profiler, speedup: u8, thread: usize) -> Books<'a> {
        let mut account = Account::new(0, machine.now());
        account.follow(Round { number: 1, speedup }, delay);
        let random = SplitMix64::seed_from_u64(!(thread as u64));
        let (period, until_sample, unsampled, last_interaction) = (0, 0, 0, 0);
        let mut books = Books {
            machine,
            delay,
            profiler,
            thread,
            account,
            random,
            period,
            until_sample,
            unsampled,
            last_interaction,
        };
        books.rearm();
        books
    }

    fn keeps(&self, rule: Rule) -> bool {
        self.profiler.without != Some(rule)
    }

    fn owed(&self) -> Nanos {
        self.account.owed(self.delay, self.machine.now())
    }

    fn publish(&self) {
        self.account.publish(self.delay, self.machine.now());
    }

    fn rearm(&mut self) {
        let mean = self.profiler.period;
        self.period = mean - mean / 4 + self.random.random_range(0..mean / 2);
        self.until_sample = self.period;
    }

    /// Runs the program's own code.
    pub async fn compute(&mut self, mut time: Nanos, on_target: bool) {
        while time >= self.until_sample {
            time -= self.until_sample;
            self.machine.run(self.thread, self.until_sample + self.profiler.cost).await;
            self.sample(on_target).await;
        }
        self.until_sample -= time;
        self.machine.run(self.thread, time).await;
    }

    async fn sample(&mut self, on_target: bool) {
        if self.keeps(Rule::CostIsAPause) {
            self.account.pay(self.profiler.cost);
        }
        self.account_for_gaps();
        if on_target && !self.keeps(Rule::Budgets) {
            self.account.earn(percent_of(self.period, self.account.round().speedup));
        } else if on_target && self.keeps(Rule::Earning) {
            self.account.earn_by_sample(self.period);
        }
        self.account.ran_until(self.machine.now());
        self.pay_on_core().await;
        self.rearm();
        self.publish();
    }

    fn catch_up(&mut self) {
        self.account_for_gaps();
        self.account.ran_until(self.machine.now());
    }

    fn account_for_gaps(&mut self) {
        while let Some(gap) = self.machine.next_gap(self.thread) {
            self.account.skip(gap.length);
            if gap.preempted && self.keeps(Rule::CreditInTheRunQueue) {
                self.account.queued(gap, self.delay);
            }
        }
    }

    /// Returns the time blocked.
    fn gaps_in_call(&mut self) -> Nanos {
        let gaps = std::iter::from_fn(|| self.machine.next_gap(self.thread));
        gaps.filter(|gap| !gap.preempted).map(|gap| gap.length).sum()
    }

    /// `Books::settle` in the handler, where the sampling clock does not count. Returns the CPU time used.
    async fn pay_on_core(&mut self) -> Nanos {
        self.publish();
        if !self.keeps(Rule::PausesHoldTheCore) {
            self.sleep_off_debt().await;
        }
        let mut used = 0;
        while let owed @ 1.. = self.owed() {
            self.delay.announce_stairs(self.machine.now());
            let step = owed.max(CLOCK_READING);
            self.machine.run(self.thread, step).await;
            self.account.pay(step);
            self.account_for_gaps();
            used += step;
        }
        used
    }

    /// `Books::settle` in a wrapper, where a sample that falls due is dropped.
    async fn settle(&mut self) {
        if !self.keeps(Rule::SettlingBeforeInteractions) {
            return;
        }
        let mut used = self.pay_on_core().await;
        while used >= self.until_sample {
            used -= self.until_sample;
            self.rearm();
        }
        self.until_sample -= used;
    }

    async fn sleep_off_debt(&mut self) {
        while let owed @ SHORTEST_SLEEP.. = self.owed() {
            let before = self.machine.now();
            self.machine.sleep(self.thread, (owed - TIMER_SLACK).min(10 * MILLISECOND)).await;
            self.account.pay(self.machine.now() - before);
            self.gaps_in_call();
        }
    }

    /// Starts a stretch, and checks that the virtual clock has not run backwards since the last one began.
    fn interacted(&mut self, stretch: Stretch) {
        let now = self.machine.now();
        self.account.interacted(stretch, now);
        let before = std::mem::replace(&mut self.last_interaction, self.account.virtual_time(now));
        assert!(
            self.last_interaction >= before || self.profiler.without.is_some(),
            "the clock of thread {} ran back from {before} to {}",
            self.thread,
            self.last_interaction
        );
    }

    pub fn is_settled(&self) -> bool {
        self.delay.is_covered_by(self.account.paid())
    }

    /// `wait::settle`, before trying for a lock.
    pub async fn settle_if_behind(&mut self) {
        if !self.is_settled() {
            self.catch_up();
            self.settle().await;
        }
    }

    /// Before waking a peer.
    pub async fn interact(&mut self, stretch: Stretch) {
        self.catch_up();
        self.settle().await;
        self.interacted(stretch);
    }

    /// `wait::wait` for a call that a peer ends.
    pub async fn wait_for_peer(&mut self, then: Stretch, call: impl Future<Output = ()>) {
        self.catch_up();
        self.settle().await;
        let began = self.machine.now();
        call.await;
        let ended = self.machine.now();
        self.gaps_in_call();
        if self.keeps(Rule::CreditForPeers) {
            self.account.waited_for_peer(ended - began, self.delay.get(ended));
        }
        self.settle().await;
        self.interacted(then);
    }

    /// `wait::wait` for a sleep.
    pub async fn sleep(&mut self, time: Nanos, on_target: bool) {
        self.catch_up();
        let (began, speedup) = (self.machine.now(), self.account.round().speedup);
        let rises = on_target && speedup > 0 && time >= LONG_CALL;
        let ramp = rises.then(|| self.delay.open_ramp(self.account.paid(), speedup, began, began + time)).flatten();
        self.machine.sleep(self.thread, time).await;
        let ended = self.machine.now();
        if let Some(ramp) = ramp {
            self.delay.close_ramp(ramp, ended);
        }
        let blocked = self.gaps_in_call();
        self.charge_caller(time.min(blocked), on_target);
        if !self.keeps(Rule::PayingForTheOutside) {
            self.account.waited_for_peer(blocked, self.delay.get(ended));
        }
        self.account.ran_until(ended);
        if self.keeps(Rule::SleepersSleep) {
            self.sleep_off_debt().await;
        } else {
            self.settle().await;
        }
        self.interacted(Stretch::Woken);
    }

    fn charge_caller(&mut self, waiting: Nanos, on_target: bool) {
        if waiting >= LONG_CALL {
            self.account.skip(waiting);
            if on_target && self.keeps(Rule::Earning) {
                self.account.earn(percent_of(waiting, self.account.round().speedup));
                self.publish();
            }
            return;
        }
        self.unsampled += waiting;
        let period = self.profiler.period;
        if self.unsampled >= period {
            let weight = period - self.random.random_range(0..period / 4);
            self.unsampled -= weight;
            if on_target && self.keeps(Rule::Earning) {
                self.account.earn_by_sample(weight);
            }
        }
    }

    /// The virtual time of a progress visit.
    pub fn stamp(&mut self) -> Nanos {
        self.catch_up();
        self.account.virtual_time(self.machine.now())
    }
}
