//! A [`Host`] with a simulated clock, on which the schedule that ships experiments with a model of a program.

use causal_analysis::estimate::analyse;
use causal_analysis::record::{Health, Inferred, Metric, Profile, Record, Run, RunStart, Summary, Target, TargetKind};
use causal_analysis::report::{Finding, Report};
use causal_coordinator::planner::{Candidate, Options};
use causal_coordinator::protocol::answer::{Aimed, Answer, Choice, Reading, Survey};
use causal_coordinator::protocol::question::Question;
use causal_coordinator::schedule::{self, Host, Schedule};
use causal_coordinator::tracks::{self, Span, Track};
use causal_engine::Nanos;
use causal_engine::shared::Stamp;
use rand::RngExt;
use rand_xoshiro::Xoshiro256PlusPlus;

pub const MS: f64 = 1e6;
pub const SAMPLING_PERIOD: f64 = MS / 4.0;
pub const SLOWDOWN: f64 = 2.4;

/// What is in force.
#[derive(Clone)]
pub struct Setting {
    pub target: Target,
    /// As a fraction.
    pub speedup: f64,
    pub slowdown: f64,
}

impl Setting {
    pub fn native() -> Setting {
        Setting { target: Target::default(), speedup: 0.0, slowdown: 1.0 }
    }
}

/// A program.
pub trait Model {
    /// Runs until this real time, and stamps its visits.
    fn run(&mut self, until: f64, setting: &Setting, visit: &mut dyn FnMut(Stamp));
    /// Where its time has gone. `virtual_ns` is the time that it would have taken at native speed.
    fn summary(&mut self) -> Summary;
    fn metric(&self) -> Metric {
        Metric::Throughput
    }
}

/// Those of a run that tries no regions.
pub fn options() -> Options {
    Options { slowdown: SLOWDOWN, ..Options::default() }
}

pub fn target(line: usize) -> Target {
    Target { name: format!("app.c:{line}"), ..Target::default() }
}

/// A standard normal deviate, by the Box-Muller transform.
pub fn normal(random: &mut Xoshiro256PlusPlus) -> f64 {
    let (radius, angle): (f64, f64) = (random.random(), random.random());
    (-2.0 * (1.0 - radius).ln()).sqrt() * (std::f64::consts::TAU * angle).cos()
}

/// One run in progress.
pub struct Simulation<M> {
    pub model: M,
    pub run: Run,
    pub history: Profile,
    /// Whether it is about to prove unlike that history.
    pub is_unlike: bool,
    pub health: Health,
    pub leader: Option<Finding>,
    /// The real time that slow motion has added.
    pub lost: f64,
    /// What it says of the outside.
    pub survey: Survey,
    /// Each slowdown, with the time from which it was in force.
    pub spells: Vec<(f64, f64)>,
    options: Options,
    now: Nanos,
    end: Nanos,
    aimed: Target,
    setting: Setting,
    opened: Nanos,
    tracks: [Option<Track>; 1],
}

impl<M: Model> Simulation<M> {
    pub fn new(model: M, options: Options) -> Simulation<M> {
        let start = RunStart { run: options.seed, slowdown: Some(options.slowdown), ..RunStart::default() };
        Simulation {
            tracks: [Some(Track::new("unit".into(), model.metric(), false))],
            model,
            run: Run { start, ..Run::default() },
            history: Profile::default(),
            is_unlike: false,
            health: Health::default(),
            leader: None,
            lost: 0.0,
            survey: Survey::default(),
            spells: Vec::new(),
            options,
            now: 0,
            end: Nanos::MAX,
            aimed: Target::default(),
            setting: Setting::native(),
            opened: 0,
        }
    }

    /// Experiments until the time is up or the schedule is satisfied.
    pub fn drive(&mut self, seconds: f64) -> Schedule {
        self.end = (seconds * 1e9) as Nanos;
        let mut schedule = Schedule::new(schedule::Options { plan: self.options.clone(), ..Default::default() });
        schedule.run(self);
        self.run.summary = schedule.take_stock(self);
        schedule
    }

    pub fn after(mut self, seconds: f64) -> Simulation<M> {
        self.drive(seconds);
        self
    }

    pub fn profile(&self) -> Profile {
        Profile { runs: vec![self.run.clone()], ..Profile::default() }
    }

    pub fn report(&self) -> Report {
        analyse(&self.profile())
    }

    pub fn candidates(&mut self) -> Vec<Candidate> {
        let summary = self.model.summary();
        let offered = summary.subjects().filter(|stats| self.options.rests || stats.target.kind != TargetKind::Region);
        let load = |ns: u64| ns as f64 / summary.virtual_ns.max(1) as f64;
        offered
            .map(|it| Candidate { target: it.target.clone(), load: load(it.active_ns), ..Default::default() })
            .collect()
    }

    fn turn_over(&mut self) {
        self.tracks.iter_mut().flatten().for_each(Track::turn_over);
    }
}

impl<M: Model> Host for Simulation<M> {
    fn now(&self) -> Nanos {
        self.now
    }

    fn ask(&mut self, question: &Question) -> Option<Answer> {
        let mut answer = Answer::default();
        match *question {
            Question::Survey { .. } => {
                self.turn_over();
                let pace = tracks::pace(&self.tracks, self.now, self.options.slowdown, false);
                answer.survey =
                    Some(Survey { pace, has_latency: self.model.metric() == Metric::Latency, ..self.survey.clone() });
            }
            Question::Candidates(_) => {
                let candidates = self.candidates().into_iter().map(|candidate| (candidate, None)).collect();
                answer.choice = Some(Choice { candidates, ..Choice::default() });
            }
            Question::Aim(ref target, _) => (self.aimed, answer.aimed) = (target.clone(), Some(Aimed::default())),
            Question::Switch { slowdown, speedup, .. } => {
                self.setting = Setting { target: self.aimed.clone(), speedup: f64::from(speedup) / 100.0, slowdown };
            }
            Question::Open { goes_on } => {
                if goes_on {
                    self.turn_over();
                }
                self.opened = self.now;
            }
            Question::Read { warm_up, half } => {
                let (start, slowdown) = (self.opened, self.setting.slowdown);
                let (flows, halves) = tracks::flows(
                    &self.tracks,
                    Span { start, length: self.now - start, warm_up, half, slowdown },
                    [0.0; 4],
                );
                answer.reading = Some(Reading { flows, halves, ..Reading::default() });
            }
            Question::Guard(_) => {}
            Question::Free | Question::Watch(_) | Question::Stop => self.setting = Setting::native(),
            Question::Addresses(_) | Question::Summary => unreachable!("a schedule does not ask {question:?}"),
        }
        Some(answer)
    }

    fn wait_until(&mut self, time: Nanos) -> bool {
        let until = time.clamp(self.now, self.end);
        self.lost += (until - self.now) as f64 * (1.0 - 1.0 / self.setting.slowdown);
        if self.spells.last().is_none_or(|spell| spell.1 != self.setting.slowdown) {
            self.spells.push((self.now as f64, self.setting.slowdown));
        }
        self.now = until;
        self.model.run(until as f64, &self.setting, &mut |stamp| {
            self.tracks.iter_mut().flatten().for_each(|it| it.add(stamp))
        });
        self.now < self.end
    }

    fn record(&mut self, record: Record) -> bool {
        if let Record::Experiment(experiment) = record {
            self.run.experiments.push(experiment);
        }
        true
    }

    fn recorded(&self) -> &Run {
        &self.run
    }

    fn totals(&mut self, _: Option<Inferred>) -> Summary {
        Summary { elapsed_ns: self.now, health: self.health.clone(), ..self.model.summary() }
    }

    fn history(&mut self) -> Profile {
        self.history.clone()
    }

    fn revised_history(&mut self, totals: &Summary) -> Option<(Profile, Run)> {
        let own = || Run { summary: totals.clone(), ..self.run.clone() };
        (!self.run.experiments.is_empty() && std::mem::take(&mut self.is_unlike)).then(|| (Profile::default(), own()))
    }

    fn show(&mut self, leader: Option<Finding>) {
        self.leader = leader;
    }
}
