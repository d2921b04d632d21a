//! A model of threads that wait for one another, or for their own timers. Its real gains are found by really making a line faster.

use crate::simulation::{MS, Model, SAMPLING_PERIOD, Setting, normal, target};
use causal_analysis::record::{ByRegion, Calls, Crew, Region, Summary, Target, TargetKind, TargetStats};
use causal_engine::shared::{CREWS, Progress, Stamp};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use std::collections::{BTreeMap, VecDeque};

/// What one thread does for each unit.
#[derive(Clone)]
pub struct Stage {
    pub thread: usize,
    /// Each with its milliseconds.
    pub lines: Vec<(usize, f64)>,
}

/// When a stage may begin its next unit.
#[derive(Clone, Copy)]
pub enum Order {
    /// The first hands its units to the second in batches, through a queue.
    Queue { room: u64, batch: u64 },
    /// The first is a client of the second, with so many requests under way. It needs only `busy` of its time for one unless it has slept.
    Requests { room: u64, busy: f64 },
    /// The first runs alone, and then all others at once.
    ForkJoin,
    /// Sessions take turns, and think for so many milliseconds in between. The thread sleeps for multiples of `step`.
    Sessions { count: usize, think: f64, step: f64 },
}

#[derive(Clone)]
pub struct Design {
    pub stages: Vec<Stage>,
    pub order: Order,
    /// The stage whose units are progress.
    pub marked: usize,
    /// The relative deviation of each thread's speed. It changes over some tens of milliseconds.
    pub noise: f64,
    /// Whether the stages are on hosts of their own, and wait by polling, which passes for work.
    pub polls: bool,
}

#[derive(Clone, Copy, Default)]
struct Turn {
    begun: u64,
    done: u64,
    /// The part of its present unit that is left.
    left: f64,
    wobble: f64,
    has_slept: bool,
    /// All that it has done, at native speed.
    work: f64,
}

pub struct Threads<'a> {
    design: &'a Design,
    /// Whether all lines are in one [function](caller).
    pub has_caller: bool,
    random: Xoshiro256PlusPlus,
    turns: Vec<Turn>,
    /// Real and virtual time.
    now: (f64, f64),
    /// When each session's timer is due.
    due: VecDeque<f64>,
    /// The target's time, and idling.
    counted: (f64, f64),
}

pub fn region(thread: usize) -> Target {
    Target { kind: TargetKind::Region, name: format!("thread-{thread}") }
}

pub fn caller() -> Target {
    Target { kind: TargetKind::Function, name: "work".into() }
}

impl Stage {
    fn time(&self) -> f64 {
        self.lines.iter().map(|(_, ms)| ms * MS).sum()
    }

    fn share_of(&self, aimed: &Target) -> f64 {
        let line = aimed.name.strip_prefix("app.c:").and_then(|line| line.parse().ok());
        let own: f64 = self.lines.iter().filter(|(it, _)| Some(*it) == line).map(|(_, ms)| ms * MS).sum();
        if *aimed == region(self.thread) || *aimed == caller() { 1.0 } else { own / self.time() }
    }
}

impl Design {
    /// The percent of the time for a unit that halving `aimed` saves, once the program has settled.
    pub fn real_gain(&self, aimed: &Target) -> f64 {
        let units = |speedup| {
            let (mut model, setting) =
                (Threads::new(self, 0), Setting { target: aimed.clone(), speedup, slowdown: 1.0 });
            let mut stamps = Vec::new();
            model.run(60e9, &setting, &mut |stamp| stamps.push(stamp.time as f64));
            let settled = &stamps[stamps.len() / 2..];
            (settled.len() - 1) as f64 / (settled[settled.len() - 1] - settled[0])
        };
        100.0 * (1.0 - units(0.0) / units(0.5))
    }
}

impl<'a> Threads<'a> {
    pub fn new(design: &'a Design, seed: u64) -> Threads<'a> {
        let sessions = if let Order::Sessions { count, .. } = design.order { count } else { 0 };
        Threads {
            design,
            has_caller: false,
            random: Xoshiro256PlusPlus::seed_from_u64(!seed),
            turns: vec![Turn::default(); design.stages.len()],
            now: (0.0, 0.0),
            due: vec![0.0; sessions].into(),
            counted: (0.0, 0.0),
        }
    }

    fn may_begin(&self, stage: usize) -> bool {
        let (first, own) = (self.turns[0], self.turns[stage]);
        match self.design.order {
            Order::Queue { room, .. } if stage == 0 => first.done - self.turns[1].begun < room,
            Order::Queue { batch, .. } => own.begun < first.done / batch * batch,
            Order::Requests { room, .. } if stage == 0 => first.done - self.turns[1].done < room,
            Order::Requests { .. } => own.begun < first.done,
            Order::ForkJoin if stage == 0 => self.turns.iter().all(|turn| turn.done == first.done),
            Order::ForkJoin => own.begun < first.done,
            Order::Sessions { .. } => self.due[0] <= self.now.1,
        }
    }

    fn stamp(&self) -> Stamp {
        let mut crews = [0; CREWS];
        self.design.stages.iter().zip(&self.turns).for_each(|(stage, turn)| crews[stage.thread] += turn.work as u64);
        let (target, idle) = (self.counted.0 as u64, self.counted.1 as u64);
        let (time, virtual_time, visits) = (self.now.0 as u64, self.now.1 as u64, self.turns[self.design.marked].done);
        let work = if self.design.polls { crews[0] + virtual_time } else { crews.iter().sum() };
        let (progress, crews) = (Progress { work, target, waiting: idle, idle }, (!self.design.polls).then_some(crews));
        Stamp { time, virtual_time, visits, progress, crews, ..Stamp::default() }
    }
}

impl Model for Threads<'_> {
    fn run(&mut self, until: f64, setting: &Setting, visit: &mut dyn FnMut(Stamp)) {
        let design = self.design;
        let stages: Vec<(f64, f64)> =
            design.stages.iter().map(|it| (it.time(), it.share_of(&setting.target))).collect();
        while self.now.0 < until - 1.0 {
            for (stage, (time, _)) in stages.iter().enumerate() {
                if self.turns[stage].left == 0.0 && self.may_begin(stage) {
                    let (turn, kept) = (&mut self.turns[stage], (-time / (30.0 * MS)).exp());
                    turn.wobble =
                        kept * turn.wobble + (1.0 - kept * kept).sqrt() * design.noise * normal(&mut self.random);
                    let part = match design.order {
                        Order::Requests { busy, .. } if stage == 0 && !turn.has_slept => busy,
                        _ => 1.0,
                    };
                    (turn.begun, turn.left) = (turn.begun + 1, part * time * turn.wobble.exp());
                }
                self.turns[stage].has_slept = self.turns[stage].left == 0.0;
            }
            let rate = |stage: usize| 1.0 / (1.0 - setting.speedup * stages[stage].1);
            let ends =
                (0..stages.len()).filter(|&it| self.turns[it].left > 0.0).map(|it| self.turns[it].left / rate(it));
            let step = match (ends.reduce(f64::min), design.order) {
                (Some(step), _) => step.min((until - self.now.0) / setting.slowdown),
                (None, Order::Sessions { step, .. }) => {
                    let idle = ((self.due[0] - self.now.1) / (step * MS)).ceil() * step * MS;
                    self.counted.1 += idle;
                    idle
                }
                (None, _) => unreachable!("the threads wait for each other"),
            };
            self.now = (self.now.0 + step * setting.slowdown, self.now.1 + step);
            let visits = self.turns[design.marked].done;
            for (stage, turn) in self.turns.iter_mut().enumerate().filter(|(_, turn)| turn.left > 0.0) {
                let work = if turn.left - step * rate(stage) < 1.0 { turn.left } else { step * rate(stage) };
                (turn.left, turn.work) = (turn.left - work, turn.work + work);
                turn.done += u64::from(turn.left == 0.0);
                self.counted.0 += work * stages[stage].1;
            }
            if self.turns[design.marked].done > visits {
                if let Order::Sessions { think, .. } = design.order {
                    self.due.pop_front();
                    self.due.push_back(self.now.1 + think * MS);
                }
                visit(self.stamp());
            }
        }
    }

    fn summary(&mut self) -> Summary {
        let (mut lines, mut regions) = (BTreeMap::<usize, ByRegion>::new(), BTreeMap::<usize, u64>::new());
        for (stage, turn) in self.design.stages.iter().zip(&self.turns) {
            let scale = turn.work / stage.time() * MS;
            for &(line, ms) in &stage.lines {
                let samples = ms * scale / SAMPLING_PERIOD;
                let chance = (samples * (1.0 - ms * MS / stage.time())).sqrt() * normal(&mut self.random);
                let time = ((samples + chance).max(1.0) * SAMPLING_PERIOD) as u64;
                *lines.entry(line).or_default().entry(region(stage.thread).name).or_default() += time;
                *regions.entry(stage.thread).or_default() += time;
            }
        }
        let stats = |target: Target, by_region: ByRegion| {
            let time: u64 = by_region.values().sum();
            let squares = (time as f64 * SAMPLING_PERIOD / 1e6) as u64;
            TargetStats {
                target,
                computing_ns: time,
                active_ns: time,
                own_ns: time,
                squares,
                by_region,
                ..Default::default()
            }
        };
        let marks = |thread: usize| self.design.stages[self.design.marked].thread == thread;
        let is_client = |thread: usize| thread == 0 && matches!(self.design.order, Order::Requests { .. });
        let crew = |&thread| Crew { makes_progress: marks(thread), is_client: is_client(thread), ..Crew::default() };
        let describe = |(&thread, &time): (&usize, &u64)| Region {
            stats: stats(region(thread), [(region(thread).name, time)].into()),
            role: thread.to_string(),
            program: format!("program{thread}"),
            makes_progress: marks(thread),
            ..Region::default()
        };
        let all = regions.iter().map(|(&thread, &time)| (region(thread).name, time)).collect();
        let root = self.has_caller.then(|| TargetStats { own_ns: 0, ..stats(caller(), all) });
        let lines = lines.into_iter().map(|(line, by_region)| stats(target(line), by_region));
        let targets: Vec<_> = root.into_iter().chain(lines).collect();
        let node = |(place, it): (usize, &TargetStats)| {
            (usize::from(self.has_caller && place > 0), place, it.computing_ns, it.own_ns)
        };
        let work_ns = regions.values().sum();
        Summary {
            calls: Calls {
                places: targets.iter().map(|stats| stats.target.clone()).collect(),
                nodes: targets.iter().enumerate().map(node).collect(),
                by_region: targets.iter().map(|stats| stats.by_region.clone()).collect(),
            },
            targets,
            regions: regions.iter().map(describe).collect(),
            crews: regions.keys().map(crew).collect(),
            sampled_ns: work_ns,
            work_ns,
            virtual_ns: self.now.1 as u64,
            ..Summary::default()
        }
    }
}
