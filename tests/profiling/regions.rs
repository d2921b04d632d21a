//! Which region time is counted in, and what a default run lists.

use crate::common::{Sandbox, line_of};
use crate::{latest, target};
use causal_analysis::record::{Summary, TargetKind};
use serde_json::Value;

fn profile(source: &str, flags: &[&str], arguments: &[&str]) -> (Summary, Value) {
    let sandbox = Sandbox::new();
    sandbox.profile(&[], sandbox.compile(source, flags), arguments).success();
    (latest(&sandbox).summary, sandbox.report())
}

/// The regions that have a tenth of a target's time.
fn regions_of(summary: &Summary, name: &str) -> usize {
    let times = &target(summary, name).by_region;
    times.values().filter(|&&ns| 10 * ns > times.values().sum()).count()
}

#[test]
fn workers_from_copies_of_one_call_are_one_region_and_a_helper_is_counted_for_each_role() {
    let (summary, report) = profile("profiling/roles.c", &[], &["with a timer"]);
    assert_eq!(["worker", "timer", "burn"].map(|function| regions_of(&summary, function)), [1, 1, 2]);
    let results = report["results"].as_array().unwrap();
    for listed in summary.targets.iter().filter(|stats| stats.time_ns() > summary.sampled_ns / 50) {
        assert!(results.iter().any(|result| result["target"] == listed.target.name), "{listed:?}: {report}");
    }
}

#[test]
fn the_main_thread_of_an_openmp_loop_is_one_of_its_team_and_all_time_has_a_name() {
    let (summary, _) = profile("profiling/team.c", &["-fopenmp"], &[]);
    assert_eq!(regions_of(&summary, &line_of("profiling/team.c", "// in the team")), 1);
    assert!(!summary.uncovered_ns.contains_key(""), "{:?}", summary.uncovered_ns);
}

#[test]
fn a_job_that_times_itself_is_not_promised_a_shorter_run() {
    let is_same_work =
        |arguments| profile("profiling/roles.c", &[], arguments).1["progress_points"][0]["same_work_only"].clone();
    assert_eq!([is_same_work(&[]), is_same_work(&["with a timer"])], [false, true]);
}

#[test]
fn a_cache_miss_belongs_to_the_line_of_its_load() {
    let (summary, _) = profile("profiling/chase.c", &[], &[]);
    let time = |marker| {
        let line = line_of("profiling/chase.c", marker);
        summary.targets.iter().find(|stats| stats.target.name.ends_with(&line)).map_or(0, |stats| stats.time_ns())
    };
    assert!(time("// loads") > 2 * time("// hashes"), "{summary:#?}");
}

#[test]
fn assembly_with_no_name_and_no_unwind_table_keeps_its_own_samples() {
    let (summary, _) = profile("profiling/bare.c", &["-s"], &[]);
    let is_large = |stats: &&_| causal_analysis::record::TargetStats::time_ns(stats) > summary.sampled_ns / 5;
    let large: Vec<_> = summary.targets.iter().filter(is_large).map(|stats| &stats.target).collect();
    assert!(
        large.len() == 2 && large.iter().all(|it| it.kind == TargetKind::Function && it.name.contains("+0x")),
        "{large:?}"
    );
    assert!(summary.covered_ns > summary.sampled_ns / 10 * 9);
}
