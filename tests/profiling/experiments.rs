//! What experiments do, when they are made, and which of them a report pools.

use crate::common::background::Background;
use crate::common::{Sandbox, line_of, wait_until};
use crate::counts::assert_points;
use crate::{UNMARKED, latest};
use causal_analysis::read::read_paths;
use causal_analysis::record::{Experiment, Metric, PointWindow, Run};
use std::path::Path;

const STEADY: &str = "cli/steady.c";
const SECOND: u64 = 1_000_000_000;

/// Profiles a program until `count` experiments that are `wanted` have measured something. Returns the run with only
/// those, and the program's output.
pub fn run_until(
    sandbox: &Sandbox,
    options: &[&str],
    program: &Path,
    count: usize,
    wanted: fn(&Experiment) -> bool,
) -> (Run, String) {
    let so_far = || {
        let mut run = read_paths(&[sandbox.output()]).ok()?.runs.pop()?;
        run.experiments.retain(|made| !made.points.is_empty() && wanted(made));
        Some(run)
    };
    let launcher = Background::start(sandbox.profiler().args(options).arg("--").arg(program));
    wait_until("there were enough experiments", || so_far().is_some_and(|run| run.experiments.len() >= count));
    sandbox.write("stop", "");
    let output = launcher.finish().success().stdout;
    (so_far().unwrap(), output)
}

fn total(run: &Run, field: fn(&PointWindow) -> u64) -> u64 {
    run.experiments.iter().flat_map(|made| &made.points).map(field).sum()
}

#[test]
fn a_speedup_takes_the_targets_time_out_of_virtual_time_with_either_backend() {
    for backend in ["auto", "timer"] {
        let sandbox = Sandbox::new();
        let (program, line) = (sandbox.compile(STEADY, &[]), line_of(STEADY, "// hot"));
        let (run, _) = run_until(&sandbox, &["-b", backend, "-s", "0,80"], &program, 6, |made| {
            made.speedup == 80 && made.selected_samples > 4
        });
        // At 80%, the line that is nearly all of the work takes a fifth of its time.
        assert!(total(&run, |window| window.virtual_ns) < total(&run, |window| window.target_ns) / 2, "{run:#?}");
        let results = sandbox.report()["results"].take();
        let is_line = |result: &&serde_json::Value| result["target"].as_str().unwrap().ends_with(&line);
        let result = results.as_array().unwrap().iter().find(is_line).unwrap();
        assert_eq!([&result["kind"], &result["progress_point"], &result["metric"]], ["line", "unit", "throughput"]);
    }
}

#[test]
fn a_request_may_end_on_another_thread() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("profiling/requests.c", &[]);
    let (run, requests) = run_until(&sandbox, &["-s", "0"], &program, 4, |_| true);
    assert_points(&sandbox, false, &[("request", Metric::Latency, requests.parse().unwrap())]);
    let (visits, in_flight) = (total(&run, |window| window.visits), total(&run, |window| window.in_flight_ns));
    assert_eq!(total(&run, |window| window.departures), visits);
    // Each request lasts 2 ms or more, and 1 ms or more passes before the next.
    assert!(in_flight > visits * 1_500_000, "{run:#?}");
    assert!(total(&run, |window| window.virtual_ns) > in_flight + visits * 500_000, "{run:#?}");
}

#[test]
fn whole_runs_are_experiments_however_short() {
    let sandbox = Sandbox::new();
    // The name has ".so" in it, and is no library's.
    let program = sandbox.compile_with("cc", STEADY, "heat.solver", &[UNMARKED]);
    sandbox.profile(&["-e", "-n", "4", "-s", "0,50"], program, &["1000"]).success();
    let runs = sandbox.journal().runs;
    assert!(runs.len() >= 4 && runs.iter().all(|run| run.experiments.len() == 1), "{runs:#?}");
    assert!(runs[0].experiments[0].check && runs[0].experiments[0].delay_ns == 0, "{runs:#?}");
    let sped_up = runs.iter().map(|run| &run.experiments[0]).find(|made| made.speedup == 50).unwrap();
    assert!(sped_up.points[0].target_ns > 0 && sped_up.delay_ns > sped_up.real_ns / 2, "{runs:#?}");
    assert_eq!(sandbox.report()["results"][0]["progress_point"], "heat.solver");
}

#[test]
fn no_experiment_starts_before_the_wait_is_over() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile(STEADY, &[]);
    sandbox.profile(&["-w", "900"], &program, &["1000"]).success().says("before the wait of -w was over");
    assert_eq!(sandbox.experiments(), [0]);
    run_until(&sandbox, &["-w", "0.5"], &program, 1, |_| true);
    assert!(latest(&sandbox).experiments.iter().all(|made| made.start_ns >= SECOND / 2));
}

#[test]
fn experiments_end_after_the_duration_and_the_program_goes_on() {
    /// The experiment that is in force when time is up may take this many windows.
    const STRAGGLERS: usize = 5;
    let sandbox = Sandbox::new();
    let program = sandbox.compile(STEADY, &[]);
    let mut launcher = Background::start(sandbox.profiler().args(["-d", "0.5", "--"]).arg(program));
    launcher.line();
    std::thread::sleep(std::time::Duration::from_millis(1500));
    sandbox.write("stop", "");
    assert_eq!(launcher.finish().success().stdout, "finished\n");
    let run = latest(&sandbox);
    assert!(run.summary.elapsed_ns > 3 * SECOND / 2);
    assert!(run.experiments.iter().filter(|made| made.start_ns > SECOND / 2).count() <= STRAGGLERS, "{run:#?}");
}

#[test]
fn a_series_ends_once_the_precision_is_reached() {
    let sandbox = Sandbox::new();
    sandbox.profile(&["--precision", "40", "-n", "60"], sandbox.compile(STEADY, &[]), &["5000"]).success();
    assert!(sandbox.journal().runs.len() < 60);
    let best = sandbox.report()["results"][0].take();
    let width = best["headline"]["high"].as_f64().zip(best["headline"]["low"].as_f64()).map(|(high, low)| high - low);
    // Other tests can make its check fail, and gains that are withheld have nothing to sharpen.
    assert!(width.map_or(best["verdict"] == "withheld", |width| width <= 100.0), "{best}");
}

#[test]
fn later_runs_are_pooled_until_the_program_is_rebuilt() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile(STEADY, &[]);
    for units in ["300", "400"] {
        sandbox.profile(&[], &program, &[units]).success();
    }
    let pooled = || {
        let report = sandbox.report();
        (report["runs"].as_u64().unwrap(), report["progress_points"][0]["visits"].as_u64().unwrap())
    };
    assert_eq!(pooled(), (2, 700));
    sandbox.profile(&[], sandbox.compile(STEADY, &["-O1"]), &["500"]).success();
    assert_eq!((pooled(), sandbox.journal().runs.len()), ((1, 500), 3));
    assert!(sandbox.report()["health"]["warnings"].to_string().contains("was rebuilt"));
}
