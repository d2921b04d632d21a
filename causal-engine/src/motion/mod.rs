//! Slow motion: the whole policy of the instrument.
//!
//! Everything takes `k` times as long, except the target, which takes `k × (1 − speedup)` times as long. Each thread
//! does that alone, with a [`Brake`] that is told what happened and says how long to spin or to sleep. Nothing here
//! reads a clock, makes a system call or has a global, so a simulation drives the same code as a real thread.

#![forbid(unsafe_code)]

mod answers;
mod brake;
mod calendar;
mod experiment;
mod habits;
mod pace;
mod polls;
mod recent;
mod schedule;
mod sleeps;
mod stretch;
mod ticks;
mod wait;

pub use brake::{Brake, Totals};
pub use calendar::Calendar;
pub use experiment::Experiment;
pub use pace::{Drag, NOTICE, Pace};
pub use schedule::{Expiries, Moment, Schedule};
pub use sleeps::{BESIDE, Sleep};
pub use stretch::{Evidence, Grain, Kind, Sample, Shares, Site, Verdict};
pub use ticks::Ticks;
pub use wait::{Ending, Expiry, Outcome, Wait};
