//! Runs that no single launcher starts: one launcher for each rank, or none at all.

mod common;

use common::background::Background;
use common::{BINARY, Sandbox, run};
use std::process::Command;

/// The launcher of one of two ranks, of which `local` are on this host.
fn rank(sandbox: &Sandbox, rank: u32, local: u32) -> Command {
    let mut command = sandbox.profiler();
    command.env("PMIX_NAMESPACE", sandbox.path("job")).env("OMPI_COMM_WORLD_RANK", rank.to_string());
    command.env("OMPI_COMM_WORLD_SIZE", "2").env("OMPI_COMM_WORLD_LOCAL_SIZE", local.to_string());
    command
}

fn by_hand(sandbox: &Sandbox, before: &[&str]) -> Command {
    let mut command = sandbox.command("env");
    command.args(before).arg(format!("LD_PRELOAD={}", common::loader().display())).arg("ROCPROFSYS_MODE=causal");
    command
}

#[test]
fn the_ranks_under_mpirun_share_one_run() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("cli/steady.c", &[]);
    let mut mpirun = sandbox.command("mpirun");
    mpirun.env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
    let mut job = Background::start(mpirun.args(["--oversubscribe", "-n", "2", BINARY, "-r", "--"]).arg(program));
    assert_ne!(job.line(), job.line(), "both ranks have started");
    sandbox.await_experiments(1, 2);
    sandbox.write("stop", "");
    assert_eq!(job.finish().success().stderr.matches("experiments.json").count(), 1);
    let runs = sandbox.journal().runs;
    assert_eq!((runs.len(), runs[0].summary.health.processes), (1, 2));
}

#[test]
fn the_launcher_flag_starts_a_real_mpi_job_for_each_run() {
    let sandbox = Sandbox::new();
    sandbox.compile_with("mpicc.openmpi", "compat/collectives.c", "app", &[]);
    let mut launcher = sandbox.profiler();
    launcher.env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1").env("ROCPROFSYS_TRACE", "1");
    launcher.args(["-r", "-n", "2", "-l", "app", "--", "mpirun.openmpi", "--oversubscribe", "-n", "2", "./app"]);
    let said = run(&mut launcher).success().stderr;
    assert_eq!(["experiments.json", "ROCPROFSYS_TRACE"].map(|text| said.matches(text).count()), [1, 1], "{said}");
    let processes: Vec<_> = sandbox.journal().runs.iter().map(|run| run.summary.health.processes).collect();
    assert_eq!(processes, [2, 2]);
}

#[test]
fn the_launcher_flag_reaches_a_program_that_inherits_no_environment() {
    let sandbox = Sandbox::new();
    sandbox.write("run.cfg", "causal_file = remote");
    let home = format!("HOME={}", sandbox.path("").display());
    let options = ["-c", "run.cfg", "-l", "printenv", "-s", "10", "20"];
    let remote = ["-i", &home, "/usr/bin/printenv", "ROCPROFSYS_CAUSAL_FIXED_SPEEDUP"];
    assert_eq!(sandbox.profile(&options, "env", &remote).success().stdout, "10\n20\n");
    assert!(sandbox.output().join("causal/remote.journal").exists());
    assert_eq!(sandbox.journal().runs.len(), 2);
}

#[test]
fn an_unknown_place_is_refused_before_any_job_starts() {
    let sandbox = Sandbox::new();
    sandbox.compile("cli/steady.c", &[]);
    let refused = sandbox.profile(&["-l", "steady", "--progress", "work_uint"], "echo", &["./steady"]).exits(1);
    assert_eq!(refused.says("work_unit").stdout, "");
}

#[test]
fn the_run_lasts_until_the_last_rank_has_ended() {
    let sandbox = Sandbox::new();
    sandbox.compile("cli/steady.c", &[]);
    let wait = "echo hosting; until [ -e joined ]; do sleep 0.01; done";
    let mut host = Background::start(rank(&sandbox, 0, 2).args(["--", "sh", "-c", wait]));
    assert_eq!(host.line(), "hosting");
    let guest = Background::start(rank(&sandbox, 1, 2).args(["--", "sh", "-c", "touch joined; ./steady; exit 4"]));
    sandbox.await_experiments(1, 4);
    sandbox.write("stop", "");
    assert_eq!(guest.finish().exits(4).stderr, "");
    host.finish().success().says("experiments.json");
    assert_eq!(sandbox.journal().runs.len(), 1);
}

#[test]
fn ranks_stay_together_through_a_series() {
    let sandbox = Sandbox::new();
    // Each rank waits for the other, as in a collective call.
    let meet = "s=$ROCPROFSYS_CAUSAL_FIXED_SPEEDUP; touch $s.$OMPI_COMM_WORLD_RANK
        until [ -e $s.0 ] && [ -e $s.1 ]; do sleep 0.01; done; echo $ROCPROFSYS_CAUSAL_RUN";
    let start =
        |n| Background::start(rank(&sandbox, n, 2).args(["-r", "-s", "10", "20", "30", "--", "sh", "-c", meet]));
    let [first, second] = [0, 1].map(start).map(|launcher| launcher.finish().success());
    assert_eq!(first.stdout, second.stdout);
    assert_eq!((first.stderr + &second.stderr).matches("experiments.json").count(), 1);
    assert_eq!(sandbox.journal().runs.len(), 3);
}

#[test]
fn a_job_on_several_hosts_has_a_journal_for_each_and_no_gain() {
    let sandbox = Sandbox::new();
    run(rank(&sandbox, 1, 1).args(["--", "true"])).success().says("experiments do not cross hosts");
    let host = nix::unistd::gethostname().unwrap();
    assert!(sandbox.output().join(format!("causal/experiments-{}.journal", host.display())).exists());
    assert!(sandbox.journal().runs[0].start.job.is_some());

    run(rank(&sandbox, 1, 1).arg("--").arg(sandbox.compile("cli/steady.c", &[])).arg("20000")).success();
    assert_eq!(sandbox.report()["results"][0]["verdict"], "withheld");
}

#[test]
fn a_loader_preloaded_by_hand_profiles_too() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("cli/steady.c", &[]);
    let check = r#""$0" "$@" && test -s output/causal/by-hand.json"#;
    let mut shell = sandbox.command("sh");
    shell.args(["-c", check, "env"]).args(by_hand(&sandbox, &[]).get_args()).arg(program);
    let profiled = Background::start(shell.env("ROCPROFSYS_CAUSAL_FILE", "by-hand"));
    sandbox.await_experiments(1, 4);
    sandbox.write("stop", "");
    assert!(profiled.finish().success().says("steady.c:").stdout.ends_with("\nfinished\n"));
}

#[test]
fn the_program_cannot_see_its_detached_coordinator() {
    let sandbox = Sandbox::new();
    run(by_hand(&sandbox, &["--block-signal=CHLD"]).arg(sandbox.compile("cli/childless.c", &[]))).success();
    assert_eq!(sandbox.journal().runs.len(), 1);
}

#[test]
fn a_detached_coordinator_outlives_a_killed_program() {
    let sandbox = Sandbox::new();
    run(by_hand(&sandbox, &[]).args(["sh", "-c", "kill -KILL $$"])).exits(137).says("experiments.json");
}

#[test]
fn a_bad_setting_leaves_a_hand_preloaded_program_running() {
    let sandbox = Sandbox::new();
    let finished = run(by_hand(&sandbox, &[]).args(["ROCPROFSYS_CAUSAL_MODE=lines", "echo", "ran"]));
    assert_eq!(finished.success().says("ROCPROFSYS_CAUSAL_MODE cannot be").stdout, "ran\n");
}
