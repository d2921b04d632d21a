//! The memory that the coordinator and every process of a run share.
//!
//! Everything in it is an atomic for which zero is a valid start and any value is safe, and nothing in it is a lock:
//! a process may be killed at any instruction, or scribble over all of it.

mod delay;
mod experiment;
mod mapping;
mod members;
mod ring;
mod table;
mod tallies;

pub use delay::{Delay, Ramp};
pub use experiment::{Experiment, MAX_RANGES, Round};
pub use mapping::{ADDRESS_VARIABLE, Mapping, attach};
pub use members::{Channels, Processes, Suspect, Suspects};
pub use ring::{Cursor, Ring};
pub use table::{Entry, Table, TextArena};
pub use tallies::{Activity, Frame, KernelTally, Module, Note, NoteKind, Point, SampleHeader, Stamp};

use crate::Nanos;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// Frames kept of each sample, innermost first.
pub const SAMPLE_FRAMES: usize = 60;
/// Progress points in one run.
pub const MAX_POINTS: usize = 1024;

/// The whole shared region.
#[repr(C)]
pub struct Shared {
    /// Tells this run and this layout from any other.
    identity: AtomicU64,
    /// What the coordinator asks for.
    pub settings: Settings,
    after_settings: AtomicU64,
    /// The global side of the ledger.
    pub delay: Delay,
    after_delay: AtomicU64,
    /// The experiment in force.
    pub experiment: Experiment,
    /// Totals over all processes.
    pub counters: Counters,
    after_counters: AtomicU64,
    /// The processes that joined.
    pub processes: Processes,
    /// Threads that block where no wrapper sees it.
    pub suspects: Suspects,
    /// The pipes and sockets that profiled processes use.
    pub channels: Channels,
    /// Executables and libraries, keyed by [`Module::key`].
    pub modules: Table<Module, 2048, 4096>,
    /// Progress points.
    pub points: Table<Point, MAX_POINTS, 2048>,
    /// Device kernels and copies.
    pub kernels: Table<KernelTally, 4096, 8192>,
    /// Warnings, names, annotations and hit counts.
    pub notes: Table<Note, 16384, 32768>,
    after_tables: AtomicU64,
    /// A [`SampleHeader`], then its [`Frame`]s.
    pub samples: Ring<{ SampleHeader::WORDS + SAMPLE_FRAMES }, 4096>,
    /// [`Stamp`]s.
    pub stamps: Ring<{ Stamp::WORDS }, 8192>,
    after_rings: AtomicU64,
    /// The names in all tables.
    pub text: TextArena,
}

/// Written by the coordinator.
#[repr(C, align(64))]
pub struct Settings {
    /// The mean sampling period.
    pub period: AtomicU64,
    /// Non-zero if threads should sample with perf events.
    pub use_perf: AtomicU64,
    /// What a sample costs outside its handler.
    pub sample_cost: AtomicU64,
    /// How much less than the programmed period a thread runs between two samples.
    pub sample_lead: AtomicU64,
    /// What perf events add to putting a thread on a core.
    pub switch_cost: AtomicU64,
    /// The kernel's tick, at which CPU-time timers fire.
    pub tick: AtomicU64,
    /// A bit for each [`Runtime`] whose events are progress points.
    pub automatic: AtomicU64,
    /// Non-zero if a new program must wait until the coordinator has set breakpoints in it.
    pub breakpoints: AtomicU64,
}

/// A runtime that supplies progress points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// ROCTx marks and ranges.
    Roctx = 1,
    /// Kokkos Tools.
    Kokkos = 2,
    /// OpenMP's tool interface.
    Ompt = 4,
    /// MPI collectives.
    Mpi = 8,
}

/// Written by the processes.
#[repr(C, align(64))]
pub struct Counters {
    /// Changes whenever the coordinator should wake. A futex.
    pub doorbell: AtomicU32,
    /// Processes that joined.
    pub processes: AtomicU64,
    /// Threads that were profiled.
    pub threads: AtomicU64,
    /// Threads that wanted a perf event and got the timer.
    pub threads_on_timer: AtomicU64,
    /// Threads that got neither, or no memory.
    pub threads_unsampled: AtomicU64,
    /// Times that a thread blocked.
    pub waits: AtomicU64,
    /// Those that no wrapper saw.
    pub guessed_waits: AtomicU64,
    /// Waits and spins that a peer ended, and threads that ended.
    pub handoffs: AtomicU64,
    /// Time for which threads were preempted.
    pub queued: AtomicU64,
    /// Time in waits for a lock that were too brief to count as handoffs.
    pub clashing: AtomicU64,
    /// Names that did not fit their table.
    pub dropped_names: AtomicU64,
    /// When a profiled process last sent a signal, or exited and so sent `SIGCHLD`.
    pub last_signal: AtomicU64,
    /// Calls that paused experiments.
    pub pauses: AtomicU64,
    /// Calls that resumed them.
    pub resumes: AtomicU64,
}

impl Shared {
    /// Words that keep their value for the whole run, unless a stray write runs over them.
    fn guards(&self) -> [&AtomicU64; 6] {
        [
            &self.identity,
            &self.after_settings,
            &self.after_delay,
            &self.after_counters,
            &self.after_tables,
            &self.after_rings,
        ]
    }

    /// Finds or adds the entry of `table` that has `key`, and counts it if there is no room.
    pub fn intern<T, const N: usize, const SLOTS: usize>(
        &self,
        table: &Table<T, N, SLOTS>,
        key: u64,
        name: &[&[u8]],
        prepare: impl FnOnce(&T),
    ) -> Option<usize> {
        let index = table.find(key).or_else(|| table.insert(key, &self.text, name, prepare));
        if index.is_none() {
            self.counters.dropped_names.fetch_add(1, Relaxed);
        }
        index
    }

    /// Wakes the coordinator.
    pub fn ring_doorbell(&self) {
        self.counters.doorbell.fetch_add(1, Relaxed);
        crate::os::futex_wake(&self.counters.doorbell);
    }

    /// Sleeps for `time`, or until the doorbell's value is no longer `seen`.
    pub fn await_doorbell(&self, seen: u32, time: Nanos) {
        crate::os::futex_wait(&self.counters.doorbell, seen, time);
    }
}
