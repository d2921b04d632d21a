//! Prices that are worked out from experiments on regions.

use crate::simulation::{Simulation, options, target};
use crate::threads::{Design, Order, Stage, Threads, caller};
use causal_analysis::report::{Basis, CurvePoint, Finding, Report, Verdict};
use causal_coordinator::planner::Options;

/// A thread that spends `ms` in a hundred lines of its own, from `first` on, and in ten that all threads call.
fn flat(thread: usize, first: usize, ms: f64) -> Stage {
    let lines = (0..110).map(|rank| if rank % 11 == 3 { 1000 + rank / 11 } else { first + rank });
    let weights: Vec<f64> = (0..110).map(|rank| 1.0 / f64::from(rank + 4)).collect();
    let all: f64 = weights.iter().sum();
    Stage { thread, lines: lines.zip(weights.iter().map(|weight| ms * weight / all)).collect() }
}

fn fork_join(stages: [(usize, &[(usize, f64)]); 3]) -> Design {
    let stages = stages.map(|(thread, lines)| Stage { thread, lines: lines.to_vec() }).into();
    Design { stages, order: Order::ForkJoin, marked: 0, noise: 0.02, polls: false }
}

fn pipeline() -> Design {
    Design {
        stages: vec![flat(0, 0, 0.4), flat(1, 200, 0.32)],
        order: Order::Queue { room: 4, batch: 1 },
        marked: 1,
        noise: 0.02,
        polls: false,
    }
}

fn start(design: &Design, seed: u64) -> Simulation<Threads<'_>> {
    Simulation::new(Threads::new(design, seed), Options { seed, rests: true, ..options() })
}

fn priced(report: &Report, line: usize) -> (&Finding, CurvePoint) {
    let finding = report.results.iter().find(|finding| finding.target == target(line).name).expect("a result");
    (finding, finding.headline.expect("a price"))
}

fn holds(point: CurvePoint, real: f64) -> bool {
    (point.low..=point.high).contains(&real)
}

#[test]
fn two_hundred_small_lines_are_priced_in_five_seconds() {
    let design = pipeline();
    let real = [0, 1, 5, 20, 200, 201, 205, 1000, 1001].map(|line| (line, design.real_gain(&target(line))));
    let (mut held, mut covered) = (0, 0.0);
    for seed in 0..10 {
        let report = start(&design, seed).after(5.0).report();
        assert_eq!((report.results.len(), &*report.limits[0].finding.target), (210, "program0"));
        held += real.iter().filter(|&&(line, real)| holds(priced(&report, line).1, real)).count();
        let is_sharp =
            |it: &&Finding| it.headline.is_some_and(|at| at.high - at.low <= (0.4 * it.share.unwrap()).max(0.6));
        covered += report.results.iter().filter(is_sharp).filter_map(|it| it.share).sum::<f64>() / 10.0;
    }
    assert!(held >= 81 && covered >= 90.0, "{held} of 90 intervals hold, and {covered}% is priced");
}

#[test]
fn a_small_line_on_the_critical_path_reads_differently_from_a_large_one_off_it() {
    let report = start(&pipeline(), 1).after(5.0).report();
    let ((small, _), (large, _)) = (priced(&report, 20), priced(&report, 200));
    assert_eq!([small.verdict, large.verdict], [Verdict::SmallGain, Verdict::NoEffect]);
    assert!(small.reach.unwrap() > 80.0 && large.reach.unwrap() < 20.0 && small.basis == Basis::WorkedOut);
    let knee = report.limits[0].finding.knee;
    assert!(knee.is_some_and(|knee| (knee - 20.0).abs() < 5.0), "{knee:?}");
}

#[test]
fn of_two_threads_that_meet_neither_gains_alone_and_the_line_that_both_run_does() {
    let design = fork_join([(0, &[(3, 0.001)]), (0, &[(0, 0.6), (1, 0.4)]), (1, &[(0, 0.6), (2, 0.4)])]);
    for seed in 0..10 {
        let report = start(&design, seed).after(8.0).report();
        let (leader, point) = priced(&report, 0);
        assert_eq!((&report.results[0].target, leader.basis), (&leader.target, Basis::Split));
        assert!((point.gain - 30.0).abs() < 2.0 && priced(&report, 1).1.low < 1.5, "{point:?}");
    }
}

#[test]
fn what_a_function_gains_in_two_threads_together_is_not_lent_to_its_line_in_one() {
    let design = fork_join([(0, &[(3, 0.001)]), (0, &[(0, 0.6), (1, 0.4)]), (1, &[(0, 0.6), (2, 0.4)])]);
    let mut simulation = start(&design, 1);
    simulation.model.has_caller = true;
    let report = simulation.after(8.0).report();
    assert_eq!((&report.results[0].target, report.results[0].basis), (&caller().name, Basis::Split));
    let gains = [0, 1, 2].map(|line| priced(&report, line).1.gain);
    assert!((gains[0] - 30.0).abs() < 2.0 && gains[1].max(gains[2]) < 2.0, "{gains:?}");
}

#[test]
fn a_region_whose_parts_matter_differently_is_split() {
    // Thread 0 runs a serial step, and then beside the slower thread 1.
    let design = fork_join([(0, &[(0, 0.5)]), (0, &[(1, 0.8)]), (1, &[(2, 1.0)])]);
    let real = [0, 1, 2].map(|line| design.real_gain(&target(line)));
    let is_right = |seed: &u64| {
        let report = start(&design, *seed).after(10.0).report();
        (0..3).all(|line| (priced(&report, line).1.gain - real[line]).abs() < 2.0)
            && [0, 1].iter().any(|&line| priced(&report, line).0.basis == Basis::Split)
    };
    assert!((0..10).filter(is_right).count() >= 9);
}

#[test]
fn a_run_takes_at_most_half_as_long_again_and_a_long_one_a_tenth() {
    let design = pipeline();
    for (seconds, most) in [(2.0, 1.5), (5.0, 1.5), (20.0, 1.5), (600.0, 1.1)] {
        let slowdown = |seed| seconds / (seconds - start(&design, seed).after(seconds).lost / 1e9);
        let seeds = if seconds < 60.0 { 10 } else { 1 };
        let mean = (0..seeds).map(slowdown).sum::<f64>() / seeds as f64;
        assert!(mean <= most, "{mean} times slower in {seconds} s");
    }
}

#[test]
fn a_load_generator_is_named_as_the_limit_and_is_not_the_advice() {
    let stages = vec![Stage { thread: 0, lines: vec![(0, 1.0)] }, Stage { thread: 1, lines: vec![(1, 0.5)] }];
    let design = Design { stages, order: Order::ForkJoin, marked: 1, noise: 0.02, polls: false };
    let mut simulation = start(&design, 1).after(5.0);
    assert_eq!(simulation.report().results[0].target, target(0).name);
    simulation.run.summary.regions[0].is_client = true;
    let report = simulation.report();
    assert_eq!((&report.results[0].target, report.results[1].in_load_generator), (&target(1).name, true));
    assert!(report.limits[0].finding.in_load_generator);
}
