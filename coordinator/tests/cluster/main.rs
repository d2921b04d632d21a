//! The tree of a thousand hosts, on a simulated clock.

mod network;

use causal_coordinator::cluster::tree::{FAN_OUT, HEARTBEAT, SILENCE};
use causal_coordinator::protocol::answer::Answer;
use causal_coordinator::protocol::question::Question;
use causal_engine::{MICROSECOND, MILLISECOND, SECOND};
use network::{Conditions, Network};

const SWITCH: Question = Question::Switch { slowdown: 2.4, speedup: 50, learns: false };
const DELAY: u64 = 50 * MICROSECOND;

fn met(hosts: usize, loss: f64) -> Network {
    let run = |_, step: &mut dyn FnMut()| {
        step();
        0
    };
    let answer = |_, _: &Question| Answer::default();
    let cost = (20 * MICROSECOND, 10.0);
    let mut network = Network::new(Conditions { hosts, ranks_per_host: 8, delay: DELAY, loss, cost, run, answer });
    network.run(10 * SECOND, |network| network.missing() == 0);
    assert_eq!(network.missing(), 0);
    network
}

fn slowed(network: &Network) -> usize {
    network.hosts.iter().filter(|host| host.asked.as_ref().is_some_and(|(question, _)| *question == SWITCH)).count()
}

#[test]
fn a_thousand_hosts_switch_in_two_steps_and_the_leader_talks_to_few() {
    let mut network = met(1000, 0.0);
    let before = network.hosts[0].traffic.0;
    let (answer, time) = network.ask(SWITCH);
    assert_eq!((answer.ranks, slowed(&network)), (999 * 8, 999));
    assert!(time < 10 * MILLISECOND + 4 * DELAY, "{time}");
    assert!(network.hosts[0].traffic.0 - before <= 4 * FAN_OUT as u64);
}

#[test]
fn lost_packets_delay_an_answer_and_leave_nobody_out() {
    let mut network = met(1000, 0.01);
    (0..5).for_each(|_| assert_eq!(network.ask(SWITCH).0.ranks, 999 * 8));
}

#[test]
fn a_host_that_is_cut_off_is_missed_soon_and_frees_itself_and_all_below_it() {
    let mut network = met(200, 0.0);
    network.ask(SWITCH);
    let inner = network.hosts.iter().skip(1).position(|host| host.node.present().count() > 8).unwrap() + 1;
    let below = network.hosts[inner].node.present().count();
    network.hosts[inner].is_cut_off = true;
    let (answer, time) = network.ask(Question::Read { warm_up: 0, half: 28_000_000 });
    assert_eq!((answer.ranks, network.missing()), (199 * 8 - below, below));
    assert!(time <= SILENCE + HEARTBEAT, "{time}");
    network.run(HEARTBEAT * 2, |_| false);
    assert_eq!(slowed(&network), 0);
}

#[test]
fn hosts_come_back_after_any_time_away() {
    for away in [2 * SECOND, 30 * SECOND] {
        let mut network = met(200, 0.0);
        let set = |network: &mut Network, is_cut_off| {
            network.hosts.iter_mut().skip(1).step_by(3).for_each(|host| host.is_cut_off = is_cut_off)
        };
        set(&mut network, true);
        network.run(away, |_| false);
        assert!(network.missing() >= 67 * 8);
        set(&mut network, false);
        network.run(20 * SECOND, |network| network.missing() == 0);
        assert_eq!(network.ask(SWITCH).0.ranks, 199 * 8, "after {away} ns");
    }
}
