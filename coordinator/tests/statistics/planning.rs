//! What the planner asks for.

use crate::curves::{Curves, Program, simulate};
use crate::programs::{critical, haystack, hidden, noisy, steady};
use crate::simulation::{Simulation, options, target};
use causal_analysis::estimate::analyse;
use causal_analysis::record::{Experiment, Health, Metric, PointWindow, Profile, Run};
use causal_analysis::report::Verdict;
use causal_coordinator::planner::{self, Candidate, Options, Plan, Planner};
use causal_coordinator::schedule::Schedule;
use std::collections::BTreeSet;
use std::time::Instant;

fn candidates(program: &Program) -> Vec<Candidate> {
    let lines = program.lines.iter().enumerate();
    lines.map(|(index, line)| Candidate { target: target(index), load: line.load, ..Candidate::default() }).collect()
}

/// What carrying out the plan of this `turn` measures, with a percent of noise.
fn outcome(program: &Program, plan: &Plan, turn: usize) -> Experiment {
    let line =
        (0..program.lines.len()).find(|&line| target(line) == plan.target).map(|line| program.lines[line]).unwrap();
    let saving = (line.saving)(line.load * f64::from(plan.speedup) / 100.0);
    let virtual_ns = (2e7 * (1.0 - saving) * (1.0 + 0.014 * ((turn * turn) as f64).sin())) as u64;
    let window =
        PointWindow { name: "unit".into(), visits: 1, virtual_ns, real_ns: virtual_ns, ..PointWindow::default() };
    Experiment { points: vec![window], ..plan.begun_at(0) }
}

fn speedups_of(run: &Run, line: usize) -> Vec<u8> {
    let on_line = run.experiments.iter().filter(|e| e.target == target(line) && e.speedup > 0 && !e.goes_on);
    on_line.map(|experiment| experiment.speedup).collect()
}

#[test]
fn nothing_is_planned_without_a_candidate() {
    assert_eq!(Planner::new(options(), &Profile::default()).next(&[], false), None);
}

#[test]
fn a_seed_repeats_its_plan_and_another_does_not() {
    let program = steady(&haystack());
    let run = |seed| simulate(&program, seed, &[], 3.0).run.experiments;
    assert_eq!(run(1), run(1));
    assert_ne!(run(1), run(2));
}

#[test]
fn every_hot_line_is_screened_and_the_leader_gets_a_curve() {
    let program = steady(&haystack());
    for seed in 0..20 {
        let run = simulate(&program, seed, &[], 8.0).run;
        assert_eq!(run.experiments[0].speedup, 0);
        assert!((0..program.lines.len()).all(|line| speedups_of(&run, line).contains(&50)));
        let leader = speedups_of(&run, 0);
        assert!([10, 25, 50].iter().all(|speedup| leader.contains(speedup)), "{leader:?}");
    }
}

#[test]
fn a_cold_line_is_tried_only_for_latency_or_when_nothing_is_hot() {
    let lines = [critical(0.9), critical(0.004)];
    let is_tried = |program: &Program, line| !speedups_of(&simulate(program, 1, &[], 5.0).run, line).is_empty();
    assert!(!is_tried(&steady(&lines), 1));
    assert!(is_tried(&Program { metric: Metric::Latency, ..steady(&lines) }, 1));
    assert!(is_tried(&steady(&lines[1..]), 0));
}

#[test]
fn a_candidate_that_appears_late_is_tried_at_once() {
    let program = steady(&[critical(0.3), critical(0.5)]);
    let (mut planner, candidates, mut turns) =
        (Planner::new(options(), &Profile::default()), candidates(&program), 0..);
    let mut step = |known: &[Candidate]| {
        let plan = planner.next(known, false).unwrap();
        planner.observe(&outcome(&program, &plan, turns.next().unwrap()));
        plan
    };
    (0..300).for_each(|_| drop(step(&candidates[..1])));
    let next_speedup = std::iter::repeat_with(|| step(&candidates)).find(|plan| plan.speedup > 0);
    assert_eq!(next_speedup.unwrap().target, target(1));
}

#[test]
fn experiments_that_see_no_progress_do_not_stall_the_plan() {
    let candidates: Vec<_> =
        (0..3).map(|line| Candidate { target: target(line), load: 0.3, ..Candidate::default() }).collect();
    let mut planner = Planner::new(Options { precision: Some(5.0), ..options() }, &Profile::default());
    let mut tried = BTreeSet::new();
    for _ in 0..400 {
        let plan = planner.next(&candidates, false).unwrap();
        tried.extend((plan.speedup > 0).then(|| plan.target.clone()));
        planner.observe(&Experiment {
            target: plan.target,
            speedup: plan.speedup,
            check: plan.check,
            ..Experiment::default()
        });
    }
    assert_eq!((tried.len(), planner.leader(), planner.is_precise()), (3, None, false));
}

#[test]
fn listed_speedups_are_used_by_their_weight_as_far_as_they_can_be_reached_and_get_baselines() {
    let program = steady(&[critical(0.6)]);
    let run = simulate(&program, 1, &[20, 100, 20, 20], 10.0).run;
    let speedups = speedups_of(&run, 0);
    let times = |speedup| speedups.iter().filter(|&&s| s == speedup).count();
    assert_eq!(times(20) + times(80), speedups.len());
    // A few are probes, which take no turn of the list.
    assert!(times(20).abs_diff(3 * times(80)) <= 9);
    assert!(run.experiments.iter().filter(|experiment| experiment.speedup == 0).count() > speedups.len() / 2);
}

#[test]
fn repeated_zeros_add_baselines_and_zero_alone_runs_nothing_else() {
    let program = steady(&[critical(0.6)]);
    let baseline_share = |list: &[u8]| {
        let mut experiments = simulate(&program, 1, list, 20.0).run.experiments;
        experiments.retain(|experiment| !experiment.check && !experiment.goes_on);
        experiments.iter().filter(|e| e.speedup == 0).count() as f64 / experiments.len() as f64
    };
    assert!((0.7..0.8).contains(&baseline_share(&[0, 0, 0, 50])));
    assert_eq!(baseline_share(&[0]), 1.0);
}

#[test]
fn a_run_opens_with_a_check_and_a_sixth_of_it_is_checks_that_follow_baselines() {
    let mut run = simulate(&steady(&haystack()), 1, &[], 60.0).run;
    run.experiments.retain(|experiment| !experiment.goes_on);
    assert!(run.experiments.windows(2).all(|pair| !pair[1].check || pair[0].speedup == 0));
    let checks = run.experiments.iter().filter(|experiment| experiment.check).count();
    assert!(run.experiments[0].check && (0.14..0.19).contains(&(checks as f64 / run.experiments.len() as f64)));
    assert!(simulate(&steady(&haystack()), 1, &[0], 2.0).run.experiments.iter().all(|e| !e.check && e.speedup == 0));
}

#[test]
fn the_slowdown_is_what_the_listed_speedups_need_unless_it_is_given() {
    let reach = |asked, listed: &[u8]| planner::reach(planner::slowdown(asked, listed, false));
    assert_eq!([&[][..], &[0, 10], &[0, 70], &[100]].map(|listed| reach(None, listed)), [50, 50, 70, 80]);
    assert_eq!([1.3, 1.6, 24.0].map(|asked| reach(Some(asked), &[100])), [7, 25, 95]);
    let usual = planner::slowdown(None, &[], false);
    assert_eq!([false, true].map(|end_to_end| planner::slowdown(None, &[0], end_to_end)), [1.0, usual]);
    assert_eq!(format!("{usual:.2}"), "2.43");
}

#[test]
fn the_leader_agrees_with_the_report() {
    let program = steady(&haystack());
    let simulation = simulate(&program, 3, &[], 40.0);
    let (best, leader) = (simulation.report().results.remove(0), simulation.leader.unwrap());
    assert_eq!((&leader.target, leader.verdict), (&best.target, Verdict::WorthOptimising));
    assert!((leader.headline.unwrap().gain - best.headline.unwrap().gain).abs() < 1.0);
}

#[test]
fn it_stops_once_the_report_is_as_precise_as_was_asked() {
    for (program, precision) in
        [(steady(&haystack()), 1.0), (steady(&[critical(0.9)]), 2.0), (noisy(&[critical(0.6), hidden(0.5)]), 4.0)]
    {
        for seed in 0..10 {
            let mut simulation = program.start(Options { seed, precision: Some(precision), ..options() });
            let is_precise = simulation.drive(400.0).is_precise();
            let best = simulation.report().results.remove(0);
            assert!(is_precise, "{best:?}");
            let headline = best.noise.iter().find(|point| point.speedup == best.headline.unwrap().speedup).unwrap();
            assert_eq!(best.target, target(0).name);
            assert!(headline.high - headline.low <= 2.0 * precision, "{headline:?}");
        }
    }
}

/// Repeats the command until the planner is satisfied, at most `runs` times.
fn repeat(program: &Program, options: &Options, runs: u64, seconds: f64) -> Profile {
    let mut profile = Profile::default();
    for seed in 0..runs {
        let mut simulation = program.start(Options { seed, ..options.clone() });
        simulation.history = profile.clone();
        let is_precise = if options.end_to_end {
            let mut planner = Planner::new(Options { seed, ..options.clone() }, &profile);
            let experiment = outcome(program, &planner.next(&candidates(program), false).unwrap(), seed as usize);
            planner.observe(&experiment);
            planner.update_summary(&simulation.run.summary);
            (simulation.run.start.end_to_end, simulation.run.experiments) = (true, vec![experiment]);
            planner.is_precise()
        } else {
            simulation.drive(seconds).is_precise()
        };
        profile.runs.push(simulation.run);
        if is_precise {
            break;
        }
    }
    profile
}

#[test]
fn short_runs_continue_from_one_another() {
    let program = steady(&haystack());
    let profile = repeat(&program, &Options { precision: Some(2.0), ..options() }, 100, 0.6);
    assert!((3..60).contains(&profile.runs.len()), "{} runs", profile.runs.len());
    assert!(profile.runs.iter().all(|run| run.experiments[0].speedup == 0));
    assert_eq!(analyse(&profile).results[0].target, target(0).name);
}

#[test]
fn whole_runs_alternate_with_baselines_and_reach_an_answer() {
    let program = steady(&[critical(0.6), hidden(0.9)]);
    let profile = repeat(&program, &Options { end_to_end: true, precision: Some(6.0), ..options() }, 200, 0.0);
    let experiments = || profile.runs.iter().map(|run| &run.experiments[0]);
    assert!(profile.runs.len() < 200);
    assert!(experiments().filter(|e| !e.check).take(4).map(|e| e.speedup == 0).eq([true, false, true, false]));
    assert!(profile.runs[0].experiments[0].check);
    let best = analyse(&profile).results.remove(0);
    assert_eq!((best.target, best.verdict), (target(0).name, Verdict::WorthOptimising));
}

#[test]
fn whole_runs_honour_a_single_speedup_exactly() {
    for speedup in [0, 35] {
        let options = Options { end_to_end: true, speedups: vec![speedup], ..options() };
        let profile = repeat(&steady(&[critical(0.6)]), &options, 4, 0.0);
        assert!(profile.runs.iter().all(|run| run.experiments[0].speedup == speedup));
    }
}

#[test]
#[ignore = "a measurement: run it with --release"]
fn cost_of_planning_and_analysing() {
    let program = steady(&haystack());
    let mut planner = Planner::new(options(), &Profile::default());
    let (mut simulation, candidates) = (program.start(options()), candidates(&program));
    for length in [1_000, 10_000, 100_000] {
        let mut steps = Vec::new();
        while simulation.run.experiments.len() < length {
            let started = Instant::now();
            let plan = planner.next(&candidates, false).unwrap();
            let planning = started.elapsed();
            let experiment = outcome(&program, &plan, simulation.run.experiments.len());
            let started = Instant::now();
            planner.observe(&experiment);
            steps.push(planning + started.elapsed());
            simulation.run.experiments.push(experiment);
        }
        steps.sort();
        let mean = steps.iter().sum::<std::time::Duration>() / steps.len() as u32;
        let profile = simulation.profile();
        let started = Instant::now();
        assert_eq!(analyse(&profile).results[0].target, target(0).name);
        let (slow, analysis) = (steps[steps.len() * 99 / 100], started.elapsed());
        println!(
            "{length} experiments: a step takes {mean:.0?} (99th percentile {slow:.0?}), the analysis {analysis:.0?}"
        );
    }
}

/// A run of three seconds that goes on from `history`, with a precision that it cannot reach.
fn run_after(program: &Program, history: Profile) -> (Schedule, Simulation<Curves<'_>>) {
    let mut simulation = program.start(Options { seed: 2, precision: Some(0.01), ..options() });
    simulation.history = history;
    (simulation.drive(3.0), simulation)
}

#[test]
fn the_leader_has_no_gain_where_the_report_withholds_it_and_is_sharpened_no_further() {
    let program = steady(&[critical(0.6)]);
    let faults: [fn(&mut Health); 2] =
        [|health| health.withheld.push("It has timers that cannot be slowed.".into()), |health| health.unslowed = 0.5];
    let headline = |simulation: &Simulation<Curves>| simulation.leader.as_ref().and_then(|leader| leader.headline);
    for fault in faults {
        let (mut schedule, mut simulation) = run_after(&program, Profile::default());
        assert!(headline(&simulation).is_some() && !schedule.is_precise());
        fault(&mut simulation.health);
        simulation.run.summary = schedule.take_stock(&mut simulation);
        assert_eq!(simulation.report().results[0].verdict, Verdict::Withheld);
        assert_eq!((headline(&simulation), schedule.is_precise()), (None, true));

        // The report holds one run's fault against those that it is pooled with.
        assert_eq!(headline(&run_after(&program, simulation.profile()).1), None);
    }
}

#[test]
fn earlier_runs_alone_reach_no_precision_and_count_no_more_once_they_prove_unlike() {
    let (before, after) = (steady(&[critical(0.8), critical(0.2)]), steady(&[critical(0.01), critical(0.99)]));
    let history = simulate(&before, 1, &[], 30.0).profile();
    let mut planner = Planner::new(Options { precision: Some(5.0), ..options() }, &history);
    planner.next(&candidates(&after), false);
    planner.update_summary(&Default::default());
    assert_eq!((planner.leader().unwrap().target, planner.is_precise()), (target(0).name, false));

    let mut simulation = after.start(options());
    (simulation.history, simulation.is_unlike) = (history, true);
    assert_eq!(simulation.after(3.0).leader.unwrap().target, target(1).name);
}
