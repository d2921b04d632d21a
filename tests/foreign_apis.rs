//! Programs written for rocprof-sys-causal's other APIs or for Coz, and marks in Rust or in a library loaded late.

mod common;
mod counts;

use causal_analysis::record::Metric::{Latency, Throughput};
use common::{Sandbox, flags, loader, repository, run};
use counts::assert_points;
use serde_json::json;

const ENGINE_POINTS: [counts::Count; 6] = [
    ("kokkos", Throughput, 3),
    ("mpi", Latency, 3),
    ("progress", Throughput, 6),
    ("python", Latency, 3),
    ("region", Latency, 3),
    ("trace", Throughput, 3),
];

#[test]
fn the_engine_api_counts_while_running_and_not_once_finalized() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("compat/engine_api.c", &["-lrocprof-sys"]);
    sandbox.profile(&[], &program, &[]).success();
    assert_points(&sandbox, false, &ENGINE_POINTS);

    let mut hits = sandbox.journal().runs.remove(0).summary.hit_counts;
    hits.sort_by_key(|hit| hit.address);
    let hits: Vec<_> = hits.iter().map(|hit| (&*hit.file, &*hit.function, hit.line, &*hit.source, hit.hits)).collect();
    let expected = [("relax", 12, "x = y;", 3), ("relax", 0, "", 3), ("unused", 30, "", 0)];
    assert_eq!(hits, expected.map(|(function, line, source, hits)| ("solver.c", function, line, source, hits)));
}

#[test]
fn the_engine_api_does_nothing_while_off() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("compat/engine_api.c", &["-lrocprof-sys"]);
    let finished = run(sandbox.command(program).arg("trace")).success();
    assert!(finished.stderr.is_empty() && !sandbox.output().exists(), "{finished:?}");
}

#[test]
fn init_in_causal_mode_starts_profiling_without_a_launcher() {
    let sandbox = Sandbox::new();
    let folder = loader().parent().unwrap().display().to_string();
    let program = sandbox.compile("compat/engine_api.c", &["-lrocprof-sys"]);
    run(sandbox.command(program).arg("causal").env("LD_LIBRARY_PATH", folder)).success();
    counts::await_detached_run(&sandbox);
    assert_points(&sandbox, false, &ENGINE_POINTS);
}

#[test]
fn annotations_are_decoded_by_type() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[], sandbox.compile("compat/annotated.c", &[]), &[]).success();
    let journal = sandbox.journal();
    let mut windows = journal.runs[0].experiments.iter().flat_map(|experiment| &experiment.points);
    let expected = json!({
        "text": "café \"<b>\"", "size": 7, "pointer": "0x10", "f64": 0.25, "f32": 0.1, "infinite": "inf",
        "i64": i64::MIN, "u64": u64::MAX, "i32": -32, "u32": u32::MAX, "i16": -16, "u16": u16::MAX,
    });
    assert_eq!(json!(windows.next_back().unwrap().annotations), expected);
}

#[test]
fn a_program_for_the_older_user_library_runs_though_that_is_not_installed() {
    let sandbox = Sandbox::new();
    let mut build = sandbox.command("cc");
    build.arg(repository("tests/programs/compat/user_api.c"));
    run(build
        .args(flags().iter().filter(|flag| flag.starts_with("-I") || flag.starts_with("-L")))
        .arg("-lrocprof-sys-user"))
    .success();
    sandbox.profile(&[], sandbox.path("a.out"), &[]).success();
    assert_points(&sandbox, false, &[("gated", Throughput, 1), ("request", Latency, 10), ("unit", Throughput, 11)]);
}

#[test]
fn marks_count_in_a_library_that_is_loaded_late_however_it_binds() {
    for binding in [&[][..], &["deep"]] {
        let sandbox = Sandbox::new();
        let program = sandbox.compile_with("cc", "compat/load.c", "load", &[]);
        let inside = sandbox.compile("compat/marks.c", &["-shared", "-fPIC"]);
        let mut build = sandbox.command("cc");
        build.arg(repository("tests/programs/compat/marks.c")).args(["-shared", "-fPIC", "-lrocprof-sys-causal-api"]);
        run(build.args(flags().iter().filter(|flag| !flag.starts_with("-l")))).success();
        for library in [inside, sandbox.path("a.out")] {
            sandbox.profile(&[], &program, &[&[library.to_str().unwrap()], binding].concat()).success();
            assert_points(&sandbox, false, &[("unit", Throughput, 9)]);
        }
    }
}

#[test]
fn a_coz_program_needs_no_rebuild() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[], sandbox.compile("compat/coz.c", &[]), &[]).success();
    assert_points(&sandbox, false, &[("request", Latency, 2000), ("unit", Throughput, 2000)]);
    assert!(!sandbox.journal().runs[0].experiments.is_empty());
}

#[test]
fn the_rust_macros_count_with_no_library() {
    let sandbox = Sandbox::new();
    let rustc = || {
        let mut rustc = std::process::Command::new("rustc");
        rustc.args(["--edition=2024", "-Copt-level=1", "--out-dir"]).arg(sandbox.path(""));
        rustc
    };
    run(rustc().args(["--crate-type=lib", "--crate-name=marks"]).arg(repository("causal-api/src/lib.rs"))).success();
    let source = sandbox.write(
        "app.rs",
        r#"fn main() {
            for round in 0..4 {
                marks::scope!("scoped");
                marks::progress!("literal");
                marks::progress!(format!("dynamic {}", round % 2));
                marks::begin!("moved");
                std::thread::spawn(|| marks::end!(String::from("moved"))).join().unwrap();
            }
        }"#,
    );
    run(rustc().args(["--extern", "marks", "-L"]).arg(sandbox.path("")).arg(source)).success();
    run(&mut sandbox.command(sandbox.path("app"))).success();
    sandbox.profile(&[], sandbox.path("app"), &[]).success();
    let throughput = [("dynamic 0", Throughput, 2), ("dynamic 1", Throughput, 2), ("literal", Throughput, 4)];
    assert_points(&sandbox, false, &[&throughput[..], &[("moved", Latency, 4), ("scoped", Latency, 4)]].concat());
}

#[test]
fn the_annotated_examples_build_cleanly_and_mark_progress() {
    let examples = [
        ("cc", "throughput.c", ("frame", Throughput, 20)),
        ("cc", "annotations.c", ("step", Throughput, 20)),
        ("c++", "latency.cpp", ("request", Latency, 20)),
    ];
    for (compiler, source, point) in examples {
        let sandbox = Sandbox::new();
        let strict = ["-Wall", "-Wextra", "-pedantic", "-Werror"];
        let program = sandbox.compile_with(compiler, repository("examples").join(source), "example", &strict);
        sandbox.profile(&[], program, &["20"]).success();
        assert_points(&sandbox, false, &[point]);
    }
}
