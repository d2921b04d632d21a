//! Reads debug info, chooses experiments and writes the journal.
//!
//! It lives in the launcher, outside the profiled processes, and trusts nothing that they put in shared memory.
//! A [`schedule`] decides what happens when, and asks a [`planner`] what to try. It reaches the program only through the questions of the
//! [`protocol`], which this machine's `host` answers, and those of a [`cluster`] too. A [`Run`] joins them.

pub mod cluster;
pub mod config;
mod displaced;
mod error;
mod host;
mod perf_access;
pub mod planner;
mod process;
mod profiler;
pub mod protocol;
mod run;
pub mod schedule;
pub mod standby;
pub mod symbols;
pub mod traces;
pub mod tracks;

pub use error::Error;
pub use host::{Stopper, check_places};
pub use perf_access::perf_status;
pub use profiler::Profiler;
pub use run::{Observer, Outcome, Run, Status};
