//! One run: joins a [schedule](crate::schedule) to the program's hosts and to the journal, and says how it ended.

mod diagnosis;
mod end_to_end;
mod following;
mod history;
mod hosts;
mod recorder;
mod session;

use crate::cluster::{Meeting, Team};
use crate::config::Config;
use crate::error::Error;
use crate::host::{Local, Mapped, Stopper};
use crate::planner::{self, Plan};
use crate::profiler::Profiler;
use crate::protocol::question::Question;
use crate::schedule::{self, Host, Schedule};
use crate::symbols::debuginfod::{self, Patience};
use crate::symbols::digest;
use causal_analysis::record::{Inferred, Record, RunStart, Summary};
use causal_engine::{Nanos, SECOND, os};
use diagnosis::Diagnosis;
use history::History;
use hosts::Hosts;
use recorder::{Nobody, Recorder};
pub use recorder::{Observer, Status};
use session::Session;
use std::hash::{BuildHasher, RandomState};
use std::net::TcpListener;
use std::time::UNIX_EPOCH;

const NO_WORKERS: &str = "torchrun's workers did not all join the run on this host, so nothing was profiled. See that torchrun starts them, and that they are dynamically linked";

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

/// A run that programs can join.
pub struct Run<'a> {
    config: Config,
    hosts: Hosts<'a>,
    recorder: Recorder,
    history: History,
    schedule: Schedule,
    slowdown: f64,
    /// Where the job's other hosts can call, until it is known who they are.
    listener: Option<TcpListener>,
    /// The plan that is in force as the program starts: in an end-to-end run, or one that resumes.
    opening: Option<Plan>,
}

fn random() -> u64 {
    RandomState::new().hash_one(os::now())
}

/// JSON numbers above 2^53 lose digits in many readers.
fn new_identity() -> u64 {
    random() >> 11
}

fn describe_start(profiler: &mut Profiler, config: &Config, slowdown: f64) -> RunStart {
    RunStart {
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
        // Repeats of one command must not repeat one sequence of experiments.
        seed: config.seed.map_or_else(random, |seed| seed.wrapping_add(profiler.runs - 1)),
        end_to_end: config.end_to_end,
        slowdown: Some(slowdown),
        imported_from: None,
        percentile: config.percentile,
    }
}

fn schedule_for(config: &Config, local: &Local, seed: u64, slowdown: f64) -> Schedule {
    Schedule::new(schedule::Options {
        plan: planner::Options {
            seed,
            speedups: config.speedups.clone(),
            slowdown,
            precision: config.precision,
            end_to_end: config.end_to_end,
            resumes: local.resumes,
            rests: local.catalogue.tries_regions,
        },
        wait: config.wait.as_nanos() as Nanos,
        duration: config.duration.map(|duration| duration.as_nanos() as Nanos),
        infers: local.progress.is_some(),
        members: config.together.len().min(64) as u32,
        spans_hosts: config.meeting.is_some(),
    })
}

impl Profiler {
    /// Checks the settings, and sets up everything that a program needs to join.
    pub fn prepare(&mut self, config: Config) -> Result<Run<'_>, Error> {
        self.runs += 1;
        debuginfod::set_patience(if config.needs_debug_info() { Patience::Full } else { Patience::Brief });
        self.forget_incomplete();
        let slowdown = planner::slowdown(config.slowdown, &config.speedups, config.end_to_end);
        let start = describe_start(self, &config, slowdown);
        let mut local = Local::new(self, &config, slowdown, random())?;
        let leads = config.meeting.as_ref().is_none_or(Meeting::leads);
        let (mut history, seed) = (History::of(&config.journal, &start), start.seed);
        let listener = config.meeting.as_ref().map(Team::listen).transpose()?.flatten();
        let mut recorder = Recorder::new(start);
        let reach = planner::reach(slowdown);
        if config.speedups.iter().any(|&speedup| speedup > reach) {
            recorder.warnings.insert(format!(
                "Speedups above {reach}% were run at {reach}%, the most that a slowdown of {slowdown:.1} reaches. For more, give a greater --slowdown."
            ));
        }
        recorder.warnings.extend(config.warnings.clone());
        if local.progress.is_some() && config.standby.is_none() && config.meeting.is_none() && config.wait.is_zero() {
            let mut earlier = history.repeats(local.catalogue.profiler);
            earlier.retain(|run| run.summary.points.iter().any(|point| point.name == Inferred::WholeRun.name()));
            local.resumes = !local.catalogue.resume(&local.link.shared, &earlier).is_empty();
        }
        local.monitor.start();
        if config.standby.is_some() {
            local.monitor.await_revival();
        }
        let schedule = schedule_for(&config, &local, seed, slowdown);
        let hosts = Hosts::new(local);
        let mut run = Run { hosts, config, recorder, history, schedule, slowdown, listener, opening: None };
        if leads {
            run.take_the_lead()?;
        } else {
            run.form_team()?;
        }
        Ok(run)
    }
}

impl<'a> Run<'a> {
    fn session<'s>(&'s mut self, observer: &'s mut dyn Observer) -> (Session<'s, 'a>, &'s mut Schedule) {
        let Run { config, hosts, recorder, history, schedule, .. } = self;
        (Session { config, hosts, recorder, history, observer, has_stopped_early: None }, schedule)
    }

    /// Starts to look for the job's other hosts, if it has any and this one's seat is known.
    fn form_team(&mut self) -> Result<(), Error> {
        if let Some(meeting) = self.config.meeting.clone().filter(|meeting| meeting.seat.is_some()) {
            let shared = Mapped(self.hosts.local.link.clone());
            self.hosts.team = Some(Team::form(meeting, self.listener.take(), shared)?);
        }
        Ok(())
    }

    /// Opens the journal, and invites any other hosts. Call it only if [`Run::await_workers`] asks for that.
    pub fn take_the_lead(&mut self) -> Result<(), Error> {
        self.recorder.open(&self.config.journal)?;
        self.form_team()?;
        if self.hosts.local.resumes || self.config.end_to_end {
            self.open();
        }
        Ok(())
    }

    /// If only the command's workers can tell this host's seat, waits for them. Returns whether it must now
    /// [take the lead](Run::take_the_lead).
    pub fn await_workers(&mut self, observer: &mut dyn Observer) -> bool {
        let Some(meeting) = self.config.meeting.as_mut().filter(|meeting| meeting.seat.is_none()) else { return false };
        let Some((seat, job)) = following::await_workers(&mut self.hosts.local) else {
            observer.notice(NO_WORKERS);
            return false;
        };
        (meeting.seat, meeting.name) = (Some(seat), format!("{}-{job:x}", meeting.name));
        self.hosts.local.keep_seat();
        if !seat.leads {
            self.form_team().unwrap_or_else(|error| observer.notice(&error.to_string()));
        }
        seat.leads
    }

    /// Whether this host plans the experiments and writes the results.
    pub fn leads(&self) -> bool {
        self.recorder.is_open()
    }

    /// Puts in force before the program starts what earlier runs suggest. The hosts of a job have yet to meet, and switch later.
    fn open(&mut self) {
        let (local, slowdown) = (&mut self.hosts.local, self.slowdown);
        let candidates = match self.config.end_to_end {
            true => {
                let earlier = self.history.repeats(local.catalogue.profiler);
                local.catalogue.resume(&local.link.shared, &earlier)
            }
            false => local.choose(None).candidates.into_iter().map(|(candidate, _)| candidate).collect(),
        };
        let mut nobody = Nobody;
        let (mut session, schedule) = self.session(&mut nobody);
        self.opening = schedule.plan_opening(&mut session, &candidates);
        let Hosts { local, team, .. } = &mut self.hosts;
        self.opening.iter().for_each(|plan| _ = local.answer(&Question::Aim(plan.target.clone(), None)));
        // The run's length is measured from here.
        local.monitor.start();
        if team.is_none() && (self.opening.is_some() || self.config.end_to_end) {
            local.answer(&end_to_end::switch_to(self.opening.as_ref(), slowdown));
            local.open_gauge(local.monitor.started);
        }
    }

    /// The variable that a process needs, beside `LD_PRELOAD`, to join.
    pub fn environment(&self) -> (&'static str, String) {
        self.hosts.local.environment()
    }

    /// A handle that ends [`Run::drive`].
    pub fn stopper(&self) -> Stopper {
        Stopper(self.hosts.local.link.clone())
    }

    /// Makes experiments until the run is stopped.
    pub fn drive(mut self, observer: &mut dyn Observer) -> Outcome {
        if !self.leads() {
            let is_settled = following::follow(&mut self.hosts, observer);
            return Outcome { experiments: 0, precise: is_settled, summary: Summary::default(), is_hopeless: false };
        }
        self.recorder.begin(observer);
        let local = &self.hosts.local;
        local.fallback.iter().filter(|_| local.catalogue.profiler.runs == 1).for_each(|it| observer.notice(it));
        let opening = self.opening.take();
        if opening.is_some() || self.config.end_to_end {
            observer.experiment_started(1);
        }
        let (mut session, schedule) = self.session(observer);
        if session.config.end_to_end {
            let experiment = end_to_end::time_whole_run(&mut session, opening);
            experiment.into_iter().for_each(|experiment| schedule.record(&mut session, experiment));
        } else if schedule.run(&mut session) {
            session.hosts.tell(&Question::Stop);
            let has_visited = session.config.standby.is_some() && schedule.is_precise();
            while !has_visited && session.wait_until(session.now() + SECOND) {
                session.hosts.local.monitor.turn_over();
            }
        }
        session.has_stopped_early = Some(!session.hosts.local.monitor.is_sampling());
        // What outlives the command runs on at full speed.
        session.hosts.tell(&Question::Stop);
        session.hosts.local.link.shared.release();
        let (mut summary, precise) = (schedule.take_stock(&mut session), schedule.is_precise());
        let adds_to_earlier = session.hosts.local.resumes && session.history.has_any();
        let Session { config, hosts, recorder, .. } = &session;
        let diagnosis = Diagnosis { config, hosts, local: &hosts.local, recorder, restraint: schedule.restraint() };
        diagnosis.complete(&mut summary, precise || adds_to_earlier);
        let is_hopeless = diagnosis.is_hopeless(&summary);
        session.record(Record::Summary(summary.clone()));
        self.hosts.team.iter().for_each(|team| team.finish(precise || is_hopeless));
        let experiments = self.recorder.run.experiments.len();
        self.hosts.local.catalogue.profiler.remember(&self.config.journal, self.recorder.run);
        Outcome { experiments, precise, summary, is_hopeless }
    }
}
