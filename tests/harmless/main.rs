//! A program behaves under the profiler as it does alone, and is profiled wherever its work is.

#[path = "../common/mod.rs"]
mod common;

mod calls;
mod clock;
mod confined;
mod limits;
mod lives;
mod mutexes;
mod neighbours;
mod places;
mod schedulers;
mod signals;
mod software;
mod trial;
mod waits;
