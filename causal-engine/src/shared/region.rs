//! The layout of the shared memory.

use super::board::Board;
use super::clock::Clock;
use super::crews::{CREWS, Crew};
use super::job::Job;
use super::members::{Channels, Processes, Suspects, Threads};
use super::probes::Probes;
use super::requests::Requests;
use super::ring::Ring;
use super::roles::{MAX_ROLES, Role};
use super::shares::ShareTable;
use super::table::{Table, TextArena};
use super::tallies::{KernelTally, Module, Note, Point, Progress};
use super::wakes::Wakes;
use crate::motion::Grain;
use crate::{Nanos, os};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// Progress points in one run.
pub const MAX_POINTS: usize = 1024;

/// Names of kernels and copies, and their tallies.
pub const MAX_TALLIES: usize = 8192;

pub(super) const SIZE: usize = size_of::<Shared>();

/// A loader from another release must not mistake the layout for its own.
pub(super) fn identity(token: u64) -> u64 {
    crate::digest(token ^ SIZE as u64, env!("CARGO_PKG_VERSION").as_bytes())
}

/// The whole shared region.
#[repr(C)]
pub struct Shared {
    /// Tells this run and this layout from any other.
    pub(super) identity: AtomicU64,
    /// What the coordinator asks for.
    pub settings: Settings,
    after_settings: AtomicU64,
    /// The program's clock.
    pub clock: Clock,
    /// The experiment in force.
    pub board: Board,
    after_board: AtomicU64,
    /// The target's share of each kind of stretch: in the ranks that are sped up, and in the others.
    pub shares: [ShareTable; 2],
    /// When threads were woken, and which cores are free.
    pub wakes: Wakes,
    /// Totals over all processes.
    pub counters: Counters,
    /// The work of a program that marks no progress.
    pub crews: [Crew; CREWS],
    after_counters: AtomicU64,
    /// Hard limits on CPU time that were set in the run: the kernel's above the program's, by the former.
    pub cpu_limits: [AtomicU64; 64],
    /// The processes that joined.
    pub processes: Processes,
    /// The threads that the engine knows.
    pub threads: Threads,
    /// Threads that block where no wrapper sees it.
    pub suspects: Suspects,
    /// The pipes and sockets that profiled processes use.
    pub channels: Channels,
    /// Executables and libraries, keyed by [`Module::key`].
    pub modules: Table<Module, 2048, 4096>,
    /// What threads are for.
    pub roles: Table<Role, MAX_ROLES, 2048>,
    /// Progress points.
    pub points: Table<Point, MAX_POINTS, 2048>,
    /// Device kernels and copies.
    pub kernels: Table<KernelTally, MAX_TALLIES, 16384>,
    /// Python's code objects, each named by its file and its own name, with its first line.
    pub python_code: Table<AtomicU32, 32768, 65536>,
    /// Warnings, names, annotations and hit counts.
    pub notes: Table<Note, 16384, 32768>,
    /// The patches that count visits.
    pub probes: Probes,
    /// The ranks and hosts of a parallel job.
    pub job: Job,
    after_tables: AtomicU64,
    /// A [`super::SampleHeader`] and then its [`super::Frame`]s, or a [`super::StretchEnd`].
    pub samples: Ring<15, 16384>,
    /// [`Stamp`]s.
    pub stamps: Ring<15, 4096>,
    /// The requests that the program serves.
    pub requests: Requests,
    after_rings: AtomicU64,
    /// The names in all tables.
    pub text: TextArena,
}

/// Written by the coordinator.
#[repr(C, align(64))]
pub struct Settings {
    /// The mean period of a perf clock.
    pub period: AtomicU64,
    /// Non-zero if every thread is to have its perf clock running, whether it needs one or not.
    pub always_fine: AtomicU64,
    /// Non-zero if threads should sample with perf events.
    pub use_perf: AtomicU64,
    /// What a sample costs outside its handler.
    pub sample_cost: AtomicU64,
    /// How much less than the programmed period a thread runs between two samples.
    pub sample_lead: AtomicU64,
    /// What a wrapper adds to a stretch outside its own readings of the clock.
    pub wrapper_cost: AtomicU64,
    /// The kernel's tick, at which CPU-time timers fire.
    pub tick: AtomicU64,
    /// Non-zero if the kernel would cut a system call short for a tick's signal, so that only ticks in user mode count.
    pub user_ticks_only: AtomicU64,
    /// The coordinator's [`crate::os::calendar_lead`].
    pub calendar_lead: AtomicU64,
    /// Its [`crate::os::namespace_offset`].
    pub namespace_offset: AtomicU64,
    /// A bit for each [`Runtime`] whose events are progress points.
    pub automatic: AtomicU64,
    /// Non-zero if a process must ask for the probes of each module that it loads.
    pub has_probes: AtomicU64,
    /// Set by a process that waits on an io_uring, which needs to know of every send even at native speed.
    pub has_rings: AtomicU64,
    /// Set by a process that may not use perf events.
    pub perf_is_forbidden: AtomicU64,
    /// For each [`Inferred`] point its index plus one, or 0 while it is not counted.
    pub inferred: [AtomicU64; 4],
    /// The process that coordinates a standby's region, or 0.
    pub coordinator: AtomicU32,
}

/// A progress point that the engine finds for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inferred {
    /// The first send after a receive, on a socket that the process did not connect.
    Reply,
    /// A kernel or copy that is put on a device.
    Launch,
    /// A byte read from a pipe.
    PipedByte,
    /// A nanosecond of computing, at native speed.
    Work,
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
    /// Threads that ran in step with the tick, and had no perf event to make up for it.
    pub threads_in_step: AtomicU64,
    /// Times that a thread blocked.
    pub waits: AtomicU64,
    /// Those that no wrapper saw.
    pub guessed_waits: AtomicU64,
    /// Samples whose stack was too deep to follow to its end.
    pub cut_stacks: AtomicU64,
    /// The totals of [`Progress`], in its order.
    progress: [AtomicU64; 4],
    /// Times that a thread read its CPU clock, to tell its running from its waiting.
    pub slow_readings: AtomicU64,
    /// Work that peers probably learnt of before it was padded.
    pub padded_late: AtomicU64,
    /// Time for which threads could run and had no core.
    pub preempted: AtomicU64,
    /// The work in slow motion that went on sending to the outside or on starting programs, and all of it.
    pub inflatable: [AtomicU64; 2],
    /// What setting the engine up in new programs took in slow motion, where it is padding.
    pub start_up: AtomicU64,
    /// What following devices took at native speed, where no padding hides it.
    pub following_time: AtomicU64,
    /// Where only ticks in user mode count: the time of the others, and the part of it that wrappers timed.
    pub kernel_time: AtomicU64,
    /// See [`Self::kernel_time`].
    pub kernel_time_in_calls: AtomicU64,
    /// Processes that stood down, or could not join.
    pub stand_downs: AtomicU64,
    /// The fewest seccomp filters with which a process had to stand down; 0 if none had to.
    pub confining_filters: AtomicU64,
    /// The most seccomp filters under which perf events are known to do no harm.
    pub tried_filters: AtomicU64,
    /// Names that did not fit their table.
    pub dropped_names: AtomicU64,
    /// When a profiled process last sent a signal, or exited and so sent `SIGCHLD`.
    pub last_signal: AtomicU64,
    /// The hard limit on CPU time, in seconds, of a process that has no room for more padding; 0 if there is none.
    pub at_cpu_limit: AtomicU64,
    /// Non-zero once a thread that reads the calendar has begun a long timed wait, as a watchdog does.
    pub watches_calendar: AtomicU64,
    /// Readings of clocks in slow motion or after it, up to [`TIMING_ITSELF`].
    pub clock_readings: AtomicU64,
    /// Calls that paused experiments.
    pub pauses: AtomicU64,
    /// Calls that resumed them.
    pub resumes: AtomicU64,
}

/// A program that reads clocks so often does more than to say at its end how long it took.
pub const TIMING_ITSELF: u64 = 6;

impl Counters {
    /// The program has read a clock.
    #[inline]
    pub fn count_reading(&self) {
        if self.clock_readings.load(Relaxed) < TIMING_ITSELF {
            self.clock_readings.fetch_add(1, Relaxed);
        }
    }
}

impl Settings {
    /// Fills in what threads need to know of the kernel as they start.
    pub fn describe_kernel(&self) {
        self.tick.store(os::timer::tick(), Relaxed);
        self.user_ticks_only.store(os::timer::ticks_interrupt_calls().into(), Relaxed);
        self.calendar_lead.store(os::calendar_lead(), Relaxed);
        self.namespace_offset.store(os::namespace_offset().unwrap_or(0), Relaxed);
    }

    /// The index of an inferred point, while it is counted.
    #[inline(always)]
    pub fn point_of(&self, inferred: Inferred) -> Option<usize> {
        (self.inferred[inferred as usize].load(Relaxed) as usize).checked_sub(1)
    }

    /// What a sample's time counts for in a share. A coarse sample stands for more time than a fine one, and says no more.
    pub fn worth(&self, grain: Grain) -> f64 {
        if grain == Grain::Coarse {
            (self.period.load(Relaxed) as f64 / self.tick.load(Relaxed) as f64).min(1.0)
        } else {
            1.0
        }
    }
}

impl Counters {
    /// Adds to what all threads have done.
    pub fn add_progress(&self, more: Progress) {
        for (total, more) in
            self.progress.iter().zip([more.work, more.target, more.waiting, more.idle]).filter(|(_, more)| *more != 0)
        {
            total.fetch_add(more, Relaxed);
        }
    }

    /// What all threads have done so far.
    pub fn progress(&self) -> Progress {
        let [work, target, waiting, idle] = self.progress.each_ref().map(|total| total.load(Relaxed));
        Progress { work, target, waiting, idle }
    }
}

impl Shared {
    /// Words that keep their value for the whole run, unless a stray write runs over them.
    pub(super) fn guards(&self) -> [&AtomicU64; 6] {
        [
            &self.identity,
            &self.after_settings,
            &self.after_board,
            &self.after_counters,
            &self.after_tables,
            &self.after_rings,
        ]
    }

    /// Promises that the coordinator will be back before `time`. Slow motion and the slow clock both last until then.
    pub fn renew_lease(&self, time: Nanos) {
        self.board.renew_lease(time);
        if self.board.is_slowed() {
            self.clock.keep_slow(time.saturating_sub(os::now()));
        }
    }

    /// Forgets the totals so far, which are those of an earlier coordinator or of none.
    pub fn start_over(&self) {
        let of = &self.counters;
        let counts = [
            &of.waits,
            &of.guessed_waits,
            &of.cut_stacks,
            &of.slow_readings,
            &of.threads_on_timer,
            &of.threads_in_step,
            &self.requests.most_wait,
            &self.requests.has_clients,
        ];
        let times = [
            &of.preempted,
            &of.kernel_time,
            &of.kernel_time_in_calls,
            &of.padded_late,
            &of.start_up,
            &of.following_time,
            &of.at_cpu_limit,
        ];
        let totals = (counts.into_iter().chain(times).chain(&of.progress).chain(&of.inflatable))
            .chain(self.crews.iter().flat_map(|crew| [&crew.work, &crew.alone, &crew.main]))
            .chain(self.points.iter().map(|(_, point)| &point.visits))
            .chain(self.kernels.iter().flat_map(|(_, kernel)| [&kernel.runs, &kernel.device_time, &kernel.host_wait]));
        totals.for_each(|total| total.store(0, Relaxed));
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

    /// The index of a code object in [`Self::python_code`].
    pub fn python_code(&self, file: &[u8], name: &[u8], first_line: u32) -> Option<usize> {
        let key = crate::digest(crate::digest(first_line.into(), file), name);
        self.intern(&self.python_code, key, &[file, name], |line| line.store(first_line, Relaxed))
    }

    /// Wakes the coordinator.
    pub fn ring_doorbell(&self) {
        self.counters.doorbell.fetch_add(1, Relaxed);
        os::futex_wake(&self.counters.doorbell);
    }

    /// Sleeps for `time`, or until the doorbell's value is no longer `seen`.
    pub fn await_doorbell(&self, seen: u32, time: Nanos) {
        os::futex_wait(&self.counters.doorbell, seen, time);
    }
}
