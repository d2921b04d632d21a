//! Writes upstream's `experiments.json`.
//!
//! Its readers use few of the fields, but upstream loads the whole file in order to append to it, so all are there.
//! Those that mean nothing here, such as addresses, are zero.

use super::pairing::Window;
use crate::marks::MARK;
use crate::record::{Metric, Run, Target, TargetKind, TargetStats};
use crate::words::split_location;
use serde::Serialize;
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};

/// An empty JSON array.
type Nothing = [u8; 0];

#[derive(Serialize)]
struct Experiment<'a> {
    index: usize,
    virtual_speedup: u8,
    sampling_period: u64,
    start_time: u64,
    end_time: u64,
    experiment_time: u64,
    batch_size: u8,
    duration: u64,
    scaling_factor: u8,
    selected: u64,
    sample_delay: u64,
    delay_scaling: f64,
    total_delay: u64,
    global_delay: u64,
    selection: Selection<'a>,
    progress_points: [Point<'a>; 1],
}

#[derive(Serialize)]
struct Selection<'a> {
    address: u64,
    /// Readers take anything but 0 to mean that the target is a function.
    symbol_address: u64,
    info: Symbol<'a>,
    kind: TargetKind,
}

#[derive(Serialize)]
struct Symbol<'a> {
    address: Range,
    load_address: u64,
    #[serde(flatten)]
    place: Place<'a>,
}

#[derive(Default, Serialize)]
struct Range {
    low: u64,
    high: u64,
}

#[derive(Serialize)]
struct Place<'a> {
    line: u32,
    func: &'a str,
    file: &'a str,
    inlines: Nothing,
    /// Upstream's GUI counts a line's samples by this.
    dwarf_info: Vec<LineEntry<'a>>,
    dfunc: &'a str,
}

#[derive(Default, Serialize)]
struct LineEntry<'a> {
    file: &'a str,
    line: u32,
    col: u32,
    address: Range,
    discriminator: u32,
}

#[derive(Serialize)]
struct Point<'a> {
    hash: u64,
    name: &'a str,
    delta: u64,
    arrival: u64,
    departure: u64,
}

#[derive(Serialize)]
struct Sample<'a> {
    count: u64,
    location: &'a str,
    info: SampleInfo<'a>,
    dlinfo: DlInfo<'a>,
}

#[derive(Serialize)]
struct SampleInfo<'a> {
    address: u64,
    #[serde(flatten)]
    place: Place<'a>,
}

#[derive(Serialize)]
struct DlInfo<'a> {
    location: Named<'a>,
    symbol: Named<'a>,
}

#[derive(Serialize)]
struct Named<'a> {
    name: &'a str,
    address: u64,
}

pub(crate) fn write(out: &mut dyn Write, runs: &[(&Run, Vec<Window>)]) -> io::Result<()> {
    // A baseline may be lent to a target that only another run saw.
    let all_stats = runs.iter().flat_map(|(run, _)| &run.summary.targets);
    let known: HashMap<&Target, &TargetStats> = all_stats.map(|stats| (&stats.target, stats)).collect();
    out.write_all(br#"{"rocprofsys":{"causal":{"records":["#)?;
    for (position, (run, windows)) in runs.iter().enumerate() {
        let (summary, comma) = (&run.summary, if position == 0 { "" } else { "," });
        write!(out, "{comma}\n{{\"startup_time\":{},\"experiments\":", run.start.started_unix_ns)?;
        let mut global_delay = 0;
        let experiments = (1..).zip(windows).map(|(index, window)| {
            experiment(run, index, window, known.get(window.target).copied(), &mut global_delay)
        });
        array(out, experiments)?;
        write!(out, ",\"runtime\":{},\"samples\":", summary.elapsed_ns)?;
        array(out, summary.targets.iter().filter(|stats| !stats.only_calls).map(sample))?;
        if !summary.problems.is_empty() {
            write!(out, ",\"problems\":{}", serde_json::to_string(&summary.problems)?)?;
        }
        write!(out, ",\"total_samples\":{},\"exported_by\":\"{MARK}\"}}", summary.health.samples)?;
    }
    out.write_all(b"\n]}}}\n")
}

/// An array with an item to a line.
fn array(out: &mut dyn Write, items: impl Iterator<Item = impl Serialize>) -> io::Result<()> {
    let mut line = Vec::new();
    out.write_all(b"[")?;
    for item in items {
        out.write_all(if line.is_empty() { b"\n" } else { b",\n" })?;
        line.clear();
        serde_json::to_writer(&mut line, &item)?;
        out.write_all(&line)?;
    }
    out.write_all(b"\n]")
}

fn experiment<'a>(
    run: &Run,
    index: usize,
    window: &'a Window,
    stats: Option<&'a TargetStats>,
    global_delay: &mut u64,
) -> Experiment<'a> {
    let Window { target, experiment, point, name } = window;
    let (speedup, period) = (experiment.speedup, run.summary.health.sampling_period_ns);
    let (duration, total_delay) = (window.duration_ns(), point.real_ns.saturating_sub(point.virtual_ns));
    let start_time = run.start.started_unix_ns.saturating_add(experiment.start_ns);
    let experiment_time = duration.saturating_add(total_delay);
    *global_delay = global_delay.saturating_add(total_delay);
    let (delta, arrival, departure) = match point.metric {
        Metric::Throughput => (point.visits, 0, 0),
        Metric::Latency | Metric::Tail(_) => (0, point.visits, point.departures),
    };
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(name);
    Experiment {
        index,
        virtual_speedup: speedup,
        sampling_period: period,
        start_time,
        end_time: start_time.saturating_add(experiment_time),
        experiment_time,
        batch_size: 1,
        duration,
        scaling_factor: 100,
        selected: if **target == experiment.target { experiment.selected_samples } else { 0 },
        sample_delay: (period / 100).saturating_mul(speedup.into()),
        delay_scaling: f64::from(speedup) / 100.0,
        total_delay,
        global_delay: *global_delay,
        selection: Selection {
            address: 0,
            symbol_address: (target.kind != TargetKind::Line).into(),
            info: Symbol { address: Range::default(), load_address: 0, place: place(target, stats) },
            kind: target.kind,
        },
        progress_points: [Point { hash, name, delta, arrival, departure }],
    }
}

fn sample(stats: &TargetStats) -> Sample<'_> {
    let place = place(&stats.target, Some(stats));
    let binary = Named { name: stats.binary.as_deref().unwrap_or_default(), address: 0 };
    Sample {
        count: if stats.target.kind == TargetKind::Kernel { 0 } else { stats.samples },
        location: &stats.target.name,
        dlinfo: DlInfo { location: binary, symbol: Named { name: place.dfunc, address: 0 } },
        info: SampleInfo { address: 0, place },
    }
}

/// Readers rebuild a target's name from these fields, so the name has the last word.
fn place<'a>(target: &'a Target, stats: Option<&'a TargetStats>) -> Place<'a> {
    let (file, line, function) = match target.kind {
        TargetKind::Line => {
            let (file, line) = split_location(&target.name).unwrap_or((&target.name, 0));
            (file, line, stats.and_then(|stats| stats.function.as_deref()).unwrap_or_default())
        }
        TargetKind::Function | TargetKind::Kernel | TargetKind::Group | TargetKind::Region => {
            let file = stats.and_then(|stats| stats.file.as_deref()).unwrap_or_default();
            (file, stats.and_then(|stats| stats.line).unwrap_or(0), target.name.as_str())
        }
    };
    let entry = (target.kind == TargetKind::Line).then(|| LineEntry { file, line, ..LineEntry::default() });
    Place { line, func: function, file, inlines: [], dwarf_info: entry.into_iter().collect(), dfunc: function }
}
