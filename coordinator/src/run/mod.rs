//! One run: waits for the program, makes experiments until it ends, and records them.

mod catalogue;
mod catching_up;
mod counted;
mod diagnosis;
mod end_to_end;
mod experiments;
mod kinds;
mod monitor;
mod notes;
mod procfs;
mod quotes;
mod recorder;
mod settling;
mod windows;

use crate::config::{Backend, Config};
use crate::planner::{self, Planner};
use crate::profiler::{Error, Profiler};
use crate::symbols::Scope;
use catalogue::Catalogue;
use causal_analysis::estimate::same_builds;
use causal_analysis::record::{Record, RunStart, Summary};
use causal_analysis::report::Finding;
use causal_engine::shared::{ADDRESS_VARIABLE, Mapping};
use causal_engine::{Nanos, os};
use counted::Counted;
pub use counted::check_places;
use monitor::Monitor;
use recorder::Recorder;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, UNIX_EPOCH};

/// The rings are emptied at least this often.
const LONGEST_SLEEP: Nanos = 50 * causal_engine::MILLISECOND;
const OVERWRITTEN: &str = "The program overwrote memory of the profiler's, so experiments stopped there; the finished ones are kept. Look for a stray write, with AddressSanitizer for example.";

/// Is told how a run is going.
pub trait Observer {
    /// The experiment with this number, from 1, has begun.
    fn experiment_started(&mut self, index: usize);
    /// A record has been written to the journal.
    fn record(&mut self, record: &Record);
    /// Called a few times a second.
    fn status(&mut self, status: &Status);
    /// Something that the user should know now.
    fn notice(&mut self, message: &str);
}

/// How far a run has come.
#[derive(Clone, Debug)]
pub struct Status {
    /// Experiments finished.
    pub experiments: usize,
    /// Time since the start.
    pub elapsed: Duration,
    /// The best result so far.
    pub leader: Option<Finding>,
}

/// How a run ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Experiments finished.
    pub experiments: usize,
    /// Whether the precision asked for was reached.
    pub precise: bool,
    /// Its totals.
    pub summary: Summary,
    /// Why it has no usable result, with remedies.
    pub problems: Vec<String>,
}

/// What the run and its stoppers share.
struct Link {
    shared: Mapping,
    /// When the run was told to stop, or 0.
    stopped_at: AtomicU64,
    stop_when_idle: AtomicBool,
    cut_short: AtomicBool,
}

/// Ends a run from another thread.
#[derive(Clone)]
pub struct Stopper(Arc<Link>);

impl Stopper {
    /// Ends the run now.
    pub fn stop(&self) {
        let _ = self.0.stopped_at.compare_exchange(0, os::now(), Relaxed, Relaxed);
        self.0.shared.ring_doorbell();
    }

    /// Says that the command was killed, so that its length is no end-to-end measurement. Call it before stopping.
    pub fn mark_cut_short(&self) {
        self.0.cut_short.store(true, Relaxed);
    }

    /// Ends the run once every process that joined has gone.
    pub fn stop_when_idle(&self) {
        self.0.stop_when_idle.store(true, Relaxed);
        self.0.shared.ring_doorbell();
    }
}

/// A run that programs can join.
pub struct Run<'a> {
    config: Config,
    seed: u64,
    /// How many times slower its experiments make the program.
    slowdown: f64,
    link: Arc<Link>,
    monitor: Monitor,
    catalogue: Catalogue<'a>,
    counted: Counted,
    recorder: Recorder,
    planner: Option<Planner>,
    /// The plan of an end-to-end run.
    whole_run: Option<planner::Plan>,
    /// Why `auto` chose the timer.
    fallback: Option<String>,
    /// The obstacles that the observer has been told of.
    announced: HashSet<String>,
}

fn random() -> u64 {
    RandomState::new().hash_one(os::now())
}

impl<'a> Run<'a> {
    pub(crate) fn prepare(profiler: &'a mut Profiler, config: Config) -> Result<Run<'a>, Error> {
        let scope = Scope::new(&config.scope, config.mode)?;
        let counted = Counted::new(&config, &scope, profiler)?;
        let (costs, fallback) = match (config.backend, (config.backend != Backend::Timer).then(|| profiler.costs())) {
            (Backend::Perf, Some(Err(refusal))) => return Err(Error::Perf(format!("{refusal}, or use `-b timer`"))),
            (_, Some(Err(refusal))) => (None, Some(format!("Sampling only with the CPU-time timer: {refusal}."))),
            (_, costs) => (costs.and_then(Result::ok), None),
        };
        let shared = Mapping::create(random()).map_err(Error::SharedMemory)?;
        let link = Arc::new(Link {
            shared,
            stopped_at: AtomicU64::new(0),
            stop_when_idle: AtomicBool::new(false),
            cut_short: AtomicBool::new(false),
        });
        // Repeats of one command must not repeat one sequence of experiments.
        let seed = config.seed.map_or_else(random, |seed| seed.wrapping_add(profiler.runs - 1));
        let slowdown = planner::slowdown(config.slowdown, &config.speedups, config.end_to_end);
        let start = RunStart {
            // JSON numbers above 2^53 lose digits in many readers.
            run: random() >> 11,
            started_unix_ns: UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64,
            command: config.command.clone(),
            host: nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into(),
            job: config.job.clone(),
            seed,
            end_to_end: config.end_to_end,
            slowdown: Some(slowdown),
            imported_from: None,
        };
        let mut run = Run {
            recorder: Recorder::open(&config.journal, start)?,
            monitor: Monitor::new(link.clone(), &config, costs),
            catalogue: Catalogue::new(profiler, scope, &config),
            config,
            seed,
            slowdown,
            link,
            counted,
            planner: None,
            whole_run: None,
            fallback,
            announced: HashSet::new(),
        };
        let reach = planner::reach(slowdown);
        if run.config.speedups.iter().any(|&speedup| speedup > reach) {
            run.recorder.warnings.insert(format!(
                "Speedups above {reach}% were run at {reach}%, the most that a slowdown of {slowdown:.1} reaches. For more, give a greater --slowdown."
            ));
        }
        run.monitor.start();
        if run.config.end_to_end {
            run.plan_whole_run();
        }
        Ok(run)
    }

    /// The variable that a process needs, beside `LD_PRELOAD`, to join.
    pub fn environment(&self) -> (&'static str, String) {
        (ADDRESS_VARIABLE.to_str().unwrap_or_default(), self.link.shared.address())
    }

    /// A handle that ends [`Run::drive`].
    pub fn stopper(&self) -> Stopper {
        Stopper(self.link.clone())
    }

    /// Makes experiments until the run is stopped.
    pub fn drive(mut self, observer: &mut dyn Observer) -> Outcome {
        self.recorder.begin(observer);
        if let Some(fallback) = self.fallback.as_ref().filter(|_| self.catalogue.profiler.runs == 1) {
            observer.notice(fallback);
        }
        if self.config.end_to_end {
            self.time_whole_run(observer);
        } else {
            self.experiment(observer);
        }
        // What outlives the command runs on at full speed.
        self.monitor.set_free();
        self.link.shared.board.renew_lease(0);
        self.digest();
        let summary = self.summarise(true, observer);
        let precise = self.planner.as_ref().is_some_and(Planner::is_precise);
        let outcome = Outcome {
            experiments: self.recorder.run.experiments.len(),
            precise,
            problems: if precise { Vec::new() } else { self.problems(&summary) },
            summary,
        };
        self.catalogue.profiler.remember(&self.config.journal, self.recorder.run);
        outcome
    }

    /// Keeps watch until `deadline`. False once the run has been stopped.
    fn watch_until(&mut self, deadline: Nanos, observer: &mut dyn Observer) -> bool {
        loop {
            let shared = &self.link.shared;
            let bell = shared.counters.doorbell.load(Relaxed);
            self.counted.attend(shared, &mut self.catalogue);
            let (now, running) = (os::now(), self.monitor.poll());
            if self.recorder.failure.is_none() && self.monitor.is_damaged() {
                observer.notice(self.recorder.failure.insert(OVERWRITTEN.into()));
            }
            if !running || now >= deadline {
                return running;
            }
            if self.monitor.is_backlog_large() {
                self.digest();
            }
            self.report_status(observer);
            self.monitor.sleep(bell, (deadline - now).min(LONGEST_SLEEP));
        }
    }

    /// Works the samples so far into the catalogue. It reads debug info, so it is kept out of windows.
    fn digest(&mut self) {
        if !self.monitor.is_damaged() {
            self.catalogue.digest(&self.link.shared, self.monitor.take_backlog());
        }
    }

    fn report_status(&mut self, observer: &mut dyn Observer) {
        if self.recorder.is_status_due() {
            for obstacle in self.monitor.obstacles().into_iter().filter(|_| !self.monitor.is_damaged()) {
                if self.announced.insert(obstacle.clone()) {
                    observer.notice(&obstacle);
                }
            }
            let leader = self.planner.as_ref().and_then(Planner::leader);
            let (experiments, elapsed) = (self.recorder.run.experiments.len(), self.monitor.elapsed());
            observer.status(&Status { experiments, elapsed: Duration::from_nanos(elapsed), leader });
        }
    }

    /// Starts a planner from the earlier runs of the same builds.
    fn start_planner(&mut self) {
        let options = planner::Options {
            seed: self.seed,
            speedups: self.config.speedups.clone(),
            slowdown: self.slowdown,
            precision: self.config.precision,
            end_to_end: self.config.end_to_end,
        };
        let binaries = self.catalogue.binaries();
        let history = self.catalogue.profiler.history(&self.config.journal, self.recorder.run.start.run);
        self.planner = Some(Planner::new(options, &same_builds(history, &binaries)));
    }

    /// Writes the totals so far to the journal.
    fn summarise(&mut self, finished: bool, observer: &mut dyn Observer) -> Summary {
        if self.monitor.is_damaged() {
            let mut summary =
                Summary { run: self.recorder.run.start.run, finished, ..self.recorder.run.summary.clone() };
            summary.health.warnings.retain(|warning| warning != OVERWRITTEN);
            summary.health.warnings.push(OVERWRITTEN.into());
            self.recorder.write(Record::Summary(summary.clone()), observer);
            return summary;
        }
        let shared = &self.link.shared;
        let mut summary = Summary { run: self.recorder.run.start.run, finished, ..Summary::default() };
        self.monitor.summarise(&mut summary);
        if self.config.end_to_end {
            summary.points = vec![self.whole_run_point()];
        }
        self.catalogue.summarise(shared, &mut summary);
        notes::summarise(shared, &mut summary);
        summary.health.warnings.extend(self.fallback.clone());
        summary.health.warnings.extend(self.counted.warnings());
        summary.health.warnings.extend(self.recorder.warnings.iter().cloned());
        if finished {
            let unmeasured = self.unmeasured_points(&summary);
            summary.health.warnings.extend(unmeasured);
        }
        if let Some(planner) = &mut self.planner {
            planner.update_summary(&summary);
        }
        self.recorder.write(Record::Summary(summary.clone()), observer);
        summary
    }
}
