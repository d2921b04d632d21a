//! Programs whose load or data comes from what is not profiled.

use crate::common::background::Background;
use crate::common::{BINARY, Finished, flags, line_of, repository, run};
use crate::{Turn, assert_report, leads};
use serde_json::Value;
use std::io::Write;
use std::net::TcpStream;

const SERVICE: &str = "gains/service.c";
const STAGE: &str = "gains/stage.c";
const UNMARKED: &str = "-DROCPROFSYS_CAUSAL_ENABLED=0";

/// Profiles the service while its client runs outside.
fn serve(sandbox: &Turn, protocol: &str, options: &[&str]) -> Finished {
    load(sandbox, protocol, &[options, &["--", "./service", protocol]].concat())
}

/// The same for any server that the profiler's `arguments` name.
fn load(sandbox: &Turn, protocol: &str, arguments: &[&str]) -> Finished {
    let mut server = Background::start(sandbox.profiler().args(arguments));
    run(sandbox.command(sandbox.path("service")).args([protocol, &server.line()])).success();
    server.finish().success()
}

fn first<'a>(report: &'a Value, list: &str, metric: &str) -> &'a Value {
    report[list].as_array().unwrap().iter().find(|it| it["metric"] == metric).unwrap_or(&Value::Null)
}

/// Whether the line with a `marker` leads for a metric, with about half of it to gain.
fn halves(report: &Value, metric: &str, marker: &str) -> bool {
    let leader = first(report, "results", metric);
    leader["target"].as_str().is_some_and(|target| target.ends_with(&line_of(SERVICE, marker)))
        && leader["verdict"] == "worth-optimising"
        && leader["headline"]["gain"].as_f64().is_some_and(|gain| (35.0..65.0).contains(&gain))
}

#[test]
fn a_server_under_a_fixed_rate_is_not_slowed_and_its_rare_route_leads_for_p99() {
    let sandbox = Turn::take();
    sandbox.compile(SERVICE, &[UNMARKED]);
    for protocol in ["tcp", "udp"] {
        let profile = || _ = serve(&sandbox, protocol, &[]).says("Its clients set the pace").says("% more requests");
        assert_report(&sandbox, profile, |report| {
            let windows = sandbox.journal().runs.remove(0).experiments.into_iter().filter(|it| !it.check);
            assert_eq!(windows.flat_map(|it| it.points).filter(|window| window.name == "(reply)").count(), 0);
            let latency = &first(report, "progress_points", "p99")["latency"];
            let is_rare = |it: &&Value| it["target"]["name"] == "rare_route";
            let rare = latency["endpoints"].as_array().into_iter().flatten().find(is_rare);
            halves(report, "p99", "// rare")
                && report["results"][0]["target"].as_str().unwrap().ends_with(&line_of(SERVICE, "// usual"))
                && latency["sees_queue"] == true
                && rare.is_some_and(|rare| (44..=48).contains(&rare["requests"].as_u64().unwrap()))
        });
    }
}

#[test]
fn so_is_a_go_server() {
    const SOURCE: &str = "gains/service.go";
    let sandbox = Turn::without_spinners();
    sandbox.compile(SERVICE, &[UNMARKED]);
    sandbox.compile_go(SOURCE);
    let profile = || _ = load(&sandbox, "tcp", &["--", "./program"]).says("Its clients set the pace");
    assert_report(&sandbox, profile, |report| {
        let leads = |metric, marker| {
            let leader = first(report, "results", metric)["target"].as_str();
            leader.is_some_and(|target| target.ends_with(&line_of(SOURCE, marker)))
        };
        leads("p99", "// rare") && leads("throughput", "// usual")
    });
}

#[test]
fn a_server_on_an_io_uring_is_not_slowed_and_gets_no_percentile() {
    const SOURCE: &str = "gains/ring.c";
    let sandbox = Turn::take();
    sandbox.compile(SERVICE, &[UNMARKED]);
    sandbox.compile(SOURCE, &[UNMARKED, "-luring"]);
    for way in ["plain", "direct"] {
        let profile = || {
            _ = load(&sandbox, "tcp", &["--", "./ring", way]).says("Its clients set the pace").says("no percentiles")
        };
        assert_report(&sandbox, profile, |report| {
            leads(report, &line_of(SOURCE, "// usual"), 42.0..52.0) && first(report, "results", "p99").is_null()
        });
    }
}

#[test]
fn a_marked_server_with_no_headroom_is_only_sampled_and_the_report_says_why() {
    let sandbox = Turn::take();
    sandbox.compile(SERVICE, &[]);
    assert_report(
        &sandbox,
        || _ = serve(&sandbox, "tcp", &["--percentile", "p98.5"]),
        |report| halves(report, "p98.5", "// rare") && report["health"]["warnings"].to_string().contains("no headroom"),
    );
}

#[test]
fn a_marked_region_has_percentiles_and_a_report_can_choose_another() {
    let sandbox = Turn::take();
    let program = sandbox.compile(SERVICE, &[]);
    assert_report(
        &sandbox,
        || _ = sandbox.profile(&[], &program, &["region"]).success(),
        |report| {
            let median =
                run(sandbox.profiler().args(["report", "--percentile", "50", "-f", "json"]).arg(sandbox.output()));
            report["results"][0]["metric"] == "latency"
                && halves(report, "p99", "// rare")
                && halves(&serde_json::from_str(&median.success().stdout).unwrap(), "p50", "// usual")
        },
    );
    run(sandbox.profiler().args(["report", "--percentile", "0.99"])).exits(1).says("from 1 to 99.999");
}

#[test]
fn a_neighbour_on_a_pipe_limits_the_gain_and_is_named() {
    let sandbox = Turn::take();
    sandbox.compile(STAGE, &[UNMARKED]);
    let source = repository("tests/programs").join(STAGE);
    let include = flags().iter().filter(|flag| flag.starts_with("-I"));
    run(sandbox.command("cc").args(["-O2", "-static", UNMARKED, "-o", "static"]).args(include).arg(source)).success();
    for script in ["./static write | \"$0\" -- ./stage read", "\"$0\" -- sh -c './static write | ./stage read'"] {
        let profile = || _ = run(sandbox.command("sh").args(["-c", script, BINARY])).success();
        assert_report(&sandbox, profile, |report| {
            leads(report, &line_of(STAGE, "// reads"), 14.0..32.0)
                && report["progress_points"][0]["next_limit"]["name"] == "static, which writes its input"
        });
    }
}

#[test]
fn a_job_that_answers_one_request_is_no_server() {
    let sandbox = Turn::take();
    let script = "import socket\nwith socket.create_server(('127.0.0.1', 0)) as inlet:\n    print(inlet.getsockname()[1], flush=True)\n    \
                  client = inlet.accept()[0]\n    client.send(client.recv(1))\nsum(n * n for n in range(70_000_000))\n";
    sandbox.write("job.py", script);
    let profile = || {
        let mut job = Background::start(sandbox.profiler().args(["--", "/usr/bin/python3", "job.py"]));
        TcpStream::connect(format!("127.0.0.1:{}", job.line())).unwrap().write_all(b"?").unwrap();
        job.finish().success();
    };
    assert_report(&sandbox, profile, |report| report["results"][0]["progress_point"] == "(whole run)");
}
