//! Counts visits to an address with the processor's debug registers, so that the program needs no annotation.
//!
//! The events are opened from outside, so no descriptor enters the program, and they send it no signal.

mod costs;

pub use costs::{hit_cost, neighbourhood, slows_neighbours};

use crate::perf_access;
use nix::errno::Errno;
use perf_event_open_sys::bindings as perf;
use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;

/// Why visits cannot be counted.
#[derive(Debug, thiserror::Error)]
pub enum BreakpointError {
    /// The thread's debug registers are taken.
    #[error(
        "the processor has four breakpoints for each thread, and all are in use; \
         give fewer --progress points, and detach any debugger"
    )]
    NoneLeft,
    /// The thread ended first.
    #[error("thread {0} ended before its breakpoint was set")]
    ThreadGone(i32),
    /// The kernel's policy forbids it.
    #[error("the kernel refused a breakpoint ({errno}): {}", remedy(*.paranoid))]
    Refused {
        /// The kernel's answer.
        errno: Errno,
        /// The value of `kernel.perf_event_paranoid`.
        paranoid: Option<i32>,
    },
    /// The profiler has too many files open.
    #[error("no descriptor is left for a breakpoint; raise the limit with `ulimit -n`")]
    NoDescriptor,
    /// The kernel or the hypervisor has no breakpoint events.
    #[error("this machine has no hardware breakpoints ({0}); mark progress in the source, or use -e")]
    Unsupported(Errno),
}

fn remedy(paranoid: Option<i32>) -> String {
    match paranoid {
        Some(level) if level > 2 => {
            format!("kernel.perf_event_paranoid is {level}; run `sysctl kernel.perf_event_paranoid=2`")
        }
        _ => "a seccomp filter blocks perf_event_open, or the program runs as another user; \
              allow that call (Docker: --cap-add PERFMON), or mark progress in the source"
            .into(),
    }
}

impl BreakpointError {
    fn new(errno: Errno, thread: i32) -> Self {
        match errno {
            Errno::ENOSPC => Self::NoneLeft,
            Errno::ESRCH => Self::ThreadGone(thread),
            Errno::EMFILE | Errno::ENFILE => Self::NoDescriptor,
            Errno::EACCES | Errno::EPERM | Errno::ENOSYS => {
                Self::Refused { errno, paranoid: perf_access::paranoid_level() }
            }
            _ => Self::Unsupported(errno),
        }
    }
}

/// A counter of the executions of one instruction. Dropping it removes the breakpoint.
#[derive(Debug)]
pub struct Breakpoint(File);

impl Breakpoint {
    /// Watches a thread (0 is the caller), and the threads and children that it starts from now on, until they exec.
    pub fn attach(thread: i32, runtime_address: u64) -> Result<Self, BreakpointError> {
        if perf_access::is_fatal() {
            return Err(BreakpointError::new(Errno::EPERM, thread));
        }
        let mut event = perf::perf_event_attr {
            type_: perf::PERF_TYPE_BREAKPOINT,
            size: size_of::<perf::perf_event_attr>() as u32,
            bp_type: perf::HW_BREAKPOINT_X,
            ..Default::default()
        };
        event.__bindgen_anon_3.bp_addr = runtime_address;
        // perf_event_open(2) requires this length of an execution breakpoint.
        event.__bindgen_anon_4.bp_len = size_of::<libc::c_long>() as u64;
        event.set_inherit(1);
        event.set_remove_on_exec(1);
        event.set_exclude_kernel(1);
        event.set_exclude_hv(1);
        let (any_cpu, no_group, flags) = (-1, -1, perf::PERF_FLAG_FD_CLOEXEC.into());
        // SAFETY: `event` is initialised and states its own size.
        let descriptor = unsafe { perf_event_open_sys::perf_event_open(&mut event, thread, any_cpu, no_group, flags) };
        let descriptor = Errno::result(descriptor).map_err(|errno| BreakpointError::new(errno, thread))?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(Self(unsafe { File::from_raw_fd(descriptor) }))
    }

    /// Visits so far, those of threads and children that have ended included.
    pub fn count(&self) -> u64 {
        let mut count = [0; 8];
        (&self.0).read_exact(&mut count).map_or(0, |()| u64::from_ne_bytes(count))
    }
}
