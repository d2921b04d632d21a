//! Another local user can neither read nor steer a run, nor plant a library in its path. A program that
//! is started as one, or wherever else the profiler cannot follow, runs as it does alone.

mod common;

use common::background::Background;
use common::{BINARY, Finished, Sandbox, run};
use nix::unistd::geteuid;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

const NOBODY: u32 = 65534;

/// A sandbox that others may enter, with a program in it. Nothing unless this user can act as another.
fn open_sandbox() -> Option<Sandbox> {
    if !geteuid().is_root() {
        eprintln!("skipped: only root can act as another user");
        return None;
    }
    let sandbox = Sandbox::new();
    fs::set_permissions(sandbox.path(""), Permissions::from_mode(0o755)).unwrap();
    sandbox.compile("cli/steady.c", &[]);
    Some(sandbox)
}

fn as_nobody(sandbox: &Sandbox, program: &str) -> Command {
    let mut command = sandbox.command(program);
    command.uid(NOBODY).gid(NOBODY).env("LC_ALL", "C").env("PATH", "/usr/bin:/bin");
    command
}

/// Makes `output/causal` as a folder that every user can write to.
fn share_output(sandbox: &Sandbox) {
    fs::create_dir_all(sandbox.path("output/causal")).unwrap();
    fs::set_permissions(sandbox.output(), Permissions::from_mode(0o755)).unwrap();
    fs::set_permissions(sandbox.path("output/causal"), Permissions::from_mode(0o777)).unwrap();
}

/// A variable of the program that `launcher` has just started.
fn variable_of_program(launcher: &mut Background, name: &str) -> String {
    let environment = fs::read_to_string(format!("/proc/{}/environ", launcher.line())).unwrap();
    environment.split('\0').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).unwrap().into()
}

#[test]
fn results_are_private_even_in_a_shared_folder_and_with_no_umask() {
    let Some(sandbox) = open_sandbox() else { return };
    share_output(&sandbox);
    let launcher = Background::start(sandbox.command("sh").args(["-c", r#"umask 0; exec "$0" -- ./steady"#, BINARY]));
    sandbox.await_experiments(1, 4);
    sandbox.write("stop", "");
    launcher.finish().success();
    let files: Vec<_> = fs::read_dir(sandbox.path("output/causal")).unwrap().map(|file| file.unwrap().path()).collect();
    assert!(files.len() >= 5, "{files:?}");
    for file in files {
        run(as_nobody(&sandbox, "cat").arg(file)).exits(1).says("Permission denied");
    }
}

#[test]
fn knowing_a_runs_address_lets_only_its_own_user_in() {
    let Some(sandbox) = open_sandbox() else { return };
    let mut launcher = Background::start(sandbox.profiler().args(["--", "./steady"]));
    let address = variable_of_program(&mut launcher, "ROCPROFSYS_CAUSAL_RUN");
    let memory = address.split_once(':').unwrap().1;
    run(as_nobody(&sandbox, "head").args(["-c1", memory])).exits(1).says("Permission denied");

    let loader = sandbox.path("loader.so");
    fs::copy(common::loader(), &loader).unwrap();
    let joins = |mut cat: Command| {
        cat.arg("/proc/self/maps").env("LD_PRELOAD", &loader).env("ROCPROFSYS_CAUSAL_RUN", &address);
        let maps = run(&mut cat).success().stdout;
        assert!(maps.contains("loader.so"), "{maps}");
        maps.contains("memfd:rocprofsys-causal")
    };
    assert_eq!((joins(sandbox.command("cat")), joins(as_nobody(&sandbox, "cat"))), (true, false));
    sandbox.write("stop", "");
    launcher.finish().success();
}

#[test]
fn no_other_user_can_attach_to_a_program_that_stands_by() {
    let Some(sandbox) = open_sandbox() else { return };
    let mut program = Background::start(sandbox.profiler().args(["standby", "--", "./steady"]));
    let process = program.line();
    fs::copy(BINARY, sandbox.path("profiler")).unwrap();
    run(as_nobody(&sandbox, "./profiler").args(["attach", &process]))
        .exits(1)
        .says("only that user or root can attach");

    let maps = fs::read_to_string(format!("/proc/{process}/maps")).unwrap();
    let segment = maps.lines().find(|line| line.contains("/SYSV")).unwrap().split_whitespace().nth(4);
    let mode = || {
        let segments = fs::read_to_string("/proc/sysvipc/shm").unwrap();
        let line = segments.lines().find(|line| line.split_whitespace().nth(1) == segment)?;
        line.split_whitespace().nth(2).map(String::from)
    };
    // The first digit marks it for removal.
    assert_eq!(mode().unwrap(), "1600");
    sandbox.write("stop", "");
    program.finish().success();
    assert_eq!(mode(), None);
}

#[test]
fn a_daemon_that_gives_up_its_privileges_is_still_its_starters_to_attach_to() {
    let Some(sandbox) = open_sandbox() else { return };
    let daemon = "import os\nos.setuid(65534)\nprint(flush=True)\nwhile not os.path.exists('stop'): sum(range(9999))";
    let mut program = Background::start(sandbox.profiler().args(["standby", "--", "/usr/bin/python3", "-c", daemon]));
    program.line();
    let attached = Background::start(sandbox.profiler().args(["attach", &program.pid.to_string(), "-d", "0"]));
    sandbox.await_experiments(1, 2);
    sandbox.write("stop", "");
    program.finish().success();
    attached.finish().success();
}

#[test]
fn the_meeting_place_of_a_jobs_ranks_answers_only_its_own_user() {
    const ASK: &str = "import socket, sys
link = socket.socket(socket.AF_UNIX)
link.connect('\\0' + sys.argv[1])
print(link.makefile().readline(), end='')";
    let Some(sandbox) = open_sandbox() else { return };
    let job = [("PMI_RANK", "0"), ("PMI_SIZE", "2"), ("MPI_LOCALNRANKS", "2")];
    let mut launcher =
        Background::start(sandbox.profiler().envs(job).env("PMI_JOBID", sandbox.path("")).args(["--", "./steady"]));
    let address = variable_of_program(&mut launcher, "ROCPROFSYS_CAUSAL_RUN");

    // Other runs have such sockets too, so it goes by the launcher's descriptors.
    let descriptors = fs::read_dir(format!("/proc/{}/fd", launcher.pid)).unwrap();
    let held: Vec<_> = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()).collect();
    let sockets = String::from_utf8_lossy(&fs::read("/proc/net/unix").unwrap()).into_owned();
    let name = sockets.lines().find_map(|line| {
        let (fields, name) = line.split_once(" @")?;
        held.contains(&format!("socket:[{}]", fields.split_whitespace().last()?).into()).then_some(name)
    });
    let ask = |mut python: Command| run(python.args(["-c", ASK, name.unwrap()])).success().stdout;
    assert_eq!(ask(as_nobody(&sandbox, "python3")), "");
    assert!(ask(sandbox.command("python3")).contains(&address));
    sandbox.write("stop", "");
    launcher.finish().success();
}

#[test]
fn a_journal_that_another_user_left_is_not_used() {
    let Some(sandbox) = open_sandbox() else { return };
    share_output(&sandbox);
    let journal = sandbox.path("output/causal/experiments.journal");
    run(as_nobody(&sandbox, "touch").arg(&journal)).success();
    sandbox.profile(&[], "./steady", &["1"]).exits(1).says("belongs to another user");
    assert_eq!(journal.metadata().unwrap().len(), 0);
}

#[test]
fn the_program_looks_for_libraries_only_where_no_other_user_can_write() {
    let Some(sandbox) = open_sandbox() else { return };
    let mut profiler = sandbox.profiler();
    // An empty entry in a search path stands for the working directory.
    profiler.env("LD_LIBRARY_PATH", "").env("LD_PRELOAD", "");
    let printed = run(profiler.args(["--", "printenv", "LD_PRELOAD", "LD_LIBRARY_PATH"])).success().stdout;
    for path in printed.lines().flat_map(|line| line.split(':')) {
        assert!(path.starts_with('/'), "{printed}");
        run(as_nobody(&sandbox, "test").args(["-w", path])).exits(1);
    }
}

#[test]
fn libraries_are_not_loaded_from_where_another_user_could_put_them() {
    let sandbox = Sandbox::new();
    let planted = sandbox.path("data/rocprofsys-causal");
    fs::create_dir_all(&planted).unwrap();
    if geteuid().is_root() {
        chown(&planted, Some(NOBODY), None).unwrap();
    } else {
        fs::set_permissions(&planted, Permissions::from_mode(0o777)).unwrap();
    }
    let flags = run(sandbox.profiler().env("XDG_DATA_HOME", sandbox.path("data")).arg("flags")).success().stdout;
    assert!(flags.contains("/.local/share/rocprofsys-causal/lib") && !flags.contains("/data/"), "{flags}");
    assert_eq!(fs::read_dir(planted).unwrap().count(), 0);
}

/// Asserts that nothing came from the dynamic loader, and that the launcher gave `cause` and no other advice.
#[track_caller]
fn assert_left_out(finished: Finished, stdout: &str, cause: &str) {
    let finished = finished.success().says(cause);
    assert!(!finished.stderr.contains("ld.so") && !finished.stderr.contains("-n 20"), "{}", finished.stderr);
    assert_eq!(finished.stdout, stdout);
}

#[test]
fn a_program_that_is_started_as_another_user_keeps_only_the_users_own_preloads() {
    const WAYS: &str = "execv execvp execve execvpe execl execlp execle fexecve execveat SYS_execve SYS_execveat vfork \
        posix_spawn posix_spawnp system popen wordexp";
    let Some(sandbox) = open_sandbox() else { return };
    let (program, ways) = (sandbox.compile("cli/starter.c", &[]), WAYS.split_whitespace());
    let start = |words: &[&str]| {
        run(sandbox.profiler().env("LD_PRELOAD", "libm.so.6").args(words).arg(&program).args(ways.clone()))
    };
    let expected = "libm.so.6\n".repeat(ways.clone().count());
    assert_left_out(start(&["--"]), &expected, "change of user");
    let standby = start(&["standby", "--"]).success();
    assert_eq!((standby.stdout, standby.stderr), (expected, String::new()));
}

#[test]
fn so_does_one_that_the_usual_tools_start() {
    let Some(sandbox) = open_sandbox() else { return };
    let python = "import subprocess; subprocess.run(['echo', 'started'], user=65534)";
    let commands: [&[&str]; 5] = [
        &["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "echo", "started"],
        &["setpriv", "--reuid=65534", "--securebits=+no_setuid_fixup", "echo", "started"],
        &["runuser", "-u", "nobody", "echo", "started"],
        &["su", "nobody", "-s", "/bin/sh", "-c", "echo started"],
        &["/usr/bin/python3", "-c", python],
    ];
    for words in commands {
        assert_left_out(sandbox.profile(&["-r"], words[0], &words[1..]), "started\n", "change of user");
    }
    let go = sandbox.compile_go("harmless/confined.go");
    assert_left_out(sandbox.profile(&["-r"], go, &["other_user"]), "started\n <nil>\n", "change of user");
}

#[test]
fn one_that_a_static_program_starts_runs_clean_and_stays_out_of_the_run() {
    let Some(sandbox) = open_sandbox() else { return };
    let source =
        "#include <unistd.h>\nint main(int, char **words) { return setuid(65534) || execvp(words[1], words + 1); }";
    let program = sandbox.compile_with("c++", sandbox.write("become.cpp", source), "become", &["-static"]);
    let mut profiler = sandbox.profiler();
    profiler.env("XDG_DATA_HOME", sandbox.path("data")).arg("--").arg(program);
    let finished = run(profiler.args(["grep", "-c", "memfd", "/proc/self/maps"])).exits(1);
    assert!(finished.stdout == "0\n" && !finished.stderr.contains("ld.so"), "{finished:?}");
}

#[test]
fn a_program_runs_clean_where_the_library_is_gone_or_hidden() {
    let sandbox = Sandbox::new();
    let profile =
        |words: &[&str]| run(sandbox.profiler().env("XDG_DATA_HOME", sandbox.path("data")).arg("--").args(words));
    assert_left_out(profile(&["sh", "-c", "rm $LD_PRELOAD; env echo started"]), "started\n", "has been deleted");
    if run(sandbox.command("unshare").args(["-m", "true"])).status == 0 {
        let hide = "mount -t tmpfs none data; env echo started";
        assert_left_out(profile(&["unshare", "-m", "sh", "-c", hide]), "started\n", "is hidden");
    }
}

#[test]
fn a_program_for_another_c_library_is_not_given_ours() {
    let sandbox = Sandbox::new();
    let interpreter = sandbox.path("ld-musl-x86_64.so.1");
    std::os::unix::fs::symlink("/lib64/ld-linux-x86-64.so.2", &interpreter).unwrap();
    let source = sandbox.write("other.c", "#include <stdlib.h>\nint main(void) { return !!getenv(\"LD_PRELOAD\"); }");
    sandbox.compile_with("cc", source, "other", &[&format!("-Wl,--dynamic-linker={}", interpreter.display())]);
    fs::set_permissions(sandbox.write("script", "#! ./other\n"), Permissions::from_mode(0o755)).unwrap();
    for words in [&["./other"][..], &["./script"], &["PATH=/nowhere:", "other"]] {
        assert_left_out(sandbox.profile(&["-r"], "env", words), "", "for musl");
    }
    for program in ["./other", "./script"] {
        assert_left_out(sandbox.profile(&["-r"], program, &[]), "", "musl");
        assert_left_out(run(sandbox.profiler().args(["standby", "--", program])), "", "musl");
    }
}

#[test]
fn a_program_with_marks_starts_for_another_user() {
    let Some(sandbox) = open_sandbox() else { return };
    assert_eq!(run(as_nobody(&sandbox, "./steady").arg("1")).success().stderr, "");
}
