//! Debug info comes from the servers in `DEBUGINFOD_URLS`, by elfutils' conventions. Here they are on loopback.

mod common;

use common::background::Background;
use common::{Finished, Sandbox, run};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

const BUILD: &str = "0123456789abcdef0123";

struct Server {
    address: String,
    requests: Receiver<String>,
}

impl Server {
    /// Has `answer` deal with each request for the debug info of [`BUILD`], and has no other file.
    fn new(mut answer: impl FnMut(&mut TcpStream) + Send + 'static) -> Server {
        let (listener, (asked, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
        let address = format!("http://{}", listener.local_addr().unwrap());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n").to_lowercase();
                if head.starts_with(&format!("get /buildid/{BUILD}/debuginfo ")) {
                    let _ = asked.send(head);
                    answer(&mut stream);
                } else {
                    reply(&mut stream, 404, "", &[]);
                }
            }
        });
        Server { address, requests }
    }

    fn with(file: Vec<u8>) -> Server {
        Server::new(move |stream| reply(stream, 200, "", &file))
    }

    /// How often it has been asked since the last call.
    fn asked(&self) -> usize {
        self.requests.try_iter().count()
    }
}

fn reply(stream: &mut TcpStream, status: u16, headers: &str, body: &[u8]) {
    let head = format!("HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\nConnection: close\r\n\r\n", body.len());
    let _ = stream.write_all(&[head.as_bytes(), body].concat());
}

/// Builds a stripped program, and gives the debug info that it had.
fn build(sandbox: &Sandbox, id: &str) -> Vec<u8> {
    sandbox.compile("cli/steady.c", &[&format!("-Wl,--build-id=0x{id}")]);
    run(sandbox.command("objcopy").args(["--only-keep-debug", "steady", "kept"])).success();
    run(sandbox.command("strip").arg("steady")).success();
    fs::read(sandbox.path("kept")).unwrap()
}

/// The profiler, with these servers and no other setting of the user's.
fn client(sandbox: &Sandbox, servers: &str) -> Command {
    let mut command = sandbox.profiler();
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("DEBUGINFOD_")) {
        command.env_remove(name);
    }
    command.env("DEBUGINFOD_URLS", servers).env_remove("XDG_CACHE_HOME").env("NO_PROXY", "*");
    command
}

/// A short run that needs lines, and so waits for them.
fn fetch(sandbox: &Sandbox, servers: &str, variables: &[(&str, &str)]) -> Finished {
    run(client(sandbox, servers).envs(variables.iter().copied()).args(["-r", "-m", "line", "--", "./steady", "1000"]))
}

fn slot(sandbox: &Sandbox) -> PathBuf {
    sandbox.path(&format!(".cache/debuginfod_client/{BUILD}/debuginfo"))
}

fn cached(sandbox: &Sandbox) -> Option<Vec<u8>> {
    fs::read(slot(sandbox)).ok()
}

fn has_lines(sandbox: &Sandbox) -> bool {
    sandbox.report()["hot"].to_string().contains("steady.c:")
}

#[test]
fn a_stripped_program_gets_its_lines_from_a_server_once() {
    let sandbox = Sandbox::new();
    let server = Server::with(build(&sandbox, BUILD));
    let profile = |servers| run(client(&sandbox, servers).args(["-r", "--", "./steady", "2000"])).success();
    profile("");
    assert!(!has_lines(&sandbox));
    let address = server.address.clone() + "/";
    for _ in 0..2 {
        profile(&address);
        assert!(has_lines(&sandbox));
    }
    assert_eq!((server.asked(), slot(&sandbox).exists()), (1, true));
}

#[test]
fn experiments_go_on_during_a_slow_download_and_the_next_run_has_the_file() {
    let sandbox = Sandbox::new();
    let (file, (release, released)) = (build(&sandbox, BUILD), mpsc::channel());
    let server = Server::new(move |stream| released.recv().into_iter().for_each(|()| reply(stream, 200, "", &file)));
    let profiled =
        Background::start(client(&sandbox, &server.address).env("DEBUGINFOD_TIMEOUT", "0").args(["--", "./steady"]));
    sandbox.await_experiments(1, 8);
    release.send(()).unwrap();
    common::wait_until("the file had come", || slot(&sandbox).exists());
    sandbox.write("stop", "");
    let finished = profiled.finish().success().says("was still being fetched");
    assert!(!finished.stderr.contains("build it with -g") && !has_lines(&sandbox), "{}", finished.stderr);
    fs::remove_file(sandbox.path("stop")).unwrap();
    run(client(&sandbox, &server.address).args(["-r", "--", "./steady", "2000"])).success();
    assert_eq!((has_lines(&sandbox), server.asked()), (true, 1));
}

#[test]
fn a_standby_asks_no_server() {
    let sandbox = Sandbox::new();
    let server = Server::with(build(&sandbox, BUILD));
    run(client(&sandbox, &server.address).args(["standby", "--", "./steady", "1"])).success();
    assert_eq!(server.asked(), 0);
}

#[test]
fn a_server_that_is_down_is_tried_again_and_named_and_the_next_one_asked() {
    let sandbox = Sandbox::new();
    let (server, rude) = (Server::with(build(&sandbox, BUILD)), Server::new(|_| ()));
    fetch(&sandbox, &rude.address, &[]).says(&rude.address).says("DEBUGINFOD_URLS");
    assert_eq!((rude.asked(), cached(&sandbox)), (3, None));
    fetch(&sandbox, &rude.address, &[("DEBUGINFOD_RETRY_LIMIT", "0")]);
    assert_eq!(rude.asked(), 1);
    fetch(&sandbox, &format!("{} {}", rude.address, server.address), &[]).success();
    assert!(has_lines(&sandbox));
}

#[test]
fn only_a_status_that_may_pass_is_tried_again_and_none_is_taken_for_a_miss() {
    let sandbox = Sandbox::new();
    let (file, mut statuses) = (build(&sandbox, BUILD), [403, 406, 503, 200].into_iter());
    let server = Server::new(move |stream| reply(stream, statuses.next().unwrap(), "", &file));
    for remedy in ["status 403", "DEBUGINFOD_MAXSIZE"] {
        fetch(&sandbox, &server.address, &[]).says(remedy);
        assert_eq!((server.asked(), cached(&sandbox)), (1, None));
    }
    fetch(&sandbox, &server.address, &[]).success();
    assert_eq!((server.asked(), has_lines(&sandbox)), (2, true));
}

#[test]
fn a_miss_is_remembered_for_as_long_as_the_cache_says() {
    let sandbox = Sandbox::new();
    build(&sandbox, BUILD);
    let server = Server::new(|stream| reply(stream, 404, "", &[]));
    let asks = || {
        run(client(&sandbox, &server.address).args(["doctor", "./steady"]));
        server.asked()
    };
    let age = || fs::File::open(slot(&sandbox)).unwrap().set_modified(SystemTime::now() - Duration::from_secs(601));
    assert_eq!((asks(), cached(&sandbox), asks()), (1, Some(Vec::new()), 0));
    age().unwrap();
    assert_eq!((asks(), asks()), (1, 0));
    age().unwrap();
    sandbox.write(".cache/debuginfod_client/cache_miss_s", "3600\n");
    assert_eq!(asks(), 0);
}

#[test]
fn a_download_that_stalls_trickles_or_takes_too_long_is_given_up() {
    let sandbox = Sandbox::new();
    build(&sandbox, BUILD);
    let start = |stream: &mut TcpStream| _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n\x7fELF");
    let wait = |stream: &mut TcpStream| _ = stream.read(&mut [0]);
    let (silent, stalling) = (Server::new(wait), Server::new(move |stream| (start(stream), wait(stream)).1));
    let trickling = Server::new(move |stream| {
        start(stream);
        while stream.write_all(b"x").is_ok() {
            thread::sleep(Duration::from_millis(20));
        }
    });
    for server in [&silent, &stalling, &trickling] {
        let impatient = [("DEBUGINFOD_TIMEOUT", "1"), ("DEBUGINFOD_RETRY_LIMIT", "0")];
        fetch(&sandbox, &server.address, &impatient).says("raise DEBUGINFOD_TIMEOUT");
        let limited = [("DEBUGINFOD_TIMEOUT", "0"), ("DEBUGINFOD_MAXTIME", "1")];
        fetch(&sandbox, &server.address, &limited).says("raise DEBUGINFOD_MAXTIME");
    }
    assert_eq!(fs::read_dir(slot(&sandbox).parent().unwrap()).unwrap().count(), 0);
}

#[test]
fn a_file_over_the_limit_is_refused_whether_or_not_its_size_is_announced() {
    let sandbox = Sandbox::new();
    let file = build(&sandbox, BUILD);
    let (size, less, announcing) = (file.len().to_string(), (file.len() - 1).to_string(), Server::with(file.clone()));
    let streaming = Server::new(move |stream| _ = stream.write_all(&[&b"HTTP/1.1 200 OK\r\n\r\n"[..], &file].concat()));
    for server in [&announcing, &streaming] {
        fetch(&sandbox, &server.address, &[("DEBUGINFOD_MAXSIZE", &less)]).says("raise DEBUGINFOD_MAXSIZE");
        assert!(server.requests.recv().unwrap().contains(&format!("x-debuginfod-maxsize: {less}")));
        assert_eq!(cached(&sandbox), None);
    }
    fetch(&sandbox, &streaming.address, &[("DEBUGINFOD_MAXSIZE", &size)]).success();
    assert!(has_lines(&sandbox));
}

#[test]
fn headers_are_sent_the_older_cache_is_used_and_mistakes_are_named() {
    let sandbox = Sandbox::new();
    let server = Server::with(build(&sandbox, BUILD));
    fs::create_dir(sandbox.path(".debuginfod_client_cache")).unwrap();
    sandbox.write("headers", "Authorization: Bearer abc\n\nsecret\n");
    let variables = [("DEBUGINFOD_HEADERS_FILE", "headers"), ("DEBUGINFOD_TIMEOUT", "soon")];
    fetch(&sandbox, &server.address, &variables).says("Line 3 of").says("DEBUGINFOD_TIMEOUT is");
    assert!(server.requests.recv().unwrap().contains("authorization: bearer abc"));
    assert!(sandbox.path(&format!(".debuginfod_client_cache/{BUILD}/debuginfo")).exists());
    fetch(&sandbox, &server.address, &[("DEBUGINFOD_CACHE_PATH", "named")]).success();
    assert!(sandbox.path(&format!("named/{BUILD}/debuginfo")).exists());
}

#[test]
fn a_folder_can_be_a_server() {
    let sandbox = Sandbox::new();
    let file = build(&sandbox, BUILD);
    fs::create_dir_all(sandbox.path(&format!("store/buildid/{BUILD}"))).unwrap();
    sandbox.write(&format!("store/buildid/{BUILD}/debuginfo"), file);
    fetch(&sandbox, &format!("file://{}", sandbox.path("store").display()), &[]).success();
    assert!(has_lines(&sandbox));
}

#[test]
fn what_is_not_this_builds_debug_info_stays_out_of_the_cache() {
    let sandbox = Sandbox::new();
    let other = build(&sandbox, "ffffffffffffffffffff");
    build(&sandbox, BUILD);
    for (file, cause) in [(other, "another build"), (b"<html>".to_vec(), "no ELF file"), (Vec::new(), "no ELF file")] {
        fetch(&sandbox, &Server::with(file).address, &[]).says(cause);
        assert_eq!(cached(&sandbox), None);
    }
}

/// Makes a key and its certificate, and gives the header with which a server would vouch for the file `kept`.
fn sign(sandbox: &Sandbox, key: &str, certificate: &str) -> String {
    let openssl = |words: &str| run(sandbox.command("openssl").args(words.split(' '))).success();
    openssl(&format!("req -x509 -subj /CN=test -nodes -keyout key -newkey {key} -out {certificate}"));
    openssl("dgst -sha256 -sign key -out signature kept");
    let signature = fs::read(sandbox.path("signature")).unwrap();
    let digits: String = signature.iter().map(|byte| format!("{byte:02x}")).collect();
    format!("X-DEBUGINFOD-IMASIGNATURE: 03020400000000{:04x}{digits}\r\n", signature.len())
}

#[test]
fn under_ima_enforcing_only_a_file_with_a_trusted_signature_is_kept() {
    const CURVE: &str = "ec -pkeyopt ec_paramgen_curve:prime256v1";
    let sandbox = Sandbox::new();
    let file = build(&sandbox, BUILD);
    fs::create_dir(sandbox.path("keys")).unwrap();
    let trusted = [sign(&sandbox, CURVE, "keys/a.der -outform der"), sign(&sandbox, "rsa:2048", "keys/b.pem")];
    let ask = |policy: &str, header: &str, file: &[u8], keys| {
        let (header, file) = (header.to_owned(), file.to_vec());
        let server = Server::new(move |stream| reply(stream, 200, &header, &file));
        fetch(&sandbox, &format!("{policy} {} ima:ignore", server.address), &[("DEBUGINFOD_IMA_CERT_PATH", keys)])
    };
    for (header, file, keys, cause) in [
        ("", &file, "keys", "no IMA signature"),
        ("X-DEBUGINFOD-IMASIGNATURE: 03é\r\n", &file, "keys", "IMA signature"),
        (&sign(&sandbox, CURVE, "stranger.pem"), &file, "keys", "fits none"),
        (&trusted[0], &[&file[..], b"!"].concat(), "keys", "fits none"),
        (&trusted[0], &file, "absent", "no certificate"),
    ] {
        ask("ima:enforcing", header, file, keys).says(cause);
        assert_eq!(cached(&sandbox), None);
    }
    for (policy, header) in [("ima:enforcing", &*trusted[0]), ("ima:enforcing", &trusted[1]), ("ima:ignore", "")] {
        let finished = ask(policy, header, &file, "absent:keys:").success();
        assert!(!(finished.stderr + &finished.stdout).contains("DEBUGINFOD") && cached(&sandbox) == Some(file.clone()));
        fs::remove_file(slot(&sandbox)).unwrap();
    }
}
