//! Progress in programs that mark none.

use crate::UNMARKED;
use crate::common::{Sandbox, line_of, repository, run};
use crate::counts::assert_points;
use causal_analysis::record::Metric::Throughput;

const FAMILY: &str = "profiling/family.c";

#[test]
fn calls_and_lines_are_counted_exactly_in_every_thread_and_process() {
    let sandbox = Sandbox::new();
    let line = line_of(FAMILY, "// once for each job");
    for linking in ["-pie", "-no-pie"] {
        let program = sandbox.compile(FAMILY, &[UNMARKED, linking]);
        sandbox.profile(&["--progress", "handle_job", "--progress", &line], program, &[]).success();
        assert_points(&sandbox, false, &[("handle_job", Throughput, 1600), (&line, Throughput, 1600)]);
    }
}

#[test]
fn a_function_is_found_behind_a_script_and_without_debug_info() {
    let sandbox = Sandbox::new();
    sandbox.compile(FAMILY, &[UNMARKED, "-g0"]);
    let script = sandbox.write("wrapper", "#!/bin/sh\n./family one\n./family two\n");
    run(sandbox.command("chmod").arg("+x").arg(&script)).success();
    sandbox.profile(&["--progress", "handle_job"], &script, &[]).success();
    assert_points(&sandbox, false, &[("handle_job", Throughput, 400)]);
    sandbox.profile(&["--progress", "absent"], &script, &[]).success().says("had code for --progress absent");
}

#[test]
fn an_unknown_place_is_refused_before_the_program_runs() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("cli/steady.c", &[UNMARKED]);
    for (place, hint) in [("work_uint", "work_unit"), ("steady.c:1", "nearest: steady.c:"), ("stedy.c:11", "steady.c")]
    {
        let refused = sandbox.profile(&["--progress", place], &program, &["1"]).exits(1);
        assert_eq!(refused.says(&format!("no code for {place}")).says(hint).stdout, "");
    }
}

#[test]
fn each_visit_counts_once_however_the_code_was_compiled() {
    let (sandbox, source) = (Sandbox::new(), repository("coordinator/tests/symbols/programs/visits.c"));
    let text = std::fs::read_to_string(&source).unwrap();
    let line = |mark: &str| {
        format!("visits.c:{}", 1 + text.lines().position(|line| line.contains(&format!("@{mark} "))).unwrap())
    };
    let functions = [("round_of", 150), ("twice_inlined", 300), ("starts_with_loop", 150), ("often_inlined", 5)];
    let lines = [
        ("inlined", 300),
        ("calls", 150),
        ("macro", 150),
        ("own-loop", 150),
        ("body", 1050),
        ("branch", 30),
        ("only-inlined", 150),
    ];
    let places = functions
        .map(|(name, visits)| (name.to_owned(), visits))
        .into_iter()
        .chain(lines.map(|(mark, visits)| (line(mark), visits)));
    let places: Vec<_> = places.collect();
    for build in ["gcc -O0", "gcc -O2", "gcc -O3 -no-pie -fcf-protection", "gcc -Os", "clang -O0", "clang -O2"] {
        let words: Vec<_> = build.split(' ').collect();
        let program = sandbox.compile_with(words[0], &source, "visits", &words[1..]);
        for (place, visits) in &places {
            sandbox.profile(&["-r", "--progress", place], &program, &[]).success();
            let points = sandbox.journal().runs.pop().unwrap().summary.points;
            assert_eq!(points.iter().map(|point| point.visits).collect::<Vec<_>>(), [*visits], "{place} with {build}");
        }
    }
}

#[test]
fn a_hot_place_is_counted_without_perf_events() {
    let sandbox = Sandbox::new();
    let (program, refusing) = (sandbox.compile("profiling/hot.c", &[]), sandbox.compile("cli/without_perf.c", &[]));
    run(sandbox.command(refusing).arg(crate::common::BINARY).args(["--progress", "tick", "--"]).arg(program)).success();
    assert_points(&sandbox, false, &[("tick", Throughput, 50_000)]);
}

#[test]
fn a_library_that_is_loaded_late_is_patched_before_it_runs() {
    let sandbox = Sandbox::new();
    let library = sandbox.compile_with("cc", "profiling/hot.c", "libhot.so", &["-shared", "-fPIC"]);
    sandbox
        .profile(&["--progress", "tick"], sandbox.compile("profiling/late.c", &[]), &[library.to_str().unwrap()])
        .success();
    assert_points(&sandbox, false, &[("tick", Throughput, 500)]);
}

#[test]
fn the_place_that_is_suggested_gives_experiments() {
    let sandbox = Sandbox::new();
    // It has a mark, but never comes to it.
    let source = std::fs::read_to_string(crate::common::repository("tests/programs/cli/steady.c")).unwrap();
    let source = sandbox
        .write("steady.c", source.replace("ROCPROFSYS_CAUSAL_PROGRESS", "if (argc > 9) ROCPROFSYS_CAUSAL_PROGRESS"));
    let program = sandbox.compile_with("cc", source, "steady", &[]);
    sandbox.profile(&[], &program, &["2000"]).success().says("--progress work_unit -- ");
    let (run, _) = crate::experiments::run_until(&sandbox, &["--progress", "work_unit"], &program, 2, |_| true);
    assert!(run.experiments.iter().flat_map(|made| &made.points).all(|window| window.name == "work_unit"));
}
