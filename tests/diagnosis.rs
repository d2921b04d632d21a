//! A run that gives no answer says why and what to do, and `doctor` says so beforehand.

mod common;

use common::{BINARY, Finished, Sandbox, run};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

const SOURCE: &str = "cli/steady.c";
const UNMARKED: &str = "-DROCPROFSYS_CAUSAL_ENABLED=0";

/// Enough work for many samples on any machine.
const UNITS: &str = "4000";

fn doctor(sandbox: &Sandbox, program: &Path) -> Finished {
    let finished = run(sandbox.profiler().arg("doctor").arg(program));
    Finished { stderr: finished.stdout.clone(), ..finished }
}

#[test]
fn a_sound_program_passes_the_doctor() {
    let sandbox = Sandbox::new();
    doctor(&sandbox, &sandbox.compile(SOURCE, &[])).success().says("has debug info").says("marks progress");
    doctor(&sandbox, Path::new("./absent")).exits(1).says("cannot run ./absent");
}

#[test]
fn a_static_program_is_named_as_such() {
    let sandbox = Sandbox::new();
    let source = sandbox.write("static.c", "int main(void) { return 5; }");
    run(sandbox.command("cc").args(["-g", "-static"]).arg(source)).success();
    doctor(&sandbox, &sandbox.path("a.out")).exits(1).says("link it without -static");
    sandbox.profile(&[], "./a.out", &[]).exits(5).says("link it without -static");
}

#[test]
fn a_setuid_program_is_named_as_such() {
    if !nix::unistd::geteuid().is_root() {
        return eprintln!("skipped: only root can give a program away");
    }
    let sandbox = Sandbox::new();
    let program = sandbox.path("true");
    fs::copy("/bin/true", &program).unwrap();
    std::os::unix::fs::chown(&program, Some(65534), None).unwrap();
    fs::set_permissions(&program, Permissions::from_mode(0o4755)).unwrap();
    doctor(&sandbox, &program).exits(1).says("is setuid");
    sandbox.profile(&[], &program, &[]).success().says("is setuid");
}

#[test]
fn missing_debug_info_gets_the_flag_that_adds_it() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile(SOURCE, &["-g0"]);
    doctor(&sandbox, &program).success().says("build it with -g");
    sandbox.profile(&["-m", "line"], &program, &["1"]).success().says("build it with -g");
    doctor(&sandbox, &sandbox.compile(SOURCE, &["-s"])).exits(1).says("no symbols");
}

#[test]
fn a_scope_that_matches_nothing_gets_near_misses() {
    let sandbox = Sandbox::new();
    sandbox.profile(&["-F", "work_uint"], sandbox.compile(SOURCE, &[]), &[UNITS]).success().says("work_unit");
}

#[test]
fn a_program_with_no_progress_point_is_told_the_ways_to_get_one() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile(SOURCE, &[UNMARKED]);
    doctor(&sandbox, &program).success().says("no progress point");
    sandbox.profile(&[], &program, &[UNITS]).success().says("--progress").says("-e");
}

#[test]
fn a_run_that_is_too_short_says_so() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[], sandbox.compile(SOURCE, &[]), &["2"]).success().says("warning: ").says("longer");
}

#[test]
fn refused_perf_events_are_explained() {
    let sandbox = Sandbox::new();
    let (program, confined) = (sandbox.compile(SOURCE, &[]), sandbox.compile("cli/without_perf.c", &[]));
    let profile = |backend| run(sandbox.command(&confined).args([BINARY, "-b", backend, "--"]).arg(&program).arg("9"));
    profile("auto").success().says("timer");
    profile("perf").exits(1).says("seccomp");
    assert!(run(sandbox.command(&confined).args([BINARY, "doctor"])).success().stdout.contains("seccomp"));
}
