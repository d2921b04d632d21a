//! Jobs of each launcher on two test hosts: who joins, who is turned away, and what they are told.

mod common;

use common::background::Background;
use common::{BINARY, Finished, Sandbox, repository, run};
use std::fs;
use std::process::Command;

/// Has `steady` built, and the stand-in for torchrun and the profiler at hand.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.compile("cli/steady.c", &[]);
    std::os::unix::fs::symlink(repository("tests/cluster/torchrun"), sandbox.path("torchrun")).unwrap();
    std::os::unix::fs::symlink(BINARY, sandbox.path("profiler")).unwrap();
    sandbox
}

/// Runs a line for the shell on both hosts.
fn hosts(sandbox: &Sandbox, options: &[&str], line: &str) -> Command {
    let mut command = sandbox.command(repository("tests/cluster/two-hosts"));
    command.args(options).args(["bash", "-c", line]);
    command
}

/// Lets a job of `steady` go on until it has made experiments.
fn experiment(sandbox: &Sandbox, mut job: Command) -> Finished {
    let job = Background::start(&mut job);
    sandbox.await_experiments(1, 4);
    sandbox.write("stop", "");
    job.finish().success()
}

#[track_caller]
fn assert_one_run(sandbox: &Sandbox, job: Command, ranks: u32) {
    let said = experiment(sandbox, job).stderr;
    assert_eq!(said.matches("experiments.json").count(), 1, "{said}");
    assert_eq!((sandbox.journal().runs.len(), sandbox.report()["ranks"]["count"].as_u64()), (1, Some(ranks.into())));
}

#[track_caller]
fn assert_no_gain(sandbox: &Sandbox) {
    let report = sandbox.report();
    assert!(report["results"].as_array().unwrap().iter().all(|result| result["headline"].is_null()), "{report:#}");
}

#[test]
fn torchruns_workers_make_one_run_wherever_the_profiler_stands() {
    for line in ["./profiler -r -- ./torchrun --nnodes 2 ./steady", "./torchrun --nnodes 2 ./profiler -r -- ./steady"] {
        let sandbox = sandbox();
        assert_one_run(&sandbox, hosts(&sandbox, &["each"], line), 4);
    }
}

#[test]
fn torchruns_workers_have_ranks_on_one_host() {
    let sandbox = sandbox();
    let line = "((HOST_INDEX == 1)) || ./profiler -- ./torchrun --nnodes 1 ./steady";
    assert_one_run(&sandbox, hosts(&sandbox, &["each"], line), 2);
}

#[test]
fn under_srun_torchruns_hosts_need_no_shared_folder() {
    let sandbox = sandbox();
    // Slurm's first host is not torchrun's, and the test must see the results.
    let line = "[[ $(hostname) == host2 ]] || mount -t tmpfs none output; ./profiler -- ./torchrun --nnodes 2 ./steady";
    fs::create_dir(sandbox.output()).unwrap();
    assert_one_run(&sandbox, hosts(&sandbox, &["slurm"], line), 4);
}

#[test]
fn under_srun_a_script_that_starts_torchrun_is_one_rank() {
    let sandbox = sandbox();
    assert_one_run(&sandbox, hosts(&sandbox, &["slurm"], "./profiler -- sh -c './torchrun --nnodes 2 ./steady'"), 2);
}

#[test]
fn workers_whose_other_hosts_show_too_late_leave_no_gain() {
    let sandbox = sandbox();
    sandbox.write("job", "./steady; rm stop; ./torchrun --nnodes 2 ./steady 100");
    let job = hosts(&sandbox, &["each"], "((HOST_INDEX == 0)) || ./profiler -- sh job");
    experiment(&sandbox, job).says("ranks 2-3 of 4 never joined").says("with torchrun, put it directly before");
    assert!(sandbox.report()["health"]["withheld"].to_string().contains("ranks were outside"));
    assert_no_gain(&sandbox);
}

#[test]
fn workers_that_outnumber_the_hosts_do_not_stand_in_for_a_missing_one() {
    let sandbox = sandbox();
    // As in a pod, the variables count hosts until torchrun sets them for its workers.
    let line = "((HOST_INDEX == 0)) || RANK=0 WORLD_SIZE=2 MASTER_ADDR=host2 ./profiler -- sh -c './torchrun --nnodes 2 ./steady 3000'";
    run(&mut hosts(&sandbox, &["each"], line)).success().says("ranks 2-3 of 4 never joined");
    assert_eq!(sandbox.experiments(), [0]);
}

#[test]
fn a_job_that_is_restarted_with_more_hosts_is_experimented_on_no_further() {
    let sandbox = sandbox();
    sandbox.write("worker", "./steady; WORLD_SIZE=6 /bin/true");
    let job = hosts(&sandbox, &["each"], "./profiler -- ./torchrun --nnodes 2 sh worker");
    experiment(&sandbox, job).says("the job was restarted with other hosts");
}

#[test]
fn a_torchrun_that_starts_no_worker_keeps_its_status_and_the_earlier_results() {
    let sandbox = Sandbox::new();
    let journal = sandbox.write("output/causal/experiments.journal", "earlier");
    sandbox.profile(&["-r"], "sh", &["-c", "exit 3", "torchrun", "--nnodes=2"]).exits(3).says("did not all join");
    assert_eq!(fs::read(journal).unwrap(), b"earlier");
}

#[test]
fn the_tasks_of_a_flux_job_make_one_run() {
    let sandbox = sandbox();
    let line = "export FLUX_JOB_ID=ƒ3ETxsR9H FLUX_JOB_SIZE=4 FLUX_JOB_NNODES=2 PMI_SIZE=4
        for local in 0 1; do
            rank=$((2 * local + HOST_INDEX))
            FLUX_TASK_RANK=$rank PMI_RANK=$rank FLUX_TASK_LOCAL_ID=$local ./profiler -- ./steady &
        done; wait";
    assert_one_run(&sandbox, hosts(&sandbox, &["each"], line), 4);
}

const PALS: &str = "PALS_APID=a1 PALS_APINFO=$PWD/apinfo PALS_RANKID=$HOST_INDEX PMIX_RANK=$HOST_INDEX \
                    PALS_LOCAL_RANKID=0 PALS_LOCAL_SIZE=1";

#[test]
fn the_ranks_of_a_pals_job_make_one_run() {
    let sandbox = sandbox();
    // The version, and `npes`.
    let mut header = [0; 160];
    (header[0], header[80]) = (5, 2);
    sandbox.write("apinfo", header);
    assert_one_run(&sandbox, hosts(&sandbox, &["each"], &format!("{PALS} ./profiler -- ./steady")), 2);
}

#[test]
fn a_pals_job_of_unknown_size_leaves_no_gain() {
    let sandbox = sandbox();
    let line = format!("{PALS} ./profiler -- ./steady 3000");
    run(&mut hosts(&sandbox, &["each"], &line)).success().says("does not say how many ranks");
    assert_no_gain(&sandbox);
}

#[test]
fn a_program_that_is_typed_into_the_shell_of_srun_is_serial() {
    let sandbox = sandbox();
    let typed = sandbox.write("typed", "./profiler -- ./steady; exit\n");
    let srun = format!("{} slurm --pty bash --norc", repository("tests/cluster/two-hosts").display());
    let mut terminal = sandbox.command("script");
    terminal.args(["-qec", &srun, "/dev/null"]).stdin(fs::File::open(typed).unwrap());
    experiment(&sandbox, terminal);
    assert!(sandbox.report()["ranks"].is_null());
}

#[test]
fn slurm_writes_no_secret_to_a_file_that_was_there_before() {
    let sandbox = sandbox();
    let real = run(sandbox.command("which").arg("sbcast")).success().stdout;
    // The file is left at the last moment, and read before anything can remove it.
    let sbcast =
        format!("#!/bin/bash\nexec 7<>\"${{@: -1}}\"; {} \"$@\"; wc -c <&7 >written; touch stop", real.trim_end());
    fs::set_permissions(sandbox.write("bin/sbcast", sbcast), std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .unwrap();
    let line = "((SLURM_PROCID == 1)) || SBCAST_FORCE=1 PATH=$PWD/bin:$PATH ./profiler -- ./steady";
    run(&mut hosts(&sandbox, &["slurm"], line)).success();
    assert_eq!(fs::read_to_string(sandbox.path("written")).unwrap(), "0\n");
}

#[test]
fn the_hosts_meet_at_the_port_and_interface_that_are_given() {
    let sandbox = sandbox();
    let line = "ROCPROFSYS_CAUSAL_INTERFACE=eth0 ./profiler --port 50000-50009 -- \
                sh -c 'ss -Hltn sport = 50000 >>listeners; exec ./steady'";
    assert_one_run(&sandbox, hosts(&sandbox, &["openmpi"], line), 2);
    let listeners = fs::read_to_string(sandbox.path("listeners")).unwrap();
    assert!(listeners.contains(" 10.77.0.1:50000 ") && listeners.lines().count() == 1, "{listeners}");
}

#[test]
fn a_port_or_an_interface_that_cannot_be_had_is_refused_before_the_job_starts() {
    let sandbox = Sandbox::new();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for (options, cause) in [
        (&["--interface", "none0"][..], "no running interface none0"),
        (&["--interface", "lo", "--port", &port], "give --port another"),
        (&["--port", "9-8"], "such as 50000-50009"),
    ] {
        let refused = sandbox.profile(options, "echo", &["torchrun", "--nnodes=2"]).says(cause);
        assert!(refused.status != 0 && refused.stdout.is_empty(), "{refused:?}");
    }
}
