//! The main job on glibc 2.28, and on a kernel that passes for Linux 4.18 by its name and by refusing newer calls.

mod common;

use common::{BINARY, Sandbox, repository, run};
use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

const SOURCE: &str = "old_systems/job.c";

/// Asserts that both of the job's lines were found, the one in the kernel too, and that the job saw nothing amiss.
#[track_caller]
fn assert_profiles(sandbox: &Sandbox, command: &mut Command) {
    let finished = run(command).success();
    assert_eq!(finished.stdout, "shared memory: 1, cancelled: 1, cut short: 0\n", "{}", finished.stderr);
    let report = sandbox.report();
    for marker in ["/* in user mode */", "/* in the kernel */"] {
        let line = common::line_of(SOURCE, marker);
        let mut results = report["results"].as_array().unwrap().iter();
        let result = results.find(|result| result["target"].as_str().unwrap().ends_with(&line));
        assert!(result.is_some_and(|result| result["share"].as_f64() > Some(10.0)), "{marker}: {}", finished.stderr);
    }
}

fn build_job(sandbox: &Sandbox, compiler: impl AsRef<OsStr>, flags: &[String]) {
    let compile = |more: &[&str]| {
        let mut command = sandbox.command(&compiler);
        command.args(["-O2", "-g", "-pthread"]).arg(repository("tests/programs").join(SOURCE));
        run(command.args(flags).args(more)).success();
    };
    compile(&["-ldl", "-o", "job"]);
    compile(&["-DPLUGIN", "-shared", "-fPIC", "-lrt", "-o", "plugin.so"]);
}

#[test]
fn the_portable_build_profiles_a_program_on_glibc_2_28() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("portable");
    let built = run(Command::new(repository("packaging/build-portable")).arg(&folder).arg("dev")).success().stdout;
    let (sandbox, libraries) = (Sandbox::new(), folder.join("glibc/lib"));
    let on_old_glibc = || {
        let mut command = sandbox.command(libraries.join("ld.so"));
        command.arg("--library-path").arg(&libraries).arg(built.trim_end());
        command
    };
    let printed = run(on_old_glibc().arg("flags")).success().stdout;
    let linking = format!("-Wl,--dynamic-linker={0}/ld.so,--disable-new-dtags,-rpath,{0}", libraries.display());
    let flags: Vec<String> = printed.split_whitespace().map(String::from).chain([linking]).collect();
    build_job(&sandbox, folder.join("glibc/cc"), &flags);
    assert_eq!(run(on_old_glibc().args(["--", "./job", "version"])).success().stdout, "2.28, closefrom: 0\n");
    assert_profiles(&sandbox, on_old_glibc().args(["--", "./job"]));

    let mut compiler = sandbox.command(folder.join("glibc/cc"));
    compiler.args(["-O2", "-g", "-pthread"]).arg(repository("tests/programs/old_systems/callbacks.c"));
    run(compiler.args(&flags).args(["-lrt", "-o", "callbacks"])).success();
    for backend in ["auto", "timer"] {
        let finished = run(on_old_glibc().args(["-b", backend, "-s", "0,50", "--", "./callbacks"])).success();
        assert_eq!(finished.stdout, "every timer called back\n", "with {backend}");
    }
}

#[test]
fn an_old_kernel_is_profiled_with_and_without_the_launcher() {
    for words in [&["-b", "auto"][..], &["-b", "timer"], &[]] {
        let sandbox = Sandbox::new();
        build_job(&sandbox, "cc", common::flags());
        let mut command = sandbox.command("setarch");
        command.arg("--uname-2.6").arg(sandbox.compile("old_systems/refusing.c", &[]));
        if words.is_empty() {
            let loader = format!("LD_PRELOAD={}", common::loader().display());
            let path = format!("PATH={}:/usr/bin:/bin", Path::new(BINARY).parent().unwrap().display());
            command.args(["env", "ROCPROFSYS_MODE=causal", &path, &loader, "./job"]);
        } else {
            command.arg(BINARY).args(words).args(["--", "./job"]);
        }
        assert_profiles(&sandbox, &mut command);
        assert!(sandbox.output().join("causal/experiments.json").exists());
        assert_eq!(std::fs::read_to_string(sandbox.path("timer")).unwrap(), "user mode\n");
    }
}
