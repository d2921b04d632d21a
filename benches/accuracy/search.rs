//! Time to an answer: how long a run with no options takes to rank the right line first, with the right gain.

use crate::Options;
use crate::case::{Annotations, Bench};
use crate::measure;
use crate::support::predictions::{self, Prediction};
use crate::support::{median, print_header, print_row, process};
use anyhow::{Context, Result};
use std::time::Instant;

/// The length of the run that gives perf its right answer.
const LONG_RUN: f64 = 10.0;

/// The target's rank from 0, and its figure.
type Answer = Option<(usize, Option<f64>)>;

/// A profiler, as a run of so many seconds with its report, and the figure that it should give.
type Tool<'a> = (&'a str, Box<dyn Fn(f64) -> Result<Answer> + 'a>, f64);

/// The figure is the gain. Coz's profile is ranked by our report, so that only the experiments differ.
fn causal_answer(bench: &Bench, options: &Options, annotations: Annotations, seconds: f64) -> Result<Answer> {
    let (tool, profile) = match annotations {
        Annotations::Ours => (bench.workshop.under_profiler(&options.common, &[]), "profile"),
        Annotations::Coz => (bench.workshop.under_coz(&[]), "profile.coz"),
    };
    bench.workshop.clear();
    bench.run(annotations, &tool, seconds, 0)?;
    let (results, target) = (measure::results(bench, &bench.workshop.path().join(profile)), bench.case.target_line()?);
    let mut ranked = results.iter().flatten().enumerate();
    let found = ranked.find(|(_, result)| result["target"].as_str().is_some_and(|it| it.ends_with(&target)));
    Ok(found.map(|(rank, result)| match predictions::ours(result, options.speedup) {
        Ok(Prediction::Gain { gain, .. }) => (rank, Some(gain)),
        _ => (rank, None),
    }))
}

/// The figure is the share of the samples.
fn perf_answer(bench: &Bench, seconds: f64) -> Result<Answer> {
    let record = ["perf", "record", "--quiet", "--no-buildid-cache", "--"].map(String::from);
    bench.run(Annotations::Ours, &record, seconds, 0)?;
    let report = process::build(&mut bench.workshop.command(&["perf", "report", "--quiet", "--sort", "srcline"]))?;
    let target = bench.case.target_line()?;
    let mut ranked = report.lines().filter_map(|row| row.split_once('%')).enumerate();
    let found = ranked.find(|(_, (_, line))| line.trim().ends_with(&target));
    Ok(found.map(|(rank, (share, _))| (rank, share.trim().parse().ok())))
}

pub fn print_table(bench: &Bench, options: &Options, lengths: &[f64]) -> Result<()> {
    let mut notes = Vec::new();
    let real = options.common.undisturbed(&mut notes, || measure::real_gain(bench, options.speedup))?.gain;
    let target = bench.case.target_line()?;
    let share = perf_answer(bench, LONG_RUN)?.and_then(|(_, share)| share).context("perf did not find the target")?;
    let (name, notes) = (&bench.case.name, notes.join("; "));
    println!(
        "{name}: the best line is {target}, with a real gain of {real:.1}% and {share:.1}% of the time. {notes}\n"
    );
    print_header(&["Run length", "Profiler", "Ranked first", "Figure within tolerance", "With the report", "Notes"]);

    let causal = |annotations| Box::new(move |seconds| causal_answer(bench, options, annotations, seconds));
    let mut tools: Vec<Tool> = vec![("ours", causal(Annotations::Ours), real)];
    tools.push(("perf", Box::new(|seconds| perf_answer(bench, seconds)), share));
    if options.common.with_coz {
        bench.program(Annotations::Coz)?;
        tools.push(("Coz", causal(Annotations::Coz), real));
    }
    for &seconds in lengths {
        for (name, answer, truth) in &tools {
            let (mut first, mut right, mut times, mut notes) = (0, 0, Vec::new(), Vec::new());
            for _ in 0..options.repeats {
                let timed = || Ok((Instant::now(), answer(seconds)?, Instant::now()));
                let (start, answer, end) = options.common.undisturbed(&mut notes, timed)?;
                let figure = answer.and_then(|(_, figure)| figure);
                first += u32::from(answer.is_some_and(|(rank, _)| rank == 0));
                right += u32::from(figure.is_some_and(|figure| (figure - truth).abs() <= options.tolerance));
                times.push((end - start).as_secs_f64());
            }
            let [first, right] = [first, right].map(|count| format!("{count} of {}", options.repeats));
            let time = format!("{:.1} s", median(&times));
            print_row(&[format!("{seconds} s"), name.to_string(), first, right, time, notes.join("; ")]);
        }
    }
    Ok(())
}
