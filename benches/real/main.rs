//! Compares predicted gains, ours and Coz's, with real ones in unmodified programs from Debian.
//!
//! `cargo bench --bench real -- --help` lists the options, and `benches/README.md` gives the method.

mod cases;
mod reference;
mod rig;
#[path = "../support/mod.rs"]
mod support;

use anyhow::{Context, Result, ensure};
use cases::{CASES, Case, Length};
use reference::{Reference, SPEEDUP};
use rig::Rig;
use std::time::Duration;
use support::predictions::{self, Prediction, Score};
use support::spinners::Spinners;
use support::{Common, option, positive, print_header, print_row, switch};

const TOLERANCE: f64 = 3.0;

struct Options {
    common: Common,
    time: Duration,
}

/// The prediction at a `speedup`, and how many times slower the check found the program to be.
fn our_prediction(case: &Case, rig: &Rig, speedup: u8, options: &Options) -> Result<(Prediction, Option<f64>)> {
    rig.workshop.clear();
    rig.start(&rig.workshop.under_profiler(&options.common, &[]), &[])
        .and_then(|_running| rig.dial.rate(options.time))?;
    let report = rig.workshop.report(&rig.workshop.profile())?;
    let (list, target) = match case.plant.1 {
        Length::Changed(program) => ("limits", program),
        _ => ("results", &*rig.line),
    };
    let result = report[list].as_array().into_iter().flatten().find(|result| result["target"] == target);
    let prediction = predictions::ours_beyond(result.context("no result")?, speedup)?;
    Ok((prediction, report["progress_points"][0]["check"]["measured"].as_f64()))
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
    let Reference { speedup, gain: (real, error) } =
        common.undisturbed(&mut notes, || reference::measure(&rig, case.plant.1, options.time))?;
    ensure!(speedup > 0, "the change saves no CPU time on this machine, so there is nothing to predict");
    let is_planted = !matches!(case.plant.1, Length::Changed(_));
    notes.extend((!is_planted).then(|| format!("a speedup of {speedup}%")));
    let mut cells = vec![case.name.into(), format!("{real:.1} ± {error:.1}")];
    let predicted = common.undisturbed(&mut notes, || our_prediction(case, &rig, speedup, options));
    let slowed = predicted.as_ref().ok().and_then(|(_, slowed)| *slowed);
    cells.extend(ours.add_ours(case.name, predicted.map(|(prediction, _)| prediction), (real, 2.0 * error)));
    cells.push(slowed.map(|slowed| format!("{slowed:.2}")).unwrap_or_default());
    if common.with_coz && is_planted {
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
    let _spinners = (!matches.get_flag("let-cores-halt")).then(Spinners::in_light_sessions).transpose()?;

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
