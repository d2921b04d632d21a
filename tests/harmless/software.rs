//! Real programs give the same output while experiments slow them.

use crate::common::repository;
use crate::trial::Trial;

/// Runs a script of `tests/programs/harmless/software/`, which must print `expected` among the rest.
#[track_caller]
fn runs_unharmed(interpreter: &str, script: &str, expected: &str) -> Trial {
    is_unharmed_in(Trial::new("beside.c", interpreter), script, expected)
}

#[track_caller]
fn is_unharmed_in(mut trial: Trial, script: &str, expected: &str) -> Trial {
    trial.words.push(repository("tests/programs/harmless/software").join(script).to_str().unwrap().into());
    for run in trial.is_unharmed() {
        assert!(run.summary.health.processes > 2);
    }
    let result = std::fs::read_to_string(trial.sandbox.path("result")).unwrap();
    assert!(result.contains(expected), "{result}");
    trial
}

#[test]
fn a_shell_script() {
    for shell in ["sh", "bash"] {
        runs_unharmed(shell, "shell.sh", "trapped URG");
    }
}

#[test]
fn python() {
    runs_unharmed("sh", "python.sh", "alarm");
}

#[test]
fn git() {
    runs_unharmed("sh", "git.sh", "commit 3");
}

#[test]
fn a_compiler() {
    runs_unharmed("sh", "compiler.sh", "built");
}

#[test]
fn a_parallel_sort() {
    runs_unharmed("sh", "sort.sh", "sorted");
}

#[test]
fn redis_under_load() {
    runs_unharmed("sh", "redis.sh", "4000");
}

#[test]
fn go_with_cgo() {
    runs_unharmed("sh", "go.sh", "collected");
}

#[test]
fn a_jvm() {
    runs_unharmed("sh", "java.sh", "overflowed");
}

#[test]
fn node() {
    runs_unharmed("sh", "node.sh", "got SIGURG");
}

#[test]
fn postgresql_under_load() {
    let mut trial = Trial::new("beside.c", "sh");
    // It refuses to run as root.
    if nix::unistd::geteuid().is_root() {
        trial.starter = &["unshare", "--user", "--map-user=1", "--map-group=1"];
    }
    let trial = is_unharmed_in(trial, "postgres.sh", "800 transactions");
    assert_eq!(std::fs::read_to_string(trial.sandbox.path("joined")).unwrap(), "1\n");
}
