//! What `/proc` shows of the memory and the namespaces of a process that the profiler did not start.

pub mod maps;
pub mod namespaces;
