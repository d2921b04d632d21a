//! Progress in Python: the package's marks, and `--progress`.

use crate::common::{Sandbox, line_of, repository, run};
use crate::{VERSIONS, interpreter, sandbox, summary};
use causal_analysis::record::Metric;

fn visits(sandbox: &Sandbox) -> Vec<(String, Metric, u64)> {
    let mut visits: Vec<_> = summary(sandbox).points.into_iter().map(|it| (it.name, it.metric, it.visits)).collect();
    visits.sort();
    visits
}

#[test]
fn the_package_installs_and_marks_and_does_nothing_without_the_profiler() {
    let sandbox = sandbox();
    // Not in a sandbox's environment, as fetching the build backend needs the user's own configuration.
    let mut pip = std::process::Command::new(interpreter("debian"));
    pip.args(["-m", "pip", "install", "--quiet", "--target"]).arg(sandbox.path("python")).arg(repository("python"));
    run(&mut pip).success();
    assert!(sandbox.path("python/rocprofsys_causal/py.typed").exists());
    for python in ["3.10", "3.14"].map(interpreter) {
        let alone = run(sandbox.command(&python).arg("python/marks.py")).success();
        assert_eq!(alone.stderr, "False\n");
        assert_eq!(sandbox.profile(&["-r"], python, &["python/marks.py"]).success().stdout, alone.stdout);
        let latencies = ["block", "call", "coroutine", "generator"].map(|name| (name, Metric::Latency));
        let others = [("größe", Metric::Throughput), ("pair", Metric::Latency), ("progress", Metric::Throughput)];
        let expected: Vec<_> =
            latencies.into_iter().chain(others).map(|(name, metric)| (name.into(), metric, 3)).collect();
        assert_eq!(visits(&sandbox), expected);
    }
}

#[test]
fn functions_and_lines_are_counted_in_scripts_modules_and_children() {
    let (sandbox, line) = (sandbox(), line_of("python/places.py", "# at the top level"));
    let options =
        ["-r", "--progress", "step", "--progress", "Square.area", "--progress", &line, "--progress", "Circle.area()"];
    let expected =
        [("Square.area", 7), (&line, 7), ("step", 310)].map(|(name, count)| (name.into(), Metric::Throughput, count));
    for (version, flag) in VERSIONS.into_iter().zip(["-Xdev", "-E", "-S"].into_iter().cycle()) {
        let words = [flag, "python/places.py"];
        let profiled = sandbox.profile(&options, interpreter(version), &words).success();
        assert_eq!(visits(&sandbox), expected, "{version}");
        assert!(!profiled.stderr.contains("had code for"), "{}", profiled.stderr);
        // Its cached bytecode must have no call in it.
        assert_eq!(run(sandbox.command(interpreter(version)).args(words)).success().stdout, profiled.stdout);
    }
    sandbox
        .profile(&["--progress", "places.py:2"], interpreter("debian"), &["python/places.py"])
        .success()
        .says("had code for");
}

#[test]
fn a_script_with_a_place_ends_as_it_does_alone() {
    let sandbox = sandbox();
    for python in ["debian", "3.12", "3.14"].map(interpreter) {
        for ending in ["SystemExit(3)", "KeyError(1)", "KeyboardInterrupt()"] {
            let alone = run(sandbox.command(&python).args(["python/places.py", ending]));
            let profiled =
                sandbox.profile(&["--log-level", "off", "--progress", "step"], &python, &["python/places.py", ending]);
            assert_eq!((profiled.status, profiled.stderr), (alone.status, alone.stderr));
        }
    }
}
