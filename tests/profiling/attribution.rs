//! Where time is counted.

use crate::common::{Sandbox, line_of, repository, run};
use crate::counts::assert_points;
use crate::{latest, target};
use causal_analysis::record::{Metric::Throughput, Summary, TargetKind};
use causal_coordinator::config::Mode;
use causal_coordinator::symbols::{Binary, Role, Scope};
use std::collections::BTreeSet;

const MIX: &str = "profiling/mix.c";

/// The functions of the program, a marker on each one's line, and the milliseconds that it computes and waits.
const PARTS: [(&str, &str, u64, u64); 5] = [
    ("heavy", "// in heavy", 400, 0),
    ("folded", "// in folded", 150, 0),
    ("parse", "// in libc", 150, 0),
    ("copy", "// in the kernel", 150, 0),
    ("doze", "// asleep", 0, 150),
];

fn summary_of(source: &str, flags: &[&str], options: &[&str]) -> Summary {
    let sandbox = Sandbox::new();
    sandbox.profile(options, sandbox.compile(source, flags), &[]).success();
    latest(&sandbox).summary
}

/// A target has at least a third of the time that it took, and mostly of the right sort.
#[track_caller]
fn assert_time(summary: &Summary, name: &str, computing_ms: u64, waiting_ms: u64) {
    let stats = target(summary, name);
    assert!(3 * stats.computing_ns >= computing_ms * 1_000_000, "{stats:#?}");
    assert!(3 * stats.waiting_ns >= waiting_ms * 1_000_000, "{stats:#?}");
    assert_eq!(stats.waiting_ns > stats.computing_ns, waiting_ms > computing_ms, "{stats:#?}");
}

fn assert_lines(summary: &Summary) {
    for (function, marker, computing_ms, waiting_ms) in PARTS {
        let line = line_of(MIX, marker);
        assert_time(summary, &line, computing_ms, waiting_ms);
        let stats = target(summary, &line);
        assert_eq!((stats.target.kind, stats.function.as_deref()), (TargetKind::Line, Some(function)));
        assert!(stats.source.as_ref().unwrap().ends_with(marker));
    }
    let mut candidates = summary.targets.iter().filter(|stats| !stats.only_calls);
    assert!(
        candidates.all(|stats| stats.file.as_ref().is_some_and(|file| file.contains("programs/profiling/"))),
        "{summary:#?}"
    );
}

#[test]
fn time_inlined_in_libc_in_the_kernel_or_asleep_belongs_to_its_line() {
    let summary = summary_of(MIX, &["-fomit-frame-pointer"], &[]);
    assert_lines(&summary);
    assert_eq!(summary.health.backend, if causal_coordinator::perf_status().is_ok() { "perf" } else { "timer" });
}

#[test]
fn no_address_of_the_marks_or_of_the_toolchains_code_is_a_target() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile(MIX, &[]);
    let (binary, scope) = (Binary::open(&program).unwrap(), Scope::new(&Default::default(), Mode::Auto).unwrap());
    let sites = (0..program.metadata().unwrap().len()).flat_map(|address| binary.resolve(&scope, address));
    let (own, others): (Vec<_>, Vec<_>) = sites
        .filter(|site| matches!(site.role, Role::Target | Role::Whole))
        .partition(|site| site.file.as_ref().is_some_and(|file| file.contains("programs/profiling/")));
    assert!(!own.is_empty());
    assert_eq!(others.iter().map(|site| &site.target.name).collect::<BTreeSet<_>>(), BTreeSet::new());
}

#[test]
fn the_timer_backend_finds_the_same_lines() {
    let summary = summary_of(MIX, &[], &["-b", "timer"]);
    assert_lines(&summary);
    assert_eq!(summary.health.backend, "timer");
}

#[test]
fn function_mode_lists_inlined_functions_too() {
    let summary = summary_of(MIX, &[], &["-m", "function"]);
    for (function, _, computing_ms, waiting_ms) in PARTS {
        assert_time(&summary, function, computing_ms, waiting_ms);
    }
    assert!(summary.targets.iter().all(|stats| stats.target.kind == TargetKind::Function));
}

#[test]
fn with_only_a_symbol_table_functions_are_the_targets() {
    let summary = summary_of(MIX, &["-g0"], &[]);
    for (function, _, computing_ms, waiting_ms) in PARTS.into_iter().filter(|part| part.0 != "folded") {
        assert_time(&summary, function, computing_ms, waiting_ms);
    }
    assert!(summary.targets.iter().all(|stats| stats.target.kind == TargetKind::Function && stats.line.is_none()));
}

#[test]
fn a_program_is_called_what_the_user_called_it() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(sandbox.compile(MIX, &["-g0"]), sandbox.path("alias")).unwrap();
    sandbox.profile(&[], "./alias", &[]).success();
    let summary = latest(&sandbox).summary;
    assert!(target(&summary, "heavy").binary.as_ref().unwrap().ends_with("/alias"));
    assert_eq!(summary.calls.places[0].name, "alias");
}

#[test]
fn a_plugin_that_brings_the_shim_with_it_is_profiled() {
    let sandbox = Sandbox::new();
    let plugin = sandbox.compile_with("cc", MIX, "libmix.so", &["-shared", "-fPIC"]);
    run(sandbox.command("cc").arg(repository("tests/programs/compat/load.c")).args(["-ldl", "-o", "host"])).success();
    sandbox.profile(&["-B", "libmix"], "./host", &[plugin.to_str().unwrap()]).success();
    let summary = latest(&sandbox).summary;
    assert_lines(&summary);
    assert_eq!(summary.points[0].name, "unit");
}

#[test]
fn time_under_a_library_that_polls_for_messages_is_spinning() {
    const SOURCE: &str = "profiling/polling.c";
    for (name, spins) in
        [("libmpi_gnu_123.so", true), ("libucp.so.0", true), ("libfabric.so.1", true), ("libsolver.so", false)]
    {
        let sandbox = Sandbox::new();
        let driver = sandbox.compile_with("cc", SOURCE, "libdriver.so", &["-shared", "-fPIC", "-DDRIVER"]);
        let library =
            sandbox.compile_with("cc", SOURCE, name, &["-shared", "-fPIC", "-DLIBRARY", driver.to_str().unwrap()]);
        sandbox.profile(&["-s", "0"], sandbox.compile(SOURCE, &[library.to_str().unwrap()]), &[]).success();
        let summary = latest(&sandbox).summary;
        let stats = target(&summary, &line_of(SOURCE, "// receives"));
        assert_eq!(2 * stats.spinning_ns > stats.computing_ns, spins, "{name}: {stats:#?}");
    }
}

#[test]
fn cpp_names_are_demangled_and_the_standard_library_counts_for_its_caller() {
    let summary = summary_of("profiling/names.cpp", &[], &["-m", "function"]);
    for name in ["physics::Solver<double>::relax", "physics::order"] {
        let stats = summary.targets.iter().find(|stats| stats.target.name.starts_with(name));
        assert_time(&summary, stats.map_or(name, |stats| &stats.target.name), 200, 0);
    }
    assert!(summary.targets.iter().all(|stats| !stats.target.name.starts_with("std::")), "{summary:#?}");
}

#[test]
fn rust_names_are_demangled_and_the_standard_library_counts_for_its_caller() {
    const SOURCE: &str = "profiling/names.rs";
    let sandbox = Sandbox::new();
    let rustc = |options: &[&str], source: &str| {
        let mut rustc = std::process::Command::new("rustc");
        rustc.args(["--edition=2024", "-O", "-g", "--out-dir"]).arg(sandbox.path("")).arg("-L").arg(sandbox.path(""));
        run(rustc.args(options).arg(repository(source))).success();
    };
    rustc(&["--crate-type=lib", "--crate-name=marks"], "causal-api/src/lib.rs");
    rustc(&["--extern", "marks"], &format!("tests/programs/{SOURCE}"));
    sandbox.profile(&[], "./names", &[]).success();
    assert_points(&sandbox, false, &[("unit", Throughput, 300)]);
    let summary = latest(&sandbox).summary;
    let function = target(&summary, &line_of(SOURCE, "// shuffling")).function.as_ref().unwrap();
    assert!(
        function.contains("names::physics::Solver") && function.trim_end_matches("::{{closure}}").ends_with("::relax"),
        "{function}"
    );
    assert!(summary.targets.iter().all(|stats| !stats.target.name.contains("/library/")), "{summary:#?}");
}
