//! Servers under a load from outside the run: what profiling does to their clients, and whether the answer for p99 is right.

use crate::client::{Load, Outcome, PORT};
use crate::support::live::Running;
use crate::support::predictions::{self, Score};
use crate::support::{median, print_header, print_row};
use crate::{Bench, line_of};
use anyhow::Result;
use nix::sys::signal::Signal;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

const GUNICORN: &str = "/usr/bin/python3 -m gunicorn -b 127.0.0.1:$PORT app:app";

/// A name, a command, and the path that one request in 40 asks for.
type Server = (&'static str, String, &'static str);

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Alone,
    Launched,
    Attached,
}

/// Starts a server with a percent `left` of its rare route, and gives it to `work`. Any profile is complete afterwards.
fn with_server<T>(
    bench: &Bench,
    (command, load): (&str, Load),
    left: u8,
    way: Way,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let Bench { workshop, common, .. } = bench;
    let start = |words: &[String]| {
        let mut command = workshop.command(words);
        command.env("LEFT", left.to_string()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Running::start([command])
    };
    let profiler = || workshop.profiler.to_string_lossy().into_owned();
    let prefix = match way {
        Way::Alone => Vec::new(),
        Way::Launched => workshop.under_profiler(common, &[]),
        Way::Attached => vec![profiler(), "standby".into(), "--".into()],
    };
    workshop.clear();
    let words = command.replace("$PORT", &PORT.to_string());
    let mut server = start(&prefix.into_iter().chain(words.split(' ').map(String::from)).collect::<Vec<_>>())?;
    load.await_server()?;
    let attach = || start(&[profiler(), "attach".into(), server.leader().to_string()]);
    let mut attached = (way == Way::Attached).then(attach).transpose()?;
    let outcome = work()?;
    for running in attached.iter_mut().chain([&mut server]) {
        running.signal(Signal::SIGINT);
        running.wait(Duration::from_secs(20));
    }
    Ok(outcome)
}

fn load_for(bench: &Bench, (name, command, rare_path): &Server, is_poisson: bool) -> Result<Load> {
    let load = Load { is_udp: name.contains("UDP"), rare_path, rate: 0.0, is_poisson };
    Ok(Load { rate: with_server(bench, (command, load), 100, Way::Alone, || load.capacity())?, ..load })
}

pub fn harm(bench: &Bench) -> Result<()> {
    let servers: [Server; 5] = [
        ("harm/TCP", "./server tcp $PORT".into(), "fast"),
        ("harm/UDP", "./server udp $PORT".into(), "fast"),
        ("harm/Flask", GUNICORN.into(), "slow"),
        ("harm/Go", "env GOMAXPROCS=1 ./go-server $PORT".into(), "slow"),
        ("harm/io_uring", "./server ring $PORT".into(), "fast"),
    ];
    print_header(&["Server", "Load", "Requests a second", "Alone: lost, p99", "Profiled", "Attached", "Notes"]);
    for server @ (name, command, _) in servers.iter().filter(|server| bench.common.selects(server.0)) {
        let full = load_for(bench, server, false)?;
        for percent in [30, 60, 90] {
            let (load, mut notes) = (Load { rate: full.rate * f64::from(percent) / 100.0, ..full }, Vec::new());
            let mut cells = vec![name.to_string(), format!("{percent}%"), format!("{:.0}", load.rate)];
            for way in [Way::Alone, Way::Launched, Way::Attached] {
                let run = || with_server(bench, (command, load), 100, way, || load.run(bench.seconds / 4.0));
                let Outcome { lost, p99, .. } = bench.common.undisturbed(&mut notes, run)?;
                cells.push(format!("{lost}, {p99:.1} ms"));
            }
            print_row(&[cells, vec![notes.join("; ")]].concat());
        }
    }
    Ok(())
}

pub fn tails(bench: &Bench) -> Result<()> {
    let plain = |way| format!("/usr/bin/python3 plain.py {way} $PORT");
    // Each with its load as a part of the capacity, and the file and the mark of its slow line.
    let cases: [(Server, f64, (&str, &str)); 11] = [
        (("p99/http.server", plain("single"), "slow"), 0.5, ("plain.py", "TARGET")),
        (("p99/Flask", format!("{GUNICORN} -w 2"), "slow"), 0.4, ("app.py", "TARGET")),
        (("p99/tokio", "./tokio inline $PORT".into(), "slow"), 0.4, ("tokio.rs", "TARGET")),
        (("more/one worker", GUNICORN.into(), "slow"), 0.7, ("app.py", "TARGET")),
        (("more/a wait", GUNICORN.into(), "slow/wait"), 0.5, ("app.py", "WAIT")),
        (("more/threads and the GIL", format!("{GUNICORN} --threads 4"), "slow/loop"), 0.5, ("app.py", "LOOP")),
        (("more/a thread a request", plain("threads"), "slow"), 0.4, ("plain.py", "TARGET")),
        (("more/asyncio", plain("asyncio"), "slow"), 0.5, ("plain.py", "TARGET")),
        (("more/Go", "./go-server $PORT".into(), "slow"), 0.3, ("server.go", "TARGET")),
        (("more/Go on one core", "env GOMAXPROCS=1 ./go-server $PORT".into(), "slow"), 0.5, ("server.go", "TARGET")),
        (("more/spawn_blocking", "./tokio blocking $PORT".into(), "slow"), 0.4, ("tokio.rs", "TARGET")),
    ];
    print_header(&[
        "Server",
        "p99: client's, ours",
        "Real gain",
        "Right leader",
        "Median gain",
        "Worst error",
        "Intervals that hold",
        "Notes",
    ]);
    let mut score = Score::new(8.0);
    for (server @ (name, command, _), part, (file, mark)) in cases.iter().filter(|case| bench.common.selects(case.0.0))
    {
        let (full, mut notes) = (load_for(bench, server, *name != "p99/http.server")?, Vec::new());
        let (load, line) = (Load { rate: full.rate * part, ..full }, line_of(file, mark)?);
        let mut run = |left, way, seconds| {
            bench
                .common
                .undisturbed(&mut notes, || with_server(bench, (command, load), left, way, || load.run(seconds)))
        };
        let mut real = Vec::new();
        for _ in 0..bench.runs.div_ceil(4) {
            real.push(
                100.0 * (1.0 - run(50, Way::Alone, bench.seconds)?.p99 / run(100, Way::Alone, bench.seconds)?.p99),
            );
        }
        let (real, mut gains, mut latencies, mut hold) = (median(&real), Vec::new(), [Vec::new(), Vec::new()], 0);
        for _ in 0..bench.runs {
            latencies[0].push(run(100, Way::Launched, bench.seconds)?.p99);
            let report = bench.workshop.report(&bench.workshop.profile())?;
            let first = |list: &str| report[list].as_array()?.iter().find(|it| it["metric"] == "p99");
            latencies[1]
                .extend(first("progress_points").and_then(|point| point["baseline_ns"].as_f64()).map(|ns| ns / 1e6));
            let is_right = |it: &&serde_json::Value| {
                let names_it = it["target"].as_str().is_some_and(|target| target.ends_with(&line));
                // A function of one line ties with that line.
                (names_it || it["target"] == "tokio::export") && it["verdict"] == "worth-optimising"
            };
            if let Some(other) = first("results").filter(|it| !is_right(it)) {
                eprintln!("{name}: the leader is {}: {}", other["target"], other["advice"]);
            }
            let leader = first("results").filter(is_right).cloned().unwrap_or_default();
            let [_, interval, _] = score.add_ours(name, predictions::ours(&leader, 50), (real, 0.0));
            gains.extend(leader["headline"]["gain"].as_f64());
            hold += usize::from(!interval.is_empty() && !interval.contains("misses"));
        }
        let middle = |values: &[f64]| if values.is_empty() { f64::NAN } else { median(values) };
        let worst = gains.iter().map(|gain| gain - real).max_by(|a, b| a.abs().total_cmp(&b.abs()));
        print_row(&[
            name.to_string(),
            format!("{:.1}, {:.1} ms", middle(&latencies[0]), middle(&latencies[1])),
            format!("{real:.1}"),
            format!("{} of {}", gains.len(), bench.runs),
            format!("{:.1}", middle(&gains)),
            format!("{:+.1}", worst.unwrap_or(f64::NAN)),
            format!("{hold} of {}", gains.len()),
            notes.join("; "),
        ]);
    }
    predictions::print_summary(&score, &Score::default());
    Ok(())
}
