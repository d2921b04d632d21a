//! Measures how long a report takes as its input grows tenfold: `cargo bench -p causal-analysis --bench report_scale`.
//!
//! Arguments after `--` choose sizes and inputs, as in `1000000 journal`.
//! It fails if a report takes more than 20 µs an experiment.

use causal_analysis::estimate::analyse;
use causal_analysis::export::write_all;
use causal_analysis::journal::Writer;
use causal_analysis::read::read_paths;
use causal_analysis::record::*;
use causal_analysis::render::{Format, Style, render};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use std::error::Error;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

const SIZES: [u64; 2] = [100_000, 1_000_000];
const INPUTS: [&str; 4] = ["coz", "jsonl", "json", "journal"];
const BUDGET_S_PER_EXPERIMENT: f64 = 20e-6;
const TARGETS: u32 = 200;
const RUN_LENGTH: u64 = 10_000;

type Outcome<T> = Result<T, Box<dyn Error>>;

fn target(line: u32) -> Target {
    Target { kind: TargetKind::Line, name: format!("/home/user/project/src/engine/pipeline.cpp:{line}") }
}

/// Baselines alternate with speedups, and only line 1 matters.
fn experiment(index: u64, random: &mut Xoshiro256PlusPlus) -> Experiment {
    let line = random.random_range(1..=TARGETS);
    let speedup = if index.is_multiple_of(2) { 0 } else { 5 * random.random_range(1..=20) };
    let gain = if line == 1 { 0.004 * f64::from(speedup) } else { 0.0 };
    let (virtual_ns, real_ns) = ((50e6 * (1.0 - gain) * random.random_range(0.97..1.03)) as u64, 60_000_000);
    Experiment {
        run: index / RUN_LENGTH,
        target: target(line),
        speedup,
        start_ns: index % RUN_LENGTH * real_ns,
        real_ns,
        delay_ns: real_ns - virtual_ns,
        points: vec![PointWindow { name: "frame".into(), visits: 50, virtual_ns, real_ns, ..PointWindow::default() }],
        ..Experiment::default()
    }
}

/// Writes the same experiments as a journal and in the three foreign formats.
fn generate(folder: &Path, size: u64) -> Outcome<()> {
    let mut journal = Writer::open(&folder.join("input.journal"))?;
    let create = |name| File::create(folder.join(name)).map(BufWriter::new);
    let (mut coz, mut jsonl, mut json) = (create("input.coz")?, create("input.jsonl")?, create("input.json")?);
    write!(json, r#"{{"rocprofsys":{{"causal":{{"records":[{{"experiments":["#)?;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    for index in 0..size {
        let experiment = experiment(index, &mut random);
        if index.is_multiple_of(RUN_LENGTH) {
            let run = experiment.run;
            let stats = |line| TargetStats { target: target(line), computing_ns: 1 << 30, ..TargetStats::default() };
            let targets = (1..=TARGETS).map(stats).collect();
            journal.append(&Record::Run(RunStart { run, started_unix_ns: run + 1, ..RunStart::default() }))?;
            journal.append(&Record::Summary(Summary { run, targets, sampled_ns: 1 << 38, ..Summary::default() }))?;
        }
        let (name, speedup, ns) = (&experiment.target.name, experiment.speedup, experiment.points[0].virtual_ns);
        let (fraction, (file, line)) = (f64::from(speedup) / 100.0, name.split_once(':').ok_or("no line")?);
        writeln!(coz, "experiment\tselected={name}\tspeedup={fraction:.2}\tduration={ns}\tselected-samples=9")?;
        writeln!(coz, "throughput-point\tname=frame\tdelta=50")?;
        writeln!(jsonl, r#"{{"type":"experiment","selected":"{name}","speedup":{fraction},"duration":{ns}}}"#)?;
        writeln!(jsonl, r#"{{"type":"throughput-point","name":"frame","delta":50}}"#)?;
        let comma = if index == 0 { "" } else { "," };
        writeln!(
            json,
            r#"{comma}{{"index":{index},"virtual_speedup":{speedup},"sampling_period":1000000,"start_time":0,
            "end_time":0,"experiment_time":0,"batch_size":10,"duration":{ns},"scaling_factor":100,"selected":9,
            "sample_delay":0,"delay_scaling":{fraction},"total_delay":0,"global_delay":0,"selection":{{"address":1,
            "symbol_address":0,"info":{{"address":{{"low":1,"high":2}},"load_address":0,"line":{line},"func":"_Z1fv",
            "file":"{file}","inlines":[],"dwarf_info":[],"dfunc":"f()"}}}},
            "progress_points":[{{"hash":1,"name":"frame","delta":50,"arrival":0,"departure":0}}]}}"#
        )?;
        journal.append(&Record::Experiment(experiment))?;
    }
    writeln!(json, r#"],"samples":[]}}]}}}}}}"#)?;
    Ok([coz, jsonl, json].iter_mut().try_for_each(Write::flush)?)
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_secs_f64())
}

fn peak_memory_mb() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok()? / 1000)
}

/// Prints one row, and says whether it kept to the budget.
fn measure(folder: &Path, size: u64, extension: &str) -> Outcome<bool> {
    let path = folder.join("input").with_extension(extension);
    let megabytes = path.metadata()?.len() / 1_000_000;
    // 5 resets the peak of resident memory: see proc(5).
    fs::write("/proc/self/clear_refs", "5")?;
    let (profile, reading) = timed(|| read_paths(&[path]));
    let profile = profile?;
    let (report, analysing) = timed(|| analyse(&profile));
    assert_eq!((report.experiments as u64, &report.results[0].target), (size, &target(1).name));
    let mut rendering = 0.0f64;
    for format in [Format::Text, Format::Json, Format::Csv, Format::Svg, Format::Png, Format::Html] {
        let (bytes, seconds) = timed(|| render(&profile, &report, format, &Style::default()));
        rendering = bytes.map(|_| rendering.max(seconds))?;
    }
    let (total, peak) = (reading + analysing + rendering, peak_memory_mb().unwrap_or(0));
    let mut rest = String::new();
    if extension == "journal" {
        for format in [Format::Coz, Format::Trace] {
            rest += &format!("{:.2} | ", timed(|| render(&profile, &report, format, &Style::default())).1);
        }
        let (exported, seconds) = timed(|| write_all(folder, "output", &profile, &report, false));
        rest += &exported.map(|_| format!("{seconds:.2}"))?;
    }
    let rest = if rest.is_empty() { " | | " } else { &rest };
    let times = format!("{reading:.2} | {analysing:.2} | {rendering:.2} | {total:.2}");
    println!("| {size} | .{extension} | {megabytes} | {times} | {peak} | {rest} |");
    Ok(total <= size as f64 * BUDGET_S_PER_EXPERIMENT)
}

fn main() -> Outcome<ExitCode> {
    // `cargo test --all-targets` runs this too, unoptimised and without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(ExitCode::SUCCESS);
    }
    let chosen: Vec<u64> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    let inputs: Vec<_> = INPUTS.into_iter().filter(|&input| std::env::args().any(|word| word == input)).collect();
    println!("Times are seconds. Render is the slowest of text, json, csv, svg, png and html.\n");
    println!("| Experiments | Input | MB | Read | Analyse | Render | Total | Peak MB | coz | trace | All exports |");
    println!("|---|---|---|---|---|---|---|---|---|---|---|");
    let mut within_budget = true;
    for &size in if chosen.is_empty() { &SIZES[..] } else { &chosen } {
        let folder = tempfile::tempdir()?;
        generate(folder.path(), size)?;
        for &extension in if inputs.is_empty() { &INPUTS[..] } else { &inputs } {
            within_budget &= measure(folder.path(), size, extension)?;
        }
    }
    Ok(if within_budget { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
