//! Every form of debug info gives the right file and line.

use crate::fixture::{Built, assert_ranges_match, everything, names, whole};
use causal_coordinator::config::Mode;

fn check(built: &Built) {
    let (binary, probes) = (built.open(), built.probes());
    let app = |mark| built.line("app.c", mark);
    let shared = built.line("probe.h", "shared");
    for (probe, lines, functions) in [
        ("outlined", vec![app("outlined")], vec!["outlined"]),
        ("first", vec![app("inner"), app("first")], vec!["inner", "first_caller"]),
        ("second", vec![app("inner"), app("second")], vec!["inner", "second_caller"]),
        ("main", vec![app("main")], vec![]),
        ("shared-app", vec![shared.clone(), app("shared-app")], vec!["shared_inline"]),
    ] {
        assert_eq!(names(&binary, &whole(Mode::Auto), probes[probe]), lines, "{:?}", binary.warnings());
        assert_eq!(names(&binary, &whole(Mode::Function), probes[probe]), functions);
    }
    assert_eq!(
        names(&binary, &whole(Mode::Line), probes["shared-other"])[..2],
        [shared, built.line("other.c", "shared-other")]
    );
    let function = binary.resolve(&whole(Mode::Function), probes["shared-other"]).remove(0);
    assert_eq!((function.file.unwrap(), function.line), (built.path("src/probe.h").display().to_string(), Some(10)));
    assert_eq!(binary.warnings(), [""; 0]);
    assert_ranges_match(built, &whole(Mode::Line));
    assert_ranges_match(built, &whole(Mode::Function));
}

/// Builds with the flags, then runs the script.
fn build(compiler: &str, flags: &str, script: &str) -> Built {
    let sections = "-ffunction-sections -Wl,--gc-sections";
    Built::new(&format!("{compiler} -O2 -g {sections} {flags} src/app.c src/other.c -o app\n{script}"))
}

macro_rules! forms {
    ($($name:ident: $flags:expr, $script:expr;)*) => {$(
        #[test]
        fn $name() {
            for compiler in ["gcc", "clang"] {
                println!("{compiler}");
                check(&build(compiler, $flags, $script));
            }
        }
    )*};
}

const SEPARATE: &str = "objcopy --only-keep-debug app app.debug; strip app";

forms! {
    dwarf_2_is_read: "-gdwarf-2", "";
    dwarf_3_is_read: "-gdwarf-3", "";
    dwarf_4_is_read: "-gdwarf-4", "";
    dwarf_5_file_numbers_start_at_zero: "-gdwarf-5", "";
    unoptimised_code_is_read: "-O0", "";
    macro_information_is_passed_over: "-g3", "";
    compressed_sections_are_read: "-gz", "";
    zstd_sections_are_read: "", "objcopy --compress-debug-sections=zstd app";
    old_style_compressed_sections_are_read: "", "objcopy --compress-debug-sections=zlib-gnu app";
    an_executable_at_a_fixed_address_is_read: "-fno-pie -no-pie", "";
    lld_output_is_read: "-fuse-ld=lld", "";
    gold_output_is_read: "-fuse-ld=gold -gdwarf-4", "";
    separate_code_segments_are_read: "-Wl,-z,separate-code", "";
    shared_code_segments_are_read: "-Wl,-z,noseparate-code", "";
    paths_without_a_root_are_found_above_the_binary: "-ffile-prefix-map=$(pwd -P)=.", "";
    split_dwarf_4_is_read: "-gdwarf-4 -gsplit-dwarf", "";
    split_dwarf_5_is_read: "-gdwarf-5 -gsplit-dwarf", "";
    a_dwarf_4_package_is_read: "-gdwarf-4 -gsplit-dwarf", "dwp -o app.dwp *.dwo; rm *.dwo";
    a_debug_link_is_followed: "", &format!("{SEPARATE}; objcopy --add-gnu-debuglink=app.debug app");
    a_debug_link_is_followed_without_a_build_id: "-Wl,--build-id=none",
        &format!("{SEPARATE}; objcopy --add-gnu-debuglink=app.debug app; mkdir .debug; mv app.debug .debug");
    a_build_id_is_followed: "-Wl,--build-id=0xabcdef012345",
        &format!("{SEPARATE}; mkdir -p debug/.build-id/ab; mv app.debug debug/.build-id/ab/cdef012345.debug");
    dwz_is_read: "-gdwarf-4", "dwz app";
    a_dwz_supplement_is_read: "-gdwarf-4", "cp app twin; dwz -m common.debug app twin; test -e common.debug";
}

#[test]
fn link_time_optimisation_is_read() {
    check(&build("gcc", "-flto", ""));
    check(&build("clang", "-flto -fuse-ld=lld", ""));
}

#[test]
fn a_dwarf_5_supplement_is_read() {
    check(&build("gcc", "-gdwarf-5", "cp app twin; dwz --dwarf-5 -m common.debug app twin; test -e common.debug"));
}

#[test]
fn a_dwarf_5_package_is_read() {
    check(&build("clang", "-gdwarf-5 -gsplit-dwarf", "llvm-dwp -o app.dwp *.dwo; rm *.dwo"));
}

#[test]
fn versions_and_compilers_mix_in_one_binary() {
    for (first, second) in [("gcc -gdwarf-2 ", "clang -gdwarf-5"), ("gcc -gdwarf-5", "clang -gdwarf-3")] {
        check(&Built::new(&format!("{first} -O2 -c src/app.c; {second} -O2 -c src/other.c; gcc app.o other.o -o app")));
    }
}

#[test]
fn a_file_has_one_name_from_whichever_folder_it_was_compiled() {
    check(&Built::new(
        "mkdir -p a/b; (cd a/b; gcc -O2 -g -c ../.././src/app.c); gcc -O2 -g a/b/app.o src/other.c -o app",
    ));
}

#[test]
fn rust_is_read_in_each_of_its_forms() {
    for flags in [
        "-g",
        "-g -Cdwarf-version=5",
        "-g -Csplit-debuginfo=packed",
        "-g -Csplit-debuginfo=unpacked",
        "-Cdebuginfo=line-tables-only",
    ] {
        let built = Built::new(&format!(
            "gcc -O2 -c src/other.c; rustc --edition 2024 -O {flags} -Clink-arg=other.o src/app.rs"
        ));
        let (binary, address) = (built.open(), built.probes()["inner"]);
        let lines = [built.line("app.rs", "inner"), built.line("app.rs", "outer")];
        assert_eq!(names(&binary, &whole(Mode::Auto), address), lines, "{flags}");
        assert_eq!(names(&binary, &whole(Mode::Function), address).last().unwrap(), "app::outer", "{flags}");
        assert_eq!(binary.warnings(), [""; 0]);

        let lines = |scope| built.text().step_by(61).flat_map(|at| names(&binary, &scope, at)).collect::<Vec<_>>();
        assert!(lines(whole(Mode::Line)).iter().all(|line| line.contains("/src/app.rs:")));
        if flags == "-g" {
            assert!(lines(everything(Mode::Line)).iter().any(|line| line.starts_with("/rustc/")));
            for scope in [everything(Mode::Line), everything(Mode::Function)] {
                let sites = |at| crate::fixture::targets(&binary, &scope, at).into_iter().map(|site| site.target);
                for target in built.text().step_by(9973).flat_map(sites) {
                    let edges = binary.ranges(&target).into_iter().take(20);
                    for range in edges {
                        let holds = [range.start - 1, range.start, range.end - 1, range.end]
                            .map(|at| sites(at).any(|it| it == target));
                        assert_eq!(holds, [false, true, true, false], "{target:?} at {range:x?}");
                    }
                }
            }
        }
    }
}

#[test]
fn missing_parts_are_named_and_what_is_left_is_used() {
    let built = build("gcc", "-gsplit-dwarf", "rm *.dwo");
    let binary = built.open();
    assert_eq!(names(&binary, &whole(Mode::Auto), built.probes()["outlined"]), [built.line("app.c", "outlined")]);
    assert!(binary.warnings()[0].contains("app.dwo is missing"), "{:?}", binary.warnings());
}

#[test]
fn a_debug_file_from_another_build_is_refused() {
    let rebuild = "gcc -O0 -g src/app.c src/other.c -o app.debug";
    let built = build("gcc", "", &format!("{SEPARATE}; objcopy --add-gnu-debuglink=app.debug app; {rebuild}"));
    let binary = built.open();
    assert!(!binary.has_debug_info());
    assert!(binary.explain_no_match(&whole(Mode::Auto)).contains("app.debug belongs to another build"));
}
