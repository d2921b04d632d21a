//! The headers and the libraries that programs link, with no profiler attached and with one.

mod common;
mod counts;

use causal_analysis::record::Metric::{Latency, Throughput};
use common::{Sandbox, flags, repository, run};
use counts::assert_points;
use std::fs;
use std::path::PathBuf;

const STRICT: [&str; 4] = ["-Wall", "-Wextra", "-pedantic", "-Werror"];

const DIALECTS: [(&str, [&str; 2]); 5] = [
    ("gcc", ["-xc", "-std=c99"]),
    ("clang", ["-xc", "-std=c99"]),
    ("g++", ["-xc++", "-std=c++98"]),
    ("g++", ["-xc++", "-std=c++20"]),
    ("clang++", ["-xc++", "-std=c++11"]),
];

fn library(name: &str) -> PathBuf {
    PathBuf::from(flags().iter().find_map(|flag| flag.strip_prefix("-L")).unwrap()).join(name)
}

#[test]
fn each_header_compiles_alone_in_c_and_cpp() {
    let sandbox = Sandbox::new();
    let folders = fs::read_dir(repository("include")).unwrap();
    let headers = folders.flat_map(|folder| fs::read_dir(folder.unwrap().path()).unwrap());
    let sources: Vec<_> = headers
        .map(|header| header.unwrap())
        .map(|header| {
            let name = format!("{}.c", header.file_name().display());
            sandbox.write(&name, format!("#include {0:?}\n#include {0:?}\nint used;\n", header.path()))
        })
        .collect();
    assert!(sources.len() >= 8);
    for (compiler, dialect) in DIALECTS {
        run(sandbox.command(compiler).args(STRICT).args(dialect).arg("-fsyntax-only").args(&sources)).success();
    }
}

#[test]
fn layouts_results_and_callbacks_are_those_of_upstream() {
    let sandbox = Sandbox::new();
    for (compiler, dialect) in DIALECTS {
        for shared in [&[][..], &["-lrocprof-sys-causal-api", "-lrocprof-sys-user"]] {
            let mut build = sandbox.command(compiler);
            build.args(STRICT).args(dialect).arg(repository("tests/programs/compat/header_abi.c"));
            run(build.args(shared).args(flags())).success();
            run(&mut sandbox.command(sandbox.path("a.out"))).success();
        }
    }
}

#[test]
fn a_progress_macro_goes_wherever_a_call_does_and_needs_only_that_function() {
    let sandbox = Sandbox::new();
    let fussy = ["-Wshadow", "-Wconversion", "-Wundef", "-Wcast-qual", "-Winline"];
    let builds: [&[&str]; 3] = [&["-O0"], &["-O2", "-static"], &["-O2", "-mcmodel=large", "-no-pie", "-fno-pie"]];
    for (compiler, dialect) in DIALECTS.into_iter().chain([("g++", ["-xc++", "-std=c++14"])]) {
        for options in builds {
            let mut build = sandbox.command(compiler);
            build.args(STRICT).args(fussy).args(dialect).args(options).arg("-I").arg(repository("include"));
            run(build.arg(repository("tests/programs/compat/macro_uses.c"))).success();
            run(&mut sandbox.command(sandbox.path("a.out"))).success();
        }
    }
}

#[test]
fn disabled_macros_need_no_library_and_evaluate_nothing() {
    let sandbox = Sandbox::new();
    let source = sandbox.write(
        "off.c",
        "#include <rocprofiler-systems/causal.h>
         #if defined ROCPROFSYS_CAUSAL_LABEL || defined ROCPROFSYS_CAUSAL_API_H_
         #error
         #endif
         int main(void) { ROCPROFSYS_CAUSAL_PROGRESS ROCPROFSYS_CAUSAL_BEGIN(no) ROCPROFSYS_CAUSAL_END(no); return 0; }",
    );
    let mut build = sandbox.command("cc");
    run(build.args(STRICT).arg("-DROCPROFSYS_CAUSAL_ENABLED=0").arg("-I").arg(repository("include")).arg(source))
        .success();
}

#[test]
fn a_macro_that_the_user_defined_is_left_alone() {
    let sandbox = Sandbox::new();
    let source = sandbox.write(
        "own.c",
        "#define ROCPROFSYS_CAUSAL_PROGRESS return 7;
         #include <rocprofiler-systems/causal.h>
         int main(void) { ROCPROFSYS_CAUSAL_PROGRESS }",
    );
    run(&mut sandbox.command(sandbox.compile_with("cc", source, "own", &STRICT))).exits(7);
}

#[test]
fn the_linked_libraries_are_small_and_need_nothing_but_libc() {
    for name in ["librocprof-sys-causal-api.so.1", "librocprof-sys-user.so.1"] {
        assert!(fs::metadata(library(name)).unwrap().len() <= 20_000);
        let dynamic = run(Sandbox::new().command("readelf").arg("-d").arg(library(name))).success().stdout;
        assert!(dynamic.contains(&format!("[{name}]")), "{dynamic}");
        assert!(dynamic.lines().all(|line| !line.contains("(NEEDED)") || line.contains("[libc.so.6]")), "{dynamic}");
    }
}

#[test]
fn the_shim_exports_its_five_functions_and_nothing_else() {
    let shim = library("librocprof-sys-causal-api.so.1");
    let symbols = run(Sandbox::new().command("nm").args(["-D", "--defined-only", "-j"]).arg(shim)).success().stdout;
    let expected = ["annotated_progress", "begin", "end", "progress", "register_callbacks"];
    assert_eq!(symbols.lines().collect::<Vec<_>>(), expected.map(|name| format!("rocprofsys_causal_{name}")));
}

#[test]
fn a_program_built_with_the_flags_needs_no_library_and_is_profiled_all_the_same() {
    let sandbox = Sandbox::new();
    let start = "#include <rocprofiler-systems/causal.h>\n#include <rocprofiler-systems/user.h>\n";
    let part =
        sandbox.write("part.c", format!("{start}void part(void) {{ ROCPROFSYS_CAUSAL_PROGRESS_NAMED(\"part\") }}"));
    let main = "void part(void);
        __attribute__((constructor)) static void early(void) { ROCPROFSYS_CAUSAL_BEGIN(\"whole\") }
        int main(void) { part(); rocprofsys_user_progress(\"old\"); return rocprofsys_causal_end(\"whole\") ? 7 : 0; }";
    let main = sandbox.write("main.c", format!("{start}{main}"));
    let builds: [(&str, &[&str]); 5] = [
        ("gcc", &[]),
        ("g++", &["-Wl,--gc-sections", "-s"]),
        ("gcc", &["-no-pie", "-fno-pie"]),
        ("gcc", &["-flto"]),
        ("clang", &["-fuse-ld=lld", "-no-pie", "-fno-pie"]),
    ];
    for (compiler, options) in builds {
        let library = sandbox.compile_with(compiler, &part, "part.so", &["-shared", "-fPIC"]);
        let after = sandbox.compile_with(compiler, &main, "after", &[options, &[library.to_str().unwrap()]].concat());
        run(sandbox.command(compiler).args(flags()).args(flags()).args(options).arg(&main).arg(&library)).success();
        for program in [after, sandbox.path("a.out")] {
            let needed = run(sandbox.command("readelf").arg("-d").arg(&program).arg(&library)).success().stdout;
            assert!(!needed.contains("librocprof"), "{needed}");
            run(&mut sandbox.command(&program)).exits(7);
            sandbox.profile(&["-r"], &program, &[]).success();
            assert_points(&sandbox, false, &[("old", Throughput, 1), ("part", Throughput, 1), ("whole", Latency, 1)]);
        }
    }
}

#[test]
fn the_flags_make_a_program_count_as_marked_only_if_it_is() {
    let sandbox = Sandbox::new();
    let has_marks = |body: &str| {
        let source = format!("#include <rocprofiler-systems/causal.h>\nint main(void) {{ {body} return 0; }}");
        let program = sandbox.compile_with("cc", sandbox.write("app.c", source), "app", &["-s", "-Wl,--gc-sections"]);
        causal_coordinator::symbols::inspect(&program).unwrap().marks_progress
    };
    assert_eq!([has_marks(""), has_marks("ROCPROFSYS_CAUSAL_BEGIN(\"a\")")], [false, true]);
}
