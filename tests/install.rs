//! Projects that are built against an installed copy, outside the checkout, and profiled with it.

mod common;
mod counts;

use causal_analysis::record::Metric;
use common::{BINARY, Sandbox, repository, run};
use std::fs;
use std::path::{Path, PathBuf};

const PROGRAM: &str = "#include <rocprofiler-systems/causal.h>
    int main(void) { for (int i = 0; i < 25; i++) ROCPROFSYS_CAUSAL_PROGRESS_NAMED(\"unit\") return 0; }";
const VISITS: counts::Count = ("unit", Metric::Throughput, 25);

/// Installs and then moves the copy, since nothing in it may depend on the prefix.
fn install(sandbox: &Sandbox, name: &str) -> PathBuf {
    run(sandbox.profiler().args(["install", "--prefix", "staged"])).success();
    fs::rename(sandbox.path("staged"), sandbox.path(name)).unwrap();
    sandbox.write("app.c", PROGRAM);
    sandbox.path(name)
}

#[track_caller]
fn assert_runs_and_profiles(sandbox: &Sandbox, prefix: &Path, program: &str) {
    run(&mut sandbox.command(sandbox.path(program))).success();
    run(sandbox.command(prefix.join("bin/rocprof-sys-causal")).arg("--").arg(sandbox.path(program))).success();
    counts::assert_points(sandbox, false, &[VISITS]);
}

#[track_caller]
fn assert_needs_no_library(sandbox: &Sandbox, program: &str) {
    let needed = run(sandbox.command("readelf").args(["-d", program])).success().stdout;
    assert!(!needed.contains("librocprof"), "{needed}");
}

fn configure(sandbox: &Sandbox, prefix: &Path, body: &str) -> common::Finished {
    sandbox.write("CMakeLists.txt", format!("cmake_minimum_required(VERSION 3.15)\nproject(app C)\n{body}"));
    run(sandbox.command("cmake").args(["-S.", "-Bbuild"]).arg(format!("-DCMAKE_PREFIX_PATH={}", prefix.display())))
}

#[test]
fn cmake_projects_of_each_era_build_and_profile() {
    let sandbox = Sandbox::new();
    let prefix = install(&sandbox, "my tools");
    let body = "find_package(rocprofiler-systems 1.9 REQUIRED COMPONENTS causal-api)
        find_package(rocprofiler-systems 1.2 REQUIRED COMPONENTS user)
        foreach(target rocprofiler-systems rocprofiler-systems-causal-api-library rocprofiler-systems-user-library)
          add_executable(${target}-app app.c)
          target_link_libraries(${target}-app rocprofiler-systems::${target})
        endforeach()";
    configure(&sandbox, &prefix, body).success();
    run(sandbox.command("cmake").args(["--build", "build"])).success();
    for target in ["", "-causal-api-library", "-user-library"] {
        assert_needs_no_library(&sandbox, &format!("build/rocprofiler-systems{target}-app"));
        assert_runs_and_profiles(&sandbox, &prefix, &format!("build/rocprofiler-systems{target}-app"));
    }
}

#[test]
fn cmake_names_the_components_when_one_is_unknown() {
    let sandbox = Sandbox::new();
    let prefix = install(&sandbox, "prefix");
    let body = "find_package(rocprofiler-systems REQUIRED COMPONENTS casual)";
    configure(&sandbox, &prefix, body).exits(1).says("\"casual\"").says("causal-api");
}

#[test]
fn a_pkg_config_project_builds_and_profiles_also_when_preloaded_by_hand() {
    let sandbox = Sandbox::new();
    let prefix = install(&sandbox, "prefix");
    let build = "cc -g app.c $(pkg-config --cflags --libs rocprofiler-systems) -o app";
    run(sandbox.command("sh").args(["-c", build]).env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"))).success();
    assert_needs_no_library(&sandbox, "app");
    assert_runs_and_profiles(&sandbox, &prefix, "app");

    fs::remove_dir_all(sandbox.output()).unwrap();
    let mut by_hand = sandbox.command(sandbox.path("app"));
    by_hand.env("LD_PRELOAD", prefix.join("lib/librocprof-sys-dl.so")).env("ROCPROFSYS_MODE", "causal");
    run(&mut by_hand).success();
    counts::await_detached_run(&sandbox);
    counts::assert_points(&sandbox, false, &[VISITS]);
}

#[test]
fn the_manual_and_the_completions_cover_the_flags() {
    let sandbox = Sandbox::new();
    let prefix = install(&sandbox, "prefix");
    let page = fs::read_to_string(prefix.join("share/man/man1/rocprof-sys-causal.1")).unwrap();
    assert!(page.contains(r"\-\-speedups") && prefix.join("share/man/man1/rocprofsys-causal-report.1").exists());

    let complete = "source prefix/share/bash-completion/completions/$0; COMP_WORDS=($0 --spe); COMP_CWORD=1
        $(complete -p $0 | sed 's/.*-F \\([^ ]*\\).*/\\1/') $0 --spe $0; echo ${COMPREPLY[*]}";
    for name in ["rocprofsys-causal", "rocprof-sys-causal"] {
        assert!(run(sandbox.command("bash").args(["-c", complete, name])).success().stdout.contains("--speedups"));
    }
}

#[test]
fn an_installed_copy_can_install_over_itself() {
    let sandbox = Sandbox::new();
    let prefix = install(&sandbox, "prefix");
    sandbox.write("prefix/include/rocprofiler-systems/causal.h", "stale");
    run(sandbox.command(prefix.join("bin/rocprofsys-causal")).args(["install", "--prefix", "prefix"])).success();
    let header = "include/rocprofiler-systems/causal.h";
    assert_eq!(fs::read(prefix.join(header)).unwrap(), fs::read(repository(header)).unwrap());
}

#[test]
fn a_prefix_that_is_a_file_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("file", "");
    run(sandbox.profiler().args(["install", "--prefix", "file"])).exits(1).says("cannot write file/bin");
}

#[test]
fn the_debian_package_holds_a_working_copy() {
    let sandbox = Sandbox::new();
    let built = run(sandbox.command(repository("packaging/build-deb")).args([".", BINARY])).success();
    let package = built.stdout.trim_end();
    let fields = run(sandbox.command("dpkg-deb").args(["--field", package])).success().stdout;
    assert!(fields.contains(&format!("Version: {}\n", env!("CARGO_PKG_VERSION"))) && fields.contains("libc6"));

    run(sandbox.command("dpkg-deb").args(["--extract", package, "root"])).success();
    sandbox.write("app.c", PROGRAM);
    let build = "cc app.c -Iroot/usr/include -Lroot/usr/lib -Wl,-rpath,$PWD/root/usr/lib -lrocprof-sys-causal-api";
    run(sandbox.command("sh").args(["-c", build])).success();
    assert_runs_and_profiles(&sandbox, &sandbox.path("root/usr"), "a.out");
}
