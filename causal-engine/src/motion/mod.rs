//! Slow motion: the whole policy of the instrument.
//!
//! Everything takes `k` times as long, except the target, which takes `k × (1 − speedup)` times as long. Each thread
//! does that alone, with a [`Brake`] that is told what happened and says how long to spin or to sleep. Nothing here
//! reads a clock, makes a system call or has a global, so a simulation drives the same code as a real thread.

#![forbid(unsafe_code)]

mod alarms;
mod answers;
mod brake;
mod delays;
mod experiment;
mod habits;
mod polls;
mod recent;
mod stretch;
mod timers;
mod wait;

pub use alarms::Purpose;
pub use brake::{Brake, Totals};
pub use experiment::Experiment;
pub use stretch::{Evidence, Grain, Kind, Sample, Shares, Site, Verdict};
pub use wait::{Ending, Outcome, Wait};
