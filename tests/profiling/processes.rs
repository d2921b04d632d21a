//! Every process that a command starts joins its one run.

use crate::common::{Sandbox, line_of, run};
use crate::counts::assert_points;
use crate::{latest, target};
use causal_analysis::record::Metric::Throughput;

const FAMILY: &str = "profiling/family.c";

/// Whatever starts the program is not tried, and its work was sampled.
#[track_caller]
fn assert_only_the_program_is_tried(sandbox: &Sandbox) {
    let (summary, report) = (latest(sandbox).summary, sandbox.report());
    let mut tried = report["results"].as_array().unwrap().iter().map(|result| result["target"].as_str().unwrap());
    assert!(tried.all(|name| !name.starts_with("dash") && !name.starts_with("orterun")), "{:#}", report["results"]);
    // The line that calls it is as hot, or a little hotter.
    let working = target(&summary, &line_of(FAMILY, "// working"));
    let hottest = summary.targets.iter().find(|stats| stats.binary == working.binary).unwrap();
    assert!(2 * working.samples > hottest.samples, "{:#?}", summary.targets);
}

#[test]
fn children_of_every_kind_join_the_run() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile(FAMILY, &[]);
    let expected = [("exec", 200), ("fork", 200), ("popen", 200), ("spawn", 200), ("system", 200), ("threads", 600)];
    for backend in ["auto", "timer"] {
        sandbox.profile(&["-r", "-b", backend], &program, &[]).success();
        assert_points(&sandbox, false, &expected.map(|(label, visits)| (label, Throughput, visits)));
        assert_eq!(latest(&sandbox).summary.health.processes, 6);
        assert_only_the_program_is_tried(&sandbox);
    }
}

#[test]
fn a_wrapper_script_joins_but_its_start_up_is_not_tried() {
    let sandbox = Sandbox::new();
    sandbox.compile(FAMILY, &[]);
    let script = "i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done
        for i in 1 2 3 4; do ./family job & done; wait; exec ./family job";
    sandbox.profile(&[], "sh", &[sandbox.write("wrapper", script).to_str().unwrap()]).success();
    assert_points(&sandbox, false, &[("job", Throughput, 1000)]);
    assert_eq!(latest(&sandbox).summary.health.processes, 5);
    assert_only_the_program_is_tried(&sandbox);
}

#[test]
fn the_ranks_of_an_mpirun_under_the_launcher_share_one_run() {
    let sandbox = Sandbox::new();
    sandbox.compile(FAMILY, &[]);
    for options in [&["-r"][..], &["-r", "-l", "family"]] {
        let mut launcher = sandbox.profiler();
        launcher.env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1").args(options);
        run(launcher.args(["--", "mpirun", "--oversubscribe", "-n", "2", "./family"])).success();
        let runs = sandbox.journal().runs;
        assert_eq!(runs.len(), 1);
        assert_eq!(runs[0].summary.points.iter().map(|point| point.visits).sum::<u64>(), 2 * 1600);
        assert_only_the_program_is_tried(&sandbox);
    }
}
