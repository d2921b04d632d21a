//! Compares predicted gains, ours and Coz's, with the gain of really making the target faster.
//!
//! `cargo bench --bench accuracy -- --help` lists the options, and `benches/README.md` gives the method.

mod budget;
mod case;
mod keep;
mod measure;
mod search;
#[path = "../support/mod.rs"]
mod support;

use anyhow::{Result, ensure};
use budget::{Allowance, Budget};
use case::{Annotations, Bench, Case, Skipped};
use clap::{ArgAction, ArgMatches, value_parser};
use keep::Keeper;
use std::path::PathBuf;
use support::predictions::{self, Score};
use support::{Common, option, positive, print_header, print_row, switch};

struct Options {
    common: Common,
    speedup: u8,
    seconds: f64,
    tolerance: f64,
    repeats: u32,
    unscoped: bool,
    real_only: bool,
    user: Option<String>,
    within: Option<f64>,
    keep: Option<PathBuf>,
}

fn arguments() -> ArgMatches {
    clap::Command::new("cargo bench --bench accuracy --")
        .about("Compares predicted gains with real ones")
        .args_override_self(true)
        .args(Common::arguments())
        .args([
            option("speedup", "PERCENT", "How much of the target to remove")
                .value_parser(value_parser!(u8).range(1..=100))
                .default_value("50"),
            option("seconds", "S", "How long each profiler gets for a case").value_parser(positive).default_value("4"),
            option("tolerance", "POINTS", "The error that counts as right").value_parser(positive).default_value("3"),
            option("repeats", "N", "Runs of each case, or of each length")
                .value_parser(value_parser!(u32).range(1..))
                .default_value("1"),
            option("user", "NAME", "As root, run every case as this user"),
            option("skip", "NAME", "Leave out cases with this in their name").action(ArgAction::Append),
            option("within", "S", "Share this much time out among the cases, and end those that overrun")
                .value_parser(positive),
            option("keep", "FOLDER", "Leave each case's output and journals there")
                .value_parser(value_parser!(PathBuf)),
            switch("no-install", "Install no packages"),
            option("cases", "FOLDER", "Take the cases from another folder").value_parser(value_parser!(PathBuf)),
            option(
                "time-to-answer",
                "S,S",
                "Give no options, and count how often runs this long rank the target first",
            )
            .value_parser(positive)
            .value_delimiter(',')
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("1,2,5"),
            switch("unscoped", "Give our profiler no scope, mode or speedups"),
            switch("real-only", "Measure only the real gains, beside those that the cases were designed for"),
            switch("list", "Print the names of the cases"),
        ])
        .get_matches()
}

fn main() -> Result<()> {
    let matches = arguments();
    let number = |name| matches.get_one::<f64>(name).copied().unwrap_or_default();
    let options = Options {
        common: Common::new(&matches),
        speedup: matches.get_one("speedup").copied().unwrap_or_default(),
        seconds: number("seconds"),
        tolerance: number("tolerance"),
        repeats: matches.get_one("repeats").copied().unwrap_or_default(),
        unscoped: matches.get_flag("unscoped"),
        real_only: matches.get_flag("real-only"),
        user: matches.get_one("user").cloned(),
        within: matches.get_one("within").copied(),
        keep: matches.get_one("keep").cloned(),
    };
    let lengths: Vec<f64> = matches.get_many("time-to-answer").into_iter().flatten().copied().collect();
    let skipped: Vec<&String> = matches.get_many("skip").into_iter().flatten().collect();
    let usual_folder = support::repository().join("benches/accuracy/cases");
    let mut cases = case::discover(matches.get_one::<PathBuf>("cases").unwrap_or(&usual_folder))?;
    cases.retain(|case| options.common.selects(&case.name) && !skipped.iter().any(|name| case.name.contains(*name)));
    cases.retain(|case| lengths.is_empty() || case.setting("search").is_some());
    ensure!(!cases.is_empty(), "no case has such a name; --list prints them");
    if matches.get_flag("list") {
        cases.iter().for_each(|case| println!("{}", case.name));
        return Ok(());
    }

    if !matches.get_flag("no-install") {
        support::install_packages(&[])?;
    }
    println!("{}; a speedup of {}%.\n", support::machine(), options.speedup);
    if lengths.is_empty() {
        print_scores(&cases, &options);
        return Ok(());
    }
    cases.iter().try_for_each(|case| {
        search::print_table(&Bench::new(case, &options.common, options.user.as_deref())?, &options, &lengths)
    })
}

fn print_scores(cases: &[Case], options: &Options) {
    let columns: &[&str] = match options.real_only {
        true => &["Case", "Real gain", "Designed, at 50%", "Notes"],
        false => &["Case", "Real gain", "Ours", "95% interval", "Error", "Coz", "Error", "Notes"],
    };
    print_header(columns);
    let (mut ours, mut coz) = (Score::new(options.tolerance), Score::new(options.tolerance));
    let budget = options.within.map(Budget::new);
    let rows: Vec<_> = cases.iter().flat_map(|case| std::iter::repeat_n(case, options.repeats as usize)).collect();
    for (done, case) in rows.iter().enumerate() {
        let allowance = budget.as_ref().map(|budget| budget.next_of(rows.len() - done)).unwrap_or_default();
        let (mut cells, mut notes) = (vec![case.name.clone()], Vec::new());
        match score(case, options, allowance, [&mut ours, &mut coz], &mut cells, &mut notes) {
            Ok(()) => {}
            Err(error) if error.is::<Skipped>() => notes.push(error.to_string()),
            Err(error) => {
                eprintln!("{}: {error:#}", case.name);
                ours.add(&case.name, None);
                notes.push(format!("the case did not build or run: {}", in_brief(&error)));
            }
        }
        cells.resize(columns.len() - 1, String::new());
        cells.push(notes.join("; "));
        print_row(&cells);
    }
    if !options.real_only {
        predictions::print_summary(&ours, &coz);
    }
}

/// As much of an error as fits in a table.
fn in_brief(error: &anyhow::Error) -> String {
    format!("{error:#}").trim().lines().last().unwrap_or_default().chars().take(120).collect()
}

/// Measures one case, and fills in its row.
fn score(
    case: &Case,
    options: &Options,
    allowance: Allowance,
    [ours, coz]: [&mut Score; 2],
    cells: &mut Vec<String>,
    notes: &mut Vec<String>,
) -> Result<()> {
    let mut bench = Bench::new(case, &options.common, options.user.as_deref())?;
    bench.allowance = allowance;
    bench.keeper = options.keep.as_ref().map(|folder| Keeper::new(folder, &case.name)).transpose()?;
    bench.program(Annotations::Ours)?;
    let real = options.common.undisturbed(notes, || measure::real_gain(&bench, options.speedup))?;
    cells.push(format!("{:.1} ± {:.1}", real.gain, real.standard_error));
    if options.real_only {
        cells.push(case.setting("designed").unwrap_or_default().into());
        return Ok(());
    }

    let prediction = options.common.undisturbed(notes, || measure::our_prediction(&bench, options));
    notes.extend(prediction.as_ref().err().map(in_brief));
    cells.extend(ours.add_ours(&case.name, prediction, (real.gain, 2.0 * real.standard_error)));

    if options.common.with_coz && case.setting("kernel").is_none() && case.setting("coz") != Some("no") {
        let gain = options.common.undisturbed(notes, || measure::coz_prediction(&bench, options));
        cells.extend(coz.add_coz(&case.name, gain, real.gain));
    }
    Ok(())
}
