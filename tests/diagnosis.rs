//! A run that gives no answer says why and what to do, and `doctor` says so beforehand.

mod common;

use common::{BINARY, Finished, Sandbox, run};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

const SOURCE: &str = "cli/steady.c";
const UNMARKED: &str = "-DROCPROFSYS_CAUSAL_ENABLED=0";

/// Enough work for many samples on any machine.
const UNITS: &str = "4000";

fn doctor(sandbox: &Sandbox, program: &Path) -> Finished {
    let finished = run(sandbox.profiler().arg("doctor").arg(program));
    Finished { stderr: finished.stdout.clone(), ..finished }
}

#[test]
fn a_sound_program_passes_the_doctor() {
    let sandbox = Sandbox::new();
    doctor(&sandbox, &sandbox.compile(SOURCE, &[])).success().says("has debug info").says("marks progress");
    doctor(&sandbox, Path::new("./absent")).exits(1).says("cannot run ./absent");
}

#[test]
fn a_static_program_is_named_as_such() {
    let sandbox = Sandbox::new();
    let source = sandbox.write("static.c", "int main(void) { return 5; }");
    run(sandbox.command("cc").args(["-g", "-static"]).arg(source)).success();
    doctor(&sandbox, &sandbox.path("a.out")).exits(1).says("link it without -static");
    sandbox.profile(&[], "./a.out", &[]).exits(5).says("link it without -static");
}

#[test]
fn a_setuid_program_is_named_as_such() {
    if !nix::unistd::geteuid().is_root() {
        return eprintln!("skipped: only root can give a program away");
    }
    let sandbox = Sandbox::new();
    let program = sandbox.path("true");
    fs::copy("/bin/true", &program).unwrap();
    std::os::unix::fs::chown(&program, Some(65534), None).unwrap();
    fs::set_permissions(&program, Permissions::from_mode(0o4755)).unwrap();
    doctor(&sandbox, &program).exits(1).says("is setuid");
    sandbox.profile(&[], &program, &[]).success().says("is setuid");
}

#[test]
fn missing_debug_info_gets_the_flag_that_adds_it() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile(SOURCE, &["-g0"]);
    doctor(&sandbox, &program).success().says("build it with -g");
    sandbox.profile(&["-m", "line"], &program, &["1"]).success().says("build it with -g");
    doctor(&sandbox, &sandbox.compile(SOURCE, &["-s"])).success().says("no symbols");
}

#[test]
fn a_scope_that_matches_nothing_gets_near_misses() {
    let sandbox = Sandbox::new();
    sandbox.profile(&["-F", "work_uint"], sandbox.compile(SOURCE, &[]), &[UNITS]).success().says("work_unit");
}

#[test]
fn the_doctor_accepts_a_stripped_program_that_exports_its_functions() {
    let found = doctor(&Sandbox::new(), Path::new("redis-server")).success();
    assert!(found.stdout.contains("function") && !found.stdout.contains("no symbols"), "{found:?}");
}

#[test]
fn a_program_with_no_progress_point_needs_none() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile(SOURCE, &[UNMARKED]);
    doctor(&sandbox, &program).success().says("no progress point");
    sandbox.profile(&[], &program, &[UNITS]).success().says("marks no progress");
}

#[test]
fn a_run_with_no_answer_keeps_its_diagnosis_in_every_format_and_ends_its_series() {
    let sandbox = Sandbox::new();
    sandbox
        .profile(&["-n", "5"], "sleep", &["0.5"])
        .success()
        .says("No progress point was reached")
        .says("rocprofsys-causal -");
    assert_eq!(sandbox.journal().runs.len(), 1);
    for format in ["text", "html", "svg", "json", "csv", "coz", "trace"] {
        let printed = run(sandbox.profiler().args(["report", "output", "--format", format])).success().stdout;
        assert!(printed.contains("No progress point was reached") && !printed.contains("no warnings"), "{printed}");
    }
    run(sandbox.profiler().args(["report", "output", "--require-answer"])).exits(3);
}

#[test]
fn a_scope_that_fails_shows_where_the_time_went_and_a_command_that_works() {
    let sandbox = Sandbox::new();
    sandbox.compile(SOURCE, &[]);
    sandbox.profile(&["-F", "absent", "-n", "3"], "./steady", &[UNITS]).success().says("work_unit");
    let report = sandbox.report();
    assert_eq!((&report["runs"], &report["next_command"]), (&1.into(), &"rocprofsys-causal -- ./steady 4000".into()));
}

#[test]
fn a_member_of_a_group_that_never_ran_is_named() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile(SOURCE, &[]);
    let options = ["--together", "steady.c:11", "work_uint"];
    sandbox.profile(&options, &program, &[UNITS]).success().says("--together work_uint").says("work_unit");
    assert_eq!(sandbox.report()["results"], serde_json::json!([]));
    sandbox.profile(&["--together", "work_unit"], &program, &[]).exits(1).says("--together");
}

#[test]
fn scripts_get_status_3_for_a_proved_loss_or_no_answer() {
    let sandbox = Sandbox::new();
    let write = |name: &str, unit_ns: u64| {
        let experiment = |turn: u64| {
            let (speedup, duration) = (0.5 * (turn % 2) as f64, unit_ns * (1000 - 300 * (turn % 2) + turn % 5));
            format!(
                "experiment\tselected=a.c:1\tspeedup={speedup:.2}\tduration={duration}\tselected-samples=99\n\
                 throughput-point\tname=unit\tdelta=1000\n"
            )
        };
        sandbox.write(name, (0..40).map(experiment).collect::<String>());
    };
    write("fast.coz", 100_000);
    write("slow.coz", 150_000);
    let status = |words: &str| run(sandbox.profiler().args(words.split(' '))).status;
    assert_eq!(status("compare fast.coz slow.coz --max-loss 10"), 3);
    assert_eq!(status("compare fast.coz slow.coz --max-loss 60"), 0);
    assert_eq!(status("compare slow.coz fast.coz --max-loss 0"), 0);
    assert_eq!(status("compare fast.coz slow.coz"), 0);
    assert_eq!(status("report fast.coz --require-answer"), 0);
}

#[test]
fn a_full_table_of_labels_is_named_as_the_cause() {
    let sandbox = Sandbox::new();
    let source = r#"#include <rocprofiler-systems/causal.h>
        #include <stdio.h>
        int main(void) {
            char label[20];
            for (int i = 0; i < 2000; i++) { sprintf(label, "%d", i); ROCPROFSYS_CAUSAL_PROGRESS_NAMED(label); }
        }"#;
    let program = sandbox.compile_with("cc", sandbox.write("labels.c", source), "labels", &[]);
    assert!(!sandbox.profile(&[], program, &[]).success().says("at most 1024 labels").stderr.contains("Too few"));
}

#[test]
fn a_static_go_program_gets_advice_for_go() {
    let sandbox = Sandbox::new();
    sandbox.write("main.go", "package main\nfunc main() {}\n");
    run(sandbox.command("go").args(["build", "main.go"])).success();
    sandbox.profile(&[], "./main", &[]).success().says("CGO_ENABLED=1");
}

#[test]
fn a_run_that_is_too_short_says_so() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[], sandbox.compile(SOURCE, &[]), &["2"]).success().says("warning: ").says("longer");
}

#[test]
fn perf_events_that_seccomp_refuses_or_kills_for_are_explained() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile(SOURCE, &[]);
    for verdict in ["ERRNO|EPERM", "KILL_PROCESS", "KILL_THREAD", "TRAP"] {
        let confined = sandbox.compile("cli/without_perf.c", &[&format!("-DVERDICT=SECCOMP_RET_{verdict}")]);
        let profile = |options: &[&str]| {
            run(sandbox.command(&confined).arg(BINARY).args(options).arg("--").arg(&program).arg("9"))
        };
        profile(&[]).success().says("timer").says("seccomp");
        profile(&["-b", "perf"]).exits(1).says("seccomp");
        profile(&["--progress", "main"]).success();
        assert!(run(sandbox.command(&confined).args([BINARY, "doctor"])).success().stdout.contains("seccomp"));
    }
}

#[test]
fn a_paranoid_kernel_gets_the_setting_that_allows_perf_events() {
    let sandbox = Sandbox::new();
    let confined = sandbox.compile("cli/without_perf.c", &[]);
    sandbox.write("level", "3\n");
    // The true setting stays as it is: a file covers it in a private namespace, and the filter does the refusing.
    let paranoid = |words: &[&str]| {
        let script = r#"mount --bind level /proc/sys/kernel/perf_event_paranoid && exec "$@""#;
        run(sandbox.command("unshare").args(["--mount", "sh", "-c", script, "sh"]).arg(&confined).args(words))
    };
    if paranoid(&["true"]).status != 0 {
        return eprintln!("skipped: this user may not make a mount namespace");
    }
    const ADVICE: &str = "perf_event_paranoid is 3; allow them with `sudo sysctl kernel.perf_event_paranoid=2`";
    paranoid(&[BINARY, "-b", "perf", "--", "true"]).exits(1).says(ADVICE);
    assert!(paranoid(&[BINARY, "doctor"]).stdout.contains(ADVICE));
}

#[test]
fn the_doctor_survives_damage_to_any_header_of_a_program() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile(SOURCE, &[]);
    let whole = fs::read(&program).unwrap();
    // The file's and the segments' headers and the dynamic symbols come first, and the sections' headers last.
    let place = prop_oneof![0..64usize, 64..2048usize, whole.len() - 3000..whole.len()];
    let damage = proptest::collection::vec((place, prop_oneof![Just(0u8), Just(0xff), any::<u8>()]), 1..24);
    let config = Config { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let survives = |damage: Vec<(usize, u8)>| {
        let mut bytes = whole.clone();
        damage.into_iter().for_each(|(place, byte)| bytes[place] = byte);
        fs::write(&program, bytes).unwrap();
        let finished = doctor(&sandbox, &program);
        prop_assert!(finished.status <= 1, "{finished:?}");
        Ok(())
    };
    TestRunner::new(config).run(&damage, survives).unwrap();
}

#[test]
fn a_program_that_is_started_with_a_cleared_environment_is_named_as_the_cause() {
    let sandbox = Sandbox::new();
    sandbox.compile(SOURCE, &[]);
    sandbox.profile(&[], "env", &["-i", "./steady", "400"]).success().says("LD_PRELOAD");
}

#[test]
fn a_static_program_behind_a_script_is_named_as_the_cause() {
    let sandbox = Sandbox::new();
    let source = common::repository("tests/programs").join(SOURCE);
    let include = common::repository("include");
    run(sandbox.command("cc").args(["-g", "-static", UNMARKED, "-I"]).arg(include).arg(source)).success();
    sandbox.profile(&[], "sh", &["-c", "./a.out 4000; true"]).success().says("static");
}

#[test]
fn a_signal_that_ends_the_program_early_is_named_as_the_cause() {
    Sandbox::new().profile(&[], "sh", &["-c", "kill -SYS $$"]).exits(159).says("SIGSYS");
}

#[test]
fn a_program_that_goes_into_the_background_is_named_and_no_repeat_is_advised() {
    for way in ["daemon", "forks"] {
        let sandbox = Sandbox::new();
        let printed = sandbox.profile(&[], sandbox.compile("cli/two_ways.c", &[]), &[way]);
        sandbox.write("stop", "");
        common::wait_until("the daemon ended", || !sandbox.path("stop").exists());
        let printed = printed.success().says("left two_ways running").says("foreground").stderr;
        assert!(!printed.contains("-n ") && !printed.contains("setuid"), "{printed}");
        assert!(sandbox.report()["next_command"].is_null());
    }
}

#[test]
fn a_script_that_leaves_a_helper_behind_ends_with_its_results() {
    let sandbox = Sandbox::new();
    sandbox.compile("cli/two_ways.c", &[]);
    sandbox.profile(&[], "sh", &["-c", "./two_ways daemon; ./two_ways"]).success().says("two_ways.c:");
    sandbox.write("stop", "");
    common::wait_until("the helper ended", || !sandbox.path("stop").exists());
    assert_eq!(sandbox.journal().runs[0].summary.left_running, ["two_ways"]);
}
