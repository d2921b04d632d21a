//! A program that stands by can be attached to any number of times, and is left as it was.

mod common;

use causal_engine::shared::{Mapping, standby::Address};
use common::background::Background;
use common::{BINARY, Finished, Sandbox, line_of, run, wait_until};
use nix::sys::signal::Signal;
use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};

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

/// A sandbox with the programs `steady` and `other`. Nothing unless this user can make namespaces and act as another.
fn sandbox_of_root() -> Option<Sandbox> {
    let sandbox = Sandbox::new();
    if run(sandbox.command("unshare").args(["-impf", "unshare", "-U", "true"])).status != 0 {
        eprintln!("skipped: this user may not make namespaces");
        return None;
    }
    fs::copy(sandbox.compile(SOURCE, &[]), sandbox.path("other")).unwrap();
    Some(sandbox)
}

/// Starts a standby by way of `wrapper`, and gives the process ID that it has for itself.
fn stand_by_under(sandbox: &Sandbox, wrapper: &[&str], command: &[&str]) -> (Background, String) {
    let mut program =
        Background::start(sandbox.command(wrapper[0]).args(&wrapper[1..]).args(["standby", "--"]).args(command));
    let worker = program.line();
    (program, worker)
}

/// Attaches by way of `wrapper` until it has experimented, and gives the names of the binaries that it found.
fn visit_under(sandbox: &Sandbox, wrapper: &[&str], process: &str) -> Vec<String> {
    let attached =
        Background::start(sandbox.command(wrapper[0]).args(&wrapper[1..]).args(["attach", process, "-d", "0"]));
    sandbox.await_experiments(1, 8);
    attached.signal_group(Signal::SIGINT);
    attached.finish().says(&line_of(SOURCE, "// hot")["cli/".len()..]);
    let binaries = &sandbox.journal().runs[0].summary.binaries;
    binaries.iter().map(|binary| binary.path.rsplit('/').next().unwrap().into()).collect()
}

/// The words that run a copy of the profiler as a user without privilege, to whom the sandbox is given.
fn as_nobody(sandbox: &Sandbox) -> Vec<&'static str> {
    fs::copy(BINARY, sandbox.path("profiler")).unwrap();
    fs::set_permissions(sandbox.path(""), fs::Permissions::from_mode(0o755)).unwrap();
    chown(sandbox.path(""), Some(65534), Some(65534)).unwrap();
    "setpriv --reuid=65534 --regid=65534 --clear-groups env -u XDG_DATA_HOME -u LD_LIBRARY_PATH".split(' ').collect()
}

#[test]
fn a_standby_in_another_ipc_namespace_is_not_taken_for_one_with_its_number() {
    let Some(sandbox) = sandbox_of_root() else { return };
    // Each has the first segment of its namespace.
    let (other, neighbour) = stand_by_under(&sandbox, &["unshare", "-i", BINARY], &["./other"]);
    let (program, worker) = stand_by_under(&sandbox, &["unshare", "-i", BINARY], &["./steady"]);
    assert_eq!(visit_under(&sandbox, &["nsenter", "-i", "-t", &neighbour, BINARY], &worker), ["steady"]);
    stop(&sandbox, program);
    stop(&sandbox, other);
}

#[test]
fn a_user_can_attach_in_namespaces_of_their_own_making_and_is_told_of_others() {
    let Some(sandbox) = sandbox_of_root() else { return };
    let nobody = as_nobody(&sandbox);
    let words = |before: &[&'static str], after: &[&'static str]| [before, &nobody, after, &["./profiler"]].concat();
    let (other, closed) = stand_by_under(&sandbox, &words(&["unshare", "-i"], &[]), &["./other"]);
    let attach = words(&[], &[]);
    run(sandbox.command(attach[0]).args(&attach[1..]).args(["attach", &closed])).exits(1).says("another IPC namespace");
    stop(&sandbox, other);
    fs::remove_file(sandbox.path("stop")).unwrap();

    let (program, worker) = stand_by_under(&sandbox, &words(&[], &["unshare", "-ci"]), &["./steady"]);
    assert_eq!(visit_under(&sandbox, &attach, &worker), ["steady"]);
    stop(&sandbox, program);
}

#[test]
fn a_program_that_has_left_its_ipc_namespace_is_found_in_the_old_one() {
    let Some(sandbox) = sandbox_of_root() else { return };
    let leave = "#define _GNU_SOURCE\n#include <sched.h>\n#include <stdlib.h>\n\
        __attribute__((constructor)) static void leave(void) { if (unshare(CLONE_NEWIPC)) abort(); }";
    sandbox.compile(SOURCE, &[sandbox.write("leave.c", leave).to_str().unwrap()]);
    let (program, worker) = stand_by_under(&sandbox, &[BINARY], &["./steady"]);
    assert_eq!(visit_under(&sandbox, &[BINARY], &worker), ["steady"]);
    stop(&sandbox, program);
}

#[test]
fn a_standby_in_a_container_is_refused_with_a_command_that_works() {
    let Some(sandbox) = sandbox_of_root() else { return };
    let (program, inner) = stand_by_under(&sandbox, &["unshare", "-ipf", "--mount-proc", BINARY], &["./steady"]);
    let outer = fs::read_to_string(format!("/proc/{0}/task/{0}/children", program.pid)).unwrap().trim().to_owned();
    attach(&sandbox, &outer)
        .finish()
        .exits(1)
        .says(&format!("`nsenter -t {outer} -a rocprofsys-causal attach {inner}`"));
    run(sandbox.command("nsenter").args(["-t", &outer, "-a", BINARY, "attach", &inner, "-d", "0.2"])).success();
    assert_eq!(sandbox.journal().runs[0].summary.health.processes, 1);
    stop(&sandbox, program);
}

/// So it is under Debian's unit for Redis, with its `User=` and `PrivateUsers=`.
#[test]
fn root_can_attach_to_a_service_with_a_user_of_its_own() {
    let Some(sandbox) = sandbox_of_root() else { return };
    let wrapper = [&as_nobody(&sandbox)[..], &["unshare", "-c", "./profiler"]].concat();
    let (program, worker) = stand_by_under(&sandbox, &wrapper, &["./steady"]);
    chown(sandbox.path(""), Some(0), Some(0)).unwrap();
    assert_eq!(visit_under(&sandbox, &[BINARY], &worker), ["steady"]);
    stop(&sandbox, program);
}

#[test]
fn a_program_with_mounts_of_its_own_is_read_from_those() {
    let Some(sandbox) = sandbox_of_root() else { return };
    fs::copy("/bin/sh", sandbox.path("app")).unwrap();
    let wrapper = ["unshare", "-m", "sh", "-c", r#"mount --bind steady app && exec "$@""#, "sh", BINARY];
    let (program, worker) = stand_by_under(&sandbox, &wrapper, &["./app"]);
    assert_eq!(visit_under(&sandbox, &[BINARY], &worker), ["app"]);
    stop(&sandbox, program);
}

#[test]
fn a_program_that_was_upgraded_since_it_started_is_read_as_it_was() {
    let sandbox = Sandbox::new();
    let (program, worker) = stand_by(&sandbox, &["./steady"]);
    fs::remove_file(sandbox.path("steady")).unwrap();
    fs::copy("/bin/sh", sandbox.path("steady")).unwrap();
    assert_eq!(visit_under(&sandbox, &[BINARY], &worker), ["steady"]);
    stop(&sandbox, program);
}

#[test]
fn a_library_whose_link_leads_to_a_newer_version_is_read_as_it_was() {
    let Some(sandbox) = sandbox_of_root() else { return };
    let old = sandbox.compile_with("cc", SOURCE, "libwork.so.1.0", &["-shared", "-fPIC", "-Wl,-soname,libwork.so.1"]);
    let link = |version| run(sandbox.command("ln").args(["-sf", version, "libwork.so.1"])).success();
    link("libwork.so.1.0");
    sandbox.compile_with("cc", sandbox.write("app.c", ""), "app", &["./libwork.so.1", "-Wl,-rpath,$ORIGIN"]);
    let (program, worker) = stand_by_under(&sandbox, &[BINARY], &["./app"]);
    fs::remove_file(old).unwrap();
    fs::copy("/bin/sh", sandbox.path("libwork.so.1.1")).unwrap();
    link("libwork.so.1.1");
    visit_under(&sandbox, &[BINARY], &worker);
    stop(&sandbox, program);
}
