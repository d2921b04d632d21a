//! One program for each rule, which is predicted rightly with the rule and wrongly without it.

use crate::PROFILER;
use crate::books::{Profiler, Rule};
use crate::program::Step::*;
use crate::program::{Program, Trial};
use causal_engine::MILLISECOND;
use causal_engine::ledger::{Account, Gap, Stretch};
use causal_engine::shared::{Delay, Round};

/// At a speedup of 50%, the prediction is within 2 points of the real gain, and 8 or more away without `rule`.
#[track_caller]
fn assert_needs(rule: Rule, program: Program) {
    let visits = 300 * MILLISECOND as usize / program.period(Trial::Real(0), 20) as usize;
    let [with, without] = [None, Some(rule)].map(|without| program.error(Profiler { without, ..PROFILER }, 50, visits));
    assert!(with.abs() < 2.0 && without.abs() >= 8.0, "off by {with:.1} points with {rule:?}, {without:.1} without");
}

#[test]
fn a_sample_on_the_target_earns_its_share_of_the_speedup() {
    assert_needs(Rule::Earning, Program::new(1, &[&[Target(600), Work(400), Visit]]));
}

#[test]
fn threads_settle_before_they_interact() {
    let thread = &[Target(300), Lock, Work(500), Unlock, Visit];
    assert_needs(Rule::SettlingBeforeInteractions, Program::new(2, &[thread, thread]));
}

#[test]
fn a_thread_woken_by_a_peer_is_credited_what_the_peer_paid() {
    let (first, second) = ([Target(2000), Barrier, Barrier, Visit], [Barrier, Work(2000), Barrier]);
    assert_needs(Rule::CreditForPeers, Program::new(2, &[&first, &second]));
}

#[test]
fn a_credit_never_exceeds_the_wait() {
    let (delay, mut account) = (Delay::default(), Account::new(100, 0));
    delay.raise(1000, 0);
    account.waited_for_peer(300, 1000);
    assert_eq!(account.owed(&delay, 0), 600);
    account.waited_for_peer(5000, 50);
    assert_eq!(account.owed(&delay, 0), 600, "nor does it take back what was paid");
}

#[test]
fn a_thread_woken_by_the_outside_pays() {
    let program = Program::new(2, &[&[Target(1000), Barrier, Visit], &[Sleep(900), Barrier]]);
    assert_needs(Rule::PayingForTheOutside, program);
}

#[test]
fn idle_threads_pay_by_sleeping() {
    let logger = &[Sleep(5000), Work(10)];
    assert_needs(Rule::SleepersSleep, Program::new(1, &[&[Target(600), Work(400), Visit], logger, logger]));
}

#[test]
fn only_running_threads_owe() {
    assert_needs(Rule::CreditInTheRunQueue, Program::new(2, &[&[Target(600), Work(400), Visit][..]; 4]));
}

#[test]
fn a_debt_from_before_the_run_queue_is_still_owed() {
    let (delay, mut account) = (Delay::default(), Account::new(0, 0));
    for (value, time) in [(100, 900), (400, 1500), (450, 2100)] {
        delay.raise(value, time);
    }
    account.queued(Gap { from: 1000, to: 2000, length: 1000, preempted: true }, &delay);
    assert_eq!(account.owed(&delay, 2100), 150);
}

#[test]
fn a_pause_holds_its_core() {
    assert_needs(Rule::PausesHoldTheCore, Program::new(2, &[&[Target(600), Work(400), Visit][..]; 4]));
}

#[test]
fn the_cost_of_sampling_is_a_pause() {
    let program = Program::new(2, &[&[Target(2000), Barrier, Visit], &[Sleep(1900), Barrier]]);
    let slowdown = |without| {
        let costly = Profiler { cost: PROFILER.period / 4, without, ..PROFILER };
        -program.gain(Trial::Real(0), Trial::Virtual(costly, 0), 100)
    };
    assert!(slowdown(None).abs() < 1.0 && slowdown(Some(Rule::CostIsAPause)) > 15.0);
}

#[test]
fn a_wait_for_the_outside_on_the_target_is_sped_up() {
    let program = Program::new(2, &[&[TargetSleep(4000), Barrier, Visit], &[Work(3000), Barrier]]);
    assert_needs(Rule::Earning, program);
}

#[test]
fn short_waits_are_sped_up_however_little_runs_between_them() {
    assert_needs(Rule::Earning, Program::new(1, &[&[TargetSleep(80), Work(5), Visit]]));
}

#[test]
fn a_placebo_exposes_a_program_that_real_time_paces() {
    let false_gain = |wait| {
        let program = Program::new(1, &[&[Target(1000), wait, Visit]]);
        program.gain(Trial::Virtual(PROFILER, 0), Trial::Placebo(PROFILER, 25), 100)
    };
    assert!(false_gain(Sleep(3000)).abs() < 1.0 && false_gain(AwaitFrame(4000)) > 20.0);
}

#[test]
fn handoffs_much_shorter_than_the_period_are_predicted() {
    assert_needs(Rule::Budgets, Program::new(2, &[&[Target(60), Barrier, Visit], &[Work(20), Barrier]]));
}

#[test]
fn a_new_round_drops_debts_and_earnings() {
    let (delay, mut account) = (Delay::default(), Account::new(0, 0));
    account.follow(Round { number: 1, speedup: 50 }, &delay);
    account.earn_by_sample(MILLISECOND);
    delay.raise(700, 0);
    delay.start_round(0);
    assert_eq!(account.owed(&delay, 0), 0);
    account.follow(Round { number: 2, speedup: 50 }, &delay);
    account.ran_until(MILLISECOND);
    assert_eq!(account.paid(), 700);
}

#[test]
fn nothing_is_owed_once_the_coordinator_has_gone() {
    let (delay, mut account) = (Delay::default(), Account::new(0, 0));
    delay.raise(700, 0);
    delay.renew_lease(1000);
    assert_eq!([1000, 1001].map(|now| account.owed(&delay, now)), [700, 0]);
    account.write_off(&delay, 1000);
    assert!(!delay.is_covered_by(account.paid()));
    account.write_off(&delay, 1001);
    assert!(delay.is_covered_by(account.paid()), "the fast paths stay closed");
}

#[test]
fn a_round_that_began_while_a_thread_was_queued_leaves_it_no_debt() {
    let (delay, mut account) = (Delay::default(), Account::new(0, 0));
    delay.raise(700, 1200);
    delay.start_round(1500);
    delay.raise(800, 1800);
    account.queued(Gap { from: 1000, to: 2000, length: 1000, preempted: true }, &delay);
    assert_eq!(account.paid(), 800);
}

#[test]
fn an_outsider_is_ahead_by_what_was_earned_since_it_was_asked() {
    let mut account = Account::new(0, 0);
    account.earn(300);
    assert_eq!(account.head_start(), 0);
    account.asked_outside(1000);
    account.earn(200);
    account.interacted(Stretch::BetweenRequests, 1500);
    assert_eq!(account.head_start(), 200);
    account.interacted(Stretch::Waker, 2000);
    assert_eq!(account.head_start(), 0, "the peer may have asked since");
}
