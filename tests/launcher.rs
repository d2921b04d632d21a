//! The launcher is transparent to the program, and to whoever started it.

mod common;

use common::background::Background;
use common::{BINARY, Sandbox, run};
use nix::pty::{Winsize, openpty};
use nix::sys::signal::Signal;
use std::fs::{self, File};
use std::io::{Read, Write};

#[test]
fn input_output_and_exit_status_pass_through() {
    let sandbox = Sandbox::new();
    let input = File::open(sandbox.write("input", "one\ntwo")).unwrap();
    let finished = run(sandbox.profiler().args(["--", "sh", "-c", "cat; echo oops >&2; exit 42"]).stdin(input));
    assert_eq!(finished.exits(42).says("oops\n").stdout, "one\ntwo");
}

#[test]
fn death_by_a_signal_is_128_plus_its_number() {
    Sandbox::new().profile(&[], "sh", &["-c", "kill -TERM $$"]).exits(143);
}

#[test]
fn a_command_that_cannot_start_has_a_shells_status_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[], "./absent", &[]).exits(127).says("cannot run ./absent");
    sandbox.profile(&[], sandbox.write("text", ""), &[]).exits(126);
    sandbox.profile(&[], "text", &[]).exits(127).says("did you mean ./text?");
    run(sandbox.profiler().args(["reprot", "x"])).exits(127).says("did you mean `rocprofsys-causal report`?");
    run(sandbox.profiler().args(["-e", "./app"])).exits(1).says("put `--` between");
    assert!(!sandbox.output().exists());
}

#[test]
fn the_program_inherits_the_callers_signal_state_and_limits() {
    let sandbox = Sandbox::new();
    // A static program shows what the launcher hands over, with nothing of the engine's.
    let source = r#"#include <stdio.h>
        int main(int n, char **v) { for (FILE *f; --n && (f = fopen(v[n], "r"));) for (int c; (c = getc(f)) > 0;) putchar(c); }"#;
    run(sandbox.command("cc").arg("-static").arg(sandbox.write("show.c", source)).args(["-o", "show"])).success();
    let state = |changes: &[&str], launcher: &[&str]| {
        let mut command = sandbox.command("prlimit");
        command.args(["--nofile=500:", "env"]).args(changes).args(launcher);
        let printed = run(command.args(["./show", "/proc/self/status", "/proc/self/limits"])).success().stdout;
        let kept = |line: &&str| ["SigBlk", "SigIgn", "Max open"].iter().any(|name| line.starts_with(name));
        printed.lines().filter(kept).map(String::from).collect::<Vec<_>>()
    };
    for changes in [&[][..], &["--ignore-signal=PIPE,CHLD,HUP", "--block-signal=USR1"]] {
        assert_eq!(state(changes, &[]).len(), 3);
        assert_eq!(state(changes, &[BINARY, "--"]), state(changes, &[]));
    }
}

#[test]
fn each_signal_reaches_the_program_once() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("cli/count_signals.c", &[]);
    for send in [Background::signal, Background::signal_group] {
        let mut launcher = Background::start(sandbox.profiler().args(["-n", "2", "--"]).arg(&program));
        assert_eq!(launcher.line(), "ready");
        send(&launcher, Signal::SIGINT);
        assert_eq!(launcher.line(), "interrupt");
        // The launcher passes signals on in order, so a second SIGINT would come before this one.
        run(sandbox.command("sh").arg("-c").arg(format!("kill -{} {}", libc::SIGRTMAX() - 8, launcher.pid))).success();
        assert_eq!(launcher.finish().success().stdout, "", "an interrupt also ends the series");
    }
}

#[test]
fn a_signal_for_the_group_in_the_programs_first_moments_arrives_once() {
    let sandbox = Sandbox::new();
    // A static program reaches `main` soonest.
    let source = common::repository("tests/programs/cli/signal_own_group.c");
    run(sandbox.command("cc").arg("-static").arg(source).args(["-o", "signal"])).success();
    for _ in 0..20 {
        let launcher = Background::start(sandbox.profiler().args(["--", "./signal"]));
        assert_eq!(launcher.finish().success().stdout, "1\n");
    }
}

#[test]
fn other_preloads_and_library_paths_keep_their_place() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.profiler();
    command.env("LD_PRELOAD", "libm.so.6").env("LD_LIBRARY_PATH", "/mine");
    let printed = run(command.args(["--", "sh", "-c", "echo $LD_PRELOAD $LD_LIBRARY_PATH"])).success().stdout;
    assert!(printed.starts_with(&format!("libm.so.6:{} /mine:", common::loader().display())), "{printed}");
}

#[test]
fn a_series_goes_on_after_a_failure_and_reports_it() {
    let sandbox = Sandbox::new();
    let script = "echo $ROCPROFSYS_CAUSAL_FIXED_SPEEDUP; [ $ROCPROFSYS_CAUSAL_FIXED_SPEEDUP != 10 ] || exit 3";
    let finished = sandbox.profile(&["-s", "0,5", "10", "20"], "sh", &["-c", script]);
    assert_eq!(finished.exits(3).says("run 2 of 3 exited with status 3").stdout, "0,5\n10\n20\n");
    assert_eq!(sandbox.profile(&["-n", "3"], "sh", &["-c", "echo once; kill -KILL $$"]).exits(137).stdout, "once\n");
}

#[test]
fn reset_replaces_earlier_results_only_when_the_first_run_starts() {
    let sandbox = Sandbox::new();
    sandbox.profile(&["-n", "3"], "true", &[]).success();
    sandbox.profile(&["-r", "-F", "ok", "("], "true", &[]).exits(1);
    sandbox.profile(&["-r", "--progress", "no_such_function"], sandbox.compile("cli/steady.c", &[]), &["1"]).exits(1);
    assert_eq!(sandbox.journal().runs.len(), 3);
    sandbox.profile(&["-r", "-n", "2"], "true", &[]).success();
    assert_eq!(sandbox.journal().runs.len(), 2);
}

#[test]
fn another_tools_results_are_kept_unless_reset_is_given() {
    let sandbox = Sandbox::new();
    let theirs = "startup\ttime=1\n";
    let file = sandbox.write("output/causal/experiments.coz", theirs);
    sandbox.profile(&[], "true", &[]).success().says("another tool wrote it");
    assert_eq!(fs::read_to_string(&file).unwrap(), theirs);
    sandbox.profile(&["-r"], "true", &[]).success();
    assert_ne!(fs::read_to_string(&file).unwrap(), theirs);
}

#[test]
fn a_log_has_the_lines_that_upstreams_tests_expect() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("cli/steady.c", &[]);
    let launcher = Background::start(sandbox.profiler().arg("--").arg(program));
    sandbox.await_experiments(1, 1);
    sandbox.write("stop", "");
    let log = launcher.finish().success().stderr;
    let places = ["Starting causal experiment #1\n", "causal/experiments.json", "causal/experiments.coz"];
    assert!(places.map(|text| log.find(text).expect(&log)).is_sorted(), "{log}");
    assert!(!log.contains('\x1b'), "{log}");
}

#[test]
fn live_progress_leaves_the_programs_output_whole() {
    let sandbox = Sandbox::new();
    let size = Winsize { ws_row: 8, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 };
    let terminal = openpty(&size, None).unwrap();
    let script = "seq 20; printf half; read -r _; echo whole; read -r _";
    let mut launcher = {
        let end = || File::from(terminal.slave.try_clone().unwrap());
        let mut command = sandbox.command("setsid");
        command.args(["--ctty", BINARY, "--", "sh", "-c", &format!("stty -echo; {script}")]).env("TERM", "xterm");
        command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap()
    };
    drop(terminal.slave);
    let [rows, columns] = [size.ws_row, size.ws_col].map(|length| length.try_into().unwrap());
    let (mut master, mut screen) = (File::from(terminal.master), vt100::Parser::new(rows, columns, 0));
    let mut press_enter_at = |text: &str| {
        let mut byte = [0];
        loop {
            let rows: Vec<_> = screen.screen().rows(0, size.ws_col).collect();
            if rows[7].contains("experiments") && rows[..7].join("\n").contains(text) {
                break master.write_all(b"\n").unwrap();
            }
            assert!(master.read_exact(&mut byte).is_ok(), "the screen never showed {text:?}: {rows:#?}");
            screen.process(&byte);
        }
    };
    press_enter_at("19\n20\nhalf");
    press_enter_at("19\n20\nhalfwhole");

    let mut rest = Vec::new();
    let _hung_up = master.read_to_end(&mut rest);
    assert!(launcher.wait().unwrap().success());
    screen.process(&rest);
    screen.process(b"\n\n\n\n\n\n\n\n\rprompt");
    assert_eq!(screen.screen().rows(0, size.ws_col).last().unwrap(), "prompt", "the last row is given back");
}

#[test]
fn the_demo_is_a_real_run_that_shows_its_source() {
    let sandbox = Sandbox::new();
    let finished = run(sandbox.profiler().args(["demo", "--seconds", "2"])).success();
    assert!(!finished.stderr.contains("no debug info"), "{finished:?}");
    let targets = sandbox.journal().runs.remove(0).summary.targets;
    let source = fs::read_to_string(common::repository("cli/commands/demo/workload.rs")).unwrap();
    let sampled: Vec<_> = targets.iter().filter_map(|target| source.lines().nth(target.line? as usize - 1)).collect();
    assert!(sampled.iter().any(|line| line.contains("compute(DRAW_SCENE)")), "{targets:#?}");
}
