//! Which runs are pooled, on seeded simulations of jobs that are alike and of jobs that are not.

use causal_analysis::estimate::{Pool, analyse};
use causal_analysis::record::{
    Binary, Experiment, Inferred, PointStats, PointWindow, Profile, Run, RunStart, Subject, Summary, Target,
    TargetStats,
};
use causal_analysis::render::{Format, Style, render};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const SEEDS: u64 = 100;
const TICK: f64 = 4e6;
const WINDOW: f64 = 50e6;

/// A command, and the machine that it runs on.
#[derive(Clone)]
struct Job {
    command: &'static str,
    file: &'static str,
    scope: &'static str,
    /// Each line's share of the work. One with a negative share runs, but is out of scope.
    shares: Vec<f64>,
    seconds: f64,
    /// The deviation of the logarithm of a run's length, and the same for a line's time.
    spread: (f64, f64),
    /// What a unit takes in each of its phases, which last 5 s. Empty if it marks no progress.
    units_ms: Vec<f64>,
    /// Before the first unit, and in a line of its own.
    start_up_seconds: f64,
    /// The most that other programs keep it waiting, over its own time.
    preempted: f64,
    end_to_end: bool,
}

fn job(shares: &[f64], seconds: f64) -> Job {
    Job {
        command: "./app",
        file: "app.c",
        scope: "all",
        shares: shares.into(),
        seconds,
        spread: (0.08, 0.05),
        units_ms: Vec::new(),
        start_up_seconds: 0.0,
        preempted: 0.0,
        end_to_end: false,
    }
}

fn marked(shares: &[f64], seconds: f64, unit_ms: f64) -> Job {
    Job { units_ms: vec![unit_ms], ..job(shares, seconds) }
}

struct Machine {
    random: Xoshiro256PlusPlus,
    profile: Profile,
}

impl Machine {
    /// A factor whose logarithm is normal, by the Box-Muller transform.
    fn factor(&mut self, deviation: f64) -> f64 {
        let (radius, angle): (f64, f64) = (self.random.random(), self.random.random());
        (deviation * (-2.0 * (1.0 - radius).ln()).sqrt() * (std::f64::consts::TAU * angle).cos()).exp()
    }

    /// The time that ticks find in a line, if they fall at random.
    fn sample(&mut self, time: f64) -> u64 {
        let ticks = std::iter::repeat_with(|| -(1.0 - self.random.random::<f64>()).ln() * TICK);
        let moments = ticks.scan(0.0, |now, gap| {
            *now += gap;
            Some(*now)
        });
        moments.take_while(|&now| now < time).count() as u64 * TICK as u64
    }

    fn run(&mut self, job: &Job, series: u64) -> Run {
        let (speed, preempted) = (self.factor(job.spread.0), job.preempted * self.random.random::<f64>());
        let length = job.seconds * 1e9 * speed;
        let mut summary = Summary { finished: true, ..Summary::default() };
        let start_up = job.start_up_seconds * 1e9 / length;
        for (line, &share) in job.shares.iter().chain([&start_up]).enumerate() {
            let time = share.abs() * length * self.factor(job.spread.1);
            let computing_ns = self.sample(time);
            let active_ns = if line < job.shares.len() { computing_ns } else { 0 };
            (summary.sampled_ns, summary.work_ns) = (summary.sampled_ns + computing_ns, summary.work_ns + active_ns);
            let target = Target { name: format!("/src/{}:{line}", job.file), ..Target::default() };
            let stats = TargetStats { target, computing_ns, active_ns, ..TargetStats::default() };
            summary.targets.extend((share > 0.0 && computing_ns > 0).then_some(stats));
        }
        summary.targets.sort_by_key(|stats| std::cmp::Reverse(stats.time_ns()));
        summary
            .binaries
            .extend(summary.targets.first().map(|_| Binary { path: job.file.into(), build: job.file.into() }));
        (summary.health.samples, summary.health.preempted) = (summary.sampled_ns / TICK as u64, preempted);
        // A whole run that is one experiment gains up to a half.
        let gain = if job.end_to_end { self.random.random_range(0.0..0.5) } else { 0.0 };
        summary.virtual_ns = (length * (1.0 + start_up) * (1.0 + preempted) * (1.0 - gain)) as u64;
        let (name, automatic) =
            if job.units_ms.is_empty() { (Inferred::WholeRun.name(), true) } else { ("unit", false) };
        summary.points.push(PointStats { name: name.into(), automatic, visits: 1, ..PointStats::default() });

        let first_phase = self.random.random_range(0..2);
        let baselines = (0..(length / WINDOW) as usize).filter(|_| !job.units_ms.is_empty()).map(|index| {
            let unit = job.units_ms[(first_phase + index / 100) % job.units_ms.len()] * 1e6;
            let virtual_ns = (50.0 * unit * speed * (1.0 + preempted) * self.factor(0.1)) as u64;
            let window = PointWindow { name: name.into(), visits: 50, virtual_ns, ..PointWindow::default() };
            Experiment { points: vec![window], ..Experiment::default() }
        });
        let start = RunStart {
            series: Some(series),
            command: job.command.split(' ').map(String::from).collect(),
            scope: Some(job.scope.into()),
            slowdown: Some(2.4),
            end_to_end: job.end_to_end,
            ..RunStart::default()
        };
        Run { start, experiments: baselines.collect(), summary, ..Run::default() }
    }
}

/// Runs each list of jobs as a series.
fn profile(seed: u64, all_series: &[Vec<Job>]) -> Profile {
    let mut machine = Machine { random: Xoshiro256PlusPlus::seed_from_u64(seed), profile: Profile::default() };
    for (series, job) in (0..).zip(all_series).flat_map(|(series, jobs)| jobs.iter().map(move |job| (series, job))) {
        let mut run = machine.run(job, series);
        run.start.run = machine.profile.runs.len() as u64;
        machine.profile.runs.push(run);
    }
    machine.profile
}

fn pooled(profile: &Profile) -> Vec<u64> {
    Pool::of(profile).runs.iter().map(|run| run.start.run).collect()
}

/// Asserts for every seed which runs are pooled, after `amend` has changed the last run.
#[track_caller]
fn assert_pools_with(all_series: &[Vec<Job>], expected: std::ops::Range<u64>, amend: fn(&mut Summary)) {
    for seed in 0..SEEDS {
        let mut profile = profile(seed, all_series);
        amend(&mut profile.runs.last_mut().unwrap().summary);
        let expected: Vec<_> = expected.clone().collect();
        assert!(pooled(&profile) == expected, "seed {seed}: {:?}, {:?}", pooled(&profile), analyse(&profile).left_out);
    }
}

#[track_caller]
fn assert_pools(all_series: &[Vec<Job>], expected: std::ops::Range<u64>) {
    assert_pools_with(all_series, expected, |_| ());
}

/// Each job is run by a launcher of its own.
fn one_by_one(jobs: &[Job]) -> Vec<Vec<Job>> {
    jobs.iter().map(|job| vec![job.clone()]).collect()
}

#[test]
fn repeats_are_pooled_however_few_or_many_samples_they_have() {
    for seconds in [0.002, 0.02, 0.3, 20.0] {
        for job in [job(&[0.5, 0.3, 0.2], seconds), marked(&[0.5, 0.3, 0.2], seconds, 1.0)] {
            assert_pools(&[vec![job.clone(); 10], vec![job.clone(); 10]], 0..20);
            assert_pools(&one_by_one(&vec![job; 5]), 0..5);
        }
    }
}

#[test]
fn short_runs_over_many_cold_lines_are_pooled() {
    assert_pools(&[vec![job(&[0.005; 200], 0.01); 100]], 0..100);
}

#[test]
fn erratic_runs_of_a_few_ticks_are_pooled_though_some_take_no_sample() {
    assert_pools(&one_by_one(&vec![Job { spread: (0.6, 0.05), ..job(&[1.0], 0.008) }; 6]), 0..6);
}

#[test]
fn runs_on_a_crowded_machine_are_pooled() {
    for job in [job(&[0.6, 0.4], 3.0), marked(&[0.6, 0.4], 3.0, 1.0)] {
        assert_pools(&one_by_one(&vec![Job { preempted: 3.0, ..job }; 6]), 0..6);
    }
}

#[test]
fn a_series_of_a_job_that_varies_by_itself_is_pooled() {
    assert_pools(&[vec![Job { spread: (0.4, 0.15), ..job(&[0.5, 0.5], 5.0) }; 20]], 0..20);
}

#[test]
fn end_to_end_runs_are_pooled_whatever_they_gained() {
    let whole = Job { end_to_end: true, ..job(&[0.9, 0.1], 3.0) };
    assert_pools(&one_by_one(&vec![whole; 12]), 0..12);
}

#[test]
fn runs_that_fall_in_different_phases_are_pooled() {
    let phased = |seconds| Job { units_ms: vec![1.0, 16.0], ..job(&[0.6, 0.4], seconds) };
    assert_pools(&one_by_one(&[phased(4.0), phased(30.0)]), 0..2);
}

#[test]
fn runs_that_differ_only_in_scope_are_pooled() {
    let scoped = |scope, shares: [f64; 2]| Job { scope, ..job(&shares, 3.0) };
    let jobs = [scoped("first", [0.6, -0.4]), scoped("second", [-0.6, 0.4]), scoped("all", [0.6, 0.4])];
    assert_pools(&[jobs.to_vec()], 0..3);
    assert_pools(&one_by_one(&jobs), 0..3);
}

#[test]
fn other_arguments_that_only_add_units_are_pooled() {
    let units = |command, seconds| Job { command, start_up_seconds: 2.0, ..marked(&[0.7, 0.3], seconds, 1.0) };
    assert_pools(&one_by_one(&[units("./app 1000", 1.0), units("./app 20000", 20.0)]), 0..2);
}

#[test]
fn a_change_in_spinning_parts_no_runs() {
    let jobs = one_by_one(&[marked(&[0.9, 0.1], 10.0, 1.0), marked(&[0.5, 0.5], 10.0, 1.0)]);
    assert_pools(&jobs, 1..2);
    assert_pools_with(&jobs, 0..2, |summary| summary.targets[0].spinning_ns = summary.sampled_ns * 4 / 10);
}

#[test]
fn a_target_that_fell_off_the_end_of_a_long_list_parts_no_runs() {
    let jobs = one_by_one(&[job(&[0.7, 0.3], 10.0), job(&[0.7, -0.3], 10.0)]);
    assert_pools(&jobs, 1..2);
    let mut profile = profile(1, &jobs);
    for run in &mut profile.runs {
        let caller = |index| Target { name: format!("caller {index}"), ..Target::default() };
        let computing_ns = run.summary.sampled_ns * 3 / 10;
        run.summary.targets.extend((0..200).map(|at| TargetStats {
            target: caller(at),
            computing_ns,
            ..Default::default()
        }));
    }
    assert_eq!(pooled(&profile), [0, 1]);
}

#[test]
fn another_script_is_not_pooled_even_if_it_is_short_or_has_another_scope() {
    for (seconds, scope) in [(0.06, "all"), (3.0, "all"), (3.0, "functions")] {
        let other = Job { command: "python report.py", file: "report.py", scope, ..job(&[1.0], seconds) };
        assert_pools(&one_by_one(&[job(&[1.0], seconds), other]), 1..2);
    }
}

#[test]
fn a_run_is_not_pooled_with_those_from_before_a_fix() {
    assert_pools(&one_by_one(&[job(&[0.8, 0.2], 3.0), job(&[0.01, 0.99], 0.6)]), 1..2);
    assert_pools(&one_by_one(&[job(&[0.25, 0.75], 8.0), job(&[0.0, 1.0], 6.0)]), 1..2);
}

#[test]
fn short_runs_are_told_apart_by_the_samples_of_their_whole_series() {
    assert_pools(&[vec![job(&[0.7, 0.3], 0.02); 100], vec![job(&[0.2, 0.8], 0.02); 100]], 100..200);
}

#[test]
fn another_pace_is_not_pooled_though_the_samples_agree() {
    assert_pools(&one_by_one(&[marked(&[0.6, 0.4], 3.0, 1.0), marked(&[0.6, 0.4], 3.0, 3.5)]), 1..2);
    assert_pools(&one_by_one(&[job(&[0.6, 0.4], 12.0), job(&[0.6, 0.4], 3.0)]), 1..2);
}

#[test]
fn a_run_with_no_samples_does_not_join_two_unlike_ones() {
    let blind = marked(&[1.0], 1e-9, 1.0);
    assert_pools(&one_by_one(&[marked(&[0.9, 0.1], 3.0, 1.0), marked(&[0.1, 0.9], 3.0, 1.0), blind]), 1..3);
}

#[test]
fn of_a_build_and_two_runs_that_do_nothing_the_build_is_reported() {
    let (build, nothing) = (job(&[0.6, 0.4], 3.0), job(&[0.0, 0.0, 1.0], 0.005));
    assert_pools(&[vec![build.clone(), nothing.clone(), nothing.clone()]], 0..1);
    assert_pools(&[vec![build], vec![nothing.clone(), nothing]], 1..3);
}

#[test]
fn of_a_series_that_changed_the_latest_whole_runs_are_reported() {
    let (before, after) = (job(&[0.9, 0.1], 3.0), job(&[0.1, 0.9], 1.0));
    assert_pools(&[vec![before.clone(), after.clone(), after.clone()]], 1..3);
    assert_pools_with(&[vec![before.clone(), before, after]], 0..2, |summary| summary.cut_short = true);
}

#[test]
fn a_run_that_was_cut_short_has_no_length_to_compare() {
    let jobs = one_by_one(&[job(&[0.6, 0.4], 20.0), job(&[0.6, 0.4], 1.0)]);
    assert_pools_with(&jobs, 0..2, |summary| summary.cut_short = true);
}

#[test]
fn each_report_names_what_it_leaves_out_in_a_command_that_is_not_wrapped() {
    let script = |file| Job { command: file, file, ..job(&[1.0], 1.0) };
    let mut profile = profile(1, &one_by_one(&["a.py", "b.py", "c.py"].map(script)));
    profile.paths = vec!["-it's a very long name for an output folder".into()];
    for (subject, command, others, next) in [
        (Subject::Latest, "c.py", [1, 2], 2),
        (Subject::Series(1), "b.py", [1, 3], 1),
        (Subject::Run(0), "a.py", [2, 3], 3),
    ] {
        profile.subject = subject;
        let report = analyse(&profile);
        assert_eq!((&report.command[0][..], &report.left_out[0].runs[..]), (command, &others[..]));
        let text = render(&profile, &report, Format::Text, &Style { width: 60, ..Style::default() }).unwrap();
        let line =
            format!(r"  rocprofsys-causal report './-it'\''s a very long name for an output folder' --run {next}");
        assert!(String::from_utf8(text).unwrap().lines().any(|row| row == line), "{:?}", report.left_out);
    }
}
