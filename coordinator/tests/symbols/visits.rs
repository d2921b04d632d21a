//! Breakpoints at located lines and functions count each visit once.

use crate::fixture::Built;
use causal_coordinator::breakpoints::{Breakpoint, BreakpointError, hit_cost};
use causal_coordinator::symbols::LocateError;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

fn has_breakpoints() -> bool {
    match hit_cost() {
        Err(error @ (BreakpointError::Refused { .. } | BreakpointError::Unsupported(_))) => {
            eprintln!("skipped: {error}");
            false
        }
        cost => !cost.unwrap().is_zero(),
    }
}

/// Visits in a later thread and a forked child, but not after that child's exec.
fn count(built: &Built, spec: &str) -> u64 {
    let addresses = built.open().locate(spec).unwrap();
    let mut child = Command::new(built.path("app")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let watch = |address| Breakpoint::attach(child.id() as i32, address).unwrap();
    let breakpoints: Vec<_> = addresses.into_iter().map(watch).collect();
    child.stdin.take().unwrap().write_all(b"g").unwrap();
    assert!(child.wait().unwrap().success());
    breakpoints.iter().map(Breakpoint::count).sum()
}

#[test]
fn each_visit_counts_once_however_the_code_was_compiled() {
    if !has_breakpoints() {
        return;
    }
    for compiler in ["gcc -O0", "gcc -O2", "gcc -O3", "gcc -Os", "clang -O0", "clang -O2"] {
        let built = Built::new(&format!("{compiler} -g -fno-pie -no-pie -pthread src/visits.c -o app"));
        let line = |mark| built.line("visits.c", mark).rsplit('/').next().unwrap().to_owned();
        let expected = [
            ("round_of".into(), 100),
            ("twice_inlined".into(), 200),
            ("starts_with_loop".into(), 100),
            (line("inlined"), 200),
            (line("calls"), 100),
            (line("macro"), 100),
            (line("own-loop"), 100),
            (line("body"), 700),
            (line("branch"), 20),
            (line("only-inlined"), 100),
        ];
        let counted = expected.clone().map(|(spec, _): (String, u64)| (spec.clone(), count(&built, &spec)));
        assert_eq!(counted, expected, "{compiler}");
    }
}

#[test]
fn a_fifth_breakpoint_is_refused_with_the_limit() {
    if !has_breakpoints() {
        return;
    }
    let attach = |address: u64| Breakpoint::attach(0, 0x1000 + address);
    let _four: Vec<_> = (0..4).map(|address| attach(address).unwrap()).collect();
    assert!(attach(4).unwrap_err().to_string().contains("four breakpoints"));
}

#[test]
fn what_cannot_be_counted_is_refused_with_a_way_forward() {
    let built = Built::new("gcc -O2 -g -pthread src/visits.c -o app");
    let says = |spec, expected| {
        let error = built.open().locate(spec).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    };
    says("often_inlined", "to 5 places");
    says("round_off", "nearest: round_of");
    says("visit.c:26", "src/visits.c");
    says("visits.c:23", "nearest: visits.c:22, visits.c:24");
    assert_eq!(built.open().locate(" ./src/visits.c:26 ").unwrap(), built.open().locate("visits.c:26").unwrap());
    built.shell("strip app");
    says("round_of", "has no symbols");
    says("visits.c:26", "has no debug info");
}

#[test]
fn a_cpp_function_is_found_by_any_unambiguous_name() {
    let binary = Built::new("g++ -O1 -g src/templates.cpp -o app").open();
    assert_eq!(binary.locate("visit").unwrap().len(), 1);
    assert_eq!(
        binary.locate("shop::Basket::total(int) const").unwrap(),
        binary.locate("_ZNK4shop6Basket5totalEi").unwrap()
    );
    assert!(
        matches!(binary.locate("Basket::total"), Err(LocateError::Ambiguous { choices, .. }) if choices.len() == 2)
    );
}
