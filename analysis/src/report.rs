//! The answer: what the estimator concludes from a profile, and what every renderer shows.
//!
//! Serialised, this is the output of `report --format json`.

use crate::record::{ByRegion, Health, HitCount, Metric, PointStats, Target, TargetKind, TargetStats};
use serde::Serialize;
use std::collections::BTreeMap;

/// The version of the JSON report. Fields may be added within a version.
pub const SCHEMA: u32 = 1;

/// Ranked results with their context.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Report {
    /// Always [`SCHEMA`].
    pub schema: u32,
    /// One entry per target and progress point, best first. Explicit points come before automatic ones, and percentiles last.
    pub results: Vec<Finding>,
    /// What limits each progress point: the regions and kernels that were tried, those that gain most first.
    pub limits: Vec<Limit>,
    /// The latest profiled command.
    pub command: Vec<String>,
    /// Runs that were pooled.
    pub runs: usize,
    /// Those that were not. Each entry is among the warnings too.
    pub left_out: Vec<LeftOut>,
    /// Experiments that were used, baselines included.
    pub experiments: usize,
    /// The progress points, in the order of their results.
    pub progress_points: Vec<PointReport>,
    /// Where time went, hottest first, whether or not an experiment was made there.
    pub hot: Vec<TargetStats>,
    /// Sampled time of all threads.
    pub sampled_ns: u64,
    /// What part of that time the targets cover; unknown for other tools' profiles and those of version 1.
    pub coverage: Option<Coverage>,
    /// The ranks of the latest run, if it was of a parallel job.
    pub ranks: Option<Ranks>,
    /// Who called whom. A node comes after its parent.
    pub calls: Vec<Call>,
    /// Why there is no result, or why the latest run added none.
    pub problems: Vec<String>,
    /// The command to try next, if there is no answer yet.
    pub next_command: Option<String>,
    /// Counts from `rocprofsys_register_coverage`.
    pub hit_counts: Vec<HitCount>,
    /// Names that the program gave to threads, streams and devices.
    pub names: BTreeMap<String, String>,
    /// Health over all pooled runs. Its warnings include those of the readers and the estimator.
    pub health: Health,
}

/// What speeding up the whole of a region does.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Limit {
    /// Its identity in the journal.
    pub region: String,
    /// Present in a job that uses a device.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<Part>,
    /// Its figures. `target` is its name for a person.
    #[serde(flatten)]
    pub finding: Finding,
}

/// What can limit a job that uses a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// Threads and processes that neither launch work nor mark progress, as a data loader's.
    Loader,
    /// Those that do.
    Host,
    /// Copies.
    Copies,
    /// Kernels, graphs and fills.
    Kernels,
    /// Kernels that exchange data with other devices.
    Collectives,
}

impl Part {
    /// What a person calls it.
    pub fn name(self) -> &'static str {
        match self {
            Part::Loader => "loader",
            Part::Host => "host code",
            Part::Copies => "copies",
            Part::Kernels => "kernels",
            Part::Collectives => "collectives",
        }
    }
}

/// Runs that are not pooled with a report's, for one sort of reason.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct LeftOut {
    /// Their numbers, from 1 in order of their starts.
    pub runs: Vec<usize>,
    /// Why, as a sentence.
    pub reason: String,
    /// The command that reports on one of them.
    pub command: String,
}

impl LeftOut {
    /// The reason and the command, in one line.
    pub fn warning(&self) -> String {
        format!("{} To see what is left out: {}", self.reason, self.command)
    }
}

impl Report {
    /// Whether it names a target that is worth optimising, or shows that none is.
    pub fn has_answer(&self) -> bool {
        self.has(Verdict::WorthOptimising)
            || (!self.has(Verdict::NotEnoughData)
                && [Verdict::SmallGain, Verdict::NoEffect, Verdict::Harmful].into_iter().any(|it| self.has(it)))
    }

    pub(crate) fn has(&self, verdict: Verdict) -> bool {
        self.ranked().any(|finding| finding.verdict == verdict)
    }

    /// The results, without those that only call others.
    pub fn ranked(&self) -> impl Iterator<Item = &Finding> + Clone {
        self.results.iter().filter(|finding| !finding.only_calls)
    }
}

/// How much of the sampled time could be tried.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Coverage {
    /// The percent that lies in or under a candidate.
    pub share: f64,
    /// Where the rest is, in words, with its percent, the greatest first.
    pub rest: Vec<(String, f64)>,
}

/// How a job's work is spread.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Ranks {
    /// How many there were.
    pub count: u64,
    /// Those that work for longest, so that the others wait for them. None if the work is even.
    pub awaited: Vec<u32>,
    /// The percent by which the longest time exceeds the mean.
    pub excess: f64,
    /// Ranks with the time that they worked for, as in [`crate::record::ByRank::times`].
    pub work_ns: Vec<(u32, u64)>,
    /// The only ranks in which targets were sped up.
    pub sped_up: Option<String>,
}

/// A place, as it was reached by one path.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Call {
    /// The index of its caller. A root has none, and is a binary or a device.
    pub parent: Option<usize>,
    /// The function, line or kernel.
    pub target: Target,
    /// Its time, with what it calls.
    pub total_ns: u64,
    /// The part of that in no child.
    pub own_ns: u64,
    /// What speeding it up on this path alone gains, at the progress point of the first result.
    pub headline: Option<CurvePoint>,
    /// Its time by region.
    #[serde(skip)]
    pub by_region: ByRegion,
}

/// A progress point as it behaves with no speedup.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PointReport {
    /// Its name, metric and total visits.
    #[serde(flatten)]
    pub stats: PointStats,
    /// Time per unit, or latency.
    pub baseline_ns: Option<f64>,
    /// The standard error of `baseline_ns`.
    pub baseline_error_ns: Option<f64>,
    /// Whether real time sets its pace.
    pub paced: bool,
    /// Whether its time and gains leave out the waits for requests, because the clients set its pace.
    pub busy_time_only: bool,
    /// Whether something that cannot be measured supplies its work. A gain then says how much more it could take, and not that it will get more.
    pub is_capacity: bool,
    /// What cannot be slowed, and would limit the program if that were fast enough. No gain exceeds what it leaves.
    pub next_limit: Option<NextLimit>,
    /// For a percentile, how the requests fared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency: Option<Latency>,
    /// Whether work is its progress, and the program may run for a fixed time. Its gains are then in the time for that work.
    pub same_work_only: bool,
    /// What the profiler's check of itself found.
    pub check: Option<Check>,
    /// In a journal of version 1, the false gain in its rate under placebos. `speedup` is the percent of time paused.
    pub placebo: Option<CurvePoint>,
    /// The longest time after a switch that was left out, because the program had not settled.
    pub burn_in_ns: u64,
    /// The same for each [`Regime`], with what may be left to find.
    #[serde(skip)]
    pub settling: [Settling; 2],
    /// The latest value of each annotation.
    pub annotations: BTreeMap<String, serde_json::Value>,
}

/// A process on one of the program's pipes, or a disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct NextLimit {
    /// What it is, in words.
    pub name: String,
    /// Whether it is a disk. That does not limit a target which waits for it, since such a target's speedup is the disk's.
    pub is_disk: bool,
    /// The percent of the time for which it works, at native speed.
    pub busy: f64,
}

/// The latency of single requests, at native speed.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Latency {
    /// Their median.
    pub median_ns: f64,
    /// Their percentile.
    pub tail_ns: f64,
    /// Whether those include the time in a socket's queue.
    pub sees_queue: bool,
    /// The percent of the time in which a request was under way.
    pub load: f64,
    /// The percent of the percentile that a replay rebuilds from known causes.
    pub explained: f64,
    /// How many requests it takes to rank targets for the percentile, if there were too few.
    pub needed: Option<usize>,
    /// The kinds of request, the most frequent first. Empty if all are alike.
    pub endpoints: Vec<Endpoint>,
}

/// The requests that the same code serves.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Endpoint {
    /// The outermost function, or else line, that only they reach. Absent for those that were found in no such place.
    pub target: Option<Target>,
    /// How many were traced.
    pub requests: usize,
    /// Their median latency.
    pub median_ns: f64,
    /// Their percentile.
    pub tail_ns: f64,
    /// The target that cuts that most.
    pub leader: Option<Target>,
    /// By how much.
    pub headline: Option<CurvePoint>,
}

/// The speed at which an experiment lets the program run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Regime {
    /// A baseline's or a speedup's.
    Slowed,
    /// A check's.
    Native,
}

impl Regime {
    /// Both, in the order of their numbers.
    pub const ALL: [Regime; 2] = [Regime::Slowed, Regime::Native];
}

/// How the program settles after a switch to one [`Regime`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settling {
    /// The time that it is proved to take.
    pub burn_in_ns: u64,
    /// Whether a stage is proved to [fall behind](crate::estimate::Stages::lags_in) at times. It has not settled while one does.
    pub has_lag: bool,
    /// Why it may take longer.
    pub unrest: Unrest,
    /// The target and the speedup that are likeliest to show that.
    pub suspect: Option<(Target, u8)>,
}

/// A sign that a burn-in is too short.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unrest {
    /// There is none.
    #[default]
    Unseen,
    /// The program seems to live on a queue.
    Hinted,
    /// Its pace changed late in the longest experiment.
    SeenOnce,
}

/// Slow motion with nothing sped up, against native speed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Check {
    /// How many times slower the program should have been.
    pub slowdown: f64,
    /// How many times slower it was.
    pub measured: f64,
    /// The lower end of that figure's 95% interval.
    pub low: f64,
    /// The upper end.
    pub high: f64,
    /// The percent by which gains may therefore be off, which their intervals include.
    pub doubt: f64,
    /// The percent by which slow motion kept the threads busier than native speed. It is a part of the doubt.
    pub excess_work: f64,
    /// The percent of the work that profiling can inflate. So is this.
    pub inflatable: f64,
    /// Experiments at native speed.
    pub experiments: usize,
}

/// What speeding up one target does to one progress point.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Finding {
    /// `file:line`, or a demangled name.
    pub target: String,
    /// What sort of target it is.
    pub kind: TargetKind,
    /// The progress point's label.
    pub progress_point: String,
    /// What the point measures.
    pub metric: Metric,
    /// The conclusion.
    pub verdict: Verdict,
    /// The conclusion as a sentence, with the knee, or how much more data is needed.
    pub advice: String,
    /// Experiments that sped this target up.
    pub experiments: usize,
    /// Where its figures come from.
    pub basis: Basis,
    /// Nearly all of its time is in other targets, so it is listed last and never advised.
    pub only_calls: bool,
    /// It is in a program that only makes load for the others, and is never advised.
    pub in_load_generator: bool,
    /// The estimate at several speedups, ascending. A paced or withheld result quotes no gain and has none.
    pub curve: Vec<CurvePoint>,
    /// The same without the origin, and with intervals that cover only noise: the part that a longer run reduces.
    #[serde(skip)]
    pub noise: Vec<CurvePoint>,
    /// Its time over all threads, in percent of wall time.
    pub busy: Option<f64>,
    /// The percent of the time removed from it that reaches the result, at the quoted point.
    pub reach: Option<f64>,
    /// The point of the curve to quote.
    pub headline: Option<CurvePoint>,
    /// The shape that fits the curve.
    pub shape: Shape,
    /// The speedup past which nothing more is gained.
    pub knee: Option<f64>,
    /// The target's function.
    pub function: Option<String>,
    /// Its source file.
    pub file: Option<String>,
    /// Its line.
    pub line: Option<u32>,
    /// The text of that line.
    pub source: Option<String>,
    /// Percent of all sampled time that contained the target.
    pub share: Option<f64>,
    /// Percent of all sampled time that was in the target, and in no other that it calls.
    pub own_share: Option<f64>,
    /// The functions by which most of its time was reached, outermost first, from its binary on.
    pub call_path: Vec<String>,
    /// Percent of the target's time spent waiting for the outside; the rest is computing.
    pub waiting_share: Option<f64>,
    /// For a kernel, the `file:line` that launched it.
    pub launched_from: Option<String>,
    /// For a kernel, how long host threads waited for it.
    pub host_wait_ns: Option<u64>,
    /// Ranks with their percent of the target's time, the greatest first.
    pub by_rank: Vec<(u32, f64)>,
}

/// The estimate at one speedup. All gains are percentages by which time per unit, or latency, falls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct CurvePoint {
    /// Percent of the target's time removed.
    pub speedup: u8,
    /// The best estimate.
    pub gain: f64,
    /// The lower end of its 95% interval.
    pub low: f64,
    /// The upper end.
    pub high: f64,
    /// The gain measured at this speedup alone, before any fit.
    pub measured: f64,
    /// Experiments at this speedup.
    pub experiments: usize,
}

impl CurvePoint {
    /// Whether the measurement exceeded what the target's time allows, so that `gain` is only an upper limit.
    pub fn is_capped(&self) -> bool {
        self.low < self.high && self.gain == self.high
    }
}

/// Where a target's figures come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    /// Experiments on the target alone.
    #[default]
    Measured,
    /// Its samples, and experiments on the regions that they are in.
    WorkedOut,
    /// Both, which agree.
    Confirmed,
    /// Experiments on the target, which contradict what was worked out. It has become a region of its own.
    Split,
    /// Its samples in single requests, which were served again without them.
    Replayed,
}

/// What to do about a target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// Making it faster helps.
    WorthOptimising,
    /// Making it faster helps, but it has too little time to gain much.
    SmallGain,
    /// Making it faster changes nothing that matters.
    NoEffect,
    /// Making it faster slows the program down.
    Harmful,
    /// The interval is too wide to tell.
    #[default]
    NotEnoughData,
    /// Real time sets the program's pace, so throughput cannot rise.
    Paced,
    /// The profiler failed its check on this program, so no gain is quoted.
    Withheld,
}

/// The shapes that curves take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shape {
    /// Too few speedups to tell, or none of the shapes fits.
    #[default]
    Unknown,
    /// No gain at any speedup.
    Flat,
    /// Gain in proportion to the speedup.
    Linear,
    /// Gain up to a knee, and no more after it.
    Knee,
    /// A loss that grows with the speedup.
    Falling,
}
