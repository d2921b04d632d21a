//! The brake's rules for waits that no peer wakes it from, one call at a time.

use causal_engine::motion::{Brake, Ending, Experiment, Expiry, Kind, Outcome, Shares, Site, Wait};
use causal_engine::{MICROSECOND, MILLISECOND, Nanos};

const MS: Nanos = MILLISECOND;

struct NoTarget;

impl Shares for NoTarget {
    fn of(&self, _: Kind) -> Option<f64> {
        None
    }
    fn of_fine(&self, _: Kind) -> Option<f64> {
        None
    }
    fn of_unsampled(&self) -> f64 {
        0.0
    }
}

fn brake_at(slowdown: f64) -> Brake {
    let mut brake = Brake::default();
    brake.follow(Experiment::default().followed_by(slowdown, 0.5, 0), None);
    brake
}

fn wait(ending: Ending, began: Nanos, blocked: Nanos) -> Wait {
    Wait { site: Site(1), ending, began, ended: began + blocked, blocked, busy: 0, core_free_since: Some(began) }
}

#[test]
fn a_disk_is_stretched_by_sleeping_and_spared_if_it_is_the_target() {
    let mut brake = brake_at(3.0);
    assert_eq!(brake.waited(&wait(Ending::Outside, MS, 2 * MS), 0), Outcome { working: 2 * MS, idle: 0 });
    assert_eq!((brake.rest_due(), brake.padding_due()), (4 * MS, 0));
    brake.spare(2.0 * MS as f64);
    assert_eq!(brake.rest_due(), MS);
}

#[test]
fn a_wait_for_the_next_request_is_no_work_and_one_for_a_reply_is() {
    for (ending, outcome) in
        [(Ending::Demand, Outcome { working: 0, idle: MS }), (Ending::Reply, Outcome { working: MS, idle: 0 })]
    {
        let mut brake = brake_at(3.0);
        brake.asks_outside(MS);
        assert_eq!(brake.waited(&wait(ending, 2 * MS, MS), 0), outcome);
        assert_eq!(brake.rest_due(), 4 * MS, "the other side took 2 ms from the question");
    }
}

#[test]
fn an_answer_that_comes_during_the_padding_is_held_for_as_long_as_answers_take() {
    let mut brake = brake_at(1.0);
    for turn in 0..100 {
        brake.asks_outside(10 * turn * MS);
        brake.waited(&wait(Ending::Demand, 10 * turn * MS, 2 * MS), 0);
    }
    brake.follow(Experiment::default().followed_by(2.0, 0.0, 0), None);
    brake.asks_outside(1000 * MS);
    brake.waited(&wait(Ending::Demand, 1003 * MS, 0), 0);
    assert!(brake.rest_due().abs_diff(MS) < MS / 100, "{}", brake.rest_due());
}

#[test]
fn an_answer_is_not_held_longer_for_the_cores_being_slower_to_wake() {
    let mut brake = brake_at(1.0);
    for (turn, taken) in (0..200).map(|turn| (turn, if turn < 100 { MS } else { MS + MS / 10 })) {
        brake.follow(Experiment::default().followed_by(if turn < 100 { 1.0 } else { 2.0 }, 0.0, 0), None);
        brake.asks_outside(10 * turn * MS);
        brake.waited(&wait(Ending::Demand, 10 * turn * MS, taken), 0);
    }
    assert_eq!(brake.rest_due(), MS - MS / 10);
}

#[test]
fn only_the_part_of_a_wait_in_slow_motion_is_stretched() {
    let mut brake = Brake::default();
    brake.follow(Experiment::default().followed_by(2.0, 0.0, 5000 * MS), None);
    brake.waited(&wait(Ending::Outside, 0, 5010 * MS), 0);
    assert_eq!(brake.rest_due(), 10 * MS);
}

#[test]
fn a_wait_that_has_run_out_is_stretched_only_by_its_wake_up() {
    let mut brake = brake_at(3.0);
    let expiry = Expiry { rang_at: 4 * MS, short: MS / 50, is_absolute: false };
    brake.waited(&wait(Ending::Expired(expiry), MS, 3 * MS + MS / 10), 0);
    assert_eq!((brake.rest_due(), brake.padding_due()), (0, MS / 5 + MS / 50));
}

#[test]
fn padding_from_before_a_wait_delays_its_end_only_if_that_is_no_given_time() {
    let expired = |is_absolute| Ending::Expired(Expiry { rang_at: 9 * MS, short: 0, is_absolute });
    for (ending, left) in [(expired(false), 2 * MS), (expired(true), 0), (Ending::Timer, 0)] {
        let mut brake = brake_at(3.0);
        brake.ran(MS);
        brake.interact(Site(1), MS, &NoTarget);
        brake.waited(&wait(ending, MS, 8 * MS), brake.padding_due());
        assert_eq!(brake.padding_due(), left, "{ending:?}");
    }
}

#[test]
fn a_wake_up_is_stretched_on_a_free_core_and_not_behind_another_thread() {
    for (core_free_since, padding) in [(Some(MS), MS / 10), (Some(2 * MS + MS / 20), 0), (None, 0)] {
        let mut brake = brake_at(2.0);
        brake.waited(&Wait { core_free_since, ..wait(Ending::Peer(2 * MS), MS, MS + MS / 10) }, 0);
        assert_eq!(brake.padding_due(), padding);
    }
}

#[test]
fn polling_for_a_message_is_no_work_once_one_turn_was_found() {
    let (mut brake, poll) = (brake_at(3.0), Site(7));
    brake.interact(poll.returning(), MS, &NoTarget);
    brake.found_polling();
    for site in [poll, poll.returning()].repeat(500) {
        brake.ran(1000);
        brake.interact(site, MS, &NoTarget);
    }
    assert_eq!(brake.padding_due(), 0);
    brake.ran(MS);
    brake.interact(poll, MS, &NoTarget);
    assert_eq!(brake.padding_due(), 2 * MS, "what follows the last turn is work");
}

#[test]
fn long_stretches_between_the_same_calls_are_of_one_kind_only_if_they_are_about_as_long() {
    let kind = |microseconds: u64| {
        let mut brake = brake_at(2.0);
        brake.interact(Site(1), MILLISECOND, &NoTarget);
        brake.ran(microseconds * MICROSECOND);
        brake.interact(Site(2), MILLISECOND, &NoTarget).kind.unwrap()
    };
    assert_eq!([(5, 100), (1100, 1200), (1200, 1600)].map(|(a, b)| kind(a) == kind(b)), [true, true, false]);
}
