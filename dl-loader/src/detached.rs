//! Starts a coordinator for a program that was given this library by hand, with no launcher.
//!
//! The program must not be able to tell. The coordinator is an orphaned grandchild, and the child in between is cloned
//! with no exit signal, which hides it from SIGCHLD and from `wait`. Plain system calls stand in for libc's functions,
//! which this library wraps, and for `fork`, which would run the program's own handlers.

use causal_engine::os::{self, recovery};
use causal_engine::{MILLISECOND, Nanos, SECOND};
use libc::{c_char, c_int, c_long, syscall};
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, io, mem, ptr};

const COORDINATOR: &str = "rocprofsys-causal";
const SUBCOMMAND: &CStr = c"coordinate-detached";

/// How long an exiting program waits for its results to be written.
const EXIT_PATIENCE: Nanos = 30 * SECOND;

/// The PIDs of the process that started the coordinator, and of the coordinator.
static STARTED: OnceLock<(u32, c_int)> = OnceLock::new();

/// Starts the coordinator, and returns the value for `ROCPROFSYS_CAUSAL_RUN`. If there is none, stderr has been told why.
pub fn start() -> Option<CString> {
    // SAFETY: the location of errno is valid for the life of the thread.
    let errno = unsafe { *libc::__errno_location() };
    let run = launch().unwrap_or_else(|cause| {
        let message = format!("{COORDINATOR}: warning: not profiling: {cause}\n");
        // SAFETY: the pointer and length are those of the message.
        unsafe { syscall(libc::SYS_write, libc::STDERR_FILENO, message.as_ptr(), message.len()) };
        None
    });
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
    run
}

/// `None` if the coordinator declined, in which case it has spoken for itself.
fn launch() -> io::Result<Option<CString>> {
    let executable = find_coordinator().ok_or_else(|| {
        io::Error::other(format!(
            "found no {COORDINATOR} in the bin folder beside this library, or on PATH; add it there"
        ))
    })?;
    let executable = CString::new(executable.into_os_string().into_vec())?;
    let pid = CString::new(std::process::id().to_string())?;
    let variables = env::vars_os().filter(|(name, _)| name != "LD_PRELOAD");
    let variables: Vec<_> =
        variables.flat_map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat())).collect();
    let arguments = [executable.as_ptr(), SUBCOMMAND.as_ptr(), pid.as_ptr(), ptr::null()];
    let environment: Vec<_> = variables.iter().map(|variable| variable.as_ptr()).chain([ptr::null()]).collect();

    let answer = spawn_orphan(&arguments, &environment)?;
    let answer = String::from_utf8_lossy(&answer);
    let Some((coordinator, run)) = answer.strip_suffix('\n').and_then(|line| line.split_once(' ')) else {
        return Ok(None);
    };
    if STARTED.set((std::process::id(), coordinator.parse().map_err(io::Error::other)?)).is_ok() {
        // SAFETY: the function takes no arguments and does not unwind.
        unsafe { libc::atexit(await_results) };
    }
    Ok(Some(CString::new(run)?))
}

/// The one that was installed with this library comes first, since they must be of the same build.
fn find_coordinator() -> Option<PathBuf> {
    // SAFETY: all zeros is a valid `Dl_info`, and on success its name is a string that lives as long as this library.
    let library = unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        (libc::dladdr(start as *const _, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))
    };
    let library = library.and_then(|name| Path::new(OsStr::from_bytes(name.to_bytes())).canonicalize().ok());
    let beside = library.and_then(|library| Some(library.parent()?.parent()?.join("bin")));
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = beside.into_iter().chain(env::split_paths(&path).filter(|folder| folder.is_absolute()));
    folders.map(|folder| folder.join(COORDINATOR)).find(|candidate| candidate.is_file())
}

/// Runs a command in a session of its own, and returns what it writes until it ends a line or closes its stdout.
/// Both lists end with a null pointer.
fn spawn_orphan(arguments: &[*const c_char], environment: &[*const c_char]) -> io::Result<Vec<u8>> {
    let mut ends: [c_int; 2] = [0; 2];
    // SAFETY: the array has room for both descriptors.
    retry(|| unsafe { syscall(libc::SYS_pipe2, ends.as_mut_ptr(), libc::O_CLOEXEC) })?;
    let [reader, writer] = ends;

    // SAFETY: the copies make only system calls, on memory prepared above, and never return.
    let child = retry(|| unsafe {
        let child = fork(0);
        if child == 0 {
            syscall(libc::SYS_setsid);
            if fork(libc::SIGCHLD) == 0 {
                keep_only_output(writer);
                syscall(libc::SYS_execve, arguments[0], arguments.as_ptr(), environment.as_ptr());
                let message = c"rocprofsys-causal: warning: not profiling: cannot execute rocprofsys-causal\n";
                syscall(libc::SYS_write, libc::STDERR_FILENO, message.as_ptr(), message.count_bytes());
            }
            syscall(libc::SYS_exit_group, 0);
        }
        child
    });
    close(writer);

    let mut answer = Vec::new();
    if let Ok(child) = child {
        // SAFETY: neither a status nor a usage is asked for.
        let _ = retry(|| unsafe { syscall(libc::SYS_wait4, child, 0usize, libc::__WCLONE, 0usize) });
        let mut buffer = [0u8; 256];
        while !answer.ends_with(b"\n") {
            // SAFETY: the pointer and length are those of the buffer.
            match retry(|| unsafe { syscall(libc::SYS_read, reader, buffer.as_mut_ptr(), buffer.len()) }) {
                Ok(length @ 1..) => answer.extend(&buffer[..length as usize]),
                _ => break,
            }
        }
    }
    close(reader);
    child.map(|_| answer)
}

/// Leaves a process with no input, `output` as stdout, and stderr, so that it holds none of the program's pipes open.
///
/// # Safety
/// Nothing in the process may use any other descriptor again.
unsafe fn keep_only_output(output: c_int) {
    // SAFETY: the caller gives up the descriptors, and the path is a string.
    unsafe {
        // The program may have been started with 0 or 1 closed, and then `output` is one of them.
        let moved = syscall(libc::SYS_fcntl, output, libc::F_DUPFD, 3);
        syscall(libc::SYS_dup2, moved, libc::STDOUT_FILENO);
        syscall(libc::SYS_close, libc::STDIN_FILENO);
        syscall(libc::SYS_open, c"/dev/null".as_ptr(), libc::O_RDONLY);
        syscall(libc::SYS_close, moved);
        // Linux 5.9 brought this call.
        if syscall(libc::SYS_close_range, 3, u32::MAX, 0) != 0 {
            (3..os::soft_limit(libc::RLIMIT_NOFILE).min(1 << 20)).for_each(|fd| _ = syscall(libc::SYS_close, fd));
        }
    }
}

/// Ends the run and waits for its results, so that whoever started the program finds them complete.
extern "C" fn await_results() {
    let Some(&(_, coordinator)) = STARTED.get().filter(|(first, _)| *first == std::process::id()) else { return };
    // A process that has stood down may be forbidden these calls.
    if causal_engine::run::shared().is_none() {
        return;
    }
    // SAFETY: all zeros is a valid `siginfo_t`, and each pointer is to a live local.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        let peek = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        // With children left, as a daemon leaves one, the run goes on until they have ended too.
        if syscall(libc::SYS_waitid, libc::P_ALL, 0, &raw mut info, peek, 0usize) == 0 {
            return;
        }
        flush_stdout();
        // SIGURG is ignored by default, so it is harmless if the PID has passed to another process.
        if syscall(libc::SYS_kill, coordinator, libc::SIGURG) == 0 {
            let give_up = os::now() + EXIT_PATIENCE;
            while recovery::guarded(|| is_running(coordinator)) == Some(true) && os::now() < give_up {
                os::sleep(2 * MILLISECOND);
            }
        }
    }
}

/// One that has ended has no executable, even if nobody has waited for it.
fn is_running(process: c_int) -> bool {
    std::fs::read_link(format!("/proc/{process}/exe")).is_ok()
}

/// `exit` would do this only after the report, which would then cut the program's last line in two.
fn flush_stdout() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
        fn ftrylockfile(stream: *mut libc::FILE) -> c_int;
        fn funlockfile(stream: *mut libc::FILE);
    }
    // SAFETY: glibc's standard streams stay valid even when closed, and the lock is released only if it was taken.
    unsafe {
        if ftrylockfile(stdout) == 0 {
            libc::fflush(stdout);
            funlockfile(stdout);
        }
    }
}

fn close(descriptor: c_int) {
    // SAFETY: only descriptors that this module opened are passed.
    unsafe { syscall(libc::SYS_close, descriptor) };
}

fn retry(mut call: impl FnMut() -> c_long) -> io::Result<c_long> {
    loop {
        match (call(), io::Error::last_os_error()) {
            (-1, error) if error.kind() == io::ErrorKind::Interrupted => {}
            (-1, error) => return Err(error),
            (result, _) => return Ok(result),
        }
    }
}

/// A fork whose child announces its end with `exit_signal`, or with none if that is 0.
///
/// # Safety
/// libc does not know of the child, which may only make system calls.
unsafe fn fork(exit_signal: c_int) -> c_long {
    // SAFETY: with no flags, stack or thread IDs, the child gets a private copy of everything.
    unsafe { syscall(libc::SYS_clone, c_long::from(exit_signal), 0usize, 0usize, 0usize, 0usize) }
}
