//! How often the answer is right, and whether the intervals and verdicts mean what they say.

use crate::curves::{Line, Program, simulate};
use crate::programs::{self, critical, haystack, hidden, noisy, phased, steady};
use crate::simulation::target;
use causal_analysis::report::{Finding, Report, Shape, Verdict};

const RUNS: u64 = 200;
const SCOPED: &[u8] = &[0, 50];
const UNSCOPED: &[u8] = &[];

/// Percentages over all runs.
struct Scores {
    /// Of all intervals of all curves, those that hold the truth.
    coverage: f64,
    /// The same for the first line at 50%.
    first_coverage: f64,
    /// Runs that had the first line's gain at 50% within 3 points.
    close: f64,
    /// Those that also ranked it first.
    found: f64,
    /// The mean error of that gain, in points.
    bias: f64,
    reports: Vec<Report>,
}

impl Scores {
    fn percent_of_runs(&self, holds: impl Fn(&Report) -> bool) -> f64 {
        100.0 * self.reports.iter().filter(|report| holds(report)).count() as f64 / RUNS as f64
    }

    /// The intervals are neither too narrow nor too wide.
    fn assert_honest(&self) -> &Scores {
        assert!(self.coverage <= 99.0, "coverage is {}%", self.coverage);
        self.assert_safe()
    }

    /// The intervals are not too narrow, and the program is not called paced.
    fn assert_safe(&self) -> &Scores {
        assert!(self.coverage >= 90.0, "coverage is {}%", self.coverage);
        assert!(self.first_coverage >= 90.0, "the first line's coverage is {}%", self.first_coverage);
        assert_eq!(self.percent_of_runs(|report| report.progress_points[0].paced), 0.0);
        self
    }
}

fn first_line(report: &Report) -> Option<&Finding> {
    report.results.iter().find(|finding| finding.target == target(0).name)
}

fn score(name: &str, program: &Program, speedups: &[u8], seconds: f64) -> Scores {
    let (mut covered, mut intervals, mut width) = (0.0, 0.0, 0.0);
    let mut scores =
        Scores { coverage: 0.0, first_coverage: 0.0, close: 0.0, found: 0.0, bias: 0.0, reports: Vec::new() };
    let percent = |holds: bool| 100.0 * f64::from(holds) / RUNS as f64;
    for seed in 0..RUNS {
        let simulation = simulate(program, seed, speedups, seconds);
        let report = simulation.report();
        for (rank, finding) in report.results.iter().enumerate() {
            let line =
                (0..program.lines.len()).find(|&line| target(line).name == finding.target).expect("a known line");
            // With an exact engine, the allowance for it would hide intervals that are too narrow for the noise.
            let curve = if program.engine_error > 0.0 { &finding.curve } else { &finding.noise };
            for point in curve.iter().filter(|point| point.speedup > 0) {
                let truth = simulation.model.true_gain(line, point.speedup);
                let holds = (point.low..=point.high).contains(&truth);
                covered += f64::from(holds);
                intervals += 1.0;
                if line == 0 && point.speedup == 50 {
                    let close = (point.gain - truth).abs() <= 3.0;
                    scores.first_coverage += percent(holds);
                    scores.close += percent(close);
                    scores.found += percent(close && rank == 0);
                    scores.bias += (point.gain - truth) / RUNS as f64;
                    width += (point.high - point.low) / 2.0 / RUNS as f64;
                }
            }
        }
        scores.reports.push(report);
    }
    scores.coverage = 100.0 * covered / intervals;
    let Scores { coverage, first_coverage, close, found, bias, .. } = scores;
    println!(
        "{name:34} {seconds:2} s: coverage {coverage:.1}%; first line: coverage {first_coverage:.1}%, ±{width:.1}, bias \
         {bias:+.2}, within 3 points {close:.1}%, and ranked first {found:.1}%"
    );
    scores
}

#[test]
fn the_best_of_seventeen_lines_is_found_in_five_seconds() {
    let scores = score("haystack", &steady(&haystack()), UNSCOPED, 5.0);
    assert!(scores.assert_honest().found >= 95.0);
    assert!(scores.bias.abs() < 0.3);
}

#[test]
fn the_winner_among_equals_keeps_a_usable_lower_bound() {
    let program = Program { noise: 0.05, reports_work: false, ..steady(&[critical(0.1); 10]) };
    let scores = score("ten equal lines, 5% noise", &program, UNSCOPED, 8.0);
    let winner_is_covered =
        |report: &Report| report.results[0].headline.is_some_and(|point| point.low <= f64::from(point.speedup) / 10.0);
    let covered = scores.assert_honest().percent_of_runs(winner_is_covered);
    println!("the winner's lower bound holds in {covered}%");
    assert!(covered >= 80.0);
}

#[test]
fn one_line_is_measured_closely() {
    assert!(score("one line", &steady(&[critical(0.6)]), SCOPED, 5.0).assert_safe().close >= 99.0);
}

#[test]
fn the_intervals_shown_allow_for_what_the_check_finds_in_an_inexact_engine() {
    let inexact = |lines: &[Line]| Program { engine_error: 0.03, ..steady(lines) };
    score("haystack, inexact engine", &inexact(&haystack()), UNSCOPED, 5.0).assert_safe();
    score("one line, inexact engine", &inexact(&[critical(0.5)]), SCOPED, 20.0).assert_safe();
    score("knee, inexact engine", &inexact(&programs::knee()), UNSCOPED, 8.0).assert_safe();
}

#[test]
fn a_hot_line_that_is_worth_nothing_is_measured_too() {
    let program = steady(&[hidden(0.7), critical(0.6), critical(0.4)]);
    let scores = score("hot but worthless", &program, UNSCOPED, 8.0);
    assert!(scores.assert_honest().close >= 98.0);
    let cleared = scores.percent_of_runs(|report| first_line(report).is_some_and(|f| f.verdict == Verdict::NoEffect));
    assert!(cleared >= 70.0, "{cleared}");
}

#[test]
fn a_knee_is_found_and_placed() {
    let scores = score("knee", &steady(&programs::knee()), UNSCOPED, 8.0);
    let placed =
        |report: &Report| first_line(report).and_then(|f| f.knee).is_some_and(|knee| (knee - 30.0).abs() < 6.0);
    assert!(scores.assert_honest().percent_of_runs(placed) >= 95.0);
}

#[test]
fn a_curve_that_fits_no_shape_keeps_honest_intervals() {
    assert!(score("rounded curve", &steady(&programs::rounded()), UNSCOPED, 8.0).assert_honest().close >= 98.0);
    score("rounded curve, 20% noise", &noisy(&programs::rounded()), UNSCOPED, 20.0).assert_honest();
}

#[test]
fn contention_is_called_harmful() {
    let scores = score("contention", &steady(&programs::contended()), UNSCOPED, 8.0);
    let falls = |report: &Report| {
        first_line(report).is_some_and(|f| (f.verdict, f.shape) == (Verdict::Harmful, Shape::Falling))
    };
    assert!(scores.assert_safe().percent_of_runs(falls) >= 95.0);
}

#[test]
fn noise_widens_the_intervals_and_adds_no_bias() {
    assert!(score("one line, 20% noise", &noisy(&[critical(0.6)]), SCOPED, 10.0).assert_honest().bias.abs() < 1.0);
    score("haystack, 20% noise", &noisy(&haystack()), UNSCOPED, 20.0).assert_honest();
    let uneven = Program { reports_work: true, ..noisy(&haystack()) };
    assert!(score("haystack, 20% uneven units", &uneven, UNSCOPED, 5.0).assert_honest().found >= 85.0);
}

#[test]
fn a_program_where_nothing_matters_rarely_gets_advice() {
    for (name, program, seconds) in [
        ("nothing matters", steady(&programs::futile()), 5.0),
        ("nothing matters, 20% noise", noisy(&programs::futile()), 15.0),
        ("nothing matters, phases", phased(&programs::futile(), (100.0, 500.0)), 5.0),
    ] {
        let scores = score(name, &program, UNSCOPED, seconds);
        let advised = scores.percent_of_runs(|report| report.results[0].verdict == Verdict::WorthOptimising);
        println!("{name}: advised in {advised}% of runs");
        assert!(advised <= 5.0);
        scores.assert_safe();
    }
}

#[test]
fn a_line_that_runs_in_phases_gets_its_whole_run_gain() {
    for (name, lasts_ms) in [("short phases", (100.0, 500.0)), ("long phases", (1000.0, 2000.0))] {
        let scores = score(name, &phased(&[critical(0.8)], lasts_ms), SCOPED, 5.0);
        assert!(scores.assert_safe().close >= 90.0);
        let scores = score(&format!("{name}, worthless line"), &phased(&[hidden(0.8)], lasts_ms), SCOPED, 5.0);
        assert!(scores.assert_safe().close >= 90.0);
    }
    score("short phases, three lines", &phased(&programs::rounded(), (100.0, 500.0)), UNSCOPED, 8.0).assert_honest();
}

#[test]
fn slow_windows_that_are_the_programs_own_are_kept() {
    assert!(score("bimodal", &programs::bimodal(), SCOPED, 10.0).assert_honest().bias.abs() < 1.0);
    let blind = Program { reports_work: false, ..programs::bimodal() };
    // Short windows cannot see that the collector's share grows with the speedup. Without its windows the bias is 6.7.
    assert!(score("bimodal, work unknown", &blind, SCOPED, 10.0).bias.abs() < 4.0);
}

#[test]
fn a_paced_program_is_called_paced_within_two_seconds() {
    let program = Program { paced: true, ..steady(&[critical(0.6), critical(0.4)]) };
    let is_paced = |seed: &u64| {
        let report = simulate(&program, *seed, UNSCOPED, 2.0).report();
        report.results.len() == 2 && report.results.iter().all(|f| f.verdict == Verdict::Paced && f.curve.is_empty())
    };
    let paced = (0..RUNS).filter(is_paced).count() as u64;
    println!("paced: called so in {paced} of {RUNS} runs of 2 s");
    assert!(paced * 100 >= RUNS * 95);
}
