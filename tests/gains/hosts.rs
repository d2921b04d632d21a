//! MPI and PyTorch jobs on two test hosts.

use crate::common::{BINARY, line_of, repository, run};
use crate::{ABOUT_A_THIRD, Turn, assert_report, gain_of, result_of};
use serde_json::{Value, json};
use std::path::Path;
use std::process::Command;

const SOURCE: &str = "gains/ranks.c";

fn built_with(mpi: &str) -> Turn {
    let sandbox = Turn::without_spinners();
    sandbox.compile_with(&format!("mpicc.{mpi}"), SOURCE, "app", &[]);
    sandbox
}

/// Profiles the line that both ranks run.
#[track_caller]
fn assert_job(
    sandbox: &Turn,
    hosts: &[&str],
    options: &[&str],
    program: &[&str],
    holds: impl Fn(&Value, &str) -> bool,
) {
    let line = line_of(SOURCE, "// both");
    let profile = || {
        let mut job = sandbox.command(repository("tests/cluster/two-hosts"));
        run(job.args(hosts).args([BINARY, "-s", "0,50", "-S", &line]).args(options).arg("--").args(program)).success();
    };
    assert_report(sandbox, profile, |report| holds(report, &line));
}

fn gains_a_third(report: &Value, line: &str) -> bool {
    ABOUT_A_THIRD.contains(&gain_of(report, line))
}

#[test]
fn the_slower_rank_is_named_and_its_line_is_worth_its_time_to_a_point_on_another_host() {
    let sandbox = built_with("openmpi");
    assert_job(&sandbox, &["openmpi"], &[], &["./app", "messages"], |report, line| {
        let busiest = &result_of(report, line)["by_rank"][0];
        let has_most = busiest[0] == 1 && (60.0..80.0).contains(&busiest[1].as_f64().unwrap_or(0.0));
        gains_a_third(report, line) && has_most && report["ranks"]["awaited"] == json!([1])
    });
    assert_eq!(sandbox.journal().runs.len(), 1);
    assert_eq!(std::fs::read_dir(sandbox.output()).unwrap().count(), 1, "the invitation is gone");
}

#[test]
fn a_line_is_worth_nothing_in_the_rank_that_waits() {
    let sandbox = built_with("openmpi");
    assert_job(&sandbox, &["openmpi"], &["--ranks", "0"], &["./app"], |report, line| {
        (-8.0..8.0).contains(&gain_of(report, line))
    });
    assert_job(&sandbox, &["openmpi"], &["--ranks", "1"], &["./app"], gains_a_third);
}

#[test]
fn hosts_that_share_no_folder_meet_through_their_launcher() {
    for (launcher, mpi) in [("openmpi", "openmpi"), ("mpich", "mpich"), ("slurm", "openmpi")] {
        let sandbox = built_with(mpi);
        assert_job(&sandbox, &["--apart", "output", launcher], &[], &["./app"], gains_a_third);
    }
}

#[test]
fn a_target_is_found_in_the_same_build_at_another_path_and_not_in_another_build() {
    let sandbox = built_with("openmpi");
    let by_rank = ["sh", "-c", "exec $OMPI_COMM_WORLD_RANK/app"];
    for rank in ["0", "1"] {
        std::fs::create_dir(sandbox.path(rank)).unwrap();
        std::fs::copy(sandbox.path("app"), sandbox.path(rank).join("app")).unwrap();
    }
    assert_job(&sandbox, &["openmpi"], &[], &by_rank, gains_a_third);
    sandbox.compile_with("mpicc.openmpi", SOURCE, "1/app", &["-O1"]);
    assert_job(&sandbox, &["openmpi"], &[], &by_rank, |report, _| {
        report["results"] == json!([]) && report["problems"].to_string().contains("different builds of app")
    });
}

/// A step takes half of both ranks' work and one way of the network. If that way were not slowed, the gain would be 22%.
/// The delay is long enough for the next step's message to arrive before this one's is due.
#[test]
fn the_networks_delay_is_slowed_with_everything_else() {
    assert_job(
        &built_with("openmpi"),
        &["--delay", "3000", "openmpi"],
        &[],
        &["env", "RUNS_LONG=1", "./app"],
        |report, line| {
            let check = report["progress_points"][0]["check"]["measured"].as_f64().unwrap_or(0.0);
            (2.2..2.6).contains(&check) && (10.0..18.0).contains(&gain_of(report, line))
        },
    );
}

#[test]
fn ranks_that_are_not_under_the_profiler_leave_no_gain() {
    let sandbox = built_with("openmpi");
    let only_first = format!("[ $OMPI_COMM_WORLD_RANK = 0 ] && exec {BINARY} -- ./app; exec ./app");
    let mut job = sandbox.command(repository("tests/cluster/two-hosts"));
    run(job.args(["openmpi", "sh", "-c", &only_first])).success().says("rank 1 of 2 never joined");
    assert_eq!(sandbox.report()["results"], json!([]));
}

/// Runs a line for the shell on each host, with PyTorch and `gains/ddp.py` at hand, and the profiler in `$0`.
fn train(sandbox: &Turn, line: &str) {
    let python = run(Command::new(repository("tests/python/interpreter")).args(["3.12", "pytorch-cpu"])).success();
    let folder = Path::new(python.stdout.trim_end()).parent().unwrap().display();
    sandbox.write("gains/ddp.py", include_str!("../programs/gains/ddp.py"));
    let mut job = sandbox.command(repository("tests/cluster/two-hosts"));
    job.env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap())).env("GLOO_SOCKET_IFNAME", "eth0");
    job.env("PYTHONPATH", repository("python/src")).env("PYTHONDONTWRITEBYTECODE", "1");
    run(job.args(["each", "sh", "-c", line, BINARY])).success();
}

/// Rank 1 spends 10 ms of each step of about 15 on the line, and rank 0 has the progress point.
#[test]
fn the_profiler_before_torchrun_prices_a_line_of_the_rank_that_ddp_waits_for() {
    let (sandbox, line) = (Turn::without_spinners(), line_of("gains/ddp.py", "# prepare"));
    let torchrun = "torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint host1 --rdzv-id 7";
    let profile = || train(&sandbox, &format!("$0 -s 0,50 -S {line} -- {torchrun} gains/ddp.py 500"));
    assert_report(&sandbox, profile, |report| {
        // It works 13 ms and rank 0 works 5, once both have started up.
        let is_uneven = report["ranks"]["excess"].as_f64().is_some_and(|excess| excess > 22.0);
        (22.0..42.0).contains(&gain_of(report, &line)) && is_uneven && report["ranks"]["awaited"] == json!([1])
    });
}

#[test]
fn the_profilers_after_torchrun_make_one_run() {
    let sandbox = Turn::without_spinners();
    let torchrun = "python -m torch.distributed.run --nnodes 2 --node-rank $HOST_INDEX --master-addr host1";
    train(&sandbox, &format!("{torchrun} --no-python $0 -- python gains/ddp.py 50"));
    assert_eq!((sandbox.journal().runs.len(), &sandbox.report()["ranks"]["count"]), (1, &json!(2)));
}

#[test]
fn a_rank_is_not_priced_as_the_server_of_those_that_cannot_be_joined() {
    let sandbox = Turn::without_spinners();
    sandbox.write("job", "torchrun --nnodes 2 --node-rank $HOST_INDEX --master-addr host1 gains/ddp.py 100");
    train(&sandbox, "if [ $HOST_INDEX = 0 ]; then $0 -- sh job; else sh job; fi");
    let report = sandbox.report();
    assert!(report["problems"].to_string().contains("rank 1 of 2 never joined"), "{report:#}");
    assert!(report["results"].as_array().unwrap().iter().all(|result| result["headline"].is_null()), "{report:#}");
}
