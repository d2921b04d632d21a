//! Reads debug info, chooses experiments and writes the journal.

pub mod breakpoints;
pub mod config;
pub mod planner;
pub mod symbols;
