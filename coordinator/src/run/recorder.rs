//! Writes a run's records to the journal and tells the observer, and says when the periodic ones are due.

use super::Observer;
use causal_analysis::journal::{JournalError, Writer};
use causal_analysis::record::{self, Record, RunStart};
use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

const STATUS_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Recorder {
    /// Only the leader of a job has one.
    writer: Option<Writer>,
    /// What has been written.
    pub run: record::Run,
    /// Why the journal takes no more.
    pub failure: Option<String>,
    pub warnings: BTreeSet<String>,
    opened: Instant,
    last_status: Option<Instant>,
    last_summary: Option<Instant>,
}

impl Recorder {
    pub fn open(path: Option<&Path>, start: RunStart) -> Result<Recorder, JournalError> {
        let now = Instant::now();
        Ok(Recorder {
            writer: path.map(Writer::open).transpose()?,
            run: record::Run { start, ..record::Run::default() },
            failure: None,
            warnings: BTreeSet::new(),
            opened: now,
            last_status: None,
            last_summary: None,
        })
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
            Record::Summary(summary) => (self.run.summary, self.last_summary) = (summary, Some(Instant::now())),
        }
    }

    pub fn is_status_due(&mut self) -> bool {
        let due = self.last_status.is_none_or(|last| last.elapsed() >= STATUS_INTERVAL);
        if due {
            self.last_status = Some(Instant::now());
        }
        due
    }

    /// Makes the next summary due now.
    pub fn outdate_summary(&mut self) {
        self.last_summary = None;
    }

    /// Summaries are large, so they get rarer as the run gets longer.
    pub fn is_summary_due(&self) -> bool {
        self.last_summary.is_none_or(|last| last.elapsed() >= (self.opened.elapsed() / 4).max(STATUS_INTERVAL))
    }
}
