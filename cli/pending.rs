//! Stands in for the parts of the coordinator that do not exist yet. It measures nothing.
//!
//! To use the real ones, replace everything below with `pub use causal_coordinator::*;`.
#![allow(dead_code, missing_docs)]

use causal_analysis::journal::Writer;
use causal_analysis::record::{Record, RunStart};
use causal_analysis::report::Finding;
use causal_coordinator::config::Config;
use std::sync::mpsc;
use std::time::{Duration, Instant};

pub trait Observer {
    fn experiment_started(&mut self, index: usize);
    fn record(&mut self, record: &Record);
    fn status(&mut self, status: &Status);
    fn notice(&mut self, message: &str);
}
pub struct Status {
    pub experiments: usize,
    pub elapsed: Duration,
    pub leader: Option<Finding>,
}
pub struct Outcome {
    pub experiments: usize,
    pub precise: bool,
    pub problems: Vec<String>,
}
pub struct Profiler;
pub struct Run<'a>(&'a mut Profiler, Writer, Config, mpsc::Sender<()>, mpsc::Receiver<()>);
#[derive(Clone)]
pub struct Stopper(mpsc::Sender<()>);

impl Profiler {
    pub fn new() -> Self {
        Self
    }
    pub fn prepare(&mut self, config: Config) -> anyhow::Result<Run<'_>> {
        let (sender, receiver) = mpsc::channel();
        Ok(Run(self, Writer::open(&config.journal)?, config, sender, receiver))
    }
}
impl Run<'_> {
    pub fn environment(&self) -> (&'static str, String) {
        ("ROCPROFSYS_CAUSAL_RUN", std::process::id().to_string())
    }
    pub fn stopper(&self) -> Stopper {
        Stopper(self.3.clone())
    }
    pub fn drive(mut self, observer: &mut dyn Observer) -> Outcome {
        let run = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let start =
            Record::Run(RunStart { run, started_unix_ns: run, command: self.2.command.clone(), ..RunStart::default() });
        let _ = self.1.append(&start);
        observer.record(&start);
        let began = Instant::now();
        while self.4.recv_timeout(Duration::from_millis(50)).is_err() {
            observer.status(&Status { experiments: 0, elapsed: began.elapsed(), leader: None });
        }
        Outcome { experiments: 0, precise: false, problems: vec!["this build has no coordinator".into()] }
    }
}
impl Stopper {
    pub fn stop(&self) {
        let _ = self.0.send(());
    }
    pub fn stop_when_idle(&self) {
        self.stop();
    }
}
pub fn perf_status() -> Result<(), String> {
    Err("this build has no coordinator".into())
}

pub use causal_coordinator::symbols;
