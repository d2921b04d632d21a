//! What the timeline needs of the calling thread and of a runtime.

use super::moment::{Moment, Span};
use std::hash::Hash;

/// The calling thread, which has padded what it did before this call. Times are nanoseconds.
pub trait Host {
    /// Identifies a kernel, or a kind of copy.
    type Kernel: Copy + Eq + Hash;

    /// The present, on both clocks.
    fn moment(&self) -> Moment;
    /// The real one alone, which is quicker to read.
    fn real_ns(&self) -> i64 {
        self.moment().real_ns
    }
    /// Identifies the thread among those alive.
    fn thread(&self) -> usize;
    /// How many progress visits the thread has made.
    fn visits(&self) -> u64;
    /// The same for all threads of its process.
    fn visits_of_process(&self) -> u64;
    /// Changes whenever the experiment does.
    fn experiment(&self) -> u64;
    /// Whether the experiment is in slow motion.
    fn is_slowed(&self) -> bool;
    /// What its virtual clock reads at a real time.
    fn virtual_at(&self, real_ns: i64) -> i64;
    /// The reverse.
    fn real_at(&self, virtual_ns: i64) -> i64;
    /// The fraction of this kernel's time that the experiment removes.
    fn speedup(&self, kernel: Self::Kernel) -> f64;

    /// Says that the program's own call took `ns`. The rest of the thread's stay is the profiler's cost.
    fn called(&self, ns: i64);
    /// Gives time spent computing inside a runtime to the calling line. Returns what the experiment removes of it.
    fn host_work(&self, ns: i64) -> i64;
    /// Holds the thread until its virtual clock reads `virtual_ns`: asleep if it `has_waited`, and else on its core.
    fn resume_at(&self, virtual_ns: i64, has_waited: bool);
    /// Replaces the earliest virtual time at which the thread's progress visits count.
    fn hold_visits_until(&self, virtual_ns: i64);

    /// Says that a step of so many launches ends as the thread returns to the program.
    fn end_step(&self, launches: u64);

    /// Counts one run of a kernel.
    fn record_run(&self, kernel: Self::Kernel, ns: i64);
    /// Counts time for which a kernel kept this thread waiting.
    fn record_wait(&self, kernel: Self::Kernel, ns: i64);
    /// Puts a sentence in the report, once.
    fn warn(&self, text: &str);
    /// Withholds every gain, for this reason.
    fn withhold(&self, text: &str);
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
