//! The estimator on profiles that are built to have one property each.

use causal_analysis::estimate::{analyse, has_builds};
use causal_analysis::record::{Binary, Experiment, Metric, PointStats, PointWindow, Profile, Run, Target, TargetStats};
use causal_analysis::render::{Format, Style, render};
use causal_analysis::report::{CurvePoint, Finding, Report, Shape, Verdict};
use proptest::prelude::*;

const WINDOW_NS: f64 = 50e6;

fn target(name: &str) -> Target {
    Target { name: name.into(), ..Target::default() }
}

/// An experiment in which a visit took `cost` times the usual.
fn window(name: &str, speedup: u8, cost: f64) -> Experiment {
    let time = (WINDOW_NS * cost) as u64;
    let point = PointWindow {
        name: "unit".into(),
        visits: 50,
        virtual_ns: time,
        in_flight_ns: time,
        real_ns: time.max(WINDOW_NS as u64),
        ..PointWindow::default()
    };
    Experiment { target: target(name), speedup, points: vec![point], ..Experiment::default() }
}

fn scale(experiment: &mut Experiment, factor: f64) {
    for point in &mut experiment.points {
        point.virtual_ns = (point.virtual_ns as f64 * factor) as u64;
        point.in_flight_ns = (point.in_flight_ns as f64 * factor) as u64;
    }
}

/// `rounds` of `tries`, each between baselines, with half a percent of jitter.
fn run_of(tries: &[Experiment], rounds: usize) -> Run {
    let baseline = window("a", 0, 1.0);
    let pairs = std::iter::repeat_n(tries, rounds).flatten().flat_map(|tried| [tried.clone(), baseline.clone()]);
    let mut experiments: Vec<Experiment> = [baseline.clone()].into_iter().chain(pairs).collect();
    for (index, experiment) in experiments.iter_mut().enumerate() {
        scale(experiment, 1.0 + 0.005 * ((index * index) as f64).sin());
    }
    Run { experiments, ..Run::default() }
}

fn report(runs: impl IntoIterator<Item = Run>) -> Report {
    analyse(&Profile { runs: runs.into_iter().collect(), ..Profile::default() })
}

fn headline(report: &Report) -> CurvePoint {
    report.results[0].headline.expect("a headline")
}

#[track_caller]
fn assert_gain(report: &Report, truth: f64) {
    assert!((headline(report).gain - truth).abs() < 0.6, "{:?} is not {truth}", headline(report));
}

fn warns(report: &Report, words: &str) -> bool {
    report.health.warnings.iter().any(|warning| warning.contains(words))
}

fn curve(gain: impl Fn(f64) -> f64) -> Finding {
    let tries = [10, 25, 50, 75, 90].map(|speedup| window("a", speedup, 1.0 - gain(f64::from(speedup)) / 100.0));
    report([run_of(&tries, 6)]).results.remove(0)
}

#[test]
fn an_empty_profile_has_no_results() {
    let Report { schema, results, runs, problems, next_command, .. } = report([]);
    assert_eq!((schema, results.len(), runs, problems.len(), next_command), (1, 0, 0, 1, None));
}

#[test]
fn drift_cancels() {
    let mut run = run_of(&[window("a", 50, 0.7)], 10);
    run.experiments.iter_mut().enumerate().for_each(|(index, e)| scale(e, 1.0 + 0.03 * index as f64));
    assert_gain(&report([run]), 30.0);
}

#[test]
fn baselines_serve_every_target_of_their_run_and_no_other_run() {
    let mut slow = run_of(&[window("b", 50, 0.9)], 10);
    slow.experiments.iter_mut().for_each(|experiment| scale(experiment, 3.0));
    let unpaired = Run { experiments: vec![window("c", 50, 0.5); 5], ..Run::default() };
    let report = report([run_of(&[window("a", 50, 0.7)], 10), slow, unpaired]);
    let gains: Vec<_> = report.results.iter().map(|finding| finding.headline.map(|point| point.gain.round())).collect();
    assert_eq!(gains, [Some(30.0), Some(10.0), None]);
    assert!(warns(&report, "no 0% baseline"));
}

#[test]
fn whole_runs_pair_with_runs_of_the_same_command() {
    let whole = |command: &str, speedup, cost| {
        let mut run = Run { experiments: vec![window("a", speedup, cost)], ..Run::default() };
        (run.start.end_to_end, run.start.command) = (true, vec![command.into()]);
        run
    };
    let round = [whole("small", 0, 1.0), whole("large", 0, 9.0), whole("small", 50, 0.8), whole("large", 50, 7.2)];
    assert_gain(&report([round.clone(), round].concat()), 20.0);
}

#[test]
fn one_pair_of_whole_runs_gives_a_gain_and_no_verdict() {
    let mut runs = [0, 50].map(|speedup| Run {
        experiments: vec![window("a", speedup, 1.0 - f64::from(speedup) / 200.0)],
        ..Run::default()
    });
    runs.iter_mut().for_each(|run| run.start.end_to_end = true);
    let report = report(runs);
    assert_gain(&report, 25.0);
    assert_eq!(report.results[0].verdict, Verdict::NotEnoughData);
    assert!(report.results[0].advice.contains("more experiment"));
}

#[test]
fn imported_targets_use_their_own_baselines_from_any_run() {
    let imported = |experiments: [Experiment; 2]| {
        let mut run = Run { experiments: [experiments.clone(), experiments].concat(), ..Run::default() };
        run.start.imported_from = Some("coz".into());
        run
    };
    let report = report([
        imported([window("a", 0, 4.0), window("b", 0, 1.0)]),
        imported([window("a", 50, 3.0), window("b", 50, 1.0)]),
    ]);
    assert_gain(&report, 25.0);
    assert_eq!(report.results[1].headline.unwrap().gain, 0.0);
}

#[test]
fn latency_is_time_in_flight_per_request() {
    let mut run = run_of(&[window("a", 50, 0.6)], 10);
    for point in run.experiments.iter_mut().flat_map(|experiment| &mut experiment.points) {
        (point.metric, point.virtual_ns) = (Metric::Latency, point.real_ns);
    }
    assert_gain(&report([run]), 40.0);
}

#[test]
fn stalls_and_stolen_windows_are_left_out() {
    let mut run = run_of(&[window("a", 50, 0.7)], 30);
    scale(&mut run.experiments[7], 3.0);
    scale(&mut run.experiments[20], 2.0);
    for experiment in &mut run.experiments[31..51] {
        experiment.steal = 0.2;
        scale(experiment, 1.0 + f64::from(experiment.speedup) / 200.0);
    }
    let report = report([run]);
    assert_gain(&report, 30.0);
    assert!(warns(&report, "during 20 experiments, which the results leave out"));
}

#[test]
fn a_run_that_was_robbed_throughout_is_used_with_a_warning() {
    let mut run = run_of(&[window("a", 50, 0.7)], 10);
    run.experiments[1..].iter_mut().for_each(|experiment| experiment.steal = 0.2);
    let report = report([run]);
    assert_gain(&report, 30.0);
    assert!(warns(&report, "nearly all"));
}

#[test]
fn screening_counts_only_until_it_is_confirmed() {
    let lucky = Experiment { screening: true, ..window("a", 50, 0.87) };
    let mut run = run_of(&[lucky], 4);
    assert_gain(&report([run.clone()]), 13.0);
    run.experiments.extend(run_of(&[window("a", 50, 0.89)], 4).experiments);
    assert_gain(&report([run]), 11.0);
}

#[test]
fn superseded_windows_do_not_count() {
    let mut run = run_of(&[window("a", 50, 0.6)], 20);
    let mut longer = run_of(&[window("a", 50, 0.9)], 4).experiments;
    longer[1].supersedes = true;
    run.experiments.extend(longer);
    let report = report([run]);
    assert_gain(&report, 10.0);
    assert_eq!(report.results[0].experiments, 4);
}

#[test]
fn a_window_that_saw_no_progress_supersedes_nothing() {
    let mut run = run_of(&[window("a", 50, 0.6)], 20);
    run.experiments.push(Experiment {
        supersedes: true,
        points: Vec::new(),
        real_ns: WINDOW_NS as u64,
        ..window("a", 50, 0.9)
    });
    assert_gain(&report([run]), 40.0);
}

#[test]
fn a_record_that_lasted_no_time_withdraws_a_targets_windows() {
    let mut run = run_of(&[window("a", 50, 0.6)], 20);
    run.experiments.push(Experiment { supersedes: true, points: Vec::new(), real_ns: 0, ..window("a", 50, 0.9) });
    assert!(report([run]).results.iter().all(|result| result.curve.is_empty()));
}

#[test]
fn runs_of_an_older_build_are_not_pooled() {
    let binary = |build: &str| vec![Binary { path: "/app".into(), build: build.into() }];
    let built = |build, cost| {
        let mut run = run_of(&[window("a", 50, cost)], 10);
        run.summary.binaries = binary(build);
        run
    };
    let profile = Profile { runs: vec![built("new", 0.9), built("old", 0.6), built("new", 0.9)], ..Profile::default() };
    let report = analyse(&profile);
    assert_gain(&report, 10.0);
    assert!(report.runs == 2 && warns(&report, "/app was rebuilt"));
    assert!(profile.runs.iter().map(|run| has_builds(run, &binary("old"))).eq([false, true, false]));
}

#[test]
fn a_version_1_job_on_several_hosts_gets_a_warning() {
    let on = |host: &str| {
        let mut run = run_of(&[window("a", 50, 0.7)], 5);
        (run.start.host, run.start.job) = (host.into(), Some("17".into()));
        run
    };
    assert!(warns(&report([on("one"), on("two")]), "experiments did not cross hosts"));
    assert!(!warns(&report([on("one"), on("one")]), "hosts"));
}

/// A run in slow motion with a gain of 30%, whose checks took `native` times the baselines' virtual time.
fn checked(native: f64, rounds: usize) -> Run {
    let mut run = run_of(&[window("a", 50, 0.7), Experiment { check: true, ..window("a", 0, native) }], rounds);
    run.start.slowdown = Some(2.4);
    run
}

#[test]
fn what_the_check_finds_widens_the_interval() {
    let reach = |native| {
        let report = report([checked(native, 40)]);
        assert_eq!((report.results[0].verdict, report.health.warnings.len()), (Verdict::WorthOptimising, 0));
        assert!((report.progress_points[0].check.unwrap().measured - 2.4 / native).abs() < 0.01);
        assert!((report.progress_points[0].baseline_ns.unwrap() / 1e6 - native).abs() < 0.01);
        headline(&report).gain - headline(&report).low
    };
    assert_eq!([1.0, 1.08, 0.92].map(reach).map(f64::round), [2.0, 4.0, 4.0]);
}

/// The finding for `step`, whose thread takes units in bursts. Another is always at work, and `feeds` it or is in the background.
fn beside_a_busy_thread(feeds: bool) -> Finding {
    let tries =
        [window("load", 50, 0.7), window("step", 50, 1.0), Experiment { check: true, ..window("load", 0, 1.0) }];
    let mut run = run_of(&tries, 12);
    run.start.slowdown = Some(2.4);
    for (index, made) in run.experiments.iter_mut().enumerate() {
        let point = &mut made.points[0];
        point.visits = (50.0 + 8.0 * ((index * index) as f64).cos()) as u64;
        point.crews = vec![
            point.visits * 500_000,
            if feeds && made.target.name == "load" { WINDOW_NS as u64 } else { point.virtual_ns },
        ];
        point.work_ns = point.crews.iter().sum();
    }
    report([run]).results.into_iter().find(|finding| finding.target == "step").unwrap()
}

#[test]
fn the_work_of_a_thread_that_is_always_busy_sees_through_bursts_once_visits_are_known_to_follow_it() {
    assert_eq!(
        [true, false].map(|feeds| beside_a_busy_thread(feeds).verdict),
        [Verdict::NoEffect, Verdict::NotEnoughData]
    );
}

#[test]
fn a_failed_check_withholds_the_gain_and_says_why() {
    for (native, cause) in [(0.7, "behaves otherwise when slowed"), (1.4, "cannot be slowed")] {
        let report = report([checked(native, 6)]);
        let finding = &report.results[0];
        assert_eq!((finding.verdict, finding.headline, finding.curve.len()), (Verdict::Withheld, None, 0));
        assert!(
            finding.advice.contains(cause) && finding.advice.contains("Start every process") && warns(&report, cause)
        );
    }
}

#[test]
fn a_noisy_check_fails_if_its_error_is_proved_and_likely_to_be_too_great() {
    let is_withheld = |(native, noise): (f64, f64)| {
        let mut run = checked(native, 6);
        for (index, experiment) in run.experiments.iter_mut().enumerate() {
            scale(experiment, 1.0 + noise * ((index * index) as f64).cos());
        }
        report([run]).results[0].verdict == Verdict::Withheld
    };
    assert_eq!([(0.82, 0.18), (0.88, 0.08), (0.82, 0.4)].map(is_withheld), [true, false, false]);
}

#[test]
fn a_huge_loss_is_withheld_unless_the_instrument_was_checked() {
    let mut run = run_of(&[window("a", 50, 3.0), Experiment { check: true, ..window("a", 0, 1.0) }], 20);
    assert_eq!(report([run.clone()]).results[0].verdict, Verdict::Withheld);
    run.start.slowdown = Some(2.4);
    assert_eq!(report([run]).results[0].verdict, Verdict::Harmful);
}

#[test]
fn a_shortfall_is_pacing_if_the_program_had_time_to_spare_or_was_not_slowed_at_all() {
    let mut idle = checked(1.4, 6);
    idle.experiments
        .iter_mut()
        .filter(|made| made.check)
        .for_each(|made| made.points[0].idle_ns = made.points[0].real_ns / 3);
    for run in [idle, checked(2.4, 6)] {
        let paced = report([run]);
        assert_eq!((paced.results[0].verdict, paced.results[0].headline), (Verdict::Paced, None));
        assert!(paced.progress_points[0].paced && warns(&paced, "paced by real time"));
    }
}

#[test]
fn slow_motion_that_was_never_checked_gives_no_advice() {
    let mut run = checked(1.0, 20);
    run.experiments.retain(|made| !made.check);
    assert!(headline(&report([run.clone()])).low < 16.0);
    run.summary.health.unslowed = 0.5;
    run.experiments.extend(checked(1.0, 4).experiments);
    assert!(report([run]).results[0].advice.contains("cannot reach"));
}

#[test]
fn work_that_profiling_can_inflate_widens_the_interval() {
    let reach = |inflatable| {
        let mut run = checked(1.0, 40);
        run.summary.health.inflatable = inflatable;
        let point = headline(&report([run]));
        (point.high - point.gain).round()
    };
    assert_eq!([0.0, 0.2, 0.9].map(reach), [2.0, 3.0, 14.0]);
}

#[test]
fn unchecked_profiles_say_so_and_are_never_pooled_with_checked_ones() {
    let old = run_of(&[window("a", 50, 0.9)], 30);
    assert!(warns(&report([old.clone()]), "did not check its instrument"));
    for runs in [[old.clone(), checked(1.0, 6)], [checked(1.0, 6), old]] {
        let report = report(runs);
        assert_gain(&report, 30.0);
        assert!(report.runs == 1 && warns(&report, "leave out 1 run of an earlier release"));
    }
}

#[test]
fn any_number_of_halts_are_left_out_of_another_tools_profile() {
    let run = |number: usize| {
        let mut run = run_of(&[window("a", 50, 1.0), window("b", 0, 1.0), window("b", 50, 1.0)], 4);
        run.start.imported_from = Some("Coz".into());
        scale(&mut run.experiments[[0, 3, 3, 5][number % 4]], 5000.0);
        run
    };
    let report = report((0..20).map(run));
    assert!(report.results.iter().all(|finding| finding.headline.unwrap().gain.abs() < 1.0), "{:?}", report.results);
    assert!(warns(&report, "stalled in 20 experiments"));
}

#[test]
fn each_shape_is_named() {
    let concluded = |finding: Finding| (finding.shape, finding.verdict);
    assert_eq!(concluded(curve(|s| 0.4 * s)), (Shape::Linear, Verdict::WorthOptimising));
    assert_eq!(concluded(curve(|_| 0.0)), (Shape::Flat, Verdict::NoEffect));
    assert_eq!(concluded(curve(|s| -0.3 * s)), (Shape::Falling, Verdict::Harmful));
}

#[test]
fn a_knee_says_what_follows_it() {
    let flat = curve(|s| s.min(30.0));
    assert!(
        flat.knee.is_some_and(|knee| (knee - 30.0).abs() < 3.0) && flat.advice.contains("something else limits you")
    );
    assert!(curve(|s| s.min(15.0 + s / 2.0)).advice.contains("pays less"));
}

#[test]
fn a_curve_that_fits_no_shape_shows_what_was_measured() {
    let finding = curve(|s| if s == 50.0 { 5.0 } else { s / 2.0 });
    assert_eq!(finding.shape, Shape::Unknown);
    assert!(finding.curve.iter().all(|point| point.gain == point.measured));
    assert_eq!(finding.curve.iter().map(|point| point.speedup).collect::<Vec<_>>(), [0, 10, 25, 50, 75, 90]);
}

#[test]
fn neither_a_lucky_window_nor_a_larger_speedup_wins_the_ranking() {
    let mut run = run_of(&[window("far", 100, 0.7), window("a", 50, 0.8)], 10);
    run.experiments.extend([window("lucky", 50, 0.5), window("a", 0, 1.0)]);
    let order: Vec<String> = report([run]).results.into_iter().map(|finding| finding.target).collect();
    assert_eq!(order, ["a", "far", "lucky"]);
}

#[test]
fn explicit_points_come_first_and_unmeasured_ones_are_listed() {
    let mut tried = window("a", 50, 0.9);
    tried.points.insert(0, window("a", 50, 0.5).points.remove(0));
    let mut run = run_of(&[tried], 5);
    for experiment in &mut run.experiments {
        experiment.points.resize(2, experiment.points[0].clone());
        (experiment.points[0].name, experiment.points[0].automatic) = ("barrier".into(), true);
    }
    run.summary.points.push(PointStats { name: "rare".into(), visits: 1, ..PointStats::default() });
    let report = report([run]);
    let names: Vec<&str> = report.progress_points.iter().map(|point| point.stats.name.as_str()).collect();
    assert_eq!(names, ["unit", "barrier", "rare"]);
    assert_gain(&report, 10.0);
}

#[test]
fn a_gain_seen_in_one_phase_is_scaled_to_the_whole_run() {
    assert_gain(&report([in_one_phase(run_of(&[window("a", 50, 0.6)], 10))]), 10.0);
}

/// The target has a fifth of the time, and four fifths of each window in which it shows a gain.
fn in_one_phase(mut run: Run) -> Run {
    for point in run.experiments.iter_mut().flat_map(|experiment| &mut experiment.points) {
        (point.work_ns, point.target_ns) = (50_000_000, if point.virtual_ns < 40_000_000 { 40_000_000 } else { 0 });
    }
    run.summary.work_ns = 10_000_000_000;
    run.summary.targets.push(TargetStats { target: target("a"), active_ns: 2_000_000_000, ..TargetStats::default() });
    run
}

#[test]
fn a_slight_change_in_the_work_for_a_visit_does_not_hide_a_phase() {
    let mut run = in_one_phase(run_of(&[window("a", 50, 0.6)], 40));
    run.experiments.iter_mut().filter(|made| made.speedup > 0).for_each(|made| made.points[0].work_ns += 1_000_000);
    assert_gain(&report([run]), 10.0);
}

#[test]
fn chance_in_a_runs_few_samples_is_no_phase() {
    let mut run = in_one_phase(run_of(&[window("a", 50, 0.6)], 40));
    // Two hundred samples of 4 ms put it at a share of 0.66, for the windows' 0.8.
    let stats = TargetStats {
        computing_ns: 800_000_000,
        active_ns: 800_000_000,
        squares: 3_200_000_000,
        ..run.summary.targets.remove(0)
    };
    (run.summary.targets, run.summary.work_ns) = (vec![stats], 1_200_000_000);
    assert_gain(&report([run]), 40.0);
}

#[test]
fn the_rare_samples_of_a_thread_that_mostly_waits_adjust_nothing() {
    let mut run = run_of(&[window("a", 50, 0.7)], 3);
    for made in &mut run.experiments {
        made.points[0].work_ns = if made.speedup > 0 { 3_000 } else { 2_000 };
    }
    run.experiments[1].points[0].work_ns = 300_000;
    assert_gain(&report([run]), 30.0);
}

#[test]
fn the_end_of_a_targets_phase_is_not_taken_for_a_queue_that_has_drained() {
    let aged = |age: u64, cost| Experiment { age_ns: Some(age * 1_000_000), goes_on: age > 8, ..window("a", 50, cost) };
    let mut run = run_of(&[aged(8, 0.6)], 25);
    for first in [0.6, 1.0] {
        run.experiments.extend([aged(8, first), aged(48, 1.0), aged(88, 1.0), aged(128, 1.0), window("a", 0, 1.0)]);
    }
    let report = report([in_one_phase(run)]);
    assert_eq!(report.progress_points[0].burn_in_ns, 0);
    assert_gain(&report, 10.0);
}

fn any_time() -> impl Strategy<Value = u64> {
    prop_oneof![Just(0), Just(u64::MAX), 0..5u64, 40_000_000..60_000_000u64]
}

fn any_experiment() -> impl Strategy<Value = Experiment> {
    let speedup = prop::sample::select(vec![0, 0, 0, 1, 25, 50, 100, 255]);
    (0..2u8, speedup, prop::bool::weighted(0.1), [any_time(), any_time(), any_time(), any_time(), any_time()]).prop_map(
        |(line, speedup, placebo, [visits, virtual_ns, real_ns, target_ns, work_ns])| {
            let point = PointWindow { visits, virtual_ns, real_ns, target_ns, work_ns, ..PointWindow::default() };
            Experiment {
                target: target(&line.to_string()),
                speedup,
                placebo,
                points: vec![point],
                ..Experiment::default()
            }
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_numbers_give_finite_ordered_intervals(
        mut experiments in prop::collection::vec(any_experiment(), 0..60),
        (work_ns, active_ns, least_work) in (any_time(), any_time(), 0..2u64),
    ) {
        experiments.iter_mut().for_each(|e| e.points[0].work_ns = e.points[0].work_ns.max(least_work));
        let mut run = Run { experiments, ..Run::default() };
        run.summary.work_ns = work_ns;
        run.summary.targets.push(TargetStats { target: target("0"), active_ns, ..TargetStats::default() });
        let report = report([run]);
        let placebos = report.progress_points.iter().flat_map(|point| &point.placebo);
        for point in report.results.iter().flat_map(|finding| &finding.curve).chain(placebos) {
            prop_assert!(point.low.is_finite() && point.high.is_finite() && point.measured.is_finite(), "{point:?}");
            prop_assert!(point.low <= point.gain && point.gain <= point.high, "{point:?}");
        }
    }
}

#[test]
fn a_cold_target_gains_no_more_than_its_time_unless_that_is_proved() {
    let cold = |tries: &[Experiment], rounds| {
        let mut run = run_of(tries, rounds);
        for point in run.experiments.iter_mut().flat_map(|experiment| &mut experiment.points) {
            (point.work_ns, point.target_ns) = (50_000_000, 500_000);
        }
        run.summary.work_ns = 1_000_000_000;
        run.summary.targets.push(TargetStats { target: target("a"), active_ns: 10_000_000, ..TargetStats::default() });
        report([run])
    };
    let noisy = cold(&[window("a", 50, 0.7), window("a", 50, 1.2), window("a", 50, 0.95)], 1);
    assert!(headline(&noisy).high < 1.5 && noisy.results[0].verdict == Verdict::NoEffect);
    assert_gain(&cold(&[window("a", 50, 0.8)], 10), 20.0);
}

#[test]
fn a_few_windows_do_not_prove_a_gain_beyond_the_time_removed() {
    for (rounds, is_believed) in [(1, false), (3, false), (6, true)] {
        let mut run = run_of(&[window("a", 50, 0.7)], rounds);
        run.experiments.extend(run_of(&[], 0).experiments.into_iter().cycle().take(12));
        for point in run.experiments.iter_mut().flat_map(|experiment| &mut experiment.points) {
            (point.work_ns, point.target_ns) = (WINDOW_NS as u64, WINDOW_NS as u64 / 50);
        }
        run.summary.work_ns = 1_000_000_000;
        run.summary.targets.push(TargetStats { target: target("a"), active_ns: 20_000_000, ..TargetStats::default() });
        let report = report([run]);
        let is_advised = report.results[0].verdict == Verdict::WorthOptimising;
        assert_eq!((headline(&report).gain > 5.0, is_advised), (is_believed, is_believed), "{:?}", report.results);
    }
}

#[test]
fn a_gain_at_the_ceiling_is_shown_as_an_upper_limit() {
    let mut run = run_of(&[window("a", 50, 0.7), window("a", 50, 1.1), window("a", 50, 0.85)], 1);
    for point in run.experiments.iter_mut().flat_map(|experiment| &mut experiment.points) {
        (point.work_ns, point.target_ns) = (50_000_000, 2_500_000);
    }
    run.summary.work_ns = 1_000_000_000;
    run.summary.targets.push(TargetStats { target: target("a"), active_ns: 50_000_000, ..TargetStats::default() });
    let report = report([run]);
    assert!(headline(&report).is_capped() && report.results[0].advice.contains("upper limit"), "{report:?}");
    for format in [Format::Text, Format::Html, Format::Svg] {
        let shown =
            String::from_utf8(render(&Profile::default(), &report, format, &Style::default()).unwrap()).unwrap();
        assert!(shown.contains(&format!("≤{:.1}%", headline(&report).high)), "{shown}");
    }
}

#[test]
fn a_knee_below_every_speedup_tried_is_given_as_a_limit() {
    let finding = curve(|s| 2.0 * s.min(3.0));
    assert!(finding.knee == Some(10.0) && finding.advice.contains("by at most 10%"), "{finding:?}");
}

#[test]
fn a_caller_is_hot_only_if_it_had_time_of_its_own_in_some_run() {
    let calling = |only_calls| {
        let mut run = run_of(&[window("a", 50, 0.7)], 5);
        run.summary.targets.push(TargetStats { target: target("b"), samples: 7, only_calls, ..TargetStats::default() });
        run
    };
    assert_eq!(report([calling(true), calling(true)]).hot, []);
    assert_eq!(report([calling(false), calling(true)]).hot[0].samples, 14);
}

#[test]
fn spins_that_samples_took_for_work_dilute_no_gain() {
    let mut run = run_of(&[window("a", 50, 0.85)], 10);
    for point in run.experiments.iter_mut().flat_map(|experiment| &mut experiment.points) {
        (point.work_ns, point.target_ns) = (50_000_000, 35_000_000);
    }
    (run.summary.work_ns, run.summary.metered_ns) = (1_600_000_000, 1_000_000_000);
    run.summary.targets.push(TargetStats { target: target("a"), active_ns: 700_000_000, ..TargetStats::default() });
    assert_gain(&report([run]), 15.0);
}

#[test]
fn runs_of_another_scope_dilute_neither_the_gain_nor_the_share_of_a_whole_run() {
    let scoped = |name: &str, share: f64| {
        let mut run = run_of(&[window(name, 50, 1.0 - share / 2.0)], 10);
        for experiment in &mut run.experiments {
            let target_ns = (share * WINDOW_NS) as u64;
            let point = &mut experiment.points[0];
            (point.name, point.automatic, point.visits) = ("(whole run)".into(), true, WINDOW_NS as u64);
            (point.crews, point.target_ns) = (vec![point.visits], target_ns);
        }
        let computing_ns = (share * 1e9) as u64;
        (run.start.scope, run.summary.virtual_ns, run.summary.sampled_ns) =
            (Some(name.into()), 1_000_000_000, 1_000_000_000);
        run.summary.points = vec![PointStats { name: "(whole run)".into(), automatic: true, ..PointStats::default() }];
        run.summary.targets = vec![TargetStats { target: target(name), computing_ns, ..TargetStats::default() }];
        run
    };
    let report = report([scoped("a", 0.6), scoped("b", 0.4)]);
    assert_gain(&report, 30.0);
    assert_eq!((report.runs, report.results[0].share), (2, Some(60.0)));
}

#[test]
fn a_speedup_is_not_credited_with_ending_what_only_padding_caused() {
    // Work is a tenth dearer after padding, in proportion to it. Halving all of it takes away six sevenths of the padding.
    let mut run = run_of(
        &[window("a", 50, 0.5 * (1.0 - 0.1 * 6.0 / 7.0)), Experiment { check: true, ..window("a", 0, 0.9) }],
        40,
    );
    run.start.slowdown = Some(2.4);
    for made in &mut run.experiments {
        let work_ns = made.points[0].virtual_ns * if made.speedup > 0 { 2 } else { 1 };
        (made.points[0].work_ns, made.points[0].target_ns) = (work_ns, work_ns);
    }
    assert_gain(&report([run]), 50.0);
}

/// A job whose windows each hold this work of two crews, in 20 ms, with a speedup of 50% for the target's time in them.
fn job(windows: &[([f64; 2], f64)], target_share: f64) -> Report {
    let experiment = |(turn, &(crews, target_ms)): (usize, &([f64; 2], f64))| {
        let mut made = window("a", if target_ms > 0.0 { 50 } else { 0 }, 0.4 + 0.002 * ((turn * turn) as f64).sin());
        let point = &mut made.points[0];
        (point.name, point.automatic, point.crews) =
            ("(whole run)".into(), true, crews.map(|ms| (ms * 1e6) as u64).into());
        (point.visits, point.target_ns) = (point.crews.iter().sum(), (target_ms * 1e6) as u64);
        made
    };
    let mut run = Run {
        experiments: windows.iter().cycle().take(8 * windows.len()).enumerate().map(experiment).collect(),
        ..Run::default()
    };
    let computing_ns = (target_share * 1e9) as u64;
    (run.summary.virtual_ns, run.summary.sampled_ns, run.summary.crews) =
        (1_000_000_000, computing_ns, vec![Default::default(); 2]);
    run.summary.points = vec![PointStats { name: "(whole run)".into(), automatic: true, ..PointStats::default() }];
    run.summary.targets = vec![TargetStats { target: target("a"), computing_ns, ..TargetStats::default() }];
    report([run])
}

#[test]
fn a_serial_step_between_parallel_ones_gains_its_time_whichever_phase_the_baselines_fall_in() {
    let (serial, parallel, mixed) = (([20.0, 0.0], 0.0), ([0.0, 40.0], 0.0), ([10.0, 20.0], 0.0));
    let report = job(&[parallel, ([40.0, 0.0], 40.0), parallel, serial, mixed, ([20.0, 20.0], 20.0)], 0.4);
    assert_gain(&report, 20.0);
}

#[test]
fn no_job_gains_more_than_its_speedup_however_much_its_threads_get_in_each_others_way() {
    assert_gain(&job(&[([18.0, 18.0], 0.0), ([50.0, 50.0], 100.0)], 1.8), 50.0);
}

#[test]
fn where_speedups_change_the_work_for_a_visit_one_may_gain_more_than_the_time_that_it_removes() {
    // A server that is sped up has less to do, and much more if its client is. The machine's speed hides the first, and the scheduler adds noise.
    let with_work = |mut made: Experiment, work: f64, target: f64| {
        (made.points[0].work_ns, made.points[0].target_ns) = ((work * WINDOW_NS) as u64, (target * WINDOW_NS) as u64);
        made
    };
    let tries = [with_work(window("a", 50, 0.65), 0.85, 0.4), with_work(window("b", 50, 1.5), 1.8, 0.6)];
    let mut run = run_of(&tries, 4);
    for (index, made) in run.experiments.iter_mut().enumerate() {
        let speed = 1.0 + 0.15 * ((index * index) as f64).cos();
        scale(made, speed * (1.0 + 0.1 * (index.pow(3) as f64).sin()));
        let point = &mut made.points[0];
        point.work_ns = (speed * if made.speedup > 0 { point.work_ns as f64 } else { WINDOW_NS }) as u64;
    }
    let gain = |waits| {
        let mut run = run.clone();
        (run.summary.health.waits, run.summary.sampled_ns) = (waits, 1_000_000_000);
        headline(&report([run])).gain
    };
    assert_eq!([0, 3000].map(|waits| (gain(waits) - 35.0).abs() < 5.0), [false, true]);
}
