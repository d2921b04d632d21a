//! Progress points that runtimes supply: ROCTx, Kokkos, OpenMP and MPI.

mod common;
mod counts;

use causal_analysis::record::Metric::{Latency, Throughput};
use common::{Sandbox, line_of, loader, repository, run};
use counts::assert_points;
use std::path::{Path, PathBuf};

const SHARED: [&str; 2] = ["-shared", "-fPIC"];

const ROCTX_POINTS: [counts::Count; 4] =
    [("across threads", Latency, 4), ("inner", Latency, 4), ("mark", Throughput, 4), ("outer", Latency, 4)];

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn library(sandbox: &Sandbox, source: &str, name: &str, extra: &[&str]) -> PathBuf {
    sandbox.compile_with("cc", source, name, &[&SHARED, extra].concat())
}

/// Profiles a command, and asserts that it prints what it does alone.
#[track_caller]
fn profile_unchanged(sandbox: &Sandbox, program: &Path, arguments: &[&str]) {
    let alone = run(sandbox.command(program).args(arguments)).success();
    assert_eq!(sandbox.profile(&[], program, arguments).success().stdout, alone.stdout);
}

#[test]
fn roctx_calls_count_and_still_reach_the_library() {
    let sandbox = Sandbox::new();
    let roctx = library(&sandbox, "compat/roctx_library.c", "librocprofiler-sdk-roctx.so.1", &[]);
    profile_unchanged(&sandbox, &sandbox.compile("compat/roctx_user.c", &[text(&roctx)]), &[]);
    assert_points(&sandbox, true, &ROCTX_POINTS);

    let names = sandbox.journal().runs.remove(0).summary.names;
    let named = |what: &str| names.iter().find(|(key, _)| key.starts_with(what)).map(|(_, name)| name.as_str());
    let expected = ["solver", "left GPU", "copies", "agent"].map(Some);
    assert_eq!(["thread ", "device 1", "stream 0x20", "agent 0x30"].map(named), expected);
}

#[test]
fn the_old_versioned_roctx_is_found_when_loaded_privately() {
    let sandbox = Sandbox::new();
    sandbox.write("versions", "ROCTX_4.1 { global: roctx*; local: *; };");
    let roctx =
        library(&sandbox, "compat/roctx_library.c", "libroctx64.so.4", &["-DOLD", "-Wl,--version-script=versions"]);
    let user = library(&sandbox, "compat/roctx_user.c", "user.so", &["-DOLD", text(&roctx)]);
    profile_unchanged(&sandbox, &sandbox.compile("compat/load.c", &[]), &[text(&user)]);
    assert_points(&sandbox, true, &ROCTX_POINTS);
}

#[test]
fn a_reference_to_roctx_with_no_library_gets_its_documented_results() {
    let sandbox = Sandbox::new();
    let user = library(&sandbox, "compat/roctx_user.c", "user.so", &[]);
    let printed = sandbox.profile(&[], sandbox.compile("compat/load.c", &[]), &[text(&user)]).success().stdout;
    let results: Vec<i64> = printed.lines().map(|line| line[2..].parse().unwrap()).collect();
    let rounds = (1..=4).flat_map(|id| [id, 0, 1, 1, 0]);
    assert_eq!(results, rounds.chain([-1, 0, 1, 0, 0, 0, 0, 0, 0]).collect::<Vec<_>>());
    assert_points(&sandbox, true, &ROCTX_POINTS);
}

#[test]
fn dlsym_finds_no_runtime_that_is_not_there() {
    let sandbox = Sandbox::new();
    profile_unchanged(&sandbox, &sandbox.compile("compat/probe.c", &[]), &[]);
}

#[test]
fn roctx_pause_and_resume_gate_experiments() {
    for resume in [&[][..], &["resume"]] {
        let sandbox = Sandbox::new();
        let roctx = library(&sandbox, "compat/roctx_library.c", "libroctx.so", &[]);
        let program = sandbox.compile("compat/roctx_pause.c", &[text(&roctx), "-lrocprof-sys"]);
        sandbox.profile(&[], program, resume).success();
        assert_eq!(sandbox.journal().runs[0].experiments.is_empty(), resume.is_empty());
    }
}

fn kokkos_program(sandbox: &Sandbox) -> PathBuf {
    sandbox.compile("compat/kokkos.cpp", &["-O0", "-std=c++14", "-I/usr/include/trilinos", "-ltrilinos_kokkoscore"])
}

#[test]
fn kokkos_kernels_and_regions_count_unless_the_program_has_its_own_tool() {
    let sandbox = Sandbox::new();
    let program = kokkos_program(&sandbox);
    profile_unchanged(&sandbox, &program, &[]);
    let labels = ["event", "fill [for][dev0]", "prefix [scan][dev0]", "section", "step", "sum [reduce][dev0]"];
    assert_points(&sandbox, true, &labels.map(|label| (label, Throughput, 6)));

    let tool = library(&sandbox, "compat/own_tool.c", "tool.so", &[]);
    let by_script = format!("KOKKOS_PROFILE_LIBRARY={} ./kokkos", text(&tool));
    for script in [by_script, format!("./kokkos --kokkos-tools-library={}", text(&tool))] {
        let finished = sandbox.profile(&[], "sh", &["-c", &script]).success();
        assert!(finished.stdout.contains("own Kokkos tool"), "{finished:?}");
        assert_points(&sandbox, true, &[]);
    }
}

#[test]
fn newer_kokkos_is_told_where_the_tool_is_unless_that_is_turned_off() {
    let sandbox = Sandbox::new();
    let printed = sandbox.profile(&[], "printenv", &["KOKKOS_TOOLS_LIBS"]).success().stdout;
    assert_eq!(Path::new(printed.trim_end()), loader());
    sandbox.profile(&[], "printenv", &["KOKKOS_PROFILE_LIBRARY"]).exits(1);
    run(sandbox.profiler().env("ROCPROFSYS_USE_KOKKOSP", "off").args(["--", "printenv", "KOKKOS_TOOLS_LIBS"])).exits(1);
}

#[test]
fn each_openmp_region_is_a_point_named_by_its_address() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile_with("clang", "compat/regions.c", "regions", &["-fopenmp", "-gdwarf-4"]);
    profile_unchanged(&sandbox, &program, &[]);
    let points = sandbox.journal().runs.remove(0).summary.points;
    assert_eq!(points.iter().map(|point| point.visits).sum::<u64>(), 10);
    for point in points {
        let address = point.name.strip_prefix("omp parallel at regions+").unwrap();
        let line = run(sandbox.command("addr2line").args(["-e", "regions", address])).success().stdout;
        let marker = if point.visits == 7 { "/* often */" } else { "/* seldom */" };
        assert!(point.automatic && line.contains(&line_of("compat/regions.c", marker)), "{point:?} {line}");
    }
}

#[test]
fn a_programs_own_ompt_tool_keeps_working() {
    let sandbox = Sandbox::new();
    let tool = library(&sandbox, "compat/own_tool.c", "tool.so", &[]);
    let plain = sandbox.compile_with("clang", "compat/regions.c", "plain", &["-fopenmp"]);
    let linked = sandbox.compile_with("clang", "compat/regions.c", "linked", &["-fopenmp", text(&tool)]);
    for (program, listed) in [(plain, text(&tool)), (linked, "")] {
        let finished = run(sandbox.profiler().env("OMP_TOOL_LIBRARIES", listed).arg("--").arg(program)).success();
        assert_eq!(finished.stdout, "own OMPT tool\n74\n");
    }
}

/// Runs two ranks on this host.
fn profile_ranks(sandbox: &Sandbox, flavour: &str, command: &[&str]) {
    let mut profiler = sandbox.profiler();
    profiler.env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
    profiler.env("OMPI_MCA_rmaps_base_oversubscribe", "1").env("OMPI_MCA_btl", "self,vader");
    run(profiler.args(["--", &format!("mpirun.{flavour}"), "-n", "2"]).args(command)).success();
}

#[test]
fn mpi_collectives_count_in_either_abi_even_when_loaded_privately() {
    let expected =
        [("MPI_Allreduce", Throughput, 10), ("MPI_Alltoallv", Throughput, 10), ("MPI_Barrier", Throughput, 2)];
    for flavour in ["openmpi", "mpich"] {
        let sandbox = Sandbox::new();
        let compiler = format!("mpicc.{flavour}");
        sandbox.compile_with(&compiler, "compat/collectives.c", "linked", &[]);
        profile_ranks(&sandbox, flavour, &["./linked"]);
        assert_points(&sandbox, true, &expected);

        sandbox.compile_with(&compiler, "compat/collectives.c", "module.so", &SHARED);
        sandbox.compile("compat/load.c", &[]);
        profile_ranks(&sandbox, flavour, &["./load", "./module.so"]);
        assert_points(&sandbox, true, &expected);
    }
}

#[test]
fn a_fortran_collective_counts_once() {
    for flavour in ["openmpi", "mpich"] {
        let sandbox = Sandbox::new();
        let source = repository("tests/programs/compat/collectives.f90");
        run(sandbox.command(format!("mpif90.{flavour}")).arg("-g").arg(source)).success();
        profile_ranks(&sandbox, flavour, &["./a.out"]);
        assert_points(&sandbox, true, &[("MPI_Allreduce", Throughput, 10)]);
    }
}

#[test]
fn a_setting_turns_a_runtimes_points_off() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile_with("clang", "compat/regions.c", "regions", &["-fopenmp"]);
    run(sandbox.profiler().env("ROCPROFSYS_USE_OMPT", "false").arg("--").arg(program)).success();
    assert_points(&sandbox, true, &[]);
}
