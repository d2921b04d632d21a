//! A program that stands by can be attached to any number of times, and is left as it was.

mod common;

use causal_engine::shared::{Mapping, standby::Address};
use common::background::Background;
use common::{Finished, Sandbox, line_of, run, wait_until};
use nix::sys::signal::Signal;
use std::fs;

const SOURCE: &str = "cli/steady.c";

fn stand_by(sandbox: &Sandbox, command: &[&str]) -> (Background, String) {
    sandbox.compile(SOURCE, &[]);
    let mut program = Background::start(sandbox.profiler().args(["standby", "--"]).args(command));
    let worker = program.line();
    (program, worker)
}

fn attach(sandbox: &Sandbox, process: impl ToString) -> Background {
    Background::start(sandbox.profiler().args(["attach", &process.to_string(), "-d", "0"]))
}

/// Attaches until the journal has `runs` runs with experiments.
fn visit(sandbox: &Sandbox, process: impl ToString, runs: usize) -> Finished {
    let attached = attach(sandbox, process);
    sandbox.await_experiments(runs, 8);
    attached.signal(Signal::SIGINT);
    attached.finish().success()
}

fn is_dormant(process: &str) -> bool {
    let environment = fs::read_to_string(format!("/proc/{process}/environ")).unwrap();
    let address = environment.split('\0').find_map(|pair| pair.strip_prefix("ROCPROFSYS_CAUSAL_RUN=")).unwrap();
    let Address { segment, token, .. } = Address::parse(address.as_bytes()).unwrap();
    Mapping::of_standby(segment, token).unwrap().board.is_dormant()
}

fn stop(sandbox: &Sandbox, program: Background) {
    sandbox.write("stop", "");
    let finished = program.finish().success();
    assert_eq!((finished.stdout.as_str(), finished.stderr.as_str()), ("finished\n", ""));
}

#[test]
fn the_command_keeps_its_process_and_is_dormant_before_and_after_each_visit() {
    let sandbox = Sandbox::new();
    let (program, worker) = stand_by(&sandbox, &["./steady"]);
    assert_eq!((&worker, is_dormant(&worker), sandbox.output().exists()), (&program.pid.to_string(), true, false));
    for runs in 1..=3 {
        visit(&sandbox, &worker, runs).says(&line_of(SOURCE, "// hot")["cli/".len()..]);
        assert!(is_dormant(&worker));
    }
    assert_eq!(sandbox.report()["runs"], 3);
    stop(&sandbox, program);
}

#[test]
fn a_visit_reaches_the_children_and_ends_by_itself() {
    let sandbox = Sandbox::new();
    let (program, worker) = stand_by(&sandbox, &["sh", "-c", "./steady; true"]);
    assert_ne!(worker, program.pid.to_string());
    visit(&sandbox, program.pid, 1).says("steady.c");
    run(sandbox.profiler().args(["attach", &program.pid.to_string(), "-d", "0.2"])).success();
    assert_eq!(sandbox.journal().runs.len(), 2);
    stop(&sandbox, program);
}

#[test]
fn a_visit_ends_once_its_answer_is_precise() {
    let sandbox = Sandbox::new();
    let (program, worker) = stand_by(&sandbox, &["./steady"]);
    let options = ["-d", "0", "--precision", "50", "-S", &line_of(SOURCE, "// hot")];
    run(sandbox.profiler().args(["attach", &worker]).args(options)).success().says("steady.c");
    assert!(is_dormant(&worker));
    stop(&sandbox, program);
}

#[test]
fn one_visitor_comes_at_a_time_and_one_that_is_killed_leaves_the_program_dormant() {
    let sandbox = Sandbox::new();
    let (program, worker) = stand_by(&sandbox, &["./steady"]);
    let first = attach(&sandbox, &worker);
    sandbox.await_experiments(1, 8);
    attach(&sandbox, &worker).finish().exits(1).says("is being profiled already");
    assert!(!is_dormant(&worker));
    first.signal(Signal::SIGKILL);
    first.finish();
    wait_until("the program was dormant", || is_dormant(&worker));
    visit(&sandbox, &worker, 2);
    stop(&sandbox, program);
}

#[test]
fn a_visit_ends_with_the_program() {
    let sandbox = Sandbox::new();
    let (program, worker) = stand_by(&sandbox, &["./steady"]);
    let attached = attach(&sandbox, &worker);
    sandbox.await_experiments(1, 8);
    stop(&sandbox, program);
    attached.finish().success().says("steady.c");
}

#[test]
fn any_other_process_is_told_how_to_be_started() {
    let sandbox = Sandbox::new();
    attach(&sandbox, std::process::id()).finish().exits(1).says("rocprofsys-causal standby -- COMMAND");
    attach(&sandbox, i32::MAX).finish().exits(1).says("there is no process");
    assert!(!sandbox.output().exists());
}

#[test]
fn the_commands_exit_status_is_that_of_standby() {
    let sandbox = Sandbox::new();
    run(sandbox.profiler().args(["standby", "--", "sh", "-c", "exit 7"])).exits(7);
    run(sandbox.profiler().args(["standby", "--", "./absent"])).exits(127).says("absent");
}
