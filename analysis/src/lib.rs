//! Reads and writes profiles, estimates gains, ranks them and renders reports.
#![forbid(unsafe_code)]

pub mod compare;
pub mod estimate;
pub mod export;
pub mod journal;
mod marks;
pub mod read;
pub mod record;
pub mod render;
pub mod report;
pub mod words;
