//! Reads each profiler's prediction, and keeps its score. All figures are percentages.

use super::{print_header, print_row};
use anyhow::{Result, bail};
use serde_json::{Value, json};
use std::collections::HashMap;

pub enum Prediction {
    Gain { gain: f64, low: f64, high: f64 },
    Paced,
    Withheld,
}

/// Reads a result's curve between its points, and never beyond them.
pub fn ours(result: &Value, speedup: u8) -> Result<Prediction> {
    if result["verdict"] == "paced" {
        return Ok(Prediction::Paced);
    }
    if result["verdict"] == "withheld" {
        return Ok(Prediction::Withheld);
    }
    let speedup = f64::from(speedup);
    let mut below = [0.0; 4];
    for point in result["curve"].as_array().into_iter().flatten() {
        let above = ["speedup", "gain", "low", "high"].map(|field| point[field].as_f64().unwrap_or(f64::NAN));
        if above[0] >= speedup {
            let at = |field: usize| {
                below[field] + (above[field] - below[field]) * (speedup - below[0]) / (above[0] - below[0])
            };
            return Ok(Prediction::Gain { gain: at(1), low: at(2), high: at(3) });
        }
        below = above;
    }
    bail!("the curve ends before {speedup}%, with the verdict {}", result["verdict"])
}

/// The same, but past the end of the curve its last piece goes straight on, as a reader of the plot would have it.
pub fn ours_beyond(result: &Value, speedup: u8) -> Result<Prediction> {
    let mut result = result.clone();
    if let Some(curve) = result["curve"].as_array_mut()
        && let [.., before, last] = &curve[..]
    {
        let [from, to] = [before, last].map(|point| move |field| point[field].as_f64().unwrap_or(f64::NAN));
        let gain =
            to("gain") + (to("gain") - from("gain")) * (100.0 - to("speedup")) / (to("speedup") - from("speedup"));
        let end = |field| gain + (to(field) - to("gain")) * 100.0 / to("speedup");
        curve.push(json!({ "speedup": 100, "gain": gain, "low": end("low"), "high": end("high") }));
    }
    ours(&result, speedup)
}

/// Time per visit, or latency by Little's law, pooled as Coz's viewer pools them.
pub fn coz_cost(profile: &str, is_end_to_end: bool) -> Option<f64> {
    let mut experiments: Vec<HashMap<&str, f64>> = Vec::new();
    for (record, fields) in profile.lines().filter_map(|line| line.split_once('\t')) {
        if record == "experiment" {
            experiments.push(HashMap::new());
        }
        if let Some(experiment) =
            experiments.last_mut().filter(|_| record == "experiment" || record.ends_with("-point"))
        {
            let pairs = fields.split('\t').filter_map(|field| field.split_once('='));
            experiment.extend(pairs.filter_map(|(key, value)| Some((key, value.parse::<f64>().ok()?))));
        }
    }
    // The last experiment outlives the program, and so counts too few visits.
    if !is_end_to_end {
        experiments.pop();
    }
    let (mut time, mut visits) = (0.0, 0.0);
    // A duration from which more delay was taken than it had wraps around.
    for experiment in experiments.iter().filter(|experiment| experiment.get("duration").is_some_and(|&ns| ns < 1e18)) {
        time += experiment["duration"] * experiment.get("difference").unwrap_or(&1.0);
        visits +=
            if is_end_to_end { &1.0 } else { experiment.get("delta").or(experiment.get("arrivals")).unwrap_or(&0.0) };
    }
    (time > 0.0 && visits > 0.0).then(|| time / visits)
}

/// One profiler's errors over the cases that it was given.
#[derive(Default)]
pub struct Score {
    tolerance: f64,
    cases: usize,
    errors: Vec<f64>,
    missed: Vec<String>,
    /// Half the width of each interval.
    intervals: Vec<f64>,
    covering: usize,
}

impl Score {
    pub fn new(tolerance: f64) -> Score {
        Score { tolerance, ..Score::default() }
    }

    /// Counts an error, or the lack of an answer. Returns its cell.
    pub fn add(&mut self, case: &str, error: Option<f64>) -> String {
        self.cases += 1;
        self.errors.extend(error.map(f64::abs));
        let is_close = error.is_some_and(|error| error.abs() <= self.tolerance);
        self.missed.extend((!is_close).then(|| case.into()));
        error.map_or(String::new(), |error| if is_close { format!("{error:+.1}") } else { format!("**{error:+.1}**") })
    }

    /// Counts our prediction of a `real` gain that is known to within `margin`. Returns its gain, interval and error.
    pub fn add_ours(&mut self, case: &str, prediction: Result<Prediction>, (real, margin): (f64, f64)) -> [String; 3] {
        let (gain, shown, interval) = match prediction.inspect_err(|error| eprintln!("{case}: {error:#}")) {
            Ok(Prediction::Gain { gain, low, high }) => {
                let covers = (low - margin..=high + margin).contains(&real);
                self.intervals.push((high - low) / 2.0);
                self.covering += usize::from(covers);
                (
                    Some(gain),
                    format!("{gain:.1}"),
                    format!("{low:.1} to {high:.1}{}", if covers { "" } else { " (misses)" }),
                )
            }
            Ok(Prediction::Paced) => (None, "paced".into(), String::new()),
            Ok(Prediction::Withheld) => (None, "withheld".into(), String::new()),
            Err(_) => (None, "no answer".into(), String::new()),
        };
        [shown, interval, self.add(case, gain.map(|gain| gain - real))]
    }

    /// Counts Coz's. Returns its gain and error.
    pub fn add_coz(&mut self, case: &str, gain: Result<f64>, real: f64) -> [String; 2] {
        let gain = gain.inspect_err(|error| eprintln!("{case}: Coz: {error:#}")).ok();
        [gain.map_or("no answer".into(), |gain| format!("{gain:.1}")), self.add(case, gain.map(|gain| gain - real))]
    }

    fn summary(&self, profiler: &str) -> [String; 6] {
        let or_none = |value: f64| if self.errors.is_empty() { String::new() } else { format!("{value:.1}") };
        [
            profiler.into(),
            format!("{} of {}", self.cases - self.missed.len(), self.cases),
            (self.cases - self.errors.len()).to_string(),
            or_none(self.errors.iter().sum::<f64>() / self.errors.len() as f64),
            or_none(self.errors.iter().copied().fold(0.0, f64::max)),
            match self.intervals.len() {
                0 => String::new(),
                count => format!("{} of {count}, median ±{:.1}", self.covering, super::median(&self.intervals)),
            },
        ]
    }
}

pub fn print_summary(ours: &Score, coz: &Score) {
    println!();
    let within = format!("Within {} points", ours.tolerance);
    print_header(&["Profiler", &within, "No answer", "Mean error", "Worst error", "Intervals that cover"]);
    print_row(&ours.summary("Ours"));
    if coz.cases > 0 {
        print_row(&coz.summary("Coz"));
    }
    println!("\nWe missed: {}", if ours.missed.is_empty() { "none".into() } else { ours.missed.join(", ") });
}
