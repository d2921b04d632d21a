//! Every visit to a progress point is counted once, whether or not it makes a call.

use crate::common::{Sandbox, flags, repository, run};
use crate::counts::assert_points;
use crate::latest;
use causal_analysis::record::Metric::Throughput;

const VISITS: &str = "profiling/visits.c";
const WRAP: &str = "-Wl,--wrap=rocprofsys_causal_progress";
const ROUND: u64 = 1_000_000;

/// The number that a scenario of the program prints.
fn profile(sandbox: &Sandbox, compiler: &str, options: &[&str], scenario: &str) -> u64 {
    let options = [options, &[WRAP]].concat();
    let program = sandbox.compile_with(compiler, VISITS, "visits", &options);
    sandbox.profile(&[], program, &[scenario]).success().stdout.trim().parse().unwrap()
}

#[test]
fn labels_are_compared_by_content_and_every_visit_counts() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[], sandbox.compile("profiling/labels.c", &[]), &[]).success();
    let expected = [("after", 200), ("before", 100), ("heap", 45_000), ("kind 0", 150_000), ("kind 1", 75_000)];
    assert_points(&sandbox, false, &expected.map(|(label, visits)| (label, Throughput, visits)));
    assert_eq!(latest(&sandbox).summary.health.threads, 4);
}

#[test]
fn a_hot_point_makes_few_calls_however_it_is_built() {
    let builds: [(&str, &[&str]); 9] = [
        ("gcc", &[]),
        ("gcc", &["-O0", "-fno-pie", "-no-pie"]),
        ("gcc", &["-flto", "-masm=intel", "-fuse-ld=gold"]),
        ("gcc", &["-fPIC", "-fvisibility=hidden", "-Wl,-z,defs,--gc-sections"]),
        ("g++", &[]),
        ("g++", &["-O0"]),
        ("clang", &["-O0", "-masm=intel"]),
        ("clang", &["-flto", "-fuse-ld=lld"]),
        ("clang++", &["-fno-pie", "-no-pie"]),
    ];
    for (compiler, options) in builds {
        let sandbox = Sandbox::new();
        let calls = profile(&sandbox, compiler, options, "calls");
        assert!((1..ROUND / 10).contains(&calls), "{calls} calls with {compiler} {options:?}");
        assert_points(&sandbox, false, &[("hot", Throughput, ROUND)]);
    }
}

#[test]
fn with_the_inline_count_turned_off_every_visit_is_a_call() {
    let sandbox = Sandbox::new();
    assert_eq!(profile(&sandbox, "cc", &["-DROCPROFSYS_CAUSAL_INLINE=0"], "calls"), ROUND);
    assert_points(&sandbox, false, &[("hot", Throughput, ROUND)]);
}

#[test]
fn no_visit_is_lost_or_doubled_by_signals_threads_forks_or_fibers() {
    for scenario in ["signals", "threads", "forks", "fibers"] {
        let sandbox = Sandbox::new();
        let made = profile(&sandbox, "cc", &[], scenario);
        assert_points(&sandbox, false, &[("hot", Throughput, made)]);
    }
}

#[test]
fn a_jump_out_of_a_visit_invents_none() {
    let sandbox = Sandbox::new();
    let begun = profile(&sandbox, "cc", &["-Wl,-z,now"], "jumps");
    let counted = latest(&sandbox).summary.points[0].visits;
    assert!((begun / 3..=begun).contains(&counted), "{counted} of {begun}");
}

#[test]
fn a_copy_of_the_header_is_no_target() {
    let sandbox = Sandbox::new();
    for name in ["causal.h", "causal_inline.h", "causal_api.h", "annotation.h"] {
        let header = std::fs::read(repository("include/rocprofiler-systems").join(name)).unwrap();
        sandbox.write(&format!("vendor/rocprofiler-systems/{name}"), header);
    }
    let mut build = sandbox.command("c++");
    build.args(["-O2", "-g", "-pthread", "-Ivendor", WRAP]).arg(repository("tests/programs").join(VISITS));
    run(build.args(flags())).success();
    for _ in 0..5 {
        sandbox.profile(&[], "./a.out", &["threads"]).success();
    }
    let targets: Vec<_> = sandbox.journal().runs.into_iter().flat_map(|run| run.summary.targets).collect();
    assert!(!targets.is_empty() && !targets.iter().any(|stats| stats.target.name.contains("vendor/")), "{targets:#?}");
}

#[test]
fn labels_that_share_a_slot_stay_apart() {
    let sandbox = Sandbox::new();
    let each = profile(&sandbox, "c++", &[], "neighbours");
    assert_points(&sandbox, false, &[("far", Throughput, each), ("near", Throughput, each)]);
}

#[test]
fn a_library_that_takes_anothers_addresses_keeps_its_own_label() {
    let sandbox = Sandbox::new();
    for name in ["one", "two"] {
        let options = ["-shared", "-fPIC", &format!("-DLABEL=\"{name}\"")];
        sandbox.compile_with("cc", "profiling/visiting_library.c", &format!("{name}.so"), &options);
    }
    let each = profile(&sandbox, "cc", &[], "libraries");
    assert_points(&sandbox, false, &[("one", Throughput, each), ("two", Throughput, each)]);
}
