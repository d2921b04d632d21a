//! Whole runs through the real binary. They assert counts, names and rough shares, which survive a noisy machine.

#[path = "../common/mod.rs"]
mod common;
#[path = "../counts/mod.rs"]
mod counts;

mod attribution;
mod experiments;
mod places;
mod pooling;
mod processes;
mod regions;
mod visits;

use causal_analysis::record::{Run, Summary, TargetStats};
use common::Sandbox;

/// Turns a program's progress points off.
const UNMARKED: &str = "-DROCPROFSYS_CAUSAL_ENABLED=0";

fn latest(sandbox: &Sandbox) -> Run {
    sandbox.journal().runs.pop().unwrap()
}

/// The target whose name ends with `name`.
#[track_caller]
fn target<'a>(summary: &'a Summary, name: &str) -> &'a TargetStats {
    let found = summary.targets.iter().find(|stats| stats.target.name.ends_with(name));
    found.unwrap_or_else(|| panic!("{name} is not among {:#?}", summary.targets))
}
