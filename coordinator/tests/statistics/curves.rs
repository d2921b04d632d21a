//! A model of a program on a noisy machine, each of whose lines has a given curve.

use crate::simulation::{MS, Model, SAMPLING_PERIOD, SLOWDOWN, Setting, Simulation, normal, options, target};
use causal_analysis::record::{Metric, Summary, TargetStats};
use causal_coordinator::planner::{self, Options};
use causal_engine::shared::{Progress, Stamp};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// The machine's speed changes this often, which is about once in each window.
const SPELL: f64 = 55.0 * MS;

/// A line of the program. It runs in the first phase only.
#[derive(Clone, Copy)]
pub struct Line {
    /// Its time over wall time in that phase.
    pub load: f64,
    /// The fraction of that phase's time saved, given the fraction of wall time that a speedup removes from the line.
    pub saving: fn(f64) -> f64,
}

#[derive(Clone, Copy)]
pub struct Phase {
    pub unit_ms: f64,
    /// The shortest and longest that it lasts.
    pub lasts_ms: (f64, f64),
}

#[derive(Clone)]
pub struct Program {
    pub lines: Vec<Line>,
    /// They take turns.
    pub phases: Vec<Phase>,
    /// The relative deviation of the pace in a spell. Half of its variance carries over to the next.
    pub noise: f64,
    /// The chance that the machine stalls in a spell, for 20 to 80% of its length.
    pub stall_chance: f64,
    /// The deviation of the share of its time that slow motion misses, or slows twice. It stays the same for a run.
    pub engine_error: f64,
    /// Real time sets its pace.
    pub paced: bool,
    /// Whether the engine can tell how much work a window held.
    pub reports_work: bool,
    pub metric: Metric,
}

/// One run of a [`Program`].
pub struct Curves<'a> {
    program: &'a Program,
    random: Xoshiro256PlusPlus,
    /// Real and virtual time.
    now: (f64, f64),
    drift_offset: f64,
    /// What slow motion adds to virtual time, as a share of the native time.
    missed: f64,
    wobble: f64,
    /// When the present spell ends, how much longer a unit takes in it, and how much its work is misjudged.
    spell: (f64, f64, f64),
    /// The present phase, and the work that is left of it.
    phase: (usize, f64),
    /// Units done, with a fraction.
    units: f64,
    /// Time that the work done so far would have taken at native speed: in all, and in the first phase.
    worked: (f64, f64),
    /// What the engine has counted of work, the target's time and idling.
    counted: [f64; 3],
}

impl<'a> Curves<'a> {
    pub fn new(program: &'a Program, seed: u64) -> Curves<'a> {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(!seed);
        Curves {
            program,
            drift_offset: random.random_range(0.0..std::f64::consts::TAU),
            phase: (random.random_range(0..program.phases.len()), 0.0),
            missed: program.engine_error * normal(&mut random),
            random,
            now: (0.0, 0.0),
            wobble: 0.0,
            spell: (0.0, 1.0, 1.0),
            units: 0.0,
            worked: (0.0, 0.0),
            counted: [0.0; 3],
        }
    }

    /// The points that the run so far would have gained, had the line really been faster.
    pub fn true_gain(&self, line: usize, speedup: u8) -> f64 {
        let Line { load, saving } = self.program.lines[line];
        100.0 * saving(load * f64::from(speedup) / 100.0) * self.worked.1 / self.worked.0
    }

    fn begin_spell(&mut self, slowdown: f64) {
        self.wobble = (self.wobble + normal(&mut self.random)) * 0.5f64.sqrt();
        let drift = 1.0 + 0.05 * (self.drift_offset + self.now.0 / 0.6e9).sin();
        let slowness = drift * (self.program.noise * (self.wobble + normal(&mut self.random)) * 0.5f64.sqrt()).exp();
        self.spell = (self.now.0 + SPELL, slowness, 1.0 + 0.015 * normal(&mut self.random));
        if self.random.random_bool(self.program.stall_chance) {
            let stall = SPELL * self.random.random_range(0.2..0.8);
            self.now = (self.now.0 + stall, self.now.1 + stall / slowdown);
        }
    }

    fn stamp(&self) -> Stamp {
        let [work, target, idle] = self.counted.map(|total| total as u64);
        let progress = Progress { work: if self.program.reports_work { work } else { 0 }, target, waiting: idle, idle };
        let (time, virtual_time) = (self.now.0 as u64, self.now.1 as u64);
        Stamp {
            time,
            virtual_time,
            visits: self.units.round() as u64,
            area: virtual_time,
            progress,
            ..Stamp::default()
        }
    }
}

impl Model for Curves<'_> {
    fn run(&mut self, until: f64, setting: &Setting, visit: &mut dyn FnMut(Stamp)) {
        let (&Setting { speedup, slowdown, .. }, program) = (setting, self.program);
        let missed = if slowdown > 1.0 { self.missed } else { 0.0 };
        let index = setting.target.name.strip_prefix("app.c:").and_then(|line| line.parse::<usize>().ok());
        while self.now.0 < until - 1.0 {
            if self.now.0 >= self.spell.0 {
                self.begin_spell(slowdown);
                continue;
            }
            if self.phase.1 < 1.0 {
                let next = (self.phase.0 + 1) % program.phases.len();
                let (shortest, longest) = program.phases[next].lasts_ms;
                self.phase = (next, MS * self.random.random_range(shortest..=longest));
            }
            let line = index.map(|index| program.lines[index]).filter(|_| self.phase.0 == 0);
            let (load, saving) = line.map_or((0.0, 0.0), |line| (line.load, (line.saving)(line.load * speedup)));
            let unit = program.phases[self.phase.0].unit_ms * MS * self.spell.1;
            // The engine knows the line's time only by counting samples.
            let samples = (load * unit / SAMPLING_PERIOD).max(0.1);
            let sampled =
                1.0 + (normal(&mut self.random) * (0.5 * (1.0 - load).max(0.0) / samples).sqrt()).clamp(-1.0, 1.0);
            let rate = if program.paced { 1.0 / slowdown } else { (1.0 + missed - saving * sampled).max(0.01) };
            let rest_of_unit = ((self.units + 1e-6).floor() + 1.0 - self.units) * unit;
            let work = ((until - self.now.0) / rate / slowdown).min(self.phase.1).min(rest_of_unit);
            self.phase.1 -= work;
            self.worked = (self.worked.0 + work, self.worked.1 + if self.phase.0 == 0 { work } else { 0.0 });
            self.now = (self.now.0 + work * rate * slowdown, self.now.1 + work * rate);
            self.units += work / unit;
            let more = [work * self.spell.2, work * load * sampled, if program.paced { work / 2.0 } else { 0.0 }];
            self.counted.iter_mut().zip(more).for_each(|(total, more)| *total += more);
            if work == rest_of_unit {
                visit(self.stamp());
            }
        }
    }

    fn summary(&mut self) -> Summary {
        let stats = |(index, line): (usize, &Line)| {
            let time = (line.load * self.worked.1) as u64;
            TargetStats { target: target(index), computing_ns: time, active_ns: time, ..TargetStats::default() }
        };
        let worked = self.worked.0 as u64;
        Summary {
            targets: self.program.lines.iter().enumerate().map(stats).collect(),
            sampled_ns: worked,
            virtual_ns: worked,
            work_ns: if self.program.reports_work { worked } else { 0 },
            ..Summary::default()
        }
    }

    fn metric(&self) -> Metric {
        self.program.metric
    }
}

impl Program {
    pub fn start(&self, options: Options) -> Simulation<Curves<'_>> {
        Simulation::new(Curves::new(self, options.seed), options)
    }
}

/// One whole run with no history.
pub fn simulate<'a>(program: &'a Program, seed: u64, speedups: &[u8], seconds: f64) -> Simulation<Curves<'a>> {
    let is_enough = speedups.iter().all(|&speedup| speedup <= planner::reach(SLOWDOWN));
    let slowdown = planner::slowdown(is_enough.then_some(SLOWDOWN), speedups, false);
    program.start(Options { seed, speedups: speedups.to_vec(), slowdown, ..options() }).after(seconds)
}
