//! Debug info comes from the servers in `DEBUGINFOD_URLS`. Here that is one on loopback.

mod common;

use common::{Finished, Sandbox, run};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};

const BUILD: &str = "0123456789abcdef0123";

/// Serves `file` as the debug info of [`BUILD`]. Gives its address, and the paths that it is asked for.
fn serve(file: Vec<u8>) -> (String, Receiver<String>) {
    let (listener, (asked, paths)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let address = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let path = head[0].split(' ').nth(1).unwrap();
            let (status, body) = if path == format!("/buildid/{BUILD}/debuginfo") {
                ("200 OK", &file[..])
            } else {
                ("404 Not Found", &[][..])
            };
            let _ = asked.send(path.to_owned());
            let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            let _ = stream.write_all(&[head.as_bytes(), body].concat());
        }
    });
    (address, paths)
}

/// Builds a stripped program, and gives the debug info that it had.
fn build(sandbox: &Sandbox, id: &str) -> Vec<u8> {
    sandbox.compile("cli/steady.c", &[&format!("-Wl,--build-id=0x{id}")]);
    run(sandbox.command("objcopy").args(["--only-keep-debug", "steady", "kept"])).success();
    run(sandbox.command("strip").arg("steady")).success();
    fs::read(sandbox.path("kept")).unwrap()
}

/// Whether the run knew of lines.
fn profile(sandbox: &Sandbox, servers: &str) -> (bool, Finished) {
    let mut command = sandbox.profiler();
    command.env("DEBUGINFOD_URLS", servers).env("DEBUGINFOD_CACHE_PATH", sandbox.path("cache")).env("NO_PROXY", "*");
    let finished = run(command.args(["-r", "--", "./steady", "2000"])).success();
    (sandbox.report()["hot"].to_string().contains("steady.c:"), finished)
}

#[test]
fn a_stripped_program_gets_its_lines_from_a_server_once() {
    let sandbox = Sandbox::new();
    let (server, asked) = serve(build(&sandbox, BUILD));
    assert!(!profile(&sandbox, "").0);
    assert!(profile(&sandbox, &server).0 && profile(&sandbox, &server).0);
    assert_eq!(asked.try_iter().filter(|path| path.contains(BUILD)).count(), 1);
    assert!(sandbox.path(&format!("cache/{BUILD}/debuginfo")).exists());
}

#[test]
fn a_server_that_is_down_is_named_and_the_next_one_asked() {
    let sandbox = Sandbox::new();
    let (server, _asked) = serve(build(&sandbox, BUILD));
    // It hangs up on everyone.
    let rude = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", rude.local_addr().unwrap());
    std::thread::spawn(move || rude.incoming().for_each(drop));
    profile(&sandbox, &address).1.says(&address).says("DEBUGINFOD_URLS");
    assert!(profile(&sandbox, &format!("{address} {server}")).0);
}

#[test]
fn the_debug_info_of_another_build_is_refused() {
    let sandbox = Sandbox::new();
    let (server, _asked) = serve(build(&sandbox, "ffffffffffffffffffff"));
    build(&sandbox, BUILD);
    let (has_lines, finished) = profile(&sandbox, &server);
    finished.says("another build");
    assert!(!has_lines);
}
