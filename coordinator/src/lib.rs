//! Reads debug info, chooses experiments and writes the journal.

pub mod config;
pub mod planner;
