//! Programs whose threads meet in every way, each really sped up and sped up in slow motion.

use crate::machine::Step::{Give, Sleep, Take, Target, Uneven, Visit, Work};
use crate::machine::Way::{Inline, Spin, Wrapped};
use crate::machine::{LOCK, Machine, Setup, Step, Way};
use causal_engine::{MILLISECOND, Nanos};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const SLOWDOWN: f64 = 2.4;

#[derive(Debug)]
struct Gains {
    real: f64,
    predicted: f64,
    /// By how many percent slow motion missed its slowdown.
    check: f64,
}

fn on(cores: usize, threads: Vec<Vec<Step>>) -> Setup {
    Setup { threads, cores, wake_up: 20, has_perf: true, has_same_code: false }
}

/// Each experiment covers `length` of the program's own time.
fn gains(setup: &Setup, length: Nanos) -> Gains {
    let [native, faster] = [1.0, 0.5].map(|kept| Machine::new(setup, kept).period(1.0, 0.0, length));
    let (mut profiled, slowed) = (Machine::new(setup, 1.0), (length as f64 * SLOWDOWN) as Nanos);
    profiled.learn_shares(SLOWDOWN, 2 * slowed);
    let [baseline, sped_up] = [0.0, 0.5].map(|speedup| profiled.period(SLOWDOWN, speedup, slowed));
    Gains {
        real: 100.0 * (1.0 - faster / native),
        predicted: 100.0 * (1.0 - sped_up / baseline),
        check: 100.0 * (baseline / native - 1.0),
    }
}

/// Returns the real gain.
#[track_caller]
fn assert_right(setup: &Setup, tolerance: f64) -> f64 {
    let found = gains(setup, 400 * MILLISECOND);
    assert!(
        (found.predicted - found.real).abs() < tolerance && found.check.abs() < 2.0 * tolerance,
        "{found:?} for {setup:?}"
    );
    found.real
}

/// Half of the leader's target is worth 24%, less the cost of waking: the helper takes over.
fn relay(way: Way, scale: u64) -> Vec<Vec<Step>> {
    vec![
        vec![Give(1, way), Target(20 * scale), Give(2, way), Take(3, way), Visit],
        vec![Take(1, way), Work(14 * scale), Take(2, way), Work(5 * scale), Give(3, way)],
    ]
}

fn contenders(threads: usize, way: Way, outside: &[Step], inside: &[Step]) -> Vec<Vec<Step>> {
    vec![[outside, &[Take(LOCK, way)], inside, &[Give(LOCK, way), Visit]].concat(); threads]
}

#[test]
fn handoffs_from_every_few_microseconds_to_every_few_milliseconds() {
    for (scale, wake_up, has_perf) in
        [1, 3, 10, 100].into_iter().flat_map(|scale| [(scale, 2, true), (scale, 40, false)])
    {
        assert_right(&Setup { wake_up, has_perf, ..on(2, relay(Wrapped, scale)) }, 1.0);
    }
}

#[test]
fn a_lock_that_threads_clash_on() {
    for (outside, target, rest) in [(5, 4, 1), (10, 10, 6), (20, 10, 6), (120, 60, 40)] {
        let real = assert_right(&on(2, contenders(2, Wrapped, &[Uneven(outside)], &[Target(target), Work(rest)])), 2.0);
        assert!(real > 10.0, "{real}");
    }
}

#[test]
fn a_convoy_that_the_speedup_breaks_up_or_brings_on() {
    let broken_up = on(8, contenders(8, Wrapped, &[Uneven(50)], &[Target(8), Work(1)]));
    assert!(assert_right(&broken_up, 3.0) > 25.0);
    let brought_on = on(2, contenders(2, Wrapped, &[Work(10), Target(10)], &[Uneven(8)]));
    assert_right(&brought_on, 3.0);
}

#[test]
fn handoffs_and_locks_among_more_threads_than_cores() {
    let stage = |from, work, to| vec![Take(from, Wrapped), work, Give(to, Wrapped)];
    let mut ring =
        vec![stage(LOCK, Work(30), 1), stage(1, Target(40), 2), stage(2, Work(10), 3), stage(3, Uneven(20), LOCK)];
    ring[0].push(Visit);
    assert_right(&on(1, ring.clone()), 1.5);
    assert_right(&on(2, ring), 1.5);
    assert_right(&on(2, contenders(6, Wrapped, &[Uneven(20), Target(30)], &[Work(5)])), 2.0);
    assert!((assert_right(&on(2, vec![vec![Target(600), Work(400), Visit]; 6]), 1.5) - 30.0).abs() < 1.0);
}

#[test]
fn inline_futexes_and_spins_are_followed_by_samples() {
    for way in [Inline, Spin] {
        assert!((assert_right(&on(2, relay(way, 100)), 2.5) - 24.0).abs() < 2.0);
    }
    assert_right(&on(2, contenders(2, Inline, &[Work(450)], &[Target(1200), Work(600)])), 2.5);
}

#[test]
fn what_samples_are_too_rare_to_follow_shows_in_the_check() {
    for setup in [Setup { has_perf: false, ..on(2, relay(Spin, 10)) }, on(2, relay(Inline, 1))] {
        let found = gains(&setup, 400 * MILLISECOND);
        assert!(found.check.abs() > 10.0 || (found.predicted - found.real).abs() < 3.0, "{found:?} for {setup:?}");
    }
}

#[test]
fn ranks_that_do_different_work_between_the_same_calls() {
    let rank = |work, own, other| vec![work, Give(other, Wrapped), Take(own, Wrapped), Visit];
    let ranks = on(2, vec![rank(Target(4000), 1, 2), rank(Work(2800), 2, 1)]);
    assert_eq!(assert_right(&Setup { has_same_code: true, ..ranks }, 1.0).round(), 30.0);
}

#[test]
fn work_behind_a_sleep_is_worth_nothing() {
    let sleeper = vec![Take(1, Wrapped), Sleep(3000), Give(2, Wrapped)];
    let worker = vec![Give(1, Wrapped), Target(2200), Take(2, Wrapped), Visit];
    assert_eq!(assert_right(&on(2, vec![sleeper, worker]), 0.5).round(), 0.0);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_two_threads_with_steps_of_1_to_50_microseconds([a, b, c, d, e] in [1..50u64, 1..50, 1..50, 1..50, 1..50], wake_up in 0..40u64) {
        let threads = vec![
            vec![Work(a), Give(1, Wrapped), Target(b), Take(2, Wrapped), Visit],
            vec![Uneven(c), Take(1, Wrapped), Target(d), Work(e), Give(2, Wrapped)],
        ];
        let found = gains(&Setup { wake_up, ..on(2, threads) }, 1000 * MILLISECOND);
        prop_assert!((found.predicted - found.real).abs() < 3.0 && found.check.abs() < 2.0, "{:?}", found);
    }
}
