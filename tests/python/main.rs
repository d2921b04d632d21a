//! Python's lines and functions as targets, in each version of CPython.

#[path = "../common/mod.rs"]
mod common;
mod marks;

use causal_analysis::record::{Summary, TargetKind, TargetStats};
use common::background::Background;
use common::{Sandbox, line_of, repository, run, wait_until};
use std::path::PathBuf;
use std::process::Command;

/// Debian's is stripped, and has the library linked in.
const VERSIONS: [&str; 6] = ["debian", "3.10", "3.11", "3.12", "3.13", "3.14"];

fn interpreter(version: &str) -> PathBuf {
    if version == "debian" {
        return "/usr/bin/python3".into();
    }
    // Not in a sandbox's environment, as fetching needs the user's own configuration.
    run(Command::new(repository("tests/python/interpreter")).arg(version)).success().stdout.trim_end().into()
}

/// A sandbox with copies of the scripts, so that no bytecode is left in the repository.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    for script in repository("tests/programs/python").read_dir().unwrap().map(Result::unwrap) {
        sandbox.write(&format!("python/{}", script.file_name().display()), std::fs::read(script.path()).unwrap());
    }
    sandbox
}

fn summary(sandbox: &Sandbox) -> Summary {
    let runs = causal_analysis::read::read_paths(&[sandbox.output()]).unwrap_or_default().runs;
    runs.last().map(|run| run.summary.clone()).unwrap_or_default()
}

fn find<'a>(summary: &'a Summary, name: &str) -> Option<&'a TargetStats> {
    summary.targets.iter().find(|stats| stats.target.name.ends_with(name))
}

/// Runs `frames.py` until each of these targets has been sampled a few times.
fn sample(sandbox: &Sandbox, python: PathBuf, options: &[&str], method: &str, targets: &[String]) -> Summary {
    let _ = (std::fs::remove_file(sandbox.path("stop")), std::fs::remove_dir_all(sandbox.output()));
    let job =
        Background::start(sandbox.profiler().args(options).arg("--").arg(python).args(["python/frames.py", method]));
    wait_until(&format!("{targets:?} had been sampled"), || {
        let summary = summary(sandbox);
        targets.iter().all(|name| find(&summary, name).is_some_and(|stats| stats.samples >= 5))
    });
    sandbox.write("stop", "");
    job.finish().success();
    summary(sandbox)
}

#[test]
fn each_sort_of_frame_has_its_line_in_each_version() {
    let places = [
        ("# in a method", "計算"),
        ("# in a generator", "numbers"),
        ("# in a coroutine", "serve"),
        ("# at depth", "descend"),
        ("# called from C", "key"),
        ("# in a thread", "beside"),
        ("# in a child", "beside"),
        ("# in native code", "main"),
        ("# in the standard library", "main"),
    ];
    let (sandbox, lines) = (sandbox(), places.map(|(marker, _)| line_of("python/frames.py", marker)));
    for (version, method) in VERSIONS.into_iter().zip(["fork", "spawn", "forkserver"].into_iter().cycle()) {
        let summary = sample(&sandbox, interpreter(version), &[], method, &lines);
        for (line, (marker, function)) in lines.iter().zip(places) {
            let stats = find(&summary, line).unwrap();
            assert!(stats.function.as_ref().unwrap().ends_with(function), "{version}: {stats:?}");
            assert!(stats.source.as_ref().unwrap().ends_with(marker) && stats.own_ns > 0, "{version}: {stats:?}");
        }
        let caller = find(&summary, &line_of("python/frames.py", "# calls through C")).unwrap();
        assert!(caller.samples >= find(&summary, &lines[4]).unwrap().samples, "{version}");
        let is_foreign = |stats: &&TargetStats| {
            stats.file.as_ref().is_none_or(|file| !file.ends_with("/frames.py") && file != "<string>")
        };
        assert_eq!(summary.targets.iter().find(is_foreign), None, "{version}");
    }
}

#[test]
fn scopes_take_pythons_names_in_a_virtual_environment_too() {
    let sandbox = sandbox();
    run(sandbox.command(interpreter("3.12")).args(["-m", "venv", "--without-pip", "venv"])).success();
    let tried = |options: &[&str], awaited: &str| {
        let summary = sample(&sandbox, sandbox.path("venv/bin/python"), options, "fork", &[awaited.into()]);
        let mut names: Vec<_> = summary.targets.into_iter().map(|stats| stats.target.name).collect();
        names.sort();
        names
    };
    let options = ["-m", "function", "-F", "^Größe;numbers|serve", "-FE", "serve"];
    assert_eq!(tried(&options, "計算()").first().unwrap(), "frames.Größe.計算()");
    assert!(!tried(&options, "numbers()").iter().any(|name| name.contains("serve")));
    let encoder = tried(&["-m", "function", "-S", "json/encoder.py"], "JSONEncoder.encode()");
    assert!(encoder.iter().all(|name| name.starts_with("encoder.")), "{encoder:?}");
}

#[test]
fn frames_in_flux_are_never_fatal() {
    let sandbox = sandbox();
    for version in VERSIONS {
        let mut profiler = sandbox.profiler();
        profiler.env("ROCPROFSYS_SAMPLING_FREQ", "20000").args(["-r", "--"]).arg(interpreter(version));
        assert_eq!(run(profiler.arg("python/flux.py")).success().stdout, "done\n", "{version}");
        // Each of these files has its one function on a line from 1 to 7, and that function's body on the next.
        let summary = summary(&sandbox);
        let made: Vec<_> = summary.targets.iter().filter(|stats| stats.target.name.starts_with("made")).collect();
        assert!(!made.is_empty() && made.iter().all(|stats| stats.line.unwrap() <= 8), "{version}: {made:?}");
    }
}

#[test]
fn an_interpreter_that_cannot_be_read_is_named_and_profiled_as_native_code() {
    let sandbox = sandbox();
    let said = sandbox.profile(&["-s", "0"], interpreter("3.14t"), &["-c", "sum(range(30_000_000))"]).success();
    assert!(summary(&sandbox).health.warnings.iter().any(|warning| warning.contains("Python 3.14")), "{}", said.stderr);
    assert!(summary(&sandbox).targets.iter().any(|stats| stats.binary.as_ref().unwrap().contains("bin/python")));

    let said = sandbox.profile(&["-r", "-s", "0"], "pypy3", &["-c", "sum(range(30_000_000))"]).success();
    let warnings = summary(&sandbox).health.warnings;
    assert!(warnings.iter().any(|warning| warning.contains("frames of pypy3")), "{}", said.stderr);
}

#[test]
fn the_time_of_a_librarys_own_thread_is_that_of_the_line_which_it_works_for() {
    let sandbox = sandbox();
    sandbox.compile_with("cc", "python/pool.c", "libpool.so", &["-shared", "-fPIC"]);
    sandbox.profile(&[], interpreter("debian"), &["python/pool.py"]).success();
    let summary = summary(&sandbox);
    let [longer, shorter] = ["# the longer", "# the shorter"].map(|marker| {
        find(&summary, &line_of("python/pool.py", marker)).unwrap().time_ns() as f64 / summary.sampled_ns as f64
    });
    assert!((0.55..0.85).contains(&longer) && (0.15..0.4).contains(&shorter), "{longer} {shorter}");
}

#[test]
fn an_extension_that_is_named_shows_between_pythons_frames() {
    let sandbox = sandbox();
    sandbox.compile_with("cc", "python/pool.c", "libpool.so", &["-shared", "-fPIC"]);
    for version in ["3.10", "debian", "3.14"] {
        sandbox
            .profile(&["-r", "-B", "libpool", "-s", "0"], interpreter(version), &["python/pool.py", "calls"])
            .success();
        let summary = summary(&sandbox);
        let (calls, innermost) = (&summary.calls, line_of("python/pool.py", "# called back"));
        let name = |node: usize| calls.places[calls.nodes[node].1].name.as_str();
        let leaf = (0..calls.nodes.len()).find(|&node| name(node).ends_with(&innermost));
        let path = std::iter::successors(leaf, |&node| calls.nodes[node].0.checked_sub(1));
        let functions: Vec<_> =
            path.filter(|&node| calls.places[calls.nodes[node].1].kind == TargetKind::Function).map(name).collect();
        assert_eq!(functions, ["pool.called_back()", "work_and_call", "pool.<module>", "Python"], "{version}");
        assert!(
            find(&summary, &line_of("python/pool.c", "// in the extension")).is_some_and(|stats| !stats.only_calls)
        );
    }
}

#[test]
fn a_program_that_embeds_python_has_lines_in_both_languages() {
    let sandbox = sandbox();
    sandbox.profile(&["-s", "0"], sandbox.compile("python/embed.c", &["-ldl"]), &[]).success();
    for line in [line_of("python/embed.c", "// in the host"), "<string>:2".into()] {
        assert!(find(&summary(&sandbox), &line).is_some_and(|stats| !stats.only_calls), "{line}");
    }
}

#[test]
fn a_kernel_is_launched_from_a_python_line() {
    let sandbox = sandbox();
    sandbox.profile(&[], interpreter("debian"), &["python/launch.py"]).success();
    let launched_from = find(&summary(&sandbox), "fill").unwrap().launched_from.clone().unwrap();
    assert!(launched_from.ends_with(&line_of("python/launch.py", "# launches")), "{launched_from}");
}

#[test]
fn a_whole_run_speeds_up_a_line_of_an_earlier_one_until_its_file_is_edited() {
    let sandbox = sandbox();
    let profile = |script: &str| {
        sandbox.write("job.py", script);
        sandbox.profile(&["-e", "-n", "2", "-m", "line", "-s", "50"], interpreter("debian"), &["job.py"]).success();
        sandbox.journal().runs.pop().unwrap().experiments.remove(0)
    };
    let first = profile("sum(range(20_000_000))\n");
    assert!(first.target.name.ends_with("job.py:1") && first.speedup == 50 && first.selected_samples > 0, "{first:?}");
    assert!(profile("\nsum(range(20_000_000))\n").target.name.ends_with("job.py:2"));
    assert_eq!(sandbox.report()["runs"], 2);
}
