//! The planner and the estimator together, on seeded simulations of programs whose gains are known.
//!
//! With `--nocapture`, the tests of `honesty` print the figures in docs/statistics.md.

mod carry_over;
mod curves;
mod headroom;
mod honesty;
mod planning;
mod programs;
mod regions;
mod simulation;
mod tails;
mod threads;
