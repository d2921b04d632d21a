//! The runs of one invocation, one after another, and the answer at their end.

use super::destination::{Destination, SetAside};
use super::duties::Duties;
use super::job::{self, Job};
use super::placeholders::Facts;
use super::program::Program;
use super::progress::{self, Progress};
use super::rendezvous::{self, Guest, Guests, Host, Role};
use super::results::Results;
use super::{Ended, Subject, configure, delegate, torchrun};
use crate::arguments::Invocation;
use crate::output;
use crate::settings::value::Level;
use crate::settings::{self, Origin, Settings, table};
use crate::signals::Signals;
use anyhow::Result;
use causal_analysis::export::Exported;
use causal_analysis::record::Profile;
use causal_analysis::report::Report;
use causal_coordinator::Profiler;
use causal_coordinator::cluster::{Channel, Meeting, Seat};
use causal_coordinator::config::{Config, ScopePatterns};
use causal_coordinator::symbols::debuginfod;
use causal_coordinator::symbols::{Binary, Scope};
use nix::unistd::Pid;
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// Past this many runs a command line is a mistake.
const RUN_LIMIT: u64 = 1_000_000;

/// Exports are rewritten whole, which after each of many short runs would take longer than the runs.
const EXPORT_INTERVAL: Duration = Duration::from_secs(10);

/// How an invocation ended.
pub struct Conclusion {
    /// The first exit status other than 0, or that of an interrupted run.
    pub status: u8,
    /// The answer, if this launcher has printed one.
    pub report: Option<Report>,
}

/// The state that lasts from one run to the next.
pub struct Series<'a> {
    invocation: &'a Invocation,
    program: Program,
    facts: Facts,
    /// Whether the command is torchrun with other hosts, whose workers will tell what the job is.
    awaits_workers: bool,
    amend: fn(&mut Profile),
    signals: Signals,
    profiler: Profiler,
    progress: Progress,
    /// Where this launcher's latest run went, unless another launcher has hosted one since.
    hosted: Option<Destination>,
    duties: Duties,
    exported: Instant,
    /// Whether repeating the latest run could give no result.
    is_hopeless: bool,
}

/// Starts a thread that a run cannot do without.
fn start_in<'scope, T: Send + 'scope>(
    threads: &'scope thread::Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> thread::ScopedJoinHandle<'scope, T> {
    thread::Builder::new().spawn_scoped(threads, work).unwrap_or_else(|_| {
        crate::last_resort::give_up(
            "cannot start a thread; free some memory, or raise the limits (ulimit -v, ulimit -u)",
        )
    })
}

impl<'a> Series<'a> {
    /// `pids` are those of the process that the user started and of its parent.
    pub fn new(
        invocation: &'a Invocation,
        program: Program,
        pids: (Pid, Pid),
        amend: fn(&mut Profile),
    ) -> Result<Self> {
        let (environment, parent) = (settings::environment(), pids.1.as_raw().cast_unsigned());
        let facts = Facts {
            words: program.words.clone(),
            pid: pids.0,
            parent,
            job: Job::detect(&environment, parent),
            environment,
            launched: SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs().cast_signed()),
        };
        let command: Vec<String> = invocation.command.iter().map(|word| word.to_string_lossy().into()).collect();
        Ok(Self {
            awaits_workers: invocation.standby.is_none() && torchrun::spans_hosts(&command, &facts.environment),
            duties: Duties::new(program.path.clone()),
            invocation,
            program,
            facts,
            amend,
            signals: crate::last_resort::take_signals()?,
            profiler: Profiler::new(),
            progress: Progress::new(false),
            hosted: None,
            exported: Instant::now(),
            is_hopeless: false,
        })
    }

    /// Makes the runs, writes the exports and prints the answer.
    pub fn run(mut self, subject: &dyn Subject) -> Result<Conclusion> {
        self.progress = Progress::new(subject.is_awaited() && !subject.has_own_launcher());
        self.check()?;
        if subject.has_own_launcher() {
            self.check_places()?;
        }
        let status = self.run_all(subject);
        let report = self.conclude();
        debuginfod::await_downloads();
        Ok(Conclusion { status: status?, report })
    }

    /// Finds a mistake in the last group before the first run, and not after hours.
    fn check(&self) -> Result<()> {
        let runs = self.invocation.runs();
        anyhow::ensure!(runs <= RUN_LIMIT, "-n and the groups multiply to more than {RUN_LIMIT} runs; ask for fewer");
        for (spec, groups) in &self.invocation.groups {
            let mut settings = self.invocation.settings.clone();
            for group in groups {
                settings.set(spec, group, self.invocation.settings.origin(spec).clone())?;
                let config = configure::config(&settings, &self.facts);
                Scope::new(&config.scope, config.mode)?;
            }
        }
        Ok(())
    }

    /// Finds a mistake in `--progress` once, and not in each rank of each job.
    fn check_places(&self) -> Result<()> {
        let config = configure::config(&self.invocation.settings, &self.facts);
        let must_be_in_program = !config.places.is_empty() && config.scope.binary.is_empty();
        if let Some(path) = self.program.path.as_deref().filter(|_| must_be_in_program)
            && let Ok(binary) = Binary::open(path)
        {
            causal_coordinator::check_places(&binary, &config.places)?;
        }
        Ok(())
    }

    fn run_all(&mut self, subject: &dyn Subject) -> Result<u8> {
        let runs = self.invocation.runs();
        let mut status = 0;
        let mut settled: Vec<(ScopePatterns, Vec<u8>)> = Vec::new();
        let (mut skipped, mut has_given_up) = (0, false);
        for index in 0..runs {
            let mut settings = self.invocation.settings_of(index)?;
            if index > 0 && settings.get(&table::CAUSAL_FILE_RESET) {
                settings.set(&table::CAUSAL_FILE_RESET.spec, "false", Origin::Flag("reset"))?;
            }
            let config = configure::config(&settings, &self.facts);
            // End to end, each speedup has runs of its own, but they all answer one question.
            let question = (config.scope.clone(), if config.end_to_end { Vec::new() } else { config.speedups.clone() });
            if settled.contains(&question) {
                skipped += 1;
                continue;
            }
            if let Some(signal) = self.signals.interruption() {
                return Ok(128 + signal as u8);
            }
            let (ended, is_settled) = self.run_one(subject, index, &settings, config)?;
            // A rank's failure must reach its job's launcher, or the other ranks would wait for it for ever.
            if ended.last || (ended.status != 0 && self.facts.job.is_some()) {
                return Ok(if ended.status == 0 { status } else { ended.status });
            }
            if ended.status != 0 && status == 0 {
                status = ended.status;
                if index + 1 < runs {
                    self.progress.warn(&format!("run {} of {runs} exited with status {status}; going on", index + 1));
                }
            }
            has_given_up |= self.is_hopeless;
            settled.extend(is_settled.then_some(question));
        }
        if skipped > 0 && self.hosted.is_some() {
            self.progress.flush(&[]);
            let why = if has_given_up {
                "stopped, since repeats could give no result either,"
            } else {
                "reached the precision that was asked for"
            };
            output::info(format!("{why} after {} of {runs} runs", runs - skipped));
        }
        Ok(status)
    }

    /// Also returns whether the run needs no repeat: the results are as precise as was asked, or it cannot succeed.
    fn run_one(
        &mut self,
        subject: &dyn Subject,
        index: u64,
        settings: &Settings,
        config: Config,
    ) -> Result<(Ended, bool)> {
        let runs = self.invocation.runs();
        let mut variables = configure::variables(settings);
        if let Some(folder) = &self.invocation.config_folder {
            let file = configure::generate(folder, index, runs, settings)?;
            variables.push((table::CONFIG_FILE.spec.variable(), std::path::absolute(file)?.display().to_string()));
        }
        let more_follow = index + 1 < runs;
        if subject.has_own_launcher() {
            self.progress.flush(&[]);
            if runs > 1 {
                output::info(format!("run {} of {runs}", index + 1));
            }
            return Ok((subject.start(delegate::variables(settings, more_follow), self.signals)?(), false));
        }
        let meeting = self.meeting(index, settings);
        let host = match meeting.as_ref().map_or(Role::Alone, |meeting| self.meet(&meeting.name)) {
            Role::Guest(guest) => return self.join(subject, guest, variables, more_follow),
            Role::Host(host) => Some(host),
            Role::Alone => None,
        };

        if runs > 1 {
            self.progress.label = format!("run {} of {runs}: ", index + 1);
        }
        for (name, value) in &variables {
            output::log(Level::Debug, format!("{}{name}={value}", self.progress.label));
        }
        let meeting = meeting.filter(|_| self.awaits_workers || self.facts.job.as_ref().is_some_and(Job::spans_hosts));
        let result = self.coordinate(subject, host, settings, Config { meeting, ..config }, variables)?;
        // The next run may be another launcher's, and then nobody would come back to these results.
        if more_follow && (self.facts.job.is_some() || self.exported.elapsed() > EXPORT_INTERVAL) {
            self.export_quietly();
        }
        Ok(result)
    }

    /// What the launchers of a job know a run by.
    fn meeting(&self, index: u64, settings: &Settings) -> Option<Meeting> {
        let (id, seat) = if self.awaits_workers {
            ("", None)
        } else {
            let job = self.facts.job.as_ref().filter(|job| job.size > 1)?;
            (&*job.id, Some(Seat { leads: job.rank == 0, size: job.size }))
        };
        // Tasks that were sent to different places are not meant to be one run.
        let places = [&table::OUTPUT_PATH, &table::OUTPUT_PREFIX, &table::CAUSAL_FILE].map(|place| settings.get(place));
        Some(Meeting {
            name: format!("rocprofsys-causal-{:x}", md5::compute(format!("{id}\0{index} {places:?}"))),
            seat,
            folder: self.facts.expand(&places[0], settings, str::to_owned).into(),
            slurm_step: job::slurm_step(&self.facts.environment),
            channel: Channel {
                ports: settings.get(&table::CAUSAL_PORT).map(|ports| ports.0),
                interface: settings.get(&table::CAUSAL_INTERFACE),
            },
        })
    }

    /// Finds the job's other launchers on this host.
    fn meet(&mut self, name: &str) -> Role {
        let job = self.facts.job.as_ref().filter(|job| job.local_size != Some(1) && !self.awaits_workers);
        let Some(job) = job else { return Role::Alone };
        rendezvous::meet(job, name).unwrap_or_else(|cause| {
            self.progress.warn(&format!("rank {} did not meet the others on its host: {cause:#}", job.rank));
            Role::Alone
        })
    }

    fn join(
        &mut self,
        subject: &dyn Subject,
        guest: Guest,
        mut variables: Vec<(String, String)>,
        more_follow: bool,
    ) -> Result<(Ended, bool)> {
        self.hosted = None;
        variables.push(guest.variable.clone());
        let ended = subject.start(variables, self.signals)?();
        Ok((ended, more_follow && ended.status == 0 && !ended.last && guest.await_verdict(self.signals)))
    }

    fn coordinate(
        &mut self,
        subject: &dyn Subject,
        host: Option<Host>,
        settings: &Settings,
        config: Config,
        mut variables: Vec<(String, String)>,
    ) -> Result<(Ended, bool)> {
        let destination = Destination::new(settings, &self.facts);
        let leads = config.meeting.as_ref().is_none_or(Meeting::leads);
        if self.hosted.as_ref().is_some_and(|previous| *previous != destination) {
            self.export_quietly();
        }
        let journal = destination.journal();
        let earlier = if leads { self.duties.take_up(settings, &journal, &mut self.progress)? } else { None };
        let command = self.invocation.command.iter().map(|word| word.to_string_lossy().into()).collect();
        let mut run = self.profiler.prepare(Config {
            command,
            options: self.invocation.options.clone(),
            warnings: self.duties.warnings.clone(),
            numbering: job::numbering(&self.facts.environment, self.facts.parent, self.awaits_workers),
            standby: self.invocation.standby.clone(),
            program: self.program.path.clone(),
            journal: journal.clone(),
            ..config
        })?;
        let variable = (run.environment().0.to_owned(), run.environment().1);
        variables.push(variable.clone());
        let wait = subject.start(variables, self.signals)?;
        earlier.into_iter().for_each(SetAside::discard);

        let (stopper, signals, ended) = (run.stopper(), self.signals, OnceLock::new());
        let is_our_child = subject.is_awaited() && self.invocation.standby.is_none();
        let (outcome, guests) = thread::scope(|threads| {
            let ended = &ended;
            let waiter = start_in(threads, move || *ended.get_or_init(wait));
            let closer = start_in(threads, move || {
                let guests = host.map_or_else(Guests::default, |host| host.serve(&variable, ended, signals));
                let ended = waiter.join().unwrap_or_default();
                if ended.last || ended.status != 0 {
                    stopper.mark_failed();
                }
                if ended.last {
                    stopper.mark_cut_short(ended.death());
                } else if is_our_child {
                    stopper.mark_exited();
                }
                if ended.lingers {
                    stopper.stop_when_idle();
                } else {
                    stopper.stop();
                }
                guests
            });
            if run.await_workers(&mut self.progress) {
                let mut lead = || {
                    let earlier = self.duties.take_up(settings, &journal, &mut self.progress)?;
                    run.take_the_lead()?;
                    earlier.into_iter().for_each(SetAside::discard);
                    anyhow::Ok(())
                };
                lead().unwrap_or_else(|error| output::error(format!("{error:#}. The job runs on without experiments")));
            }
            self.hosted = run.leads().then_some(destination);
            let outcome = run.drive(&mut self.progress);
            subject.release();
            (outcome, closer.join().unwrap_or_default())
        });
        self.is_hopeless = outcome.is_hopeless;
        let is_settled = outcome.precise || outcome.is_hopeless;
        guests.dismiss(is_settled);
        Ok((ended.into_inner().unwrap_or_default(), is_settled))
    }

    fn resets(&self) -> bool {
        self.invocation.settings.get(&table::CAUSAL_FILE_RESET)
    }

    /// Reads the results and rewrites the files beside the journal.
    fn export(&mut self, destination: &Destination) -> (Results, Result<Exported>) {
        let results = Results::load(destination, &self.profiler.own_runs(), self.amend);
        results.mishap.iter().for_each(|mishap| self.progress.warn(mishap));
        let exported = results.export(destination, self.resets());
        (results, exported)
    }

    /// A failure here is met again, and reported, at the end.
    fn export_quietly(&mut self) {
        if let Some(destination) = self.hosted.clone() {
            let _ = self.export(&destination);
        }
        self.exported = Instant::now();
    }

    fn conclude(mut self) -> Option<Report> {
        let destination = self.hosted.take()?;
        let (results, exported) = self.export(&destination);
        self.progress.plugins.clear();
        // Everything is on disk, so from here a stalled stderr need not make the launcher unkillable.
        super::status_line::without(|| self.signals.release());

        if progress::log_is_in_mid_line() && output::wants(Level::Warn) {
            output::emit("\n");
        }
        let reported = if results.is_shown() { &results.report.health.warnings[..] } else { &[] };
        results.problems().iter().for_each(|problem| self.progress.warn(problem));
        if !results.is_shown() {
            results.report.left_out.iter().for_each(|left_out| self.progress.warn(&left_out.warning()));
        }
        self.progress.flush(reported);
        results.print().map_err(output::error).ok()?;
        match exported {
            Ok(exported) => {
                exported.written.iter().for_each(|path| output::info(format!("wrote {}", path.display())));
                for path in exported.skipped {
                    output::warn(format!(
                        "left {} alone, because another tool wrote it; --reset replaces it, and --output-name picks \
                         another name. This run is in {}",
                        path.display(),
                        destination.journal().display()
                    ));
                }
            }
            Err(error) => output::error(error),
        }
        Some(results.report)
    }
}
