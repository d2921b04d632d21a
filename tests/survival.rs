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
fn a_run_keeps_its_results_whatever_becomes_of_its_journal() {
    for harm in [
        "cd ../..; rm -r output",
        "rm experiments.journal",
        "mv experiments.journal renamed.journal",
        ": > experiments.journal",
        "truncate -s 600 experiments.journal",
        "head -n 3 experiments.journal > new; mv new experiments.journal",
    ] {
        let (sandbox, launcher, _) = running();
        let made = sandbox.journal().runs.remove(0).experiments;
        run(sandbox.command("sh").args(["-c", harm]).current_dir(sandbox.path("output/causal"))).success();
        sandbox.write("stop", "");
        launcher.finish().success().says("steady.c:").says("written to it again").says("experiments.html");
        let runs = sandbox.journal().runs;
        assert!(runs.len() == 1 && runs[0].summary.finished && runs[0].experiments.starts_with(&made), "{harm}");
        assert!(runs[0].experiments.is_sorted_by(|a, b| a.start_ns < b.start_ns), "{harm} repeats experiments");
    }
}

#[test]
fn a_run_whose_journal_is_replaced_by_something_else_still_reports_and_exports() {
    let (sandbox, launcher, _) = running();
    fs::rename(sandbox.write("notes", "my notes\n"), sandbox.path("output/causal/experiments.journal")).unwrap();
    sandbox.write("stop", "");
    launcher.finish().success().says("steady.c:").says("holds something else").says("experiments.html");
    assert_eq!(fs::read_to_string(sandbox.path("output/causal/experiments.journal")).unwrap(), "my notes\n");
}

#[test]
fn a_series_that_cleans_its_folder_keeps_every_run() {
    let sandbox = Sandbox::new();
    sandbox.compile("cli/steady.c", &[]);
    sandbox.profile(&["-n", "3"], "sh", &["-c", "rm -r output && ./steady 100"]).success();
    assert_eq!(sandbox.journal().runs.len(), 3);
}

#[test]
fn a_run_reports_itself_though_another_command_has_used_or_reset_its_folder() {
    for options in [&[][..], &["-r"]] {
        let (sandbox, first, _) = running();
        let other = sandbox.compile("cli/two_ways.c", &[]);
        sandbox.profile(options, other, &[]).success().says("two_ways.c:");
        sandbox.write("stop", "");
        let printed = first.finish().success().says("steady.c:").says("leave out 1 run").stderr;
        assert!(!printed.contains("two_ways.c:"), "{printed}");
        assert_eq!(sandbox.journal().runs.len(), 2);
    }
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
