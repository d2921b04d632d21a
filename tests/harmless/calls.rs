//! Wrapped calls give the results, `errno` values and descriptors that they would alone.

use crate::trial::Trial;

#[test]
fn results_and_errno_values_are_unchanged() {
    Trial::new("calls.c", "results").is_unharmed();
}

#[test]
fn no_call_is_interrupted_or_cut_short() {
    Trial::new("calls.c", "uninterrupted").is_unharmed();
}

#[test]
fn every_descriptor_can_be_used() {
    Trial::new("calls.c", "all_descriptors").behind(&["prlimit", "--nofile=1024"]).is_unharmed();
}

#[test]
fn every_descriptor_can_be_closed_or_replaced() {
    Trial::new("calls.c", "closing_all").behind(&["prlimit", "--nofile=1024"]).is_unharmed();
}

#[test]
fn select_up_to_the_limit_stays_within_its_sets() {
    Trial::new("calls.c", "select_to_the_limit").behind(&["prlimit", "--nofile=4096"]).is_unharmed();
}

#[test]
fn floating_point_flags_stay_clear_and_traps_are_not_sprung() {
    Trial::new("calls.c", "floating_point").is_unharmed();
}

#[test]
fn the_c_library_can_be_opened_by_name_and_shows_the_same_clock() {
    Trial::new("calls.c", "through_a_handle").is_unharmed();
}
