//! Reads and writes profiles, estimates gains, ranks them and renders reports.
#![forbid(unsafe_code)]

pub mod record;
pub mod report;
