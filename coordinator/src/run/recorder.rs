//! Writes a run's records to the journal and tells the observer how the run is going.

use causal_analysis::journal::{JournalError, Writer};
use causal_analysis::record::{self, Record, RunStart};
use causal_analysis::report::Finding;
use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

const STATUS_INTERVAL: Duration = Duration::from_millis(250);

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

/// The observer of a run that has yet to start.
pub(super) struct Nobody;

impl Observer for Nobody {
    fn experiment_started(&mut self, _: usize) {}
    fn record(&mut self, _: &Record) {}
    fn status(&mut self, _: &Status) {}
    fn notice(&mut self, _: &str) {}
}

pub(super) struct Recorder {
    /// Only the leader of a job has one.
    writer: Option<Writer>,
    /// What has been written.
    pub run: record::Run,
    /// Why the journal takes no more.
    pub failure: Option<String>,
    pub warnings: BTreeSet<String>,
    pub leader: Option<Finding>,
    /// The obstacles that the observer has been told of.
    announced: BTreeSet<String>,
    last_status: Option<Instant>,
}

impl Recorder {
    pub fn new(start: RunStart) -> Recorder {
        Recorder {
            writer: None,
            run: record::Run { start, ..record::Run::default() },
            failure: None,
            warnings: BTreeSet::new(),
            leader: None,
            announced: BTreeSet::new(),
            last_status: None,
        }
    }

    pub fn open(&mut self, journal: &Path) -> Result<(), JournalError> {
        self.writer = Some(Writer::open(journal)?);
        Ok(())
    }

    pub fn is_open(&self) -> bool {
        self.writer.is_some()
    }

    pub fn begin(&mut self, observer: &mut dyn Observer) {
        self.write(Record::Run(self.run.start.clone()), observer);
    }

    pub fn write(&mut self, record: Record, observer: &mut dyn Observer) {
        if let Some(Err(error)) = self.writer.as_mut().map(|writer| writer.append(&record)) {
            if self.failure.is_none() {
                let failure = format!("{error}. Experiments stop here; the finished ones are kept.");
                observer.notice(self.failure.insert(failure));
            }
            return;
        }
        observer.record(&record);
        match record {
            Record::Run(_) => {}
            Record::Experiment(experiment) => self.run.experiments.push(experiment),
            Record::Trace(trace) => self.run.traces.push(trace),
            Record::Summary(summary) => self.run.summary = summary,
        }
    }

    /// Tells the observer of new obstacles, and of a leader that `is_quotable`, unless it has just been told.
    pub fn report_status(
        &mut self,
        obstacles: impl FnOnce() -> Vec<String>,
        is_quotable: bool,
        observer: &mut dyn Observer,
    ) {
        if self.last_status.is_none_or(|last| last.elapsed() >= STATUS_INTERVAL) {
            self.last_status = Some(Instant::now());
            obstacles().into_iter().filter(|it| self.announced.insert(it.clone())).for_each(|it| observer.notice(&it));
            observer.status(&Status { leader: self.leader.clone().filter(|_| is_quotable) });
        }
    }
}
