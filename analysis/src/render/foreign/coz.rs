//! Writes the tab-separated Coz format, which every version of the Coz viewer reads. It has no escapes of its own.

use super::pairing::Window;
use crate::marks::{COZ_MARK_KEY, MARK};
use crate::record::{Metric, Run, TargetKind};
use crate::words::printable;
use std::io::{self, Write};

pub(crate) fn write(out: &mut dyn Write, runs: &[(&Run, Vec<Window>)]) -> io::Result<()> {
    for (run, windows) in runs {
        writeln!(out, "startup\ttime={}\t{COZ_MARK_KEY}={MARK}", run.start.started_unix_ns)?;
        for window in windows {
            let Window { target, experiment, point, name } = window;
            writeln!(
                out,
                "experiment\tselected={}\tspeedup={}.{:02}\tduration={}\tselected-samples={}{}",
                printable(&target.name),
                experiment.speedup / 100,
                experiment.speedup % 100,
                window.duration_ns(),
                if **target == experiment.target { experiment.selected_samples } else { 0 },
                if target.kind == TargetKind::Kernel { "\tkind=kernel" } else { "" },
            )?;
            let (name, visits) = (printable(name), point.visits);
            match point.metric {
                Metric::Throughput => writeln!(out, "throughput-point\tname={name}\tdelta={visits}")?,
                Metric::Latency | Metric::Tail(_) => {
                    let departures = point.departures;
                    writeln!(
                        out,
                        "latency-point\tname={name}\tarrivals={visits}\tdepartures={departures}\tdifference=1"
                    )?;
                }
            }
        }
        for problem in &run.summary.problems {
            writeln!(out, "# {}", printable(problem))?;
        }
        writeln!(out, "runtime\ttime={}", run.summary.elapsed_ns)?;
        // A kernel's count is of launches, which are not samples.
        for stats in
            run.summary.targets.iter().filter(|stats| stats.target.kind != TargetKind::Kernel && !stats.only_calls)
        {
            writeln!(out, "samples\tlocation={}\tcount={}", printable(&stats.target.name), stats.samples)?;
        }
    }
    Ok(())
}
