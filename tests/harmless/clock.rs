//! The monotonic clocks are slowed with the program, every timed thing keeps to them, and the calendar stays true.

use crate::common::background::Background;
use crate::common::{Sandbox, run};
use crate::trial::BACKENDS;
use causal_engine::SECOND;
use causal_engine::shared::{Mapping, standby::Address};
use nix::sys::signal::Signal;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use std::fs;
use std::io;
use std::os::unix::net::UnixListener;
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;

/// Only the load is sped up, so every other thread is slowed in full.
pub const ON_THE_LOAD: [&str; 6] = ["-s", "0,50", "-m", "function", "-F", "^load$"];

/// A sandbox with `./clock` in it.
fn with_program() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.compile("harmless/clock.c", &[]);
    sandbox
}

fn launcher(sandbox: &Sandbox, backend: &str, scenario: &str) -> Command {
    let mut command = sandbox.profiler();
    command.args(["-b", backend]).args(ON_THE_LOAD).args(["--", "./clock", scenario]);
    command
}

/// Plays a scenario of `clock.c` alone, and in slow motion on each backend. One that is never telling dies at its CPU limit.
#[track_caller]
fn holds(scenario: &str) {
    let sandbox = with_program();
    assert_eq!(run(sandbox.command("./clock").arg(scenario).env("ALONE", "1")).success().stdout, "done\n");
    for backend in BACKENDS {
        fs::remove_file(sandbox.path("clocks")).unwrap();
        assert_eq!(run(&mut launcher(&sandbox, backend, scenario)).success().stdout, "done\n", "with {backend}");
    }
}

#[test]
fn timed_waits_of_every_sort_end_on_time_at_every_tempo() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("harmless/timed.c", &["-luring"]);
    for backend in BACKENDS {
        let finished = sandbox.profile(&["-b", backend, "-s", "0,50"], &program, &[]).success();
        assert_eq!(finished.stdout, "34 sorts were on time\n", "with {backend}");
    }
}

#[test]
fn no_clock_goes_back_across_threads_fork_and_exec() {
    holds("forwards");
}

#[test]
fn an_alarm_survives_exec_and_keeps_to_the_clock() {
    holds("alarm_across_exec");
}

#[test]
fn padding_does_not_count_against_the_cpu_limit() {
    holds("cpu_limit");
}

#[test]
fn padding_does_not_count_against_a_profiling_timer() {
    holds("profiling_timer");
}

#[test]
fn a_signal_between_two_slices_of_a_timed_wait_is_not_lost() {
    holds("condition_signals");
}

#[test]
fn an_interrupted_sleep_tells_what_is_left_on_the_clock() {
    holds("interrupted_sleep");
}

#[test]
fn a_sleep_with_a_bad_pointer_fails_as_it_does_alone() {
    holds("bad_pointers");
}

#[test]
fn a_wait_until_a_calendar_time_ends_then() {
    holds("calendar");
}

#[test]
fn a_process_with_a_running_timer_can_enter_a_user_namespace() {
    holds("new_namespace");
}

#[test]
fn a_process_with_a_running_timer_ends_with_its_last_thread() {
    holds("last_thread");
}

#[test]
fn select_sees_a_high_descriptor_that_was_inherited() {
    holds("high_descriptor");
}

#[test]
fn a_client_stays_one_when_its_vfork_child_closes_the_socket() {
    let sandbox = Sandbox::new();
    let (program, listener) = (sandbox.compile("harmless/client.c", &[]), UnixListener::bind(sandbox.path("socket")));
    std::thread::spawn(|| {
        for stream in listener.unwrap().incoming().flatten() {
            let _ = io::copy(&mut &stream, &mut &stream);
        }
    });
    for backend in BACKENDS {
        let replies = |way| {
            // The run is over in a moment. With no experiment, its requests are traced from the first.
            sandbox.profile(&["-b", backend, "-w", "100"], &program, &[way]).success();
            let points = sandbox.journal().runs.pop().unwrap().summary.points;
            points.iter().any(|point| point.name == "(reply)" && point.visits > 0)
        };
        assert_eq!([replies("unseen"), replies("seen")], [true, false], "with {backend}");
    }
}

#[test]
fn the_clock_neither_jumps_nor_goes_back_when_the_launcher_is_killed() {
    for backend in BACKENDS {
        let sandbox = with_program();
        let mut launcher = Background::start(&mut launcher(&sandbox, backend, "outlive"));
        assert_eq!(launcher.line(), "slowed", "{:#?}", launcher.finish());
        launcher.signal(Signal::SIGKILL);
        waitid(Id::Pid(launcher.pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT).unwrap();
        sandbox.write("stop", "");
        let finished = launcher.finish();
        assert_eq!(finished.stdout, "done\n", "with {backend}: {}", finished.stderr);
    }
}

fn stand_by(sandbox: &Sandbox, backend: &str) -> Background {
    let mut command = sandbox.profiler();
    command.env("ROCPROFSYS_CAUSAL_BACKEND", backend).args(["standby", "--", "./clock", "fork_later"]);
    let mut program = Background::start(&mut command);
    assert_eq!(program.line(), "ready");
    program
}

/// Has the program fork its worker, attaches until that has been slowed, and ends the visit by a signal.
#[track_caller]
fn visit(sandbox: &Sandbox, mut program: Background, backend: &str, ending: Signal) {
    sandbox.write("fork", "");
    assert_eq!(program.line(), "forked");
    let mut command = sandbox.profiler();
    command.args(["attach", &program.pid.to_string(), "-d", "0", "-b", backend]).args(ON_THE_LOAD);
    let visitor = Background::start(&mut command);
    assert_eq!(program.line(), "slowed", "{:#?}", program.finish());
    visitor.signal(ending);
    visitor.finish();
    sandbox.write("stop", "");
    program.finish().success();
}

#[test]
fn the_clock_neither_jumps_nor_goes_back_when_a_visit_ends() {
    for (backend, ending) in BACKENDS.into_iter().zip([Signal::SIGINT, Signal::SIGKILL]) {
        let sandbox = with_program();
        visit(&sandbox, stand_by(&sandbox, backend), backend, ending);
    }
}

#[test]
fn a_child_that_is_forked_after_a_step_of_the_calendar_keeps_to_the_runs_clock() {
    for backend in BACKENDS {
        let sandbox = with_program();
        let program = stand_by(&sandbox, backend);
        let environment = fs::read_to_string(format!("/proc/{}/environ", program.pid)).unwrap();
        let address = environment.split('\0').find_map(|pair| pair.strip_prefix("ROCPROFSYS_CAUSAL_RUN=")).unwrap();
        let Address { segment, token, .. } = Address::parse(address.as_bytes()).unwrap();
        // A step leaves the run's note of the calendar out of date. The machine's own calendar is not the test's to set.
        Mapping::of_standby(segment, token).unwrap().settings.calendar_lead.fetch_add(3600 * SECOND, Relaxed);
        visit(&sandbox, program, backend, Signal::SIGINT);
    }
}
