//! Compares predicted gains, ours and Coz's, with real ones in unmodified programs from Debian.
//!
//! `cargo bench --bench real -- --help` lists the options, and `benches/README.md` gives the method.

mod cases;
mod rig;
#[path = "../support/mod.rs"]
mod support;

use anyhow::{Context, Result, ensure};
use cases::{CASES, Case, Length};
use rig::Rig;
use std::time::Duration;
use support::live::{self, Running, SLICE};
use support::predictions::{self, Prediction, Score};
use support::{Common, option, positive, print_header, print_row, switch};

const SPEEDUP: u8 = 50;
const TOLERANCE: f64 = 3.0;

struct Options {
    common: Common,
    time: Duration,
}

/// The gain and its standard error.
fn real_gain(rig: &Rig, length: Length, time: Duration) -> Result<(f64, f64)> {
    rig.dial.set_length(0)?;
    let _running = rig.start(&[], &[])?;
    rig.dial.set_length(match length {
        Length::Steps(steps) => steps,
        Length::Percent(percent) => (1e7 * percent as f64 / rig.dial.rate(2 * SLICE)?) as u64,
    })?;
    live::real_gain(time, |is_changed| {
        rig.dial.set(if is_changed { SPEEDUP } else { 0 })?;
        std::thread::sleep(SLICE / 4);
        rig.dial.rate(SLICE)
    })
}

/// The prediction, and how many times slower the check found the program to be.
fn our_prediction(rig: &Rig, options: &Options) -> Result<(Prediction, Option<f64>)> {
    rig.workshop.clear();
    rig.start(&rig.workshop.under_profiler(&options.common, &[]), &[])
        .and_then(|_running| rig.dial.rate(options.time))?;
    let report = rig.workshop.report(&rig.workshop.profile())?;
    let result = report["results"].as_array().into_iter().flatten().find(|result| result["target"] == rig.line);
    let result = result.context("no result")?;
    Ok((predictions::ours(result, SPEEDUP)?, report["progress_points"][0]["check"]["measured"].as_f64()))
}

/// Coz gets the same time as we do: half at 0%, and half at the speedup.
fn coz_prediction(rig: &Rig, time: Duration) -> Result<f64> {
    let cost = |speedup: u8| {
        rig.workshop.clear();
        let arguments = ["-b", "%libplant-coz.so", "--fixed-line", &rig.line, "--fixed-speedup", &speedup.to_string()];
        rig.start(&[], &rig.workshop.under_coz(&arguments)).and_then(|_running| rig.dial.rate(time / 2))?;
        predictions::coz_cost(&std::fs::read_to_string(rig.workshop.path().join("profile.coz"))?, false)
            .context("no usable experiment")
    };
    Ok(100.0 * (1.0 - cost(0)?.recip() * cost(SPEEDUP)?))
}

fn score(case: &'static Case, options: &Options, [ours, coz]: [&mut Score; 2]) -> Result<Vec<String>> {
    let (common, mut notes) = (&options.common, Vec::new());
    let rig = Rig::new(case, common)?;
    let (real, error) = common.undisturbed(&mut notes, || real_gain(&rig, case.plant.1, options.time))?;
    let mut cells = vec![case.name.into(), format!("{real:.1} ± {error:.1}")];
    let predicted = common.undisturbed(&mut notes, || our_prediction(&rig, options));
    let slowed = predicted.as_ref().ok().and_then(|(_, slowed)| *slowed);
    cells.extend(ours.add_ours(case.name, predicted.map(|(prediction, _)| prediction), (real, 2.0 * error)));
    cells.push(slowed.map(|slowed| format!("{slowed:.2}")).unwrap_or_default());
    if common.with_coz {
        cells.extend(coz.add_coz(
            case.name,
            common.undisturbed(&mut notes, || coz_prediction(&rig, options.time)),
            real,
        ));
    }
    cells.resize(8, String::new());
    Ok([cells, vec![notes.join("; ")]].concat())
}

fn main() -> Result<()> {
    let matches = clap::Command::new("cargo bench --bench real --")
        .about("Compares predicted gains with real ones, in programs from Debian")
        .args(Common::arguments())
        .args([
            option("seconds", "S", "How long the real gain and each profiler get")
                .value_parser(positive)
                .default_value("8"),
            switch("let-cores-halt", "Run no spinners at idle priority"),
        ])
        .get_matches();
    let time = Duration::from_secs_f64(matches.get_one("seconds").copied().unwrap_or_default());
    let options = Options { common: Common::new(&matches), time };
    let cases: Vec<_> = CASES.iter().enumerate().filter(|(_, case)| options.common.selects(case.name)).collect();
    ensure!(!cases.is_empty(), "no case has such a name; they are in benches/real/cases.rs");
    support::install_packages(&cases.iter().flat_map(|(_, case)| case.packages).copied().collect::<Vec<_>>())?;
    let _spinners = (!matches.get_flag("let-cores-halt")).then(Running::spinners).transpose()?;

    println!("{}; a speedup of {SPEEDUP}%.\n", support::machine());
    print_header(&["Program", "Real gain", "Ours", "95% interval", "Error", "Slowed by", "Coz", "Error", "Notes"]);
    let mut halves = [0; 2].map(|_| [Score::new(TOLERANCE), Score::new(TOLERANCE)]);
    for (place, case) in cases {
        let row = score(case, &options, halves[place % 2].each_mut());
        print_row(
            &row.unwrap_or_else(|error| {
                vec![case.name.into(), format!("did not run: {error}").lines().take(2).collect()]
            }),
        );
    }
    for (half, [ours, coz]) in ["that sets the allowance", "that tests it"].iter().zip(&halves) {
        println!("\nThe half {half}:");
        predictions::print_summary(ours, coz);
    }
    Ok(())
}
