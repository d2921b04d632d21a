//! Time to an answer: how long a run with no options takes to rank the right line first, with the right gain.

use crate::Options;
use crate::case::{Annotations, Bench};
use crate::measure;
use crate::support::predictions::{self, Prediction};
use crate::support::{print_header, print_row};
use anyhow::Result;

pub fn print_table(bench: &Bench, options: &Options, lengths: &[f64]) -> Result<()> {
    let mut notes = Vec::new();
    let real = options.common.undisturbed(&mut notes, || measure::real_gain(bench, options.speedup))?.gain;
    let target = bench.case.target_line()?;
    println!("{}: the best line is {target}, whose real gain is {real:.1}%. {}\n", bench.case.name, notes.join("; "));
    print_header(&["Run length", "Profiler", "Ranked first", "And gain within tolerance", "Notes"]);

    let mut tools = vec![("ours", Annotations::Ours, bench.workshop.under_profiler(&options.common, &[]), "profile")];
    if options.common.with_coz {
        // Its profile is ranked by our report, so that only the experiments differ.
        tools.push(("Coz", Annotations::Coz, bench.workshop.under_coz(&[]), "profile.coz"));
    }
    for &seconds in lengths {
        for (name, annotations, tool, profile) in &tools {
            let (mut first, mut right, mut notes) = (0, 0, Vec::new());
            for _ in 0..options.repeats {
                options.common.undisturbed(&mut notes, || {
                    bench.workshop.clear();
                    bench.run(*annotations, tool, seconds, 0)
                })?;
                let results = measure::results(bench, &bench.workshop.path().join(profile)).unwrap_or_default();
                let leader =
                    results.first().filter(|best| best["target"].as_str().is_some_and(|it| it.ends_with(&target)));
                let predicted = leader.and_then(|leader| predictions::ours(leader, options.speedup).ok());
                first += u32::from(leader.is_some());
                right += u32::from(
                    matches!(predicted, Some(Prediction::Gain { gain, .. }) if (gain - real).abs() <= options.tolerance),
                );
            }
            let share = |count| format!("{count} of {}", options.repeats);
            print_row(&[format!("{seconds} s"), name.to_string(), share(first), share(right), notes.join("; ")]);
        }
    }
    Ok(())
}
