//! Wrappers of the C library's functions that wait, wake, or touch what the engine uses.

pub mod clocks;
mod conditions;
pub mod confinement;
mod cpu_clocks;
mod descriptors;
mod endings;
mod exec_lists;
pub mod glibc_mutex;
mod io;
mod jumps;
mod limits;
mod locks;
mod missed_signals;
mod not_due;
mod polling;
mod processes;
mod raw;
mod signals;
mod sleeps;
mod socket_timeouts;
mod stdio;
pub mod syscall;
mod threads;
mod time_limits;
mod timed_syscalls;
mod timers;
pub mod uring;
