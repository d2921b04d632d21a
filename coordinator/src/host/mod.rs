//! This machine's part of a run: its processes, their shared memory and their binaries. It [answers](answering) a schedule's questions.

mod answering;
mod backlog;
mod catalogue;
mod counted;
mod inferred;
mod link;
mod monitor;
mod neighbours;
mod notes;
mod procfs;
mod survivors;

use crate::config::{Backend, Config};
use crate::displaced::Displaced;
use crate::error::Error;
use crate::profiler::Profiler;
use crate::symbols::Scope;
use answering::{Gauge, Surveyed};
use catalogue::{Aim, Catalogue};
use causal_analysis::record::requests::Trace;
use causal_analysis::record::{Inferred, PointWindow};
use causal_engine::shared::{ADDRESS_VARIABLE, Mapping};
use causal_engine::{MILLISECOND, Nanos};
use counted::Counted;
pub use counted::check_places;
pub use link::Stopper;
pub(crate) use link::{Link, Mapped};
use monitor::Monitor;
use notes::Annotations;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The rings are emptied at least this often.
pub(crate) const LONGEST_SLEEP: Nanos = 50 * MILLISECOND;
pub(crate) const OVERWRITTEN: &str = "The program overwrote memory of the profiler's, so experiments stopped there; the finished ones are kept. Look for a stray write, with AddressSanitizer for example.";

pub(crate) struct Local<'a> {
    pub link: Arc<Link>,
    pub monitor: Monitor,
    pub catalogue: Catalogue<'a>,
    pub counted: Counted,
    /// While the program seems to mark no progress, that which counts instead.
    pub progress: Option<Inferred>,
    /// Whether it goes on from earlier runs of the same job, whose work was its progress.
    pub resumes: bool,
    /// Why `auto` chose the timer.
    pub fallback: Option<String>,
    /// What the report must say of requests that have no percentiles.
    untimed: BTreeSet<String>,
    /// The target of the experiment in force, or of the next.
    aim: Aim,
    gauge: Gauge,
    surveyed: Surveyed,
    annotations: Annotations,
    slowdown: f64,
    spans_hosts: bool,
    /// The ranks here and on all hosts as the hosts met, if the job's launcher may deal them out anew.
    seat: Option<(usize, u32)>,
    is_attached: bool,
    always_samples_finely: bool,
}

impl<'a> Local<'a> {
    /// `key` tells its shared memory from that of other runs.
    pub fn new(profiler: &'a mut Profiler, config: &Config, slowdown: f64, key: u64) -> Result<Local<'a>, Error> {
        let scope = Scope::new(&config.scope, config.mode)?;
        let counted = Counted::new(config, &scope, profiler)?;
        let (costs, fallback) = match (config.backend, (config.backend != Backend::Timer).then(|| profiler.costs())) {
            (Backend::Perf, Some(Err(refusal))) => return Err(Error::Perf(format!("{refusal}, or use `-b timer`"))),
            (_, Some(Err(refusal))) => (None, Some(format!("Sampling only with the CPU-time timer: {refusal}."))),
            (_, costs) => (costs.and_then(Result::ok), None),
        };
        let link = Link::to(match &config.standby {
            Some(standby) => standby.take_over()?,
            None => Mapping::create(key).map_err(Error::SharedMemory)?,
        });
        if config.standby.is_some() {
            profiler.displaced = Displaced::among(link.shared.processes.ids());
        }
        let costs = costs.filter(|_| link.shared.settings.perf_is_forbidden.load(Relaxed) == 0);
        let (monitor, catalogue) =
            (Monitor::new(link.clone(), config, costs, slowdown), Catalogue::new(profiler, scope, config));
        counted.post(&link.shared);
        let infers =
            !config.end_to_end && config.places.is_empty() && !catalogue.marks_progress && !monitor.has_marks();
        if infers {
            inferred::start(&link.shared);
        }
        Ok(Local {
            link,
            monitor,
            catalogue,
            counted,
            progress: infers.then_some(Inferred::WholeRun),
            resumes: false,
            fallback,
            untimed: BTreeSet::new(),
            aim: Aim::default(),
            gauge: Gauge::default(),
            surveyed: Surveyed::default(),
            annotations: Annotations::default(),
            slowdown,
            spans_hosts: config.meeting.is_some(),
            seat: None,
            is_attached: config.standby.is_some(),
            always_samples_finely: config.sampling_period.is_some(),
        })
    }

    /// The variable that a process needs, beside `LD_PRELOAD`, to join.
    pub fn environment(&self) -> (&'static str, String) {
        (ADDRESS_VARIABLE.to_str().unwrap_or_default(), self.link.shared.address())
    }

    fn present_seat(&self) -> (usize, u32) {
        (self.link.shared.job.ranks().count(), self.link.shared.job.size())
    }

    /// Has this host speak for its ranks only while they, and the job's size, stay as they are.
    pub fn keep_seat(&mut self) {
        self.seat = Some(self.present_seat());
    }

    /// Whether they have changed since, so that the hosts that met may no longer be all.
    pub fn has_moved(&self) -> bool {
        self.seat.is_some_and(|seat| seat != self.present_seat())
    }

    /// Does what must be done every few milliseconds. False once the run has been stopped.
    pub fn keep_watch(&mut self) -> bool {
        self.counted.attend(&self.link.shared, &mut self.catalogue, self.monitor.is_sampling());
        let running = self.monitor.poll();
        if self.monitor.is_backlog_large() {
            self.digest();
        }
        running
    }

    /// A number that changes whenever there is news, for [`Monitor::sleep`].
    pub fn bell(&self) -> u32 {
        self.link.shared.counters.doorbell.load(Relaxed)
    }

    /// Works the samples so far into the catalogue. It reads debug info, so it is kept out of windows.
    pub fn digest(&mut self) {
        if !self.monitor.is_damaged() {
            self.catalogue.digest(&self.link.shared, self.monitor.take_backlog());
        }
        if self.progress.is_some() && self.has_marks() {
            self.follow(None);
        }
    }

    /// The requests that have been traced since the last call. It reads debug info.
    pub fn take_traces(&mut self) -> Vec<Trace> {
        let (shared, mut traces) = (&self.link.shared, Vec::new());
        let label = |point| Some(String::from_utf8_lossy(&shared.text.name_of(shared.points.get(point)?)).into_owned());
        for (finished, stacks) in std::mem::take(&mut self.monitor.tracing.finished) {
            self.untimed.extend(finished.unpaired.iter().filter_map(|&point| label(point)).map(|label| format!(
                "\"{label}\" has no percentiles: its requests overlap on one thread, and nothing says which end is whose. Give overlapping requests labels of their own."
            )));
            // Marks take precedence over the replies that the run's own processes ask for.
            let counts = |(point, trace): &(Option<usize>, Trace)| {
                point.is_some() || trace.is_from_outside || self.progress.is_some()
            };
            for (point, mut trace) in finished.traces().filter(counts) {
                self.untimed.extend(trace.is_untimed.then(|| "The replies have no percentiles, since nothing shows when their requests came: they go through io_uring, or are datagrams that are not answered in turn. For percentiles, put begin and end marks around each request.".into()));
                self.catalogue.name_stacks(shared, &mut trace, &stacks);
                traces.push(Trace { marks: point.and_then(label), ..trace });
            }
        }
        traces
    }

    fn has_marks(&self) -> bool {
        self.catalogue.marks_progress || self.monitor.has_marks()
    }

    /// Has another inferred `progress` count, or with none only marks from now on.
    pub fn follow(&mut self, progress: Option<Inferred>) {
        if self.progress.is_none() || std::mem::replace(&mut self.progress, progress) == progress {
            return;
        }
        match progress {
            None => {
                inferred::stop(&self.link.shared);
                self.monitor.forget_inferred();
                self.catalogue.await_first_visit();
                self.resumes = false;
            }
            // What came before the replies or the steps was start-up, and so is what waits to be digested.
            Some(Inferred::Replies | Inferred::Launches) => {
                self.digest();
                self.monitor.await_first_visit();
                self.catalogue.await_first_visit();
            }
            Some(_) => {}
        }
    }

    /// Gives each window the annotations that were set since the last call.
    pub fn annotate(&mut self, windows: &mut [PointWindow]) {
        self.annotations.attach(&self.link.shared, windows);
    }
}
