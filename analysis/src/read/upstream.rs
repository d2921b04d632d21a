//! Reads the `experiments.json` of rocprof-sys-causal and of its ancestor, Omnitrace.

use super::imported::{self, RunBuilder};
use super::notices::Notices;
use super::{ReadError, json_cause};
use crate::marks::MARK;
use crate::record::{Metric, Run, Target, TargetKind};
use serde::Deserialize;
use std::borrow::Cow;
use std::collections::HashSet;
use std::path::Path;

/// The names that the outermost key has had.
pub(super) const ROOTS: [&str; 3] = ["rocprofsys", "rocprof-sys", "omnitrace"];

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow, alias = "rocprof-sys")]
    rocprofsys: Option<Root<'a>>,
    #[serde(borrow)]
    omnitrace: Option<Root<'a>>,
}

#[derive(Deserialize)]
struct Root<'a> {
    #[serde(borrow)]
    causal: Causal<'a>,
}

#[derive(Deserialize)]
struct Causal<'a> {
    #[serde(borrow)]
    records: Vec<Record<'a>>,
}

#[derive(Deserialize)]
struct Record<'a> {
    #[serde(default)]
    startup_time: u64,
    #[serde(default)]
    runtime: i128,
    #[serde(borrow)]
    experiments: Vec<Experiment<'a>>,
    #[serde(borrow, default)]
    samples: Vec<Sample<'a>>,
    exported_by: Option<String>,
    total_samples: Option<u64>,
}

#[derive(Deserialize)]
struct Experiment<'a> {
    virtual_speedup: Speedup,
    duration: i128,
    #[serde(default)]
    total_delay: u64,
    #[serde(default)]
    selected: u64,
    #[serde(borrow)]
    selection: Selection<'a>,
    #[serde(borrow)]
    progress_points: Vec<Point<'a>>,
}

#[derive(Deserialize)]
#[serde(try_from = "u64")]
struct Speedup(u8);

impl TryFrom<u64> for Speedup {
    type Error = String;

    fn try_from(percent: u64) -> Result<Speedup, String> {
        if percent <= 100 { Ok(Speedup(percent as u8)) } else { Err(format!("a speedup of {percent}% is impossible")) }
    }
}

#[derive(Deserialize)]
struct Selection<'a> {
    #[serde(default)]
    symbol_address: u64,
    #[serde(borrow)]
    info: Place<'a>,
    kind: Option<TargetKind>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Place<'a> {
    #[serde(borrow)]
    file: Cow<'a, str>,
    line: u32,
    #[serde(borrow)]
    dfunc: Cow<'a, str>,
}

#[derive(Deserialize)]
struct Point<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(default)]
    delta: i64,
    #[serde(default)]
    arrival: i64,
    #[serde(default)]
    departure: i64,
}

#[derive(Deserialize)]
struct Sample<'a> {
    count: u64,
    #[serde(borrow, default)]
    info: Place<'a>,
}

impl Place<'_> {
    fn target(&self, kind: TargetKind) -> Target {
        let name = match kind {
            TargetKind::Line => format!("{}:{}", self.file, self.line),
            _ => self.dfunc.clone().into_owned(),
        };
        Target { kind, name }
    }
}

impl Selection<'_> {
    fn kind(&self) -> TargetKind {
        self.kind.unwrap_or(if self.symbol_address == 0 { TargetKind::Line } else { TargetKind::Function })
    }
}

pub(super) fn parse(path: &Path, text: &str, notices: &mut Notices) -> Result<Vec<Run>, ReadError> {
    let document: Document = serde_json::from_str(text).map_err(|error| {
        let cause = match error.is_eof() {
            true => "the file was cut off here; report the .coz file that was written beside it".to_owned(),
            false => format!("{}; give the causal/experiments.json of a run", json_cause(&error)),
        };
        ReadError::malformed(path, error.line(), cause)
    })?;
    let mut runs = Vec::new();
    for (tool, root) in [("omnitrace", document.omnitrace), ("rocprof-sys-causal", document.rocprofsys)] {
        for record in root.into_iter().flat_map(|root| root.causal.records) {
            let tool = if record.exported_by.as_deref() == Some(MARK) { MARK } else { tool };
            runs.push(convert(tool, record, notices));
        }
    }
    let theirs = runs.iter().filter(|run| run.start.imported_from.as_deref() != Some(MARK));
    if theirs.flat_map(|run| &run.summary.points).any(|point| point.metric == Metric::Latency) {
        notices.say("its latency points count only finished requests, so their latency is the time between two ends.");
    }
    Ok(runs)
}

fn convert(tool: &str, record: Record, notices: &mut Notices) -> Run {
    let mut run = RunBuilder::new(tool, record.startup_time);
    run.runtime(imported::duration(record.runtime).unwrap_or(0));
    let points = || record.experiments.iter().flat_map(|experiment| &experiment.progress_points);
    // A point has one set of counters for both uses, and may be idle in any one experiment.
    let throughputs: HashSet<&str> = points().filter(|point| point.delta > 0).map(|point| &*point.name).collect();
    let latencies: HashSet<&str> = points().filter(|point| point.arrival > 0).map(|point| &*point.name).collect();
    let mut kinds = Vec::new();
    for experiment in &record.experiments {
        let Some(duration_ns) = imported::duration(experiment.duration) else {
            notices.negative_duration();
            continue;
        };
        let (kind, place) = (experiment.selection.kind(), &experiment.selection.info);
        if !kinds.contains(&kind) {
            kinds.push(kind);
        }
        describe(&mut run, place, kind, 0);
        let Speedup(speedup) = experiment.virtual_speedup;
        run.experiment(place.target(kind), speedup, duration_ns, experiment.total_delay, experiment.selected);
        for point in &experiment.progress_points {
            let count = |count: i64| count.max(0).unsigned_abs();
            let idle = point.delta <= 0 && point.arrival <= 0;
            if point.delta > 0 || idle && throughputs.contains(&*point.name) {
                run.throughput(&point.name, count(point.delta));
            }
            if point.arrival > 0 || idle && latencies.contains(&*point.name) {
                run.latency(&point.name, count(point.arrival), count(point.departure), 1.0);
            }
        }
    }
    let mut total = 0u64;
    for sample in &record.samples {
        total = total.saturating_add(sample.count);
        let named = |kind| if kind == TargetKind::Line { sample.info.line > 0 } else { !sample.info.dfunc.is_empty() };
        for &kind in kinds.iter().filter(|&&kind| kind != TargetKind::Kernel && named(kind)) {
            describe(&mut run, &sample.info, kind, sample.count);
        }
    }
    run.finish(record.total_samples.or(Some(total)))
}

fn describe(run: &mut RunBuilder, place: &Place, kind: TargetKind, samples: u64) {
    let stats = run.stats(place.target(kind));
    stats.samples = stats.samples.saturating_add(samples);
    if stats.function.is_none() && !place.dfunc.is_empty() {
        stats.function = Some(place.dfunc.clone().into_owned());
    }
    if stats.file.is_none() && !place.file.is_empty() {
        (stats.file, stats.line) = (Some(place.file.clone().into_owned()), Some(place.line).filter(|&line| line > 0));
    }
}
