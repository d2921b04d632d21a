//! Wrappers of the C library's functions that wait, wake, or touch what the engine uses.

mod conditions;
mod confinement;
mod cpu_clocks;
mod descriptors;
mod endings;
mod exec_lists;
pub mod glibc_mutex;
mod io;
mod jumps;
mod locks;
mod not_due;
mod polling;
mod processes;
mod signals;
mod sleeps;
mod stdio;
mod syscall;
mod threads;
pub mod uring;
