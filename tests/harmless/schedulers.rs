//! Real programs' scheduled tasks and watchdogs work in slow motion as they do alone.

use crate::clock::ON_THE_LOAD;
use crate::common::background::Background;
use crate::common::{Sandbox, repository, run, wait_until};
use crate::trial::{BACKENDS, assert_warns};
use nix::sys::signal::Signal;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

fn software(name: &str) -> PathBuf {
    repository("tests/programs/harmless/software").join(name)
}

/// Runs a command beside a load, on each backend. It checks its own timers, and ends once it has seen them slowed.
#[track_caller]
fn keeps_order(sandbox: &Sandbox, words: &[&str]) {
    let beside = sandbox.compile("harmless/beside.c", &[]);
    sandbox.write("stop", "");
    for backend in BACKENDS {
        let options = [&["-b", backend][..], &ON_THE_LOAD].concat();
        let words = [&["timeout", "60"], words].concat();
        assert_eq!(sandbox.profile(&options, &beside, &words).success().stdout, "in order\n", "with {backend}");
    }
}

#[test]
fn asyncio() {
    keeps_order(&Sandbox::new(), &["python3", software("scheduled.py").to_str().unwrap()]);
}

#[test]
fn a_jvms_executor() {
    let sandbox = Sandbox::new();
    run(sandbox.command("javac").args(["-d", "."]).arg(software("Scheduled.java"))).success();
    keeps_order(&sandbox, &["java", "-Xmx64m", "-cp", ".", "Scheduled"]);
}

/// A sandbox with `./scheduled` in it.
fn with_go_program(has_cgo: bool, flag: &str) -> Sandbox {
    let (sandbox, cache) = (Sandbox::new(), Path::new(env!("CARGO_TARGET_TMPDIR")).join("go"));
    let mut go = sandbox.command("go");
    go.env("GOCACHE", cache).env("CGO_ENABLED", u8::from(has_cgo).to_string());
    run(go.args(["build", flag]).arg(software("scheduled.go"))).success();
    sandbox
}

#[test]
fn go_with_cgo() {
    keeps_order(&with_go_program(true, "-ldflags=-linkmode=external"), &["./scheduled", "slowed"]);
}

#[test]
fn go_without_cgo_keeps_the_kernels_clock() {
    let sandbox = with_go_program(false, "-buildmode=pie");
    keeps_order(&sandbox, &["./scheduled", "native"]);
    sandbox.journal().runs.iter().for_each(|run| assert_warns(run, "a Go program without cgo"));
}

/// Returns the PID of the worker that answers, and the seconds that its clock lost meanwhile.
fn ask(socket: &Path) -> Option<(u32, f64)> {
    let (mut stream, mut reply) = (UnixStream::connect(socket).ok()?, String::new());
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").ok()?;
    stream.read_to_string(&mut reply).ok()?;
    let (worker, lost) = reply.split_once("\r\n\r\n")?.1.split_once(' ')?;
    Some((worker.parse().ok()?, lost.parse().ok()?))
}

/// Its watchdog goes by the calendar. A request takes half of the timeout alone, and would overrun it if slowed throughout.
#[test]
fn gunicorn_kills_no_worker() {
    for backend in BACKENDS {
        let sandbox = Sandbox::new();
        let (socket, mut command) = (sandbox.path("socket"), sandbox.profiler());
        command.args(["-b", backend, "-s", "0,50", "--", "/usr/bin/python3", "-B", "-m", "gunicorn", "--timeout=2"]);
        command.args(["--bind=unix:socket", "--pythonpath"]).arg(software("")).arg("slow_app:app");
        run(sandbox.command("/usr/bin/python3").args(["-c", "import gunicorn"])).success();
        let server = Background::start(&mut command);
        // The first request is waiting as the worker starts.
        wait_until("it listened", || UnixStream::connect(&socket).is_ok());
        let replies = [(); 3].map(|()| ask(&socket));
        server.signal_group(Signal::SIGTERM);
        let log = server.finish().stderr;
        assert!(!log.contains("WORKER TIMEOUT"), "{log}");
        let replies = replies.map(|reply| reply.unwrap_or_else(|| panic!("a request got no answer: {log}")));
        assert!(replies.iter().all(|&(worker, _)| worker == replies[0].0), "{replies:?}: {log}");
        // The watchdog looks too seldom to catch every overrun. Slowed throughout, the requests would lose 4.2 s.
        let lost: f64 = replies.iter().map(|&(_, lost)| lost).sum();
        assert!((0.02..2.4).contains(&lost), "{replies:?}: {log}");
    }
}
