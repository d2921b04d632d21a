//! What the command does when it cannot go on, for lack of memory or after a panic: it says so in one line, and lets the
//! profiled program have its run and its exit status.

use crate::signals::{self, Signals};
use causal_engine::os::allocator::Watched;
use std::ffi::{CString, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr};
use std::time::Duration;

/// The words of a command that has not been started, as `execvp` takes them.
static UNSTARTED: AtomicPtr<*const c_char> = AtomicPtr::new(std::ptr::null_mut());
static SIGNALS: OnceLock<Signals> = OnceLock::new();
/// The ID of the program while it runs, or 0.
static RUNNING: AtomicI32 = AtomicI32::new(0);
/// The status to exit with otherwise.
static STATUS: AtomicI32 = AtomicI32::new(1);

#[global_allocator]
static ALLOCATOR: Watched = Watched(|| give_up("out of memory; free some, or raise the limit (ulimit -v)"));

/// Has a panic in any thread end in [`give_up`].
pub fn catch_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let cause = crate::output::plain_lines(panic.payload_as_str().unwrap_or("a panic")).replace('\n', " ");
        give_up(&format!("{cause}, at {place}; unless memory is short, please report that as a bug"));
    }));
}

/// Notes the command that is to be profiled.
pub fn intends(command: &[OsString]) {
    let words = command.iter().flat_map(|word| CString::new(word.as_bytes())).map(|word| word.into_raw().cast_const());
    UNSTARTED.store(words.chain([std::ptr::null()]).collect::<Vec<_>>().leak().as_mut_ptr(), SeqCst);
}

/// [Takes the signals over](Signals::take_over), and notes what the launcher inherited.
pub fn take_signals() -> std::io::Result<Signals> {
    Signals::take_over().inspect(|&signals| _ = SIGNALS.set(signals))
}

/// Notes that the program has been started.
pub fn started(process: u32) {
    RUNNING.store(process.cast_signed(), SeqCst);
    UNSTARTED.store(std::ptr::null_mut(), SeqCst);
}

/// Notes how it ended, before it is reaped. The first failure of a series stands.
fn ended(status: u8) {
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    if !HAS_FAILED.fetch_or(status != 0, SeqCst) {
        STATUS.store(status.into(), SeqCst);
    }
    RUNNING.store(0, SeqCst);
}

/// Says why, without allocating, and ends as the program does.
pub fn give_up(cause: &str) -> ! {
    static GIVEN_UP: AtomicBool = AtomicBool::new(false);
    while GIVEN_UP.swap(true, SeqCst) {
        std::thread::sleep(Duration::MAX);
    }
    let (command, running) = (UNSTARTED.load(SeqCst), RUNNING.load(SeqCst));
    let outcome = if command.is_null() && running == 0 { "\n" } else { ". The program runs without the profiler\n" };
    let line = ["rocprofsys-causal: error: ", cause, outcome].map(|part| std::io::IoSlice::new(part.as_bytes()));
    // SAFETY: an `IoSlice` is an `iovec`, and the command is a list of C strings that is never freed.
    unsafe {
        libc::writev(libc::STDERR_FILENO, line.as_ptr().cast(), 3);
        if !command.is_null() {
            SIGNALS.get().map(|signals| signals.restore());
            libc::execvp(*command, command);
        }
        if let Some(signals) = SIGNALS.get().filter(|_| running != 0) {
            see_out(running.cast_unsigned(), *signals);
        }
        libc::_exit(STATUS.load(SeqCst))
    }
}

/// Waits for the child in a launcher that has failed, and passes on the signals that no terminal sent. Allocates nothing.
fn see_out(child: u32, signals: Signals) {
    while ending(child).is_none() {
        let signal = signals.next(Duration::from_millis(50));
        if let Some(signal) = signal.filter(|signal| signal.number != libc::SIGCHLD && !signal.from_kernel) {
            signals::send(child, signal.number);
        }
    }
}

/// The status of a child that has ended, and whether a signal killed it. It is left to be reaped.
pub fn ending(child: u32) -> Option<(u8, bool)> {
    let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: zeroes are a valid `siginfo_t`, and the call fills it in for a child or leaves it so.
    let (result, process, code, number) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        (libc::waitid(libc::P_PID, child, &mut info, flags), info.si_pid(), info.si_code, info.si_status())
    };
    if result != 0 {
        return Some((1, false));
    }
    let was_killed = code != libc::CLD_EXITED;
    let status = (if was_killed { 128 + number } else { number }) as u8;
    (process != 0).then_some((status, was_killed)).inspect(|_| ended(status))
}
