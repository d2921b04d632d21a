//! Reads debug info, chooses experiments and writes the journal.
//!
//! It lives in the launcher, outside the profiled processes, and trusts nothing that they put in shared memory.

pub mod breakpoints;
pub mod config;
pub mod planner;
mod profiler;
mod run;
pub mod symbols;

pub use profiler::{Error, Profiler, perf_status};
pub use run::{Observer, Outcome, Run, Status, Stopper};
