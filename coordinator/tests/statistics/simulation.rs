//! A program on a noisy machine, and a coordinator that runs the planner's experiments on it.

use causal_analysis::record::{Experiment, Metric, PointWindow, Profile, Run, RunStart, Summary, Target, TargetStats};
use causal_coordinator::planner::{self, Candidate, Options, Plan, Planner};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const MS: f64 = 1e6;
const WARM_UP: f64 = 10.0 * MS;
const WINDOW: f64 = 45.0 * MS;
const SAMPLING_PERIOD: f64 = MS / 4.0;
const SLOWDOWN: f64 = 2.4;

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
    /// The relative deviation of a window's pace. Half of its variance carries over to the next window.
    pub noise: f64,
    /// The chance that the machine stalls during a window, for 20 to 100% of its length.
    pub stall_chance: f64,
    /// The deviation of the share of its time that slow motion misses, or slows twice. It stays the same for a run.
    pub engine_error: f64,
    /// Real time sets its pace.
    pub paced: bool,
    /// Whether the engine can tell how much work a window held.
    pub reports_work: bool,
    pub metric: Metric,
}

/// Those of a run with no flags.
pub fn options() -> Options {
    Options { slowdown: SLOWDOWN, ..Options::default() }
}

pub fn target(line: usize) -> Target {
    Target { name: format!("app.c:{line}"), ..Target::default() }
}

/// One run in progress.
pub struct Simulation<'a> {
    program: &'a Program,
    random: Xoshiro256PlusPlus,
    now: f64,
    drift_offset: f64,
    /// What slow motion adds to virtual time, as a share of the native time.
    missed: f64,
    wobble: f64,
    phase: usize,
    phase_left: f64,
    /// Time that the work done so far would have taken at native speed: in all, and in the first phase.
    worked: f64,
    worked_first: f64,
    pub run: Run,
}

/// What happened during a stretch of real time.
#[derive(Default)]
struct Stretch {
    real: f64,
    virtual_time: f64,
    units: f64,
    work: f64,
    in_target: f64,
}

impl<'a> Simulation<'a> {
    pub fn new(program: &'a Program, seed: u64) -> Simulation<'a> {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(!seed);
        let mut simulation = Simulation {
            program,
            drift_offset: random.random_range(0.0..std::f64::consts::TAU),
            phase: random.random_range(0..program.phases.len()),
            random,
            now: 0.0,
            missed: 0.0,
            wobble: 0.0,
            phase_left: 0.0,
            worked: 0.0,
            worked_first: 0.0,
            run: Run {
                start: RunStart { run: seed, slowdown: Some(SLOWDOWN), ..RunStart::default() },
                ..Run::default()
            },
        };
        if program.engine_error > 0.0 {
            simulation.missed = program.engine_error * simulation.normal();
        }
        simulation
    }

    /// Experiments until the time is up or the planner is satisfied.
    pub fn drive(&mut self, planner: &mut Planner, seconds: f64) {
        self.advance(100.0 * MS, None, 1.0);
        while self.now < seconds * 1e9 && !planner.is_precise() {
            let plan = planner.next(&self.candidates(), self.program.metric == Metric::Latency).expect("a plan");
            let experiment = self.experiment(&plan);
            planner.observe(&experiment);
            self.run.experiments.push(experiment);
            if self.run.experiments.len().is_multiple_of(10) {
                planner.update_summary(&self.summary());
            }
        }
        self.run.summary = self.summary();
        planner.update_summary(&self.run.summary);
    }

    pub fn profile(&self) -> Profile {
        Profile { runs: vec![self.run.clone()], ..Profile::default() }
    }

    /// The points that the run so far would have gained, had the line really been faster.
    pub fn true_gain(&self, line: usize, speedup: u8) -> f64 {
        let Line { load, saving } = self.program.lines[line];
        100.0 * saving(load * f64::from(speedup) / 100.0) * self.worked_first / self.worked
    }

    pub fn candidates(&self) -> Vec<Candidate> {
        let share = if self.worked > 0.0 { self.worked_first / self.worked } else { 1.0 };
        let lines = self.program.lines.iter().enumerate();
        lines
            .map(|(index, line)| Candidate { target: target(index), load: line.load * share, ..Candidate::default() })
            .collect()
    }

    fn summary(&self) -> Summary {
        let stats = |(index, line): (usize, &Line)| {
            let time = (line.load * self.worked_first) as u64;
            TargetStats { target: target(index), computing_ns: time, active_ns: time, ..TargetStats::default() }
        };
        Summary {
            elapsed_ns: self.now as u64,
            targets: self.program.lines.iter().enumerate().map(stats).collect(),
            sampled_ns: self.worked as u64,
            work_ns: if self.program.reports_work { self.worked as u64 } else { 0 },
            ..Summary::default()
        }
    }

    pub fn experiment(&mut self, plan: &Plan) -> Experiment {
        let start = self.now;
        self.wobble = (self.wobble + self.normal()) * 0.5f64.sqrt();
        let drift = 1.0 + 0.05 * (self.drift_offset + self.now / 0.6e9).sin();
        let slowness = drift * (self.program.noise * (self.wobble + self.normal()) * 0.5f64.sqrt()).exp();
        self.advance(WARM_UP, Some(plan), slowness);
        let mut seen = self.advance(self.window(), Some(plan), slowness);
        if self.random.random_bool(self.program.stall_chance) {
            let stall = WINDOW * self.random.random_range(0.2..1.0);
            seen.real += stall;
            seen.virtual_time += if plan.check { stall } else { stall / self.run.start.slowdown.unwrap() };
        }
        // A window opens and closes at a visit, so it holds whole units.
        let visits = seen.units.round().max(1.0);
        let whole = |time: f64| (time * visits / seen.units) as u64;
        let work = seen.work * (1.0 + 0.015 * self.normal());
        let window = PointWindow {
            name: "unit".into(),
            metric: self.program.metric,
            visits: visits as u64,
            virtual_ns: whole(seen.virtual_time),
            in_flight_ns: whole(seen.virtual_time),
            real_ns: whole(seen.real),
            target_ns: whole(seen.in_target),
            idle_ns: if self.program.paced { whole(seen.real / 2.0) } else { 0 },
            work_ns: if self.program.reports_work { whole(work) } else { 0 },
            ..PointWindow::default()
        };
        Experiment {
            target: plan.target.clone(),
            speedup: plan.speedup,
            check: plan.check,
            screening: plan.screening,
            start_ns: start as u64,
            real_ns: (self.now - start) as u64,
            points: vec![window],
            ..Experiment::default()
        }
    }

    /// As the coordinator has it: four times the slowed unit that a random instant falls in.
    fn window(&self) -> f64 {
        let lasts = |phase: &Phase| phase.lasts_ms.0 + phase.lasts_ms.1;
        let phases = || self.program.phases.iter();
        let unit = phases().map(|phase| phase.unit_ms * lasts(phase)).sum::<f64>() / phases().map(lasts).sum::<f64>();
        WINDOW.max(4.0 * unit * MS * self.run.start.slowdown.unwrap())
    }

    fn advance(&mut self, real: f64, plan: Option<&Plan>, slowness: f64) -> Stretch {
        let speedup = plan.map_or(0.0, |plan| f64::from(plan.speedup) / 100.0);
        let slowed = plan.filter(|plan| !plan.check);
        let (slowdown, missed) = slowed.map_or((1.0, 0.0), |_| (self.run.start.slowdown.unwrap(), self.missed));
        let index = plan.and_then(|plan| plan.target.name["app.c:".len()..].parse::<usize>().ok());
        let mut stretch = Stretch::default();
        while stretch.real < real - 1.0 {
            if self.phase_left < 1.0 {
                self.phase = (self.phase + 1) % self.program.phases.len();
                let (shortest, longest) = self.program.phases[self.phase].lasts_ms;
                self.phase_left = MS * self.random.random_range(shortest..=longest);
            }
            let line = index.map(|index| self.program.lines[index]).filter(|_| self.phase == 0);
            let (load, saving) = line.map_or((0.0, 0.0), |line| (line.load, (line.saving)(line.load * speedup)));
            // The engine knows the line's time only by counting samples.
            let samples = (load * (real - stretch.real).min(self.phase_left) / slowdown / SAMPLING_PERIOD).max(0.1);
            let sampled = (1.0 + self.normal() * (0.5 * (1.0 - load).max(0.0) / samples).sqrt()).clamp(0.0, 2.0);
            let virtual_rate = if self.program.paced { 1.0 / slowdown } else { 1.0 + missed - saving * sampled };
            let real_rate = virtual_rate * slowdown;
            let work = ((real - stretch.real) / real_rate).min(self.phase_left);
            self.phase_left -= work;
            self.worked += work;
            self.worked_first += if self.phase == 0 { work } else { 0.0 };
            stretch.real += work * real_rate;
            stretch.virtual_time += work * virtual_rate.max(0.0);
            stretch.units += work / (self.program.phases[self.phase].unit_ms * MS * slowness);
            stretch.work += work;
            stretch.in_target += work * load * sampled;
        }
        self.now += stretch.real;
        stretch
    }

    /// A standard normal deviate, by the Box-Muller transform.
    fn normal(&mut self) -> f64 {
        let (radius, angle): (f64, f64) = (self.random.random(), self.random.random());
        (-2.0 * (1.0 - radius).ln()).sqrt() * (std::f64::consts::TAU * angle).cos()
    }
}

/// One whole run with no history.
pub fn simulate<'a>(program: &'a Program, seed: u64, speedups: &[u8], seconds: f64) -> Simulation<'a> {
    let is_enough = speedups.iter().all(|&speedup| speedup <= planner::reach(SLOWDOWN));
    let slowdown = planner::slowdown(is_enough.then_some(SLOWDOWN), speedups, false);
    let mut planner =
        Planner::new(Options { seed, speedups: speedups.to_vec(), slowdown, ..options() }, &Profile::default());
    let mut simulation = Simulation::new(program, seed);
    simulation.run.start.slowdown = Some(slowdown);
    simulation.drive(&mut planner, seconds);
    simulation
}
