//! Runs that are not alike are reported apart, and each can still be seen.

use crate::common::{BINARY, Sandbox, line_of, run};
use serde_json::Value;
use std::fs;

const TWO_WAYS: &str = "cli/two_ways.c";
const PYTHON: &str = "/usr/bin/python3";

fn hottest(report: &Value) -> &str {
    report["hot"][0]["target"]["name"].as_str().unwrap()
}

/// Pastes into a shell the command that a launcher has printed for the runs that it left out.
fn left_out(sandbox: &Sandbox, stderr: &str) -> Value {
    let arguments = stderr.lines().find_map(|line| Some(line.split_once("rocprofsys-causal report ")?.1));
    let line = format!("'{BINARY}' report {} -f json", arguments.expect(stderr));
    serde_json::from_str(&run(sandbox.command("sh").args(["-c", &line])).success().stdout).unwrap()
}

#[test]
fn after_a_fix_that_needs_no_rebuild_the_old_runs_are_left_out_and_can_be_seen() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile(TWO_WAYS, &[]);
    let options = ["-m", "line", "-o", "it's mine"];
    sandbox.profile(&options, &program, &[]).success();
    sandbox.write("fixed", "");
    let printed = sandbox.profile(&options, &program, &[]).success().says("leave out 1 run").stderr;
    for (report, marker) in [(sandbox.report(), "// after"), (left_out(&sandbox, &printed), "// before")] {
        assert!(report["runs"] == 1 && hottest(&report).ends_with(&line_of(TWO_WAYS, marker)), "{report:#}");
    }
    let exported = fs::read_to_string(sandbox.path("output/causal/it's mine.coz")).unwrap();
    assert!(!exported.contains(&line_of(TWO_WAYS, "// before")), "{exported}");
    run(sandbox.profiler().args(["report", "output", "--run", "3"])).exits(1).says("the profile has 2 runs");
}

#[test]
fn a_series_reports_the_run_that_did_the_work() {
    let sandbox = Sandbox::new();
    sandbox.compile(TWO_WAYS, &[]);
    let script = "test -e made || { ./two_ways; ./two_ways; : > made; }";
    let printed = sandbox.profile(&["-n", "3"], "sh", &["-c", script]).success().says("two_ways.c:").stderr;
    assert_eq!(sandbox.report()["left_out"][0]["runs"], serde_json::json!([2, 3]));
    assert_eq!(left_out(&sandbox, &printed)["runs"], 2);
}

#[test]
fn a_series_over_scopes_and_modes_is_pooled() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile(TWO_WAYS, &[]);
    sandbox.profile(&["-s", "0", "-m", "function", "-F", "scan", "main"], &program, &[]).success();
    assert_eq!(sandbox.report()["runs"], 2);
}

#[test]
fn python_code_is_told_apart_in_files_in_an_archive_and_on_the_command_line() {
    let (first, second) = ("sum(range(20_000_000))\n", "max(range(10_000_000))\n");
    let prepare: [fn(&Sandbox, &str) -> Vec<String>; 3] = [
        |sandbox, code| vec![sandbox.write(&format!("{}.py", &code[..3]), code).display().to_string()],
        |sandbox, code| {
            sandbox.write("source/__main__.py", code);
            run(sandbox.command(PYTHON).args(["-m", "zipapp", "source", "-c", "-o", "tool.pyz"])).success();
            vec!["tool.pyz".into()]
        },
        |_, code| vec!["-c".into(), code.into()],
    ];
    for (prepare, reason) in prepare.into_iter().zip(["ran other code", "__main__.py was rebuilt", "ran other code"]) {
        let sandbox = Sandbox::new();
        for code in [first, second] {
            let arguments = prepare(&sandbox, code);
            run(sandbox.profiler().args(["-s", "0", "--", PYTHON]).args(arguments)).success();
        }
        let report = sandbox.report();
        assert!(
            report["runs"] == 1 && report["left_out"][0]["reason"].as_str().unwrap().contains(reason),
            "{report:#}"
        );
    }
}
