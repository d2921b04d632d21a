//! `demo`: a real run, of a workload in this executable, whose hottest line is not the one to optimise.

mod workload;

use crate::settings::value::Value;
use crate::settings::{Origin, table};
use crate::{launch, output};
use anyhow::Result;
use causal_analysis::record::{Profile, TargetStats};
use causal_analysis::report::{Finding, Report, Verdict};
use causal_analysis::words::percent;
use clap::{Arg, ArgMatches, Command};
use std::hint::black_box;
use std::time::Duration;

/// The hidden subcommand that is profiled.
pub const WORKLOAD: &str = "demo-workload";

const SOURCE: &str = include_str!("workload.rs");

fn seconds() -> Arg {
    Arg::new("seconds")
        .long("seconds")
        .value_name("SECONDS")
        .help("How long the workload runs")
        .default_value("10")
        .value_parser(|text: &str| Duration::parse(text))
}

fn duration(matches: &ArgMatches) -> Duration {
    matches.get_one("seconds").copied().unwrap_or_default()
}

/// The subcommand's arguments.
pub fn command() -> Command {
    Command::new("demo")
        .about("Profile a built-in workload whose hottest line is not the one to optimise")
        .arg(seconds())
}

/// The hidden subcommand's arguments.
pub fn workload_command() -> Command {
    Command::new(WORKLOAD).hide(true).arg(seconds())
}

/// Runs the workload.
pub fn run_workload(matches: &ArgMatches) -> Result<()> {
    workload::play(duration(matches));
    Ok(())
}

/// Profiles the workload, and says what the results show.
pub fn run(matches: &ArgMatches) -> Result<u8> {
    let seconds = duration(matches).as_secs_f64().to_string();
    let workload = [std::env::current_exe()?.into(), WORKLOAD.into(), "--seconds".into(), seconds.clone().into()];
    let mut invocation =
        super::invocation_of(&["-r", "-o", "demo", "-m", "line", "-SE", r"demo/mod\.rs|causal-api/.*"], workload)?;
    invocation.settings.set(&table::OUTPUT_PATH.spec, "rocprofsys-demo-output", Origin::Default)?;
    output::info(format!(
        "profiling a game loop for {seconds} s: in each frame one thread draws, while another updates the world"
    ));
    if std::thread::available_parallelism().is_ok_and(|cores| cores.get() < 2) {
        output::warn("with one core the threads take turns, so every line will matter as much as it is hot");
    }
    let conclusion = launch::run(&invocation, add_source)?;
    if let Some(lesson) = conclusion.report.as_ref().and_then(lesson) {
        output::print(lesson)?;
    }
    Ok(conclusion.status)
}

/// The checkout that this executable was built in may be gone.
fn add_source(profile: &mut Profile) {
    let is_quotable = |stats: &&mut TargetStats| stats.file.as_ref().is_some_and(|file| file.ends_with("/workload.rs"));
    for target in profile.runs.iter_mut().flat_map(|run| &mut run.summary.targets).filter(is_quotable) {
        let line = target.line.and_then(|line| SOURCE.lines().nth((line as usize).checked_sub(1)?));
        target.source = line.map(|text| text.trim().into());
    }
}

/// The hottest line beside the best one, in the figures of this run.
fn lesson(report: &Report) -> Option<String> {
    let share = |finding: &&Finding| finding.share.unwrap_or(0.0);
    let hottest = report.ranked().max_by(|one, other| share(one).total_cmp(&share(other)))?;
    let best = report.results.first().filter(|best| best.verdict == Verdict::WorthOptimising)?;
    let describe = |finding: &Finding| {
        let (source, point) = (finding.source.as_ref()?, finding.headline?);
        Some(format!(
            "{source:27} {:.0}% of the samples; {}% faster, it would gain {}",
            finding.share?,
            point.speedup,
            percent(point.gain)
        ))
    };
    Some(format!("\nThe hottest line:     {}\nThe line to optimise: {}\n", describe(hottest)?, describe(best)?))
}

/// Keeps a core busy for about a nanosecond a step. It lies outside the scope, so its time goes to the calling line.
#[inline(never)]
fn compute(steps: u64) {
    let (mut state, mut left) = (black_box(1u64), steps);
    while left > 0 {
        state = (state ^ (state >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        left -= 1;
    }
    black_box(state);
}
