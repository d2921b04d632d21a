//! Programs in which one experiment carries over into the next. Each has one line of interest, the first.

use crate::simulation::{Simulation, options, target};
use crate::threads::{Design, Order, Stage, Threads};
use causal_analysis::report::{CurvePoint, Report};
use causal_coordinator::planner::Options;

const SEEDS: u64 = 20;

/// The line of interest is in stage `own`.
fn pipeline(times: [f64; 2], own: usize, (room, batch): (u64, u64), marked: usize) -> Design {
    let stage = |thread: usize| Stage { thread, lines: vec![(usize::from(thread != own), times[thread])] };
    Design { stages: vec![stage(0), stage(1)], order: Order::Queue { room, batch }, marked, noise: 0.02, polls: false }
}

fn event_loop(count: usize, think: f64, step: f64) -> Design {
    let stages = vec![Stage { thread: 0, lines: vec![(0, 1.0)] }];
    Design { stages, order: Order::Sessions { count, think, step }, marked: 0, noise: 0.02, polls: false }
}

fn halved(report: &Report) -> Option<CurvePoint> {
    let finding = report.results.iter().find(|finding| finding.target == target(0).name)?;
    finding.curve.iter().find(|point| point.speedup == 50).copied()
}

/// With regions and without: the median error, and how many runs gave an interval that misses.
fn score(name: &str, design: &Design, seconds: f64) -> [(f64, usize); 2] {
    let real = design.real_gain(&target(0));
    [true, false].map(|rests| {
        let speedups = if rests { vec![] } else { vec![0, 50] };
        let run = |seed| {
            let options = Options { seed, rests, speedups: speedups.clone(), ..options() };
            Simulation::new(Threads::new(design, seed), options).after(seconds).report()
        };
        let reports: Vec<_> = (0..SEEDS).map(run).collect();
        let points: Vec<_> = reports.iter().map(halved).collect();
        let mut errors: Vec<_> = points.iter().map(|it| it.map_or(f64::INFINITY, |it| (it.gain - real).abs())).collect();
        errors.sort_by(f64::total_cmp);
        let misses = points.iter().flatten().filter(|point| !(point.low..=point.high).contains(&real)).count();
        let (error, worst) = (errors[errors.len() / 2], errors[errors.len() - 1]);
        let burn_in = reports[0].progress_points[0].burn_in_ns / 1_000_000;
        println!("{name}, regions {rests}: real {real:.1}, median error {error:.1}, worst {worst:.1}, {misses} miss, burn-in {burn_in} ms");
        (error, misses)
    })
}

#[track_caller]
fn assert_right(cases: &[(&str, Design)], seconds: f64, tolerance: f64) {
    let scores: Vec<_> = cases.iter().flat_map(|(name, design)| score(name, design, seconds)).collect();
    assert!(scores.iter().all(|&(error, misses)| error < tolerance && misses <= 3), "{scores:?}");
}

#[test]
fn a_queue_that_outlasts_the_warm_up_lends_no_gain() {
    let cases = [
        ("a full queue drains", pipeline([0.28, 0.4], 1, (256, 1), 1)),
        ("an empty one fills", pipeline([0.4, 0.28], 0, (256, 1), 0)),
        ("a full one feeds the baseline", pipeline([1.0, 0.8], 0, (200, 1), 1)),
        ("a loader is four units ahead", pipeline([9.0, 6.0], 0, (4, 1), 1)),
    ];
    assert_right(&cases, 10.0, 2.0);
}

#[test]
fn a_queue_is_found_where_waiting_passes_for_work() {
    let scores = score("polled", &Design { polls: true, ..pipeline([2.0, 1.3], 0, (4, 1), 1) }, 5.0);
    assert!(scores.iter().all(|&(error, misses)| error < 2.0 && misses == 0), "{scores:?}");
}

#[test]
fn an_interval_holds_the_steady_state_of_a_queue_that_grows_without_end() {
    let cases = [
        ("the consumer is behind", pipeline([0.85, 1.0], 1, (u64::MAX, 1), 1)),
        ("the producer is the limit", pipeline([1.0, 0.85], 0, (u64::MAX, 1), 1)),
    ];
    assert_right(&cases, 10.0, 3.0);
}

#[test]
fn a_client_that_works_less_for_a_request_when_it_is_busy_is_not_falling_behind() {
    let order = Order::Requests { room: 8, busy: 0.6 };
    assert_right(&[("requests", Design { order, ..pipeline([0.09, 0.1], 1, (0, 0), 1) })], 10.0, 2.0);
}

#[test]
fn units_that_come_in_bursts_are_measured_whole() {
    assert_right(&[("bursts", pipeline([2.0, 1.3], 0, (16, 8), 1))], 30.0, 3.0);
}

#[test]
fn a_loop_that_its_timers_limit_gains_no_more_than_they_let_it() {
    // Such a loop goes on in waves, of which a window holds a few. That leaves an error which its interval need not hold.
    let rounds = [(4, 5.0), (6, 5.0), (8, 6.0), (12, 10.0)]
        .map(|(count, think)| score("rounds", &event_loop(count, think, 1.0), 10.0));
    assert!(rounds.as_flattened().iter().all(|&(error, _)| error < 3.0), "{rounds:?}");
    let behind = [(14, 10.0), (30, 20.0), (64, 40.0), (64, 55.0), (200, 150.0)];
    let behind = behind.map(|(count, think)| score("far behind", &event_loop(count, think, 1e-6), 60.0));
    assert!(behind.as_flattened().iter().all(|&(error, _)| error < 4.0), "{behind:?}");
}

#[test]
fn a_program_that_settles_at_once_seldom_gets_a_burn_in() {
    let design = pipeline([0.5, 1.0], 1, (1, 1), 1);
    let burn_in = |seed| {
        let simulation = Simulation::new(Threads::new(&design, seed), Options { seed, rests: true, ..options() });
        simulation.after(10.0).report().progress_points[0].burn_in_ns
    };
    assert!((0..SEEDS).map(burn_in).filter(|&burn_in| burn_in > 0).count() <= 2);
}
