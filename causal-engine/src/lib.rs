//! The part of the profiler that runs inside the profiled process.

pub mod device;
