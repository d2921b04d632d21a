//! The runs of one invocation, one after another, and the answer at their end.

use super::destination::{Destination, SetAside};
use super::job::Job;
use super::placeholders::Facts;
use super::program::{self, Program};
use super::progress::{self, Progress};
use super::rendezvous::{self, Guest, Guests, Host, Role};
use super::results::Results;
use super::{Ended, Subject, configure, delegate};
use crate::arguments::Invocation;
use crate::output;
use crate::plugin::Plugin;
use crate::settings::value::Level;
use crate::settings::{self, Origin, Settings, table};
use crate::signals::Signals;
use anyhow::Result;
use causal_analysis::export::Exported;
use causal_analysis::record::Profile;
use causal_analysis::report::Report;
use causal_coordinator::Profiler;
use causal_coordinator::cluster::Meeting;
use causal_coordinator::config::{Config, ScopePatterns};
use causal_coordinator::symbols::debuginfod::{self, Patience};
use causal_coordinator::symbols::{Binary, Scope};
use nix::unistd::Pid;
use std::path::Path;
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
    amend: fn(&mut Profile),
    signals: Signals,
    profiler: Profiler,
    progress: Progress,
    /// Where this launcher's latest run went, unless another launcher has hosted one since.
    hosted: Option<Destination>,
    has_hosted: bool,
    exported: Instant,
    /// What is wrong with the program.
    warnings: Vec<String>,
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
        Ok(Self {
            invocation,
            program,
            facts,
            amend,
            signals: crate::last_resort::take_signals()?,
            profiler: Profiler::new(),
            progress: Progress::new(false),
            hosted: None,
            has_hosted: false,
            exported: Instant::now(),
            warnings: Vec::new(),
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
        let meeting = meeting.filter(|_| self.facts.job.as_ref().is_some_and(Job::spans_hosts));
        let result = self.coordinate(subject, host, settings, Config { meeting, ..config }, variables)?;
        // The next run may be another launcher's, and then nobody would come back to these results.
        if more_follow && (self.facts.job.is_some() || self.exported.elapsed() > EXPORT_INTERVAL) {
            self.export_quietly();
        }
        Ok(result)
    }

    /// What the launchers of a job know a run by.
    fn meeting(&self, index: u64, settings: &Settings) -> Option<Meeting> {
        let job = self.facts.job.as_ref().filter(|job| job.size > 1)?;
        // Tasks that were sent to different places are not meant to be one run.
        let places = [&table::OUTPUT_PATH, &table::OUTPUT_PREFIX, &table::CAUSAL_FILE].map(|place| settings.get(place));
        Some(Meeting {
            name: format!("rocprofsys-causal-{:x}", md5::compute(format!("{}\0{index} {places:?}", job.id))),
            leads: job.rank == 0,
            size: job.size,
            folder: self.facts.expand(&places[0], settings, str::to_owned).into(),
            slurm_step: job.slurm_step.clone(),
        })
    }

    /// Finds the job's other launchers on this host.
    fn meet(&mut self, name: &str) -> Role {
        let Some(job) = self.facts.job.as_ref().filter(|job| job.local_size != Some(1)) else { return Role::Alone };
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
        let leads = config.meeting.as_ref().is_none_or(|meeting| meeting.leads);
        if self.hosted.as_ref().is_some_and(|previous| *previous != destination) {
            self.export_quietly();
        }
        let journal = destination.journal();
        let earlier = if leads && settings.get(&table::CAUSAL_FILE_RESET) { SetAside::new(&journal)? } else { None };
        let command = self.invocation.command.iter().map(|word| word.to_string_lossy().into()).collect();
        if leads && !std::mem::replace(&mut self.has_hosted, true) {
            self.get_ready(settings);
        }
        let run = self.profiler.prepare(Config {
            command,
            options: self.invocation.options.clone(),
            warnings: self.warnings.clone(),
            standby: self.invocation.standby.clone(),
            program: self.program.path.clone(),
            journal,
            ..config
        })?;
        let variable = (run.environment().0.to_owned(), run.environment().1);
        variables.push(variable.clone());
        let wait = subject.start(variables, self.signals)?;
        earlier.into_iter().for_each(SetAside::discard);
        self.hosted = leads.then_some(destination);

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
            let outcome = run.drive(&mut self.progress);
            subject.release();
            (outcome, closer.join().unwrap_or_default())
        });
        self.is_hopeless = outcome.is_hopeless;
        let is_settled = outcome.precise || outcome.is_hopeless;
        guests.dismiss(is_settled);
        Ok((ended.into_inner().unwrap_or_default(), is_settled))
    }

    /// What only the launcher that coordinates has to do, once.
    fn get_ready(&mut self, settings: &Settings) {
        // The run knows whether it must wait for longer.
        debuginfod::set_patience(Patience::Brief);
        let names_sources = !settings.get(&table::CAUSAL_SOURCE_SCOPE).0.is_empty();
        self.warnings.extend(self.program.path.as_deref().and_then(|path| program::warning(path, names_sources)));
        self.warnings.iter().for_each(output::warn);
        for path in settings.get(&table::CAUSAL_PLUGIN).0 {
            match Plugin::load(Path::new(&path)) {
                Ok(plugin) => self.progress.plugins.push(plugin),
                Err(error) => output::error(format!("{error}. The run goes on without it.")),
            }
        }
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
