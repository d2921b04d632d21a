//! Programs that mark no progress.

use crate::common::line_of;
use crate::{ABOUT_A_THIRD, Turn, assert_report, gain_of, leads, result_of};
use serde_json::Value;

const JOB: &str = "gains/job.c";
const FLOW: &str = "gains/flow.c";
const UNMARKED: &str = "-DROCPROFSYS_CAUSAL_ENABLED=0";

/// Asserts that `holds` is true of the job beside this sort of thread.
#[track_caller]
fn assert_job(way: &str, options: &[&str], holds: impl Fn(&Value) -> bool) {
    let sandbox = Turn::take();
    let program = sandbox.compile(JOB, &[UNMARKED]);
    let profile = || _ = sandbox.profile(options, &program, &[way]).success().says("marks no progress");
    assert_report(&sandbox, profile, |report| report["results"][0]["progress_point"] == "(whole run)" && holds(report));
}

fn is_worthless(report: &Value, target: &str) -> bool {
    !(8.0..).contains(&gain_of(report, target)) && result_of(report, target)["verdict"] != "worth-optimising"
}

#[test]
fn a_job_gains_only_until_its_other_thread_is_the_slower() {
    let [first, faster] = ["// first", "// faster"].map(|marker| line_of(JOB, marker));
    assert_job("barrier", &[], |report| leads(report, &first, 20.0..34.0) && is_worthless(report, &faster));
}

#[test]
fn work_in_the_background_and_spinning_are_not_progress() {
    for (way, marker) in [("background", "// in the background"), ("spin", "// spins")] {
        let (first, other) = (line_of(JOB, "// first"), line_of(JOB, marker));
        assert_job(way, &[], |report| leads(report, &first, ABOUT_A_THIRD) && is_worthless(report, &other));
    }
}

#[test]
fn idle_threads_leave_a_hot_line_hot() {
    let first = line_of(JOB, "// first");
    assert_job("idle", &[], |report| result_of(report, &first)["share"].as_f64().is_some_and(|share| share > 60.0));
}

#[test]
fn targets_together_gain_what_neither_does_alone() {
    let lines = ["// first", "// second", "// faster"].map(|marker| line_of(JOB, marker));
    let options = ["--together", &lines[0], &lines[1], &lines[2]];
    let is_group = |report: &Value| report["results"][0]["kind"] == "group";
    assert_job("barrier", &options, |report| is_group(report) && leads(report, &lines.join(" + "), 42.0..56.0));
}

#[test]
fn a_servers_progress_is_its_replies_and_a_pipelines_its_data() {
    let sandbox = Turn::take();
    sandbox.compile(FLOW, &[UNMARKED]);
    let cases = [
        ("sleep 0.5; ./flow converse", "(reply)", "replies", "// serves"),
        ("./flow produce | ./flow consume", "(piped byte)", "pipe", "// produces"),
    ];
    for (command, point, words, marker) in cases {
        let profile = || _ = sandbox.profile(&[], "sh", &["-c", command]).success().says(words);
        let is_right = |report: &Value| {
            report["results"][0]["progress_point"] == point
                && leads(report, &line_of(FLOW, marker), ABOUT_A_THIRD)
                && is_worthless(report, &line_of(FLOW, "// consumes"))
                && !report["limits"].to_string().contains("sleep")
        };
        assert_report(&sandbox, profile, is_right);
    }
}

#[test]
fn a_reader_of_lines_counts_every_byte_once() {
    let sandbox = Turn::take();
    sandbox.compile(FLOW, &[UNMARKED]);
    sandbox.write("text", "a line that does not divide the buffer\n".repeat(100_000));
    let profile = || _ = sandbox.profile(&[], "sh", &["-c", "cat text | ./flow lines"]).success();
    assert_report(&sandbox, profile, |report| {
        // Whether data flowed for long enough to be chosen depends on timing. Its count does not.
        let point = &report["progress_points"][0];
        assert!(point["name"] != "(piped byte)" || point["visits"] == 3_900_000, "{point}");
        point["name"] == "(piped byte)"
    });
}

#[test]
fn a_launcher_that_is_stopped_for_a_while_takes_nothing_from_the_gain() {
    let (sandbox, first) = (Turn::take(), line_of(JOB, "// first"));
    sandbox.compile(JOB, &[UNMARKED]);
    let script =
        "(sleep 1; kill -STOP $PPID; sleep 3.5; kill -CONT $PPID) & for run in 1 2 3 4 5 6 7; do ./job alone; done";
    let profile = || _ = sandbox.profile(&[], "sh", &["-c", script]).success();
    assert_report(&sandbox, profile, |report| leads(report, &first, ABOUT_A_THIRD));
}

#[test]
fn a_mark_takes_precedence_over_replies() {
    let sandbox = Turn::take();
    sandbox.compile("gains/serve.c", &[]);
    let profile = || _ = sandbox.profile(&[], "sh", &["-c", "./serve server & ./serve client; wait"]).success();
    let is_marked = |report: &Value| {
        report["progress_points"].as_array().unwrap().iter().map(|point| &point["name"]).eq([&Value::from("unit")])
    };
    assert_report(&sandbox, profile, is_marked);
}
