//! Sorts experiments by progress point into series: the windows that may be compared with one another.

use super::foreground::Foreground;
use super::stages::Stages;
use super::whole_run::WholeRuns;
use crate::record::{Experiment, Inferred, Metric, PointWindow, Run, Target, TargetKind, TargetStats};
use crate::report::Settling;
use crate::words::count;
use std::collections::{BTreeMap, HashMap};
use std::ops::{Add, Mul};

/// A window is spoilt when the hypervisor withheld more than this fraction of its CPU time.
pub const SPOILING_STEAL: f64 = 0.03;

/// With a smaller share of unspoilt windows, leaving the others out would leave no answer.
const LEAST_UNSPOILT: f64 = 0.25;

/// The sampling period of runs that state none.
pub const USUAL_PERIOD_NS: f64 = 1e6;

/// As a part of the cost.
const LEAST_WORK: f64 = 0.02;

/// What a window, or a weighted sum of windows, adds up to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sums {
    /// Virtual time for throughput, time in flight for latency.
    pub cost: f64,
    pub visits: f64,
    pub virtual_ns: f64,
    pub real_ns: f64,
    /// 0 if unknown.
    pub work_ns: f64,
    pub idle_ns: f64,
    /// The work of the busiest crew where work is the progress, and elsewhere that of any [limiter](Stages::limiter).
    pub crew_ns: f64,
}

impl Sums {
    /// A thread that mostly waits, as for a device, is sampled too rarely for its work to say anything.
    pub fn shows_work(&self) -> bool {
        self.work_ns > LEAST_WORK * self.cost
    }

    pub fn cost_per_visit(&self) -> f64 {
        self.cost / self.visits
    }
}

impl Add for Sums {
    type Output = Sums;

    fn add(self, other: Sums) -> Sums {
        Sums {
            cost: self.cost + other.cost,
            visits: self.visits + other.visits,
            virtual_ns: self.virtual_ns + other.virtual_ns,
            real_ns: self.real_ns + other.real_ns,
            work_ns: self.work_ns + other.work_ns,
            idle_ns: self.idle_ns + other.idle_ns,
            crew_ns: self.crew_ns + other.crew_ns,
        }
    }
}

impl std::iter::Sum for Sums {
    fn sum<I: Iterator<Item = Sums>>(all: I) -> Sums {
        all.fold(Sums::default(), Add::add)
    }
}

impl Mul<f64> for Sums {
    type Output = Sums;

    fn mul(self, weight: f64) -> Sums {
        Sums {
            cost: self.cost * weight,
            visits: self.visits * weight,
            virtual_ns: self.virtual_ns * weight,
            real_ns: self.real_ns * weight,
            work_ns: self.work_ns * weight,
            idle_ns: self.idle_ns * weight,
            crew_ns: self.crew_ns * weight,
        }
    }
}

/// What was in force during a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Treatment {
    Baseline,
    /// Native speed.
    Check,
    /// A speedup of the target with this index in [`Gathered::targets`].
    Speedup(usize),
}

/// A bin of an experiment as one progress point saw it, or once they have been [merged](super::burn_in) all that count.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub treatment: Treatment,
    pub speedup: u8,
    pub screening: bool,
    /// Its place among the experiments, which stands in for time.
    pub position: usize,
    pub sums: Sums,
    /// Time spent in the target.
    pub target_ns: f64,
    /// The time in any code, or 0 if that is unknown or the target is a kernel.
    pub all_work_ns: f64,
    /// The target's time is a device's, which is counted and not sampled.
    pub is_on_device: bool,
    /// What its time would be if the window were a fair sample of its run.
    pub fair_target_ns: Option<f64>,
    /// How uncertain the run's own samples leave that, as a fraction of it.
    pub fair_error: f64,
    /// Where work is the progress, the target's time over the length of the run.
    pub load: Option<f64>,
    /// Likewise, whether several threads of its run worked with little to do with one another.
    pub is_loose: bool,
    /// The time that one sample stands for.
    pub period_ns: f64,
    /// How uncertain the target's time was, as a fraction of it.
    pub share_error: f64,
    /// Whether it is from a run in slow motion.
    pub is_slowed: bool,
    /// For how long its treatment had been in force as it opened, if anything could carry over into it.
    pub age_ns: Option<u64>,
    /// No switch lies between it and the one before.
    pub goes_on: bool,
    /// See [`Stages::lag`].
    pub lag: Option<f64>,
}

impl Window {
    pub fn scaled(self, weight: f64) -> Window {
        let fair_target_ns = self.fair_target_ns.map(|ns| ns * weight);
        Window {
            sums: self.sums * weight,
            all_work_ns: self.all_work_ns * weight,
            target_ns: self.target_ns * weight,
            fair_target_ns,
            ..self
        }
    }

    /// It and the next.
    pub fn and(self, later: Window) -> Window {
        let fair_target_ns = self.fair_target_ns.zip(later.fair_target_ns).map(|(first, second)| first + second);
        Window {
            sums: self.sums + later.sums,
            all_work_ns: self.all_work_ns + later.all_work_ns,
            target_ns: self.target_ns + later.target_ns,
            fair_target_ns,
            ..later
        }
    }
}

/// Windows that share baselines.
#[derive(Clone, Debug, Default)]
pub struct Series {
    /// Whether neighbours in the list were neighbours in time.
    pub in_time_order: bool,
    pub windows: Vec<Window>,
    /// Its visits are work.
    pub is_whole_run: bool,
}

/// All that one progress point saw.
#[derive(Clone, Debug, Default)]
pub struct Point<'a> {
    pub name: &'a str,
    pub metric: Metric,
    pub automatic: bool,
    pub visits: u64,
    pub annotations: BTreeMap<&'a str, &'a serde_json::Value>,
    pub series: Vec<Series>,
    /// That of its latest baseline in slow motion.
    pub slowdown: Option<f64>,
    pub settling: [Settling; 2],
}

impl Point<'_> {
    pub fn is_whole_run(&self) -> bool {
        self.series.iter().any(|series| series.is_whole_run)
    }

    pub fn is_replies(&self) -> bool {
        self.automatic && self.name == Inferred::Replies.name()
    }

    /// For a server's replies, if it waits for requests from outside at native speed: the same without those waits.
    pub fn in_busy_time(&self) -> Option<Self> {
        const LEAST_IDLE: f64 = 0.002;
        self.is_replies().then_some(())?;
        let (mut busy, slowdown, mut native) = (self.clone(), self.slowdown?, Sums::default());
        for series in &mut busy.series {
            series.windows.retain(|window| window.sums.work_ns > 0.0);
            for Window { treatment, speedup, sums, target_ns, .. } in &mut series.windows {
                let is_native = *treatment == Treatment::Check;
                native = if is_native { native + *sums } else { native };
                let left = (sums.work_ns - *target_ns * f64::from(*speedup) / 100.0).max(0.0);
                let running = left * if is_native { 1.0 } else { slowdown };
                sums.cost *= running / (running + sums.idle_ns).max(1.0);
                (sums.virtual_ns, sums.idle_ns) = (sums.cost, 0.0);
            }
        }
        (native.idle_ns > LEAST_IDLE * native.real_ns).then_some(busy)
    }
}

/// The usable windows of a profile.
#[derive(Default)]
pub struct Gathered<'a> {
    pub targets: Vec<&'a Target>,
    pub points: Vec<Point<'a>>,
    /// Experiments that gave at least one window.
    pub experiments: usize,
    /// Every experiment that is neither superseded nor spoilt, with the index of its run and its position.
    pub admitted: Vec<(usize, usize, &'a Experiment)>,
    pub whole_runs: WholeRuns<'a>,
    target_indices: HashMap<&'a Target, usize>,
    point_indices: HashMap<(&'a str, Metric), usize>,
    series_indices: HashMap<(usize, SeriesKey<'a>), usize>,
}

/// What the windows of a series have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SeriesKey<'a> {
    Run(usize),
    /// Runs that are too short for baselines of their own share them.
    Command {
        host: &'a str,
        command: &'a [String],
    },
    /// Other tools pick a target while it runs, so a baseline is typical only of its own target's phase.
    Imported(&'a Target),
}

impl<'a> Gathered<'a> {
    pub fn from(runs: &[&'a Run], warnings: &mut Vec<String>) -> Gathered<'a> {
        let mut gathered = Gathered { whole_runs: WholeRuns::of(runs), ..Gathered::default() };
        let whole_runs = runs.iter().filter(|run| run.start.end_to_end).flat_map(|run| &run.experiments);
        let spare_whole_runs = can_spare_spoilt(whole_runs);
        let (mut position, mut left_out, mut used_anyway) = (0, 0, 0);
        for (index, run) in runs.iter().enumerate() {
            let can_spare =
                if run.start.end_to_end { spare_whole_runs } else { can_spare_spoilt(run.experiments.iter()) };
            let facts = RunFacts::of(run);
            for (place, experiment) in run.experiments.iter().enumerate() {
                position += 1;
                if experiment.placebo || facts.is_superseded(place, experiment) {
                    continue;
                }
                if experiment.steal > SPOILING_STEAL {
                    if can_spare {
                        left_out += 1;
                        continue;
                    }
                    used_anyway += 1;
                }
                gathered.admitted.push((index, position, experiment));
                gathered.add(experiment, (index, run), position, &facts);
            }
        }
        // A few stolen ticks are normal on a virtual machine, and losing their windows harms nothing.
        if left_out * 10 > position {
            warnings.push(format!(
                "The hypervisor stole CPU time during {}, which the results leave out.",
                count(left_out, "experiment")
            ));
        }
        if used_anyway > 0 {
            warnings.push(format!(
                "The hypervisor stole CPU time during nearly all of a run, so {} had to be used, and gains may be off \
                 by more than their intervals. Repeat the run when the host is quieter.",
                count(used_anyway, "disturbed experiment")
            ));
        }
        gathered
    }

    fn add(&mut self, experiment: &'a Experiment, (index, run): (usize, &'a Run), position: usize, facts: &RunFacts) {
        let treatment = match experiment {
            Experiment { check: true, .. } => Treatment::Check,
            Experiment { speedup: 0, .. } => Treatment::Baseline,
            Experiment { target, .. } => {
                Treatment::Speedup(index_of(&mut self.target_indices, target, &mut self.targets, || target))
            }
        };
        let share = facts.shares.get(&experiment.target).filter(|_| matches!(treatment, Treatment::Speedup(_)));
        let mut used = false;
        for seen in experiment.points.iter().filter(|seen| run.counts(seen)) {
            let is_whole_run = seen.inferred() == Some(Inferred::WholeRun);
            let Some(sums) = facts.sums(seen, treatment, is_whole_run) else { continue };
            let load = self.whole_runs.load(&experiment.target).filter(|_| is_whole_run && experiment.is_sped_up());
            let key = match &run.start {
                start if start.imported_from.is_some() => SeriesKey::Imported(&experiment.target),
                start if start.end_to_end || is_whole_run => {
                    SeriesKey::Command { host: &start.host, command: &start.command }
                }
                _ => SeriesKey::Run(index),
            };
            used = true;
            let (name, metric, automatic) = (seen.name.as_str(), seen.metric, seen.automatic);
            let new_point = || Point { name, metric, automatic, ..Point::default() };
            let point_index = index_of(&mut self.point_indices, (name, metric), &mut self.points, new_point);
            let point = &mut self.points[point_index];
            point.visits = point.visits.saturating_add(seen.visits);
            let slowdown = experiment.slowdown.filter(|&it| it > 1.0).or(facts.slowdown);
            point.slowdown = slowdown.filter(|_| treatment == Treatment::Baseline).or(point.slowdown);
            point.annotations.extend(seen.annotations.iter().map(|(name, value)| (name.as_str(), value)));
            let new_series =
                || Series { in_time_order: !matches!(key, SeriesKey::Imported(_)), windows: Vec::new(), is_whole_run };
            let series = index_of(&mut self.series_indices, (point_index, key), &mut point.series, new_series);
            let bin = |sums: Sums, target_ns: f64, (since, goes_on): (f64, bool)| Window {
                treatment,
                speedup: experiment.speedup,
                screening: experiment.screening,
                position,
                sums,
                target_ns,
                all_work_ns: if experiment.target.is_on_device() {
                    0.0
                } else {
                    seen.work_ns as f64 * sums.real_ns / seen.real_ns.max(1) as f64
                },
                is_on_device: experiment.target.is_on_device(),
                fair_target_ns: share.filter(|_| sums.work_ns > 0.0).map(|(share, _)| share * sums.work_ns),
                fair_error: share.map_or(0.0, |&(_, error)| error),
                // A thread knows its region without a sample.
                period_ns: if experiment.target.kind == TargetKind::Region { 0.0 } else { facts.period_ns },
                load: load.map(|(load, _)| load),
                is_loose: facts.foreground.is_loose,
                share_error: load.map_or(experiment.share_error, |(_, error)| error).clamp(0.0, 1.0),
                is_slowed: facts.slowdown.is_some(),
                age_ns: experiment.age_ns.map(|age| age.saturating_add(since as u64)),
                goes_on,
                lag: facts.stages.lag(experiment, seen),
            };
            let (whole, bins) = (seen.target_ns as f64, &mut point.series[series].windows);
            let half = seen.second_half.as_ref().filter(|_| experiment.age_ns.is_some());
            let half = half.and_then(|half| Some((facts.sums(half, treatment, is_whole_run)?, half.target_ns as f64)));
            let is_less = |(late, _): &(Sums, f64)| {
                late.visits < sums.visits
                    && late.cost < sums.cost
                    && (late.work_ns < sums.work_ns || sums.work_ns == 0.0)
            };
            match half.filter(is_less) {
                Some((late, target_ns)) => bins.extend([
                    bin(sums + late * -1.0, whole - target_ns, (0.0, experiment.goes_on)),
                    bin(late, target_ns, (sums.real_ns - late.real_ns, true)),
                ]),
                None => bins.push(bin(sums, whole, (0.0, experiment.goes_on))),
            }
        }
        self.experiments += usize::from(used);
    }
}

/// The place of `key`'s item in `items`, which is added if it is new.
fn index_of<K: Eq + std::hash::Hash, T>(
    indices: &mut HashMap<K, usize>,
    key: K,
    items: &mut Vec<T>,
    new: impl FnOnce() -> T,
) -> usize {
    *indices.entry(key).or_insert_with(|| {
        items.push(new());
        items.len() - 1
    })
}

/// `None` for a window that measures nothing.
fn sums(seen: &PointWindow, treatment: Treatment) -> Option<Sums> {
    let cost = match seen.metric {
        Metric::Throughput => seen.virtual_ns,
        Metric::Latency | Metric::Tail(_) => seen.in_flight_ns,
    };
    // Removing all of a target can leave no time at all, but a baseline takes some.
    (seen.visits > 0 && (cost > 0 || !matches!(treatment, Treatment::Baseline | Treatment::Check))).then(|| Sums {
        cost: cost as f64,
        visits: seen.visits as f64,
        virtual_ns: seen.virtual_ns as f64,
        real_ns: seen.real_ns.max(seen.virtual_ns).max(1) as f64,
        work_ns: seen.work_ns as f64,
        idle_ns: seen.idle_ns as f64,
        crew_ns: 0.0,
    })
}

fn can_spare_spoilt<'a>(experiments: impl Iterator<Item = &'a Experiment>) -> bool {
    // Baselines, speedups and checks are counted apart, since a comparison needs some of each.
    let mut tallies = [(0.0, 0.0); 3];
    for experiment in experiments {
        let (unspoilt, all) = &mut tallies[if experiment.check { 2 } else { usize::from(experiment.speedup > 0) }];
        *unspoilt += f64::from(experiment.steal <= SPOILING_STEAL);
        *all += 1.0;
    }
    tallies.iter().all(|&(unspoilt, all)| unspoilt >= LEAST_UNSPOILT * all)
}

/// What holds for a whole run.
struct RunFacts<'a> {
    /// Each host target's share of the run's work.
    shares: HashMap<&'a Target, (f64, f64)>,
    /// The place of the last experiment that made a target's earlier ones void.
    restarts: HashMap<&'a Target, usize>,
    period_ns: f64,
    /// Present if the run was slowed.
    slowdown: Option<f64>,
    foreground: Foreground,
    stages: Stages,
}

impl<'a> RunFacts<'a> {
    fn of(run: &'a Run) -> RunFacts<'a> {
        let summary = &run.summary;
        // Samples take a part of some spins for work, which the windows leave out.
        let work_ns = if summary.metered_ns > 0 { summary.metered_ns } else { summary.work_ns };
        let comparable = work_ns > 0 && !run.start.end_to_end && run.start.imported_from.is_none();
        // A kernel's time is no part of the host's work.
        let targets = summary.subjects().filter(|stats| stats.active_ns > 0 && !stats.target.is_on_device());
        let superseding = run
            .experiments
            .iter()
            .enumerate()
            .filter(|(_, e)| e.supersedes && (!e.points.is_empty() || e.real_ns == 0));
        let error = |stats: &TargetStats| (stats.squares as f64 * 1e6).sqrt() / stats.time_ns().max(1) as f64;
        RunFacts {
            shares: targets
                .filter(|_| comparable)
                .map(|stats| (&stats.target, (stats.active_ns as f64 / work_ns as f64, error(stats))))
                .collect(),
            restarts: superseding.map(|(place, experiment)| (&experiment.target, place)).collect(),
            foreground: Foreground::of(run),
            stages: Stages::of(run),
            slowdown: run.start.slowdown.filter(|&slowdown| slowdown > 1.0),
            period_ns: match summary.health.sampling_period_ns {
                0 => USUAL_PERIOD_NS,
                period => period as f64,
            },
        }
    }

    fn sums(&self, seen: &PointWindow, treatment: Treatment, is_whole_run: bool) -> Option<Sums> {
        let mut sums = sums(seen, treatment)?;
        if is_whole_run {
            ((sums.visits, sums.crew_ns), sums.work_ns) = (self.foreground.work(seen), 0.0);
        } else if let Some(&ns) = self.stages.limiter.and_then(|crew| seen.crews.get(crew)) {
            sums.crew_ns = ns as f64;
        }
        (sums.visits > 0.0).then_some(sums)
    }

    fn is_superseded(&self, place: usize, experiment: &Experiment) -> bool {
        experiment.is_sped_up() && self.restarts.get(&experiment.target).is_some_and(|&restart| place < restart)
    }
}
