//! Assertions on visit counts, which no noise can change.

// Each test binary compiles this module, and uses only a part of it.
#![allow(dead_code)]

use crate::common::{Sandbox, wait_until};
use causal_analysis::record::Metric;

/// A point's label, metric and visits.
pub type Count<'a> = (&'a str, Metric, u64);

/// Asserts all the points of the latest run, in order of label, and whether they are automatic.
#[track_caller]
pub fn assert_points(sandbox: &Sandbox, automatic: bool, expected: &[Count]) {
    let mut points = sandbox.journal().runs.pop().unwrap().summary.points;
    // A program with no other point has this one, if it lasts until a tick.
    points.retain(|point| !expected.is_empty() || point.name != "(whole run)");
    let mut counts: Vec<_> = points.iter().map(|point| (point.name.as_str(), point.metric, point.visits)).collect();
    counts.sort();
    assert_eq!(counts, expected);
    assert!(points.iter().all(|point| point.automatic == automatic), "{points:?}");
}

/// Waits for a coordinator that outlives the program.
pub fn await_detached_run(sandbox: &Sandbox) {
    wait_until("the run has finished", || {
        causal_analysis::read::read_paths(&[sandbox.output()])
            .is_ok_and(|journal| journal.runs.iter().any(|run| run.summary.finished))
    });
}
