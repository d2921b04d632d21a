//! When a resource runs out the program still has all of it, and the report says what the profiler lost.

use crate::common::{Sandbox, run};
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

#[test]
fn a_programs_limits_on_memory_do_not_count_the_profilers() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("harmless/memory.c", &[]);
    sandbox.compile_with("cc", "harmless/memory.c", "static", &["-static"]);
    let by_shell = ["sh", "-c", "ulimit -v 65536; ulimit -d 32768; exec ./memory child"];
    for words in [&[program.to_str().unwrap()][..], &by_shell] {
        let alone = run(sandbox.command(words[0]).args(&words[1..])).success().stdout;
        assert!(alone.contains("60 MB: yes\n64 MB: no\n29 MB: yes\n33 MB: no\n"), "{alone}");
        for start in [&["-r", "--"][..], &["standby", "--"]] {
            let finished = run(sandbox.profiler().args(start).args(words)).success();
            assert_eq!(finished.stdout, alone);
            assert!(!finished.stderr.contains("ulimit -v)"), "{}", finished.stderr);
        }
    }
}

#[test]
fn loading_the_profiler_brings_no_other_library_and_its_time_is_padding() {
    let mut trial = Trial::new("beside.c", "sh");
    let needed = run(trial.sandbox.command("readelf").arg("-d").arg(crate::common::loader())).success().stdout;
    assert!(needed.contains("libc.so") && !needed.contains("libm.so") && !needed.contains("libgcc"), "{needed}");
    trial.words = ["sh", "-c", "until /usr/bin/test -e stop; do :; done"].map(String::from).into();
    assert!(trial.is_unharmed_on(&["auto"])[0].summary.health.start_up > 0.0);
}
