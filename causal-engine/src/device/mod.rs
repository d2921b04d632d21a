//! The virtual timeline of devices, which cannot be paused.
//!
//! A device runs at its real speed whatever the experiment. Each kernel or copy is replayed in virtual time once its
//! real start and end are known, and a thread that waits for it has its clock set to the replayed end: it idles if its
//! clock is earlier, and earns the difference if it is later.
//!
//! Nothing here knows a vendor or the operating system. Clocks come in through [`Host`], durations through [`Timer`].

#![forbid(unsafe_code)]

mod clock;
mod launch;
mod ledger;
mod moment;
mod polls;
mod queue;
mod replay;
#[cfg(test)]
mod tests;
mod timeline;
mod tracker;

pub use clock::DeviceClock;
pub use launch::{Launch, Work};
pub use moment::{Moment, Span};
pub use queue::{Discipline, QueueKey};
pub use timeline::{Awaited, Timeline};
pub use tracker::{Books, Tracker};

use std::hash::Hash;

/// The calling thread's side of the delay ledger. Times are nanoseconds.
pub trait Host {
    /// Identifies a kernel, or a kind of copy.
    type Kernel: Copy + Eq + Hash;

    /// The present, on both clocks.
    fn moment(&self) -> Moment;
    /// Identifies the thread among those alive.
    fn thread(&self) -> usize;
    /// How many progress visits the thread has made.
    fn visits(&self) -> u64;
    /// Changes whenever the experiment does.
    fn epoch(&self) -> u64;
    /// The fraction of this kernel's time that the experiment removes.
    fn speedup(&self, kernel: Self::Kernel) -> f64;

    /// Pays what the thread owes.
    fn settle(&self);
    /// Notes that the thread has given the device work. Nothing that it earns later can make that earlier.
    fn launched(&self);
    /// The same for a wait that has ended. What the thread has come to owe meanwhile, it pays by sleeping.
    fn waited(&self);
    /// Sets the virtual clock back.
    fn earn(&self, ns: i64);
    /// The same, for time that the profiler itself took.
    fn charge_own_cost(&self, ns: i64);
    /// Lets both clocks run until the virtual one reads `virtual_ns`.
    fn idle_until(&self, virtual_ns: i64);
    /// Runs a wait while earning at the experiment's rate, so that other threads pause during it, not after.
    fn earn_during<R>(&self, wait: impl FnOnce() -> R) -> R;
    /// Gives time spent computing inside a runtime to the calling line.
    fn host_work(&self, ns: i64);
    /// Replaces the earliest virtual time at which the thread's progress visits count.
    fn hold_visits_until(&self, virtual_ns: i64);

    /// Counts one run of a kernel.
    fn record_run(&self, kernel: Self::Kernel, ns: i64);
    /// Counts time for which a kernel kept this thread waiting.
    fn record_wait(&self, kernel: Self::Kernel, ns: i64);
    /// Puts a sentence in the report, once.
    fn warn(&self, text: &str);
}

/// Reads a runtime's own timestamps, without ever waiting for the device.
pub trait Timer {
    /// The runtime's events around one piece of work.
    type Probe;

    /// How far the work has come.
    fn read(&mut self, probe: &Self::Probe, host: &impl Host) -> Reading;
    /// Gives the events back.
    fn release(&mut self, probe: Self::Probe);
}

/// What a [`Timer`] knows about a piece of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// It has not finished.
    Pending,
    /// It ran during this span of the host's real clock.
    Done(Span),
    /// Its times will never be known.
    Lost,
}
