//! One run: waits for the program, makes experiments until it ends, and records them.
//!
//! The steps of an experiment are [questions](crate::cluster::question), so that they can be put to several hosts at once.

mod answering;
mod asking;
mod backlog;
mod budget;
mod catalogue;
mod catching_up;
mod coasting;
mod counted;
mod diagnosis;
mod end_to_end;
mod experiments;
mod following;
mod history;
mod inference;
mod jitter;
mod latest;
mod measuring;
mod monitor;
mod notes;
mod procfs;
mod recorder;
mod settling;
mod survivors;
mod trial;
mod windows;

use crate::cluster::Team;
use crate::cluster::question::Question;
use crate::config::{Backend, Config};
use crate::planner::{self, Planner};
use crate::profiler::{Error, Profiler};
use crate::symbols::{Scope, debuginfod, digest};
use catalogue::{Aim, Catalogue};
use causal_analysis::record::{Health, Inferred, Record, RunStart, Summary};
use causal_analysis::report::Finding;
use causal_engine::shared::{ADDRESS_VARIABLE, Mapping, Shared};
use causal_engine::{Nanos, os};
use counted::Counted;
pub use counted::check_places;
use inference::Inference;
use monitor::Monitor;
use recorder::Recorder;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::UNIX_EPOCH;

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

/// How a run stands.
#[derive(Clone, Debug)]
pub struct Status {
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
    /// Its totals, and why it has no usable result if it has none.
    pub summary: Summary,
    /// Whether repeating it could give no result either.
    pub is_hopeless: bool,
}

/// What the run and its stoppers share.
struct Link {
    shared: Mapping,
    /// When the run was told to stop, or 0.
    stopped_at: AtomicU64,
    stop_when_idle: AtomicBool,
    has_failed: AtomicBool,
    has_exited: AtomicBool,
    /// What ended the command before its time, as sentences.
    cut_short: OnceLock<Option<String>>,
}

/// Ends a run from another thread.
#[derive(Clone)]
pub struct Stopper(Arc<Link>);

impl Stopper {
    /// Ends the run now.
    pub fn stop(&self) {
        let _ = self.0.stopped_at.compare_exchange(0, os::now(), Relaxed, Relaxed);
        self.0.shared.ring_doorbell();
        debuginfod::wait_patiently(false);
    }

    /// Says that the command was killed, so that its length is no end-to-end measurement. Call it before stopping.
    pub fn mark_cut_short(&self, cause: Option<String>) {
        self.0.cut_short.get_or_init(|| cause);
    }

    /// Says that the command has failed, so that no other host is waited for. Call it before stopping.
    pub fn mark_failed(&self) {
        self.0.has_failed.store(true, Relaxed);
    }

    /// Says that the command has exited by itself, so that whatever still runs was left behind. Call it before stopping.
    pub fn mark_exited(&self) {
        self.0.has_exited.store(true, Relaxed);
    }

    /// Ends the run once every process that joined has gone.
    pub fn stop_when_idle(&self) {
        self.0.stop_when_idle.store(true, Relaxed);
        self.0.shared.ring_doorbell();
    }
}

/// Keeps the shared memory mapped for other threads.
struct Mapped(Arc<Link>);

impl std::ops::Deref for Mapped {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0.shared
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
    /// The earlier runs that the planner goes on from.
    pooled_with: Vec<u64>,
    /// Whether its own samples have been set against theirs.
    is_compared: bool,
    /// Whether the command ran on after its sampling had ended.
    has_stopped_early: bool,
    /// The job's other hosts.
    team: Option<Team>,
    roll: asking::Roll,
    /// The target of the experiment in force, or of the next.
    aim: Aim,
    gauge: answering::Gauge,
    /// Present while the program seems to mark no progress.
    inference: Option<Inference>,
    /// Whether it goes on from earlier runs of the same job, whose work was its progress.
    resumes: bool,
    /// The plan that is in force as the program starts: in an end-to-end run, or one that resumes.
    opening: Option<planner::Plan>,
    /// Why `auto` chose the timer.
    fallback: Option<String>,
    /// The obstacles that the observer has been told of.
    announced: HashSet<String>,
}

fn random() -> u64 {
    RandomState::new().hash_one(os::now())
}

/// JSON numbers above 2^53 lose digits in many readers.
fn new_identity() -> u64 {
    random() >> 11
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
        let shared = match &config.standby {
            Some(standby) => standby.take_over()?,
            None => Mapping::create(random()).map_err(Error::SharedMemory)?,
        };
        let costs = costs.filter(|_| shared.settings.perf_is_forbidden.load(Relaxed) == 0);
        let link = Arc::new(Link {
            shared,
            stopped_at: AtomicU64::new(0),
            stop_when_idle: AtomicBool::new(false),
            has_failed: AtomicBool::new(false),
            has_exited: AtomicBool::new(false),
            cut_short: OnceLock::new(),
        });
        // Repeats of one command must not repeat one sequence of experiments.
        let seed = config.seed.map_or_else(random, |seed| seed.wrapping_add(profiler.runs - 1));
        let slowdown = planner::slowdown(config.slowdown, &config.speedups, config.end_to_end);
        let start = RunStart {
            run: new_identity(),
            series: Some(*profiler.series.get_or_insert_with(new_identity)),
            started_unix_ns: UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64,
            command: config.command.clone(),
            options: config.options.clone(),
            scope: Some(digest(format!("{:?}", (config.mode, &config.scope, &config.together)).as_bytes())),
            attached_to: config.standby.as_ref().map(|standby| standby.process),
            host: nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into(),
            job: config.job.clone(),
            ranks: config.ranks.as_ref().map(ToString::to_string),
            seed,
            end_to_end: config.end_to_end,
            slowdown: Some(slowdown),
            imported_from: None,
        };
        let leads = config.meeting.as_ref().is_none_or(|meeting| meeting.leads);
        let form = |meeting| Team::form(meeting, Mapped(link.clone())).map_err(Error::Meeting);
        let mut run = Run {
            recorder: Recorder::open(leads.then_some(&*config.journal), start)?,
            team: config.meeting.clone().map(form).transpose()?,
            roll: Default::default(),
            aim: Aim::default(),
            gauge: Default::default(),
            monitor: Monitor::new(link.clone(), &config, costs, slowdown),
            catalogue: Catalogue::new(profiler, scope, &config),
            config,
            seed,
            slowdown,
            link,
            counted,
            planner: None,
            pooled_with: Vec::new(),
            is_compared: false,
            has_stopped_early: false,
            inference: None,
            resumes: false,
            opening: None,
            fallback,
            announced: HashSet::new(),
        };
        run.counted.post(&run.link.shared);
        let reach = planner::reach(slowdown);
        if run.config.speedups.iter().any(|&speedup| speedup > reach) {
            run.recorder.warnings.insert(format!(
                "Speedups above {reach}% were run at {reach}%, the most that a slowdown of {slowdown:.1} reaches. For more, give a greater --slowdown."
            ));
        }
        run.recorder.warnings.extend(run.config.warnings.clone());
        if !run.config.end_to_end
            && run.config.places.is_empty()
            && !run.catalogue.marks_progress
            && !run.monitor.has_marks()
        {
            run.infer();
        }
        run.monitor.start();
        if run.config.standby.is_some() {
            run.monitor.await_revival();
        }
        debuginfod::wait_patiently(true);
        if run.config.end_to_end && leads {
            run.plan_whole_run();
        } else if run.resumes {
            run.plan_opening();
        }
        Ok(run)
    }

    fn infer(&mut self) {
        self.inference = Some(Inference::start(&self.link.shared));
        let mut earlier = self.earlier_runs();
        earlier.retain(|run| run.summary.points.iter().any(|point| point.name == Inferred::WholeRun.name()));
        self.resumes = self.config.standby.is_none()
            && self.team.is_none()
            && self.config.wait.is_zero()
            && !self.catalogue.resume(&self.link.shared, &earlier).is_empty();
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
        if self.team.as_ref().is_some_and(|team| !team.meeting().leads) {
            return self.follow(observer);
        }
        self.recorder.begin(observer);
        if let Some(fallback) = self.fallback.as_ref().filter(|_| self.catalogue.profiler.runs == 1) {
            observer.notice(fallback);
        }
        if self.config.end_to_end {
            self.time_whole_run(observer);
        } else {
            self.experiment(observer);
        }
        self.has_stopped_early = !self.monitor.is_sampling();
        // What outlives the command runs on at full speed.
        self.tell(&Question::Stop);
        self.link.shared.release();
        let summary = self.summarise(true, observer);
        let outcome = Outcome {
            experiments: self.recorder.run.experiments.len(),
            precise: self.planner.as_ref().is_some_and(Planner::is_precise),
            is_hopeless: self.is_hopeless(&summary),
            summary,
        };
        self.team.iter().for_each(|team| team.finish(outcome.precise || outcome.is_hopeless));
        self.catalogue.profiler.remember(&self.config.journal, self.recorder.run);
        outcome
    }

    /// Does what must be done every few milliseconds. False once the run has been stopped.
    fn keep_watch(&mut self, observer: &mut dyn Observer) -> bool {
        self.counted.attend(&self.link.shared, &mut self.catalogue, self.monitor.is_sampling());
        let running = self.monitor.poll();
        if self.recorder.failure.is_none() && self.monitor.is_damaged() {
            observer.notice(self.recorder.failure.insert(OVERWRITTEN.into()));
        }
        if self.monitor.is_backlog_large() {
            self.digest();
        }
        running
    }

    /// Keeps watch until `deadline`, or until a missing host ends the experiment. False once the run has been stopped.
    fn watch_until(&mut self, deadline: Nanos, observer: &mut dyn Observer) -> bool {
        loop {
            let bell = self.link.shared.counters.doorbell.load(Relaxed);
            let (now, running) = (os::now(), self.keep_watch(observer));
            if !running || self.call_roll() || now >= deadline {
                return running;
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
        if self.inference.is_some() && (self.catalogue.marks_progress || self.monitor.has_marks()) {
            self.stop_inferring();
        }
    }

    /// Marks take precedence, also those of a program that starts late.
    fn stop_inferring(&mut self) {
        if let Some(inference) = self.inference.take() {
            inference.stop(&self.link.shared);
            self.monitor.forget_inferred();
            self.catalogue.await_first_visit();
            (self.planner, self.opening, self.resumes) = (None, None, false);
            self.roll.choice = Default::default();
            self.recorder.outdate_summary();
        }
    }

    fn report_status(&mut self, observer: &mut dyn Observer) {
        if self.recorder.is_status_due() {
            for obstacle in self.monitor.obstacles().into_iter().filter(|_| !self.monitor.is_damaged()) {
                if self.announced.insert(obstacle.clone()) {
                    observer.notice(&obstacle);
                }
            }
            let leader = self.planner.as_ref().filter(|_| self.can_quote_planner()).and_then(Planner::leader);
            observer.status(&Status { leader });
        }
    }

    /// Writes the totals so far to the journal.
    fn summarise(&mut self, finished: bool, observer: &mut dyn Observer) -> Summary {
        let (answer, is_complete) = self.ask_any(&Question::Summary, observer);
        let (latest, earlier) = (*answer.summary.unwrap_or_default(), &self.recorder.run.summary);
        // Totals that lack a host would misstate every share that the experiments so far are scaled by.
        let is_partial = self.monitor.is_damaged() || (!is_complete && self.roll.has_met && earlier.sampled_ns > 0);
        let mut summary = if is_partial {
            Summary { health: Health { warnings: latest.health.warnings, ..earlier.health.clone() }, ..earlier.clone() }
        } else {
            latest
        };
        (summary.run, summary.finished) = (self.recorder.run.start.run, finished);
        summary.cut_short =
            self.has_stopped_early || self.link.cut_short.get().is_some() || self.config.standby.is_some();
        if self.config.end_to_end {
            summary.points = vec![self.whole_run_point()];
        }
        let chosen = self.inference.as_ref().map(Inference::choice);
        summary.points.retain(|point| point.inferred().is_none_or(|inferred| Some(inferred) == chosen));
        summary.health.warnings.extend(self.recorder.warnings.iter().cloned().chain(self.roll_warnings()));
        self.reconsider_history(&summary);
        if let Some(planner) = &mut self.planner {
            planner.update_summary(&summary);
        }
        if finished {
            let unmeasured = self.unmeasured_points(&summary);
            summary.health.warnings.extend(unmeasured);
            self.diagnose(&mut summary);
        }
        self.recorder.write(Record::Summary(summary.clone()), observer);
        summary
    }
}
