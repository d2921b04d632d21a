//! A program may confine itself, or be short of memory. The profiler gives way, and says so.

use crate::common::{BINARY, Sandbox, run};
use crate::trial::{Trial, assert_warns};

#[test]
fn a_seccomp_filter_that_forbids_the_profilers_calls_ends_the_profiling() {
    for scenario in ["allow_list", "strict_mode", "inherited_filter"] {
        for run in Trial::new("confined.c", scenario).is_unharmed() {
            assert_warns(&run, "Profiling stopped in the process \"confined\", because its seccomp filter");
        }
    }
}

#[test]
fn one_that_forbids_only_perf_events_does_not() {
    for run in Trial::new("confined.c", "lenient_filter").is_unharmed() {
        assert!(!run.summary.health.warnings.concat().contains("Profiling stopped"));
        assert!(run.summary.targets.iter().any(|stats| stats.function.as_deref() == Some("lenient_filter")));
    }
}

#[test]
fn a_filter_that_go_installs_is_tried_first_too() {
    let mut trial = Trial::new("beside.c", "");
    let program = trial.sandbox.compile_go("harmless/confined.go").to_str().unwrap().to_owned();
    trial.words = vec![program.clone(), "no_perf".into()];
    for run in trial.is_unharmed() {
        assert!(!run.summary.health.warnings.concat().contains("Profiling stopped"));
    }
    trial.words = vec![program, "no_timers".into()];
    trial.is_unharmed().iter().for_each(|run| assert_warns(run, "because its seccomp filter"));
}

#[test]
fn under_a_filter_that_came_unseen_no_perf_event_is_opened() {
    for scenario in ["unseen_filter", "unseen_inherited_filter"] {
        let mut trial = Trial::new("confined.c", scenario);
        // Every thread then wants a perf event.
        trial.starter = &["env", "ROCPROFSYS_SAMPLING_FREQ=2000"];
        let run = trial.is_unharmed_on(&["auto"]).remove(0);
        if run.summary.health.backend == "perf" {
            assert_warns(&run, "could not read");
        }
    }
}

#[test]
fn the_profilers_memory_does_not_count_against_the_limit_on_locked_memory() {
    // The limit on the stack sizes that of the load's thread.
    let trial = Trial::new("confined.c", "locked_memory").behind(&["prlimit", "--stack=262144"]);
    trial.is_unharmed();
    assert!(trial.profile("auto").stdout.contains("all: 0\nthe program's own is locked: -1\n2097152 more: 1\n"));
}

#[test]
fn a_failure_in_an_adapter_ends_the_profiling_and_the_call_is_made_once() {
    let source = "harmless/failing_runtime.c";
    for (scenario, cause) in [("panic", "capacity overflow"), ("out_of_memory", "ran out of memory")] {
        let mut trial = Trial::new("beside.c", "");
        let runtime = trial.sandbox.compile_with("cc", source, "runtime.so", &["-DRUNTIME", "-shared", "-fPIC"]);
        let program = trial.sandbox.compile(source, &[runtime.to_str().unwrap()]);
        trial.words = vec![program.to_str().unwrap().into(), scenario.into()];
        trial.is_unharmed().iter().for_each(|run| assert_warns(run, cause));
    }
}

#[test]
fn short_of_memory_the_launcher_says_so_in_a_line_and_keeps_the_programs_status() {
    let (sandbox, mut failures) = (Sandbox::new(), 0);
    let limited = |megabytes: u64, words: &[&str]| {
        run(sandbox.command("prlimit").arg(format!("--as={}", megabytes << 20)).arg(BINARY).args(words))
    };
    let least = (1..).find(|&megabytes| limited(megabytes, &["--version"]).stdout.contains("causal")).unwrap();
    for megabytes in (least + 1..least + 50).step_by(3) {
        let finished = limited(megabytes, &["--", "sh", "-c", "sleep 0.1; echo ran; exit 7"]).exits(7);
        let errors = finished.stderr.lines().filter(|line| line.contains("error: ")).count();
        assert!(finished.stdout == "ran\n" && errors <= 1 && !finished.stderr.contains("panicked"), "{finished:#?}");
        failures += errors;
    }
    assert!(failures > 0);

    let journal = sandbox.write("large.journal", "{\"rocprofsys-causal-journal\":2}\n");
    std::fs::File::options().write(true).open(journal).unwrap().set_len(1 << 30).unwrap();
    assert_eq!(
        limited(least + 200, &["report", "large.journal"]).exits(1).says("out of memory").stderr.lines().count(),
        1
    );
}

#[test]
fn a_process_that_was_given_little_address_space_for_good_keeps_all_of_it() {
    let sandbox = Sandbox::new();
    // The limit is set where the profiler is not loaded, and the profiler may not raise it.
    let script = r#"caps=$([ $(id -u) = 0 ] && echo setpriv --bounding-set=-sys_resource)
        exec $caps "$0" -- sh -c 'LD_PRELOAD= prlimit --as=50000000 env LD_PRELOAD=$LD_PRELOAD grep -c memfd /proc/self/maps'"#;
    let finished = run(sandbox.command("sh").args(["-c", script, BINARY]));
    assert_eq!(finished.exits(1).says("ulimit -v").stdout, "0\n");
}
