//! Whether this process may open perf events, and if not, why not.

use causal_engine::calibration::{self, Costs};
use nix::sys::{prctl, wait::waitpid};
use nix::unistd::{ForkResult, fork};
use std::io::{self, Read, Write};
use std::sync::LazyLock;

/// Whether sampling with perf events works here; if not, why not and what to do.
pub fn perf_status() -> Result<(), String> {
    measure_costs().map(drop)
}

/// What a sample costs, or why none can be taken.
pub(crate) fn measure_costs() -> Result<Costs, String> {
    let costs = if is_fatal() { Err(libc::EPERM) } else { calibration::measure() };
    costs.map_err(explain_refusal)
}

/// Whether a seccomp filter kills whoever opens a perf event, as systemd's `SystemCallFilter=` does by default.
fn is_fatal() -> bool {
    fn returns() -> bool {
        // SAFETY: the kernel refuses the null attributes.
        unsafe { perf_event_open_sys::perf_event_open(std::ptr::null_mut(), 0, -1, -1, 0) };
        true
    }
    static IS_FATAL: LazyLock<bool> = LazyLock::new(|| is_filtered() && !succeeds_in_a_child(returns).unwrap_or(true));
    *IS_FATAL
}

fn is_filtered() -> bool {
    let status = std::fs::read("/proc/self/status").unwrap_or_default();
    String::from_utf8_lossy(&status).lines().any(|line| line.split_whitespace().eq(["Seccomp:", "2"]))
}

/// A filter cannot be read without privilege, so a child tries `calls`, which only makes system calls. It answers through a pipe, because its status
/// is lost if `SIGCHLD` is ignored.
pub(crate) fn succeeds_in_a_child(calls: impl FnOnce() -> bool) -> io::Result<bool> {
    let (mut answers, mut answer) = io::pipe()?;
    // SAFETY: the child only makes system calls.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        // Its death must leave no core dump.
        let _ = prctl::set_dumpable(false);
        if calls() {
            let _ = answer.write_all(b"!");
        }
        // SAFETY: this ends the child without running the parent's exit handlers.
        unsafe { libc::_exit(0) }
    };
    drop(answer);
    let has_succeeded = answers.read_exact(&mut [0]).is_ok();
    let _ = waitpid(child, None);
    Ok(has_succeeded)
}

/// The value of `kernel.perf_event_paranoid`.
fn paranoid_level() -> Option<i32> {
    std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok()?.trim().parse().ok()
}

fn explain_refusal(errno: i32) -> String {
    let error = io::Error::from_raw_os_error(errno);
    match (errno, paranoid_level()) {
        (libc::EACCES | libc::EPERM, Some(level @ 3..)) => format!(
            "perf events are refused, because kernel.perf_event_paranoid is {level}; allow them with `sudo sysctl kernel.perf_event_paranoid=2`"
        ),
        (libc::EACCES | libc::EPERM | libc::ENOSYS, _) if is_filtered() => format!(
            "perf events are refused by a seccomp filter ({error}); allow perf_event_open in it, in a container with `--cap-add PERFMON`"
        ),
        (libc::ETIMEDOUT, _) => {
            "perf events open here but never fire, as in some sandboxes; use a kernel that implements them".into()
        }
        _ => format!(
            "perf events are refused ({error}); use a kernel with CONFIG_PERF_EVENTS and kernel.perf_event_paranoid at most 2"
        ),
    }
}
