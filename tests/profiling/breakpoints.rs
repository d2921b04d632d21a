//! Progress in programs that mark none.

use crate::common::{Sandbox, line_of};
use crate::counts::assert_points;
use crate::{UNMARKED, latest};
use causal_analysis::record::Metric::Throughput;
use causal_coordinator::breakpoints::{Breakpoint, BreakpointError, slows_neighbours};

const FAMILY: &str = "profiling/family.c";

/// A sandbox, unless the kernel refuses breakpoints.
fn with_breakpoints() -> Option<Sandbox> {
    match Breakpoint::attach(0, 0x1000) {
        Err(refusal @ (BreakpointError::Refused { .. } | BreakpointError::Unsupported(_))) => {
            eprintln!("skipped: {refusal}");
            None
        }
        other => other.map(|_| Some(Sandbox::new())).unwrap(),
    }
}

#[test]
fn calls_and_lines_are_counted_exactly_in_every_thread_and_process() {
    let Some(sandbox) = with_breakpoints() else { return };
    let line = line_of(FAMILY, "// once for each job");
    for linking in ["-pie", "-no-pie"] {
        let program = sandbox.compile(FAMILY, &[UNMARKED, linking]);
        sandbox.profile(&["--progress", "handle_job", "--progress", &line], program, &[]).success();
        assert_points(&sandbox, false, &[("handle_job", Throughput, 1600), (&line, Throughput, 1600)]);
    }
}

#[test]
fn a_function_is_found_behind_a_script_and_without_debug_info() {
    let Some(sandbox) = with_breakpoints() else { return };
    sandbox.compile(FAMILY, &[UNMARKED, "-g0"]);
    let script = sandbox.write("wrapper", "#!/bin/sh\n./family one\n./family two\n");
    crate::common::run(sandbox.command("chmod").arg("+x").arg(&script)).success();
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
fn a_place_that_is_too_hot_is_still_counted_but_gets_a_warning() {
    let Some(sandbox) = with_breakpoints() else { return };
    let program = sandbox.compile("profiling/hot.c", &[]);
    let warns = |_| {
        sandbox.profile(&["--progress", "tick"], &program, &[]).success();
        assert_points(&sandbox, false, &[("tick", Throughput, 50_000)]);
        latest(&sandbox).summary.health.warnings.iter().any(|warning| warning.contains("--progress tick is too hot"))
    };
    // The cost is judged against real time, which a stall of the machine dilutes.
    assert!((0..5).any(warns));
}

#[test]
fn a_place_that_slows_a_loop_beside_it_gets_a_warning_and_its_caller_none() {
    let Some(sandbox) = with_breakpoints() else { return };
    for linking in ["-pie", "-no-pie"] {
        let program = sandbox.compile("profiling/crowded.c", &[linking]);
        let warns = |place| {
            sandbox.profile(&["--progress", place], &program, &[]).success();
            assert_points(&sandbox, false, &[(place, Throughput, 200)]);
            let expected = format!("--progress {place} distorts these results");
            latest(&sandbox).summary.health.warnings.iter().any(|warning| warning.contains(&expected))
        };
        // Both sides time a loop, which a stall of the machine can upset.
        assert!((0..5).any(|_| warns("loops_at_once") == slows_neighbours().unwrap()));
        assert!((0..5).any(|_| !warns("calls_the_loop")));
    }
}

#[test]
fn the_place_that_is_suggested_gives_experiments() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("cli/steady.c", &[UNMARKED]);
    sandbox.profile(&[], &program, &["2000"]).success().says("--progress 'work_unit'");
    let Some(sandbox) = with_breakpoints() else { return };
    let (run, _) = crate::experiments::run_until(&sandbox, &["--progress", "work_unit"], &program, 2, |_| true);
    assert!(run.experiments.iter().flat_map(|made| &made.points).all(|window| window.name == "work_unit"));
}
