//! What a run measures: the records of the journal, and the profile that they add up to.
//!
//! These types are the stored format. A new field needs a default, and no field changes its meaning.

mod percentile;
pub mod requests;

use requests::Trace;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

pub use percentile::Percentile;

/// A summary lists so many candidates, and so many callers, however slight they are.
pub const MOST_LISTED: usize = 200;

/// One line of the journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(clippy::large_enum_variant, reason = "records are handled one at a time")]
pub enum Record {
    /// Opens a run. If it was opened before, what follows replaces all that it had.
    Run(RunStart),
    /// One finished experiment.
    Experiment(Experiment),
    /// Requests that were served at native speed.
    Trace(Trace),
    /// Totals so far. Each replaces the run's previous summary.
    Summary(Summary),
}

/// Everything read from one or more files.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// The runs, oldest first.
    pub runs: Vec<Run>,
    /// What the readers dropped or want the user to know, as sentences.
    pub notices: Vec<String>,
    /// The files and folders that were asked for.
    pub paths: Vec<PathBuf>,
    /// What to report on, with the runs that are like it.
    pub subject: Subject,
    /// The percentile of latency to report on, in place of the one that the run was made for.
    pub percentile: Option<Percentile>,
}

/// Which run a report is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Subject {
    /// The latest series.
    #[default]
    Latest,
    /// The one with this [`RunStart::series`].
    Series(u64),
    /// The run with this index.
    Run(usize),
}

/// One execution of the profiled command.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    /// How it began.
    pub start: RunStart,
    /// Its experiments, in order of time.
    pub experiments: Vec<Experiment>,
    /// Its single requests, likewise.
    pub traces: Vec<Trace>,
    /// Its latest totals.
    pub summary: Summary,
    /// For version 1, what the reader has made of its placebos.
    pub placebos: Vec<Placebo>,
}

/// The false gain that a run's placebos showed in a progress point's rate.
#[derive(Clone, Debug, PartialEq)]
pub struct Placebo {
    /// The point's label.
    pub point: String,
    /// What it measures.
    pub metric: Metric,
    /// The percent of time paused.
    pub pause: u8,
    /// In points.
    pub gain: f64,
    /// Half the width of its 95% interval.
    pub margin: f64,
    /// How many there were.
    pub count: usize,
    /// Whether real time sets the point's pace.
    pub shows_pacing: bool,
}

impl Run {
    /// Whether its totals are of the whole command.
    pub fn is_whole(&self) -> bool {
        self.summary.finished && !self.summary.cut_short
    }

    /// The records that a journal needs to hold it.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        let experiments = self.experiments.iter().cloned().map(Record::Experiment);
        let measured = experiments.chain(self.traces.iter().cloned().map(Record::Trace));
        [Record::Run(self.start.clone())].into_iter().chain(measured).chain([Record::Summary(self.summary.clone())])
    }

    /// Whether a window counts. Of the inferred points, only the one that the run settled on does.
    pub fn counts(&self, window: &PointWindow) -> bool {
        window.inferred().is_none() || self.summary.points.iter().any(|point| point.name == window.name)
    }
}

/// A progress point that the profiler finds in a program that marks none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Inferred {
    /// A server's replies.
    Replies,
    /// The kernels and copies that are put on devices, counted once in each step.
    Launches,
    /// The bytes that are read from pipes.
    PipedData,
    /// Computing, of which each nanosecond at native speed is a visit. Its gains are in the length of the whole run.
    WholeRun,
}

impl Inferred {
    /// All of them, the most telling first.
    pub const ALL: [Inferred; 4] = [Inferred::Replies, Inferred::Launches, Inferred::PipedData, Inferred::WholeRun];

    /// The point's label.
    pub fn name(self) -> &'static str {
        match self {
            Inferred::Replies => "(reply)",
            Inferred::Launches => "(device launch)",
            Inferred::PipedData => "(piped byte)",
            Inferred::WholeRun => "(whole run)",
        }
    }

    /// The one with this label.
    pub fn named(name: &str) -> Option<Inferred> {
        Inferred::ALL.into_iter().find(|inferred| inferred.name() == name)
    }
}

/// How a run began.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunStart {
    /// Random identity, which ties records to their run when several runs share a journal.
    pub run: u64,
    /// Random identity of the launcher that made it, which the runs of one series share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub series: Option<u64>,
    /// Nanoseconds since the Unix epoch.
    pub started_unix_ns: u64,
    /// The profiled command.
    pub command: Vec<String>,
    /// The profiler's own options, as they were typed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
    /// A digest of the settings that decide which code can be a target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// The process that it was attached to, if it did not start the command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attached_to: Option<u32>,
    /// The machine's host name.
    pub host: String,
    /// The MPI or Slurm job that the run was part of.
    pub job: Option<String>,
    /// The only ranks in which targets were sped up, as in `0,4-7`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks: Option<String>,
    /// The seed of the choice of experiments.
    pub seed: u64,
    /// Whether the whole run is one experiment.
    pub end_to_end: bool,
    /// How many times slower its experiments made the program. Absent in version 1 and in other tools' profiles, which
    /// paused other threads instead and never checked the result.
    pub slowdown: Option<f64>,
    /// The tool that recorded it, if another one did. Such runs have a baseline per target and no paired windows.
    pub imported_from: Option<String>,
    /// The percentile of latency that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub percentile: Option<Percentile>,
}

/// What can be sped up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TargetKind {
    /// A source line, with everything that it calls.
    #[default]
    Line,
    /// A function, with everything that it calls.
    Function,
    /// A device kernel or copy.
    Kernel,
    /// Several of those at once.
    Group,
    /// A [`Region`]. Its name is an identity that means nothing to a person.
    Region,
}

/// The subject of an experiment.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Target {
    /// What sort of thing it is.
    pub kind: TargetKind,
    /// `file:line`, or a demangled name.
    pub name: String,
}

/// How the name of a region on a device begins, and that of the work which a line launches there.
const DEVICE_REGION: &str = "device-";
const LAUNCHED_AT: &str = "work launched at ";

impl Target {
    /// The kernels and copies that the line at this `file:line` launches.
    pub fn launched_at(line: &str) -> Target {
        Target { kind: TargetKind::Kernel, name: format!("{LAUNCHED_AT}{line}") }
    }

    /// That line, if it is such a target.
    pub fn launching_line(&self) -> Option<&str> {
        self.name.strip_prefix(LAUNCHED_AT).filter(|_| self.kind == TargetKind::Kernel)
    }

    /// The region on a device that has this key.
    pub fn device_region(key: u64) -> Target {
        Target { kind: TargetKind::Region, name: format!("{DEVICE_REGION}{key:016x}") }
    }

    /// That key, if it is such a region.
    pub fn device_region_key(&self) -> Option<u64> {
        u64::from_str_radix(self.name.strip_prefix(DEVICE_REGION).filter(|_| self.kind == TargetKind::Region)?, 16).ok()
    }

    /// Whether its time is a device's, and so no part of the host's work.
    pub fn is_on_device(&self) -> bool {
        self.kind == TargetKind::Kernel || self.device_region_key().is_some()
    }

    /// Its name, which for a region says that it is one.
    pub fn label(&self) -> String {
        if self.kind == TargetKind::Region { format!("region {}", self.name) } else { self.name.clone() }
    }
}

/// One window of time with one virtual speedup in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Experiment {
    /// The run that it belongs to.
    pub run: u64,
    /// What was sped up. A baseline names a target too, but serves every target of its run.
    pub target: Target,
    /// Percent of the target's time that was removed; 0 is a baseline. For a placebo, the percent of time paused.
    pub speedup: u8,
    /// The program ran at native speed, to check slow motion against. Its speedup is 0.
    pub check: bool,
    /// In version 1: everything was paused and nothing sped up, so any gain is false.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub placebo: bool,
    /// The standard error of the target's time as the samples had it, as a fraction of that time.
    pub share_error: f64,
    /// It served to choose among targets, so it may flatter the winner.
    pub screening: bool,
    /// In version 2: shorter windows proved misleading, and this run's earlier speedups of this target no longer count.
    /// A record that lasted no time says only that. A window that saw no progress supersedes nothing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub supersedes: bool,
    /// The speedup had been in force since the previous experiment, so it had no warm-up.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub goes_on: bool,
    /// For how long it had been in force as the windows opened. Absent if nothing earlier could carry over into them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub age_ns: Option<u64>,
    /// The slowdown at the time, if clients outside the run left no room for the run's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slowdown: Option<f64>,
    /// When it began, from the start of the run.
    pub start_ns: u64,
    /// How long it lasted, warm-up included.
    pub real_ns: u64,
    /// The part of that time which is not on the virtual clock.
    pub delay_ns: u64,
    /// Samples that contained the target.
    pub selected_samples: u64,
    /// The fraction of CPU time that the hypervisor withheld or, in a job with one thread, that other programs took.
    pub steal: f64,
    /// What each progress point saw after the warm-up. Points with too few visits are absent.
    pub points: Vec<PointWindow>,
}

impl Experiment {
    /// Whether it sped its target up, and so is no baseline, check or placebo.
    pub fn is_sped_up(&self) -> bool {
        self.speedup > 0 && !self.placebo
    }

    /// Whether it tests the instrument, and says nothing about a target.
    pub fn is_control(&self) -> bool {
        self.check || self.placebo
    }
}

/// What a progress point measures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Metric {
    /// Time per visit.
    #[default]
    Throughput,
    /// Mean time from begin to end.
    Latency,
    /// The time that so many requests stay within. Only a report has it.
    #[serde(untagged, skip_deserializing)]
    Tail(Percentile),
}

/// One progress point between two of its visits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PointWindow {
    /// The point's label.
    pub name: String,
    /// What it measures.
    pub metric: Metric,
    /// It was inferred or came from a runtime (ROCTx, Kokkos, OpenMP, MPI), and not from the user's own annotation.
    pub automatic: bool,
    /// Visits, or for latency the requests begun.
    pub visits: u64,
    /// Requests ended.
    pub departures: u64,
    /// The window's length in virtual time. Time per unit is this over `visits`.
    pub virtual_ns: u64,
    /// The window's length in real time.
    pub real_ns: u64,
    /// The integral of requests in flight over virtual time. Latency is this over `visits`.
    pub in_flight_ns: u64,
    /// Time that all threads spent in the target, computing or waiting for the outside, before any speedup.
    pub target_ns: u64,
    /// The same for all code, over the threads that mark progress or hand work to one another. 0 if unknown.
    pub work_ns: u64,
    /// Time for which those threads waited for the outside, before any stretching.
    pub waiting_ns: u64,
    /// The part of that in which only a deadline or a process outside the run could give them more to do.
    pub idle_ns: u64,
    /// The computing of each crew of threads, which for [`Inferred::WholeRun`] is its visits. Empty in a run with many points.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub crews: Vec<u64>,
    /// The same for its second half alone, with no name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub second_half: Option<Box<PointWindow>>,
    /// The latest value of each annotation.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, serde_json::Value>,
}

impl PointWindow {
    /// Which inferred point it is of, if any.
    pub fn inferred(&self) -> Option<Inferred> {
        Inferred::named(&self.name).filter(|_| self.automatic)
    }
}

/// A run's totals.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    /// The run that it belongs to.
    pub run: u64,
    /// Real time since the start of the run.
    pub elapsed_ns: u64,
    /// Whether the run ended in an orderly way.
    pub finished: bool,
    /// Whether only a part of the command was sampled, as after `-d`, `--precision`, a signal or `attach`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cut_short: bool,
    /// The names of the programs that the command left running, which each repeat would start again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_running: Vec<String>,
    /// The binaries that held candidates.
    pub binaries: Vec<Binary>,
    /// Where time went, hottest first.
    pub targets: Vec<TargetStats>,
    /// The same by region.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub regions: Vec<Region>,
    /// Sampled time of all threads, in scope or not.
    pub sampled_ns: u64,
    /// Work from the first progress visit to the last, as samples estimate it.
    pub work_ns: u64,
    /// Virtual time from the start of the run to the end of its sampling.
    pub virtual_ns: u64,
    /// The part of that in which something was sped up.
    pub sped_up_ns: u64,
    /// Beside that, the time for which the program ran free because the launcher was stopped or busy.
    pub unwatched_ns: u64,
    /// The same work as the threads' clocks had it, and as [`PointWindow::work_ns`] counts it. 0 if that is `work_ns`.
    pub metered_ns: u64,
    /// The part of `sampled_ns` that lay in or under a candidate, or on a device.
    pub covered_ns: u64,
    /// Where the rest was, in words.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub uncovered_ns: BTreeMap<String, u64>,
    /// How long each rank's busiest thread, or its device, worked since the first progress visit.
    #[serde(skip_serializing_if = "ByRank::is_empty")]
    pub work_by_rank: ByRank,
    /// Who called whom.
    pub calls: Calls,
    /// The groups into which the run's threads were dealt.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub crews: Vec<Crew>,
    /// What works around the run and cannot be slowed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub neighbours: Vec<Neighbour>,
    /// Why the run has no usable result, with remedies.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
    /// Options to try next, in place of the run's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_options: Option<Vec<String>>,
    /// Every progress point that was reached.
    pub points: Vec<PointStats>,
    /// Counts from `rocprofsys_register_coverage`.
    pub hit_counts: Vec<HitCount>,
    /// Names that the program gave to threads, streams and devices, keyed by what they name, such as `thread 412`.
    pub names: BTreeMap<String, String>,
    /// How far the measurements can be trusted.
    pub health: Health,
}

impl Summary {
    /// The totals of everything that an experiment can speed up.
    pub fn subjects(&self) -> impl Iterator<Item = &TargetStats> {
        self.targets.iter().chain(self.regions.iter().map(|region| &region.stats))
    }
}

/// What a stream of a device is given to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceWork {
    /// Kernels, graphs and fills.
    Kernels,
    /// Copies.
    Copies,
    /// Kernels that exchange data with other devices.
    Collectives,
}

/// The time of the threads that have one role, in one state, or one sort of work on a device's stream. All code in it is taken to matter alike.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Region {
    /// Its identity and its totals.
    pub stats: TargetStats,
    /// The identity of its threads' role: their program, and the place that started them.
    pub role: String,
    /// That program's name.
    pub program: String,
    /// Its first argument, if that is a subcommand, an option or a script. For a stream but the default one, its first such work.
    pub task: String,
    /// They hold a lock.
    pub holds_lock: bool,
    /// They wait for the outside.
    pub waits: bool,
    /// They mark progress, or reply to requests.
    pub makes_progress: bool,
    /// They get replies on connections that they made.
    pub is_client: bool,
    /// They put work on a device.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub launches: bool,
    /// Present if it is a stream's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_work: Option<DeviceWork>,
}

impl Region {
    /// Adds the totals of another run or host.
    pub fn add(&mut self, more: &Region) {
        self.stats.add(&more.stats);
        self.makes_progress |= more.makes_progress;
        self.is_client |= more.is_client;
        self.launches |= more.launches;
    }
}

/// Time between the first progress visit and the last, without spinning, by the identities of regions.
pub type ByRegion = BTreeMap<String, u64>;

/// Adds `more` to `sum`.
pub fn add_by_region(sum: &mut ByRegion, more: &ByRegion) {
    for (region, &ns) in more {
        let sum = sum.entry(region.clone()).or_default();
        *sum = sum.saturating_add(ns);
    }
}

/// The sampled stacks, merged from the outside in, without their slightest branches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Calls {
    /// Binaries, which are the roots, and functions, lines and kernels.
    pub places: Vec<Target>,
    /// For each node: the number from 1 of its parent, which comes earlier, or 0; the index of its place; its time; and
    /// the part of that in no child.
    pub nodes: Vec<(usize, usize, u64, u64)>,
    /// The time of each node by region. The last nodes may have none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub by_region: Vec<ByRegion>,
}

/// A time in each rank of a job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ByRank {
    /// How many ranks have one.
    pub ranks: u64,
    /// Its sum over all of them.
    pub total_ns: u64,
    /// Ranks with their times, the longest first. Of more than 32, only the first and the last 16 are kept.
    pub times: Vec<(u32, u64)>,
}

impl ByRank {
    /// From each rank's time.
    pub fn of(times: impl IntoIterator<Item = (u32, u64)>) -> ByRank {
        let (times, mut sum): (Vec<_>, _) = (times.into_iter().collect(), ByRank::default());
        let total_ns = times.iter().fold(0, |sum: u64, &(_, ns)| sum.saturating_add(ns));
        sum.add(&ByRank { ranks: times.len() as u64, total_ns, times });
        sum
    }

    /// Whether it is of no job.
    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// Adds other ranks.
    pub fn add(&mut self, more: &ByRank) {
        const KEPT: usize = 16;
        self.ranks = self.ranks.saturating_add(more.ranks);
        self.total_ns = self.total_ns.saturating_add(more.total_ns);
        self.times.extend(&more.times);
        self.times.sort_unstable_by_key(|&(rank, ns)| (std::cmp::Reverse(ns), rank));
        if self.times.len() > 2 * KEPT {
            self.times.drain(KEPT..self.times.len() - KEPT);
        }
    }
}

/// A process on one of a run's pipes, or a disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Neighbour {
    /// What it is, in words.
    pub name: String,
    /// Whether it is a disk, or a limit on reading one.
    pub is_disk: bool,
    /// The part of the time for which it works beside the unprofiled program, if it works in step with that.
    pub busy: f64,
    /// The part of the real time for which it worked: at native speed, and in baselines.
    pub rates: [f64; 2],
    /// For how long it was watched.
    pub time_ns: u64,
}

/// Some of a run's threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Crew {
    /// Most of its work came long after it had last dealt with another thread.
    pub is_alone: bool,
    /// Most of its work was that of main threads.
    pub is_main: bool,
    /// It was still at work when the run ended.
    pub works_to_the_end: bool,
    /// It marked progress, or replied to requests.
    pub makes_progress: bool,
    /// It had replies on a connection that it made.
    pub is_client: bool,
    /// It did not end by itself.
    pub is_cut_off: bool,
}

/// One build of an executable or library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Binary {
    /// Its canonical path.
    pub path: String,
    /// Its build ID, or a digest that stands in for one.
    pub build: String,
}

/// Where a target is and how hot it was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TargetStats {
    /// The target.
    pub target: Target,
    /// The binary that holds it.
    pub binary: Option<String>,
    /// Its function, demangled.
    pub function: Option<String>,
    /// Its source file.
    pub file: Option<String>,
    /// Its line, or a function's first line.
    pub line: Option<u32>,
    /// The text of that line when the run was made; for a kernel, of the line that launched it.
    pub source: Option<String>,
    /// Samples whose stack contained it; for a kernel, launches.
    pub samples: u64,
    /// Time computing, in user mode, in the kernel or on a device.
    pub computing_ns: u64,
    /// Time waiting for the outside: timers, disks, unprofiled programs.
    pub waiting_ns: u64,
    /// The part of both that fell between the first progress visit and the last.
    pub active_ns: u64,
    /// The part of its computing that was spinning until another thread acted.
    pub spinning_ns: u64,
    /// The part of its time that was in no other target.
    pub own_ns: u64,
    /// The time of the threads that it was found in. 0 if that is unknown, or if the user asked for this target.
    pub threads_ns: u64,
    /// The sum of the squares of its samples' weights, in square microseconds.
    pub squares: u64,
    /// Nearly all of its time is in what it calls, so it was no candidate in this run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only_calls: bool,
    /// For a kernel, the runtime's name for it, if that is not the demangled one. For Python, a frame that has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
    /// For a kernel, the `file:line` that launched it.
    pub launched_from: Option<String>,
    /// For a kernel, how long host threads waited for it.
    pub host_wait_ns: u64,
    /// Its time in each rank of one run.
    #[serde(skip_serializing_if = "ByRank::is_empty")]
    pub by_rank: ByRank,
    /// Its time in each region.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub by_region: ByRegion,
}

impl TargetStats {
    /// Whether it does so little of its time's work itself that it is no target, even if it has been tried.
    pub fn has_little_own_work(&self) -> bool {
        self.own_ns < self.time_ns() / 20
    }

    /// Its time, computing or waiting.
    pub fn time_ns(&self) -> u64 {
        self.computing_ns.saturating_add(self.waiting_ns)
    }

    /// Adds the totals of another run. They come from files, so they may be anything.
    pub fn add(&mut self, more: &TargetStats) {
        self.only_calls &= more.only_calls;
        add_by_region(&mut self.by_region, &more.by_region);
        let sums = [
            (&mut self.samples, more.samples),
            (&mut self.computing_ns, more.computing_ns),
            (&mut self.waiting_ns, more.waiting_ns),
            (&mut self.active_ns, more.active_ns),
            (&mut self.spinning_ns, more.spinning_ns),
            (&mut self.own_ns, more.own_ns),
            (&mut self.threads_ns, more.threads_ns),
            (&mut self.squares, more.squares),
            (&mut self.host_wait_ns, more.host_wait_ns),
        ];
        sums.into_iter().for_each(|(sum, more)| *sum = sum.saturating_add(more));
    }

    /// Whether its threads hardly ever leave it.
    pub fn is_outermost(&self) -> bool {
        self.threads_ns > 0 && self.time_ns() >= self.threads_ns / 10 * 9
    }

    /// Whether it only drives other code, as an event loop does. Speeding it up means speeding everything up.
    pub fn is_driver(&self) -> bool {
        self.is_outermost() && self.own_ns < self.time_ns() / 2
    }
}

/// A progress point's totals.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PointStats {
    /// The point's label.
    pub name: String,
    /// What it measures.
    pub metric: Metric,
    /// As [`PointWindow::automatic`].
    pub automatic: bool,
    /// Visits, or requests begun.
    pub visits: u64,
}

impl PointStats {
    /// Which inferred point it is, if any.
    pub fn inferred(&self) -> Option<Inferred> {
        Inferred::named(&self.name).filter(|_| self.automatic)
    }
}

/// How often an instrumented place was reached.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HitCount {
    /// Source file.
    pub file: String,
    /// Function.
    pub function: String,
    /// Line, or 0 if it was never registered.
    pub line: u64,
    /// The address that identifies the place.
    pub address: u64,
    /// The registered source text.
    pub source: String,
    /// Times reached.
    pub hits: u64,
}

/// The state of the instrument during a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    /// `perf` or `timer`.
    pub backend: String,
    /// The latest mean sampling period.
    pub sampling_period_ns: u64,
    /// What one sample cost.
    pub sample_cost_ns: u64,
    /// Processes that joined.
    pub processes: u64,
    /// Threads that were profiled.
    pub threads: u64,
    /// Samples taken.
    pub samples: u64,
    /// Samples dropped because a buffer was full.
    pub lost_samples: u64,
    /// Times that a thread blocked.
    pub waits: u64,
    /// Those waits that no wrapper saw, so that their cause was guessed.
    pub guessed_waits: u64,
    /// The fraction of CPU time that the hypervisor withheld.
    pub steal: f64,
    /// The share of a core taken by threads that the profiler could not reach.
    pub unslowed: f64,
    /// The time for which its threads could run and had no core, over the time for which they ran.
    pub preempted: f64,
    /// The share of the work in slow motion that profiling can inflate: sending to the outside, and starting programs.
    pub inflatable: f64,
    /// What setting the profiler up in new programs took, over that work. Slow motion hides it, and a check cannot.
    pub start_up: f64,
    /// What following devices took at native speed, over the work at that speed. The same holds for that.
    pub following: f64,
    /// The program reads clocks as it works, so it may choose its work by how long that takes.
    pub reads_clock: bool,
    /// Its main work is for clients outside the run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_clients: bool,
    /// Its piped input comes from a process that could not be seen, or from a socket.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_remote_input: bool,
    /// The cores of a CPU quota that it used up in most periods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_quota: Option<f64>,
    /// What the program does that no experiment can be right about, with remedies. Any of these withholds all gains.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<String>,
    /// Sentences that name a problem and its remedy.
    pub warnings: Vec<String>,
}

impl Health {
    /// Takes in the counts of another host or run, and its unslowed and inflatable shares if those are worse.
    pub fn add_counts(&mut self, more: &Health) {
        let Health { processes, threads, samples, lost_samples, waits, guessed_waits, .. } = self;
        let sums = [processes, threads, samples, lost_samples, waits, guessed_waits];
        let counts = [more.processes, more.threads, more.samples, more.lost_samples, more.waits, more.guessed_waits];
        sums.into_iter().zip(counts).for_each(|(sum, count)| *sum = sum.saturating_add(count));
        self.add_shares(more);
    }

    /// Takes in all that casts doubt on another host's or run's gains, or withholds them.
    pub fn add_faults(&mut self, more: &Health) {
        let news: Vec<_> = more.withheld.iter().filter(|reason| !self.withheld.contains(reason)).cloned().collect();
        self.withheld.extend(news);
        self.add_shares(more);
    }

    fn add_shares(&mut self, more: &Health) {
        self.unslowed = self.unslowed.max(more.unslowed);
        self.inflatable = self.inflatable.max(more.inflatable);
        self.start_up = self.start_up.max(more.start_up);
        self.following = self.following.max(more.following);
        self.reads_clock |= more.reads_clock;
        self.has_clients |= more.has_clients;
        self.has_remote_input |= more.has_remote_input;
        self.cpu_quota = self.cpu_quota.or(more.cpu_quota);
    }
}
