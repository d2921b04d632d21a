//! When a resource runs out the program still has all of it, and the report says what the profiler lost.

use crate::trial::{Trial, assert_warns};

fn with_few_descriptors(scenario: &str) -> Trial {
    Trial::new("limits.c", scenario).behind(&["prlimit", "--nofile=1024"])
}

#[test]
fn five_thousand_threads_leave_all_descriptors_to_the_program() {
    for run in with_few_descriptors("live_threads").is_unharmed() {
        assert!(run.summary.health.threads > 5000);
    }
}

#[test]
fn no_locked_memory_is_needed() {
    let run = with_few_descriptors("no_locked_memory").is_unharmed_on(&["auto"]).remove(0);
    assert!(!run.summary.health.warnings.iter().any(|warning| warning.contains("could not be sampled")));
}

#[test]
fn a_hundred_thousand_short_threads_leak_nothing() {
    let trial = Trial { options: vec!["-s", "0,5"], ..Trial::new("limits.c", "short_threads") };
    assert!(trial.is_unharmed_on(&["auto"])[0].summary.health.threads > 100_000);
}

#[test]
fn a_program_that_refuses_itself_perf_events_is_sampled_by_the_timer() {
    assert_warns(&Trial::new("limits.c", "refusing_perf").is_unharmed_on(&["auto"])[0], "CPU-time timer");
}

#[test]
fn a_thread_that_gets_no_timer_either_is_counted() {
    assert_warns(&Trial::new("limits.c", "no_timers").is_unharmed_on(&["auto"])[0], "could not be sampled");
}

#[test]
fn overwritten_shared_memory_ends_the_experiments_and_not_the_program() {
    for scenario in ["zeroes", "ones", "noise", "near_the_start", "further_in"] {
        let mut trial = Trial::new("limits.c", &format!("scribble_{scenario}"));
        assert_warns(&trial.is_unharmed_on(&["auto"])[0], "overwrote");
        trial.options = vec!["-e"];
        let run = trial.is_unharmed_on(&["timer"]).remove(0);
        assert_warns(&run, "overwrote");
        assert_eq!(run.experiments, []);
    }
}
