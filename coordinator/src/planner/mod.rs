//! Chooses the next experiment: where one can change the ranking, with the baselines and checks that it needs.
//!
//! Pure logic. [`evidence`] keeps what is known, [`allocation`] turns that into a share of the experiments for each
//! target, and [`speedups`] picks how far to speed it up. A step costs the same however long the run has been.

mod allocation;
mod evidence;
mod sampled;
mod speedups;

use allocation::Contender;
use causal_analysis::estimate::SPOILING_STEAL;
use causal_analysis::record::{Experiment, Inferred, PointWindow, Profile, Run, RunStart, Summary, Target, TargetKind};
use causal_analysis::report::{Finding, Regime, Settling};
use evidence::Evidence;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use speedups::Speedups;
use std::collections::HashMap;

pub use sampled::standing;
pub use speedups::{reach, slowdown};

/// The numbers of experiments between checks. They vary, so that the pattern cannot lock onto a program's phases.
const GAPS_BETWEEN_CHECKS: [usize; 3] = [3, 4, 5];
/// A target's first experiments serve to compare it with the others.
const SCREENINGS: usize = 2;
/// The numbers of experiments between baselines. They vary, so that the pattern cannot lock onto a program's phases.
const GAPS_FOR_ONE_TARGET: [usize; 6] = [0, 1, 1, 1, 2, 2];
const GAPS_FOR_SEVERAL: [usize; 4] = [1, 2, 3, 3];
/// With no precision asked for, the answer is known after so many experiments, if each leader's noise is within so many points or such a
/// part of its gain.
const WELL_KNOWN: (usize, f64, f64) = (64, 0.25, 0.05);

/// What the user asked for.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The seed of every random choice.
    pub seed: u64,
    /// The speedups to try, in percent; a repeat adds weight. Empty lets the planner choose.
    pub speedups: Vec<u8>,
    /// How many times slower experiments make the program.
    pub slowdown: f64,
    /// How many points either side of their gains the leaders' noise may reach.
    pub precision: Option<f64>,
    /// Whether a whole run is one experiment.
    pub end_to_end: bool,
    /// Whether this run's windows can be set against the baselines of earlier runs.
    pub resumes: bool,
    /// Whether the program runs free for a while before each check. Checks are then rarer.
    pub rests: bool,
}

/// A target that could be tried.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Candidate {
    /// The target.
    pub target: Target,
    /// Its time over all threads, waits included, divided by wall time.
    pub load: f64,
    /// The function that stands for this line until it proves to be a leader.
    pub within: Option<Target>,
    /// It belongs to another phase of the job than the present one.
    pub is_absent: bool,
}

/// An experiment to make.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// What to speed up. Baselines and checks name a target too, but do nothing to it.
    pub target: Target,
    /// The percent of its time to remove, or 0.
    pub speedup: u8,
    /// Run at native speed.
    pub check: bool,
    /// It serves to choose among targets.
    pub screening: bool,
}

impl Plan {
    /// How many times slower it makes the program, in a run with this `slowdown`.
    pub fn slowdown(&self, slowdown: f64) -> f64 {
        if self.check { 1.0 } else { slowdown }
    }

    /// What it does to the program.
    pub fn regime(&self) -> Regime {
        if self.check { Regime::Native } else { Regime::Slowed }
    }

    /// Its record, as far as that is known beforehand.
    pub fn begun_at(&self, start_ns: u64) -> Experiment {
        let Plan { target, speedup, check, screening } = self.clone();
        Experiment { target, speedup, check, screening, start_ns, ..Experiment::default() }
    }
}

/// The experiments made on one target.
#[derive(Clone, Copy, Debug, Default)]
struct Tries {
    /// Those that measured something.
    usable: usize,
    /// Those that saw no progress or were spoilt.
    wasted: usize,
}

/// Plans the experiments of one run.
pub struct Planner {
    random: Xoshiro256PlusPlus,
    speedups: Speedups,
    precision: Option<f64>,
    end_to_end: bool,
    evidence: Evidence,
    tries: HashMap<Target, Tries>,
    /// The candidates that were last found worth considering.
    contenders: Vec<Contender>,
    /// Experiments left before the next baseline.
    gap: usize,
    /// The same for the next check; nothing if the run is not slowed.
    until_check: Option<usize>,
    /// Whether a speedup has come since the latest baseline, and could carry over into a check.
    is_open: bool,
    rests: bool,
    precise: bool,
}

/// Whole runs and windows do not measure the same point.
fn of_sort(history: &Profile, end_to_end: bool) -> Profile {
    let runs = history.runs.iter().filter(|run| run.start.end_to_end == end_to_end && run.start.slowdown.is_some());
    Profile { runs: runs.cloned().collect(), ..Profile::default() }
}

impl Planner {
    /// Continues from `history`, which must hold only runs of one pool.
    pub fn new(options: Options, history: &Profile) -> Planner {
        let Options { seed, speedups, slowdown, precision, end_to_end, resumes, rests } = options;
        let goes_on = end_to_end || resumes;
        let alike = of_sort(history, end_to_end);
        let mut planner = Planner {
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
            speedups: Speedups::new(&speedups, slowdown),
            precision,
            end_to_end,
            evidence: Evidence::default(),
            tries: HashMap::new(),
            contenders: Vec::new(),
            gap: 0,
            until_check: None,
            is_open: false,
            rests,
            precise: false,
        };
        let earlier = || alike.runs.iter().flat_map(|run| &run.experiments);
        earlier().for_each(|experiment| planner.count(experiment));
        // Windows pair within a run, so each run opens with a baseline. Whole runs pair with the run before.
        planner.gap =
            usize::from(goes_on && earlier().next_back().is_some_and(|last| last.speedup == 0 && !last.check));
        // A run opens with a check, while nothing has been disturbed.
        let since_check = earlier().rev().position(|experiment| experiment.check).filter(|_| goes_on);
        planner.until_check =
            (slowdown > 1.0).then(|| since_check.map_or(0, |since| GAPS_BETWEEN_CHECKS[1].saturating_sub(since)));
        let last = alike.runs.last().map(|last| last.start.clone()).unwrap_or_default();
        let run =
            Run { start: RunStart { end_to_end, slowdown: Some(slowdown), scope: None, ..last }, ..Run::default() };
        planner.evidence = Evidence::new(alike, run);
        planner
    }

    /// Continues from another `history`, which `own`, the run so far, has proved to be like.
    pub fn go_on_from(&mut self, history: &Profile, own: &Run) {
        let alike = of_sort(history, self.end_to_end);
        // It may have counted on the baselines and checks of the runs that it has lost.
        let made = || alike.runs.iter().chain([own]).flat_map(|run| &run.experiments);
        if !made().any(|experiment| experiment.check) {
            (self.gap, self.until_check) = (0, self.until_check.and(Some(0)));
        }
        self.tries.clear();
        made().for_each(|experiment| self.count(experiment));
        (self.evidence, self.precise) = (Evidence::new(alike, own.clone()), false);
    }

    /// The next experiment, or `None` while there is no candidate.
    pub fn next(&mut self, candidates: &[Candidate], has_latency: bool) -> Option<Plan> {
        self.contenders = allocation::contenders(candidates, has_latency);
        let hottest = &self.contenders.iter().find(|contender| !contender.is_region())?.target;
        let control = |check| Some(Plan { target: hottest.clone(), speedup: 0, check, screening: false });

        let fixed_run = self.end_to_end && self.speedups.is_one_fixed();
        if self.until_check == Some(0) && !fixed_run && !self.is_open {
            let gap = GAPS_BETWEEN_CHECKS[self.random.random_range(0..GAPS_BETWEEN_CHECKS.len())];
            self.until_check = Some(gap);
            if self.rests && self.evidence.own_experiments() > 0 {
                self.until_check = Some(gap + GAPS_BETWEEN_CHECKS[0]);
            }
            return control(true);
        }
        self.until_check = self.until_check.map(|left| left.saturating_sub(1));
        self.is_open = self.gap > 0 && !self.end_to_end && !self.speedups.is_only_baseline();
        if self.speedups.is_only_baseline() || (self.gap == 0 && !fixed_run) {
            let gaps: &[usize] = if self.contenders.len() == 1 { &GAPS_FOR_ONE_TARGET } else { &GAPS_FOR_SEVERAL };
            self.gap = match self.speedups.per_baseline() {
                _ if self.end_to_end => 1,
                Some(chance) => usize::from(self.random.random_bool(chance)),
                None => gaps[self.random.random_range(0..gaps.len())],
            };
            return control(false);
        }
        self.gap = self.gap.saturating_sub(1);

        let shares = allocation::shares(&self.contenders, self.evidence.points(), self.precision);
        let mut best = (f64::NEG_INFINITY, 0);
        for (index, (contender, share)) in self.contenders.iter().zip(&shares).enumerate() {
            // The target that is furthest behind its share goes next. Jitter keeps the order from repeating.
            let Tries { usable, wasted } = self.tries(&contender.target);
            let priority =
                share.weight * self.random.random_range(0.85..1.15) / (usable as f64 + 0.5 * wasted as f64 + 0.1);
            let priority = if contender.is_absent { allocation::WAITING * priority } else { priority };
            if priority > best.0 {
                best = (priority, index);
            }
        }
        let target = self.contenders[best.1].target.clone();
        let made = self.tries(&target).usable;
        let leading = shares[best.1].leading;
        let speedup = match target.kind {
            TargetKind::Region => self.speedups.for_region(made, leading),
            _ => self.speedups.choose(made, leading),
        };
        let screens = self.contenders.len() > 1 && !self.contenders.iter().any(Contender::is_region);
        Some(Plan { target, speedup, check: false, screening: screens && made < SCREENINGS })
    }

    /// Takes in a finished experiment.
    pub fn observe(&mut self, experiment: &Experiment) {
        self.count(experiment);
        self.evidence.observe(experiment);
    }

    /// Takes in the run's totals so far. Only they show whether it is like the earlier runs, and whether its gains are
    /// withheld, so only here is the precision found to be reached.
    pub fn update_summary(&mut self, summary: &Summary) {
        self.evidence.update_summary(summary);
        if let Some(precision) = self.precision.filter(|_| !self.precise && self.evidence.own_experiments() > 0) {
            self.precise = allocation::is_precise(&self.contenders, self.evidence.points(), |_| precision);
        }
    }

    /// Whether more experiments would tell a user little, who has asked for no precision.
    pub fn has_answer(&self) -> bool {
        let (experiments, points, share) = WELL_KNOWN;
        self.precision.is_none()
            && self.evidence.own_experiments() >= experiments
            && allocation::is_precise(&self.contenders, self.evidence.points(), |gain| points.max(share * gain))
    }

    /// The best result so far. It may lack the latest experiments.
    pub fn leader(&self) -> Option<Finding> {
        self.evidence.leader().cloned()
    }

    /// How long the program takes to settle in each [`Regime`].
    pub fn settling(&self) -> &[Settling; 2] {
        self.evidence.settling()
    }

    /// Whether a queue was filling or draining in an experiment.
    pub fn lags_in(&self, experiment: &Experiment) -> bool {
        self.evidence.lags_in(experiment)
    }

    /// Whether a precision was asked for and has been reached.
    pub fn is_precise(&self) -> bool {
        self.precise
    }

    fn tries(&self, target: &Target) -> Tries {
        self.tries.get(target).copied().unwrap_or_default()
    }

    fn count(&mut self, experiment: &Experiment) {
        if experiment.is_sped_up() && !experiment.goes_on {
            let tries = self.tries.entry(experiment.target.clone()).or_default();
            // On a machine that is always robbed, spoilt windows are all there is, and the plan must still advance.
            let spoilt = experiment.steal > SPOILING_STEAL && tries.wasted <= tries.usable;
            let has_missed = |point: &PointWindow| point.inferred() == Some(Inferred::WholeRun) && point.target_ns == 0;
            if experiment.points.iter().all(has_missed) || spoilt {
                tries.wasted += 1;
            } else {
                tries.usable += 1;
            }
        }
    }
}
