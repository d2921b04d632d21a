//! The schedule beside clients and watchdogs that are outside the run.

use crate::curves::Program;
use crate::programs::{critical, steady};
use crate::simulation::{MS, Model, SLOWDOWN, Simulation, options, target};
use crate::tails::usual_run;
use causal_coordinator::planner::Options;
use causal_coordinator::schedule::Restraint;
use causal_coordinator::traces::Clients;
use std::sync::LazyLock;

fn simulation() -> Simulation<impl Model> {
    simulation_with(options())
}

fn simulation_with(options: Options) -> Simulation<impl Model> {
    static PROGRAM: LazyLock<Program> = LazyLock::new(|| steady(&[critical(0.6), critical(0.3)]));
    PROGRAM.start(options)
}

/// The greatest slowdown of a marked server with such clients, and why it was held back.
fn under(load: f64, await_replies: bool) -> (f64, Option<Restraint>) {
    let mut simulation = simulation();
    let clients = Clients { load, longest: 0, await_replies: Some(await_replies), are_main_work: true };
    simulation.survey.clients = Some((Some(clients), 0));
    let restraint = simulation.drive(5.0).restraint();
    (simulation.spells.iter().map(|spell| spell.1).fold(1.0, f64::max), restraint)
}

#[test]
fn the_slowdown_fits_the_headroom_and_with_none_the_server_is_only_sampled() {
    for load in [0.05, 0.2, 0.3, 0.45] {
        let (slowdown, restraint) = under(load, false);
        let delay = slowdown * (1.0 - load) / (1.0 - slowdown * load);
        assert!(slowdown >= 1.5 && (1.0..3.0).contains(&delay) && restraint.is_none(), "{load}: {slowdown}");
    }
    for load in [0.6, 0.9, 1.0] {
        assert_eq!(under(load, false), (1.0, Some(Restraint::NoHeadroom(load))));
    }
    assert_eq!(under(1.0, true), (SLOWDOWN, None));
}

#[test]
fn a_server_that_is_only_sampled_shows_its_leader_and_can_reach_a_precision() {
    // Its busy time is known to a point, and its p99 to about ten.
    for (precision, is_reached) in [(None, false), (Some(2.0), false), (Some(15.0), true)] {
        let mut simulation = simulation_with(Options { precision, ..options() });
        let clients = Clients { load: 0.9, longest: 0, await_replies: Some(false), are_main_work: true };
        (simulation.survey.clients, simulation.run) = (Some((Some(clients), 0)), usual_run());
        assert_eq!(simulation.drive(0.5).is_precise(), is_reached, "{precision:?}");
        assert_eq!(simulation.leader.map(|leader| leader.target), Some(target(0).name));
    }
}

#[test]
fn clients_that_have_not_been_looked_at_are_not_slowed_for() {
    let mut simulation = simulation();
    simulation.survey.clients = Some((None, 0));
    assert_eq!(simulation.after(2.0).lost, 0.0);
}

#[test]
fn a_heartbeat_at_half_of_a_second_comes_within_that_second() {
    let least_progress = |is_heard| {
        let mut simulation = simulation();
        simulation.survey.is_heard = is_heard;
        let spells = simulation.after(20.0).spells;
        let by = |end: f64| {
            let ends = spells.iter().skip(1).map(|spell| spell.0).chain([f64::MAX]);
            spells.iter().zip(ends).map(|(&(from, slowdown), to)| (to.min(end) - from).max(0.0) / slowdown).sum::<f64>()
        };
        (0..1900)
            .map(|step| f64::from(step) * 10.0 * MS)
            .map(|at| by(at + 1000.0 * MS) - by(at))
            .fold(f64::MAX, f64::min)
    };
    assert!(least_progress(true) > 500.0 * MS && least_progress(false) < 500.0 * MS);
}
