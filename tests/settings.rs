//! Settings reach a run from flags, the environment and config files.

mod common;

use common::{BINARY, Sandbox, run};
use std::fs;
use std::process::Command;

/// The value and origin of a setting in the output of `settings`.
fn shown(command: &mut Command, name: &str) -> String {
    let printed = run(command).success().stdout;
    let line = printed.lines().find_map(|line| line.strip_prefix(&format!("ROCPROFSYS_{name} = "))).unwrap();
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_flag_beats_the_environment_which_beats_a_file() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.profiler();
    assert_eq!(shown(command.arg("settings"), "CAUSAL_DELAY"), "0 # default");
    sandbox.write(".rocprof-sys.cfg", "ROCPROFSYS_CAUSAL_DELAY = 1");
    assert!(shown(&mut command, "CAUSAL_DELAY").starts_with("1 # file "));
    sandbox.write("my.cfg", "\u{feff}# mine\r\nrocprofsys_causal_delay = '2' # why\r\n");
    assert_eq!(shown(command.args(["-c", "my.cfg"]), "CAUSAL_DELAY"), "2 # file my.cfg:2");
    assert_eq!(shown(command.env("OMNITRACE_CAUSAL_DELAY", "3"), "CAUSAL_DELAY"), "3 # environment");
    assert_eq!(shown(command.env("ROCPROFSYS_CAUSAL_DELAY", "4"), "CAUSAL_DELAY"), "4 # environment");
    assert_eq!(shown(command.args(["-w", "5"]), "CAUSAL_DELAY"), "5 # flag --wait");
}

#[test]
fn what_settings_prints_is_a_config_file() {
    let sandbox = Sandbox::new();
    let printed = run(sandbox.profiler().args(["settings", "-F", "a b;c$"])).success().stdout;
    sandbox.write("all.cfg", printed);
    let again = shown(sandbox.profiler().args(["settings", "-c", "all.cfg"]), "CAUSAL_FUNCTION_SCOPE");
    assert!(again.starts_with("\"a b;c$\" # file"), "{again}");
}

#[test]
fn files_include_each_other_and_add_to_the_programs_environment() {
    let sandbox = Sandbox::new();
    sandbox.write("etc/a.cfg", "config_file = b.cfg\n$env:GREETING = hello");
    sandbox.write("etc/b.cfg", "config_file = a.cfg\ncausal_file = from-b");
    assert_eq!(sandbox.profile(&["-c", "etc/a.cfg"], "printenv", &["GREETING"]).success().stdout, "hello\n");
    assert!(sandbox.output().join("causal/from-b.journal").exists());
}

#[test]
fn a_bad_value_stops_the_run_and_names_its_place() {
    let sandbox = Sandbox::new();
    sandbox.write("bad.cfg", "\ncausal_mode = lines");
    let finished = sandbox.profile(&["-c", "bad.cfg"], "echo", &["ran"]).exits(1);
    assert_eq!(finished.says("bad.cfg:2: ROCPROFSYS_CAUSAL_MODE cannot be \"lines\": expected one of").stdout, "");
    sandbox.profile(&["-s", "10", "150"], "true", &[]).exits(1).says("150 is past 100");
    sandbox.profile(&["-c", "absent.cfg"], "true", &[]).exits(1).says("cannot read the config file absent.cfg");
    sandbox.profile(&["-c", "/dev/zero"], "true", &[]).exits(1).says("past the limit");
    sandbox.profile(&["--mdoe", "line"], "true", &[]).exits(1).says("--mode");
}

#[test]
fn a_misspelt_setting_gets_a_suggestion() {
    let sandbox = Sandbox::new();
    let advice = "did you mean ROCPROFSYS_CAUSAL_MODE?";
    run(sandbox.profiler().env("ROCPROFSYS_CASUAL_MODE", "line").arg("true")).success().says(advice);
    sandbox.write("strict.cfg", "ROCPROFSYS_CASUAL_MODE = line");
    sandbox.profile(&["-c", "strict.cfg"], "true", &[]).exits(1).says(advice);
    sandbox.write("lax.cfg", "ROCPROFSYS_CASUAL_MODE = line\nROCPROFSYS_STRICT_CONFIG = off");
    sandbox.profile(&["-c", "lax.cfg"], "true", &[]).success().says(advice);
}

#[test]
fn the_tracers_settings_get_one_warning() {
    let sandbox = Sandbox::new();
    sandbox.write("tracer.cfg", "ROCPROFSYS_TRACE = ON\nROCPROFSYS_PERFETTO_BUFFER_SIZE_KB = 1024");
    let mut command = sandbox.profiler();
    let log = run(command.env("ROCPROFSYS_TRACE", "1").args(["-c", "tracer.cfg", "-n", "2", "--", "true"]));
    assert_eq!(log.success().says("PERFETTO_BUFFER_SIZE_KB").stderr.matches("ROCPROFSYS_TRACE").count(), 1);
}

#[test]
fn generated_configs_make_the_same_runs_again() {
    let sandbox = Sandbox::new();
    let finished = sandbox.profile(&["-g", "-r", "-e", "-s", "0-40", "50", "-FE", "f(int, int);g"], "echo", &[]);
    assert_eq!(finished.success().stdout.len(), 10, "the command still runs");
    let file = |run| format!("rocprof-sys-causal-config/causal-{run}.cfg");
    let value = |run, name| shown(sandbox.profiler().args(["settings", "-c", &file(run)]), name);
    assert!(value("09", "CAUSAL_FIXED_SPEEDUP").starts_with("50 # file"));
    assert!(value("09", "CAUSAL_FUNCTION_EXCLUDE").starts_with("\"f(int, int);g\" # file"));
    assert!(value("00", "CAUSAL_FILE_RESET").starts_with("true"));
    assert!(value("01", "CAUSAL_FILE_RESET").starts_with("false"));
}

#[test]
fn a_flag_of_coz_is_answered_with_ours() {
    Sandbox::new().profile(&["--fixed-line", "app.c:42"], "true", &[]).exits(1).says("use -S FILE:LINE");
}

#[test]
fn a_second_word_after_a_flag_is_explained() {
    Sandbox::new().profile(&["--progress", "f", "g"], "true", &[]).exits(1).says("can be repeated");
}

#[test]
fn the_output_folder_is_named_after_the_program() {
    let sandbox = Sandbox::new();
    let profile = |words: &[&str]| run(sandbox.profiler().env_remove("ROCPROFSYS_OUTPUT_PATH").args(words)).success();
    profile(&["-l", "tr.e", "--", "env", "A=1", "true"]);
    assert!(sandbox.path("rocprofsys-true-output/causal/experiments.html").exists());
    run(sandbox.profiler().args(["report", "-o", "found.json"])).success();
    assert!(fs::read_to_string(sandbox.path("found.json")).unwrap().contains("\"schema\""));

    profile(&["--no-defaults", "--", "echo"]);
    let stamped = fs::read_dir(sandbox.path("rocprofsys-echo-output")).unwrap().next().unwrap().unwrap().path();
    assert!(stamped.join("causal").exists() && !stamped.join("causal/experiments.journal").exists());
    run(sandbox.profiler().arg("report")).exits(1).says("rocprofsys-echo-output, rocprofsys-true-output");
}

#[test]
fn a_report_never_replaces_measurements() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[], "true", &[]).success();
    let arguments = ["report", "output", "-o", "output/causal/experiments.journal"];
    run(sandbox.profiler().args(arguments)).exits(1).says("holds measurements");
    assert_eq!(sandbox.journal().runs.len(), 1);
}

#[test]
fn upstreams_name_defaults_to_function_mode() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(BINARY, sandbox.path("rocprof-sys-causal")).unwrap();
    let mut command = sandbox.command(sandbox.path("rocprof-sys-causal"));
    assert_eq!(shown(command.arg("settings"), "CAUSAL_MODE"), "function # default");
}

#[test]
fn the_profiler_can_be_silenced_or_switched_off() {
    let sandbox = Sandbox::new();
    let mut off = sandbox.profiler();
    run(off.env("ROCPROFSYS_ENABLED", "no").args(["--", "sh", "-c", "test -z $LD_PRELOAD && exit 7"])).exits(7);
    assert!(!sandbox.output().exists());
    assert_eq!(sandbox.profile(&["-v", "-1"], "true", &[]).success().stderr, "");
    assert_eq!(sandbox.profile(&["--log-level", "off"], "true", &[]).success().stderr, "");
}
