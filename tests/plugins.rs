//! Output plugins, well-behaved and not.

mod common;

use causal_analysis::record::TargetKind;
use common::{Finished, Sandbox, repository, run};
use std::fs;

const SHARED: [&str; 2] = ["-shared", "-fPIC"];

/// Profiles an example with `plugin.so`, named as people type it: without a folder.
fn profile(sandbox: &Sandbox, fault: &str) -> Finished {
    let program = sandbox.compile_with("cc", repository("examples/annotations.c"), "program", &[]);
    run(sandbox.profiler().env("FAULT", fault).args(["--plugin", "plugin.so", "--"]).arg(program).arg("1500"))
}

fn with_test_plugin(extra: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.compile_with("cc", "compat/plugin.c", "plugin.so", &[&SHARED, extra].concat());
    sandbox
}

#[test]
fn a_plugin_gets_every_experiment_between_initialize_and_finalize() {
    let sandbox = with_test_plugin(&[]);
    profile(&sandbox, "none").success();

    let log = fs::read_to_string(sandbox.path("plugin.log")).unwrap();
    assert!(log.starts_with("initialize\nrun\n") && log.ends_with("summary\nfinalize\n"), "{log}");
    let journal = sandbox.journal();
    let expected: Vec<_> = (journal.runs[0].experiments.iter())
        .map(|experiment| {
            let visits: u64 = experiment.points.iter().map(|point| point.visits).sum();
            let kind = if experiment.target.kind == TargetKind::Region { "region " } else { "" };
            format!(
                "experiment {kind}{} {} {} {visits}",
                experiment.target.name, experiment.speedup, experiment.delay_ns
            )
        })
        .collect();
    assert!(!expected.is_empty());
    assert_eq!(log.lines().filter(|line| line.starts_with("experiment")).collect::<Vec<_>>(), expected);
}

#[test]
fn a_plugin_that_fails_during_the_run_loses_no_results() {
    let faults = [
        ("refuse", "rocprofiler_plugin_write_buffer_records returned -1"),
        ("crash", "SIGABRT"),
        ("exit", "ended its process"),
        ("crash-finalizing", "SIGABRT"),
    ];
    for (fault, message) in faults {
        let sandbox = with_test_plugin(&[]);
        profile(&sandbox, fault).success().says("plugin.so").says(message);
        let run = &sandbox.journal().runs[0];
        assert!(run.summary.finished && !run.experiments.is_empty(), "{fault}");
        assert_eq!(run.summary.points[0].visits, 1500, "{fault}");
    }
}

#[test]
fn a_plugin_that_cannot_start_is_explained() {
    profile(&with_test_plugin(&[]), "version").says("interface version 2.0");
    profile(&with_test_plugin(&[]), "crash-initializing").says("SIGABRT");
    profile(&with_test_plugin(&["-DINCOMPLETE"]), "none").says("does not export rocprofiler_plugin_finalize");
    profile(&Sandbox::new(), "none").says("plugin.so").says("No such file");
}

#[test]
fn the_example_plugin_writes_its_table() {
    let sandbox = Sandbox::new();
    sandbox.compile_with("cc", repository("examples/csv_plugin.c"), "plugin.so", &SHARED);
    profile(&sandbox, "none").success();
    let table = fs::read_to_string(sandbox.path("experiments.csv")).unwrap();
    assert!(table.lines().nth(1).is_some_and(|row| row.contains(",\"step\",")), "{table}");
}
