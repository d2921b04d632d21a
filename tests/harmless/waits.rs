//! Locks of a program's own making still work with 64 threads, and the work under them is found.

use crate::trial::Trial;

#[track_caller]
fn assert_work_is_found(scenario: &str) {
    for run in Trial::new("waits.c", scenario).is_unharmed() {
        assert!(run.summary.health.threads > 64);
        let mut functions = run.summary.targets.iter().filter_map(|stats| stats.function.as_deref());
        assert!(functions.any(|name| name == "critical_section"), "{:#?}", run.summary.targets);
    }
}

#[test]
fn a_lock_on_a_raw_futex() {
    assert_work_is_found("futex");
}

#[test]
fn a_lock_that_yields() {
    assert_work_is_found("yielding");
}

#[test]
fn a_lock_on_a_semaphore() {
    assert_work_is_found("semaphore");
}
