//! What each kind of pattern selects, and what is said when it selects nothing.

use crate::fixture::{Built, list, names, scope, whole};
use causal_coordinator::config::{Mode, ScopePatterns};
use causal_coordinator::symbols::Scope;

const BUILD: &str = "gcc -O2 -g src/app.c src/other.c -o app";

#[test]
fn source_and_function_patterns_select_among_inlined_frames() {
    let built = Built::new(BUILD);
    let (binary, address) = (built.open(), built.probes()["first"]);
    let (inner, outer) = (built.line("app.c", "inner"), built.line("app.c", "first"));
    let (inner, outer) = (inner.as_str(), outer.as_str());
    let found = |mode, field: fn(&mut ScopePatterns) -> &mut Vec<String>, patterns: &[&str]| {
        names(&binary, &scope(mode, |all| *field(all) = list(patterns)), address)
    };
    assert_eq!(found(Mode::Line, |it| &mut it.source, &[r"app\.c:17"]), [outer]);
    assert_eq!(found(Mode::Line, |it| &mut it.source, &[r"app\.c:1", "app", "src"]), [""; 0]);
    assert_eq!(found(Mode::Line, |it| &mut it.source, &[r"app\.c:(12|17)"]), [inner, outer]);
    assert_eq!(found(Mode::Line, |it| &mut it.source, &["/src/", ""]), [inner, outer]);
    assert_eq!(found(Mode::Line, |it| &mut it.source_exclude, &[r"app\.c:12"]), [outer]);
    assert_eq!(found(Mode::Line, |it| &mut it.source_exclude, &[r"app\.c"]), [""; 0]);
    assert_eq!(found(Mode::Line, |it| &mut it.function, &["caller"]), [outer]);
    assert_eq!(found(Mode::Line, |it| &mut it.function_exclude, &["caller"]), [inner]);
    assert_eq!(found(Mode::Function, |it| &mut it.source, &[r"app\.c:17"]), ["first_caller"]);
    assert_eq!(found(Mode::Function, |it| &mut it.source_exclude, &[r"app\.c"]), [""; 0]);
    assert_eq!(found(Mode::Auto, |it| &mut it.kernel, &["gemm"]), [""; 0]);
    assert_eq!(found(Mode::Kernel, |it| &mut it.source, &[r"app\.c"]), [""; 0]);
}

#[test]
fn binaries_are_all_but_the_systems_unless_named() {
    let binaries = [("/opt/app", true), ("/opt/libz.so.1", false), ("/opt/librocprof-sys-dl.so", false)];
    let included = |wanted: &[&str], excluded: &[&str]| {
        let scope = scope(Mode::Auto, |it| (it.binary, it.binary_exclude) = (list(wanted), list(excluded)));
        binaries.map(|(path, is_executable)| scope.includes_binary(path, is_executable))
    };
    assert_eq!(included(&[], &[]), [true, true, false]);
    for system in ["/lib/libc.so.6", "/lib/libm-2.28.so", "/lib/libstdc++.so.6", "/opt/lib/libmpi.so.40"] {
        assert!(!whole(Mode::Auto).includes_binary(system, false), "{system}");
    }
    assert_eq!(included(&["%MAIN%"], &[]), [true, false, false]);
    assert_eq!(included(&["^libz"], &[]), [false, true, false]);
    assert_eq!(included(&["(MAIN|libz)"], &[]), [true, true, false]);
    assert_eq!(included(&["DOMAIN"], &[]), [false, false, false]);
    assert_eq!(included(&[".*"], &["MAIN"]), [false, true, false]);
}

#[test]
fn a_scope_for_one_side_leaves_the_other_out() {
    let sides = |mode, source: &[&str], kernel: &[&str]| {
        let scope = scope(mode, |it| {
            (it.source, it.kernel, it.kernel_exclude) = (list(source), list(kernel), list(&["copy"]));
            it.binary = list(&["%MAIN%"]);
        });
        assert!(!scope.includes_kernel("gemm_copy"));
        (scope.includes_host(), scope.includes_kernel("gemm(float*)"))
    };
    assert_eq!(sides(Mode::Auto, &[], &[]), (true, true));
    assert_eq!(sides(Mode::Line, &["a.c"], &[]), (true, false));
    assert_eq!(sides(Mode::Auto, &["a.c"], &["gemm"]), (true, true));
    assert_eq!(sides(Mode::Auto, &[], &["gemm(float*)"]), (false, true));
    assert_eq!(sides(Mode::Auto, &[], &["scan"]), (false, false));
    assert_eq!(sides(Mode::Kernel, &["a.c"], &[]), (false, true));
}

#[test]
fn a_bad_pattern_is_refused_with_a_remedy() {
    for (pattern, remedy) in [("*.c", r"try '.*\.c'"), ("^(?!test)", "exclude flags"), ("step(", r"write 'step\('")] {
        let patterns = ScopePatterns { source: list(&[pattern]), ..Default::default() };
        let error = Scope::new(&patterns, Mode::Auto).unwrap_err().to_string();
        assert!(error.starts_with("--source-scope") && error.contains(remedy), "{error}");
    }
}

#[test]
fn an_empty_scope_is_explained_with_near_misses() {
    let built = Built::new(BUILD);
    let says = |scope: Scope, expected: &str| {
        let explanation = built.open().explain_no_match(&scope);
        assert!(explanation.contains(expected), "{explanation}");
    };
    let source = |pattern| scope(Mode::Auto, |it| it.source = list(&[pattern]));
    says(source(r"ap\.c"), &format!("Nearest: {}", built.path("src/app.c").display()));
    says(source(r"app\.c:10"), "Nearest: app.c:9, app.c:12");
    says(source(r"app\.c:12"), "no sample fell in it");
    says(scope(Mode::Auto, |it| it.function = list(&["frist_caller"])), "Nearest: first_caller");
    says(scope(Mode::Function, |it| it.function = list(&["^main$"])), "-m line");
    built.shell("strip -g app");
    says(whole(Mode::Line), "has no debug info");
    built.shell("strip app");
    says(whole(Mode::Auto), "is stripped");
}
