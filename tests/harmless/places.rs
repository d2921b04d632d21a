//! Work is found wherever it is, and a profile that must be empty says why.

use crate::trial::{Trial, is_in_force};

/// Asserts that on both backends, code in `binary` was sped up while `point` was measured.
#[track_caller]
fn assert_profiled(trial: &Trial, binary: &str, point: &str) {
    for run in trial.is_unharmed() {
        let experiment = run.experiments.iter().find(|experiment| is_in_force(experiment)).unwrap();
        let stats = run.summary.targets.iter().find(|stats| stats.target == experiment.target).unwrap();
        assert!(stats.binary.as_ref().unwrap().ends_with(binary), "{stats:#?}");
        assert!(run.summary.points.iter().any(|stats| stats.name == point && stats.visits > 10));
    }
}

fn in_plugin(mut trial: Trial) -> Trial {
    trial.options.extend(["-B", "plugin"]);
    trial
}

#[test]
fn a_plugin_is_profiled_after_its_program_has_changed_directory() {
    let trial = Trial::new("places.c", "plugin").with_plugin("plugin.so", "-O2");
    assert_profiled(&in_plugin(trial), "/plugin.so", "plugin");
}

#[test]
fn a_thread_that_a_librarys_constructor_starts_is_profiled() {
    let trial = Trial::new("places.c", "constructor").with_plugin("plugin.so", "-DEARLY");
    let library = trial.sandbox.path("plugin.so");
    trial.sandbox.compile("harmless/places.c", &["-Wl,--no-as-needed", library.to_str().unwrap()]);
    assert_profiled(&in_plugin(trial), "/plugin.so", "plugin");
}

#[test]
fn a_forked_child_is_profiled() {
    assert_profiled(&Trial::new("places.c", "child"), "/places", "step");
}

#[test]
fn a_program_behind_a_script_is_profiled() {
    let trial = Trial::new("places.c", "main").behind(&["sh", "-c", r#""$0" "$1" | cat"#]);
    assert_profiled(&trial, "/places", "step");
}

#[test]
fn threads_of_half_a_millisecond_are_profiled() {
    assert_profiled(&Trial::new("places.c", "short_threads"), "/places", "step");
}

#[test]
fn a_thread_that_outlives_main_is_profiled() {
    assert_profiled(&Trial::new("places.c", "after_main"), "/places", "step");
}

#[test]
fn a_point_that_is_rarely_or_never_reached_is_named_as_the_cause() {
    let Trial { sandbox, words, .. } = Trial::new("places.c", "");
    sandbox.profile(&[], &words[0], &["never"]).success().says("progress point");
    sandbox.profile(&[], &words[0], &["rare"]).success().says("Too few progress visits").says("step");
}
