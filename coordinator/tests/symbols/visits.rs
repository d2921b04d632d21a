//! Finding the places whose visits are counted, and refusing those that cannot be.

use crate::fixture::Built;
use causal_coordinator::symbols::LocateError;

#[test]
fn what_cannot_be_counted_is_refused_with_a_way_forward() {
    let built = Built::new("gcc -O2 -g -pthread src/visits.c -o app");
    let says = |spec, expected| {
        let error = built.open().locate(spec).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    };
    assert_eq!(built.open().locate("often_inlined").unwrap().len(), 5);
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
