//! Runs that no single launcher starts: one launcher for each rank, or none at all.

mod common;

use common::background::Background;
use common::{BINARY, Sandbox, run};
use nix::sys::signal::Signal;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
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
fn hosts_that_never_meet_make_no_experiment_and_say_so() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("cli/steady.c", &[]);
    let alone = |n| run(rank(&sandbox, n, 1).arg("--").arg(&program).arg("5000")).success();
    alone(1).says("never reached the launcher of rank 0");
    assert!(!sandbox.output().exists());
    alone(0).says("rank 1 of 2 never joined");
    assert_eq!(sandbox.experiments(), [0]);
}

#[test]
fn a_host_that_is_late_stopped_or_killed_is_done_without() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("cli/steady.c", &[]);
    let start = |n| Background::start(rank(&sandbox, n, 1).arg("--").arg(&program));
    let mut leader = start(0);
    leader.line();
    let mut other = start(1);
    other.line();
    sandbox.await_experiments(1, 4);

    // Experiments that were under way may still be recorded.
    let assert_they_cease = || {
        let mut counts = Vec::new();
        common::wait_until("experiments had ceased", || {
            counts.push(sandbox.experiments()[0]);
            counts.len() > 150 && counts[counts.len() - 150] == counts[counts.len() - 1]
        });
        counts[counts.len() - 1]
    };
    other.signal(Signal::SIGSTOP);
    let made = assert_they_cease();
    other.signal(Signal::SIGCONT);
    sandbox.await_experiments(1, made + 4);
    other.signal(Signal::SIGKILL);
    assert_they_cease();
    sandbox.write("stop", "");
    leader.finish().success().says("was late, cut off or killed");
    assert_eq!(other.finish().stdout, "finished\n");
    assert_eq!(sandbox.journal().runs[0].summary.health.processes, 2);
}

#[test]
fn a_stranger_at_the_leaders_port_is_turned_away_and_disturbs_nothing() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("cli/steady.c", &[]);
    let start = |n| Background::start(rank(&sandbox, n, 1).arg("--").arg(&program));
    let mut leader = start(0);
    leader.line();
    let files = sandbox.output().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let invitation = files.into_iter().find(|path| path.is_file()).unwrap();
    assert_eq!(invitation.metadata().unwrap().mode() & 0o777, 0o600);
    let port: u16 = std::fs::read_to_string(invitation).unwrap().split(',').nth(1).unwrap().parse().unwrap();
    let _silent: Vec<_> = (0..300).map(|_| TcpStream::connect(("localhost", port)).unwrap()).collect();
    let mut guesser = TcpStream::connect(("localhost", port)).unwrap();
    guesser.write_all(&[[0, 48].as_slice(), &[9; 48]].concat()).unwrap();
    assert_eq!(guesser.read(&mut [0; 64]).unwrap_or(0), 0);

    let other = start(1);
    sandbox.await_experiments(1, 4);
    sandbox.write("stop", "");
    assert_eq!(other.finish().success().stderr, "");
    leader.finish().success();
}

#[test]
fn more_hosts_than_one_can_talk_to_make_one_run() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("cli/steady.c", &[]);
    let start = |n| {
        let mut launcher = rank(&sandbox, n, 1);
        launcher.env("OMPI_COMM_WORLD_SIZE", "40").args(["-b", "timer", "--"]);
        Background::start(if n == 0 { launcher.arg(&program) } else { launcher.args(["flock", "-s", "gate", "true"]) })
    };
    let gate = std::fs::File::create(sandbox.path("gate")).unwrap();
    gate.lock().unwrap();
    let mut hosts = (0..40).map(start).collect::<Vec<_>>().into_iter();
    sandbox.await_experiments(1, 4);
    gate.unlock().unwrap();
    sandbox.write("stop", "");
    hosts.by_ref().for_each(|host| _ = host.finish().success());
    assert_eq!(sandbox.report()["ranks"]["count"], 40);
}

#[test]
fn whole_runs_span_hosts_too() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("cli/steady.c", &[]);
    let wait = "touch $OMPI_COMM_WORLD_RANK; until [ -e 0 ] && [ -e 1 ]; do sleep 0.01; done; sleep 1; exec $0 3000";
    for _ in 0..3 {
        let start = |n| {
            Background::start(
                rank(&sandbox, n, 1).args(["-e", "-S", "steady.c", "-s", "50", "--", "sh", "-c", wait]).arg(&program),
            )
        };
        [0, 1].map(start).into_iter().for_each(|host| _ = host.finish().success());
        ["0", "1"].into_iter().for_each(|file| std::fs::remove_file(sandbox.path(file)).unwrap());
    }
    let runs = sandbox.journal().runs;
    let (last, stats) = (&runs[2].experiments[0], &runs[2].summary.targets);
    let by_rank = &stats.iter().find(|stats| stats.target == last.target).unwrap().by_rank;
    assert_eq!((last.speedup, by_rank.ranks), (50, 2));
    assert!(last.points[0].target_ns > by_rank.times[0].1, "both hosts found the target");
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
