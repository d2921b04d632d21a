//! Threads and processes start and end as they would alone.

use crate::trial::Trial;

#[test]
fn threads_are_cancelled_in_any_wait() {
    Trial::new("lives.c", "cancellation").is_unharmed();
}

#[test]
fn cancellation_runs_destructors() {
    Trial::new("unwinding.cpp", "cancellation").is_unharmed();
}

#[test]
fn exceptions_pass_through_wrappers() {
    Trial::new("unwinding.cpp", "exceptions").is_unharmed();
}

#[test]
fn many_threads_fork_at_once() {
    Trial::new("lives.c", "forks").is_unharmed();
}

#[test]
fn a_vfork_child_leaves_its_parent_as_it_was() {
    Trial::new("lives.c", "vforks").is_unharmed();
}

#[test]
fn a_daemon_outlives_its_run() {
    // The shell reaps the first process, which the daemon waits for.
    Trial::new("lives.c", "daemonising").behind(&["sh", "-c", r#""$0" "$1"; exit $?"#]).is_unharmed();
}

#[test]
fn jemalloc_works() {
    Trial::new("lives.c", "allocator")
        .behind(&["sh", "-c", r#"LD_PRELOAD="libjemalloc.so.2 $LD_PRELOAD" exec "$0" "$1""#])
        .is_unharmed();
}

#[test]
fn tcmalloc_works() {
    Trial::new("lives.c", "allocator")
        .behind(&["sh", "-c", r#"LD_PRELOAD="$LD_PRELOAD libtcmalloc_minimal.so.4" exec "$0" "$1""#])
        .is_unharmed();
}

#[test]
fn libraries_are_loaded_and_unloaded_in_a_loop() {
    Trial::new("lives.c", "plugins").with_plugin("plugin.so", "-O2").with_plugin("other.so", "-O1").is_unharmed();
}

#[test]
fn an_end_in_mid_experiment_keeps_its_status() {
    for (scenario, status) in
        [("exit_from_a_thread", 42), ("exit_from_a_handler", 14), ("aborting", 134), ("crashing", 139)]
    {
        Trial { status, ..Trial::new("lives.c", scenario) }.is_unharmed_on(&["auto"]);
    }
}
