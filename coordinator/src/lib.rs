//! Reads debug info, chooses experiments and writes the journal.
//!
//! It lives in the launcher, outside the profiled processes, and trusts nothing that they put in shared memory.

pub mod cluster;
pub mod config;
mod perf_access;
pub mod planner;
mod profiler;
mod run;
pub mod standby;
pub mod symbols;

pub use perf_access::perf_status;
pub use profiler::{Error, Profiler};
pub use run::{Observer, Outcome, Run, Status, Stopper, check_places};
