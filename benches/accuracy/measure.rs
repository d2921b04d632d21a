//! The three figures of a case: its real gain, our prediction and Coz's. All are percentages.

use crate::Options;
use crate::case::{Annotations, Bench};
use crate::support::median;
use crate::support::predictions::{self, Prediction, coz_cost};
use crate::support::process::Finished;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::path::Path;

const MIN_PAIRS: usize = 5;
/// So many will do for a case that has used its time for native runs.
const HURRIED_PAIRS: usize = 3;
const MAX_PAIRS: usize = 21;
/// Pairs are added until the standard error is below this many points.
const WANTED_ERROR: f64 = 0.4;
/// The length of each run of a pair, unless the case sets `run`.
const RUN_SECONDS: f64 = 0.15;

pub struct RealGain {
    pub gain: f64,
    pub standard_error: f64,
}

impl RealGain {
    /// From each pair's cost with the speedup over that without.
    fn of(ratios: &[f64]) -> Self {
        let gains: Vec<_> = ratios.iter().map(|ratio| 100.0 * (1.0 - ratio)).collect();
        let gain = median(&gains);
        // For normal noise, 1.4826 median deviations make a standard one, and a median errs 1.2533 times as much as
        // a mean.
        let deviation = median(&gains.iter().map(|each| (each - gain).abs()).collect::<Vec<_>>());
        Self { gain, standard_error: 1.4826 * 1.2533 * deviation / (gains.len() as f64).sqrt() }
    }
}

fn run_seconds(bench: &Bench) -> f64 {
    bench.case.number("run").unwrap_or(RUN_SECONDS)
}

/// The median over pairs of native runs, with and without the speedup, in alternating order.
pub fn real_gain(bench: &Bench, speedup: u8) -> Result<RealGain> {
    let run = |speedup| bench.run(Annotations::Ours, &[], run_seconds(bench), speedup);
    if bench.case.setting("pairs").is_some() {
        return own_pairs(&run(speedup)?);
    }
    let cost = |speedup| run(speedup)?.value("cost");
    let mut ratios = Vec::new();
    loop {
        let ratio = if ratios.len() % 2 == 0 { cost(speedup)? / cost(0)? } else { cost(0)?.recip() * cost(speedup)? };
        ratios.push(ratio);
        let (real, pairs) = (RealGain::of(&ratios), ratios.len());
        let is_hurried = pairs >= HURRIED_PAIRS && bench.allowance.is_time_to_profile();
        if pairs >= MAX_PAIRS || (pairs >= MIN_PAIRS && real.standard_error < WANTED_ERROR) || is_hurried {
            return Ok(real);
        }
    }
}

/// The gain in the pairs that a program timed within one run.
fn own_pairs(finished: &Finished) -> Result<RealGain> {
    let ratio = |line: &str| {
        let (without, with) = line.strip_prefix("costs ")?.split_once(' ')?;
        Some(with.parse::<f64>().ok()? / without.parse::<f64>().ok()?)
    };
    let ratios: Vec<_> = finished.stdout.lines().filter_map(ratio).collect();
    ensure!(!ratios.is_empty(), "the program printed no costs: {}", finished.last_words());
    Ok(RealGain::of(&ratios))
}

pub fn our_prediction(bench: &Bench, options: &Options) -> Result<Prediction> {
    let kernel = bench.case.setting("kernel");
    // A line's work on the device has the line's name at the end of its own.
    let target =
        kernel.filter(|&name| name != "TARGET").map_or_else(|| bench.case.target_line(), |name| Ok(name.into()))?;
    let (pattern, speedups) = (regex::escape(&target), format!("0,{}", options.speedup));
    let mut arguments = match kernel {
        _ if options.unscoped || bench.case.setting("scoped") == Some("no") => vec![],
        Some(_) => vec!["-m", "kernel", "--kernel-scope", &pattern, "-s", &speedups],
        None => vec!["-m", "line", "-S", &pattern, "-s", &speedups],
    };
    let repeats = end_to_end_pairs(bench, options).to_string();
    if bench.case.is_end_to_end() {
        arguments.extend(["-e", "-n", &repeats]);
    }
    let more = bench.words("options");
    arguments.extend(more.iter().map(String::as_str));

    bench.workshop.clear();
    let tool = bench.workshop.under_profiler(&options.common, &arguments);
    let finished = bench.run(Annotations::Ours, &tool, bench.case.number("seconds").unwrap_or(options.seconds), 0)?;
    let results = results(bench, &bench.workshop.profile()).with_context(|| finished.last_words().to_owned())?;
    let is_wanted = |result: &&Value| {
        let name = result["target"].as_str().unwrap_or_default();
        let is_target = if kernel == Some(&target) { name.contains(&target) } else { name.ends_with(&target) };
        let is_point =
            bench.case.is_end_to_end() || ["unit", "(device launch)"].iter().any(|&it| result["progress_point"] == it);
        is_target && is_point && kernel.is_some() == (result["kind"] == "kernel")
    };
    let result = results.iter().find(is_wanted).with_context(|| format!("no result: {}", finished.last_words()))?;
    predictions::ours(result, options.speedup)
}

fn end_to_end_pairs(bench: &Bench, options: &Options) -> u32 {
    (options.seconds / run_seconds(bench) / 2.0).ceil() as u32
}

/// The results in a profile, best first.
pub fn results(bench: &Bench, profile: &Path) -> Result<Vec<Value>> {
    Ok(serde_json::from_value(bench.workshop.report(profile)?["results"].take())?)
}

/// Coz gets the same time as we do: half at 0%, and half at the speedup.
pub fn coz_prediction(bench: &Bench, options: &Options) -> Result<f64> {
    let (line, is_end_to_end) = (bench.case.target_line()?, bench.case.is_end_to_end());
    let cost = |speedup: u8| {
        let speedup = speedup.to_string();
        let mut arguments = vec!["--fixed-line", &line, "--fixed-speedup", &speedup];
        arguments.extend(is_end_to_end.then_some("--end-to-end"));
        bench.workshop.clear();
        for _ in 0..if is_end_to_end { end_to_end_pairs(bench, options) } else { 1 } {
            bench.run(Annotations::Coz, &bench.workshop.under_coz(&arguments), options.seconds / 2.0, 0)?;
        }
        let profile = std::fs::read_to_string(bench.workshop.path().join("profile.coz"))?;
        coz_cost(&profile, is_end_to_end).context("no usable experiment")
    };
    Ok(100.0 * (1.0 - cost(0)?.recip() * cost(options.speedup)?))
}
