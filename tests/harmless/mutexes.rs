//! The loader takes a mutex itself, and neither glibc nor another library can tell.

use crate::trial::Trial;

#[test]
fn every_kind_of_mutex_goes_through_the_same_states() {
    Trial::new("mutexes.c", "states").is_unharmed();
}

#[test]
fn a_child_of_any_kind_of_fork_owns_what_it_locks() {
    Trial::new("mutexes.c", "children").is_unharmed();
}

#[test]
fn contended_mutexes_still_exclude() {
    Trial::new("mutexes.c", "exclusion").is_unharmed();
}

#[test]
fn every_sleeper_on_a_mutex_is_woken() {
    Trial::new("mutexes.c", "sleepers").is_unharmed();
}

#[test]
fn a_library_that_traces_locks_sees_every_one() {
    let trial = Trial::new("mutexes.c", "traced");
    let tracer = trial.sandbox.compile_with("cc", "harmless/lock_tracer.c", "tracer.so", &["-shared", "-fPIC"]);
    trial.sandbox.compile("harmless/mutexes.c", &["-Wl,--no-as-needed", tracer.to_str().unwrap()]);
    trial.is_unharmed();
}
