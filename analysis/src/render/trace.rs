//! A timeline in the Trace Event format, which Perfetto opens: a process per run, a slice per experiment, a counter
//! per progress point and numeric annotation, and an instant for each set of annotations.

use super::Failure;
use crate::record::{Experiment, Metric, PointWindow, Profile, Run};
use crate::words::{self, printable};
use serde::Serialize;
use serde_json::json;
use std::collections::BTreeMap;

/// Runs that lie further apart are drawn this far apart, or a day between two runs would dwarf them.
const WIDEST_GAP_NS: u64 = 1_000_000_000;
/// Perfetto takes a thread's ID as unique across processes, so each run has a block of its own.
const IDS_PER_RUN: usize = 10;
const EXPERIMENTS: usize = 1;
const ANNOTATIONS: usize = 2;

#[derive(Serialize)]
struct Event<'a, A> {
    name: &'a str,
    ph: char,
    pid: usize,
    tid: usize,
    ts: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    args: A,
}

#[derive(Serialize)]
struct Slice<'a> {
    target: &'a str,
    kind: &'a str,
    speedup: u8,
    check: bool,
    placebo: bool,
    screening: bool,
    delay_ns: u64,
    selected_samples: u64,
    steal: f64,
}

struct Trace {
    bytes: Vec<u8>,
    pid: usize,
}

pub(super) fn render(profile: &Profile) -> Result<Vec<u8>, Failure> {
    let mut trace = Trace { bytes: br#"{"displayTimeUnit":"ms","traceEvents":["#.to_vec(), pid: 0 };
    let (mut origin_ns, mut end_ns) = (0u64, 0u64);
    let mut previous_start = profile.runs.first().map_or(0, |run| run.start.started_unix_ns);
    for (number, run) in (1..).zip(&profile.runs) {
        let since_previous = run.start.started_unix_ns.saturating_sub(previous_start);
        origin_ns = origin_ns.saturating_add(since_previous).min(end_ns.saturating_add(WIDEST_GAP_NS));
        previous_start = run.start.started_unix_ns;
        trace.pid = number * IDS_PER_RUN;
        trace.describe(number, run, origin_ns)?;
        for (index, experiment) in run.experiments.iter().enumerate() {
            // Perfetto drops a slice that overlaps its neighbour.
            let next_ns = run.experiments.get(index + 1).map_or(u64::MAX, |next| next.start_ns);
            let length_ns = experiment.real_ns.min(next_ns.saturating_sub(experiment.start_ns));
            let start_ns = origin_ns.saturating_add(experiment.start_ns);
            trace.experiment(experiment, start_ns, length_ns)?;
            end_ns = end_ns.max(start_ns.saturating_add(length_ns));
        }
    }
    trace.bytes.extend(b"\n]}\n");
    Ok(trace.bytes)
}

impl Trace {
    fn push(
        &mut self,
        ph: char,
        track: usize,
        name: &str,
        ns: (u64, Option<u64>),
        args: impl Serialize,
    ) -> Result<(), Failure> {
        // Whole microseconds add up exactly, so neighbours cannot overlap by rounding.
        let ts = (ns.0 / 1000) as f64;
        let dur = ns.1.map(|length| (ns.0.saturating_add(length) / 1000) as f64 - ts);
        let separator: &[u8] = if self.bytes.ends_with(b"[") { b"\n" } else { b",\n" };
        self.bytes.extend(separator);
        let event = Event { name: &printable(name), ph, pid: self.pid, tid: self.pid + track, ts, dur, args };
        Ok(super::json::write(&mut self.bytes, &event)?)
    }

    fn describe(&mut self, number: usize, run: &Run, origin_ns: u64) -> Result<(), Failure> {
        let command = run.start.imported_from.clone().unwrap_or_else(|| words::command_line(&run.start.command));
        let title = format!("Run {number} ({command})");
        self.push('M', 0, "process_name", (0, None), json!({ "name": title }))?;
        self.push('M', EXPERIMENTS, "thread_name", (0, None), json!({ "name": "Experiments" }))?;
        self.push('M', ANNOTATIONS, "thread_name", (0, None), json!({ "name": "Annotations" }))?;
        let facts = json!({
            "host": run.start.host,
            "started_unix_ns": run.start.started_unix_ns.to_string(),
            "backend": run.summary.health.backend,
            "names": run.summary.names,
            "problems": run.summary.problems,
        });
        self.push('i', ANNOTATIONS, "start of run", (origin_ns, None), facts)
    }

    fn experiment(&mut self, experiment: &Experiment, start_ns: u64, length_ns: u64) -> Result<(), Failure> {
        let Experiment { target, speedup, check, placebo, screening, delay_ns, selected_samples, steal, .. } =
            experiment;
        let name = match (placebo, speedup) {
            (true, _) => "placebo".to_owned(),
            _ if *check => "check".to_owned(),
            (false, 0) => "baseline".to_owned(),
            (false, _) => format!("{speedup}% {}", target.label()),
        };
        let slice = Slice {
            target: &target.name,
            kind: words::kind(target.kind),
            speedup: *speedup,
            check: *check,
            placebo: *placebo,
            screening: *screening,
            delay_ns: *delay_ns,
            selected_samples: *selected_samples,
            steal: *steal,
        };
        self.push('X', EXPERIMENTS, &name, (start_ns, Some(length_ns)), slice)?;
        experiment.points.iter().try_for_each(|point| self.point(point, start_ns, start_ns.saturating_add(length_ns)))
    }

    fn point(&mut self, point: &PointWindow, start_ns: u64, end_ns: u64) -> Result<(), Failure> {
        let per_second = |ns: u64| point.visits as f64 * 1e9 / ns as f64;
        // Perfetto makes a track of each key, named by the event and the key.
        let mut count = |what: &str, at_ns: u64, value: f64| match value.is_finite() {
            true => self.push('C', 0, &point.name, (at_ns, None), BTreeMap::from([(what, value)])),
            false => Ok(()),
        };
        match point.metric {
            Metric::Throughput => {
                count("per virtual s", start_ns, per_second(point.virtual_ns))?;
                count("per real s", start_ns, per_second(point.real_ns))?;
            }
            Metric::Latency | Metric::Tail(_) => {
                count("latency, ms", start_ns, point.in_flight_ns as f64 / 1e6 / point.visits as f64)?;
                count("begun per real s", start_ns, per_second(point.real_ns))?;
            }
        }
        for (key, value) in &point.annotations {
            count(key, end_ns, value.as_f64().unwrap_or(f64::NAN))?;
        }
        if point.annotations.is_empty() {
            return Ok(());
        }
        self.push('i', ANNOTATIONS, &point.name, (end_ns, None), &point.annotations)
    }
}
