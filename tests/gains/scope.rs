//! With no scope given, the targets are wherever the time is.

use crate::common::{line_of, run};
use crate::{ABOUT_A_THIRD, Turn, assert_report, gain_of, leads, result_of};
use serde_json::Value;

const POOL: &str = "gains/pool.c";

#[track_caller]
fn assert_leader(sandbox: &Turn, linked: &[&str], leader: &str) {
    let program = sandbox.compile("gains/solver.c", linked);
    let is_covered = |report: &Value| report["coverage"]["share"].as_f64().is_some_and(|share| share > 90.0);
    let profile = || _ = sandbox.profile(&[], &program, &[]).success().says("of the sampled time");
    assert_report(sandbox, profile, |report| leads(report, leader, ABOUT_A_THIRD) && is_covered(report));
}

#[test]
fn a_librarys_own_thread_is_tried_by_its_lines_or_else_by_its_functions() {
    for (debug_info, leader) in [("-g", line_of(POOL, "// target").as_str()), ("-s", "crunch")] {
        let sandbox = Turn::take();
        let library = sandbox.compile_with("cc", POOL, "libpool.so", &["-shared", "-fPIC", debug_info]);
        assert_leader(&sandbox, &[library.to_str().unwrap()], leader);
    }
}

#[test]
fn code_without_lines_is_tried_in_a_program_that_has_some() {
    let sandbox = Turn::take();
    let object = sandbox.compile_with("cc", POOL, "pool.o", &["-c", "-g0"]);
    assert_leader(&sandbox, &[object.to_str().unwrap()], "crunch");
}

#[test]
fn a_stripped_childs_exported_functions_are_tried() {
    let sandbox = Turn::take();
    let pool = crate::common::repository("tests/programs").join(POOL);
    sandbox.compile("gains/solver.c", &[pool.to_str().unwrap(), "-rdynamic"]);
    run(sandbox.command("strip").arg("solver")).success();
    let profile = || _ = sandbox.profile(&[], "sh", &["-c", "./solver; true"]).success();
    assert_report(&sandbox, profile, |report| leads(report, "crunch", ABOUT_A_THIRD));
}

#[test]
fn a_function_leads_for_its_small_lines_which_are_priced_too_and_its_loop_is_never_the_answer() {
    let (sandbox, source) = (Turn::take(), "gains/diffuse.c");
    let program = sandbox.compile(source, &[]);
    let is_refined = |report: &Value| {
        leads(report, "parse", ABOUT_A_THIRD)
            && (2.0..16.0).contains(&gain_of(report, &line_of(source, "// hottest")))
            && ["main", "event_loop"].iter().all(|driver| result_of(report, driver)["only_calls"] != false)
            && report["results"][0]["call_path"].as_array().unwrap().contains(&"event_loop".into())
    };
    assert_report(&sandbox, || _ = sandbox.profile(&[], &program, &[]).success().says("event_loop"), is_refined);
}
