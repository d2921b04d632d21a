//! Finished experiments, and the program, survive what can happen to a run.

mod common;

use common::background::Background;
use common::{Sandbox, run};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fs;

/// A run that has made some experiments, with its launcher and the program's PID.
fn running() -> (Sandbox, Background, Pid) {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("cli/steady.c", &[]);
    let mut launcher = Background::start(sandbox.profiler().arg("--").arg(program));
    let pid = Pid::from_raw(launcher.line().parse().unwrap());
    sandbox.await_experiments(1, 4);
    (sandbox, launcher, pid)
}

#[test]
fn ctrl_c_still_gives_the_answer_and_the_exports() {
    let (sandbox, launcher, _) = running();
    launcher.signal_group(Signal::SIGINT);
    launcher.finish().exits(130).says("steady.c:").says("experiments.html");
    assert!(sandbox.journal().runs[0].summary.finished);
}

#[test]
fn killing_the_program_loses_no_experiment() {
    let (sandbox, launcher, program) = running();
    kill(program, Signal::SIGKILL).unwrap();
    launcher.finish().exits(137).says("experiments.json");
    assert!(sandbox.experiments()[0] >= 4);
}

#[test]
fn killing_the_launcher_loses_no_experiment_and_spares_the_program() {
    let (sandbox, launcher, _) = running();
    launcher.signal(Signal::SIGKILL);
    sandbox.write("stop", "");
    assert_eq!(launcher.finish().exits(137).stdout, "finished\n");
    assert!(sandbox.experiments()[0] >= 4);
    assert_eq!(sandbox.report()["schema"], 1);
}

#[test]
fn a_program_whose_launcher_dies_is_not_slowed_and_takes_the_fast_paths() {
    for backend in ["auto", "timer"] {
        let sandbox = Sandbox::new();
        let program = sandbox.compile("harmless/orphan.c", &[]);
        let options = ["-b", backend, "-s", "0,50,50,50", "-m", "function", "-F", "^load$", "--"];
        let mut launcher = Background::start(sandbox.profiler().args(options).arg(program));
        assert_eq!(launcher.line(), "profiled");
        sandbox.await_experiments(1, 4);
        launcher.signal(Signal::SIGKILL);
        sandbox.write("stop", "");
        assert_eq!(launcher.finish().stdout, "left alone\n", "with the backend {backend}");
    }
}

#[test]
fn running_out_of_space_keeps_what_was_written_and_spares_the_program() {
    let (sandbox, launcher, _) = running();
    let journal = sandbox.output().join("causal/experiments.journal");
    // A limit on file sizes fails writes as a full disk does, tears a record too, and needs no privilege.
    let limit = journal.metadata().unwrap().len() + 10;
    run(sandbox.command("prlimit").arg(format!("--pid={}", launcher.pid)).arg(format!("--fsize={limit}"))).success();
    sandbox.write("stop", "");
    assert_eq!(launcher.finish().success().says("cannot add to the journal").stdout, "finished\n");
    assert!(sandbox.experiments()[0] >= 4);

    sandbox.profile(&[], sandbox.path("steady"), &[]).success();
    assert_eq!(sandbox.experiments().len(), 2, "a later run adds to the torn journal");
}

#[test]
fn two_runs_share_a_folder() {
    let (sandbox, first, _) = running();
    let second = Background::start(sandbox.profiler().args(["--", "./steady"]));
    sandbox.await_experiments(2, 4);
    sandbox.write("stop", "");
    first.finish().success();
    second.finish().success();
    let profile = sandbox.journal();
    assert_eq!(profile.notices, [""; 0]);
    assert!(profile.runs.iter().all(|run| run.summary.finished));
    serde_json::from_slice::<serde_json::Value>(&fs::read(sandbox.path("output/causal/experiments.json")).unwrap())
        .unwrap();
}

#[test]
fn a_damaged_copy_of_the_loader_is_mended() {
    let sandbox = Sandbox::new();
    let loader = || run(sandbox.profiler().env_remove("XDG_DATA_HOME").args(["flags", "--loader"])).success().stdout;
    fs::write(loader().trim_end(), "cut short").unwrap();
    assert!(fs::read(loader().trim_end()).unwrap() == fs::read(common::loader()).unwrap());
}

#[test]
fn the_flags_work_before_the_source_file() {
    let sandbox = Sandbox::new();
    let source = common::repository("tests/programs/cli/steady.c");
    run(sandbox.command("cc").arg("-Wl,--as-needed").args(common::flags()).arg(source)).success();
    run(sandbox.command(sandbox.path("a.out")).arg("1")).success();
}
